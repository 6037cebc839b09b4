"""Collisions and near collisions. Boxes that touch collide."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.core.scene import VX, VY, Area, Scene
from ipad_sim.replay.areas import COS, REAR_AXLE, SIN, Footprints, in_blocks
from ipad_sim.replay.kernels import cos_sin, helper, kernel
from ipad_sim.replay.labels import SLOTS, KeyAgents
from ipad_sim.replay.rules import Definitions, Rules

STEP, TRACK, LOOKAHEAD = range(3)
ZERO_STEP, ZERO_TRACK = 2, 3
"""The last columns of a collision: the first one that scores zero."""

_VX, _VY = 4, 5
"""Rows of the egos that are still undecided, after those of their boxes."""

_Box = tuple[float, float, float, float]
"""Cosine and sine of the heading, half the length and half the width."""
_Bounds = tuple[float, float, float, float]
"""Least and greatest x, then least and greatest y."""
_NOWHERE = (math.inf, -math.inf, math.inf, -math.inf)

_STOPPED_MPS = 0.05
_TTC_STOPPED_MPS = 0.005
_COS_AHEAD = math.cos(math.radians(30))
_COS_BEHIND = math.cos(math.radians(150))
_STATIC_OBJECT_SCORE = 0.5
_INTERSECTION = int(Area.INTERSECTION)


class Collisions(NamedTuple):
    """The fields of the same names in `Replay`, and both sub-scores (N,)."""

    collision: Ints
    near_collision: Ints
    no_collisions: Floats
    time_to_collision: Floats

    @classmethod
    def empty(cls, count: int) -> Collisions:
        """Room for the results of `count` egos."""
        steps = np.empty((count, 4), np.int64), np.empty((count, 3), np.int64)
        return cls(*steps, np.empty(count), np.empty(count))

    def rows(self, rows: slice) -> Collisions:
        """The results of some of the egos."""
        return Collisions(*(array[rows] for array in self))

    def key_agents(self, scene: Scene) -> KeyAgents:
        """The first offenders, as the scene's tracks have them."""
        firsts = np.empty((2, len(self.collision), SLOTS), np.int64)
        firsts[..., 0], firsts[..., 1] = self.collision.T[:2], self.near_collision.T[:2]
        tracks = scene.tracks
        return KeyAgents(scene.ego_state, tracks.poses, tracks.sizes_m, firsts[TRACK], firsts[STEP])


class _Setting(NamedTuple):
    """The ego's size, what the tracks are, and the rules.

    Attributes:
        lookaheads: 0 for collisions, then those for near ones.
        any_overlap: As for Bench2Drive, nothing is excused, the present is not examined, and the
            ego is projected along its velocity against objects that stay put.
        drop_touching: Tracks that touch the ego at present are ignored throughout.
    """

    half_length: float
    half_width: float
    sizes: Floats
    is_agent: Bools
    speeds: Floats
    lookaheads: Ints
    ttc_last_step: int
    step_s: float
    any_overlap: bool
    drop_touching: bool


class _Scratch(NamedTuple):
    """For the G egos and A tracks of one world.

    Attributes:
        live: (6, G), the egos whose sub-score can still fall, at one step.
        live_egos: (G,), which those are.
        hits: (G,), whether each overlaps the track in hand.
        close: (A,), the tracks that ever come near an ego.
        reaches: (A,); centres further apart than this cannot collide.
        excused: (2, A, G). Collisions and near ones each keep their own.
    """

    live: Floats
    live_egos: Ints
    hits: Bools
    close: Ints
    reaches: Floats
    excused: Bools


def find_collisions(
    scene: Scene, states: Floats, footprints: Footprints, rules: Rules
) -> Collisions:
    """Replay the tracks against simulated states (N, S + 1, 11)."""
    found, egos = Collisions.empty(len(states)), np.arange(len(states))
    for rows, *outputs in in_blocks(egos, *found):
        block = Collisions(*outputs)
        collide(scene, scene.tracks.poses[None], rows[None], states, footprints, rules, block)
    return found


def collide(
    scene: Scene,
    worlds: Floats,
    egos: Ints,
    states: Floats,
    footprints: Footprints,
    rules: Rules,
    found: Collisions,
) -> None:
    """Fill W * G rows of `found`, for G egos in each of W worlds.

    Args:
        worlds: (W, A, S + 1 or more, 3), the poses of the scene's tracks in each.
        egos: (W, G) rows of `states` and `footprints`.
    """
    tracks, count = scene.tracks, egos.shape[1]
    setting = _Setting(
        half_length=scene.vehicle.length_m / 2,
        half_width=scene.vehicle.width_m / 2,
        sizes=tracks.sizes_m,
        is_agent=tracks.is_agent,
        speeds=tracks.speeds_mps,
        lookaheads=np.array((0, *rules.ttc_lookaheads), np.int64),
        ttc_last_step=rules.ttc_last_step,
        step_s=float(rules.step_s),
        any_overlap=rules.definitions is Definitions.BENCH2DRIVE,
        # Official quirk: only log replay deletes what touches the ego at the start.
        drop_touching=rules.definitions is Definitions.NAVSIM_V2 and not rules.reactive,
    )
    scratch = _Scratch(
        live=np.empty((_VY + 1, count)),
        live_egos=np.empty(count, np.int64),
        hits=np.empty(count, np.bool_),
        close=np.empty(len(tracks.poses), np.int64),
        reaches=np.empty(len(tracks.poses)),
        excused=np.empty((2, len(tracks.poses), count), np.bool_),
    )
    _find_collisions(setting, worlds, egos, states, footprints, scratch, found)


