"""One route in the embedded world."""

from __future__ import annotations

import math
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Callable

import numpy as np
from numpy.typing import ArrayLike

from ipad_sim.core import dynamics
from ipad_sim.core.arrays import Bools, Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.vehicle import LINCOLN_MKZ, STEP_S, Control
from ipad_sim.episode.criteria import Criteria, Moment
from ipad_sim.episode.hazard import Scenario, SetupError
from ipad_sim.episode.records import (
    EMBEDDED,
    Hazard,
    Meta,
    RouteRecord,
    Scores,
    Status,
    no_infractions,
    official_route_id,
)
from ipad_sim.episode.traffic import Traffic
from ipad_sim.maps import Route, RoutePlan, ScenarioSpec, Town, plan_route
from ipad_sim.maps.route import TRIGGER_REACH_M
from ipad_sim.world import paths
from ipad_sim.world import table as t
from ipad_sim.world.actors import Fleet
from ipad_sim.world.ground import ground_at
from ipad_sim.world.signals import RouteSignals, Signals, stop_lines_for_traffic
from ipad_sim.world.state import Ego, WorldState

MAX_STEPS = 4000

_TRAFFIC_PERIOD = 10
_EGO_HEIGHT_M = 1.49
_TO_CENTRE_M = LINCOLN_MKZ.rear_axle_to_centre_m
_SQUAT_RAD_PER_MPS2 = 0.003
_PITCH_LAG_S = 0.15


@dataclass
class _Script:
    """A scenario, the plan's point that triggers it, and its behaviour while that runs."""

    scenario: Scenario
    trigger_point: int
    started: bool = False
    behaviour: Iterator[None] | None = None


