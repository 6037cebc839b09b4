"""A NAVSIM split as training data. Images are read where they lie; scenes are prepared once."""

from __future__ import annotations

import shutil
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np

from ipad_sim.core.cameras import Camera, ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.datasets.caches import key_of
from ipad_sim.datasets.navsim.dataset import Dataset
from ipad_sim.datasets.navsim.logs import CAMERA_KEYS, Moment
from ipad_sim.datasets.navsim.observations import (
    check_camera_names,
    frames_back,
    image_path,
    logged_camera,
    observe,
)
from ipad_sim.datasets.navsim.rendering import LogRenderer
from ipad_sim.datasets.navsim.splits import read_split, validation_logs
from ipad_sim.datasets.samples import Sample, SampleSource, images_digest
from ipad_sim.io.jpeg import check_jpeg
from ipad_sim.replay.rules import PDMS, Rules

_RENDERED_SIZE = (768, 432)
_VALIDATION_SHARE = 0.1


class NavsimSource(SampleSource):
    """The scenes of a split, which must be whole.

    It validates on NAVSIM's own validation logs. Where the split has none of them, it holds out a
    tenth of its logs.
    """

    def __init__(
        self, root: Path, split: str, rules: Rules = PDMS, *, render_cameras: bool = False
    ) -> None:
        self._dataset, self._rules = Dataset.at(root), rules
        chosen = read_split(split, self._dataset.root)
        if chosen.groups:
            raise InputError(f"{split} is a two-stage split, whose synthetic scenes have no human.")
        selection = self._dataset.select(chosen)
        if selection.missing:
            raise InputError(f"{chosen.path}: {selection.shortfall}")
        self._dataset.check(chosen, selection, rules)
        self._moments, self._maps = selection.moments, self._dataset.map_digests(selection)
        self._history_frames = chosen.filter.num_history_frames
        self._back: Sequence[int] = ()
        first = self._moments[0]
        self.cameras = tuple(logged_camera(first, name) for name in CAMERA_KEYS)
        self.image_source = ImageSource.RENDERED if render_cameras else ImageSource.REAL
        if render_cameras:
            self.cameras = tuple(camera.resized(*_RENDERED_SIZE) for camera in self.cameras)
        else:
            first.log.check_images_folder()
        held_out = _held_out({moment.log.path.stem for moment in self._moments}, self._dataset.root)
        validates = np.array([moment.log.path.stem in held_out for moment in self._moments])
        self.training, self.validation = np.flatnonzero(~validates), np.flatnonzero(validates)
        self.cache_bytes = self._check_space(first)

    def use_history(self, history_s: Sequence[float]) -> None:
        self._back = frames_back(history_s, self._history_frames)

    def sample(self, index: int, cameras: Sequence[str]) -> Sample:
        check_camera_names(cameras)
        moment, renderer = self._moments[index], None
        if self.image_source is ImageSource.RENDERED:
            renderer = _renderer(self._dataset, tuple(c for c in self.cameras if c.name in cameras))
        scene = self._dataset.scene(moment, self._rules)
        assert scene.expert_poses is not None
        observation = observe(moment, cameras, back=self._back, renderer=renderer)
        return Sample(moment.token, observation, scene.expert_poses, scene)

    def digest(self, cameras: Sequence[str]) -> str:
        check_camera_names(cameras)
        images = "rendered"
        if self.image_source is ImageSource.REAL:
            images = images_digest(path for m in self._moments for path in self._images(m, cameras))
        return key_of(images, self._maps, *((m.log.digest, m.token) for m in self._moments))

    def prepare(self, indices: Sequence[int], cameras: Sequence[str]) -> None:
        check_camera_names(cameras)
        for index in sorted(indices):  # Log by log, so that each is read once.
            moment = self._moments[index]
            self._dataset.scene(moment, self._rules)
            if self.image_source is ImageSource.REAL:
                for path in self._images(moment, cameras):
                    check_jpeg(path)

    def _images(self, moment: Moment, cameras: Sequence[str]) -> list[Path]:
        moments = [moment._replace(frame=moment.frame - back) for back in (0, *self._back)]
        return [image_path(each, name) for each in moments for name in cameras]

    def _check_space(self, first: Moment) -> int:
        self._dataset.scene(first, self._rules)
        example = self._dataset.prepared_path(first, self._rules)
        unprepared = 0
        for _, moments in groupby(self._moments, key=lambda moment: moment.log):
            frames = list(moments)
            folder = self._dataset.prepared_path(frames[0], self._rules).parent
            unprepared += max(len(frames) - len(list(folder.glob("*.scene"))), 0)
        needed, free = unprepared * example.stat().st_size, shutil.disk_usage(example).free
        if needed > free:
            raise InputError(
                f"Preparing {unprepared:,} scenes needs about {needed / 1e9:.1f} GB in "
                f"{example.parents[1]}, which has {free / 1e9:.1f} GB free. "
                "Set IPAD_CACHE to a folder on a larger disk."
            )
        return needed


def _held_out(logs: set[str], root: Path) -> set[str]:
    official = logs & validation_logs(root)
    if official and official != logs:
        return official
    shuffled = sorted(logs, key=lambda name: (zlib.crc32(name.encode()), name))
    return set(shuffled[1:][: max(round(len(logs) * _VALIDATION_SHARE), 1)])


@lru_cache(maxsize=1)
def _renderer(dataset: Dataset, cameras: tuple[Camera, ...]) -> LogRenderer:
    """Kept outside the source, which is pickled for workers."""
    return LogRenderer(dataset, cameras)
