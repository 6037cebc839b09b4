"""The message that every tick sends: 119 bytes for each actor, from which all getters read."""

from __future__ import annotations

import math
import struct
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.core.geometry import X
from ipad_sim.emulator import roadside
from ipad_sim.emulator.wire import Placement, write_place
from ipad_sim.maps import Town
from ipad_sim.world.signals import Signals
from ipad_sim.world.simulation import Simulation
from ipad_sim.world.state import ActorKind, Light
from ipad_sim.world.table import LEVEL_M, Records, Row

LIGHTS_BY_STATE = (Light.RED, Light.YELLOW, Light.GREEN, Light.OFF)
"""CARLA's `TrafficLightState` is the index."""
UNPOSTED_LIMIT_KMPH = 30.0

_STATES = np.argsort(LIGHTS_BY_STATE).astype(np.uint8)
_DOOR_KIND, _WALKER_KIND = int(ActorKind.CAR_DOOR), int(ActorKind.WALKER)
_RED, _GREEN = int(Light.RED), int(Light.GREEN)
_SEARCH_M = 40.0
_ACTIVE = 1
_MAP_CHANGED = 1
_HEADER = struct.Struct("<Qdf3iI")  # Episode, wall clock, step, map origin, flags.
_RECORD_BYTES = 119
_PLACE = struct.Struct(f"<IB6f{_RECORD_BYTES - 29}x")


def _record(*details: tuple[Any, ...]) -> np.dtype[Any]:
    motion = ["x", "y", "z", "pitch", "yaw", "roll"]
    motion += [f"{name}_{axis}" for name in ("velocity", "spin", "acceleration") for axis in "xyz"]
    fields = [("id", "<u4"), ("state", "u1"), *((name, "<f4") for name in motion), *details]
    return np.dtype([*fields, ("unused", "u1", _RECORD_BYTES - np.dtype(fields).itemsize)])


_VEHICLE = _record(
    *((name, "<f4") for name in ("throttle", "steer", "brake")),
    *((name, "?") for name in ("hand_brake", "reverse", "manual_gears")),
    ("gear", "<i4"),
    ("speed_limit", "<f4"),
    ("light_state", "u1"),
    ("at_light", "?"),
    ("light_id", "<u4"),
)
_WALKER = _record(
    *((name, "<f4") for name in ("walk_x", "walk_y", "walk_z", "speed")), ("jump", "?")
)
_POST = _record(
    ("signal_id", "S32"),
    ("durations", "<f4", 3),
    ("elapsed", "<f4"),
    ("pole", "<u4"),
    ("frozen", "?"),
)
_LIGHT_STATE_BYTE = _RECORD_BYTES - 1


def header(episode_id: int, step_s: float, *, map_changed: bool) -> bytes:
    return _HEADER.pack(episode_id, time.monotonic(), step_s, 0, 0, 0, _MAP_CHANGED * map_changed)


def place_record(actor_id: int, placement: Placement) -> bytes:
    """For an actor without a body."""
    return _PLACE.pack(actor_id, _ACTIVE, *write_place(placement))


def post_records(ids: Sequence[int], posts: Sequence[roadside.Post]) -> Records:
    places = (place_record(number, post.placement) for number, post in zip(ids, posts))
    records = np.frombuffer(bytearray().join(places), _POST)
    records["signal_id"] = [post.signal_id.encode()[:31] for post in posts]
    return records


class LightRecords:
    """The `post_records` of a town's lights, kept up to date."""

    def __init__(self, records: Records, signals: Signals) -> None:
        self._signals, self._records, self._elapsed_s = signals, records, records["elapsed"]
        self._bytes = records.view(np.uint8)
        self._shown: Ints | None = None

    def refresh(self) -> None:
        """Call it after a change to the durations or to `frozen`."""
        self._shown = None

    def encode(self) -> memoryview:
        signals = self._signals
        self._elapsed_s[:] = signals.elapsed_s
        if self._shown is not signals.lights:
            self._shown = signals.lights
            self._records["durations"] = signals.durations_s
            self._records["frozen"] = signals.frozen
            self._bytes[_LIGHT_STATE_BYTE::_RECORD_BYTES] = _STATES[signals.lights]
        return self._bytes.data


class SpeedSignRecords:
    """The `post_records` of the speed signs around a place.

    A large town has thousands, and the Traffic Manager looks at each on every tick.
    """

    def __init__(self, records: Records, town: Town) -> None:
        self._records, self._places = records, town.speed_signs.poses[:, :2]
        self._near = lru_cache(maxsize=1)(self._select)

    def encode(self, around: Placement | None, reach_m: float) -> bytes:
        if around is None:
            return self._near(0.0, 0.0, math.inf)
        return self._near(round(around.x, -1), round(around.y, -1), reach_m)

    def _select(self, x: float, y: float, reach_m: float) -> bytes:
        near: Records = self._records[np.hypot(*(self._places - (x, y)).T) <= reach_m]
        return near.tobytes()


