"""Spawning, steering and removing the actors of a world."""

from __future__ import annotations

import math
from collections.abc import Iterator
from enum import IntFlag
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.core.errors import InputError
from ipad_sim.world import motion, paths
from ipad_sim.world import table as t
from ipad_sim.world.state import ActorKind, Actors


class Body(NamedTuple):
    """What an actor is: its length, width and height, and its RGB colour."""

    kind: ActorKind
    size_m: tuple[float, float, float]
    colour: tuple[int, int, int] = (160, 160, 160)


_CAR_SIZES_M = (
    (3.71, 1.79, 1.55),
    (4.18, 1.99, 1.39),
    (4.51, 2.01, 1.52),
    (4.67, 1.81, 1.44),
    (4.79, 2.16, 1.49),
    (4.89, 1.84, 1.49),
    (5.01, 1.88, 1.53),
    (5.57, 2.15, 2.05),
)


def random_car(rng: np.random.Generator) -> Body:
    """A passenger car, between a small hatchback and a large SUV."""
    size, red, green, blue = rng.integers((len(_CAR_SIZES_M), 220, 220, 220)).tolist()
    return Body(ActorKind.CAR, _CAR_SIZES_M[size], (red + 15, green + 15, blue + 15))


class Heed(IntFlag):
    """What a moving actor slows down for."""

    NOTHING = 0
    ACTORS = t.HEED_ACTORS
    EGO = t.HEED_EGO
    SIGNALS = t.HEED_SIGNALS
    """Lights and stop signs; for background traffic, also the right of way at junctions."""
    BENDS = t.HEED_BENDS
    EVERYTHING = ACTORS | EGO | SIGNALS | BENDS


class _Column:
    """An attribute of an `Actor` that lives in its row."""

    def __init__(self, column: int) -> None:
        self._column = column

    def __get__(self, actor: Actor, owner: type | None = None) -> float:
        return float(actor.row[self._column])

    def __set__(self, actor: Actor, value: float) -> None:
        if not 0 <= value < math.inf:
            raise InputError(f"An actor's speeds and limits must be finite and >= 0, not {value}.")
        actor.row[self._column] = value


class Actor:
    """A handle on one actor. After its removal it keeps reporting its last state."""

    speed_mps = _Column(t.SPEED)
    target_speed_mps = _Column(t.TARGET_SPEED)
    acceleration_mps2 = _Column(t.ACCELERATION)
    braking_mps2 = _Column(t.BRAKING)
    gap_m = _Column(t.GAP)
    """From its bumper to what it heeds, when standing."""

    def __init__(self, fleet: Fleet, slot: int) -> None:
        self._fleet = fleet
        self.slot = slot
        self.row = fleet.table.rows[slot]
        self.alive = True

    @property
    def id(self) -> int:
        return int(self.row[t.ID])

    @property
    def kind(self) -> ActorKind:
        return ActorKind(int(self.row[t.KIND]))

    @property
    def pose(self) -> Floats:
        """(3,) x, y, heading of its centre."""
        return np.array(self.row[: t.Z])

    @property
    def along_m(self) -> float:
        """How far along its path it is."""
        return float(self.row[t.ALONG])

    @property
    def remaining_m(self) -> float:
        """How much of its path is left."""
        return float(self.row[t.PATH_LENGTH] - self.row[t.ALONG])

    @property
    def touched_ego(self) -> bool:
        """Whether it has ever been in contact with the ego."""
        return bool(self.row[t.TOUCHED_EGO])

    @property
    def heed(self) -> Heed:
        return Heed(int(self.row[t.HEED]))

    @heed.setter
    def heed(self, heed: Heed) -> None:
        self.row[t.HEED] = heed

    def follow(
        self, path: ArrayLike, *, start_m: float | None = None, vanish: bool = False
    ) -> None:
        """Take a new path (N, 3) of x, y, z for its centre, keeping its speeds.

        It jumps to `start_m` along the path; by default it joins the path smoothly from where it
        is. At the end it stops, or with `vanish` it is removed.
        """
        points = np.array(path, dtype=float, order="C")
        if points.ndim != 2 or points.shape[1] != 3 or not np.isfinite(points).all():
            raise InputError(f"An actor's path must be finite, with shape (N, 3): {points.shape}.")
        if len(points) < 2 or not 0.01 < np.abs(points[:, :2] - points[0, :2]).max() < 1e6:
            raise InputError("An actor's path must have some length, and less than 1000 km.")
        if self.alive:
            table = self._fleet.table
            start_m = math.nan if start_m is None else float(start_m)
            paths.lay_path(table, self.slot, points, self._fleet.stop_lines, start_m)
            table.crossings[self.slot] = np.inf
            self.row[t.SIGN_WAIT : t.BLOCKER] = 0
            self.row[t.VANISHES] = vanish

    def remove(self) -> None:
        """Take it out of the world, if it is still there."""
        if self.alive:
            self.alive = False
            self.row = self.row.copy()
            self._fleet.release(self.slot)


