"""The shape of each kind of actor.

A model fills the unit box, x and y from -0.5 to 0.5 and z from 0 to 1, facing x. It is stretched
to each actor's size.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.sensors.meshes import (
    Mesh,
    Span,
    Surface,
    box,
    lathe,
    loft,
    quad_triangles,
    rectangle,
    solid,
)
from ipad_sim.world.state import ActorKind, Lamp

Colour = tuple[int, int, int]

_FULL: Span = (-0.5, 0.5)
_GLASS = (28, 36, 48)
_RUBBER = (18, 18, 20)
_WHITE = (240, 240, 240)
_ORANGE = (255, 110, 10)
_RED = (215, 25, 25)
_BLUE = (30, 90, 255)
_SKIN = (240, 185, 150)
_TROUSERS = (18, 22, 52)
_VEST = (340, 70, 290)  # Reflective, hence brighter than white allows; it stands out at any hour.
_BRAKE_RED = (255, 40, 30)
_AMBER = (255, 165, 0)

AFTER_DARK, ALWAYS = 1 << 16, 1 << 17
"""Switches beside those of `Lamp`. A bulb that is always lit is a beacon, and shines all round."""


class Bulb(NamedTuple):
    """A lamp on a model, which shines forward if it is on the front half."""

    position: tuple[float, float, float]
    colour: Colour
    switch: int = AFTER_DARK
    """What lights it: a `Lamp`, `AFTER_DARK` or `ALWAYS`."""
    scale: float = 1.0
    """Of its size."""


class Model(NamedTuple):
    """A shape: `details` are left out from afar."""

    parts: list[Mesh]
    details: tuple[Mesh, ...] = ()
    bulbs: tuple[Bulb, ...] = ()


def _tapered(*levels: tuple[Span, float, float]) -> Floats:
    """A solid through rectangles, each given by its extent in x, its half width and its z."""
    return loft(np.stack([rectangle(x, (-half, half), z) for x, half, z in levels]))


def _mirrored(span: Span) -> tuple[Span, Span]:
    return span, (-span[1], -span[0])


def _panel(x: float, y: Span, z: Span, colour: Colour) -> Mesh:
    """An upright rectangle that faces away from the model's middle."""
    corners = np.array([[x, y[0], z[0]], [x, y[1], z[0]], [x, y[1], z[1]], [x, y[0], z[1]]])
    return solid(quad_triangles(corners[None, :: 1 if x > 0 else -1]), colour)


def _wheel(x: float, y: Span, half_length: float, height: float) -> Mesh:
    disc = lathe([(1.08, y[0]), (1.08, y[1])])[..., [1, 2, 0]]
    return solid(disc * [half_length, 1, height / 2] + [x, 0, height / 2], _RUBBER)


def _vehicle(
    parts: list[Mesh], wheel: tuple[float, float], lamps_z: Span, beacons: tuple[Bulb, ...] = ()
) -> Model:
    """Bodywork with wheels of this half length and height, and lamps at both ends."""
    ends = ((0.503, (255, 250, 220)), (-0.503, _RED))
    sides = _mirrored((0.25, 0.47))
    underbody = solid(box((-0.36, 0.36), (-0.46, 0.46), (0.03, wheel[1] / 2)), _RUBBER)
    wheels = [_wheel(x, y, *wheel) for x in (-0.3, 0.31) for y in _mirrored((0.36, 0.505))]
    lamps = [_panel(x, y, lamps_z, colour) for x, colour in ends for y in sides]
    z = sum(lamps_z) / 2
    bulbs = [Bulb((x, sum(y) / 2, z), colour) for x, colour in ends for y in sides]
    for side, indicator in ((1, Lamp.LEFT_INDICATOR), (-1, Lamp.RIGHT_INDICATOR)):
        bulbs.append(Bulb((-0.503, 0.36 * side, z), _BRAKE_RED, Lamp.BRAKE, 1.25))
        bulbs.append(Bulb((-0.503, 0.18 * side, z), _WHITE, Lamp.REVERSE, 0.7))
        bulbs += [Bulb((x, 0.47 * side, z), _AMBER, indicator) for x, _ in ends]
    return Model([*parts, underbody, *lamps], tuple(wheels), (*bulbs, *beacons))


def _car() -> Model:
    roof: Span = (-0.25, 0.08)
    body = _tapered((_FULL, 0.5, 0.17), (_FULL, 0.5, 0.54), ((-0.47, 0.42), 0.47, 0.64))
    cabin = _tapered(((-0.38, 0.24), 0.46, 0.64), (roof, 0.37, 0.95))
    top = box(roof, (-0.37, 0.37), (0.95, 1))
    parts = [solid(body, None), solid(cabin, _GLASS), solid(top, None)]
    return _vehicle(parts, (0.07, 0.44), (0.41, 0.53))


def _van(colour: Colour | None = None) -> list[Mesh]:
    roof: Span = (-0.49, 0.26)
    body = _tapered((_FULL, 0.5, 0.13), (_FULL, 0.5, 0.46), ((-0.5, 0.42), 0.5, 0.56))
    cabin = _tapered(((-0.495, 0.39), 0.49, 0.56), (roof, 0.45, 0.84))
    top = box(roof, (-0.45, 0.45), (0.84, 1))
    return [solid(body, colour), solid(cabin, _GLASS), solid(top, colour)]


