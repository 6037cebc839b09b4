"""Compiled paint, blended by the exact area that it covers, so that it never flickers."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.sensors import simd
from ipad_sim.sensors.raster import BACKDROP_BELOW, NEAR_M, list_by_band
from ipad_sim.sensors.shading import (
    BAND_HEIGHT,
    CHANNEL_BITS,
    GROUND_BIT,
    PAINTED,
    clamp,
    sample_pairs,
)
from ipad_sim.sensors.simd import LANES, Vector, inlined, load, maximum, minimum, store, where

DEPTH_M = 0.35
"""How far from the ground paint may lie."""

_THINNEST_PX = 0.7
_MAX_GAIN = 6.0
_U, _V, _Q = range(3)  # A projected corner: its pixel position and its nearness.
# A patch is a projected polygon. It has rows with a lane for each edge, and two of other numbers.
_START_U, _START_V, _END_U, _END_V, _SHAPE, _FINISH = range(6)
_CORNERS, _TOP, _BOTTOM, _A, _B, _C, _TOLERANCE = range(7)
_GAIN, _OPACITY = 3, 4  # After red, green and blue.


@inlined
def _project(
    quads: Floats, row: int, projection: Floats, size: tuple[int, int], seen: Floats
) -> bool:
    """Leave u * depth, v * depth and depth in `seen` (4, 3), and say if they may be in view."""
    ahead = right_of_left = left_of_right = under_top = over_bottom = False
    p, (height, width) = projection, size
    for corner in range(4):
        x, y, z = quads[row, corner, 0], quads[row, corner, 1], quads[row, corner, 2]
        u = p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3]
        v = p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3]
        depth = p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3]
        seen[corner, 0], seen[corner, 1], seen[corner, 2] = u, v, depth
        ahead |= depth >= NEAR_M
        right_of_left |= u >= 0
        left_of_right |= u <= width * depth
        under_top |= v >= 0
        over_bottom |= v <= height * depth
    return ahead & right_of_left & left_of_right & under_top & over_bottom


@inlined
def _clip(seen: Floats, corners: Floats) -> int:
    """Cut what `_project` left at the near plane. Fills `corners`, and returns their number."""
    count, previous = 0, 3
    for corner in range(4):
        depth = seen[corner, 2]
        if (depth >= NEAR_M) != (seen[previous, 2] >= NEAR_M):
            # Always from the inside, so that neighbours cut their shared edge at one point.
            inner, outer = (corner, previous) if depth >= NEAR_M else (previous, corner)
            share = (seen[inner, 2] - NEAR_M) / (seen[inner, 2] - seen[outer, 2])
            for axis in range(2):
                start = seen[inner, axis]
                corners[count, axis] = (start + share * (seen[outer, axis] - start)) / NEAR_M
            corners[count, _Q] = 1 / NEAR_M
            count += 1
        if depth >= NEAR_M:
            nearness = 1 / depth
            corners[count, _U] = seen[corner, 0] * nearness
            corners[count, _V] = seen[corner, 1] * nearness
            corners[count, _Q] = nearness
            count += 1
        previous = corner
    return count


@inlined
def _plane(corners: Floats, count: int) -> tuple[float, float, float, float, float, float]:
    """Of the projected polygon: its area, its top and bottom, and a, b, c of its nearness.

    The area is positive where the corners look anticlockwise. Nearness is a u + b v + c.
    """
    u0, v0, q0 = corners[0, _U], corners[0, _V], corners[0, _Q]
    top, bottom = min(v0, corners[1, _V]), max(v0, corners[1, _V])
    cross = along_u = along_v = 0.0
    for i in range(2, count):
        u1, v1, q1 = corners[i - 1, _U] - u0, corners[i - 1, _V] - v0, corners[i - 1, _Q] - q0
        u2, v2, q2 = corners[i, _U] - u0, corners[i, _V] - v0, corners[i, _Q] - q0
        cross += u1 * v2 - u2 * v1
        along_u += q1 * v2 - q2 * v1
        along_v += u1 * q2 - u2 * q1
        top, bottom = min(top, corners[i, _V]), max(bottom, corners[i, _V])
    a, b = along_u / cross, along_v / cross
    return -cross / 2, top, bottom, a, b, q0 - a * u0 - b * v0


@inlined
def _height_above(quads: Floats, row: int, eye: Floats) -> float:
    """How far `eye` is above the plane of a quadrilateral."""
    ax, ay = quads[row, 2, 0] - quads[row, 0, 0], quads[row, 2, 1] - quads[row, 0, 1]
    bx, by = quads[row, 3, 0] - quads[row, 1, 0], quads[row, 3, 1] - quads[row, 1, 1]
    az, bz = quads[row, 2, 2] - quads[row, 0, 2], quads[row, 3, 2] - quads[row, 1, 2]
    x, y, z = eye[0] - quads[row, 0, 0], eye[1] - quads[row, 0, 1], eye[2] - quads[row, 0, 2]
    return float(z + (x * (ay * bz - az * by) + y * (az * bx - ax * bz)) / (ax * by - ay * bx))


@compiled
def patches(
    quads: Floats,
    colours: Floats,
    opacities: Floats,
    projection: Floats,
    eye: Floats,
    size: tuple[int, int],
) -> tuple[Floats, Ints, Ints]:
    """The paint that is in view, in its lit `colours`, and its `list_by_band`."""
    found, items = np.empty((len(quads), _FINISH + 1, LANES)), np.empty((len(quads), 3), np.int64)
    seen, corners = np.empty((4, 3)), np.empty((LANES, 3))
    height, kept = float(size[0]), 0
    for row in range(len(quads)):
        count = _clip(seen, corners) if _project(quads, row, projection, size, seen) else 0
        if count < 3:
            continue
        area, top, bottom, a, b, c = _plane(corners, count)
        first, last = int(clamp(top, 0.0, height)), math.ceil(clamp(bottom, 0.0, height))
        if not (area > 1e-9 and first < last):
            continue
        gain = 1.0
        if opacities[row] == 1 and count == 4:
            length_u = corners[2, _U] + corners[3, _U] - corners[0, _U] - corners[1, _U]
            length_v = corners[2, _V] + corners[3, _V] - corners[0, _V] - corners[1, _V]
            thickness = 2 * area / math.sqrt(length_u * length_u + length_v * length_v)
            gain = clamp(_THINNEST_PX / thickness, 1.0, _MAX_GAIN)
        # A sample lies on the paint if their nearnesses differ by less than this share.
        tolerance = DEPTH_M / max(_height_above(quads, row, eye), DEPTH_M)

        for field in range(_SHAPE):
            store(found, (kept, field, 0), 0)
        for corner in range(count):
            before = corner - 1 if corner else count - 1
            found[kept, _START_U, corner] = found[kept, _END_U, before] = corners[corner, _U]
            found[kept, _START_V, corner] = found[kept, _END_V, before] = corners[corner, _V]
        shape = float(count), float(first), float(last), a, b, c, tolerance
        finish = colours[row, 0], colours[row, 1], colours[row, 2], gain, opacities[row]
        for field, number in enumerate(shape):
            found[kept, _SHAPE, field] = number
        for field, number in enumerate(finish):
            found[kept, _FINISH, field] = number
        items[kept, 0], items[kept, 1] = kept, first // BAND_HEIGHT
        items[kept, 2] = (last - 1) // BAND_HEIGHT
        kept += 1
    numbers, starts = list_by_band(items, kept, -(-size[0] // BAND_HEIGHT))
    return found, numbers, starts


@inlined
def _ramp_integral(x: Vector) -> Vector:
    """The integral of clamp(x, 0, 1)."""
    within = minimum(maximum(x, 0), 1)
    return within * (x - 0.5 * within)


@inlined
def _showing(
    own: Vector, tolerance: float, found: Vector, sample: Vector, so_far: Vector
) -> Vector:
    """Count a sample, and keep its colour, where it is of the ground that the paint lies on."""
    gap = own - found
    touches = (found < BACKDROP_BELOW) | (maximum(gap, 0 - gap) < tolerance * own)
    shows = touches & (sample & GROUND_BIT != 0)
    return where(shows, so_far[0] + 0.25, so_far[0]), where(shows, sample, so_far[1])


@inlined
def _blend(
    found: Floats,
    patch: int,
    v: int,
    u: int,
    share: Vector,
    nearness: Floats,
    samples: Ints,
    planes: Floats,
) -> None:
    """Paint eight pixels from (u, v) on, of which a patch covers these shares."""
    row, tolerance = v % BAND_HEIGHT, found[patch, _SHAPE, _TOLERANCE]
    a, b, c = found[patch, _SHAPE, _A], found[patch, _SHAPE, _B], found[patch, _SHAPE, _C]
    steps = a * simd.float32(simd.counting())
    so_far = simd.float32(simd.counting() * 0), simd.counting()
    for below in range(2):
        near_left, near_right = sample_pairs(nearness, 2 * row + below, u)
        left, right = sample_pairs(samples, 2 * row + below, u)
        own = a * (u + 0.25) + b * (v + 0.25 + 0.5 * below) + c + steps
        so_far = _showing(own, tolerance, near_left, left, so_far)
        so_far = _showing(own + 0.5 * a, tolerance, near_right, right, so_far)
    showing, under = simd.float64(so_far[0]), so_far[1]
    painted = simd.float64(load(planes, (row, PAINTED, u)))
    strength = minimum(share * found[patch, _FINISH, _GAIN], 1)
    added = minimum(strength * showing * found[patch, _FINISH, _OPACITY], showing - painted)
    added = maximum(where(share >= 1e-4, added, 0), 0)
    store(planes, (row, PAINTED, u), simd.float32(painted + added))
    for channel in range(3):
        change = added * (
            found[patch, _FINISH, channel] - simd.float64(under >> CHANNEL_BITS * channel & 255)
        )
        blended = simd.float64(load(planes, (row, channel, u))) + change
        store(planes, (row, channel, u), maximum(simd.float32(blended), 0))


@inlined
def paint_band(
    found: Floats,
    numbers: Ints,
    band: int,
    width: int,
    nearness: Floats,
    samples: Ints,
    planes: Floats,
) -> None:
    """Blend these patches' part of a band into its `planes`."""
    for patch in numbers:
        start_u, start_v = load(found, (patch, _START_U, 0)), load(found, (patch, _START_V, 0))
        end_u, end_v = load(found, (patch, _END_U, 0)), load(found, (patch, _END_V, 0))
        slope = (end_u - start_u) / (end_v - start_v)
        first = max(int(found[patch, _SHAPE, _TOP]), band * BAND_HEIGHT)
        last = min(int(found[patch, _SHAPE, _BOTTOM]), (band + 1) * BAND_HEIGHT)
        for v in range(first, last):
            # The part of each edge within this row adds to the signed share of pixels to its right.
            enters = minimum(maximum(start_v, v), v + 1)
            leaves = minimum(maximum(end_v, v), v + 1)
            one, other = start_u + (enters - start_v) * slope, start_u + (leaves - start_v) * slope
            lefts, rights = minimum(one, other), maximum(one, other) + 1e-4
            rises = (leaves - enters) / (rights - lefts)
            crossing = simd.bits(enters != leaves)
            left, right, edges = np.inf, -np.inf, crossing
            while edges:
                edge, edges = simd.take_lowest(edges)
                left, right = min(left, simd.lane(lefts, edge)), max(right, simd.lane(rights, edge))
            start, stop = (
                int(clamp(left, 0.0, float(width))),
                int(clamp(right + 1, 0.0, float(width))),
            )
            for u in range(start, stop, LANES):
                ends = simd.float64(simd.counting()) + (u + 1)
                share, edges = ends * 0, crossing
                while edges:
                    edge, edges = simd.take_lowest(edges)
                    inside = _ramp_integral(ends - simd.lane(lefts, edge))
                    inside -= _ramp_integral(ends - simd.lane(rights, edge))
                    share += simd.lane(rises, edge) * inside
                _blend(found, patch, v, u, share, nearness, samples, planes)