class Fleet:
    """All the actors of one world.

    Attributes:
        stop_lines: (K, 5) x, y, heading, z and light (or `STOP_SIGN`) of the lines in the area.
        slots: (A,), the table's slots in use but the ego's, from the oldest actor to the newest.
    """

    def __init__(self, stop_lines: Floats) -> None:
        self.table = t.empty_table()
        self.stop_lines = stop_lines
        self.slots: Ints = np.empty(0, np.int64)
        self._actors: dict[int, Actor] = {}
        self._free = list(range(t.SLOTS - 1, t.EGO, -1))
        self._last_id = 0

    def __iter__(self) -> Iterator[Actor]:
        return iter(list(self._actors.values()))

    def __getitem__(self, slot: int) -> Actor:
        return self._actors[slot]

    def place(
        self, body: Body, pose: ArrayLike, elevation_m: float, *, pitch_rad: float = 0.0
    ) -> Actor:
        """Add an actor that stands still, with its centre at a pose (3,), until given a path."""
        x, y, heading = np.asarray(pose, dtype=float)
        shape = (x, y, math.remainder(heading, math.tau), elevation_m, pitch_rad, *body.size_m)
        if not all(map(math.isfinite, shape)):
            raise InputError(f"An actor's place and size must be finite, not {shape}.")
        if not self._free:
            raise InputError(f"A world holds at most {t.SLOTS - 1} actors.")
        self._last_id += 1
        actor = Actor(self, self._free.pop())
        actor.row[:] = 0
        actor.row[: t.TARGET_SPEED] = (*shape, 0.0, self._last_id, body.kind, *body.colour)
        actor.row[t.ACCELERATION : t.HEED] = 3.5, 8.0, 2.0
        actor.row[t.BLOCKER] = -1
        self.table.crossings[actor.slot] = np.inf
        self._actors[actor.slot] = actor
        self.slots = np.fromiter(self._actors, np.int64)
        return actor

    def spawn(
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
        """Add an actor on a path; see `Actor.follow`."""
        actor = self.place(body, (0.0, 0.0, 0.0), 0.0)
        try:
            actor.follow(path, start_m=start_m, vanish=vanish)
            actor.target_speed_mps, actor.speed_mps, actor.heed = target_speed_mps, speed_mps, heed
        except InputError:
            actor.remove()
            raise
        return actor

    def release(self, slot: int) -> None:
        """Free the slot of an actor that has been removed."""
        del self._actors[slot]
        self._free.append(slot)
        self.slots = np.fromiter(self._actors, np.int64)

    def step(self, lights: Ints, ego_way: Floats) -> Actor | None:
        """Move everyone, as `motion.step_actors` does, and return an actor that touches the ego."""
        slot, vanishing = motion.step_actors(self.table, self.slots, lights, ego_way)
        touched = self._actors.get(slot)
        for actor in self if vanishing else ():
            if actor.row[t.VANISHES] and actor.remaining_m <= 0:
                actor.remove()
        return touched

    def column(self, column: int) -> Floats:
        """(A,), one column of the table, in the order of `slots`."""
        values: Floats = self.table.rows[self.slots, column]
        return values

    def snapshot(self) -> Actors:
        rows = self.table.rows.take(self.slots, axis=0)
        labels = rows[:, t.ID : t.TARGET_SPEED].astype(np.int64)
        return Actors(
            ids=labels[:, 0].copy(),
            kinds=labels[:, 1].copy(),
            poses=rows[:, : t.Z].copy(),
            elevations_m=rows[:, t.Z].copy(),
            pitches_rad=rows[:, t.PITCH].copy(),
            sizes_m=rows[:, t.LENGTH : t.SPEED].copy(),
            speeds_mps=rows[:, t.SPEED].copy(),
            colours=labels[:, 2:].copy(),
        )
