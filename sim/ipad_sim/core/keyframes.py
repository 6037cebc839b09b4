"""Thinning curves to the rows that linear interpolation needs."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ipad_sim.core.arrays import Bools, Floats, Ints, compiled


def keyframes(
    curves: ArrayLike,
    at: ArrayLike,
    values: ArrayLike,
    tolerances: ArrayLike,
    slack: ArrayLike = 1.0,
) -> Ints:
    """The rows to keep, so that interpolating between them is within tolerance at every row.

    Args:
        curves: (N,), which curve each row is of. A curve's rows are together, and keep both ends.
        at: (N,), time or distance, which rises within a curve.
        values: (N, C).
        tolerances: (C,). One of zero keeps the rows on both sides of every step in its column.
        slack: (N,), by which each row's tolerances are multiplied.
    """
    values = np.require(values, float, ("C", "W"))
    curves, at, slack = (
        np.array(np.broadcast_to(a, len(values)), float) for a in (curves, at, slack)
    )
    tolerances = np.array(np.broadcast_to(tolerances, values.shape[1]), float)
    return np.flatnonzero(_kept(curves, at, values, tolerances, slack))


@compiled
def _kept(curves: Floats, at: Floats, values: Floats, tolerances: Floats, slack: Floats) -> Bools:
    """Each piece runs on for as long as its slope suits all the rows that it passes over."""
    count, columns = values.shape
    kept = np.zeros(count, np.bool_)
    lowest, highest = np.empty(columns), np.empty(columns)
    start = 0
    for row in range(count):
        if row == 0 or curves[row] != curves[row - 1] or at[row] <= at[row - 1]:
            kept[max(row - 1, 0)] = kept[row] = True
            start = row
            continue
        for column in range(columns if row > start + 1 else 0):
            slope = (values[row, column] - values[start, column]) / (at[row] - at[start])
            if not lowest[column] <= slope <= highest[column] or (slope and not tolerances[column]):
                start = row - 1
                kept[start] = True
                break
        for column in range(columns):
            if row == start + 1:
                lowest[column], highest[column] = -np.inf, np.inf
            rise, run = values[row, column] - values[start, column], at[row] - at[start]
            room = tolerances[column] * slack[row]
            lowest[column] = max(lowest[column], (rise - room) / run)
            highest[column] = min(highest[column], (rise + room) / run)
    kept[max(count - 1, 0) :] = True
    return kept
