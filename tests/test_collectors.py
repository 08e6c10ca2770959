"""The collectors and query tools, against real Prometheus, PostgreSQL and git."""

import contextlib
import json
import os
import subprocess
import tarfile
import time
import uuid

import pytest
from conftest import BINARY
from servers import find_free_port, run_prometheus, run_sql, wait_until

MIGRATION = "UPDATE orders SET status = 'open' WHERE status IS NULL"


@pytest.fixture
def run_command(env, tmp_path):
    def run_command(*args):
        command_env = {**env, "PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        options = {"env": command_env, "cwd": tmp_path, "stdin": subprocess.DEVNULL}
        return subprocess.run([BINARY, *args], **options, capture_output=True, text=True)

    return run_command


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with run_prometheus(tmp_path_factory.mktemp("prometheus"), {}, failure_seconds=900) as url:
        yield url


@pytest.fixture
def database(postgres):
    name = f"test_{uuid.uuid4().hex}"
    run_sql(f"{postgres.url}/postgres", f"CREATE DATABASE {name}")
    tables = "CREATE TABLE orders (id serial, status text); INSERT INTO orders DEFAULT VALUES"
    run_sql(f"{postgres.url}/{name}", tables)
    return f"{postgres.url}/{name}"


@contextlib.contextmanager
def open_session(url, application, sql):
    command = ["psql", "-qX", f"{url}?application_name={application}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        process.stdin.write(f"{sql};\n".encode())
        process.stdin.flush()
        yield
        process.kill()


def create_commit(repository, path, text, message, age_minutes):
    (repository / path).parent.mkdir(parents=True, exist_ok=True)
    (repository / path).write_text(text)
    date = f"{int(time.time()) - 60 * age_minutes} +0000"
    env = {"PATH": os.environ["PATH"], "GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for args in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", message]):
        subprocess.run([*git, *args], env=env, check=True)
    return subprocess.check_output([*git, "rev-parse", "--short=7", "HEAD"], text=True).strip()


def call_tools(run_command, model, source, calls):
    """Has a specialist make each call, and returns the recorded results."""
    results = []
    for name, arguments in calls:
        model.replies["control", 1] = {"activate": ["database-analyst", "metric-analyst"]}
        model.tool_call = {"name": name, "arguments": json.dumps(arguments)}
        flags = ["--model", "compatible/scripted", "--base-url", model.url, "--rounds", "1"]
        run_command("solve", "What is wrong?", "--source", source, *flags)
        lines = run_command("log", "last", "--json").stdout.splitlines()
        records = [record for record in map(json.loads, lines) if record["event"] == "used"]
        results.append(records[0]["result"])
    return results


def test_diagnosis_names_blocking_transaction_and_its_commit(
    run_command, model, database, tmp_path
):
    repository = tmp_path / "shop"
    innocent = [create_commit(repository, "README.md", "# Shop\n", "Add a README", 300)]
    sql = f"BEGIN;\nLOCK TABLE orders;\n{MIGRATION};\nCOMMIT;\n"
    guilty = create_commit(repository, "migrations/42.sql", sql, "Backfill the status", 20)
    innocent.append(create_commit(repository, "web/a.css", "a { color: red }\n", "Restyle", 5))
    count_locks = "SELECT count(*) FROM pg_locks WHERE relation = 'orders'::regclass AND "
    with open_session(database, "migrate", f"BEGIN; LOCK TABLE orders; {MIGRATION}"):
        wait_until(lambda: run_sql(database, count_locks + "mode = 'RowExclusiveLock'") == ["1"])
        with open_session(database, "checkout", "SELECT * FROM orders"):
            wait_until(lambda: run_sql(database, count_locks + "NOT granted") == ["1"])
            time.sleep(2.5)
            outcome = json.loads(run_command("diagnose", database, "git:shop", "--json").stdout)
    assert outcome["status"] == "solved"
    assert outcome["hypotheses"][0]["component"] == "migrate"
    assert "AccessExclusiveLock on orders" in outcome["solution"]
    assert guilty in outcome["solution"]
    assert not [commit for commit in innocent if commit in outcome["solution"]]
    # The sessions are gone, so the quotes are checked against the collected data.
    assert run_command("verify", "last").returncode == 0
    flags = ["--model", "compatible/scripted", "--base-url", model.url, "--rounds", "1"]
    assert run_command("ask", "last", "Unsolvable: is it over?", *flags).returncode == 3
    assert run_command("verify", "last").returncode == 0


def test_healthy_database_is_unsolved(run_command, database):
    assert run_command("diagnose", database).returncode == 3


def test_sql_tool_cannot_write_or_affect_other_sessions(run_command, model, database):
    run_sql(database, "CREATE FUNCTION purge() RETURNS void AS 'DELETE FROM orders' LANGUAGE sql")
    queries = [
        "DELETE FROM orders",
        "WITH deleted AS (DELETE FROM orders RETURNING *) SELECT * FROM deleted",
        "SELECT 1) a; COMMIT; DELETE FROM orders; SELECT 1 FROM (SELECT 1",
        "SELECT * INTO copied FROM orders",
        "SELECT * FROM orders FOR UPDATE",
        "SELECT purge()",
        "SELECT nextval('orders_id_seq')",
        "SELECT set_config('transaction_read_only', 'off', false)",
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity",
        "SELECT pg_advisory_lock(1)",
        "SELECT pg_read_file('postgresql.conf')",
        "SELECT lo_export(lo_create(0), 'written')",
        "SELECT query_to_xml('SELECT pg_' || 'reload_conf()', true, true, '')",
        "SELECT rolpassword FROM pg_authid",
    ]
    queries.append("SELECT count(*) AS order_count FROM orders")
    calls = [("postgres_sql", {"query": query}) for query in queries]
    *rejected, accepted = call_tools(run_command, model, database, calls)
    assert [result["is_error"] for result in rejected] == [True] * len(rejected)
    assert "order_count=1" in accepted["text"]
    assert run_sql(database, "SELECT last_value FROM orders_id_seq") == ["1"]


def test_diagnosis_of_prometheus_names_failing_service(run_command, prometheus):
    outcome = json.loads(run_command("diagnose", f"prometheus:{prometheus}", "--json").stdout)
    assert outcome["warnings"] == []
    assert [hypothesis["component"] for hypothesis in outcome["hypotheses"]] == ["payments"]


def test_promql_tool_returns_series_and_errors(run_command, model, prometheus):
    queries = ['sum by (service) (rate(http_requests_total{code="503"}[2m])) > 0', "sum("]
    calls = [("promql", {"query": query}) for query in queries]
    series, error = call_tools(run_command, model, f"prometheus:{prometheus}", calls)
    assert series["text"].startswith("{service=payments}") and "=6.6667" in series["text"]
    assert error["is_error"] and "unclosed left parenthesis" in error["text"]


def test_bundle_is_masked_and_keeps_warnings(run_command, prometheus, tmp_path):
    secret = uuid.uuid4().hex
    create_commit(tmp_path / "shop", "app.ini", f"password = {secret}\n", "Configure", 9000)
    create_commit(tmp_path / "shop", ".env", f"COOKIE={secret}\n", "Add variables", 8000)
    unreachable = f"loki:http://127.0.0.1:{find_free_port()}"
    sources = [f"prometheus:{prometheus}", "git:shop", unreachable]
    result = run_command("collect", *sources, "--output", "incident.tar.gz")
    assert result.returncode == 0 and unreachable in result.stderr
    with tarfile.open(tmp_path / "incident.tar.gz") as bundle:
        files = {member.name: bundle.extractfile(member).read().decode() for member in bundle}
    assert "app.ini" in files["git/commits.diff"] and secret not in str(files)
    assert "HighErrorRate" in files["prometheus/alerts.jsonl"]
    outcome = json.loads(run_command("diagnose", "incident.tar.gz", "--json").stdout)
    assert outcome["hypotheses"][0]["component"] == "payments"
    assert any(unreachable in warning for warning in outcome["warnings"])


def test_git_collector_runs_no_configured_program_and_writes_nothing(run_command, tmp_path):
    repository = tmp_path / "shop"
    create_commit(repository, ".gitattributes", "* diff=custom\n", "Add attributes", 10)
    for key in ("diff.custom.textconv", "diff.external", "core.fsmonitor", "core.pager"):
        subprocess.run(["git", "-C", repository, "config", key, "touch executed"], check=True)

    def read_files():
        return {path: path.read_bytes() for path in repository.rglob("*") if path.is_file()}

    files = read_files()
    assert "Add attributes" in run_command("overview", "git:shop").stdout
    assert read_files() == files
