"""The synthetic scenes of the second stage. Each file is read as a short log of its own."""

from __future__ import annotations

import gc
import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ipad_sim.core.errors import InputError
from ipad_sim.core.scene import AY, STATE_SIZE
from ipad_sim.core.surroundings import ObjectKind
from ipad_sim.datasets.caches import file_signature, key_of
from ipad_sim.datasets.navsim.logs import (
    NAME_PATTERN,
    Annotations,
    Log,
    LogIndex,
    Moment,
    annotations_of,
    index_of,
    malformed,
    objects_of,
    track_ids,
    with_progress,
)
from ipad_sim.datasets.navsim.pickled_types import TRACKED_OBJECT_TYPES
from ipad_sim.io.files import cache_folder, file_hash, write_text
from ipad_sim.io.pickles import Record, read_pickle

SCENES_FOLDER = "synthetic_scene_pickles"
TOKEN_LENGTH = 17
"""By this NAVSIM tells a synthetic scene from a logged one, whose token has 16 characters."""

_MAX_BYTES = 64 << 20
_CATALOGUE_VERSION = 1
_LAYOUT = "the layout of NAVSIM's synthetic scenes"
_RED = 2
_KINDS = {kind.value: kind for kind in ObjectKind}
_MAP_TYPES = "nuplan.common.maps.maps_datatypes"
_RECORDS = TRACKED_OBJECT_TYPES | frozenset(
    {
        f"{_MAP_TYPES}.TrafficLightStatusData",
        f"{_MAP_TYPES}.TrafficLightStatuses",
        f"{_MAP_TYPES}.TrafficLightStatusType",
        "pathlib.PosixPath",
        "shapely.io.from_wkb",
    }
)


@dataclass(frozen=True)
class SyntheticLog(Log):
    """A synthetic scene's file. Its index ends at the present; its annotations go on beyond."""

    log_name: str

    @property
    def name(self) -> str:
        return self.log_name

    @property
    def images_folder(self) -> Path:
        return self.path.parents[1] / "sensor_blobs"

    def frames(self) -> LogIndex:
        return _read(self.path, self.digest).frames

    def annotations(self, frame: int) -> Annotations:
        known = _read(self.path, self.digest)
        if frame >= len(known.annotations):
            raise InputError(known.problem)
        return known.annotations[frame]

    def lidar_name(self, frame: int) -> str:
        return _read(self.path, self.digest).lidar_names[frame]


class _Content(NamedTuple):
    """A file as arrays. `problem` says why the annotations end where they do."""

    frames: LogIndex
    lidar_names: list[str]
    annotations: list[Annotations]
    problem: str


class _Entry(NamedTuple):
    """What choosing scenes needs to know of a file. Its name does not tell its token."""

    signature: str
    digest: str
    token: str
    log_name: str
    location: str
    present: int


def synthetic_moments(folder: Path) -> tuple[dict[str, Moment], list[str]]:
    """By token, the scenes in a `SCENES_FOLDER`; and why each of its other files is not one."""
    catalogue = cache_folder("navsim-logs") / f"{key_of(str(folder), _CATALOGUE_VERSION)}.json"
    known: dict[str, _Entry] = {}
    with suppress(OSError, ValueError, TypeError, AttributeError):  # It is then made again.
        known = {name: _Entry(*row) for name, row in json.loads(catalogue.read_bytes()).items()}
    entries, problems = {}, []
    for path in with_progress(sorted(folder.glob("[!.]*.pkl")), "Indexing synthetic scenes"):
        try:
            entry, signature = known.get(path.name), file_signature(path)
            is_known = entry is not None and entry.signature == signature
            entries[path.name] = entry if entry and is_known else _entry(path, signature)
        except InputError as error:
            problems.append(str(error))
    if entries != known:
        write_text(catalogue, json.dumps(entries))

    moments: dict[str, Moment] = {}
    for name, entry in entries.items():
        log = SyntheticLog(folder / name, entry.digest, entry.log_name)
        first = moments.setdefault(
            entry.token, Moment(entry.token, log, entry.present, entry.location)
        )
        if first.log.digest != log.digest:
            raise InputError(f"{first.log.path} and {log.path} are both {entry.token}. Remove one.")
    return moments, problems


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Looking for garbage among a file's thousands of objects takes longer than loading them."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def _load(path: Path) -> Any:
    return read_pickle(path, "a synthetic scene of NAVSIM", records=_RECORDS, max_bytes=_MAX_BYTES)


