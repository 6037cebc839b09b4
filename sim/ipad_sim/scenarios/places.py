"""Finding places along and across roads. A line is a trace (K, 7), with rows a metre apart."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import HEADING, X, Y, to_local
from ipad_sim.episode.corridor import lane_end, place_of, trace, until_junction
from ipad_sim.episode.hazard import SetupError
from ipad_sim.maps import LaneKind, Town, Waypoint
from ipad_sim.maps.tables import LEFT, RIGHT, Z

LEFTWARDS = {LEFT: 1.0, RIGHT: -1.0}
"""The sign of an offset towards each side."""

_MOST_LANES = 20
_BEYOND_LAST_LANE_M = 1.5
_CYCLE_EXIT_M = 40.0


def ahead(place: Waypoint, distance_m: float) -> Waypoint:
    """The place this far on, or behind if negative, keeping straight at forks."""
    line = trace(place, distance_m)
    if len(line) <= int(abs(distance_m)):
        where = "ahead" if distance_m >= 0 else "behind"
        raise SetupError(f"it needs {abs(distance_m):g} m of lane {where}, and the lane ends.")
    last = place_of(place.town, line[-1])
    rest_m = abs(distance_m) % 1
    onward = last.next(rest_m) if distance_m >= 0 else last.previous(rest_m)
    return onward[0] if onward else last


def short_of_junction(place: Waypoint, distance_m: float) -> Waypoint:
    """Like `ahead`, but no further than a junction or the lane's end."""
    line = until_junction(trace(place, distance_m)[1:])
    return place_of(place.town, line[-1]) if len(line) else place


def beside(place: Waypoint, side: int) -> Waypoint:
    """Abreast on the next lane, of any kind."""
    other = place.beside(side)
    if other is None:
        raise SetupError(f"it needs a lane to the {'left' if side == LEFT else 'right'}.")
    return other


def outwards(place: Waypoint, side: int) -> Iterator[Waypoint]:
    """The places abreast on every lane to one side, from the nearest to the edge of the road."""
    for _ in range(_MOST_LANES):
        other = place.beside(side)
        if other is None:
            return
        yield other
        if place.town.lanes.opposite[place.lane, side]:
            side = RIGHT if side == LEFT else LEFT
        place = other


def runs_with(place: Waypoint, other: Waypoint) -> bool:
    """Whether `other` is on a driving lane that runs the same way as `place`."""
    return other.kind == LaneKind.DRIVING and math.cos(turn_between(place, other)) > 0


def require_right_hand_traffic(place: Waypoint) -> None:
    """For scenarios that put their oncoming traffic on the left."""
    for other in outwards(place, RIGHT):
        if other.kind == LaneKind.DRIVING and not runs_with(place, other):
            raise SetupError("it needs right-hand traffic, and this road keeps left.")


def same_way(place: Waypoint) -> list[Waypoint]:
    """A place and those abreast on the adjoining driving lanes of its direction, leftmost first."""
    left, right = (
        list(takewhile(lambda other: runs_with(place, other), outwards(place, side)))
        for side in (LEFT, RIGHT)
    )
    return [*reversed(left), place, *right]


def turn_between(start: Waypoint, end: Waypoint) -> float:
    """The change of heading in radians, positive to the left."""
    return math.remainder(end.pose[HEADING] - start.pose[HEADING], math.tau)


def offset_of(place: Waypoint, other: Waypoint) -> float:
    """How far to the left of `place` another lies."""
    return float(to_local(other.pose, place.pose)[Y])


def sidewalk_offset(place: Waypoint, side: int) -> float:
    """How far to the left the middle of a side's sidewalk is, or the verge if there is none."""
    last = place
    for last in outwards(place, side):
        if last.kind == LaneKind.SIDEWALK:
            return offset_of(place, last)
    return offset_of(place, last) + LEFTWARDS[side] * _BEYOND_LAST_LANE_M


