CREATE SCHEMA IF NOT EXISTS blackboard;
SET LOCAL search_path = blackboard;

CREATE TABLE format (version bigint NOT NULL);
INSERT INTO format VALUES (1);

-- Each process that writes, and when it last said that it is alive.
CREATE TABLE writers (name text PRIMARY KEY, seen timestamptz NOT NULL);

-- The columns are those of the SQLite store, and `ticket`. Room is left in each page, because a
-- run's row changes with every write.
CREATE TABLE runs (
    number   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run      text COLLATE "C" NOT NULL UNIQUE,
    started  text COLLATE "C" NOT NULL,
    title    text NOT NULL,
    status   text NOT NULL,
    rounds   bigint NOT NULL,
    usage    text NOT NULL,
    inputs   text,
    job      text,
    batch    text,
    records  bigint NOT NULL,
    head     text NOT NULL,
    writer   text,
    inbox    text NOT NULL,
    imported boolean NOT NULL,
    ticket   text -- its job in apalis.jobs, until it ends
) WITH (fillfactor = 70);
CREATE INDEX solved ON runs (inputs) WHERE status = 'solved';
CREATE INDEX jobs ON runs (job) WHERE job IS NOT NULL;
CREATE INDEX batches ON runs (batch) WHERE batch IS NOT NULL;

-- A record is text, not jsonb, because its hash covers its very bytes.
CREATE TABLE records (
    number bigint NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq    bigint NOT NULL,
    record text NOT NULL,
    hash   bytea NOT NULL,
    PRIMARY KEY (number, seq)
);

CREATE VIEW ledger AS
SELECT run, seq, substring(record FROM '"round":(\d+)')::bigint AS round,
       substring(record FROM '"event":"(\w+)"') AS event, record, encode(hash, 'hex') AS hash
FROM runs JOIN records USING (number);
