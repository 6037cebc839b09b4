"""Between observations and the network, the same way in training and in planning."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch

from ipad_agent.model.config import ModelConfig, Status
from ipad_agent.model.layout import Layout
from ipad_agent.model.network import Inputs
from ipad_sim.core.arrays import Floats, Image
from ipad_sim.core.cameras import Camera, rotation_matrix
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y, rotate, to_local, to_world
from ipad_sim.core.planning import Command, Observation
from ipad_sim.io.jpeg import decode_jpeg, encode_jpeg

# Every other command is "straight", the second of NAVSIM's four.
_NAVSIM_COMMANDS = {Command.LEFT: 0, Command.RIGHT: 2, Command.UNKNOWN: 3}


class Prepared(NamedTuple):
    """One sample of `Inputs`, as arrays."""

    sheets: Image
    image_from_frame: Floats
    status: Floats


class Preprocessor:
    """Converts to and from one network's image sizes, colour order, status layout and frame."""

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.layout = Layout.of(config)
        self.origin = np.array(config.origin)
        self.ego_from_frame = np.eye(4)
        self.ego_from_frame[:3, :3] = rotation_matrix(self.origin[HEADING], 0.0)
        self.ego_from_frame[:3, 3] = self.origin[X], self.origin[Y], config.origin_height_m

    def prepare(
        self, observation: Observation, *, jpeg_quality: int | None = None, hide_speed: bool = False
    ) -> Prepared:
        """The network's inputs.

        Args:
            observation: With an image from each of the network's cameras, at any size.
            jpeg_quality: For raw images, the compression that the training images went through.
            hide_speed: Tell the network that the speed is unknown; for the `scaled` status.
        """
        count, height, width = self.layout.shape
        sheets = np.zeros((count * height, width, 3), np.uint8)
        matrices = []
        for view, window in zip(self.config.views, self.layout.pixels, strict=True):
            if view.name not in observation.images or view.name not in observation.cameras:
                raise InputError(f"The model needs the camera {view.name!r}, which is missing.")
            image = observation.images[view.name]
            if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
                raise InputError(
                    f"The {view.name} image must be (height, width, 3) of uint8, "
                    f"not {image.shape} of {image.dtype}."
                )
            if jpeg_quality is not None:
                image = decode_jpeg(encode_jpeg(image, jpeg_quality), view.name)
            if image.shape[:2] != (view.height, view.width):
                image = np.asarray(cv2.resize(image, (view.width, view.height)), np.uint8)
            if self.config.colour_order == "bgr":
                image = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2BGR), np.uint8)
            sheets[window.rows, window.columns] = image
            matrices.append(_projection(observation.cameras[view.name], view.width, view.height))
        return Prepared(
            sheets.reshape(count, height, width, 3),
            (np.stack(matrices) @ self.ego_from_frame).astype(np.float32),
            np.array(self._status(observation, hide_speed), np.float32),
        )

    def poses_to_ego(self, poses: Floats) -> Floats:
        """The rear axle's poses (..., 3) in the ego frame, from the network's."""
        if not self.origin.any():
            return poses
        moved = to_world(poses, self.origin)
        moved[..., :HEADING] -= rotate(self.origin, moved[..., HEADING])
        return moved

    def poses_from_ego(self, poses: Floats) -> Floats:
        """Undoes `poses_to_ego`. Headings stay within half a turn of straight ahead."""
        if not self.origin.any():
            return poses
        points = to_local(to_world(self.origin[:HEADING], poses), self.origin)
        return np.concatenate([points, poses[..., HEADING:] - self.origin[HEADING]], -1)

    def points_to_ego(self, points: Floats) -> Floats:
        """Points (..., 2) in the ego frame, from the network's."""
        return to_world(points, self.origin) if self.origin.any() else points

    def points_from_ego(self, points: Floats) -> Floats:
        """Undoes `points_to_ego`."""
        return to_local(points, self.origin) if self.origin.any() else points

    def _status(self, observation: Observation, hide_speed: bool) -> list[float]:
        command = Command(observation.command)
        if self.config.status is Status.NAVSIM:
            motion = [*observation.velocity_mps, *observation.acceleration_mps2]
            return [0, 0, 0, *motion, *_one_hot(_NAVSIM_COMMANDS.get(command, 1), 4)]
        target = observation.target_point_m
        if target is None and self.config.needs_target_point:
            raise InputError(
                "The model needs a target point, and this data has none. "
                "A model for NAVSIM needs `status: navsim`."
            )
        speed = float(observation.velocity_mps[X])
        ahead, left = (0.0, 0.0) if target is None else target
        if self.config.status is Status.BENCH2DRIVE:
            # The released model zeroes its two accelerations.
            return [speed, 0, 0, -left, ahead, *_one_hot((command or Command.FOLLOW_LANE) - 1, 6)]
        # Each group ends in a flag that says that it is unknown.
        standing = math.exp(-2 * abs(speed))
        motion = [0, 0, 2] if hide_speed else [speed / 2.5 - 2, 2 * standing, 0]
        bearing = math.atan2(left, abs(ahead))
        route = [math.asinh(ahead / 10) - 1, math.asinh(left / 2), 2 * bearing, 0]
        return [
            *motion,
            *([0, 0, 0, 2] if target is None else route),
            *_one_hot(command, len(Command)),
        ]


def stack(samples: Sequence[Prepared]) -> Inputs:
    """Make a batch."""
    return Inputs(*(torch.from_numpy(np.stack(parts)) for parts in zip(*samples, strict=True)))


@lru_cache(maxsize=32)
def _projection(camera: Camera, width: int, height: int) -> Floats:
    return camera.resized(width, height).image_from_ego[:3]


def _one_hot(index: int, size: int) -> list[float]:
    return [float(place == index) for place in range(size)]
