"""Bench2Drive's clips as training data. Images are read where they lie."""

from __future__ import annotations

import shutil
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import to_local
from ipad_sim.core.planning import Command, Observation
from ipad_sim.core.scene import STATE_SIZE, Area, Polygons, RoadMap, Scene, Tracks
from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.datasets.bench2drive_clips import FRAME_PERIOD_S, Clip
from ipad_sim.datasets.caches import key_of
from ipad_sim.datasets.samples import POSE_PERIOD_S, Sample, SampleSource, frames_ago, images_digest
from ipad_sim.io.jpeg import check_jpeg, decode_jpeg
from ipad_sim.io.json_files import read_json
from ipad_sim.replay.rules import BENCH2DRIVE

SPLIT_FILE = "bench2drive_base_train_val_split.json"
JPEG_QUALITY = 20

_FUTURE = np.arange(BENCH2DRIVE.steps + 1) * round(POSE_PERIOD_S / FRAME_PERIOD_S)
"""Frames from the present to each step."""
_HELD_OUT_SHARE = 0.05
_CACHE_BYTES_A_FRAME = 3000
"""For a clip with a hundred objects."""


class _Split(BaseModel):
    val: list[str]


def clip_folders(root: Path) -> list[Path]:
    """The clips at a root: itself, the folders in it, or those one level further down."""
    patterns = ("anno", "[!.]*/anno", "[!.]*/[!.]*/anno")
    return sorted(anno.parent for pattern in patterns for anno in root.glob(pattern))


class Bench2DriveSource(SampleSource):
    """Every frame that has three seconds of annotations after it.

    Args:
        root: Holds the clips.
        towns: The folder of their OpenDRIVE files, if they are not installed.
        split: A JSON file whose `val` lists the clips to validate on. By default it is
            Bench2DriveZoo's, if that is at hand and names some. Otherwise a twentieth of the clips
            are held out.
    """

    image_source = ImageSource.CARLA
    jpeg_quality = JPEG_QUALITY
    _back: Sequence[int] = ()

    def __init__(self, root: Path, towns: Path | None = None, split: Path | None = None) -> None:
        root = root.resolve()
        self._clips = [Clip.at(folder, towns) for folder in clip_folders(root)]
        self._places = np.array(
            [
                (number, frame)
                for number, clip in enumerate(self._clips)
                for frame in np.array(clip.frames)[
                    np.isin(np.add.outer(clip.frames, _FUTURE), clip.frames).all(1)
                ]
            ]
        )
        if not len(self._places):
            raise InputError(f"{root} holds no clip with three seconds of annotations.")
        self._rigs = [clip.cameras() for clip in self._clips]
        self.cameras = self._rigs[0]
        names = np.array([clip.folder.name for clip in self._clips])
        usable = set(names[np.unique(self._places[:, 0])].tolist())
        validates = np.isin(names, list(_validation_clips(root, split, usable)))[self._places[:, 0]]
        self.training, self.validation = np.flatnonzero(~validates), np.flatnonzero(validates)

        unprepared = [clip for clip in self._clips if not clip.cache_path.exists()]
        self.cache_bytes = _CACHE_BYTES_A_FRAME * sum(len(clip.frames) for clip in unprepared)
        cache = self._clips[0].cache_path.parent
        if self.cache_bytes > shutil.disk_usage(cache).free:
            raise InputError(
                f"Preparing the clips needs about {self.cache_bytes / 1e9:.1f} GB, which {cache} "
                "does not have. Set IPAD_CACHE to a folder on a larger disk."
            )

    def use_history(self, history_s: Sequence[float]) -> None:
        """Samples whose earlier frames fall in a gap of their clip are left out."""
        self._back = frames_ago(history_s, FRAME_PERIOD_S, "Bench2Drive's clips")
        if not history_s:
            return
        frames = [set(clip.frames) for clip in self._clips]
        whole = [
            frames[number].issuperset(self._earlier(self._clips[number], frame))
            for number, frame in self._places
        ]
        kept = np.flatnonzero(whole)
        self.training = np.intersect1d(self.training, kept)
        self.validation = np.intersect1d(self.validation, kept)

    def _earlier(self, clip: Clip, frame: int) -> list[int]:
        """As in closed loop, the first frame stands in for those before it."""
        return [max(frame - back, clip.frames[0]) for back in self._back]

    def digest(self, cameras: Sequence[str]) -> str:
        paths = (
            self._clips[number].image_path(frame, camera)
            for number, frame in self._places
            for camera in cameras
        )
        return key_of(images_digest(paths), *(clip.key for clip in self._clips))

    def prepare(self, indices: Sequence[int], cameras: Sequence[str]) -> None:
        places = self._places[list(indices)]
        for number in np.unique(places[:, 0]):
            self._clips[number].arrays()
        for number, frame in places:
            clip = self._clips[number]
            for at, camera in product({frame, *self._earlier(clip, frame)}, cameras):
                check_jpeg(clip.image_path(at, camera))

    def sample(self, index: int, cameras: Sequence[str]) -> Sample:
        number, frame = self._places[index]
        clip: Clip = self._clips[number]
        name, arrays = f"{clip.folder.name}/{frame:05d}", clip.arrays()
        rows = np.searchsorted(clip.frames, frame + _FUTURE)
        pose = arrays.ego_poses[rows[0]]

        def observe(at: int) -> Observation:
            row = np.searchsorted(clip.frames, at)
            paths = {camera: clip.image_path(at, camera) for camera in cameras}
            return Observation(
                np.array([arrays.speeds_mps[row], 0.0]),
                arrays.accelerations_mps2[row],
                Command(arrays.commands[row]),
                to_local(arrays.targets_m[row], arrays.ego_poses[row]),
                {name: decode_jpeg(path.read_bytes(), str(path)) for name, path in paths.items()},
                {camera.name: camera for camera in self._rigs[number] if camera.name in cameras},
                self.image_source,
                time_s=FRAME_PERIOD_S * int(at - frame),
                pose=to_local(arrays.ego_poses[row], pose),
            )

        history = tuple(map(observe, self._earlier(clip, frame)))
        observation = replace(observe(frame), history=history)

        on_route = np.isin(arrays.lane_roads, arrays.ego_roads[rows[1:]])
        road_map = RoadMap(
            Polygons(arrays.lane_vertices, arrays.lane_ring_starts, arrays.lane_polygon_starts),
            int(Area.DRIVABLE | Area.LANE) + int(Area.ROUTE) * on_route,
        )
        track_poses = arrays.track_poses[:, rows]
        present = ~np.isnan(track_poses).all((1, 2))
        first_moves_m = np.hypot(*(track_poses[present, 1] - track_poses[present, 0])[:, :2].T)
        tracks = Tracks(
            track_poses[present],
            arrays.track_sizes_m[present],
            arrays.track_is_agent[present],
            np.nan_to_num(first_moves_m) / POSE_PERIOD_S,
        )
        state = np.concatenate([pose, observation.velocity_mps, observation.acceleration_mps2])
        expert_poses = to_local(arrays.ego_poses[rows[1:]], pose)
        scene = Scene(
            road_map,
            LINCOLN_MKZ,
            np.pad(state, (0, STATE_SIZE - len(state))),
            tracks,
            POSE_PERIOD_S,
            expert_poses=expert_poses,
            prepared_for=BENCH2DRIVE.name,
            token=name,
        )
        return Sample(name, observation, expert_poses, scene)


