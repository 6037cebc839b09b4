"""Collisions, near collisions and the key agents behind them. Boxes that touch collide."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints, compiled
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.core.scene import VX, VY, Area, Scene
from ipad_sim.replay.areas import CORNERS, COS, REAR_AXLE, SIN, Footprints, in_blocks
from ipad_sim.replay.rules import Definitions, Rules

STEP, TRACK, LOOKAHEAD = range(3)
ZERO_STEP, ZERO_TRACK = 2, 3
"""The last columns of a collision: the first one that scores zero."""

_STOPPED_MPS = 0.05
_TTC_STOPPED_MPS = 0.005
_COS_AHEAD = math.cos(math.radians(30))
_COS_BEHIND = math.cos(math.radians(150))
_STATIC_OBJECT_SCORE = 0.5
_INTERSECTION = int(Area.INTERSECTION)


class Collisions(NamedTuple):
    """The fields of the same names in `Replay` and `Labels`, and both sub-scores (N,)."""

    collision: Ints
    near_collision: Ints
    no_collisions: Floats
    time_to_collision: Floats
    key_agent_corners: Floats
    key_agent_valid: Bools


def find_collisions(
    scene: Scene, states: Floats, footprints: Footprints, rules: Rules
) -> Collisions:
    """Replay the tracks against simulated states (N, S + 1, 11)."""
    count, tracks = len(states), scene.tracks
    found = Collisions(
        np.empty((count, 4), np.int64),
        np.empty((count, 3), np.int64),
        np.empty(count),
        np.empty(count),
        np.zeros((count, rules.steps, 2, CORNERS, 2), np.float32),
        np.zeros((count, rules.steps, 2), np.bool_),
    )
    lookaheads = np.array((0, *rules.ttc_lookaheads), np.int64)
    ego = (
        states,
        footprints.boxes,
        footprints.point_areas,
        footprints.multiple_lanes,
        footprints.on_road,
    )
    for block in in_blocks(*ego, *found):
        _find_collisions(
            scene.vehicle.length_m / 2,
            scene.vehicle.width_m / 2,
            tracks.poses,
            tracks.sizes_m,
            tracks.is_agent,
            tracks.speeds_mps,
            lookaheads,
            rules.ttc_last_step,
            float(rules.step_s),
            rules.definitions is Definitions.BENCH2DRIVE,
            rules.definitions is Definitions.NAVSIM_V2,
            *block,
        )
    return found


@compiled
def _overlap(
    dx: float,
    dy: float,
    cos: float,
    sin: float,
    half_length: float,
    half_width: float,
    other_cos: float,
    other_sin: float,
    other_half_length: float,
    other_half_width: float,
) -> bool:
    """Whether no axis separates two boxes; (dx, dy) leads from the first centre to the other."""
    along, across = abs(cos * other_cos + sin * other_sin), abs(cos * other_sin - sin * other_cos)
    return (
        abs(dy * cos - dx * sin)
        <= half_width + other_half_length * across + other_half_width * along
        and abs(dx * cos + dy * sin)
        <= half_length + other_half_length * along + other_half_width * across
        and abs(dy * other_cos - dx * other_sin)
        <= other_half_width + half_length * across + half_width * along
        and abs(dx * other_cos + dy * other_sin)
        <= other_half_length + half_length * along + half_width * across
    )


@compiled
def _label_key_agents(
    ego: Floats,
    poses: Floats,
    sizes: Floats,
    infractions: Ints,
    slot: int,
    corners: Floats,
    valid: Bools,
) -> None:
    """Fill one of the two slots. Proposals that share a key agent copy its corners."""
    cos, sin = math.cos(ego[HEADING]), math.sin(ego[HEADING])
    known = np.empty((len(poses), valid.shape[1], CORNERS, 2), np.float32)
    known_steps = np.zeros(len(poses), np.int64)
    for n in range(len(infractions)):
        track = infractions[n, TRACK]
        for t in range(infractions[n, STEP]):
            x, y = poses[track, t + 1, X], poses[track, t + 1, Y]
            heading = poses[track, t + 1, HEADING]
            if math.isnan(x + y + heading):
                continue
            if t >= known_steps[track]:
                known_steps[track] = t + 1
                dx, dy, turn = x - ego[X], y - ego[Y], heading - ego[HEADING]
                x, y = cos * dx + sin * dy, cos * dy - sin * dx
                turn_cos, turn_sin = math.cos(turn), math.sin(turn)
                for corner in range(CORNERS):
                    ahead = sizes[track, 0] * (0.5 if corner in (0, 3) else -0.5)
                    left = sizes[track, 1] * (0.5 if corner < 2 else -0.5)
                    known[track, t, corner, X] = x + turn_cos * ahead - turn_sin * left
                    known[track, t, corner, Y] = y + turn_sin * ahead + turn_cos * left
            valid[n, t, slot] = True
            for corner in range(CORNERS):
                corners[n, t, slot, corner, X] = known[track, t, corner, X]
                corners[n, t, slot, corner, Y] = known[track, t, corner, Y]


@compiled
def _find_collisions(
    half_length: float,
    half_width: float,
    poses: Floats,
    sizes: Floats,
    is_agent: Bools,
    track_speeds: Floats,
    lookaheads: Ints,
    ttc_last_step: int,
    step_s: float,
    any_overlap: bool,
    drop_touching: bool,
    states: Floats,
    boxes: Floats,
    point_areas: Ints,
    multiple_lanes: Bools,
    on_road: Bools,
    collision: Ints,
    near_collision: Ints,
    no_collisions: Floats,
    time_to_collision: Floats,
    key_agent_corners: Floats,
    key_agent_valid: Bools,
) -> None:
    """Pass 0 of each step looks for collisions, and the other passes for near ones.

    With `any_overlap`, as for Bench2Drive, nothing is excused, the present is not examined, and
    the ego is projected along its velocity against objects that stay put. With `drop_touching`,
    tracks that touch the ego at present are ignored throughout.
    """
    count, tracks = len(states), len(poses)
    for n in range(count):
        no_collisions[n] = time_to_collision[n] = 1.0
        for column in range(collision.shape[1]):
            collision[n, column] = -1
        for column in range(near_collision.shape[1]):
            near_collision[n, column] = -1
    reaches = np.empty(tracks)  # Centres further apart than this cannot collide.
    for track in range(tracks):
        radius = math.sqrt(sizes[track, 0] ** 2 + sizes[track, 1] ** 2) / 2
        reaches[track] = radius + math.sqrt(half_length**2 + half_width**2) + 1e-6
    dropped = np.zeros(tracks, np.bool_)
    excused = np.zeros((2, tracks, count), np.bool_)  # Collisions and near ones each keep a list.
    speeds, xs, ys = np.empty(count), np.empty(count), np.empty(count)
    world_vxs, world_vys = np.empty(count), np.empty(count)
    undecided = np.empty(count, np.uint64)

    for t in range(1 if any_overlap else 0, states.shape[1]):
        for n in range(count):
            vx, vy = states[n, t, VX], states[n, t, VY]
            speeds[n] = math.sqrt(vx * vx + vy * vy) if vy else abs(vx)
            if not any_overlap:  # NAVSIM slides the box forward, even when it is reversing.
                vx, vy = speeds[n], 0.0
            cos, sin = boxes[n, t, COS], boxes[n, t, SIN]
            world_vxs[n], world_vys[n] = cos * vx - sin * vy, sin * vx + cos * vy
        for attempt in range(len(lookaheads) if t <= ttc_last_step else 1):
            near, lookahead = attempt > 0, lookaheads[attempt]
            track_step = t if any_overlap else t + lookahead
            if track_step >= poses.shape[1]:
                continue

            remaining = np.uint64(0)
            low_x = low_y = math.inf
            high_x = high_y = -math.inf
            least_speed = _TTC_STOPPED_MPS if near and not any_overlap else 0.0
            for n in range(count):
                score = time_to_collision[n] if near else no_collisions[n]
                if score == 0 or speeds[n] < least_speed:
                    continue
                x = boxes[n, t, X] + world_vxs[n] * (lookahead * step_s)
                y = boxes[n, t, Y] + world_vys[n] * (lookahead * step_s)
                undecided[remaining], xs[remaining], ys[remaining] = n, x, y
                remaining += np.uint64(1)
                low_x, high_x = min(low_x, x), max(high_x, x)
                low_y, high_y = min(low_y, y), max(high_y, y)

            for track in range(tracks):
                x, y, reach = (
                    poses[track, track_step, X],
                    poses[track, track_step, Y],
                    reaches[track],
                )
                nearby = (
                    low_x - reach <= x <= high_x + reach and low_y - reach <= y <= high_y + reach
                )
                if not nearby or dropped[track]:
                    continue
                heading = poses[track, track_step, HEADING]
                other = (
                    math.cos(heading),
                    math.sin(heading),
                    sizes[track, 0] / 2,
                    sizes[track, 1] / 2,
                )
                for i in range(remaining):
                    dx, dy = x - xs[i], y - ys[i]
                    if dx * dx + dy * dy > reach * reach:
                        continue
                    at = undecided[i]
                    cos, sin = boxes[at, t, COS], boxes[at, t, SIN]
                    if excused[int(near), track, at] or not _overlap(
                        dx, dy, cos, sin, half_length, half_width, *other
                    ):
                        continue
                    if drop_touching and t == 0 and not near:
                        dropped[track] = True
                        break

                    # Bearings are from the rear axle of the ego as it is, not as projected.
                    to_x, to_y = x - states[at, t, X], y - states[at, t, Y]
                    bearing_cos = (to_x * cos + to_y * sin) / math.sqrt(to_x * to_x + to_y * to_y)
                    astray = multiple_lanes[at, t] or not on_road[at, t]
                    if any_overlap:
                        at_fault = True
                    elif near:
                        crossing = point_areas[at, t, REAR_AXLE] & _INTERSECTION != 0
                        at_fault = bearing_cos > _COS_AHEAD or (
                            (astray or crossing) and not bearing_cos < _COS_BEHIND
                        )
                    elif speeds[at] <= _STOPPED_MPS:
                        at_fault = False
                    elif not is_agent[track] or track_speeds[track] <= _STOPPED_MPS:
                        at_fault = True
                    elif bearing_cos < _COS_BEHIND:
                        at_fault = False
                    else:  # The front edge is a box of no length.
                        dx, dy = dx - half_length * cos, dy - half_length * sin
                        at_fault = astray or _overlap(dx, dy, cos, sin, 0.0, half_width, *other)

                    if not at_fault:
                        excused[int(near), track, at] = True
                    elif near:
                        if time_to_collision[at]:
                            time_to_collision[at] = 0.0
                            near_collision[at, STEP], near_collision[at, TRACK] = t, track
                            near_collision[at, LOOKAHEAD] = lookahead
                    elif no_collisions[at]:
                        if no_collisions[at] == 1:
                            collision[at, STEP], collision[at, TRACK] = t, track
                        no_collisions[at] = _STATIC_OBJECT_SCORE
                        if is_agent[track] or any_overlap:
                            no_collisions[at] = 0.0
                            collision[at, ZERO_STEP], collision[at, ZERO_TRACK] = t, track

    for slot in range(2):
        infractions = near_collision if slot else collision
        _label_key_agents(
            states[0, 0], poses, sizes, infractions, slot, key_agent_corners, key_agent_valid
        )