class BodyRecords:
    """Encodes the Simulation's bodies, and remembers the last speed sign that each has passed."""

    def __init__(self, simulation: Simulation, light_ids: Ints) -> None:
        self._simulation, self._light_ids = simulation, light_ids
        town = simulation.town
        self._zones = (
            roadside.light_zones(town),
            roadside.stop_zones(town),
            roadside.speed_zones(town),
        )
        self._memory = np.empty((0, 2))

    def encode(self) -> memoryview:
        """Valid until the next call. Props get a vehicle's details, which the client ignores."""
        fleet = self._simulation.fleet
        if (slots := len(fleet.table.rows)) > len(self._memory):
            self._bytes = np.zeros(slots * _RECORD_BYTES, np.uint8)
            self._vehicles, self._walkers = self._bytes.view(_VEHICLE), self._bytes.view(_WALKER)
            self._memory = np.pad(self._memory, ((0, slots - len(self._memory)), (0, 0)))
        lights = self._simulation.signals.lights
        count = _encode_bodies(
            fleet.table.rows,
            fleet.slots,
            *self._zones,
            lights,
            self._light_ids,
            self._memory,
            self._vehicles,
            self._walkers,
        )
        return self._bytes.data[: count * _RECORD_BYTES]


@compiled
def _encode_bodies(
    rows: Records,
    slots: Ints,
    light_zones: Floats,
    stop_zones: Floats,
    speed_zones: Floats,
    lights: Ints,
    light_ids: Ints,
    memory: Floats,
    vehicles: Records,
    walkers: Records,
) -> int:
    """`vehicles` and `walkers` share their bytes. `memory` has each slot's actor id and limit."""
    count = 0
    for slot in slots:
        row: Row = rows[slot]
        if row.kind == _DOOR_KIND:
            continue
        record, walker = vehicles[count], walkers[count]
        count += 1
        record.id, record.state = row.id, _ACTIVE
        record.x, record.y, record.z = row.x, -row.y, row.z
        record.pitch, record.yaw = math.degrees(row.pitch_rad), -math.degrees(row.heading)
        record.velocity_x, record.velocity_y = row.velocity_x, -row.velocity_y
        record.velocity_z = row.speed_mps * math.tan(row.pitch_rad)
        record.spin_z = -math.degrees(row.yaw_rate_radps)
        record.acceleration_x, record.acceleration_y = row.acceleration_x, -row.acceleration_y
        if row.kind == _WALKER_KIND:
            record.z += row.height_m / 2
            speed_mps = math.hypot(row.walk_x, row.walk_y)
            walker.walk_x = row.walk_x / speed_mps if speed_mps else 1.0
            walker.walk_y = -row.walk_y / speed_mps if speed_mps else 0.0
            walker.walk_z, walker.speed, walker.jump = 0.0, speed_mps, False
            continue
        record.throttle, record.steer, record.brake = row.throttle, -row.steer, row.brake
        record.hand_brake, record.reverse, record.manual_gears = row.hand_brake, row.reverse, False
        record.gear = -1 if row.reverse else 1

        if memory[slot, 0] != row.id:
            memory[slot, 0], memory[slot, 1] = row.id, UNPOSTED_LIMIT_KMPH
        limit_kmph = _value_under(row, speed_zones)
        if limit_kmph >= 0:
            memory[slot, 1] = limit_kmph
        record.speed_limit = memory[slot, 1]
        light = int(_value_under(row, light_zones))
        record.at_light = light >= 0
        record.light_id = light_ids[light] if light >= 0 else 0
        if light >= 0:
            record.light_state = _STATES[lights[light]]
        else:
            record.light_state = _STATES[_RED if _value_under(row, stop_zones) >= 0 else _GREEN]
    return count


@compiled
def _value_under(row: Row, zones: Floats) -> float:
    """Of the zone that a vehicle is driving over, or -1."""
    for index in range(np.searchsorted(zones[:, X], row.x - _SEARCH_M), len(zones)):
        x, y, heading, z, half_width_m, value = zones[index]
        dx, dy = row.x - x, row.y - y
        if dx < -_SEARCH_M:
            break
        if abs(dy) > _SEARCH_M or abs(row.z - z) > LEVEL_M:
            continue
        cos, sin = math.cos(heading), math.sin(heading)
        if (
            abs(dx * cos + dy * sin) < (roadside.DEPTH_M + row.length_m) / 2
            and abs(dy * cos - dx * sin) < half_width_m
            and math.cos(row.heading - heading) > 0.5
        ):
            return float(value)
    return -1.0
