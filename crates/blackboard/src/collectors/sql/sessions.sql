-- Sessions in a transaction come first, so that a cap drops only idle ones.
SELECT date_trunc('second', now()) AS time, a.pid, a.application_name, a.usename, a.datname, a.state,
       date_trunc('second', a.xact_start) AS xact_start,
       round(extract(epoch FROM now() - a.xact_start)) AS transaction_seconds,
       a.wait_event_type,
       CASE WHEN a.wait_event_type = 'Lock' THEN array_to_string(pg_blocking_pids(a.pid), ' ') ELSE '' END AS blocked_by,
       held.locks, left(a.query, 1000) AS query
FROM pg_stat_activity a
LEFT JOIN (
    SELECT l.pid, left(string_agg(DISTINCT l.mode || ' on ' || c.relname, ', '), 300) AS locks
    FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
    WHERE l.granted AND c.relkind IN ('r', 'p', 'm') AND c.relnamespace <> 'pg_catalog'::regnamespace
      AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
    GROUP BY l.pid
) held USING (pid)
WHERE a.pid <> pg_backend_pid() AND a.datname IS NOT NULL
ORDER BY a.xact_start NULLS LAST, a.pid
