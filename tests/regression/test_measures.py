"""Each drive's measures, the expectations on them, and a team's own example."""

import json
import shutil
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from ipad_eval.cli.app import app
from ipad_eval.results.baselines import Result, ResultSet
from ipad_eval.results.comparison import Demands, GateStatus, compare
from ipad_eval.results.expectations import Expectation
from ipad_eval.results.reading import read_results
from ipad_sim import Control, InputError
from ipad_sim.core.geometry import to_world
from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.episode import measures
from ipad_sim.episode.measures import DriveLog, take_measures
from ipad_sim.episode.meter import Meter, _nearest
from ipad_sim.maps import find_routes, load_town, read_routes
from ipad_sim.plugins import Registry
from ipad_sim.scenarios import CAR, expectation, measure, start_episode

EXAMPLE = Path(__file__).parents[2] / "examples" / "team"
NOSE_M = LINCOLN_MKZ.rear_axle_to_centre_m + LINCOLN_MKZ.length_m / 2
BESIDE_M = LINCOLN_MKZ.width_m / 2 + 1


@pytest.mark.parametrize(
    ("speed", "yaw_rate", "pose", "velocity", "z", "gap", "time"),
    [
        (10, 0, (NOSE_M + 32, 0, 0), (0, 0), 0, 30, 3),
        (10, 0, (NOSE_M + 22, 0, 0), (6, 0), 0, 20, 5),
        (10, 0, (NOSE_M + 22, 0, 0), (10, 0), 0, 20, 10),
        (10, 0, (NOSE_M + 42, 0, np.pi), (-10, 0), 0, 40, 2),
        (10, 0, (NOSE_M + 42, BESIDE_M + 0.3, np.pi), (-10, 0), 0, np.hypot(40, 0.3), 10),
        (10, 0, (NOSE_M + 21, -10, np.pi / 2), (0, 5), 0, np.hypot(20, 9 - BESIDE_M), 2),
        (10, 0.3, (NOSE_M + 32, 0, 0), (0, 0), 0, 30, 10),
        (5, 0, (NOSE_M - LINCOLN_MKZ.length_m - 7, 0, 0), (10, 0), 0, 5, 10),
        (0, 0, (NOSE_M + 12, 0, np.pi), (-5, 0), 0, 10, 10),
        (10, 0, (NOSE_M + 7, 0, 0), (0, 0), 8, 50, 10),
    ],
    ids=[
        "standing",
        "slower",
        "as fast",
        "head-on",
        "oncoming",
        "crossing",
        "turning away",
        "from behind",
        "at rest",
        "on a bridge",
    ],
)
def test_gap_and_time_to_collision_by_hand(speed, yaw_rate, pose, velocity, z, gap, time):
    ego = (0.0, 0.0, 0.0, 0.0, float(speed), float(yaw_rate))
    other = (np.array([each], float) for each in (pose, z, (4, 2, 1.5), velocity, 0))
    assert _nearest(ego, *other) == pytest.approx((gap, time), abs=0.01)


def log_of(speeds_mps, **changes):
    count = len(speeds_mps)
    far = np.full(count, 9.0)
    times_s, poses, controls = (
        0.05 * np.arange(count),
        np.zeros((count, 3)),
        np.zeros((count - 1, 3)),
    )
    log = DriveLog(times_s, poses, np.array(speeds_mps), far + 3, 0 * far, far, far + 0, controls)
    return replace(log, **changes)


def test_braking_jerk_speeding_and_time_by_hand():
    # A second at 14 m/s, then braking that grows by 8 m/s³ to 4 m/s², and holds to a stop.
    braking = np.clip(8 * 0.05 * (np.arange(120) - 20), 0, 4)
    found = take_measures(log_of(np.maximum(14 - 0.05 * np.cumsum(braking), 0)))
    assert found == {
        "time to collision": 9,
        "gap": 9,
        "braking": 4,
        "jerk": 8,
        "speeding": 2,
        "time taken": 5.95,
    }


