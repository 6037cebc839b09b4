"""Calibrated camera images of any scenery and actors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats, Image, Ints
from ipad_sim.core.cameras import Camera, rotation_matrix
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.sensors import raster, shading
from ipad_sim.sensors.actors import place_actors
from ipad_sim.sensors.look import Look
from ipad_sim.sensors.meshes import Scenery, Surface, fan, ground, join, rectangle
from ipad_sim.world.state import Actors

MAX_IMAGE_SIDE = 4096
_PLAIN = ground(fan(rectangle((-3000, 3000), (-3000, 3000), 0)), Surface.TERRAIN)
_UNDERSIDE_SHADE = 0.55
_RAIN_STREAKS = 90


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """Where the vehicle that carries the cameras is, in the scenery's frame.

    Attributes:
        pose: (3,) x, y, heading of the rear axle.
        elevation_m: z of the ground under it. A level plain of terrain lies at this height.
        pitch_rad: Of the body, positive nose up.
    """

    pose: Floats = field(default_factory=lambda: np.zeros(3))
    elevation_m: float = 0.0
    pitch_rad: float = 0.0

    @property
    def position(self) -> Floats:
        """(3,) x, y, z."""
        return np.array([self.pose[X], self.pose[Y], self.elevation_m], dtype=float)

    @property
    def world_from_body(self) -> Floats:
        """(4, 4)."""
        transform = np.eye(4)
        transform[:3, :3] = rotation_matrix(self.pose[HEADING], self.pitch_rad)
        transform[:3, 3] = self.position
        return transform


class Renderer:
    """Draws for a set of cameras, with four samples a pixel. Use one for each thread."""

    def __init__(self, cameras: Sequence[Camera], look: Look) -> None:
        self.look = look
        self._films = [_Film(camera) for camera in cameras]
        # Cameras of one size take turns with one set of buffers, which then stays in cache.
        self._buffers = {film.size: _Buffers.of(*film.size) for film in self._films}

    def render(
        self,
        scenery: Scenery,
        actors: Actors | None = None,
        viewpoint: Viewpoint | None = None,
        *,
        frame: int = 0,
    ) -> dict[str, Image]:
        """Each camera's image, by name. `frame`, from 0 up, decides where the raindrops are."""
        look, viewpoint = self.look, viewpoint or Viewpoint()
        placed = place_actors(actors, viewpoint.position, lit=look.headlights > 0)
        meshes = [placed.mesh, scenery.mesh, _PLAIN.placed(viewpoint.position)]
        light = (look.ground, look.towards_sun, look.sunlight, look.ambient)
        colours = [
            shading.shade_triangles(mesh.triangles, mesh.colours, mesh.surfaces, *light)
            for mesh in meshes
        ]
        on_ground = look.ambient + look.sunlight * max(look.towards_sun[2], 0)
        underside = 0x010101 * int(_UNDERSIDE_SHADE * look.ground[Surface.ROAD] @ look.ambient / 3)
        lamps = join([placed.lamps, scenery.lamps])
        world_from_body = viewpoint.world_from_body
        body_from_world = np.linalg.inv(world_from_body)

        images = {}
        for film, drops in zip(self._films, self._raindrops(frame)):
            projection, eye = film.image_from_body @ body_from_world, film.eye(world_from_body)
            nearness, samples, planes = self._buffers[film.size]
            nearness.fill(0)
            samples.fill(0)
            onto_samples = projection * [[2], [2], [1]], eye, nearness, samples
            for mesh, own in zip(meshes, colours):
                raster.draw_triangles(mesh.triangles, mesh.surfaces, own, underside, *onto_samples)
            raster.resolve(nearness, samples, planes)
            for paint in (scenery.paint, placed.paint):
                layer = paint.quads, paint.colours, paint.opacities
                raster.draw_paint(*layer, on_ground, projection, eye, nearness, samples, planes)
            image = film.develop(planes, look, up=world_from_body[2])
            beams = lamps.positions, lamps.facings, lamps.beams_rad
            glows = lamps.radii_m, lamps.glares_rad, lamps.colours
            raster.draw_lamps(*beams, *glows, projection, eye, film.focal_px, nearness, image)
            shading.draw_rain(drops, np.minimum(look.haze + 50, 255), image)
            images[film.camera.name] = image
        return images

    def _raindrops(self, frame: int) -> Floats:
        shape = len(self._films), int(_RAIN_STREAKS * self.look.rain), 2
        return np.random.default_rng([self.look.seed, frame]).random(shape)


class _Buffers(NamedTuple):
    """What `raster` draws into."""

    nearness: Floats
    samples: Ints
    planes: Floats

    @classmethod
    def of(cls, height: int, width: int) -> _Buffers:
        doubled = 2 * height, 2 * width
        planes = np.empty((raster.PAINTED + 1, height, width), np.float32)
        return cls(np.empty(doubled, np.float32), np.empty(doubled, np.int32), planes)


class _Film:
    """One camera's constants."""

    def __init__(self, camera: Camera) -> None:
        height, width = camera.height, camera.width
        if max(width, height) > MAX_IMAGE_SIDE:
            raise InputError(
                f"Camera {camera.name} is {width} by {height} pixels. "
                f"Give it sides of up to {MAX_IMAGE_SIDE}."
            )
        self.camera = camera
        self.size = height, width
        self.focal_px = float(camera.intrinsic[0, 0])
        self.image_from_body = camera.image_from_ego[:3]
        self._mount = camera.ego_from_camera[:, 3].astype(float)
        v, u = np.mgrid[:height, :width] + 0.5
        body_from_pixel = np.linalg.inv(self.image_from_body[:, :3])
        rays = np.einsum("ij,jvu->ivu", body_from_pixel, np.stack([u, v, np.ones_like(u)]))
        lengths = np.linalg.norm(rays, axis=0, keepdims=True)
        self._rays = np.ascontiguousarray(np.concatenate([rays, lengths]), np.float32)

    def eye(self, world_from_body: Floats) -> Floats:
        """(3,), the camera's position."""
        return np.asarray(world_from_body[:3] @ self._mount)

    def develop(self, planes: Floats, look: Look, up: Floats) -> Image:
        """The image of what is in `planes`. `up` is the vertical, in the body's frame."""
        image = np.empty((*self.size, 3), np.uint8)
        air = look.haze, look.zenith, look.visibility_m, look.headlights
        shading.light_pixels(planes, self._rays, self._mount, up, *air, image)
        return image
