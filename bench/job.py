"""The standard job's team, prompts and problem, and the drivers' shared benchmark loop."""

import json
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

ROOT = Path(__file__).parents[1]
TEAM = {
    "logs": "reads service logs for timing and errors",
    "db": "knows queries, locks and connection pools",
    "net": "knows DNS, routes and packet loss",
}
CRITIC = "judges whether the board holds a complete, well-supported solution"
PROMPTS = {
    role: (ROOT / f"crates/core/prompts/{role}.md").read_text().rstrip()
    for role in ("control", "specialist", "critic")
}
LOG = (ROOT / "examples/outage/logs/checkout.log").read_text()


def build_problem(case_number: int, size: int = 8000) -> str:
    return (f"Case {case_number}: why does checkout stall?\n" + LOG * (1 + size // len(LOG)))[:size]


def run_benchmark(solve: Callable[[str], Awaitable[bool]]) -> None:
    """Runs `DRIVER URL RUNS AT_ONCE` after a warm-up run; prints wall and CPU seconds."""
    import asyncio

    run_count, concurrency = int(sys.argv[2]), int(sys.argv[3])
    case_numbers = iter(range(run_count))

    async def run_worker() -> None:
        for case_number in case_numbers:
            assert await solve(build_problem(case_number))

    async def main() -> None:
        assert await solve(build_problem(run_count))
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        await asyncio.gather(*(run_worker() for _ in range(concurrency)))
        print(
            json.dumps(
                {"wall": time.perf_counter() - wall_start, "cpu": time.process_time() - cpu_start}
            )
        )

    asyncio.run(main())
