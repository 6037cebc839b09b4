"""`ipad drive` in the embedded world."""

import json
from dataclasses import replace

import av
import pytest

from ipad_eval.jobs.rebuild import rebuild_report
from ipad_eval.results.official_records import read_records
from ipad_eval.results.traces import FIELDS, first_difference, trace_file
from ipad_sim.maps import read_routes, write_routes
from tests.runner.commands import ipad

WALKER = "DynamicObjectCrossing.1"


@pytest.fixture(scope="module")
def walker():
    [route] = read_routes("all", subset=WALKER)
    return route


def drive(routes, out, planner, *options):
    planner = planner if planner.islower() else f"hasty_planners:{planner}"
    return ipad("drive", routes, "--out", out, "--planner", planner, "--workers", 0, *options)


def stamp(out):
    return json.loads((out / "results.json").read_text())["ipad_drive"]


def seconds(video):
    with av.open(video) as container:
        return container.duration / av.time_base


def test_a_failure_is_scored_explained_and_filmed(tmp_path):
    done = drive("all", tmp_path, "Seeing", "--routes-subset", WALKER)
    [record], [row] = read_records(tmp_path / "results.json"), rebuild_report(tmp_path).rows
    assert done.returncode == 0
    assert f"Driving score (embedded): {record.scores.score_composed:.2f}" in done.stdout
    assert "trained on real images and is given rendered ones" in done.stdout
    assert (record.simulator, record.success, record.hazard_missed) == ("embedded", False, False)
    assert stamp(tmp_path)["repeatable"]
    assert row.incidents[0].time_s == record.events[0].time_s
    assert row.incidents[0].actor.endswith(f" {record.events[0].actor_id}")
    assert 1 < seconds(tmp_path / row.replay["video"]["url"]) < record.measures.duration_s

    assert drive("all", tmp_path, "Seeing", "--routes-subset", WALKER, "--video").returncode == 0
    whole = seconds(tmp_path / f"videos/{WALKER}.mp4")
    assert whole == pytest.approx(record.measures.duration_s, abs=0.5)

    for change, name in (("--seed=1", "seed"), ("--blank-cameras", "--blank-cameras")):
        done = drive("all", tmp_path, "Seeing", "--routes-subset", WALKER, change)
        assert done.returncode == 2
        assert f"differs in: {name}." in done.stderr


@pytest.mark.parametrize("planner", ["Noisy", "Unpunctual"])
def test_noise_is_noticed_and_replays_can_be_turned_off(tmp_path, planner):
    drive("all", tmp_path, planner, "--routes-subset", WALKER, "--no-replays")
    assert stamp(tmp_path)["repeatable"] is False
    assert not list(tmp_path.rglob("*.mp4"))


def test_invalid_routes_stay_in_the_total_and_the_others_run(tmp_path, walker):
    misspelt = replace(walker.scenarios[0], type="DynamicObjectCrosing")
    routes = [
        replace(walker, id="misspelt", scenarios=(misspelt,)),
        replace(walker, id="lost", keypoints=walker.keypoints + 1e5),
        walker,
    ]
    write_routes(tmp_path / "routes.xml", routes)
    done = drive(tmp_path / "routes.xml", tmp_path / "out", "Hasty", "--no-replays")
    records = read_records(tmp_path / "out/results.json")
    assert done.returncode == 3
    assert [record.valid for record in records] == [False, False, True]
    assert "DynamicObjectCrossing" in records[0].invalid_reason
    assert f"(embedded): {records[2].scores.score_composed / 3:.2f}" in done.stdout


@pytest.mark.parametrize(
    ("planner", "cause"), [("Hanging", "The planner hung"), ("Careless", "must return a Plan")]
)
def test_a_broken_planner_gets_a_record(tmp_path, planner, cause):
    done = drive("all", tmp_path, planner, "--routes-subset", WALKER, "--planner-timeout", 0.2)
    [record] = read_records(tmp_path / "results.json")
    assert (done.returncode, record.status) == (3, "Failed - Agent crashed")
    assert cause in record.invalid_reason
    assert WALKER in done.stderr


@pytest.mark.parametrize(
    ("town", "planner", "message"),
    [
        ("Atlantis", "expert", "Atlantis.xodr"),
        ("Millbrook", "exprt", "no planner 'exprt'"),
        ("Millbrook", "Absent", "nothing called Absent"),
        ("Millbrook", "lost.safetensors", "lost.safetensors"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(tmp_path, walker, town, planner, message):
    write_routes(tmp_path / "routes.xml", [replace(walker, town=town)])
    done = drive(tmp_path / "routes.xml", tmp_path / "out", planner)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_the_first_differing_step_and_field_are_named(tmp_path):
    rows = [",".join([str(step), *"0" * len(FIELDS)]) for step in range(4)]
    traces = {"a": rows, "b": [*rows[:2], "2,0,0,0,5,0,0,1,0,0"], "short": rows[:3]}
    for name, lines in traces.items():
        (tmp_path / name).write_bytes(trace_file(lines))
    a, b, short = (tmp_path / name for name in traces)
    assert first_difference(a, a) == ""
    assert (
        first_difference(a, b)
        == "The drives first differ at step 2 (2 s): speed_mps was 0 and is 5."
    )
    assert "took 4 steps and takes 3" in first_difference(a, short)
