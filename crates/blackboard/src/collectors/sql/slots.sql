SELECT date_trunc('second', now()) AS time, slot_name, slot_type, active,
       coalesce(pg_wal_lsn_diff(
           CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END,
           restart_lsn), 0) AS retained_wal_bytes
FROM pg_replication_slots
