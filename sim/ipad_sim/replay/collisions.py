"""Collisions and near collisions. Boxes that touch collide.

At each step, an ego and a track are first compared by boxes that hold them at every look-ahead.
That is done for all egos side by side, and leaves few pairs to be examined one by one.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints, compiled
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.core.scene import VX, VY, Scene
from ipad_sim.replay.areas import (
    COS,
    SIN,
    Footprints,
    Ground,
    in_blocks,
)
from ipad_sim.replay.contact import (
    STOPPED_MPS,
    Box,
    Setting,
    counts_in_closed_loop,
    is_at_fault,
    meets,
    overlap,
    slide,
)
from ipad_sim.replay.kernels import cos_sin, helper, inlined
from ipad_sim.replay.labels import SLOTS, KeyAgents
from ipad_sim.replay.rules import Definitions, Rules

STEP, TRACK, LOOKAHEAD = range(3)
ZERO_STEP, ZERO_TRACK = 2, 3
"""The last columns of a collision: the first one that scores zero."""

_HALF_LENGTH, _HALF_WIDTH = 4, 5
"""Rows of the egos' swept boxes, after X, Y, COS and SIN."""
_Bounds = tuple[float, float, float, float]
"""Least and greatest x, then least and greatest y."""
_NOWHERE = (math.inf, -math.inf, math.inf, -math.inf)

_STATIC_OBJECT_SCORE = 0.5
_ROUNDING_M = 1e-6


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
        return Collisions._make(array[rows] for array in self)

    def key_agents(self, scene: Scene) -> KeyAgents:
        """The first offenders, as the scene's tracks have them."""
        firsts = np.empty((2, len(self.collision), SLOTS), np.int64)
        firsts[..., 0], firsts[..., 1] = self.collision.T[:2], self.near_collision.T[:2]
        tracks = scene.tracks
        return KeyAgents(scene.ego_state, tracks.poses, tracks.sizes_m, firsts[TRACK], firsts[STEP])


class _Kinds(NamedTuple):
    """What A tracks are, as in `Tracks`."""

    sizes: Floats
    is_agent: Bools
    speeds: Floats
    brakes: Bools


class _Scratch(NamedTuple):
    """For the G egos and A tracks of one world.

    Attributes:
        swept: (6, G) boxes of the egos whose sub-scores can still fall, at one step.
        undecided: (G,), which egos those are.
        hits: (G,), whether each of those boxes overlaps that of the track in hand.
        close: (A,), the tracks that ever come near an ego.
        pairs: (A * G + 1, 2), each a track and an ego that may meet at one step.
        excused: (2, A, G). Collisions and near ones each keep their own.
    """

    swept: Floats
    undecided: Ints
    hits: Ints
    close: Ints
    pairs: Ints
    excused: Bools


def find_collisions(
    scene: Scene, states: Floats, footprints: Footprints, rules: Rules
) -> Collisions:
    """Replay the tracks against simulated states (N, S + 1, 11)."""
    found, worlds = Collisions.empty(len(states)), scene.tracks.poses[None]
    for egos, *outputs in in_blocks(np.arange(len(states)), *found):
        collide(scene, worlds, egos[None], states, footprints, rules, Collisions(*outputs))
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
    setting = Setting(
        half_length=scene.vehicle.length_m / 2,
        half_width=scene.vehicle.width_m / 2,
        step_s=float(rules.step_s),
        ttc_last_step=rules.ttc_last_step,
        any_overlap=rules.definitions is Definitions.BENCH2DRIVE,
        # Official quirk: only log replay deletes what touches the ego at the start.
        drop_touching=rules.definitions is Definitions.NAVSIM_V2 and not rules.reactive,
        closed_loop_blame=rules.closed_loop_blame,
    )
    tracks = scene.tracks
    brakes = np.ones_like(tracks.is_agent) if tracks.brakes is None else tracks.brakes
    kinds = _Kinds(tracks.sizes_m, tracks.is_agent, tracks.speeds_mps, brakes)
    lookaheads, ground = np.array((0, *rules.ttc_lookaheads), np.int64), Ground.of(scene.road_map)
    # Plain tuples, because Numba takes several microseconds to recognise a named one.
    parts = tuple(setting), tuple(kinds), tuple(ground), tuple(found)
    _find_collisions(*parts, lookaheads, worlds, egos, states, footprints.boxes, footprints.on_road)


@inlined
def _widen(bounds: _Bounds, x: float, y: float, reach_x: float, reach_y: float) -> _Bounds:
    west, east, south, north = bounds
    return (
        min(west, x - reach_x),
        max(east, x + reach_x),
        min(south, y - reach_y),
        max(north, y + reach_y),
    )


@inlined
def _is_within(bounds: _Bounds, x: float, y: float, margin: float) -> bool:
    west, east, south, north = bounds
    return (
        (west - margin <= x) & (x <= east + margin) & (south - margin <= y) & (y <= north + margin)
    )


