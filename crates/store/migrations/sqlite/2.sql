-- Keyed references to runs, outside their ledgers: pending alert deliveries and share links. A tag
-- may precede its run, so it has no foreign key.
CREATE TABLE tags (
    kind    TEXT NOT NULL,
    key     TEXT NOT NULL,
    run     TEXT NOT NULL,
    created TEXT NOT NULL, -- RFC 3339, in UTC
    PRIMARY KEY (kind, key)
);
CREATE INDEX tagged_runs ON tags (run);

-- The beginning of a solved run's solution, for listings and search.
ALTER TABLE runs ADD COLUMN answer TEXT NOT NULL DEFAULT '';
UPDATE runs SET answer = coalesce((
    SELECT replace(substr(coalesce(record ->> '$.verdict.solution', record ->> 'answer'), 1, 240), char(10), ' ')
    FROM records
    WHERE number = runs.number AND json_valid(record)
      AND (instr(record, '"event":"judged"') OR instr(record, '"event":"arbitrated"'))
    ORDER BY seq DESC LIMIT 1
), '') WHERE status = 'solved';
