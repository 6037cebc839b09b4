"""The lidars and radars that a planner may declare."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import placement
from ipad_sim.core.errors import InputError

MAX_RANGE_M = 1000.0
MAX_RAYS = 2_000_000
"""Of one scan."""


@dataclass(frozen=True)
class RangeSensor:
    """A fan of rays in rows and columns, which measures how far away things are.

    Attributes:
        position_m: In the ego frame.
        yaw_rad: Positive looks left.
        pitch_rad: Positive looks up.
        range_m: Nothing further away gives a point.
        fov_rad: The fan's width. A column lies in the middle of each equal part of it.
        lowest_rad: The angle of the lowest row above the sensor's own horizontal.
        highest_rad: That of the highest. The rows are evenly spaced, and one alone is midway.
    """

    name: str
    position_m: tuple[float, float, float]
    yaw_rad: float = 0.0
    pitch_rad: float = 0.0
    range_m: float = 85.0
    fov_rad: float = math.tau
    lowest_rad: float = -0.52
    highest_rad: float = 0.17
    rows: int = 64
    columns: int = 512

    def __post_init__(self) -> None:
        if cause := self._fault():
            raise InputError(f"{type(self).__name__} {self.name} needs {cause}.")

    def _fault(self) -> str:
        def finite(*values: object) -> bool:
            return all(isinstance(value, Real) and math.isfinite(value) for value in values)

        if np.shape(self.position_m) != (3,) or not finite(*self.position_m):
            return f"a position_m of three finite numbers, not {self.position_m!r}"
        if not finite(self.yaw_rad, self.pitch_rad):
            return "a finite yaw_rad and pitch_rad"
        if not (finite(self.range_m) and 0 < self.range_m <= MAX_RANGE_M):
            return f"a range_m above 0 and up to {MAX_RANGE_M:g}, not {self.range_m!r}"
        if not (finite(self.fov_rad) and 0 < self.fov_rad <= math.tau):
            return f"a fov_rad above 0 and up to 2 pi, not {self.fov_rad!r}"
        low, high = self.lowest_rad, self.highest_rad
        if not (finite(low, high) and -math.pi / 2 <= low <= high <= math.pi / 2):
            return f"-pi/2 <= lowest_rad <= highest_rad <= pi/2, not {low!r} and {high!r}"
        counts = self.rows, self.columns
        if not all(isinstance(count, Integral) and count > 0 for count in counts):
            return f"positive whole numbers of rows and columns, not {counts}"
        if int(self.rows) * int(self.columns) > MAX_RAYS:
            return f"up to {MAX_RAYS:,} rays, not {self.rows} by {self.columns}"
        return ""

    @property
    def ego_from_sensor(self) -> Floats:
        """(4, 4). The sensor's own axes are forward, left and up."""
        return placement(self.position_m, self.yaw_rad, self.pitch_rad)

    @property
    def angles_rad(self) -> tuple[Floats, Floats]:
        """The azimuth of each column from the left, and the elevation of each row from the top."""
        azimuths = self.fov_rad * (0.5 - (np.arange(self.columns) + 0.5) / self.columns)
        if self.rows == 1:
            return azimuths, np.array([(self.lowest_rad + self.highest_rad) / 2])
        return azimuths, np.linspace(self.highest_rad, self.lowest_rad, self.rows)


@dataclass(frozen=True)
class Lidar(RangeSensor):
    """Gives a point for each ray that meets something. By default it looks all round."""


@dataclass(frozen=True)
class Radar(RangeSensor):
    """Gives each point's speed along its ray too. By default it looks ahead in a narrow fan."""

    range_m: float = 100.0
    fov_rad: float = 0.52
    lowest_rad: float = -0.035
    highest_rad: float = 0.035
    rows: int = 5
    columns: int = 61
