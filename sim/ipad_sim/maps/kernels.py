"""Compiled queries on a town's tables, for Python and for other kernels. Indices go unchecked."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.maps.tables import (
    DISTANCE,
    HEADING,
    MAX_SEGMENT_M,
    POINT_COLUMNS,
    WIDTH,
    Grid,
    Lanes,
    X,
    Y,
    Z,
)


@compiled
def segment_at(lanes: Lanes, lane: int, distance_m: float) -> tuple[int, float]:
    """The segment at a distance along a lane, and the fraction of it covered. Ends clamp."""
    points = lanes.points
    low, high = int(lanes.point_starts[lane]), int(lanes.point_starts[lane + 1]) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if points[middle, DISTANCE] <= distance_m:
            low = middle
        else:
            high = middle
    span = points[high, DISTANCE] - points[low, DISTANCE]
    fraction = (distance_m - points[low, DISTANCE]) / span if span > 0 else 0.0
    return low, min(max(fraction, 0.0), 1.0)


@compiled
def _between(points: Floats, segment: int, fraction: float, column: int) -> float:
    start: float = points[segment, column]
    end: float = points[segment + 1, column]
    return start + fraction * (end - start)


@compiled
def centre_at(
    lanes: Lanes, lane: int, distance_m: float
) -> tuple[float, float, float, float, float]:
    """x, y, heading (not wrapped), z and width at a distance along a lane. Ends clamp."""
    segment, fraction = segment_at(lanes, lane, distance_m)
    points = lanes.points
    return (
        _between(points, segment, fraction, X),
        _between(points, segment, fraction, Y),
        _between(points, segment, fraction, HEADING),
        _between(points, segment, fraction, Z),
        _between(points, segment, fraction, WIDTH),
    )


@compiled
def points_at(lanes: Lanes, indices: Ints, distances_m: Floats) -> Floats:
    """Interpolated rows (M, 9) of `lanes.points`, for M lanes and distances along them."""
    rows = np.empty((len(indices), POINT_COLUMNS))
    for row in range(len(indices)):
        segment, fraction = segment_at(lanes, int(indices[row]), distances_m[row])
        for column in range(POINT_COLUMNS):
            rows[row, column] = _between(lanes.points, segment, fraction, column)
    return rows


@compiled
def _cells_around(grid: Grid, x: float, y: float, radius_m: float) -> tuple[int, int, int, int]:
    """First and past-the-last column, then row, of the cells that a square touches."""
    column, row = (x - grid.origin_m[X]) / grid.cell_m, (y - grid.origin_m[Y]) / grid.cell_m
    reach = radius_m / grid.cell_m
    return (
        int(min(max(column - reach, 0.0), grid.columns)),
        int(min(max(column + reach + 1, 0.0), grid.columns)),
        int(min(max(row - reach, 0.0), grid.rows)),
        int(min(max(row + reach + 1, 0.0), grid.rows)),
    )


@compiled
def _project(points: Floats, segment: int, x: float, y: float) -> tuple[float, float]:
    """The fraction of a segment nearest to a point, and the squared distance from above."""
    along_x = points[segment + 1, X] - points[segment, X]
    along_y = points[segment + 1, Y] - points[segment, Y]
    to_x, to_y = x - points[segment, X], y - points[segment, Y]
    length2 = along_x * along_x + along_y * along_y
    fraction = (to_x * along_x + to_y * along_y) / length2 if length2 > 0 else 0.0
    fraction = min(max(fraction, 0.0), 1.0)
    return fraction, (to_x - fraction * along_x) ** 2 + (to_y - fraction * along_y) ** 2


@compiled
def nearest(
    lanes: Lanes, grid: Grid, x: float, y: float, z: float, kinds: int, within_m: float
) -> tuple[int, float, float]:
    """The lane of these kinds whose centre line is nearest, as CARLA's `get_waypoint` finds it.

    x, y and `within_m` must be finite. A z of NaN ignores height, and so confuses an overpass with
    the road below.

    Returns:
        The lane (-1 if none is within `within_m`), the distance along it, and the point's offset
        from its centre seen from above, positive to the left.
    """
    points = lanes.points
    best, best_fraction, best_gap2 = -1, 0.0, within_m * within_m
    radius_m = min(2.5, within_m)
    while True:
        left, right, bottom, top = _cells_around(grid, x, y, radius_m + MAX_SEGMENT_M / 2)
        for row in range(bottom, top):
            cell = row * grid.columns
            for entry in range(grid.starts[cell + left], grid.starts[cell + right]):
                segment = int(grid.segments[entry])
                if lanes.kinds[lanes.point_lanes[segment]] & kinds:
                    fraction, gap2 = _project(points, segment, x, y)
                    if not math.isnan(z):
                        gap2 += (z - _between(points, segment, fraction, Z)) ** 2
                    if gap2 < best_gap2:
                        best, best_fraction, best_gap2 = segment, fraction, gap2
        if best_gap2 <= radius_m * radius_m:
            break
        radius_m = min(3 * radius_m, within_m)
    if best < 0:
        return -1, 0.0, 0.0
    to_x = x - _between(points, best, best_fraction, X)
    to_y = y - _between(points, best, best_fraction, Y)
    heading = _between(points, best, best_fraction, HEADING)
    side = to_y * math.cos(heading) - to_x * math.sin(heading)
    offset_m = math.copysign(math.hypot(to_x, to_y), side)
    return int(lanes.point_lanes[best]), _between(points, best, best_fraction, DISTANCE), offset_m


@compiled
def segments_near(
    lanes: Lanes, grid: Grid, x: float, y: float, radius_m: float, kinds: int
) -> Ints:
    """Segments of these kinds whose surface may come within a finite radius, at any height."""
    left, right, bottom, top = _cells_around(grid, x, y, radius_m + grid.reach_m)
    count = 0
    for row in range(bottom, top):
        count += grid.starts[row * grid.columns + right] - grid.starts[row * grid.columns + left]
    found = np.empty(count, np.int64)
    count = 0
    for row in range(bottom, top):
        cell = row * grid.columns
        for entry in range(grid.starts[cell + left], grid.starts[cell + right]):
            segment = int(grid.segments[entry])
            if lanes.kinds[lanes.point_lanes[segment]] & kinds:
                width_m = max(lanes.points[segment, WIDTH], lanes.points[segment + 1, WIDTH])
                if _project(lanes.points, segment, x, y)[1] <= (radius_m + width_m / 2) ** 2:
                    found[count] = segment
                    count += 1
    return found[:count]
