"""Benchmarks the standard job on blackboard, AutoGen and LangGraph: python3 bench/peers.py

It builds and installs its dependencies, prints a table, and writes docs/peers.svg.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from chart import Table, render_chart
from job import ROOT, TEAM, build_problem

PINNED_REQUIREMENTS = [
    "autogen-agentchat==0.7.5",
    "autogen-ext[openai]==0.7.5",
    "langgraph==1.3.6",
    "langchain-openai==1.8.11",
    "openai==3.77.0",
]
WORK_DIRECTORY = ROOT / "target/bench"
PYTHON, RIG = WORK_DIRECTORY / "venv/bin/python", ROOT / "target/release/examples/rig"
BLACKBOARD = ROOT / "target/release/blackboard"
CLI_VARIANTS = {
    "blackboard": [],
    "with --no-store": ["--no-store"],
    "with --speculate": ["--speculate"],
}
BLOCKING = "from Python, no asyncio"
# The blackboard Python package uses the same benchmark loop as the peer frameworks.
PYTHON_DRIVERS = {
    "from Python": ["python_driver.py"],
    BLOCKING: ["python_driver.py", "blocking"],
    "AutoGen": ["autogen_driver.py"],
    "LangGraph": ["langgraph_driver.py"],
    "LangGraph, board first": ["langgraph_driver.py", "board-first"],
}
BASELINE = "bare client"


@dataclass
class ResourceUsage:
    wall: float
    cpu: float
    mebibytes: float


@contextmanager
def start_server(latency_ms: int, *capture_path: Path) -> Iterator[str]:
    command = [str(argument) for argument in (RIG, "serve", latency_ms, *capture_path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


@contextmanager
def prepare_command(
    variant: str, url: str, run_count: int, concurrency: int
) -> Iterator[list[str]]:
    """Yields the command line of `variant`. CLI variants get an empty store to prevent reuse."""
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        arguments: list[object]
        if variant in PYTHON_DRIVERS:
            driver, *driver_arguments = PYTHON_DRIVERS[variant]
            arguments = [
                PYTHON,
                ROOT / "bench" / driver,
                url,
                run_count,
                concurrency,
                *driver_arguments,
            ]
        elif variant == BASELINE:
            arguments = [
                RIG,
                "floor",
                url,
                WORK_DIRECTORY / "blackboard.jsonl",
                run_count,
                concurrency,
            ]
        else:
            team_path, cases_path = Path(directory, "team.toml"), Path(directory, "cases.jsonl")
            specialist_template = '[[specialist]]\nname = "{}"\ncapability = "{}"\n'
            team_path.write_text(
                "".join(specialist_template.format(*member) for member in TEAM.items())
            )
            with cases_path.open("w") as file:
                file.writelines(
                    json.dumps({"problem": build_problem(index)}) + "\n"
                    for index in range(run_count)
                )
                os.fsync(file.fileno())
            os.environ["BLACKBOARD_STORE"] = f"{directory}/runs.db"
            subprocess.run([BLACKBOARD, "runs"], check=True, capture_output=True)
            arguments = [BLACKBOARD, "batch", cases_path, "--quiet", *CLI_VARIANTS[variant]]
            arguments += ["--team", team_path, "--concurrency", concurrency]
            arguments += ["--model", "openai/gpt-4o", "--base-url", url]
        yield [str(argument) for argument in arguments]


def measure_usage(variant: str, url: str, run_count: int, concurrency: int) -> ResourceUsage:
    """Python drivers report their time after warm-up. Other variants are timed as a process."""
    with (
        prepare_command(variant, url, run_count, concurrency) as arguments,
        tempfile.TemporaryFile() as output,
    ):
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(arguments, stdout=output).pid, 0)
        times = {"wall": time.perf_counter() - start, "cpu": usage.ru_utime + usage.ru_stime}
        assert status == 0, variant
        output.seek(0)
        if variant in PYTHON_DRIVERS:
            times = json.load(output)
        elif variant in CLI_VARIANTS:
            assert sum(json.loads(line)["status"] == "solved" for line in output) == run_count
    return ResourceUsage(
        **times, mebibytes=usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    )


def measure_startup_time(variant: str) -> float:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        with prepare_command(
            variant, f"http://127.0.0.1:{listener.getsockname()[1]}/v1", 1, 1
        ) as arguments:
            start = time.perf_counter()
            with subprocess.Popen(arguments) as child, listener.accept()[0] as connection:
                connection.recv(1)
                child.kill()
                return time.perf_counter() - start


def count_uncached_bytes(variant: str) -> int:
    """Sums the bytes of each prompt after its longest common prefix with an earlier prompt."""
    capture_path = WORK_DIRECTORY / f"{variant}.jsonl"
    with start_server(0, capture_path) as url:
        measure_usage(variant, url, int(variant in CLI_VARIANTS), 1)
    bodies = map(json.loads, capture_path.read_text().splitlines())
    texts = ["".join(message["content"] for message in body["messages"]) for body in bodies]
    return sum(
        len(text)
        - max(
            (len(os.path.commonprefix([text, previous])) for previous in texts[:index]), default=0
        )
        for index, text in enumerate(texts)
    )


def collect_metrics() -> Table:
    peers, median = ["from Python", "AutoGen", "LangGraph"], statistics.median
    variants = ["blackboard", "with --no-store", *peers, BASELINE]
    table = {
        "Prompt KB outside a reusable prefix": {
            variant: count_uncached_bytes(variant) / 1000
            for variant in ["blackboard", *PYTHON_DRIVERS]
            if variant != BLOCKING
        }
    }
    table["Start to first request, ms"] = {
        variant: 1000 * median(measure_startup_time(variant) for _ in range(7))
        for variant in [*variants, BLOCKING]
    }
    with start_server(300) as url:
        table["One run at 300 ms a call, ms"] = {
            variant: 1000 * median(measure_usage(variant, url, 1, 1).wall for _ in range(3))
            for variant in [*CLI_VARIANTS, *peers, BASELINE]
        }
        table["Memory at 200 runs at once, MiB"] = {
            variant: measure_usage(variant, url, 600, 200).mebibytes for variant in variants[:-1]
        }
    with start_server(0) as url:
        run_counts = {variant: 400 if variant in peers[1:] else 10_000 for variant in variants}
        trials = [
            {variant: measure_usage(variant, url, run_counts[variant], 200) for variant in variants}
            for _ in range(3)
        ]
        table["CPU for each run, ms"] = {
            variant: 1000 * median(trial[variant].cpu for trial in trials) / run_counts[variant]
            for variant in variants
        }
        table["Runs a second, 200 at once"] = {
            variant: run_counts[variant] / median(trial[variant].wall for trial in trials)
            for variant in variants
        }
        table["CPU for each run, one at a time, ms"] = {
            variant: 1000
            * measure_usage(variant, url, run_counts[variant] // 4, 1).cpu
            / (run_counts[variant] // 4)
            for variant in variants
        }
    return table


def main() -> None:
    for target in (["--bin", "blackboard"], ["--package", "blackboard-agents", "--example", "rig"]):
        subprocess.run(["cargo", "build", "--release", "--locked", *target], check=True, cwd=ROOT)
    subprocess.run([sys.executable, "-m", "venv", WORK_DIRECTORY / "venv"], check=True)
    subprocess.run(
        [PYTHON, "-m", "pip", "install", "--quiet", *PINNED_REQUIREMENTS, ROOT], check=True
    )
    os.environ.update(OPENAI_API_KEY="none", LANGSMITH_TRACING="false", NO_PROXY="127.0.0.1")
    table, columns = collect_metrics(), [*CLI_VARIANTS, *PYTHON_DRIVERS, BASELINE]
    print("| |", " | ".join(columns), "|\n|---" + "|---" * len(columns) + "|")
    for title, row in table.items():
        print(
            f"| {title} |",
            " | ".join(f"{row[variant]:.4g}" if variant in row else "" for variant in columns),
            "|",
        )
    (ROOT / "docs/peers.svg").write_text(
        render_chart(table, {*CLI_VARIANTS, "from Python", BLOCKING})
    )


if __name__ == "__main__":
    main()
