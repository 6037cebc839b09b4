"""`ipad regress` from end to end."""

import json
import re
import shlex
import shutil
from itertools import cycle
from pathlib import Path

import pytest
from careful_planners import Moody
from junitparser import JUnitXml

from ipad_eval.jobs.rebuild import rebuild_report
from ipad_eval.report.page import rerun_command
from ipad_eval.results.reading import read_results, read_run
from tests.runner.commands import ipad

CAREFUL = "careful_planners:Careful"
WALKER, BRAKING = "DynamicObjectCrossing.1", "HardBreakRoute.1"
SUITE = """
title: Walkers & <b>brakes</b>
expect: [no collision, completes]
scenarios:
  - generate: DynamicObjectCrossing
  - generate: HardBreakRoute
"""


def regress(folder, out, planner, *options):
    options = ("--planner", planner, "--workers", 0, "--no-replays", *options)
    return ipad("regress", folder / "suite.yaml", "--out", folder / out, *options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds a suite, and the careful planner's run and baseline."""
    folder = tmp_path_factory.mktemp("a gaté")
    (folder / "suite.yaml").write_text(SUITE)
    update = ("--baseline", folder / "good.json", "--update-baseline", "--repeats", 2)
    done = regress(folder, "good", CAREFUL, *update)
    assert done.returncode == 0, done.stderr
    assert [result.causes for result in read_results(folder / "good.json").results] == [(), ()]
    return folder


def test_a_planner_passes_against_itself(folder):
    done = regress(folder, "good", CAREFUL, "--baseline", folder / "good.json")
    assert done.returncode == 0
    assert "0 regressed, 0 flaky, 0 improved, 2 unchanged; 0 already failed" in done.stdout


def test_no_earlier_verdict_outlives_a_gate_that_is_cut_short(folder, monkeypatch):
    out = shutil.copytree(folder / "good", folder / "cut")
    monkeypatch.setattr("ipad_eval.jobs.regress.regress.settle", lambda *_: 1 / 0)
    assert regress(folder, "cut", CAREFUL, "--baseline", folder / "good.json").returncode == 3
    assert not any((out / name).exists() for name in ("junit.xml", "summary.md", "report.html"))
    assert "Gate" not in ipad("report", out).stdout


def test_a_planner_made_worse_fails_on_the_right_scenario(folder, monkeypatch):
    before = (folder / "good.json").read_bytes()
    worse = ("--planner-arg", "sees_walkers=false")
    done = regress(folder, "worse", CAREFUL, *worse, "--baseline", folder / "good.json")
    assert done.returncode == 1
    assert (folder / "good.json").read_bytes() == before
    assert "pedestrian collision" in (folder / "worse/summary.md").read_text()
    [suite] = JUnitXml.fromfile(str(folder / "worse/junit.xml"))
    assert suite.name == "Walkers & <b>brakes</b>"
    assert {case.name: case.is_passed for case in suite} == {WALKER: False, BRAKING: True}

    found = json.loads(ipad("compare", folder / "good", folder / "worse", "--json").stdout)
    assert (found["regressed"], found["unchanged"]) == ([WALKER], [BRAKING])
    assert "The drives first differ at step" in found["changes"][0]["divergence"]

    page = (folder / "worse/report.html").read_bytes()
    (folder / "worse/report.html").unlink()
    row = rebuild_report(folder / "worse").rows[0]
    assert (folder / "worse/report.html").read_bytes() == page
    assert (row.change, row.incidents[0].actor[:6]) == ("regressed", "walker")

    monkeypatch.chdir(folder)
    words = [word for word in shlex.split(rerun_command(row))[1:] if word != "--video"]
    assert ipad(*words, "--workers", 0, "--no-replays").returncode == 0
    [again] = read_results(Path(words[-1])).results
    assert again == read_results(folder / "worse").results[0]


def test_a_results_file_is_judged_alike_in_any_folder(folder):
    (folder / "artifact").mkdir()
    shutil.copy(folder / "good/results.json", folder / "artifact")
    assert read_results(folder / "artifact") == read_run(folder / "good")


def test_a_baseline_of_other_routes_is_refused_before_any_drive(folder):
    text = re.sub(r'"definition":"\w+"', '"definition":"0"', (folder / "good.json").read_text())
    (folder / "other.json").write_text(text)
    done = regress(folder, "other", CAREFUL, "--baseline", folder / "other.json")
    assert (done.returncode, (folder / "other").exists()) == (2, False)
    assert "is not the route" in done.stderr


def test_a_noisy_planner_is_driven_again_and_its_evidence_is_kept(tmp_path, monkeypatch):
    (tmp_path / "suite.yaml").write_text("scenarios: [{generate: DynamicObjectCrossing}]")
    moody, options = "careful_planners:Moody", ("--baseline", tmp_path / "b.json", "--repeats", 4)
    monkeypatch.setattr(Moody, "moods", cycle([True, False]))
    assert regress(tmp_path, "main", moody, *options, "--update-baseline").returncode == 0
    assert read_results(tmp_path / "b.json").repeatable is False

    monkeypatch.setattr(Moody, "moods", cycle([False, True]))
    done = regress(tmp_path, "change", moody, *options)
    assert done.returncode == 0
    assert "Pedestrian collision in 2 of 4 tries, against 2 of 4" in done.stdout
    assert ipad("compare", tmp_path / "main", tmp_path / "change").returncode == 0
    assert rebuild_report(tmp_path / "change").rows[0].change == "flaky"
    alone = [tmp_path / name / "results.json" for name in ("main", "change")]
    assert ipad("compare", *alone).returncode == 3


def test_blank_cameras_are_not_compared_with_images(folder, tmp_path):
    document = json.loads((folder / "good/results.json").read_text())
    document["ipad_drive"]["blank_cameras"] = True
    (tmp_path / "blank.json").write_text(json.dumps(document))
    done = ipad("compare", folder / "good.json", tmp_path / "blank.json")
    assert done.returncode == 2
    assert "saw rendered images and the candidate's blank" in done.stderr


def test_a_dry_run_refuses_a_misspelt_scenario_type(folder, tmp_path):
    routes = (folder / "good/routes.xml").read_text()
    options = ("--planner", "expert", "--dry-run", "--out", tmp_path / "out")
    assert ipad("drive", folder / "good/routes.xml", *options).returncode == 0
    (tmp_path / "r.xml").write_text(routes.replace('type="HardBreak', 'type="HardBrake'))
    done = ipad("drive", tmp_path / "r.xml", *options)
    assert done.returncode == 2
    assert "Did you mean HardBreakRoute?" in done.stderr


def test_an_incomplete_run_makes_no_baseline(folder):
    moody, target = "careful_planners:Moody", folder / "broken.json"
    done = regress(folder, "broken", moody, "--baseline", target, "--update-baseline")
    assert done.returncode == 3
    assert not target.exists()
    assert JUnitXml.fromfile(str(folder / "broken/junit.xml")).errors == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--update-baseline"], "needs --baseline"),
        (["--baseline", "none.json"], "--update-baseline makes it"),
        (["--baseline", "good/results.json", "--update-baseline"], "not replaced"),
    ],
)
def test_baselines_change_only_on_purpose(folder, monkeypatch, options, message):
    monkeypatch.chdir(folder)
    done = regress(folder, "unused", CAREFUL, *options)
    assert done.returncode == 2
    assert message in done.stderr


