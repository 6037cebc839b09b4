"""The synthetic scenes of the second stage. Each file is read as a short log of its own."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from ipad_sim.core.errors import InputError
from ipad_sim.core.scene import AY, STATE_SIZE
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
from ipad_sim.io.files import cache_folder, file_hash, write_text
from ipad_sim.io.pickles import Record, read_pickle
from ipad_sim.replay.pdm_closed.forecast import ObjectKind

SCENES_FOLDER = "synthetic_scene_pickles"
TOKEN_LENGTH = 17
"""By this NAVSIM tells a synthetic scene from a logged one, whose token has 16 characters."""

_MAX_BYTES = 64 << 20
_CATALOGUE_VERSION = 1
_LAYOUT = "the layout of NAVSIM's synthetic scenes"
_RED = 2
_ACTORS = "nuplan.common.actor_state"
_MAP_TYPES = "nuplan.common.maps.maps_datatypes"
_RECORDS = frozenset(
    {
        f"{_ACTORS}.agent.Agent",
        f"{_ACTORS}.oriented_box.OrientedBox",
        f"{_ACTORS}.scene_object.SceneObjectMetadata",
        f"{_ACTORS}.state_representation.Point2D",
        f"{_ACTORS}.state_representation.StateSE2",
        f"{_ACTORS}.state_representation.StateVector2D",
        f"{_ACTORS}.state_representation.TimePoint",
        f"{_ACTORS}.static_object.StaticObject",
        f"{_ACTORS}.tracked_objects.TrackedObjects",
        f"{_ACTORS}.tracked_objects_types.TrackedObjectType",
        f"{_MAP_TYPES}.TrafficLightStatusData",
        f"{_MAP_TYPES}.TrafficLightStatuses",
        f"{_MAP_TYPES}.TrafficLightStatusType",
        "nuplan.planning.simulation.observation.observation_type.DetectionsTracks",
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
        return _read(self.path, self.digest).index

    def annotations(self, frame: int) -> Annotations:
        return _read(self.path, self.digest).annotations(frame)

    def lidar_name(self, frame: int) -> str:
        return _path_text(_read(self.path, self.digest).content["frames"][frame]["lidar_path"])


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


def _entry(path: Path, signature: str) -> _Entry:
    content = _File(path).content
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


class _File:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.content = read_pickle(
            path, "a synthetic scene of NAVSIM", records=_RECORDS, max_bytes=_MAX_BYTES
        )

    @cached_property
    def index(self) -> LogIndex:
        with malformed(str(self._path), _LAYOUT):
            about = self.content["scene_metadata"]
            frames = self.content["frames"][: about["num_history_frames"]]
            states = np.zeros((len(frames), STATE_SIZE))
            for state, status in zip(states, (frame["ego_status"] for frame in frames)):
                parts = [status[key] for key in ("ego_pose", "ego_velocity", "ego_acceleration")]
                state[: AY + 1] = np.concatenate(parts)
            return index_of([_as_logged(frame, about["map_name"]) for frame in frames], states)

    def annotations(self, frame: int) -> Annotations:
        with malformed(str(self._path), _LAYOUT):
            frames = self.content["frames"]
            if frame >= len(frames):
                return self._extended(frame - len(frames))
            stored, seen = frames[frame], frames[frame]["annotations"]
            logged = {f"gt_{key}": seen[key] for key in ("boxes", "names", "velocity_3d")}
            pose = np.array(stored["ego_status"]["ego_pose"], dtype=float)
            return annotations_of({**stored, "anns": {**seen, **logged}}, pose)

    def _extended(self, count: int) -> Annotations:
        """After the last frame, objects are nuPlan's own, in the map's frame."""
        tracks = self.content["extended_detections_tracks"] or ()
        if count >= len(tracks):
            raise ValueError("its objects end before 4 s after the present")
        seen = tracks[count].tracked_objects.tracked_objects
        kinds = np.array([ObjectKind(each._tracked_object_type.args[0]) for each in seen], int)
        rows = [_pose_size_velocity(each, kind) for each, kind in zip(seen, kinds.tolist())]
        poses, sizes_m, velocities = np.split(np.array(rows, float).reshape(-1, 8), [3, 6], axis=1)
        ids = track_ids([each._metadata.track_token for each in seen])
        lights = (self.content["extended_traffic_light_data"] or ())[count : count + 1]
        red = {
            int(light.lane_connector_id)
            for frame in lights
            for light in frame.traffic_lights
            if light.status.args[0] == _RED
        }
        objects = objects_of(ids, kinds, poses, sizes_m, velocities)
        return Annotations(objects, sizes_m[:, -1] / 2, [], red)


@lru_cache(maxsize=2)
def _read(path: Path, digest: str) -> _File:
    return _File(path)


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
    return str(PurePosixPath(*path.args)) if isinstance(path, Record) else path or ""
