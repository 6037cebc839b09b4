"""Bodies and traffic lights in a town, stepped at a given rate."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.maps import Town
from ipad_sim.world import contacts, stepping
from ipad_sim.world.actors import Actor, Body, Fleet, Heed, new_row
from ipad_sim.world.lag import Lag
from ipad_sim.world.signals import Signals
from ipad_sim.world.state import Actors
from ipad_sim.world.table import Records

SHORTEST_STEP_S, LONGEST_STEP_S = 1e-6, 10.0
NO_WAY = np.empty((0, 4))


class Contact(NamedTuple):
    """Two actors that touch. The older one is the first.

    Attributes:
        normal: The unit vector, in the world frame, that frees the first soonest.
        closing_mps: How fast they were approaching each other along it.
    """

    first: Actor
    second: Actor
    normal: tuple[float, float]
    closing_mps: float


class Simulation:
    """Bodies in a town. It holds only arrays and plain values, so it can be copied and pickled.

    A pose is x, y and heading of a box's centre, and an elevation is that of its underside.

    Args:
        lights_rng: Starts each junction's lights somewhere in their cycle.
        first_id: Of the first actor. Ids rise from there, and are never reused.
        lag: Makes vehicles answer their controls late, as CARLA's do.

    Attributes:
        signals: The traffic lights.
        fleet: The table of bodies, for code that works on many at once.
    """

    def __init__(
        self,
        town: Town,
        *,
        step_s: float = STEP_S,
        lights_rng: np.random.Generator | None = None,
        first_id: int = 1,
        lag: Lag | None = None,
    ) -> None:
        self.town = town
        self.step_s = step_s
        self.steps = 0
        self.time_s = 0.0
        self.signals = Signals(town, lights_rng)
        self.fleet = Fleet(town, first_id)
        self._lag = lag

    @property
    def step_s(self) -> float:
        """How long a step is. It may change between steps."""
        return self._step_s

    @step_s.setter
    def step_s(self, step_s: float) -> None:
        if not SHORTEST_STEP_S <= step_s <= LONGEST_STEP_S:
            raise InputError(
                f"A step must be from {SHORTEST_STEP_S:g} to {LONGEST_STEP_S:g} s, not {step_s}."
            )
        self._step_s = float(step_s)

    @property
    def actors(self) -> Mapping[int, Actor]:
        """By id, from the oldest to the newest."""
        return self.fleet.by_id

    def new_id(self) -> int:
        """An id that no actor will get, for something that has no body."""
        return self.fleet.new_id()

    def place(
        self, body: Body, pose: ArrayLike, elevation_m: float, *, pitch_rad: float = 0.0
    ) -> Actor:
        """Add an actor with physics off. It stays exactly there, at any height, and is solid."""
        return self.fleet.add(body, pose, elevation_m, pitch_rad)

    def spawn(self, body: Body, pose: ArrayLike, elevation_m: float) -> Actor:
        """Add an actor with physics on. It lands on the road in the next step."""
        actor = self.place(body, pose, elevation_m)
        actor.physics = True
        return actor

    def spawn_on_path(
        self,
        body: Body,
        path: ArrayLike,
        *,
        target_speed_mps: float,
        speed_mps: float = 0.0,
        start_m: float = 0.0,
        heed: Heed = Heed.NOTHING,
        vanish: bool = False,
    ) -> Actor:
        """Add an actor that follows a path; see `Actor.follow`."""
        actor = self.place(body, (0.0, 0.0, 0.0), 0.0)
        try:
            actor.follow(path, start_m=start_m, vanish=vanish)
            actor.target_speed_mps, actor.speed_mps, actor.heed = target_speed_mps, speed_mps, heed
        except InputError:
            actor.remove()
            raise
        return actor

    def overlapping(self, body: Body, pose: ArrayLike, elevation_m: float) -> list[Actor]:
        """The actors that a body would touch if it were put there."""
        fleet = self.fleet
        hit = contacts.overlap_any(fleet.table.rows, fleet.slots, new_row(body, pose, elevation_m))
        return [fleet.by_slot[slot] for slot in fleet.slots[hit].tolist()]

    def step(self, reserved_way: Floats = NO_WAY) -> list[Contact]:
        """Let `step_s` pass, and return every pair of actors that touched in it.

        Args:
            reserved_way: A way across a junction that actors who heed signals keep out of, as
                rows that begin with x, y, heading and z: where it enters, then what is left of it.
        """
        self.steps += 1
        self.time_s = round(self.time_s + self._step_s, 9)
        self.signals.advance(self.time_s)
        fleet, town = self.fleet, self.town
        if self._lag:
            self._lag.before_step(fleet, self._step_s)
        touching, vanishing = stepping.step_bodies(
            fleet.table,
            fleet.slots,
            town.lanes,
            town.grid,
            self.signals.lights,
            reserved_way,
            self._step_s,
        )
        if self._lag:
            self._lag.after_step(fleet)
        found = [
            Contact(fleet.by_slot[first], fleet.by_slot[second], (x, y), closing_mps)
            for first, second, x, y, closing_mps in touching
        ]
        for slot in vanishing:
            fleet.by_slot[slot].remove()
        return found

    def snapshot(self, *, without: Actor | None = None) -> Actors:
        """What renderers read, in the order of `actors`. Later steps never change it."""
        slots = self.fleet.slots
        if without is not None and without.alive:
            slots = slots[1:] if slots[0] == without.slot else slots[slots != without.slot]
        return stepping.snapshot_of(self.fleet.table.rows, slots)

    def bodies(self) -> Records:
        """(A,) of `table.Row`, in the order of `actors`: a copy of all that is known of each."""
        return self.fleet.table.rows.take(self.fleet.slots)
