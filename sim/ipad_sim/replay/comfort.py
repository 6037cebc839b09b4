"""Comfort: NAVSIM's bounds on smoothed signals, and a simple version for perfect tracking."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.core.scene import AX, AY, STATE_SIZE, YAW_ACCELERATION, YAW_RATE, Scene
from ipad_sim.replay.kernels import LANES, inlined, weighted_sum
from ipad_sim.replay.rules import EPDMS, MAX_STEPS, Definitions, Rules


class Bound(NamedTuple):
    """A signal must stay strictly between two values."""

    name: str
    unit: str
    low: float
    high: float


NAVSIM_BOUNDS = (
    Bound("longitudinal acceleration", "m/s²", -4.05, 2.40),
    Bound("lateral acceleration", "m/s²", -4.89, 4.89),
    Bound("jerk", "m/s³", -8.37, 8.37),
    Bound("longitudinal jerk", "m/s³", -4.13, 4.13),
    Bound("yaw acceleration", "rad/s²", -1.93, 1.93),
    Bound("yaw rate", "rad/s", -0.95, 0.95),
)
SIMPLE_BOUNDS = (Bound("acceleration", "m/s²", -4.89, 4.89), NAVSIM_BOUNDS[-1])
"""Each is widened to the expert's own greatest value, and a tenth more, where that is larger."""

_FORWARD, _LATERAL, _MAGNITUDE, _YAW = range(4)
_SIGNAL_OF_BOUND = (_FORWARD, _LATERAL, _MAGNITUDE, _FORWARD, _YAW, _YAW)
# NAVSIM rounds the signals to eight decimals before it compares them.
_LIMITS = np.array([(bound.low + 5e-9, bound.high - 5e-9) for bound in NAVSIM_BOUNDS])
_MAX_ACCELERATION, _MAX_YAW_RATE = (bound.high for bound in SIMPLE_BOUNDS)
_SUMS = 3
_EXPERT_MARGIN = 1.1
_SIMPLE_INTERVAL_S = 0.5
_NO_PAST = np.empty((0, STATE_SIZE))

# Greatest RMS differences of acceleration, jerk, yaw rate and yaw acceleration.
_EXTENDED_LIMITS = (0.7, 0.5, 0.1, 0.1)
MAX_PREVIOUS_INTERVAL_S = 0.55
"""A scene counts as the previous one only if it is less than this much earlier."""


