"""OpenScene logs: pickled lists of frames, 0.5 s apart.

A log is slow to unpickle, so all that choosing scenes and feeding planners needs is kept in a small
cached index. Annotations are read from the log itself, when a scene is prepared or rendered.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, to_local, to_world
from ipad_sim.core.planning import Command
from ipad_sim.core.scene import AY, MAX_MAGNITUDE, STATE_SIZE, VX
from ipad_sim.core.surroundings import ObjectKind
from ipad_sim.datasets.caches import cached_arrays, key_of
from ipad_sim.io.files import cache_folder
from ipad_sim.io.pickles import read_pickle
from ipad_sim.replay.pdm_closed.forecast import Objects

FRAME_PERIOD_S = 0.5
NAME_PATTERN = r"^\w[\w .+=@-]{0,199}$"
"""A token, or the name of a log or map. It cannot lead out of a folder or start a formula."""

CAMERA_KEYS = {
    "front": "CAM_F0",
    "front_left": "CAM_L0",
    "front_right": "CAM_R0",
    "left": "CAM_L1",
    "right": "CAM_R1",
    "back_left": "CAM_L2",
    "back_right": "CAM_R2",
    "back": "CAM_B0",
}
COMMANDS = (Command.LEFT, Command.STRAIGHT, Command.RIGHT, Command.UNKNOWN)
"""In the order of a frame's one-hot `driving_command`."""

MAX_FRAMES = 50_000
MAX_OBJECTS = 10_000
"""In one frame."""

_INDEX_VERSION = 2
_MAX_PATH_BYTES = 1000
_WITHHELD = {"map_location": "", "timestamp": 0, "roadblock_ids": ()}
"""NAVSIM plans without these, so logs for submissions need not have them."""
_DRIVEN_POSES = 8
_KINDS = {kind.name.lower(): kind for kind in ObjectKind}
_BOX_POSE, _BOX_Z, _BOX_SIZE = [0, 1, 6], 2, slice(3, 6)
_NO_CAMERA = {
    "data_path": "",
    "cam_intrinsic": np.eye(3),
    "sensor2lidar_rotation": np.eye(3),
    "sensor2lidar_translation": np.zeros(3),
}


class LogIndex(NamedTuple):
    """F frames of one log, without their annotations. C counts `CAMERA_KEYS`, in their order.

    Attributes:
        tokens: (F,).
        locations: (F,), the name of the map; empty if a log for submissions withholds it.
        timestamps_us: (F,).
        has_route: (F,).
        ego_states: (F, 11), in the map's frame.
        commands: (F,) of `Command`.
        image_paths: (F, C) UTF-8, within the sensor folder; empty where a frame lacks the camera.
        rig_indices: (F,), into `rigs`.
        rigs: (R, C, 3, 7), each camera's intrinsic matrix, rotation and translation side by side.
    """

    tokens: NDArray[np.str_]
    locations: NDArray[np.bytes_]
    timestamps_us: Ints
    has_route: Bools
    ego_states: Floats
    commands: Ints
    image_paths: NDArray[np.bytes_]
    rig_indices: Ints
    rigs: Floats

    def driven(self, frame: int) -> Floats:
        """The human's poses (8, 3) over the 4 s after a frame, in its ego frame."""
        poses = self.ego_states[frame : frame + 1 + _DRIVEN_POSES, : HEADING + 1]
        return to_local(poses[1:], poses[0])


@dataclass(frozen=True, eq=False)
class Annotations:
    """What one frame says of the ego's surroundings."""

    objects: Objects
    centre_heights_m: Floats
    """(A,), z of each object's centre in the ego frame."""
    route_ids: list[str]
    red_lane_ids: set[int]


