"""The compiled z-buffer, which draws triangles in bands of eight rows that stay in the cache.

A `projection` (3, 4) takes a point (x, y, z, 1) to (u * depth, v * depth, depth). The buffer
`nearness` holds 1 / depth, which is linear across a triangle's image, and 0 for the sky. Beside it,
`samples` holds the value of the triangle that was drawn there, such as its packed colour.

Every index is clamped to the buffers, whatever the coordinates are, NaN included.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.sensors import simd
from ipad_sim.sensors.meshes import Surface
from ipad_sim.sensors.simd import LANES, Vector, inlined, load, maximum, minimum, store, where

NEAR_M = 0.1
BACKDROP_SCALE = 2.0**-24
"""Terrain's nearness is stored times this, so that anything else is drawn over it."""
BACKDROP_BELOW = BACKDROP_SCALE / NEAR_M
"""A stored nearness under this is terrain's."""
BAND_ROWS = LANES

_FIRST_GROUND = int(Surface.ROAD)
_TERRAIN = int(Surface.TERRAIN)
# An outline: four edges, each from (u, v) down to another v with a slope; then a, b and c, where
# nearness is a u + b v + c; then the value to draw, and the rows that it covers.
_U, _TOP, _BOTTOM, _SLOPE, _EDGE_FIELDS = range(5)
_EDGES = 4
_A, _B, _C, _VALUE, _FIRST_ROW, _END_ROW, _FIELDS = (_EDGES * _EDGE_FIELDS + i for i in range(7))


class Triangles(NamedTuple):
    """Meshes in blocks of eight triangles, the last of which is filled up with NaN.

    Attributes:
        corners: (blocks, 3, 3, 8), by corner and then axis.
        surfaces: (blocks, 8) of `Surface`.
        values: (blocks, 8), what each leaves in `samples`.
        underside: The same for any ground that is seen from below.
    """

    corners: Floats
    surfaces: Ints
    values: Ints
    underside: int


Meshes = tuple[Triangles, Triangles, Triangles]
"""Drawn in this order. Always three, so that the kernels are compiled once."""


@compiled
def in_blocks(triangles: Floats, surfaces: Ints, values: Ints, underside: int) -> Triangles:
    """From triangles (T, 3, 3) and arrays (T,)."""
    blocks = -(-len(triangles) // LANES)
    corners, others = np.empty((blocks, 3, 3, LANES)), np.empty((2, blocks, LANES), np.int32)
    for row in range(blocks * LANES):
        block, lane, real = np.uint64(row // LANES), np.uint64(row % LANES), row < len(triangles)
        for corner in range(3):
            for axis in range(3):
                corners[block, corner, axis, lane] = (
                    triangles[row, corner, axis] if real else np.nan
                )
        if real:
            others[0, block, lane], others[1, block, lane] = surfaces[row], values[row]
    return Triangles(corners, others[0], others[1], underside)


@inlined
def padded(width: int) -> int:
    """How long a buffer's rows must be for a picture of this width."""
    return (width // LANES + 2) * LANES


@inlined
def _projected(corners: Floats, block: int, corner: int, projection: Floats) -> Vector:
    """u * depth, v * depth and depth."""
    x, y = load(corners, (block, corner, 0, 0)), load(corners, (block, corner, 1, 0))
    z, p = load(corners, (block, corner, 2, 0)), projection
    return (
        p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3],
        p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3],
        p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3],
    )


@inlined
def _may_show(first: Vector, second: Vector, third: Vector, width: int, height: int) -> Vector:
    """False where three projected corners are all beyond one side of the view."""
    (u0, v0, d0), (u1, v1, d1), (u2, v2, d2) = first, second, third
    inside = minimum(maximum(maximum(u0, u1), u2), maximum(maximum(v0, v1), v2))
    inside = minimum(inside, maximum(maximum(d0, d1), d2) - NEAR_M)
    inside = minimum(inside, maximum(maximum(width * d0 - u0, width * d1 - u1), width * d2 - u2))
    inside = minimum(inside, maximum(maximum(height * d0 - v0, height * d1 - v1), height * d2 - v2))
    return inside >= 0


