"""Which map polygons lie under the simulated ego.

There is no spatial index to build or store. The points of all proposals are sorted into thin bands
across the direction in which they spread most. Each polygon edge then tests only the bands that it
spans, in a loop without branches that the compiler vectorises.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints, compiled
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.core.scene import Area, Scene

FRONT_LEFT, REAR_LEFT, REAR_RIGHT, FRONT_RIGHT, CENTRE, REAR_AXLE = range(6)
CORNERS = 4
POINTS = 6
COS, SIN = 2, 3
"""Columns of a box, after the X and Y of its centre."""

_DRIVABLE, _LANE, _ROUTE = int(Area.DRIVABLE), int(Area.LANE), int(Area.ROUTE)
_BLOCK = 64
_POINTS_PER_BAND = 16
# Each point has one word of marks: its `Area` flags, and above them a bit for each lane.
_FLAG_BITS = 8
_LANES_PER_ROUND = 55
_FLAG_MASK = (1 << _FLAG_BITS) - 1
_IN_ONE_LANE = -1  # In place of a count of lanes.


class Footprints(NamedTuple):
    """The ego at each of S + 1 steps of N proposals.

    Attributes:
        boxes: (N, S + 1, 4) x and y of the centre, cosine and sine of the heading.
        point_areas: (N, S + 1, 6), the `Area` flags under each point. A point on a polygon's
            boundary is outside it.
        multiple_lanes: (N, S + 1), the corners are in several lanes and no lane holds all four.
        on_road: (N, S + 1), every corner is on drivable ground.
        on_route: (N, S + 1), the centre is in a lane of the route.
    """

    boxes: Floats
    point_areas: Ints
    multiple_lanes: Bools
    on_road: Bools
    on_route: Bools


def in_blocks(*arrays: Any) -> Iterator[tuple[Any, ...]]:
    """Split arrays of N proposals alike, so that a kernel's scratch stays in the CPU's cache."""
    count = len(arrays[0])
    if count < 2 * _BLOCK:
        yield arrays
        return
    for start in range(0, count, _BLOCK):
        yield tuple(array[start : start + _BLOCK] for array in arrays)


def locate(scene: Scene, states: Floats) -> Footprints:
    """Put simulated states (N, S + 1, 11) on the scene's map."""
    shape = states.shape[:2]
    footprints = Footprints(
        np.empty((*shape, 4)),
        np.empty((*shape, POINTS), np.uint8),
        np.empty(shape, np.bool_),
        np.empty(shape, np.bool_),
        np.empty(shape, np.bool_),
    )
    polygons, vehicle = scene.road_map.polygons, scene.vehicle
    for block, *outputs in in_blocks(states, *footprints):
        _locate(
            block,
            vehicle.length_m / 2,
            vehicle.width_m / 2,
            float(vehicle.rear_axle_to_centre_m),
            polygons.vertices,
            polygons.ring_starts,
            polygons.polygon_starts,
            polygons.bounds,
            scene.road_map.areas,
            *outputs,
        )
    return footprints


@compiled
def _place_points(
    states: Floats, half_length: float, half_width: float, axle_to_centre: float, boxes: Floats
) -> Floats:
    """Fill `boxes`, and return all points (2, N * (S + 1) * 6)."""
    points = np.empty((2, states.shape[0] * states.shape[1] * POINTS))
    first = 0
    for n in range(states.shape[0]):
        for t in range(states.shape[1]):
            cos, sin = math.cos(states[n, t, HEADING]), math.sin(states[n, t, HEADING])
            boxes[n, t, COS], boxes[n, t, SIN] = cos, sin
            for axis in range(2):
                forward, left = (cos, -sin) if axis == X else (sin, cos)
                centre = states[n, t, axis] + axle_to_centre * forward
                ahead, aside = half_length * forward, half_width * left
                boxes[n, t, axis] = centre
                points[axis, first + FRONT_LEFT] = centre + (ahead + aside)
                points[axis, first + REAR_LEFT] = centre - (ahead - aside)
                points[axis, first + REAR_RIGHT] = centre - (ahead + aside)
                points[axis, first + FRONT_RIGHT] = centre + (ahead - aside)
                points[axis, first + CENTRE] = centre
                points[axis, first + REAR_AXLE] = states[n, t, axis]
            first += POINTS
    return points


@compiled
def _band(value: float, start: float, bands_per_m: float, bands: int) -> np.uint64:
    """Never decreases with `value`, and is in range for any value at all."""
    position = (value - start) * bands_per_m
    return np.uint64(np.int64(min(position, bands - 1.0) if position > 0 else 0.0))


@compiled
def _count_lanes(marks: Ints, places: Ints, lane_counts: Ints) -> None:
    """Add one round of lanes to each pose's count, which stops at two."""
    for pose in range(len(lane_counts)):
        some, every = 0, -1
        for corner in range(CORNERS):
            lanes = marks[places[pose * POINTS + corner]] >> _FLAG_BITS
            some, every = some | lanes, every & lanes
        if every:
            lane_counts[pose] = _IN_ONE_LANE
        elif some and lane_counts[pose] != _IN_ONE_LANE:
            lane_counts[pose] = 2 if some & (some - 1) or lane_counts[pose] else 1