@_without_collecting()
def _entry(path: Path, signature: str) -> _Entry:
    content = _load(path)
    with malformed(str(path), _LAYOUT):
        about = content["scene_metadata"]
        names = [str(about[key]) for key in ("initial_token", "log_name", "map_name")]
        for name in names:
            if not re.fullmatch(NAME_PATTERN, name):
                raise ValueError(f"{name[:80]!r} is no valid token, log or map name")
        token, log_name, location = names
        present = int(about["num_history_frames"]) - 1
        if not 0 <= present < len(content["frames"]):
            raise ValueError("it has fewer frames than num_history_frames")
        return _Entry(signature, file_hash(path), token, log_name, location, present)


@lru_cache(maxsize=2)
@_without_collecting()
def _read(path: Path, digest: str) -> _Content:
    content = _load(path)
    with malformed(str(path), _LAYOUT):
        about = content["scene_metadata"]
        frames = content["frames"][: about["num_history_frames"]]
        states = np.zeros((len(frames), STATE_SIZE))
        for state, status in zip(states, (frame["ego_status"] for frame in frames)):
            parts = [status[key] for key in ("ego_pose", "ego_velocity", "ego_acceleration")]
            state[: AY + 1] = np.concatenate(parts)
        index = index_of([_as_logged(frame, about["map_name"]) for frame in frames], states)
        lidar_names = [_path_text(frame.get("lidar_path")) for frame in frames]
    annotations, problem = [], f"{path}: its objects end before 4 s after the present."
    try:  # A submission needs no annotations, so bad ones are refused only when asked for.
        with malformed(str(path), _LAYOUT):
            for each in _annotations(content):
                annotations.append(each)
    except InputError as error:
        problem = str(error)
    return _Content(index, lidar_names, annotations, problem)


def _annotations(content: dict[str, Any]) -> Iterator[Annotations]:
    for frame in content["frames"]:
        seen = frame["annotations"]
        logged = {f"gt_{key}": seen[key] for key in ("boxes", "names", "velocity_3d")}
        pose = np.array(frame["ego_status"]["ego_pose"], dtype=float)
        yield annotations_of({**frame, "anns": {**seen, **logged}}, pose)
    lights = content["extended_traffic_light_data"] or ()
    for count, tracks in enumerate(content["extended_detections_tracks"] or ()):
        statuses = lights[count].traffic_lights if count < len(lights) else []
        yield _extended(tracks.tracked_objects.tracked_objects, statuses)


def _extended(seen: list[Record], lights: list[Record]) -> Annotations:
    """After the last frame, objects and lights are nuPlan's own, in the map's frame."""
    ids = track_ids([each._metadata.track_token for each in seen])
    kinds = [_KINDS[each._tracked_object_type.args[0]] for each in seen]
    rows = np.array(list(map(_pose_size_velocity, seen, kinds)), float).reshape(-1, 8)
    poses, sizes_m, velocities = rows[:, :3], rows[:, 3:6], rows[:, 6:]
    objects = objects_of(ids, np.array(kinds, int), poses, sizes_m, velocities)
    red = {int(light.lane_connector_id) for light in lights if light.status.args[0] == _RED}
    return Annotations(objects, sizes_m[:, -1] / 2, [], red)


def _pose_size_velocity(seen: Record, kind: int) -> tuple[float, ...]:
    box, centre = seen._box, seen._box._center
    velocity = (seen._velocity._x, seen._velocity._y) if kind <= ObjectKind.BICYCLE else (0, 0)
    return (centre.x, centre.y, centre.heading, box._length, box._width, box._height, *velocity)


def _as_logged(frame: dict[str, Any], location: str) -> dict[str, Any]:
    """A frame under the keys that a log gives it."""
    cameras = {
        name.upper(): {**camera, "data_path": _path_text(camera["data_path"])}
        for name, camera in frame["camera_dict"].items()
        if camera
    }
    command = frame["ego_status"]["driving_command"]
    return {**frame, "map_location": location, "driving_command": command, "cams": cameras}


def _path_text(path: str | Record | None) -> str:
    return posixpath.join(*path.args) if isinstance(path, Record) else path or ""
