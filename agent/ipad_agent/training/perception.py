"""Labels and losses for seeing: the object tokens' actors, and each cell's depth and class."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ipad_agent.model.config import ModelConfig
from ipad_agent.model.layout import Layout
from ipad_agent.model.objects import KINDS, Objects, turned_back
from ipad_sim.core.arrays import Floats, Image, Ints, compiled
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.datasets.samples import SIGHT_LOG_STEP, SIGHT_NEAREST_M, Boxes
from ipad_sim.sensors.solids import Label
from ipad_sim.world.state import ActorKind

_STILL = KINDS.index("still thing")
_KIND_OF = np.full(len(ActorKind), _STILL)
_KIND_OF[[ActorKind.CAR, ActorKind.VAN, ActorKind.TRUCK]] = KINDS.index("vehicle")
_KIND_OF[ActorKind.EMERGENCY_VEHICLE] = KINDS.index("emergency vehicle")
_KIND_OF[ActorKind.BICYCLE] = KINDS.index("bicycle")
_KIND_OF[ActorKind.WALKER] = KINDS.index("walker")
_RANGE_M, _SMALL_RANGE_M = 125.0, 55.0
"""How far vehicles are labelled, and all else."""
_FAST_MPS = 9.5

_UNKNOWN = -100
"""The class that cross-entropy leaves out."""
_SIGHT_CLASSES = (
    (Label.ROAD,),
    (Label.ROAD_LINE,),
    (Label.SIDEWALK, Label.TERRAIN),
    (Label.SKY,),
    (Label.POLE, Label.TRAFFIC_LIGHT, Label.TRAFFIC_SIGN),
    (Label.CAR, Label.VAN, Label.TRUCK, Label.EMERGENCY_VEHICLE, Label.CAR_DOOR),
    (Label.WALKER, Label.BICYCLE, Label.RIDER),
    (Label.CONE, Label.BARRIER, Label.WARNING_SIGN, Label.PROP),
)
_CLASS_OF = np.full(256, _UNKNOWN)
for _number, _labels in enumerate(_SIGHT_CLASSES):
    _CLASS_OF[list(_labels)] = _number
_SKY = int(_CLASS_OF[Label.SKY])

_MIN_DEPTH_M = 0.3
_PIXEL = 2
"""Occlusion is worked out on squares of this many pixels."""
_LEAST_IN_SIGHT = 0.2
_LEAST_HEAT = 0.1
_LEFT, _RIGHT, _TOP, _BOTTOM = range(4)


class ObjectLabels(NamedTuple):
    """For B samples with up to M actors.

    Attributes:
        heat: (B, cells), 1 at the middle of what shows of an actor, and falling around it.
        owners: (B, cells), which actor that is, from 1; or 0.
        actors: (B, M + 1, 9): centre, direction, velocity, logarithms of the size, and kind.
    """

    heat: Tensor
    owners: Tensor
    actors: Tensor


def label_objects(boxes: Sequence[Boxes], matrices: Floats, config: ModelConfig) -> ObjectLabels:
    """From each sample's actors, and matrices (B, F * V, 3, 4) as in `Inputs`."""
    layout = Layout.of(config)
    heat = np.zeros((len(boxes), *layout.grid), np.float32)
    owners = np.zeros(heat.shape, np.int64)
    actors = np.zeros((len(boxes), 1 + max(len(own.poses) for own in boxes), 9), np.float32)
    for sample, own in enumerate(boxes):
        kinds, away_m = _KIND_OF[own.kinds], np.hypot(own.poses[:, X], own.poses[:, Y])
        is_vehicle = own.kinds <= ActorKind.EMERGENCY_VEHICLE
        near = np.flatnonzero(away_m < np.where(is_vehicle, _RANGE_M, _SMALL_RANGE_M))
        far_first = near[np.argsort(-away_m[near], kind="stable")]
        solids = np.column_stack([own.poses, own.heights_m, own.sizes_m]).astype(float)
        for view, window in enumerate(layout.cells):
            place = sample, window.rows, window.columns
            matrix = matrices[sample, view].astype(float)
            _mark(solids, far_first, matrix, config.stride, heat[place], owners[place])
        headings = own.poses[:, HEADING]
        directions = np.column_stack([np.cos(headings), np.sin(headings)])
        motion = directions, directions * own.speeds_mps[:, None]
        actors[sample, 1 : len(kinds) + 1] = np.column_stack(
            [own.poses[:, :HEADING], *motion, np.log(own.sizes_m[:, :2]), kinds]
        )
    flat = (array.reshape(len(boxes), -1) for array in (heat, owners))
    return ObjectLabels(*map(torch.from_numpy, (*flat, actors)))


