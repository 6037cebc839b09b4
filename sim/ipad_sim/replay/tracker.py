"""From proposals to simulated ego states: resampling, NAVSIM's LQR and bicycle, perfect tracking.

A path is (S + 1, 3) rear-axle poses in the world frame, one for each step with the present. Its
headings, and those of simulated states, are continuous rather than wrapped.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from ipad_sim.core.arrays import Floats, compiled
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.core.scene import (
    AX,
    AY,
    STATE_SIZE,
    STEERING,
    STEERING_RATE,
    VX,
    VY,
    YAW_ACCELERATION,
    YAW_RATE,
    Scene,
)
from ipad_sim.replay.kernels import LANES, cos_sin, inlined, weighted_sum
from ipad_sim.replay.rules import Rules, Tracker

_SPEED_PENALTY = 1e-4
_FIRST_CURVATURE_PENALTY = 1e-10
_CURVATURE_RATE_PENALTY = 1e-2
_LQR_STEPS = 10
_SPEED_ERROR_COST = 10.0
_HEADING_ERROR_COST = 10.0  # Lateral error and both inputs cost 1.
_STOPPING_SPEED_MPS = 0.2
_STOPPING_GAIN = 0.5
_ACCELERATION_LAG_S = 0.2
_STEERING_LAG_S = 0.05
_MAX_STEERING_RAD = math.pi / 3

# What the tracker knows of a path at each step, after its X, Y and HEADING.
_COS, _SIN, _SPEED, _CURVATURE, _PIVOT = range(3, 8)
# What it carries from step to step, after the columns of a state.
_TURN_RATE, _WEIGHT, _TURN = range(STATE_SIZE, STATE_SIZE + 3)


def resample(scene: Scene, poses: Floats, dt_s: float, rules: Rules) -> Floats:
    """Paths (N, S + 1, 3) through checked ego-frame poses (N, T, 3) that are `dt_s` apart."""
    paths = np.empty((len(poses), rules.steps + 1, 3))
    _resample(poses, dt_s, scene.ego_state, float(scene.timestamp_us), float(rules.step_s), paths)
    return paths


def resample_reference(scene: Scene, poses: Floats, rules: Rules) -> Floats:
    """The path through world poses that are one step apart, at NAVSIM's rounded query times."""
    offsets_s = np.arange(rules.steps + 1) * rules.step_s
    query_us = np.floor((offsets_s + scene.timestamp_us * 1e-6) * 1e6) - scene.timestamp_us
    knot_us = np.arange(len(poses)) * round(rules.step_s * 1e6)
    columns = poses[:, X], poses[:, Y], np.unwrap(poses[:, HEADING])
    return np.stack([np.interp(query_us, knot_us, column) for column in columns], axis=-1)


def simulate(scene: Scene, paths: Floats, rules: Rules) -> Floats:
    """Ego states (N, S + 1, 11) from following paths (N, S + 1, 3)."""
    states = np.empty((len(paths), rules.steps + 1, STATE_SIZE))
    step_s = float(rules.step_s)
    if rules.tracker is Tracker.PERFECT:
        _follow_exactly(paths, scene.ego_state, step_s, states)
    else:
        smoother = _speed_smoother(rules.steps, step_s)
        wheelbase_m = float(scene.vehicle.wheelbase_m)
        _follow_with_lqr(paths, scene.ego_state, smoother, wheelbase_m, step_s, states)
    return states


@lru_cache
def _speed_smoother(steps: int, step_s: float) -> Floats:
    """The symmetric matrix from a path's advance in each step to its fitted speeds.

    NAVSIM means to penalise jerk, but its difference matrix overwrites one of its own bands. Every
    row but the last penalises acceleration instead. Official scores depend on that, so it stays.
    """
    accelerations = np.diff(np.eye(steps), axis=0) / step_s
    penalised = np.vstack([accelerations[:-2], accelerations[-1] - accelerations[-2]])
    normal = step_s**2 * np.eye(steps) + _SPEED_PENALTY * np.einsum("ki,kj", penalised, penalised)
    return np.ascontiguousarray(step_s * np.linalg.inv(normal))


@inlined
def _wrap(angle: float) -> float:
    return float(angle - 2 * math.pi * np.rint(angle * (0.5 / math.pi)))


