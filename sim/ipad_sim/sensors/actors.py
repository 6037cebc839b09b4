"""Puts each actor's model, shadow and lamps where the actor is."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.sensors.meshes import Lamps, Mesh, Paint, Scenery, Surface, join
from ipad_sim.sensors.models import AFTER_DARK, ALWAYS, Bulb, actor_models
from ipad_sim.sensors.simd import inlined
from ipad_sim.world.state import ActorKind, Actors, Lamp

RANGE_M = 130.0
"""Actors farther away than this are not drawn."""

_DETAIL_RANGE_M = 40.0
_SHADOW = np.array([[[-0.55, 0.58, 0], [-0.55, -0.58, 0], [0.55, -0.58, 0], [0.55, 0.58, 0]]])
_SHADOW_OPACITY = 0.6
_BULB_RADIUS_M = 0.13
_BULB_GLARE_RAD = 0.002
_BULB_BEAM_RAD = 1.6
_BEACON_BEAM_RAD = 4.0  # So that it has no dark side.
_BLINK_S = 0.4  # An indicator is on for this long, then off for as long.
_INDICATORS = int(Lamp.LEFT_INDICATOR | Lamp.RIGHT_INDICATOR)
_KINDS = frozenset(map(int, ActorKind))
_BODYWORK = int(Surface.BODYWORK)
_FIRST, _DETAILS, _LAST, _FIRST_BULB, _LAST_BULB = range(5)
_HEADING, _ELEVATION, _PITCH, _LENGTH, _WIDTH, _HEIGHT, _RED = range(HEADING, HEADING + 7)


class _Catalogue(NamedTuple):
    """All models end to end.

    Attributes:
        spans: (kinds, 5), where each model's rows are, by the columns `_FIRST` to `_LAST_BULB`.
    """

    triangles: Floats
    colours: Floats
    surfaces: Ints
    bulb_positions: Floats
    bulb_colours: Floats
    bulb_switches: Ints
    bulb_scales: Floats
    spans: Ints


@dataclass(frozen=True, eq=False)
class PlacedActors(Scenery):
    """Actors as scenery. `rows` (T,) gives each triangle's row of the `Actors`."""

    rows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))


@cache
def _catalogue(own_clothes: bool) -> _Catalogue:
    meshes, spans, first = [], [], 0
    bulbs: list[Bulb] = []
    for model in actor_models(own_clothes=own_clothes):
        meshes.append(join([*model.parts, *model.details]))
        details, last = first + len(join(model.parts).triangles), first + len(meshes[-1].triangles)
        spans.append((first, details, last, len(bulbs), len(bulbs) + len(model.bulbs)))
        bulbs += model.bulbs
        first = last
    positions, colours, switches, scales = map(np.array, zip(*bulbs))
    lamps = positions[:, None].copy(), colours.astype(float), switches, scales
    mesh = join(meshes)
    return _Catalogue(mesh.triangles, mesh.colours, mesh.surfaces, *lamps, np.array(spans))


def place_actors(
    actors: Actors | None,
    viewer: Floats,
    *,
    lit: bool,
    time_s: float = 0.0,
    range_m: float = RANGE_M,
    own_clothes: bool = False,
) -> PlacedActors:
    """The actors in range of `viewer` (3,). Headlights are on if `lit`, and indicators blink."""
    if actors is None or not len(actors.ids):
        return PlacedActors()
    boxes, kinds = _boxes(actors), np.ascontiguousarray(actors.kinds, np.int64)
    switches = np.asarray(actors.lamps, np.int64) | (ALWAYS | AFTER_DARK * lit)
    if int(time_s / _BLINK_S + 1e-6) % 2:
        switches &= ~_INDICATORS
    models = _catalogue(own_clothes)
    if not _KINDS.issuperset(kinds.tolist()):
        raise InputError("An actor's kind must be an ActorKind.")
    mesh, rows, shadows = _bodies(models, boxes, kinds, viewer[X], viewer[Y], float(range_m))
    lamps = _lamps(models, boxes, kinds, switches)
    return PlacedActors(
        Mesh.unchecked(mesh), Paint.unchecked(shadows), Lamps.unchecked(lamps), rows
    )


def _boxes(actors: Actors) -> Floats:
    """(A, 11): pose, elevation, pitch, size and colour, checked."""
    count = len(actors.ids)
    scalars = (actors.kinds, actors.elevations_m, actors.pitches_rad, actors.lamps)
    triples = (actors.poses, actors.sizes_m, actors.colours)
    if {a.shape for a in scalars} != {(count,)} or {a.shape for a in triples} != {(count, 3)}:
        raise InputError(f"Every array of Actors needs one row for each of the {count} ids.")
    boxes = np.empty((count, _RED + 3))
    boxes[:, :_ELEVATION], boxes[:, _LENGTH:_RED], boxes[:, _RED:] = triples
    boxes[:, _ELEVATION], boxes[:, _PITCH] = actors.elevations_m, actors.pitches_rad
    return boxes