@helper
def _overlap(dx: float, dy: float, box: _Box, other: _Box) -> bool:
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


@helper
def _widen(bounds: _Bounds, x: float, y: float, margin: float) -> _Bounds:
    west, east, south, north = bounds
    return (
        min(west, x - margin),
        max(east, x + margin),
        min(south, y - margin),
        max(north, y + margin),
    )


@helper
def _is_within(bounds: _Bounds, x: float, y: float, margin: float) -> bool:
    west, east, south, north = bounds
    return (
        (west - margin <= x) & (x <= east + margin) & (south - margin <= y) & (y <= north + margin)
    )


@kernel
def _find_collisions(
    setting: _Setting,
    worlds: Floats,
    egos: Ints,
    states: Floats,
    footprints: Footprints,
    scratch: _Scratch,
    found: Collisions,
) -> None:
    for row in range(len(found.collision)):
        found.no_collisions[row] = found.time_to_collision[row] = 1.0
        for column in range(found.collision.shape[1]):
            found.collision[row, column] = -1
        for column in range(found.near_collision.shape[1]):
            found.near_collision[row, column] = -1
    for world in range(len(worlds)):
        poses, rows, first = worlds[world], egos[world], world * egos.shape[1]
        close = _find_close_tracks(setting, poses, rows, states, footprints.boxes, scratch)
        for t in range(int(setting.any_overlap), states.shape[1] if close else 0):
            for near in range(2 if t <= setting.ttc_last_step else 1):
                scores = (found.time_to_collision if near else found.no_collisions)[first:]
                count, places, velocities = _gather_undecided(
                    setting, rows, states, footprints.boxes, scores, t, near, scratch
                )
                for attempt in range(near, len(setting.lookaheads) if near else 1):
                    lookahead = setting.lookaheads[attempt]
                    step = t if setting.any_overlap else t + lookahead
                    ahead_s = lookahead * setting.step_s
                    bounds = (
                        places[0] + velocities[0] * ahead_s,
                        places[1] + velocities[1] * ahead_s,
                        places[2] + velocities[2] * ahead_s,
                        places[3] + velocities[3] * ahead_s,
                    )
                    for at in range(close if count and step < poses.shape[1] else 0):
                        track = scratch.close[at]
                        x, y = poses[track, step, X], poses[track, step, Y]
                        if not _is_within(bounds, x, y, scratch.reaches[track]):
                            continue
                        cos, sin = cos_sin(poses[track, step, HEADING])
                        box = cos, sin, setting.sizes[track, 0] / 2, setting.sizes[track, 1] / 2
                        if not _find_hits(setting, x, y, box, ahead_s, count, scratch):
                            continue
                        if setting.drop_touching and t == 0 and not near:
                            scratch.reaches[track] = -math.inf
                            continue
                        for i in range(count):
                            n = scratch.live_egos[i]
                            if not scratch.hits[i] or scratch.excused[near, track, n]:
                                continue
                            if setting.any_overlap or _is_at_fault(
                                setting, states, footprints, rows[n], t, near, track, x, y, box
                            ):
                                _record(setting, found, first + n, t, near, track, lookahead)
                            else:
                                scratch.excused[near, track, n] = True


@helper
def _find_close_tracks(
    setting: _Setting, poses: Floats, egos: Ints, states: Floats, boxes: Floats, scratch: _Scratch
) -> int:
    """List the tracks that ever come near the egos, projected or not. Return how many."""
    longest_s, bounds, count = 0.0, _NOWHERE, 0
    for lookahead in setting.lookaheads:
        longest_s = max(longest_s, lookahead * setting.step_s)
    for ego in egos:
        for t in range(states.shape[1]):
            slide = (abs(states[ego, t, VX]) + abs(states[ego, t, VY])) * longest_s
            bounds = _widen(bounds, boxes[ego, t, X], boxes[ego, t, Y], slide)
    ego_radius = math.sqrt(setting.half_length**2 + setting.half_width**2) + 1e-6
    for track in range(len(poses)):
        radius = math.sqrt(setting.sizes[track, 0] ** 2 + setting.sizes[track, 1] ** 2) / 2
        for t in range(poses.shape[1]):
            if _is_within(bounds, poses[track, t, X], poses[track, t, Y], radius + ego_radius):
                scratch.close[count], scratch.reaches[track] = track, radius + ego_radius
                for n in range(len(egos)):
                    scratch.excused[0, track, n] = scratch.excused[1, track, n] = False
                count += 1
                break
    return count


