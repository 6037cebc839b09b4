"""What a camera can see: triangles, paint on the ground, and lamps.

Positions are metres in one right-handed frame with z up. Colours are RGB, 0 to 255.
"""

# ruff: noqa: RUF009 - `_column` returns a dataclass field
from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from functools import cache
from typing import Any, TypeVar

import numpy as np
import shapely
from numpy.typing import ArrayLike

from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.core.errors import InputError

WHITE_PAINT = (245, 245, 240)
YELLOW_PAINT = (250, 200, 30)


class Surface(IntEnum):
    """What a triangle is. From ROAD on they are ground, which takes its colour from a Look."""

    OBJECT = 0
    """Seen only from the side on which its corners run anticlockwise, as are the next five."""
    BODYWORK = 1
    """In an actor's model it takes that actor's colour."""
    RIDER = 2
    POLE = 3
    TRAFFIC_LIGHT = 4
    TRAFFIC_SIGN = 5
    ROAD = 6
    PARKING = 7
    SHOULDER = 8
    CYCLE_LANE = 9
    SIDEWALK = 10
    TERRAIN = 11
    """A backdrop: it hides nothing but the sky, and is not seen from below."""


def _column(*shape: int, dtype: type = np.float64) -> Any:
    return field(
        default_factory=lambda: np.zeros((0, *shape), dtype),
        metadata={"shape": shape, "dtype": dtype},
    )


_Rows = TypeVar("_Rows", bound="_Table")


class _Table:
    """Arrays with a row for each row of the first. One value may stand for a whole column."""

    def __post_init__(self) -> None:
        given = vars(self)
        table: Any = type(self)
        columns = _columns(table)
        rows = len(given[columns[0][0]])
        for index, (name, shape, dtype) in enumerate(columns):
            values: Floats = np.asarray(given[name], dtype, order="C")
            if values.shape != (rows, *shape):
                if values.shape != shape or index == 0:
                    raise InputError(
                        f"{type(self).__name__}.{name} must have shape {(rows, *shape)}, "
                        f"not {values.shape}."
                    )
                values = values[None].repeat(rows, axis=0)
            given[name] = values

    @classmethod
    def unchecked(cls: type[_Rows], columns: Iterable[Floats | Ints]) -> _Rows:
        """From contiguous arrays that already have the right shapes and types."""
        table = object.__new__(cls)
        vars(table).update(zip(cls.__dataclass_fields__, columns))  # type: ignore[attr-defined]
        return table

    def take(self: _Rows, rows: Ints) -> _Rows:
        """These rows alone."""
        return self.unchecked([values.take(rows, axis=0) for values in vars(self).values()])


@cache
def _columns(table: Any) -> list[tuple[str, tuple[int, ...], type]]:
    return [(each.name, each.metadata["shape"], each.metadata["dtype"]) for each in fields(table)]


@dataclass(frozen=True, eq=False)
class Mesh(_Table):
    """Flat-shaded triangles.

    Attributes:
        triangles: (T, 3, 3), the corners.
        colours: (T, 3).
        surfaces: (T,) of `Surface`.
    """

    triangles: Floats = _column(3, 3)
    colours: Floats = _column(3)
    surfaces: Ints = _column(dtype=np.int64)

    def placed(self, position: ArrayLike, heading_rad: float = 0.0) -> Mesh:
        """This mesh turned anticlockwise about z, then moved to `position` (3,)."""
        cos, sin = np.cos(heading_rad), np.sin(heading_rad)
        turn = np.array([[cos, sin, 0.0], [-sin, cos, 0.0], [0.0, 0.0, 1.0]])
        return replace(self, triangles=self.triangles @ turn + np.asarray(position))


@dataclass(frozen=True, eq=False)
class Paint(_Table):
    """Markings and shadows, which show only where there is ground. Earlier rows lie on top.

    Attributes:
        quads: (Q, 4, 3): start-left, start-right, end-right, end-left.
        colours: (Q, 3).
        opacities: (Q,). Opaque paint is strengthened where it is thinner than a pixel.
    """

    quads: Floats = _column(4, 3)
    colours: Floats = _column(3)
    opacities: Floats = _column()


@dataclass(frozen=True, eq=False)
class Lamps(_Table):
    """Glowing discs, as bright by night as by day.

    Attributes:
        positions: (N, 3).
        facings: (N, 2), the unit direction in which each shines.
        beams_rad: (N,), how far to the side of that direction it can be seen.
        radii_m: (N,).
        glares_rad: (N,), added to the radius in the image at any distance.
        colours: (N, 3).
    """

    positions: Floats = _column(3)
    facings: Floats = _column(2)
    beams_rad: Floats = _column()
    radii_m: Floats = _column()
    glares_rad: Floats = _column()
    colours: Floats = _column(3)


