"""`serve` as Alertmanager's receiver, with a mock Slack endpoint."""

import json
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import LOGS, TOKEN, run_blackboard_server
from servers import fetch_json, find_free_port, run_prometheus, run_server, wait_until


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status = self.server.status
        self.server.messages[status].append(body)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook():
    server = ThreadingHTTPServer(("127.0.0.1", 0), WebhookHandler)
    server.status, server.messages = 200, {200: [], 503: []}
    server.url = f"http://127.0.0.1:{server.server_port}/services/secret-path"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()


def post_alert(url, key="checkout", status="firing", minutes=(3,)):
    alert = {"status": status, "labels": {"alertname": "Timeouts"}}
    alerts = [{**alert, "startsAt": f"2027-01-02T02:0{minute}:00Z"} for minute in minutes]
    return fetch_json(f"{url}/v1/alerts", {"groupKey": key, "alerts": alerts}, TOKEN)


def test_real_alertmanager_causes_one_slack_message(env, webhook, tmp_path):
    port, address = find_free_port(), f"127.0.0.1:{find_free_port()}"
    target = {"url": f"http://127.0.0.1:{port}/v1/alerts"}
    target["http_config"] = {"authorization": {"credentials": TOKEN}}
    intervals = {"group_wait": "0s", "group_interval": "1s", "repeat_interval": "1s"}
    receivers = [{"name": "blackboard", "webhook_configs": [target]}]
    config = {"route": {"receiver": "blackboard", **intervals}, "receivers": receivers}
    (tmp_path / "alertmanager.yml").write_text(json.dumps(config))
    alertmanager = ["prometheus-alertmanager", "--config.file=alertmanager.yml", "--storage.path=."]
    alertmanager += [f"--web.listen-address={address}", "--cluster.listen-address="]
    alerting = {"alerting": {"alertmanagers": [{"static_configs": [{"targets": [address]}]}]}}
    flags = ["--notify", webhook.url, "--notify-format", "slack"]

    def has_sent_repeats():
        metrics = urllib.request.urlopen(f"http://{address}/metrics").read().decode()
        line = 'alertmanager_notifications_total{integration="webhook"} '
        return int(metrics.split(line)[1].split()[0]) >= 4

    with (
        run_server(alertmanager, f"http://{address}/-/ready", cwd=tmp_path),
        run_prometheus(tmp_path, alerting, failure_seconds=240) as prometheus,
        run_blackboard_server(
            env, "--source", f"prometheus:{prometheus}", *flags, port=port
        ) as url,
    ):
        wait_until(lambda: webhook.messages[200] and has_sent_repeats())
        assert len(fetch_json(f"{url}/v1/runs", token=TOKEN)) == 1
    [message] = webhook.messages[200]
    texts = [
        text for block in message["blocks"] for text in block.get("elements", [block.get("text")])
    ]
    assert {text["type"] for text in texts} == {"plain_text"}
    assert any("<!channel>" in text["text"] for text in texts) and "<" not in message["text"]
    assert any("5xx_errors_per_second rose from 0" in text["text"] for text in texts)
    assert "payments" in message["text"]


def test_storm_of_repeats_starts_one_run(env, webhook):
    with run_blackboard_server(env, "--source", LOGS, "--notify", webhook.url) as url:
        with ThreadPoolExecutor(50) as pool:
            responses = list(pool.map(lambda _: post_alert(url), range(1000)))
        assert [response["reused"] for response in responses].count(False) == 1
        assert post_alert(url, minutes=(3, 4))["reused"] and post_alert(url, minutes=(4,))["reused"]
        assert post_alert(url, status="resolved", minutes=(4,)) == {}
        assert len(fetch_json(f"{url}/v1/runs", token=TOKEN)) == 1
        assert not post_alert(url, minutes=(5,))["reused"]
        wait_until(lambda: len(webhook.messages[200]) == 2)
    for message in webhook.messages[200]:
        # The errors began before the alert did.
        assert message["outcome"]["hypotheses"][0]["component"] == "checkout"
        assert message["outcome"]["status"] == "solved"


def test_restart_finishes_runs_and_delivers_each_once(env, webhook, model):
    flags = ["--source", LOGS, "--notify", webhook.url, "--rounds", "1"]
    flags += ["--model", "compatible/scripted", "--base-url", model.url]
    webhook.status = 503
    with run_blackboard_server(env, *flags) as url:
        finished_run = post_alert(url, "first")["run"]
        wait_until(lambda: webhook.messages[503])
        release_event, prompt_count = model.block_call("critic", 0), len(model.prompts)
        unfinished_run = post_alert(url, "second")["run"]
        wait_until(lambda: len(model.prompts) > prompt_count)
    webhook.status = 200
    release_event.set()
    with run_blackboard_server(env, *flags) as url:
        assert post_alert(url, "second") == {"run": unfinished_run, "reused": True}
        wait_until(lambda: len(webhook.messages[200]) == 2)
    outcomes = [message["outcome"] for message in webhook.messages[200]]
    assert {outcome["run"] for outcome in outcomes} == {finished_run, unfinished_run}
    assert all(outcome["stop"] for outcome in outcomes)


def test_alerts_beyond_hourly_budget_use_no_model(env, webhook, model):
    flags = ["--source", LOGS, "--notify", webhook.url, "--hourly-tokens", "200000"]
    flags += ["--model", "compatible/scripted", "--base-url", model.url]
    model.block_call("critic", 0)
    with run_blackboard_server(env, *flags) as url:
        runs = [post_alert(url, str(number))["run"] for number in range(5)]
        wait_until(lambda: webhook.messages[200])
    [outcome] = [message["outcome"] for message in webhook.messages[200]]
    assert (outcome["run"], outcome["status"], outcome["usage"]["calls"]) == (runs[4], "solved", 0)
    assert any("hourly budget" in warning for warning in outcome["warnings"])
