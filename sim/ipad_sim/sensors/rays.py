"""Compiled ray casting from one point, for lidars and radars.

The rays are sorted into a grid by bearing and steepness, and each triangle is tried against the
cells that it may cover. Triangles are seen from the same sides as by a camera.
"""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.sensors.meshes import Surface
from ipad_sim.sensors.shading import clamp
from ipad_sim.sensors.simd import inlined

_FIRST_GROUND = int(Surface.ROAD)
_TERRAIN = int(Surface.TERRAIN)
_TURN = 4.0  # In the unit of `_bearing`.
_MARGIN = 1e-9
_RAYS_PER_CELL = 2
_COLUMNS_PER_ROW = 8

_Point = tuple[float, float, float]


@inlined
def _bearing(x: float, y: float) -> float:
    """Grows with the angle from 0 to `_TURN`, and by half of that between opposite directions."""
    side = y / (abs(x) + abs(y) + 1e-300)
    return 2 - side if x < 0 else side + _TURN if y < 0 else side


@inlined
def _steepness(z: float, level: float) -> float:
    """Grows with the angle above the horizontal, from -1 to 1."""
    return z / (abs(z) + level + 1e-300)


@inlined
def _cross(a: _Point, b: _Point) -> _Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _dot(a: _Point, b: _Point) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _level_gap(a: _Point, b: _Point) -> float:
    """From the origin to an edge, seen from above."""
    x, y = b[0] - a[0], b[1] - a[1]
    share = clamp(-(a[0] * x + a[1] * y) / (x * x + y * y), 0.0, 1.0)
    return math.sqrt((a[0] + share * x) ** 2 + (a[1] + share * y) ** 2)


@inlined
def _extent(a: _Point, b: _Point, c: _Point) -> tuple[float, float, float, float]:
    """Bounds on the bearings and then on the steepness of a triangle's points."""
    first = _bearing(a[0], a[1])
    second = (_bearing(b[0], b[1]) - first + _TURN / 2) % _TURN - _TURN / 2
    third = (_bearing(c[0], c[1]) - first + _TURN / 2) % _TURN - _TURN / 2
    least, most = first + min(0.0, second, third), first + max(0.0, second, third)
    nearest = min(_level_gap(a, b), _level_gap(b, c), _level_gap(c, a))
    if not (most - least < _TURN / 2 - _MARGIN and nearest > _MARGIN):
        least, most, nearest = 0.0, _TURN, 0.0
    farthest = math.sqrt(max(a[0] ** 2 + a[1] ** 2, b[0] ** 2 + b[1] ** 2, c[0] ** 2 + c[1] ** 2))
    low, high = min(a[2], b[2], c[2]), max(a[2], b[2], c[2])
    return (
        least - _MARGIN,
        most + _MARGIN,
        _steepness(low, nearest if low < 0 else farthest) - _MARGIN,
        _steepness(high, nearest if high > 0 else farthest) + _MARGIN,
    )


@inlined
def _corner(triangles: Floats, row: int, corner: int, origin: Floats) -> _Point:
    x, y, z = triangles[row, corner, 0], triangles[row, corner, 1], triangles[row, corner, 2]
    return x - origin[0], y - origin[1], z - origin[2]


@inlined
def _row(steepness: float, lowest: float, highest: float, rows: int) -> int:
    return int(clamp((steepness - lowest) / (highest - lowest) * rows, 0.0, rows - 1.0))


@inlined
def _sorted_into_cells(
    directions: Floats, columns: int, rows: int
) -> tuple[Ints, Ints, float, float]:
    """The rays cell by cell, where each cell starts, and the least and greatest steepness."""
    steepness, lowest, highest = np.empty(len(directions)), 1.0, -1.0
    for ray in range(len(directions)):
        level = math.sqrt(directions[ray, 0] ** 2 + directions[ray, 1] ** 2)
        steepness[ray] = _steepness(directions[ray, 2], level)
        lowest, highest = min(lowest, steepness[ray]), max(highest, steepness[ray])
    cells, starts = np.empty(len(directions), np.int64), np.zeros(columns * rows + 2, np.int64)
    for ray in range(len(directions)):
        bearing = _bearing(directions[ray, 0], directions[ray, 1])
        column = int(clamp(bearing / _TURN * columns, 0.0, columns - 1.0))
        cells[ray] = column * rows + _row(steepness[ray], lowest, highest, rows)
        starts[cells[ray] + 2] += 1
    for cell in range(2, len(starts)):
        starts[cell] += starts[cell - 1]
    order = np.empty(len(directions), np.int64)
    for ray in range(len(directions)):
        order[starts[cells[ray] + 1]] = ray
        starts[cells[ray] + 1] += 1
    return order, starts, lowest, highest


@compiled
def cast(
    triangles: Floats, surfaces: Ints, origin: Floats, directions: Floats
) -> tuple[Floats, Ints, Floats]:
    """What unit `directions` (N, 3) from `origin` (3,) meet first among triangles (T, 3, 3).

    Returns (N,) each: the distance, the triangle's row, and the cosine of the angle of incidence.
    They are infinity, -1 and 0 for a ray that meets nothing. Terrain counts only where nothing
    else is met.
    """
    count = len(directions)
    rows = int(math.sqrt(count / (_RAYS_PER_CELL * _COLUMNS_PER_ROW))) + 1
    columns = rows * _COLUMNS_PER_ROW
    order, starts, lowest, highest = _sorted_into_cells(directions, columns, rows)
    distances, met, cosines = np.full(count, np.inf), np.full(count, -1), np.zeros(count)
    for row in range(len(triangles)):
        a, b = _corner(triangles, row, 0, origin), _corner(triangles, row, 1, origin)
        c = _corner(triangles, row, 2, origin)
        ab, bc, ca = _cross(a, b), _cross(b, c), _cross(c, a)
        normal = ab[0] + bc[0] + ca[0], ab[1] + bc[1] + ca[1], ab[2] + bc[2] + ca[2]
        volume, is_terrain = _dot(ab, c), surfaces[row] == _TERRAIN
        faces = volume * normal[2] < 0 if is_terrain else volume < 0
        if not (faces or (volume > 0 and surfaces[row] >= _FIRST_GROUND and not is_terrain)):
            continue
        least, most, low, high = _extent(a, b, c)
        if not (low <= highest and high >= lowest):
            continue
        bottom, top = _row(low, lowest, highest, rows), _row(high, lowest, highest, rows)
        if not highest > lowest:
            bottom, top = 0, rows - 1
        first = math.floor(clamp(least / _TURN, -1.0, 1.0) * columns)
        last = min(math.floor(clamp(most / _TURN, 0.0, 2.0) * columns), first + columns - 1)
        size = math.sqrt(_dot(normal, normal))
        for column in range(first, last + 1):
            cell = column % columns * rows
            for place in range(starts[cell + bottom], starts[cell + top + 1]):
                ray = order[place]
                way = directions[ray, 0], directions[ray, 1], directions[ray, 2]
                one, two, three = _dot(ab, way), _dot(bc, way), _dot(ca, way)
                if not min(one * volume, two * volume, three * volume) >= 0:
                    continue
                distance = volume / (one + two + three)
                was_terrain = met[ray] < 0 or surfaces[met[ray]] == _TERRAIN
                if distance < distances[ray] if was_terrain == is_terrain else was_terrain:
                    distances[ray], met[ray] = distance, row
                    cosines[ray] = abs(one + two + three) / size
    return distances, met, cosines
