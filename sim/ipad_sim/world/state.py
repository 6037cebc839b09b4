"""One moment of the embedded world. Rendering, scoring and recording all read this.

The world frame is OpenDRIVE's: right-handed, z up. CARLA's has y and yaw negated.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum, IntFlag

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints


class ActorKind(IntEnum):
    """Decides how an actor looks, and which penalty hitting it brings."""

    CAR = 0
    VAN = 1
    TRUCK = 2
    EMERGENCY_VEHICLE = 3
    BICYCLE = 4
    WALKER = 5
    CONE = 6
    BARRIER = 7
    WARNING_SIGN = 8
    PROP = 9
    """Any other solid thing, such as a container or a vending machine."""
    CAR_DOOR = 10


class Light(IntEnum):
    """What a traffic light shows."""

    GREEN = 0
    YELLOW = 1
    RED = 2
    OFF = 3


class Lamp(IntFlag):
    """The lamps of a vehicle. An indicator is on throughout its blinking."""

    NONE = 0
    BRAKE = 1
    LEFT_INDICATOR = 2
    RIGHT_INDICATOR = 4
    REVERSE = 8


@dataclass(frozen=True, eq=False)
class Actors:
    """Bodies, one row each. In a `WorldState` they are all but the ego.

    Attributes:
        ids: (A,), positive, and never reused within a simulation.
        kinds: (A,) of `ActorKind`.
        poses: (A, 3) x, y, heading of the box centre, world frame.
        elevations_m: (A,), z of the box's underside at its centre.
        pitches_rad: (A,), positive nose up.
        sizes_m: (A, 3) length, width, height.
        speeds_mps: (A,), along the heading, and so negative in reverse.
        colours: (A, 3) RGB, 0 to 255.
        lamps: (A,) of `Lamp`; by default none is lit.
        velocities_mps: (A, 2), world frame; by default along the heading.
    """

    ids: Ints
    kinds: Ints
    poses: Floats
    elevations_m: Floats
    pitches_rad: Floats
    sizes_m: Floats
    speeds_mps: Floats
    colours: Ints
    lamps: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    velocities_mps: Floats = field(default_factory=lambda: np.empty((0, 2)))

    def __post_init__(self) -> None:
        if len(self.lamps) < len(self.ids):
            object.__setattr__(self, "lamps", np.zeros(len(self.ids), np.int64))
        if len(self.velocities_mps) < len(self.ids):
            directions = np.column_stack([np.cos(self.poses[:, 2]), np.sin(self.poses[:, 2])])
            object.__setattr__(self, "velocities_mps", self.speeds_mps[:, None] * directions)

    def joined(self, other: Actors) -> Actors:
        """These rows, and then the other's."""
        pairs = zip(vars(self).values(), vars(other).values())
        return Actors(*map(np.concatenate, pairs))


@dataclass(frozen=True, eq=False)
class Ego:
    """The driven vehicle.

    Attributes:
        pose: (3,) x, y, heading of the rear axle, world frame.
        elevation_m: z of the road under the rear axle.
        pitch_rad: Of the body, positive nose up: the road's slope plus squat or dive.
        speed_mps: Along the heading.
        acceleration_mps2: (2,), ego frame.
        yaw_rate_radps: Positive to the left.
    """

    pose: Floats
    elevation_m: float
    pitch_rad: float
    speed_mps: float
    acceleration_mps2: Floats
    yaw_rate_radps: float

    @property
    def velocity_mps(self) -> Floats:
        """(2,), ego frame. The rear axle does not slip sideways."""
        return np.array([self.speed_mps, 0.0])


@dataclass(frozen=True, eq=False)
class WorldState:
    """A snapshot: later steps never change its arrays.

    Attributes:
        lights: (L,) of `Light`, one for each traffic light of the town, in the town's order.
    """

    time_s: float
    ego: Ego
    actors: Actors
    lights: Ints

    @property
    def on_ego_level(self) -> Bools:
        """(A,), false for actors further above or below the ego than a steep road could climb."""
        away_m = np.hypot(*(self.actors.poses[:, :2] - self.ego.pose[:2]).T)
        level: Bools = np.abs(self.actors.elevations_m - self.ego.elevation_m) < 2.5 + 0.15 * away_m
        return level
