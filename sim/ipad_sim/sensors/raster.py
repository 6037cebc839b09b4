"""The compiled z-buffer: clipping, triangles, paint and lamps.

A `projection` (3, 4) takes a point (x, y, z, 1) to (u * depth, v * depth, depth). The buffer
`nearness` holds 1 / depth, which is linear across a triangle's image, and 0 for the sky. Beside it,
`samples` holds the packed colour that was drawn there.

Every index is clamped to the buffers, whatever the coordinates are, NaN included.
"""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.sensors.meshes import Surface

NEAR_M = 0.1
BACKDROP_SCALE = 2.0**-24
"""Terrain's nearness is stored times this, so that anything else is drawn over it."""
BACKDROP_BELOW = BACKDROP_SCALE / NEAR_M
"""A stored nearness under this is terrain's."""
GROUND_BIT = 1 << 24
"""Set in a packed colour where paint can show."""

RED, GREEN, BLUE, SOLID, DEPTH, PAINTED = range(6)
"""The planes of a picture before lighting. SOLID is the share of a pixel that is not sky."""

_FIRST_GROUND = int(Surface.ROAD)
_TERRAIN = int(Surface.TERRAIN)
_PAINT_DEPTH_M = 0.35  # How far from the ground paint may lie.
_THINNEST_PAINT_PX = 0.7
_MAX_PAINT_GAIN = 6.0
_LAMP_CLEARANCE_M = 0.5  # A lamp shines through anything this close in front of it.
_LAMP_RANGE_M = 92.0  # They fade over the last quarter of it.
_U, _V, _Q = range(3)  # A projected corner: its pixel position and its nearness.


@compiled
def _clamp(value: float, low: float, high: float) -> float:
    """`value` within the limits, and `low` for NaN."""
    return min(value, high) if value > low else low


@compiled
def _in_view(shapes: Floats, projection: Floats, width: int, height: int) -> tuple[Floats, Ints]:
    """The polygons of `shapes` (S, N, 3) that may be in view, projected; and their rows."""
    kept, rows = np.empty(shapes.shape), np.empty(len(shapes), np.int64)
    ux, uy, uz, u0 = projection[0]
    vx, vy, vz, v0 = projection[1]
    dx, dy, dz, d0 = projection[2]
    count = np.uint64(0)
    for row in range(len(shapes)):
        ahead = right_of_left = left_of_right = under_top = over_bottom = False
        for corner in range(shapes.shape[1]):
            x, y, z = shapes[row, corner, 0], shapes[row, corner, 1], shapes[row, corner, 2]
            u, v = ux * x + uy * y + uz * z + u0, vx * x + vy * y + vz * z + v0
            depth = dx * x + dy * y + dz * z + d0
            kept[count, corner, 0], kept[count, corner, 1], kept[count, corner, 2] = u, v, depth
            ahead |= depth >= NEAR_M
            right_of_left |= u >= 0
            left_of_right |= u <= width * depth
            under_top |= v >= 0
            over_bottom |= v <= height * depth
        rows[count] = row
        count += np.uint64(ahead & right_of_left & left_of_right & under_top & over_bottom)
    return kept[:count], rows[:count]


@compiled
def _between_rows(v0: float, d0: float, v1: float, d1: float, v2: float, d2: float) -> bool:
    """Whether a triangle, given as v * depth and depth, slips between two rows of samples."""
    if not min(d0, d1, d2) >= NEAR_M:
        return False
    gap = np.floor(v0 / d0 + 0.5)
    top, bottom = gap - 0.5, gap + 0.5
    return bool((top * d1 < v1 < bottom * d1) & (top * d2 < v2 < bottom * d2))


@compiled
def _project(shapes: Floats, row: int, corners: Floats) -> int:
    """Clip a convex polygon from `_in_view` at the near plane, and divide by depth.

    Leaves (u, v, nearness) in `corners`, and returns how many there are.
    """
    sides = shapes.shape[1]
    count = 0
    previous = sides - 1
    for corner in range(sides):
        depth = shapes[row, corner, 2]
        if (depth >= NEAR_M) != (shapes[row, previous, 2] >= NEAR_M):
            # Always from the inside, so that neighbours cut their shared edge at one point.
            inner, outer = (corner, previous) if depth >= NEAR_M else (previous, corner)
            share = (shapes[row, inner, 2] - NEAR_M) / (
                shapes[row, inner, 2] - shapes[row, outer, 2]
            )
            for axis in range(2):
                start = shapes[row, inner, axis]
                corners[count, axis] = (start + share * (shapes[row, outer, axis] - start)) / NEAR_M
            corners[count, _Q] = 1 / NEAR_M
            count += 1
        if depth >= NEAR_M:
            nearness = 1 / depth
            corners[count, _U] = shapes[row, corner, 0] * nearness
            corners[count, _V] = shapes[row, corner, 1] * nearness
            corners[count, _Q] = nearness
            count += 1
        previous = corner
    return count


