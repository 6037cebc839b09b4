"""The route command and target point, computed alike for training, the embedded world and CARLA."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.planning import Command, SparseRoute

REACHED_M = 4.0
"""As in Bench2Drive's reference agents."""

PASSED_WITHIN_M = 12.0
"""A point also counts once it is this near and behind, so that driving round it cannot miss it."""


class Navigator:
    """Follows the ego along a sparse route.

    The command is that of the last point reached, and the target is the point after it.

    Args:
        points: (P, 2), world frame, metres; at least one.
        commands: One for each point.
    """

    def __init__(self, points: Floats, commands: Sequence[Command]) -> None:
        self._points: list[list[float]] = points.tolist()
        self._commands = commands
        self._reached = 0

    def update(self, pose: Floats) -> tuple[Command, Floats]:
        """The command, and the target point (2,) in the ego frame, at the world pose (3,)."""
        last = len(self._points) - 1
        while self._reached + 1 < last and self._has_reached(self._reached + 1, pose):
            self._reached += 1
        target = self._offset(min(self._reached + 1, last), pose)
        return self._commands[self._reached], np.array(target)

    def around(self, pose: Floats) -> SparseRoute:
        """The points around the target of the latest `update`, from the world pose (3,)."""
        indices = [min(self._reached + ahead, len(self._points) - 1) for ahead in range(3)]
        points_m = np.array([self._offset(index, pose) for index in indices])
        return SparseRoute(points_m, tuple(self._commands[index] for index in indices))

    def _has_reached(self, index: int, pose: Floats) -> bool:
        ahead_m, left_m = self._offset(index, pose)
        return math.hypot(ahead_m, left_m) < (PASSED_WITHIN_M if ahead_m < 0 else REACHED_M)

    def _offset(self, index: int, pose: Floats) -> tuple[float, float]:
        """`to_local` for one point, at a fraction of its cost."""
        (point_x, point_y), (x, y, heading) = self._points[index], pose.tolist()
        dx, dy, cos, sin = point_x - x, point_y - y, math.cos(heading), math.sin(heading)
        return dx * cos + dy * sin, dy * cos - dx * sin
