"""One route in one Simulation: the ego, its scenarios, the background traffic and the criteria."""

from __future__ import annotations

import math
import time
import zlib
from functools import partial
from typing import Any, Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.core.errors import InputError
from ipad_sim.core.vehicle import LINCOLN_MKZ, STEP_S, Control, ReverseControl
from ipad_sim.episode.changes import Changes
from ipad_sim.episode.criteria import Criteria, Moment, time_allowed_s
from ipad_sim.episode.hazard import Scenario
from ipad_sim.episode.records import EMBEDDED, DriveResult, Measures, Scores, Status
from ipad_sim.episode.route_signals import RouteSignals
from ipad_sim.episode.scenario_runs import ScenarioRuns
from ipad_sim.episode.traffic import Traffic
from ipad_sim.maps import Route, RoutePlan, ScenarioSpec, Town, plan_route
from ipad_sim.world import paths
from ipad_sim.world.actors import Body, Heed
from ipad_sim.world.simulation import Contact, Simulation
from ipad_sim.world.state import ActorKind, WorldState
from ipad_sim.world.table import PLACED

MAX_STEPS = 4000
"""Bench2Drive's limit, which holds for routes up to `SHORT_ROUTE_M`."""
SHORT_ROUTE_M = 400.0
EGO_BODY = Body(ActorKind.CAR, (LINCOLN_MKZ.length_m, LINCOLN_MKZ.width_m, 1.49))

_TRAFFIC_PERIOD = 10


def steps_allowed(length_m: float) -> int:
    """The limit of steps for a route. A long one's is so late that its time-out comes first."""
    return (
        MAX_STEPS if length_m <= SHORT_ROUTE_M else math.ceil(time_allowed_s(length_m) / STEP_S) + 1
    )


