"""Times each command on an input, and on one ten times as large: python3 bench/scale.py

Run bench/peers.py first, which builds the binary and the scripted server.
"""

import json
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from job import LOG, TEAM, build_problem
from peers import BLACKBOARD, WORK_DIRECTORY, start_server


def measure_command(*arguments: object) -> str:
    """Runs blackboard with `arguments` and formats its wall time and peak memory."""
    start, command = time.perf_counter(), [str(argument) for argument in (BLACKBOARD, *arguments)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 3), command
    return f"{1000 * (time.perf_counter() - start):,.0f} ms, {usage.ru_maxrss / 1024:.0f} MiB"


def write_team_file(specialist_count: int) -> Path:
    members = {
        **TEAM,
        **{f"extra{index}": f"knows part {index}" for index in range(specialist_count - len(TEAM))},
    }
    specialist_template = '[[specialist]]\nname = "{}"\ncapability = "{}"\n'
    path = Path(f"team{specialist_count}.toml")
    path.write_text("".join(specialist_template.format(*member) for member in members.items()))
    return path


def write_cases_file(case_count: int) -> Path:
    with Path("cases.jsonl").open("w") as file:
        file.writelines(
            json.dumps({"problem": build_problem(index)}) + "\n" for index in range(case_count)
        )
    return Path(file.name)


def measure_commands(scale: int, url: str) -> dict[str, str]:
    model_flags = ["--model", "compatible/m", "--base-url", url]
    solve_arguments = ["solve", *model_flags, "--max-tokens", 10**9]
    results = {}

    def measure_stored_run_commands(label: str) -> None:
        for name in ("show", "log", "replay", "verify", "fork", "delete"):
            results[f"{name}, {label}"] = measure_command(name, "last")

    Path("problem.txt").write_text(build_problem(0, 100_000 * scale))
    for name in ("solve", "reuse"):
        results[f"{name}, a problem of 100 KB"] = measure_command(
            *solve_arguments, "--team", write_team_file(3), "--file", "problem.txt"
        )
    measure_stored_run_commands("that run")
    results["check, a team of 25"] = measure_command("check", "--team", write_team_file(25 * scale))
    results["solve, 25 witnesses"] = measure_command(
        *solve_arguments, "--team", write_team_file(25 * scale), "--mode", "witness", "Why?"
    )
    results["solve, 30 rounds"] = measure_command(
        *solve_arguments, "--team", write_team_file(3), "--rounds", 30 * scale, "Endless?"
    )
    measure_stored_run_commands("30 rounds")
    with Path("app.log").open("w") as file:
        file.writelines([LOG] * (10**7 * scale // len(LOG)))
    results["overview, a log of 10 MB"] = measure_command("overview", "app.log")
    results["solve, that log"] = measure_command(
        *solve_arguments, "--team", write_team_file(3), "--source", "app.log", "Why?"
    )
    results["verify, that log"] = measure_command("verify", "last")
    batch_arguments = ["batch", *model_flags, "--team", write_team_file(3), "--concurrency"]
    results["batch, 10,000 problems"] = measure_command(
        *batch_arguments, 200, write_cases_file(10_000 * scale)
    )
    results["batch, 500 at once"] = measure_command(
        *batch_arguments, 500 * scale, "--fresh", write_cases_file(1000 * scale)
    )
    return results


def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory, start_server(0) as url:
        os.chdir(directory)
        os.environ["BLACKBOARD_STORE"] = "runs.db"
        measure_command("runs")
        small_results, large_results = measure_commands(1, url), measure_commands(10, url)
    print("| | As named | Ten times that |\n|---|---|---|")
    for name in small_results:
        print(f"| {name} | {small_results[name]} | {large_results[name]} |")


if __name__ == "__main__":
    main()
