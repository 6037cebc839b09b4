"""Recorded drives of the embedded world: one safetensors file each, complete without its town."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ipad_sim.core.arrays import Bools, Floats, Image, Ints
from ipad_sim.core.cameras import Camera
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Command
from ipad_sim.io.files import check_format_version
from ipad_sim.io.jpeg import decode_jpeg

FORMAT_VERSION = 2
"""Version 1 has no `Hints` and no sights."""
SUFFIX = ".episode"
FRAME_S = 0.25
FUTURE_FRAMES = 16
"""Tracks and signals run this far past an episode's last sample."""

PATH_POSES, PATH_SPACING_M = 32, 1.5
SIGHT_STRIDE = 8
"""Sights have a pixel for each square of this many of the image's."""

_HEADER = "ipad-drive episode"
_JPEGS, _JPEG_STARTS, _SIGHTS = "jpegs", "jpeg_starts", "sights"
_SHAPES = {
    "K": "frames ego_elevations_m ego_pitches_rad speeds_mps commands errors_m",
    "K2": "accelerations_mps2 target_points_m",
    "K3": "ego_poses route_commands",
    "K83": "expert_poses",
    "K32": "route_points_m",
    "KP3": "expert_paths",
    "A": "actor_kinds",
    "A3": "actor_sizes_m",
    "AF": "actor_elevations_m actor_speeds_mps actor_brakes",
    "AF3": "actor_poses",
    "LF": "lights_red",
    "L42": "light_lines",
    "SF": "signs_pending",
    "S42": "sign_lines",
}
"""Of a recording's arrays, with a letter or a digit for each axis. A scene checks the road's."""


@dataclass(frozen=True, eq=False)
class Recording:
    """The arrays of an episode, in the world frame: K samples, F frames and A actors.

    Attributes:
        frames: (K,), the frame of each sample. Frames are `FRAME_S` apart. Waits may have gaps.
        ego_poses: (K, 3) of the rear axle.
        ego_elevations_m: (K,).
        ego_pitches_rad: (K,).
        speeds_mps: (K,).
        accelerations_mps2: (K, 2), ego frame.
        commands: (K,) of `Command`.
        target_points_m: (K, 2), ego frame.
        expert_poses: (K, 8, 3), the expert's plan from that state: ego frame, 0.5 s apart.
        errors_m: (K,), mean distance of the student's plan from it; 0 without a student.
        actor_poses: (A, F, 3) of box centres; NaN while absent or on a road above or below.
        actor_elevations_m: (A, F), of their undersides.
        actor_speeds_mps: (A, F).
        actor_sizes_m: (A, 3) length, width, height.
        actor_kinds: (A,) of `ActorKind`.
        road_vertices: (V, 2), closed outlines of the drivable lanes, one after another.
        road_starts: (P + 1,), where each begins.
        road_areas: (P,) of `Area`.
        light_lines: (L, 4, 2) corners of the ground just past each of the route's lights' lines.
        lights_red: (L, F).
        sign_lines: (S, 4, 2), likewise for stop signs.
        signs_pending: (S, F), true until the ego has stopped for the sign.
    """

    frames: Ints
    ego_poses: Floats
    ego_elevations_m: Floats
    ego_pitches_rad: Floats
    speeds_mps: Floats
    accelerations_mps2: Floats
    commands: Ints
    target_points_m: Floats
    expert_poses: Floats
    errors_m: Floats
    actor_poses: Floats
    actor_elevations_m: Floats
    actor_speeds_mps: Floats
    actor_sizes_m: Floats
    actor_kinds: Ints
    road_vertices: Floats
    road_starts: Ints
    road_areas: Ints
    light_lines: Floats
    lights_red: Bools
    sign_lines: Floats
    signs_pending: Bools


@dataclass(frozen=True, eq=False)
class Hints:
    """More arrays of an episode, which not every model learns from.

    Attributes:
        route_points_m: (K, 3, 2), as in `SparseRoute`.
        route_commands: (K, 3).
        expert_paths: (K, `PATH_POSES`, 3), the expert's way forward at whatever pace: ego frame,
            `PATH_SPACING_M` apart, from the ego's pose on.
        actor_brakes: (A, F), whether each would brake for an ego in its way.
    """

    route_points_m: Floats
    route_commands: Ints
    expert_paths: Floats
    actor_brakes: Bools


