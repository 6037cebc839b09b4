"""The message that every tick sends: 119 bytes for each actor, from which all getters read."""

from __future__ import annotations

import struct
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ipad_sim.core.arrays import Ints
from ipad_sim.emulator import roadside
from ipad_sim.emulator.wire import Placement, write_rotation, write_vector
from ipad_sim.maps import Town
from ipad_sim.world.signals import Signals
from ipad_sim.world.state import ActorKind, Light

LIGHTS_BY_STATE = (Light.RED, Light.YELLOW, Light.GREEN, Light.OFF)
"""CARLA's `TrafficLightState` is the index."""
UNPOSTED_LIMIT_KMPH = 30.0

Records = NDArray[Any]

_STATES = np.argsort(LIGHTS_BY_STATE).astype(np.uint8)
_ACTIVE = 1
_MAP_CHANGED = 1
_HEADER = struct.Struct("<Qdf3iI")  # Episode, wall clock, step, map origin, flags.
_RECORD_BYTES = 119
_PLACE = struct.Struct(f"<IB6f{_RECORD_BYTES - 29}x")


def _record(*details: tuple[Any, ...]) -> np.dtype[Any]:
    motion = ["x", "y", "z", "pitch", "yaw", "roll"]
    motion += [f"{name}_{axis}" for name in ("velocity", "spin", "acceleration") for axis in "xyz"]
    fields = [("id", "<u4"), ("state", "u1"), *((name, "<f4") for name in motion), *details]
    return np.dtype([*fields, ("unused", f"V{_RECORD_BYTES - np.dtype(fields).itemsize}")])


_VEHICLE = _record(
    *((name, "<f4") for name in ("throttle", "steer", "brake")),
    *((name, "?") for name in ("hand_brake", "reverse", "manual_gears")),
    ("gear", "<i4"),
    ("speed_limit", "<f4"),
    ("light_state", "u1"),
    ("at_light", "?"),
    ("light_id", "<u4"),
)
_WALKER = _record(*((name, "<f4") for name in ("walk_x", "walk_y", "walk_z", "speed")))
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
    return _PLACE.pack(actor_id, _ACTIVE, *write_vector(placement[:3]), *write_rotation(placement))


def post_records(ids: Sequence[int], posts: Sequence[roadside.Post]) -> Records:
    places = (place_record(number, post.placement) for number, post in zip(ids, posts))
    records = np.frombuffer(bytearray().join(places), _POST)
    records["signal_id"] = [post.signal_id.encode()[:31] for post in posts]
    return records


def show_lights(records: Records, signals: Signals) -> None:
    """Bring the `post_records` of a town's lights up to date."""
    records["durations"] = signals.durations_s
    records["elapsed"] = signals.elapsed_s
    records["frozen"] = signals.frozen
    records.view(np.uint8)[_LIGHT_STATE_BYTE::_RECORD_BYTES] = _STATES[signals.lights]


class BodyRecords:
    """Encodes the Simulation's bodies, and remembers the last speed sign that each has passed."""

    def __init__(self, town: Town, light_ids: Ints) -> None:
        self._light_zones, self._speed_zones = (
            roadside.light_zones(town),
            roadside.speed_zones(town),
        )
        self._posted_kmph = town.speed_signs.limits_mps * 3.6
        self._light_ids = np.append(light_ids, 0)  # Index -1, for a vehicle at no light.
        self._limits_kmph: dict[int, float] = {}

    def forget(self, actor_id: int) -> None:
        self._limits_kmph.pop(actor_id, None)

    def encode(self, bodies: Records, lights: Ints) -> list[bytes]:
        """From `Simulation.bodies()`. Props get a vehicle's details, which the client ignores."""
        kinds = bodies["kind"]
        is_walker = kinds == ActorKind.WALKER
        parts = [self._vehicles(bodies[~is_walker & (kinds != ActorKind.CAR_DOOR)], lights)]
        if is_walker.any():
            parts.append(_walkers(bodies[is_walker]))
        return [part.tobytes() for part in parts]

    def _vehicles(self, bodies: Records, lights: Ints) -> Records:
        records = _motion(bodies, _VEHICLE)
        for name in ("throttle", "brake", "hand_brake", "reverse"):
            records[name] = bodies[name]
        records["steer"] = -bodies["steer"]
        records["gear"] = np.where(bodies["reverse"], -1, 1)

        ids = bodies["id"].astype(int).tolist()
        boxes = np.column_stack([bodies[name] for name in ("x", "y", "heading", "z", "length_m")])
        signs = self._speed_zones.touched_by(boxes)
        for row in np.flatnonzero(signs >= 0).tolist():
            self._limits_kmph[ids[row]] = self._posted_kmph[signs[row]]
        records["speed_limit"] = [self._limits_kmph.get(each, UNPOSTED_LIMIT_KMPH) for each in ids]

        light = self._light_zones.touched_by(boxes)
        records["at_light"] = light >= 0
        records["light_id"] = self._light_ids[light]
        records["light_state"] = _STATES[np.append(lights, Light.GREEN)[light]]
        return records


def _walkers(bodies: Records) -> Records:
    records = _motion(bodies, _WALKER)
    records["z"] += bodies["height_m"] / 2
    records["speed"] = speeds = np.hypot(bodies["walk_x"], bodies["walk_y"])
    walking = speeds > 0
    records["walk_x"] = np.divide(bodies["walk_x"], speeds, np.ones_like(speeds), where=walking)
    records["walk_y"] = np.divide(-bodies["walk_y"], speeds, np.zeros_like(speeds), where=walking)
    return records


def _motion(bodies: Records, layout: np.dtype[Any]) -> Records:
    records = np.zeros(len(bodies), layout)
    records["state"] = _ACTIVE
    for name in ("id", "x", "z", "velocity_x", "acceleration_x"):
        records[name] = bodies[name]
    for name in ("y", "velocity_y", "acceleration_y"):
        records[name] = -bodies[name]
    records["velocity_z"] = bodies["speed_mps"] * np.tan(bodies["pitch_rad"])
    records["pitch"] = np.degrees(bodies["pitch_rad"])
    records["yaw"] = (180 - np.degrees(bodies["heading"])) % 360 - 180
    records["spin_z"] = -np.degrees(bodies["yaw_rate_radps"])
    return records