@compiled
def _locate(
    states: Floats,
    half_length: float,
    half_width: float,
    axle_to_centre: float,
    vertices: Floats,
    ring_starts: Ints,
    polygon_starts: Ints,
    bounds: Floats,
    areas: Ints,
    boxes: Floats,
    point_areas: Ints,
    multiple_lanes: Bools,
    on_road: Bools,
    on_route: Bools,
) -> None:
    points = _place_points(states, half_length, half_width, axle_to_centre, boxes)
    count = points.shape[1]
    low_x = low_y = math.inf
    high_x = high_y = -math.inf
    for i in range(CENTRE, count, POINTS):
        low_x, high_x = min(low_x, points[X, i]), max(high_x, points[X, i])
        low_y, high_y = min(low_y, points[Y, i]), max(high_y, points[Y, i])
    reach = half_length + half_width + abs(axle_to_centre)
    low_x, low_y, high_x, high_y = low_x - reach, low_y - reach, high_x + reach, high_y + reach

    # u runs along the sorted axis and v across it. Unsigned indices let the loops vectorise.
    u_axis, v_axis = (X, Y) if high_x - low_x > high_y - low_y else (Y, X)
    low_u, high_u = (low_x, high_x) if u_axis == X else (low_y, high_y)
    low_v = low_y if u_axis == X else low_x
    bands = count // _POINTS_PER_BAND + 1
    bands_per_m = bands / (high_u - low_u)
    one = np.uint64(1)
    band_starts = np.zeros(bands + 2, np.uint64)
    places = np.empty(count, np.uint64)
    for i in range(count):
        places[i] = _band(points[u_axis, i], low_u, bands_per_m, bands) + one
        band_starts[places[i] + one] += one
    for band in range(bands):
        band_starts[band + 2] += band_starts[band + 1]
    us, vs = np.empty(count), np.empty(count)
    for i in range(count):
        place = band_starts[places[i]]
        band_starts[places[i]] = place + one
        places[i], us[place], vs[place] = place, points[u_axis, i], points[v_axis, i]

    inside = np.zeros(count, np.int64)  # All bits set after an odd number of crossings.
    on_edge = np.zeros(count, np.bool_)
    marks = np.zeros(count, np.int64)
    lane_counts = np.zeros(count // POINTS, np.int8)
    lanes = 0
    for polygon in range(len(bounds)):
        if (
            bounds[polygon, X] > high_x
            or bounds[polygon, Y] > high_y
            or bounds[polygon, 2 + X] < low_x
            or bounds[polygon, 2 + Y] < low_y
        ):
            continue
        # Each point casts a ray towards greater v, and counts the edges that it crosses.
        touched = False
        for ring in range(polygon_starts[polygon], polygon_starts[polygon + 1]):
            for vertex in range(ring_starts[ring], ring_starts[ring + 1] - 1):
                u0, v0 = vertices[vertex, u_axis], vertices[vertex, v_axis]
                u1, v1 = vertices[vertex + 1, u_axis], vertices[vertex + 1, v_axis]
                if u0 > u1:
                    u0, v0, u1, v1 = u1, v1, u0, v0
                if u1 < low_u or u0 > high_u or max(v0, v1) < low_v:
                    continue
                start = band_starts[_band(u0, low_u, bands_per_m, bands)]
                end = band_starts[_band(u1, low_u, bands_per_m, bands) + one]
                in_line = 0
                for at in range(start, end):
                    u = us[at]
                    edge, point = (v1 - v0) * (u - u0), (u1 - u0) * (vs[at] - v0)
                    inside[at] ^= -np.int64((u >= u0) & (u < u1) & (edge > point))
                    in_line += edge == point
                for at in range(start, end if in_line else start):
                    u, v = us[at], vs[at]
                    between = u0 <= u <= u1 and min(v0, v1) <= v <= max(v0, v1)
                    if between and (v1 - v0) * (u - u0) == (u1 - u0) * (v - v0):
                        on_edge[at] = touched = True

        start = band_starts[_band(bounds[polygon, u_axis], low_u, bands_per_m, bands)]
        end = band_starts[_band(bounds[polygon, 2 + u_axis], low_u, bands_per_m, bands) + one]
        for at in range(start, end if touched else start):
            if on_edge[at]:
                inside[at], on_edge[at] = 0, False
        mark = np.int64(areas[polygon])
        if mark & _LANE:
            mark |= 1 << (_FLAG_BITS + lanes)
            lanes += 1
        for at in range(start, end):
            marks[at] |= mark & inside[at]
            inside[at] = 0
        if lanes == _LANES_PER_ROUND:
            _count_lanes(marks, places, lane_counts)
            for i in range(count):
                marks[i] &= _FLAG_MASK
            lanes = 0
    _count_lanes(marks, places, lane_counts)

    pose = 0
    for n in range(states.shape[0]):
        for t in range(states.shape[1]):
            under_every_corner = _FLAG_MASK
            for point in range(POINTS):
                point_areas[n, t, point] = marks[places[pose * POINTS + point]] & _FLAG_MASK
                if point < CORNERS:
                    under_every_corner &= point_areas[n, t, point]
            on_road[n, t] = under_every_corner & _DRIVABLE
            on_route[n, t] = point_areas[n, t, CENTRE] & _ROUTE
            multiple_lanes[n, t] = lane_counts[pose] > 1
            pose += 1
