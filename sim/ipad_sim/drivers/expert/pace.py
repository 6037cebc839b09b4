"""How fast to go along a given path, among actors whose motion is forecast.

At each moment an actor blocks an interval of the path. The ego starts out yielding only to what is
already ahead of it. Whenever its motion then meets another actor, it yields to that one too, by
staying short of everything that the actor has yet to block. That one rule follows leaders, waits
for crossing traffic, finds gaps to merge into, and holds back from an oncoming lane.

A stream that brakes for nobody leaves gaps too short for that. The ego then waits a run-up short
of it, and goes as soon as a dash would get it into or through a gap.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, compiled
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.drivers.course import SPACING_M
from ipad_sim.drivers.expert.body import CENTRE_M, HALF_LENGTH_M, HALF_WIDTH_M

TICK_S = 0.25
TICKS = 56
"""Forecasts run this long, so that an oncoming car is seen to clear a whole overtaking stretch."""
CONFLICT_TICKS = 34
"""Meetings later than this are left for a later plan."""
NOTICE_TICKS = 4
"""A driver coming from behind brakes for an ego that has been in its way for this long."""
NOTICE_M = 1.0
"""The ego is in a driver's way only this far past the point where it would first graze them."""

ACCELERATION_MPS2 = 3.5
BRAKING_MPS2 = 2.8
HARD_BRAKING_MPS2 = 8.0
FOLLOWING_GAP_M = 3.0
YIELDING_GAP_M = 2.5
YIELDING_TICKS = 3
"""The ego comes this long after an actor that it yields to."""
ONCOMING_GAP_M = 4.0
"""Short of an oncoming car's way. Any nearer, a wider one could stop for the ego's nose."""
HEADWAY_S = 0.8
CLEARANCE_M = 0.3
STANDING_CLEARANCE_M = 0.15
DASH_MPS2 = 6.0
DASH_SURPLUS_MPS = 2.0
DASH_TICKS = 26
"""How long a dash must stay clear of its stream."""
DASH_ROOM_M, LEAST_DASH_ROOM_M, AMPLE_DASH_ROOM_M = 0.5, 0.2, 1.5
"""Clearance from a stream: to begin a dash, to carry on with one, and all that is worth seeking."""

_SEARCH_STRIDE = 8
_OPENING_TICKS = 4
_SURPLUS_TICKS = 12
_CHECKS_PER_TICK = 4
# Columns of an actor's blocked interval: its ends, and how fast it moves along the path.
_NEAR, _FAR, _SPEED = range(3)
# What the ego does about an actor.
_OPEN, _FOLLOW, _YIELD, _PASS = range(4)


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
        oncoming: (A,), whether each drives towards the ego.
    """

    poses: Floats
    speeds_mps: Floats
    sizes_m: Floats
    brakes: Bools
    streams: Bools
    oncoming: Bools


class Manner(NamedTuple):
    """How the ego deals with a stream.

    Attributes:
        dashes: Whether it goes for a gap, rather than stop at `hold_m`.
        opening_mps2: A dash's acceleration during its first second, which times it.
        surplus_mps: Added to its speed limits for a while, to get away from the car behind.
    """

    dashes: bool
    opening_mps2: float
    surplus_mps: float
    hold_m: float


@compiled
def _separation(ego: Floats, pose: Floats, length: float, width: float) -> float:
    """Positive if the ego (x, y, cos, sin of its centre) is clear of a box (pose likewise)."""
    dx, dy = pose[0] - ego[0], pose[1] - ego[1]
    cos = abs(ego[2] * pose[2] + ego[3] * pose[3])
    sin = abs(ego[2] * pose[3] - ego[3] * pose[2])
    along, across = length / 2, width / 2
    return float(
        max(
            abs(dx * ego[2] + dy * ego[3]) - HALF_LENGTH_M - along * cos - across * sin,
            abs(dy * ego[2] - dx * ego[3]) - HALF_WIDTH_M - along * sin - across * cos,
            abs(dx * pose[2] + dy * pose[3]) - along - HALF_LENGTH_M * cos - HALF_WIDTH_M * sin,
            abs(dy * pose[2] - dx * pose[3]) - across - HALF_LENGTH_M * sin - HALF_WIDTH_M * cos,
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
    reach = HALF_LENGTH_M + (length + width) / 2 + _SEARCH_STRIDE * SPACING_M / 2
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
def _centres(path: Floats) -> Floats:
    """(S, 4) x, y, cos and sin of the ego's centre at each pose of its rear axle."""
    centres = np.empty((len(path), 4))
    for point in range(len(path)):
        cos, sin = math.cos(path[point, HEADING]), math.sin(path[point, HEADING])
        centres[point, 0] = path[point, X] + CENTRE_M * cos
        centres[point, 1] = path[point, Y] + CENTRE_M * sin
        centres[point, 2], centres[point, 3] = cos, sin
    return centres


