"""The store: all that outlasts the daemon, and all SQL.

One SQLite file is the authority on every proposal. The two logs and the packs of content are files beside it, and
they follow it: a log line commits in the database before it is appended to its file, and a pack is synced before the
database refers to it. So after a crash, the database alone says what the other files should hold.

Example: a withdrawal changes a state and logs that, both or neither.

    with store.change():
        store.proposals.advance(record, "withdraw")
        store.note("outcome", record.header, state="withdrawn")

`states` has the table of allowed changes. The `format_N.sql` files define the schema, and `migrations` applies them.
"""
