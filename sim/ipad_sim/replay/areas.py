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
from ipad_sim.core.scene import Area, RoadMap, Scene
from ipad_sim.replay.kernels import cos_sin, helper, inlined

CORNERS = 4
"""Front-left, rear-left, rear-right and front-right."""
COS, SIN = 2, 3
"""Columns of a box, after the X and Y of its centre."""

_DRIVABLE, _LANE, _ROUTE = int(Area.DRIVABLE), int(Area.LANE), int(Area.ROUTE)
_INTERSECTION = int(Area.INTERSECTION)
_BLOCK = 64
_POINTS_PER_BAND = 16


class Ground(NamedTuple):
    """A `RoadMap`'s arrays, as compiled code takes them."""

    vertices: Floats
    ring_starts: Ints
    polygon_starts: Ints
    bounds: Floats
    areas: Ints

    @classmethod
    def of(cls, road_map: RoadMap) -> Ground:
        shapes = road_map.polygons
        return cls(
            shapes.vertices,
            shapes.ring_starts,
            shapes.polygon_starts,
            shapes.bounds,
            road_map.areas,
        )


class Footprints(NamedTuple):
    """The ego at each of S + 1 steps of N proposals. A point on a polygon's boundary is outside.

    Attributes:
        boxes: (N, S + 1, 4) x and y of the centre, cosine and sine of the heading.
        corners_on_road: (N, S + 1, 4), each corner is on drivable ground.
        on_road: (N, S + 1), all four are.
        on_route: (N, S + 1), the centre is in a lane of the route.
        in_intersection: (N, S + 1), the centre is in an intersection.
    """

    boxes: Floats
    corners_on_road: Bools
    on_road: Bools
    on_route: Bools
    in_intersection: Bools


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
    flags = np.empty((3, *shape), np.bool_)
    footprints = Footprints(np.empty((*shape, 4)), np.empty((*shape, CORNERS), np.bool_), *flags)
    ground, vehicle = Ground.of(scene.road_map), scene.vehicle
    size = vehicle.length_m / 2, vehicle.width_m / 2, float(vehicle.rear_axle_to_centre_m)
    for block in in_blocks(states, *footprints):
        _locate(*size, *ground, *block)
    return footprints


@helper
def is_in_intersection(ground: Ground, x: float, y: float) -> bool:
    """For one point. Few verdicts ask this of the rear axle, so `locate` leaves it out."""
    for polygon in range(len(ground.areas)):
        if ground.areas[polygon] & _INTERSECTION and _holds(ground, polygon, x, y):
            return True
    return False


@helper
def is_in_multiple_lanes(
    ground: Ground, box: Floats, half_length: float, half_width: float
) -> bool:
    """Whether the corners of a box (4,) are in several lanes, and no lane holds all four.

    Few verdicts depend on it, so `locate` leaves it out.
    """
    lanes, bounds, reach = 0, ground.bounds, half_length + half_width
    for polygon in range(len(bounds)):
        outside = max(
            bounds[polygon, X] - box[X],
            bounds[polygon, Y] - box[Y],
            box[X] - bounds[polygon, 2 + X],
            box[Y] - bounds[polygon, 2 + Y],
        )
        if outside > reach or not ground.areas[polygon] & _LANE:
            continue
        held = 0
        for corner in range(CORNERS):
            x, y = _corner(box[X], box[Y], box[COS], box[SIN], half_length, half_width, corner)
            held += _holds(ground, polygon, x, y)
        if held == CORNERS:
            return False
        lanes += held > 0
    return lanes > 1


@inlined
def _corner(
    x: float, y: float, cos: float, sin: float, half_length: float, half_width: float, corner: int
) -> tuple[float, float]:
    ahead = -half_length if 0 < corner < 3 else half_length
    left = half_width if corner < 2 else -half_width
    return x + (ahead * cos - left * sin), y + (ahead * sin + left * cos)


@inlined
def _is_on_edge(u: float, v: float, u0: float, v0: float, u1: float, v1: float) -> bool:
    between = min(u0, u1) <= u <= max(u0, u1) and min(v0, v1) <= v <= max(v0, v1)
    return between and (v1 - v0) * (u - u0) == (u1 - u0) * (v - v0)