@inlined
def _frame(boxes: Floats, row: int) -> tuple[float, ...]:
    heading, pitch = boxes[row, _HEADING], boxes[row, _PITCH]
    place = boxes[row, X], boxes[row, Y], boxes[row, _ELEVATION]
    size = boxes[row, _LENGTH], boxes[row, _WIDTH], boxes[row, _HEIGHT]
    return (math.cos(heading), math.sin(heading), math.cos(pitch), math.sin(pitch), *place, *size)


@inlined
def _stretch(shapes: Floats, row: int, frame: tuple[float, ...], copies: Floats, copy: int) -> None:
    """Fit a row of `shapes` (S, N, 3) from the unit box to an actor's `_frame`."""
    cos_heading, sin_heading, cos_pitch, sin_pitch, x, y, z, length, width, height = frame
    for corner in range(shapes.shape[1]):
        ahead, left = shapes[row, corner, 0] * length, shapes[row, corner, 1] * width
        up = shapes[row, corner, 2] * height
        level = ahead * cos_pitch - up * sin_pitch
        copies[copy, corner, 0] = x + level * cos_heading - left * sin_heading
        copies[copy, corner, 1] = y + level * sin_heading + left * cos_heading
        copies[copy, corner, 2] = z + ahead * sin_pitch + up * cos_pitch


@compiled
def _bodies(
    models: _Catalogue, boxes: Floats, kinds: Ints, x: float, y: float, range_m: float
) -> tuple[Any, Ints, Any]:
    """The columns of a `Mesh`, each triangle's actor, and the columns of the shadows' `Paint`."""
    ends, total, shown = np.empty(len(boxes), np.int64), 0, 0
    for actor in range(len(boxes)):
        distance_m = math.hypot(boxes[actor, X] - x, boxes[actor, Y] - y)
        end = _LAST if distance_m < _DETAIL_RANGE_M else _DETAILS
        ends[actor] = models.spans[kinds[actor], end] if distance_m < range_m else 0
        total += max(ends[actor] - models.spans[kinds[actor], _FIRST], 0)
        shown += distance_m < range_m
    triangles, colours = np.empty((total, 3, 3)), np.empty((total, 3))
    surfaces, owners = np.empty(total, np.int64), np.empty(total, np.int64)
    shadows, shades, opacities = np.empty((shown, 4, 3)), np.empty((shown, 3)), np.empty(shown)
    copy = shadow = 0
    for actor in range(len(boxes)):
        if ends[actor] == 0:
            continue
        frame = _frame(boxes, actor)
        for row in range(models.spans[kinds[actor], _FIRST], ends[actor]):
            _stretch(models.triangles, row, frame, triangles, copy)
            surfaces[copy], owners[copy] = models.surfaces[row], actor
            for channel in range(3):
                own, fixed = boxes[actor, _RED + channel], models.colours[row, channel]
                colours[copy, channel] = own if models.surfaces[row] == _BODYWORK else fixed
            copy += 1
        _stretch(_SHADOW, 0, frame, shadows, shadow)
        shades[shadow, 0] = shades[shadow, 1] = shades[shadow, 2] = 0
        opacities[shadow] = _SHADOW_OPACITY
        shadow += 1
    return (triangles, colours, surfaces), owners, (shadows, shades, opacities)


@compiled
def _lamps(models: _Catalogue, boxes: Floats, kinds: Ints, switches: Ints) -> Any:
    """The columns of the `Lamps` that each actor's `switches` light."""
    most = 0
    for kind in kinds:
        most += models.spans[kind, _LAST_BULB] - models.spans[kind, _FIRST_BULB]
    positions, facings, colours = np.empty((most, 1, 3)), np.empty((most, 2)), np.empty((most, 3))
    beams_rad, radii_m, glares_rad = np.empty(most), np.empty(most), np.empty(most)
    lit = 0
    for actor, kind in enumerate(kinds):
        frame = _frame(boxes, actor)
        for row in range(models.spans[kind, _FIRST_BULB], models.spans[kind, _LAST_BULB]):
            switch, scale = models.bulb_switches[row], models.bulb_scales[row]
            if not switch & switches[actor]:
                continue
            _stretch(models.bulb_positions, row, frame, positions, lit)
            forward = math.copysign(1.0, models.bulb_positions[row, 0, X])
            facings[lit, X], facings[lit, Y] = forward * frame[0], forward * frame[1]
            beams_rad[lit] = _BEACON_BEAM_RAD if switch == ALWAYS else _BULB_BEAM_RAD
            radii_m[lit], glares_rad[lit] = _BULB_RADIUS_M * scale, _BULB_GLARE_RAD * scale
            for channel in range(3):
                colours[lit, channel] = models.bulb_colours[row, channel]
            lit += 1
    places = positions[:lit].reshape(lit, 3)
    return places, facings[:lit], beams_rad[:lit], radii_m[:lit], glares_rad[:lit], colours[:lit]
