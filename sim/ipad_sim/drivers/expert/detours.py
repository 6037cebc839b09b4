"""How far beside the course to drive: round obstacles, and out of other drivers' way."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ipad_sim.core.arrays import Bools, Floats
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.drivers.course import Course, smoothstep
from ipad_sim.drivers.expert.body import HALF_WIDTH_M, NOSE_M, TAIL_M
from ipad_sim.episode.episode import Episode
from ipad_sim.maps import LaneKind, Waypoint
from ipad_sim.maps.tables import LEFT, RIGHT
from ipad_sim.world.state import ActorKind

SIGHT_M = 90.0
PASSING_MPS = 11.0
"""Speed in an oncoming lane."""
PASSING_GAP_M = 0.65
NUDGE_M = 1.1
"""An offset up to this needs no other lane."""
RAMP_M = 11.0
SAME_OBSTACLE_M = 25.0
"""Obstacles closer together than this are passed in one go."""
SIREN_M = 60.0
GAP_M = 3.0
"""Between bumpers, to the cars of a lane that the ego moves into for a siren."""
SEEKING_MPS = 3.0
"""How much faster or slower than those cars the ego drives, to come level with a gap."""

_BEHIND_M = SIREN_M + 10.0
_COMMITTED_M = 0.6
"""With its nose this far towards the other lane, the ego does not look for a gap again."""
_ONCOMING_LOOK_M = np.arange(0.0, 60.0, 6.0)
# Columns of an extent on the course.
_START, _END, _RIGHT_EDGE, _LEFT_EDGE = range(4)


@dataclass(frozen=True)
class Detour:
    """A stretch of the course that the rear axle drives at an offset to the left.

    A `closed` one has no way round for now, and the ego waits with room to pull out later.
    One with a `speed_mps` has no gap to move into yet, and that speed finds one.
    """

    start_m: float
    end_m: float
    offset_m: float
    against_traffic: bool = False
    closed: bool = False
    speed_mps: float | None = None

    def share(self, distances_m: Floats) -> Floats:
        """How much of the offset applies at distances along the course, from 0 to 1."""
        outside_m = np.maximum(self.start_m - distances_m, distances_m - self.end_m)
        return smoothstep(1 - outside_m / RAMP_M)


def find_detours(episode: Episode, course: Course, place: Floats, level: Bools) -> list[Detour]:
    """The detours around the ego, whose `place` (3,) is from `Course.locate`.

    `level` (A,) marks the actors that are near the ego and not on a road above or below.
    """
    actors, along_m = episode.state.actors, place[X]
    places = course.project(actors.poses, along_m - _BEHIND_M, along_m + SIGHT_M)
    alignment = np.cos(places[:, HEADING])
    extents = _extents(places, actors.sizes_m)
    in_the_way = level & _intrudes(extents) & (places[:, X] < along_m + SIGHT_M)

    cyclists = (actors.kinds == ActorKind.BICYCLE) & (alignment > 0.9)
    gain_mps = np.maximum(PASSING_MPS - actors.speeds_mps, 3.0)
    passing_s = np.maximum(extents[:, _END] - along_m, 0.0) / gain_mps
    extents[:, _END] += cyclists * actors.speeds_mps * passing_s
    parked = episode.actor_is_parked & (actors.kinds != ActorKind.WALKER)
    obstacles = extents[in_the_way & (parked | cyclists)]
    obstacles = obstacles[obstacles[:, _START].argsort()]
    reach_m = np.maximum.accumulate(obstacles[:, _END])
    breaks = np.flatnonzero(obstacles[1:, _START] - reach_m[:-1] > SAME_OBSTACLE_M) + 1
    found: list[Detour | None] = [
        _pass(episode, course, group, extents[level & parked])
        for group in np.split(obstacles, breaks)
        if len(group)
    ]

    behind_m = along_m - places[:, X]
    sirens = (actors.kinds == ActorKind.EMERGENCY_VEHICLE) & (actors.speeds_mps > 1)
    if (sirens & in_the_way & (alignment > 0.9) & (behind_m > -8) & (behind_m < SIREN_M)).any():
        others = level & ~sirens
        found.append(_give_way(episode, course, place, extents[others], actors.speeds_mps[others]))

    oncoming = level & (alignment < -0.9) & ~episode.actor_is_parked & (np.abs(places[:, Y]) < 4.5)
    if oncoming.any():
        found.append(_keep_right(episode, course, along_m, oncoming))
    return [detour for detour in found if detour is not None]


def _extents(places: Floats, sizes_m: Floats) -> Floats:
    """(M, 4) of boxes whose centres `Course.project` has placed."""
    cos, sin = np.abs(np.cos(places[:, HEADING])), np.abs(np.sin(places[:, HEADING]))
    length_m, width_m = sizes_m[:, 0], sizes_m[:, 1]
    along_m, across_m = (length_m * cos + width_m * sin) / 2, (length_m * sin + width_m * cos) / 2
    middle_m, left_m = places[:, X], places[:, Y]
    return np.column_stack(
        [middle_m - along_m, middle_m + along_m, left_m - across_m, left_m + across_m]
    )


def _intrudes(extents: Floats) -> Bools:
    room_m = HALF_WIDTH_M + 0.5
    return (extents[:, _RIGHT_EDGE] < room_m) & (extents[:, _LEFT_EDGE] > -room_m)


def _waypoint(episode: Episode, course: Course, along_m: float) -> Waypoint:
    plan = episode.plan
    plan_m = np.interp(along_m, course.distances_m, course.plan_distances_m)
    point = min(int(np.searchsorted(plan.distances_m, plan_m)), len(plan.lanes) - 1)
    return Waypoint(episode.town, int(plan.lanes[point]), float(plan.lane_distances_m[point]))


def _lane_offset(place: Waypoint, side: int) -> float | None:
    """To the centre of the lane on one side, if it is for driving the same way."""
    other = place.beside(side)
    if other is None or other.kind != LaneKind.DRIVING:
        return None
    if place.town.lanes.opposite[place.lane, side]:
        return None
    return (place.width_m + other.width_m) / (2 if side == LEFT else -2)


def _clear_of(group: Floats, parked: Floats, side: int) -> float:
    """The offset that passes obstacles (M, 4) on a side, and all else (P, 4) that stands there."""
    sign, near, far = (
        (1, _RIGHT_EDGE, _LEFT_EDGE) if side == LEFT else (-1, _LEFT_EDGE, _RIGHT_EDGE)
    )
    abreast = (parked[:, _END] > group[:, _START].min()) & (
        parked[:, _START] < group[:, _END].max()
    )
    edge_m = (sign * group[:, far]).max()
    for near_m, far_m in sorted((sign * parked[abreast][:, [near, far]]).tolist()):
        if near_m < edge_m + PASSING_GAP_M + 2 * HALF_WIDTH_M:
            edge_m = max(edge_m, far_m)
    return float(sign * (edge_m + HALF_WIDTH_M + PASSING_GAP_M))


def _pass(episode: Episode, course: Course, group: Floats, parked: Floats) -> Detour:
    """The way round obstacles (M, 4), among all that stands (P, 4)."""
    start_m, end_m = group[:, _START].min() - NOSE_M, group[:, _END].max() + TAIL_M
    offsets_m = {side: _clear_of(group, parked, side) for side in (LEFT, RIGHT)}
    sides = sorted(offsets_m, key=lambda side: abs(offsets_m[side]))
    if abs(offsets_m[sides[0]]) <= NUDGE_M and episode.criteria.check_wrong_way:
        return Detour(start_m, end_m, offsets_m[sides[0]])
    place = _waypoint(episode, course, start_m + NOSE_M)
    for side in sides:
        if (lane_m := _lane_offset(place, side)) is not None:
            return Detour(start_m, end_m, max(lane_m, offsets_m[side], key=abs))
    if not episode.criteria.check_wrong_way:
        return Detour(start_m, end_m, offsets_m[LEFT], against_traffic=True)
    return Detour(start_m, end_m, 0.0, closed=True)


def _give_way(
    episode: Episode, course: Course, place: Floats, others: Floats, speeds_mps: Floats
) -> Detour | None:
    """Into a lane beside, once the ego is level with a gap among the others (M, 4)."""
    along_m, nose_left_m = place[X], place[Y] + NOSE_M * np.sin(place[HEADING])
    lane = _waypoint(episode, course, along_m)
    options = []
    for offset_m in filter(None, (_lane_offset(lane, RIGHT), _lane_offset(lane, LEFT))):
        cars = _intrudes(others - (0, 0, offset_m, offset_m))
        starts_m = others[cars, _START] - NOSE_M - GAP_M - along_m
        ends_m = others[cars, _END] + TAIL_M + GAP_M - along_m
        if nose_left_m * np.sign(offset_m) > _COMMITTED_M:
            return Detour(along_m, along_m + SIGHT_M, offset_m)
        shifts_m = np.concatenate([[0.0], starts_m, ends_m])[:, None]
        free_m = shifts_m[~((shifts_m > starts_m) & (shifts_m < ends_m)).any(axis=1), 0]
        shift_m = min(free_m, key=abs)
        if shift_m == 0:
            options.append((0.0, Detour(along_m, along_m + SIGHT_M, offset_m)))
        else:
            abreast_mps = speeds_mps[cars][(starts_m < 0) & (ends_m > 0)].mean()
            seeking_mps = np.sign(shift_m) * min(abs(shift_m) + 0.5, SEEKING_MPS)
            wanted_mps = max(abreast_mps + seeking_mps, 0.0)
            options.append((abs(shift_m), Detour(along_m, along_m, 0.0, speed_mps=wanted_mps)))
    return min(options, key=lambda option: option[0], default=(0.0, None))[1]


def _keep_right(episode: Episode, course: Course, along_m: float, oncoming: Bools) -> Detour | None:
    """A nudge away from oncoming drivers whose paths overlap the ego's lane a little."""
    poses = episode.actor_paths(_ONCOMING_LOOK_M)[oncoming].reshape(-1, 3)
    places = course.project(poses, along_m - RAMP_M, along_m + SIGHT_M)
    sizes_m = episode.state.actors.sizes_m[oncoming].repeat(len(_ONCOMING_LOOK_M), axis=0)
    extents = _extents(places, sizes_m)
    offsets_m = extents[:, _RIGHT_EDGE] - HALF_WIDTH_M - PASSING_GAP_M
    close = (offsets_m < 0) & (offsets_m > -NUDGE_M) & (np.cos(places[:, HEADING]) < -0.98)
    close &= places[:, X] > along_m - RAMP_M
    if not close.any():
        return None
    start_m, end_m = extents[close, _START].min() - NOSE_M, extents[close, _END].max() + TAIL_M
    return Detour(start_m, end_m, offsets_m[close].min())
