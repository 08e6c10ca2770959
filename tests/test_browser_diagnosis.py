"""Uploads, the list of runs, share links, reports and the evaluation page, in Chromium."""

import json
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from browser import MARKUP, save_screenshot, submit_problem
from conftest import BINARY, LOGS, PROBLEM, TOKEN, run_blackboard_server
from playwright.sync_api import expect
from servers import fetch_json, find_free_port, run_server

NGINX_CONFIG = """daemon off; master_process off; pid nginx.pid; events {}
http { access_log off; client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  server { listen 127.0.0.1:%d;
    location /board/ { proxy_pass %s/; proxy_set_header Host $http_host; } } }"""


def send_request(url, method, token):
    headers = {"authorization": f"Bearer {token}"}
    try:
        return urllib.request.urlopen(
            urllib.request.Request(url, None, headers, method=method)
        ).status
    except urllib.error.HTTPError as error:
        return error.code


def open_report(page, env, tmp_path):
    """Opens the HTML report of the last run, and returns the Markdown one."""
    command = [BINARY, "report", "last"]
    (tmp_path / "report.html").write_bytes(subprocess.check_output(command, env=env))
    page.goto((tmp_path / "report.html").as_uri())
    return subprocess.check_output([*command, "--markdown"], env=env, text=True)


def test_upload_is_diagnosed_without_model(page, env, tmp_path):
    with run_blackboard_server(env) as server:
        page.goto(f"{server}/#token={TOKEN}")
        page.get_by_label("Drop files").set_input_files(sorted(LOGS.iterdir()))
        expect(page.locator(".verdict h2")).to_have_text("Solved: checkout")
        expect(page.locator(".cost")).to_have_text("No model calls")
        expect(page.get_by_label("Timeline")).to_contain_text("UTC")
        expect(page.locator(".series").first).to_contain_text("baseline 0")
        save_screenshot(page, "diagnosis")
        page.get_by_role("region", name="Evidence").get_by_role(
            "button", name="deploy.log:3"
        ).click()
        expect(page.locator(".lines div")).to_have_count(4)
    markdown = open_report(page, env, tmp_path)
    expect(page.get_by_label("Quotes")).to_contain_text("deploy.log:3")
    cause = page.locator(".solution").evaluate("node => node.firstChild.data")
    assert page.locator("main").inner_text().count(cause) == 1
    assert (
        "[^1]: `checkout.log:123`" in markdown
        and "## Timeline" in markdown
        and "Round" not in markdown
    )
    # Only cited lines are in the report.
    assert (LOGS / "checkout.log").read_text().splitlines()[121] not in page.content()


