"""Drive the traffic against each simulated ego, with the intelligent driver model.

Most vehicles never notice the ego. So each ego's traffic is compared with that of the ego before,
and a vehicle looks again only at those of its neighbours that have done something else this time.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.core.scene import VX, VY, Scene
from ipad_sim.replay.kernels import cos_sin, inlined, kernel
from ipad_sim.replay.reactive.shapes import (
    ARC,
    Shapes,
    add_strip,
    distance,
    empty_shapes,
    middle_y,
    segment_at,
    separation,
    set_box,
    split_path,
)

RANGE_M = 100.0
"""A driven vehicle that is further than this from the ego's rear axle is removed for good."""

SPEED, _PROGRESS, _COS, _SIN = range(3, 7)
"""Columns of a driven vehicle's motion, after X, Y and HEADING."""

_STEP_S = 0.1
_MIN_GAP_M = 1.0
_HEADWAY_S = 1.5
_ACCELERATION_MPS2 = 1.0
_BRAKING_MPS2 = 2.0
_NOBODY = -1


class _Fleet(NamedTuple):
    """V driven and K parked vehicles, and what the driven ones did beside the last ego.

    The shapes are those of the driven vehicles, of the parked ones, of the ego, and of the path
    that the vehicle whose turn it is has left to go.

    Attributes:
        tracks: (V + K,), their rows among the scene's tracks.
        starts: (V + K, 3) poses at step 0, which for driven vehicles are moved to the baseline.
        half_sizes: (V + K, 2).
        targets_mps: (V,).
        neighbours: (V + K, V + K), the vehicles that each may ever meet; -1 ends a row.
        motion: (S + 1, V, 7). The speed is NaN once a vehicle has been removed.
        leaders: (S + 1, V), the nearest other vehicle on the path, or -1.
        gaps_m: (S + 1, V), the distance to it.
        changed: (V,), whether a vehicle is now otherwise than it was beside the last ego.
        moved_to: (V,), the step that each vehicle's shape is at.
    """

    tracks: Ints
    starts: Floats
    half_sizes: Floats
    targets_mps: Floats
    neighbours: Ints
    motion: Floats
    leaders: Ints
    gaps_m: Floats
    changed: Bools
    moved_to: Ints


class ReactiveTraffic:
    """One scene's traffic over S steps. It keeps scratch space, so each thread needs its own."""

    def __init__(self, scene: Scene, steps: int) -> None:
        traffic, tracks = scene.traffic, scene.tracks
        if traffic is None:
            raise InputError(
                f"Reactive traffic needs the map's lanes, and {scene!r} has none. Load its cache "
                "with load_metric_cache(path, maps=FOLDER), or prepare it again from its log."
            )
        if traffic.failure:
            raise InputError(f"NAVSIM cannot run reactive traffic in {scene!r}: {traffic.failure}.")
        self._ego_half_size = scene.vehicle.length_m / 2, scene.vehicle.width_m / 2
        # Step 0 is the present frame as logged. After it, only the other kinds are replayed.
        self._logged = tracks.poses[:, : steps + 1].reshape(-1, steps + 1, 3).copy()
        self._logged[~traffic.in_present_frame, 0] = np.nan
        self._logged[traffic.is_vehicle, 1:] = np.nan

        rows, driven = np.concatenate([traffic.driven, traffic.parked]), len(traffic.driven)
        self._shapes = empty_shapes(traffic.paths, traffic.path_starts, len(rows) + 2)
        self._fleet = _Fleet(
            tracks=rows,
            starts=np.concatenate([traffic.start_poses, self._logged[traffic.parked, 0]]),
            half_sizes=tracks.sizes_m[rows] / 2,
            targets_mps=traffic.target_speeds_mps,
            neighbours=np.empty((len(rows), len(rows)), np.int64),
            motion=np.full((steps + 1, driven, _SIN + 1), np.nan),
            leaders=np.empty((steps + 1, driven), np.int64),
            gaps_m=np.empty((steps + 1, driven)),
            changed=np.empty(driven, np.bool_),
            moved_to=np.empty(driven, np.int64),
        )
        self._fleet.motion[0, :, SPEED] = tracks.speeds_mps[traffic.driven]
        self._fleet.motion[0, :, _PROGRESS] = traffic.start_progress_m
        self._is_new = True

    def run(self, states: Floats) -> Floats:
        """Poses (N, A, S + 1, 3) of all tracks, beside each of N egos (N, S + 1, 11)."""
        poses = np.empty((len(states), *self._logged.shape))
        poses[:] = self._logged
        _run(self._fleet, self._shapes, self._is_new, *self._ego_half_size, states, poses)
        self._is_new = self._is_new and not len(states)
        return poses

    @property
    def last_speeds_mps(self) -> Floats:
        """(S + 1, V), of the driven vehicles beside the last ego; NaN once they are removed."""
        return self._fleet.motion[..., SPEED].copy()