@compiled
def touches(path: Floats, poses: Floats, sizes_m: Floats, clearance_m: float) -> Bools:
    """(S, A), whether the ego at each rear-axle pose (S, 3) is within a clearance of each box."""
    centres, pose = _centres(path), np.empty(4)
    touching = np.empty((len(path), len(poses)), np.bool_)
    for box in range(len(poses)):
        pose[0], pose[1] = poses[box, X], poses[box, Y]
        pose[2], pose[3] = math.cos(poses[box, HEADING]), math.sin(poses[box, HEADING])
        for point in range(len(path)):
            gap = _separation(centres[point], pose, sizes_m[box, 0], sizes_m[box, 1])
            touching[point, box] = gap < clearance_m
    return touching


@compiled
def _blocked_intervals(centres: Floats, forecasts: Floats, sizes: Floats, speeds: Floats) -> Floats:
    """(A, TICKS, 3). An empty interval runs from infinity to minus infinity."""
    pose = np.empty(4)
    blocked = np.zeros((len(forecasts), TICKS, 3))
    for actor in range(len(forecasts)):
        clearance = CLEARANCE_M if speeds[actor, 0] > 0 else STANDING_CLEARANCE_M
        length, width = sizes[actor, 0] + 2 * clearance, sizes[actor, 1] + 2 * clearance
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
def _acceleration_short_of(walls: Floats, tick: int, here: float, speed: float) -> float:
    """The most that keeps the ego short of a wall, which moves on or lifts at later ticks."""
    if walls[tick] - here < 0.5 and speed < 0.3 and walls[tick + 1] < walls[tick] + 0.5:
        return -HARD_BRAKING_MPS2
    most = np.inf
    for later in range(tick + 1, TICKS):
        room, time = walls[later] - here, (later - tick) * TICK_S
        if room == np.inf:
            break
        if 2 * room < speed * time:  # Braking evenly, it would be at rest by then.
            steady = -(speed**2) / (2 * max(room, 0.01))
        else:
            steady = 2 * (room - speed * time) / time**2
        # It may go faster than that for now, if it can then make up for it by braking gently.
        room, time = max(room - speed * TICK_S, 0.0), time - TICK_S
        allowed = math.sqrt(2 * BRAKING_MPS2 * room)
        if allowed > BRAKING_MPS2 * time > 0:
            allowed = room / time + BRAKING_MPS2 * time / 2
        gentle = max((allowed - speed) / TICK_S, -BRAKING_MPS2)
        most = min(most, gentle if steady > -BRAKING_MPS2 and time > 0 else steady)
    return most


