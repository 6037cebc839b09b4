"""Cameras, actors and states for the renderer's tests."""

import math

import numpy as np
import shapely

from ipad_sim.core.cameras import Camera
from ipad_sim.sensors import meshes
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


def road(slope=0.0, z=0.0, x=(-100, 100), y=(-8, 8)):
    triangles = meshes.polygon_triangles(shapely.box(x[0], y[0], x[1], y[1]), z)
    triangles[..., 2] += slope * triangles[..., 0]
    return meshes.ground(triangles, meshes.Surface.ROAD)


def state_at(waypoint, others=None, *, light=Light.RED, time_s=0.0):
    ego = Ego(waypoint.pose, waypoint.elevation_m, 0.0, 0.0, np.zeros(2), 0.0)
    lights = np.full(len(waypoint.town.lights.poses), light)
    return WorldState(time_s, ego, others or actors(), lights)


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
