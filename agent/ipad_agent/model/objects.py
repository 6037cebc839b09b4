"""Object tokens: the cells of any camera that look most like an actor, placed in metres.

Pillars see only the ground that a proposal covers. Through these tokens each query also reaches
what is far to the side or behind, and knows where that will be when its own pose is due.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ipad_agent.model.cameras import unproject
from ipad_agent.model.config import ModelConfig
from ipad_agent.model.layout import Layout
from ipad_sim.datasets.samples import POSE_PERIOD_S

KINDS = ("nothing", "vehicle", "emergency vehicle", "bicycle", "walker", "still thing")

_WIDTH = 160
_PAIR_WIDTH = 32
_TIE_BREAK = 1e-12
"""Cells of a plain surface tie, and `topk` picks others for each type and device."""
_BESIDE_A_PEAK = 2.5
"""The logit of a cell falls by this if a neighbour's is higher, so that one actor takes few."""
_USUAL_LOG_RANGE, _MOST_LOG_CHANGE = 3.0, 3.0
_SPEED_UNIT_MPS = 5.0
_RAY_FEATURES, _PLACE_FEATURES, _PAIR_FEATURES = 8, 11, 11


class Objects(NamedTuple):
    """K tokens for each of B samples, in the network's frame.

    Attributes:
        heat: (B, cells), the logit that each cell of the feature maps is an actor's middle.
        cells: (B, K), those that became tokens.
        eyes_m: (B, K, 2), where their cameras are.
        rays: (B, K, 2), unit vectors along the ground from there.
        log_ranges: (B, K), of each actor's centre along its ray, in metres.
        aside_m: (B, K), of its centre to the left of the ray.
        directions: (B, K, 2), about the cosine and sine of its heading.
        velocities_mps: (B, K, 2).
        log_sizes: (B, K, 2), of its length and width in metres.
        kind_logits: (B, K, KINDS).
        features: (B, K, C).
    """

    heat: Tensor
    cells: Tensor
    eyes_m: Tensor
    rays: Tensor
    log_ranges: Tensor
    aside_m: Tensor
    directions: Tensor
    velocities_mps: Tensor
    log_sizes: Tensor
    kind_logits: Tensor
    features: Tensor

    @property
    def centres_m(self) -> Tensor:
        """(B, K, 2)."""
        offsets_m = torch.stack([self.log_ranges.exp(), self.aside_m], -1)
        return self.eyes_m + turned(offsets_m, self.rays)


def turned(vectors: Tensor, by: Tensor) -> Tensor:
    """Vectors (..., 2), rotated by the angle whose cosine and sine are `by` (..., 2)."""
    (x, y), (cos, sin) = vectors.unbind(-1), by.unbind(-1)
    return torch.stack([x * cos - y * sin, x * sin + y * cos], -1)


def turned_back(vectors: Tensor, by: Tensor) -> Tensor:
    """Undoes `turned`."""
    (x, y), (cos, sin) = vectors.unbind(-1), by.unbind(-1)
    return torch.stack([x * cos + y * sin, y * cos - x * sin], -1)


def squash(values: Tensor, scale: float) -> Tensor:
    """From -1 to 1, and half way there at `scale`."""
    return values / (values.abs() + scale)


