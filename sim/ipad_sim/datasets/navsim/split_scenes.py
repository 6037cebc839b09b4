"""A split's prepared scenes and observations, for other people's training loops."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Observation
from ipad_sim.core.scene import Scene
from ipad_sim.datasets.navsim.dataset import Dataset
from ipad_sim.datasets.navsim.logs import Moment
from ipad_sim.datasets.navsim.observations import check_camera_names, frames_back, observe
from ipad_sim.datasets.navsim.splits import read_split
from ipad_sim.datasets.navsim.two_stage import groups_of, scenes_folder, select_followers
from ipad_sim.replay.rules import EPDMS, PDMS, Rules, rules_named


class SplitScenes:
    """What `load_split` gives. It can be pickled for workers, and opens files only when asked.

    Attributes:
        tokens: The scenes' names, log by log and in order of time; then any synthetic ones.
    """

    def __init__(
        self, dataset: Dataset, moments: Sequence[Moment], rules: Rules, history_frames: int
    ) -> None:
        self._dataset, self._rules, self._history_frames = dataset, rules, history_frames
        self._moments = {moment.token: moment for moment in moments}
        self.tokens = tuple(self._moments)

    def __len__(self) -> int:
        return len(self.tokens)

    def scene(self, token: str) -> Scene:
        """For `score_proposals`. It is prepared the first time, and kept under `IPAD_CACHE`."""
        return self._dataset.scene(self._moment(token), self._rules)

    def observation(
        self, token: str, *, cameras: Sequence[str] = (), history_s: Sequence[float] = ()
    ) -> Observation:
        """What a planner with cameras of these names and this `history_s` is given."""
        cameras = [cameras] if isinstance(cameras, str) else cameras
        check_camera_names(cameras)
        back = frames_back(history_s, self._history_frames)
        return observe(self._moment(token), cameras, back=back)

    def human_poses(self, token: str) -> Floats | None:
        """(8, 3), the logged drive every 0.5 s in the ego frame; None in a synthetic scene."""
        return self.scene(token).expert_poses

    def log_name(self, token: str) -> str:
        """Scenes are prepared fastest log by log, since one log is in memory at a time."""
        return self._moment(token).log.name

    def _moment(self, token: str) -> Moment:
        if token not in self._moments:
            raise InputError(f"{token!r} is not one of the split's {len(self):,} tokens.")
        return self._moments[token]


def load_split(
    split: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | None = None,
    metric: str = "pdms",
    synthetic: str | os.PathLike[str] | None = None,
) -> SplitScenes:
    """The scenes of a NAVSIM split, from its logs and maps. The arguments are `ipad score`'s.

    Args:
        split: A name such as `navtrain`, or a split or scene-filter file.
        data: The folder that holds `navsim_logs`; by default `OPENSCENE_DATA_ROOT`.
        metric: `pdms` or `epdms`, whose scenes serve both kinds of traffic.
        synthetic: For a two-stage split, the folder that holds `synthetic_scene_pickles`.

    Raises:
        InputError: If any scene of the split is missing.
    """
    rules = rules_named(metric)
    if rules not in (PDMS, EPDMS):
        raise InputError(f"NAVSIM's scenes are prepared for pdms or epdms, not {metric}.")
    dataset = Dataset.at(None if data is None else Path(data))
    chosen = read_split(os.fspath(split), dataset.root)
    selection = dataset.select(chosen)
    if chosen.groups:
        folder = scenes_folder(chosen, dataset.root, Path(synthetic) if synthetic else None)
        selection += select_followers(groups_of(chosen, selection.tokens), folder)
    if selection.missing:
        raise InputError(f"{chosen.path}: {selection.shortfall}")
    dataset.check(chosen, selection, rules)
    return SplitScenes(dataset, selection.moments, rules, chosen.filter.num_history_frames)
