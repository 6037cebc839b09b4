"""The pages of real runs, opened from disk in Chromium."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ipad_eval.jobs.rebuild import rebuild_report
from tests.navsim.made_up import SCENES, make_download
from tests.report.looking import WIDTHS, assert_nothing_is_cut_off, names, pasted, row
from tests.runner.commands import ipad

CROSSING = "DynamicObjectCrossing.1"


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    """The folder of a gate whose two scenarios regressed. The expert's run, `old`, is beside it."""
    folder = tmp_path_factory.mktemp("gate")
    suite, out = folder / "suite.yaml", folder / "run #1 é"
    suite.write_text("scenarios: [{routes: all, types: [DynamicObjectCrossing, ControlLoss]}]")
    options = ("--workers", 0, "--baseline", folder / "baseline.json", "--planner")
    ipad("regress", suite, "--out", folder / "old", "--update-baseline", *options, "expert")
    assert ipad("regress", suite, "--out", out, *options, "hasty_planners:Seeing").returncode == 1
    return out


def run_copied_command(page):
    """Press Copy in the open row and run what it gives. Returns the page of that run."""
    page.get_by_role("button", name="Copy command").click()
    program, *words = shlex.split(pasted(page))
    assert (program, ipad(*words, "--workers", 0).returncode) == ("ipad", 0)
    return (Path(words[-1]) / "report.html").absolute().as_uri()


def result_in(page, name, metric):
    line = page.locator(".row", has_text=name)
    return [line.locator(f"[data-title='{each}']").inner_text() for each in (metric, "Cause")]


def test_a_failed_gate_says_so_and_one_click_shows_why(page, gate):
    page.goto((gate / "report.html").as_uri())
    assert page.title().startswith("Gate failed: ")
    expect(page.locator("h1")).to_contain_text("Gate failed: ")
    expect(page.locator("#abilities")).to_contain_text("0.0% (0 of 2)")
    page.select_option("#change", "regressed")
    assert sorted(names(page)) == ["ControlLoss.1", CROSSING]
    row(page, CROSSING).click()
    expect(page.locator(".detail li").first).to_contain_text(re.compile(r"pedestrian.* at \d"))
    page.wait_for_function("document.querySelector('video')?.duration > 2")
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        page.reload()
        assert_nothing_is_cut_off(page)


def test_the_copied_command_of_a_drive_gives_its_result(page, gate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page.goto(f"{(gate / 'report.html').as_uri()}#row={CROSSING}")
    result = result_in(page, CROSSING, "Driving score")
    page.goto(run_copied_command(page))
    assert (names(page), result_in(page, CROSSING, "Driving score")) == ([CROSSING], result)
    assert float(result[0]) < 100


def test_the_copied_command_of_a_scene_gives_its_result(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPAD_CACHE", str(tmp_path / "cache"))
    data = make_download(tmp_path / "my data")
    words = ("--data", data, "--split", "navtest", "--planner", "constant-velocity")
    assert ipad("score", *words, "--out", "out", "--workers", 0).returncode == 0
    page.goto((tmp_path / "out" / "report.html").as_uri())
    page.select_option("#cause", "at-fault collision")
    row(page, SCENES[2]).click()
    crash = "Hit a stopped vehicle at 3.9 s, doing 8.0 m/s."
    expect(page.locator("figcaption")).to_have_text(f"From above. {crash}")
    page.wait_for_function("document.querySelector('.detail img').naturalWidth")
    page.goto(run_copied_command(page))
    assert (names(page), result_in(page, SCENES[2], "PDMS")) == ([SCENES[2]], ["0.0000", crash])


def test_whatever_stops_a_gate_has_a_row_that_says_why(gate, tmp_path):
    """One scenario breaks a bound with no infraction, and the run lacks another."""
    out = Path(shutil.copytree(gate.parent / "old", tmp_path / "out"))
    stored = json.loads((out / "run" / "gate.json").read_text())
    results = stored["baseline"]["results"]
    (control,) = [each for each in results if each["scenario"] != CROSSING]
    results.append({"scenario": "Gone", "score": 100})
    control["measures"]["time taken"] = 1.0
    stored["expectations"][control["scenario"]] = ["time taken at most 2"]
    (out / "run" / "gate.json").write_text(json.dumps(stored | {"lacking": ["Gone"]}))

    report = rebuild_report(out)
    rows = {each.id: each for each in report.rows}
    assert (report.gate, rows["Gone"].outcome) == ("incomplete", "no result")
    assert rows[control["scenario"]].objection
    assert re.match(r"Time taken: [\d.]+ to [\d.]+, against", rows[control["scenario"]].summary)


def test_a_comparison_links_to_both_runs_and_replaces_only_its_own_page(page, gate, tmp_path):
    words, path = ("compare", gate.parent / "old", gate, "--html"), tmp_path / "new" / "c.html"
    assert [ipad(*words, path).returncode for _ in range(2)] == [1, 1]
    page.goto(f"{path.as_uri()}#row={CROSSING}")
    assert page.title().startswith("Gate failed: ")
    result = result_in(page, CROSSING, "Score")
    page.get_by_role("link", name="candidate's report").click()
    expect(page.locator(".row.open")).to_contain_text(CROSSING)
    assert result_in(page, CROSSING, "Driving score") == result

    (tmp_path / "mine.html").write_text("<p>mine</p>")
    for other in (tmp_path / "mine.html", gate / "report.html", tmp_path):
        before = other.is_file() and other.read_bytes()
        assert ipad(*words, other).returncode == 2
        assert before == (other.is_file() and other.read_bytes())
