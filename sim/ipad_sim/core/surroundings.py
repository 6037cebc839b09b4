"""What a planner may ask to be told of its surroundings, all in the ego frame."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from ipad_sim.core.arrays import Floats, Ints

SIGHTS = ("objects", "lanes", "signals", "route")
"""What `Planner.sees` may name. Each is the attribute of `Observation` that then holds it."""

REACH_M = 300.0
"""Of objects around the ego, and of the route and its signals ahead."""
LANE_REACH_M = 60.0
ROUTE_SPACING_M = 1.0


class ObjectKind(IntEnum):
    """nuPlan's object types, under the names that its logs give them."""

    VEHICLE = 0
    PEDESTRIAN = 1
    BICYCLE = 2
    TRAFFIC_CONE = 3
    BARRIER = 4
    CZONE_SIGN = 5
    GENERIC_OBJECT = 6


class Signal(IntEnum):
    """What governs a stop line."""

    GREEN = 0
    YELLOW = 1
    RED = 2
    OFF = 3
    STOP_SIGN = 4


@dataclass(frozen=True, eq=False)
class SeenObjects:
    """N road users and obstacles, hidden ones too.

    Attributes:
        poses: (N, 3) x, y, heading of their centres.
        velocities_mps: (N, 2) over the ground, so zero for what stands.
        sizes_m: (N, 3) length, width, height.
        kinds: (N,) of `ObjectKind`.
        ids: (N,), the same for one object from moment to moment.
    """

    poses: Floats
    velocities_mps: Floats
    sizes_m: Floats
    kinds: Ints
    ids: Ints

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True, eq=False)
class SeenLane:
    """A whole lane for driving.

    Attributes:
        id: The same from moment to moment.
        centre: (K, 2), its centre line in driving order.
        outline: (M, 2), the polygon of its surface.
        speed_limit_mps: At its start; infinite if the map gives none.
        successors: The ids of the lanes that it leads to, which may be out of reach.
    """

    id: int
    centre: Floats
    outline: Floats
    speed_limit_mps: float
    successors: tuple[int, ...]
    in_junction: bool
    on_route: bool


@dataclass(frozen=True, eq=False)
class SeenSignals:
    """The M stop lines ahead on the route, nearest first.

    Attributes:
        poses: (M, 3), where the route crosses each. The car's front should stop before it.
        distances_m: (M,), along the route from the rear axle.
        states: (M,) of `Signal`.
    """

    poses: Floats
    distances_m: Floats
    states: Ints

    def __len__(self) -> int:
        return len(self.states)


@dataclass(frozen=True, eq=False)
class SeenRoute:
    """The way ahead: K places `ROUTE_SPACING_M` apart, the first abreast of the rear axle.

    Attributes:
        poses: (K, 3) x, y, heading.
        distances_m: (K,), along the route, from 0.
        speed_limits_mps: (K,); infinite where the map gives none.
    """

    poses: Floats
    distances_m: Floats
    speed_limits_mps: Floats
