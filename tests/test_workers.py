"""Workers on a temporary PostgreSQL server, with killed, suspended and restarted processes."""

import collections
import json
import re
import signal
import subprocess
import threading
import time
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor

import blackboard
import pytest
from conftest import BINARY, TOKEN
from servers import run_sql, wait_until

TEAM = '[[specialist]]\nname = "db"\ncapability = "knows pools"\n'


class Cluster:
    """A database and its client processes. Each model reply contains a unique nonce."""

    def __init__(self, postgres, model, directory):
        name = f"test_{uuid.uuid4().hex}"
        run_sql(f"{postgres.url}/postgres", f"CREATE DATABASE {name}")
        self.url, self.directory, self.processes = f"{postgres.url}/{name}", directory, []
        self.flags = ["--team", "team.toml", "--model", "openai/m", "--base-url", model.url]
        self.calls, self.critic_release_event = collections.defaultdict(list), threading.Event()
        self.delay_seconds = 0
        self.critic_release_event.set()
        (directory / "team.toml").write_text(TEAM)
        model.generate_reply = self.generate_reply

    def generate_reply(self, prompt):
        actor, nonce = re.findall(r"You are the (\w+)", prompt)[-1], uuid.uuid4().hex
        self.calls[re.search(r"Why \w+", prompt)[0], actor].append(nonce)
        time.sleep(self.delay_seconds)
        if actor == "critic":
            self.critic_release_event.wait(120)
        if "Why doomed" in prompt:
            raise ConnectionResetError
        solved = "Why hard" not in prompt or "Look" in prompt
        verdict = {"solved": solved, "solution": "So.", "objection": "Why?", "mark": nonce}
        replies = {"control": {"activate": ["db", "critic"], "why": nonce}, "db": {"add": nonce}}
        return replies.get(actor, verdict)

    def spawn_process(self, *arguments, env=(), **options):
        env = {"BLACKBOARD_STORE": self.url, "BLACKBOARD_TOKEN": TOKEN, **dict(env)}
        options = {"stdout": subprocess.PIPE, "text": True, **options}
        self.processes.append(
            subprocess.Popen(
                [BINARY, *arguments, *self.flags], cwd=self.directory, env=env, **options
            )
        )
        return self.processes[-1]

    def start_worker(self, *arguments):
        """Starts a worker. Only workers receive the API key."""
        return self.spawn_process("worker", *arguments, env={"OPENAI_API_KEY": "a-key-for-tests"})

    def start_server(self, *arguments):
        url = (
            self.spawn_process("serve", "--enqueue", "--listen", "0", *arguments)
            .stdout.readline()
            .strip()
        )

        def send_request(path, body=None):
            data = None if body is None else json.dumps(body).encode()
            request = urllib.request.Request(
                f"{url}v1/{path}", data, {"authorization": f"Bearer {TOKEN}"}
            )
            text = urllib.request.urlopen(request, timeout=120).read().decode()
            return text if path.endswith("events") else json.loads(text)

        return send_request

    def count_rows(self, from_clause):
        return int(run_sql(self.url, f"SELECT count(*) FROM blackboard.{from_clause}")[0])


@pytest.fixture
def cluster(postgres, model, tmp_path):
    model.handle_error = lambda *_: None
    cluster = Cluster(postgres, model, tmp_path)
    yield cluster
    cluster.critic_release_event.set()
    for process in cluster.processes:
        process.kill()
        process.communicate()


def test_each_run_ends_once_despite_worker_failures_and_database_restart(cluster, postgres):
    run_count, cluster.delay_seconds = 2000, 0.15
    lines = "".join(json.dumps({"problem": f"Why {n}?"}) + "\n" for n in range(run_count))
    (cluster.directory / "cases.jsonl").write_text(lines)
    with (cluster.directory / "out.jsonl").open("w") as output_file:
        batch = cluster.spawn_process("batch", "cases.jsonl", "--enqueue", stdout=output_file)
    workers = [cluster.start_worker("--concurrency", "16") for _ in range(3)]

    def wait_for_calls(call_count):
        wait_until(lambda: len(cluster.calls) >= call_count)

    wait_for_calls(300)
    workers[0].send_signal(signal.SIGSTOP)
    for call_count in (900, 1500):
        wait_for_calls(call_count)
        workers[1].kill()
        workers[1] = cluster.start_worker("--concurrency", "16")
    wait_for_calls(2100)
    postgres.run_script("restart")
    # Resume the suspended worker only after its runs have been reassigned.
    locked_jobs_query = "SELECT count(*) FROM apalis.jobs JOIN apalis.workers w ON w.id = lock_by"
    stale_jobs_query = (
        f"{locked_jobs_query} WHERE status = 'Queued' AND last_seen < now() - interval '5 seconds'"
    )
    wait_until(lambda: run_sql(cluster.url, stale_jobs_query) == ["0"])
    time.sleep(1)
    workers[0].send_signal(signal.SIGCONT)
    workers[2].terminate()
    assert workers[2].wait(30) == 0 and batch.wait(300) == 0

    outcomes = [json.loads(line) for line in (cluster.directory / "out.jsonl").open()]
    assert [outcome["status"] for outcome in outcomes] == ["solved"] * run_count
    assert (
        cluster.count_rows("runs")
        == cluster.count_rows("ledger WHERE event = 'ended'")
        == run_count
    )
    assert cluster.count_rows("ledger WHERE event = 'resumed'") > 0
    store = blackboard.Store(cluster.url)
    repeated_count = 0
    for index, outcome in enumerate(outcomes):
        replies = [record for record in store.records(outcome["run"]) if record.event == "replied"]
        assert [reply["actor"] for reply in replies] == ["control", "db", "critic"]
        for reply in replies:
            *earlier_nonces, last_nonce = cluster.calls[f"Why {index}", reply["actor"]]
            if last_nonce not in reply["reply"]["text"]:
                assert earlier_nonces[-1] in reply["reply"]["text"]
                repeated_count += 1
    # No recorded call is repeated, except those that the suspended worker was about to send.
    assert repeated_count <= 16


