#!/usr/bin/env bash
# Runs the store's tests through a real PgBouncer: scripts/pgbouncer.sh session|transaction
# Needs Debian's packages pgbouncer and postgresql.
set -euo pipefail
cd "$(dirname "$0")/.."
mode=$1 postgres_port=54331 port=54332 work_directory=$(mktemp -d)

postgres=$(scripts/postgres.sh start $postgres_port)
trap 'kill $(jobs -p); scripts/postgres.sh stop $postgres_port; rm -r "$work_directory"' EXIT
echo '"postgres" ""' >"$work_directory/users.txt"
# In transaction mode, a small pool that is used in rotation moves each client between connections.
cat >"$work_directory/pgbouncer.ini" <<INI
[databases]
* = host=127.0.0.1 port=$postgres_port
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = trust
auth_file = $work_directory/users.txt
pool_mode = $mode
default_pool_size = $([ "$mode" = transaction ] && echo 3 || echo 40)
server_round_robin = 1
server_idle_timeout = 5
max_client_conn = 400
INI
chmod -R a+rX "$work_directory"
# PgBouncer refuses to run as root.
/usr/sbin/pgbouncer --quiet $([ "$(id -u)" = 0 ] && echo --user postgres) "$work_directory/pgbouncer.ini" &
until pg_isready --quiet --host 127.0.0.1 --port $port; do sleep 0.1; done

export TEST_POSTGRES=postgres://postgres@127.0.0.1:$port TEST_POSTGRES_DIRECT=$postgres
cargo test --test library -- batch:: frozen:: resume:: reuse:: store:: transfer::
cargo test --test cli -- batch:: serve:: store::
