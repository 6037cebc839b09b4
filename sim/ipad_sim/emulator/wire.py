"""CARLA's structures, which are lists in field order, and the two clients' differences.

On the wire frames are left-handed and angles are degrees. `read_` functions refuse what is not a
finite number, and give our frame; `write_` functions go the other way.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats, compiled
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
        matrix = np.empty((4, 4))
        _fill_matrix(matrix, *map(float, self))
        return matrix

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


@compiled
def _fill_matrix(
    matrix: Floats, x: float, y: float, z: float, heading: float, pitch: float, roll: float
) -> None:
    cos_h, cos_p, cos_r = math.cos(heading), math.cos(pitch), math.cos(roll)
    sin_h, sin_p, sin_r = math.sin(heading), math.sin(pitch), math.sin(roll)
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
    for row in range(3):
        matrix[row, 0], matrix[row, 1], matrix[row, 2] = forward[row], left[row], up[row]
        matrix[row, 3], matrix[3, row] = (x, y, z)[row], 0.0
    matrix[3, 3] = 1.0


def read_number(value: Wire) -> float:
    if not abs(value) <= MAX_MAGNITUDE:
        raise InputError(f"{value!r} is not a number within ±{MAX_MAGNITUDE:g}.")
    return float(value)


def read_vector(vector: Wire) -> tuple[float, float, float]:
    x, y, z = map(read_number, vector)
    return x, -y, z


def read_transform(transform: Wire) -> Placement:
    (x, y, z), (pitch, yaw, roll) = transform
    read_number(math.hypot(x, y, z, pitch, yaw, roll))
    return Placement(x, -y, z, -math.radians(yaw), math.radians(pitch), math.radians(roll))


def write_vector(vector: Sequence[float]) -> list[float]:
    return [float(vector[0]), -float(vector[1]), float(vector[2])]


def write_place(placement: Placement) -> tuple[float, ...]:
    """x, y, z, pitch, yaw and roll."""
    x, y, z, heading, pitch, roll = placement
    yaw = -math.remainder(heading, math.tau)
    return x, -y, z, math.degrees(pitch), math.degrees(yaw), math.degrees(roll)


def write_transform(placement: Placement) -> list[list[float]]:
    place = [float(value) for value in write_place(placement)]
    return [place[:3], place[3:]]


def write_box(centre: Placement, size_m: Sequence[float]) -> list[list[float]]:
    location, rotation = write_transform(centre)
    return [location, [float(side) / 2 for side in size_m], rotation]
