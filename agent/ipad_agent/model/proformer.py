"""One iteration of ProFormer: the queries attend to each other, then to the images."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ipad_agent.model.config import ModelConfig
from ipad_agent.model.layout import Layout, Window
from ipad_agent.model.objects import ObjectAttention, Objects
from ipad_agent.model.sampling import sample

BRANCHES = 2
BRANCH_POINTS = 4
SELF_RANGE_M = 32.0
"""Poses this far from the origin anchor self-attention at the edge of the grid of queries."""
MIN_DEPTH_M = 1e-5

# Front-left, front-right, rear-right, rear-left.
_CORNER_SIGNS = ((1, 1), (1, -1), (-1, -1), (-1, 1))


class Projection(NamedTuple):
    """Where the pillars of each query fall in each view."""

    anchors: Tensor
    """(B, V, 2, Q, P), across then down, in cells."""
    hits: Tensor
    """(B, V, Q): whether any of the query's points is in view."""


class Pillars(nn.Module):
    """Vertical lines of points at the car's corners, projected into the cameras."""

    points_m: Tensor
    extents: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.stride = config.stride
        heights = config.heights_m
        points = [
            (
                config.centre_ahead_m + ahead * config.half_length_m,
                left * config.half_width_m,
                heights[level if config.pillars == "full" else corner],
            )
            for level in range(len(heights))
            for corner, (ahead, left) in enumerate(_CORNER_SIGNS)
        ]
        extents = [(window.width, window.height) for window in Layout.of(config).cells]
        self.register_buffer("points_m", torch.tensor(points).T.contiguous(), persistent=False)
        self.register_buffer("extents", torch.tensor(extents).float(), persistent=False)

    @torch.no_grad()
    def forward(self, poses: Tensor, image_from_frame: Tensor) -> Projection:
        """Project poses (B, Q, 3) through matrices (B, V, 3, 4) that end in pixels."""
        x, y, heading = poses[..., None].unbind(-2)
        cos, sin = heading.cos(), heading.sin()
        ahead, left, up = self.points_m
        xs, ys = x + cos * ahead - sin * left, y + sin * ahead + cos * left
        points = torch.stack([xs, ys, up.expand_as(xs), torch.ones_like(xs)], 1)
        with torch.autocast(poses.device.type, enabled=False):
            projected = image_from_frame[:, : len(self.extents)].flatten(1, 2) @ points.flatten(2)
        projected = projected.view(len(poses), -1, 3, *xs.shape[1:])
        depth = projected[:, :, 2:]
        anchors = projected[:, :, :2] / (depth.clamp(min=MIN_DEPTH_M) * self.stride)
        inside = torch.minimum(anchors, self.extents[..., None, None] - anchors)
        margin = torch.minimum(inside[:, :, 0], inside[:, :, 1])
        hits = torch.minimum(margin, depth[:, :, 0] - MIN_DEPTH_M).amax(-1) > 0
        return Projection(anchors, hits)


class _DeformableAttention(nn.Module):
    def __init__(self, config: ModelConfig, inputs: int, groups: int, points: int) -> None:
        super().__init__()
        self.heads = heads = config.heads
        self.sampling_offsets = nn.Linear(inputs, heads * groups * points * 2)
        self.attention_weights = nn.Linear(inputs, heads * groups * points)
        self.value_proj: nn.Module = nn.Linear(config.channels, config.channels)
        self.output_proj = nn.Linear(config.channels, config.channels)

        angles = torch.arange(heads) * (2 * math.pi / heads)
        directions = torch.stack([angles.cos(), angles.sin()], -1)
        directions /= directions.abs().amax(-1, keepdim=True)
        offsets = directions[:, None, None] * torch.arange(1, points + 1)[:, None]
        self.sampling_offsets.bias.data.copy_(offsets.expand(-1, groups, -1, -1).flatten())
        nn.init.zeros_(self.sampling_offsets.weight)
        nn.init.zeros_(self.attention_weights.weight)
        nn.init.zeros_(self.attention_weights.bias)
        for projection in (self.value_proj, self.output_proj):
            nn.init.xavier_uniform_(projection.weight)
            nn.init.zeros_(projection.bias)


