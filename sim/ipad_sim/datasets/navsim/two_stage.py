"""The scenes of a two-stage split: logged ones, and the synthetic ones that follow each."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from ipad_sim.core.errors import InputError
from ipad_sim.datasets.navsim.dataset import Selection
from ipad_sim.datasets.navsim.splits import Group, Split
from ipad_sim.datasets.navsim.synthetic import SCENES_FOLDER, synthetic_moments

_PROBLEMS_SHOWN = 3


def groups_of(split: Split, first_stage: Collection[str]) -> list[Group]:
    """The split's groups for these first-stage scenes, which must make up whole groups."""
    if not split.groups:
        raise InputError(
            f"The split {split.name} has no reactive_all_mapping, which links the two stages. "
            "Use a split such as navhard_two_stage or warmup_two_stage."
        )
    chosen = set(first_stage)
    groups = [group for group in split.groups if {group.now, group.previous} & chosen]
    grouped = {token for group in groups for token in (group.now, group.previous)}
    if odd := sorted(chosen ^ grouped):
        cause = "is in no group of" if odd[0] in chosen else "is left out of its group in"
        raise InputError(
            f"{split.path}: scene {odd[0]} {cause} reactive_all_mapping. "
            "Two-stage EPDMS is scored over whole groups."
        )
    followers = {token for group in groups for token in group.followers}
    for key in ("reactive_synthetic_initial_tokens", "synthetic_scene_tokens"):
        listed = getattr(split.filter, key)
        if listed is not None and (absent := sorted(followers - set(listed))):
            raise InputError(
                f"{split.path}: {key} lacks {absent[0]}, which reactive_all_mapping needs."
            )
    return groups


def scenes_folder(split: Split, data_root: Path, synthetic: Path | None) -> Path:
    """Where the synthetic scenes should be: in `synthetic`, or a folder named after the split."""
    folder = (synthetic or data_root / split.name).expanduser().absolute()
    return folder if folder.name == SCENES_FOLDER else folder / SCENES_FOLDER


def select_followers(groups: Collection[Group], folder: Path) -> Selection:
    """Find the groups' synthetic scenes, indexing each file the first time that it is seen."""
    if not folder.is_dir():
        raise InputError(
            f"There are no synthetic scenes: {folder} is missing. Download them, or name the "
            f"folder that holds {SCENES_FOLDER} with --synthetic."
        )
    found, problems = synthetic_moments(folder)
    wanted = [token for group in groups for token in group.followers]
    cause = " ".join(problems[:_PROBLEMS_SHOWN]) or f"No file in {folder} holds these tokens."
    moments = [found[token] for token in wanted if token in found]
    selection = Selection(moments, [token for token in wanted if token not in found], cause)
    if not moments:
        raise InputError(f"{folder} is not that split's second stage. {selection.shortfall}")
    return selection
