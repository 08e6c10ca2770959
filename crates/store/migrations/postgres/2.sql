-- The columns are those of the SQLite store.
CREATE TABLE blackboard.tags (
    kind    text NOT NULL,
    key     text NOT NULL,
    run     text NOT NULL,
    created text NOT NULL,
    PRIMARY KEY (kind, key)
);
CREATE INDEX tagged_runs ON blackboard.tags (run);

-- The record is matched as text, because `json` rejects an escaped NUL.
ALTER TABLE blackboard.runs ADD COLUMN answer text NOT NULL DEFAULT '';
UPDATE blackboard.runs SET answer = coalesce((
    SELECT regexp_replace(
        replace(substring(record FROM '"(?:solution|answer)":"((?:[^"\\]|\\.){0,240})'), '\n', ' '),
        '\\(.)', '\1', 'g')
    FROM blackboard.records
    WHERE number = runs.number AND record ~ '"event":"(judged|arbitrated)"'
    ORDER BY seq DESC LIMIT 1
), '') WHERE status = 'solved';

UPDATE blackboard.format SET version = 2;