@compiled
def _resample(
    poses: Floats, dt_s: float, ego: Floats, timestamp_us: float, step_s: float, paths: Floats
) -> None:
    count = poses.shape[1]
    steps = paths.shape[1]

    # NAVSIM adds offsets to the log's clock in seconds, then truncates to microseconds.
    now_s = timestamp_us * 1e-6
    knot_us = np.empty(count + 1)
    knot_us[0] = timestamp_us
    for i in range(count):
        knot_us[i + 1] = np.floor((i * dt_s + dt_s + now_s) * 1e6)
    before = np.empty(steps, np.int64)
    fraction = np.empty(steps)
    i = 0
    for t in range(steps):
        query_us = min(max(np.floor((t * step_s + now_s) * 1e6), knot_us[0]), knot_us[count])
        while i < count - 1 and knot_us[i + 1] < query_us:
            i += 1
        before[t] = i
        fraction[t] = (query_us - knot_us[i]) / (knot_us[i + 1] - knot_us[i])

    cos, sin = math.cos(ego[HEADING]), math.sin(ego[HEADING])
    knots = np.zeros((count + 1, 3))  # Relative to the ego, along the world's axes.
    for n in range(len(poses)):
        for i in range(count):
            knots[i + 1, X] = cos * poses[n, i, X] - sin * poses[n, i, Y]
            knots[i + 1, Y] = sin * poses[n, i, X] + cos * poses[n, i, Y]
            turn = _wrap(poses[n, i, HEADING] - knots[i, HEADING])
            knots[i + 1, HEADING] = knots[i, HEADING] + turn
        for t in range(steps):
            for column in range(3):
                start, end = knots[before[t], column], knots[before[t] + 1, column]
                paths[n, t, column] = ego[column] + (start + fraction[t] * (end - start))


@compiled
def _follow_exactly(paths: Floats, ego: Floats, step_s: float, states: Floats) -> None:
    """Velocities and yaw rates are those of the step just made. Other derivatives are zero."""
    for n in range(len(paths)):
        for column in range(STATE_SIZE):
            states[n, 0, column] = ego[column]
        for t in range(1, paths.shape[1]):
            for column in range(STATE_SIZE):
                states[n, t, column] = paths[n, t, column] if column <= HEADING else 0.0
            turn = _wrap(paths[n, t, HEADING] - states[n, t - 1, HEADING])
            heading = states[n, t - 1, HEADING] + turn
            dx, dy = paths[n, t, X] - states[n, t - 1, X], paths[n, t, Y] - states[n, t - 1, Y]
            cos, sin = math.cos(heading), math.sin(heading)
            states[n, t, HEADING] = heading
            states[n, t, VX] = (cos * dx + sin * dy) / step_s
            states[n, t, VY] = (cos * dy - sin * dx) / step_s
            states[n, t, YAW_RATE] = turn / step_s


@inlined
def _fit_speeds(
    paths: Floats, smoother: Floats, count: int, advances: Floats, plan: Floats
) -> None:
    """Fill `plan` (S + 10, 8, LANES) up to the speeds, for the first `count` paths."""
    steps = len(smoother)
    for t in range(steps + 1):
        for n in range(count):
            for column in range(3):
                plan[t, column, n] = paths[n, t, column]
    for t in range(steps):
        now, following = plan[t], plan[t + 1]
        for n in range(count):
            cos, sin = cos_sin(now[HEADING, n])
            now[_COS, n], now[_SIN, n] = cos, sin
            dx, dy = following[X, n] - now[X, n], following[Y, n] - now[Y, n]
            advances[t, n] = dx * cos + dy * sin
    for t in range(steps):
        weighted_sum(smoother[t], advances, count, plan[t, _SPEED])


@inlined
def _fit_curvatures(steps: int, dt: float, count: int, plan: Floats, carried: Floats) -> None:
    """Least squares for each step's curvature, which is tridiagonal in the curvatures themselves.

    The elimination never subtracts, so it stays accurate for a standing path.
    """
    coupling = _CURVATURE_RATE_PENALTY / dt**2
    for n in range(count):
        carried[_WEIGHT, n], carried[_TURN, n] = _FIRST_CURVATURE_PENALTY, 0.0
    for t in range(steps):
        now, following, onward = plan[t], plan[t + 1], coupling if t < steps - 1 else 0.0
        for n in range(count):
            advance = dt * now[_SPEED, n]
            weight = advance * advance + carried[_WEIGHT, n]
            turn = advance * _wrap(following[HEADING, n] - now[HEADING, n]) + carried[_TURN, n]
            pivot = 1.0 / (weight + onward)
            now[_PIVOT, n], now[_CURVATURE, n] = pivot, turn * pivot
            carried[_WEIGHT, n] = coupling * weight * pivot
            carried[_TURN, n] = coupling * (turn * pivot)
    for t in range(steps - 2, -1, -1):
        now, following = plan[t], plan[t + 1]
        for n in range(count):
            now[_CURVATURE, n] += coupling * now[_PIVOT, n] * following[_CURVATURE, n]
    for t in range(steps, len(plan)):  # The preview beyond the end sees the last step.
        for n in range(count):
            plan[t, _SPEED, n] = plan[steps - 1, _SPEED, n]
            plan[t, _CURVATURE, n] = plan[steps - 1, _CURVATURE, n]


