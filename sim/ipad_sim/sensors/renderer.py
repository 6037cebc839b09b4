"""Calibrated camera images of any scenery and actors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ipad_sim.core.arrays import Floats, Image, compiled
from ipad_sim.core.cameras import Camera, placement
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.sensors import raster
from ipad_sim.sensors.actors import place_actors
from ipad_sim.sensors.look import Look
from ipad_sim.sensors.meshes import Mesh, Scenery, Surface, fan, ground, join, rectangle
from ipad_sim.sensors.overlays import draw_lamps, draw_rain, hide_lamps, lamp_centres
from ipad_sim.sensors.paint import paint_band, patches
from ipad_sim.sensors.raster import Meshes, Triangles
from ipad_sim.sensors.shading import (
    BAND_HEIGHT,
    CHANNEL_BITS,
    PLANES,
    Air,
    aim_rays,
    light_row,
    resolve,
    shade_triangles,
)
from ipad_sim.sensors.simd import LANES
from ipad_sim.world.state import Actors

MAX_IMAGE_SIDE = 4096
_PLAIN = ground(fan(rectangle((-3000, 3000), (-3000, 3000), 0)), Surface.TERRAIN)
_UNDERSIDE_SHADE = 0.55
_RAIN_STREAKS = 90
_HUGE_PAGE = 2**21


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """Where the vehicle that carries the cameras is, in the scenery's frame.

    Attributes:
        pose: (3,) x, y, heading of the rear axle.
        elevation_m: z of the ground under it. A level plain of terrain lies at this height.
        pitch_rad: Of the body, positive nose up.
        has_headlights: Whether it lights the road ahead after dark.
    """

    pose: Floats = field(default_factory=lambda: np.zeros(3))
    elevation_m: float = 0.0
    pitch_rad: float = 0.0
    has_headlights: bool = True

    @property
    def position(self) -> Floats:
        """(3,) x, y, z."""
        return np.array([self.pose[X], self.pose[Y], self.elevation_m], dtype=float)

    @property
    def world_from_body(self) -> Floats:
        """(4, 4)."""
        return placement(self.position, self.pose[HEADING], self.pitch_rad)


class Renderer:
    """Draws for a set of cameras, with four samples a pixel. `own_clothes` is a `Disguise`'s."""

    def __init__(self, cameras: Sequence[Camera], look: Look, *, own_clothes: bool = False) -> None:
        self.look, self._own_clothes = look, own_clothes
        self._films = [_Film(camera) for camera in cameras]
        # The scenery's mesh is mostly the last frame's.
        self._still: tuple[Mesh, Look, Triangles] | None = None

    def render(
        self,
        scenery: Scenery,
        actors: Actors | None = None,
        viewpoint: Viewpoint | None = None,
        *,
        frame: int = 0,
    ) -> dict[str, Image]:
        """Each camera's image, by name. `frame`, from 0 up, moves raindrops and indicators."""
        look, viewpoint = self.look, viewpoint or Viewpoint()
        position = viewpoint.position
        placed = place_actors(
            actors,
            position,
            lit=look.headlights > 0,
            time_s=frame * STEP_S,
            own_clothes=self._own_clothes,
        )
        if self._still is None or self._still[:2] != (scenery.mesh, look):
            self._still = scenery.mesh, look, _lit(scenery.mesh, look)
        meshes = _lit(placed.mesh, look), self._still[2], _lit(plain_under(position), look)
        paint, lamps = join([scenery.paint, placed.paint]), join([placed.lamps, scenery.lamps])
        on_ground = look.ambient + look.sunlight * max(look.towards_sun[2], 0)
        layer = paint.quads, paint.colours * on_ground, paint.opacities
        beams = lamps.positions, lamps.facings, lamps.beams_rad
        glows = lamps.radii_m, lamps.glares_rad, lamps.colours
        headlights = float(look.headlights * viewpoint.has_headlights)
        weather = look.haze, look.zenith, float(look.visibility_m), headlights
        world_from_body = viewpoint.world_from_body
        body_from_world = np.linalg.inv(world_from_body)

        images = {}
        for film in self._films:
            projection, eye = film.image_from_body @ body_from_world, film.eye(world_from_body)
            air = Air(
                film.body_from_pixel, film.ray_lengths, film.mount, world_from_body[2], *weather
            )
            image, centres = _expose(
                meshes, *layer, lamps.positions, projection, eye, air, _blank(*film.size), film.size
            )
            if len(centres):
                draw_lamps(centres, *beams, *glows, eye, film.focal_px, image)
            images[film.camera.name] = image
        if streaks := int(_RAIN_STREAKS * look.rain):
            drops = np.random.default_rng([look.seed, frame]).random((len(self._films), streaks, 2))
            colour = np.minimum(look.haze + 50, 255)
            for own, image in zip(drops, images.values()):
                draw_rain(own, colour, image)
        return images