@compiled
def _find_collisions(
    setting_fields: tuple[Any, ...],
    kinds_fields: tuple[Any, ...],
    ground_fields: tuple[Any, ...],
    found_fields: tuple[Any, ...],
    lookaheads: Ints,
    worlds: Floats,
    egos: Ints,
    states: Floats,
    boxes: Floats,
    on_road: Bools,
) -> None:
    """The first of the `lookaheads` is 0, for collisions. The others are for near ones."""
    setting, kinds = Setting(*setting_fields), _Kinds(*kinds_fields)
    ground, found = Ground(*ground_fields), Collisions(*found_fields)
    count, tracks = egos.shape[1], worlds.shape[1]
    scratch = _Scratch(
        np.empty((_HALF_WIDTH + 1, count)),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty(tracks, np.int64),
        np.empty((tracks * count + 1, 2), np.int64),
        np.empty((2, tracks, count), np.bool_),
    )
    for world in range(len(worlds)):
        first = world * count
        _collide_in_world(
            setting,
            kinds,
            ground,
            lookaheads,
            worlds[world],
            egos[world],
            states,
            boxes,
            on_road,
            scratch,
            found,
            first,
        )


@helper
def _collide_in_world(
    setting: Setting,
    kinds: _Kinds,
    ground: Ground,
    lookaheads: Ints,
    poses: Floats,
    egos: Ints,
    states: Floats,
    boxes: Floats,
    on_road: Bools,
    scratch: _Scratch,
    found: Collisions,
    first: int,
) -> None:
    """Fill the rows of `found` from `first` on."""
    for row in range(first, first + len(egos)):
        found.no_collisions[row] = found.time_to_collision[row] = 1.0
        for column in range(found.collision.shape[1]):
            found.collision[row, column] = -1
        for column in range(found.near_collision.shape[1]):
            found.near_collision[row, column] = -1
    longest_s = 0.0
    for lookahead in lookaheads:
        longest_s = max(longest_s, lookahead * setting.step_s)
    close = _find_close_tracks(setting, kinds.sizes, poses, egos, states, boxes, longest_s, scratch)

    for t in range(int(setting.any_overlap), states.shape[1] if close else 0):
        attempts = lookaheads[: len(lookaheads) if t <= setting.ttc_last_step else 1]
        ahead_s = longest_s if len(attempts) > 1 else 0.0
        count, bounds = _sweep_egos(setting, egos, states, boxes, t, ahead_s, found, first, scratch)
        pairs, moving = 0, attempts[: 1 if setting.any_overlap else len(attempts)]
        for track in scratch.close[: close if count else 0]:
            x, y, box = _sweep_track(poses[track, t:], kinds.sizes[track], moving, bounds)
            if not math.isnan(x):
                pairs = _add_pairs(track, x, y, box, count, pairs, scratch)

        for attempt, lookahead in enumerate(attempts):
            near, step = min(attempt, 1), t if setting.any_overlap else t + lookahead
            scores = found.time_to_collision if near else found.no_collisions
            for pair in range(pairs if step < poses.shape[1] else 0):
                track, n = scratch.pairs[pair, 0], scratch.pairs[pair, 1]
                if scores[first + n] == 0 or scratch.excused[near, track, n]:
                    continue
                state, ego_box, pose = states[egos[n], t], boxes[egos[n], t], poses[track, step]
                cos, sin = cos_sin(pose[HEADING])
                box = cos, sin, kinds.sizes[track, 0] / 2, kinds.sizes[track, 1] / 2
                if not meets(setting, state, ego_box, near, lookahead, pose, box):
                    continue
                # Official quirk: a track is stopped or not by its first step, whatever follows.
                stopped = not kinds.is_agent[track] or kinds.speeds[track] <= STOPPED_MPS
                if setting.drop_touching and t == 0 and not near:
                    scratch.excused[0, track, n] = scratch.excused[1, track, n] = True
                elif setting.closed_loop_blame and not near:
                    if counts_in_closed_loop(setting, state, ego_box, t, pose, kinds.brakes[track]):
                        _record(found, first + n, t, near, track, lookahead, True)
                    else:
                        scratch.excused[near, track, n] = True
                elif setting.any_overlap or is_at_fault(
                    setting, ground, state, ego_box, on_road[egos[n], t], near, pose, box, stopped
                ):
                    zero = kinds.is_agent[track] or setting.any_overlap
                    _record(found, first + n, t, near, track, lookahead, zero)
                else:
                    scratch.excused[near, track, n] = True


