"""What a planner is given in a logged scene. Only the images that it asks for are opened."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ipad_sim.core.arrays import Floats, Image
from ipad_sim.core.cameras import Camera, ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, to_local
from ipad_sim.core.planning import Command, Observation
from ipad_sim.core.scene import AX, AY, VX, VY
from ipad_sim.datasets.navsim.dataset import check_ego
from ipad_sim.datasets.navsim.logs import CAMERA_KEYS, FRAME_PERIOD_S, Moment
from ipad_sim.io.jpeg import check_jpeg, decode_jpeg

if TYPE_CHECKING:
    from ipad_sim.datasets.navsim.rendering import LogRenderer

IMAGE_WIDTH, IMAGE_HEIGHT = 1920, 1080


def frames_back(history_s: Sequence[float], history_frames: int) -> list[int]:
    """How many frames before the present each wanted observation is; others are refused."""
    counts = [round(age_s / FRAME_PERIOD_S) for age_s in history_s]
    for age_s, count in zip(history_s, counts):
        if not math.isclose(count * FRAME_PERIOD_S, age_s) or not 0 < count < history_frames:
            raise InputError(
                f"The planner wants an observation from {age_s:g} s ago, but these scenes have one "
                f"every {FRAME_PERIOD_S} s, back to {(history_frames - 1) * FRAME_PERIOD_S:g} s."
            )
    return counts


def check_camera_names(names: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in CAMERA_KEYS]:
        raise InputError(
            f"NAVSIM has no camera named {', '.join(unknown)}. It has {', '.join(CAMERA_KEYS)}."
        )


def observe(
    moment: Moment,
    cameras: Sequence[str],
    *,
    back: Sequence[int] = (),
    renderer: LogRenderer | None = None,
) -> Observation:
    """The observation at a moment, with those `back` frames earlier as its history.

    With a renderer, its images and calibration take the place of the logged ones.
    """
    index = moment.log.frames()
    present_pose = index.ego_states[moment.frame, : HEADING + 1]

    def at(frame: int) -> Observation:
        check_ego(moment, range(frame, frame + 1))
        then = moment._replace(frame=frame)
        if renderer is None:
            images = {name: _read_image(image_path(then, name)) for name in cameras}
            rig = {
                name: logged_camera(then, name, image.shape[1], image.shape[0])
                for name, image in images.items()
            }
        else:
            images = renderer.render(then)
            rig = {camera.name: camera for camera in renderer.cameras}
        state = index.ego_states[frame]
        return replace(
            ego_status(state, Command(index.commands[frame])),
            images=images,
            cameras=rig,
            image_source=ImageSource.RENDERED if renderer else ImageSource.REAL,
            time_s=(frame - moment.frame) * FRAME_PERIOD_S,
            pose=to_local(state[: HEADING + 1], present_pose),
        )

    return replace(at(moment.frame), history=tuple(at(moment.frame - count) for count in back))


def ego_status(state: Floats, command: Command) -> Observation:
    """An observation without images, from an ego state (11,)."""
    return Observation(state[[VX, VY]], state[[AX, AY]], command)


def image_path(moment: Moment, camera: str) -> Path:
    return moment.log.images_folder / image_name(moment, camera)


def image_name(moment: Moment, camera: str) -> str:
    """An image's path within the log's sensor folder."""
    stored = moment.log.frames().image_paths[moment.frame, list(CAMERA_KEYS).index(camera)]
    path = Path(stored.decode())
    if not stored or path.is_absolute() or ".." in path.parts:
        raise InputError(
            f"{moment.log.path} names no {CAMERA_KEYS[camera]} image within the sensor folder "
            f"for scene {moment.token}."
        )
    return str(path)


def logged_camera(
    moment: Moment, name: str, width: int = IMAGE_WIDTH, height: int = IMAGE_HEIGHT
) -> Camera:
    """A camera's calibration as logged. NAVSIM's lidar frame is its ego frame."""
    index = moment.log.frames()
    calibration = index.rigs[index.rig_indices[moment.frame], list(CAMERA_KEYS).index(name)]
    ego_from_camera = np.vstack([calibration[:, 3:], [0.0, 0.0, 0.0, 1.0]])
    return Camera(name, width, height, calibration[:, :3].copy(), ego_from_camera)


def _read_image(path: Path) -> Image:
    check_jpeg(path)
    return decode_jpeg(path.read_bytes(), str(path))
