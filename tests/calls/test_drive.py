"""`ipad_eval.drive`, `compare` and `load_run`, with planners named and given as objects."""

import json
import os
import random
import shutil
import subprocess
import sys
import types
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

import ipad_eval
from examples.cruise import Cruise
from ipad_sim import InputError
from ipad_sim.drivers.simple import RouteFollower
from ipad_sim.episode.measures import BUNDLED
from ipad_sim.plugins import unload_plugin
from tests.manual.pages import ROOT, blocks
from tests.runner.commands import ipad

ROAD, WALKER = "ControlLoss.1", "DynamicObjectCrossing.1"


class Counting(Cruise):
    """Remembers its drives, as many planners do."""

    replan_period_s = 0.5

    def __init__(self, stop_at=None):
        super().__init__(speed_mps=14)
        self.resets, self.stop_at = 0, stop_at

    def reset(self, seed):
        self.resets += 1
        if self.resets == self.stop_at:
            raise KeyboardInterrupt


class FailsLater(Counting):
    def plan(self, observation):
        return super().plan(observation) if self.resets < 3 else 1 / 0


class ReadsTheEnvironment(Counting):
    def plan(self, observation):
        self.distances_m = int(os.getenv("SPEED")) * 0.5 * np.arange(1, 9)
        return super().plan(observation)


def drive(planner, out, routes=ROAD, **options):
    options = {"workers": 0, "replays": False, **options}
    return ipad_eval.drive("all", routes_subset=routes, planner=planner, out=out, **options)


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    speed = {"speed_mps": np.int64(14)}
    out = tmp_path_factory.mktemp("named")
    return drive("examples.cruise:Cruise", out, [ROAD, WALKER], planner_args=speed)


def test_importing_the_package_loads_nothing_heavy():
    check = "import sys, ipad_eval; assert not {'numpy', 'pydantic', 'typer'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_rows_are_the_result_files_figures_and_go_into_pandas(named):
    document = json.loads((named.folder / "results.json").read_text())
    scores = [record["scores"]["score_composed"] for record in document["_checkpoint"]["records"]]
    table = pd.DataFrame(named.rows)
    assert table["score"].tolist() == scores
    assert named.complete and named.score == pytest.approx(table["score"].mean())
    assert named.totals["pass_rate"] == table["passed"].mean()
    assert table["passed"].tolist() == [score == 100 for score in scores]
    [hit] = table[table["id"] == WALKER].to_dict("records")
    assert "pedestrian collision" in hit["faults"] and hit["gap"] == 0
    assert "Hit a pedestrian" in hit["cause"] and hit["cause"] in str(named)
    assert json.loads(json.dumps(named.rows, allow_nan=False)) == named.rows
    assert ipad_eval.load_run(named.folder).rows == named.rows


def test_the_command_resumes_the_calls_run_and_prints_the_same(named):
    planner = ["--planner", "examples.cruise:Cruise", "--planner-arg", "speed_mps=14"]
    routes = ["all", "--routes-subset", f"{ROAD},{WALKER}", "--no-replays"]
    done = ipad("drive", *routes, *planner, "--workers", 0, "--out", named.folder)
    assert (done.returncode, done.stdout) == (0, f"{named}\n")
    assert "2 of 2 are done" in done.stderr


def test_an_object_drives_as_its_name_does_and_is_left_as_it_was(named, tmp_path):
    planner = Cruise(14)
    random.seed(3), np.random.seed(3)  # noqa: NPY002
    run = drive(planner, tmp_path, [ROAD, WALKER], workers=None)
    assert random.random() == random.Random(3).random()
    assert np.random.rand() == np.random.RandomState(3).rand()  # noqa: NPY002
    assert list(vars(planner)) == ["distances_m"]
    assert run.rows == named.rows
    assert ipad_eval.compare(named, run)
    has_command = ["--routes-subset" in each.report.read_text() for each in (named, run)]
    assert has_command == [True, False]  # None could drive this object.