def _validation_clips(root: Path, split: Path | None, names: set[str]) -> set[str]:
    # Bench2DriveZoo keeps clips in data/bench2drive/v1, and the split in data/splits.
    usual = [root, *(parent / "splits" for parent in list(root.parents)[:2])]
    found = split or next((f / SPLIT_FILE for f in usual if (f / SPLIT_FILE).is_file()), None)
    advice = f"For Bench2Drive's own split, give --split with Bench2DriveZoo's {SPLIT_FILE}."
    if found:
        listed = _listed_clips(found)
        if present := listed & names:
            if present != listed:
                warnings.warn(
                    f"Validating on only {len(present)} of the {len(listed)} clips that {found} "
                    f"lists. {root} lacks the others, such as {min(listed - names)}.",
                    stacklevel=1,
                )
            return present
        advice = f"{found} names none of the clips in {root}."
    if split:
        raise InputError(f"{advice} List some under `val`, or leave --split out.")
    shuffled = sorted(names, key=lambda name: (zlib.crc32(name.encode()), name))
    held_out = set(shuffled[1:][: max(round(len(names) * _HELD_OUT_SHARE), 1)])
    if found and not held_out:
        raise InputError(f"{advice} Add a second clip, so that one can be held out.")
    warnings.warn(
        f"Validating on {len(held_out)} of the {len(names)} clips. {advice}", stacklevel=1
    )
    return held_out


def _listed_clips(split: Path) -> set[str]:
    try:
        listed = _Split.model_validate(read_json(split)).val
    except ValidationError:
        raise InputError(f"{split} has no `val` that lists clips, as {SPLIT_FILE} has.") from None
    return {Path(entry).name for entry in listed}