@compiled
def _outline(solid: Floats, matrix: Floats, bounds: Floats) -> None:
    """The pixels' bounds of what is in front of a camera of a box: pose, height and size."""
    x, y, heading, bottom_m, length_m, width_m, height_m = solid
    cos, sin = math.cos(heading), math.sin(heading)
    bounds[_LEFT] = bounds[_TOP] = np.inf
    bounds[_RIGHT] = bounds[_BOTTOM] = -np.inf
    for ahead_m in np.linspace(-length_m / 2, length_m / 2, 7):
        for left_m in (-width_m / 2, width_m / 2):
            px, py = x + cos * ahead_m - sin * left_m, y + sin * ahead_m + cos * left_m
            for pz in (bottom_m, bottom_m + height_m):
                depth = matrix[2, 0] * px + matrix[2, 1] * py + matrix[2, 2] * pz + matrix[2, 3]
                if depth > _MIN_DEPTH_M:
                    u = matrix[0, 0] * px + matrix[0, 1] * py + matrix[0, 2] * pz + matrix[0, 3]
                    v = matrix[1, 0] * px + matrix[1, 1] * py + matrix[1, 2] * pz + matrix[1, 3]
                    bounds[_LEFT] = min(bounds[_LEFT], u / depth)
                    bounds[_RIGHT] = max(bounds[_RIGHT], u / depth)
                    bounds[_TOP] = min(bounds[_TOP], v / depth)
                    bounds[_BOTTOM] = max(bounds[_BOTTOM], v / depth)


@compiled
def _mark(
    solids: Floats, far_first: Ints, matrix: Floats, stride: int, heat: Floats, owners: Ints
) -> None:
    """Fill one view's cells. Each actor is taken to hide all within its outline's rectangle."""
    rows, columns = heat.shape[0] * stride // _PIXEL, heat.shape[1] * stride // _PIXEL
    hidden, bounds = np.zeros((rows, columns), np.bool_), np.empty(4)
    for actor in far_first[::-1]:
        _outline(solids[actor], matrix, bounds)
        if not (bounds[_RIGHT] > 0 and bounds[_BOTTOM] > 0):
            continue
        left, top = int(max(bounds[_LEFT], 0) / _PIXEL), int(max(bounds[_TOP], 0) / _PIXEL)
        right = min(int(bounds[_RIGHT] / _PIXEL) + 1, columns)
        bottom = min(int(bounds[_BOTTOM] / _PIXEL) + 1, rows)
        shown, across, down = 0, 0.0, 0.0
        for row in range(top, bottom):
            for column in range(left, right):
                if not hidden[row, column]:
                    shown, across, down = shown + 1, across + column + 0.5, down + row + 0.5
                    hidden[row, column] = True
        if shown and shown >= _LEAST_IN_SIGHT * (right - left) * (bottom - top):
            scale = _PIXEL / stride
            spread = max(0.45, 0.2 * math.sqrt(shown) * scale)
            _add_peak(across / shown * scale, down / shown * scale, spread, actor + 1, heat, owners)


@compiled
def _add_peak(
    across: float, down: float, spread: float, owner: int, heat: Floats, owners: Ints
) -> None:
    """A bell around a place, in cells, which is 1 in its own cell. Earlier ones win ties."""
    middle_row, middle_column, reach = int(down), int(across), int(2.2 * spread) + 1
    own = (middle_row + 0.5 - down) ** 2 + (middle_column + 0.5 - across) ** 2
    for row in range(max(middle_row - reach, 0), min(middle_row + reach + 1, len(heat))):
        for column in range(
            max(middle_column - reach, 0), min(middle_column + reach + 1, heat.shape[1])
        ):
            squared = (row + 0.5 - down) ** 2 + (column + 0.5 - across) ** 2
            value = math.exp((own - squared) / (2 * spread**2))
            if value > max(heat[row, column], _LEAST_HEAT):
                heat[row, column], owners[row, column] = value, owner


