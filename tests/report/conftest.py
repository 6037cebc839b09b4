"""Chromium, for pages that are opened from disk."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE_FLAGS)


@pytest.fixture
def page(browser, tmp_path):
    """Fails its test on a script error or a request to a network, and leaves a screenshot."""
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 1000}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", trouble.append)
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r.url))
    yield page
    page.screenshot(path=tmp_path / "screenshot.png")
    page.close()
    assert not trouble
