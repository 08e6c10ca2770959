"""Steering a run in Chromium: double clicks, outages, many tabs and the keyboard."""

import re

from browser import submit_problem
from conftest import LOGS, PROBLEM, SOLUTION, TOKEN, build_entry_reply, run_blackboard_server
from playwright.sync_api import expect
from servers import fetch_json, find_free_port


def list_runs(server):
    return fetch_json(f"{server}/v1/runs", token=TOKEN)


def post_hint(page, text):
    page.get_by_label("Hint").fill(text)
    page.keyboard.press("Enter")


def test_cancelled_run_shows_cost_of_calls_in_flight(page, server, model):
    model.block_call("app", 1), model.block_call("net", 1)
    submit_problem(page, server)
    expect(page.locator(".working")).to_have_count(2)
    page.get_by_role("button", name="Cancel").dblclick(delay=400)
    expect(page.locator(".verdict h2")).to_contain_text("cancelled")
    page.reload()
    [run] = list_runs(server)
    assert run["status"] == "unsolved"
    cost = f"${run['usage']['cost_usd']:.4f}"
    expect(page.locator(".cost")).to_contain_text(f"{cost}, partly estimated")
    expect(page.locator(".chart").last).to_contain_text(cost)


def test_unknown_price_is_stated(page, model, env):
    flags = ["--source", LOGS, "--model", "compatible/scripted", "--base-url", model.url]
    with run_blackboard_server(env, *flags, "--rounds", "1") as server:
        submit_problem(page, server)
        expect(page.locator(".cost")).to_contain_text("price unknown")


def test_repeated_input_starts_one_run_and_posts_one_hint(page, server, model):
    release_event = model.block_call("db", 2)
    submit_problem(page, server)
    page.keyboard.press("Control+Enter")
    expect(page.locator(".working")).to_have_text("db is at work")
    page.get_by_label("Hint").fill("Look at the releases.")
    page.locator("form:has([aria-label=Hint])").evaluate(
        "form => { form.requestSubmit(); form.requestSubmit(); }"
    )
    expect(page.locator(".waiting li")).to_have_count(1)
    release_event.set()
    expect(page.locator(".entry.hinted")).to_have_count(1)
    page.get_by_role("button", name="Fork without").first.dblclick(delay=200)
    expect(page.get_by_role("link", name="forked from")).to_be_visible()
    assert len(list_runs(server)) == 2


def test_page_recovers_from_outage_and_keeps_typed_hint(page, team_flags, env):
    port, env = find_free_port(), {"BLACKBOARD_STORE": env["BLACKBOARD_STORE"]}
    with run_blackboard_server(env, *team_flags, port=port) as link:
        server, token = link.split("/#token=")
        other_run = fetch_json(f"{server}/v1/runs", {"problem": "Unsolvable"}, token)["run"]
        page.goto(link)
        page.get_by_label("What should the team find out?").fill(PROBLEM)
        page.get_by_role("button", name="Investigate").click()
        expect(page.locator(".solution")).to_be_visible()
        page.get_by_label("Hint").fill("A draft")
    page.keyboard.press("Tab")
    page.locator(".entry").last.scroll_into_view_if_needed()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    page.evaluate("run => { location.hash = `run=${run}`; }", other_run)
    expect(page.locator(".solution")).to_have_count(0)
    with run_blackboard_server(env, *team_flags, port=port) as link:
        page.get_by_label("Enter the server's token").fill(link)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Unsolvable")
        page.go_back()
        expect(page.get_by_label("Hint")).to_have_value("A draft")


def test_quote_opens_its_own_line(page, model, env, tmp_path):
    lines = ["retrying the payment" if n in (4, 14) else f"step {n}" for n in range(1, 21)]
    (tmp_path / "app.log").write_text("\n".join(lines))
    (tmp_path / "team.toml").write_text('[[specialist]]\nname = "app"\ncapability = "reads logs"')
    reply = build_entry_reply("It retries twice.", "app.log", "retrying the payment", 0.9)
    model.replies["app", 1] = {
        **reply,
        "cites": [{**reply["cites"][0], "line": n} for n in (4, 14)],
    }
    flags = ["--team", tmp_path / "team.toml", "--source", tmp_path / "app.log", "--rounds", "1"]
    flags += ["--model", "compatible/scripted", "--base-url", model.url]
    with run_blackboard_server(env, *flags) as server:
        submit_problem(page, server)
        page.locator(".entry").get_by_role("button", name="app.log:14").click()
        expect(page.locator(".quoted span")).to_have_text("14")


