"""What the probe asks of a planner, and how any planner with torch modules answers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ipad_eval.jobs.probe import tunnel
from ipad_eval.jobs.probe.staging import Shot
from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING
from ipad_sim.core.planning import Plan, Planner, require_plan
from ipad_sim.datasets.samples import POSE_PERIOD_S
from ipad_sim.io.yaml_files import suggest

POOLINGS = ("mean", "max", "thirds")
"""How a layer's positions become one vector. The headline figures use the first."""
RATED, DRIVEN = range(2)
"""Columns of a preference: how the two candidates are rated, and where the free plan goes."""
MAX_CHANNELS = 4096

Features = dict[tuple[str, str], Floats]
"""By layer and pooling, (B, D)."""

_PLANNER_POSES = 6


class Subject(ABC):
    """Something to probe.

    Attributes:
        poses: How many poses its candidates have.
        rates: Whether it can rate given candidates. If not, `RATED` repeats `DRIVEN`.
        has_layers: If not, it takes no part in the pairs.
    """

    poses: int
    rates: bool = True
    has_layers: bool = True

    @abstractmethod
    def features(
        self, firsts: Sequence[Shot], seconds: Sequence[Shot]
    ) -> tuple[Features, Features]:
        """Of the first renders of B pairs, and of the second."""

    @abstractmethod
    def preferences(self, shots: Sequence[Shot]) -> Floats:
        """(B, 2), in its own units: positive where it prefers the left lane."""


