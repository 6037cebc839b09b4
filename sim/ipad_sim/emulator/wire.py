"""CARLA's structures, which are lists in field order, and the two clients' differences.

On the wire frames are left-handed and angles are degrees. `read_` functions refuse what is not a
finite number, and give our frame; `write_` functions go the other way.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError

MAX_MAGNITUDE = 1e7

Wire = Any
"""Whatever msgpack made of a part of a message."""


class Dialect(NamedTuple):
    """What a version of the client expects. It never says which it is."""

    version: str
    first_attribute_type: int
    world_state_kind: int


DIALECTS = {each.version: each for each in (Dialect("0.9.15", 0, 16), Dialect("0.9.16", 1, 17))}


class Placement(NamedTuple):
    """Metres and radians, in our frame. Positive pitch lifts the nose, and roll the left side."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    heading: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0

    @property
    def pose(self) -> tuple[float, float, float]:
        return self.x, self.y, self.heading

    @property
    def matrix(self) -> Floats:
        """(4, 4), from the placed thing's frame to the frame that it is placed in."""
        cos_h, cos_p, cos_r = math.cos(self.heading), math.cos(self.pitch), math.cos(self.roll)
        sin_h, sin_p, sin_r = math.sin(self.heading), math.sin(self.pitch), math.sin(self.roll)
        forward = cos_h * cos_p, sin_h * cos_p, sin_p
        left = (
            -cos_h * sin_p * sin_r - sin_h * cos_r,
            -sin_h * sin_p * sin_r + cos_h * cos_r,
            cos_p * sin_r,
        )
        up = (
            -cos_h * sin_p * cos_r + sin_h * sin_r,
            -sin_h * sin_p * cos_r - cos_h * sin_r,
            cos_p * cos_r,
        )
        return np.array([*zip(forward, left, up, self[:3]), (0.0, 0.0, 0.0, 1.0)])

    def carrying(self, offset: Placement) -> Placement:
        """Where something is that has this offset in the placed thing's frame."""
        if any(offset[3:]):
            return Placement.of_matrix(self.matrix @ offset.matrix)
        if any(offset):
            x, y, z, _ = (self.matrix @ (*offset[:3], 1.0)).tolist()
            return Placement(x, y, z, *self[3:])
        return self

    @classmethod
    def of_matrix(cls, matrix: Floats) -> Placement:
        (xx, yx, _, x), (xy, yy, _, y), (xz, yz, zz, z), _ = matrix.tolist()
        level = math.hypot(xx, xy)
        if level < 1e-9:  # Straight up or down, where heading and roll turn about one axis.
            return cls(x, y, z, math.atan2(-yx, yy), math.atan2(xz, level))
        return cls(x, y, z, math.atan2(xy, xx), math.atan2(xz, level), math.atan2(yz, zz))


ORIGIN = Placement()


def read_number(value: Wire) -> float:
    if not abs(value) <= MAX_MAGNITUDE:
        raise InputError(f"{value!r} is not a number within ±{MAX_MAGNITUDE:g}.")
    return float(value)


def read_vector(vector: Wire) -> tuple[float, float, float]:
    x, y, z = map(read_number, vector)
    return x, -y, z


def read_transform(transform: Wire) -> Placement:
    location, rotation = transform
    pitch, yaw, roll = map(math.radians, map(read_number, rotation))
    return Placement(*read_vector(location), -yaw, pitch, roll)


def write_vector(vector: Sequence[float]) -> list[float]:
    return [float(vector[0]), -float(vector[1]), float(vector[2])]


def write_rotation(placement: Placement) -> list[float]:
    yaw = -math.remainder(placement.heading, math.tau)
    return [math.degrees(placement.pitch), math.degrees(yaw), math.degrees(placement.roll)]


def write_transform(placement: Placement) -> list[list[float]]:
    return [write_vector(placement[:3]), write_rotation(placement)]


def write_box(centre: Placement, size_m: Sequence[float]) -> list[list[float]]:
    return [write_vector(centre[:3]), [float(side) / 2 for side in size_m], write_rotation(centre)]
