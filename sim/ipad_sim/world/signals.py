"""A town's traffic lights: their cycles, and ways to set them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.core.errors import InputError
from ipad_sim.maps import Town
from ipad_sim.world.state import Light
from ipad_sim.world.table import STOP_SIGN

GREEN_S, YELLOW_S, ALL_RED_S = 10, 3, 2
PHASE_S = GREEN_S + YELLOW_S + ALL_RED_S

STOP_ZONE_SETBACK_M = 3.0
"""From the stop line of a sign on a post back to the middle of its zone, which OpenDRIVE omits.

A car whose centre is there has its bumper just short of the line.
"""

_COLOURS = 3
_SHORTEST_S = 0.01
"""A colour lasts at least this long, so that a cycle takes some time."""


class Signals:
    """A town's lights, given by the town's index.

    The phases of a group take turns, and each goes through green, yellow and red. A stage is one
    colour of one phase. With `rng`, each group starts at a random second of its cycle.

    Attributes:
        lights: (L,) of `Light`. A change replaces the array.
        frozen: Whether every cycle's clock is stopped.
    """

    def __init__(self, town: Town, rng: np.random.Generator | None = None) -> None:
        self.frozen = False
        self._groups, self._phases = np.array(town.lights.groups), np.array(town.lights.phases)
        counts = np.maximum(town.lights.phase_counts, 1).astype(np.int64)
        self._stage_counts = _COLOURS * counts
        usual_s = np.array([GREEN_S, YELLOW_S, ALL_RED_S], float)
        self._durations_s = np.tile(usual_s, (len(counts), counts.max(initial=1)))
        self._holds: dict[object, Mapping[int, Light]] = {}
        self._time_s = self._clock_s = 0.0

        seconds = np.zeros_like(counts) if rng is None else rng.integers(counts * PHASE_S)
        phases, into_s = np.divmod(seconds, PHASE_S)
        begins_s = usual_s.cumsum() - usual_s
        colours = np.searchsorted(begins_s, into_s, side="right") - 1
        self._stages = _COLOURS * phases + colours
        self._began_s = begins_s[colours] - into_s
        self._colours = np.full(len(self._groups), Light.RED, np.int64)
        self._enter_stages(np.ones(len(counts), bool))
        self._show()

    @property
    def durations_s(self) -> Floats:
        """(L, 3), how long each light's phase is green, yellow, and red before the next phase."""
        stages = _COLOURS * self._phases[:, None] + np.arange(_COLOURS)
        durations_s: Floats = self._durations_s[self._groups[:, None], stages]
        return durations_s

    @property
    def elapsed_s(self) -> Floats:
        """(L,), in the present stage; 0 while another phase has its turn."""
        return np.where(self._in_turn, self._clock_s - self._lit_since_s, 0.0)

    def set_colour(self, light: int, colour: Light) -> None:
        """Show a colour until the light's phase next changes its own."""
        self._colours[light] = Light(colour)
        self._show()

    def set_duration(self, light: int, colour: Light, duration_s: float) -> None:
        """Set how long a light's phase shows a colour, with effect on the present stage too."""
        if colour == Light.OFF or not 0 <= duration_s < math.inf:
            raise InputError(f"A light cannot be {Light(colour).name} for {duration_s} s a cycle.")
        group, stage = self._groups[light], _COLOURS * self._phases[light] + colour
        self._durations_s[group, stage] = max(duration_s, _SHORTEST_S)
        if self._stages[group] == stage:  # If it has lasted longer already, it ends now.
            earliest_s = self._clock_s - self._durations_s[group, stage]
            self._began_s[group] = max(self._began_s[group], earliest_s)
        self._schedule()

    def restart(self, group: int | None = None) -> None:
        """Turn the first phase green and the others red, in one group or in all."""
        groups = np.zeros(len(self._stages), bool)
        groups[slice(None) if group is None else group] = True
        self._stages[groups], self._began_s[groups] = 0, self._clock_s
        self._colours[groups[self._groups]] = Light.RED
        self._enter_stages(groups)
        self._show()

    @contextmanager
    def held(self, colours: Mapping[int, Light]) -> Iterator[None]:
        """Show these colours while the cycles run on unseen. The latest hold on a light wins."""
        key = object()
        self._holds[key] = colours
        self._show()
        try:
            yield
        finally:
            del self._holds[key]
            self._show()

    def advance(self, time_s: float) -> None:
        """Bring the lights to a later time."""
        if not self.frozen:
            self._clock_s = round(self._clock_s + (time_s - self._time_s), 9)
        self._time_s = time_s
        if self._clock_s < self._next_change_s:
            return
        while self._clock_s >= self._next_change_s:
            due = self._ends_s <= self._clock_s
            self._began_s[due] = self._ends_s[due]
            self._stages = (self._stages + due) % self._stage_counts
            self._enter_stages(due)
        self._show()

    def _has_turn(self) -> Bools:
        has_turn: Bools = (self._stages // _COLOURS)[self._groups] == self._phases
        return has_turn

    def _enter_stages(self, groups: Bools) -> None:
        changing = groups[self._groups] & self._has_turn()
        self._colours[changing] = self._stages[self._groups[changing]] % _COLOURS
        self._schedule()

    def _schedule(self) -> None:
        durations_s = self._durations_s[np.arange(len(self._stages)), self._stages]
        self._ends_s = self._began_s + durations_s
        self._next_change_s = float(self._ends_s.min(initial=math.inf))
        self._in_turn, self._lit_since_s = self._has_turn(), self._began_s[self._groups]

    def _show(self) -> None:
        lights = self._colours.copy()
        for colours in self._holds.values():
            lights[list(colours)] = list(colours.values())
        self.lights: Ints = lights


def stop_lines(town: Town) -> Floats:
    """(K, 5) x, y, heading, z and light (or `STOP_SIGN`) of every stop line."""
    lights, signs = town.light_lines, town.sign_lines
    return np.concatenate(
        [
            np.column_stack([lights.poses, lights.elevations_m, lights.owners]),
            np.column_stack(
                [signs.poses, signs.elevations_m, np.full(len(signs.poses), STOP_SIGN)]
            ),
        ]
    )