@compiled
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


@compiled
def _first_centre(edge: float, size: int) -> int:
    """The first pixel whose centre is at or past `edge`, within 0 to `size`."""
    return math.ceil(_clamp(edge - 0.5, 0.0, float(size)))


@compiled
def draw_triangles(
    triangles: Floats,
    surfaces: Ints,
    values: Ints,
    underside: int,
    projection: Floats,
    eye: Floats,
    nearness: Floats,
    samples: Ints,
) -> None:
    """Draw triangles (T, 3, 3) with their `values`, and ground seen from below with `underside`."""
    height, width = nearness.shape
    corners = np.empty((8, 3))
    ends = np.zeros((2, height))
    seen, rows = _in_view(triangles, projection, width, height)
    for index in range(len(rows)):
        v0, v1, v2 = seen[index, 0, 1], seen[index, 1, 1], seen[index, 2, 1]
        if _between_rows(v0, seen[index, 0, 2], v1, seen[index, 1, 2], v2, seen[index, 2, 2]):
            continue
        row, count = rows[index], _project(seen, index, corners)
        if count < 3:
            continue
        area, top, bottom, a, b, c = _plane(corners, count)
        first, last = _first_centre(top, height), _first_centre(bottom, height)
        is_ground = surfaces[row] >= _FIRST_GROUND
        if first >= last or not (area > 0 or (is_ground and area < 0)):
            continue
        value = np.int32(values[row])
        if is_ground:
            x, y = triangles[row, 0, 0], triangles[row, 0, 1]
            upward = (triangles[row, 1, 0] - x) * (triangles[row, 2, 1] - y) > (
                triangles[row, 2, 0] - x
            ) * (triangles[row, 1, 1] - y)
            from_below = upward != (area > 0)
            if surfaces[row] == _TERRAIN:
                if from_below:
                    continue
                a, b, c = a * BACKDROP_SCALE, b * BACKDROP_SCALE, c * BACKDROP_SCALE
            elif from_below and triangles[row, 0, 2] > eye[2]:
                value = np.int32(underside)

        for corner in range(count):
            upper, lower = corner, corner + 1 if corner + 1 < count else 0
            side = 0
            if corners[upper, _V] > corners[lower, _V]:
                upper, lower, side = lower, upper, 1
            u0, v0, v1 = corners[upper, _U], corners[upper, _V], corners[lower, _V]
            slope = (corners[lower, _U] - u0) / (v1 - v0)
            for v in range(_first_centre(v0, height), _first_centre(v1, height)):
                ends[side, v] = u0 + (v + 0.5 - v0) * slope

        step = np.float32(a)
        for v in range(first, last):
            start = _first_centre(min(ends[0, v], ends[1, v]), width)
            stop = _first_centre(max(ends[0, v], ends[1, v]), width)
            at_start = np.float32(a * (start + 0.5) + b * (v + 0.5) + c)
            # Unsigned indices and selects, so that the loop is vectorised.
            for offset in range(stop - start):
                u = np.uint64(start + offset)
                new, old = at_start + step * np.float32(np.int32(offset)), nearness[v, u]
                samples[v, u] = value if new > old else samples[v, u]
                nearness[v, u] = new if new > old else old


