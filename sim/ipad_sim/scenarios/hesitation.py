"""Drivers ahead who brake for no reason, so that a planner in training cannot count on them.

Our cars keep to their scripts. Those of other simulators stall as they pull out, or stop mid-turn.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ipad_sim.core.geometry import to_local
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.episode.episode import Episode
from ipad_sim.world.actors import Actor
from ipad_sim.world.state import ActorKind

AHEAD_M = 32.0

_ASIDE_M, _TURN_RAD, _MOVING_MPS = 4.5, 1.0, 1.5
_CALM_SHARE = 0.35
"""Of episodes, in which nobody hesitates."""
_EVERY_S = 9.0
"""How long a car at `AHEAD_M` drives before it does, on average. A nearer one does so sooner."""
_LASTS_S = (1.5, 5.0)


@dataclass
class _Spell:
    """`wanted_mps` is the speed that the car's script or the traffic last asked of it."""

    car: Actor
    until_s: float
    most_mps: float
    wanted_mps: float


class Hesitation:
    """Slows one car at a time to a crawl or a stop. Call `step` after each of the episode's."""

    def __init__(self, episode: Episode, rng: np.random.Generator) -> None:
        self._episode, self._rng = episode, rng
        self._calm = rng.random() < _CALM_SHARE
        self._spell: _Spell | None = None
        self._done: set[int] = set()

    def step(self) -> None:
        if self._spell is None and not self._calm:
            self._spell = self._begin()
        if (spell := self._spell) is None:
            return
        if spell.car.target_speed_mps != min(spell.most_mps, spell.wanted_mps):
            spell.wanted_mps = spell.car.target_speed_mps
        spell.car.target_speed_mps = min(spell.most_mps, spell.wanted_mps)
        if self._episode.time_s >= spell.until_s:
            spell.car.target_speed_mps, self._spell = spell.wanted_mps, None

    def _begin(self) -> _Spell | None:
        episode, rng = self._episode, self._rng
        actors = episode.state.actors
        ahead_m, left_m, turn_rad = to_local(actors.poses, episode.ego_centre).T
        leads = (ahead_m > 5) & (ahead_m < AHEAD_M) & (np.abs(left_m) < _ASIDE_M)
        leads &= (np.cos(turn_rad) > math.cos(_TURN_RAD)) & (actors.speeds_mps > _MOVING_MPS)
        # The others are in streams, whose cars would drive through one that stood.
        leads &= episode.actor_heeds_ego & (actors.kinds <= ActorKind.TRUCK)
        for row in np.flatnonzero(leads).tolist():
            number = int(actors.ids[row])
            chance = STEP_S / _EVERY_S * AHEAD_M / ahead_m[row]
            if number not in self._done and rng.random() < chance:
                self._done.add(number)
                car = episode.simulation.actors[number]
                most_mps = max(rng.uniform(-2.0, 3.0), 0.0)
                until_s = episode.time_s + rng.uniform(*_LASTS_S)
                return _Spell(car, until_s, most_mps, car.target_speed_mps)
        return None
