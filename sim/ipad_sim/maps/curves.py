"""OpenDRIVE's functions of s, the distance along a road's reference line."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Callable

import numpy as np
from numpy.polynomial import Polynomial, legendre

from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.core.geometry import HEADING, arc_lengths, to_world
from ipad_sim.io.xml_files import number, problem

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

Shape = Callable[[Floats], Floats]
"""Distances (S,) along a curve to poses (S, 3) in the frame of its start."""

_NODES, _WEIGHTS = legendre.leggauss(32)
_ARC_TABLE_SIZE = 2048


def piece_at(starts: Floats, s: Floats) -> Ints:
    """Which of the pieces with these ascending starts holds at each s. The first reaches back."""
    return np.searchsorted(starts[1:], s, side="right")


class Cubics:
    """A piecewise cubic, such as a lane's width. Without records it is zero."""

    def __init__(self, records: Iterable[Element], start_name: str, base_s: float = 0.0) -> None:
        rows = [
            [base_s + number(record, start_name), *(number(record, name, 0.0) for name in "abcd")]
            for record in records
        ]
        rows.sort(key=lambda row: row[0])
        table = np.array(rows or [[0.0] * 5]).T
        self.starts: Floats = table[0]
        self._coefficients = table[1:]

    def __call__(self, s: Floats) -> tuple[Floats, Floats]:
        """Values and slopes."""
        piece = piece_at(self.starts, s)
        a, b, c, d = self._coefficients[:, piece]
        ds = s - self.starts[piece]
        return a + ds * (b + ds * (c + ds * d)), b + ds * (2 * c + 3 * d * ds)


class ReferenceLine:
    """A road's plan view: lines, arcs, spirals and cubic curves, end to end."""

    def __init__(self, road: Element) -> None:
        records = sorted(road.iterfind("planView/geometry"), key=lambda item: number(item, "s"))
        if not records:
            raise problem(road, "needs a <planView> with a <geometry>.")
        self.starts: Floats = np.array([number(record, "s") for record in records])
        self._origins = np.array(
            [[number(record, name) for name in ("x", "y", "hdg")] for record in records]
        )
        self._curvatures = np.zeros(len(records))
        self._other_shapes: dict[int, Shape] = {}
        for index, record in enumerate(records):
            shape = next(record.iterchildren("line", "arc", *_SHAPES), None)
            length_m = number(record, "length")
            if shape is None:
                raise problem(record, "needs a line, arc, spiral, poly3 or paramPoly3.")
            if shape.tag == "arc":
                self._curvatures[index] = number(shape, "curvature")
            elif shape.tag != "line" and length_m > 0:
                self._other_shapes[index] = _SHAPES[shape.tag](shape, length_m)

    def __call__(self, s: Floats) -> Floats:
        """Poses (S, 3)."""
        piece = piece_at(self.starts, s)
        ds = s - self.starts[piece]
        turn = self._curvatures[piece] * ds
        chord = ds * np.sinc(turn / (2 * np.pi))
        origins = self._origins[piece]
        bearing = origins[:, HEADING] + turn / 2
        poses: Floats = (
            origins + np.array([chord * np.cos(bearing), chord * np.sin(bearing), turn]).T
        )
        for index in self._other_shapes.keys() & piece.tolist():
            within = piece == index
            poses[within] = to_world(self._other_shapes[index](ds[within]), self._origins[index])
        return poses


def _spiral(element: Element, length_m: float) -> Shape:
    start, end = number(element, "curvStart"), number(element, "curvEnd")
    heading = Polynomial([0.0, start, (end - start) / (2 * length_m)])

    def poses(ds: Floats) -> Floats:
        angles = heading(ds[:, None] * (_NODES + 1) / 2)
        x, y = ds / 2 * (np.cos(angles) @ _WEIGHTS), ds / 2 * (np.sin(angles) @ _WEIGHTS)
        return np.stack([x, y, heading(ds)], axis=1)

    return poses


def _poly3(element: Element, length_m: float) -> Shape:
    v = Polynomial([number(element, name, 0.0) for name in "abcd"])
    return _by_arc_length(Polynomial([0.0, 1.0]), v, length_m)


def _param_poly3(element: Element, length_m: float) -> Shape:
    u, v = (Polynomial([number(element, name + axis, 0.0) for name in "abcd"]) for axis in "UV")
    return _by_arc_length(u, v, length_m if element.get("pRange") == "arcLength" else 1.0)


def _by_arc_length(u: Polynomial, v: Polynomial, last_parameter: float) -> Shape:
    def poses(ds: Floats) -> Floats:
        table = np.linspace(0.0, last_parameter, _ARC_TABLE_SIZE)
        p = np.interp(ds, arc_lengths(np.stack([u(table), v(table)], axis=1)), table)
        return np.stack([u(p), v(p), np.arctan2(v.deriv()(p), u.deriv()(p))], axis=1)

    return poses


_SHAPES = {"spiral": _spiral, "poly3": _poly3, "paramPoly3": _param_poly3}
