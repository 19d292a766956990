"""What Sentinel needs of the machine: systemd's user manager, and the checks of `sentinel doctor`.

`systemd` writes the units and talks to the manager. Each check is a generator of findings, and tries the thing itself
where it can. For example, `sandbox_checks.user_namespaces()` makes a namespace in a child process, and yields
`Finding("ok", "you can make one, and mount in it")`, or a "FAIL" with the remedy.
"""