@compiled
def _roll_out(
    speed: float, limits: Limits, manner: Manner, blocked: Floats, choices: Floats, gaps: Floats
) -> Floats:
    """Distance (TICKS,) along the path, keeping behind the actors followed or yielded to."""
    walls = np.full(TICKS, np.inf)
    for actor in range(len(blocked)):
        wall = np.inf
        for tick in range(TICKS - 1 if choices[actor] == _YIELD else -1, -1, -1):
            wall = min(wall, blocked[actor, max(tick - YIELDING_TICKS, 0), _NEAR] - gaps[actor])
            walls[tick] = min(walls[tick], wall)
    distances = np.zeros(TICKS)
    for tick in range(TICKS - 1):
        here = distances[tick]
        point = min(int((here + speed * TICK_S) / SPACING_M), len(limits.usual_mps) - 1)
        if manner.dashes:
            power = min(DASH_MPS2, max(10.5 - 0.4 * speed, 1.0))  # The engine fades with speed.
            limit = limits.dash_mps[point] + manner.surplus_mps * (tick < _SURPLUS_TICKS)
            change = min(power, max((limit - speed) / TICK_S, -BRAKING_MPS2))
            if tick < _OPENING_TICKS:
                change = min(change, manner.opening_mps2)
        else:
            change = (limits.usual_mps[point] - speed) / (2 * TICK_S)
            change = min(ACCELERATION_MPS2, max(change, -BRAKING_MPS2))
            change = min(change, _acceleration_behind(speed, manner.hold_m - here + 1, 1.0, 0.0))
        change = min(change, _acceleration_behind(speed, limits.stop_m - here + 1, 1.0, 0.0))
        change = min(change, _acceleration_short_of(walls, tick, here, speed))
        for actor in range(len(blocked)):
            near, lead_speed = blocked[actor, tick, _NEAR], blocked[actor, tick, _SPEED]
            if choices[actor] == _FOLLOW and near < np.inf:
                behind = _acceleration_behind(speed, near - here, FOLLOWING_GAP_M, lead_speed)
                change = min(change, behind)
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
        noticed += here > entry + NOTICE_M
    return TICKS


@compiled
def _stream_room(distances: Floats, centres: Floats, forecast: Forecast) -> float:
    """The least clearance from a stream. Negative if they meet: the sooner, the more."""
    least, ego, pose = AMPLE_DASH_ROOM_M, np.empty(4), np.empty(4)
    for check in range(1, DASH_TICKS * _CHECKS_PER_TICK):
        tick, share = check // _CHECKS_PER_TICK, check % _CHECKS_PER_TICK / _CHECKS_PER_TICK
        points = (distances[tick] + share * (distances[tick + 1] - distances[tick])) / SPACING_M
        point = int(points)
        if point >= len(centres) - 1:
            break
        for column in range(4):
            step = centres[point + 1, column] - centres[point, column]
            ego[column] = centres[point, column] + (points - point) * step
        for actor in range(len(forecast.streams)):
            if forecast.streams[actor]:
                before, after = forecast.poses[actor, tick], forecast.poses[actor, tick + 1]
                pose[0] = before[X] + share * (after[X] - before[X])
                pose[1] = before[Y] + share * (after[Y] - before[Y])
                if abs(pose[0] - ego[0]) + abs(pose[1] - ego[1]) < 12.0:
                    turn = (after[HEADING] - before[HEADING] + math.pi) % math.tau - math.pi
                    heading = before[HEADING] + share * turn
                    pose[2], pose[3] = math.cos(heading), math.sin(heading)
                    length, width = forecast.sizes_m[actor, 0], forecast.sizes_m[actor, 1]
                    least = min(least, _separation(ego, pose, length, width))
        if least < 0:
            return -1.0 / check
    return least


