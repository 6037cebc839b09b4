"""The geometry that the colour cameras draw, as depth cameras, lidars and radars find it."""

from __future__ import annotations

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.core.cameras import Camera
from ipad_sim.sensors import paint, raster, rays
from ipad_sim.sensors.actors import RANGE_M, place_actors
from ipad_sim.sensors.meshes import Mesh, Scenery, Surface, ground, join, quad_triangles
from ipad_sim.sensors.renderer import check_size, plain_under
from ipad_sim.world.state import ActorKind, Actors


class Label(IntEnum):
    """What a ray or a pixel shows. An actor's label has the name and the value of its kind."""

    CAR = ActorKind.CAR
    VAN = ActorKind.VAN
    TRUCK = ActorKind.TRUCK
    EMERGENCY_VEHICLE = ActorKind.EMERGENCY_VEHICLE
    BICYCLE = ActorKind.BICYCLE
    WALKER = ActorKind.WALKER
    CONE = ActorKind.CONE
    BARRIER = ActorKind.BARRIER
    WARNING_SIGN = ActorKind.WARNING_SIGN
    PROP = ActorKind.PROP
    CAR_DOOR = ActorKind.CAR_DOOR
    RIDER = 32
    POLE = 33
    TRAFFIC_LIGHT = 34
    TRAFFIC_SIGN = 35
    ROAD = 36
    ROAD_LINE = 37
    SIDEWALK = 38
    TERRAIN = 39
    SKY = 40


_HALF_LONGEST_ACTOR_M = 10.0  # Actors are chosen by their centres.
_LABEL_OF = {
    **dict.fromkeys((Surface.OBJECT, Surface.BODYWORK), Label.PROP),
    **dict.fromkeys((Surface.PARKING, Surface.SHOULDER, Surface.CYCLE_LANE), Label.ROAD),
}
_SURFACE_LABELS = np.array([_LABEL_OF.get(each) or Label[each.name] for each in Surface], np.uint8)
_GROUND = np.isin(np.arange(max(Label) + 1), [Label.ROAD, Label.SIDEWALK, Label.TERRAIN])


class Sight(NamedTuple):
    """What rays or pixels meet. All have one shape.

    Attributes:
        distances_m: Along a ray, or along a camera's axis. Infinite for the sky.
        labels: Of `Label`, as bytes.
        ids: The actor's, or 0.
    """

    distances_m: Floats
    labels: Ints
    ids: Ints


class Echoes(NamedTuple):
    """What N rays meet.

    Attributes:
        distances_m: (N,), infinite for a ray that meets nothing within range.
        cosines: (N,), of the angle between the ray and the surface's normal.
        velocities_mps: (N, 3), of what it meets, in the world frame.
    """

    distances_m: Floats
    cosines: Floats
    velocities_mps: Floats


