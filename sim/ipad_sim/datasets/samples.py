"""What training reads, whichever data set it comes from."""

from __future__ import annotations

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ipad_sim.core.arrays import Floats, Image, Ints
from ipad_sim.core.cameras import Camera, ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Observation

if TYPE_CHECKING:
    from ipad_sim.core.scene import Scene

POSE_PERIOD_S = 0.5
"""Time between the expert's poses, and between those of a proposal."""

_SAMPLES_DIGESTED = 32
_READING_THREADS = 8


SIGHT_NEAREST_M, SIGHT_LOG_STEP = 1.0, 0.02
"""A sight's depth byte n stands for `SIGHT_NEAREST_M` * exp(n * `SIGHT_LOG_STEP`)."""


class Boxes(NamedTuple):
    """The A actors around the ego, in its frame.

    Attributes:
        poses: (A, 3) x, y, heading of their centres.
        heights_m: (A,), z of their undersides as the cameras see them, which pitch with the car.
        sizes_m: (A, 3).
        speeds_mps: (A,).
        kinds: (A,) of `ActorKind`.
    """

    poses: Floats
    heights_m: Floats
    sizes_m: Floats
    speeds_mps: Floats
    kinds: Ints


@dataclass(frozen=True, eq=False)
class Sample:
    """One moment of driving.

    Attributes:
        name: Where it comes from, for messages: a token, or a file and frame.
        observation: What a planner would have been given. Images are as stored, at any size.
        expert_poses: (T, 3) x, y, heading in the observation's ego frame, `POSE_PERIOD_S` apart,
            without the present pose. A model with a shorter horizon reads the first of them.
        scene: The same moment and its future, for scoring proposals.
        expert_path: (P, 3), the expert's way forward at whatever pace, as in an episode's `Hints`.
        boxes: What a model's object tokens learn from. Only episodes have these and the path.
        sights: By camera, (rows, columns, 2) bytes over its whole image: the depth, and a `Label`.
    """

    name: str
    observation: Observation
    expert_poses: Floats
    scene: Scene
    expert_path: Floats | None = None
    boxes: Boxes | None = None
    sights: Mapping[str, Image] = field(default_factory=dict)


class SampleSource(ABC):
    """An indexed data set. It can be pickled for workers.

    Attributes:
        cameras: The rig that took the images. Where it varies between samples, any one of them.
        image_source: What made the images.
        jpeg_quality: The compression that the stored images went through, which a planner repeats
            on a simulator's raw images; None if there is none to repeat.
        training: Indices of the samples to train on.
        validation: Indices of the samples to validate on.
        weights: For each of `training`, how often to draw it, where 1 is the usual; None for all 1.
        cache_bytes: An estimate of the disk space that `prepare` will take.
    """

    cameras: tuple[Camera, ...]
    image_source: ImageSource
    jpeg_quality: int | None = None
    training: Ints
    validation: Ints
    weights: Floats | None = None
    cache_bytes: int = 0

    def use_history(self, history_s: Sequence[float]) -> None:
        """From now on give each observation those of these ages, or refuse ages that it lacks."""
        if history_s:
            raise InputError(f"{type(self).__name__} keeps no earlier observations.")

    @abstractmethod
    def sample(self, index: int, cameras: Sequence[str]) -> Sample:
        """Read one sample, with the images of the named cameras only."""

    def digest(self, cameras: Sequence[str]) -> str:
        """Text that changes with the data, but not with where it lies.

        This looks at a spread of the samples. A source that has files looks at all of them.
        """
        digest = hashlib.sha256()
        for index in self.training[:: len(self.training) // _SAMPLES_DIGESTED + 1]:
            sample = self.sample(int(index), cameras)
            for array in (sample.expert_poses, *sample.observation.images.values()):
                digest.update(array.tobytes())
        return digest.hexdigest()

    def prepare(self, indices: Sequence[int], cameras: Sequence[str]) -> None:  # noqa: B027
        """Before training, check some samples' files and fill their caches, if there are any.

        Several processes may do this at once, each for other samples.
        """


def images_digest(paths: Iterable[Path]) -> str:
    """Text that changes with any of some JPEG files. Reading them whole would take hours."""
    from ipad_sim.io.jpeg import check_jpeg

    digest, remaining = hashlib.sha256(), iter(paths)
    with ThreadPoolExecutor(_READING_THREADS) as pool:
        while chunk := list(islice(remaining, 1024)):
            for end in pool.map(check_jpeg, chunk):
                digest.update(end)
    return digest.hexdigest()


def frames_ago(history_s: Sequence[float], period_s: float, what: str) -> list[int]:
    """Ages as whole numbers of frames. `what` names the data, in the plural."""
    counts = [round(age_s / period_s) for age_s in history_s]
    for age_s, count in zip(history_s, counts):
        if not math.isclose(count * period_s, age_s):
            raise InputError(
                f"history_s asks for an observation from {age_s:g} s ago, "
                f"but {what} have one every {period_s:g} s."
            )
    return counts
