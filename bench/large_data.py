"""Times blackboard beside DuckDB, Drain3 and ripgrep: large_data.py DIRECTORY [TELEMETRY_CASE]

Needs a release build, a Python with duckdb and drain3, and `rg`. It writes 2.2 GB of inputs to
DIRECTORY, and keeps them. The peers' times exclude the start of Python.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import duckdb
from datasets import generate_json_log, generate_log, generate_table, write_file
from drain3 import TemplateMiner
from drain3.template_miner_config import TemplateMinerConfig
from process import BINARY, McpClient, Measurement, measure_command

QUERY = "SELECT service, count(*), {}({}) FROM {} GROUP BY service"
QUERY_NAMES = ("first query", "later query, same columns", "later query, another column")


def measure_duckdb(query: str) -> float:
    trials = []
    for _ in range(3):
        start = time.perf_counter()
        duckdb.connect().sql(query).fetchall()
        trials.append(time.perf_counter() - start)
    return statistics.median(trials)


def measure_drain3(path: Path) -> float:
    miner, start = TemplateMiner(config=TemplateMinerConfig()), time.perf_counter()
    with path.open() as file:
        for line in file:
            # Drain3's docs recommend stripping the timestamp first.
            miner.add_log_message(line[25:])
    return time.perf_counter() - start


def measure_queries(path: Path, column: str, other_column: str) -> list[float]:
    """Returns the times of the queries in `QUERY_NAMES`. The first includes the server's start."""
    start, client, times = time.perf_counter(), McpClient("--source", path), []
    for aggregate in (("avg", column), ("max", column), ("avg", other_column)):
        client.measure_tool("query_sql", query=QUERY.format(*aggregate, f'"{path.stem}"'))
        times.append(time.perf_counter() - start)
        start = time.perf_counter()
    client.close()
    return times


def print_row(name: str, measurement: Measurement, peer: str, peer_seconds: float) -> None:
    memory = f"{measurement.megabytes:.0f}" if measurement.megabytes else ""
    ratio = f"{measurement.seconds / peer_seconds:.3g}"
    print(
        f"| {name} | {measurement.seconds:.3g} | {memory} | {peer} | {peer_seconds:.3g} | {ratio} |"
    )


def main(directory: Path, telemetry_case: str | None) -> None:
    table = write_file(directory / "table.csv", generate_table(2_000_000))
    events = write_file(directory / "events.jsonl", generate_json_log(4_900_000))
    log = write_file(directory / "app.log", generate_log(10_000_000))
    # A child's peak memory is at least its parent's, so blackboard is measured before DuckDB runs.
    overview = measure_command(BINARY, "overview", table)
    diagnoses = {
        path: measure_command(BINARY, "diagnose", "--fresh", path) for path in (table, events, log)
    }
    if telemetry_case:
        measurement = measure_command(BINARY, "diagnose", "--fresh", telemetry_case, trial_count=11)
        peer = measure_command("rg", "-c", ".", telemetry_case, trial_count=11)
        print_row("diagnose, telemetry", measurement, "rg -c .", peer.seconds)
    for path, columns in (
        (table, ("latency_ms", "requests")),
        (events, ("duration_ms", "http_status")),
    ):
        peer_seconds = measure_duckdb(f"SUMMARIZE FROM '{path}'")
        if path == table:
            print_row(f"overview, {path.name}", overview, "SUMMARIZE", peer_seconds)
        print_row(f"diagnose, {path.name}", diagnoses[path], "SUMMARIZE", peer_seconds)
        peer_seconds = measure_duckdb(QUERY.format("avg", columns[0], f"'{path}'"))
        times = sorted(measure_queries(path, *columns) for _ in range(3))[1]
        for name, seconds in zip(QUERY_NAMES, times, strict=True):
            print_row(f"{name}, {path.name}", Measurement(seconds, 0), "DuckDB", peer_seconds)
    print_row(f"diagnose, {log.name}", diagnoses[log], "Drain3", measure_drain3(log))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as store_directory:
        os.environ["BLACKBOARD_STORE"] = f"{store_directory}/runs.db"
        main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None)
