"""Compiled work on actors' paths: laying them, reading them, and tracing them along lanes."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.maps.kernels import centre_at
from ipad_sim.maps.tables import LaneKind, Lanes
from ipad_sim.world.table import (
    BEND_SPEED,
    HEADING,
    LEVEL_M,
    LINE_LIGHT,
    ON_PATH,
    PATH_POINTS,
    PATH_STOPS,
    Row,
    Stop,
    Table,
    X,
    Y,
    Z,
)

# Columns of a trace after X, Y, HEADING and Z.
TRACE_LANE, TRACE_DISTANCE, TRACE_JUNCTION = 4, 5, 6
TRACE_STEP_M = 1.0

# Columns of a projection.
PROJECTED_ALONG, PROJECTED_OFFSET, PROJECTED_ALIGNMENT = range(3)

_JOIN_M = 10.0
_BEND_MPS2 = 3.0
_BEND_BRAKING_MPS2 = 2.5
_NARROW_LANE_M = 2.25
_DRIVING = int(LaneKind.DRIVING)


@compiled
def place_at(table: Table, row: Row, along_m: float) -> tuple[float, float, float, float]:
    """x, y, heading (not wrapped) and z on a body's path. Ends clamp."""
    steps = min(max(along_m, 0.0), row.path_length_m - 1e-9) / row.spacing_m
    i = int(steps)
    share, paths, path = steps - i, table.paths, row.path
    return (
        paths[path, i, X] + share * (paths[path, i + 1, X] - paths[path, i, X]),
        paths[path, i, Y] + share * (paths[path, i + 1, Y] - paths[path, i, Y]),
        paths[path, i, HEADING] + share * (paths[path, i + 1, HEADING] - paths[path, i, HEADING]),
        paths[path, i, Z] + share * (paths[path, i + 1, Z] - paths[path, i, Z]),
    )


@compiled
def wrapped(angle_rad: float) -> float:
    return (angle_rad + math.pi) % (2 * math.pi) - math.pi


@compiled
def move_along(table: Table, row: Row, along_m: float) -> None:
    """Put a body at a distance along its path."""
    row.awake = True
    row.along_m = min(max(along_m, 0.0), row.path_length_m)
    row.x, row.y, heading, row.z = place_at(table, row, along_m)
    row.heading = wrapped(heading)
    rise = place_at(table, row, along_m + 1.0)[Z] - place_at(table, row, along_m - 1.0)[Z]
    row.pitch_rad = math.atan(rise / 2.0)


@compiled
def shift(table: Table, slots: Ints, distance_m: float) -> None:
    """Put bodies further along their paths at once."""
    for slot in slots:
        row: Row = table.rows[slot]
        move_along(table, row, row.along_m + distance_m)


@compiled
def lay_path(table: Table, slot: int, points: Floats, lines: Floats, start_m: float) -> None:
    """Give a slot the path through points (N, 3), which must have some length, and put it there.

    With a `start_m` of NaN the actor stays where it is, and the path bends to pick it up.
    """
    row: Row = table.rows[slot]
    path = table.paths[row.path]
    length = 0.0
    for i in range(1, len(points)):
        length += math.hypot(points[i, 0] - points[i - 1, 0], points[i, 1] - points[i - 1, 1])
    count = min(int(length) + 2, PATH_POINTS)
    spacing = length / (count - 1)
    row.path_length_m, row.spacing_m = length, spacing

    segment, behind, span = 0, 0.0, 0.0
    for i in range(count):
        while segment < len(points) - 1 and (span == 0.0 or behind + span < i * spacing):
            behind += span
            segment += 1
            span = math.hypot(
                points[segment, 0] - points[segment - 1, 0],
                points[segment, 1] - points[segment - 1, 1],
            )
        share = min((i * spacing - behind) / span, 1.0) if span > 0 else 1.0
        start, end = points[segment - 1], points[segment]
        path[i, X] = start[0] + share * (end[0] - start[0])
        path[i, Y] = start[1] + share * (end[1] - start[1])
        path[i, Z] = start[2] + share * (end[2] - start[2])
    _orient(path, count, spacing)

    if math.isnan(start_m):
        nearest, ahead, _ = _nearest(path, count, row.x, row.y)
        start_m = min(max(nearest * spacing + ahead, 0.0), length)
        x, y, _, _ = place_at(table, row, start_m)
        for i in range(count):
            joined = min(max((i * spacing - start_m) / _JOIN_M, 0.0), 1.0)
            left = 1.0 - joined * joined * (3.0 - 2.0 * joined)
            path[i, X] += left * (row.x - x)
            path[i, Y] += left * (row.y - y)
        _orient(path, count, spacing)
    move_along(table, row, start_m)
    _note_stops(table, row, count, lines)