@helper
def _holds(ground: Ground, polygon: int, x: float, y: float) -> bool:
    vertices, bounds, inside = ground.vertices, ground.bounds[polygon], False
    if not (bounds[X] < x < bounds[2 + X] and bounds[Y] < y < bounds[2 + Y]):
        return False
    for ring in range(ground.polygon_starts[polygon], ground.polygon_starts[polygon + 1]):
        for at in range(ground.ring_starts[ring], ground.ring_starts[ring + 1] - 1):
            x0, y0, x1, y1 = (
                vertices[at, X],
                vertices[at, Y],
                vertices[at + 1, X],
                vertices[at + 1, Y],
            )
            if _is_on_edge(x, y, x0, y0, x1, y1):
                return False
            if (x0 <= x) != (x1 <= x):
                inside ^= ((y1 - y0) * (x - x0) > (x1 - x0) * (y - y0)) == (x0 < x1)
    return inside


@inlined
def _band(value: float, start: float, bands_per_m: float, bands: int) -> np.uint32:
    """Never decreases with `value`, and is in range for any value at all."""
    position = (value - start) * bands_per_m
    position = position if position > 0 else 0.0
    return np.uint32(np.int32(position if position < bands - 1 else bands - 1.0))


@compiled
def _locate(
    half_length: float,
    half_width: float,
    axle_to_centre: float,
    vertices: Floats,
    ring_starts: Ints,
    polygon_starts: Ints,
    polygon_bounds: Floats,
    areas: Ints,
    states: Floats,
    boxes: Floats,
    corners_on_road: Bools,
    on_road: Bools,
    on_route: Bools,
    in_intersection: Bools,
) -> None:
    ground, steps = (
        Ground(vertices, ring_starts, polygon_starts, polygon_bounds, areas),
        states.shape[1],
    )
    count = len(states) * steps
    centres, corners = np.empty((4, count)), np.empty((2, CORNERS * count))
    low_x = low_y = math.inf
    high_x = high_y = -math.inf
    for n in range(len(states)):
        for t in range(steps):
            x, y = states[n, t, X], states[n, t, Y]
            centres[X, n * steps + t], centres[Y, n * steps + t] = x, y
            centres[COS, n * steps + t] = states[n, t, HEADING]
            low_x, high_x, low_y, high_y = (
                min(low_x, x),
                max(high_x, x),
                min(low_y, y),
                max(high_y, y),
            )
    xs, ys, cosines, sines = centres[X], centres[Y], centres[COS], centres[SIN]
    for i in range(count):
        cos, sin = cos_sin(cosines[i])
        xs[i], ys[i] = xs[i] + axle_to_centre * cos, ys[i] + axle_to_centre * sin
        cosines[i], sines[i] = cos, sin
    for corner in range(CORNERS):
        corner_xs, corner_ys = corners[X, corner * count :], corners[Y, corner * count :]
        for i in range(count):
            corner_xs[i], corner_ys[i] = _corner(
                xs[i], ys[i], cosines[i], sines[i], half_length, half_width, corner
            )

    reach = half_length + half_width + abs(axle_to_centre)
    bounds = low_x - reach, low_y - reach, high_x + reach, high_y + reach
    scratch = np.empty((2, CORNERS * count)), np.empty((2, CORNERS * count), np.int64)
    places, band_starts = np.empty(CORNERS * count, np.uint32), np.empty(count + 4, np.uint32)
    under_corners, under_centres = np.empty(CORNERS * count, np.uint8), np.empty(count, np.uint8)
    for points, wanted, found in (
        (corners, _DRIVABLE, under_corners),
        (centres, _ROUTE | _INTERSECTION, under_centres),
    ):
        _find_areas(ground, wanted, points, bounds, *scratch, places, band_starts, found)

    for n in range(len(states)):
        for t in range(steps):
            i, all_on_road = n * steps + t, True
            for column in range(4):
                boxes[n, t, column] = centres[column, i]
            for corner in range(CORNERS):
                corners_on_road[n, t, corner] = under_corners[corner * count + i]
                all_on_road &= under_corners[corner * count + i] != 0
            on_road[n, t], on_route[n, t] = all_on_road, under_centres[i] & _ROUTE
            in_intersection[n, t] = under_centres[i] & _INTERSECTION


