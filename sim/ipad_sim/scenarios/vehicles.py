"""Road users by kind, and vehicles by the names of CARLA 0.9.15's models. Sizes are estimates."""

from __future__ import annotations

from fnmatch import fnmatchcase

from ipad_sim.core.errors import InputError
from ipad_sim.world.actors import Body
from ipad_sim.world.state import ActorKind

CAR = Body(ActorKind.CAR, (4.5, 1.8, 1.5), (225, 225, 230))
VAN = Body(ActorKind.VAN, (5.9, 2.0, 2.6), (205, 210, 220))
TRUCK = Body(ActorKind.TRUCK, (8.0, 2.5, 3.5), (60, 90, 160))
ADULT = Body(ActorKind.WALKER, (0.4, 0.5, 1.8), (40, 60, 170))
CHILD = Body(ActorKind.WALKER, (0.3, 0.3, 1.15), (220, 60, 50))
CYCLIST = Body(ActorKind.BICYCLE, (1.9, 0.5, 1.8), (230, 170, 30))

KINDS = {"car": CAR, "van": VAN, "truck": TRUCK}

_SIZES_M = {
    ActorKind.CAR: {
        "audi.a2": (3.7, 1.8, 1.55),
        "audi.etron": (4.85, 2.05, 1.65),
        "audi.tt": (4.2, 2.0, 1.4),
        "bmw.grandtourer": (4.6, 2.25, 1.65),
        "chevrolet.impala": (5.35, 2.05, 1.4),
        "citroen.c3": (4.0, 1.85, 1.6),
        "dodge.charger_2020": (5.0, 1.9, 1.55),
        "ford.crown": (5.35, 1.8, 1.55),
        "ford.mustang": (4.7, 1.9, 1.3),
        "jeep.wrangler_rubicon": (3.85, 1.9, 1.9),
        "lincoln.mkz_2017": (4.9, 2.15, 1.5),
        "lincoln.mkz_2020": (4.9, 1.85, 1.5),
        "mercedes.coupe": (5.05, 2.15, 1.65),
        "mercedes.coupe_2020": (4.65, 1.8, 1.45),
        "micro.microlino": (2.2, 1.5, 1.4),
        "mini.cooper_s": (3.8, 1.95, 1.5),
        "mini.cooper_s_2021": (4.55, 2.1, 1.75),
        "nissan.micra": (3.65, 1.85, 1.5),
        "nissan.patrol": (4.6, 1.95, 1.85),
        "nissan.patrol_2021": (5.55, 2.15, 2.05),
        "seat.leon": (4.2, 1.8, 1.45),
        "tesla.model3": (4.8, 2.15, 1.5),
        "toyota.prius": (4.5, 2.0, 1.5),
    },
    ActorKind.VAN: {
        "mercedes.sprinter": (5.9, 2.0, 2.55),
        "volkswagen.t2": (4.5, 2.05, 2.05),
        "volkswagen.t2_2021": (4.45, 1.75, 2.0),
    },
    ActorKind.TRUCK: {
        "carlamotors.carlacola": (5.2, 2.6, 2.45),
        "carlamotors.european_hgv": (7.95, 2.9, 3.45),
        "mitsubishi.fusorosa": (10.25, 3.95, 4.25),
        "tesla.cybertruck": (6.25, 2.4, 2.1),
    },
    ActorKind.EMERGENCY_VEHICLE: {
        "carlamotors.firetruck": (8.45, 2.9, 3.85),
        "dodge.charger_police": (4.95, 2.05, 1.55),
        "dodge.charger_police_2020": (5.25, 1.95, 1.65),
        "ford.ambulance": (6.35, 2.35, 2.45),
    },
    ActorKind.BICYCLE: {
        "bh.crossbike": (1.5, 0.85, 1.8),
        "diamondback.century": (1.65, 0.6, 1.6),
        "gazelle.omafiets": (1.85, 0.65, 1.8),
        "harley-davidson.low_rider": (2.35, 0.75, 1.65),
        "kawasaki.ninja": (2.05, 0.8, 1.5),
        "vespa.zx125": (1.8, 0.85, 1.6),
        "yamaha.yzf": (2.2, 0.85, 1.55),
    },
}
MODELS = {
    f"vehicle.{name}": Body(kind, size_m)
    for kind, sizes in _SIZES_M.items()
    for name, size_m in sizes.items()
}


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