@inlined
def _find_close_tracks(
    setting: Setting,
    sizes: Floats,
    poses: Floats,
    egos: Ints,
    states: Floats,
    boxes: Floats,
    longest_s: float,
    scratch: _Scratch,
) -> int:
    """List the tracks that ever come near the egos, projected or not. Return how many."""
    bounds, count = _NOWHERE, 0
    for ego in egos:
        for t in range(states.shape[1]):
            reach = (abs(states[ego, t, VX]) + abs(states[ego, t, VY])) * longest_s
            bounds = _widen(bounds, boxes[ego, t, X], boxes[ego, t, Y], reach, reach)
    for track in range(len(poses)):
        reach = (sizes[track, 0] + sizes[track, 1]) / 2 + setting.half_length + setting.half_width
        for t in range(poses.shape[1]):
            if _is_within(bounds, poses[track, t, X], poses[track, t, Y], reach):
                scratch.close[count] = track
                for n in range(len(egos)):
                    scratch.excused[0, track, n] = scratch.excused[1, track, n] = False
                count += 1
                break
    return count


@inlined
def _sweep_egos(
    setting: Setting,
    egos: Ints,
    states: Floats,
    boxes: Floats,
    t: int,
    longest_s: float,
    found: Collisions,
    first: int,
    scratch: _Scratch,
) -> tuple[int, _Bounds]:
    """Fill `scratch.swept`. Return how many boxes it has, and their bounds."""
    swept, count, bounds = scratch.swept, 0, _NOWHERE
    for n, ego in enumerate(egos):
        half_s = longest_s / 2 if found.time_to_collision[first + n] else 0.0
        if not (found.no_collisions[first + n] or found.time_to_collision[first + n]):
            continue
        vx, vy = slide(setting, states[ego, t])
        cos, sin = boxes[ego, t, COS], boxes[ego, t, SIN]
        x = boxes[ego, t, X] + (cos * vx - sin * vy) * half_s
        y = boxes[ego, t, Y] + (sin * vx + cos * vy) * half_s
        length = setting.half_length + abs(vx) * half_s + _ROUNDING_M
        width = setting.half_width + abs(vy) * half_s + _ROUNDING_M
        swept[X, count], swept[Y, count], swept[COS, count], swept[SIN, count] = x, y, cos, sin
        swept[_HALF_LENGTH, count], swept[_HALF_WIDTH, count] = length, width
        scratch.undecided[count] = n
        cos, sin = abs(cos), abs(sin)
        bounds = _widen(bounds, x, y, length * cos + width * sin, length * sin + width * cos)
        count += 1
    return count, bounds


@inlined
def _sweep_track(
    poses: Floats, size: Floats, lookaheads: Ints, egos: _Bounds
) -> tuple[float, float, Box]:
    """A box that holds a track at each look-ahead at which it is near the egos; else x is NaN."""
    radius, extent = (size[0] + size[1]) / 2, _NOWHERE
    x = y = heading = cos = sin = math.nan
    for step in lookaheads:
        if step >= len(poses) or not _is_within(egos, poses[step, X], poses[step, Y], radius):
            continue
        if math.isnan(x):
            x, y, heading = poses[step, X], poses[step, Y], poses[step, HEADING]
            cos, sin = cos_sin(heading)
        dx, dy = poses[step, X] - x, poses[step, Y] - y
        swing = radius * min(abs(poses[step, HEADING] - heading), 1.0)  # How far corners turn.
        extent = _widen(extent, dx * cos + dy * sin, dy * cos - dx * sin, swing, swing)
    rear, front, right, left = extent
    ahead, aside = (rear + front) / 2, (right + left) / 2
    box = cos, sin, (size[0] + front - rear) / 2, (size[1] + left - right) / 2
    return x + ahead * cos - aside * sin, y + ahead * sin + aside * cos, box


@inlined
def _add_pairs(
    track: int, x: float, y: float, box: Box, count: int, pairs: int, scratch: _Scratch
) -> int:
    """Pair a track with each ego whose swept box meets its own. Return how many pairs there are."""
    swept, hits, total = scratch.swept, scratch.hits, 0
    for i in range(count):
        ego_box = swept[COS, i], swept[SIN, i], swept[_HALF_LENGTH, i], swept[_HALF_WIDTH, i]
        hit = overlap(x - swept[X, i], y - swept[Y, i], ego_box, box)
        hits[i] = hit
        total += hit
    for i in range(count if total else 0):
        scratch.pairs[pairs, 0], scratch.pairs[pairs, 1] = track, scratch.undecided[i]
        pairs += hits[i]
    return pairs


@inlined
def _record(
    found: Collisions, row: int, t: int, near: int, track: int, lookahead: int, zero: bool
) -> None:
    if near:
        found.time_to_collision[row] = 0.0
        found.near_collision[row, STEP], found.near_collision[row, TRACK] = t, track
        found.near_collision[row, LOOKAHEAD] = lookahead
        return
    if found.no_collisions[row] == 1:
        found.collision[row, STEP], found.collision[row, TRACK] = t, track
    found.no_collisions[row] = 0.0 if zero else _STATIC_OBJECT_SCORE
    if zero:
        found.collision[row, ZERO_STEP], found.collision[row, ZERO_TRACK] = t, track