@helper
def _find_areas(
    ground: Ground,
    wanted: int,
    points: Floats,
    extent: tuple[float, float, float, float],
    ordered: Floats,
    words: Ints,
    places: Ints,
    band_starts: Ints,
    found: Ints,
) -> None:
    """Set `found` to the `wanted` flags under points (2, P), which lie within the extent.

    The other arrays are scratch.
    """
    vertices, ring_starts, polygon_starts, bounds, areas = ground
    low_x, low_y, high_x, high_y = extent
    count = len(found)

    # u runs along the sorted axis and v across it. Unsigned indices let the loops vectorise.
    u_axis, v_axis = (X, Y) if high_x - low_x > high_y - low_y else (Y, X)
    low_u, high_u, low_v = (low_x, high_x, low_y) if u_axis == X else (low_y, high_y, low_x)
    bands = count // _POINTS_PER_BAND + 1
    bands_per_m = bands / (high_u - low_u)
    given_us, given_vs, us, vs = points[u_axis], points[v_axis], ordered[0], ordered[1]
    inside, marks = words[0], words[1]  # All bits of `inside` are set after an odd crossing.
    band_ends, band_counts = band_starts[1:], band_starts[2:]
    for band in range(bands + 2):
        band_starts[band] = 0
    for i in range(count):
        places[i], inside[i], marks[i] = _band(given_us[i], low_u, bands_per_m, bands), 0, 0
    for i in range(count):
        band_counts[places[i]] += 1
    for band in range(bands):
        band_starts[band + 2] += band_starts[band + 1]
    for i in range(count):
        place = band_ends[places[i]]
        band_ends[places[i]] = place + 1
        places[i], us[place], vs[place] = place, given_us[i], given_vs[i]

    for polygon in range(len(bounds)):
        mark = np.int64(areas[polygon]) & wanted
        if (
            not mark
            or bounds[polygon, X] > high_x
            or bounds[polygon, Y] > high_y
            or bounds[polygon, 2 + X] < low_x
            or bounds[polygon, 2 + Y] < low_y
        ):
            continue
        # Each point casts a ray towards greater v, and counts the edges that it crosses.
        in_line = 0
        for ring in range(polygon_starts[polygon], polygon_starts[polygon + 1]):
            for vertex in range(ring_starts[ring], ring_starts[ring + 1] - 1):
                u0, v0 = vertices[vertex, u_axis], vertices[vertex, v_axis]
                u1, v1 = vertices[vertex + 1, u_axis], vertices[vertex + 1, v_axis]
                if u0 > u1:
                    u0, v0, u1, v1 = u1, v1, u0, v0
                if u1 < low_u or u0 > high_u or max(v0, v1) < low_v:
                    continue
                start = np.uint64(band_starts[_band(u0, low_u, bands_per_m, bands)])
                for at in range(start, np.uint64(band_ends[_band(u1, low_u, bands_per_m, bands)])):
                    u = us[at]
                    edge, point = (v1 - v0) * (u - u0), (u1 - u0) * (vs[at] - v0)
                    inside[at] ^= -np.int64((u >= u0) & (u < u1) & (edge > point))
                    in_line += edge == point

        start = np.uint64(band_starts[_band(bounds[polygon, u_axis], low_u, bands_per_m, bands)])
        end = np.uint64(band_ends[_band(bounds[polygon, 2 + u_axis], low_u, bands_per_m, bands)])
        for at in range(start, end if in_line else start):  # Some point may be on the boundary.
            x, y = (us[at], vs[at]) if u_axis == X else (vs[at], us[at])
            if inside[at] and not _holds(ground, polygon, x, y):
                inside[at] = 0
        for at in range(start, end):
            marks[at] |= mark & inside[at]
            inside[at] = 0
    for i in range(count):
        found[i] = marks[places[i]]
