"""Where objects fall in the front camera, and whether their heights there agree with distance."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Bools, Floats
from ipad_sim.core.cameras import Camera
from ipad_sim.core.errors import InputError

AMBIGUOUS_WITHIN = 0.05
"""Of the image's height."""

_LEAST_FORWARD = 0.9
_LEAST_DEPTH_M = 1.0


class Case(IntEnum):
    """Where the farther of two objects is in the image, beside the nearer."""

    CONSISTENT = 0
    """Higher."""
    COUNTER = 1
    """Lower."""
    AMBIGUOUS = 2
    """At nearly the same height."""


class Projected(NamedTuple):
    """Points (...,) in an image. `across` and `down` run from 0 to 1 from its top-left corner."""

    across: Floats
    down: Floats
    depth_m: Floats

    @property
    def in_view(self) -> Bools:
        off_centre = np.maximum(np.abs(self.across - 0.5), np.abs(self.down - 0.5))
        return np.asarray((off_centre < 0.5) & (self.depth_m > _LEAST_DEPTH_M))


def front_camera(cameras: Sequence[Camera]) -> Camera:
    """The camera that looks most nearly straight ahead."""
    forward = [camera.ego_from_camera[0, 2] for camera in cameras]
    if max(forward, default=0.0) < _LEAST_FORWARD:
        raise InputError("There is no camera that looks ahead, and the probe works through images.")
    return cameras[int(np.argmax(forward))]


def project(camera: Camera, points_m: Floats) -> Projected:
    """Project points (..., 3) of the ego frame."""
    matrix = camera.image_from_ego[:3]
    across, down, depth_m = np.moveaxis(points_m @ matrix[:, :3].T + matrix[:, 3], -1, 0)
    scale = np.maximum(depth_m, _LEAST_DEPTH_M)
    return Projected(across / scale / camera.width, down / scale / camera.height, depth_m)


def classify(camera: Camera, centres_m: Floats) -> Case:
    """The case of two objects' centres (2, 3) in the ego frame, in either order."""
    seen = project(camera, centres_m)
    near, far = seen.down[np.argsort(seen.depth_m)]
    if abs(near - far) < AMBIGUOUS_WITHIN:
        return Case.AMBIGUOUS
    return Case.CONSISTENT if far < near else Case.COUNTER
