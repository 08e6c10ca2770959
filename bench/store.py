"""Times `runs`, a search, `show` and a reuse on 100 and on 100,000 runs: store.py BINARY"""

import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

SOLVE_ARGUMENTS = ["solve", "What is 15 times 23?"]
TRIAL_COUNT = 50
# Copies of run 1 under new ids. Only run 1 is fully read, so their hash chains can be invalid.
POPULATE_SQL = """
WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {size})
INSERT INTO runs (number, run, started, title, answer, status, rounds, usage, inputs, records, head,
    inbox, imported)
SELECT i, lower(hex(randomblob(16))), started, title, answer, status, rounds, usage,
    lower(hex(randomblob(16))), records, head, inbox, imported FROM n, runs;
INSERT INTO records SELECT runs.number, seq, record, hash FROM runs, records WHERE runs.number > 1;
"""


def time_command(command: list[str], store_path: Path) -> float:
    env, start = {**os.environ, "BLACKBOARD_STORE": str(store_path)}, time.perf_counter()
    subprocess.run(command, env=env, check=True, capture_output=True)
    return time.perf_counter() - start


def populate_store(binary: str, store_path: Path, run_count: int) -> str:
    """Creates a store with `run_count` runs, and returns the id of the first."""
    time_command([binary, *SOLVE_ARGUMENTS], store_path)
    with closing(sqlite3.connect(store_path)) as database:
        database.executescript(POPULATE_SQL.format(size=run_count))
        return str(database.execute("SELECT run FROM runs WHERE number = 1").fetchone()[0])


def main(binary: str, directory: Path) -> None:
    for run_count in (100, 100_000):
        store_path = directory / f"{run_count}.db"
        run_id = populate_store(binary, store_path, run_count)
        commands = {
            "runs": ["runs"],
            "search with no match": ["runs", "--search", "disk full"],
            "status with no match": ["runs", "--status", "running"],
            "show": ["show", run_id[:12]],
            "reuse": SOLVE_ARGUMENTS,
            "new run": [*SOLVE_ARGUMENTS, "--fresh"],
            "no store": [*SOLVE_ARGUMENTS, "--no-store"],
        }
        for name, arguments in commands.items():
            median = statistics.median(
                time_command([binary, *arguments], store_path) for _ in range(TRIAL_COUNT)
            )
            print(f"{run_count} runs, {name}: {median * 1000:.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(sys.argv[1], Path(temp_directory))
