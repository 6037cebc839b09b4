"""The ego vehicle's size and its pedals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

STEP_S = 0.05
"""How long a control is held on a route, here as in Bench2Drive."""


@dataclass(frozen=True)
class Vehicle:
    """A car's footprint. Its origin is on the ground under the middle of the rear axle."""

    length_m: float
    width_m: float
    wheelbase_m: float
    rear_axle_to_centre_m: float


PACIFICA = Vehicle(length_m=5.176, width_m=2.297, wheelbase_m=3.089, rear_axle_to_centre_m=1.461)
"""nuPlan's and NAVSIM's ego."""

LINCOLN_MKZ = Vehicle(length_m=4.892, width_m=1.837, wheelbase_m=2.86, rear_axle_to_centre_m=1.4)
"""Bench2Drive's ego, `vehicle.lincoln.mkz_2020`. CARLA's origin for it is the box centre."""


class Control(NamedTuple):
    """What a driver does during one step."""

    steer: float
    """-1 to 1, positive to the left. CARLA's sign is the opposite."""
    throttle: float
    """0 to 1."""
    brake: float
    """0 to 1."""

    def clipped(self) -> Control:
        """With each part within its range."""
        pedals = (min(max(pedal, 0.0), 1.0) for pedal in (self.throttle, self.brake))
        return type(self)(min(max(self.steer, -1.0), 1.0), *pedals)


class ReverseControl(Control):
    """A control in reverse gear: the throttle drives the car backwards."""

    __slots__ = ()
