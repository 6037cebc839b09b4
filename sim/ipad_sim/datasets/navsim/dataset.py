"""A NAVSIM data root: its scenes by split, each prepared once."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ipad_sim.core.errors import InputError
from ipad_sim.core.scene import MAX_MAGNITUDE, Scene
from ipad_sim.datasets.caches import content_digest, key_of
from ipad_sim.datasets.navsim.logs import Log, LogIndex, Moment, with_progress
from ipad_sim.datasets.navsim.map_versions import check_map_version
from ipad_sim.datasets.navsim.maps import map_path, read_map
from ipad_sim.datasets.navsim.prepare import (
    FUTURE_FRAMES,
    PAST_FRAMES,
    PREPARATION_VERSION,
    prepare_scene,
)
from ipad_sim.datasets.navsim.splits import SceneFilter, Split
from ipad_sim.io.files import cache_folder
from ipad_sim.replay.lane_map import LaneMap
from ipad_sim.replay.rules import Rules, rules_named
from ipad_sim.replay.storage import load_scene, save_scene

LOGS_FOLDER = "navsim_logs"
_NAMES_SHOWN = 5
_LAYOUT = (
    f"Logs belong in {LOGS_FOLDER}/<data split>. NAVSIM's download scripts leave them elsewhere: "
    f"move test_navsim_logs/test to {LOGS_FOLDER}/test, and so on."
)


@dataclass(frozen=True)
class Selection:
    """What a split asks for.

    Attributes:
        moments: The scenes that were found, log by log.
        missing: The tokens that were not.
        cause: Why they may be missing, in a sentence.
    """

    moments: list[Moment]
    missing: list[str]
    cause: str

    def __add__(self, other: Selection) -> Selection:
        cause = " ".join(each.cause for each in (self, other) if each.missing)
        return Selection(self.moments + other.moments, self.missing + other.missing, cause)

    @property
    def tokens(self) -> list[str]:
        """Of all that is asked for, found or not."""
        return [moment.token for moment in self.moments] + self.missing

    @property
    def shortfall(self) -> str:
        """Says what was expected, found and missing."""
        found, missing = len(self.moments), len(self.missing)
        return (
            f"Expected {found + missing:,} scenes, found {found:,}, missing {missing:,} "
            f"({_some(self.missing)}). {self.cause}"
        )


@dataclass(frozen=True)
class Dataset:
    """The folder that holds `navsim_logs` and `sensor_blobs`, and the folder of nuPlan's maps."""

    root: Path
    maps_root: Path

    @classmethod
    def at(cls, root: Path | None) -> Dataset:
        """The data set at `root`, or else at `OPENSCENE_DATA_ROOT`."""
        if (root := data_root(root)) is None:
            raise InputError("Name the NAVSIM data with --data, or set OPENSCENE_DATA_ROOT.")
        if not (root / LOGS_FOLDER).is_dir():
            raise InputError(
                f"{root} is no NAVSIM data root: it has no {LOGS_FOLDER} folder. {_LAYOUT}"
            )
        return cls(root, maps_root(root))

    def select(self, split: Split) -> Selection:
        """Find a split's scenes, indexing each log the first time that it is seen."""
        scene_filter = split.filter
        paths, absent = self._log_paths(split)
        place = f"{split.path} in {self.root / LOGS_FOLDER / (split.data_split or '')}"
        problems: list[str] = []
        wanted = None if scene_filter.tokens is None else set(scene_filter.tokens)
        moments: dict[str, Moment] = {}
        for moment in _moments(_indexed(paths, problems), scene_filter):
            if wanted is None or moment.token in wanted:
                moments[moment.token] = moment
            if len(moments) == scene_filter.max_scenes:
                # These are the first scenes only if no earlier log was passed over.
                absent, wanted = [name for name in absent if name < moment.log.path.stem], None
                break

        if absent:
            problems.insert(0, f"Logs that are not there: {_some(absent)}.")
        cause = " ".join(problems[:_NAMES_SHOWN]) or (
            "No log of the filter has a scene with enough frames and a route at these tokens."
        )
        missing = sorted((wanted or set()) - moments.keys())
        if scene_filter.max_scenes:
            missing = missing[: scene_filter.max_scenes - len(moments)]
        selection = Selection(list(moments.values()), missing, cause)
        if not moments:
            detail = selection.shortfall if missing else " ".join(problems[:_NAMES_SHOWN])
            sentences = f"No scene matches {place}.", detail, "" if paths else _LAYOUT
            raise InputError(" ".join(filter(None, sentences)))
        if problems and wanted is None:
            raise InputError(f"Not all scenes of {place} can be listed. {cause}")
        return selection

    def check(self, split: Split, selection: Selection, rules: Rules) -> None:
        """Refuse a split whose scenes are too short for the rules, or whose maps are not there."""
        prepared_as = rules_named(rules.prepared_as)
        for key, needed in (
            ("num_history_frames", PAST_FRAMES[prepared_as] + 1),
            ("num_future_frames", FUTURE_FRAMES[prepared_as]),
        ):
            if (given := getattr(split.filter, key)) < needed:
                raise InputError(
                    f"{split.path}: {key} is {given}, but {rules.name.upper()} needs {needed}."
                )
        self.map_digests(selection)

    def map_digests(self, selection: Selection) -> dict[str, str]:
        """By location, the hash of each map that the scenes need."""
        locations = sorted({moment.location for moment in selection.moments})
        paths = {name: map_path(self.maps_root, name) for name in locations}
        for path in paths.values():
            check_map_version(path)
        return {name: content_digest(path) for name, path in paths.items()}

    def lane_map(self, moment: Moment) -> LaneMap:
        path = map_path(self.maps_root, moment.location)
        return read_map(path, content_digest(path))

    def prepared_path(self, moment: Moment, rules: Rules) -> Path:
        """Where a prepared scene is cached. Any change to its log or map changes this."""
        map_digest = content_digest(map_path(self.maps_root, moment.location))
        key = key_of(moment.log.digest, map_digest, rules.version, PREPARATION_VERSION)
        return cache_folder("navsim-scenes") / key / f"{moment.frame}.scene"

    def scene(self, moment: Moment, rules: Rules) -> Scene:
        """The scene from the cache, where it is put the first time."""
        rules = rules_named(rules.prepared_as)
        path = self.prepared_path(moment, rules)
        with suppress(InputError, OSError):
            return load_scene(path)
        index = moment.log.frames()
        frames = range(moment.frame, moment.frame + FUTURE_FRAMES[rules] + 1)
        if moment.frame < PAST_FRAMES[rules]:
            raise InputError(f"{moment.log.path} has too few frames before scene {moment.token}.")
        logged_stop = min(frames.stop, len(index.tokens))  # A synthetic ego has no future.
        check_ego(moment, range(frames.start - PAST_FRAMES[rules], logged_stop))
        annotations = [moment.log.annotations(frame) for frame in frames]
        scene = prepare_scene(index, moment.frame, annotations, self.lane_map(moment), rules)
        save_scene(scene, path)
        return scene

    def _log_paths(self, split: Split) -> tuple[list[Path], list[str]]:
        """The split's log files in order of name, and the names of those that are absent."""
        logs, names = self.root / LOGS_FOLDER, split.filter.log_names
        found = sorted(logs.glob(f"{split.data_split or '*'}/[!.]*.pkl"), reverse=True)
        folders = sorted({path.parent.name for path in found})
        if len(folders) > 1 and names is None and split.filter.tokens is None:
            raise InputError(
                f"{split.path} does not say which folder of {logs} it is for. "
                f"Add a line `data_split:` with one of {', '.join(folders)}."
            )
        by_name = {path.stem: path for path in found}
        wanted = sorted(by_name if names is None else set(names))
        return (
            [by_name[name] for name in wanted if name in by_name],
            [name for name in wanted if name not in by_name],
        )