@dataclass(frozen=True)
class Log:
    """A log file, and the hash of its content."""

    path: Path
    digest: str

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def images_folder(self) -> Path:
        return self.path.parents[2] / "sensor_blobs" / self.path.parent.name

    def frames(self) -> LogIndex:
        return _read_index(self.path, self.digest)

    def annotations(self, frame: int) -> Annotations:
        """One frame's boxes, in the map's frame, with its route and red lights."""
        stored = _read_frames(self.path, self.digest)[frame]
        with malformed(f"{self.path}, frame {stored['token']},"):
            return annotations_of(stored, self.frames().ego_states[frame, : HEADING + 1])

    def lidar_name(self, frame: int) -> str:
        """The path of a frame's point cloud within `images_folder`; empty if it has none."""
        return str(_read_frames(self.path, self.digest)[frame].get("lidar_path") or "")

    def check_images_folder(self) -> None:
        if not self.images_folder.is_dir():
            raise InputError(
                f"There are no camera images: {self.images_folder} is missing. Download them, or "
                "add --render-cameras to draw stand-ins from the boxes and the map."
            )


class Moment(NamedTuple):
    """The present frame of a scene, and the name of its map."""

    token: str
    log: Log
    frame: int
    location: str


def with_progress(paths: Sequence[Path], title: str) -> Iterable[Path]:
    """The paths, with a bar on a terminal while they are gone through."""
    console = Console(stderr=True)
    return track(paths, title, console=console, transient=True, disable=not console.is_terminal)


@lru_cache(maxsize=2)
def _read_index(path: Path, digest: str) -> LogIndex:
    """The index of the log whose content has this digest. A damaged one is built again."""
    cached = cache_folder("navsim-logs") / f"{key_of(digest, _INDEX_VERSION)}.arrays"

    def build() -> LogIndex:
        with malformed(str(path)):
            frames = [{**_WITHHELD, **frame} for frame in _read_frames(path, digest)]
            return index_of(frames, _ego_states(frames))

    return cached_arrays(cached, LogIndex, build)


def annotations_of(frame: dict[str, Any], ego_pose: Floats) -> Annotations:
    """From a frame as logs hold it, whose boxes are in the frame of `ego_pose`."""
    seen = frame["anns"]
    ids = track_ids(seen["track_tokens"])
    kinds = np.array([_KINDS[name] for name in seen["gt_names"]], int).reshape(len(ids))
    boxes = np.array(seen["gt_boxes"], dtype=float).reshape(len(ids), 7)
    velocities = np.array(seen["gt_velocity_3d"], dtype=float).reshape(len(ids), 3)[:, :2]
    local = objects_of(ids, kinds, boxes[:, _BOX_POSE], boxes[:, _BOX_SIZE], velocities)
    return Annotations(
        replace(local, poses=to_world(local.poses, ego_pose)),
        boxes[:, _BOX_Z],
        [str(block_id) for block_id in frame["roadblock_ids"]],
        {int(lane_id) for lane_id, is_red in frame["traffic_lights"] if is_red},
    )


def track_ids(tokens: Sequence[Any]) -> tuple[str, ...]:
    if len(tokens) > MAX_OBJECTS:
        raise ValueError(f"it has over {MAX_OBJECTS:,} objects, which is the limit")
    return tuple(map(str, tokens))


def objects_of(
    ids: tuple[str, ...], kinds: Ints, poses: Floats, sizes_m: Floats, velocities_mps: Floats
) -> Objects:
    """Checked boxes, from poses (A, 3) and velocities (A, 2) in any one frame."""
    vx, vy = np.where(kinds <= ObjectKind.BICYCLE, velocities_mps.T, 0.0)
    if not (np.abs(np.column_stack([poses, sizes_m, vx, vy])) < MAX_MAGNITUDE).all():
        raise ValueError("a box or its velocity is not a finite number")
    forward = vx * np.cos(poses[:, HEADING]) + vy * np.sin(poses[:, HEADING]) > 0
    return Objects(ids, kinds, poses, sizes_m, np.where(forward, 1.0, -1.0) * np.hypot(vx, vy))


