"""NAVSIM's split and scene-filter files: which scenes a name such as `navtest` stands for."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, model_validator

from ipad_sim.core.errors import InputError
from ipad_sim.datasets.navsim.logs import NAME_PATTERN
from ipad_sim.io.yaml_files import Document, read_yaml, suggest

_CONFIG_IN_PACKAGE = Path("planning/script/config/common/train_test_split")
_LOG_SPLIT_IN_CONFIG = "training/default_train_val_test_log_split.yaml"
_TWO_STAGE_KEYS = {
    "all_mapping",
    "non_reactive_synthetic_initial_tokens",
    "reactive_all_mapping",
    "reactive_synthetic_initial_tokens",
    "synthetic_scene_tokens",
    "two_stage_mapping",
}
_TWO_STAGE_REFUSAL = (
    "is for two-stage EPDMS, with synthetic scenes and reactive traffic, which is not supported. "
    "Use a one-stage split such as navtest."
)

Name = Annotated[str, Field(pattern=NAME_PATTERN)]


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

    @model_validator(mode="before")
    @classmethod
    def _refuse_two_stages(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if any(values.get(key) for key in _TWO_STAGE_KEYS):
            raise ValueError(_TWO_STAGE_REFUSAL)
        return {key: value for key, value in values.items() if key not in _TWO_STAGE_KEYS}

    def present_frames(self, frame_count: int) -> range:
        """The present frame of each scene that fits into a log of this length."""
        stride = self.frame_interval or self.num_history_frames + self.num_future_frames
        return range(self.num_history_frames - 1, frame_count - self.num_future_frames, stride)


class _SplitFile(SceneFilter):
    """A scene filter, or a split, which names a filter in Hydra's `defaults` or holds one."""

    defaults: tuple[dict[str, Name] | str, ...] = ()
    data_split: Name | None = None
    scene_filter: SceneFilter | None = None

    @model_validator(mode="after")
    def _refuse_what_would_be_ignored(self) -> _SplitFile:
        for default in self.defaults:
            if default != "_self_" and list(default) != ["scene_filter"]:
                raise ValueError(f"defaults may only name a `scene_filter: NAME`, not {default}.")
        stray = sorted(self.model_fields_set & SceneFilter.model_fields.keys())
        if stray and (self.defaults or self.scene_filter):
            raise ValueError(f"move {', '.join(stray)} under `scene_filter:`, to take effect.")
        return self


class _LogSplit(Document):
    train_logs: tuple[str, ...]
    val_logs: tuple[str, ...]
    test_logs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Split:
    """A filter, the file that holds it, and its folder under `navsim_logs` if it names one."""

    path: Path
    filter: SceneFilter
    data_split: str | None


def read_split(name_or_path: str, data_root: Path) -> Split:
    """Read a named split, a split file or a scene-filter file."""
    path = Path(name_or_path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        path = _find_named(name_or_path, data_root)
    file = read_yaml(path, _SplitFile)
    scene_filter: SceneFilter = file
    for default in file.defaults:
        if isinstance(default, dict):
            path = path.parent / "scene_filter" / f"{default['scene_filter']}.yaml"
            scene_filter = read_yaml(path, SceneFilter)
    if (inline := file.scene_filter) is not None:
        changes = {name: getattr(inline, name) for name in inline.model_fields_set}
        scene_filter = scene_filter.model_copy(update=changes)
    if scene_filter.include_synthetic_scenes or path.stem.endswith("two_stage"):
        raise InputError(f"{path}: {_TWO_STAGE_REFUSAL}")
    return Split(path, scene_filter, file.data_split)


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