def plain_under(position: Floats) -> Mesh:
    """Level terrain to the horizon, around a point (3,) on it."""
    return Mesh.unchecked([_PLAIN.triangles + position, _PLAIN.colours, _PLAIN.surfaces])


def check_size(camera: Camera) -> None:
    """Refuse a camera that is too large to draw."""
    if max(camera.width, camera.height) > MAX_IMAGE_SIDE:
        raise InputError(
            f"Camera {camera.name} is {camera.width} by {camera.height} pixels. "
            f"Give it sides of up to {MAX_IMAGE_SIDE}."
        )


def _lit(mesh: Mesh, look: Look) -> Triangles:
    light = look.ground, look.towards_sun, look.sunlight, look.ambient
    colours = shade_triangles(mesh.triangles, mesh.colours, mesh.surfaces, *light)
    return raster.in_blocks(mesh.triangles, mesh.surfaces, colours, _underside(look))


@lru_cache(maxsize=4)
def _underside(look: Look) -> int:
    """The packed grey of a bridge's."""
    grey = int(_UNDERSIDE_SHADE * look.ground[Surface.ROAD] @ look.ambient / 3)
    return sum(grey << CHANNEL_BITS * channel for channel in range(3))


@compiled
def _expose(
    meshes: Meshes,
    quads: Floats,
    colours: Floats,
    opacities: Floats,
    lamps: Floats,
    projection: Floats,
    eye: Floats,
    air: Air,
    image: Image,
    size: tuple[int, int],
) -> tuple[Image, Floats]:
    """A lit image of triangles and paint, and the `lamp_centres` of the lamps (N, 3) that show."""
    height, width = size
    onto_samples = projection.copy()
    for column in range(4):
        onto_samples[0, column] *= 2
        onto_samples[1, column] *= 2
    outlines, drawn, drawn_starts = raster.outline(
        meshes, onto_samples, eye[2], 2 * width, 2 * height
    )
    found, painted, painted_starts = patches(quads, colours, opacities, projection, eye, size)
    centres = lamp_centres(lamps, projection, size)

    shape = raster.BAND_ROWS, 2 * raster.padded(width)
    nearness, samples = np.empty(shape, np.float32), np.empty(shape, np.int32)
    planes = np.empty((BAND_HEIGHT, PLANES, raster.padded(width)), np.float32)
    rays = np.empty((3, raster.padded(width)), np.float32)
    for band in range(len(drawn_starts) - 1):
        numbers = drawn[drawn_starts[band] : drawn_starts[band + 1]]
        is_sky = len(numbers) == 0
        if not is_sky:
            raster.draw_band(outlines, numbers, band, 2 * width, nearness, samples)
            hide_lamps(centres, band, nearness)
            resolve(nearness, samples, width, planes)
            numbers = painted[painted_starts[band] : painted_starts[band + 1]]
            paint_band(found, numbers, band, width, nearness, samples, planes)
        for v in range(band * BAND_HEIGHT, min((band + 1) * BAND_HEIGHT, height)):
            aim_rays(air.body_from_pixel, v, width, rays)
            light_row(planes, is_sky, rays, air, v, width, image)
    return image[: 3 * height * width].reshape(height, width, 3), centres


class _Film:
    """One camera's constants."""

    def __init__(self, camera: Camera) -> None:
        check_size(camera)
        self.camera = camera
        self.size = int(camera.height), int(camera.width)
        self.focal_px = float(camera.intrinsic[0, 0])
        self.image_from_body = camera.image_from_ego[:3]
        self.body_from_pixel = np.linalg.inv(self.image_from_body[:, :3])
        self.mount = camera.ego_from_camera[:, 3].astype(float)
        self.ray_lengths = _ray_lengths(tuple(camera.intrinsic.flat), *self.size)

    def eye(self, world_from_body: Floats) -> Floats:
        """(3,), the camera's position."""
        return np.asarray(world_from_body[:3] @ self.mount)


@lru_cache(maxsize=8)
def _ray_lengths(intrinsic: tuple[float, ...], height: int, width: int) -> Floats:
    """Of each pixel's ray at unit depth. Cameras that are alike share them, and so the cache."""
    v, u = np.arange(height)[:, None] + 0.5, np.arange(width + LANES) + 0.5
    rays = [
        a * u + b * v + c for a, b, c in np.linalg.inv(np.reshape(intrinsic, (3, 3)).astype(float))
    ]
    return np.asarray(np.sqrt(sum(ray * ray for ray in rays)), np.float32)


def _blank(height: int, width: int) -> Image:
    """Room for an image's bytes, and for a vector of pixels more."""
    size = 3 * height * width + 4 * LANES
    if size < _HUGE_PAGE:
        return np.empty(size, np.uint8)
    # NumPy asks for huge pages, which spare a thousand page faults but must be whole and aligned.
    memory = np.empty((size // _HUGE_PAGE + 2) * _HUGE_PAGE, np.uint8)
    return memory[-memory.ctypes.data % _HUGE_PAGE :]
