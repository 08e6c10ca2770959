"""Measures the first critic call of `blackboard diagnose`, with a mock critic that agrees.

Usage: claims.py CASES.jsonl... [--answers ANSWERS.jsonl]

It prints the size of the critic's prompt on the cases that the analyzers solve. Each line of
ANSWERS.jsonl has a case's `id`, an `answer` and its `entries`; the mock gives each as the
solution, and the share that stands is printed. This measures tracing, not a model's accuracy.
"""

import argparse
import json
import statistics
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from diagnosis import run_command

Json = dict[str, Any]


class MockCritic(BaseHTTPRequestHandler):
    verdict: Json = {}
    request_sizes: list[int] = []

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.request_sizes.append(len(request["messages"][0]["content"].encode()))
        message = {"role": "assistant", "content": json.dumps(self.verdict)}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def read_lines(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def diagnose_case(case: Json, *flags: str) -> Json:
    onset = ["--onset", case["onset"]] if "onset" in case else []
    outcome: Json = json.loads(
        run_command("diagnose", *case["sources"], *onset, "--no-store", "--json", *flags)
    )
    return outcome


def submit_solution(case: Json, solution: str, entries: list[int], url: str) -> Json:
    MockCritic.verdict = {"solved": True, "solution": solution, "entries": entries}
    return diagnose_case(case, "--model=compatible/mock", "--base-url", url, "--rounds=1")


def measure_prompts(cases: list[Json], url: str) -> None:
    for case in cases:
        analysis = diagnose_case(case)
        if analysis["status"] == "solved":
            outcome = submit_solution(case, analysis["solution"], analysis["entries"], url)
            assert (outcome["status"], outcome["usage"]["calls"]) == ("solved", 1), case["id"]
    sizes = MockCritic.request_sizes
    print(f"{len(sizes)} cases: median {statistics.median(sizes)} bytes, maximum {max(sizes)}")


def trace_answers(cases: dict[str, Json], answers: list[Json], url: str) -> None:
    standing_count = fully_verified_count = 0
    for answer in answers:
        outcome = submit_solution(cases[answer["id"]], answer["answer"], answer["entries"], url)
        is_standing = outcome["stop"] == "critic"
        standing_count += is_standing
        fully_verified_count += not outcome["unverified"]
        if outcome["unverified"] or not is_standing:
            print(outcome["stop"], outcome["unverified"], answer["answer"])
    print(f"{standing_count} of {len(answers)} stand; {fully_verified_count} have no listed term")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--answers", type=Path)
    arguments = parser.parse_args()
    cases = {
        case["id"]: {**case, "sources": [path.parent / source for source in case["sources"]]}
        for path in arguments.cases
        for case in read_lines(path)
    }
    server = HTTPServer(("127.0.0.1", 0), MockCritic)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    if arguments.answers:
        trace_answers(cases, read_lines(arguments.answers), url)
    else:
        measure_prompts(list(cases.values()), url)


main()
