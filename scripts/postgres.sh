#!/usr/bin/env bash
# A temporary PostgreSQL on loopback, from Debian's package: postgres.sh start|restart|stop PORT
# It accepts TLS, with $data_directory/server.crt as the CA certificate. `start` prints its URL.
set -euo pipefail
port=$2 data_directory=/tmp/blackboard-postgres-$2
bin_directory=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
cd /tmp

# PostgreSQL refuses to run as root.
run_as_owner() { if [ "$(id -u)" = 0 ]; then runuser -u postgres -- "$@"; else "$@"; fi; }
run_pg_ctl() { run_as_owner "$bin_directory/pg_ctl" --pgdata "$data_directory" --log "$data_directory/log" --silent --wait "$@"; }

case $1 in
start)
  run_as_owner "$bin_directory/initdb" --no-sync --auth trust --username postgres --encoding UTF8 "$data_directory" >/dev/null
  run_as_owner openssl req -x509 -nodes -newkey rsa:2048 -days 2 -subj /CN=localhost \
    -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE \
    -keyout "$data_directory/server.key" -out "$data_directory/server.crt" 2>/dev/null
  run_pg_ctl start -o "-p $port -h 127.0.0.1 -k $data_directory -c ssl=on -c max_connections=400"
  echo "postgres://postgres@127.0.0.1:$port"
  ;;
restart) run_pg_ctl restart --mode immediate ;;
stop)
  run_pg_ctl stop --mode immediate
  rm -r "$data_directory"
  ;;
esac
