"""The web board and the report, in Chromium."""

import subprocess

from browser import MARKUP, save_screenshot, submit_problem
from conftest import BINARY, SOLUTION, TOKEN
from playwright.sync_api import expect


def test_live_run_streams_rounds_and_supports_round_navigation(page, server, model):
    release_event = model.block_call("deploys", 3)
    submit_problem(page, server)
    expect(page.locator(".working")).to_have_text("deploys is at work")
    expect(page.locator(".control").first).to_contain_text("Start with the errors")
    expect(page.locator(".objected")).to_contain_text("Nothing says why")
    assert TOKEN not in page.url
    save_screenshot(page, "live")
    release_event.set()
    expect(page.locator(".solution")).to_have_text(SOLUTION)
    expect(page.locator(".entry.fallen")).to_contain_text("Retracted by net")
    expect(page.locator(".entry", has_text="weakest link")).to_contain_text("database is idle")
    expect(page.locator(".chart")).to_have_count(2)
    page.set_viewport_size({"width": 1440, "height": 1240})
    save_screenshot(page, "solved")

    page.get_by_role("region", name="Evidence").get_by_role("button", name="deploy.log:3").click()
    expect(page.locator(".lines div")).to_have_count(4)
    expect(page.locator(".quoted")).to_contain_text("pool_size 50 -> 5")
    page.emulate_media(color_scheme="dark")
    save_screenshot(page, "quote")
    page.keyboard.press("Escape")

    page.get_by_label("After round 3").focus()
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_label("After round 2")).to_be_focused()
    expect(page.locator(".entry.fallen")).to_have_count(0)
    expect(page.locator(".insight")).to_contain_text("entry 3 is contradicted")
    save_screenshot(page, "past")

    page.set_viewport_size({"width": 375, "height": 750})
    page.reload()
    expect(page.locator(".solution")).to_be_visible()
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 375
    save_screenshot(page, "phone", full_page=True)


def test_hint_and_retraction_apply_after_reload_during_run(page, server, model):
    release_event, control_release_event = model.block_call("db", 2), model.block_call("control", 3)
    submit_problem(page, server)
    expect(page.locator(".entry")).to_have_count(2)
    page.get_by_label("Hint").fill("Look at the releases.")
    page.get_by_role("button", name="Post hint").click()
    expect(page.get_by_text("Waits for the next round: Look at")).to_be_visible()
    page.locator(".entry", has_text="From 02:00").get_by_role("button", name="Retract").click()
    expect(page.get_by_text("Waits for the next round: retract #2")).to_be_visible()
    page.reload()
    expect(page.locator(".entry")).to_have_count(2)
    release_event.set()
    expect(page.locator(".entry.hinted")).to_contain_text("Look at the releases.")
    expect(page.locator(".entry.undermined")).to_contain_text("database is idle")
    expect(page.locator(".working")).to_have_text("control is at work")
    assert "Look at the releases." in model.prompts[-1]

    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".verdict h2")).to_contain_text("cancelled")
    control_release_event.set()
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".round")).to_contain_text(["The 01:41 release"])


def test_markup_is_escaped_in_board_and_report(page, server, model, env, tmp_path):
    model.replies["app", 1] = {**model.replies["app", 1], "add": "From 02:00 " + MARKUP}
    submit_problem(page, server)
    expect(page.locator(".solution")).to_be_visible()
    report_path = tmp_path / "report.html"
    report_path.write_bytes(
        subprocess.check_output([BINARY, "report", "last", "--transcript"], env=env)
    )
    for page_url in (page.url, report_path.as_uri()):
        page.goto(page_url)
        expect(page.locator(".entry .text").first).to_have_text("From 02:00 " + MARKUP)
        assert page.locator("img, main a:not([href^='#'])").count() == 0 and page.title() != "1"
    page.locator(".entry .quote button").first.click()
    expect(page.locator(".lines div")).to_have_count(7)
    assert page.requested_urls[-1] == report_path.as_uri()
    assert not [url for url in page.requested_urls if url.endswith(("/x", "/y"))]
    assert model.url not in report_path.read_text()
