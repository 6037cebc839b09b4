"""Compiled lighting: the sun on each triangle, then headlights, fog and sky in each pixel."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.sensors.meshes import Surface
from ipad_sim.sensors.raster import BLUE, DEPTH, GREEN, GROUND_BIT, RED, SOLID

_FIRST_GROUND = int(Surface.ROAD)
_RAIN_OPACITY = 0.2
_RAIN_SLANT = 0.2
_WALL_AMBIENT = 0.88  # An upright face sees less of the sky than a level one.

# Single precision throughout the pixel loop, which doubles its speed.
_ZERO, _HALF, _ONE, _FULL = np.float32(0), np.float32(0.5), np.float32(1), np.float32(255)
_SKY_GRADIENT = np.float32(2.5)  # The sky has the zenith's colour from 24 degrees up.
_HEADLIGHT_GAIN = np.float32(0.9)
_HEADLIGHT_X_M = np.float32(3.0)
_HEADLIGHT_REACH_M = np.float32(30.0)
_HEADLIGHT_SPREAD = np.float32(0.7)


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
            value |= int(min(lit + 0.5, 255.0) if lit > 0 else 0.0) << 8 * channel
        packed[row] = value
    return packed


@compiled
def light_pixels(
    planes: Floats,
    rays: Floats,
    mount: Floats,
    up: Floats,
    haze: Floats,
    zenith: Floats,
    visibility_m: float,
    headlights: float,
    image: Ints,
) -> None:
    """Fill `image` from `planes`.

    `rays` (4, height, width) holds each pixel's direction at unit depth, then that vector's length.
    It, the camera's position `mount` and the vertical `up` are in the frame of the ego's body.
    """
    height, width = image.shape[:2]
    ahead_m, aside_m = np.float32(mount[0]) - _HEADLIGHT_X_M, np.float32(mount[1])
    up_x, up_y, up_z = np.float32(up[0]), np.float32(up[1]), np.float32(up[2])
    density = np.float32(1 / visibility_m)
    brightness = _HEADLIGHT_GAIN * np.float32(headlights)
    kept, hazy, high = np.empty((3, width), np.float32)
    lit = np.empty((3, width), np.uint8)
    for v in range(height):
        ray_x, ray_y, ray_z, ray_length = rays[0, v], rays[1, v], rays[2, v], rays[3, v]
        depth, solid = planes[DEPTH, v], planes[SOLID, v]
        for u in range(width):
            thickness = depth[u] * ray_length[u] * density
            kept[u] = _ONE / (_ONE + thickness + _HALF * thickness * thickness)
        for u in range(width):
            rise = (up_x * ray_x[u] + up_y * ray_y[u] + up_z * ray_z[u]) / ray_length[u]
            high[u] = (_ONE - solid[u]) * min(max(_SKY_GRADIENT * rise, _ZERO), _ONE)
        for u in range(width):
            hazy[u] = _ONE - solid[u] * kept[u] - high[u]
        if brightness > 0:
            for u in range(width):
                ahead = max(ahead_m + depth[u] * ray_x[u], _ZERO)
                aside = (aside_m + depth[u] * ray_y[u]) / (_ONE + _HEADLIGHT_SPREAD * ahead)
                beam = min(ahead, _ONE) * max(_ONE - aside * aside, _ZERO)
                far = ahead / _HEADLIGHT_REACH_M
                kept[u] *= _ONE + brightness * beam / (_ONE + far * far)
        for channel in (RED, GREEN, BLUE):
            surface, out = planes[channel, v], lit[channel]
            low, top = np.float32(haze[channel]), np.float32(zenith[channel])
            for u in range(width):
                value = surface[u] * kept[u] + low * hazy[u] + top * high[u] + _HALF
                out[u] = np.uint8(np.int32(min(value, _FULL)))
        pixels = image[v].reshape(3 * width)
        for u in range(width):
            pixels[3 * u], pixels[3 * u + 1], pixels[3 * u + 2] = lit[0, u], lit[1, u], lit[2, u]


@compiled
def draw_rain(drops: Floats, colour: Floats, image: Ints) -> None:
    """Blend in a streak below each drop (N, 2), given as shares of the width and the height."""
    height, width = image.shape[:2]
    for drop in range(len(drops)):
        for fall in range(height // 14):
            u = int(drops[drop, 0] * width - _RAIN_SLANT * fall) % width
            v = int(drops[drop, 1] * height + fall) % height
            for channel in range(3):
                old = image[v, u, channel]
                image[v, u, channel] = np.uint8(old + _RAIN_OPACITY * (colour[channel] - old))
