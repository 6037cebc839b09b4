"""How fast to go along a given path, among actors whose motion is forecast.

At each moment an actor blocks an interval of the path. The ego starts out yielding only to what is
already ahead of it. Whenever its motion then meets another actor, it yields to that one too, by
staying short of everything that the actor has yet to block. That one rule follows leaders, waits
for crossing traffic, finds gaps to merge into, and holds back from an oncoming lane.

A stream that brakes for nobody leaves gaps too short for that. The ego then waits a run-up short
of it, and looks for the first moment at which a dash gets it into or through a gap.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ipad_sim.arrays import Bools, Floats, compiled
from ipad_sim.drivers.course import SPACING_M
from ipad_sim.geometry import HEADING, X, Y
from ipad_sim.vehicle import LINCOLN_MKZ

TICK_S = 0.25
TICKS = 56
"""Forecasts run this long, so that an oncoming car is seen to clear a whole overtaking stretch."""
CONFLICT_TICKS = 34
"""Meetings later than this are left for a later plan."""
NOTICE_TICKS = 4
"""A driver coming from behind brakes for an ego that has been in its way for this long."""

ACCELERATION_MPS2 = 3.5
BRAKING_MPS2 = 2.8
HARD_BRAKING_MPS2 = 8.0
FOLLOWING_GAP_M = 3.0
YIELDING_GAP_M = 1.5
MERGING_GAP_M = 0.5
HEADWAY_S = 0.8
CLEARANCE_M = 0.3
DASH_MPS2 = 5.5
DASH_TICKS = 16
"""A dash is planned no further ahead than this."""
DASH_MARGIN_M = 1.0

_HALF_LENGTH_M = LINCOLN_MKZ.length_m / 2
_HALF_WIDTH_M = LINCOLN_MKZ.width_m / 2
_CENTRE_M = LINCOLN_MKZ.rear_axle_to_centre_m
_SEARCH_STRIDE = 8
# Columns of an actor's blocked interval: its ends, and how fast it moves along the path.
_NEAR, _FAR, _SPEED = range(3)
# What the ego does about an actor.
_OPEN, _FOLLOW, _YIELD, _MERGE, _PASS = range(5)


class Limits(NamedTuple):
    """What the road allows.

    Attributes:
        usual_mps: (S,), the speed wanted at each point of the path.
        dash_mps: (S,), the same during a dash.
        stop_m: Where the rear axle has to stop; infinite if nothing holds it.
    """

    usual_mps: Floats
    dash_mps: Floats
    stop_m: float


class Forecast(NamedTuple):
    """What A actors will do.

    Attributes:
        poses: (A, TICKS, 3) of their centres, in the path's frame.
        speeds_mps: (A, TICKS).
        sizes_m: (A, 2) length and width.
        brakes: (A,), whether each brakes for an ego that is in its way.
        streams: (A,), whether each is part of a stream that does not.
    """

    poses: Floats
    speeds_mps: Floats
    sizes_m: Floats
    brakes: Bools
    streams: Bools


@compiled
def _separation(ego: Floats, pose: Floats, length: float, width: float) -> float:
    """Positive if the ego (x, y, cos, sin of its centre) is clear of a box (pose likewise)."""
    dx, dy = pose[0] - ego[0], pose[1] - ego[1]
    cos = abs(ego[2] * pose[2] + ego[3] * pose[3])
    sin = abs(ego[2] * pose[3] - ego[3] * pose[2])
    along, across = length / 2, width / 2
    return float(
        max(
            abs(dx * ego[2] + dy * ego[3]) - _HALF_LENGTH_M - along * cos - across * sin,
            abs(dy * ego[2] - dx * ego[3]) - _HALF_WIDTH_M - along * sin - across * cos,
            abs(dx * pose[2] + dy * pose[3]) - along - _HALF_LENGTH_M * cos - _HALF_WIDTH_M * sin,
            abs(dy * pose[2] - dx * pose[3]) - across - _HALF_LENGTH_M * sin - _HALF_WIDTH_M * cos,
        )
    )


@compiled
def _block(
    centres: Floats, pose: Floats, length: float, width: float, speed: float, interval: Floats
) -> None:
    """Write the stretch of the path on which the ego would touch a box."""
    nearest, least = 0, np.inf
    for point in range(0, len(centres), _SEARCH_STRIDE):
        squared = (centres[point, 0] - pose[0]) ** 2 + (centres[point, 1] - pose[1]) ** 2
        if squared < least:
            nearest, least = point, squared
    reach = _HALF_LENGTH_M + (length + width) / 2 + _SEARCH_STRIDE * SPACING_M / 2
    if least > reach**2:
        return
    span, before = int(reach / SPACING_M) + 2, 0.0
    for point in range(max(nearest - span, 0), min(nearest + span, len(centres))):
        gap = _separation(centres[point], pose, length, width)
        if gap < 0:
            if interval[_NEAR] == np.inf:
                interval[_NEAR] = (point + gap / (before - gap)) * SPACING_M
                aligned = centres[point, 2] * pose[2] + centres[point, 3] * pose[3]
                interval[_SPEED] = speed * aligned if aligned > 0.7 else 0.0
            interval[_FAR] = (point + 0.5) * SPACING_M
        before = gap


@compiled
def _blocked_intervals(path: Floats, forecasts: Floats, sizes: Floats, speeds: Floats) -> Floats:
    """(A, TICKS, 3). An empty interval runs from infinity to minus infinity."""
    centres, pose = np.empty((len(path), 4)), np.empty(4)
    for point in range(len(path)):
        cos, sin = math.cos(path[point, HEADING]), math.sin(path[point, HEADING])
        centres[point, 0] = path[point, X] + _CENTRE_M * cos
        centres[point, 1] = path[point, Y] + _CENTRE_M * sin
        centres[point, 2], centres[point, 3] = cos, sin
    blocked = np.zeros((len(forecasts), TICKS, 3))
    for actor in range(len(forecasts)):
        length, width = sizes[actor, 0] + 2 * CLEARANCE_M, sizes[actor, 1] + 2 * CLEARANCE_M
        for tick in range(TICKS):
            interval, forecast = blocked[actor, tick], forecasts[actor, tick]
            if tick > 0 and speeds[actor, tick] == 0 and speeds[actor, tick - 1] == 0:
                interval[_NEAR] = blocked[actor, tick - 1, _NEAR]
                interval[_FAR] = blocked[actor, tick - 1, _FAR]
                continue
            pose[0], pose[1] = forecast[X], forecast[Y]
            pose[2], pose[3] = math.cos(forecast[HEADING]), math.sin(forecast[HEADING])
            if tick == 0 and _separation(centres[0], pose, length, width) < 0:
                # Already closer than the clearance, which must not keep the ego from leaving.
                length, width = sizes[actor, 0], sizes[actor, 1]
            interval[_NEAR], interval[_FAR] = np.inf, -np.inf
            _block(centres, pose, length, width, speeds[actor, tick], interval)
    return blocked


@compiled
def _acceleration_behind(speed: float, gap: float, wanted_gap: float, lead_speed: float) -> float:
    """The most that lets the ego settle `wanted_gap` behind something that is `gap` ahead."""
    room = gap - wanted_gap - HEADWAY_S * lead_speed
    if room < 0.5 and max(speed, lead_speed) < 0.3:
        return -HARD_BRAKING_MPS2
    allowed = math.sqrt(max(lead_speed**2 + 2 * BRAKING_MPS2 * (room - speed * TICK_S), 0.0))
    needed = (speed**2 - lead_speed**2) / (2 * max(room, gap / 2, 0.01))
    return max((allowed - speed) / TICK_S, -max(needed, BRAKING_MPS2))


@compiled
def _roll_out(
    speed: float, limits: Limits, hold_m: float, dash_tick: int, blocked: Floats, choices: Floats
) -> Floats:
    """Distance (TICKS,) along the path, keeping behind the actors followed or yielded to.

    Before `dash_tick` the ego also keeps short of `hold_m`, or coasts if that is negative.
    """
    walls = np.full((len(blocked), TICKS), np.inf)
    for actor in range(len(blocked)):
        if _OPEN < choices[actor] < _PASS:
            wall = np.inf
            for tick in range(TICKS - 1, -1, -1):
                wall = min(wall, blocked[actor, max(tick - 1, 0), _NEAR])
                walls[actor, tick] = wall
    distances = np.zeros(TICKS)
    for tick in range(TICKS - 1):
        here = distances[tick]
        point = min(int((here + speed * TICK_S) / SPACING_M), len(limits.usual_mps) - 1)
        if tick >= dash_tick:
            power = min(DASH_MPS2, max(10.0 - 0.4 * speed, 1.0))  # The engine fades with speed.
            change = min(power, max((limits.dash_mps[point] - speed) / TICK_S, -BRAKING_MPS2))
        elif hold_m < 0:
            change = -BRAKING_MPS2 / 2
        else:
            change = (limits.usual_mps[point] - speed) / (2 * TICK_S)
            change = min(ACCELERATION_MPS2, max(change, -BRAKING_MPS2))
            change = min(change, _acceleration_behind(speed, hold_m - here + 1, 1.0, 0.0))
        change = min(change, _acceleration_behind(speed, limits.stop_m - here + 1, 1.0, 0.0))
        for actor in range(len(blocked)):
            if walls[actor, tick] < np.inf:
                near, lead_speed = blocked[actor, tick, _NEAR], blocked[actor, tick, _SPEED]
                if near > walls[actor, tick] + lead_speed * TICK_S + 1:
                    near, lead_speed = walls[actor, tick], 0.0
                gap = FOLLOWING_GAP_M if choices[actor] == _FOLLOW else YIELDING_GAP_M
                gap = MERGING_GAP_M if choices[actor] == _MERGE else gap
                change = min(change, _acceleration_behind(speed, near - here, gap, lead_speed))
        change = max(change, -HARD_BRAKING_MPS2)
        moving_s = TICK_S if speed + change * TICK_S > 0 else speed / max(-change, 1e-9)
        distances[tick + 1] = here + speed * moving_s + change * moving_s**2 / 2
        speed = max(speed + change * TICK_S, 0.0)
    return distances


@compiled
def _first_meeting(distances: Floats, intervals: Floats, slack: int, brakes: bool) -> int:
    """The first tick at which the ego meets an actor that is `slack` ticks early or late."""
    entry, noticed = np.inf, 0
    for tick in range(TICKS):
        entry = min(entry, intervals[tick, _NEAR])
    for tick in range(1, CONFLICT_TICKS if entry < np.inf else 0):
        here = distances[tick]
        for other in range(max(tick - slack, 0), tick + slack + 1):
            near, far = intervals[other, _NEAR], intervals[other, _FAR]
            if near <= here <= far:
                from_behind = intervals[other, _SPEED] > 0 and here > (near + far) / 2
                return TICKS if brakes and from_behind and noticed >= NOTICE_TICKS else tick
        noticed += here > entry
    return TICKS


@compiled
def _stream_risk(distances: Floats, blocked: Floats, streams: Bools) -> float:
    """0 if the ego keeps its margin from a stream; more, the deeper and sooner it does not."""
    risk = 0.0
    for actor in range(len(blocked)):
        for tick in range(1, CONFLICT_TICKS if streams[actor] else 0):
            near, far = blocked[actor, tick, _NEAR], blocked[actor, tick, _FAR]
            depth = min(distances[tick] - near, far - distances[tick]) + DASH_MARGIN_M
            risk += max(depth, 0.0) ** 2 / tick
    return risk


@compiled
def _time_dash(
    speed: float, limits: Limits, blocked: Floats, choices: Floats, forecast: Forecast
) -> tuple[float, int]:
    """Where to wait for a gap in a stream, and the tick at which to dash; `TICKS` for never."""
    entry, stream_speed = np.inf, 0.0
    for actor in range(len(blocked)):
        for tick in range(TICKS if forecast.streams[actor] else 0):
            if blocked[actor, tick, _NEAR] < entry:
                entry, stream_speed = blocked[actor, tick, _NEAR], forecast.speeds_mps[actor, 0]
    run_up = min(max(0.06 * stream_speed**2, 4.0), 20.0)
    if entry > run_up + 3 * max(speed, 4.0):
        return entry - run_up, TICKS
    stopping = speed**2 / (2 * DASH_MPS2)
    committed = stopping > entry - CLEARANCE_M
    hold_m = -1.0 if committed else max(entry - run_up, stopping)
    best, least = TICKS, np.inf if committed else 1e-9
    for tick in range(DASH_TICKS):
        distances = _roll_out(speed, limits, hold_m, tick, blocked, choices)
        risk = _stream_risk(distances, blocked, forecast.streams)
        if risk < least:
            best, least = tick, risk
        if risk == 0:
            break
    return hold_m, best


@compiled
def pace(path: Floats, limits: Limits, speed_mps: float, forecast: Forecast) -> Floats:
    """Distance (TICKS,) along a path at each tick, from 0.

    The path is (S, 3) rear-axle poses `SPACING_M` apart, from the ego's on.
    """
    blocked = _blocked_intervals(path, forecast.poses, forecast.sizes_m, forecast.speeds_mps)
    choices = np.zeros(len(blocked))
    for actor in range(len(blocked)):
        near, far = blocked[actor, 0, _NEAR], blocked[actor, 0, _FAR]
        leads = blocked[actor, 0, _SPEED] > 0 or forecast.speeds_mps[actor, 0] < 0.5
        if forecast.streams[actor]:
            choices[actor] = _PASS
        elif leads and (0 < near < np.inf or far > 2 * _HALF_LENGTH_M):
            choices[actor] = _FOLLOW
    hold_m, dash_tick = _time_dash(speed_mps, limits, blocked, choices, forecast)
    distances = _roll_out(speed_mps, limits, hold_m, dash_tick, blocked, choices)
    while True:
        other, soonest = -1, TICKS
        for actor in range(len(blocked)):
            if choices[actor] == _OPEN:
                tick = _first_meeting(distances, blocked[actor], 1, forecast.brakes[actor])
                if tick < soonest:
                    other, soonest = actor, tick
        if other < 0:
            return distances
        choices[other] = _MERGE if blocked[other, soonest + 1, _SPEED] > 4 else _YIELD
        yielding = _roll_out(speed_mps, limits, hold_m, dash_tick, blocked, choices)
        hit_yielding = _first_meeting(yielding, blocked[other], 0, False)
        hit_going = _first_meeting(distances, blocked[other], 0, False)
        catches_up = hit_going < TICKS and blocked[other, hit_going, _SPEED] > speed_mps
        if hit_yielding < hit_going + catches_up:
            choices[other] = _PASS
        else:
            distances = yielding
