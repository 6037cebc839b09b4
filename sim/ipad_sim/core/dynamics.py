"""How a car answers its controls, and the controls that give a wanted motion.

The pedal tables are fitted to drives in CARLA by `benchmarks/dynamics.py`. Steering is the
kinematic bicycle that World on Rails (Chen et al., 2021) fitted to CARLA, with its constants as
PDM-Lite publishes them; the drives that we have barely turn, so it is unvalidated here.
"""

from __future__ import annotations

import math
from bisect import bisect
from typing import NamedTuple

GRAVITY_MPS2 = 9.81

STEER_GAIN_RAD = 0.36848336
STEER_WHEELBASE_M = 1.4178275 - 0.090769015
"""A fitted length. With the gain above it gives the car's curvature, not its real wheel angle."""

DRIVE_SPEEDS_MPS = (0.0, 5.0, 10.0, 20.0, 35.0)
BRAKE_SPEEDS_MPS = (5.5, 6.5, 35.0)


class PedalTables(NamedTuple):
    """Accelerations in m/s², at `DRIVE_SPEEDS_MPS` or, for the brake, `BRAKE_SPEEDS_MPS`.

    Acceleration is `drive * throttle² - resistance - braking * brake`.
    """

    drive: tuple[float, ...]
    resistance: tuple[float, ...]
    braking: tuple[float, ...]


FITTED = PedalTables(
    drive=(7.88, 7.34, 8.69, 2.65, 1.81),
    resistance=(1.29, 0.99, 1.88, 0.2, 0.2),
    braking=(26.99, 6.53, 6.84),
)


def _look_up(speed_mps: float, speeds: tuple[float, ...], values: tuple[float, ...]) -> float:
    """`np.interp` for one speed, at a fraction of its cost."""
    i = min(max(bisect(speeds, speed_mps), 1), len(speeds) - 1)
    share = min(max((speed_mps - speeds[i - 1]) / (speeds[i] - speeds[i - 1]), 0.0), 1.0)
    return values[i - 1] + share * (values[i] - values[i - 1])


def _authority(speed_mps: float) -> tuple[float, float, float]:
    return (
        _look_up(speed_mps, DRIVE_SPEEDS_MPS, FITTED.drive),
        _look_up(speed_mps, DRIVE_SPEEDS_MPS, FITTED.resistance),
        _look_up(speed_mps, BRAKE_SPEEDS_MPS, FITTED.braking),
    )


def acceleration(speed_mps: float, throttle: float, brake: float) -> float:
    """In m/s², on level ground."""
    drive, resistance, braking = _authority(speed_mps)
    return drive * throttle**2 - resistance - braking * brake


def pedals_for(acceleration_mps2: float, speed_mps: float) -> tuple[float, float]:
    """The throttle and brake that come nearest to an acceleration on level ground."""
    drive, resistance, braking = _authority(speed_mps)
    push = acceleration_mps2 + resistance
    if push >= 0:
        return min(math.sqrt(push / drive), 1.0), 0.0
    return 0.0, min(-push / braking, 1.0)


def curvature(steer: float) -> float:
    """Of the rear axle's path, per metre; positive to the left."""
    return math.tan(STEER_GAIN_RAD * steer) / STEER_WHEELBASE_M


def steer_for(curvature_per_m: float) -> float:
    """The steering, within -1 to 1, that comes nearest to a curvature of the rear axle's path."""
    return min(max(math.atan(curvature_per_m * STEER_WHEELBASE_M) / STEER_GAIN_RAD, -1.0), 1.0)
