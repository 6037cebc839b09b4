"""The embedded world's objects, lanes, signals and route, for planners that declare them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import HEADING, X, rotate, to_local
from ipad_sim.core.surroundings import (
    LANE_REACH_M,
    REACH_M,
    ROUTE_SPACING_M,
    ObjectKind,
    SeenLane,
    SeenObjects,
    SeenRoute,
    SeenSignals,
    Signal,
)
from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.drivers.course import Course, sample
from ipad_sim.episode.episode import Episode
from ipad_sim.maps import LaneKind, RoutePlan
from ipad_sim.maps.tables import ACROSS_X, Z
from ipad_sim.world.state import ActorKind

_KIND_OF = {
    ActorKind.CAR: ObjectKind.VEHICLE,
    ActorKind.VAN: ObjectKind.VEHICLE,
    ActorKind.TRUCK: ObjectKind.VEHICLE,
    ActorKind.EMERGENCY_VEHICLE: ObjectKind.VEHICLE,
    ActorKind.BICYCLE: ObjectKind.BICYCLE,
    ActorKind.WALKER: ObjectKind.PEDESTRIAN,
    ActorKind.CONE: ObjectKind.TRAFFIC_CONE,
    ActorKind.BARRIER: ObjectKind.BARRIER,
    ActorKind.WARNING_SIGN: ObjectKind.CZONE_SIGN,
}
_KINDS = np.array([_KIND_OF.get(kind, ObjectKind.GENERIC_OBJECT) for kind in ActorKind])


def route_ahead(course: Course, plan: RoutePlan, pose: Floats, here_m: float) -> SeenRoute:
    """For a rear axle at a world pose (3,), which is `here_m` along the plan's course."""
    left_m = np.clip(course.distances_m[-1] - here_m, ROUTE_SPACING_M, REACH_M)
    ahead_m = np.arange(0.0, left_m, ROUTE_SPACING_M)
    poses = sample(course.poses, here_m + ahead_m, course.distances_m)
    plan_m = np.interp(here_m + ahead_m, course.distances_m, course.plan_distances_m)
    return SeenRoute(to_local(poses, pose), ahead_m, plan.speed_limit_at(plan_m))


class Lookout:
    """Tells what `Planner.sees` names."""

    def __init__(self, episode: Episode, sees: Sequence[str]) -> None:
        self._episode, self._sees = episode, sees

    def read(self) -> dict[str, Any]:
        """Keyword arguments for an `Observation` of the present."""
        return {name: getattr(self, name)() for name in self._sees}

    def objects(self) -> SeenObjects:
        state = self._episode.state
        actors, pose = state.actors, state.ego.pose
        poses = to_local(actors.poses, pose)
        near = state.on_ego_level & (np.hypot(*poses[:, :HEADING].T) < REACH_M)
        return SeenObjects(
            poses[near],
            rotate(actors.velocities_mps[near], -pose[HEADING]),
            actors.sizes_m[near],
            _KINDS[actors.kinds[near]],
            actors.ids[near],
        )

    def lanes(self) -> tuple[SeenLane, ...]:
        town, ego = self._episode.town, self._episode.state.ego
        x, y = ego.pose[:HEADING]
        segments = town.segments_near(x, y, LANE_REACH_M, kinds=LaneKind.DRIVING)
        points = town.lanes.points[segments]
        away_m = np.hypot(*(points[:, :HEADING] - (x, y)).T)
        on_level = np.abs(points[:, Z] - ego.elevation_m) < 2.5 + 0.2 * away_m
        return tuple(
            map(self._lane, np.unique(town.lanes.point_lanes[segments[on_level]]).tolist())
        )

    def signals(self) -> SeenSignals:
        episode, course = self._episode, self._course
        met = episode.route_signals
        # A sign's distance is that of the furthest place for the car's centre.
        plan_m = np.append(met.light_distances_m, met.stop_distances_m + LINCOLN_MKZ.length_m / 2)
        signs = np.full(len(met.stop_signs), Signal.STOP_SIGN)
        states = np.append(episode.state.lights[met.lights], signs).astype(np.int64)
        along_m = course.from_plan(plan_m)
        ahead_m = along_m - course.locate(episode)[X]
        kept = np.flatnonzero((ahead_m > 0) & (ahead_m < REACH_M))
        kept = kept[np.argsort(ahead_m[kept])]
        poses = sample(course.poses, along_m[kept], course.distances_m)
        return SeenSignals(to_local(poses, episode.state.ego.pose), ahead_m[kept], states[kept])

    def route(self) -> SeenRoute:
        episode, course = self._episode, self._course
        here_m = float(course.locate(episode)[X])
        return route_ahead(course, episode.plan, episode.state.ego.pose, here_m)

    @cached_property
    def _course(self) -> Course:
        return Course(self._episode.town, self._episode.plan)

    @cached_property
    def _route_lanes(self) -> set[int]:
        return set(self._episode.plan.lanes.tolist())

    def _lane(self, lane: int) -> SeenLane:
        town, pose = self._episode.town, self._episode.state.ego.pose
        rows = town.centre_line(lane)
        centre, across = rows[:, :HEADING], rows[:, ACROSS_X:]
        return SeenLane(
            id=lane,
            centre=to_local(centre, pose),
            outline=to_local(np.concatenate([centre - across, (centre + across)[::-1]]), pose),
            speed_limit_mps=float(town.lanes.speed_limits_mps[lane]),
            successors=tuple(town.successors(lane)),
            in_junction=bool(town.lanes.junction_ids[lane] >= 0),
            on_route=lane in self._route_lanes,
        )
