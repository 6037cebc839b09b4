"""The controller and the pilot, on the world's dynamics with no town."""

import numpy as np
import pytest

from ipad_sim import Command, InputError, Observation, Plan, Planner
from ipad_sim.control.controller import track
from ipad_sim.control.pilot import Pilot
from ipad_sim.core.errors import PlannerError
from ipad_sim.core.geometry import to_local, wrap_angle
from ipad_sim.core.vehicle import STEP_S
from tests.world.driving import car_on_a_plain

TIMES_S = 0.5 * np.arange(1, 7)


def arc(distances_m, curvature):
    turns = curvature * distances_m
    return np.column_stack([np.sin(turns) / curvature, (1 - np.cos(turns)) / curvature, turns])


class Scripted(Planner):
    def __init__(self, poses, **attributes):
        vars(self).update(attributes)
        self.poses, self.seen = poses, []

    def plan(self, observation):
        self.seen.append(observation)
        return Plan(self.poses)


def run(planner, speed_mps, seconds, target_point_m=None):
    """True poses and speeds, from the start to the end."""
    pilot, poses, speeds, yaw_rate = Pilot(planner, seed=0), [np.zeros(3)], [speed_mps], 0.0
    simulation, car = car_on_a_plain(speed_mps)
    for step in range(round(seconds / STEP_S)):
        seen = Observation(
            np.array([speeds[-1], 0]),
            np.zeros(2),
            Command.FOLLOW_LANE,
            target_point_m,
            time_s=step * STEP_S,
        )
        control = pilot.step(speeds[-1], yaw_rate, lambda seen=seen: seen)
        car.drive(control)
        simulation.step()
        pose, speed = car.as_ego().pose, car.speed_mps
        yaw_rate = float(wrap_angle(pose[2] - poses[-1][2])) / STEP_S
        poses.append(np.array(pose))
        speeds.append(speed)
    return np.array(poses), np.array(speeds)


@pytest.mark.parametrize("curvature", [0.1, -0.1, 0.01])
def test_one_plan_is_followed_until_the_next(curvature):
    poses = arc(6 * TIMES_S, curvature)
    driven, _ = run(Scripted(poses, replan_period_s=2.0), 6.0, 2.0)
    assert np.hypot(*(driven[-1] - poses[3])[:2]) < 0.3


def test_the_route_never_overrides_the_plan():
    swerve = Scripted(arc(6 * TIMES_S, 0.05))
    ahead, _ = run(swerve, 6.0, 2.0, target_point_m=np.array([8.0, 0.0]))
    right, _ = run(swerve, 6.0, 2.0, target_point_m=np.array([3.0, -8.0]))
    assert ahead[-1, 1] > 3
    np.testing.assert_array_equal(ahead, right)


def test_the_planned_speed_is_reached_from_rest():
    _, speeds = run(Scripted(arc(7 * TIMES_S, 1e-6)), 0.0, 4.0)
    assert speeds[-1] == pytest.approx(7, abs=0.05)
    assert speeds.max() < 7.05


@pytest.mark.parametrize("x_per_s", [0.0, -2.0, 0.1])
def test_a_standing_or_reversing_plan_stops_the_car(x_per_s):
    _, speeds = run(Scripted(np.outer(TIMES_S, [x_per_s, 0, 0])), 8.0, 2.0)
    assert speeds[-1] == 0


def test_a_plan_of_one_pose_is_driven():
    control = track(Plan(np.array([[2.0, 0.3, 0.3]]), 0.4), 0.0, np.zeros(3), 1.0)
    assert control.throttle > 0
    assert control.steer > 0


def test_history_comes_with_its_poses_in_the_present_frame():
    planner = Scripted(arc(6 * TIMES_S, 0.05), history_s=(1.0, 0.35), replan_period_s=0.5)
    driven, _ = run(planner, 6.0, 2.05)
    first, last = planner.seen[0], planner.seen[-1]
    assert [past.time_s for past in first.history] == [0, 0]
    assert [past.time_s for past in (*last.history, last)] == pytest.approx([1.0, 1.65, 2.0])
    for past, step in zip(last.history, (20, 33), strict=True):
        np.testing.assert_allclose(past.pose, to_local(driven[step], driven[40]), atol=0.02)


def test_a_period_between_steps_is_refused():
    with pytest.raises(InputError, match=r"replan_period_s must be a positive multiple of 0\.05"):
        Pilot(Scripted(None, replan_period_s=0.07), seed=0)


def test_a_plan_that_is_not_finite_is_the_planners_fault():
    with pytest.raises(PlannerError, match="finite"):
        run(Scripted(np.full((6, 3), np.nan)), 0.0, 0.05)