@compiled
def _note_stops(table: Table, row: Row, count: int, lines: Floats) -> None:
    """Find the stop lines that a body's path of `count` points crosses."""
    path, spacing, found = table.paths[row.path], row.spacing_m, 0
    middle, reach = path[count // 2], row.path_length_m / 2 + 2 * spacing + _JOIN_M
    for line in range(len(lines)):
        if max(abs(lines[line, X] - middle[X]), abs(lines[line, Y] - middle[Y])) > reach:
            continue
        i, ahead, aside = _nearest(path, count, lines[line, X], lines[line, Y])
        if (
            found < PATH_STOPS
            and math.hypot(aside, max(abs(ahead) - spacing, 0.0)) < 1.2
            and abs(path[i, Z] - lines[line, Z]) < LEVEL_M
            and math.cos(path[i, HEADING] - lines[line, HEADING]) > 0.8
        ):
            stop: Stop = table.stops[row.path, found]
            stop.along_m, stop.light = i * spacing + ahead, int(lines[line, LINE_LIGHT])
            found += 1
    for unused in range(found, PATH_STOPS):
        table.stops[row.path, unused].along_m = math.inf


@compiled
def _orient(path: Floats, count: int, spacing_m: float) -> None:
    """Fill in a path's headings, and the speeds at which its bends can be met."""
    for i in range(count):
        before, after = max(i - 1, 0), min(i + 1, count - 1)
        heading = math.atan2(path[after, Y] - path[before, Y], path[after, X] - path[before, X])
        if i > 0:
            heading = path[i - 1, HEADING] + wrapped(heading - path[i - 1, HEADING])
        path[i, HEADING] = heading
    squared = 1e4
    for i in range(count - 1, -1, -1):
        turn = abs(path[min(i + 2, count - 1), HEADING] - path[max(i - 2, 0), HEADING])
        in_bend = _BEND_MPS2 * 4 * spacing_m / max(turn, 1e-6)
        squared = min(squared + 2 * _BEND_BRAKING_MPS2 * spacing_m, in_bend)
        path[i, BEND_SPEED] = math.sqrt(squared)


@compiled
def _nearest(line: Floats, count: int, x: float, y: float) -> tuple[int, float, float]:
    """The nearest of a line's first rows, and how far a point lies ahead and to the left of it."""
    best, least = 0, math.inf
    for i in range(count):
        squared = (line[i, X] - x) ** 2 + (line[i, Y] - y) ** 2
        if squared < least:
            best, least = i, squared
    cos, sin = math.cos(line[best, HEADING]), math.sin(line[best, HEADING])
    dx, dy = x - line[best, X], y - line[best, Y]
    return best, dx * cos + dy * sin, dy * cos - dx * sin


@compiled
def project(line: Floats, places: Floats) -> Floats:
    """(M, 3) for places on a trace; the rows of both begin with x, y, heading and z.

    The columns are the distance along the trace, the offset to its left, and the cosine of the
    difference in heading. The offset is infinite beyond the trace's ends and on another level.
    """
    result = np.empty((len(places), 3))
    for place in range(len(places)):
        i, ahead, aside = _nearest(line, len(line), places[place, X], places[place, Y])
        off = abs(ahead) > 3.0 or abs(line[i, Z] - places[place, Z]) > LEVEL_M
        result[place, PROJECTED_ALONG] = i * TRACE_STEP_M + ahead
        result[place, PROJECTED_OFFSET] = math.inf if off else aside
        result[place, PROJECTED_ALIGNMENT] = math.cos(places[place, HEADING] - line[i, HEADING])
    return result


@compiled
def poses_ahead(table: Table, slots: Ints, distances_m: Floats) -> Floats:
    """(A, D, 3) poses at distances (A, D) ahead of each slot: on its path, or else straight on."""
    poses = np.empty((len(slots), distances_m.shape[1], 3))
    for actor in range(len(slots)):
        row: Row = table.rows[slots[actor]]
        for d in range(distances_m.shape[1]):
            x, y, heading, beyond = row.x, row.y, row.heading, distances_m[actor, d]
            if row.motion == ON_PATH:
                x, y, heading, _ = place_at(table, row, row.along_m + beyond)
                beyond = max(row.along_m + beyond - row.path_length_m, 0.0) * row.vanishes
            poses[actor, d, X] = x + beyond * math.cos(heading)
            poses[actor, d, Y] = y + beyond * math.sin(heading)
            poses[actor, d, HEADING] = wrapped(heading)
    return poses


@compiled
def trace(lanes: Lanes, lane: int, distance_m: float, length_m: float, draws: Floats) -> Floats:
    """Rows (K, 7) a metre apart along driving lanes, from a place; backwards if `length_m` < 0.

    Forks are chosen by `draws`, numbers in [0, 1) used in turn; with none it keeps straightest.
    It stops early at a dead end, or where the lane tapers away.
    """
    forwards = length_m >= 0
    starts = lanes.successor_starts if forwards else lanes.predecessor_starts
    links = lanes.successors if forwards else lanes.predecessors
    rows = np.empty((int(abs(length_m) / TRACE_STEP_M) + 1, 7))
    forks, last_width = 0, 0.0
    for row in range(len(rows)):
        hops = 0
        while distance_m > lanes.lengths_m[lane] or distance_m < 0:
            over = distance_m - lanes.lengths_m[lane] if forwards else -distance_m
            chosen, best, choices = -1, -math.inf, 0
            for link in range(starts[lane], starts[lane + 1]):
                other = int(links[link])
                if lanes.kinds[other] & _DRIVING:
                    first, last = lanes.point_starts[other], lanes.point_starts[other + 1] - 1
                    merit = -abs(lanes.points[last, HEADING] - lanes.points[first, HEADING])
                    if len(draws):
                        merit = draws[(forks + choices) % len(draws)]
                    choices += 1
                    if merit > best:
                        chosen, best = other, merit
            forks += choices if choices > 1 else 0
            hops += 1
            if chosen < 0 or hops > 100:
                return rows[:row]
            lane = chosen
            distance_m = over if forwards else lanes.lengths_m[lane] - over
        x, y, heading, z, width = centre_at(lanes, lane, distance_m)
        if width < _NARROW_LANE_M and width < last_width - 1e-3:
            return rows[:row]
        last_width = width
        rows[row, X], rows[row, Y], rows[row, HEADING], rows[row, Z] = x, y, heading, z
        rows[row, TRACE_LANE], rows[row, TRACE_DISTANCE] = lane, distance_m
        rows[row, TRACE_JUNCTION] = lanes.junction_ids[lane]
        distance_m += TRACE_STEP_M if forwards else -TRACE_STEP_M
    return rows
