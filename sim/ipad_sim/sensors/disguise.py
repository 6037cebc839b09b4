"""Other looks for actors, so that a planner in training cannot learn ours by heart."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ipad_sim.world.state import ActorKind, Actors

_PLAIN_SHARE = 0.25
"""Of actors, which keep their look."""
_OWN_CLOTHES_SHARE = 0.5
_RESHAPED_SHARE = 0.15
_VEHICLES = (ActorKind.CAR, ActorKind.VAN, ActorKind.TRUCK)
_PROPS = (ActorKind.PROP, ActorKind.BARRIER, ActorKind.WARNING_SIGN)
_FOOTPRINT_FACTORS = (0.92, 1.08)
"""Little more than this, since actors still move and collide at their true size."""
_HEIGHT_FACTORS = {
    ActorKind.WALKER: (0.6, 1.1),
    ActorKind.CONE: (0.6, 1.3),
    **dict.fromkeys(_PROPS, (0.6, 1.4)),
}
_OTHER_HEIGHT_FACTORS = (0.87, 1.2)

_Guise = tuple[int, tuple[float, ...], tuple[int, ...]]


class Disguise:
    """Gives each actor a colour, a shape and a size that follow from the seed and its id.

    Attributes:
        own_clothes: Whether people wear their own colour, and not a reflective vest.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._guises: dict[int, _Guise] = {}
        self.own_clothes = bool(np.random.default_rng([seed, 0, 0]).random() < _OWN_CLOTHES_SHARE)

    def __call__(self, actors: Actors) -> Actors:
        if not len(actors.ids):
            return actors
        guises = [self._guise(actors, row) for row in range(len(actors.ids))]
        kinds, factors, colours = map(np.array, zip(*guises))
        return replace(actors, kinds=kinds, sizes_m=actors.sizes_m * factors, colours=colours)

    def _guise(self, actors: Actors, row: int) -> _Guise:
        number = int(actors.ids[row])
        if number not in self._guises:
            rng = np.random.default_rng([self._seed, 1, number])
            kind = ActorKind(actors.kinds[row])
            if rng.random() < _PLAIN_SHARE:
                self._guises[number] = kind, (1.0, 1.0, 1.0), tuple(actors.colours[row])
            else:
                self._guises[number] = _draw(kind, rng)
        return self._guises[number]


def _draw(kind: ActorKind, rng: np.random.Generator) -> _Guise:
    heights = _HEIGHT_FACTORS.get(kind, _OTHER_HEIGHT_FACTORS)
    factors = (*rng.uniform(*_FOOTPRINT_FACTORS, 2), rng.uniform(*heights))
    shape = int(kind)
    for family in (_VEHICLES, _PROPS):
        if kind in family and rng.random() < _RESHAPED_SHARE:
            shape = int(rng.choice(family))
    # Mixed with a grey, since many things are nearly black, grey or white.
    grey, vividness = rng.uniform(0, 255), min(rng.uniform(0, 2), 1.0)
    colour = grey + vividness * (rng.uniform(0, 255, 3) - grey)
    return shape, factors, tuple(colour.astype(int))