def test_navsim_scenes(reference, tmp_path):
    cache = min((reference / "navsim").glob("metric_cache*"))
    tokens = [path.parent.name for path in sorted(cache.rglob("metric_cache.pkl"))[::8]]
    suite = {"navsim": {"metric_cache": str(cache), "tokens": tokens}}
    (tmp_path / "suite.yaml").write_text(json.dumps(suite))
    baseline = ("--baseline", tmp_path / "pdm.json")
    assert regress(tmp_path, "a", "pdm-closed", *baseline, "--update-baseline").returncode == 0
    assert regress(tmp_path, "a", "pdm-closed", *baseline).returncode == 0
    assert regress(tmp_path, "b", "constant-velocity", *baseline).returncode == 1
    assert "regressed" in {row.change for row in rebuild_report(tmp_path / "b").rows}


def test_a_scene_that_vanishes_from_a_cache_is_incomplete(reference, tmp_path):
    files = sorted(min((reference / "navsim").glob("metric_cache*")).rglob("metric_cache.pkl"))[:2]
    for file in files:
        shutil.copytree(file.parent, tmp_path / "cache/log/unknown" / file.parent.name)
    (tmp_path / "suite.yaml").write_text("navsim: {metric_cache: cache}")
    options = ("pdm-closed", "--baseline", tmp_path / "b.json", "--repeats", 1)
    regress(tmp_path, "a", *options, "--update-baseline")
    lost = tmp_path / "cache/log/unknown" / files[0].parent.name
    lost.chmod(0o700)
    shutil.rmtree(lost)
    assert regress(tmp_path, "b", *options).returncode == 3
    kept = {"navsim": {"metric_cache": "cache", "tokens": [files[1].parent.name]}}
    (tmp_path / "suite.yaml").write_text(json.dumps(kept))
    assert regress(tmp_path, "c", *options).returncode == 0
