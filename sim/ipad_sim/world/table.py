"""The arrays that hold every actor, laid out for the compiled loops."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats

# Columns of `Table.rows`, in metres, seconds and radians.
X, Y, HEADING, Z, PITCH, LENGTH, WIDTH, HEIGHT, SPEED = range(9)
ID, KIND, RED, GREEN, BLUE = range(9, 14)
TARGET_SPEED, ACCELERATION, BRAKING, GAP, HEED, VANISHES = range(14, 20)
ALONG, PATH_LENGTH, SPACING = range(20, 23)
ROOM = 23
"""How far it means to go before stopping for a signal, a junction or the end of its path."""
SIGN_WAIT = 24
CROSSING = 25
"""Index of the junction crossing that it is in, or comes to next."""
CLAIM = 26
"""1 once it has the right to drive that crossing."""
QUEUED = 27
"""How long it has been asking for that right."""
BLOCKER = 28
"""Slot of the nearest actor in its way, or -1."""
STANDING = 29
"""How long it has stood still."""
TOUCHED_EGO = 30
COLUMNS = 31

# Columns of `Table.paths` after X, Y, HEADING and Z.
BEND_SPEED = 4

# Columns of `Table.stops`, `Table.crossings` and of stop lines (after X, Y, HEADING and Z).
STOP_AT, STOP_LIGHT = 0, 1
ENTRY, EXIT, JUNCTION = 0, 1, 2
LINE_LIGHT = 4
STOP_SIGN = -1
"""In place of a light's index."""

# Bits of the HEED column; `actors.Heed` names them for Python.
HEED_ACTORS, HEED_EGO, HEED_SIGNALS, HEED_BENDS = 1, 2, 4, 8

EGO = 0
"""The ego's slot."""

SLOTS = 256
PATH_POINTS = 512
PATH_STOPS = 12
PATH_CROSSINGS = 12

LEVEL_M = 2.5
"""Things further apart in height than this are on different roads."""


class Table(NamedTuple):
    """One slot for each actor. Poses are those of box centres.

    Attributes:
        rows: (SLOTS, COLUMNS).
        paths: (SLOTS, PATH_POINTS, 5), evenly spaced, with a continuous heading.
        stops: (SLOTS, PATH_STOPS, 2), stop lines on the path; unused or dealt with if infinite.
        crossings: (SLOTS, PATH_CROSSINGS + 1, 3), where the path enters and leaves junctions, in
            order; then infinite.
    """

    rows: Floats
    paths: Floats
    stops: Floats
    crossings: Floats


def empty_table() -> Table:
    return Table(
        np.zeros((SLOTS, COLUMNS)),
        np.empty((SLOTS, PATH_POINTS, 5)),
        np.full((SLOTS, PATH_STOPS, 2), np.inf),
        np.full((SLOTS, PATH_CROSSINGS + 1, 3), np.inf),
    )
