"""Puts each actor's model, shadow and lamps where the actor is."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints, compiled
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.sensors.meshes import Lamps, Mesh, Paint, Scenery, Surface, join
from ipad_sim.sensors.models import actor_models
from ipad_sim.world.state import ActorKind, Actors

RANGE_M = 130.0
"""Actors farther away than this are not drawn."""

_DETAIL_RANGE_M = 40.0
_SHADOW = np.array([[[-0.55, 0.58, 0], [-0.55, -0.58, 0], [0.55, -0.58, 0], [0.55, 0.58, 0]]])
_SHADOW_OPACITY = 0.6
_BULB_RADIUS_M = 0.13
_BULB_GLARE_RAD = 0.002
_BULB_BEAM_RAD = 1.6
_BEACON_SCALE = 2.5  # Of a bulb's size, and of its beam, which then has no dark side.
_HEADING, _ELEVATION, _PITCH, _LENGTH, _WIDTH, _HEIGHT = range(HEADING, HEADING + 6)


class _Catalogue(NamedTuple):
    """All models end to end. `starts` and `counts` have a row for each kind."""

    mesh: Mesh
    starts: Ints
    near_counts: Ints
    far_counts: Ints
    bulb_positions: Floats
    bulb_colours: Floats
    is_beacon: Bools
    bulb_starts: Ints
    bulb_counts: Ints


@cache
def _catalogue() -> _Catalogue:
    models = actor_models()
    meshes = [join([*model.parts, *model.details]) for model in models]
    counts = np.array([len(mesh.triangles) for mesh in meshes])
    bulbs = [bulb for model in models for bulb in model.bulbs]
    bulb_counts = np.array([len(model.bulbs) for model in models])
    return _Catalogue(
        mesh=join(meshes),
        starts=np.cumsum(counts) - counts,
        near_counts=counts,
        far_counts=np.array([len(join(model.parts).triangles) for model in models]),
        bulb_positions=np.array([[bulb.position] for bulb in bulbs]),
        bulb_colours=np.array([bulb.colour for bulb in bulbs], dtype=float),
        is_beacon=np.array([bulb.is_beacon for bulb in bulbs]),
        bulb_starts=np.cumsum(bulb_counts) - bulb_counts,
        bulb_counts=bulb_counts,
    )


def place_actors(actors: Actors | None, viewer: Floats, *, lit: bool) -> Scenery:
    """The actors in range of `viewer` (3,). Vehicles' lamps are on if `lit`."""
    if actors is None or not len(actors.ids):
        return Scenery()
    boxes = _boxes(actors)
    models, kinds = _catalogue(), actors.kinds
    distance = np.hypot(boxes[:, X] - viewer[X], boxes[:, Y] - viewer[Y])
    seen = (distance < RANGE_M).astype(np.int64)

    counts = np.where(
        distance < _DETAIL_RANGE_M, models.near_counts[kinds], models.far_counts[kinds]
    )
    triangles, rows, owners = _copy(
        models.mesh.triangles, models.starts[kinds], counts * seen, boxes
    )
    surfaces = models.mesh.surfaces[rows]
    palette = np.concatenate([actors.colours, models.mesh.colours], dtype=float)
    colour_rows = np.where(surfaces == Surface.BODYWORK.value, owners, rows + len(boxes))
    mesh = Mesh(triangles, palette.take(colour_rows, axis=0), surfaces)

    shadows, _, _ = _copy(_SHADOW, 0 * seen, seen, boxes)
    paint = Paint(shadows, np.zeros(3), np.array(_SHADOW_OPACITY))
    return Scenery(mesh, paint, _lamps(boxes, kinds, seen, lit))


def _boxes(actors: Actors) -> Floats:
    """(A, 8): pose, elevation, pitch and size, checked."""
    count = len(actors.ids)
    scalars = (actors.kinds, actors.elevations_m, actors.pitches_rad)
    triples = (actors.poses, actors.sizes_m, actors.colours)
    if any(a.shape != (count,) for a in scalars) or any(a.shape != (count, 3) for a in triples):
        raise InputError(f"Every array of Actors needs one row for each of the {count} ids.")
    if actors.kinds.min() < 0 or actors.kinds.max() >= len(ActorKind):
        raise InputError("An actor's kind must be an ActorKind.")
    columns = [actors.poses, actors.elevations_m, actors.pitches_rad, actors.sizes_m]
    return np.ascontiguousarray(np.column_stack(columns), dtype=float)


def _lamps(boxes: Floats, kinds: Ints, seen: Ints, lit: bool) -> Lamps:
    models = _catalogue()
    positions, rows, owners = _copy(
        models.bulb_positions, models.bulb_starts[kinds], models.bulb_counts[kinds] * seen, boxes
    )
    shining = models.is_beacon[rows] | lit
    rows, heading = rows[shining], boxes[owners[shining], _HEADING]
    forward = np.sign(models.bulb_positions[rows, :, X])
    scale = np.where(models.is_beacon[rows], _BEACON_SCALE, 1.0)
    return Lamps(
        positions=positions[shining, 0],
        facings=forward * np.column_stack([np.cos(heading), np.sin(heading)]),
        beams_rad=_BULB_BEAM_RAD * scale,
        radii_m=_BULB_RADIUS_M * scale,
        glares_rad=_BULB_GLARE_RAD * scale,
        colours=models.bulb_colours[rows],
    )


@compiled
def _copy(shapes: Floats, starts: Ints, counts: Ints, boxes: Floats) -> tuple[Floats, Ints, Ints]:
    """Stretch `counts` rows of `shapes` (S, N, 3), from `starts` on, to fit each box.

    Returns the copies, and for each the row of `shapes` and of `boxes` that it came from.
    """
    total = 0
    for count in counts:
        total += count
    copies = np.empty((total, shapes.shape[1], 3))
    rows, owners = np.empty(total, np.int64), np.empty(total, np.int64)
    copy = 0
    for owner in range(len(boxes)):
        box = boxes[owner]
        cos_heading, sin_heading = math.cos(box[_HEADING]), math.sin(box[_HEADING])
        cos_pitch, sin_pitch = math.cos(box[_PITCH]), math.sin(box[_PITCH])
        for row in range(starts[owner], starts[owner] + counts[owner]):
            for corner in range(shapes.shape[1]):
                ahead = shapes[row, corner, 0] * box[_LENGTH]
                left = shapes[row, corner, 1] * box[_WIDTH]
                up = shapes[row, corner, 2] * box[_HEIGHT]
                level = ahead * cos_pitch - up * sin_pitch
                copies[copy, corner, 0] = box[X] + level * cos_heading - left * sin_heading
                copies[copy, corner, 1] = box[Y] + level * sin_heading + left * cos_heading
                copies[copy, corner, 2] = box[_ELEVATION] + ahead * sin_pitch + up * cos_pitch
            rows[copy], owners[copy] = row, owner
            copy += 1
    return copies, rows, owners