def smoothing_matrix(
    length: int, window: int, order: int, derivative: int = 0, step_s: float = 1.0
) -> Floats:
    """SciPy's Savitzky-Golay filter as a matrix (outputs, inputs), with fits at the edges.

    An even window is evaluated half a step late, except at the edges.
    """
    window = min(window, length)
    half, middle = window // 2, (window - 1) / 2
    powers = np.vander((np.arange(window) - middle) / window, order + 1, increasing=True)
    fit = np.linalg.solve(np.einsum("ki,kj", powers, powers), powers.T)
    fit = np.polynomial.polynomial.polyder(fit, derivative, scl=1 / (window * step_s))
    matrix = np.zeros((length, length))
    for row in range(length):
        start = 0 if row < half else min(row - (window - 1) // 2, length - window)
        offset = 0.0 if half <= row < length - half else row - start - middle
        matrix[row, start : start + window] = np.polynomial.polynomial.polyval(offset / window, fit)
    return matrix


@lru_cache
def _filters(length: int, step_s: float, version_2: bool) -> Floats:
    """(bounds, outputs, inputs). Yaw windows are 5 because NAVSIM drops the length it is given."""
    acceleration = smoothing_matrix(length, 8 if version_2 else length, 2)
    slope = smoothing_matrix(length, 15 if version_2 else length, 2, 1, step_s)
    jerk = np.einsum("ik,kj", slope, smoothing_matrix(length, 8, 2))
    yaw_acceleration = smoothing_matrix(length, 5, 3, 2, step_s)
    yaw_rate = smoothing_matrix(length, 5, 2, 1, step_s)
    return np.stack([acceleration, acceleration, jerk, jerk, yaw_acceleration, yaw_rate])


@lru_cache
def _sparse_filters(length: int, step_s: float, version_2: bool) -> tuple[Floats, Ints]:
    """The filters with fewer terms, and the range (bounds, outputs, 2) of each output's inputs.

    A fit to the whole signal depends on only three sums of it. Those come after the other outputs,
    and are also the last three inputs.
    """
    filters = np.pad(_filters(length, step_s, version_2), ((0, 0), (0, _SUMS), (0, _SUMS)))
    for matrix in filters:
        outputs, scales, inputs = np.linalg.svd(matrix[:length, :length])
        if scales[_SUMS] < 1e-13 * scales[0]:
            matrix[:] = 0.0
            matrix[length:, :length] = inputs[:_SUMS]
            matrix[:length, length:] = outputs[:, :_SUMS] * scales[:_SUMS]
    used = filters != 0
    ends = (length + _SUMS - used[..., ::-1].argmax(axis=2)) * used.any(axis=2)
    return filters, np.stack([used.argmax(axis=2), ends], axis=2)


def navsim_comfort(scene: Scene, states: Floats, rules: Rules) -> Ints:
    """The first step (N, 6) that breaks each of `NAVSIM_BOUNDS`, or -1.

    Under v2.2 the scene's past comes first, and a breach within it is reported at step 0.
    """
    steps = np.empty((len(states), len(NAVSIM_BOUNDS)), np.int64)
    version_2 = rules.definitions is Definitions.NAVSIM_V2
    past = scene.past_states if version_2 else _NO_PAST
    if past is None:
        steps.fill(-1)
        return steps
    if len(past) > MAX_STEPS:
        raise InputError(f"The past of {scene!r} is over the limit of {MAX_STEPS} steps.")
    filters, spans = _sparse_filters(len(past) + states.shape[1], rules.step_s, version_2)
    lever_m = float(scene.vehicle.rear_axle_to_centre_m) if version_2 else 0.0
    _first_breaches(past, states, filters, spans, _LIMITS, lever_m, steps)
    return steps


def simple_comfort(states: Floats, step_s: float) -> Ints:
    """The first step (N, 2) that breaks each of `SIMPLE_BOUNDS`, or -1. The expert comes last."""
    steps = np.empty((len(states), len(SIMPLE_BOUNDS)), np.int64)
    stride = max(1, round(_SIMPLE_INTERVAL_S / step_s))
    _simple_breaches(states, stride, stride * float(step_s), steps)
    return steps


def sample_past(times_us: Ints, states: Floats) -> Floats:
    """A scene's `past_states`, from logged states (F, 11) at times (F,) that end at the present.

    As in NAVSIM, samples are 0.1 s apart from the oldest frame on, and the last is dropped.
    """
    elapsed_us = np.asarray(times_us) - times_us[0]
    step_us = round(EPDMS.step_s * 1e6)
    if (np.diff(elapsed_us) <= 0).any() or elapsed_us[-1] > MAX_STEPS * step_us:
        raise InputError(f"The ego's past frames are out of order or far apart: {times_us} µs.")
    query_us = np.arange(0, elapsed_us[-1], step_us)[:-1]
    columns = np.array(states, dtype=float).T
    columns[HEADING] = np.unwrap(columns[HEADING])
    return np.stack([np.interp(query_us, elapsed_us, column) for column in columns], axis=-1)


def extended_comfort(states: Floats, previous_states: Floats, interval_s: float) -> Floats:
    """EPDMS's two-frame sub-score (N,): does each plan agree with the one made just before?

    Args:
        states: (N, S + 1, 11) simulated in this scene.
        previous_states: The same, or (1, S + 1, 11), simulated `interval_s` earlier.
    """
    shift = round(interval_s / EPDMS.step_s)
    if shift < 1 or interval_s >= MAX_PREVIOUS_INTERVAL_S:
        raise InputError(
            f"The previous scene must be 0.05 to {MAX_PREVIOUS_INTERVAL_S} s earlier, "
            f"not {interval_s:g} s."
        )
    if (
        len(previous_states) not in (1, len(states))
        or previous_states.shape[1:] != states.shape[1:]
    ):
        raise InputError(
            f"The previous scene needs one plan or {len(states)}, scored under the same rules."
        )
    now, before = states[:, :-shift], previous_states[:, shift:]
    magnitude = np.hypot(now[..., AX], now[..., AY]) - np.hypot(before[..., AX], before[..., AY])
    yaw = np.unwrap(now[..., HEADING]) - np.unwrap(before[..., HEADING])
    agrees = np.ones(len(states), dtype=bool)
    for signal, matrix, limit in zip(
        (magnitude, magnitude, yaw, yaw), _extended_filters(now.shape[1]), _EXTENDED_LIMITS
    ):
        agrees &= np.sqrt(np.mean(np.einsum("ij,nj->ni", matrix, signal) ** 2, axis=1)) <= limit
    return agrees.astype(float)


@lru_cache
def _extended_filters(length: int) -> tuple[Floats, ...]:
    acceleration, _, jerk, _, _, yaw_rate = _filters(length, EPDMS.step_s, True)
    return acceleration, jerk, yaw_rate, smoothing_matrix(length, 5, 2, 2, EPDMS.step_s)


@inlined
def _read_signals(
    past: Floats, states: Floats, count: int, lever_m: float, signals: Floats
) -> None:
    """Fill `signals` (4, H + S + 1 or more, LANES) from the past and the first `count` states."""
    for n in range(count):
        yaw = states[n, 0, HEADING]
        for t in range(len(past) + states.shape[1]):
            state = past[t] if t < len(past) else states[n, t - len(past)]
            ax, ay = state[AX], state[AY]
            swing = state[YAW_RATE] * state[YAW_RATE] + state[YAW_ACCELERATION]
            turns = (state[HEADING] - yaw) * (0.5 / math.pi)
            yaw = state[HEADING]
            if abs(turns) > 0.5:
                yaw -= 2 * math.pi * np.rint(turns)
            signals[_FORWARD, t, n], signals[_LATERAL, t, n] = ax + lever_m * swing, ay
            signals[_MAGNITUDE, t, n] = math.sqrt(ax * ax + ay * ay) if ay else abs(ax)
            signals[_YAW, t, n] = yaw


@compiled
def _first_breaches(
    past: Floats,
    states: Floats,
    filters: Floats,
    spans: Ints,
    limits: Floats,
    lever_m: float,
    steps: Ints,
) -> None:
    length = len(past) + states.shape[1]
    signals, smoothed = np.empty((4, length + _SUMS, LANES)), np.empty(LANES)
    breaches = np.empty(LANES, np.int64)
    for first in range(0, len(states), LANES):
        count = min(LANES, len(states) - first)
        _read_signals(past, states[first:], count, lever_m, signals)
        for bound in range(len(filters)):
            signal, low, high = signals[_SIGNAL_OF_BOUND[bound]], limits[bound, 0], limits[bound, 1]
            for n in range(count):
                breaches[n] = -1
            for t in range(length + _SUMS - 1, -1, -1):
                start, end = spans[bound, t, 0], spans[bound, t, 1]
                weighted_sum(filters[bound, t, start:end], signal[start:], count, smoothed)
                if t >= length:
                    for n in range(count):
                        signal[t, n] = smoothed[n]
                    continue
                step = max(t - len(past), 0)
                for n in range(count):
                    within = (low < smoothed[n]) & (smoothed[n] < high)
                    breaches[n] = breaches[n] if within else step
            for n in range(count):
                steps[first + n, bound] = breaches[n]


@compiled
def _simple_breaches(states: Floats, stride: int, interval_s: float, steps: Ints) -> None:
    max_acceleration, max_yaw_rate = _MAX_ACCELERATION, _MAX_YAW_RATE
    for n in range(len(states) - 1, -1, -1):
        steps[n, 0] = steps[n, 1] = -1
        last_dx = last_dy = 0.0
        for t in range(stride, states.shape[1], stride):
            dx = states[n, t, X] - states[n, t - stride, X]
            dy = states[n, t, Y] - states[n, t - stride, Y]
            change = math.sqrt((dx - last_dx) ** 2 + (dy - last_dy) ** 2) if t > stride else 0.0
            acceleration = change / interval_s**2
            yaw_rate = abs(states[n, t, HEADING] - states[n, t - stride, HEADING]) / interval_s
            last_dx, last_dy = dx, dy
            if n == len(states) - 1:
                max_acceleration = max(max_acceleration, _EXPERT_MARGIN * acceleration)
                max_yaw_rate = max(max_yaw_rate, _EXPERT_MARGIN * yaw_rate)
            if acceleration >= max_acceleration and steps[n, 0] < 0:
                steps[n, 0] = t
            if yaw_rate >= max_yaw_rate and steps[n, 1] < 0:
                steps[n, 1] = t