def data_root(given: Path | None) -> Path | None:
    """The folder that is given, or else `OPENSCENE_DATA_ROOT` if that is set."""
    root = given or os.environ.get("OPENSCENE_DATA_ROOT")
    return Path(root).expanduser().absolute() if root else None


def maps_root(root: Path) -> Path:
    """`NUPLAN_MAPS_ROOT`, or else `maps` in a data root."""
    return Path(os.environ.get("NUPLAN_MAPS_ROOT") or root / "maps").expanduser().absolute()


def check_ego(moment: Moment, frames: range) -> None:
    """Refuse frames in which the ego's pose or motion is not a number, or time does not advance."""
    index = moment.log.frames()
    for frame in frames:
        if not (np.abs(index.ego_states[frame]) < MAX_MAGNITUDE).all():
            cause = "the ego's pose or motion is not a finite number"
        elif frame > frames.start and index.timestamps_us[frame] <= index.timestamps_us[frame - 1]:
            cause = "the timestamp is not after the previous frame's"
        else:
            continue
        raise InputError(f"{moment.log.path}, frame {index.tokens[frame]}: {cause}.")


def _indexed(paths: list[Path], problems: list[str]) -> Iterator[tuple[Log, LogIndex]]:
    """Each readable log. Why the others are not is added to `problems`."""
    for path in with_progress(paths, "Indexing logs"):
        try:
            log = Log(path, content_digest(path))
            yield log, log.frames()
        except InputError as error:
            problems.append(str(error))


def _moments(logs: Iterator[tuple[Log, LogIndex]], scene_filter: SceneFilter) -> Iterator[Moment]:
    """Each scene that has the frames and the route that the filter asks for."""
    for log, index in logs:
        for frame in scene_filter.present_frames(len(index.tokens)):
            if index.has_route[frame] or not scene_filter.has_route:
                yield Moment(str(index.tokens[frame]), log, frame, index.locations[frame].decode())


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
