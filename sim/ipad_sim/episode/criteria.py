"""Bench2Drive's criteria. They judge the ego's centre, which is CARLA's location for it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ipad_sim.core.geometry import arc_lengths
from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.episode.records import PENALTIES, Event, Infraction, Scores, Status
from ipad_sim.episode.route_signals import RouteSignals
from ipad_sim.episode.signal_criteria import RedLights, StopSigns
from ipad_sim.maps import RoutePlan, Town
from ipad_sim.world.actors import Actor
from ipad_sim.world.signals import Signals
from ipad_sim.world.state import ActorKind
from ipad_sim.world.table import Ground

STANDING_MPS = 0.1
BLOCKED_S = 60.0
COLLISION_RADIUS_M = 5.0
COLLISION_MEMORY_S = 5.0
OFF_ROUTE_M, UNSAFE_M, UNSAFE_SHARE = 30.0, 15.0, 0.3
GOAL_PERCENT, GOAL_RADIUS_M = 99.0, 10.0
SPEED_CHECKPOINTS = 20
LEAST_TIME_S = 300.0
SLOWEST_MPS = 0.1 * 30 / 3.6
"""A tenth of the speed limit that CARLA reports until a sign is passed."""
SPAWN_LIFT_M = 0.5
"""The evaluator raises the plan's first point to drop the ego there, and measures the plan so."""

_COLLISIONS = {
    ActorKind.WALKER: (Infraction.COLLISION_PEDESTRIAN, "walker.pedestrian"),
    ActorKind.CAR: (Infraction.COLLISION_VEHICLE, "vehicle.car"),
    ActorKind.VAN: (Infraction.COLLISION_VEHICLE, "vehicle.van"),
    ActorKind.TRUCK: (Infraction.COLLISION_VEHICLE, "vehicle.truck"),
    ActorKind.EMERGENCY_VEHICLE: (Infraction.COLLISION_VEHICLE, "vehicle.emergency"),
    ActorKind.BICYCLE: (Infraction.COLLISION_VEHICLE, "vehicle.bicycle"),
    ActorKind.CAR_DOOR: (Infraction.COLLISION_VEHICLE, "vehicle.car_door"),
}
_SCENARIO_MESSAGES = {
    Infraction.YIELD_TO_EMERGENCY_VEHICLE: "Agent failed to yield to an emergency vehicle",
    Infraction.SCENARIO_TIMEOUT: "Agent timed out a scenario",
}


class Moment(NamedTuple):
    """The ego's centre at one step."""

    time_s: float
    x: float
    y: float
    z: float
    heading: float
    speed_mps: float


def time_allowed_s(done_m: float) -> float:
    """When a route times out, once this much of it has been driven."""
    return LEAST_TIME_S + done_m / SLOWEST_MPS


def _at(x: float, y: float, z: float) -> str:
    """A place as the official messages give it, in CARLA's frame."""
    return f"at (x={round(x, 3)}, y={round(-y, 3)}, z={round(z, 3)})"


