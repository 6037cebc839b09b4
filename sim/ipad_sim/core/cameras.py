"""Calibrated pinhole cameras."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError

# Columns are the optical axes (right, down, forward) of a camera that looks along ego x.
BODY_FROM_OPTICAL = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])


class ImageSource(str, Enum):
    """What made an image. A planner trained on one kind rarely works on another."""

    REAL = "real"
    CARLA = "carla"
    RENDERED = "rendered"


@dataclass(frozen=True, eq=False)
class Camera:
    """A pinhole camera on the ego vehicle.

    Attributes:
        name: Its place on the car. Logs offer `front`, `front_left`, `front_right`, `back`,
            `back_left` and `back_right`, and NAVSIM's also `left` and `right`.
        width: Pixels.
        height: Pixels.
        intrinsic: (3, 3), in pixels from the image's top-left corner, so that the first pixel's
            centre is (0.5, 0.5).
        ego_from_camera: (4, 4), from optical axes (right, down, forward) to the ego frame, metres.
    """

    name: str
    width: int
    height: int
    intrinsic: Floats
    ego_from_camera: Floats

    def __post_init__(self) -> None:
        if not all(isinstance(side, Integral) and side > 0 for side in (self.width, self.height)):
            raise InputError(
                f"Camera {self.name} is {self.width} by {self.height} pixels. "
                "Give it positive whole numbers."
            )
        for name, size in (("intrinsic", 3), ("ego_from_camera", 4)):
            matrix = np.asarray(getattr(self, name))
            object.__setattr__(self, name, matrix)
            if not (
                matrix.shape == (size, size) and np.isfinite(matrix).all() and np.linalg.det(matrix)
            ):
                raise InputError(
                    f"Camera {self.name} needs a finite, invertible {size} by {size} {name}."
                )

    @classmethod
    def mounted(
        cls,
        name: str,
        *,
        width: int,
        height: int,
        fov_rad: float,
        position_m: tuple[float, float, float],
        yaw_rad: float = 0.0,
        pitch_rad: float = 0.0,
    ) -> Camera:
        """A camera with square pixels and horizontal field of view `fov_rad`, in the ego frame.

        Positive yaw looks left and positive pitch looks up.
        """
        if not 0 < fov_rad < math.pi:
            raise InputError(f"Camera {name} needs a fov_rad between 0 and pi, not {fov_rad}.")
        focal = width / (2 * math.tan(fov_rad / 2))
        intrinsic = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
        pose = np.eye(4)
        pose[:3, :3] = rotation_matrix(yaw_rad, pitch_rad) @ BODY_FROM_OPTICAL
        pose[:3, 3] = position_m
        return cls(name, width, height, intrinsic, pose)

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Camera:
        """The camera that `to_json` described."""
        return cls(
            str(values["name"]),
            int(values["width"]),
            int(values["height"]),
            np.array(values["intrinsic"], dtype=float).reshape(3, 3),
            np.array(values["ego_from_camera"], dtype=float).reshape(4, 4),
        )

    def to_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    def resized(self, width: int, height: int) -> Camera:
        """The calibration of this camera's image after scaling it to another size."""
        scale = np.diag([width / self.width, height / self.height, 1.0])
        return replace(self, width=width, height=height, intrinsic=scale @ self.intrinsic)

    @property
    def image_from_ego(self) -> Floats:
        """(4, 4), from ego (x, y, z, 1) to (u * depth, v * depth, depth, 1)."""
        projection = np.eye(4)
        projection[:3, :3] = self.intrinsic
        return projection @ np.linalg.inv(self.ego_from_camera)


def rotation_matrix(yaw_rad: float, pitch_rad: float) -> Floats:
    """(3, 3) whose columns are the forward, left and up axes of a body. Positive pitch is up."""
    cy, sy, cp, sp = math.cos(yaw_rad), math.sin(yaw_rad), math.cos(pitch_rad), math.sin(pitch_rad)
    return np.array([[cy * cp, -sy, -cy * sp], [sy * cp, cy, -sy * sp], [sp, 0.0, cp]])


def placement(position_m: ArrayLike, yaw_rad: float = 0.0, pitch_rad: float = 0.0) -> Floats:
    """(4, 4), from the frame of a body that is turned so, and at this position (3,)."""
    transform = np.zeros((4, 4))
    transform[:3, :3] = rotation_matrix(yaw_rad, pitch_rad)
    transform[:3, 3], transform[3, 3] = position_m, 1
    return transform
