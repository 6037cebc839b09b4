"""Compiled lighting: the sun on each triangle, then headlights, fog and sky in each pixel."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.sensors import simd
from ipad_sim.sensors.meshes import Surface
from ipad_sim.sensors.raster import BACKDROP_BELOW, BACKDROP_SCALE, BAND_ROWS
from ipad_sim.sensors.simd import LANES, Vector, inlined, load, maximum, minimum, store, where

CHANNEL_BITS = 10
"""Of a packed colour, for each of red, green and blue: room for the sum of four samples."""
GROUND_BIT = 1 << 3 * CHANNEL_BITS
"""Set in a packed colour where paint can show."""
BAND_HEIGHT = BAND_ROWS // 2
"""In pixels, each of which has 2 by 2 samples."""
RED, GREEN, BLUE, SOLID, DEPTH, PAINTED, _KEPT, _GAIN, PLANES = range(9)
"""The planes of a band before lighting. SOLID is the share of a pixel that is not sky."""

_FIRST_GROUND = int(Surface.ROAD)
_WALL_AMBIENT = 0.88  # An upright face sees less of the sky than a level one.
_SKY_GRADIENT = 2.5  # The sky has the zenith's colour from 24 degrees up.
_HEADLIGHT_GAIN = np.float32(0.9)
_HEADLIGHT_X_M = np.float32(3.0)
_HEADLIGHT_REACH_M = 30.0
_HEADLIGHT_SPREAD = 0.7
_NEGLIGIBLE = 1e-15


class Air(NamedTuple):
    """What lights a camera's pixels. Directions and places are in the frame of its vehicle's body.

    Attributes:
        body_from_pixel: (3, 3), from (u, v, 1) to a pixel's ray at unit depth.
        ray_lengths: (height, width or more), of those rays, in single precision.
        mount: (3,), the camera's position.
        up: (3,), the vertical.
        haze, zenith, visibility_m, headlights: As in a `Look`.
    """

    body_from_pixel: Floats
    ray_lengths: Floats
    mount: Floats
    up: Floats
    haze: Floats
    zenith: Floats
    visibility_m: float
    headlights: float


@inlined
def clamp(value: float, low: float, high: float) -> float:
    """`value` within the limits, and `low` for NaN."""
    return min(value, high) if value > low else low


@compiled
def shade_triangles(
    triangles: Floats,
    colours: Floats,
    surfaces: Ints,
    ground_colours: Floats,
    towards_sun: Floats,
    sunlight: Floats,
    ambient: Floats,
) -> Ints:
    """The packed colour (T,) of each triangle in the light. Ground is lit as if it were level."""
    packed = np.empty(len(triangles), np.int32)
    for row in range(len(triangles)):
        surface = min(surfaces[row], len(ground_colours) - 1)
        is_ground = surface >= _FIRST_GROUND
        normal_x, normal_y, normal_z = 0.0, 0.0, 1.0
        if not is_ground:
            x, y, z = triangles[row, 0, 0], triangles[row, 0, 1], triangles[row, 0, 2]
            ax, ay = triangles[row, 1, 0] - x, triangles[row, 1, 1] - y
            bx, by = triangles[row, 2, 0] - x, triangles[row, 2, 1] - y
            az, bz = triangles[row, 1, 2] - z, triangles[row, 2, 2] - z
            x, y, z = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
            scale = 1 / math.sqrt(x * x + y * y + z * z + 1e-30)
            normal_x, normal_y, normal_z = x * scale, y * scale, z * scale
        sun = normal_x * towards_sun[0] + normal_y * towards_sun[1] + normal_z * towards_sun[2]
        sky = _WALL_AMBIENT + (1 - _WALL_AMBIENT) * normal_z
        value = GROUND_BIT if is_ground else 0
        for channel in range(3):
            colour = ground_colours[surface, channel] if is_ground else colours[row, channel]
            lit = colour * (sky * ambient[channel] + max(sun, 0.0) * sunlight[channel])
            value |= int(min(lit + 0.5, 255.0) if lit > 0 else 0.0) << CHANNEL_BITS * channel
        packed[row] = value
    return packed


@inlined
def sample_pairs(buffer: Floats | Ints, row: int, u: int) -> Vector:
    """The left and the right samples, in one row of them, of eight pixels from `u` on."""
    return simd.unzip(load(buffer, (row, 2 * u)), load(buffer, (row, 2 * u + LANES)))


@inlined
def _sum_of_pairs(first: Vector, second: Vector) -> Vector:
    left, right = simd.unzip(first, second)
    return left + right


@inlined
def _four_samples(buffer: Floats | Ints, row: int, u: int) -> Vector:
    """Of eight pixels: the first four's upper and lower samples, then the other four's."""
    first, second = 2 * u, 2 * u + LANES
    return (
        load(buffer, (2 * row, first)),
        load(buffer, (2 * row + 1, first)),
        load(buffer, (2 * row, second)),
        load(buffer, (2 * row + 1, second)),
    )


@inlined
def resolve(nearness: Floats, samples: Ints, width: int, planes: Floats) -> None:
    """Average a band's samples into the pixels of `planes` (BAND_HEIGHT, PLANES, padded width).

    Where eight pixels are all sky, only SOLID is written.
    """
    one = simd.float32(simd.counting() * 0 + 1)
    for row in range(BAND_HEIGHT):
        for u in range(0, width, LANES):
            a, b, c, d = _four_samples(nearness, row, u)
            left, right = simd.unzip(maximum(a, b), maximum(c, d))
            nearest, solid = maximum(left, right), one
            if simd.bits(minimum(minimum(a, b), minimum(c, d)) == 0):
                if not simd.bits(nearest > 0):
                    store(planes, (row, SOLID, u), 0)
                    continue
                first = where(a > 0, one, 0) + where(b > 0, one, 0)
                solid = 0.25 * _sum_of_pairs(first, where(c > 0, one, 0) + where(d > 0, one, 0))
            scale = where(nearest < BACKDROP_BELOW, BACKDROP_SCALE, one)
            store(planes, (row, DEPTH, u), scale / maximum(nearest, 1e-12))
            store(planes, (row, SOLID, u), solid)
            store(planes, (row, PAINTED, u), 0)
            a, b, c, d = _four_samples(samples, row, u)
            sums = _sum_of_pairs(a + b, c + d)
            for channel in range(3):
                total = sums & (2**CHANNEL_BITS - 1) << CHANNEL_BITS * channel
                unit = 1 << CHANNEL_BITS * channel
                store(planes, (row, channel, u), simd.float32(total) * (0.25 / unit))


@inlined
def aim_rays(body_from_pixel: Floats, v: int, width: int, rays: Floats) -> None:
    """Bring `rays` (3, padded width), each pixel's at unit depth, from the row above to row `v`."""
    for axis in range(3):
        across, down = body_from_pixel[axis, 0], body_from_pixel[axis, 1]
        at_left = down * (v + 0.5) + body_from_pixel[axis, 2]
        # For a camera that is mounted level, one varies only down the image and two only across.
        if abs(across) < _NEGLIGIBLE:
            for u in range(0, width, LANES):
                store(rays, (axis, u), at_left)
        elif v == 0 or abs(down) > _NEGLIGIBLE:
            columns = simd.float64(simd.counting()) + 0.5
            for u in range(0, width, LANES):
                store(rays, (axis, u), simd.float32(across * columns + at_left))
                columns += LANES


