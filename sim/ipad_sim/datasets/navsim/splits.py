"""NAVSIM's split and scene-filter files: which scenes a name such as `navtest` stands for."""

from __future__ import annotations

import importlib.util
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, model_validator

from ipad_sim.core.errors import InputError
from ipad_sim.datasets.navsim.logs import NAME_PATTERN
from ipad_sim.io.yaml_files import Document, read_yaml, suggest

_CONFIG_IN_PACKAGE = Path("planning/script/config/common/train_test_split")
_LOG_SPLIT_IN_CONFIG = "training/default_train_val_test_log_split.yaml"
_UNUSED_KEYS = ("all_mapping", "non_reactive_synthetic_initial_tokens", "two_stage_mapping")
"""NAVSIM's files have these, and its scoring scripts do not read them."""

Name = Annotated[str, Field(pattern=NAME_PATTERN)]


class Group(NamedTuple):
    """Two first-stage scenes 0.5 s apart, and pairs of synthetic scenes that start 4 s later."""

    now: Name
    previous: Name
    pairs: Annotated[tuple[tuple[Name, Name], ...], Field(min_length=1)]

    @property
    def followers(self) -> list[str]:
        return [token for pair in self.pairs for token in pair]

    @property
    def tokens(self) -> list[str]:
        return [self.now, self.previous, *self.followers]


class SceneFilter(Document):
    """NAVSIM's `SceneFilter`, with its defaults."""

    target: str | None = Field(None, alias="_target_")
    convert: str | None = Field(None, alias="_convert_")
    num_history_frames: int = Field(4, ge=1)
    """The present counts as one."""
    num_future_frames: int = Field(10, ge=0)
    frame_interval: int | None = Field(None, ge=1)
    """Frames between the starts of scenes. By default scenes do not overlap."""
    has_route: bool = True
    max_scenes: int | None = Field(None, ge=1)
    log_names: tuple[Name, ...] | None = None
    tokens: tuple[Name, ...] | None = None
    include_synthetic_scenes: bool = False
    synthetic_scene_tokens: tuple[Name, ...] | None = None
    reactive_synthetic_initial_tokens: tuple[Name, ...] | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_unused_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {key: value for key, value in values.items() if key not in _UNUSED_KEYS}

    def present_frames(self, frame_count: int) -> range:
        """The present frame of each scene that fits into a log of this length."""
        stride = self.frame_interval or self.num_history_frames + self.num_future_frames
        return range(self.num_history_frames - 1, frame_count - self.num_future_frames, stride)


class _SplitFile(SceneFilter):
    """A scene filter, or a split, which names a filter in Hydra's `defaults` or holds one."""

    defaults: tuple[dict[str, Name] | str, ...] = ()
    data_split: Name | None = None
    scene_filter: SceneFilter | None = None
    reactive_all_mapping: tuple[Group, ...] | None = None

    @model_validator(mode="after")
    def _refuse_what_would_be_ignored(self) -> _SplitFile:
        for default in self.defaults:
            if default != "_self_" and list(default) != ["scene_filter"]:
                raise ValueError(f"defaults may only name a `scene_filter: NAME`, not {default}.")
        stray = sorted(self.model_fields_set & SceneFilter.model_fields.keys())
        if stray and (self.defaults or self.scene_filter):
            raise ValueError(f"move {', '.join(stray)} under `scene_filter:`, to take effect.")
        grouped = Counter(
            token for group in self.reactive_all_mapping or () for token in group.tokens
        )
        if repeated := [token for token, count in grouped.items() if count > 1]:
            raise ValueError(f"reactive_all_mapping names {repeated[0]} more than once.")
        return self


class _LogSplit(Document):
    train_logs: tuple[str, ...]
    val_logs: tuple[str, ...]
    test_logs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Split:
    """Which scenes a name or a file stands for.

    Attributes:
        name: That of the split's file, without its suffix.
        path: The file that holds the filter.
        data_split: Its folder under `navsim_logs`, if it names one.
        groups: Of a two-stage split.
    """

    name: str
    path: Path
    filter: SceneFilter
    data_split: str | None
    groups: tuple[Group, ...] = ()


def read_split(name_or_path: str, data_root: Path) -> Split:
    """Read a named split, a split file or a scene-filter file."""
    path = Path(name_or_path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        path = _find_named(name_or_path, data_root)
    name, file = path.stem, read_yaml(path, _SplitFile)
    scene_filter: SceneFilter = file
    for default in file.defaults:
        if isinstance(default, dict):
            path = path.parent / "scene_filter" / f"{default['scene_filter']}.yaml"
            scene_filter = read_yaml(path, SceneFilter)
    if (inline := file.scene_filter) is not None:
        changes = {name: getattr(inline, name) for name in inline.model_fields_set}
        scene_filter = scene_filter.model_copy(update=changes)
    groups = file.reactive_all_mapping or ()
    if scene_filter.include_synthetic_scenes and not groups:
        raise InputError(
            f"{path}: has synthetic scenes, and two-stage EPDMS needs the split's "
            "reactive_all_mapping for them. Name the split's own file, such as "
            "navhard_two_stage.yaml, and not its scene filter. The private test split has no "
            "mapping, and is not supported."
        )
    return Split(name, path, scene_filter, file.data_split, groups)


def validation_logs(data_root: Path) -> set[str]:
    """The logs that NAVSIM validates on; empty if its configuration is not to be found."""
    for folder in _config_folders(data_root):
        if (path := folder.parents[1] / _LOG_SPLIT_IN_CONFIG).is_file():
            return set(read_yaml(path, _LogSplit).val_logs)
    return set()


def _find_named(name: str, data_root: Path) -> Path:
    known: dict[str, Path] = {}
    for folder in _config_folders(data_root):
        for path in folder.glob("*.yaml"):
            known.setdefault(path.stem, path)
    if name in known:
        return known[name]
    raise InputError(
        f"No split is named {name!r}. {suggest(name, known) + ' ' if known else ''}"
        "Named splits come with NAVSIM's code, not its data: set NAVSIM_DEVKIT_ROOT to a checkout "
        f"of github.com/autonomousvision/navsim, or copy {name}.yaml and its scene_filter file "
        f"from navsim/{_CONFIG_IN_PACKAGE.as_posix()} "
        f"to {data_root / 'config' / 'train_test_split'}."
    )


def _config_folders(data_root: Path) -> Iterator[Path]:
    yield data_root / "config" / "train_test_split"
    if devkit := os.environ.get("NAVSIM_DEVKIT_ROOT"):
        yield Path(devkit) / "navsim" / _CONFIG_IN_PACKAGE
    if installed := importlib.util.find_spec("navsim"):
        for package in installed.submodule_search_locations or ():
            yield Path(package) / _CONFIG_IN_PACKAGE
