"""`ipad search`, in this process."""

import csv
import shutil
from pathlib import Path

import pytest
from PIL import Image

from ipad_eval.jobs.regress.suite import read_suite
from ipad_eval.runner.store import Run
from tests.runner.commands import ipad

PLANNER = ("--planner", "foggy_planners:LostInFog", "--workers", 0)
TURN = "VanillaNonSignalizedTurn"
SUITE = f"""
expect: completes
scenarios:
  - generate: {TURN}
    count: 2
    ids: {TURN}.2
    sweep: {{cloudiness: [10]}}
    ranges: {{fog_density: [20, 60]}}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path("suite.yaml").write_text(SUITE)


def search(*options, out="out"):
    return ipad("search", "suite.yaml", *PLANNER, "--out", out, *options)


def cases(out="out"):
    return list(csv.DictReader(Path(out, "cases.csv").read_text().splitlines()))


def regress(*options):
    found = ("regress", "out/found.yaml", *PLANNER, "--no-replays", "--repeats", 1)
    return ipad(*found, *options).returncode


def test_the_mildest_failure_is_a_suite_that_fails_until_the_planner_is_mended():
    assert search("--budget", 10).returncode == 1
    (entry,) = read_suite(Path("out/found.yaml")).scenarios
    assert 37 < float(entry.sweep["fog_density"][0]) <= 37 + 0.005 * 40
    assert entry.sweep["cloudiness"] == ("10",)
    driven = cases()
    assert len(driven) <= 10
    assert all((float(row["fog_density"]) > 37) == (row["outcome"] == "failed") for row in driven)
    assert Image.open("out/boundary.png").width > 500
    assert regress("--out", "before") == 1
    assert regress("--out", "after", "--planner-arg", "limit=38") == 0

    Run.read(Path("out")).forget(3)
    kept = {path: path.stat().st_mtime_ns for path in Path("out/run/items").iterdir()}
    assert "Resuming" in search("--budget", 10).stderr
    assert cases() == driven
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert search("--budget", 10, "--seed", 1).returncode == 2


def test_what_is_found_names_its_route_file_and_seeds_from_its_own_folder(tmp_path, monkeypatch):
    assert ipad("routes", "turn.xml", "--type", TURN).returncode == 0
    entry = "{routes: turn.xml, ranges: {fog_density: [50, 50.001]}}"
    Path("suite.yaml").write_text(f"expect: completes\nseeds: [3]\nscenarios: [{entry}]")
    done = search("--budget", 2)
    assert (done.returncode, "No case passed" in done.stdout) == (1, True)
    monkeypatch.chdir(shutil.move(tmp_path / "project", tmp_path / "moved"))
    assert read_suite(Path("out/found.yaml")).scenarios[0].seeds == (3,)
    assert regress("--out", "again") == 1


@pytest.mark.parametrize(("crashes_from", "status"), [(101, 0), (50, 3)])
def test_without_a_failure_there_is_no_suite_and_a_crash_is_no_pass(crashes_from, status):
    arguments = ("--planner-arg", "limit=99", "--planner-arg", f"crashes_from={crashes_from}")
    done = search("--budget", 2, *arguments)
    assert done.returncode == status
    assert ("too foggy" in done.stdout) == bool(status)
    assert not Path("out/found.yaml").exists()


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ("{}", "no scenario has `ranges`"),
        ("{fog_densty: [0, 9]}", "suite.yaml:8: route"),
        ("{fog_density: [0, 200]}", "from 0 to 100"),
        ("{fog_density: [9, 9]}", "low end"),
        ("{fog_density: [0, .inf]}", "suite.yaml:8"),
        ("{fog_density: [0, 5, 9]}", "suite.yaml:8"),
    ],
)
def test_a_bad_range_is_refused_before_anything_is_driven(ranges, message):
    Path("suite.yaml").write_text(SUITE.replace("{fog_density: [20, 60]}", ranges))
    done = search()
    assert (done.returncode, Path("out").exists()) == (2, False)
    assert message in done.stderr


def test_a_found_suite_is_not_replaced_by_another_search():
    Path("out").mkdir()
    Path("out/found.yaml").write_text(SUITE)
    assert search().returncode == 2
    assert ipad("search", "out/found.yaml", "--out", "out").returncode == 2
    assert Path("out/found.yaml").read_text() == SUITE
