"""All that outlasts the daemon, and all SQL: proposals, content, versions and the two logs."""
