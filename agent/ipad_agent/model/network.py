"""The iPad network: encoders, ProFormer, the scorer and the auxiliary heads."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ipad_agent.model.config import ModelConfig
from ipad_agent.model.encoder import ImageEncoder
from ipad_agent.model.proformer import Pillars, Refiner
from ipad_sim.datasets.samples import POSE_PERIOD_S

KEY_AGENTS = 2
"""The first agent hit at fault, then the first that comes too close."""
MAP_LABELS = 2
"""On the road, then on the route."""
_AGENT_OUTPUTS = 9
_FACTORED_STD = 0.35


class Inputs(NamedTuple):
    """A batch, as `preprocessing` makes it."""

    sheets: Tensor
    """(B, sheets, H, W, 3) bytes."""
    image_from_frame: Tensor
    """(B, F * V, 3, 4), from the network's frame to (u * depth, v * depth, depth) in each image."""
    status: Tensor
    """(B, status size)."""


class Outputs(NamedTuple):
    """Poses are in the network's frame."""

    rounds: Tensor
    """(B, rounds, N, T, 3): the proposals each time they were decoded."""
    features: Tensor
    """(B, N, T, C), the last queries."""
    pooled: Tensor
    """(B, N, C), their maximum over time."""
    score_logits: Tensor
    """(B, N, sub-scores)."""
    ratings: Tensor
    """(B, N), from 0 to 1. The highest is driven."""

    @property
    def proposals(self) -> Tensor:
        """(B, N, T, 3), those that were scored."""
        return self.rounds[:, -1]


