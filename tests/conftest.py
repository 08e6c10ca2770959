"""A scripted model on loopback, and a `blackboard serve` process that uses it."""

import contextlib
import json
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from servers import Postgres

pytest_plugins = ["browser"]

ROOT = Path(__file__).parents[1]
BINARY = os.environ.get("BLACKBOARD_BINARY", str(ROOT / "target/debug/blackboard"))
LOGS = ROOT / "examples/outage/logs"
TOKEN = "a-token-for-tests"
PROBLEM = "Why did checkout start timing out at 02:00?"
SOLUTION = (
    "Release v2.14.1 cut checkout's database pool from 50 connections to 5 at 01:41. "
    "That held until the nightly renewals began at 02:00, and then requests waited for 30 s."
)
TEAM = """
[[specialist]]
name = "app"
capability = "reads the service's log"
[[specialist]]
name = "net"
capability = "knows packet loss and latency"
[[specialist]]
name = "db"
capability = "knows queries, locks and pools"
[[specialist]]
name = "deploys"
capability = "knows what went out"
[models."compatible/scripted"]
price = { input = 3.0, output = 15.0 }
"""


def build_entry_reply(text, source, quote, confidence, **links):
    cites = [{"source": source, "quote": quote}]
    return {"add": text, "cites": cites, "confidence": confidence, **links}


# Replies by (actor, round). Entries are referenced by content prefix instead of by id.
SCRIPTED_REPLIES = {
    ("control", 1): {"activate": ["app", "net"], "why": "Start with the errors and the network."},
    ("app", 1): build_entry_reply(
        "From 02:00 requests wait 30 s for a database connection, with all 5 in use.",
        "checkout.log",
        "waiting for a database connection",
        0.95,
    ),
    ("net", 1): build_entry_reply(
        "A certificate warning came a minute before. TLS to the database may be failing.",
        "net.log",
        "TLS certificate for status.example.com",
        0.4,
    ),
    ("control", 2): {"activate": ["db", "critic"], "why": "Two causes are on the board."},
    ("db", 2): build_entry_reply(
        "The database is idle and accepts connections, so the limit is on checkout's side.",
        "metrics.csv",
        "2027-01-02T02:05:00Z,38,73",
        0.8,
        rests_on=["From 02:00"],
        contradicts=["A certificate"],
    ),
    ("critic", 2): {
        "solved": False,
        "best_candidate": "Checkout runs out of connections.",
        "objection": "Nothing says why the pool has only 5 connections, or since when.",
    },
    ("control", 3): {"activate": ["deploys", "net", "critic"], "why": "Find what changed."},
    ("deploys", 3): build_entry_reply(
        "The 01:41 release cut the pool from 50 connections to 5.",
        "deploy.log",
        "pool_size 50 -> 5",
        0.95,
        rests_on=["From 02:00", "The database"],
    ),
    ("net", 3): {"retract": "A certificate", "reason": "It is the status page's certificate."},
    ("critic", 3): {"solved": True, "solution": SOLUTION, "entries": ["The 01:41"]},
}


class MockModelServer(ThreadingHTTPServer):
    """Serves SCRIPTED_REPLIES. A call with a key in `release_events` waits for that event."""

    daemon_threads, request_queue_size = True, 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), CompletionHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.release_events, self.prompts = dict(SCRIPTED_REPLIES), {}, []
        self.tool_call = None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def block_call(self, actor, round_number):
        return self.release_events.setdefault((actor, round_number), threading.Event())

    def generate_reply(self, prompt):
        self.prompts.append(prompt)
        actor = re.findall(r"You are the (\w+)", prompt)[-1]
        if "Unsolvable" in prompt:
            return {"activate": ["critic"], "solved": False, "objection": "No data."}
        round_numbers = [
            int(n) for n in re.findall(r'<entry id="\d+" author="\w+" round="(\d+)"', prompt)
        ]
        round_number = max(round_numbers) + (actor != "critic")
        if release_event := self.release_events.get((actor, round_number)):
            release_event.wait(60)
        reply = dict(self.replies.get((actor, round_number), {"activate": ["critic"]}))

        def find_entry_id(prefix):
            match = re.search(rf'<entry id="(\d+)"[^\n]*>\n{prefix}', prompt)
            return match and int(match[1])

        for key in reply.keys() & {"rests_on", "contradicts", "entries"}:
            reply[key] = list(filter(None, map(find_entry_id, reply[key])))
        if "retract" in reply:
            reply["retract"] = find_entry_id(reply["retract"])
        if reply.get("solved") and "meets this schema" in prompt:
            reply["solution"] = {"setting": "pool_size"}
        return reply


class CompletionHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        prompt = body["messages"][0]["content"]
        text = json.dumps(self.server.generate_reply(prompt))
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        if self.server.tool_call and body.get("tools") and len(body["messages"]) == 1:
            tool_calls = [{"id": "1", "type": "function", "function": self.server.tool_call}]
            choice["message"] = {"role": "assistant", "tool_calls": tool_calls}
        usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": len(text) // 4}
        response_body = json.dumps({"choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(response_body)))
        self.end_headers()
        self.wfile.write(response_body)

    def do_GET(self):
        self.send_response(200)
        self.send_header("content-length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    model = MockModelServer()
    yield model
    for release_event in model.release_events.values():
        release_event.set()
    model.shutdown()


@pytest.fixture(scope="module")
def postgres():
    postgres = Postgres()
    yield postgres
    postgres.run_script("stop")


@pytest.fixture
def env(tmp_path):
    return {"BLACKBOARD_STORE": str(tmp_path / "runs.db"), "BLACKBOARD_TOKEN": TOKEN}


@pytest.fixture
def team_flags(model, tmp_path):
    (tmp_path / "outage.toml").write_text(TEAM)
    flags = ["--team", tmp_path / "outage.toml", "--source", LOGS, "--model", "compatible/scripted"]
    return [*map(str, flags), "--base-url", model.url]


@contextlib.contextmanager
def run_blackboard_server(env, *flags, port=0):
    """Yields the link that the server prints, without a final slash."""
    command = [BINARY, "serve", "--listen", str(port), *map(str, flags)]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip().rstrip("/")
        finally:
            process.kill()


@pytest.fixture
def server(team_flags, env):
    with run_blackboard_server(env, *team_flags) as url:
        yield url
