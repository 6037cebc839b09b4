"""What the probe asks of a planner, and how any planner with torch modules answers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ipad_eval.jobs.probe import stops, tunnel
from ipad_eval.jobs.probe.staging import Shot
from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X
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
_AGAIN = " #"


class Nudge(NamedTuple):
    """A vector (B, C) for each scene, to add to a layer's output at all of its positions."""

    layer: str
    vectors: Floats


class Response(NamedTuple):
    """What a subject makes of B scenes. A stop is how far ahead a trajectory ends, in metres.

    Attributes:
        stops_m: (B,), of its plans.
        proposed_m: For each scene, the stops (N,) of its proposals, or else that of its plan.
        features: By layer, the mean (B, C) over its positions. A nudged response needs none.
    """

    stops_m: Floats
    proposed_m: Sequence[Floats]
    features: Mapping[str, Floats]


Responder = Callable[[Nudge | None], Response]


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

    @abstractmethod
    def responder(self, shots: Sequence[Shot]) -> Responder:
        """Answers for these scenes any number of times, with or without a nudge."""

    def best_rated_m(self, shots: Sequence[Shot]) -> Floats | None:
        """(B,), the length of the straight candidate that a `rate` method likes best."""
        return None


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


@contextmanager
def nudged(module: nn.Module, run: int, vectors: Floats, *, channel_axis: int) -> Iterator[None]:
    """Add vectors (B, C) to a module's output in one of its runs, which count from 1.

    `channel_axis` holds for an output of four axes. Others have their channels last.
    """
    runs = count(1)

    def add(_module: nn.Module, _inputs: Any, output: Any) -> Any:
        if next(runs) != run:
            return None
        tensor = output[0] if isinstance(output, (tuple, list)) else output
        shape = [len(vectors), *[1] * (tensor.ndim - 1)]
        shape[channel_axis if tensor.ndim == 4 else -1] = vectors.shape[1]
        shift = torch.as_tensor(vectors).to(tensor).reshape(shape)
        moved = (tensor + shift).reshape(tensor.shape)
        if not isinstance(output, (tuple, list)):
            return moved
        return getattr(output, "_make", type(output))([moved, *output[1:]])

    with module.register_forward_hook(add):
        yield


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
        layer = name if runs[name] == 1 else f"{name}{_AGAIN}{runs[name]}"
        thirds = functional.adaptive_avg_pool1d(output.mT, 3).flatten(1)
        for pooling, vectors in zip(
            POOLINGS, (output.mean(1), output.amax(1), thirds), strict=True
        ):
            features[layer, pooling] = vectors.cpu().numpy()
    return features


def mean_pooled(features: Features) -> dict[str, Floats]:
    return {layer: each for (layer, pooling), each in features.items() if pooling == POOLINGS[0]}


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
        joined = _joined([self._plan(shot)[1] for shot in (*firsts, *seconds)])
        return (
            {key: vectors[: len(firsts)] for key, vectors in joined.items()},
            {key: vectors[len(firsts) :] for key, vectors in joined.items()},
        )

    def preferences(self, shots: Sequence[Shot]) -> Floats:
        return np.array([self._preference(shot) for shot in shots])

    def responder(self, shots: Sequence[Shot]) -> Responder:
        def respond(nudge: Nudge | None) -> Response:
            plans, features = [], []
            for index, shot in enumerate(shots):
                with self._nudged(nudge, index):
                    plan, found = self._plan(shot)
                plans.append(plan)
                features.append(found)
            offers = [p.poses[None] if p.proposals is None else p.proposals for p in plans]
            return Response(
                np.array([plan.poses[-1, X] for plan in plans]),
                [offer[:, -1, X] for offer in offers],
                mean_pooled(_joined(features)),
            )

        return respond

    def best_rated_m(self, shots: Sequence[Shot]) -> Floats | None:
        if not self.rates:
            return None
        couples = stops.candidates(self.poses).reshape(-1, 2, self.poses, 3)
        ratings = np.array([[self._ratings(shot, two) for two in couples] for shot in shots])
        return np.asarray(stops.LENGTHS_M[ratings.reshape(len(shots), -1).argmax(axis=1)])

    def begin(self, shot: Shot) -> None:
        """The seed never changes, so that a planner's randomness is no part of a difference."""
        self.planner.reset(0)

    def _nudged(self, nudge: Nudge | None, scene: int) -> AbstractContextManager[None]:
        if nudge is None:
            return nullcontext()
        name, _, run = nudge.layer.partition(_AGAIN)
        return nudged(self._layers[name], int(run or 1), nudge.vectors[[scene]], channel_axis=1)

    def _plan(self, shot: Shot) -> tuple[Plan, Features]:
        self.begin(shot)
        with tapped(self._layers) as outputs:
            plan = require_plan(self.planner.plan(shot.observation), "the probe")
        if idle := self._layers.keys() - dict(outputs).keys():
            raise InputError(f"plan() never calls the layer {min(idle)}. Name another.")
        return plan, pooled([(name, _by_position(output)) for name, output in outputs])

    def _preference(self, shot: Shot) -> tuple[float, float]:
        candidates = tunnel.candidates(self.poses)
        self.begin(shot)
        driven = leaning(require_plan(self.planner.plan(shot.observation), "the probe"), candidates)
        if not self.rates:
            return driven, driven
        left, right = self._ratings(shot, candidates)
        return left - right, driven

    def _ratings(self, shot: Shot, two_candidates: Floats) -> tuple[float, float]:
        assert callable(self._rate)
        self.begin(shot)
        with self._watched():
            first, second = map(float, self._rate(shot.observation, two_candidates))
        return first, second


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
        with self._untrained():
            return self._trained.features(firsts, seconds)

    def preferences(self, shots: Sequence[Shot]) -> Floats:
        with self._untrained():
            return self._trained.preferences(shots)

    def responder(self, shots: Sequence[Shot]) -> Responder:
        return self._untrained()(self._trained.responder(shots))

    def best_rated_m(self, shots: Sequence[Shot]) -> Floats | None:
        with self._untrained():
            return self._trained.best_rated_m(shots)

    @contextmanager
    def _untrained(self) -> Iterator[None]:
        with self._restoring():
            self._load(self._fresh)
            yield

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


def _joined(found: Sequence[Features]) -> Features:
    shapes = [{key: vectors.shape for key, vectors in each.items()} for each in found]
    if any(other != shapes[0] for other in shapes):
        raise InputError("The named layers must run alike for every scene, and they do not.")
    return {key: np.concatenate([each[key] for each in found]) for key in found[0]}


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
