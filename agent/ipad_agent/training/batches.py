"""Batches as a function of the seed and the step alone.

So a resumed run, and a run on any number of devices or loader processes, sees the same samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ipad_agent.model.network import Inputs
from ipad_agent.preprocessing import Preprocessor, stack
from ipad_agent.training.augmentation import mask_grid, misplace, recolour
from ipad_agent.training.perception import ObjectLabels, label_objects, label_sights
from ipad_agent.training.recipe import Augmentation, Recipe
from ipad_sim.core.arrays import Ints
from ipad_sim.core.errors import InputError
from ipad_sim.core.scene import Scene
from ipad_sim.datasets.caches import key_of
from ipad_sim.datasets.samples import Sample, SampleSource


class Stream(IntEnum):
    """Keeps apart the random numbers that are drawn for different purposes."""

    ORDER, SAMPLE, BATCH, DROPOUT = range(4)


@dataclass(frozen=True, eq=False)
class Batch:
    """One device's part of a step. `expert` is (B, T, 3), in the network's frame.

    `paths` (B, P, 3), `objects` and `sights` are there if the recipe's losses need them.
    """

    inputs: Inputs
    expert: Tensor
    scenes: list[Scene]
    names: list[str]
    paths: Tensor | None = None
    objects: ObjectLabels | None = None
    sights: Tensor | None = None

    def to(self, device: torch.device) -> "Batch":
        def moved(tensor: Tensor) -> Tensor:
            return tensor.to(device, non_blocking=True)

        return replace(
            self,
            inputs=Inputs(*map(moved, self.inputs)),
            expert=moved(self.expert),
            paths=None if self.paths is None else moved(self.paths),
            objects=self.objects and ObjectLabels(*map(moved, self.objects)),
            sights=None if self.sights is None else moved(self.sights),
        )

    def pin_memory(self) -> "Batch":
        return replace(self, inputs=Inputs(*(tensor.pin_memory() for tensor in self.inputs)))


class Samples:
    """Several sources as one. A sample's key is its source's number and its index there."""

    def __init__(self, sources: Sequence[SampleSource], recipe: Recipe) -> None:
        self.sources = list(sources)
        self.preprocessor, self._loss = Preprocessor(recipe.model), recipe.loss
        for source in sources:
            source.use_history(recipe.model.history_s)
        self.training = _keys([source.training for source in sources])
        self.validation = _keys([source.validation for source in sources])
        if not len(self.training):
            raise InputError("The data holds no samples to train on.")
        if recipe.validation_samples and len(self.validation) > recipe.validation_samples:
            kept = np.linspace(0, len(self.validation) - 1, recipe.validation_samples)
            self.validation = self.validation[kept.astype(int)]
        weights = np.concatenate(
            [np.ones(len(s.training)) if s.weights is None else s.weights for s in sources]
        )
        if (
            len(weights) != len(self.training)
            or weights.min() < 0
            or not 0 < weights.sum() < np.inf
        ):
            raise InputError("Sampling weights must be finite, one a sample, and none below zero.")
        self._cumulative_weights = np.cumsum(weights, dtype=float)

    def digest(self) -> str:
        """Text that changes with the data, or with which of it is held out."""
        cameras = [view.name for view in self.preprocessor.config.views]
        contents = [source.digest(cameras) for source in self.sources]
        return key_of(*contents, self.training.tobytes(), self.validation.tobytes())

    def epoch(self, number: int, seed: int) -> Ints:
        """The keys of one pass, shuffled, each as often as its weight says to within one."""
        rng = np.random.default_rng([seed, Stream.ORDER, number])
        count = len(self.training)
        marks = (np.arange(count) + rng.random()) * (self._cumulative_weights[-1] / count)
        drawn = np.searchsorted(self._cumulative_weights[:-1], marks, side="right")
        keys: Ints = self.training[rng.permutation(drawn)]
        return keys

    def batch(
        self, keys: Ints, augmentation: Augmentation, rngs: Sequence[np.random.Generator]
    ) -> Batch:
        """Read samples, each with its own random numbers."""
        config = self.preprocessor.config
        cameras = [view.name for view in config.views]
        prepared, experts, kept = [], [], []
        for (source, index), rng in zip(keys, rngs, strict=True):
            # One at a time: as they are stored, a batch's images can take gigabytes.
            sample = self.sources[source].sample(int(index), cameras)
            observation = sample.observation
            if rng.random() < augmentation.hide_target:
                observation = replace(observation, target_point_m=None, sparse_route=None)
            if augmentation.hide_history and rng.random() < augmentation.hide_history:
                observation = replace(observation, history=())
            if augmentation.route_noise_m:
                observation = misplace(observation, augmentation.route_noise_m, rng)
            hide_speed = rng.random() < augmentation.hide_speed
            prepared.append(self.preprocessor.prepare(observation, hide_speed=hide_speed))
            if augmentation.colour:
                recolour(prepared[-1].sheets, augmentation.colour, rng)
            if len(sample.expert_poses) < config.poses:
                raise InputError(
                    f"{sample.name} has {len(sample.expert_poses)} expert poses, "
                    f"and the model needs {config.poses}."
                )
            if not all(
                np.isfinite(part).all() for part in (*prepared[-1][1:], sample.expert_poses)
            ):
                raise InputError(
                    f"{sample.name} has a status, calibration or expert pose that is not finite. "
                    "Repair or remove it."
                )
            experts.append(sample.expert_poses[: config.poses])
            kept.append(replace(sample, observation=replace(observation, images={}, history=())))
        expert = self.preprocessor.poses_from_ego(np.stack(experts)).astype(np.float32)
        inputs, loss = stack(prepared), self._loss
        scenes, names = [sample.scene for sample in kept], [sample.name for sample in kept]
        batch = Batch(inputs, torch.from_numpy(expert), scenes, names)
        if loss.path:
            paths = self.preprocessor.poses_from_ego(np.stack(_needed(kept, "expert_path", "path")))
            batch = replace(batch, paths=torch.from_numpy(paths).float())
        if loss.objects:
            boxes, matrices = _needed(kept, "boxes", "objects"), inputs.image_from_frame.numpy()
            batch = replace(batch, objects=label_objects(boxes, matrices, config))
        if loss.sights:
            batch = replace(batch, sights=label_sights(_needed(kept, "sights", "sights"), config))
        return batch


def _needed(samples: Sequence[Sample], field: str, loss: str) -> list[Any]:
    for sample in samples:
        if getattr(sample, field) is None or not len(getattr(sample, field)):
            raise InputError(
                f"{sample.name} has no labels for loss.{loss}. Train on episodes that "
                "ipad collect 0.2 or later recorded, or leave that loss out of the recipe."
            )
    return [getattr(sample, field) for sample in samples]


class TrainingBatches(Dataset[Batch]):
    """Indexed by step: the part of that step's batch for one of `devices`."""

    def __init__(self, samples: Samples, recipe: Recipe, rank: int = 0, devices: int = 1) -> None:
        self.samples, self.recipe = samples, recipe
        self._places = np.arange(recipe.batch_size)[rank::devices]
        self._epoch_number, self._epoch = 0, samples.epoch(0, recipe.seed)

    def __getitem__(self, step: int) -> Batch:
        seed, augmentation = self.recipe.seed, self.recipe.augmentation
        draws = (step * self.recipe.batch_size + self._places).tolist()
        keys = np.array([self._key(draw) for draw in draws])
        rngs = [np.random.default_rng([seed, Stream.SAMPLE, draw]) for draw in draws]
        batch = self.samples.batch(keys, augmentation, rngs)
        rng = np.random.default_rng([seed, Stream.BATCH, step])
        if rng.random() < augmentation.grid_mask:
            mask_grid(batch.inputs.sheets.numpy(), rng)
        return batch

    def _key(self, draw: int) -> Ints:
        number, place = divmod(draw, len(self._epoch))
        if number != self._epoch_number:
            self._epoch_number, self._epoch = number, self.samples.epoch(number, self.recipe.seed)
        return np.asarray(self._epoch[place])


class ValidationBatches(Dataset[Batch]):
    """One device's share of the validation samples, unaugmented."""

    def __init__(self, samples: Samples, recipe: Recipe, rank: int = 0, devices: int = 1) -> None:
        self.samples = samples
        keys, size = samples.validation[rank::devices], recipe.batch_size // devices
        count = -(-len(keys) // size)
        # Each batch spans the whole set, so that pictures of the first show different scenes.
        self._keys = [keys[first::count] for first in range(count)]

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: int) -> Batch:
        keys = self._keys[index]
        return self.samples.batch(keys, Augmentation(), [np.random.default_rng(0)] * len(keys))


class Guarded(Dataset[Batch | InputError]):
    """Returns a bad sample's error: raised in a loader process, it would gain a traceback."""

    def __init__(self, batches: Dataset[Batch]) -> None:
        self._batches = batches

    def __getitem__(self, index: int) -> Batch | InputError:
        try:
            return self._batches[index]
        except InputError as error:
            return error


def _keys(indices: Sequence[Ints]) -> Ints:
    pairs = [(number, index) for number, own in enumerate(indices) for index in own.tolist()]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)
