"""The standard job from Python: python_driver.py URL RUNS AT_ONCE [blocking]"""

import sys

import blackboard
from job import TEAM, build_problem, run_benchmark

team = blackboard.Team("openai/gpt-4o", TEAM, base_url=sys.argv[1])


async def solve_problem(problem: str) -> bool:
    return (await team.solve_async(problem)).solved


if "blocking" in sys.argv:
    team.solve(build_problem(0))
else:
    run_benchmark(solve_problem)
