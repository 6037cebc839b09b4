"""The iPad network: encoders, ProFormer, the scorer and the auxiliary heads."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ipad_agent.model.config import HASTE_M, ModelConfig
from ipad_agent.model.encoder import ImageEncoder
from ipad_agent.model.objects import Objects, Spotter
from ipad_agent.model.poses import PoseEmbedding, Steps
from ipad_agent.model.proformer import Pillars, Projection, Refiner
from ipad_sim.datasets.samples import POSE_PERIOD_S

KEY_AGENTS = 2
"""The first agent hit at fault, then the first that comes too close."""
MAP_LABELS = 2
"""On the road, then on the route."""
SIGHT_CLASSES = 8
_USUAL_LOG_DEPTH = 3.0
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


class Reading(NamedTuple):
    """All that the iterations learn of a batch."""

    status: Tensor
    context: Tensor
    """(B, C), added to every first query."""
    values: Tensor
    """(B, rows, columns, C), what the pillars sample."""
    objects: Objects | None = None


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
    reading: Reading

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
        self.spotter = Spotter(config) if config.object_tokens else None
        self.sight_head = nn.Linear(channels, 1 + SIGHT_CLASSES) if config.sight_head else None
        self.steps = Steps(config) if config.pose_steps else None
        self.scoring = ScoringPass(config) if config.scoring_pass else None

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
        return self.iterate(self.read(images, image_from_frame, status), image_from_frame)

    def read(self, images: Tensor, image_from_frame: Tensor, status: Tensor) -> Reading:
        """Encode a batch, whose sheets are normalised and padded."""
        if self.quick_encoder:
            # A captured CUDA graph must not keep the cache's weights.
            with torch.autocast(images.device.type, torch.float16, cache_enabled=False):
                maps = self.encoder(images, image_from_frame).to(self.precision)
        else:
            maps = self.encoder(images, image_from_frame)
        context = self.status_encoder(status)
        if self.summary:
            context = context + self.summary(maps)
        objects = self.spotter(maps, image_from_frame) if self.spotter else None
        return Reading(status, context, self.values(maps + self.encoder.embedding()), objects)

    def values(self, embedded_maps: Tensor) -> Tensor:
        """What cross-attention samples; the same in every iteration."""
        values: Tensor = self.refiner.cross_attention.value_proj(embedded_maps)
        return values

    def iterate(
        self,
        reading: Reading,
        image_from_frame: Tensor,
        anchors: Tensor | None = None,
        fill_values: Callable[[Tensor], None] = lambda hits: None,
    ) -> Outputs:
        """Refine and score proposals.

        Args:
            image_from_frame: As in `Inputs`.
            anchors: (B, iterations, N, T, 3), poses to attend around in place of the decoded ones.
                A scoring pass rates the last of them.
            fill_values: Given an iteration's hits (B, V, Q), completes the values of those views.
        """
        config = self.config
        queries = reading.context[:, None] + self.queries
        rounds = []
        for iteration in range(config.iterations):
            rounds.append(self._decode(queries))
            poses = rounds[-1].detach() if anchors is None else anchors[:, iteration].flatten(1, 2)
            projection = self.pillars(poses, image_from_frame)
            fill_values(projection.hits)
            queries = self.refiner(queries, poses, projection, reading.values, reading.objects)
        if config.decode_last:
            rounds.append(self._decode(queries))
        if self.scoring:
            poses = rounds[-1].detach() if anchors is None else anchors[:, -1].flatten(1, 2)
            projection = self.pillars(poses, image_from_frame)
            fill_values(projection.hits)
            queries = self.scoring(poses, projection, reading)

        grid = (config.proposals, config.poses)
        decoded = torch.unflatten(torch.stack(rounds, 1), 2, grid)
        features = torch.unflatten(queries, 1, grid)
        pooled = features.amax(2)
        logits = self.score_head(pooled).to(self.precision)
        ratings = self._rate(logits.detach(), decoded[:, -1].detach())
        return Outputs(decoded, features, pooled, logits, ratings, reading)

    def predict_map(self, features: Tensor) -> Tensor:
        """Logits (..., S, 2) of being on the road and on the route, from features (..., T, C)."""
        logits: Tensor = self.map_head(features)
        return logits.view(*features.shape[:-2], -1, MAP_LABELS).float()

    def predict_agents(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """The key agents' corners (..., S, 2, 4, 2) and validity logits (..., S, 2)."""
        outputs = self.agent_head(pooled).unflatten(-1, (-1, KEY_AGENTS, _AGENT_OUTPUTS)).float()
        return outputs[..., :-1].unflatten(-1, (4, 2)) * self.config.corner_unit_m, outputs[..., -1]

    def predict_sights(self, reading: Reading) -> Tensor:
        """(B, rows, columns, 1 + classes): each cell's logarithm of depth, and class logits."""
        assert self.sight_head is not None
        usual = functional.pad(reading.status.new_tensor([_USUAL_LOG_DEPTH]), (0, SIGHT_CLASSES))
        return functional.linear(
            reading.values, self.sight_head.weight, self.sight_head.bias + usual
        )

    def _rate(self, logits: Tensor, proposals: Tensor) -> Tensor:
        logarithms = (functional.logsigmoid(logits) * self.choice_weights).sum(-1)
        if self.config.consensus:
            apart_m = (proposals[:, :, None] - proposals[:, None])[..., :2].norm(dim=-1)
            logarithms -= self.config.consensus * apart_m.mean((2, 3))
        if self.config.haste:
            short = 1 - proposals[:, :, -1, :2].norm(dim=-1) / HASTE_M
            logarithms -= self.config.haste * short.clamp(min=0)
        return logarithms.exp()

    def _decode(self, queries: Tensor) -> Tensor:
        # The last layer keeps full precision: bfloat16 has steps of 0.25 m at 40 m.
        *layers, last = self.pose_head
        for layer in layers:
            queries = layer(queries)
        with torch.autocast(queries.device.type, enabled=False):
            poses: Tensor = last(queries.to(self.precision))
        return self.steps.forward(poses) if self.steps else poses * self.pose_units


class ScoringPass(nn.Module):
    """New queries for finished proposals, which know nothing of how those came about."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.embedding = PoseEmbedding(config)
        self.refiner = Refiner(config, alone=True)
        self.refiner.cross_attention.value_proj = nn.Identity()

    def forward(self, poses: Tensor, projection: Projection, reading: Reading) -> Tensor:
        """(B, N * T, C), for poses (B, N * T, 3)."""
        queries = reading.context[:, None] + self.embedding(poses, reading.status)
        return self.refiner.forward(queries, poses, projection, reading.values, reading.objects)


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
