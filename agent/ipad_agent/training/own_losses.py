"""Losses that a recipe names in the user's own modules."""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from torch import Tensor

from ipad_agent.model.network import IpadNetwork, Outputs
from ipad_agent.training.batches import Batch
from ipad_agent.training.labels import Targets
from ipad_sim.core.cameras import Camera
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import file_hash


@dataclass(frozen=True, eq=False)
class LossInputs:
    """One device's batch of B samples, with N proposals of T poses each.

    Poses are x, y and heading in the network's frame, which is the ego frame unless the model sets
    `origin`.

    Attributes:
        proposals: (B, N, T, 3), with gradients.
        features: (B, N, T, C), the last queries, with gradients.
        score_logits: (B, N) for each of the model's `sub_scores`, with gradients.
        expert: (B, T, 3).
        scores: (B, N) for `score` and each sub-score, from replaying the proposals.
        names: Of the samples, such as NAVSIM's tokens.
        network: The one in training, for a loss that runs it on inputs of its own.
        cameras: Those that the model will drive with.
        step: Of the run, from 0.
    """

    proposals: Tensor
    features: Tensor
    score_logits: Mapping[str, Tensor]
    expert: Tensor
    scores: Mapping[str, Tensor]
    names: tuple[str, ...]
    network: IpadNetwork
    cameras: tuple[Camera, ...]
    step: int

    @classmethod
    def of(
        cls,
        network: IpadNetwork,
        cameras: tuple[Camera, ...],
        step: int,
        outputs: Outputs,
        batch: Batch,
        targets: Targets,
    ) -> "LossInputs":
        heads, names = network.config.sub_scores, tuple(batch.names)
        logits = dict(zip(heads, outputs.score_logits.unbind(-1), strict=True))
        return cls(
            outputs.proposals,
            outputs.features,
            logits,
            batch.expert,
            targets.scores,
            names,
            network,
            cameras,
            step,
        )


class OwnLoss:
    """A function `module:name` from `LossInputs` to a scalar.

    Attributes:
        source_hash: Of the file that defines it, so that a run is not resumed with another loss.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            self._function = resolve_name(name)
        except Exception as error:
            raise InputError(
                f"The loss {name} cannot be imported: {type(error).__name__}: {error}. "
                "Its module must be installed, on PYTHONPATH or in the working folder."
            ) from error
        if not inspect.isfunction(self._function):
            raise InputError(f"The loss {name} must be a function that takes one LossInputs.")
        self.source_hash = file_hash(Path(inspect.getfile(inspect.unwrap(self._function))))

    def __call__(self, inputs: LossInputs) -> Tensor:
        try:
            value = self._function(inputs)
        except Exception as error:
            raise InputError(
                f"The loss {self._name} raised {type(error).__name__}: {error}"
            ) from error
        if not isinstance(value, Tensor) or value.ndim:
            found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)
            raise InputError(f"The loss {self._name} must return a scalar tensor, not {found}.")
        if not value.requires_grad:
            raise InputError(
                f"The loss {self._name} has no gradient, so it would teach nothing. "
                "Compute it from proposals, features or score_logits."
            )
        return value
