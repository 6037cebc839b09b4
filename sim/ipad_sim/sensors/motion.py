"""What a body can measure of its own place and motion: GNSS and an inertial unit."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats, compiled

Vector = tuple[float, float, float]

EARTH_RADIUS_M = 6378137.0
GRAVITY_MPS2 = 9.81

_LEAST_TURN_RAD = 1e-100
"""A standing car's pitch decays until dividing by it overflows."""


def gnss_fix(origin_deg: tuple[float, float], position_m: Floats) -> tuple[float, float, float]:
    """Latitude and longitude in degrees, and altitude, of a point (3,) in the world frame.

    x is east and y is north, on a Mercator projection that is true to scale at the origin.
    """
    latitude = math.radians(origin_deg[0])
    east, north = position_m[:2] / (EARTH_RADIUS_M * math.cos(latitude))
    stretched = math.asinh(math.tan(latitude)) + north
    return (
        math.degrees(2 * math.atan(math.tanh(stretched / 2))),
        origin_deg[1] + math.degrees(east),
        float(position_m[2]),
    )


class Inertia(NamedTuple):
    """An inertial unit's reading, in its own frame.

    Attributes:
        acceleration_mps2: With gravity, so that it is 9.81 upwards at rest.
        rotation_radps: About each axis. A left turn is positive about z.
        bearing_rad: Of its x axis, clockwise from north, from 0 to 2 pi.
    """

    acceleration_mps2: Vector
    rotation_radps: Vector
    bearing_rad: float


class Odometer:
    """Follows a sensor from pose to pose, for its velocity and what an inertial unit there feels.

    A rate is 0 until there have been enough poses to tell.
    """

    def __init__(self) -> None:
        self._poses: deque[Floats] = deque(maxlen=3)
        self._step_s = self._earlier_step_s = 0.0

    def move(self, world_from_sensor: Floats, step_s: float) -> None:
        """Go to this pose (4, 4), `step_s` after the last one."""
        self._poses.append(world_from_sensor.copy())
        self._earlier_step_s, self._step_s = self._step_s, step_s

    @property
    def velocity_mps(self) -> Floats:
        """(3,), in the world frame, over the latest step."""
        if len(self._poses) < 2:
            return np.zeros(3)
        return (self._poses[-1][:3, 3] - self._poses[-2][:3, 3]) / self._step_s

    @property
    def inertia(self) -> Inertia:
        """At the latest pose."""
        poses = self._poses
        before = poses[-2] if len(poses) > 1 else poses[-1]
        earlier_step_s = self._earlier_step_s if len(poses) > 2 else 0.0
        return Inertia(*_inertia(poses[0], before, poses[-1], earlier_step_s, self._step_s))


@compiled
def _inertia(
    earliest: Floats, before: Floats, pose: Floats, earlier_step_s: float, step_s: float
) -> tuple[Vector, Vector, float]:
    """The fields of `Inertia`, from three poses (4, 4). With no earlier step, speed is steady."""
    acceleration_mps2 = np.zeros(3)
    for k in range(3 if earlier_step_s else 0):
        earlier_mps = (before[k, 3] - earliest[k, 3]) / earlier_step_s
        change_mps = (pose[k, 3] - before[k, 3]) / step_s - earlier_mps
        acceleration_mps2[k] = change_mps / ((step_s + earlier_step_s) / 2)
    turn, felt_mps2, rotation_radps = np.zeros((3, 3)), np.zeros(3), np.zeros(3)
    for i in range(3):
        for k in range(3):
            felt_mps2[i] += (acceleration_mps2[k] + GRAVITY_MPS2 * (k == 2)) * pose[k, i]
            for j in range(3):
                turn[i, j] += before[k, i] * pose[k, j]
    sines = (
        (turn[2, 1] - turn[1, 2]) / 2,
        (turn[0, 2] - turn[2, 0]) / 2,
        (turn[1, 0] - turn[0, 1]) / 2,
    )
    sine = math.hypot(math.hypot(sines[0], sines[1]), sines[2])
    if sine > _LEAST_TURN_RAD:
        angle_rad = math.atan2(sine, (turn[0, 0] + turn[1, 1] + turn[2, 2] - 1) / 2)
        for i in range(3):
            rotation_radps[i] = sines[i] * angle_rad / (sine * step_s)
    return (
        (felt_mps2[0], felt_mps2[1], felt_mps2[2]),
        (rotation_radps[0], rotation_radps[1], rotation_radps[2]),
        math.atan2(pose[0, 0], pose[1, 0]) % math.tau,
    )
