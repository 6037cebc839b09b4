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


@compiled
def _wrap(angle: float) -> float:
    if abs(angle) <= math.pi:
        return angle
    return float(angle - 2 * math.pi * np.rint(angle / (2 * math.pi)))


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


@compiled
def _fit_curvatures(
    path: Floats, speeds: Floats, step_s: float, pivots: Floats, curvatures: Floats
) -> None:
    """Least squares for each step's curvature, which is tridiagonal in the curvatures themselves.

    The elimination never subtracts, so it stays accurate for a standing path.
    """
    steps = len(speeds)
    coupling = _CURVATURE_RATE_PENALTY / step_s**2
    carried_weight, carried_turn = _FIRST_CURVATURE_PENALTY, 0.0
    for t in range(steps):
        advance = step_s * speeds[t]
        weight = advance * advance + carried_weight
        turn = advance * _wrap(path[t + 1, HEADING] - path[t, HEADING]) + carried_turn
        pivots[t] = 1.0 / (weight + coupling if t < steps - 1 else weight)
        curvatures[t] = turn * pivots[t]
        carried_weight, carried_turn = coupling * weight * pivots[t], coupling * curvatures[t]
    for t in range(steps - 2, -1, -1):
        curvatures[t] += coupling * pivots[t] * curvatures[t + 1]


@compiled
def _follow_with_lqr(
    paths: Floats, ego: Floats, smoother: Floats, wheelbase_m: float, dt: float, states: Floats
) -> None:
    steps = paths.shape[1] - 1
    path_cos, path_sin = np.empty(steps), np.empty(steps)
    speeds, curvatures, pivots = np.empty(steps), np.empty(steps), np.empty(steps)
    preview_s = _LQR_STEPS * dt
    speed_gain = _SPEED_ERROR_COST * preview_s / (_SPEED_ERROR_COST * preview_s**2 + 1)
    acceleration_response = dt / (dt + _ACCELERATION_LAG_S)
    steering_response = dt / (dt + _STEERING_LAG_S)
    per_wheelbase = 1.0 / wheelbase_m

    for n in range(len(paths)):
        path, state = paths[n], states[n]
        for t in range(steps):
            speeds[t] = 0.0
        for t in range(steps):
            path_cos[t], path_sin[t] = math.cos(path[t, HEADING]), math.sin(path[t, HEADING])
            dx, dy = path[t + 1, X] - path[t, X], path[t + 1, Y] - path[t, Y]
            advance = dx * path_cos[t] + dy * path_sin[t]
            for i in range(steps):
                speeds[i] += smoother[t, i] * advance
        _fit_curvatures(path, speeds, dt, pivots, curvatures)

        for column in range(STATE_SIZE):
            state[0, column] = ego[column]
        x, y, heading, speed = ego[X], ego[Y], ego[HEADING], ego[VX]
        acceleration, steering, yaw_rate = ego[AX], ego[STEERING], ego[YAW_RATE]
        turn_rate = speed * math.tan(steering) * per_wheelbase
        for t in range(steps):
            target_speed = speeds[min(t + _LQR_STEPS, steps - 1)]
            if speed <= _STOPPING_SPEED_MPS and target_speed <= _STOPPING_SPEED_MPS:
                command, steering_command = _STOPPING_GAIN * (target_speed - speed), 0.0
            else:
                command = speed_gain * (target_speed - speed)
                # The errors after the preview are linear in the steering rate: error + gain * rate.
                lateral_error = (y - path[t, Y]) * path_cos[t] - (x - path[t, X]) * path_sin[t]
                heading_error = _wrap(heading - path[t, HEADING])
                lateral_gain = heading_gain = 0.0
                for j in range(_LQR_STEPS):
                    advance = dt * (speed + j * dt * command)
                    curvature = curvatures[min(t + j, steps - 1)]
                    lateral_error += advance * heading_error
                    lateral_gain += advance * heading_gain
                    heading_error += advance * (steering * per_wheelbase - curvature)
                    heading_gain += advance * (j * dt * per_wheelbase)
                heading_cost = _HEADING_ERROR_COST * heading_gain
                steering_command = -(
                    lateral_gain * lateral_error + heading_cost * _wrap(heading_error)
                ) / (lateral_gain * lateral_gain + heading_cost * heading_gain + 1.0)

            acceleration += acceleration_response * (command - acceleration)
            steering_rate = steering_response * steering_command
            x += dt * speed * math.cos(heading)
            y += dt * speed * math.sin(heading)
            heading += dt * turn_rate
            speed += dt * acceleration
            steering = min(
                max(steering + dt * steering_rate, -_MAX_STEERING_RAD), _MAX_STEERING_RAD
            )
            turn_rate = speed * math.tan(steering) * per_wheelbase

            state[t + 1, X], state[t + 1, Y], state[t + 1, HEADING] = x, y, heading
            state[t + 1, VX], state[t + 1, VY] = speed, 0.0
            state[t + 1, AX], state[t + 1, AY] = acceleration, 0.0
            state[t + 1, STEERING], state[t + 1, STEERING_RATE] = steering, steering_rate
            state[t + 1, YAW_RATE] = turn_rate
            state[t + 1, YAW_ACCELERATION] = (turn_rate - yaw_rate) / dt
            yaw_rate = turn_rate
