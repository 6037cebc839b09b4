"""A town's scenery, built a square tile at a time as the ego comes near.

So a frame costs the same in any size of town. Recent tiles are kept for the next route.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints, compiled
from ipad_sim.maps.town import Town
from ipad_sim.sensors import roads, signals
from ipad_sim.sensors.meshes import Mesh, Paint, Scenery, Surface, ground, join

RANGE_M = 120.0
"""Roads within about this distance are drawn."""

_TILE_M = 64.0
_CELL_M = 16.0  # The scenery is gathered anew when the ego enters another cell of this size.
_DETAIL_RANGE_M = 45.0
_PAINT_RANGE_M = 75.0
_FURNITURE_RANGE_M = 110.0
_NEAR_STEP_M, _FAR_STEP_M = 2.0, 8.0
_FAR_NARROWEST_M = 0.7
_FAR_SUNK_M = 0.07  # Coarse ground lies under the detailed ground where the two overlap.
_KEPT_TILES = 384
_KEPT_CELLS = 48  # Worlds that take turns in one process need one each.


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The part of a town around one place.

    Attributes:
        heads: (H, 4) from `signals.light_head`.
        head_lights: (H,), the light that each head shows.
    """

    mesh: Mesh
    paint: Paint
    heads: Floats
    head_lights: Ints


class _Tile(NamedTuple):
    """Everything in one square, and the distances between which each row of it is drawn."""

    whole: Surroundings
    triangle_ranges_m: Floats
    paint_ranges_m: Floats


def surroundings(town: Town, x: float, y: float, z: float) -> Surroundings:
    """What can be seen from about this point."""
    return _gather(town, math.floor(x / _CELL_M), math.floor(y / _CELL_M), math.floor(z))


def scenery_around(town: Town, position: Floats, lights: Ints) -> Scenery:
    """The `surroundings` of a point (3,) on the ground, given each of the town's `Light`s."""
    around = surroundings(town, *position.tolist())
    return _lit(around, tuple(lights[around.head_lights].tolist()))


@lru_cache(maxsize=_KEPT_CELLS)
def _lit(around: Surroundings, colours: tuple[int, ...]) -> Scenery:
    return Scenery(
        around.mesh, around.paint, signals.lit_lamps(around.heads, np.array(colours, int))
    )


@lru_cache(maxsize=_KEPT_CELLS)
def _gather(town: Town, column: int, row: int, level_m: int) -> Surroundings:
    x, y = (column + 0.5) * _CELL_M, (row + 0.5) * _CELL_M
    centre = np.array([x, y])
    (left, bottom), (right, top) = ((centre + side * RANGE_M) // _TILE_M for side in (-1, 1))
    tiles = [
        _tile(town, i, j)
        for i in range(int(left), int(right) + 1)
        for j in range(int(bottom), int(top) + 1)
        if math.hypot(_outside_m(x, i), _outside_m(y, j)) < RANGE_M
    ]

    meshes, paints = [], []
    for whole, triangle_ranges_m, paint_ranges_m in tiles:
        mesh, paint = whole.mesh, whole.paint
        # Low verges would only repeat the plain that the renderer lays under the ego.
        is_verge = mesh.surfaces == Surface.TERRAIN.value
        wanted = ~is_verge | (mesh.triangles[:, 0, 2] > level_m + 1)
        meshes.append(mesh.take(_in_range(mesh.triangles, triangle_ranges_m, centre, wanted)))
        wanted = np.ones(len(paint_ranges_m), bool)
        paints.append(paint.take(_in_range(paint.quads, paint_ranges_m, centre, wanted)))
    return Surroundings(
        mesh=join(meshes),
        paint=join(paints),
        heads=np.concatenate([tile.whole.heads for tile in tiles]),
        head_lights=np.concatenate([tile.whole.head_lights for tile in tiles]),
    )


@compiled
def _in_range(shapes: Floats, ranges_m: Floats, centre: Floats, wanted: Bools) -> Ints:
    """The wanted rows whose first corner is between their two distances from `centre`."""
    rows, count = np.empty(len(shapes), np.int64), 0
    for row in range(len(shapes)):
        x, y = shapes[row, 0, 0] - centre[0], shapes[row, 0, 1] - centre[1]
        rows[count] = row
        count += wanted[row] & (ranges_m[row, 0] <= math.sqrt(x * x + y * y) < ranges_m[row, 1])
    return rows[:count]


def _outside_m(coordinate_m: float, tile: int) -> float:
    """How far a coordinate is from those of a column or row of tiles."""
    return max(tile * _TILE_M - coordinate_m, coordinate_m - (tile + 1) * _TILE_M, 0.0)


def _corner(column: int, row: int) -> Floats:
    return np.array([column * _TILE_M, row * _TILE_M])


@lru_cache(maxsize=_KEPT_TILES)
def _tile(town: Town, column: int, row: int) -> _Tile:
    low, high = _corner(column, row), _corner(column + 1, row + 1)

    def inside(points: Floats) -> Ints:
        return np.flatnonzero(((points[:, :2] >= low) & (points[:, :2] < high)).all(axis=1))

    lanes = town.lanes
    x, y = (low + high) / 2
    segments = town.segments_near(x, y, _TILE_M / math.sqrt(2))
    segments = np.sort(segments[inside(lanes.points[segments])])
    near = roads.stretches_of(lanes, segments, _NEAR_STEP_M)
    far = roads.stretches_of(lanes, segments, _FAR_STEP_M)

    light_lines, sign_lines = inside(town.light_lines.poses), inside(town.sign_lines.poses)
    heads = [signals.light_head(town, line) for line in light_lines]
    signs = [signals.stop_sign(town, line) for line in sign_lines]
    bars = [signals.stop_paint(town, town.light_lines, line, word=False) for line in light_lines]
    stops = [signals.stop_paint(town, town.sign_lines, line, word=True) for line in sign_lines]
    crosswalks = town.crosswalks[inside(town.crosswalks[:, 0])]

    wide = far.where(2 * far.half_widths_m.max(axis=1) > _FAR_NARROWEST_M)
    coarse = roads.surfaces(lanes, wide).placed((0, 0, -_FAR_SUNK_M))
    meshes = [
        (join([Mesh(), *signs, *(mesh for mesh, _ in heads)]), 0, _FURNITURE_RANGE_M),
        (roads.surfaces(lanes, near), 0, _DETAIL_RANGE_M),
        (coarse, _DETAIL_RANGE_M - 2 * _FAR_STEP_M, RANGE_M),
        (join([roads.aprons(lanes, far), roads.underlay(crosswalks)]), 0, _DETAIL_RANGE_M),
        (ground(roads.verges(lanes, far), Surface.TERRAIN), 0, RANGE_M),
    ]
    paint = join([*bars, *stops, roads.markings(lanes, near), *map(signals.zebra, crosswalks)])
    whole = Surroundings(
        mesh=join([mesh for mesh, _, _ in meshes]),
        paint=paint,
        heads=np.array([place for _, place in heads]).reshape(-1, 4),
        head_lights=town.light_lines.owners[light_lines],
    )
    # Translucent paint is fine detail: lettering and zebra stripes.
    paint_range_m = np.where(paint.opacities < 1, _DETAIL_RANGE_M, _PAINT_RANGE_M)
    return _Tile(
        whole,
        np.repeat([row[1:] for row in meshes], [len(row[0].triangles) for row in meshes], axis=0),
        np.column_stack([np.zeros_like(paint_range_m), paint_range_m]),
    )
