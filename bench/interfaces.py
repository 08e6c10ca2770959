"""Times each command, HTTP route, MCP tool and Python call on a run of 30 rounds and one of 300,
and on a log of 5 MB and one of 50. Run it with the Python that bench/peers.py sets up.
"""

import json
import os
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import blackboard
from datasets import generate_log, write_file
from peers import start_server
from process import BINARY, McpClient, measure_command

TEAM = (
    'rounds = {}\nmax_tokens = 1000000000\n[[specialist]]\nname = "db"\ncapability = "knows pools"'
)
PROBLEM = "Endless?"
Times = dict[str, float]


def measure_call(call: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def measure_commands(flags: list[str], log: Path) -> Times:
    times = {}

    def run_command(name: str, *arguments: object) -> None:
        times[name] = measure_command(BINARY, *name.split(), *arguments, trial_count=1).seconds

    run_command("solve", PROBLEM, *flags)
    run_command("runs")
    for name in ("show", "log", "replay", "verify", "resume", "report"):
        run_command(name, "last")
    run_command("report --markdown", "last", "--transcript")
    run_command("export", "last")
    Path("export.jsonl").write_bytes(subprocess.check_output([BINARY, "export", "last"]))
    run_command("delete", "last")
    run_command("import", "export.jsonl")
    run_command("ask", "last", "Why?", *flags)
    run_command("fork", "last", *flags)
    run_command("check", *flags, "--source", log)
    run_command("collect", log, "--output", "bundle.tgz")
    count_flag = f"--count={log.stat().st_size // 10**5}"
    run_command("generate", count_flag)
    Path("cases.jsonl").write_bytes(subprocess.check_output([BINARY, "generate", count_flag]))
    run_command("eval", "cases.jsonl", "--arm", "team", *flags[2:])
    run_command("init", "--team", "-")
    run_command("config")
    run_command("completions", "bash")
    return times


def measure_routes(flags: list[str], log: Path) -> Times:
    command = [BINARY, "serve", "--listen", "0", *flags]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    assert server.stdout
    url, token = server.stdout.readline().strip().split("#token=")
    times = {}

    def send_request(
        method: str, path: str, body: object = None, media_type: str = "application/json"
    ) -> None:
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers = {"authorization": f"Bearer {token}", "content-type": media_type}
        request = urllib.request.Request(url + path, data, headers, method=method)
        times[f"{method} /{path}"] = measure_call(lambda: urllib.request.urlopen(request).read())

    chat = {"model": "team", "messages": [{"role": "user", "content": PROBLEM}]}
    send_request("POST", "v1/chat/completions", chat)
    for path in ("", "health", "openapi.json", "v1/teams", "v1/models", "v1/runs", "v1/runs/last"):
        send_request("GET", path)
    for resource in ("events", "view", "view?round=20", "quotes", "report"):
        send_request("GET", f"v1/runs/last/{resource}")
    send_request("POST", "v1/runs/last/shares")
    send_request("DELETE", "v1/runs/last/shares")
    send_request("POST", "v1/runs/last/fork", {"round": 2})
    send_request("POST", "v1/runs/last/cancel")
    time.sleep(0.2)
    send_request("POST", "v1/runs/last/hints", {"hint": "Look at the pool."})
    send_request("POST", "v1/runs/last/retractions", {"entry": 2})
    send_request("POST", "v1/runs/last/resume")
    urllib.request.urlopen(
        urllib.request.Request(
            f"{url}v1/runs/last/events", None, {"authorization": f"Bearer {token}"}
        )
    ).read()
    send_request("POST", "v1/runs/last/ask", {"question": "Why?"})
    send_request("POST", "v1/runs", {"problem": "Why not?"})
    alert = {"status": "firing", "startsAt": "2027-01-01T00:03:00Z"}
    send_request(
        "POST", "v1/alerts", {"groupKey": "a", "alerts": [alert] * (log.stat().st_size // 10**5)}
    )
    header = b'--end\r\nContent-Disposition: form-data; name="file"; filename="app.log"\r\n\r\n'
    form = header + log.read_bytes() + b"\r\n--end--\r\n"
    send_request("POST", "v1/diagnoses", form, "multipart/form-data; boundary=end")
    server.kill()
    server.wait()
    return times


def measure_tools(flags: list[str], log: Path) -> Times:
    calls: dict[str, dict[str, Any]] = {"solve": {"problem": f"MCP: {PROBLEM}"}, "list_runs": {}}
    calls |= {"read_run": {"run": "last"}, "ask": {"run": "last", "question": "Why?"}}
    times: Times = {}
    for client_flags, tools in (
        (flags, calls),
        (["--source", str(log)], {"get_overview": {}}),
        (["--source", str(log)], {"diagnose_sources": {}}),
    ):
        client = McpClient(*client_flags)
        times |= {f"MCP {name}": client.measure_tool(name, **tools[name]) for name in tools}
        client.close()
    return times


def measure_python(url: str, log: Path) -> Times:
    store = blackboard.Store("python.db")
    model = blackboard.Model("compatible/m", base_url=url)
    team = blackboard.Team.from_file("team.toml", model, store=store)
    times = {"Python solve": measure_call(team.solve, f"Python: {PROBLEM}")}
    for method in (store.outcome, store.records, store.report):
        times[f"Python {method.__name__}"] = measure_call(method, "last")
    times["Python runs"] = measure_call(store.runs)
    times["Python resume"] = measure_call(lambda: team.resume("last").outcome())
    times["Python ask"] = measure_call(lambda: team.ask("last", "Why?").outcome())
    times["Python fork"] = measure_call(lambda: team.fork("last").outcome())
    times["Python delete"] = measure_call(store.delete, "last")
    problems = [f"Why {index}?" for index in range(log.stat().st_size // 10**5)]
    # The scripted server ends a run once these three specialists have contributed.
    short_team = blackboard.Team(model, dict.fromkeys(("logs", "db", "net"), "helps"), store=store)
    times["Python batch"] = measure_call(lambda: list(short_team.batch(problems)))
    times["Python diagnose_sources"] = measure_call(blackboard.diagnose_sources, log)
    return times


def measure_interfaces(scale: int, url: str) -> Times:
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ["BLACKBOARD_STORE"] = "runs.db"
        Path("team.toml").write_text(TEAM.format(30 * scale))
        log = write_file(Path("app.log"), generate_log(50_000 * scale))
        flags = ["--team", "team.toml", "--model", "compatible/m", "--base-url", url]
        parts = [
            measure(flags, log) for measure in (measure_commands, measure_routes, measure_tools)
        ]
        return {name: part[name] for part in (*parts, measure_python(url, log)) for name in part}


if __name__ == "__main__":
    with start_server(0) as model_url:
        small, large = (measure_interfaces(scale, model_url) for scale in (1, 10))
    for name, seconds in small.items():
        ratio = large[name] / seconds
        print(f"| {name} | {1000 * seconds:.0f} | {1000 * large[name]:.0f} | {ratio:.1f} |")
