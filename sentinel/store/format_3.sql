-- What format 3 adds to format 2. `migrations.py` also rewrites the parts that were still in format 1's shapes.

-- Each confined socket, once for every process that asked for it. `binding` is JSON: [claw, hidden, readable].
DROP TABLE confined;
CREATE TABLE confined (binding TEXT NOT NULL, process TEXT NOT NULL);

-- A person's amendment of one operation, whatever the verdict. `hunks` is its other params, as JSON.
CREATE TABLE amendments (
    owner    TEXT NOT NULL,
    op       INTEGER NOT NULL,
    path     BLOB NOT NULL,
    since    TEXT NOT NULL,
    size     INTEGER NOT NULL,
    hunks    TEXT NOT NULL,
    editor   BLOB,                         -- what came back from the editor
    proposed BLOB,                         -- these three only if it was approved
    written  BLOB,
    wanted   BLOB
);
CREATE INDEX amendments_by_owner ON amendments (owner);
CREATE TRIGGER amendment_added AFTER INSERT ON amendments BEGIN UPDATE retained SET bytes = bytes + new.size; END;
CREATE TRIGGER amendment_removed AFTER DELETE ON amendments BEGIN UPDATE retained SET bytes = bytes - old.size; END;
