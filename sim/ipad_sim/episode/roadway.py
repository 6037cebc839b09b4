"""A route as a frame of reference: metres along it, and metres to the left of it."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import HEADING, X, Y, to_local, to_world
from ipad_sim.episode.corridor import Corridor, place_of
from ipad_sim.episode.hazard import SetupError
from ipad_sim.maps import RoutePlan, Town, Waypoint
from ipad_sim.maps.tables import Z

_SEARCH_M = 600
"""How far from the ego, along the route, an actor is looked for."""
_PATH_M = 1000


class Roadway:
    """Distances along it count from a little before the route's start, and run on past its end."""

    def __init__(self, town: Town, plan: RoutePlan) -> None:
        self._town, self._corridor = town, Corridor(town, plan)
        self._line = self._corridor.line.copy()
        self._line[:, HEADING] = np.unwrap(self._line[:, HEADING])
        self.end_m = float(self._corridor.goal)

    def locate(self, pose: Floats, progress_m: float) -> tuple[float, float]:
        """Along and to the left, of a pose (3,) near an ego that has made this progress."""
        here = round(self._corridor.row_at(progress_m))
        first = max(here - _SEARCH_M, 0)
        rows = self._line[first : here + _SEARCH_M]
        row = first + int(np.hypot(rows[:, X] - pose[X], rows[:, Y] - pose[Y]).argmin())
        ahead_m, left_m, _ = to_local(pose, self._line[row, :Z]).tolist()
        return row + ahead_m, left_m

    def place(self, along_m: float) -> Waypoint:
        """On the route's lane, to the nearest metre."""
        return place_of(self._town, self._line[min(max(round(along_m), 0), len(self._line) - 1)])

    def pose(self, along_m: float, left_m: float, turn_rad: float) -> tuple[Floats, float]:
        """A pose (3,), and the road's elevation there."""
        if along_m > self.end_m:
            raise SetupError(f"it needs {along_m - self.end_m:.0f} m more of route.")
        if along_m < 0:
            raise SetupError(f"it needs {-along_m:.0f} m more of lane behind the route's start.")
        row = self._rows_at(np.array([along_m]))[0]
        return to_world(np.array([0.0, left_m, turn_rad]), row[:Z]), float(row[Z])

    def path(self, along_m: float, left_m: float, to_left_m: float, over_m: float) -> Floats:
        """(N, 3) x, y, z from a place onwards, easing from one offset to another."""
        ahead_m = np.arange(math.floor(min(len(self._line) - 1 - along_m, _PATH_M)) + 1.0)
        rows = self._rows_at(along_m + ahead_m)
        shares = np.minimum(ahead_m / over_m, 1.0)
        offsets_m = left_m + (to_left_m - left_m) * (1 - np.cos(np.pi * shares)) / 2
        x = rows[:, X] - offsets_m * np.sin(rows[:, HEADING])
        y = rows[:, Y] + offsets_m * np.cos(rows[:, HEADING])
        return np.column_stack([x, y, rows[:, Z]])

    def _rows_at(self, along_m: Floats) -> Floats:
        """(N, 4) x, y, heading and z."""
        steps = np.arange(len(self._line))
        return np.column_stack([np.interp(along_m, steps, self._line[:, i]) for i in range(Z + 1)])
