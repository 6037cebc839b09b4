"""Planners that declare lidars, radars and depth cameras."""

import math
from itertools import islice

import numpy as np
import pytest

from ipad_agent.server.carla_sensors import sensors_for
from ipad_sim import Camera, InputError, Lidar, Plan, Planner, Radar
from ipad_sim.core.geometry import to_local, to_world
from ipad_sim.core.planning import check_declarations
from ipad_sim.drivers.loop import drive
from ipad_sim.world.actors import Body
from ipad_sim.world.state import ActorKind
from tests.manual.pages import blocks
from tests.runner.commands import ipad
from tests.world.driving import STREET, make_episode

PLANNER = "test_range_sensors:Sensing"


class Sensing(Planner):
    lidars = (Lidar("roof", (1.4, 0, 2), rows=16),)
    radars = (Radar("nose", (3.8, 0, 0.8)),)
    depth_cameras = (
        Camera.mounted("front", width=32, height=16, fov_rad=math.pi / 2, position_m=(2, 0, 1)),
    )
    history_s = (0.5,)

    def plan(self, observation):
        return Plan(np.outer(np.arange(1, 9), [2.0, 0, 0]))


def before_a_wall(distance_m):
    episode = make_episode(STREET)
    ego = episode.state.ego
    pose = to_world(np.array([distance_m + 0.5, 0, 0]), ego.pose)
    episode.simulation.place(Body(ActorKind.PROP, (1, 3, 3), (9, 9, 9)), pose, ego.elevation_m)
    return episode, to_world(np.array([-0.5, 0]), pose)


def test_each_sensor_finds_a_wall_where_it_is_now_and_where_it_was():
    episode, face = before_a_wall(26)
    *_, step = (step for step in islice(drive(episode, Sensing()), 81) if step.replanned)
    now, ahead_m = step.observation, to_local(face, step.state.ego.pose)[0]
    [earlier] = now.history
    assert earlier.pose[0] < -1
    for seen, expected_m in ((now, ahead_m), (earlier, ahead_m - earlier.pose[0])):
        for points in (seen.lidar_points["roof"], seen.radar_points["nose"]):
            on_wall = points[(points[:, 0] > 4) & (abs(points[:, 1]) < 1) & (points[:, 2] > 0.5)]
            assert np.median(on_wall[:, 0]) == pytest.approx(expected_m, abs=0.05)
        assert np.median(on_wall[:, 3]) == pytest.approx(-seen.velocity_mps[0], abs=0.05)
        assert seen.depths_m["front"][7, 16] == pytest.approx(expected_m - 2, abs=0.05)


def test_the_manuals_planner_stops_for_a_wall():
    [source] = (text for text in blocks("docs/sensors.md", "python") if "class Wary" in text)
    exec(source, names := {})
    episode, face = before_a_wall(30)
    *_, step = islice(drive(episode, names["Wary"]()), 200)
    assert step.state.ego.speed_mps < 0.1
    assert 5 < to_local(face, step.state.ego.pose)[0] < 15


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("lidars", Sensing.lidars[0], "lidars must be a tuple of Lidar"),
        ("radars", Sensing.lidars, "radars must be a tuple of Radar"),
        ("depth_cameras", 2 * Sensing.depth_cameras, "depth_cameras must have different names"),
    ],
)
def test_a_wrong_declaration_is_refused(name, value, cause):
    with pytest.raises(InputError, match=cause):
        check_declarations(type("Mine", (Sensing,), {name: value})())


def test_the_probe_refuses_them(tmp_path):
    done = ipad("probe", "--planner", PLANNER, "--workers", 0, "--out", tmp_path)
    assert done.returncode == 2
    assert "declares lidars and radars and depth_cameras" in " ".join(done.stderr.split())


def test_navsim_refuses_them(reference, tmp_path):
    logs = ["--data", reference / "navsim", "--split", "golden"]
    done = ipad("score", *logs, "--planner", PLANNER, "--workers", 0, "--out", tmp_path)
    assert done.returncode == 2
    assert "cannot have on NAVSIM's logs" in " ".join(done.stderr.split())


def test_carlas_evaluator_refuses_them():
    with pytest.raises(InputError, match="cannot have under CARLA's evaluator"):
        sensors_for(Sensing())