@compiled
def resolve(nearness: Floats, samples: Ints, planes: Floats) -> None:
    """Average each 2 by 2 block of samples into a pixel of `planes` (6, height, width)."""
    quarter = np.float32(0.25)
    for v in range(planes.shape[1]):
        upper, lower = samples[2 * v], samples[2 * v + 1]
        red, green, blue = planes[RED, v], planes[GREEN, v], planes[BLUE, v]
        for u in range(len(red)):
            a, b, c, d = upper[2 * u], upper[2 * u + 1], lower[2 * u], lower[2 * u + 1]
            outer = np.int32((a & 0xFF00FF) + (b & 0xFF00FF) + (c & 0xFF00FF) + (d & 0xFF00FF))
            middle = np.int32((a & 0xFF00) + (b & 0xFF00) + (c & 0xFF00) + (d & 0xFF00))
            red[u] = quarter * np.float32(np.int32(outer & 0xFFFF))
            green[u] = quarter * np.float32(np.int32(middle >> 8))
            blue[u] = quarter * np.float32(np.int32(outer >> 16))
        above, below = nearness[2 * v], nearness[2 * v + 1]
        solid, depth = planes[SOLID, v], planes[DEPTH, v]
        for u in range(len(solid)):
            a, b, c, d = above[2 * u], above[2 * u + 1], below[2 * u], below[2 * u + 1]
            solid[u] = quarter * np.float32(np.int32((a > 0) + (b > 0) + (c > 0) + (d > 0)))
            nearest = max(max(a, b), max(c, d), np.float32(1e-12))
            scale = BACKDROP_SCALE if nearest < np.float32(BACKDROP_BELOW) else 1.0
            depth[u] = np.float32(scale) / nearest
        painted = planes[PAINTED, v]
        for u in range(len(painted)):
            painted[u] = 0


@compiled
def _ramp_integral(x: float) -> float:
    """The integral of clamp(x, 0, 1)."""
    return x - 0.5 if x > 1 else 0.5 * x * x if x > 0 else 0.0


@compiled
def _cover_row(corners: Floats, count: int, v: int, changes: Floats) -> tuple[int, int]:
    """Add to `changes` how the polygon's signed share of a pixel grows along row `v`.

    Returns the range of pixels touched.
    """
    last_pixel = float(len(changes) - 1)
    start, stop = len(changes), 0
    for corner in range(count):
        following = corner + 1 if corner + 1 < count else 0
        u0, v0, v1 = corners[corner, _U], corners[corner, _V], corners[following, _V]
        enters, leaves = _clamp(v0, float(v), v + 1.0), _clamp(v1, float(v), v + 1.0)
        if enters == leaves:
            continue
        slope = (corners[following, _U] - u0) / (v1 - v0)
        one, other = u0 + (enters - v0) * slope, u0 + (leaves - v0) * slope
        left, right = min(one, other), max(one, other) + 1e-4
        first = int(_clamp(left, 0.0, last_pixel))
        last = int(_clamp(right + 1, 0.0, last_pixel))
        rise, so_far = (leaves - enters) / (right - left), 0.0
        for u in range(first, last + 1):
            share = rise * (_ramp_integral(u + 1 - left) - _ramp_integral(u + 1 - right))
            changes[u] += share - so_far
            so_far = share
        start, stop = min(start, first), max(stop, last + 1)
    return start, stop


@compiled
def _height_above(quads: Floats, row: int, eye: Floats) -> float:
    """How far `eye` is above the plane of a quadrilateral."""
    ax, ay = quads[row, 2, 0] - quads[row, 0, 0], quads[row, 2, 1] - quads[row, 0, 1]
    bx, by = quads[row, 3, 0] - quads[row, 1, 0], quads[row, 3, 1] - quads[row, 1, 1]
    az, bz = quads[row, 2, 2] - quads[row, 0, 2], quads[row, 3, 2] - quads[row, 1, 2]
    x, y, z = eye[0] - quads[row, 0, 0], eye[1] - quads[row, 0, 1], eye[2] - quads[row, 0, 2]
    return float(z + (x * (ay * bz - az * by) + y * (az * bx - ax * bz)) / (ax * by - ay * bx))


