#!/usr/bin/env bash
# Runs a specialist with tools against a real server: scripts/real-server.sh llama.cpp|ollama
# It checks the protocol, not answer quality. Needs micromamba and Python 3, and downloads
# SmolLM3-3B (6 GB). BLACKBOARD_BINARY overrides the binary that it builds.
set -euo pipefail
cd "$(dirname "$0")/.."
server=$1 port=${PORT:-18080} work_directory=$PWD/target/real-server
model=$work_directory/smollm3.gguf bin_directory=$work_directory/$server/bin url=http://127.0.0.1:$port

mkdir -p "$work_directory"
[ -d "$bin_directory" ] || micromamba create -qy -p "$work_directory/$server" -c conda-forge "$server=*=cpu*"
if [ ! -f "$model" ]; then
  python3 -m venv "$work_directory/venv"
  "$work_directory/venv/bin/pip" install -q gguf huggingface_hub numpy safetensors
  "$work_directory/venv/bin/python" scripts/to_gguf.py HuggingFaceTB/SmolLM3-3B "$model" Q4_0
fi
[ -n "${BLACKBOARD_BINARY:-}" ] || cargo build --locked --package blackboard-cli --no-default-features
binary=${BLACKBOARD_BINARY:-$PWD/target/debug/blackboard}
cp -r scripts/real-server/. "$work_directory"
cd "$work_directory"

wait_until_ready() { curl -sf --retry 120 --retry-delay 1 --retry-all-errors "$1" >/dev/null; }
trap 'kill $(jobs -p)' EXIT
# The model's own template does not render tool calls, so each server gets one that does. It also
# asks for one call and then a short answer, since a model this small otherwise guesses the product.
case $server in
llama.cpp)
  "$bin_directory/llama-server" --model "$model" --port "$port" --ctx-size 4096 --parallel 1 \
    --jinja --chat-template-file template.jinja >server.log 2>&1 &
  wait_until_ready "$url/health"
  flags=(--model compatible/smollm3 --base-url "$url/v1")
  ;;
ollama)
  export OLLAMA_HOST=$url OLLAMA_MODELS=$work_directory/ollama-models OLLAMA_NO_CLOUD=1
  "$bin_directory/ollama" serve >server.log 2>&1 &
  wait_until_ready "$url/api/version"
  "$bin_directory/ollama" create smollm3 --file Modelfile 2>create.log
  flags=(--model ollama/smollm3)
  ;;
esac

export BLACKBOARD_STORE=$work_directory/runs.db
"$binary" check --team team.toml "${flags[@]}"
"$binary" solve --team team.toml "${flags[@]}" --fresh \
  "Call the calculate tool for 48271 * 16807, then report its result." || [ $? = 3 ]
"$binary" log last --json >records.jsonl
python3 - <<'PYTHON'
import json
records = [json.loads(line) for line in open("records.jsonl")]
replies = [record["reply"] for record in records if record["event"] == "replied"]
results = [record["result"]["text"] for record in records if record["event"] == "used"]
assert not [record for record in records if record["event"] == "faulted"]
assert "native" in replies[0] and "811290697" in results[0]
assert "811290697" in replies[-1]["text"].replace(",", "")
assert not any("estimated" in reply["usage"] for reply in replies)
print(f"{len(replies)} replies and {len(results)} tool results")
PYTHON

# A problem that exceeds the context window is rejected.
seq 3000 | "$binary" solve --team team.toml "${flags[@]}" --no-store --quiet >overflow.log 2>&1 || true
grep 'context window' overflow.log
