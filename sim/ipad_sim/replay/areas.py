"""Which map polygons lie under the simulated ego.

There is no spatial index to build or store. The points of all proposals are sorted into thin bands
across the direction in which they spread most. Each polygon edge then tests only the bands that it
spans, in single precision and without branches, so that the compiler vectorises the loop. The few
points that are too close to an edge for single precision are tested again in double.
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
_RUN = 8
"""Sorted points are tested in whole runs of this many, which leaves vector loops no remainder."""
_DOUBT = 2e-6
"""A point this near to an edge, relative to the coordinates, is in doubt. They round to 6e-8."""
_IN_DOUBT = 128
"""A mark beside the `Area` flags."""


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


class _Window(NamedTuple):
    """A rectangle around all points. Its longer side is along the axis u, and the other is v."""

    u_axis: int
    low_u: float
    low_v: float
    length_u: float
    length_v: float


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
    setting: tuple[Any, ...] = (*size, *ground)
    for block in in_blocks(states, *footprints):
        _locate(*setting, *block)
    return footprints


@inlined
def is_in_intersection(ground: Ground, x: float, y: float) -> bool:
    """For one point. Few verdicts ask this of the rear axle, so `locate` leaves it out."""
    return _areas_under(ground, x, y) & _INTERSECTION != 0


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


@helper
def _areas_under(ground: Ground, x: float, y: float) -> int:
    flags = 0
    for polygon in range(len(ground.areas)):
        if _holds(ground, polygon, x, y):
            flags |= ground.areas[polygon]
    return flags


@inlined
def _band(u: float, bands_per_m: float, bands: int) -> np.uint32:
    """Never decreases with `u`, and is in range for any value at all."""
    position, last = np.float32(u) * np.float32(bands_per_m), np.float32(bands - 1)
    position = position if position > 0 else np.float32(0)
    return np.uint32(np.int32(position if position < last else last))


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
    rows = np.empty((4, count))
    xs, ys, cosines, sines = rows[X], rows[Y], rows[COS], rows[SIN]
    low_x = low_y = math.inf
    high_x = high_y = -math.inf
    for n in range(len(states)):
        for t in range(steps):
            i, x, y = n * steps + t, states[n, t, X], states[n, t, Y]
            xs[i], ys[i], cosines[i] = x, y, states[n, t, HEADING]
            low_x, high_x = min(low_x, x), max(high_x, x)
            low_y, high_y = min(low_y, y), max(high_y, y)
    for i in range(count):
        cos, sin = cos_sin(cosines[i])
        xs[i], ys[i] = xs[i] + axle_to_centre * cos, ys[i] + axle_to_centre * sin
        cosines[i], sines[i] = cos, sin

    reach = half_length + half_width + abs(axle_to_centre) + 1.0
    low_x, low_y = low_x - reach, low_y - reach
    length_x, length_y = high_x + reach - low_x, high_y + reach - low_y
    window = _Window(X, low_x, low_y, length_x, length_y)
    if length_y > length_x:
        window = _Window(Y, low_y, low_x, length_y, length_x)
    points = np.empty((2, (CORNERS + 1) * count), np.float32)  # Corner by corner, then the centres.
    for point in range(CORNERS + 1):
        scale = 1.0 if point < CORNERS else 0.0
        ahead, left = _corner(0.0, 0.0, 1.0, 0.0, scale * half_length, scale * half_width, point)
        point_xs, point_ys = points[X, point * count :], points[Y, point * count :]
        for i in range(count):
            point_xs[i] = xs[i] - low_x + (ahead * cosines[i] - left * sines[i])
            point_ys[i] = ys[i] - low_y + (ahead * sines[i] + left * cosines[i])

    ordered = np.zeros((2, CORNERS * count + _RUN), np.float32)
    words = np.empty((4, CORNERS * count + _RUN), np.uint32)
    under = np.empty((CORNERS + 1) * count, np.uint8)
    for wanted, start, end in (
        (_DRIVABLE, 0, CORNERS * count),
        (_ROUTE | _INTERSECTION, CORNERS * count, len(under)),
    ):
        us, vs = points[window.u_axis, start:end], points[1 - window.u_axis, start:end]
        _find_areas(ground, wanted, window, us, vs, ordered, words, under[start:end])

    for n in range(len(states)):
        for t in range(steps):
            i, all_on_road = n * steps + t, True
            x, y, cos, sin = xs[i], ys[i], cosines[i], sines[i]
            boxes[n, t, X], boxes[n, t, Y], boxes[n, t, COS], boxes[n, t, SIN] = x, y, cos, sin
            for corner in range(CORNERS):
                flags: int = under[corner * count + i]
                if flags & _IN_DOUBT:
                    corner_x, corner_y = _corner(x, y, cos, sin, half_length, half_width, corner)
                    flags = _areas_under(ground, corner_x, corner_y)
                corners_on_road[n, t, corner] = flags & _DRIVABLE
                all_on_road &= flags & _DRIVABLE != 0
            flags = under[CORNERS * count + i]
            if flags & _IN_DOUBT:
                flags = _areas_under(ground, x, y)
            on_road[n, t], on_route[n, t] = all_on_road, flags & _ROUTE
            in_intersection[n, t] = flags & _INTERSECTION


@inlined
def _runs(band_starts: Ints, bands_per_m: float, low_u: float, high_u: float) -> tuple[Any, Any]:
    """The sorted points between two u, in whole runs. Unsigned indices let loops vectorise."""
    bands = len(band_starts) - 2
    start = np.int64(band_starts[_band(low_u, bands_per_m, bands)])
    end = np.int64(band_starts[1:][_band(high_u, bands_per_m, bands)])
    return np.uint64(start & -_RUN), np.uint64((end + _RUN - 1) & -_RUN)


@helper
def _find_areas(
    ground: Ground,
    wanted: int,
    window: _Window,
    given_us: Floats,
    given_vs: Floats,
    ordered: Floats,
    words: Ints,
    found: Ints,
) -> None:
    """Set `found` to the `wanted` flags under points in a window, or to `_IN_DOUBT`.

    `ordered` and `words` are scratch.
    """
    vertices, ring_starts, polygon_starts, bounds, areas = ground
    count, u_axis, v_axis = len(found), window.u_axis, 1 - window.u_axis
    bands = count // _POINTS_PER_BAND + 1
    bands_per_m = bands / window.length_u
    us, vs, inside, marks, places = ordered[0], ordered[1], words[0], words[1], words[2]
    band_starts = words[3, : bands + 2]
    band_ends, band_counts = band_starts[1:], band_starts[2:]
    for band in range(bands + 2):
        band_starts[band] = 0
    for i in range(count + _RUN):
        inside[i] = marks[i] = 0
    for i in range(count):
        places[i] = _band(given_us[i], bands_per_m, bands)
    for i in range(count):
        band_counts[places[i]] += 1
    for band in range(bands):
        band_starts[band + 2] += band_starts[band + 1]
    for i in range(count):
        place = band_ends[places[i]]
        band_ends[places[i]] = place + 1
        places[i], us[place], vs[place] = place, given_us[i], given_vs[i]

    for polygon in range(len(bounds)):
        mark, in_doubt, zero = (
            np.uint32(areas[polygon] & wanted),
            np.uint32(_IN_DOUBT),
            np.uint32(0),
        )
        low_u, high_u = (
            bounds[polygon, u_axis] - window.low_u,
            bounds[polygon, 2 + u_axis] - window.low_u,
        )
        low_v, high_v = (
            bounds[polygon, v_axis] - window.low_v,
            bounds[polygon, 2 + v_axis] - window.low_v,
        )
        if (
            not mark
            or low_u > window.length_u
            or low_v > window.length_v
            or min(high_u, high_v) < 0
        ):
            continue
        # Each point casts a ray towards greater v, and flips its mark at each edge that it crosses.
        doubt_m = _DOUBT * (window.length_u + max(-low_u, high_u, -low_v, high_v))
        for ring in range(polygon_starts[polygon], polygon_starts[polygon + 1]):
            for vertex in range(ring_starts[ring], ring_starts[ring + 1] - 1):
                u0 = np.float32(vertices[vertex, u_axis] - window.low_u)
                v0 = np.float32(vertices[vertex, v_axis] - window.low_v)
                u1 = np.float32(vertices[vertex + 1, u_axis] - window.low_u)
                v1 = np.float32(vertices[vertex + 1, v_axis] - window.low_v)
                if u0 > u1:
                    u0, v0, u1, v1 = u1, v1, u0, v0
                if u1 < 0 or u0 > window.length_u or max(v0, v1) < 0:
                    continue
                doubt = np.float32(doubt_m * (u1 - u0 + abs(v1 - v0)))
                start, end = _runs(band_starts, bands_per_m, u0 - doubt_m, u1 + doubt_m)
                for at in range(start, end):
                    above = (v1 - v0) * (us[at] - u0) - (u1 - u0) * (vs[at] - v0)
                    crosses = (us[at] >= u0) & (us[at] < u1) & (above > np.float32(0))
                    flipped = np.uint32(inside[at] ^ (mark if crosses else zero))
                    inside[at] = flipped | (in_doubt if abs(above) < doubt else zero)

        start, end = _runs(band_starts, bands_per_m, low_u - 2 * doubt_m, high_u + 2 * doubt_m)
        for at in range(start, end):
            marks[at] |= inside[at]
            inside[at] = 0
    for i in range(count):
        found[i] = marks[places[i]]