class Spotter(nn.Module):
    """Finds the tokens, and reads each one's actor from the cells around it."""

    cell_views: Tensor
    cell_pixels: Tensor
    neighbours: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.count, self.views = config.object_tokens, len(config.views)
        self.age_s = config.history_s[0] if config.history_s else None
        channels, layout = config.channels, Layout.of(config)
        self.heat = nn.Linear(channels, 1)
        nn.init.constant_(self.heat.bias, -4.0)
        self.of_cells = nn.Linear(9 * channels, _WIDTH)
        self.of_ray = nn.Linear(_RAY_FEATURES, _WIDTH)
        self.of_view = nn.Parameter(torch.zeros(self.views, _WIDTH))
        self.hidden = nn.ModuleList(nn.Linear(_WIDTH, _WIDTH) for _ in range(2))
        self.norm = nn.LayerNorm(_WIDTH)
        self.measures = nn.Linear(_WIDTH, 8 + len(KINDS))
        self.measures.weight.data *= 0.1
        self.of_looks = nn.Linear(_WIDTH, channels)
        self.of_place = nn.Linear(_PLACE_FEATURES + len(KINDS), channels)
        self.output = nn.Linear(channels, channels)

        rows, columns = layout.grid
        views, pixels = torch.zeros(rows, columns, dtype=torch.long), torch.ones(rows, columns, 3)
        for view, window in enumerate(layout.cells):
            views[window.rows, window.columns] = view
            own = pixels[window.rows, window.columns]
            own[..., 0] = config.stride * (torch.arange(window.width) + 0.5)
            own[..., 1] = config.stride * (torch.arange(window.height)[:, None] + 0.5)
        shifts = torch.arange(-1, 2)
        down = (torch.arange(rows)[:, None] + shifts).clamp(0, rows - 1)
        across = (torch.arange(columns)[:, None] + shifts).clamp(0, columns - 1)
        neighbours = columns * down[:, None, :, None] + across[:, None]
        self.register_buffer("cell_views", views.flatten(), persistent=False)
        self.register_buffer("cell_pixels", pixels.view(-1, 3), persistent=False)
        self.register_buffer("neighbours", neighbours.reshape(-1, 9), persistent=False)

    def forward(self, maps: Tensor, image_from_frame: Tensor) -> Objects:
        """From maps (B, rows, columns, C), and matrices as in `Inputs`."""
        precision = image_from_frame.dtype
        heat = self.heat(maps).squeeze(-1).to(precision)
        cells = self._strongest(heat.detach())
        views = self.cell_views[cells]
        eyes_m, rays, about_ray = self._rays(cells, views, image_from_frame)

        firsts = torch.arange(len(maps), device=maps.device) * len(self.neighbours)
        around = (firsts[:, None, None] + self.neighbours[cells]).flatten()
        seen = maps.reshape(-1, maps.shape[-1]).index_select(0, around).view(*cells.shape, -1)
        looks = self.of_cells(seen) + self.of_ray(about_ray)
        looks = (looks + functional.embedding(views, self.of_view)).relu()
        for layer in self.hidden:
            looks = looks + layer(looks).relu()
        looks = self.norm(looks)
        parts = self.measures(looks).to(precision).split([1, 1, 2, 2, 2, len(KINDS)], -1)
        ranges, aside, directions, velocities, log_sizes, kind_logits = parts
        objects = Objects(
            heat=heat.flatten(1),
            cells=cells,
            eyes_m=eyes_m,
            rays=rays,
            log_ranges=_USUAL_LOG_RANGE + ranges[..., 0].clamp(-_MOST_LOG_CHANGE, _MOST_LOG_CHANGE),
            aside_m=aside[..., 0],
            directions=turned(directions, rays),
            velocities_mps=turned(velocities * _SPEED_UNIT_MPS, rays),
            log_sizes=log_sizes.clamp(-_MOST_LOG_CHANGE, _MOST_LOG_CHANGE),
            kind_logits=kind_logits,
            features=looks,
        )
        features = (self.of_looks(looks) + self.of_place(_place(objects).detach())).relu()
        return objects._replace(features=self.output(features))

    def _strongest(self, heat: Tensor) -> Tensor:
        highest = functional.max_pool2d(heat[:, None], 3, 1, 1)[:, 0]
        ranks = (heat - _BESIDE_A_PEAK * (heat < highest)).flatten(1).double()
        order = torch.arange(ranks.shape[1], dtype=ranks.dtype, device=ranks.device)
        return (ranks - _TIE_BREAK * order).topk(self.count).indices

    def _rays(
        self, cells: Tensor, views: Tensor, image_from_frame: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The tokens' eyes and rays, and numbers about each ray and the car's motion along it."""
        inverses, positions_m = unproject(image_from_frame)
        samples = torch.arange(len(cells), device=cells.device)[:, None]
        inverse, eyes_m = inverses[samples, views], positions_m[samples, views, :2]
        directions = (inverse * self.cell_pixels[cells][..., None, :]).sum(-1)
        level = directions[..., :2].norm(dim=-1, keepdim=True).clamp(min=1e-6)
        rays, rise = directions[..., :2] / level, directions[..., 2:] / level
        own_mps = torch.zeros_like(rays)
        if self.age_s:
            moved_m = eyes_m - positions_m[samples, views + self.views, :2]
            own_mps = turned_back(moved_m / self.age_s, rays)
        # A ray is longer towards the image's edge, where things are drawn larger.
        numbers = rays, 8 * rise, 2 * squash(rise, 0.04), 4 * (level - 1), own_mps / 4
        return eyes_m, rays, torch.cat([*numbers, own_mps.norm(dim=-1, keepdim=True) / 4], -1)


def _place(objects: Objects) -> Tensor:
    """(B, K, ...), numbers near 1 that say where each actor is, and what it is."""
    centres_m = objects.centres_m
    numbers = (
        centres_m / 30,
        2 * squash(centres_m, 6.0),
        objects.log_ranges[..., None] - _USUAL_LOG_RANGE,
        objects.directions,
        objects.velocities_mps / _SPEED_UNIT_MPS,
        objects.log_sizes,
        2 * objects.kind_logits.softmax(-1),
    )
    return torch.cat(numbers, -1)


class ObjectAttention(nn.Module):
    """Each query meets each token, and keeps the strongest of every feature of those pairs."""

    times_s: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.half_size_m = config.half_length_m, config.half_width_m
        self.centre_ahead_m = config.centre_ahead_m
        self.of_geometry = nn.Conv2d(_PAIR_FEATURES, _PAIR_WIDTH, 1, bias=False)
        self.of_geometry.weight.data *= 3
        self.of_token = nn.Linear(config.channels, _PAIR_WIDTH)
        self.of_pair = nn.Conv2d(_PAIR_WIDTH, _PAIR_WIDTH, 1, bias=False)
        self.output = nn.Linear(_PAIR_WIDTH, config.channels)
        times_s = POSE_PERIOD_S * torch.arange(1, config.poses + 1).repeat(config.proposals)
        self.register_buffer("times_s", times_s[:, None], persistent=False)

    def forward(self, poses: Tensor, objects: Objects) -> Tensor:
        """The change to the queries (B, Q, C) whose poses are (B, Q, 3)."""
        # As images of queries by tokens: convolutions are quicker here than matrix products.
        geometry = self._geometry(poses, objects).contiguous(memory_format=torch.channels_last)
        tokens = self.of_token(objects.features).transpose(1, 2)[:, :, None]
        pairs = self.of_pair(self.of_geometry(geometry).add_(tokens).relu_())
        strongest = functional.max_pool2d(pairs, (1, pairs.shape[3]))
        return self.output.forward(strongest[..., 0].transpose(1, 2))

    @torch.no_grad()
    def _geometry(self, poses: Tensor, objects: Objects) -> Tensor:
        """(B, features, Q, K): each actor, gone on at its velocity, as seen from each pose."""
        x, y, heading = poses[..., None].unbind(-2)
        cos, sin = heading.cos(), heading.sin()

        def of_actors(pairs: Tensor) -> tuple[Tensor, ...]:
            return pairs.movedim(-1, 0).contiguous()[:, :, None].unbind(0)

        (actor_x, actor_y), (vx, vy) = map(of_actors, (objects.centres_m, objects.velocities_mps))
        actor_cos, actor_sin = of_actors(functional.normalize(objects.directions, dim=-1, eps=1e-3))
        half_length, half_width = of_actors(objects.log_sizes.exp() / 2)
        dx = actor_x + vx * self.times_s - (x + cos * self.centre_ahead_m)
        dy = actor_y + vy * self.times_s - (y + sin * self.centre_ahead_m)
        ahead, left = dx * cos + dy * sin, dy * cos - dx * sin
        aligned, crossed = actor_cos * cos + actor_sin * sin, actor_sin * cos - actor_cos * sin
        along, across = aligned.abs(), crossed.abs()
        gap_ahead = ahead.abs() - half_length * along - half_width * across - self.half_size_m[0]
        gap_aside = left.abs() - half_length * across - half_width * along - self.half_size_m[1]
        # The same from the actor's side: how far it has yet to come, and by how much it misses.
        to_come = -(dx * actor_cos + dy * actor_sin)
        own_half_m = self.half_size_m[0] * across + self.half_size_m[1] * along
        miss = (dy * actor_cos - dx * actor_sin).abs() - half_width - own_half_m
        features = (
            squash(ahead, 15.0),
            squash(left, 4.0),
            squash(gap_ahead, 4.0),
            squash(gap_aside, 1.0),
            squash(torch.maximum(gap_ahead, gap_aside), 1.5),
            squash(to_come, 15.0),
            squash(miss, 1.5),
            squash(vx * cos + vy * sin, 8.0),
            aligned / 2,
            crossed / 2,
            (self.times_s / self.times_s[-1] - 0.5).expand_as(ahead),
        )
        return torch.stack(features, 1)
