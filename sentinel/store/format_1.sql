-- Format 1. Text from a Claw is stored as ASCII JSON and paths as bytes, since neither need be UTF-8.

CREATE TABLE proposals (
    number     INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    claw       TEXT NOT NULL,
    state      TEXT NOT NULL,
    created_at TEXT NOT NULL,
    key        TEXT,                       -- the idempotency key,
    sent       TEXT,                       -- and a hash of what came with it
    family     TEXT,                       -- for an undo: the first proposal of the chain
    busy       INTEGER NOT NULL DEFAULT 0, -- being run or rolled back; a restart rolls it back
    header     TEXT NOT NULL
);
CREATE INDEX proposals_by_state ON proposals (state);
CREATE INDEX proposals_by_claw ON proposals (claw);
CREATE INDEX proposals_pending ON proposals (claw) WHERE state = 'pending';
CREATE UNIQUE INDEX proposals_by_key ON proposals (claw, key) WHERE key IS NOT NULL;
CREATE INDEX proposals_by_family ON proposals (family) WHERE family IS NOT NULL;
CREATE INDEX proposals_busy ON proposals (busy) WHERE busy;

-- JSON documents of a proposal: requests, body, outcome, staging, journal.
CREATE TABLE parts (
    proposal TEXT NOT NULL,
    name     TEXT NOT NULL,
    value    TEXT NOT NULL,
    UNIQUE (proposal, name)
);

-- The paths that a proposal names, one row a folder. `names` is "/a/b/".
CREATE TABLE paths (
    folder   BLOB NOT NULL,
    proposal INTEGER NOT NULL,
    names    BLOB NOT NULL
);
CREATE INDEX paths_by_folder ON paths (folder);

-- Slots that hold the user's data.
CREATE TABLE kept (
    owner     TEXT NOT NULL,
    root      BLOB NOT NULL,
    slot      BLOB NOT NULL,
    path      BLOB NOT NULL,
    size      INTEGER NOT NULL,
    successor TEXT,                        -- the seal of what replaced it; null if it is no whole version
    since     TEXT NOT NULL
);
CREATE INDEX kept_by_owner ON kept (owner);
CREATE INDEX kept_by_slot ON kept (slot);
CREATE INDEX kept_by_path ON kept (path);

CREATE TABLE retained (bytes INTEGER NOT NULL);
INSERT INTO retained VALUES (0);
CREATE TRIGGER kept_added AFTER INSERT ON kept BEGIN UPDATE retained SET bytes = bytes + new.size; END;
CREATE TRIGGER kept_removed AFTER DELETE ON kept BEGIN UPDATE retained SET bytes = bytes - old.size; END;

CREATE TABLE areas (path BLOB PRIMARY KEY);
CREATE TABLE litter (number INTEGER PRIMARY KEY AUTOINCREMENT, value TEXT NOT NULL);
CREATE TABLE confined (claw TEXT PRIMARY KEY);

-- Each log's last record, and the lines that may not have reached its file yet.
CREATE TABLE heads (log TEXT PRIMARY KEY, seq INTEGER NOT NULL, hash TEXT NOT NULL);
CREATE TABLE outbox (log TEXT NOT NULL, seq INTEGER NOT NULL, line BLOB NOT NULL);