@inlined
def _plane(first: Vector, second: Vector, third: Vector) -> Vector:
    """a, b, c of the nearness, times a number that is negative if it looks anticlockwise."""
    u, v, d = first
    u1, v1, d1 = second[0] - u, second[1] - v, second[2] - d
    u2, v2, d2 = third[0] - u, third[1] - v, third[2] - d
    a, b, c = v1 * d2 - d1 * v2, d1 * u2 - u1 * d2, u1 * v2 - v1 * u2
    return a, b, c, a * u + b * v + c * d


@inlined
def _pixel(corner: Vector) -> Vector:
    nearness = 1 / corner[2]
    return corner[0] * nearness, corner[1] * nearness


@inlined
def _either(mask: Vector, chosen: Vector, otherwise: Vector) -> Vector:
    return where(mask, chosen[0], otherwise[0]), where(mask, chosen[1], otherwise[1])


@inlined
def _cut(one: Vector, other: Vector) -> Vector:
    """The pixel at which an edge crosses the near plane."""
    # Always from the inside, so that neighbours cut their shared edge at one point.
    forward = one[2] >= NEAR_M
    inner, outer = _either(forward, one, other), _either(forward, other, one)
    far, near = maximum(one[2], other[2]), minimum(one[2], other[2])
    share = (far - NEAR_M) / (far - near)
    return (
        (inner[0] + share * (outer[0] - inner[0])) / NEAR_M,
        (inner[1] + share * (outer[1] - inner[1])) / NEAR_M,
    )


@inlined
def _pick(second: Vector, third: Vector, corners: Vector) -> Vector:
    """The second or the third of three projected corners where that mask is true, or the first."""
    (u0, v0, d0), (u1, v1, d1), (u2, v2, d2) = corners
    return (
        where(second, u1, where(third, u2, u0)),
        where(second, v1, where(third, v2, v0)),
        where(second, d1, where(third, d2, d0)),
    )


@inlined
def _clipped(first: Vector, second: Vector, third: Vector) -> Vector:
    """The four pixels at the corners of what lies beyond the near plane. Two may be the same."""
    in0, in1, in2 = first[2] >= NEAR_M, second[2] >= NEAR_M, third[2] >= NEAR_M
    # Start from the corner that is alone on its side of the plane.
    lone1, lone2 = (in1 ^ in0) & (in1 ^ in2), (in2 ^ in0) & (in2 ^ in1)
    lone = _pick(lone1, lone2, (first, second, third))
    after = _pick(lone1, lone2, (second, third, first))
    before = _pick(lone1, lone2, (third, first, second))
    leaving, returning = _cut(lone, after), _cut(before, lone)
    lone_in, others_in = lone[2] >= NEAR_M, after[2] >= NEAR_M
    last = _either(others_in, _pixel(before), returning)
    return (
        _either(lone_in, _pixel(lone), leaving),
        _either(others_in, _pixel(after), leaving),
        last,
        _either(lone_in, last, returning),
    )


@inlined
def _store_edge(outlines: Floats, block: int, edge: int, one: Vector, other: Vector) -> None:
    rises = one[1] > other[1]
    (u, top), (end_u, bottom) = _either(rises, other, one), _either(rises, one, other)
    field = edge * _EDGE_FIELDS
    store(outlines, (block, field + _U, 0), u)
    store(outlines, (block, field + _TOP, 0), top)
    store(outlines, (block, field + _BOTTOM, 0), bottom)
    store(outlines, (block, field + _SLOPE, 0), (end_u - u) / (bottom - top))


@inlined
def _first_centres(edges: Vector, size: int) -> Vector:
    """The first pixels whose centres are at or past `edges`, within 0 to `size`."""
    return simd.ceil(minimum(maximum(edges - 0.5, 0), size))