@helper
def _gather_undecided(
    setting: _Setting,
    egos: Ints,
    states: Floats,
    boxes: Floats,
    scores: Floats,
    t: int,
    near: int,
    scratch: _Scratch,
) -> tuple[int, _Bounds, _Bounds]:
    """Fill `scratch.live`. Return how many egos it has, and the bounds of places and velocities."""
    live, count, places, velocities = scratch.live, 0, _NOWHERE, _NOWHERE
    for n in range(len(egos)):
        if scores[n] == 0:
            continue
        ego = egos[n]
        vx, vy = states[ego, t, VX], states[ego, t, VY]
        if not setting.any_overlap:  # NAVSIM slides the box forward, even when it is reversing.
            vx, vy = math.sqrt(vx * vx + vy * vy) if vy else abs(vx), 0.0
            if near and vx < _TTC_STOPPED_MPS:
                continue
        x, y, cos, sin = boxes[ego, t, X], boxes[ego, t, Y], boxes[ego, t, COS], boxes[ego, t, SIN]
        vx, vy = cos * vx - sin * vy, sin * vx + cos * vy
        live[X, count], live[Y, count], live[COS, count], live[SIN, count] = x, y, cos, sin
        live[_VX, count], live[_VY, count], scratch.live_egos[count] = vx, vy, n
        places, velocities = _widen(places, x, y, 0.0), _widen(velocities, vx, vy, 0.0)
        count += 1
    return count, places, velocities


@helper
def _find_hits(
    setting: _Setting, x: float, y: float, box: _Box, ahead_s: float, count: int, scratch: _Scratch
) -> bool:
    """Mark the undecided egos that overlap a box when projected. Return whether any does."""
    live, hits, total = scratch.live, scratch.hits, 0
    for i in range(count):
        dx = x - (live[X, i] + live[_VX, i] * ahead_s)
        dy = y - (live[Y, i] + live[_VY, i] * ahead_s)
        hit = _overlap(
            dx, dy, (live[COS, i], live[SIN, i], setting.half_length, setting.half_width), box
        )
        hits[i] = hit
        total += hit
    return total > 0


@helper
def _is_at_fault(
    setting: _Setting,
    states: Floats,
    footprints: Footprints,
    ego: int,
    t: int,
    near: int,
    track: int,
    x: float,
    y: float,
    box: _Box,
) -> bool:
    """NAVSIM's verdict on a collision, or a near one, with a track whose box is at (x, y)."""
    cos, sin = footprints.boxes[ego, t, COS], footprints.boxes[ego, t, SIN]
    # Bearings are from the rear axle of the ego as it is, not as projected.
    to_x, to_y = x - states[ego, t, X], y - states[ego, t, Y]
    bearing_cos = (to_x * cos + to_y * sin) / math.sqrt(to_x * to_x + to_y * to_y)
    behind = bearing_cos < _COS_BEHIND
    astray = footprints.multiple_lanes[ego, t] or not footprints.on_road[ego, t]
    if near:
        crossing = footprints.point_areas[ego, t, REAR_AXLE] & _INTERSECTION != 0
        return bool(bearing_cos > _COS_AHEAD or ((astray or crossing) and not behind))
    if math.sqrt(states[ego, t, VX] ** 2 + states[ego, t, VY] ** 2) <= _STOPPED_MPS:
        return False
    # Official quirk: a track is stopped or not by its first step, whatever it does later.
    if not setting.is_agent[track] or setting.speeds[track] <= _STOPPED_MPS:
        return True
    dx = x - footprints.boxes[ego, t, X] - setting.half_length * cos
    dy = y - footprints.boxes[ego, t, Y] - setting.half_length * sin
    front_edge = cos, sin, 0.0, setting.half_width
    return not behind and (astray or _overlap(dx, dy, front_edge, box))


@helper
def _record(
    setting: _Setting, found: Collisions, row: int, t: int, near: int, track: int, lookahead: int
) -> None:
    if near:
        if found.time_to_collision[row]:
            found.time_to_collision[row] = 0.0
            found.near_collision[row, STEP], found.near_collision[row, TRACK] = t, track
            found.near_collision[row, LOOKAHEAD] = lookahead
    elif found.no_collisions[row]:
        if found.no_collisions[row] == 1:
            found.collision[row, STEP], found.collision[row, TRACK] = t, track
        found.no_collisions[row] = _STATIC_OBJECT_SCORE
        if setting.is_agent[track] or setting.any_overlap:
            found.no_collisions[row] = 0.0
            found.collision[row, ZERO_STEP], found.collision[row, ZERO_TRACK] = t, track