def path_of(line: Floats, left_m: float = 0.0) -> Floats:
    """(K, 3) x, y, z of an actor that keeps to one side of a line."""
    if len(line) < 2:
        raise SetupError("one of its actors has no lane to drive along.")
    x = line[:, X] - left_m * np.sin(line[:, HEADING])
    y = line[:, Y] + left_m * np.cos(line[:, HEADING])
    return np.column_stack([x, y, line[:, Z]])


def line_along(town: Town, lanes: list[int], start_m: float, end_m: float) -> Floats:
    """The line along consecutive lanes, from a distance on the first to one on the last."""
    chain = np.array(lanes)
    starts_m = np.concatenate([[0.0], np.cumsum(town.lanes.lengths_m[chain[:-1]])])
    along_m = np.arange(start_m, starts_m[-1] + end_m + 1e-6)
    links = np.searchsorted(starts_m, along_m, side="right") - 1
    distances_m = along_m - starts_m[links]
    points = town.points_at(chain[links], distances_m)[:, : Z + 1]
    return np.column_stack(
        [points, chain[links], distances_m, town.lanes.junction_ids[chain[links]]]
    )


def line_between(source: Waypoint, sink: Waypoint) -> Floats | None:
    """The shortest fairly direct line to a sink, or else to a lane beside it. No lane changes."""
    town = source.town
    reach_m = 2 * math.dist(source.pose[:HEADING], sink.pose[:HEADING]) + 50.0
    chains = {}
    pending = [(-source.distance_m, [source.lane])]
    while pending:
        start_m, chain = heapq.heappop(pending)
        if chain[-1] not in chains and start_m < reach_m:
            chains[chain[-1]] = chain
            end_m = start_m + float(town.lanes.lengths_m[chain[-1]])
            for lane in town.successors(chain[-1]):
                heapq.heappush(pending, (end_m, [*chain, lane]))
    for goal in sorted(same_way(sink), key=lambda other: abs(offset_of(sink, other))):
        if goal.lane in chains:
            line = line_along(town, chains[goal.lane], source.distance_m, goal.distance_m)
            if len(line) > 1:
                return line
    return None


def cycle_line(source: Waypoint) -> Floats:
    """Along a cycle lane, straight across its next junction and 40 m beyond.

    Some maps break the lane off at the junction. The line then rides on straight ahead.
    """
    town, lanes, beyond_m = source.town, [source.lane], _CYCLE_EXIT_M
    crossed = False
    while True:
        end = lane_end(town, lanes[-1])
        crossed |= end.is_junction
        if crossed and not end.is_junction:
            if beyond_m <= end.distance_m:
                return line_along(town, lanes, source.distance_m, beyond_m)
            beyond_m -= end.distance_m
        onward = [lane_end(town, lane) for lane in town.successors(end.lane) if lane not in lanes]
        if not onward:
            line = line_along(town, lanes, source.distance_m, end.distance_m)
            return line if crossed else _run_on(line, 2 * _CYCLE_EXIT_M)
        lanes.append(min(onward, key=lambda other: abs(turn_between(end, other))).lane)


def _run_on(line: Floats, length_m: float) -> Floats:
    along_m = np.arange(1.0, length_m)
    extra = np.tile(line[-1], (len(along_m), 1))
    extra[:, X] += along_m * math.cos(line[-1, HEADING])
    extra[:, Y] += along_m * math.sin(line[-1, HEADING])
    return np.concatenate([line, extra])


def ways_across(entry: Waypoint) -> list[Waypoint]:
    """The start of each lane that can be reached across the junction at the end of a lane."""
    town, exits, seen = entry.town, [], set()
    pending = town.successors(entry.lane)
    while pending:
        lane = pending.pop(0)
        if lane not in seen and town.lanes.kinds[lane] == entry.kind:
            seen.add(lane)
            if town.lanes.junction_ids[lane] < 0:
                exits.append(Waypoint(town, lane, 0.0))
            else:
                pending += town.successors(lane)
    return exits
