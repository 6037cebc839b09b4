"""Planar poses and boxes. Frames are right-handed: x forward, y left; metres and radians.

A pose is (x, y, heading). Leading axes broadcast.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ipad_sim.core.arrays import Floats

X, Y, HEADING = range(3)

# Front-left, rear-left, rear-right, front-right, in units of length and width.
_UNIT_CORNERS = np.array([[0.5, 0.5], [-0.5, 0.5], [-0.5, -0.5], [0.5, -0.5]])


def wrap_angle(angle_rad: ArrayLike) -> Floats:
    """The same angle within [-pi, pi)."""
    wrapped: Floats = (np.asarray(angle_rad, dtype=float) + np.pi) % (2 * np.pi) - np.pi
    return wrapped


def rotate(vectors: Floats, angle_rad: ArrayLike) -> Floats:
    """Turn vectors (..., 2) anticlockwise."""
    cos, sin = np.cos(angle_rad), np.sin(angle_rad)
    x, y = vectors[..., X], vectors[..., Y]
    turned_x = cos * x - sin * y
    turned = np.empty((*turned_x.shape, 2), turned_x.dtype)  # Much quicker than np.stack.
    turned[..., X], turned[..., Y] = turned_x, sin * x + cos * y
    return turned


def to_world(local: Floats, origin: Floats) -> Floats:
    """Points (..., 2) or poses (..., 3) given in the frame of the pose `origin`, in its parent."""
    points = rotate(local, origin[..., HEADING]) + origin[..., :HEADING]
    if local.shape[-1] == 2:
        return points
    return np.concatenate([points, wrap_angle(local[..., HEADING:] + origin[..., HEADING:])], -1)


def to_local(world: Floats, origin: Floats) -> Floats:
    """Points (..., 2) or poses (..., 3) in the frame of the pose `origin`; undoes `to_world`."""
    points = rotate(world[..., :HEADING] - origin[..., :HEADING], -origin[..., HEADING])
    if world.shape[-1] == 2:
        return points
    return np.concatenate([points, wrap_angle(world[..., HEADING:] - origin[..., HEADING:])], -1)


def box_corners(centres: Floats, sizes_m: Floats) -> Floats:
    """Corners (..., 4, 2) of boxes with centre poses (..., 3) and (length, width) sizes (..., 2).

    The order is front-left, rear-left, rear-right, front-right.
    """
    return to_world(_UNIT_CORNERS * sizes_m[..., None, :2], centres[..., None, :])


def arc_lengths(points: Floats) -> Floats:
    """Distance (N,) along a polyline (N, 2 or 3) at each of its points, starting at 0."""
    steps = points[1:] - points[:-1]
    return np.concatenate([[0.0], np.sqrt((steps * steps).sum(axis=1)).cumsum()])