@compiled
def _choose_manner(
    speed: float,
    limits: Limits,
    centres: Floats,
    blocked: Floats,
    choices: Floats,
    gaps: Floats,
    forecast: Forecast,
) -> Manner:
    """Dash if that leaves room enough, or more room than waiting does."""
    entry, stream_speed = np.inf, 0.0
    for actor in range(len(blocked)):
        for tick in range(TICKS if forecast.streams[actor] else 0):
            if blocked[actor, tick, _NEAR] < entry:
                entry, stream_speed = blocked[actor, tick, _NEAR], forecast.speeds_mps[actor, 0]
    hold_m = entry - min(max(0.06 * stream_speed**2, 8.0), 20.0)
    if limits.stop_m < entry:
        return Manner(False, 0.0, 0.0, np.inf)
    if hold_m > 3 * max(speed, 4.0):
        return Manner(False, 0.0, 0.0, hold_m)
    stopping_m = speed**2 / (2 * DASH_MPS2)
    waiting = Manner(False, 0.0, 0.0, max(hold_m, min(stopping_m, entry - YIELDING_GAP_M)))
    room = _stream_room(
        _roll_out(speed, limits, waiting, blocked, choices, gaps), centres, forecast
    )
    under_way = speed > 0.5 and stopping_m > hold_m
    best, most = waiting, min(room, LEAST_DASH_ROOM_M if under_way else DASH_ROOM_M) - 1e-6
    # From rest, an opening that is too soft would only use up the run-up.
    softest_mps2 = -5.0 if speed > 4 else 2.0 - speed
    for surplus_mps in (0.0, DASH_SURPLUS_MPS):
        for opening_mps2 in np.arange(DASH_MPS2, softest_mps2, -1.0):
            dash = Manner(True, opening_mps2, surplus_mps, np.inf)
            distances = _roll_out(speed, limits, dash, blocked, choices, gaps)
            room = _stream_room(distances, centres, forecast)
            if room > most and distances[DASH_TICKS] > entry:
                best, most = dash, room
            if best.dashes and most >= AMPLE_DASH_ROOM_M:
                return best
    return best


@compiled
def pace(path: Floats, limits: Limits, speed_mps: float, forecast: Forecast) -> Floats:
    """Distance (TICKS,) along a path at each tick, from 0.

    The path is (S, 3) rear-axle poses `SPACING_M` apart, from the ego's on.
    """
    centres = _centres(path)
    blocked = _blocked_intervals(centres, forecast.poses, forecast.sizes_m, forecast.speeds_mps)
    choices, gaps = np.zeros(len(blocked)), np.empty(len(blocked))
    for actor in range(len(blocked)):
        gaps[actor] = ONCOMING_GAP_M if forecast.oncoming[actor] else YIELDING_GAP_M
        near, far = blocked[actor, 0, _NEAR], blocked[actor, 0, _FAR]
        leads = blocked[actor, 0, _SPEED] > 0 or forecast.speeds_mps[actor, 0] < 0.5
        # One that is still coming level with a merge blocks the same place a moment later.
        moves_on = blocked[actor, 1, _NEAR] - near >= blocked[actor, 0, _SPEED] * TICK_S / 2
        if forecast.streams[actor]:
            choices[actor] = _PASS
        elif leads and moves_on and (0 < near < np.inf or far > 2 * HALF_LENGTH_M):
            choices[actor] = _FOLLOW
    manner = _choose_manner(speed_mps, limits, centres, blocked, choices, gaps, forecast)
    distances = _roll_out(speed_mps, limits, manner, blocked, choices, gaps)
    while True:
        other, soonest = -1, TICKS
        for actor in range(len(blocked)):
            if choices[actor] == _OPEN:
                tick = _first_meeting(distances, blocked[actor], 1, forecast.brakes[actor])
                if tick < soonest:
                    other, soonest = actor, tick
        if other < 0:
            return distances
        choices[other] = _YIELD
        yielding = _roll_out(speed_mps, limits, manner, blocked, choices, gaps)
        hit_yielding = _first_meeting(yielding, blocked[other], 0, False)
        hit_going = _first_meeting(distances, blocked[other], 0, False)
        catches_up = hit_going < TICKS and blocked[other, hit_going, _SPEED] > speed_mps
        if hit_yielding < hit_going + catches_up:
            choices[other] = _PASS
        else:
            distances = yielding
