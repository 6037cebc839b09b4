"""How CARLA's cars lag behind their controls: slow pedals and steering, and tyres that slip.

The rates are Unreal Engine 4's defaults for a wheeled vehicle. `benchmarks/dynamics.py` fits the
tyres to drives logged in CARLA.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Ints, compiled
from ipad_sim.core.dynamics import STEER_GAIN_RAD, STEER_WHEELBASE_M
from ipad_sim.world.actors import Fleet
from ipad_sim.world.state import ActorKind
from ipad_sim.world.table import DRIVEN, NOT_HELD, Records, Row


class Tyres(NamedTuple):
    """What makes a car's path differ from the kinematic bicycle's.

    Attributes:
        gain: On the bicycle's curvature, at walking pace.
        half_gain_mps: The speed at which that has halved.
        stiffness_mps2: Sideways acceleration for each radian of slip. The turning and the slip
            each settle with a time constant of the speed over this.
    """

    gain: float
    half_gain_mps: float
    stiffness_mps2: float


FITTED_TYRES = Tyres(gain=1.32, half_gain_mps=190.0, stiffness_mps2=160.0)

_STEER_RATES, _PEDAL_RATES = (2.5, 5.0), (6.0, 10.0)
"""Full travels a second: away from rest, and back."""
_SUBSTEP_S = 0.01
_MOST_SLIP_RAD = 0.3
"""Far beyond the logged drives. It only keeps full lock at speed from flinging a car sideways."""
_LAST_VEHICLE = int(ActorKind.BICYCLE)
_CONTROLS = ("steer", "throttle", "brake")
_STATE = np.dtype(
    [
        ("id", np.int64),
        *((name, float) for name in _CONTROLS),
        *((f"asked_{name}", float) for name in _CONTROLS),
        ("turning", float),  # The tangent of the bicycle's wheel angle that has taken effect.
        ("slip_rad", float),
    ]
)


class Lag:
    """For the length of a step, replaces vehicles' controls by what has come of them so far."""

    def __init__(self, tyres: Tyres = FITTED_TYRES) -> None:
        self._tyres = tuple(tyres)
        self._states = np.zeros(0, _STATE)

    def before_step(self, fleet: Fleet, step_s: float) -> None:
        rows = fleet.table.rows
        if more := len(rows) - len(self._states):
            self._states = np.concatenate([self._states, np.zeros(more, _STATE)])
        _delay(rows, fleet.slots, self._states, self._tyres, step_s)

    def after_step(self, fleet: Fleet) -> None:
        _restore(fleet.table.rows, fleet.slots, self._states)


@compiled
def _towards(value: float, goal: float, rates: tuple[float, float], step_s: float) -> float:
    most = rates[0 if (goal - value) * value >= 0 else 1] * step_s
    return value + min(max(goal - value, -most), most)


@compiled
def _delay(
    rows: Records, slots: Ints, states: Records, tyres: tuple[float, ...], step_s: float
) -> None:
    gain, half_gain_mps, stiffness_mps2 = tyres
    count = math.ceil(step_s / _SUBSTEP_S - 1e-6)
    substep_s = step_s / count
    for slot in slots:
        row: Row = rows[slot]
        state = states[slot]
        if state.id != row.id:
            state.id = row.id
            state.steer = state.throttle = state.brake = state.turning = state.slip_rad = 0.0
        state.asked_steer, state.asked_throttle = row.steer, row.throttle
        state.asked_brake = row.brake
        if row.kind > _LAST_VEHICLE or row.motion != DRIVEN:
            state.turning = state.slip_rad = 0.0
            continue

        pace = abs(row.speed_mps)
        settled = 1 - math.exp(-substep_s * stiffness_mps2 / pace) if pace > 0.1 else 1.0
        gain_now = gain / (1 + pace / half_gain_mps)
        throttle = brake = turning = slip_rad = 0.0
        for _ in range(count):
            state.steer = _towards(state.steer, row.steer, _STEER_RATES, substep_s)
            state.throttle = _towards(state.throttle, row.throttle, _PEDAL_RATES, substep_s)
            state.brake = _towards(state.brake, row.brake, _PEDAL_RATES, substep_s)
            state.turning += settled * (
                gain_now * math.tan(STEER_GAIN_RAD * state.steer) - state.turning
            )
            sideways_mps2 = state.turning / STEER_WHEELBASE_M * pace**2
            needed_rad = min(max(sideways_mps2 / stiffness_mps2, -_MOST_SLIP_RAD), _MOST_SLIP_RAD)
            state.slip_rad += settled * (needed_rad - state.slip_rad)
            throttle, brake = throttle + state.throttle, brake + state.brake
            turning, slip_rad = turning + state.turning, slip_rad + state.slip_rad
        row.throttle, row.brake = throttle / count, brake / count
        row.steer = math.atan(turning / count) / STEER_GAIN_RAD
        if row.held == NOT_HELD:  # A held velocity leaves no room for slip.
            outwards_m = slip_rad / count * pace * step_s
            row.x += outwards_m * math.sin(row.heading)
            row.y -= outwards_m * math.cos(row.heading)


@compiled
def _restore(rows: Records, slots: Ints, states: Records) -> None:
    for slot in slots:
        row: Row = rows[slot]
        state = states[slot]
        row.steer, row.throttle = state.asked_steer, state.asked_throttle
        row.brake = state.asked_brake
