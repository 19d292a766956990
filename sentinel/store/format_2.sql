-- What format 2 adds to format 1. `migrations.py` also moves each waiting plan's content into its pack.
-- A part with many rows is a BLOB: its JSON, deflated by zlib. A long line in the outbox is deflated too.

-- When Sentinel's own operations were applied. Format 1 knew only the decision, and plans ran in that order.
ALTER TABLE proposals ADD COLUMN ran_at TEXT;
CREATE INDEX proposals_by_run ON proposals (ran_at) WHERE ran_at IS NOT NULL;
-- The order in which they were applied, which a clock that was set back would get wrong.
ALTER TABLE proposals ADD COLUMN turn INTEGER;
CREATE INDEX proposals_by_turn ON proposals (turn) WHERE turn IS NOT NULL;

-- For each undo, the first proposals of the chains that it continues. It takes the place of `family`.
CREATE TABLE undos (undo TEXT NOT NULL, root TEXT NOT NULL, PRIMARY KEY (undo, root)) WITHOUT ROWID;
CREATE INDEX undos_by_root ON undos (root);
INSERT INTO undos SELECT id, family FROM proposals WHERE family NOT NULL;
DROP INDEX proposals_by_family;

CREATE INDEX paths_by_proposal ON paths (proposal);

-- When the latest plan ran whose record has been purged.
CREATE TABLE forgotten (ran_at TEXT NOT NULL);

-- The closed stretches of the audit trail, each with the hash of its last record.
CREATE TABLE segments (first INTEGER PRIMARY KEY, last INTEGER NOT NULL, hash TEXT NOT NULL);

-- The packs that may hold more than the texts below: those of unfinished proposals, and those yet to be trimmed.
CREATE TABLE packs (owner TEXT PRIMARY KEY, size INTEGER NOT NULL);

-- What a plan wrote to a file, as a stretch of its pack. `root` and `inode` follow that file through renames.
CREATE TABLE texts (
    owner  TEXT NOT NULL,
    op     INTEGER NOT NULL,
    path   BLOB NOT NULL,
    root   BLOB NOT NULL,
    inode  INTEGER NOT NULL,
    offset INTEGER NOT NULL,
    size   INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    since  TEXT NOT NULL
);
CREATE INDEX texts_by_owner ON texts (owner);
CREATE INDEX texts_by_path ON texts (path);
CREATE INDEX texts_by_inode ON texts (inode);
CREATE TRIGGER text_added AFTER INSERT ON texts BEGIN UPDATE retained SET bytes = bytes + new.size; END;
CREATE TRIGGER text_removed AFTER DELETE ON texts BEGIN UPDATE retained SET bytes = bytes - old.size; END;
