"""Backing out: from a driver who waits for the ego, and from an obstacle too near to steer round.

The expert has no memory, so its speed stands in for one. It starts to back only from a standstill,
and carries on for as long as it rolls backwards and is not yet clear.
"""

from __future__ import annotations

import numpy as np

from ipad_sim.core.arrays import Bools, Floats
from ipad_sim.core.geometry import X, to_local
from ipad_sim.drivers.course import SPACING_M, Course
from ipad_sim.drivers.expert.detours import RAMP_M, Detour
from ipad_sim.drivers.expert.pace import STANDING_CLEARANCE_M, touches
from ipad_sim.drivers.expert.path import ALONG_M, path_from
from ipad_sim.episode.episode import Episode

BACKING_MPS = 2.0
MOST_BACK_M = 26.0
"""From the furthest point reached. At 30 m the route would count as left."""

_STANDING_MPS = 0.05
_STAND_OFF_POINTS = round(12.0 / SPACING_M)
_THEIR_WAY_M = np.arange(0.0, 30.0, 2.0)
_IN_THEIR_WAY_M, _OUT_OF_THEIR_WAY_M = 0.3, 0.6
_GAP_BEHIND_M = 1.0
_LEAST_M = 0.5


def way_back(
    episode: Episode, course: Course, place: Floats, detours: list[Detour], held_on: Floats | None
) -> tuple[Floats, float] | None:
    """The path (S, 3) to back along and how far, or None if the ego should not back.

    `held_on` is its path forwards, if it can make no headway on that.
    """
    state = episode.state
    backing = state.ego.speed_mps < -_STANDING_MPS
    if not backing and (held_on is None or state.ego.speed_mps > _STANDING_MPS):
        return None
    actors, level = state.actors, state.on_ego_level
    ahead = level & (to_local(actors.poses, state.ego.pose)[:, X] > 0)
    drivers, parked = ahead & episode.actor_heeds_ego, ahead & episode.actor_is_parked
    if not backing:
        assert held_on is not None
        near = touches(
            held_on[:_STAND_OFF_POINTS], actors.poses, actors.sizes_m, STANDING_CLEARANCE_M
        )
        blocking = near.any(axis=0) & (actors.speeds_mps < _STANDING_MPS)
        drivers, parked = drivers & blocking, parked & blocking
        if not (drivers | parked).any():
            return None

    path, _ = path_from(course, place, 0.0, detours, back=True)
    needed_m = _to_let_by(episode, path, drivers, backing=backing)
    if parked.any():
        starts_m = [d.start_m for d in detours if d.offset_m and place[X] < d.start_m + RAMP_M / 2]
        needed_m = max(needed_m, place[X] - min(starts_m, default=np.inf) + RAMP_M)
    behind = level & ~ahead
    hits = touches(path, actors.poses[behind], actors.sizes_m[behind], 0.0).any(axis=1)
    lost_m = float(course.from_plan(episode.progress_m)) - place[X]
    room_m = min(ALONG_M[hits].min(initial=np.inf) - _GAP_BEHIND_M, MOST_BACK_M - lost_m)
    distance_m = min(needed_m, room_m)
    return (path, float(distance_m)) if distance_m >= _LEAST_M else None


def _to_let_by(episode: Episode, path: Floats, drivers: Bools, *, backing: bool) -> float:
    """How far along a path the ego is first out of some drivers' way; 0 if it is not in it."""
    poses = episode.actor_paths(_THEIR_WAY_M)[drivers].reshape(-1, 3)
    sizes_m = episode.state.actors.sizes_m[drivers].repeat(len(_THEIR_WAY_M), axis=0)
    if not backing and not touches(path[:1], poses, sizes_m, _IN_THEIR_WAY_M).any():
        return 0.0
    clear = ~touches(path, poses, sizes_m, _OUT_OF_THEIR_WAY_M).any(axis=1)
    return float(ALONG_M[clear].min(initial=np.inf))
