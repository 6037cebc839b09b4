"""`ipad search`, in this process."""

import csv
import shutil
from pathlib import Path

import pytest
from PIL import Image

from ipad_eval.jobs.regress.suite import read_suite
from ipad_eval.runner.store import Run
from tests.runner.commands import ipad

PLANNER = ("--planner", "examples.braking:Braking", "--workers", 0)
SUITE = """
expect: no collision
scenarios:
  - generate: StoppedCar
    count: 2
    ids: StoppedCar.2
    traffic: false
    sweep: {gap_m: [40]}
    ranges: {ego_speed_mps: [14, 25]}
"""
PLUGIN = """
from ipad_sim.scenarios import CAR, Number, OnRoad, forever, scenario

@scenario("Wall", where=OnRoad(60), gap_m=Number(5, 1, 9, "m", "To the wall"))
def wall(stage, gap_m):
    stage.start_ego(20)
    stage.put_ahead(CAR, gap_m)
    yield from stage.until_triggered()
    stage.fired = True
    yield from forever()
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
    limit_mps = -2.5 + (2.5**2 + 10 * 40) ** 0.5  # Where 0.5 v + v² / 10 is 40 m.
    mildest_mps = float(entry.sweep["ego_speed_mps"][0])
    assert mildest_mps == pytest.approx(limit_mps, abs=0.02 * 11)
    assert entry.sweep["gap_m"] == ("40",)
    driven = cases()
    assert len(driven) <= 10
    for row in driven:
        assert (float(row["ego_speed_mps"]) >= mildest_mps) == (row["outcome"] == "failed")
    assert "Hit a parked car" in Path("out/report.html").read_text(encoding="utf-8")
    assert Image.open("out/boundary.png").width > 500
    assert regress("--out", "before") == 1
    assert regress("--out", "after", "--planner-arg", "reaction_s=0.4") == 0

    Run.read(Path("out")).forget(3)
    kept = {path: path.stat().st_mtime_ns for path in Path("out/run/items").iterdir()}
    assert "same `ipad search`" in " ".join(ipad("report", "out").stderr.split())
    Path("out/report.html").unlink()
    assert "Resuming" in search("--budget", 10).stderr
    assert Path("out/report.html").exists()
    assert cases() == driven
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert search("--budget", 10, "--seed", 1).returncode == 2


def test_what_is_found_names_its_plugin_routes_and_seeds_from_its_own_folder(tmp_path, monkeypatch):
    Path("walls.py").write_text(PLUGIN)
    assert ipad("routes", "car.xml", "--type", "StoppedCar", "--town", "Longbrook").returncode == 0
    sources = ("generate: Wall", "routes: car.xml")
    entries = ", ".join(
        f"{{{each}, traffic: false, ranges: {{gap_m: [2, 3]}}}}" for each in sources
    )
    Path("suite.yaml").write_text(f"plugins: walls\nseeds: [3]\nscenarios: [{entries}]")
    done = search("--budget", 4)
    assert (done.returncode, "No case passed" in done.stdout) == (1, True)
    monkeypatch.chdir(shutil.move(tmp_path / "project", tmp_path / "moved"))
    assert "plugins: [../walls]" in Path("out/found.yaml").read_text()
    assert read_suite(Path("out/found.yaml")).scenarios[0].seeds == (3,)
    assert regress("--out", "again") == 1


@pytest.mark.parametrize(("reaction_s", "status"), [(0.5, 0), ("soon", 3)])
def test_without_a_failure_there_is_no_suite_and_a_crash_is_no_pass(reaction_s, status):
    Path("suite.yaml").write_text(SUITE.replace("[14, 25]", "[10, 12]"))
    done = search("--budget", 2, "--planner-arg", f"reaction_s={reaction_s}")
    assert done.returncode == status
    assert ("raised TypeError" in done.stdout) == bool(status)
    assert not Path("out/found.yaml").exists()


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ("{}", "no scenario has `ranges`"),
        ("{fog_densty: [0, 9]}", "suite.yaml:9: route"),
        ("{fog_density: [0, 200]}", "from 0 to 100"),
        ("{ego_speed_mps: [0, 200]}", "suite.yaml:9"),
        ("{vehicle: [0, 1]}", "suite.yaml:9"),
        ("{fog_density: [9, 9]}", "low end"),
        ("{fog_density: [0, .inf]}", "suite.yaml:9"),
        ("{fog_density: [0, 5, 9]}", "suite.yaml:9"),
    ],
)
def test_a_bad_range_is_refused_before_anything_is_driven(ranges, message):
    Path("suite.yaml").write_text(SUITE.replace("{ego_speed_mps: [14, 25]}", ranges))
    done = search()
    assert (done.returncode, Path("out").exists()) == (2, False)
    assert message in done.stderr


def test_a_found_suite_is_not_replaced_by_another_search():
    Path("out").mkdir()
    Path("out/found.yaml").write_text(SUITE)
    assert search().returncode == 2
    assert ipad("search", "out/found.yaml", "--out", "out").returncode == 2
    assert Path("out/found.yaml").read_text() == SUITE
