"""The expert planner."""

from __future__ import annotations

import numpy as np

from ipad_sim.control.controller import ReversePlan
from ipad_sim.core.arrays import Bools, Floats
from ipad_sim.core.geometry import HEADING, X, to_local
from ipad_sim.core.planning import Observation, Plan
from ipad_sim.drivers.course import SPACING_M, Course, WorldDriver, sample
from ipad_sim.drivers.expert.backing import BACKING_MPS, way_back
from ipad_sim.drivers.expert.body import CENTRE_M, NOSE_M
from ipad_sim.drivers.expert.detours import PASSING_MPS, find_detours
from ipad_sim.drivers.expert.pace import (
    BRAKING_MPS2,
    HARD_BRAKING_MPS2,
    TICK_S,
    TICKS,
    Forecast,
    Limits,
    pace,
    touches,
)
from ipad_sim.drivers.expert.path import ALONG_M, path_from
from ipad_sim.drivers.expert.sight import in_sight
from ipad_sim.episode.episode import Episode
from ipad_sim.world.state import ActorKind, Light

CRUISE_MPS = 8.0
"""The same on every road, since a camera planner that learns from it is not told the limit."""
CORNERING_MPS2 = 3.0
DASH_CORNERING_MPS2 = 9.0
PLAN_POSES = 8
PLAN_DT_S = 0.5

_LINE_GAP_M = 1.0
_STREAM_MPS = 5.0
_PULL_OUT_M = 7.0
_PULL_AWAY_MPS2 = 3.5
_ONCOMING_COSINE = -0.3
_SINK_MARGIN_M = 5.0
_OUT_OF_SIGHT_M = 1e6
_TIMES_S = TICK_S * np.arange(TICKS)
_PLAN_TIMES_S = PLAN_DT_S * np.arange(1, PLAN_POSES + 1)
_NO_HEADWAY_M = 0.5
_TIGHT_MPS, _TIGHT_M, _TIGHT_POINTS = 5.0, 0.5, 24


class Expert(WorldDriver):
    """Drives from world state alone.

    It keeps no memory, so it gives the right plan wherever another driver has taken the car.
    """

    def plan(self, observation: Observation) -> Plan:
        return self.plan_and_path()[0]

    def known_actors(self, episode: Episode) -> Bools:
        """(A,), those that it takes into account."""
        return episode.state.on_ego_level

    def plan_and_path(self) -> tuple[Plan, Floats]:
        """Also the way forward, at whatever pace: world poses (S, 3), `ALONG_M` from the ego."""
        episode, course = self.attached
        ego = episode.state.ego
        place, speed_mps = course.locate(episode), max(float(ego.speed_mps), 0.0)
        level = self.known_actors(episode)

        detours = find_detours(episode, course, place, level)
        path, course_m = path_from(course, place, speed_mps, detours)
        if speed_mps < _TIGHT_MPS and _grazes(episode, path, level & episode.actor_is_parked):
            path, course_m = path_from(course, place, 0.0, detours)  # As sharply as from rest.
        waits_m = [d.start_m - _PULL_OUT_M - place[X] for d in detours if d.closed]
        waits_m = [wait_m for wait_m in waits_m if wait_m > -_PULL_OUT_M]
        stop_m = min([_signal_stop(episode, course, place[X]), *waits_m])
        forecast = _forecast(episode, level)
        usual_mps = np.full(len(path), CRUISE_MPS)
        for detour in detours:
            if detour.against_traffic:
                usual_mps[detour.share(course_m) > 0] = PASSING_MPS
            if detour.speed_mps is not None:
                usual_mps[:] = detour.speed_mps
        stream_mps = forecast.speeds_mps[forecast.streams, 0].max(initial=CRUISE_MPS)
        limits = Limits(
            _slowed_for_bends(path, usual_mps, CORNERING_MPS2),
            _slowed_for_bends(path, np.full(len(path), stream_mps), DASH_CORNERING_MPS2),
            float(stop_m),
        )
        distances_m = pace(path, limits, speed_mps, forecast)
        held_on = path if distances_m[-1] < _NO_HEADWAY_M else None
        if back := way_back(episode, course, place, detours, held_on):
            behind, distance_m = back
            at_m = np.minimum(BACKING_MPS * _PLAN_TIMES_S, distance_m)
            return ReversePlan(to_local(sample(behind, at_m, ALONG_M), ego.pose), PLAN_DT_S), path
        at_m = np.interp(_PLAN_TIMES_S, _TIMES_S, distances_m)
        return Plan(to_local(sample(path, at_m, ALONG_M), ego.pose), PLAN_DT_S), path


