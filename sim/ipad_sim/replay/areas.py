"""Which map polygons lie under the simulated ego.

There is no spatial index to build or store. The points of all proposals are sorted into thin bands
across the direction in which they spread most. Each polygon edge then tests only the bands that it
spans, in a loop without branches that the compiler vectorises.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ipad_sim.arrays import Bools, Floats, Ints, compiled
from ipad_sim.geometry import HEADING, X, Y
from ipad_sim.scene import Area, Scene

FRONT_LEFT, REAR_LEFT, REAR_RIGHT, FRONT_RIGHT, CENTRE, REAR_AXLE = range(6)
CORNERS = 4
POINTS = 6
COS, SIN = 2, 3
"""Columns of a box, after the X and Y of its centre."""

_DRIVABLE, _LANE, _ROUTE = int(Area.DRIVABLE), int(Area.LANE), int(Area.ROUTE)
_POINTS_PER_BAND = 16
_ODD, _ON_EDGE = 1, 2
_LANES_PER_ROUND = 32  # Each has a bit in one word for every point.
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
    _locate(
        states,
        vehicle.length_m / 2,
        vehicle.width_m / 2,
        float(vehicle.rear_axle_to_centre_m),
        polygons.vertices,
        polygons.ring_starts,
        polygons.polygon_starts,
        polygons.bounds,
        scene.road_map.areas,
        *footprints,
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
def _count_lanes(lane_bits: Ints, places: Ints, lane_counts: Ints) -> None:
    """Add one round of lanes to each pose's count, which stops at two."""
    for pose in range(len(lane_counts)):
        some, every = np.uint32(0), np.uint32(0xFFFFFFFF)
        for corner in range(CORNERS):
            bits = lane_bits[places[pose * POINTS + corner]]
            some, every = some | bits, every & bits
        if every:
            lane_counts[pose] = _IN_ONE_LANE
        elif some and lane_counts[pose] != _IN_ONE_LANE:
            several = some & (some - np.uint32(1))
            lane_counts[pose] = 2 if several or lane_counts[pose] else 1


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

    crossings = np.zeros(count, np.uint8)
    flags = np.zeros(count, np.uint8)
    lane_bits = np.zeros(count, np.uint32)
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
        for ring in range(polygon_starts[polygon], polygon_starts[polygon + 1]):
            for vertex in range(ring_starts[ring], ring_starts[ring + 1] - 1):
                u0, v0 = vertices[vertex, u_axis], vertices[vertex, v_axis]
                u1, v1 = vertices[vertex + 1, u_axis], vertices[vertex + 1, v_axis]
                if u0 > u1:
                    u0, v0, u1, v1 = u1, v1, u0, v0
                least_v, most_v = min(v0, v1), max(v0, v1)
                if u1 < low_u or u0 > high_u or most_v < low_v:
                    continue
                start = band_starts[_band(u0, low_u, bands_per_m, bands)]
                end = band_starts[_band(u1, low_u, bands_per_m, bands) + one]
                for at in range(start, end):
                    u, v = us[at], vs[at]
                    side = (v1 - v0) * (u - u0) - (u1 - u0) * (v - v0)
                    crosses = (u >= u0) & (u < u1) & (side > 0)
                    touches = (side == 0) & (u >= u0) & (u <= u1) & (v >= least_v) & (v <= most_v)
                    crossings[at] = (crossings[at] ^ (_ODD * crosses)) | (_ON_EDGE * touches)

        area = areas[polygon]
        lane_bit = np.uint32(1 << lanes if area & _LANE else 0)
        start = band_starts[_band(bounds[polygon, u_axis], low_u, bands_per_m, bands)]
        end = band_starts[_band(bounds[polygon, 2 + u_axis], low_u, bands_per_m, bands) + one]
        for at in range(start, end):
            inside = crossings[at] == _ODD
            flags[at] |= area * inside
            lane_bits[at] |= lane_bit * inside
            crossings[at] = 0
        lanes += lane_bit != 0
        if lanes == _LANES_PER_ROUND:
            _count_lanes(lane_bits, places, lane_counts)
            for i in range(count):
                lane_bits[i] = 0
            lanes = 0
    _count_lanes(lane_bits, places, lane_counts)

    pose = 0
    for n in range(states.shape[0]):
        for t in range(states.shape[1]):
            under_every_corner = 0xFF
            for point in range(POINTS):
                point_areas[n, t, point] = flags[places[pose * POINTS + point]]
                if point < CORNERS:
                    under_every_corner &= point_areas[n, t, point]
            on_road[n, t] = under_every_corner & _DRIVABLE
            on_route[n, t] = point_areas[n, t, CENTRE] & _ROUTE
            multiple_lanes[n, t] = lane_counts[pose] > 1
            pose += 1
