"""The actors of a simulation: what each is, a handle to steer it by, and the slots they live in."""

from __future__ import annotations

import math
from enum import IntFlag
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import rotate
from ipad_sim.core.vehicle import Control
from ipad_sim.maps import Town
from ipad_sim.maps.tables import LEFT
from ipad_sim.world import driving, paths, stepping
from ipad_sim.world import table as t
from ipad_sim.world.signals import stop_lines
from ipad_sim.world.state import ActorKind, Ego, Lamp

MOST_ACTORS = 20_000
FLAT_M = 0.2
"""Cars drive over a prop that is lower than this."""

_LARGEST = 1e9
"""Far beyond any town or speed, and safe from overflow in a step."""


class Body(NamedTuple):
    """What an actor is: its length, width and height, its RGB colour, and if it can be hit."""

    kind: ActorKind
    size_m: tuple[float, float, float]
    colour: tuple[int, int, int] = (160, 160, 160)
    solid: bool = True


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
    """What an actor on a path slows down for."""

    NOTHING = 0
    SCRIPTED = t.HEED_SCRIPTED
    """Actors that are placed or follow a path."""
    DRIVEN = t.HEED_DRIVEN
    """Actors with physics on, such as an episode's ego."""
    SIGNALS = t.HEED_SIGNALS
    """Lights and stop signs; for background traffic, also the right of way at junctions."""
    BENDS = t.HEED_BENDS
    EVERYTHING = SCRIPTED | DRIVEN | SIGNALS | BENDS


def _finite(what: str, values: ArrayLike, count: int) -> list[float]:
    numbers: list[float] = np.asarray(values, dtype=float).ravel().tolist()
    if len(numbers) != count or not all(abs(number) < _LARGEST for number in numbers):
        raise InputError(f"An actor's {what} must be {count} finite numbers, not {numbers}.")
    return numbers


def _put(row: Any, pose: ArrayLike, elevation_m: float, pitch_rad: float) -> None:
    x, y, heading = _finite("pose", pose, 3)
    row["z"], row["pitch_rad"] = _finite("elevation and pitch", (elevation_m, pitch_rad), 2)
    row["x"], row["y"], row["heading"] = x, y, math.remainder(heading, math.tau)
    row["awake"], row["landed"] = True, False


def new_row(body: Body, pose: ArrayLike, elevation_m: float, pitch_rad: float = 0.0) -> t.Records:
    """(1,), a placed body that is in no simulation yet."""
    rows = t.BLANK_ROW.copy()
    row = rows[0]
    row["kind"], row["solid"] = body.kind, body.solid
    row["length_m"], row["width_m"], row["height_m"] = _finite("size", body.size_m, 3)
    row["red"], row["green"], row["blue"] = body.colour
    _put(row, pose, elevation_m, pitch_rad)
    return rows


