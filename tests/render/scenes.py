"""Cameras, actors and states for the renderer's tests."""

import math
from typing import NamedTuple

import numpy as np

from ipad_sim.core.cameras import Camera
from ipad_sim.sensors import raster
from ipad_sim.sensors.actors import place_actors
from ipad_sim.sensors.renderer import _PLAIN, Viewpoint
from ipad_sim.world.state import ActorKind, Actors, Ego, Light, WorldState

CAR_M = (4.6, 1.9, 1.5)


def camera(name="front", *, width=256, height=128, position_m=(2.2, 0, 1.6), **angles):
    return Camera.mounted(
        name, width=width, height=height, fov_rad=math.pi / 2, position_m=position_m, **angles
    )


def actors(*poses, kind=ActorKind.CAR, size_m=CAR_M, elevation_m=0.0, pitch_rad=0.0):
    count = len(poses)
    return Actors(
        ids=np.arange(1, count + 1),
        kinds=np.full(count, kind),
        poses=np.array(poses, dtype=float).reshape(count, 3),
        elevations_m=np.full(count, elevation_m),
        pitches_rad=np.full(count, pitch_rad),
        sizes_m=np.full((count, 3), size_m),
        speeds_mps=np.zeros(count),
        colours=np.full((count, 3), 128),
    )


def state_at(waypoint, others=None, *, light=Light.RED, time_s=0.0):
    ego = Ego(waypoint.pose, waypoint.elevation_m, 0.0, 0.0, np.zeros(2), 0.0)
    lights = np.full(len(waypoint.town.lights.poses), light)
    return WorldState(time_s, ego, others or actors(), lights)


class Geometry(NamedTuple):
    """At each pixel's centre: the depth, which is infinite for the sky, and the actor's id or 0."""

    depth_m: np.ndarray
    ids: np.ndarray


def depth_and_ids(lens, scenery, others=None, view=None):
    """The renderer's own meshes through its own z-buffer, with ids in place of colours."""
    view, others = view or Viewpoint(), others or actors()
    meshes = []
    for row, number in enumerate(others.ids):
        alone = Actors(**{name: values[row : row + 1] for name, values in vars(others).items()})
        meshes.append((place_actors(alone, view.position, lit=False).mesh, number))
    meshes += [(scenery.mesh, 0), (_PLAIN.placed(view.position), 0)]
    nearness = np.zeros((lens.height, lens.width), np.float32)
    ids = np.zeros(nearness.shape, np.int32)
    projection = lens.image_from_ego[:3] @ np.linalg.inv(view.world_from_body)
    eye = view.world_from_body[:3] @ lens.ego_from_camera[:, 3]
    for mesh, number in meshes:
        own = np.full(len(mesh.triangles), number, np.int32)
        raster.draw_triangles(mesh.triangles, mesh.surfaces, own, 0, projection, eye, nearness, ids)
    nearness[nearness < raster.BACKDROP_BELOW] /= raster.BACKDROP_SCALE
    with np.errstate(divide="ignore"):
        return Geometry(1 / nearness, ids)


def project(lens, points):
    """Pixels (..., 2) of points (..., 3) in the ego frame, by the calibration alone."""
    scaled = np.asarray(points) @ lens.image_from_ego[:3, :3].T + lens.image_from_ego[:3, 3]
    return scaled[..., :2] / scaled[..., 2:]


def near(image, colour, tolerance=60):
    """Which pixels have about this colour."""
    return (np.abs(image.astype(int) - colour) <= tolerance).all(axis=-1)


def centroid(weights):
    """The weighted mean column and row, with the first pixel's centre at (0.5, 0.5)."""
    rows, columns = np.indices(weights.shape) + 0.5
    return np.array([(columns * weights).sum(), (rows * weights).sum()]) / weights.sum()