class Criteria:
    """Watches one drive.

    Attributes:
        check_wrong_way: Scenarios turn this off while the ego has to use the oncoming lane.
        check_blocked: Likewise, while the ego may have to wait for long.
        outcome: The status of a route that a criterion has ended.
        progress_m: Of the ego's centre, in the plan's `distances_m`. It never falls.
        nearest_point: The index of the plan's point that the ego is at.
    """

    def __init__(
        self, town: Town, plan: RoutePlan, signals: Signals, route_signals: RouteSignals
    ) -> None:
        self.check_wrong_way = True
        self.check_blocked = True
        self.outcome: Status | None = None
        self.events: list[Event] = []
        self.progress_m = 0.0
        self.nearest_point = 0

        points = np.column_stack([plan.poses[:, :2], plan.elevations_m])
        points[0, 2] += SPAWN_LIFT_M
        self._lifted_m: list[float] = arc_lengths(points).tolist()
        self._distances_m: list[float] = plan.distances_m.tolist()
        headings = plan.poses[:, 2]
        self._points = np.column_stack([points, np.cos(headings), np.sin(headings)]).tolist()
        self._signals = signals
        self._red_lights = RedLights(town, plan, LINCOLN_MKZ.length_m)
        self._stop_signs = StopSigns(town, plan, route_signals)

        x, y, z = points[0].tolist()
        self._now = Moment(0.0, x, y, z, float(headings[0]), 0.0)
        self._passed = 0
        self._completion = 0.0
        self._last_collision: Moment | None = None
        self._last_hit = (0, -math.inf)
        self._moving_at_s = 0.0
        self._unsafe_m = 0.0
        self._last_ground: Ground | None = None
        self._wrong_way = False
        self._outside_m = 0.0
        self._left_lanes: Moment | None = None
        self._checkpoint_m = 0.0
        self._speed_sums = [0.0, 0.0]
        self._speed_percentages: list[float] = []

    @property
    def route_length_m(self) -> float:
        return self._lifted_m[-1]

    @property
    def penalty(self) -> float:
        """The product of the penalties so far."""
        penalty = math.prod([PENALTIES.get(event.kind, 1.0) for event in self.events])
        if self._left_lanes is not None:
            penalty *= max(1 - self._outside_m / self._lifted_m[self._passed], 0.0)
        return penalty

    @property
    def score(self) -> float:
        """The driving score, were the route to end now."""
        return round(self._completion * self.penalty, 6)

    def report(self, kind: Infraction) -> None:
        """Record an infraction that a scenario judges: failing to yield, or timing out."""
        self._add(kind, _SCENARIO_MESSAGES[kind])

    def update(self, now: Moment, ground: Ground, traffic_speed_mps: float | None) -> None:
        """Judge a step. `traffic_speed_mps` is the mean of the background cars, if any."""
        self._now = now
        self._judge_wrong_way(ground)
        self._judge_progress(ground.outside or (self.check_wrong_way and self._wrong_way))
        if traffic_speed_mps is not None:
            self._speed_sums[0] += now.speed_mps
            self._speed_sums[1] += traffic_speed_mps

        light = self._red_lights.crossed(now.x, now.y, now.z, now.heading, self._signals.lights)
        if light is not None:
            message = f"Agent ran a red light {light.id} {_at(*light.position_m)}"
            self._add(Infraction.RED_LIGHT, message, light.id, "traffic_light")
        sign = self._stop_signs.run(now.heading, now.speed_mps < STANDING_MPS, ground)
        if sign is not None:
            message = f"Agent ran a stop with id={sign.id} {_at(*sign.position_m)}"
            self._add(Infraction.STOP_SIGN, message, sign.id, "stop_sign")

        self._judge_deviation()
        if now.speed_mps >= STANDING_MPS or not self.check_blocked:
            self._moving_at_s = now.time_s
        elif now.time_s - self._moving_at_s > BLOCKED_S:
            self._add(Infraction.BLOCKED, f"Agent got blocked {_at(now.x, now.y, now.z)}")
            self.outcome = self.outcome or Status.BLOCKED
        if self.outcome is None and now.time_s > time_allowed_s(self._distances_m[self._passed]):
            self._add(Infraction.ROUTE_TIMEOUT, "Route timeout.")
            self.outcome = Status.TIMED_OUT

    def touch(self, actor: Actor, speed_mps: float) -> None:
        """Judge a contact in the step just judged, which the ego began at this speed."""
        now, last = self._now, self._last_collision
        same_actor = actor.id == self._last_hit[0]
        if (
            speed_mps < STANDING_MPS
            or (same_actor and now.time_s - self._last_hit[1] <= COLLISION_MEMORY_S)
            or (last and math.hypot(now.x - last.x, now.y - last.y) <= COLLISION_RADIUS_M)
        ):
            return
        self._last_collision, self._last_hit = now, (actor.id, now.time_s)
        name = actor.kind.name.lower()
        prop = Infraction.COLLISION_LAYOUT, f"static.prop.{name}"
        kind, type_id = _COLLISIONS.get(actor.kind, prop)
        message = f"Agent collided against object with type={type_id} and id={actor.id}"
        self._add(kind, f"{message} {_at(now.x, now.y, now.z)}", actor.id, name)

    def verdict(self) -> tuple[Scores, list[Event], list[float]]:
        """The scores, events and speed checkpoints, were the route to end now."""
        events = list(self.events)
        if self._left_lanes is not None:
            share = self._outside_m / self._lifted_m[self._passed]
            metres, percent = round(self._outside_m, 3), round(100 * share, 2)
            message = (
                f"Agent went outside its route lanes for about {metres} meters "
                f"({percent}% of the completed route)"
            )
            time_s, x, y, z, _, _ = self._left_lanes
            events.append(
                Event(
                    Infraction.OUTSIDE_LANES,
                    time_s,
                    (x, y, z),
                    message,
                    distance_m=metres,
                    percent=percent,
                )
            )
        events.sort(key=lambda event: event.time_s or 0.0)

        percentages = list(self._speed_percentages)
        if self._lifted_m[self._passed] > 0.95 * self.route_length_m:
            # The evaluator closes this criterion twice, so official records repeat the last one.
            percentages += [self._speed_percentage()] * 2
        return (
            Scores(self._completion, round(float(self.penalty), 6), self.score),
            events,
            percentages,
        )

    def _add(
        self, kind: Infraction, message: str, actor: int | None = None, name: str | None = None
    ) -> None:
        time_s, x, y, z, _, _ = self._now
        self.events.append(Event(kind, time_s, (x, y, z), message, actor, name))

    def _ahead_of(self, point: int) -> float:
        x, y, _, cos, sin = self._points[point]
        return float((self._now.x - x) * cos + (self._now.y - y) * sin)

    def _judge_progress(self, outside: bool) -> None:
        now, before, last = self._now, self._passed, len(self._points) - 1
        for point in range(before + 1, min(before + 3, last) + 1):
            if self._ahead_of(point) > 0:
                self._passed = point
        passed = self._passed
        beyond_m = self._distances_m[passed] + self._ahead_of(passed)
        limit_m = self._distances_m[min(passed + 3, last)]
        self.progress_m = max(self.progress_m, self._distances_m[passed], min(beyond_m, limit_m))

        done_m = self._lifted_m[passed]
        if outside and done_m > self._lifted_m[before]:
            self._outside_m += done_m - self._lifted_m[before]
            self._left_lanes = self._left_lanes or now
        if done_m - self._checkpoint_m > self.route_length_m / SPEED_CHECKPOINTS:
            self._speed_percentages.append(self._speed_percentage())
            self._checkpoint_m, self._speed_sums = done_m, [0.0, 0.0]
        self._completion = round(100 * done_m / self.route_length_m, 2)
        if self._completion > GOAL_PERCENT and (
            math.dist(self._points[last][:3], (now.x, now.y, now.z)) < GOAL_RADIUS_M
        ):
            self._completion, self.outcome = 100.0, Status.COMPLETED

        hit = self._last_collision
        if hit and math.hypot(now.x - hit.x, now.y - hit.y) > COLLISION_RADIUS_M:
            self._last_collision = None

    def _speed_percentage(self) -> float:
        ego, traffic = self._speed_sums
        return round(100 * ego / traffic, 2) if traffic else 100

    def _judge_wrong_way(self, ground: Ground) -> None:
        last, self._last_ground = self._last_ground, ground
        if ground.in_junction:
            self._wrong_way = False
        elif last is not None and last.lane != ground.lane:
            if last.in_junction:
                self._wrong_way = math.cos(ground.heading - self._now.heading) <= -0.5
            elif math.cos(ground.heading - last.heading) < math.cos(math.radians(150)):
                self._wrong_way = not self._wrong_way

    def _judge_deviation(self) -> None:
        now, before = self._now, self.nearest_point
        least = math.inf
        for point in range(before, min(before + 6, len(self._points))):
            gap_m = math.hypot(now.x - self._points[point][0], now.y - self._points[point][1])
            if gap_m <= least:
                self.nearest_point, least = point, gap_m
        if least >= UNSAFE_M:
            self._unsafe_m += self._lifted_m[self.nearest_point] - self._lifted_m[before]
        if least >= OFF_ROUTE_M or self._unsafe_m > UNSAFE_SHARE * self.route_length_m:
            message = f"Agent deviated from the route {_at(now.x, now.y, now.z)}"
            self._add(Infraction.ROUTE_DEVIATION, message)
            self.outcome = self.outcome or Status.DEVIATED
