SELECT date_trunc('second', now()) AS time, application_name, state, sync_state,
       coalesce(round(extract(epoch FROM replay_lag)), 0) AS replay_lag_seconds,
       pg_wal_lsn_diff(sent_lsn, replay_lsn) AS replay_lag_bytes
FROM pg_stat_replication