@kernel
def _run(
    fleet: _Fleet,
    shapes: Shapes,
    is_new: bool,
    ego_half_length: float,
    ego_half_width: float,
    states: Floats,
    poses: Floats,
) -> None:
    driven, ego, motion = len(fleet.changed), len(fleet.tracks), fleet.motion
    if is_new:
        _prepare(fleet, shapes)
    for n in range(len(states)):
        for vehicle in range(driven):
            fleet.changed[vehicle] = is_new and n == 0
            fleet.moved_to[vehicle] = 0
            _set_start_box(fleet, shapes, vehicle)
        for t in range(1, states.shape[1]):
            # Official quirk: traffic sees the ego a step late, in a box centred on its rear axle.
            x, y, heading = states[n, t - 1, X], states[n, t - 1, Y], states[n, t - 1, HEADING]
            cos, sin = math.cos(heading), math.sin(heading)
            set_box(shapes, ego, x, y, cos, sin, ego_half_length, ego_half_width)
            speed = math.sqrt(states[n, t - 1, VX] ** 2 + states[n, t - 1, VY] ** 2)
            _remove_distant(fleet, t, x, y)
            for vehicle in range(driven):
                if fleet.moved_to[vehicle] != _NOBODY:
                    _take_turn(fleet, shapes, vehicle, t, speed * cos, speed * sin)
                    for column in range(HEADING + 1):
                        poses[n, fleet.tracks[vehicle], t, column] = motion[t, vehicle, column]
            _show_parked(fleet, shapes, t, poses[n])


@inlined
def _prepare(fleet: _Fleet, shapes: Shapes) -> None:
    """Put the vehicles at their starts, and find who may ever meet whom."""
    driven, count, motion = len(fleet.changed), len(fleet.tracks), fleet.motion
    ahead = count + 1
    for vehicle in range(count):
        _set_start_box(fleet, shapes, vehicle)
        if vehicle < driven:
            split_path(shapes, vehicle, fleet.half_sizes[vehicle, 1])
            _place(fleet, shapes, vehicle, 0)
            rear_m = motion[0, vehicle, _PROGRESS] - fleet.half_sizes[vehicle, 0]
            add_strip(shapes, vehicle, vehicle, _earliest_start(shapes, vehicle, rear_m), math.inf)
    for vehicle in range(count):
        looking = vehicle
        if vehicle < driven:
            start_m = _earliest_start(shapes, vehicle, motion[0, vehicle, _PROGRESS])
            _set_path_ahead(fleet, shapes, vehicle, start_m)
            looking = ahead
        found = 0
        for other in range(driven if vehicle < driven else vehicle):
            # A driven vehicle's box may swing out of its strip, but never further than this.
            reach_m = fleet.half_sizes[other, 0] if other < driven else 0.0
            if other != vehicle and separation(shapes, looking, other)[0] <= reach_m:
                fleet.neighbours[vehicle, found] = other
                found += 1
        fleet.neighbours[vehicle, found] = _NOBODY


@inlined
def _earliest_start(shapes: Shapes, vehicle: int, start_m: float) -> float:
    """Where a strip that now starts at `start_m` may start later: perhaps at the last segment."""
    return float(min(start_m, shapes.paths[shapes.path_starts[vehicle + 1] - 2, ARC]))