def test_changed_weights_are_another_planner(tmp_path):
    planner = Counting()
    first = drive(planner, tmp_path / "a")
    assert drive(Counting(), tmp_path / "a").rows == first.rows
    planner.distances_m[-1] += 1e-9
    with pytest.raises(InputError, match="another planner's: this object differs in its weights"):
        drive(planner, tmp_path / "a")
    planner.distances_m *= -1
    found = ipad_eval.compare(first, drive(planner, tmp_path / "b"))
    assert (found.status, bool(found)) == ("failed", False)  # Not put down to one planner's noise.
    [row] = found.rows
    assert row["verdict"] == "regressed"
    assert ipad_eval.load_run(tmp_path / "b").rows[0]["cause"].rstrip(".") in row["cause"]
    assert row["difference"] == found.totals["difference"] == row["score"] - first.score < 0

    shutil.rmtree(tmp_path / "a")
    shutil.copytree(tmp_path / "b", tmp_path / "a")
    with pytest.raises(InputError, match="now holds another run"):
        ipad_eval.compare(first, tmp_path / "b")


def test_an_interrupted_run_has_no_total_and_resumes_with_the_same_object(tmp_path):
    planner = Counting(stop_at=3)  # Each route's start is driven twice.
    with pytest.raises(KeyboardInterrupt):
        drive(planner, tmp_path, [ROAD, WALKER])
    stopped = ipad_eval.load_run(tmp_path)
    assert (stopped.complete, stopped.score) == (False, None)
    assert drive(planner, tmp_path, [ROAD, WALKER]).complete


def test_a_change_outside_the_object_is_caught_by_its_plans(tmp_path, monkeypatch):
    monkeypatch.setenv("SPEED", "14")
    drive(ReadsTheEnvironment(), tmp_path)
    monkeypatch.setenv("SPEED", "15")
    with pytest.raises(InputError, match=f"plans differently on {ROAD}"):
        drive(ReadsTheEnvironment(), tmp_path)


def test_an_object_that_cannot_be_seen_into_runs_and_never_resumes(tmp_path):
    planner = Counting()
    planner.session = (each for each in ())
    assert drive(planner, tmp_path).complete
    with pytest.raises(InputError, match=r"holds a builtins\.generator"):
        drive(planner, tmp_path)


def test_a_baseline_is_the_same_planner_after_a_drive(tmp_path):
    planner = RouteFollower()
    runs = [drive(planner, tmp_path / name) for name in "ab"]
    assert drive(RouteFollower(), tmp_path / "a").rows == runs[0].rows == runs[1].rows


SCENARIO_CELL = """
from ipad_sim.scenarios import OnRoad, box, forever, scenario

@scenario("Crate", where=OnRoad(60))
def crate(stage):
    stage.put_ahead(box(1, 1, 1), GAP_M)
    yield from forever()
"""


def test_a_scenario_that_a_notebook_changed_does_not_resume(tmp_path, request):
    request.addfinalizer(partial(unload_plugin, "notebook"))
    cells = {"__name__": "notebook", "GAP_M": 30}
    exec(SCENARIO_CELL, cells)
    with pytest.raises(KeyboardInterrupt):
        drive(Counting(stop_at=3), tmp_path, [ROAD, WALKER])
    exec(SCENARIO_CELL, cells)
    with pytest.raises(KeyboardInterrupt):  # It has got as far as driving.
        drive(Counting(stop_at=3), tmp_path, [ROAD, WALKER])
    cells["GAP_M"] = 20
    with pytest.raises(InputError, match="differs in: the code of 'Crate'"):
        drive(Counting(stop_at=3), tmp_path, [ROAD, WALKER])


