"""Which actors a camera on the ego's roof can see."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, compiled
from ipad_sim.core.geometry import HEADING, X, Y, to_local
from ipad_sim.world.state import WorldState

EYE_M = (1.4, 0.0, 2.0)
"""In the ego frame."""
RANGE_M = 110.0
_LOOKED_AT_HEIGHT = 0.8
"""Of an actor's. It is in sight if some corner is, at this height."""


def in_sight(state: WorldState) -> Bools:
    """(A,), on ground that is taken to be level."""
    poses = to_local(state.actors.poses, state.ego.pose) - (EYE_M[X], EYE_M[Y], 0.0)
    return _in_sight(poses, np.ascontiguousarray(state.actors.sizes_m), EYE_M[2])


@compiled
def _in_sight(poses: Floats, sizes_m: Floats, eye_height_m: float) -> Bools:
    seen = np.zeros(len(poses), np.bool_)
    for actor in range(len(poses)):
        if math.hypot(poses[actor, X], poses[actor, Y]) > RANGE_M:
            continue
        cos, sin = math.cos(poses[actor, HEADING]), math.sin(poses[actor, HEADING])
        rise_m = _LOOKED_AT_HEIGHT * sizes_m[actor, 2] - eye_height_m
        for ahead, left in ((0.45, 0.4), (0.45, -0.4), (-0.45, 0.4), (-0.45, -0.4)):
            ahead_m, left_m = ahead * sizes_m[actor, 0], left * sizes_m[actor, 1]
            x = poses[actor, X] + cos * ahead_m - sin * left_m
            y = poses[actor, Y] + sin * ahead_m + cos * left_m
            hidden = False
            for other in range(len(poses)):
                enters, leaves = _crossing(x, y, poses[other], sizes_m[other])
                lowest_m = eye_height_m + min(enters * rise_m, leaves * rise_m)
                hidden |= other != actor and enters < leaves and lowest_m < sizes_m[other, 2]
            seen[actor] |= not hidden
    return seen


@compiled
def _crossing(x: float, y: float, pose: Floats, size_m: Floats) -> tuple[float, float]:
    """The shares of the way from the origin to a point at which it enters and leaves a box."""
    enters, leaves = 0.0, 1.0
    cos, sin = math.cos(pose[HEADING]), math.sin(pose[HEADING])
    for axis_x, axis_y, half_m in ((cos, sin, size_m[0] / 2), (-sin, cos, size_m[1] / 2)):
        middle_m, end_m = pose[X] * axis_x + pose[Y] * axis_y, x * axis_x + y * axis_y
        end_m = math.copysign(max(abs(end_m), 1e-9), end_m)
        first, second = (middle_m - half_m) / end_m, (middle_m + half_m) / end_m
        enters, leaves = max(enters, min(first, second)), min(leaves, max(first, second))
    return enters, leaves
