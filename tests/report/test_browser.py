"""The report as a reader uses it: opened from disk in Chromium."""

import re
import shlex

from playwright.sync_api import expect

from ipad_eval.report.content import Incident, Report, Row
from ipad_eval.report.page import write_report
from tests.runner.commands import ipad

HOSTILE = "</script><img src=x onerror=\"document.title='broken'\"> $(x) {{ 1 + 1 }}"
NAVTEST_SCENES = 12_146


def test_one_click_shows_why_a_scenario_got_worse(page, tmp_path):
    suite, out = tmp_path / "suite.yaml", tmp_path / "run #1 é"
    suite.write_text("scenarios: [{routes: all, types: [DynamicObjectCrossing, ControlLoss]}]")
    options = ("--workers", 0, "--baseline", tmp_path / "baseline.json", "--planner")
    ipad("regress", suite, "--out", tmp_path / "old", "--update-baseline", *options, "expert")
    done = ipad("regress", suite, "--out", out, *options, "hasty_planners:Seeing")
    assert done.returncode == 1

    page.goto((out / "report.html").as_uri())
    expect(page.locator("#totals")).to_contain_text("failed")
    page.select_option("#change", "regressed")
    page.get_by_role("button", name="DynamicObjectCrossing.1").click()
    detail = page.locator(".detail")
    expect(detail.locator("li").first).to_contain_text(re.compile(r"collision.* at \d+\.\d+ s"))
    expect(detail.locator(".command")).to_contain_text("--routes-subset DynamicObjectCrossing.1")
    page.wait_for_function("document.querySelector('video')?.duration > 2")


def test_a_full_navtest_table_sorts_filters_and_keeps_names_as_text(page, tmp_path):
    rows = [
        Row(f"scene{n}", n / NAVTEST_SCENES, n > 99, {"EP": 1 - n / NAVTEST_SCENES})
        for n in range(1, NAVTEST_SCENES)
    ]
    rows.append(
        Row(HOSTILE, None, False, {}, [Incident(HOSTILE, HOSTILE, 1.0, HOSTILE)], (), [HOSTILE])
    )
    texts = {HOSTILE: HOSTILE}
    page.goto(
        write_report(
            Report(HOSTILE, "PDMS", 1, texts, texts, rows, notices=[HOSTILE]), tmp_path
        ).as_uri()
    )
    first, count = page.locator(".row button").first, page.locator("#count")
    expect(count).to_have_text("1 to 100 of 12,146")

    first.click()
    assert shlex.split(page.locator(".command pre").inner_text())[0] == HOSTILE
    assert (page.title(), first.inner_text()) == (f"Incomplete: {HOSTILE}", HOSTILE)
    assert not page.locator("img").count()

    for _ in range(2):
        page.get_by_role("button", name="PDMS").click()
    expect(first).to_have_text("scene12145")
    page.click("#next")
    expect(first).to_have_text("scene12045")
    page.select_option("#outcome", "failed")
    expect(count).to_have_text("1 to 99 of 99, out of 12,146")
    page.fill("#search", "SCENE7")
    expect(count).to_have_text("1 to 11 of 11, out of 12,146")