def test_uploaded_names_and_contents_stay_text(page, env):
    text = (LOGS / "checkout.log").read_text().replace("waiting for", f"{MARKUP} waiting for")
    drop_file = """(node, [name, text]) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([text], name));
      node.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    with run_blackboard_server(env) as server:
        page.goto(f"{server}/#token={TOKEN}")
        page.locator(".dropzone").evaluate(drop_file, ["../../<img src=x>.log", text])
        expect(page.get_by_role("region", name="Evidence")).to_contain_text("<img src=x>.log:")
        expect(page.get_by_role("region", name="Evidence")).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0 and page.title() != "1"
        page.get_by_role("link", name="All runs").click()
        page.locator(".dropzone").evaluate(
            drop_file.replace("[text]", "[new Uint8Array(text)]"), ["a", 101 << 20]
        )
        expect(page.locator(".toast")).to_contain_text("the limit is 100 MiB")


def test_run_list_searches_filters_and_pages(page, env):
    prefix = "Given the figures in the quarterly report, "
    with run_blackboard_server(env) as server:
        for number in range(30):
            fetch_json(f"{server}/v1/runs", {"problem": f"What is {number} times 1001?"}, TOKEN)
        command = [BINARY, "diagnose", "--problem", prefix + "why is it slow?", LOGS / "net.log"]
        subprocess.run(command, env=env, stdin=subprocess.DEVNULL)
        page.goto(f"{server}/#token={TOKEN}")
        expect(page.locator(".runs a")).to_have_count(25)
        assert page.locator(".title").first.inner_text() == prefix + "why is it slow?"
        save_screenshot(page, "home")
        page.get_by_role("button", name="Older").click()
        expect(page.locator(".runs a")).to_have_count(6)
        page.get_by_label("Search runs").fill("TIMES 17017")
        expect(page.locator(".title")).to_have_text(["What is 17 times 1001?"])
        page.get_by_label("Search runs").fill("")
        page.get_by_label("Status").select_option("unsolved")
        expect(page.locator(".title")).to_contain_text([prefix])
        expect(page.locator(".runs a")).to_have_count(1)


def test_question_starts_follow_up(page, server):
    submit_problem(page, server)
    page.get_by_label("Question").fill("Unsolvable: who approved it?")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="follows")).to_be_visible()
    expect(page.locator("h1")).to_contain_text("who approved it?")


def test_share_link_reads_one_run_through_nginx(page, browser, team_flags, env, tmp_path):
    port, proxy_port = find_free_port(), find_free_port()
    server, flags = f"http://127.0.0.1:{port}", [*team_flags, "--allow-host", "board.localhost"]
    (tmp_path / "nginx.conf").write_text(NGINX_CONFIG % (proxy_port, server))
    nginx = ["/usr/sbin/nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"]
    proxy = f"http://127.0.0.1:{proxy_port}/board"
    with run_blackboard_server(env, *flags, port=port), run_server(nginx, f"{proxy}/health"):
        other_run = fetch_json(f"{server}/v1/runs", {"problem": "Unsolvable"}, TOKEN)["run"]
        submit_problem(page, f"http://board.localhost:{proxy_port}/board")
        expect(page.locator(".solution")).to_be_visible()
        page.get_by_role("button", name="Copy link").click()
        link = page.get_by_label("Link", exact=True).input_value()
        page.keyboard.press("Escape")
    run, token = link.split("#run=")[1].split("&share=")
    assert token.encode() not in b"".join(map(Path.read_bytes, tmp_path.glob("runs.d*[bl]")))
    with run_blackboard_server(env, *flags, port=port), run_server(nginx, f"{proxy}/health"):
        reader = browser.new_page()
        reader.goto(link)
        expect(reader.locator("h1")).to_have_text(PROBLEM)
        expect(reader.locator(".actions button")).to_have_text(["Save report", "Markdown"])
        expect(reader.locator("input:visible")).to_have_count(0)
        allowed = []
        for path, methods in fetch_json(f"{proxy}/openapi.json", token=TOKEN)["paths"].items():
            for method in methods:
                for name in (run, run[:12], other_run, "last", f"{run}/view/../../{other_run}"):
                    url = proxy + path.replace("{run}", name).replace("{model}", "outage")
                    if send_request(url, method.upper(), token) != 401:
                        allowed.append(url.removeprefix(proxy))
        readable = {f"/v1/runs/{run}/{resource}" for resource in ("view", "quotes", "report")}
        assert set(allowed) == {"/health", *readable}
        view = json.dumps(fetch_json(f"{proxy}/v1/runs/{run}/view", token=token))
        assert str(LOGS) not in view and "127.0.0.1" not in view
        page.get_by_role("button", name="Revoke links").click()
        expect(reader.locator("h1")).to_contain_text("revoked")
        reader.close()


def test_unsolved_report_has_no_confidence_of_rival(page, team_flags, model, env, tmp_path):
    model.replies["control", 2] = {"activate": ["db", "deploys", "critic"], "why": "More."}
    command = [BINARY, "solve", PROBLEM, *team_flags, "--rounds", "2"]
    assert subprocess.run(command, env=env, stdin=subprocess.DEVNULL).returncode == 3
    markdown = open_report(page, env, tmp_path)
    expect(page.locator(".verdict")).to_contain_text("Checkout runs out of connections.")
    expect(page.locator(".confidence")).to_have_count(0)
    expect(page.get_by_label("Failed turns")).to_contain_text("deploys, round 2: ")
    assert "## Failed turns" in markdown and "confidence" not in markdown.split("\n## ")[0]


def test_reports_share_caveat_and_keep_code_spans(page, team_flags, model, env, tmp_path):
    solution = "Set `pool_size` to 50 (entry 2), and tell @oncall about #12."
    model.replies["control", 1] = {"activate": ["app", "critic"], "why": "Ask."}
    model.replies["app", 1] = {"add": "The pool is too small."}
    model.replies["critic", 1] = {"solved": True, "solution": solution}
    flags = [flag for flag in team_flags if flag not in ("--source", str(LOGS))]
    subprocess.run(
        [BINARY, "solve", PROBLEM, *flags], env=env, stdin=subprocess.DEVNULL, check=True
    )
    markdown = open_report(page, env, tmp_path)
    expect(page.locator(".verdict")).to_contain_text("No quote stands behind this answer.")
    expect(page.locator(".solution code")).to_have_text("pool_size")
    assert "No quote stands behind this answer." in markdown and "## Evidence" not in markdown
    assert "Set `pool_size` to 50 (entry 2), and tell `@oncall` about `#12`." in markdown


@pytest.mark.parametrize("total_tokens", [150_000, 1])
def test_stopped_evaluation_page(page, team_flags, model, env, tmp_path, total_tokens):
    lines = [json.dumps({"id": n, "problem": f"Why {n}?", "answer": "7"}) for n in range(60)]
    (tmp_path / "questions.jsonl").write_text("\n".join(lines))
    reply = {"activate": ["critic"], "solved": False, "objection": "No data.", "add": "So."}
    model.generate_reply = lambda _: {**reply, "finding": 7, "confidence": 1}
    path = tmp_path / "eval.html"
    path.write_text("An earlier page")
    command = [BINARY, "eval", tmp_path / "questions.jsonl", *team_flags, "--html", path]
    command += ["--without", "app,net,db,deploys", "--concurrency", "1", "--rounds", "1"]
    subprocess.run([*command, "--total-tokens", str(total_tokens)], env=env)
    page.goto(path.as_uri())
    if total_tokens == 1:
        expect(page.locator("body")).to_have_text("An earlier page")
        return
    expect(page.locator("h1 + p")).to_contain_text("of 60 questions")
    expect(page.locator(".trials")).to_contain_text("Why 0?")
    colours = page.locator(".key b").evaluate_all("all => all.map(b => getComputedStyle(b).color)")
    assert len(set(colours)) == len(colours) >= 7 and model.url not in page.content()