@inlined
def _single(values: Floats) -> tuple[Any, Any, Any]:
    return np.float32(values[0]), np.float32(values[1]), np.float32(values[2])


@inlined
def _zenith_share(rays: Floats, u: int, length: Vector, up: tuple[float, float, float]) -> Vector:
    rise = up[0] * load(rays, (0, u)) + up[1] * load(rays, (1, u)) + up[2] * load(rays, (2, u))
    return minimum(maximum(_SKY_GRADIENT * (rise / length), 0), 1)


@inlined
def _write(image: Ints, pixel: int, red: Vector, green: Vector, blue: Vector) -> None:
    packed = simd.int32(minimum(red + 0.5, 255)) | simd.int32(minimum(green + 0.5, 255)) << 8
    simd.store_rgb(image, (3 * pixel,), packed | simd.int32(minimum(blue + 0.5, 255)) << 16)


@inlined
def light_row(
    planes: Floats, is_sky: bool, rays: Floats, air: Air, v: int, width: int, image: Ints
) -> None:
    """Fill row `v` of a flat RGB `image` from `planes`, which are not read if all `is_sky`."""
    row, lengths = v % BAND_HEIGHT, air.ray_lengths
    haze, zenith, up = _single(air.haze), _single(air.zenith), _single(air.up)
    # Several short loops, since a processor overlaps the rounds of a short one.
    if not is_sky:
        density = np.float32(1 / air.visibility_m)
        for u in range(0, width, LANES):
            thickness = load(planes, (row, DEPTH, u)) * load(lengths, (v, u)) * density
            store(planes, (row, _KEPT, u), 1 / (1 + thickness + 0.5 * thickness * thickness))
    brightness = _HEADLIGHT_GAIN * np.float32(air.headlights)
    if brightness > 0 and not is_sky:
        ahead_m, aside_m = np.float32(air.mount[0]) - _HEADLIGHT_X_M, np.float32(air.mount[1])
        for u in range(0, width, LANES):
            depth = load(planes, (row, DEPTH, u))
            ahead = ahead_m + depth * load(rays, (0, u))
            gain = depth * 0 + 1
            if simd.bits(ahead > 0):
                ahead = maximum(ahead, 0)
                aside = (aside_m + depth * load(rays, (1, u))) / (1 + _HEADLIGHT_SPREAD * ahead)
                beam = minimum(ahead, 1) * maximum(1 - aside * aside, 0)
                far = ahead / _HEADLIGHT_REACH_M
                gain = 1 + brightness * beam / (1 + far * far)
            store(planes, (row, _GAIN, u), gain)
    for u in range(0, width, LANES):
        solid = load(planes, (row, SOLID, u))
        if is_sky or not simd.bits(solid > 0):
            high = _zenith_share(rays, u, load(lengths, (v, u)), up)
            hazy = 1 - high
            red, green = (
                haze[RED] * hazy + zenith[RED] * high,
                haze[GREEN] * hazy + zenith[GREEN] * high,
            )
            _write(image, v * width + u, red, green, haze[BLUE] * hazy + zenith[BLUE] * high)
            continue
        clear = load(planes, (row, _KEPT, u))
        kept = clear * load(planes, (row, _GAIN, u)) if brightness > 0 else clear
        red, green = load(planes, (row, RED, u)) * kept, load(planes, (row, GREEN, u)) * kept
        blue = load(planes, (row, BLUE, u)) * kept
        if simd.bits(solid < 1):
            high = (1 - solid) * _zenith_share(rays, u, load(lengths, (v, u)), up)
            hazy = 1 - solid * clear - high
            red = red + haze[RED] * hazy + zenith[RED] * high
            green = green + haze[GREEN] * hazy + zenith[GREEN] * high
            blue = blue + haze[BLUE] * hazy + zenith[BLUE] * high
        else:
            hazy = 1 - clear
            red, green, blue = (
                red + haze[RED] * hazy,
                green + haze[GREEN] * hazy,
                blue + haze[BLUE] * hazy,
            )
        _write(image, v * width + u, red, green, blue)