@inlined
def list_by_band(items: Ints, count: int, bands: int) -> tuple[Ints, Ints]:
    """Sort the first `count` `items` (N, 3), each a number with its first and last band.

    Returns the numbers band by band, in their order, and (bands + 1,) where each band starts.
    """
    starts = np.empty(bands + 2, np.int64)
    for band in range(bands + 2):
        starts[band] = 0
    for item in range(count):
        for band in range(items[item, 1], items[item, 2] + 1):
            starts[band + 2] += 1
    for band in range(2, bands + 2):
        starts[band] += starts[band - 1]
    numbers = np.empty(starts[-1], np.int64)
    for item in range(count):
        for band in range(items[item, 1], items[item, 2] + 1):
            numbers[starts[band + 1]] = items[item, 0]
            starts[band + 1] += 1
    return numbers, starts[:-1]


@inlined
def _outline_block(
    triangles: Triangles,
    block: int,
    projection: Floats,
    eye_z: float,
    size: tuple[int, int],
    outlines: Floats,
    slot: int,
) -> int:
    """Put a block's outlines into a slot of `outlines`. Returns the `bits` of those in view."""
    corners, (height, width) = triangles.corners, size
    first, second = (
        _projected(corners, block, 0, projection),
        _projected(corners, block, 1, projection),
    )
    third = _projected(corners, block, 2, projection)
    shows = _may_show(first, second, third, width, height)
    if not simd.bits(shows):
        return 0
    if simd.bits(shows & (minimum(minimum(first[2], second[2]), third[2]) < NEAR_M)):
        p0, p1, p2, p3 = _clipped(first, second, third)
    else:
        p0, p1, p2 = _pixel(first), _pixel(second), _pixel(third)
        p3 = p2
    top = _first_centres(minimum(minimum(p0[1], p1[1]), minimum(p2[1], p3[1])), height)
    bottom = _first_centres(maximum(maximum(p0[1], p1[1]), maximum(p2[1], p3[1])), height)
    shows &= top < bottom
    if not simd.bits(shows):
        return 0

    a, b, c, turn = _plane(first, second, third)
    surfaces = load(triangles.surfaces, (block, 0))
    is_ground = surfaces >= _FIRST_GROUND
    x, y = load(corners, (block, 0, 0, 0)), load(corners, (block, 0, 1, 0))
    x1, y1 = load(corners, (block, 1, 0, 0)) - x, load(corners, (block, 1, 1, 0)) - y
    x2, y2 = load(corners, (block, 2, 0, 0)) - x, load(corners, (block, 2, 1, 0)) - y
    from_below = is_ground & ((x1 * y2 > x2 * y1) ^ (turn < 0))
    shows &= (turn < 0) | (is_ground & (turn > 0))
    shows ^= shows & from_below & (surfaces == _TERRAIN)
    overhead = from_below & (load(corners, (block, 0, 2, 0)) > eye_z)
    value = where(overhead, triangles.underside, load(triangles.values, (block, 0)))
    scale = 1 / turn
    scale = where(surfaces == _TERRAIN, scale * BACKDROP_SCALE, scale)

    _store_edge(outlines, slot, 0, p0, p1)
    _store_edge(outlines, slot, 1, p1, p2)
    _store_edge(outlines, slot, 2, p2, p3)
    _store_edge(outlines, slot, 3, p3, p0)
    store(outlines, (slot, _A, 0), a * scale)
    store(outlines, (slot, _B, 0), b * scale)
    store(outlines, (slot, _C, 0), c * scale)
    store(outlines, (slot, _VALUE, 0), simd.float64(value))
    store(outlines, (slot, _FIRST_ROW, 0), top)
    store(outlines, (slot, _END_ROW, 0), bottom)
    return int(simd.bits(shows))


