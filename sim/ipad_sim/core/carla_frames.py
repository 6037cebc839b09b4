"""Between CARLA's conventions and ours, for its recorded clips and its live sensors alike.

CARLA's frames are left-handed (x forward, y right, z up), its angles are degrees, and a vehicle's
origin is on the ground under its centre.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import Camera
from ipad_sim.core.planning import Command
from ipad_sim.core.vehicle import LINCOLN_MKZ

MIRROR = np.diag([1.0, -1.0, 1.0, 1.0])
"""Turns a transform's frame from CARLA's hand to ours, and back."""

# Columns are the optical axes (right, down, forward) in CARLA's (forward, right, up).
_CARLA_FROM_OPTICAL = np.array([[0, 0, 1, 0], [1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def mirrored(vectors: ArrayLike) -> Floats:
    """Our (..., 2) x and y, from CARLA's points or accelerations (..., 2 or 3)."""
    ours: Floats = np.asarray(vectors, dtype=float)[..., :2] * (1.0, -1.0)
    return ours


def command_of(road_option: int) -> Command:
    """CARLA numbers its road options as we do, but for `VOID`, which is -1."""
    return Command(max(road_option, 0))


def ego_from_camera(vehicle_from_sensor: ArrayLike) -> Floats:
    """A `Camera`'s pose (4, 4), from CARLA's matrix (4, 4) of a sensor on the ego."""
    pose: Floats = MIRROR @ np.asarray(vehicle_from_sensor) @ _CARLA_FROM_OPTICAL
    pose[0, 3] += LINCOLN_MKZ.rear_axle_to_centre_m
    return pose


def mount_of(camera: Camera) -> dict[str, float]:
    """The x, y, z, roll, pitch and yaw at which CARLA must attach a camera to the ego."""
    forward, right, up, position = (MIRROR @ camera.ego_from_camera @ _CARLA_FROM_OPTICAL.T)[:3].T
    return {
        "x": float(position[0]) - LINCOLN_MKZ.rear_axle_to_centre_m,
        "y": float(position[1]),
        "z": float(position[2]),
        "roll": math.degrees(math.atan2(-right[2], up[2])),
        "pitch": math.degrees(math.atan2(forward[2], math.hypot(forward[0], forward[1]))),
        "yaw": math.degrees(math.atan2(forward[1], forward[0])),
    }
