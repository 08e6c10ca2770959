#!/usr/bin/env bash
# Runs the collectors against a real kube-apiserver, and against Jaeger with its HotROD demo.
# Needs micromamba, openssl and Python 3. BLACKBOARD_BINARY overrides the binary that it builds.
set -euo pipefail
cd "$(dirname "$0")/.."
prefix=${SERVER_PREFIX:-$PWD/target/real-cluster}

[ -x "$prefix/bin/kube-apiserver" ] || micromamba create -qy -p "$prefix" -c conda-forge etcd jaeger kubernetes-client kubernetes-server
python3 -m venv target/lint
target/lint/bin/pip install --quiet --requirement tests/requirements.txt
[ -n "${BLACKBOARD_BINARY:-}" ] || cargo build --locked --package blackboard-cli --no-default-features
PATH=$prefix/bin:$PATH target/lint/bin/pytest --quiet tests/real_cluster.py "$@"