class _Reading:
    """A number of an `Actor` that is the field of the same name in its row."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, actor: Actor, owner: type | None = None) -> float:
        return float(actor.row[self._name])

    def __set__(self, actor: Actor, value: float) -> None:
        raise AttributeError(f"An actor's {self._name} cannot be set.")


class _Setting(_Reading):
    """One that can be set too."""

    def __set__(self, actor: Actor, value: float) -> None:
        if not 0 <= value < _LARGEST:
            raise InputError(f"An actor's speeds and limits must be finite and >= 0, not {value}.")
        actor.row[self._name] = value


class Actor:
    """A handle on one body. After its removal it keeps reporting its last state.

    An actor is placed, follows a path, or has physics on. With physics on it stands on the road,
    cannot pass through others, and moves by `drive`, `walk` or a velocity that it is given.

    Attributes:
        parent: For a door, its car.
    """

    speed_mps = _Setting()
    """Along its heading, and so negative in reverse."""
    pitch_rad = _Reading()
    yaw_rate_radps = _Reading()

    # On a path.
    along_m = _Reading()
    target_speed_mps = _Setting()
    acceleration_mps2 = _Setting()
    braking_mps2 = _Setting()
    gap_m = _Setting()
    """From its bumper to what it heeds, when standing."""

    def __init__(self, fleet: Fleet, slot: int, actor_id: int, body: Body) -> None:
        self._fleet = fleet
        self.slot, self.id, self.body = slot, actor_id, body
        self.alive = True
        self.parent: Actor | None = None
        self._doors: dict[int, Actor] = {}
        self._rows, self._index = fleet.table.rows, slot

    @property
    def row(self) -> Any:
        """Its `Row`, by field name. Do not keep it: the table moves when it grows."""
        return self._rows[self._index]

    @property
    def kind(self) -> ActorKind:
        return self.body.kind

    @property
    def pose(self) -> Floats:
        """(3,) x, y, heading of its centre."""
        row = self.row
        return np.array([row["x"], row["y"], row["heading"]])

    @property
    def elevation_m(self) -> float:
        """Of its underside."""
        return float(self.row["z"])

    @property
    def velocity_mps(self) -> Floats:
        """(2,), world frame."""
        row = self.row
        return rotate(np.array([row["speed_mps"], row["slip_mps"]]), row["heading"])

    @property
    def ground(self) -> t.Ground:
        """What it last stood on with physics on."""
        return t.Ground(*self._fleet.table.grounds.item(self.slot))

    def as_ego(self) -> Ego:
        """Its motion as seen from its rear axle, which is where cameras are mounted from."""
        motion = stepping.rear_axle_motion(self._rows, self._index)
        x, y, heading, z, pitch, speed, forward, yaw_rate = motion
        acceleration = np.array([forward, speed * yaw_rate])
        return Ego(np.array([x, y, heading]), z, pitch, speed, acceleration, yaw_rate)

    def move_to(self, pose: ArrayLike, elevation_m: float, pitch_rad: float = 0.0) -> None:
        """Put its centre at a pose (3,) at once. If it was on a path, it is now placed."""
        _put(self.row, pose, elevation_m, pitch_rad)
        if self.row["motion"] == t.ON_PATH:
            self.physics = False
        for door in self._doors.values():
            stepping.hang_door(self._fleet.table.rows, door.slot)

    def remove(self) -> None:
        """Take it out of the simulation, if it is still there."""
        if not self.alive:
            return
        for side in list(self._doors):
            self.close_door(side)
        if self.parent is not None:
            doors = self.parent._doors
            self.parent._doors = {side: door for side, door in doors.items() if door is not self}
        self._rows, self._index = self._rows[self.slot : self.slot + 1].copy(), 0
        self.alive = False
        self._fleet.release(self)

    # With physics on.

    @property
    def physics(self) -> bool:
        """Turning it off stops the actor dead. Its controls are remembered."""
        return bool(self.row["motion"] == t.DRIVEN)

    @physics.setter
    def physics(self, on: bool) -> None:
        if not self.alive:
            return
        self._fleet.release_path(self.slot)
        row = self.row
        row["motion"], row["landed"] = t.DRIVEN if on else t.PLACED, False
        if not on:
            row["speed_mps"] = row["slip_mps"] = 0.0

    def land(self) -> None:
        """Stand it on the nearest road now, in steady motion, however far below it is."""
        if self.alive:
            fleet, row = self._fleet, self.row
            driving.land(fleet.table, self.slot, fleet.town.lanes, fleet.town.grid, math.inf)
            row["pitch_rad"], row["forward_mps2"], row["yaw_rate_radps"] = row["slope_rad"], 0, 0

    def drive(self, control: Control, *, reverse: bool = False, hand_brake: bool = False) -> None:
        """Hold a vehicle's controls from now on. Those beyond their ranges are clipped."""
        pedals = float(control.steer), float(control.throttle), float(control.brake)
        if not math.isfinite(sum(pedals)):
            raise InputError(f"A control must be finite, not {control}.")
        self._leave_path()
        driving.set_controls(self._rows, self._index, pedals, bool(reverse), bool(hand_brake))

    def walk(self, direction: ArrayLike, speed_mps: float) -> None:
        """Keep a walker going at `direction` (2,), in the world frame, times a speed."""
        x, y = _finite("direction", direction, 2)
        velocity = _finite("velocity", (x * speed_mps, y * speed_mps), 2)
        self._leave_path()
        row = self.row
        row["walk_x"], row["walk_y"] = velocity

    def hold_velocity(self, velocity_mps: ArrayLike, *, own_frame: bool = True) -> None:
        """Keep a velocity (2,) whatever the pedals say. The steering still turns it."""
        velocity = _finite("velocity", velocity_mps, 2)
        self._leave_path()
        row = self.row
        row["held_x"], row["held_y"] = velocity
        row["held"], row["held_once"] = t.HELD_IN_OWN_FRAME if own_frame else t.HELD_IN_WORLD, False

    def release_velocity(self) -> None:
        """End a hold. The controls go on from the present speed."""
        self.row["held"] = t.NOT_HELD

    def set_velocity(self, velocity_mps: ArrayLike) -> None:
        """Make the next step at a velocity (2,) in the world frame, unless another is held."""
        if self.row["held"] == t.NOT_HELD or self.row["held_once"]:
            self.hold_velocity(velocity_mps, own_frame=False)
            self.row["held_once"] = True

    def set_yaw_rate(self, yaw_rate_radps: float) -> None:
        """Turn at this rate during the next step, whatever the steering says."""
        (self.row["next_yaw_rate_radps"],) = _finite("yaw rate", yaw_rate_radps, 1)

    def _leave_path(self) -> None:
        """Whoever takes the controls of an actor on a path turns its physics on."""
        if self.row["motion"] == t.ON_PATH:
            self.physics = True

    # On a path.

    @property
    def remaining_m(self) -> float:
        """How much of its path is left."""
        row = self.row
        return float(row["path_length_m"] - row["along_m"])

    @property
    def heed(self) -> Heed:
        return Heed(int(self.row["heed"]))

    @heed.setter
    def heed(self, heed: Heed) -> None:
        self.row["heed"] = int(heed)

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
        if not self.alive:
            return
        fleet = self._fleet
        fleet.reserve_path(self.slot)
        start_m = math.nan if start_m is None else float(start_m)
        paths.lay_path(fleet.table, self.slot, points, fleet.stop_lines, start_m)
        row = self.row
        fleet.table.crossings[row["path"]] = t.UNUSED_CROSSING
        row["motion"], row["vanishes"], row["slip_mps"] = t.ON_PATH, vanish, 0.0
        row["crossing"], row["has_claim"], row["queued_s"], row["sign_wait_s"] = 0, False, 0.0, 0.0

    # Lamps and doors.

    @property
    def lamps(self) -> Lamp:
        """Those that are lit. Setting them adds to the automatic ones from the next step on."""
        return Lamp(int(self.row["lamps"]))

    @lamps.setter
    def lamps(self, lamps: Lamp) -> None:
        self.row["lamps"] = self.row["switched_lamps"] = int(lamps)

    @property
    def automatic_lamps(self) -> bool:
        """Whether its braking, reversing and turning at junctions light lamps."""
        return bool(self.row["automatic_lamps"])

    @automatic_lamps.setter
    def automatic_lamps(self, on: bool) -> None:
        self.row["automatic_lamps"] = on

    def open_door(self, side: int) -> Actor:
        """Swing out the front door on the LEFT or RIGHT, as a solid actor that moves with it."""
        if not self.alive:
            raise InputError(f"Actor {self.id} has been removed, so its door cannot open.")
        if side not in self._doors:
            body = Body(ActorKind.CAR_DOOR, stepping.DOOR_SIZE_M, self.body.colour)
            self._doors[side] = door = self._fleet.add(body, self.pose, self.elevation_m)
            door.parent, row = self, door.row
            row["parent"], row["parent_id"] = self.slot, self.id
            row["leftwards"] = 1.0 if side == LEFT else -1.0
            stepping.hang_door(self._fleet.table.rows, door.slot)
        return self._doors[side]

    def close_door(self, side: int) -> None:
        if side in self._doors:
            self._doors[side].remove()