class SelfAttention(_DeformableAttention):
    """Samples the queries as an image, with a row for each proposal and a column for each time."""

    own_cells: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config, 2 * config.channels, BRANCHES, BRANCH_POINTS)
        self.grid = Window(0, 0, config.proposals, config.poses)
        self.anchors_at_poses = config.self_anchors == "pose"
        self.row_embedding = nn.Parameter(torch.rand(config.proposals, config.channels // 2))
        self.column_embedding = nn.Parameter(torch.rand(config.poses, config.channels // 2))
        cells = torch.cartesian_prod(torch.arange(config.proposals), torch.arange(config.poses))
        self.register_buffer("own_cells", cells.T.flip(0) + 0.5, persistent=False)

    def forward(self, queries: Tensor, poses: Tensor) -> Tensor:
        """The change to queries (B, Q, C) whose poses are (B, Q, 3)."""
        batch, count, _ = queries.shape
        _, _, rows, columns = self.grid
        position = torch.cat(
            [
                self.column_embedding.expand(rows, -1, -1),
                self.row_embedding[:, None].expand(-1, columns, -1),
            ],
            -1,
        ).flatten(0, 1)
        offsets = _of_query_and_position(self.sampling_offsets, queries, position)
        logits = _of_query_and_position(self.attention_weights, queries, position)
        # Softmax over a last axis this short is not vectorised.
        weights = logits.view(-1, BRANCH_POINTS).T.softmax(0).T

        cells = self.own_cells.expand(batch, -1, -1)
        if self.anchors_at_poses:
            x, y, _ = ((poses + SELF_RANGE_M) / (2 * SELF_RANGE_M)).unbind(-1)
            cells = torch.stack([x * columns, y * rows], 1)
        points = BRANCHES * BRANCH_POINTS
        mixed = sample(
            self.value_proj(queries).view(batch, rows, columns, self.heads, -1),
            [self.grid],
            cells[:, None, :, :, None].expand(-1, -1, -1, -1, points),
            cells.new_full((batch, 1, count), 1 / BRANCHES),
            offsets.view(batch, count, self.heads, points, 2),
            weights.reshape(batch, count, self.heads, points),
        )
        return self.output_proj.forward(mixed)


def _of_query_and_position(layer: nn.Linear, queries: Tensor, position: Tensor) -> Tensor:
    """`layer` of the queries joined to the queries plus position, with half the multiplications."""
    first, second = layer.weight.chunk(2, dim=1)
    constant = functional.linear(position, second, layer.bias)
    return functional.linear(queries, first + second) + constant


class CrossAttention(_DeformableAttention):
    """Samples the images around each query's pillars, and averages over the cameras hit."""

    def __init__(self, config: ModelConfig) -> None:
        points = len(_CORNER_SIGNS) * len(config.heights_m)
        super().__init__(config, config.channels, 1, points)
        self.windows = Layout.of(config).cells
        self.sampling_offsets.bias.data *= config.offset_spread
        if not config.neck_smoothing:
            self.value_proj = nn.Identity()

    def forward(self, queries: Tensor, projection: Projection, values: Tensor) -> Tensor:
        """The change to queries (B, Q, C), from maps that have been through `value_proj`."""
        by_head = (*queries.shape[:2], self.heads, -1)
        hits = projection.hits.to(projection.anchors.dtype)
        mixed = sample(
            torch.unflatten(values, -1, (self.heads, -1)),
            self.windows,
            projection.anchors,
            hits / hits.sum(1, keepdim=True).clamp(min=1),
            self.sampling_offsets(queries).view(*by_head, 2),
            self.attention_weights(queries).view(by_head).softmax(-1),
        )
        return self.output_proj.forward(mixed)


class Refiner(nn.Module):
    """Self-attention, cross-attention and a feed-forward block, each residual and normalised.

    One that takes each proposal `alone` has no self-attention.
    """

    def __init__(self, config: ModelConfig, *, alone: bool = False) -> None:
        super().__init__()
        self.self_attention = None if alone else SelfAttention(config)
        self.cross_attention = CrossAttention(config)
        self.expand = nn.Linear(config.channels, config.mlp_width)
        self.contract = nn.Linear(config.mlp_width, config.channels)
        self.norms = nn.ModuleList(nn.LayerNorm(config.channels) for _ in range(3))
        self.dropout = nn.Dropout(config.dropout)
        self.object_attention = ObjectAttention(config) if config.object_tokens else None

    def forward(
        self,
        queries: Tensor,
        poses: Tensor,
        projection: Projection,
        values: Tensor,
        objects: Objects | None,
    ) -> Tensor:
        if self.self_attention:
            queries = queries + self.dropout(self.self_attention(queries, poses))
        queries = self.norms[0](queries)
        seen = self.cross_attention(queries, projection, values)
        if self.object_attention:
            seen = seen + self.object_attention(poses, objects)
        queries = self.norms[1](queries + self.dropout(seen))
        hidden = self.dropout(self.expand(queries).relu())
        refined: Tensor = self.norms[2](queries + self.dropout(self.contract(hidden)))
        return refined