def test_hints_wait_for_resume_of_cancelled_run(page, server, model):
    release_event = model.block_call("db", 2)
    submit_problem(page, server)
    expect(page.locator(".working")).to_have_text("db is at work")
    post_hint(page, "First hint")
    expect(page.locator(".waiting li")).to_have_count(1)
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    post_hint(page, "Second hint")
    expect(page.locator(".waiting li")).to_contain_text(["resume: First", "resume: Second"])
    release_event.set()
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".entry.hinted .text")).to_have_text(["First hint", "Second hint"])
    assert len(list_runs(server)) == 1


def test_late_hint_is_shown_and_enter_never_forks(page, server, model):
    release_event = model.block_call("critic", 3)
    submit_problem(page, server)
    expect(page.locator(".round").last.locator(".working")).to_have_text("critic is at work")
    expect(page.locator(".round h3").last).to_have_text("Round 3")
    post_hint(page, "Too late")
    expect(page.locator(".waiting li")).to_have_count(1)
    page.get_by_label("Hint").fill("Still typing")
    release_event.set()
    expect(page.get_by_label("Warnings")).to_contain_text(
        "before it could take this hint: Too late"
    )
    page.keyboard.press("Enter")
    expect(page.locator(".toast")).to_contain_text("The run has ended")
    expect(page.get_by_label("Hint")).to_have_value("Still typing")
    assert len(list_runs(server)) == 1


def test_cancel_works_with_many_tabs_that_need_no_token(page, server, model):
    model.block_call("db", 2)
    submit_problem(page, server)
    expect(page.locator(".working")).to_be_visible()
    for _ in range(7):
        tab = page.context.new_page()
        tab.goto(page.url)
        expect(tab.locator(".working")).to_be_visible()
    tab.get_by_role("button", name="Cancel").click()
    expect(tab.locator(".verdict h2")).to_contain_text("cancelled")


def test_keyboard_reaches_board_with_visible_focus(page, server):
    page.set_viewport_size({"width": 800, "height": 400})
    submit_problem(page, server)
    expect(page.locator(".solution")).to_have_text(SOLUTION)
    page.reload()
    expect(page.locator(".facts")).to_contain_text(re.compile(r"\d:\d\d\s[AP]M [A-Z]{3}"))
    describe_focus = """() => {
      const node = document.activeElement, box = node.getClientRects()[0];
      const top = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
      return [node.contains(top), Boolean(node.closest(".board")), node.matches(".node")];
    }"""
    stops = []
    while not (stops and stops[-1][2]):
        page.keyboard.press("Tab")
        stops.append(page.evaluate(describe_focus))
    assert all(is_visible for is_visible, _, _ in stops)
    assert [is_board for _, is_board, _ in stops].index(True) < 15
    page.keyboard.press("Space")
    expect(page.locator(".entry").first).to_be_focused()


def test_errors_do_not_mention_the_command_line(page, server, model):
    model.shutdown(), model.server_close()
    submit_problem(page, server)
    expect(page.locator(".verdict")).to_contain_text("Error", timeout=120_000)
    expect(page.locator(".run")).not_to_contain_text(re.compile(r"help:| --\w|http://"))
    page.goto(f"{server}/#run=missing")
    expect(page.locator("h1")).to_contain_text("There is no run")
    expect(page.locator("h1")).not_to_contain_text("help:")


def test_long_run_draws_only_recent_rounds(page, team_flags, env):
    with run_blackboard_server(env, *team_flags, "--rounds", "300") as server:
        submit_problem(page, server, "Unsolvable")
        expect(page.locator(".verdict h2")).to_contain_text("after 300 rounds.", timeout=120_000)
        expect(page.locator(".verdict.unsolved")).to_be_visible()
        expect(page.locator(".round")).to_have_count(20)
        view = fetch_json(f"{server}/v1/runs/last/view?after=100000", token=TOKEN)
        assert len(str(view)) < 30_000
        page.get_by_role("button", name="earlier rounds").click()
        expect(page.locator(".round")).to_have_count(300)