class Fleet:
    """Gives out the slots and ids of one simulation, and grows its table when that is full.

    Attributes:
        by_id: Every actor, from the oldest to the newest.
        by_slot: Likewise.
    """

    def __init__(self, town: Town, first_id: int) -> None:
        self.town = town
        self.stop_lines = stop_lines(town)
        self.table = t.Table.empty(slots=64, paths=32)
        self.by_id: dict[int, Actor] = {}
        self.by_slot: dict[int, Actor] = {}
        self._slots: Ints | None = None
        self._free_slots = list(reversed(range(len(self.table.rows))))
        self._free_paths = list(reversed(range(t.NO_PATH + 1, len(self.table.paths))))
        self._next_id = first_id

    @property
    def slots(self) -> Ints:
        """(A,), from the oldest actor to the newest. A change replaces the array."""
        if self._slots is None:
            self._slots = np.fromiter(self.by_slot, np.int64)
        return self._slots

    def new_id(self) -> int:
        self._next_id += 1
        return self._next_id - 1

    def add(self, body: Body, pose: ArrayLike, elevation_m: float, pitch_rad: float = 0.0) -> Actor:
        rows = new_row(body, pose, elevation_m, pitch_rad)
        if len(self.by_id) >= MOST_ACTORS:
            raise InputError(f"A simulation holds at most {MOST_ACTORS:,} actors.")
        if not self._free_slots:
            count = len(self.table.rows)
            self._grow(slots=count)
            self._free_slots += reversed(range(count, 2 * count))
        actor = Actor(self, self._free_slots.pop(), self.new_id(), body)
        rows["id"] = actor.id
        self.table.rows[actor.slot] = rows[0]
        self.by_id[actor.id] = self.by_slot[actor.slot] = actor
        self._slots = None
        return actor

    def release(self, actor: Actor) -> None:
        """Free the slot of an actor that has been removed."""
        self.release_path(actor.slot)
        del self.by_id[actor.id], self.by_slot[actor.slot]
        self._free_slots.append(actor.slot)
        self._slots = None

    def reserve_path(self, slot: int) -> None:
        if self.table.rows[slot]["path"] != t.NO_PATH:
            return
        if not self._free_paths:
            count = len(self.table.paths)
            self._grow(paths=count)
            self._free_paths += reversed(range(count, 2 * count))
        self.table.rows[slot]["path"] = self._free_paths.pop()

    def release_path(self, slot: int) -> None:
        row = self.table.rows[slot]
        if row["path"] != t.NO_PATH:
            self._free_paths.append(int(row["path"]))
            row["path"], row["crossing"], row["has_claim"] = t.NO_PATH, 0, False
            row["path_length_m"] = row["along_m"] = row["room_m"] = row["queued_s"] = 0.0

    def _grow(self, *, slots: int = 0, paths: int = 0) -> None:
        self.table = self.table.grown(slots=slots, paths=paths)
        for actor in self.by_id.values():
            actor._rows = self.table.rows
