"""Suites with their own scenario types, and with conditions."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from ipad_eval.backends.carla.backend import Emulated
from ipad_eval.backends.request import Request, definition
from ipad_eval.jobs.regress.expansion import expand
from ipad_eval.jobs.regress.suite import read_suite
from ipad_eval.runner.job import Execution
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.plugins import Plugins
from ipad_eval.runner.shipping import ShippedInput
from ipad_sim import InputError
from ipad_sim.core.vehicle import Control
from ipad_sim.maps import load_town
from ipad_sim.plugins import installed_plugins
from ipad_sim.scenarios import start_episode
from ipad_sim.scenarios.catalogue import type_names
from tests.manual.pages import blocks, save_modules
from tests.runner.commands import ipad

PLUGIN = """
from ipad_sim.scenarios import Number, OnRoad, box, forever, scenario
from cargo_sizes import LEFT_M

@scenario("Cargo", where=OnRoad(60), gap_m=Number(20, 5, 40, "m"))
def cargo(stage, gap_m):
    stage.start_ego(15)
    stage.put_ahead(box(1, 1, 1), gap_m, left_m=LEFT_M)
    yield from stage.until_triggered()
    stage.fired = True
    yield from forever()
"""
SUITE = "plugins: [cargo]\nscenarios:\n- {generate: Cargo, traffic: false, sweep: {gap_m: [9, 30]}}"
BLOCKER = "scenarios: [{generate: DynamicObjectCrossing, sweep: {blocker_model: [x]}}]"


@pytest.fixture(autouse=True)
def _unload():
    yield
    Plugins.load()


def write(folder, left_m="3", suite=SUITE, plugin=PLUGIN):
    folder.mkdir(exist_ok=True)
    (folder / "cargo.py").write_text(plugin)
    (folder / "cargo_sizes.py").write_text(f"LEFT_M = {left_m}")
    (folder / "suite.yaml").write_text(suite)
    return folder / "suite.yaml"


def regress(suite, out, *more, workers=0):
    options = ["--planner", "constant-velocity", "--no-replays", "--workers", workers]
    return ipad("regress", suite, "--out", out, *options, *more)


def trials(tmp_path, text):
    (path := tmp_path / "suite.yaml").write_text(text)
    return expand(read_suite(path), path, None, tmp_path).trials


def test_a_plugin_runs_on_workers_and_a_change_to_it_stops_a_resume(tmp_path):
    suite = write(tmp_path / "team")
    assert regress(suite, tmp_path / "a", workers=2).returncode == 0
    assert regress(suite, tmp_path / "a").returncode == 0

    write(tmp_path / "team", left_m="0.0")
    done = regress(suite, tmp_path / "a")
    assert (done.returncode, "plugin code" in done.stderr) == (2, True)
    assert regress(suite, tmp_path / "b").returncode == 1


def test_a_run_says_how_to_drive_a_plugins_route_again(tmp_path):
    regress(write(tmp_path / "team"), tmp_path / "a")
    options = json.loads((tmp_path / "a/run/manifest.json").read_text())["details"]["options"]
    again = ipad(
        "drive", tmp_path / "a/routes.xml", *options, "--workers", 0, "--out", tmp_path / "b"
    )
    assert again.returncode == 0
    scores = [
        [each["scores"] for each in json.loads(path.read_text())["_checkpoint"]["records"]]
        for path in (tmp_path / "a/results.json", tmp_path / "b/results.json")
    ]
    assert scores[0] == scores[1] != []


def test_one_suites_plugins_neither_serve_nor_clash_with_the_next(tmp_path):
    read_suite(write(tmp_path / "a"))
    read_suite(write(tmp_path / "b", plugin=PLUGIN.replace('"Cargo"', '"Crate"')))
    assert {"Cargo", "Crate"} & set(type_names()) == {"Crate"}
    read_suite(write(tmp_path / "c", suite="scenarios: [{routes: short}]"))
    assert {"Cargo", "Crate"}.isdisjoint(type_names())


def test_a_node_without_the_drivers_disk_loads_its_copies(tmp_path, monkeypatch):
    monkeypatch.setenv("IPAD_CACHE", str(tmp_path / "cache"))
    plugins = Plugins.load(["cargo.py"], write(tmp_path / "team").parent)
    copies = {source: ShippedInput.pack(source).unpack() for source in plugins.sources}
    Plugins.load()
    shutil.rmtree(tmp_path / "team")
    plugins.load_on_node(copies.__getitem__)
    assert "Cargo" in type_names()


def test_an_entry_point_needs_no_mention_in_the_suite(tmp_path, monkeypatch, request):
    site = write(tmp_path / "site").parent
    (site / "cargo-1.0.dist-info").mkdir()
    (site / "cargo-1.0.dist-info/METADATA").write_text("Name: cargo\nVersion: 1.0\n")
    (site / "cargo-1.0.dist-info/entry_points.txt").write_text("[ipad_drive.plugins]\nc = cargo\n")
    monkeypatch.syspath_prepend(site)
    installed_plugins.cache_clear()
    request.addfinalizer(installed_plugins.cache_clear)
    (tmp_path / "suite.yaml").write_text(SUITE.removeprefix("plugins: [cargo]\n"))
    assert regress(tmp_path / "suite.yaml", tmp_path / "a").returncode == 0
    assert "plugin code" in (tmp_path / "a/run/manifest.json").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"suite": SUITE.replace("[cargo]", "[kargo]")}, ":1: There is no plugin kargo"),
        ({"suite": SUITE.replace("[cargo]", "[a b]")}, ":1: 'a b' cannot be a plugin"),
        ({"suite": SUITE.replace("[cargo]", "[]")}, "needs its module in the suite's `plugins`"),
        ({"plugin": "import sys\nsys.exit(0)"}, "cargo.py:2: SystemExit"),
        ({"plugin": "def ("}, "SyntaxError"),
        ({"suite": SUITE.replace("30]", "41]")}, ":3: gap_m runs from 5 to 40 m, and cannot be 41"),
        ({"suite": SUITE.replace("sweep", "ranges").replace("9", "4")}, "and cannot be 4"),
        ({"suite": SUITE.replace("gap_m", "gap")}, "Did you mean 'gap_m'?"),
        ({"suite": SUITE.replace("gap_m: [9, 30]", "traffic: [true]")}, "both given and swept"),
        (
            {"suite": BLOCKER},
            ":1: blocker_model cannot be 'x'",
        ),
    ],
)
def test_mistakes_are_named(tmp_path, changes, message):
    done = regress(write(tmp_path, **changes), tmp_path / "out")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_a_plugin_that_python_would_not_import_is_refused(tmp_path):
    (tmp_path / "json.py").write_text(PLUGIN)
    with pytest.raises(InputError, match="another module of that name"):
        Plugins.load(["json"], tmp_path)
    assert sys.modules["json"] is json


def test_a_planner_is_not_found_unhashed_through_a_plugins_folder(tmp_path):
    planner = PlannerSpec.resolve("cargo:Mine")
    with pytest.raises(InputError, match="add it to PYTHONPATH"):
        Request("", planner, [], plugins=Plugins.load(["cargo"], write(tmp_path).parent))


def bodies_after_a_while(trial):
    episode = start_episode(load_town(trial.route.town), trial.route, seed=trial.seed)
    for _ in range(100):
        episode.step(Control(0.0, 0.4, 0.0))
    return episode.state.actors.poses.tolist()


def test_the_points_of_a_sweep_share_their_traffic(tmp_path):
    entry = "- {routes: all, types: SignalizedJunctionLeftTurn"
    found = trials(
        tmp_path,
        f"scenarios:\n{entry}, seeds: [0, 1]}}\n{entry}, sweep: {{wind_intensity: [0, 90]}}}}\n"
        f"{entry}, traffic: false}}",
    )
    plain, other_seed, calm, windy, empty = map(bodies_after_a_while, found)
    assert plain == calm == windy != other_seed
    assert len(empty) < len(plain)


def test_a_swept_route_is_still_the_one_that_old_baselines_drove(tmp_path):
    [trial] = trials(tmp_path, "scenarios: [{generate: ParkedObstacle, sweep: {distance: [35]}}]")
    assert (trial.route.id, definition(trial.route)) == (
        "ParkedObstacle.1.distance_35",
        "813c8d3b4e84",
    )


@pytest.mark.parametrize("entry", ["generate: StoppedCar", "routes: short, traffic: false"])
def test_carlas_evaluator_is_not_given_what_it_would_skip(tmp_path, entry):
    found = trials(tmp_path, f"scenarios: [{{{entry}}}]")
    request = Request("", PlannerSpec.resolve("constant-velocity"), found)
    with pytest.raises(InputError, match="only the embedded world has"):
        Emulated(Path(), 1.0).prepare(request, Execution())


def test_drive_starts_at_a_speed(tmp_path):
    options = ["--planner", "constant-velocity", "--workers", 0, "--no-replays"]
    routes = ["all", "--routes-subset", "ControlLoss.1"]
    ipad("drive", *routes, *options, "--start-speed", 8, "--out", tmp_path)
    [record] = json.loads((tmp_path / "results.json").read_text())["_checkpoint"]["records"]
    assert record["scores"]["score_route"] > 10


def test_the_manuals_first_scenario_does_what_it_says(tmp_path):
    page, suite = "docs/own-scenarios.md", tmp_path / "cargo.yaml"
    save_modules(page, tmp_path)
    suite.write_text(blocks(page, "yaml")[0])
    assert regress(suite, tmp_path / "out", "--planner", "expert").returncode == 1
    records = json.loads((tmp_path / "out/results.json").read_text())["_checkpoint"]["records"]
    hit = [each["route_id"] for each in records if each["infractions"]["collisions_layout"]]
    assert (len(records), hit) == (2, ["RouteScenario_LostCargo.1.gap_m_8.traffic_false_rep0"])
