"""A route's scenarios through one drive: when each is set up, starts, fails and ends."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Callable

import numpy as np

from ipad_sim.core.errors import InputError
from ipad_sim.episode.criteria import Criteria
from ipad_sim.episode.hazard import Scenario, SetupError, UnsuitableJunction
from ipad_sim.episode.records import ScenarioResult
from ipad_sim.episode.traffic import Traffic
from ipad_sim.maps import Route, RoutePlan, ScenarioSpec
from ipad_sim.maps.route import TRIGGER_REACH_M

SET_UP_M = 500.0
"""A scenario's actors appear when the ego is this far short of its trigger, along the route."""

Build = Callable[[ScenarioSpec], Scenario]
"""Sets a scenario up in the episode, or raises `SetupError`."""


@dataclass
class ScenarioRun:
    """How far one of the route's scenarios has come.

    Attributes:
        scenario: None if it could not be set up.
        trigger_point: The plan's point at which it starts.
        triggered: Whether the ego has come that far.
        behaviour: What is left of it, while it is under way.
        failure: Why it could not be set up, or could not go on.
        skipped: Whether that is an `UnsuitableJunction`.
    """

    spec: ScenarioSpec
    scenario: Scenario | None = None
    trigger_point: int = 0
    triggered: bool = False
    behaviour: Iterator[None] | None = None
    failure: str | None = None
    skipped: bool = False

    @property
    def set_up(self) -> bool:
        return self.scenario is not None

    @property
    def fired(self) -> bool:
        """Whether its hazard has confronted the ego."""
        return self.scenario is not None and self.scenario.fired

    def result(self) -> ScenarioResult:
        name, kind = self.spec.name, self.spec.type
        return ScenarioResult(name, kind, self.set_up, self.triggered, self.fired, self.failure)


class ScenarioRuns:
    """Each stands or falls alone.

    Attributes:
        runs: One for each of the route's scenarios, in its order.
    """

    def __init__(
        self, route: Route, plan: RoutePlan, criteria: Criteria, traffic: Traffic, build: Build
    ) -> None:
        self._route, self._plan, self._criteria, self._traffic = route, plan, criteria, traffic
        self._build = build
        self.runs = [ScenarioRun(spec) for spec in route.scenarios]
        self._near: list[ScenarioRun] = []
        self._distant: deque[ScenarioRun] = deque()

    @property
    def all_failed(self) -> bool:
        return bool(self.runs) and all(run.failure for run in self.runs)

    @property
    def invalid_reason(self) -> str | None:
        failed = (run for run in self.runs if self.all_failed or not run.skipped)
        return next((run.failure for run in failed if run.failure), None)

    @property
    def warnings(self) -> list[str]:
        """Names every scenario that a drive went without, since `invalid_reason` may name none."""
        failures = [run.failure for run in self.runs if run.failure]
        if not failures or self.all_failed:
            return []
        count = f"{len(failures)} of its {len(self.runs)} scenarios"
        return [f"Route {self._route.id} was driven without {count}. {' '.join(failures)}"]

    def set_up(self) -> None:
        """Distant ones are tried too, so that failures are known now."""
        distant = []
        for run in self.runs:
            self._set_up(run)
            if run.scenario is not None and self._is_distant(run):
                run.scenario.close()
                distant.append(run)
            elif run.scenario is not None:
                self._near.append(run)
        self._distant.extend(sorted(distant, key=lambda run: run.trigger_point))

    def step(self) -> None:
        while self._distant and not self._is_distant(self._distant[0]):
            self._near = [run for run in self._near if run.behaviour or not run.triggered]
            self._near.append(self._distant.popleft())
            self._set_up(self._near[-1])
            self._traffic.cars.make_room()
        reached = self._criteria.nearest_point
        for run in self._near:
            if run.scenario is not None and not run.triggered and reached >= run.trigger_point:
                run.triggered, run.behaviour = True, run.scenario.run()
            if run.behaviour is not None:
                try:
                    next(run.behaviour)
                except StopIteration:
                    run.behaviour = None
                except SetupError as error:
                    run.behaviour = None
                    run.failure = f"Scenario {run.spec.name} could not go on: {error}"

    def finish(self) -> None:
        """The route has ended, perhaps with some under way."""
        for run in self.runs:
            if run.scenario is not None and run.behaviour is not None:
                run.scenario.finish()

    def _set_up(self, run: ScenarioRun) -> None:
        try:
            run.trigger_point = self._trigger_point(run.spec)
            run.scenario = self._build(run.spec)
        except (SetupError, InputError) as error:
            run.scenario, run.skipped = None, isinstance(error, UnsuitableJunction)
            run.failure = f"Scenario {run.spec.name} could not be set up: {error}"

    def _is_distant(self, run: ScenarioRun) -> bool:
        ahead_m = self._plan.distances_m[run.trigger_point] - self._criteria.progress_m
        return bool(ahead_m > SET_UP_M)

    def _trigger_point(self, spec: ScenarioSpec) -> int:
        """The first of the plan's points that is within reach of a scenario's trigger."""
        trigger = self._plan.trigger_index(spec)
        if trigger is None:
            raise SetupError("its trigger point is not within 2 m and 10 degrees of the route.")
        gaps_m = np.linalg.norm(self._plan.poses[:, :2] - spec.trigger_pose[:2], axis=1)
        return int(np.flatnonzero(gaps_m[: trigger + 1] >= TRIGGER_REACH_M).max(initial=-1)) + 1
