"""Numbers that say how near a drive came to trouble: ours, and those that plugins register."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from numbers import Real
from typing import Callable, NamedTuple, TypeVar

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.plugins import Registry, blame

MAX_TIME_TO_COLLISION_S = 10.0
MAX_GAP_M = 50.0

_WINDOW_STEPS = 5
"""Odd, so that pedals which flip with every plan do not cancel out."""
_ROLLING_MPS = 1.0
_DECIMALS = 3
_NAME = re.compile(r"(?!.* (at least|at most)\b)[a-z][a-z0-9_'-]*( [a-z0-9_'.-]+){0,9}")


@dataclass(frozen=True, eq=False)
class DriveLog:
    """A drive at each of its T moments, 0.05 s apart from 0.

    Attributes:
        times_s: (T,).
        poses: (T, 3) x, y, heading of the rear axle, world frame.
        speeds_mps: (T,).
        speed_limits_mps: (T,), of the route there; infinite where there is none.
        offsets_m: (T,), of the car's centre to the left of the route's lane centre.
        gaps_m: (T,), from the car's outline to the nearest other's, up to `MAX_GAP_M`.
        times_to_collision_s: (T,), if all kept their speed and rate of turn; up to
            `MAX_TIME_TO_COLLISION_S`. It counts only while the car moves, and not what comes
            from behind.
        controls: (T - 1, 3) steer, throttle and brake, from each moment to the next.
    """

    times_s: Floats
    poses: Floats
    speeds_mps: Floats
    speed_limits_mps: Floats
    offsets_m: Floats
    gaps_m: Floats
    times_to_collision_s: Floats
    controls: Floats


class Measure(NamedTuple):
    """`unit` is None for a check, whose function says yes or no."""

    function: Callable[[DriveLog], float]
    unit: str | None


def _speeds_before_contact(log: DriveLog) -> Floats:
    touching = np.flatnonzero(log.gaps_m == 0)
    return np.abs(log.speeds_mps[: touching[0] if len(touching) else None])


def _braking(log: DriveLog) -> float:
    speeds = _speeds_before_contact(log)
    lost = speeds[:-_WINDOW_STEPS] - speeds[_WINDOW_STEPS:]
    return float(lost.max(initial=0.0)) / (_WINDOW_STEPS * STEP_S)


def _jerk(log: DriveLog) -> float:
    """The jolt of stopping or setting off would hide all else, so a crawl does not count."""
    speeds = _speeds_before_contact(log)
    accelerations = np.diff(speeds) / STEP_S
    rolling = np.minimum(speeds[1:], speeds[:-1]) > _ROLLING_MPS
    changes = np.abs(accelerations[_WINDOW_STEPS:] - accelerations[:-_WINDOW_STEPS])
    counted = changes[rolling[_WINDOW_STEPS:] & rolling[:-_WINDOW_STEPS]]
    return float(counted.max(initial=0.0)) / (_WINDOW_STEPS * STEP_S)


BUNDLED = {
    "time to collision": Measure(lambda log: log.times_to_collision_s.min(), "s"),
    "gap": Measure(lambda log: log.gaps_m.min(), "m"),
    "braking": Measure(_braking, "m/s²"),
    "jerk": Measure(_jerk, "m/s³"),
    "speeding": Measure(lambda log: (log.speeds_mps - log.speed_limits_mps).max(initial=0), "m/s"),
    "time taken": Measure(lambda log: log.times_s[-1], "s"),
}

_registered = Registry[Measure]()
_Function = TypeVar("_Function", bound=Callable[[DriveLog], float])


def known_measures() -> dict[str, Measure]:
    return {**BUNDLED, **_registered}


def measure(name: str, unit: str = "") -> Callable[[_Function], _Function]:
    """Register a function from a `DriveLog` to a number, for expectations to bound."""
    return _registering(name, unit)


def expectation(words: str) -> Callable[[_Function], _Function]:
    """Register a function from a `DriveLog` to True or False, for suites to `expect`."""
    return _registering(words, None)


def _registering(name: str, unit: str | None) -> Callable[[_Function], _Function]:
    if not isinstance(name, str) or not _NAME.fullmatch(name) or name in (*BUNDLED, "score"):
        raise InputError(
            f"{name!r} cannot name a measure or an expectation. Give a few words in lower case, "
            f"without 'at least' or 'at most', other than score, {', '.join(BUNDLED)}."
        )

    def register(function: _Function) -> _Function:
        _registered.add(name, Measure(function, unit), function)
        return function

    return register


def take_measures(log: DriveLog) -> dict[str, float]:
    """Every known measure by its name. A check gives 1 if it is met, and else 0."""
    for array in vars(log).values():
        array.setflags(write=False)
    return {name: _value(name, each, log) for name, each in known_measures().items()}


def _value(name: str, taken: Measure, log: DriveLog) -> float:
    try:
        value: object = taken.function(log)
    except (Exception, SystemExit) as error:
        raise InputError(f"{name!r} failed: {blame(error, taken.function.__module__)}") from error
    if taken.unit is None:
        if isinstance(value, (bool, np.bool_)):
            return float(value)
        raise InputError(f"The expectation {name!r} must return True or False, not {value!r}.")
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"The measure {name!r} must return a finite number, not {value!r}.")
    return round(float(value), _DECIMALS)