@compiled
def draw_paint(
    quads: Floats,
    colours: Floats,
    opacities: Floats,
    light: Floats,
    projection: Floats,
    eye: Floats,
    nearness: Floats,
    samples: Ints,
    planes: Floats,
) -> None:
    """Blend paint into `planes` by the exact area that it covers, so that it never flickers."""
    height, width = planes.shape[1:]
    corners = np.empty((8, 3))
    changes = np.zeros(width)
    seen, rows = _in_view(quads, projection, width, height)
    for index in range(len(rows)):
        row, count = rows[index], _project(seen, index, corners)
        if count < 3:
            continue
        area, top, bottom, a, b, c = _plane(corners, count)
        if not area > 1e-9:
            continue
        gain = 1.0
        if opacities[row] == 1 and count == 4:
            length_u = corners[2, _U] + corners[3, _U] - corners[0, _U] - corners[1, _U]
            length_v = corners[2, _V] + corners[3, _V] - corners[0, _V] - corners[1, _V]
            thickness = 2 * area / math.sqrt(length_u**2 + length_v**2)
            gain = _clamp(_THINNEST_PAINT_PX / thickness, 1.0, _MAX_PAINT_GAIN)
        # A sample lies on the paint if their nearnesses differ by less than this share.
        tolerance = _PAINT_DEPTH_M / max(_height_above(quads, row, eye), _PAINT_DEPTH_M)
        for v in range(int(_clamp(top, 0.0, float(height))), _first_centre(bottom + 0.5, height)):
            start, stop = _cover_row(corners, count, v, changes)
            share = 0.0
            for u in range(start, stop):
                share += changes[u]
                changes[u] = 0
                if share < 1e-4:
                    continue
                showing = under = 0
                for sample_v in range(2 * v, 2 * v + 2):
                    for sample_u in range(2 * u, 2 * u + 2):
                        own = a * (sample_u + 0.5) / 2 + b * (sample_v + 0.5) / 2 + c
                        found = nearness[sample_v, sample_u]
                        touches = found < BACKDROP_BELOW or abs(own - found) < tolerance * own
                        if touches and samples[sample_v, sample_u] & GROUND_BIT:
                            showing, under = showing + 1, samples[sample_v, sample_u]
                bare = showing / 4 - planes[PAINTED, v, u]
                added = min(min(share * gain, 1.0) * showing / 4 * opacities[row], bare)
                if added > 0:
                    planes[PAINTED, v, u] += added
                    for channel in range(3):
                        old = under >> 8 * channel & 255
                        change = added * (colours[row, channel] * light[channel] - old)
                        planes[channel, v, u] = max(planes[channel, v, u] + change, 0.0)


@compiled
def draw_lamps(
    positions: Floats,
    facings: Floats,
    beams_rad: Floats,
    radii_m: Floats,
    glares_rad: Floats,
    colours: Floats,
    projection: Floats,
    eye: Floats,
    focal_px: float,
    nearness: Floats,
    image: Ints,
) -> None:
    """Blend lamps into a lit `image`. A lamp glows over its surroundings if its centre shows."""
    height, width = image.shape[:2]
    centre = np.empty(3)
    for row in range(len(positions)):
        x, y, z = positions[row, 0], positions[row, 1], positions[row, 2]
        for axis in range(3):
            along = projection[axis, 0] * x + projection[axis, 1] * y + projection[axis, 2] * z
            centre[axis] = along + projection[axis, 3]
        depth = centre[2]
        if not depth > NEAR_M:
            continue
        centre_u, centre_v = centre[0] / depth, centre[1] / depth
        if not (0 <= centre_u < width and 0 <= centre_v < height):
            continue
        if nearness[int(2 * centre_v), int(2 * centre_u)] * (depth - _LAMP_CLEARANCE_M) > 1:
            continue
        distance = math.hypot(eye[0] - x, eye[1] - y)
        facing = (facings[row, 0] * (eye[0] - x) + facings[row, 1] * (eye[1] - y)) / distance
        aside = math.acos(_clamp(facing, -1.0, 1.0)) / beams_rad[row]
        strength = _clamp(4 * (1 - max(aside, distance / _LAMP_RANGE_M)), 0.0, 1.0)
        if strength == 0:
            continue
        radius = focal_px * (radii_m[row] / depth + glares_rad[row])
        edge = 1 + 0.25 * radius
        reach = radius + edge / 2
        left, right = _first_centre(centre_u - reach, width), _first_centre(centre_u + reach, width)
        top, base = _first_centre(centre_v - reach, height), _first_centre(centre_v + reach, height)
        for v in range(top, base):
            for u in range(left, right):
                inside = reach - math.sqrt((u + 0.5 - centre_u) ** 2 + (v + 0.5 - centre_v) ** 2)
                share = strength * _clamp(inside / edge, 0.0, 1.0)
                for channel in range(3):
                    old = image[v, u, channel]
                    image[v, u, channel] = np.uint8(old + share * (colours[row, channel] - old))
