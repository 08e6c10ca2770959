"""Fixtures and steps for the tests in Chromium. SCREENSHOTS=DIRECTORY saves screenshots."""

import os
import shutil

import pytest
from conftest import PROBLEM, TOKEN
from playwright.sync_api import expect, sync_playwright

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
]
MARKUP = (
    '<img src="/x" onerror="document.title=1"><script>document.title=1</script></script>'
    "<!-- ![a](/y) [b](javascript:void(0)) </pre></noscript> &lt;"
)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1440, "height": 1000})
    page = context.new_page()
    page.requested_urls, errors = [], []
    page.on("request", lambda request: page.requested_urls.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on(
        "console", lambda message: "Security Policy" in message.text and errors.append(message.text)
    )
    yield page
    context.close()
    assert errors == []


def save_screenshot(page, name, **options):
    if output_directory := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{output_directory}/{name}.png", **options)


def submit_problem(page, server, problem=PROBLEM):
    page.goto(f"{server}/#token={TOKEN}")
    page.get_by_label("What should the team find out?").fill(problem)
    page.keyboard.press("Control+Enter")