def sight_shape(camera: Camera) -> tuple[int, int]:
    """Rows and columns."""
    return -(-camera.height // SIGHT_STRIDE), -(-camera.width // SIGHT_STRIDE)


def _check(arrays: Mapping[str, Any]) -> None:
    sizes = {"P": PATH_POSES, **{digit: int(digit) for digit in "2348"}}
    for axes, names in _SHAPES.items():
        for name in filter(arrays.__contains__, names.split()):
            shape = arrays[name].shape
            wanted = tuple(sizes.setdefault(axis, size) for axis, size in zip(axes, shape))
            if len(shape) != len(axes) or shape != wanted:
                raise ValueError(f"{name} has the shape {shape}")
    for name, allowed in (
        ("frames", range(sizes["F"] - FUTURE_FRAMES)),
        ("commands", list(Command)),
        ("route_commands", list(Command)),
    ):
        if not np.isin(arrays.get(name, ()), allowed).all():
            raise ValueError(f"{name} holds a value that is out of range")


def episode_bytes(
    recording: Recording,
    hints: Hints,
    jpegs: Sequence[bytes],
    sights: Sequence[Sequence[Image]],
    cameras: Sequence[Camera],
    jpeg_quality: int,
    about: Mapping[str, Any],
) -> bytes:
    """An episode's file.

    Args:
        jpegs: One image for each camera, sample after sample.
        sights: For each sample and camera, as in `Sample`.
    """
    arrays = {**vars(recording), **vars(hints)}
    arrays[_SIGHTS] = np.array([np.concatenate([s.reshape(-1, 2) for s in own]) for own in sights])
    arrays = {
        name: np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else None)
        for name, array in arrays.items()
    }
    arrays[_JPEGS] = np.frombuffer(b"".join(jpegs), np.uint8)
    arrays[_JPEG_STARTS] = np.cumsum([0, *map(len, jpegs)])
    header = {
        "format_version": FORMAT_VERSION,
        "cameras": [camera.to_json() for camera in cameras],
        "jpeg_quality": jpeg_quality,
        "about": about,
    }
    return save(arrays, {_HEADER: json.dumps(header)})


class RecordedEpisode:
    """An episode's file. Images are read when asked for.

    Attributes:
        about: Its `route`, `town`, `scenario`, `seed`, `tilt_deg` and `driver`.
        hints: None in a file of version 1.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            header = json.loads((file.metadata() or {})[_HEADER])
            check_format_version(path, header["format_version"], newest=FORMAT_VERSION)
            self.cameras = tuple(map(Camera.from_json, header["cameras"]))
            self.jpeg_quality = int(header["jpeg_quality"])
            self.about: Mapping[str, Any] = header["about"]
            self.recording = Recording(*(file.get_tensor(item.name) for item in fields(Recording)))
            self.hints = None
            if header["format_version"] > 1:
                self.hints = Hints(*(file.get_tensor(item.name) for item in fields(Hints)))
            self._jpeg_starts = file.get_tensor(_JPEG_STARTS).tolist()
            if len(self._jpeg_starts) != len(self) * len(self.cameras) + 1:
                raise ValueError("it does not hold one image for each camera and sample")
            _check({**vars(self.recording), **(vars(self.hints) if self.hints else {})})

    def __len__(self) -> int:
        return len(self.recording.frames)

    def images(self, sample: int, cameras: Sequence[str]) -> dict[str, Image]:
        """The named cameras' pictures of one sample."""
        names = [camera.name for camera in self.cameras]
        starts = self._jpeg_starts[sample * len(names) :][: len(names) + 1]
        with self._open() as file:
            content = file.get_slice(_JPEGS)[starts[0] : starts[-1]]
        parts = dict(zip(names, np.split(content, np.subtract(starts[1:-1], starts[0]))))
        return {name: decode_jpeg(parts[name].tobytes(), str(self.path)) for name in cameras}

    def sights(self, sample: int) -> dict[str, Image]:
        """Each camera's, as in `Sample`; none in a file of version 1."""
        if self.hints is None:
            return {}
        shapes = [sight_shape(camera) for camera in self.cameras]
        ends = np.cumsum([rows * columns for rows, columns in shapes])
        with self._open() as file:
            parts = np.split(file.get_slice(_SIGHTS)[sample : sample + 1][0], ends[:-1])
            return {
                camera.name: part.reshape(*shape, 2)
                for camera, part, shape in zip(self.cameras, parts, shapes)
            }

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with safe_open(self.path, "numpy") as file:
                yield file
        except InputError:
            raise
        except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
            raise InputError(
                f"{self.path}: is damaged, or is not an episode ({error}). "
                "Delete it and collect again."
            ) from None
