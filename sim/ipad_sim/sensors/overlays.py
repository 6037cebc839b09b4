"""What is blended into an image once it is lit: the glow of lamps, and rain."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.sensors.raster import BAND_ROWS, NEAR_M
from ipad_sim.sensors.shading import clamp
from ipad_sim.sensors.simd import inlined

_LAMP_CLEARANCE_M = 0.5  # A lamp shines through anything this close in front of it.
_LAMP_RANGE_M = 92.0  # They fade over the last quarter of it.
_RAIN_OPACITY = 0.2
_RAIN_SLANT = 0.2
_U, _V, _DEPTH = range(3)


@inlined
def lamp_centres(positions: Floats, projection: Floats, size: tuple[int, int]) -> Floats:
    """(N, 3), each lamp's pixel and depth. The depth is 0 for those out of view."""
    centres, p = np.empty((len(positions), 3)), projection
    for row in range(len(positions)):
        x, y, z = positions[row, 0], positions[row, 1], positions[row, 2]
        depth = p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3]
        u = (p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3]) / depth
        v = (p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3]) / depth
        shows = depth > NEAR_M and 0 <= u < size[1] and 0 <= v < size[0]
        centres[row, _U], centres[row, _V], centres[row, _DEPTH] = u, v, depth if shows else 0
    return centres


@inlined
def hide_lamps(centres: Floats, band: int, nearness: Floats) -> None:
    """Put out of view the lamps whose centre is behind something in a band's z-buffer."""
    for row in range(len(centres)):
        if centres[row, _DEPTH] > 0 and int(2 * centres[row, _V]) // BAND_ROWS == band:
            before = nearness[int(2 * centres[row, _V]) % BAND_ROWS, int(2 * centres[row, _U])]
            if before * (centres[row, _DEPTH] - _LAMP_CLEARANCE_M) > 1:
                centres[row, _DEPTH] = 0


@inlined
def _first_centre(edge: float, size: int) -> int:
    return math.ceil(clamp(edge - 0.5, 0.0, float(size)))


@compiled
def draw_lamps(
    centres: Floats,
    positions: Floats,
    facings: Floats,
    beams_rad: Floats,
    radii_m: Floats,
    glares_rad: Floats,
    colours: Floats,
    eye: Floats,
    focal_px: float,
    image: Ints,
) -> None:
    """Blend in lamps. One glows over its surroundings if its centre shows."""
    height, width = image.shape[:2]
    for row in range(len(positions)):
        centre_u, centre_v, depth = centres[row, _U], centres[row, _V], centres[row, _DEPTH]
        if depth == 0:
            continue
        x, y = eye[0] - positions[row, 0], eye[1] - positions[row, 1]
        distance = math.hypot(x, y)
        facing = (facings[row, 0] * x + facings[row, 1] * y) / distance
        aside = math.acos(clamp(facing, -1.0, 1.0)) / beams_rad[row]
        strength = clamp(4 * (1 - max(aside, distance / _LAMP_RANGE_M)), 0.0, 1.0)
        if strength == 0:
            continue
        radius = focal_px * (radii_m[row] / depth + glares_rad[row])
        edge = 1 + 0.25 * radius
        reach = radius + edge / 2
        left, right = _first_centre(centre_u - reach, width), _first_centre(centre_u + reach, width)
        top, base = _first_centre(centre_v - reach, height), _first_centre(centre_v + reach, height)
        for v in range(top, base):
            for u in range(left, right):
                across, down = u + 0.5 - centre_u, v + 0.5 - centre_v
                inside = reach - math.sqrt(across * across + down * down)
                share = strength * clamp(inside / edge, 0.0, 1.0)
                for channel in range(3):
                    old = image[v, u, channel]
                    image[v, u, channel] = np.uint8(old + share * (colours[row, channel] - old))


@compiled
def draw_rain(drops: Floats, colour: Floats, image: Ints) -> None:
    """Blend in a streak below each drop (N, 2), given as shares of the width and the height."""
    height, width = image.shape[:2]
    for drop in range(len(drops)):
        for fall in range(height // 14):
            u = int(drops[drop, 0] * width - _RAIN_SLANT * fall)
            v = int(drops[drop, 1] * height + fall)
            if not (0 <= u < width and 0 <= v < height):
                u, v = u % width, v % height
            for channel in range(3):
                old = image[v, u, channel]
                image[v, u, channel] = np.uint8(old + _RAIN_OPACITY * (colour[channel] - old))
