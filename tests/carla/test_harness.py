"""The real agent's file and a real server, driving the embedded world in CARLA's conventions."""

import gzip
import json
import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from ipad_eval.results.smoothness import metric_file
from ipad_sim.core.geometry import to_local
from ipad_sim.core.planning import Command
from ipad_sim.drivers.loop import Observer, drive
from ipad_sim.maps import Route, find_town, load_town, plan_route
from ipad_sim.scenarios import start_episode
from ipad_sim.scenarios.generator import generate_routes
from tests.carla.planners import Sighted
from tests.carla.serving import served

pytest.importorskip("carla")
from tests.carla.harness import NAN_FRAMES, VERSIONS, evaluator, gnss_of

NAN_COMPASS = "The compass was not a number, so the gyroscope gave the heading"

ASK_CARLA = """
import sys, json, carla, importlib.metadata
town = carla.Map("town", sys.stdin.read())
fixes = [town.transform_to_geolocation(carla.Location(x, y, 0)) for x, y in json.loads(sys.argv[1])]
print(json.dumps([importlib.metadata.version("carla"), [(f.latitude, f.longitude) for f in fixes]]))
"""


@pytest.fixture(scope="module")
def town():
    town = load_town("Millbrook")
    assert all(town.geo_origin_deg)
    return town


@pytest.fixture(scope="module")
def turns(town):
    """A left turn and a right one, in daylight, with nothing but the road."""
    routes = generate_routes(town, ["VanillaNonSignalizedTurn"], 12, seed=0)
    routes = [replace(route, scenarios=(), weathers=Route.weathers) for route in routes]
    return {
        turn: next(route for route in routes if turn in plan_route(town, route).commands)
        for turn in (Command.LEFT, Command.RIGHT)
    }


def check_routes(town, turns, folder, **leaderboard):
    """Drive each turn and version through one evaluator, and hold each to direct driving."""
    directs = {
        turn: start_episode(town, route, background_traffic=False) for turn, route in turns.items()
    }
    for direct in directs.values():
        for _ in drive(direct, Sighted()):
            pass
    arguments = ["--planner", "tests.carla.planners:Sighted", "--planner-arg", f"diary={folder}"]
    plans = 0
    with served(*arguments) as address, evaluator(address, folder, **leaderboard) as evaluating:
        for number, (turn, version) in enumerate(product(turns, VERSIONS)):
            direct, world = (
                directs[turn],
                start_episode(town, turns[turn], background_traffic=False),
            )
            observer, egos, truths = Observer(world, Sighted.cameras), [], []
            save_name = f"RouteScenario_{number}_rep0_Millbrook_12_25_13_00_00"
            for _ in evaluating.drive(world, version, save_name, NAN_FRAMES):
                egos.append(world.state.ego)
                truths.append(observer.observe())

            record, expected = world.record(), direct.record()
            assert record.scores.score_route == expected.scores.score_route == 100
            assert abs(record.scores.score_composed - expected.scores.score_composed) <= 5
            assert abs(world.time_s - direct.time_s) <= 0.5

            ticks = range(0, len(truths), 4)
            seen = [dict(np.load(folder / f"{plans + count}.npz")) for count in range(len(ticks))]
            plans += len(ticks)
            check_observations(seen, ticks, truths, egos, turn)
            check_saved_files(folder / save_name, egos)
    return evaluating.modules


def check_observations(seen, ticks, truths, egos, turn):
    """The planner must have been given what the embedded world would have given it."""
    assert turn in [each["command"] for each in seen]
    early_or_late = 0
    for tick, observation in zip(ticks, seen, strict=True):
        truth, earlier = truths[tick], max(tick - 5, 0)
        images = {**truth.images, "earlier": truths[earlier].images["front"]}
        for name, image in images.items():
            assert np.abs(observation[name].astype(int) - image).mean() < 0.1
        assert observation["time_s"] == truth.time_s
        assert observation["velocity_mps"] == pytest.approx(truth.velocity_mps)
        assert observation["acceleration_mps2"] == pytest.approx(truth.acceleration_mps2, abs=0.01)
        earlier_pose = to_local(egos[earlier].pose, egos[tick].pose)
        assert observation["earlier_pose"] == pytest.approx(earlier_pose, abs=0.06)
        miss_m = np.hypot(*(observation["target_point_m"] - truth.target_point_m))
        # Fixes are averaged over the first second. Noise may move a switch of target by a plan.
        if miss_m > (0.4 if tick >= 20 else 1.5) or observation["command"] != truth.command:
            early_or_late += 1
    assert early_or_late <= 1


def check_saved_files(folder, egos):
    assert json.loads((folder / "ipad_fallbacks.json").read_text()) == {
        NAN_COMPASS: len(NAN_FRAMES)
    }
    written = json.loads((folder / "metric_info.json").read_text())
    expected = json.loads(metric_file(egos))
    assert list(written) == list(expected)
    for tick, vectors in expected.items():
        for name, vector in vectors.items():
            assert written[tick][name] == pytest.approx(vector, abs=1e-3)


def test_both_turns_under_both_gnss_conventions_match_direct_driving(town, turns, tmp_path):
    modules = check_routes(town, turns, tmp_path)
    assert {"carla", "numpy"} < set(modules)
    assert not {"ipad_sim", "ipad_agent", "cv2", "torch", "pydantic"} & set(modules)


def test_the_same_holds_on_the_unmodified_leaderboard(oracle, town, turns, tmp_path):
    leaderboard = {"checkout": oracle("bench2drive"), "python": oracle("evaluator-python")}
    assert "srunner" in check_routes(town, turns, tmp_path, **leaderboard)


@pytest.mark.parametrize("whose", ["ours", "the evaluator's"])
def test_the_harness_makes_gnss_as_the_real_client_does(oracle, town, whose):
    python = sys.executable if whose == "ours" else oracle("evaluator-python")
    points = [(0, 0), (100, 200), (5000, -4000), (-6000, 7000)]
    opendrive = gzip.decompress(find_town(town.name).read_bytes())
    printed = subprocess.check_output(
        [python, "-c", ASK_CARLA, json.dumps(points)], input=opendrive
    )
    version, fixes = json.loads(printed.splitlines()[-1])
    gnss = gnss_of(version, town.geo_origin_deg)
    assert np.array([gnss(*point) for point in points]) == pytest.approx(np.array(fixes), abs=1e-7)
