"""Times the commands and tools that read data, on inputs and on ones ten times as large.

Usage: growth.py DIRECTORY [NAME...]. It writes the inputs to DIRECTORY, and keeps them.
"""

import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import datasets
from process import BINARY, McpClient, measure_command

Writer = Callable[[Path, int], Path]


def create_writer(generate: Callable[[int], Iterator[str]]) -> Writer:
    return lambda directory, size: datasets.write_file(directory / "data", generate(size))


# Each input's writer, its smaller size, and a table to query.
INPUTS: dict[str, tuple[Writer, int, str | None]] = {
    "CSV rows": (create_writer(datasets.generate_table), 100_000, "data"),
    "CSV columns": (create_writer(lambda size: datasets.generate_table(6000, size)), 150, "data"),
    "CSV files": (
        lambda path, size: datasets.write_files(path, size, datasets.generate_table),
        1000,
        "all_data",
    ),
    "log files": (
        lambda path, size: datasets.write_files(path, size, datasets.generate_log),
        1000,
        "all_logs",
    ),
    "log lines": (create_writer(datasets.generate_log), 100_000, "data"),
    "JSON lines": (
        create_writer(lambda size: datasets.generate_json_log(size, 500)),
        50_000,
        "data",
    ),
    "spans": (create_writer(datasets.generate_spans), 100_000, "data"),
    "pods": (create_writer(datasets.generate_pods), 500, None),
    "words in a line": (create_writer(datasets.generate_long_lines), 100_000, "data"),
}


def measure_tools(path: Path, table: str | None) -> dict[str, float]:
    """Times the first call of each tool in a new server."""
    client = McpClient("--source", path)
    times = {"search": client.measure_tool("search_sources", pattern="search|state")}
    times["quote"] = client.measure_tool(
        "verify_quotes", quotes=[{"source": "data", "quote": "item976 state item0"}]
    )
    if table:
        column = "start_time" if "spans" in path.parent.name else "time"
        times["sql"] = client.measure_tool("query_sql", query=f"SELECT max({column}) FROM {table}")
    client.close()
    return times


def measure_input(path: Path, table: str | None) -> dict[str, float]:
    times = {
        "overview": measure_command(BINARY, "overview", path).seconds,
        "diagnose": measure_command(BINARY, "diagnose", "--fresh", path).seconds,
        "verify": measure_command(BINARY, "verify", "last").seconds,
    }
    trials = [measure_tools(path, table) for _ in range(3)]
    return times | {name: statistics.median(trial[name] for trial in trials) for name in trials[0]}


def main(directory: Path, names: list[str]) -> None:
    for name in names or INPUTS:
        write_input, size, table = INPUTS[name]
        small, large = (
            measure_input(write_input(directory / f"{name} {count}", count), table)
            for count in (size, 10 * size)
        )
        cells = (f"{key} {large[key]:.2f} s, {large[key] / small[key]:.1f}x" for key in small)
        print(f"{10 * size:,} {name}: {'; '.join(cells)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as store_directory:
        os.environ["BLACKBOARD_STORE"] = f"{store_directory}/runs.db"
        main(Path(sys.argv[1]), sys.argv[2:])