@compiled
def outline(
    meshes: Meshes, projection: Floats, eye_z: float, width: int, height: int
) -> tuple[Floats, Ints, Ints]:
    """The outlines of the triangles in view, and their `list_by_band`."""
    blocks = 0
    for triangles in meshes:
        blocks += len(triangles.corners)
    outlines, items = np.empty((blocks, _FIELDS, LANES)), np.empty((blocks * LANES, 3), np.int64)
    slot = count = 0
    for triangles in meshes:
        for block in range(len(triangles.corners)):
            lanes = _outline_block(
                triangles, block, projection, eye_z, (height, width), outlines, slot
            )
            following = slot + (lanes != 0)
            while lanes:
                lane, lanes = simd.take_lowest(lanes)
                items[count, 0] = slot * LANES + lane
                items[count, 1] = int(outlines[slot, _FIRST_ROW, lane]) // BAND_ROWS
                items[count, 2] = (int(outlines[slot, _END_ROW, lane]) - 1) // BAND_ROWS
                count += 1
            slot = following
    numbers, starts = list_by_band(items, count, -(-height // BAND_ROWS))
    return outlines, numbers, starts


@inlined
def draw_band(
    outlines: Floats, numbers: Ints, band: int, width: int, nearness: Floats, samples: Ints
) -> None:
    """Draw these outlines' part of a band into buffers (8, padded(width)), cleared first."""
    for row in range(BAND_ROWS):
        for u in range(0, nearness.shape[1], LANES):
            store(nearness, (row, u), 0)
            store(samples, (row, u), 0)
    centres = simd.float64(simd.counting()) + (band * BAND_ROWS + 0.5)
    for number in numbers:
        block, own = np.uint64(number // LANES), np.uint64(number % LANES)
        left, right = centres + np.inf, centres - np.inf
        for field in range(0, _EDGES * _EDGE_FIELDS, _EDGE_FIELDS):
            top = outlines[block, field + _TOP, own]
            crossed = (centres >= top) & (centres < outlines[block, field + _BOTTOM, own])
            at = (
                outlines[block, field + _U, own]
                + (centres - top) * outlines[block, field + _SLOPE, own]
            )
            at = where(crossed, at, np.nan)
            left, right = minimum(at, left), maximum(at, right)
        start, stop = _first_centres(left, width), _first_centres(right, width)
        a, b, c = outlines[block, _A, own], outlines[block, _B, own], outlines[block, _C, own]
        at_start = simd.float32(a * (start + 0.5) + b * centres + c)
        starts, stops = simd.int32(start), simd.int32(stop)
        step, value = np.float32(a), np.int32(outlines[block, _VALUE, own])
        rows = simd.bits(starts < stops)
        while rows:
            row, rows = simd.take_lowest(rows)
            begin, end = simd.lane(starts, row), simd.lane(stops, row)
            first, length = simd.lane(at_start, row), np.float32(end - begin)
            u = begin & -LANES
            offsets = simd.float32(simd.counting() + (u - begin))
            while True:
                new = where((offsets >= 0) & (offsets < length), first + step * offsets, 0)
                old, kept = load(nearness, (row, u)), load(samples, (row, u))
                simd.keep_apart()
                store(nearness, (row, u), maximum(new, old))
                store(samples, (row, u), where(new > old, value, kept))
                u, offsets = u + LANES, offsets + LANES
                if u >= end:
                    break


@compiled
def draw_values(meshes: Meshes, projection: Floats, depths: Floats, values: Ints) -> None:
    """Fill two arrays (height, width) with the depth and the value at each pixel's centre.

    The sky is infinitely far, and has the value 0.
    """
    height, width = depths.shape
    outlines, numbers, starts = outline(meshes, projection, np.inf, width, height)
    shape = BAND_ROWS, padded(width)
    nearness, samples = np.empty(shape, np.float32), np.empty(shape, np.int32)
    for band in range(len(starts) - 1):
        draw_band(
            outlines, numbers[starts[band] : starts[band + 1]], band, width, nearness, samples
        )
        for row in range(min(BAND_ROWS, height - band * BAND_ROWS)):
            for u in range(width):
                found = nearness[row, u]
                scale = np.float32(BACKDROP_SCALE if found < BACKDROP_BELOW else 1)
                depths[band * BAND_ROWS + row, u] = scale / found
                values[band * BAND_ROWS + row, u] = samples[row, u]
