"""`ipad_eval.score`."""

from functools import partial
from importlib import import_module

import pandas as pd
import pytest

import ipad_eval
from ipad_sim import InputError
from tests.navsim.navsim_data import SPLIT


@pytest.fixture
def call(root, tmp_path):
    out = tmp_path / "out"
    return partial(ipad_eval.score, SPLIT, data=root, out=out, workers=0, pictures=False)


@pytest.fixture
def straight(given):
    given.clear()
    return import_module("navsim_planners").Straight


@pytest.mark.parametrize("metric", ["pdms", "epdms"])
def test_an_objects_rows_are_those_of_the_commands_file(call, score, straight, tmp_path, metric):
    assert score("--planner", "navsim_planners:Straight", "--metric", metric)[0] == 0
    file = tmp_path / "out" / "scores.csv"
    run = call(planner=straight(), out=tmp_path / "call", metric=metric, check_against=file)
    official = pd.read_csv(file, index_col="token").iloc[:, 2:]
    table = pd.DataFrame(run.rows).set_index("id")[official.columns].astype(float)
    pd.testing.assert_frame_equal(table, official[:-1], check_names=False)
    assert run.score == pytest.approx(official["score"].iloc[-1])
    assert run.disagreements == {}
    assert ipad_eval.load_run(run.folder).rows == run.rows
    assert ipad_eval.compare(file, run).passed


def test_a_changed_object_is_refused(call, straight, tmp_path):
    planner = straight()
    first = call(planner=planner)
    assert call(planner=planner).rows == first.rows
    planner._sideways_mps = 8.0
    with pytest.raises(InputError, match="another planner"):
        call(planner=planner)
    table = pd.DataFrame(first.rows)
    second = call(planner=planner, out=tmp_path / "b", tokens=table["id"][1:])
    assert [row["id"] for row in second.rows] == table["id"][1:].tolist()


def test_a_row_says_what_went_wrong(golden, tmp_path):
    scene = {"data": golden, "tokens": "960a45b97bb97971", "pictures": False, "workers": 0}
    run = ipad_eval.score("golden", planner="constant-velocity", out=tmp_path, **scene)
    [row] = run.rows
    assert "Hit a barrier at " in row["cause"] and "at-fault collision" in row["faults"]
    assert (row["passed"], row["no_at_fault_collisions"]) == (False, 0.5)


def test_a_scene_without_a_result_has_no_figures(call, straight):
    run = call(planner=straight(poses=4))
    assert not run.complete and set(run.totals.values()) == {None}
    with pytest.warns(RuntimeWarning, match="3 of 3 rows"):
        assert {(row["score"], row["ego_progress"]) for row in run.rows} == {(None, None)}
