"""Temporary real servers on loopback."""

import contextlib
import json
import socket
import subprocess
import time
import urllib.request
from pathlib import Path


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(predicate, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def fetch_json(url, body=None, token=None):
    headers = {"content-type": "application/json", "authorization": f"Bearer {token}"}
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def is_serving(url):
    try:
        urllib.request.urlopen(url).close()
    except OSError:
        return False
    return True


@contextlib.contextmanager
def run_server(command, ready_url=None, **options):
    output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **output, **options) as process:
        try:
            wait_until(lambda: ready_url is None or is_serving(ready_url))
            yield process
        finally:
            process.kill()


class Postgres:
    def __init__(self):
        self.port = find_free_port()
        self.url = self.run_script("start").strip()

    def run_script(self, action):
        script = Path(__file__).parents[1] / "scripts/postgres.sh"
        return subprocess.check_output([script, action, str(self.port)], text=True)


def run_sql(url, sql):
    return subprocess.check_output(["psql", url, "-qtAXc", sql], text=True).splitlines()


def generate_history(end, failure_seconds):
    """Three services over five hours, in OpenMetrics. `payments` fails at the end."""
    lines = []
    for service in ("cart", "payments", "search"):
        for code, healthy_count, failing_count in (("200", 600, 400), ("503", 0, 200)):
            total = 0
            for seconds in range(end - 5 * 3600, end + 1, 30):
                is_failing = service == "payments" and seconds > end - failure_seconds
                total += failing_count if is_failing else healthy_count
                total += seconds // 30 % 7 * (code == "200")
                labels = f'service="{service}",code="{code}"'
                lines.append(f"http_requests_total{{{labels}}} {total} {seconds}")
    return "\n".join(["# TYPE http_requests counter", *lines, "# EOF\n"])


@contextlib.contextmanager
def run_prometheus(directory, config, failure_seconds):
    """Yields the URL of a Prometheus in which `payments` has failed for `failure_seconds`."""
    (directory / "history.txt").write_text(generate_history(int(time.time()) - 2, failure_seconds))
    backfill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "history.txt", "data"]
    subprocess.run(backfill, cwd=directory, check=True, capture_output=True)
    rule = {
        "alert": "HighErrorRate",
        "expr": 'sum(rate(http_requests_total{code="503"}[5m])) > 1',
        "annotations": {"summary": "Requests fail <!channel> <https://example.com|here> *now*"},
    }
    (directory / "rules.yml").write_text(json.dumps({"groups": [{"name": "a", "rules": [rule]}]}))
    config = {"global": {"evaluation_interval": "1s"}, "rule_files": ["rules.yml"], **config}
    (directory / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{find_free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    flags += [f"--web.listen-address={address}", "--rules.alert.resend-delay=1s"]
    with run_server(["prometheus", *flags], f"http://{address}/-/ready", cwd=directory):
        wait_until(lambda: fetch_json(f"http://{address}/api/v1/alerts")["data"]["alerts"])
        yield f"http://{address}"