def _truck() -> Model:
    parts = [
        solid(box((-0.5, 0.22), _FULL, (0.14, 1)), None),
        solid(box((0.22, 0.5), (-0.48, 0.48), (0.12, 0.52)), None),
        solid(_tapered(((0.24, 0.5), 0.47, 0.52), ((0.24, 0.46), 0.45, 0.76)), _GLASS),
        solid(box((0.24, 0.46), (-0.45, 0.45), (0.76, 0.82)), None),
    ]
    return _vehicle(parts, (0.07, 0.3), (0.18, 0.27))


def _emergency_vehicle() -> Model:
    band = solid(box((-0.502, 0.502), (-0.502, 0.502), (0.2, 0.32)), _BLUE)
    beacons = tuple(Bulb((0.15, y, 1.04), _BLUE, ALWAYS, 2.5) for y in (-0.3, 0.3))
    return _vehicle([*_van(_WHITE), band], (0.065, 0.32), (0.34, 0.44), beacons)


def _bicycle(clothes: Colour | None) -> Model:
    wheels = [_wheel(x, (-0.09, 0.09), 0.2, 0.4) for x in (-0.3, 0.3)]
    frame = solid(box((-0.3, 0.3), (-0.1, 0.1), (0.3, 0.38)), None)
    legs = solid(box((-0.14, 0.04), (-0.34, 0.34), (0.14, 0.5)), _TROUSERS, Surface.RIDER)
    torso = solid(
        _tapered(((-0.2, 0.04), 0.42, 0.48), ((-0.08, 0.2), 0.5, 0.85)), clothes, Surface.RIDER
    )
    head = solid(box((0.01, 0.16), (-0.2, 0.2), (0.85, 1)), _SKIN, Surface.RIDER)
    return Model([*wheels, frame, legs, torso, head], bulbs=(Bulb((-0.5, 0, 0.42), _RED),))


def _walker(clothes: Colour | None) -> Model:
    """In mid stride. As in CARLA, the arms and feet reach a little outside the box."""
    legs = [
        np.stack([rectangle((x - 0.22, x + 0.22), y, 0), rectangle((-0.4, 0.4), y, 0.45)])
        for x, y in zip((0.4, -0.4), _mirrored((0.04, 0.52)))
    ]
    vest = _tapered(((-0.6, 0.6), 0.68, 0.42), ((-0.6, 0.6), 0.74, 0.84))
    head, cap = (box((-0.3, 0.3), (-0.3, 0.3), z) for z in ((0.84, 0.96), (0.96, 1)))
    trousers = [solid(loft(rings), _TROUSERS) for rings in legs]
    return Model([*trousers, solid(vest, clothes), solid(head, _SKIN), solid(cap, None)])


def _cone() -> Model:
    profile = [(0.48, 0.05), (0.31, 0.45), (0.22, 0.67), (0.08, 1)]
    colours = (_ORANGE, _WHITE, _ORANGE)
    bands = [solid(lathe(profile[i : i + 2], 6), colour) for i, colour in enumerate(colours)]
    return Model([*bands, solid(box(_FULL, _FULL, (0, 0.06)), _ORANGE)])


def _barrier() -> Model:
    bands = [((0, 0.3), _ORANGE), ((0.3, 0.5), _WHITE), ((0.5, 0.8), _ORANGE), ((0.8, 1), _WHITE)]
    return Model([solid(box(_FULL, _FULL, z), colour) for z, colour in bands])


def _warning_sign() -> Model:
    """A board on a trailer, which reads the same from any side."""
    trailer = solid(box(_FULL, _FULL, (0.08, 0.32)), _ORANGE)
    mast = solid(box((-0.1, 0.1), (-0.1, 0.1), (0, 0.45)), _RUBBER)
    bands = [((0.45, 0.64), (255, 205, 0)), ((0.64, 0.8), _RUBBER), ((0.8, 1), (255, 205, 0))]
    board = [solid(box((-0.42, 0.42), (-0.42, 0.42), z), colour) for z, colour in bands]
    return Model([trailer, mast, *board])


def _prop() -> Model:
    layers = [((0, 0.1), _RUBBER), ((0.1, 0.88), None), ((0.88, 1), _GLASS)]
    return Model([solid(box(_FULL, _FULL, z), colour) for z, colour in layers])


def _car_door() -> Model:
    layers = [((0, 0.66), None), ((0.66, 0.94), _GLASS), ((0.94, 1), None)]
    return Model([solid(box(_FULL, _FULL, z), colour) for z, colour in layers])


def actor_models(*, own_clothes: bool = False) -> list[Model]:
    """The model of each `ActorKind`, in its order. People wear vests, or their own colour."""
    clothes = None if own_clothes else _VEST
    models = {
        ActorKind.CAR: _car(),
        ActorKind.VAN: _vehicle(_van(), (0.065, 0.32), (0.33, 0.44)),
        ActorKind.TRUCK: _truck(),
        ActorKind.EMERGENCY_VEHICLE: _emergency_vehicle(),
        ActorKind.BICYCLE: _bicycle(clothes),
        ActorKind.WALKER: _walker(clothes),
        ActorKind.CONE: _cone(),
        ActorKind.BARRIER: _barrier(),
        ActorKind.WARNING_SIGN: _warning_sign(),
        ActorKind.PROP: _prop(),
        ActorKind.CAR_DOOR: _car_door(),
    }
    return [models[kind] for kind in ActorKind]