@contextmanager
def malformed(place: str, layout: str = "OpenScene's layout") -> Iterator[None]:
    """Turn what goes wrong in a block that reads a file's content into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, ValueError, TypeError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise InputError(f"{place} does not follow {layout}: {cause}.") from None


@lru_cache(maxsize=1)
def _read_frames(path: Path, digest: str) -> list[dict[str, Any]]:
    frames = read_pickle(path, "a NAVSIM log")
    if not isinstance(frames, list) or not all(isinstance(frame, dict) for frame in frames):
        raise InputError(f"{path} is not a NAVSIM log, which is a list of frames.")
    if len(frames) > MAX_FRAMES:
        raise InputError(f"{path} is over the limit of {MAX_FRAMES:,} frames. Split it.")
    return frames


def _column(rows: list[Any], key: str, *shape: int, dtype: type = float) -> NDArray[Any]:
    return np.array([row[key] for row in rows], dtype=dtype).reshape(len(rows), *shape)


def _ego_states(frames: list[dict[str, Any]]) -> Floats:
    states = np.zeros((len(frames), STATE_SIZE))
    states[:, :HEADING] = _column(frames, "ego2global_translation", 3)[:, :HEADING]
    states[:, HEADING] = _yaw(_column(frames, "ego2global_rotation", 4))
    states[:, VX : AY + 1] = _column(frames, "ego_dynamic_state", 4).astype(np.float32)
    return states


def index_of(frames: list[dict[str, Any]], states: Floats) -> LogIndex:
    """From F frames as logs hold them, and their ego states (F, 11)."""
    locations = {frame["map_location"] for frame in frames} - {""}
    for name in locations | {frame["token"] for frame in frames}:
        if not re.fullmatch(NAME_PATTERN, name):
            raise ValueError(f"{name[:80]!r} is no valid token or map name")
    cameras = [
        frame.get("cams", {}).get(key, _NO_CAMERA)
        for frame in frames
        for key in CAMERA_KEYS.values()
    ]
    calibrations = np.concatenate(
        [
            _column(cameras, "cam_intrinsic", 3, 3),
            _column(cameras, "sensor2lidar_rotation", 3, 3),
            _column(cameras, "sensor2lidar_translation", 3, 1),
        ],
        axis=-1,
    ).reshape(len(frames), len(CAMERA_KEYS), 3, 7)
    changes = np.ones(len(frames), dtype=bool)
    changes[1:] = (calibrations[1:] != calibrations[:-1]).any(axis=(1, 2, 3))
    image_paths = [camera["data_path"].encode() for camera in cameras]
    if max(map(len, image_paths), default=0) > _MAX_PATH_BYTES:
        raise ValueError(f"an image's path is over the limit of {_MAX_PATH_BYTES:,} bytes")
    one_hot = _column(frames, "driving_command", len(COMMANDS))
    if (np.sort(one_hot) != np.eye(len(COMMANDS))[-1]).any():
        raise ValueError("a driving_command is not one-hot")
    return LogIndex(
        tokens=_column(frames, "token", dtype=str),
        locations=_column(frames, "map_location", dtype=bytes),
        timestamps_us=_column(frames, "timestamp", dtype=np.int64),
        has_route=np.array([len(frame["roadblock_ids"]) > 0 for frame in frames]),
        ego_states=states,
        commands=np.array(COMMANDS)[one_hot.argmax(axis=1)],
        image_paths=np.array(image_paths, dtype=bytes).reshape(len(frames), len(CAMERA_KEYS)),
        rig_indices=np.cumsum(changes) - 1,
        rigs=calibrations[changes],
    )


def _yaw(quaternions: Floats) -> Floats:
    """As pyquaternion, and so NAVSIM, has it: the usual formula adds x y."""
    with np.errstate(invalid="ignore"):
        w, x, y, z = (quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)).T
    return np.asarray(np.arctan2(2 * (w * z - x * y), 1 - 2 * (y**2 + z**2)))
