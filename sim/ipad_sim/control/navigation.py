"""The route command and target point, computed alike for training, the embedded world and CARLA."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import to_local
from ipad_sim.core.planning import Command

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
        self._points = points
        self._commands = commands
        self._reached = 0

    def update(self, pose: Floats) -> tuple[Command, Floats]:
        """The command, and the target point (2,) in the ego frame, at the world pose (3,)."""
        last = len(self._points) - 1
        while self._reached + 1 < last and self._has_reached(self._reached + 1, pose):
            self._reached += 1
        target = self._points[min(self._reached + 1, last)]
        return self._commands[self._reached], to_local(target, pose)

    def _has_reached(self, index: int, pose: Floats) -> bool:
        offset = to_local(self._points[index], pose)
        return bool(np.hypot(*offset) < (PASSED_WITHIN_M if offset[0] < 0 else REACHED_M))
