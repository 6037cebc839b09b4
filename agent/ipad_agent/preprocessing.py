"""Between observations and the network, the same way in training and in planning."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch

from ipad_agent.model.config import ModelConfig, Status, View
from ipad_agent.model.layout import Layout
from ipad_agent.model.network import Inputs
from ipad_sim.core.arrays import Floats, Image
from ipad_sim.core.cameras import Camera, rotation_matrix
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y, rotate, to_local, to_world
from ipad_sim.core.planning import Command, Observation, SparseRoute
from ipad_sim.io.jpeg import through_jpeg

# Every other command is "straight", the second of NAVSIM's four.
_NAVSIM_COMMANDS = {Command.LEFT: 0, Command.RIGHT: 2, Command.UNKNOWN: 3}

STATUS_FORMULAS = {
    Status.NAVSIM: [
        *("0", "0", "0", "vx", "vy", "ax", "ay"),
        *("command == 1", "command >= 3", "command == 2", "command == 0"),
    ],
    Status.BENCH2DRIVE: [
        *("vx", "0", "0", "-ty", "tx"),
        *(f"command == {n}" if n != 4 else "command == 4 or command == 0" for n in range(1, 7)),
    ],
    Status.SCALED: [
        *("vx / 2.5 - 2", "2 * exp(-2 * abs(vx))", "0"),
        *("asinh(tx / 10) - 1", "asinh(ty / 2)", "2 * atan2(ty, abs(tx))", "0"),
        *(f"command == {command.value}" for command in Command),
    ],
}
STATUS_FORMULAS[Status.ROUTE] = [
    *STATUS_FORMULAS[Status.SCALED],
    *("asinh(px / 10)", "asinh(py / 2)", "asinh(nx / 10) - 2", "asinh(ny / 4)"),
    *("2 * sin(atan2(ty - py, tx - px))", "2 * sin(atan2(ny - ty, nx - tx))"),
    *("2 * cos(atan2(ny - ty, nx - tx)) - 2", "hypot(tx - px, ty - py) / 20 - 1.5"),
    *("hypot(nx - tx, ny - ty) / 20 - 1.5", "3 * exp(-hypot(tx, ty) / 10)"),
    *("3 * exp(-hypot(px, py) / 10)", "0"),
    *(f"{name}_command == {c.value}" for name in ("target", "next") for c in Command),
]
"""Each status vector with its speed and its route known, for those who run an export."""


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
        self.ego_from_frame = _matrix(self.origin, config.origin_height_m)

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
        if self.config.history_optional and not observation.history:
            observation = replace(observation, history=(observation,) * len(self.config.history_s))
        if len(observation.history) != len(self.config.history_s) and self.config.history_s:
            raise InputError(
                f"The model needs earlier observations from {list(self.config.history_s)} s ago, "
                f"and was given {len(observation.history)}."
            )
        matrices, windows = [], iter(self.layout.pixels)
        for moment in (observation, *observation.history)[: self.config.frames]:
            then_from_frame = self.ego_from_frame
            if moment is not observation:
                then_from_frame = np.linalg.inv(_matrix(moment.pose, 0.0)) @ then_from_frame
            for view in self.config.views:
                window = next(windows)
                sheets[window.rows, window.columns] = self._image(moment, view, jpeg_quality)
                projection = _projection(moment.cameras[view.name], view.width, view.height)
                matrices.append(projection @ then_from_frame)
        return Prepared(
            sheets.reshape(count, height, width, 3),
            np.stack(matrices).astype(np.float32),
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

    def _image(self, observation: Observation, view: View, jpeg_quality: int | None) -> Image:
        if view.name not in observation.images or view.name not in observation.cameras:
            raise InputError(f"The model needs the camera {view.name!r}, which is missing.")
        image = observation.images[view.name]
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise InputError(
                f"The {view.name} image must be (height, width, 3) of uint8, "
                f"not {image.shape} of {image.dtype}."
            )
        if jpeg_quality is not None:
            image = through_jpeg(image, jpeg_quality)
        if image.shape[:2] != (view.height, view.width):
            image = np.asarray(cv2.resize(image, (view.width, view.height)), np.uint8)
        if self.config.colour_order == "bgr":
            image = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2BGR), np.uint8)
        return image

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
        aim = [math.asinh(ahead / 10) - 1, math.asinh(left / 2), 2 * bearing, 0]
        return [
            *motion,
            *([0, 0, 0, 2] if target is None else aim),
            *_one_hot(command, len(Command)),
            *(
                _around_target(observation.sparse_route)
                if self.config.status is Status.ROUTE
                else ()
            ),
        ]


def _around_target(route: SparseRoute | None) -> list[float]:
    if route is None:
        return [*[0.0] * 11, 2.0, *[0.0] * (2 * len(Command))]
    (px, py), (tx, ty), (nx, ny) = route.points_m.tolist()
    onward_rad = math.atan2(ny - ty, nx - tx)
    return [
        *(math.asinh(px / 10), math.asinh(py / 2), math.asinh(nx / 10) - 2, math.asinh(ny / 4)),
        *(2 * math.sin(math.atan2(ty - py, tx - px)), 2 * math.sin(onward_rad)),
        *(2 * math.cos(onward_rad) - 2, math.hypot(tx - px, ty - py) / 20 - 1.5),
        *(math.hypot(nx - tx, ny - ty) / 20 - 1.5, 3 * math.exp(-math.hypot(tx, ty) / 10)),
        *(3 * math.exp(-math.hypot(px, py) / 10), 0.0),
        *(entry for command in route.commands[1:] for entry in _one_hot(command, len(Command))),
    ]


def stack(samples: Sequence[Prepared]) -> Inputs:
    """Make a batch."""
    return Inputs(*(torch.from_numpy(np.stack(parts)) for parts in zip(*samples, strict=True)))


def _matrix(pose: Floats, height_m: float) -> Floats:
    """(4, 4), from the frame of a pose (3,) to the frame that it is given in."""
    matrix = np.eye(4)
    matrix[:3, :3] = rotation_matrix(pose[HEADING], 0.0)
    matrix[:3, 3] = pose[X], pose[Y], height_m
    return matrix


@lru_cache(maxsize=32)
def _projection(camera: Camera, width: int, height: int) -> Floats:
    return camera.resized(width, height).image_from_ego[:3]


def _one_hot(index: int, size: int) -> list[float]:
    return [float(place == index) for place in range(size)]
