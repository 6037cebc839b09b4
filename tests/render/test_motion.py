"""GNSS and the inertial unit against motions whose rates are known."""

import math

import numpy as np
import pytest

from ipad_sim.core.cameras import placement
from ipad_sim.sensors.motion import Odometer, gnss_fix


def after(pose_at, times_s):
    odometer = Odometer()
    for before_s, time_s in zip([times_s[0] - 0.05, *times_s], times_s, strict=False):
        odometer.move(pose_at(time_s), time_s - before_s)
    return odometer


def test_a_fix_is_the_one_that_carla_0_9_15_gives_in_town01():
    fix = gnss_fix((0, 0), np.array([100.0, -200.0, 3.0]))
    assert fix == pytest.approx((-0.0017966, 0.0008983, 3), abs=1e-7)


def test_a_degree_east_is_half_as_long_at_60_degrees_north():
    latitude, longitude, _ = gnss_fix((60, 8), np.array([111.31949, 111.31949, 0]))
    assert (latitude, longitude) == pytest.approx((60.001, 8.002), abs=1e-7)


@pytest.mark.parametrize("poses", [1, 2, 3])
def test_steady_motion_up_a_slope_feels_gravity_alone_from_the_start(poses):
    odometer = after(
        lambda t: placement((500, 900 + 20 * t, 2 * t), math.pi / 2, 0.1), range(poses)
    )
    felt = odometer.inertia
    assert felt.acceleration_mps2 == pytest.approx(
        9.81 * np.array([math.sin(0.1), 0, math.cos(0.1)])
    )
    assert felt.rotation_radps == pytest.approx(np.zeros(3))
    assert math.sin(felt.bearing_rad / 2) == pytest.approx(0), "north"


def test_braking_is_felt_exactly_over_uneven_steps():
    odometer = after(lambda t: placement((-(10 * t - 2 * t * t), 0, 0), math.pi), [0, 0.1, 0.13])
    assert odometer.inertia.acceleration_mps2 == pytest.approx([-4, 0, 9.81])
    assert odometer.inertia.bearing_rad == pytest.approx(1.5 * math.pi), "west"
    assert odometer.velocity_mps == pytest.approx([-(10 - 4 * 0.115), 0, 0])


def test_a_left_turn_pulls_to_the_left_and_is_felt_in_the_sensors_own_frame():
    def circling(t):
        return placement((20 * math.sin(t / 2), -20 * math.cos(t / 2), 0), t / 2)

    times_s = [1, 1.001, 1.002]
    upright = after(circling, times_s).inertia
    assert upright.acceleration_mps2 == pytest.approx([0, 5, 9.81], abs=0.01)
    assert upright.rotation_radps == pytest.approx([0, 0, 0.5])
    skyward = after(lambda t: circling(t) @ placement((0, 0, 1), 0, math.pi / 2), times_s).inertia
    assert skyward.acceleration_mps2 == pytest.approx([9.81, 5, 0], abs=0.01)
    assert skyward.rotation_radps == pytest.approx([0.5, 0, 0])


def test_a_vanishing_turn_reads_as_none():
    odometer, pose = Odometer(), np.eye(4)
    odometer.move(pose, 0.05)
    pose[2, 0], pose[0, 2] = 1e-323, -1e-323
    odometer.move(pose, 0.05)
    assert odometer.inertia.rotation_radps == (0, 0, 0)
