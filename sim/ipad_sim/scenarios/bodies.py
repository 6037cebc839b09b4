"""The things that scenarios put on the road. Sizes are estimates of CARLA's models."""

from __future__ import annotations

import colorsys

import numpy as np

from ipad_sim.world.actors import Body
from ipad_sim.world.state import ActorKind

CONE = Body(ActorKind.CONE, (0.35, 0.35, 0.6))
WARNING_SIGN = Body(ActorKind.WARNING_SIGN, (1.0, 1.3, 1.85))
ARROW_TRAILER = Body(ActorKind.BARRIER, (2.85, 2.4, 2.5))

POLICE_CAR = Body(ActorKind.EMERGENCY_VEHICLE, (5.24, 1.93, 1.64), (30, 45, 110))
EMERGENCY_VEHICLES = (
    POLICE_CAR,
    Body(ActorKind.EMERGENCY_VEHICLE, (6.37, 2.35, 2.43), (235, 235, 235)),
    Body(ActorKind.EMERGENCY_VEHICLE, (8.47, 2.89, 3.83), (200, 30, 25)),
)

STREET_BLOCKERS = {
    "static.prop.vendingmachine": Body(ActorKind.PROP, (0.9, 1.1, 2.1), (190, 40, 40)),
    "static.prop.container": Body(ActorKind.PROP, (1.9, 1.1, 1.7), (50, 110, 70)),
    "static.prop.advertisement": Body(ActorKind.PROP, (0.3, 1.55, 2.35), (70, 90, 150)),
    "static.prop.busstoplb": Body(ActorKind.PROP, (3.9, 1.9, 2.75), (110, 120, 125)),
    "static.prop.foodcart": Body(ActorKind.PROP, (4.0, 2.1, 3.0), (215, 180, 70)),
}
BLOCKERS = {
    **STREET_BLOCKERS,
    "static.prop.busstop": Body(ActorKind.PROP, (3.9, 1.9, 2.75), (110, 120, 125)),
    "static.prop.clothcontainer": Body(ActorKind.PROP, (1.4, 1.4, 1.85), (60, 120, 90)),
    "static.prop.haybale": Body(ActorKind.PROP, (1.4, 1.3, 1.3), (205, 175, 95)),
    "static.prop.haybalelb": Body(ActorKind.PROP, (2.4, 1.3, 1.8), (205, 175, 95)),
    "static.prop.kiosk_01": Body(ActorKind.PROP, (2.2, 2.0, 3.2), (45, 90, 70)),
    "static.prop.slide": Body(ActorKind.PROP, (3.8, 0.9, 1.7), (215, 70, 50)),
    "static.prop.streetsign04": Body(ActorKind.PROP, (0.15, 1.2, 2.4), (70, 90, 150)),
}
"""What hides a pedestrian, by `blocker_model`. The length lies along the road."""


def _shirt(rng: np.random.Generator) -> tuple[int, int, int]:
    red, green, blue = colorsys.hsv_to_rgb(rng.random(), 0.8, 235.0)
    return int(red), int(green), int(blue)


def random_walker(rng: np.random.Generator) -> Body:
    return Body(ActorKind.WALKER, (0.38, 0.38, 1.86), _shirt(rng))


def random_cyclist(rng: np.random.Generator) -> Body:
    return Body(ActorKind.BICYCLE, (1.66, 0.55, 1.7), _shirt(rng))


def random_emergency_vehicle(rng: np.random.Generator) -> Body:
    return EMERGENCY_VEHICLES[rng.integers(len(EMERGENCY_VEHICLES))]