@contextmanager
def tapped(layers: Mapping[str, nn.Module]) -> Iterator[list[tuple[str, Tensor]]]:
    """Collect each layer's output whenever it runs, under its name and in order."""
    outputs: list[tuple[str, Tensor]] = []

    def keep(name: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        tensor = output[0] if isinstance(output, (tuple, list)) and output else output
        if not isinstance(tensor, Tensor):
            raise InputError(f"The layer {name} gives a {type(tensor).__name__}, not a tensor.")
        outputs.append((name, tensor.detach().to(torch.float32, copy=True)))

    with ExitStack() as hooks:
        for name, module in layers.items():
            hooks.enter_context(module.register_forward_hook(partial(keep, name)))
        yield outputs


def pooled(outputs: Sequence[tuple[str, Tensor]]) -> Features:
    """Pool outputs (B, positions, C). A layer's later runs are called `name #2` and so on."""
    runs: Counter[str] = Counter()
    features = {}
    for name, output in outputs:
        if output.shape[-1] > MAX_CHANNELS:
            raise InputError(
                f"The layer {name} has {output.shape[-1]:,} channels, and the limit is "
                f"{MAX_CHANNELS:,}. Name one from before its positions are flattened."
            )
        runs[name] += 1
        layer = name if runs[name] == 1 else f"{name} #{runs[name]}"
        thirds = functional.adaptive_avg_pool1d(output.mT, 3).flatten(1)
        for pooling, vectors in zip(
            POOLINGS, (output.mean(1), output.amax(1), thirds), strict=True
        ):
            features[layer, pooling] = vectors.cpu().numpy()
    return features


def leaning(plan: Plan, candidates: Floats) -> float:
    """How much nearer a plan keeps to the left candidate (2, T, 3) than to the right, in metres."""
    poses = plan.poses_at(POSE_PERIOD_S * np.arange(1, candidates.shape[1] + 1))
    left_m, right_m = np.linalg.norm((candidates - poses)[..., :HEADING], axis=-1).mean(axis=1)
    return float(right_m - left_m)


class PlannerSubject(Subject):
    """Any planner, through its `plan`, its `rate` if it has one, and hooks on its named layers.

    Args:
        layers: Dotted paths from the planner to torch modules.
        watched: Wraps calls to `rate`, as a worker wraps those to `plan`.
    """

    poses = _PLANNER_POSES

    def __init__(
        self,
        planner: Planner,
        layers: Sequence[str],
        watched: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self.planner, self._watched = planner, watched
        self.modules = _modules_of(planner)
        for name in layers:
            if name not in self.modules:
                hint = suggest(name, self.modules) if self.modules else "It holds no torch module."
                raise InputError(f"It has no layer {name!r}. {hint}")
        self._layers = {name: self.modules[name] for name in layers}
        self._rate = getattr(planner, "rate", None)
        self.rates, self.has_layers = callable(self._rate), bool(layers)

    def features(
        self, firsts: Sequence[Shot], seconds: Sequence[Shot]
    ) -> tuple[Features, Features]:
        found = [self._features(shot) for shot in (*firsts, *seconds)]
        shapes = [{key: vectors.shape for key, vectors in each.items()} for each in found]
        if any(other != shapes[0] for other in shapes):
            raise InputError("The named layers must run alike for every scene, and they do not.")
        joined = {key: np.concatenate([each[key] for each in found]) for key in found[0]}
        return (
            {key: vectors[: len(firsts)] for key, vectors in joined.items()},
            {key: vectors[len(firsts) :] for key, vectors in joined.items()},
        )

    def preferences(self, shots: Sequence[Shot]) -> Floats:
        return np.array([self._preference(shot) for shot in shots])

    def begin(self, shot: Shot) -> None:
        """The seed never changes, so that a planner's randomness is no part of a difference."""
        self.planner.reset(0)

    def _features(self, shot: Shot) -> Features:
        self.begin(shot)
        with tapped(self._layers) as outputs:
            self.planner.plan(shot.observation)
        if idle := self._layers.keys() - dict(outputs).keys():
            raise InputError(f"plan() never calls the layer {min(idle)}. Name another.")
        return pooled([(name, _by_position(output)) for name, output in outputs])

    def _preference(self, shot: Shot) -> tuple[float, float]:
        candidates = tunnel.candidates(self.poses)
        self.begin(shot)
        driven = leaning(require_plan(self.planner.plan(shot.observation), "the probe"), candidates)
        if not callable(self._rate):
            return driven, driven
        self.begin(shot)
        with self._watched():
            left, right = map(float, self._rate(shot.observation, candidates))
        return left - right, driven


class Untrained(Subject):
    """A planner whose weights are drawn afresh while it answers, and put back afterwards."""

    def __init__(self, trained: PlannerSubject, seed: int) -> None:
        self.poses, self.rates, self.has_layers = trained.poses, trained.rates, trained.has_layers
        self._trained = trained
        self._network = nn.ModuleList(trained.modules.values())
        self._tensors = [*self._network.parameters(), *self._network.buffers()]
        with self._restoring(), torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            # A bare parameter has no rule of its own to draw it by, so its values are shuffled.
            for parameter in self._network.parameters():
                order = torch.randperm(parameter.numel(), device=parameter.device)
                parameter.copy_(parameter.flatten()[order].view(parameter.shape))
            for module in self._network.modules():
                if callable(reset := getattr(module, "reset_parameters", None)):
                    reset()
            self._fresh = [tensor.clone() for tensor in self._tensors]

    def features(
        self, firsts: Sequence[Shot], seconds: Sequence[Shot]
    ) -> tuple[Features, Features]:
        with self._restoring():
            self._load(self._fresh)
            return self._trained.features(firsts, seconds)

    def preferences(self, shots: Sequence[Shot]) -> Floats:
        with self._restoring():
            self._load(self._fresh)
            return self._trained.preferences(shots)

    @contextmanager
    def _restoring(self) -> Iterator[None]:
        kept = [tensor.detach().clone() for tensor in self._tensors]
        try:
            yield
        finally:
            self._load(kept)

    @torch.no_grad()
    def _load(self, values: Sequence[Tensor]) -> None:
        for tensor, value in zip(self._tensors, values, strict=True):
            tensor.copy_(value)


def _modules_of(planner: Planner) -> dict[str, nn.Module]:
    """Every torch module that the planner is or holds, by its dotted path."""
    holders = {**vars(type(planner)), **vars(planner), "": planner}
    return {
        path: module
        for name, holder in holders.items()
        if isinstance(holder, nn.Module)
        for path, module in holder.named_modules(prefix=name, remove_duplicate=False)
    }


def _by_position(output: Tensor) -> Tensor:
    """(1, positions, C). Channels come second in a tensor of four axes, and otherwise last."""
    output = output.movedim(1, -1) if output.ndim == 4 else output
    return output.reshape(1, -1, output.shape[-1] if output.ndim else 1)