def test_any_server_reads_and_controls_run_that_survives_worker_exit(cluster):
    request_a, request_b = cluster.start_server(), cluster.start_server()
    cluster.critic_release_event.clear()
    hard_run_id, spare_run_id = (
        request_a("runs", {"problem": f"Why {name}?"})["run"] for name in ("hard", "spare")
    )
    assert request_b(f"runs/{hard_run_id}")["status"] == "running"
    first_worker = cluster.start_worker()
    wait_until(lambda: len(cluster.calls) == 6)
    request_b(f"runs/{spare_run_id}/cancel", {})
    wait_until(lambda: request_a(f"runs/{spare_run_id}")["stop"] == "cancelled")
    request_b(f"runs/{hard_run_id}/hints", {"hint": "Look here."})
    with ThreadPoolExecutor() as pool:
        events = pool.submit(request_b, f"runs/{hard_run_id}/events")
        first_worker.terminate()
        second_worker = cluster.start_worker()
        wait_until(lambda: len(cluster.calls["Why hard", "critic"]) == 2)
        second_worker.kill()
        cluster.start_worker()
        cluster.critic_release_event.set()
        assert events.result().count('"event":"ended"') == 1
    outcome = request_a(f"runs/{hard_run_id}")
    assert outcome["status"] == "solved" and "Look here." in [
        entry["content"] for entry in outcome["board"]
    ]
    assert not cluster.count_rows("records WHERE record LIKE '%a-key-for-tests%'")


def test_worker_rejects_mismatched_sources_and_teams_and_stops_retrying_failed_run(cluster):
    for host in ("a", "b"):
        (cluster.directory / host).mkdir()
        (cluster.directory / host / "app.log").write_text(f"written on {host}")
    (cluster.directory / "team.toml").write_text(TEAM + '[models."openai/m"]\nretries = 0\n')
    request_with_source, request_default = (
        cluster.start_server("--source", "a/app.log"),
        cluster.start_server(),
    )
    request_other_team = cluster.start_server("--temperature", "1")
    run_ids = [
        send_request("runs", {"problem": f"Why {name}?"})["run"]
        for send_request, name in [
            (request_with_source, "sourced"),
            (request_default, "doomed"),
            (request_other_team, "other"),
        ]
    ]
    cluster.start_worker("--source", "b/app.log")
    cluster.start_worker()
    for run_id, expected_error in zip(
        run_ids, ["source app.log has changed", "openai/m"], strict=False
    ):
        request_default(f"runs/{run_id}/events")
        error = request_default(f"runs/{run_id}")["error"]
        assert error.startswith("the job failed after 5 attempts") and expected_error in error
    assert {key: len(nonces) for key, nonces in cluster.calls.items()} == {
        ("Why doomed", "control"): 5
    }
    assert request_default(f"runs/{run_ids[2]}")["status"] == "running"


def test_tls_is_verified_and_error_omits_password(postgres):
    url = f"postgres://postgres:hunter2@localhost:{postgres.port}/postgres?sslmode=verify-full"
    with pytest.raises(blackboard.StoreError, match="sslrootcert") as exc_info:
        blackboard.Store(url)
    assert "hunter2" not in str(exc_info.value)
    ca_path = f"/tmp/blackboard-postgres-{postgres.port}/server.crt"
    assert blackboard.Store(f"{url}&sslrootcert={ca_path}").runs() == []


def test_worker_with_relocated_sources_executes_runs_and_forks(cluster):
    for host in ("a", "b"):
        (cluster.directory / host).mkdir()
        (cluster.directory / host / "app.log").write_text("the same on both")
    send_request = cluster.start_server("--source", "a/app.log", "--rounds", "1")
    cluster.start_worker("--source", "b/app.log")
    for path, body in [("runs", {"problem": "Why copied?"}), ("runs/last/fork", {})]:
        run_id = send_request(path, body)["run"]
        assert '"event":"deferred"' not in send_request(f"runs/{run_id}/events")
        assert send_request(f"runs/{run_id}")["stop"] == "rounds"


def test_batch_warns_when_no_worker_has_its_team(cluster):
    (cluster.directory / "cases.jsonl").write_text('{"problem": "Why alone?"}')
    arguments = ("batch", "cases.jsonl", "--enqueue", "--fresh")
    batch_without_worker = cluster.spawn_process(*arguments, stderr=subprocess.PIPE)
    assert "no worker has this team" in batch_without_worker.stderr.readline()
    cluster.start_worker()
    assert batch_without_worker.wait(60) == 0
    batch_with_worker = cluster.spawn_process(*arguments, stderr=subprocess.PIPE)
    assert batch_with_worker.wait(60) == 0 and "no worker" not in batch_with_worker.stderr.read()