@inlined
def _set_start_box(fleet: _Fleet, shapes: Shapes, vehicle: int) -> None:
    x, y, heading = fleet.starts[vehicle, X], fleet.starts[vehicle, Y], fleet.starts[vehicle, 2]
    half_length, half_width = fleet.half_sizes[vehicle, 0], fleet.half_sizes[vehicle, 1]
    set_box(shapes, vehicle, x, y, math.cos(heading), math.sin(heading), half_length, half_width)


@inlined
def _set_path_ahead(fleet: _Fleet, shapes: Shapes, vehicle: int, start_m: float) -> None:
    ahead = len(fleet.tracks) + 1
    set_box(shapes, ahead, 0.0, 0.0, 1.0, 0.0, -1.0, fleet.half_sizes[vehicle, 1])
    add_strip(shapes, ahead, vehicle, start_m, math.inf)


@inlined
def _set_moved_box(fleet: _Fleet, shapes: Shapes, shape: int, vehicle: int, t: int) -> None:
    motion, half_sizes = fleet.motion, fleet.half_sizes
    x, y = motion[t, vehicle, X], motion[t, vehicle, Y]
    cos, sin = motion[t, vehicle, _COS], motion[t, vehicle, _SIN]
    set_box(shapes, shape, x, y, cos, sin, half_sizes[vehicle, 0], half_sizes[vehicle, 1])


@inlined
def _place(fleet: _Fleet, shapes: Shapes, vehicle: int, t: int) -> None:
    """The pose at a vehicle's progress. Official quirk: it stays at the end of its one lane."""
    motion, paths = fleet.motion, shapes.paths
    at = segment_at(shapes, vehicle, motion[t, vehicle, _PROGRESS])
    passed_m = motion[t, vehicle, _PROGRESS] - paths[at, ARC]
    fraction = min(passed_m / (paths[at + 1, ARC] - paths[at, ARC]), 1.0)
    for column in range(HEADING + 1):
        change = paths[at + 1, column] - paths[at, column]
        motion[t, vehicle, column] = paths[at, column] + fraction * change
    heading = motion[t, vehicle, HEADING]
    motion[t, vehicle, _COS], motion[t, vehicle, _SIN] = cos_sin(heading)


@inlined
def _remove_distant(fleet: _Fleet, t: int, ego_x: float, ego_y: float) -> None:
    motion = fleet.motion
    for vehicle in range(len(fleet.changed)):
        dx, dy = motion[t - 1, vehicle, X] - ego_x, motion[t - 1, vehicle, Y] - ego_y
        was_removed = math.isnan(motion[t, vehicle, SPEED])
        if fleet.moved_to[vehicle] == _NOBODY or dx * dx + dy * dy > RANGE_M * RANGE_M:
            fleet.moved_to[vehicle], motion[t, vehicle, SPEED] = _NOBODY, math.nan
            fleet.changed[vehicle] = not was_removed
        elif was_removed:
            fleet.changed[vehicle] = True


@inlined
def _nearer_leader(
    fleet: _Fleet, shapes: Shapes, vehicle: int, other: int, leader: int, gap_m: float
) -> tuple[int, float]:
    """The other shape and its distance if it is on the path ahead and nearer, else the leader."""
    ahead = len(fleet.tracks) + 1
    least_m, on_path = separation(shapes, ahead, other)
    if least_m > 0:
        return leader, gap_m
    # Official quirk: the gap is between shapes, which reach ahead of the vehicles' boxes.
    least_m, touching = separation(shapes, vehicle, other)
    if least_m > gap_m or not (on_path or distance(shapes, ahead, other) == 0):
        return leader, gap_m
    distance_m = 0.0 if touching else distance(shapes, vehicle, other)
    # Official quirk: of two equally near, the spatial index lists the more southerly first.
    if distance_m == gap_m and middle_y(shapes, other) < middle_y(shapes, leader):
        return other, gap_m
    return (other, distance_m) if distance_m < gap_m else (leader, gap_m)


