"""A town's scenery, built a square tile at a time as the ego comes near.

So a frame costs the same in any size of town. Recent tiles are kept for the next route.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ipad_sim.arrays import Floats, Ints
from ipad_sim.render import roads, signals
from ipad_sim.render.meshes import Mesh, Paint, Surface, ground, join
from ipad_sim.town.town import Town

RANGE_M = 120.0
"""Roads within about this distance are drawn."""

_TILE_M = 64.0
_CELL_M = 16.0  # The scenery is gathered anew when the ego enters another cell of this size.
_DETAIL_RANGE_M = 55.0
_PAINT_RANGE_M = 85.0
_NEAR_STEP_M, _FAR_STEP_M = 2.0, 8.0
_KEPT_TILES = 384


class Surroundings(NamedTuple):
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
    near: Mesh
    far: Mesh
    verges: Floats
    paint: Paint
    furniture: Mesh
    heads: Floats
    head_lights: Ints


def surroundings(town: Town, x: float, y: float, z: float) -> Surroundings:
    """What can be seen from about this point."""
    return _gather(town, math.floor(x / _CELL_M), math.floor(y / _CELL_M), math.floor(z))


@lru_cache(maxsize=4)
def _gather(town: Town, column: int, row: int, level_m: int) -> Surroundings:
    centre = (np.array([column, row]) + 0.5) * _CELL_M
    (left, bottom), (right, top) = ((centre + side * RANGE_M) // _TILE_M for side in (-1, 1))
    tiles = [
        _tile(town, i, j)
        for i in range(int(left), int(right) + 1)
        for j in range(int(bottom), int(top) + 1)
        if math.dist(centre, centre.clip(_corner(i, j), _corner(i + 1, j + 1))) < RANGE_M
    ]

    def within(shapes: Floats, range_m: float) -> Ints:
        offsets = shapes[:, 0, :2] - centre
        return np.flatnonzero(np.einsum("ij,ij->i", offsets, offsets) < range_m**2)

    # Coarse ground lies a little under the detailed ground, and takes over where that ends.
    near, far = join([tile.near for tile in tiles]), join([tile.far for tile in tiles])
    far_rows = np.setdiff1d(
        within(far.triangles, RANGE_M),
        within(far.triangles, _DETAIL_RANGE_M - 2 * _FAR_STEP_M),
        assume_unique=True,
    )
    # Lower verges would only repeat the plain that the renderer lays under the ego.
    verges = np.concatenate([tile.verges for tile in tiles])
    meshes = [
        *(tile.furniture for tile in tiles),
        near.take(within(near.triangles, _DETAIL_RANGE_M)),
        far.take(far_rows),
        ground(verges[verges[..., 2].max(axis=1) > level_m + 1], Surface.TERRAIN),
    ]
    paint = join([tile.paint for tile in tiles])
    return Surroundings(
        mesh=join(meshes),
        paint=paint.take(within(paint.quads, _PAINT_RANGE_M)),
        heads=np.concatenate([tile.heads for tile in tiles]),
        head_lights=np.concatenate([tile.head_lights for tile in tiles]),
    )


def _corner(column: int, row: int) -> Floats:
    return np.array([column, row]) * _TILE_M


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
    paint = [
        *(signals.stop_paint(town, town.light_lines, line, word=False) for line in light_lines),
        *(signals.stop_paint(town, town.sign_lines, line, word=True) for line in sign_lines),
        roads.markings(lanes, near),
        *(signals.crosswalk_paint(town.crosswalks[i]) for i in inside(town.crosswalks[:, 0])),
    ]
    return _Tile(
        near=roads.surfaces(lanes, near),
        far=roads.surfaces(lanes, far).placed((0, 0, -0.07)),
        verges=roads.verges(lanes, far),
        paint=join(paint),
        furniture=join([Mesh(), *signs, *(mesh for mesh, _ in heads)]),
        heads=np.array([place for _, place in heads]).reshape(-1, 4),
        head_lights=town.light_lines.owners[light_lines],
    )
