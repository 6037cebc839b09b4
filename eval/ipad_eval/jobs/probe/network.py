"""An iPad checkpoint as a subject: its anchors can be held, or put on a candidate."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor

from ipad_agent.model.checkpoint import Checkpoint, Description
from ipad_agent.model.inference import find_device
from ipad_agent.model.network import IpadNetwork, Outputs, Reading
from ipad_agent.preprocessing import Preprocessor, stack
from ipad_eval.jobs.probe import tunnel
from ipad_eval.jobs.probe.staging import Shot
from ipad_eval.jobs.probe.subjects import (
    Features,
    Nudge,
    Responder,
    Response,
    Subject,
    leaning,
    nudged,
    pooled,
    tapped,
)
from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import X
from ipad_sim.core.planning import Plan
from ipad_sim.datasets.samples import POSE_PERIOD_S

_ENCODER, _SCORER = "encoder", "scorer's "
_BLOCKS = ("self-attention", "cross-attention", "feed-forward")


class NetworkSubject(Subject):
    """Features are those of the proposal that a pair's first render would have it drive."""

    def __init__(self, network: IpadNetwork, description: Description, device: str) -> None:
        network.eval().requires_grad_(False).encoder.fold_batch_norms()
        self._device = find_device(device)
        self._network, self._config = network.to(self._device), network.config
        self._jpeg_quality = description.jpeg_quality
        self._preprocessor = Preprocessor(self._config)
        self._layers = {_ENCODER: network.encoder} | dict(
            zip(_BLOCKS, network.refiner.norms, strict=True)
        )
        if network.scoring:  # Its first block sees no image.
            for block, norm in list(zip(_BLOCKS, network.scoring.refiner.norms, strict=True))[1:]:
                self._layers[_SCORER + block] = norm
        self.poses = self._config.poses

    @classmethod
    def of(cls, checkpoint: Checkpoint, device: str = "cpu") -> "NetworkSubject":
        return cls(checkpoint.network(), checkpoint.description, device)

    @classmethod
    def untrained(
        cls, description: Description, seed: int, device: str = "cpu"
    ) -> "NetworkSubject":
        """The same network, as training would begin it without pretrained weights."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return cls(IpadNetwork(description.model), description, device)

    @torch.inference_mode()
    def features(
        self, firsts: Sequence[Shot], seconds: Sequence[Shot]
    ) -> tuple[Features, Features]:
        with tapped(self._layers) as before:
            free = self._iterate(self._read(firsts))
        with tapped(self._layers) as after:
            self._iterate(self._read(seconds), free.rounds)
        chosen = free.ratings.argmax(-1)
        return self._pooled(before, chosen), self._pooled(after, chosen)

    @torch.inference_mode()
    def preferences(self, shots: Sequence[Shot]) -> Floats:
        candidates, seen = tunnel.candidates(self.poses), self._read(shots)
        left, right = (self._log_rating(seen, candidate) for candidate in candidates)
        free = self._iterate(seen)
        chosen = free.proposals[torch.arange(len(shots)), free.ratings.argmax(-1)]
        plans = self._preprocessor.poses_to_ego(chosen.cpu().double().numpy())
        driven = [leaning(Plan(poses, POSE_PERIOD_S), candidates) for poses in plans]
        return np.column_stack([(left - right).cpu().numpy(), driven])

    @torch.inference_mode()
    def responder(self, shots: Sequence[Shot]) -> Responder:
        """The images are encoded once, unless the nudge is to the encoder."""
        with tapped({_ENCODER: self._layers[_ENCODER]}) as encoded:
            seen = self._read(shots)

        @torch.inference_mode()
        def respond(nudge: Nudge | None) -> Response:
            with self._nudged(nudge), tapped({} if nudge else self._layers) as blocks:
                again = nudge is not None and nudge.layer == _ENCODER
                outputs = self._iterate(self._read(shots) if again else seen)
            proposals = self._preprocessor.poses_to_ego(outputs.proposals.cpu().double().numpy())
            proposed_m, chosen = proposals[:, :, -1, X], outputs.ratings.argmax(-1).cpu().numpy()
            features = {
                name: output.flatten(1, -2).mean(1).cpu().numpy()
                for name, output in _named([*encoded, *blocks])
            }
            return Response(proposed_m[np.arange(len(shots)), chosen], list(proposed_m), features)

        return respond

    def _nudged(self, nudge: Nudge | None) -> AbstractContextManager[None]:
        if nudge is None:
            return nullcontext()
        once = nudge.layer in self._layers
        block, _, run = (nudge.layer, "", "1") if once else nudge.layer.rpartition(" ")
        return nudged(self._layers[block], int(run), nudge.vectors, channel_axis=-1)

    def _log_rating(self, seen: tuple[Reading, Tensor], candidate: Floats) -> Tensor:
        """(B,). All proposals are anchored on the candidate, so that none's habits decide."""
        config, network = self._config, self._network
        poses = torch.tensor(self._preprocessor.poses_from_ego(candidate), dtype=torch.float32)
        anchors = poses.to(self._device).expand(
            len(seen[1]), config.iterations, config.proposals, -1, -1
        )
        logits = self._iterate(seen, anchors).score_logits
        return (torch.nn.functional.logsigmoid(logits) * network.choice_weights).sum(-1).mean(-1)

    def _read(self, shots: Sequence[Shot]) -> tuple[Reading, Tensor]:
        """What anchors do not change: the encoded images, and their calibration."""
        prepare, quality = self._preprocessor.prepare, self._jpeg_quality
        inputs = stack([prepare(shot.observation, jpeg_quality=quality) for shot in shots])
        sheets, image_from_frame, status = (tensor.to(self._device) for tensor in inputs)
        images = self._network.encoder.normalise(sheets)
        return self._network.read(images, image_from_frame, status), image_from_frame

    def _iterate(self, seen: tuple[Reading, Tensor], anchors: Tensor | None = None) -> Outputs:
        return self._network.iterate(*seen, anchors)

    def _pooled(self, outputs: list[tuple[str, Tensor]], chosen: Tensor) -> Features:
        """Positions are the encoder's cells, and then the chosen proposal's poses."""
        (_, maps), *blocks = _named(outputs)
        named = [(_ENCODER, maps.flatten(1, 2))]
        for block, queries in blocks:
            by_proposal = torch.unflatten(queries, 1, (-1, self.poses))
            own = by_proposal[torch.arange(len(chosen)), chosen]
            named.append((block, own))
        return pooled(named)


def _named(outputs: Sequence[tuple[str, Tensor]]) -> Iterator[tuple[str, Tensor]]:
    """Number the runs of ProFormer's blocks from 1."""
    runs: Counter[str] = Counter()
    for block, output in outputs:
        runs[block] += 1
        yield f"{block} {runs[block]}" if block in _BLOCKS else block, output