@inlined
def _step(preview: Floats, per_wheelbase: float, dt: float, count: int, state: Floats) -> None:
    """One step of the controller and the bicycle, given the plan from this step on."""
    preview_s = _LQR_STEPS * dt
    speed_gain = _SPEED_ERROR_COST * preview_s / (_SPEED_ERROR_COST * preview_s**2 + 1)
    acceleration_response = dt / (dt + _ACCELERATION_LAG_S)
    steering_response = dt / (dt + _STEERING_LAG_S)
    for n in range(count):
        x, y, heading, speed = state[X, n], state[Y, n], state[HEADING, n], state[VX, n]
        steering, target_speed = state[STEERING, n], preview[_LQR_STEPS, _SPEED, n]
        stopping = (speed <= _STOPPING_SPEED_MPS) & (target_speed <= _STOPPING_SPEED_MPS)
        command = (_STOPPING_GAIN if stopping else speed_gain) * (target_speed - speed)

        # The errors after the preview are linear in the steering rate: error + gain * rate.
        dx, dy = x - preview[0, X, n], y - preview[0, Y, n]
        lateral_error = dy * preview[0, _COS, n] - dx * preview[0, _SIN, n]
        heading_error = _wrap(heading - preview[0, HEADING, n])
        lateral_gain = heading_gain = 0.0
        for j in range(_LQR_STEPS):
            advance = dt * (speed + j * dt * command)
            lateral_error += advance * heading_error
            lateral_gain += advance * heading_gain
            heading_error += advance * (steering * per_wheelbase - preview[j, _CURVATURE, n])
            heading_gain += advance * (j * dt * per_wheelbase)
        heading_cost = _HEADING_ERROR_COST * heading_gain
        steering_command = -(lateral_gain * lateral_error + heading_cost * _wrap(heading_error)) / (
            lateral_gain * lateral_gain + heading_cost * heading_gain + 1.0
        )

        acceleration = state[AX, n] + acceleration_response * (command - state[AX, n])
        steering_rate = 0.0 if stopping else steering_response * steering_command
        cos, sin = cos_sin(heading)
        state[X, n], state[Y, n] = x + dt * speed * cos, y + dt * speed * sin
        state[HEADING, n] = heading + dt * state[_TURN_RATE, n]
        speed += dt * acceleration
        steering = min(max(steering + dt * steering_rate, -_MAX_STEERING_RAD), _MAX_STEERING_RAD)
        cos, sin = cos_sin(steering)
        turn_rate = speed * (sin / cos) * per_wheelbase
        state[VX, n], state[VY, n], state[AX, n], state[AY, n] = speed, 0.0, acceleration, 0.0
        state[STEERING, n], state[STEERING_RATE, n] = steering, steering_rate
        state[YAW_ACCELERATION, n] = (turn_rate - state[YAW_RATE, n]) * (1 / dt)
        state[YAW_RATE, n] = state[_TURN_RATE, n] = turn_rate


@compiled
def _follow_with_lqr(
    paths: Floats, ego: Floats, smoother: Floats, wheelbase_m: float, dt: float, states: Floats
) -> None:
    steps = paths.shape[1] - 1
    plan, state = np.zeros((steps + _LQR_STEPS, _PIVOT + 1, LANES)), np.empty((_TURN + 1, LANES))
    advances = np.empty((steps, LANES))
    for first in range(0, len(paths), LANES):
        count = min(LANES, len(paths) - first)
        _fit_speeds(paths[first:], smoother, count, advances, plan)
        _fit_curvatures(steps, dt, count, plan, state)
        for n in range(count):
            for column in range(STATE_SIZE):
                state[column, n] = ego[column]
            state[_TURN_RATE, n] = ego[VX] * math.tan(ego[STEERING]) / wheelbase_m
        for t in range(steps + 1):
            for n in range(count):
                for column in range(STATE_SIZE):
                    states[first + n, t, column] = state[column, n]
            if t < steps:
                _step(plan[t:], 1 / wheelbase_m, dt, count, state)