@inlined
def _take_turn(
    fleet: _Fleet, shapes: Shapes, vehicle: int, t: int, ego_vx: float, ego_vy: float
) -> None:
    """Move one vehicle to step t. It sees those before it at t, and those after it at t - 1."""
    motion, ego = fleet.motion, len(fleet.tracks)
    progress_m, speed = motion[t - 1, vehicle, _PROGRESS], motion[t - 1, vehicle, SPEED]
    half_length = fleet.half_sizes[vehicle, 0]
    _set_path_ahead(fleet, shapes, vehicle, progress_m)

    leader, gap_m = fleet.leaders[t, vehicle], fleet.gaps_m[t, vehicle]
    afresh = fleet.changed[vehicle] or (leader != _NOBODY and fleet.changed[leader])
    if afresh:
        leader, gap_m = _NOBODY, math.inf
    for at in range(ego):
        other = fleet.neighbours[vehicle, at]
        if other == _NOBODY:
            break
        if (afresh or fleet.changed[other]) and fleet.moved_to[other] != _NOBODY:
            leader, gap_m = _nearer_leader(fleet, shapes, vehicle, other, leader, gap_m)
    fleet.leaders[t, vehicle], fleet.gaps_m[t, vehicle] = leader, gap_m
    leader, gap_m = _nearer_leader(fleet, shapes, vehicle, ego, leader, gap_m)

    cos, sin = motion[t - 1, vehicle, _COS], motion[t - 1, vehicle, _SIN]
    if leader == ego:
        leader_speed = ego_vx * cos + ego_vy * sin
    elif leader != _NOBODY:
        step = fleet.moved_to[leader]
        alignment = motion[step, leader, _COS] * cos + motion[step, leader, _SIN] * sin
        leader_speed = motion[step, leader, SPEED] * alignment
    else:  # Official quirk: it brakes for the end of its lane, but only without a leader.
        end_m = shapes.paths[shapes.path_starts[vehicle + 1] - 1, ARC]
        leader_speed, gap_m = 0.0, end_m - progress_m - half_length

    closing_m = speed * (speed - leader_speed) / (2 * math.sqrt(_ACCELERATION_MPS2 * _BRAKING_MPS2))
    crowding = (_MIN_GAP_M + speed * _HEADWAY_S + closing_m) / max(gap_m, _MIN_GAP_M)
    urge = 1 - (speed / fleet.targets_mps[vehicle]) ** 4 - crowding * crowding
    acceleration = min(max(_ACCELERATION_MPS2 * urge, -_BRAKING_MPS2), _ACCELERATION_MPS2)
    progress_m, speed = progress_m + _STEP_S * speed, max(speed + _STEP_S * acceleration, 0.0)

    same = progress_m == motion[t, vehicle, _PROGRESS] and speed == motion[t, vehicle, SPEED]
    fleet.changed[vehicle], fleet.moved_to[vehicle] = not same, t
    if not same:
        motion[t, vehicle, _PROGRESS], motion[t, vehicle, SPEED] = progress_m, speed
        _place(fleet, shapes, vehicle, t)
    _set_moved_box(fleet, shapes, vehicle, vehicle, t)
    reach_m = half_length + speed * _HEADWAY_S
    add_strip(shapes, vehicle, vehicle, progress_m - half_length, progress_m + reach_m)


@inlined
def _show_parked(fleet: _Fleet, shapes: Shapes, t: int, poses: Floats) -> None:
    """Official quirk: a parked vehicle is gone while it touches a driven or earlier one."""
    driven, count = len(fleet.changed), len(fleet.tracks)
    spare = count + 1
    for vehicle in range(driven, count):
        hidden = False
        for at in range(count):
            other = fleet.neighbours[vehicle, at]
            if other == _NOBODY or hidden:
                break
            if other >= driven:
                hidden = not math.isnan(poses[fleet.tracks[other], t, X])
            elif fleet.moved_to[other] != _NOBODY:
                _set_moved_box(fleet, shapes, spare, other, t)
                hidden = separation(shapes, vehicle, spare)[1]
        if not hidden:
            for column in range(HEADING + 1):
                poses[fleet.tracks[vehicle], t, column] = fleet.starts[vehicle, column]
