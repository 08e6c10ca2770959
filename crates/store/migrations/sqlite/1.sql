CREATE TABLE runs (
    number  INTEGER PRIMARY KEY, -- in order of creation
    run     TEXT NOT NULL UNIQUE,
    started TEXT NOT NULL,       -- RFC 3339, in UTC
    title   TEXT NOT NULL,
    status  TEXT NOT NULL,       -- stays 'running' after a crash
    rounds  INTEGER NOT NULL,
    usage   TEXT NOT NULL,       -- JSON
    inputs  TEXT,                -- their hash, if a solution may be reused
    job     TEXT,                -- a hash of its team and its case, if a batch made it
    batch   TEXT,                -- a hash of that batch, until it is finished; or of a served team
    records INTEGER NOT NULL,    -- how many there are
    head    TEXT NOT NULL,       -- the last one's hash
    writer  TEXT,                -- the process and the lease that may append
    inbox   TEXT NOT NULL,       -- lines of JSON that wait for the next round
    imported INTEGER NOT NULL    -- 1 if its records come from another store
);
CREATE INDEX solved ON runs (inputs) WHERE status = 'solved';
CREATE INDEX jobs ON runs (job) WHERE job IS NOT NULL;
CREATE INDEX batches ON runs (batch) WHERE batch IS NOT NULL;

CREATE TABLE records (
    number INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq    INTEGER NOT NULL,     -- from 1
    record TEXT NOT NULL,        -- JSON
    hash   BLOB NOT NULL,        -- SHA-256 of the hash before, in hexadecimal, and the record
    UNIQUE (number, seq)
);

CREATE VIEW ledger AS
SELECT run, seq, record ->> 'round' AS round, record ->> 'event' AS event, record,
       lower(hex(hash)) AS hash
FROM runs JOIN records USING (number);