def object_errors(
    objects: Objects, labels: ObjectLabels, hazards: float = 1.0
) -> dict[str, Tensor]:
    """Mean errors of the heat, and of what the tokens say of the actors that they fall on.

    `hazards` is as in a recipe's `loss`.
    """
    importance = torch.where(_is_hazard(labels.actors), hazards, 1.0).gather(1, labels.owners)
    misses = importance * (objects.heat.detach().sigmoid() - labels.heat).square()
    focal = functional.binary_cross_entropy_with_logits(
        objects.heat, labels.heat, misses, reduction="sum"
    )
    owners, weights = (
        labels.owners.gather(1, objects.cells),
        (importance * labels.heat).gather(1, objects.cells),
    )
    actors = labels.actors.gather(1, owners[..., None].expand(-1, -1, labels.actors.shape[-1]))
    centres_m, directions, velocities_mps, log_sizes, kinds = torch.split(actors, 2, -1)
    kinds = kinds[..., 0].long()
    ranges_m, aside_m = turned_back(centres_m - objects.eyes_m, objects.rays).unbind(-1)
    ranges_m = ranges_m.clamp(min=1.0)
    errors = {
        "range": (objects.log_ranges - ranges_m.log()).abs(),
        "aside_m": (objects.aside_m - aside_m).abs(),
        "direction": (objects.directions - directions).abs().sum(-1) * (kinds != _STILL),
        "velocity_mps": (objects.velocities_mps - velocities_mps).abs().sum(-1),
        "size": (objects.log_sizes - log_sizes).abs().sum(-1),
    }
    shares = weights / weights.sum().clamp(min=1)
    return {name: (error * shares).sum() for name, error in errors.items()} | {
        "heat": focal / (labels.heat == 1).sum().clamp(min=1),
        "kind": functional.cross_entropy(objects.kind_logits.flatten(0, 1), kinds.flatten()),
    }


def _is_hazard(actors: Tensor) -> Tensor:
    centres_m, _, velocities_mps, _, kinds = torch.split(actors, 2, -1)
    is_person = (kinds[..., 0] == KINDS.index("walker")) | (kinds[..., 0] == KINDS.index("bicycle"))
    is_fast = velocities_mps.square().sum(-1) > _FAST_MPS**2
    return (is_person | is_fast) & (centres_m.square().sum(-1) < _SMALL_RANGE_M**2)


OBJECT_WEIGHTS = {
    "heat": 1.0,
    "kind": 1.0,
    "range": 10.0,
    "aside_m": 0.5,
    "direction": 1.0,
    "velocity_mps": 0.4,
    "size": 0.5,
}
"""What each of `object_errors` counts for in the loss."""


def label_sights(sights: Sequence[Mapping[str, Image]], config: ModelConfig) -> Tensor:
    """(B, rows, columns, 2) bytes on the feature maps, from each sample's sights."""
    layout = Layout.of(config)
    cells = np.full((len(sights), *layout.grid, 2), 255, np.uint8)
    for own, sheet in zip(sights, cells, strict=True):
        for view, window in zip(config.views, layout.cells, strict=False):
            rows, columns = -(-view.height // config.stride), -(-view.width // config.stride)
            sheet[window.rows, window.columns][:rows, :columns] = cv2.resize(
                own[view.name], (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT
            )
    return torch.from_numpy(cells)


def sight_error(predicted: Tensor, sights: Tensor) -> Tensor:
    """Of the logarithms of depth and class logits (B, rows, columns, 1 + classes)."""
    classes = torch.from_numpy(_CLASS_OF).to(sights.device)[sights[..., 1].long()].flatten()
    log_depths = (math.log(SIGHT_NEAREST_M) + SIGHT_LOG_STEP * sights[..., 0]).flatten()
    by_output = predicted.flatten(0, 2).T.float().contiguous()
    solid = (classes != _UNKNOWN) & (classes != _SKY)
    depth_error = ((by_output[0] - log_depths).abs() * solid).sum() / solid.sum().clamp(min=1)
    return 3 * depth_error + functional.cross_entropy(by_output[None, 1:], classes[None])
