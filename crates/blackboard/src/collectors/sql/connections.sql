SELECT date_trunc('second', now()) AS time, application_name, usename, count(*) AS connection_count,
       sum(count(*)) OVER () AS total_connection_count,
       current_setting('max_connections')::int AS max_connections,
       current_setting('superuser_reserved_connections')::int AS superuser_reserved_connections
FROM pg_stat_activity
WHERE datname IS NOT NULL AND usename IS NOT NULL
GROUP BY application_name, usename
ORDER BY connection_count DESC