class IpadNetwork(nn.Module):
    """Apart from batch normalisation in training, samples of a batch never affect each other."""

    pose_units: Tensor
    choice_weights: Tensor
    quick_encoder = False
    """Whether the encoder alone runs in float16. Coarser arithmetic changes the chosen plan."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        channels, steps = config.channels, config.label_steps
        self.encoder = ImageEncoder(config)
        self.status_encoder = nn.Linear(config.status_size, channels)
        self.summary = ImageSummary(config, self.encoder) if config.image_summary else None
        self.queries = nn.Parameter(_initial_queries(config))
        self.pose_head = _mlp(config, 3)
        self.pillars = Pillars(config)
        self.refiner = Refiner(config)
        self.score_head = _mlp(config, len(config.sub_scores))
        self.map_head = _mlp(config, steps // config.poses * MAP_LABELS)
        self.agent_head = _mlp(config, steps * KEY_AGENTS * _AGENT_OUTPUTS)

        units = torch.ones(config.poses, 3)
        if config.pose_rates:
            times_s = POSE_PERIOD_S * torch.arange(1, config.poses + 1)
            units = times_s[:, None] * torch.tensor(config.pose_rates)
        weights = torch.tensor([config.choice.get(name, 0.0) for name in config.sub_scores])
        self.register_buffer("pose_units", units.repeat(config.proposals, 1), persistent=False)
        self.register_buffer("choice_weights", weights, persistent=False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def precision(self) -> torch.dtype:
        """The weights' type, which poses and logits keep under autocast."""
        return self.pose_units.dtype

    def forward(self, inputs: Inputs) -> Outputs:
        images = self.encoder.normalise(inputs.sheets)
        return self.from_images(images, inputs.image_from_frame, inputs.status)

    def from_images(self, images: Tensor, image_from_frame: Tensor, status: Tensor) -> Outputs:
        """Run on sheets that are already normalised and padded."""
        context, values = self.read(images, status)
        return self.iterate(context, image_from_frame, lambda _: values)

    def read(self, images: Tensor, status: Tensor) -> tuple[Tensor, Tensor]:
        """All that the iterations learn of a batch: their context, and the values to sample."""
        if self.quick_encoder:
            # A captured CUDA graph must not keep the cache's weights.
            with torch.autocast(images.device.type, torch.float16, cache_enabled=False):
                maps = self.encoder(images).to(self.precision)
        else:
            maps = self.encoder(images)
        context = self.status_encoder(status)
        if self.summary:
            context = context + self.summary(maps)
        return context, self.values(maps + self.encoder.embedding())

    def values(self, embedded_maps: Tensor) -> Tensor:
        """What cross-attention samples; the same in every iteration."""
        values: Tensor = self.refiner.cross_attention.value_proj(embedded_maps)
        return values

    def iterate(
        self,
        context: Tensor,
        image_from_frame: Tensor,
        values_for: Callable[[Tensor], Tensor],
        anchors: Tensor | None = None,
    ) -> Outputs:
        """Refine and score proposals.

        Args:
            context: (B, C), added to every first query.
            image_from_frame: As in `Inputs`.
            values_for: Given an iteration's hits (B, V, Q), values for at least the views hit.
            anchors: (B, iterations, N, T, 3), poses to attend around in place of the decoded ones.
        """
        config = self.config
        queries = context[:, None] + self.queries
        rounds = []
        for iteration in range(config.iterations):
            rounds.append(self._decode(queries))
            poses = rounds[-1].detach() if anchors is None else anchors[:, iteration].flatten(1, 2)
            projection = self.pillars(poses, image_from_frame)
            queries = self.refiner(queries, poses, projection, values_for(projection.hits))
        if config.decode_last:
            rounds.append(self._decode(queries))

        grid = (config.proposals, config.poses)
        decoded = torch.unflatten(torch.stack(rounds, 1), 2, grid)
        features = torch.unflatten(queries, 1, grid)
        pooled = features.amax(2)
        logits = self.score_head(pooled).to(self.precision)
        ratings = self._rate(logits.detach(), decoded[:, -1].detach())
        return Outputs(decoded, features, pooled, logits, ratings)

    def predict_map(self, features: Tensor) -> Tensor:
        """Logits (..., S, 2) of being on the road and on the route, from features (..., T, C)."""
        logits: Tensor = self.map_head(features)
        return logits.view(*features.shape[:-2], -1, MAP_LABELS).float()

    def predict_agents(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """The key agents' corners (..., S, 2, 4, 2) and validity logits (..., S, 2)."""
        outputs = self.agent_head(pooled).unflatten(-1, (-1, KEY_AGENTS, _AGENT_OUTPUTS)).float()
        return outputs[..., :-1].unflatten(-1, (4, 2)) * self.config.corner_unit_m, outputs[..., -1]

    def _rate(self, logits: Tensor, proposals: Tensor) -> Tensor:
        logarithms = (functional.logsigmoid(logits) * self.choice_weights).sum(-1)
        if self.config.consensus:
            apart_m = (proposals[:, :, None] - proposals[:, None])[..., :2].norm(dim=-1)
            logarithms -= self.config.consensus * apart_m.mean((2, 3))
        return logarithms.exp()

    def _decode(self, queries: Tensor) -> Tensor:
        # The last layer keeps full precision: bfloat16 has steps of 0.25 m at 40 m.
        *layers, last = self.pose_head
        for layer in layers:
            queries = layer(queries)
        with torch.autocast(queries.device.type, enabled=False):
            poses: Tensor = last(queries.to(self.precision))
        return poses * self.pose_units


class ImageSummary(nn.Module):
    """Each view's strongest features, for what proposals' pillars may miss, such as a signal."""

    def __init__(self, config: ModelConfig, encoder: ImageEncoder) -> None:
        super().__init__()
        self.preference = nn.Parameter(torch.zeros(*encoder.cell_views.shape, config.channels))
        self.norm = nn.LayerNorm(config.channels)
        self.output = nn.Linear(config.channels, config.channels)

    def forward(self, maps: Tensor) -> Tensor:
        """(B, C), from maps (B, rows, columns, C)."""
        preferred = (maps + self.preference).permute(0, 3, 1, 2)
        strongest = functional.adaptive_max_pool2d(preferred, 1).flatten(1)
        return self.output.forward(self.norm(strongest))


def _mlp(config: ModelConfig, outputs: int) -> nn.Sequential:
    width = config.mlp_width
    return nn.Sequential(
        nn.Linear(config.channels, width),
        nn.LayerNorm(width),
        nn.ReLU(inplace=True),
        nn.Linear(width, width),
        nn.LayerNorm(width),
        nn.ReLU(inplace=True),
        nn.Linear(width, outputs),
    )


def _initial_queries(config: ModelConfig) -> Tensor:
    if config.query_init == "independent":
        return torch.randn(config.proposals * config.poses, config.channels)
    of_proposal = torch.randn(config.proposals, 1, config.channels)
    of_time = torch.randn(config.poses, config.channels)
    return _FACTORED_STD * (of_proposal + of_time).flatten(0, 1)
