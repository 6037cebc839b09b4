"""iPad's auxiliary training targets. The large ones are made when they are first read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints, compiled
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.replay.kernels import cos_sin

SLOTS = 2
_CORNERS = 4


class KeyAgents(NamedTuple):
    """The objects behind the infractions of N proposals in one scene.

    Attributes:
        ego_state: (11,) at present.
        poses: (K, S + 1 or more, 3) of K objects, in the world frame.
        sizes_m: (K, 2).
        rows: (N, 2), which of them each proposal hits, and nearly hits.
        steps: (N, 2), when; -1 for never.
    """

    ego_state: Floats
    poses: Floats
    sizes_m: Floats
    rows: Ints
    steps: Ints

    def first(self, count: int) -> KeyAgents:
        """For the first proposals only."""
        return KeyAgents(
            self.ego_state, self.poses, self.sizes_m, self.rows[:count], self.steps[:count]
        )

    def trimmed(self) -> KeyAgents:
        """Without the objects that no proposal meets, for keeping."""
        used = np.zeros(len(self.poses) + 1, bool)  # The last stands for none.
        used[self.rows] = True
        rows = np.where(self.rows < 0, -1, np.cumsum(used)[self.rows] - 1)
        kept = used[:-1]
        return self._replace(poses=self.poses[kept], sizes_m=self.sizes_m[kept], rows=rows)


class Labels:
    """Targets at steps 1 to S for N proposals. From a batch, each has a first axis of B.

    The two key agents are the first track that the ego hits at fault, and the first that breaks
    the time-to-collision bound.

    Attributes:
        on_road: (N, S), all four corners are on drivable ground.
        on_route: (N, S), the centre is in a lane of the route.
    """

    def __init__(self, on_road: Bools, on_route: Bools, key_agents: Sequence[KeyAgents]) -> None:
        """`key_agents` covers the proposals in order, scene after scene."""
        self.on_road, self.on_route, self.key_agents = on_road, on_route, key_agents

    @cached_property
    def key_agent_valid(self) -> Bools:
        """(N, S, 2), up to the infraction's step, while the track exists."""
        valid = np.zeros((*self.on_road.shape, SLOTS), np.bool_)
        flat, first = valid.reshape(-1, *valid.shape[-2:]), 0
        for agents in self.key_agents:
            _mark_valid(agents.poses, agents.rows, agents.steps, flat[first:])
            first += len(agents.rows)
        return valid

    @cached_property
    def key_agent_corners(self) -> Floats:
        """(N, S, 2, 4, 2) float32, in the present ego frame; zero where not valid.

        Corners are front-left, rear-left, rear-right, front-right.
        """
        corners = np.zeros((*self.on_road.shape, SLOTS, _CORNERS, 2), np.float32)
        flat, first = corners.reshape(-1, self.on_road.shape[-1], SLOTS, _CORNERS * 2), 0
        for agents in self.key_agents:
            _fill_corners(*agents, flat[first:])
            first += len(agents.rows)
        return corners


@compiled
def _mark_valid(poses: Floats, rows: Ints, steps: Ints, valid: Bools) -> None:
    for n in range(len(rows)):
        for slot in range(SLOTS):
            for t in range(steps[n, slot]):
                valid[n, t, slot] = not math.isnan(poses[rows[n, slot], t + 1, X])


@compiled
def _fill_corners(
    ego: Floats, poses: Floats, sizes: Floats, rows: Ints, steps: Ints, corners: Floats
) -> None:
    """A proposal copies the corners that an earlier one has for the same object."""
    cos, sin = math.cos(ego[HEADING]), math.sin(ego[HEADING])
    known = np.zeros((len(poses), 3), np.int64)  # How many steps, in which proposal and slot.
    for n in range(len(rows)):
        for slot in range(SLOTS):
            row = rows[n, slot]
            for t in range(steps[n, slot]):
                if t < known[row, 0]:
                    for at in range(_CORNERS * 2):
                        corners[n, t, slot, at] = corners[known[row, 1], t, known[row, 2], at]
                elif not math.isnan(poses[row, t + 1, X]):
                    dx, dy = poses[row, t + 1, X] - ego[X], poses[row, t + 1, Y] - ego[Y]
                    x, y = cos * dx + sin * dy, cos * dy - sin * dx
                    turn = poses[row, t + 1, HEADING] - ego[HEADING]
                    turn_cos, turn_sin = cos_sin(turn)
                    for corner in range(_CORNERS):
                        ahead = sizes[row, 0] * (-0.5 if 0 < corner < 3 else 0.5)
                        left = sizes[row, 1] * (0.5 if corner < 2 else -0.5)
                        corners[n, t, slot, 2 * corner + X] = x + turn_cos * ahead - turn_sin * left
                        corners[n, t, slot, 2 * corner + Y] = y + turn_sin * ahead + turn_cos * left
            if steps[n, slot] > 0 and steps[n, slot] > known[row, 0]:
                known[row, 0], known[row, 1], known[row, 2] = steps[n, slot], n, slot
