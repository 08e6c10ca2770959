"""Times workers on PostgreSQL, and counts what a run writes: python3 bench/workers.py

It needs Debian's postgresql. Run bench/peers.py first, which builds the binaries.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from job import ROOT, TEAM, build_problem
from peers import BLACKBOARD, WORK_DIRECTORY, start_server

PORT, CONCURRENCY, LATENCY_MS = "54330", 16, 300
COUNTER_QUERIES = {
    "commits that write": "SELECT pg_snapshot_xmax(pg_current_snapshot())",
    "bytes of log": "SELECT pg_current_wal_lsn() - '0/0'",
    "bytes stored": "SELECT pg_database_size(current_database())",
}


def run_sql(url: str, sql: str) -> str:
    return subprocess.check_output(["psql", url, "-qtAXc", sql], text=True)


def read_database_cpu_seconds() -> float:
    """Returns the total CPU time of the PostgreSQL processes. Linux only."""
    postmaster_pid = Path(f"/tmp/blackboard-postgres-{PORT}/postmaster.pid").read_text().split()[0]
    pids = [
        postmaster_pid,
        *Path(f"/proc/{postmaster_pid}/task/{postmaster_pid}/children").read_text().split(),
    ]
    stat_paths = [Path(f"/proc/{pid}/stat") for pid in pids]
    ticks = [
        stat_path.read_text().rsplit(")")[-1].split()[11:15]
        for stat_path in stat_paths
        if stat_path.exists()
    ]
    return sum(int(tick) for process_ticks in ticks for tick in process_ticks) / os.sysconf(
        "SC_CLK_TCK"
    )


def measure_workers(
    postgres_url: str, model_url: str, worker_count: int, concurrency: int, run_count: int
) -> dict[str, float]:
    name = f"bench_{worker_count}_{concurrency}"
    run_sql(f"{postgres_url}/postgres", f"CREATE DATABASE {name}")
    url = os.environ["BLACKBOARD_STORE"] = f"{postgres_url}/{name}"
    team_flags = ["--team", "team.toml", "--model", "compatible/m", "--base-url", model_url]
    Path("cases.jsonl").write_text(
        "".join(json.dumps({"problem": build_problem(index)}) + "\n" for index in range(run_count))
    )
    command = [str(BLACKBOARD), "worker", "--concurrency", str(concurrency), *team_flags]
    children = [subprocess.Popen(command, stderr=subprocess.PIPE) for _ in range(worker_count)]
    for child in children:
        assert child.stderr and b"taking runs" in child.stderr.readline()

    def read_counters() -> dict[str, float]:
        counters = {name: float(run_sql(url, sql)) for name, sql in COUNTER_QUERIES.items()}
        return counters | {"ms of the database's CPU": 1000 * read_database_cpu_seconds()}

    before, start = read_counters(), time.perf_counter()
    batch_command = [str(BLACKBOARD), "batch", "cases.jsonl", "--enqueue", "--quiet", *team_flags]
    subprocess.run(batch_command, check=True, stdout=subprocess.DEVNULL)
    rate, after = run_count / (time.perf_counter() - start), read_counters()
    for child in children:
        child.terminate()
        child.wait()
    return {"runs a second": rate} | {
        name: (after[name] - before[name]) / run_count for name in after
    }


def main() -> None:
    script = ROOT / "scripts/postgres.sh"
    postgres_url = subprocess.check_output([script, "start", PORT], text=True).strip()
    try:
        with (
            tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory,
            start_server(LATENCY_MS) as model_url,
        ):
            os.chdir(directory)
            specialist_template = '[[specialist]]\nname = "{}"\ncapability = "{}"\n'
            Path("team.toml").write_text(
                "".join(specialist_template.format(*member) for member in TEAM.items())
            )
            for parameters in [(1, CONCURRENCY, 320), (4, CONCURRENCY, 1280), (4, 250, 5000)]:
                metrics = measure_workers(postgres_url, model_url, *parameters)
                print(
                    parameters, ", ".join(f"{value:,.1f} {name}" for name, value in metrics.items())
                )
    finally:
        subprocess.run([script, "stop", PORT], check=True, cwd=ROOT)


if __name__ == "__main__":
    main()
