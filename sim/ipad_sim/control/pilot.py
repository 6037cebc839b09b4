"""A planner at the wheel: when it replans, what it remembers, and how its plan becomes pedals."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import Callable

import numpy as np

from ipad_sim.control.controller import track
from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError, PlannerError
from ipad_sim.core.geometry import to_local, to_world
from ipad_sim.core.planning import Observation, Plan, Planner, checked_answer
from ipad_sim.core.vehicle import STEP_S, Control


def _whole_steps(duration_s: float, what: str) -> int:
    """A duration as a number of simulator steps."""
    steps = round(duration_s / STEP_S)
    if steps < 1 or abs(steps * STEP_S - duration_s) > 1e-6:
        raise InputError(f"{what} must be a positive multiple of {STEP_S} s, not {duration_s}.")
    return steps


def check_timing(planner: Planner) -> tuple[int, list[int]]:
    """A planner's period and its history's lags, in steps; refused if it cannot drive so."""
    if planner.only_on_logs:
        raise InputError(planner.only_on_logs)
    period = _whole_steps(planner.replan_period_s, "A planner's replan_period_s")
    return period, [_whole_steps(lag_s, "A planner's history_s") for lag_s in planner.history_s]


class Pilot:
    """Drives one route at 20 Hz, in the embedded world or in CARLA.

    It knows how the car has moved from speed and yaw rate alone, which a real car can measure.
    Until the route is as old as the planner's history, the oldest observation stands in.

    Attributes:
        plan: The plan being followed; None while the planner works the pedals itself.
        observation: What that plan was made from.
        replanned: Whether the latest step made them.
    """

    observation: Observation

    def __init__(self, planner: Planner, *, seed: int) -> None:
        self._planner = planner
        self._period, self._lags = check_timing(planner)
        self._past: deque[tuple[int, Floats, Observation]] = deque()
        self._steps = 0
        self._pose: Floats = np.zeros(3)
        self._planned_at: Floats = self._pose
        self.replanned = False
        self._answer: Plan | Control = Control(0.0, 0.0, 0.0)
        try:
            planner.reset(seed)
        except Exception as error:
            raise PlannerError(f"reset raised {type(error).__name__}: {error}") from error

    @property
    def plan(self) -> Plan | None:
        return self._answer if isinstance(self._answer, Plan) else None

    @property
    def wants_observation(self) -> bool:
        """Whether the next step will call `observe`."""
        return any((self._steps + lag) % self._period == 0 for lag in (0, *self._lags))

    def step(
        self, speed_mps: float, yaw_rate_radps: float, observe: Callable[[], Observation]
    ) -> Control:
        """The control for this step. `observe` is called only when the planner needs it."""
        turn, distance = yaw_rate_radps * STEP_S, speed_mps * STEP_S
        self._pose = to_world(np.array([distance, distance * turn / 2, turn]), self._pose)
        if self.wants_observation:
            self._past.append((self._steps, self._pose, observe()))
        age = self._steps % self._period
        self.replanned = age == 0
        if self.replanned:
            self._replan()
        self._steps += 1
        if isinstance(self._answer, Control):
            return self._answer.clipped()
        return track(self._answer, age * STEP_S, to_local(self._pose, self._planned_at), speed_mps)

    def _replan(self) -> None:
        while self._past[0][0] < self._steps - max(self._lags, default=0):
            self._past.popleft()
        history = tuple(self._recall(self._steps - lag) for lag in self._lags)
        self.observation = replace(self._past[-1][2], history=history)
        try:
            self._answer = checked_answer(self._planner.plan(self.observation))
        except Exception as error:
            raise PlannerError(f"plan raised {type(error).__name__}: {error}") from error
        self._planned_at = self._pose

    def _recall(self, wanted_step: int) -> Observation:
        _, pose, observation = next(entry for entry in self._past if entry[0] >= wanted_step)
        return replace(observation, pose=to_local(pose, self._pose))