@pytest.mark.parametrize("period", [1, 2, 4])
def test_pedals_that_flip_with_every_plan_show_as_jerk(period):
    accelerations = np.where(np.arange(80) // period % 2, 1.0, -1.0)
    assert take_measures(log_of(10 + 0.05 * np.cumsum(accelerations)))["jerk"] == 8


def test_a_crash_leaves_no_gap_and_is_not_taken_for_braking():
    (route,) = [r for r in read_routes(find_routes("all")) if r.id.startswith("ControlLoss")]
    episode = start_episode(
        load_town(route.town), replace(route, scenarios=()), background_traffic=False
    )
    ego = episode.state.ego
    place = to_world(np.array([NOSE_M + 6 + CAR.size_m[0] / 2, 0, 0]), ego.pose)
    episode.simulation.spawn(CAR, place, ego.elevation_m)
    meter = Meter(episode)
    for control in islice(iter(lambda: Control(0, 1, 0), None), 50):
        episode.step(control)
        meter.add(control)
    log = meter.log()
    assert (log.gaps_m[1], log.offsets_m[1]) == pytest.approx((6, 0), abs=0.05)
    found = take_measures(log)
    assert (found["gap"], found["time to collision"], found["braking"]) == (0, 0, 0)


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(measures, "_registered", Registry())


def test_a_plugins_check_and_measure_can_be_expected(registry):
    expectation("never reverses")(lambda log: (log.speeds_mps >= 0).all())
    measure("top speed", "m/s")(lambda log: log.speeds_mps.max())
    for speeds, is_met in (([0, 3.0], True), ([-1, 5.0], False)):
        result = Result(scenario="a", score=100, measures=take_measures(log_of(speeds)))
        for words in ("Never  reverses", "top speed at most 4"):
            assert Expectation.parse(words).is_met(result) is is_met


@pytest.mark.parametrize(
    ("register", "function", "cause"),
    [
        (measure, lambda log: np.nan, "finite number"),
        (measure, lambda log: 1 / 0, "ZeroDivisionError"),
        (measure, lambda log: log.speeds_mps.fill(0), "read-only"),
        (expectation, lambda log: None, "True or False"),
    ],
)
def test_a_faulty_criterion_gives_no_result(registry, register, function, cause):
    register("mine")(function)
    with pytest.raises(InputError, match=cause):
        take_measures(log_of([1.0, 1.0]))


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("time to colision at least 1.5", "'time to collision at least NUMBER'"),
        ("jerk", "unknown expectation"),
        ("score at most 3", "unknown expectation"),
        ("gap falls by at most -1", "cannot be negative"),
    ],
)
def test_other_words_are_refused(words, hint):
    with pytest.raises(ValueError, match=hint):
        Expectation.parse(words)


def judged(words, before, after):
    sides = [
        ResultSet(
            metric="m",
            simulator="embedded",
            repeatable=True,
            results=(Result(scenario="a", score=100, measures=values),),
        )
        for values in (before, after)
    ]
    return compare(*sides, demands=Demands({"a": [Expectation.parse(words)]})).status


@pytest.mark.parametrize(
    ("words", "before", "after", "fails"),
    [
        ("gap at least 2", 5, 2, False),
        ("gap at least 2", 2.1, 1.99, True),
        ("gap at least 2", 1.5, 1.4, False),
        ("gap at least 2", 1.5, 0.5, True),
        ("gap falls by at most 0.5", 5, 4.5, False),
        ("gap falls by at most 0.5", 5, 4.4, True),
        ("gap falls by at most 0.5", 5, 9, False),
        ("jerk rises by at most 2", 4, 12, True),
        ("jerk rises by at most 2", 12, 4, False),
        ("jerk at most 10", 4, 12, True),
    ],
)
def test_the_gate_judges_bounds_and_margins(words, before, after, fails):
    name = words.split()[0]
    status = judged(words, {name: before}, {name: after})
    assert status is (GateStatus.FAILED if fails else GateStatus.PASSED)


@pytest.mark.parametrize("words", ["gap at least 2", "gap falls by at most 1"])
def test_a_baseline_without_the_measure_excuses_nothing(words):
    with pytest.raises(InputError, match="baseline has no 'gap'"):
        judged(words, {}, {"gap": 0.1})


def test_in_the_teams_example_late_braking_fails_and_a_harmless_change_passes(ipad, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "team", ignore=shutil.ignore_patterns("__*"))
    assert sum(len(path.read_text().splitlines()) for path in folder.iterdir()) < 150

    def gate(out, *options, workers=0):
        words = ["--planner", "planner:Brakes", "--baseline", "b.json", "--no-replays"]
        return ipad(
            "regress",
            "suite.yaml",
            *words,
            "--workers",
            workers,
            "--out",
            out,
            *options,
            cwd=folder,
        )

    assert gate("main", "--update-baseline").returncode == 0
    assert gate("harmless", "--planner-arg", "steering_gain=0.25").returncode == 0
    late = gate("late", "--planner-arg", "delay_s=0.3", workers=2)
    assert late.returncode == 1
    assert "time to collision falls by at most 0.15" in (folder / "late/summary.md").read_text()
    for path in ("late", "late/results.json"):
        found = read_results(folder / path)
        assert found.given == ("objects", "route")
        assert {(each.score, "lane offset" in each.measures) for each in found.results} == {
            (100, True)
        }

    # Neither command has the plugin at hand.
    runner = CliRunner()
    assert runner.invoke(app, ["report", str(folder / "late")]).exit_code == 0
    compared = runner.invoke(
        app, ["compare", str(folder / "b.json"), str(folder / "late"), "--json"]
    )
    assert json.loads(compared.stdout)["measures"]["time to collision"]["largest_change"] < -0.3