class SightedExpert(Expert):
    """A teacher that does not know of moving actors that no camera on its roof could see."""

    def known_actors(self, episode: Episode) -> Bools:
        known: Bools = in_sight(episode.state) | episode.actor_is_parked
        return known & episode.state.on_ego_level


def _grazes(episode: Episode, path: Floats, parked: Bools) -> bool:
    """Whether the start of a path is a tight squeeze past some actors."""
    poses, sizes_m = episode.state.actors.poses[parked], episode.state.actors.sizes_m[parked]
    return bool(touches(path[:_TIGHT_POINTS], poses, sizes_m, _TIGHT_M).any())


def _slowed_for_bends(path: Floats, limits_mps: Floats, cornering_mps2: float) -> Floats:
    """Speeds (S,) along a path, lowered enough to take each bend and to brake in time for it."""
    # Net turn over a long window, so that the swerves of a lane change cancel out.
    window = round(12.0 / SPACING_M)
    headings = np.pad(path[:, HEADING], window // 2, mode="edge")
    curvatures = np.abs(headings[window:] - headings[:-window]) / (window * SPACING_M)
    squares = np.minimum(limits_mps**2, cornering_mps2 / np.maximum(curvatures, 1e-6))
    braking = BRAKING_MPS2 * ALONG_M
    slowed: Floats = np.sqrt(np.minimum.accumulate((squares + braking)[::-1])[::-1] - braking)
    return slowed


def _signal_stop(episode: Episode, course: Course, along_m: float) -> float:
    """How far the rear axle may go before a light or a stop sign; infinite if none holds it."""
    signals, speed_mps = episode.route_signals, episode.state.ego.speed_mps
    lines_m = course.from_plan(signals.light_distances_m) - along_m
    colours = episode.state.lights[signals.lights]
    # A light counts as run when the tail crosses its line, so a nose over it is worth stopping.
    can_stop = lines_m - 1.0 > speed_mps**2 / (2 * HARD_BRAKING_MPS2)
    can_stop_gently = lines_m - NOSE_M + 1.0 > speed_mps**2 / (4 * BRAKING_MPS2)
    held = ((colours == Light.RED) & can_stop) | ((colours == Light.YELLOW) & can_stop_gently)
    signs_m = course.from_plan(signals.stop_distances_m) - along_m - CENTRE_M
    pending = ~signals.stops_honoured & (signs_m > -1.5)
    stops_m = np.concatenate([lines_m[held] - NOSE_M - _LINE_GAP_M, signs_m[pending] - 1.0])
    return float(stops_m.min(initial=np.inf))


def _forecast(episode: Episode, level: Bools) -> Forecast:
    """Each actor on the ego's level keeps its speed along its path, as far as it has room.

    An oncoming one that is pulling away is taken to reach the speed that it aims for.
    """
    actors, brakes = episode.state.actors, episode.actor_heeds_ego
    now_mps = actors.speeds_mps
    oncoming = np.cos(actors.poses[:, HEADING] - episode.state.ego.pose[HEADING]) < _ONCOMING_COSINE
    gain_mps = np.maximum(episode.actor_target_speeds_mps - now_mps, 0.0) * (
        oncoming & (now_mps > 0)
    )
    gains_mps = np.minimum(gain_mps[:, None], _PULL_AWAY_MPS2 * _TIMES_S)
    speeds_mps = now_mps[:, None] + gains_mps
    room_m = np.maximum(episode.actor_room_m, 0.0)[:, None]
    travelled_m = np.minimum(speeds_mps * _TIMES_S - gains_mps**2 / (2 * _PULL_AWAY_MPS2), room_m)
    streams = ~brakes & (now_mps > _STREAM_MPS) & (actors.kinds != ActorKind.EMERGENCY_VEHICLE)
    poses = episode.actor_paths(travelled_m)
    vanished = streams[:, None] & (
        travelled_m > episode.actor_path_left_m[:, None] + _SINK_MARGIN_M
    )
    poses[vanished, X] += _OUT_OF_SIGHT_M
    return Forecast(
        poses[level],
        np.where(travelled_m < room_m, speeds_mps, 0.0)[level],
        np.ascontiguousarray(actors.sizes_m[level, :2]),
        brakes[level],
        streams[level],
        oncoming[level],
    )
