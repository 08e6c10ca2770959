"""Benchmarks the standard job through `serve` and through `batch`: python3 bench/serve.py

The server has 1,000 concurrent runs and 200 subscribers, one of which stalls until the end. It is
then killed under load and restarted. Run bench/peers.py first, which builds the binaries.
"""

import asyncio
import json
import os
import re
import resource
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from job import TEAM, build_problem
from peers import BLACKBOARD, WORK_DIRECTORY, start_server

CONCURRENCY, SUBSCRIBER_COUNT, LATENCY_MS = 1000, 200, 300
RUN_COUNT = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
# The first case exceeds the stalled subscriber's socket buffer.
CASES = [
    json.dumps({"problem": build_problem(index, 8000 if index else 6_000_000)})
    for index in range(RUN_COUNT)
]
HEADERS = "host: localhost\r\nauthorization: Bearer bench\r\n"


def spawn_blackboard(*arguments: object) -> subprocess.Popen[bytes]:
    options = ["--team", "team.toml", "--concurrency", CONCURRENCY, "--max-tokens", 10**9]
    command = [str(argument) for argument in (BLACKBOARD, *arguments, *options)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def read_peak_memory(child: subprocess.Popen[bytes]) -> int:
    """Returns the peak resident memory of `child` in MiB. Linux only."""
    match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
    return int(match[1]) // 1024 if match else 0


def query_integer(sql: str, *parameters: str) -> int:
    with sqlite3.connect(os.environ["BLACKBOARD_STORE"]) as store:
        return int(store.execute(sql, parameters).fetchone()[0])


def spawn_serve() -> tuple[subprocess.Popen[bytes], int]:
    child = spawn_blackboard("serve", "--listen", 0, "--queue", 200)
    assert child.stdout
    return child, int(child.stdout.readline().split(b":")[2].strip(b"/\n"))


async def submit_cases(port: int, cases: list[str], accepted_run_ids: list[str]) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for case in cases:
        while True:
            request_head = f"POST /v1/runs HTTP/1.1\r\n{HEADERS}content-length: {len(case)}\r\n\r\n"
            writer.write((request_head + case).encode())
            response = await reader.readuntil(b"}")
            if match := re.search(rb'"run":"(\w+)"', response):
                accepted_run_ids.append(match[1].decode())
                break
            assert b" 429 " in response + await reader.readuntil(b"}"), response
            await asyncio.sleep(0.1)
    writer.close()


async def read_events(
    port: int, run_id: str, start_event: asyncio.Event | None = None
) -> tuple[str, int]:
    """Reads the event stream of `run_id`, and returns `run_id` and the event count."""
    connection = socket.create_connection(("127.0.0.1", port))
    connection.sendall(f"GET /v1/runs/{run_id}/events HTTP/1.0\r\n{HEADERS}\r\n".encode())
    if start_event:
        await start_event.wait()
    reader, writer = await asyncio.open_connection(sock=connection)
    event_ids = [int(event_id) for event_id in re.findall(rb"\nid: (\d+)\n", await reader.read())]
    writer.close()
    assert event_ids == list(range(1, len(event_ids) + 1)), event_ids
    return run_id, len(event_ids)


async def wait_for_runs() -> None:
    recent_runs_query = "(SELECT status FROM runs ORDER BY number DESC LIMIT 2000)"
    while query_integer(f"SELECT count(*) FROM {recent_runs_query} WHERE status = 'running'"):
        await asyncio.sleep(0.1)


async def run_load_test(port: int) -> float:
    accepted_run_ids: list[str] = []
    start, done_event = time.perf_counter(), asyncio.Event()
    await submit_cases(port, CASES[:1], accepted_run_ids)
    stalled_subscriber = asyncio.create_task(read_events(port, accepted_run_ids[0], done_event))
    await submit_cases(port, CASES[1:2], accepted_run_ids)

    async def run_subscriber(index: int) -> list[tuple[str, int]]:
        event_counts = []
        while not submissions.done():
            event_counts.append(
                await read_events(port, accepted_run_ids[-1 - index % len(accepted_run_ids)])
            )
        return event_counts

    submissions = asyncio.gather(
        *(submit_cases(port, CASES[2 + offset :: 32], accepted_run_ids) for offset in range(32))
    )
    subscriber_results = await asyncio.gather(
        *(run_subscriber(offset) for offset in range(SUBSCRIBER_COUNT - 1))
    )
    await wait_for_runs()
    elapsed_seconds = time.perf_counter() - start
    done_event.set()
    for run_id, event_count in [
        await stalled_subscriber,
        *(result for event_counts in subscriber_results for result in event_counts),
    ]:
        assert event_count == query_integer("SELECT records FROM runs WHERE run = ?", run_id)
    return elapsed_seconds


def measure_serve() -> tuple[float, int]:
    child, port = spawn_serve()
    try:
        return RUN_COUNT / asyncio.run(run_load_test(port)), read_peak_memory(child)
    finally:
        child.kill()
        child.wait()


def measure_batch() -> tuple[float, int]:
    start, memory = time.perf_counter(), 0
    with spawn_blackboard("batch", "cases.jsonl") as child:
        for index, _ in enumerate(child.stdout or []):
            memory = read_peak_memory(child) if index == RUN_COUNT - 2 * CONCURRENCY else memory
    return RUN_COUNT / (time.perf_counter() - start), memory


def measure_crash_recovery() -> None:
    child, port = spawn_serve()
    accepted_run_ids: list[str] = []

    async def fill_queue() -> None:
        await asyncio.gather(
            *(
                submit_cases(port, CASES[1 + index : 3001 : 32], accepted_run_ids)
                for index in range(32)
            )
        )

    asyncio.run(fill_queue())
    child.kill()
    child.wait()
    unfinished_count, start = (
        query_integer("SELECT count(*) FROM runs WHERE status = 'running'"),
        time.time(),
    )
    child, _ = spawn_serve()
    asyncio.run(wait_for_runs())
    child.kill()
    assert query_integer("SELECT count(*) FROM runs WHERE status = 'solved'") == len(
        accepted_run_ids
    )
    print(
        f"{unfinished_count} unfinished at kill -9; all solved {time.time() - start:.1f} s after it"
    )


def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (10_000, 10_000))
    with (
        tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory,
        start_server(LATENCY_MS) as url,
    ):
        os.chdir(directory)
        specialist_template = '[[specialist]]\nname = "{}"\ncapability = "{}"\n'
        model_config = f'model = "compatible/m"\nbase_url = "{url}"\n'
        concurrency_config = f'[models."compatible/m"]\nconcurrency = {2 * CONCURRENCY}\n'
        Path("team.toml").write_text(
            model_config
            + concurrency_config
            + "".join(specialist_template.format(*member) for member in TEAM.items())
        )
        Path("cases.jsonl").write_text("\n".join(CASES))
        os.environ["BLACKBOARD_TOKEN"] = "bench"
        results: dict[str, list[tuple[float, int]]] = {"batch": [], "serve": []}
        for trial in range(3):
            for name, measure_mode in (("batch", measure_batch), ("serve", measure_serve)):
                os.environ["BLACKBOARD_STORE"] = f"{name}{trial}.db"
                results[name].append(measure_mode())
                assert (
                    query_integer("SELECT count(*) FROM runs WHERE status = 'solved'") == RUN_COUNT
                )
        for name, samples in results.items():
            rate, memory = map(statistics.median, zip(*samples, strict=True))
            print(f"{name}: {rate:.0f} runs a second, {memory} MiB")
        os.environ["BLACKBOARD_STORE"] = "crash.db"
        measure_crash_recovery()


if __name__ == "__main__":
    main()