class Solids:
    """Scenery and actors around one place at one moment, for sensors at any pose near it.

    Args:
        ground_m: (3,), a point on the ground there. Terrain lies level with it to the horizon.
        reach_m: How far from it actors count, if further than they do for cameras.
    """

    def __init__(
        self, scenery: Scenery, actors: Actors | None, ground_m: Floats, *, reach_m: float = 0.0
    ) -> None:
        self._scenery, self._actors, self._ground_m = scenery, actors, ground_m
        range_m = max(reach_m + _HALF_LONGEST_ACTOR_M, RANGE_M)
        placed = place_actors(actors, ground_m, lit=False, range_m=range_m)
        self._mesh = join([placed.mesh, scenery.mesh, plain_under(ground_m)])
        self._actor_rows = placed.rows

    def depths_m(self, camera: Camera, world_from_body: Floats) -> Floats:
        """(height, width), along the camera's axis at each pixel's centre. The sky's is inf."""
        return _photograph(self._blocks, camera, world_from_body)[0]

    def picture(self, camera: Camera, world_from_body: Floats) -> Sight:
        """What each pixel's centre shows to a camera on a body with this pose (4, 4)."""
        depths_m, met = _photograph(self._blocks, camera, world_from_body)
        to_paint_m = _photograph(_in_blocks(self._paint), camera, world_from_body)[0]
        eye_z = float(world_from_body[2] @ camera.ego_from_camera[:, 3])
        return self._sight(depths_m, met, to_paint_m, eye_z)

    def echoes(self, origin_m: Floats, directions: Floats, range_m: float) -> Echoes:
        """Cast unit `directions` (N, 3) from a point (3,), both in the world frame."""
        return self._cast(origin_m, directions, range_m)[0]

    def scan(self, origin_m: Floats, directions: Floats, range_m: float) -> tuple[Echoes, Sight]:
        """As `echoes`, and what each ray meets."""
        echoes, met = self._cast(origin_m, directions, range_m)
        to_paint_m = _cast(self._paint, origin_m, directions)[0]
        return echoes, self._sight(echoes.distances_m, met, to_paint_m, float(origin_m[2]))

    def _cast(self, origin_m: Floats, directions: Floats, range_m: float) -> tuple[Echoes, Ints]:
        distances_m, rows, cosines = _cast(self._mesh, origin_m, directions)
        beyond = distances_m > range_m
        distances_m[beyond], rows[beyond] = np.inf, -1
        met, velocities_mps = rows + 1, np.zeros((len(self._mesh.surfaces) + 1, 3))
        if self._actors is not None:
            velocities_mps[self._of_actors, :2] = self._actors.velocities_mps[self._actor_rows]
        return Echoes(distances_m, cosines, velocities_mps.take(met, axis=0)), met

    def _sight(self, distances_m: Floats, met: Ints, to_paint_m: Floats, eye_z: float) -> Sight:
        """`met` counts triangles from 1, with 0 for the sky."""
        labels = np.append(np.uint8(Label.SKY), _SURFACE_LABELS[self._mesh.surfaces])
        ids = np.zeros(len(labels), np.int32)
        if self._actors is not None:
            kinds = self._actors.kinds[self._actor_rows]
            is_rider = labels[self._of_actors] == Label.RIDER
            labels[self._of_actors] = np.where(is_rider, Label.RIDER, kinds)
            ids[self._of_actors] = self._actors.ids[self._actor_rows]
        sight = Sight(distances_m, labels.take(met), ids.take(met))
        # As in colour images, paint shows on ground that is about as high as it is.
        painted = np.flatnonzero(np.isfinite(to_paint_m))
        under, gaps = (
            sight.labels.flat[painted],
            to_paint_m.flat[painted] / distances_m.flat[painted],
        )
        tolerance = paint.DEPTH_M / max(eye_z - self._ground_m[2], paint.DEPTH_M)
        shows: Bools = _GROUND[under] & ((abs(gaps - 1) < tolerance) | (under == Label.TERRAIN))
        sight.labels.flat[painted[shows]] = Label.ROAD_LINE
        return sight

    @property
    def _of_actors(self) -> slice:
        return slice(1, len(self._actor_rows) + 1)

    @cached_property
    def _blocks(self) -> raster.Meshes:
        return _in_blocks(self._mesh)

    @cached_property
    def _paint(self) -> Mesh:
        """As terrain, since neither is seen from below."""
        return ground(quad_triangles(self._scenery.paint.quads), Surface.TERRAIN)


def directions_at(azimuths_rad: Floats, elevations_rad: Floats) -> Floats:
    """Unit vectors (..., 3) at angles that broadcast. Positive is to the left, and up."""
    level = np.cos(elevations_rad)
    parts = level * np.cos(azimuths_rad), level * np.sin(azimuths_rad), np.sin(elevations_rad)
    return np.stack(np.broadcast_arrays(*parts), axis=-1)


def _cast(mesh: Mesh, origin_m: Floats, directions: Floats) -> tuple[Floats, Ints, Floats]:
    origin_m, directions = np.array(origin_m, float), np.ascontiguousarray(directions, float)
    return rays.cast(mesh.triangles, mesh.surfaces, origin_m.reshape(3), directions.reshape(-1, 3))


def _in_blocks(mesh: Mesh) -> raster.Meshes:
    numbers = np.arange(1, len(mesh.surfaces) + 1, dtype=np.int32)
    none = raster.in_blocks(mesh.triangles[:0], mesh.surfaces[:0], numbers[:0], 0)
    return raster.in_blocks(mesh.triangles, mesh.surfaces, numbers, 0), none, none


def _photograph(
    meshes: raster.Meshes, camera: Camera, world_from_body: Floats
) -> tuple[Floats, Ints]:
    check_size(camera)
    projection = camera.image_from_ego[:3] @ np.linalg.inv(world_from_body)
    depths_m = np.empty((camera.height, camera.width), np.float32)
    met = np.empty(depths_m.shape, np.int32)
    raster.draw_values(meshes, projection, depths_m, met)
    return depths_m, met