class Episode:
    """The ego on a route, with traffic and the route's scenarios, stepped at 20 Hz.

    Each scenario stands or falls alone. The drive goes on while any other stands, so a route with
    none that can be set up is `done` from the start. A failure makes the record invalid, unless
    it is an `UnsuitableJunction` on a route that goes on.

    Scenarios are generators, which cannot be copied. So `copy.deepcopy` and `pickle` keep the
    arguments and the controls, and the copy drives the route again up to the same step.

    Args:
        build_scenario: Sets a scenario up in this episode, or raises `SetupError`.
        plan: Saves tracing the route again, if the caller already has.
        max_steps: The time limit, by default `steps_allowed`.

    Attributes:
        state: The present moment.
        done: Whether the route has ended.
        scenarios: One for each of the route's, in its order.
        touched_ids: Of the actors that the ego has been in contact with.
        route_signals: The lights and stop signs along the plan.
        simulation: The bodies and the lights.
        ego: The driven vehicle. It is the oldest actor, with the id 0.
        rng: For scenarios' random choices.
        traffic: For scenarios: the background cars.
        criteria: For scenarios: the judges.
        changes: For scenarios: the settings of those two that they have changed for a while.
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
        max_steps: int | None = None,
    ) -> None:
        if seed < 0:
            raise InputError(f"A seed must not be negative, as {seed} is.")
        if max_steps is not None and max_steps < 1:
            raise InputError(f"An episode needs a limit of one step or more, not {max_steps}.")
        self._began_s = time.perf_counter()
        self.town, self.route, self.seed = town, route, seed
        self.plan = plan = plan_route(town, route) if plan is None else plan
        self.max_steps = steps_allowed(plan.length_m) if max_steps is None else max_steps
        self._arguments = {
            "town": town,
            "route": route,
            "build_scenario": build_scenario,
            "seed": seed,
            "plan": plan,
            "background_traffic": background_traffic,
            "max_steps": max_steps,
        }
        self._background_traffic = background_traffic and route.conditions.traffic
        self._controls: list[tuple[float, float, float, bool]] = []
        self._noise = 0.0, 0.0
        self.touched_ids: set[int] = set()

        origin = route.variant_of or route.id
        streams = np.random.SeedSequence([seed, zlib.crc32(origin.encode())]).spawn(3)
        self.rng, lights_rng, traffic_rng = map(np.random.default_rng, streams)
        self.simulation = Simulation(town, lights_rng=lights_rng, first_id=0)
        self.ego = self.simulation.spawn(EGO_BODY, plan.poses[0], float(plan.elevations_m[0]))
        self.ego.speed_mps = route.conditions.start_speed_mps
        self.ego.land()
        self.route_signals = RouteSignals.along(town, plan)
        self.criteria = Criteria(town, plan, self.simulation.signals, self.route_signals)
        cruise_mps = route.conditions.traffic_speed_mps
        self.traffic = Traffic(self.simulation, self.ego, plan, traffic_rng, cruise_mps)
        self.changes = Changes()
        self._state: WorldState | None = None

        if self._background_traffic:
            self.traffic.populate()
        build = partial(build_scenario, self)
        self._runs = ScenarioRuns(route, plan, self.criteria, self.traffic, build)
        self.scenarios = self._runs.runs
        self._runs.set_up()
        self.done = self._runs.all_failed
        self.traffic.cars.make_room()
        self._state = None

    @property
    def state(self) -> WorldState:
        if self._state is None:
            self._state = self._snapshot()
        return self._state

    @property
    def time_s(self) -> float:
        return self.simulation.time_s

    @property
    def out_of_time(self) -> bool:
        """Whether the limit of steps, and nothing else, has ended the route."""
        ended_otherwise = self.criteria.outcome is not None or self._runs.all_failed
        return self.simulation.steps >= self.max_steps and not ended_otherwise

    @property
    def score(self) -> float:
        """The driving score, were the route to end now."""
        return 0.0 if self._runs.all_failed else self.criteria.score

    @property
    def invalid_reason(self) -> str | None:
        """Why the route is not the one that its file declares; None if it is."""
        return self._runs.invalid_reason

    @property
    def progress_m(self) -> float:
        """Of the ego's centre along the plan, in the plan's `distances_m`. It never falls."""
        return self.criteria.progress_m

    @property
    def ego_centre(self) -> Floats:
        """(3,) x, y, heading of the ego's box, which is what CARLA calls its location."""
        return self.ego.pose

    def step(self, control: Control) -> WorldState:
        """Drive for 0.05 s. Controls beyond their ranges are clipped."""
        if self.done:
            raise InputError(f"Route {self.route.id} has ended: start it again to drive on.")
        steer, throttle, brake = map(float, control)
        steer_noise, throttle_noise = self._noise
        reverse = isinstance(control, ReverseControl)
        disturbed = Control(steer + steer_noise, throttle + throttle_noise, brake)
        self.ego.drive(disturbed, reverse=reverse)
        self._controls.append((steer, throttle, brake, reverse))
        self._noise = 0.0, 0.0

        if self._background_traffic and self.simulation.steps % _TRAFFIC_PERIOD == 0:
            self.traffic.manage()
        speed_mps = self.ego.speed_mps
        contacts = self.simulation.step(self.traffic.ego_way(self.progress_m))
        self._judge(contacts, speed_mps)
        self._state = None
        self._runs.step()

        out_of_steps = self.simulation.steps >= self.max_steps
        if self.criteria.outcome is not None or out_of_steps or self._runs.all_failed:
            self.done = True
            self._runs.finish()
        self._state = self._snapshot()
        return self._state

    def record(self) -> DriveResult:
        """The result so far. A route that is not `done` has the status `Failed`."""
        scores, events, speed_percentages = self.criteria.verdict()
        status = self.criteria.outcome or (
            Status.OUT_OF_TICKS if self.out_of_time else Status.FAILED
        )
        if status is Status.COMPLETED and not events and not speed_percentages:
            status = Status.PERFECT
        if self._runs.all_failed:
            status, scores = Status.SIMULATION_CRASHED, Scores(0.0, 0.0, 0.0)
            events, speed_percentages = [], []
        return DriveResult(
            route=self.route.id,
            status=status,
            scores=scores,
            events=tuple(events),
            scenarios=tuple(run.result() for run in self.scenarios),
            measures=Measures(
                route_length_m=round(self.criteria.route_length_m, 3),
                duration_s=self.time_s,
                wall_s=round(time.perf_counter() - self._began_s, 3),
                speed_percentages=tuple(speed_percentages),
            ),
            simulator=EMBEDDED,
            seed=self.seed,
            town=self.route.town,
            invalid_reason=self.invalid_reason,
            warnings=(*self._runs.warnings, *self.plan.warnings),
            unknown_lights=self.plan.unknown_lights,
        )

    # For privileged drivers. Rows are those of `state.actors`.

    def actor_paths(self, distances_m: ArrayLike) -> Floats:
        """(A, D, 3) centre poses at distances (D,) or (A, D) along the path that each intends.

        One without a path goes straight on; one that will stop at the end of its path stays there.
        """
        slots, distances = self._other_slots, np.asarray(distances_m, dtype=float)
        if distances.ndim not in (1, 2) or not np.isfinite(distances).all():
            raise InputError("Distances along actors' paths must be finite, as (D,) or (A, D).")
        distances = np.broadcast_to(distances, (len(slots), distances.shape[-1])).copy()
        return paths.poses_ahead(self.simulation.fleet.table, slots, distances)

    @property
    def actor_target_speeds_mps(self) -> Floats:
        """(A,), what each would drive at on a free road."""
        return self._of_others("target_speed_mps")

    @property
    def actor_room_m(self) -> Floats:
        """(A,), how far each now means to go before a signal, a junction or its path stops it."""
        return self._of_others("room_m")

    @property
    def actor_path_left_m(self) -> Floats:
        """(A,), how far each is from the end of its path, where it stops or vanishes."""
        left_m: Floats = self._of_others("path_length_m") - self._of_others("along_m")
        return left_m

    @property
    def actor_is_parked(self) -> Bools:
        """(A,), whether each stands with no path to follow."""
        parked: Bools = self._of_others("motion") == PLACED
        return parked

    @property
    def actor_heeds_ego(self) -> Bools:
        """(A,), whether each brakes when the ego is in its way."""
        heeds: Bools = (self._of_others("heed") & int(Heed.DRIVEN)).astype(bool)
        return heeds

    @property
    def _other_slots(self) -> Ints:
        return self.simulation.fleet.slots[1:]

    def _of_others(self, field: str) -> NDArray[Any]:
        return self.simulation.fleet.table.rows[field].take(self._other_slots)

    # For scenarios.

    def move_ego(self, centre: ArrayLike, elevation_m: float, *, speed_mps: float = 0.0) -> None:
        """Put the ego's centre at a pose (3,), near the place on the plan that it has reached."""
        self.ego.speed_mps = speed_mps
        self.ego.move_to(centre, elevation_m)
        self.ego.land()
        self._state = None

    def disturb(self, *, steer: float = 0.0, throttle: float = 0.0) -> None:
        """Add to the driver's next control."""
        self._noise = self._noise[0] + steer, self._noise[1] + throttle

    # Copying.

    def __getstate__(self) -> dict[str, Any]:
        return {
            "arguments": self._arguments,
            "controls": np.array(self._controls),
            "checksum": self._checksum(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Episode.__init__(self, **state["arguments"])
        for *pedals, reverse in state["controls"].tolist():
            if not self.done:
                self.step(ReverseControl(*pedals) if reverse else Control(*pedals))
        if self._checksum() != state["checksum"]:
            raise InputError(
                f"Route {self.route.id} cannot be copied: its controls lead somewhere else now. "
                "It was changed other than by driving, or saved by another installation."
            )

    def _checksum(self) -> int:
        """Of all that the next steps depend on, short of the scenarios' own variables."""
        fields = self.simulation.bodies().tolist(), self.simulation.signals.lights.tolist()
        settings = [
            {name: value for name, value in vars(part).items() if isinstance(value, (int, float))}
            for part in (self.traffic, self.criteria)
        ]
        chance = self.rng.bit_generator.state, self._noise
        return zlib.crc32(repr((fields, settings, chance, self.time_s)).encode())

    # A step's parts.

    def _judge(self, contacts: list[Contact], speed_before_mps: float) -> None:
        row = self.ego.row
        place = float(row["x"]), float(row["y"]), float(row["z"]), float(row["heading"])
        now = Moment(self.time_s, *place, abs(float(row["speed_mps"])))
        self.criteria.update(now, self.ego.ground, self.traffic.cars.mean_speed_mps())
        touched = [contact.second for contact in contacts if contact.first is self.ego]
        if touched:
            self.touched_ids.update(actor.id for actor in touched)
            self.criteria.touch(touched[0], abs(speed_before_mps))

    def _snapshot(self) -> WorldState:
        others = self.simulation.snapshot(without=self.ego)
        return WorldState(self.time_s, self.ego.as_ego(), others, self.simulation.signals.lights)