def test_broken_work_has_no_score_anywhere(named, tmp_path):
    run = drive(FailsLater(), tmp_path, [ROAD, WALKER])
    assert not run.complete and set(run.totals.values()) == {None}
    assert str(run).splitlines()[2].startswith("INCOMPLETE")
    with pytest.warns(RuntimeWarning, match="1 of 2 rows .*ZeroDivisionError") as caught:
        [broken] = [row for row in run.rows if row["problem"]]
    assert caught[0].filename == __file__
    assert broken.keys() == named.rows[0].keys()
    assert (broken["score"], broken["passed"], broken["outcome"]) == (None, False, "no result")
    assert not any(isinstance(value, float) for value in broken.values())

    found = ipad_eval.compare(named, run)
    assert (found.status, bool(found), set(found.totals.values())) == ("incomplete", False, {None})
    with pytest.warns(RuntimeWarning):
        assert [row["score"] for row in found.rows if row["id"] == broken["id"]] == [None]


def test_a_name_means_the_file_and_not_what_was_imported_earlier(tmp_path, monkeypatch):
    source = "from examples.cruise import Cruise\nclass Mine(Cruise):\n    replan_period_s = {}\n"
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_planner.py").write_text(source.format(0.5))
    module = import_module("edited_planner")
    (tmp_path / "edited_planner.py").write_text(source.format(0.033))
    with pytest.raises(InputError, match=r"0\.033"):
        drive("edited_planner:Mine", tmp_path / "out")
    assert sys.modules.pop("edited_planner") is module

    monkeypatch.setitem(sys.modules, "__main__", types.SimpleNamespace(Mine=Counting))
    with pytest.raises(InputError, match="Give the planner object itself"):
        drive("__main__:Mine", tmp_path / "out")


@pytest.mark.parametrize(
    ("planner", "options", "message"),
    [
        (Counting(), {"workers": 2}, "with workers=0"),
        (Counting(), {"backend": "carla"}, "takes no object"),
        (Counting(), {"planner_args": {"speed": 3}}, "An object is made already"),
        (Counting, {}, r"Give an object of it: Counting\(\)"),
        (print, {}, "subclass of ipad_sim.Planner"),
        ("exprt", {}, "no planner 'exprt'"),
        ("expert", {"seed": -1}, "seed=-1: "),
        ("expert", {"workers": "many"}, "workers='many': "),
        ("expert", {"backend": "Carla"}, "'embedded', 'emulated' or 'carla'"),
        ("expert", {"routes": []}, "routes_subset is empty"),
        ("expert", {"towns": 3}, "towns=3: it must be a name or a path"),
        ("expert", {"per_gpu": 0}, "per_gpu=0: "),
        ("expert", {"gpus": 1}, "needs --backend carla"),
        ("examples.cruise:Cruise", {"planner_args": {"speed_mps": print}}, "give the object"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(planner, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        drive(planner, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_misspelt_parameter_and_a_folder_without_a_run_are_named(tmp_path, monkeypatch):
    with pytest.raises(TypeError, match="no parameter 'wokers'"):
        drive("expert", tmp_path, wokers=1)
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(InputError, match=f"{tmp_path}/a: holds no run"):
        ipad_eval.load_run("~/a")


@pytest.mark.filterwarnings("ignore:1 of 4 rows")
@pytest.mark.parametrize(
    ("name", "lost"), [("drive_run_v1", []), ("regress_run_v1", []), ("score_run_v1", ["lost"])]
)
def test_a_run_of_the_first_release_opens_and_is_not_written_to(name, lost, tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats" / name, tmp_path / name)
    files = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    run = ipad_eval.load_run(folder)
    assert [row["id"] for row in run.rows if row["score"] is None] == lost
    assert run.score == (None if lost else pytest.approx(pd.DataFrame(run.rows)["score"].mean()))
    assert run.rows[0]["id"] in str(run) or run.rows[0]["passed"]
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == files


def test_the_pages_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ipad_eval, "drive", partial(ipad_eval.drive, replays=False), raising=False)
    [example], made = blocks("docs/python.md", "python"), {"__name__": "__main__"}
    exec(example, made)
    assert made["slow"].complete and made["change"].status == "failed"
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    keys = {*made["table"], *made["change"].rows[0], *made["fast"].totals, *made["change"].totals}
    measures = {name.replace(" ", "_") for name in BUNDLED}
    assert [key for key in keys - measures if f"`{key}`" not in page] == []
