#!/usr/bin/env bash
# Times the standard job on the embedded model in both layouts, and on llama.cpp built for this CPU.
# Run `scripts/real-server.sh llama.cpp` first, which installs the tools. It needs a C++ compiler too.
# A tiny model is unsuitable: its output tokens are forced, so most prompts are never evaluated.
set -euo pipefail
cd "$(dirname "$0")/.."
work_directory=target/real-server
model=$work_directory/SmolLM2-1.7B-Instruct.gguf
url=http://127.0.0.1:${PORT:-18080}/v1

$work_directory/venv/bin/pip install -q 'llama-cpp-python[server]' &
if [ ! -f $model ]; then
  $work_directory/venv/bin/python scripts/to_gguf.py HuggingFaceTB/SmolLM2-1.7B-Instruct $work_directory/f16.gguf F16
  $work_directory/llama.cpp/bin/llama-quantize $work_directory/f16.gguf $model Q4_K_M >$work_directory/quantize.log 2>&1
fi
wait $!
cargo build --release --locked --package blackboard-cli --example standard_job
run_job() {
  { cat examples/outage/problem.txt; head -c 2900 examples/outage/logs/checkout.log; } |
    target/release/examples/standard_job "$@"
}
run_job local/$model board-first
run_job local/$model as-written

$work_directory/venv/bin/python -m llama_cpp.server --model $model --host 127.0.0.1 --port "${PORT:-18080}" \
  --n_ctx 4096 --n_threads "$(nproc)" --logits_all false >$work_directory/native.log 2>&1 &
trap 'kill $!' EXIT
curl -sf --retry 60 --retry-delay 1 --retry-all-errors "$url/models" >/dev/null
run_job compatible/smollm2 board-first "$url"
