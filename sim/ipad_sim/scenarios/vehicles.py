"""Road users by kind, and vehicles by the names of CARLA 0.9.15's models, sized to 5 cm."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase

from ipad_sim.core.errors import InputError
from ipad_sim.emulator.sizes import VEHICLE_KINDS, measured
from ipad_sim.world.actors import Body
from ipad_sim.world.state import ActorKind

CAR = Body(ActorKind.CAR, (4.5, 1.8, 1.5), (225, 225, 230))
VAN = Body(ActorKind.VAN, (5.9, 2.0, 2.6), (205, 210, 220))
TRUCK = Body(ActorKind.TRUCK, (8.0, 2.5, 3.5), (60, 90, 160))
ADULT = Body(ActorKind.WALKER, (0.4, 0.5, 1.8), (40, 60, 170))
CHILD = Body(ActorKind.WALKER, (0.3, 0.3, 1.15), (220, 60, 50))
CYCLIST = Body(ActorKind.BICYCLE, (1.9, 0.5, 1.8), (230, 170, 30))

KINDS = {"car": CAR, "van": VAN, "truck": TRUCK}

_STEPS_PER_M = 20
_OWN_SIZES_M = {
    "bh.crossbike": (1.5, 0.85, 1.8),
    "carlamotors.carlacola": (5.2, 2.6, 2.45),
    "ford.crown": (5.35, 1.8, 1.55),
    "volkswagen.t2_2021": (4.45, 1.75, 2.0),
}
"""These differ from the rounded measurements in one figure. Changing it would change drives."""
_KIND_ORDER = (
    ActorKind.CAR,
    ActorKind.VAN,
    ActorKind.TRUCK,
    ActorKind.EMERGENCY_VEHICLE,
    ActorKind.BICYCLE,
)
"""Scenarios draw a model by its place in `MODELS`."""


def _models() -> Iterator[tuple[str, Body]]:
    for row, size_m in measured("vehicles.csv"):
        is_emergency = row["special_type"] == "emergency"
        kind = ActorKind.EMERGENCY_VEHICLE if is_emergency else VEHICLE_KINDS[row["base_type"]]
        length_m, width_m, height_m = (round(m * _STEPS_PER_M) / _STEPS_PER_M for m in size_m)
        size_m = _OWN_SIZES_M.get(row["name"], (length_m, width_m, height_m))
        yield f"vehicle.{row['name']}", Body(kind, size_m)


MODELS = dict(sorted(_models(), key=lambda model: _KIND_ORDER.index(model[1].kind)))


def box(length_m: float, width_m: float, height_m: float) -> Body:
    """A solid object, such as lost cargo."""
    if not min(length_m, width_m, height_m) > 0:
        raise InputError(f"A box needs positive sizes, not {length_m, width_m, height_m}.")
    return Body(ActorKind.PROP, (length_m, width_m, height_m), (170, 125, 75))


def vehicles_named(model: str) -> list[Body]:
    """Those that a kind stands for, or a pattern that fits a model's name or a part of it."""
    if model in KINDS:
        return [KINDS[model]]
    return [
        body
        for name, body in MODELS.items()
        if any(fnmatchcase(each, model) for each in (name, *name.split(".")))
    ]
