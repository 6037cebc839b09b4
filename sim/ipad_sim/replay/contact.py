"""Whether an ego meets a track at one step, and whether that counts against it."""

from __future__ import annotations

import math
from typing import NamedTuple

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import X, Y
from ipad_sim.core.scene import VX, VY
from ipad_sim.replay.areas import COS, SIN, Ground, is_in_intersection, is_in_multiple_lanes
from ipad_sim.replay.kernels import inlined

Box = tuple[float, float, float, float]
"""Cosine and sine of the heading, half the length and half the width."""

STOPPED_MPS = 0.05
_TTC_STOPPED_MPS = 0.005
_COS_AHEAD = math.cos(math.radians(30))
_COS_BEHIND = math.cos(math.radians(150))
_NOTICE_S = 1.0
"""A follower needs this long to brake."""


class Setting(NamedTuple):
    """The ego's size and the rules.

    Attributes:
        any_overlap: As for Bench2Drive, nothing is excused, the present is not examined, and the
            ego is projected along its velocity against objects that stay put.
        drop_touching: Tracks that touch the ego at present are ignored throughout.
        closed_loop_blame: As in `Rules`.
    """

    half_length: float
    half_width: float
    step_s: float
    ttc_last_step: int
    any_overlap: bool
    drop_touching: bool
    closed_loop_blame: bool


@inlined
def overlap(dx: float, dy: float, box: Box, other: Box) -> bool:
    """Whether no axis separates two boxes; (dx, dy) leads from the first centre to the other."""
    cos, sin, half_length, half_width = box
    other_cos, other_sin, other_half_length, other_half_width = other
    along, across = abs(cos * other_cos + sin * other_sin), abs(cos * other_sin - sin * other_cos)
    ahead = half_length + other_half_length * along + other_half_width * across
    aside = half_width + other_half_length * across + other_half_width * along
    other_ahead = other_half_length + half_length * along + half_width * across
    other_aside = other_half_width + half_length * across + half_width * along
    return (  # Without branches, so that a loop over egos is vectorised.
        (abs(dx * cos + dy * sin) <= ahead)
        & (abs(dy * cos - dx * sin) <= aside)
        & (abs(dx * other_cos + dy * other_sin) <= other_ahead)
        & (abs(dy * other_cos - dx * other_sin) <= other_aside)
    )


@inlined
def slide(setting: Setting, state: Floats) -> tuple[float, float]:
    """The velocity that projects an ego, in its frame. NAVSIM's is forward even when reversing."""
    vx, vy = state[VX], state[VY]
    if setting.any_overlap:
        return vx, vy
    return math.sqrt(vx * vx + vy * vy) if vy else abs(vx), 0.0


@inlined
def meets(
    setting: Setting,
    state: Floats,
    ego_box: Floats,
    near: int,
    lookahead: int,
    pose: Floats,
    box: Box,
) -> bool:
    """Whether the ego, projected ahead, overlaps a track's box."""
    vx, vy = slide(setting, state)
    if near and vx < _TTC_STOPPED_MPS and not setting.any_overlap:
        return False
    cos, sin, ahead_s = ego_box[COS], ego_box[SIN], lookahead * setting.step_s
    dx = pose[X] - (ego_box[X] + (cos * vx - sin * vy) * ahead_s)
    dy = pose[Y] - (ego_box[Y] + (sin * vx + cos * vy) * ahead_s)
    return overlap(dx, dy, (cos, sin, setting.half_length, setting.half_width), box)


@inlined
def counts_in_closed_loop(
    setting: Setting, state: Floats, ego_box: Floats, t: int, pose: Floats, brakes: bool
) -> bool:
    """Any contact does while the ego moves. But a follower that brakes would have avoided it."""
    to_x, to_y = pose[X] - state[X], pose[Y] - state[Y]
    behind = to_x * ego_box[COS] + to_y * ego_box[SIN] < _COS_BEHIND * math.hypot(to_x, to_y)
    avoided = brakes and behind and t * setting.step_s >= _NOTICE_S
    return slide(setting, state)[0] > STOPPED_MPS and not avoided


@inlined
def is_at_fault(
    setting: Setting,
    ground: Ground,
    state: Floats,
    ego_box: Floats,
    on_road: bool,
    near: int,
    pose: Floats,
    box: Box,
    stopped: bool,
) -> bool:
    """NAVSIM's verdict on a collision with a track, or on a near one."""
    cos, sin, half_length = ego_box[COS], ego_box[SIN], setting.half_length
    # Bearings are from the rear axle of the ego as it is, not as projected.
    to_x, to_y = pose[X] - state[X], pose[Y] - state[Y]
    bearing_cos = (to_x * cos + to_y * sin) / math.sqrt(to_x * to_x + to_y * to_y)
    if not near and slide(setting, state)[0] <= STOPPED_MPS:
        return False
    if bearing_cos > _COS_AHEAD if near else stopped:
        return True
    if bearing_cos < _COS_BEHIND:
        return False
    # The front edge is a box of no length.
    dx, dy = pose[X] - ego_box[X] - half_length * cos, pose[Y] - ego_box[Y] - half_length * sin
    if not on_road or (not near and overlap(dx, dy, (cos, sin, 0.0, setting.half_width), box)):
        return True
    if near and is_in_intersection(ground, state[X], state[Y]):
        return True
    return is_in_multiple_lanes(ground, ego_box, half_length, setting.half_width)