@dataclass(frozen=True, eq=False)
class Scenery:
    """Everything to draw except the actors."""

    mesh: Mesh = field(default_factory=Mesh)
    paint: Paint = field(default_factory=Paint)
    lamps: Lamps = field(default_factory=Lamps)


def join(parts: Sequence[_Rows]) -> _Rows:
    """One or more meshes, paints or sets of lamps as one."""
    return parts[0].unchecked(map(np.concatenate, zip(*[vars(part).values() for part in parts])))


def solid(triangles: Floats, colour: ArrayLike | None, surface: Surface = Surface.OBJECT) -> Mesh:
    """An object of one colour; with None, bodywork."""
    if colour is None:
        return Mesh(triangles, np.zeros(3), np.asarray(Surface.BODYWORK))
    return Mesh(triangles, np.asarray(colour), np.asarray(surface))


def ground(triangles: Floats, surface: Surface) -> Mesh:
    """Ground of one kind, from triangles (T, 3, 3) whose corners run either way round."""
    return Mesh(triangles, np.zeros(3), np.asarray(surface))


def fan(corners: Floats) -> Floats:
    """Triangles (N - 2, 3, 3) that cover a convex polygon (N, 3)."""
    return corners[[(0, corner, corner + 1) for corner in range(1, len(corners) - 1)]]


def quad_triangles(quads: Floats) -> Floats:
    """Triangles (2 Q, 3, 3) that cover convex quadrilaterals (Q, 4, 3)."""
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3, 3)


def polygon_triangles(polygons: ArrayLike, elevation_m: float = 0.0) -> Floats:
    """Level triangles (T, 3, 3) that cover one or more Shapely polygons, holes excepted."""
    parts = shapely.get_parts(shapely.constrained_delaunay_triangles(polygons))
    corners = shapely.get_coordinates(parts).reshape(-1, 4, 2)[:, :3]
    return np.concatenate([corners, np.full((len(corners), 3, 1), elevation_m)], axis=-1)


def stripe(points: Floats, width_m: float, colour: ArrayLike = WHITE_PAINT) -> Paint:
    """A painted line along a polyline (N, 3) of two or more points."""
    along = np.gradient(points, axis=0)
    heading = np.arctan2(along[:, 1], along[:, 0])
    left = width_m / 2 * np.stack([-np.sin(heading), np.cos(heading), 0 * heading], axis=-1)
    return Paint(ribbon(points + left, points - left), np.asarray(colour), np.ones(()))


def ribbon(left: Floats, right: Floats) -> Floats:
    """Quadrilaterals (N - 1, 4, 3), in the order of `Paint.quads`, between polylines (N, 3)."""
    return np.stack([left[:-1], right[:-1], right[1:], left[1:]], axis=1)


def loft(rings: Floats) -> Floats:
    """Triangles of a closed solid through convex rings (R, N, 3).

    Each ring runs anticlockwise as seen from the next one.
    """
    following = np.roll(rings, -1, axis=1)
    walls = np.stack([rings[:-1], following[:-1], following[1:], rings[1:]], axis=2)
    ends = [fan(rings[0, ::-1]), fan(rings[-1])]
    return np.concatenate([quad_triangles(walls.reshape(-1, 4, 3)), *ends])


Span = tuple[float, float]


def rectangle(x: Span, y: Span, z: float) -> Floats:
    """A level ring (4, 3) for `loft`."""
    return np.array([[x[0], y[0], z], [x[1], y[0], z], [x[1], y[1], z], [x[0], y[1], z]])


_UNIT_BOX = loft(np.stack([rectangle((0, 1), (0, 1), z) for z in (0, 1)])) > 0


def box(x: Span, y: Span, z: Span) -> Floats:
    """Triangles of the box between these least and greatest coordinates."""
    low, high = np.array([x, y, z], dtype=float).T
    return np.asarray(np.where(_UNIT_BOX, high, low))


def lathe(profile: ArrayLike, sides: int = 8) -> Floats:
    """Triangles of a cylinder, cone or ball about z, from (radius, z) pairs that rise."""
    radius, z = np.asarray(profile, dtype=float).T[..., None]
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    return loft(np.stack([radius * np.cos(angles), radius * np.sin(angles), z + 0 * angles], -1))
