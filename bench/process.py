"""Measures a process, and calls the tools of `blackboard mcp`."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple

BINARY = os.environ.get(
    "BLACKBOARD_BINARY", str(Path(__file__).parents[1] / "target/release/blackboard")
)


class Measurement(NamedTuple):
    seconds: float
    megabytes: float


def measure_command(*command: object, trial_count: int = 3) -> Measurement:
    """Returns the wall time and the peak memory of the trial with the median time."""
    trials = []
    for _ in range(trial_count):
        start, null = time.perf_counter(), subprocess.DEVNULL
        child = subprocess.Popen(list(map(str, command)), stdin=null, stdout=null, stderr=null)
        _, status, usage = os.wait4(child.pid, 0)
        assert os.waitstatus_to_exitcode(status) in (0, 3), command
        trials.append(Measurement(time.perf_counter() - start, usage.ru_maxrss / 1000))
    return sorted(trials)[trial_count // 2]


class McpClient:
    """A `blackboard mcp` process."""

    def __init__(self, *flags: object) -> None:
        command = [BINARY, "mcp", *map(str, flags)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        client = {"name": "bench", "version": "1"}
        parameters = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        self.send_request("initialize", parameters)

    def send_request(self, method: str, parameters: dict[str, Any]) -> Any:
        assert self.process.stdin and self.process.stdout
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())["result"]

    def measure_tool(self, name: str, **arguments: Any) -> float:
        start = time.perf_counter()
        result = self.send_request("tools/call", {"name": name, "arguments": arguments})
        assert not result.get("isError"), result
        return time.perf_counter() - start

    def close(self) -> None:
        self.process.communicate()