class Episode:
    """The ego on a route, with traffic and the route's scenarios, stepped at 20 Hz.

    A route whose scenario cannot be set up is `done` from the start, with an invalid record.

    Attributes:
        state: The present moment.
        done: Whether the route has ended.
        route_signals: The lights and stop signs along the plan.
        rng: For scenarios' random choices.
        fleet: For scenarios: all actors.
        traffic: For scenarios: the background cars.
        signals: For scenarios: the lights.
        criteria: For scenarios: the judges.
    """

    def __init__(
        self,
        town: Town,
        route: Route,
        build_scenario: Callable[[Episode, ScenarioSpec], Scenario],
        *,
        seed: int = 0,
        plan: RoutePlan | None = None,
        background_traffic: bool = True,
    ) -> None:
        """`plan` saves tracing the route again, if the caller already has."""
        if seed < 0:
            raise InputError(f"A seed must not be negative, as {seed} is.")
        self._began_s = time.perf_counter()
        self.town, self.route, self.seed = town, route, seed
        self.plan = plan = plan_route(town, route) if plan is None else plan
        streams = np.random.SeedSequence([seed, zlib.crc32(route.id.encode())]).spawn(3)
        self.rng, lights_rng, traffic_rng = map(np.random.default_rng, streams)
        self.signals = Signals(town, lights_rng)
        self.route_signals = RouteSignals.along(town, plan)
        self.criteria = Criteria(town, plan, self.signals, self.route_signals)
        self.fleet = Fleet(stop_lines_for_traffic(town, plan))
        self.traffic = Traffic(town, plan, self.fleet, traffic_rng)
        self.done = False

        self._build_scenario = build_scenario
        self._background_traffic = background_traffic
        self._steps = 0
        self._noise = 0.0, 0.0
        self._invalid_reason: str | None = None
        self._scripts: list[_Script] = []
        self._ego = self.fleet.table.rows[t.EGO]
        self._ego[t.LENGTH : t.SPEED] = LINCOLN_MKZ.length_m, LINCOLN_MKZ.width_m, _EGO_HEIGHT_M
        self.move_ego(plan.poses[0], float(plan.elevations_m[0]))
        if background_traffic:
            self.traffic.populate()
        for spec in route.scenarios:
            try:
                self._scripts.append(self._set_up(spec))
            except (SetupError, InputError) as error:
                self._invalidate(f"Scenario {spec.name} could not be set up: {error}")
        self.traffic.cars.make_room()
        self._publish(self.state.ego)

    @property
    def time_s(self) -> float:
        return round(self._steps * STEP_S, 2)

    @property
    def progress_m(self) -> float:
        """Of the ego's centre along the plan, in the plan's `distances_m`. It never falls."""
        return self.criteria.progress_m

    @property
    def ego_centre(self) -> Floats:
        """(3,) x, y, heading of the ego's box, which is what CARLA calls its location."""
        return np.array(self._ego[: t.Z])

    def step(self, control: Control) -> WorldState:
        """Drive for 0.05 s. Controls beyond their ranges are clipped."""
        if self.done:
            raise InputError(f"Route {self.route.id} has ended: make a new Episode to drive again.")
        steer, throttle, brake = map(float, control)
        if not math.isfinite(steer + throttle + brake):
            raise InputError(f"A control must be finite, not {control}.")
        (steer_noise, throttle_noise), self._noise = self._noise, (0.0, 0.0)
        control = Control(
            min(max(steer + steer_noise, -1.0), 1.0),
            min(max(throttle + throttle_noise, 0.0), 1.0),
            min(max(brake, 0.0), 1.0),
        )
        before, row = self.state.ego, self._ego
        if self._background_traffic and self._steps % _TRAFFIC_PERIOD == 0:
            self.traffic.manage()
        self._steps += 1
        self.signals.advance(self.time_s)

        x, y, heading = before.pose.tolist()
        x, y, heading, speed = dynamics.advance(
            x, y, heading, before.speed_mps, control, self._slope_rad, STEP_S
        )
        row[t.X] = x + _TO_CENTRE_M * math.cos(heading)
        row[t.Y] = y + _TO_CENTRE_M * math.sin(heading)
        row[t.HEADING], row[t.SPEED] = heading, speed
        touched = self.fleet.step(self.signals.lights, self.traffic.ego_way(self.progress_m))

        ego = self._settle(before)
        x, y, _, z = row[: t.PITCH].tolist()
        now = Moment(self.time_s, x, y, z, heading, ego.speed_mps)
        self.criteria.update(now, self._ground, self.traffic.cars.mean_speed_mps())
        if touched is not None:
            self.criteria.touch(touched, before.speed_mps)
        self._publish(ego)
        if self._run_scenarios():
            self._publish(self.state.ego)

        if self.criteria.outcome is not None or self._steps >= MAX_STEPS:
            self.done = True
            for script in self._scripts:
                if script.behaviour is not None:
                    script.scenario.finish()
        return self.state

    def record(self) -> RouteRecord:
        """The result so far. A route that is not `done` has the status `Failed`."""
        messages, scores, events = self.criteria.verdict()
        out_of_ticks = self._steps >= MAX_STEPS
        status = self.criteria.outcome or (Status.OUT_OF_TICKS if out_of_ticks else Status.FAILED)
        if status == Status.COMPLETED and not any(messages.values()):
            status = Status.PERFECT
        if self._invalid_reason is not None:
            status, scores = Status.SIMULATION_CRASHED, Scores(0.0, 0.0, 0.0)
            messages, events = no_infractions(), []

        specs, scripts = self.route.scenarios, self._scripts
        hazard = None
        if specs:
            set_up = self._invalid_reason is None
            hazard = Hazard(set_up, set_up and all(script.scenario.fired for script in scripts))
        route_id = official_route_id(self.route.id)
        name = specs[0].name if specs else None
        return RouteRecord(
            route_id=route_id,
            status=status,
            infractions=messages,
            scores=scores,
            meta=Meta(
                round(self.criteria.route_length_m, 3),
                self.time_s,
                round(time.perf_counter() - self._began_s, 3),
            ),
            scenario_name=name,
            town_name=self.route.town,
            save_name=f"{route_id}_{self.route.town}_{name}_{EMBEDDED}",
            simulator=EMBEDDED,
            scenario_type=specs[0].type if specs else None,
            seed=self.seed,
            invalid_reason=self._invalid_reason,
            hazard=hazard,
            events=tuple(events),
            warnings=self.plan.warnings,
        )

    # For privileged drivers. Rows are those of `state.actors`.

    def actor_paths(self, distances_m: ArrayLike) -> Floats:
        """(A, D, 3) centre poses at distances (D,) or (A, D) along the path that each intends.

        One without a path goes straight on; one that will stop at the end of its path stays there.
        """
        slots, distances = self.fleet.slots, np.asarray(distances_m, dtype=float)
        if distances.ndim not in (1, 2) or not np.isfinite(distances).all():
            raise InputError("Distances along actors' paths must be finite, as (D,) or (A, D).")
        distances = np.broadcast_to(distances, (len(slots), distances.shape[-1])).copy()
        return paths.poses_ahead(self.fleet.table, slots, distances)

    @property
    def actor_target_speeds_mps(self) -> Floats:
        """(A,), what each would drive at on a free road."""
        return self.fleet.column(t.TARGET_SPEED)

    @property
    def actor_room_m(self) -> Floats:
        """(A,), how far each now means to go before a signal, a junction or its path stops it."""
        return self.fleet.column(t.ROOM)

    @property
    def actor_path_left_m(self) -> Floats:
        """(A,), how far each is from the end of its path, where it stops or vanishes."""
        return self.fleet.column(t.PATH_LENGTH) - self.fleet.column(t.ALONG)

    @property
    def actor_is_parked(self) -> Bools:
        """(A,), whether each stands with no path to follow."""
        return self.fleet.column(t.PATH_LENGTH) <= 0

    @property
    def actor_heeds_ego(self) -> Bools:
        """(A,), whether each brakes when the ego is in its way."""
        return (self.fleet.column(t.HEED).astype(np.int64) & t.HEED_EGO).astype(bool)

    # For scenarios.

    def move_ego(self, centre: ArrayLike, elevation_m: float, *, speed_mps: float = 0.0) -> None:
        """Put the ego's centre at a pose (3,), near the place on the plan that it has reached."""
        place = (*np.asarray(centre, dtype=float).tolist(), elevation_m)
        if len(place) != 4 or not all(map(math.isfinite, place)) or not 0 <= speed_mps < math.inf:
            raise InputError(f"The ego cannot be put at {place} with speed {speed_mps}.")
        self._ego[: t.PITCH], self._ego[t.SPEED] = place, speed_mps
        self._publish(self._settle(None))

    def disturb(self, *, steer: float = 0.0, throttle: float = 0.0) -> None:
        """Add to the driver's next control."""
        self._noise = steer, throttle

    def _set_up(self, spec: ScenarioSpec) -> _Script:
        trigger = self.plan.trigger_index(spec)
        if trigger is None:
            raise SetupError("its trigger point is not within 2 m and 10 degrees of the route.")
        gaps_m = np.linalg.norm(self.plan.poses[:, :2] - spec.trigger_pose[:2], axis=1)
        first = int(np.flatnonzero(gaps_m[: trigger + 1] >= TRIGGER_REACH_M).max(initial=-1)) + 1
        return _Script(self._build_scenario(self, spec), first)

    def _run_scenarios(self) -> bool:
        """Advance the scenarios under way, and say whether there were any."""
        ran = False
        for script in self._scripts:
            if not script.started and self.criteria.nearest_point >= script.trigger_point:
                script.started, script.behaviour = True, script.scenario.run()
            if script.behaviour is not None:
                ran = True
                try:
                    next(script.behaviour)
                except StopIteration:
                    script.behaviour = None
                except SetupError as error:
                    self._invalidate(f"A scenario could not go on: {error}")
        return ran

    def _invalidate(self, reason: str) -> None:
        self._invalid_reason = self._invalid_reason or reason
        self.done = True

    def _settle(self, before: Ego | None) -> Ego:
        """Stand the ego on the road where its row now has it, and describe its motion."""
        row = self._ego
        x, y, heading, z = row[: t.PITCH].tolist()
        speed = float(row[t.SPEED])
        self._ground = ground = ground_at(self.town, x, y, z)
        row[t.Z] = ground.z
        self._slope_rad = pitch = math.atan(ground.grade * math.cos(heading - ground.heading))
        forward = yaw_rate = 0.0
        if before is not None:
            forward = (speed - before.speed_mps) / STEP_S
            yaw_rate = math.remainder(heading - float(before.pose[2]), math.tau) / STEP_S
            pitch += _SQUAT_RAD_PER_MPS2 * max(forward, -dynamics.GRAVITY_MPS2)
            pitch = before.pitch_rad + (pitch - before.pitch_rad) * STEP_S / _PITCH_LAG_S
        rear_x, rear_y = x - _TO_CENTRE_M * math.cos(heading), y - _TO_CENTRE_M * math.sin(heading)
        return Ego(
            pose=np.array([rear_x, rear_y, heading]),
            elevation_m=ground.z - _TO_CENTRE_M * math.tan(self._slope_rad),
            pitch_rad=pitch,
            speed_mps=speed,
            acceleration_mps2=np.array([forward, speed * yaw_rate]),
            yaw_rate_radps=yaw_rate,
        )

    def _publish(self, ego: Ego) -> None:
        self.state = WorldState(self.time_s, ego, self.fleet.snapshot(), self.signals.lights)
