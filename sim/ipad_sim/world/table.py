"""The arrays that hold every body of a simulation, laid out for the compiled loops."""

from __future__ import annotations

from typing import Any, NamedTuple, get_type_hints

import numpy as np
from numpy.typing import NDArray

from ipad_sim.core.arrays import Floats

Records = NDArray[Any]
"""A structured array. Compiled code reads a field as `row.x`, and Python as `row["x"]`."""

LEVEL_M = 2.5
"""Things further apart in height than this are on different roads."""

# How a body moves: not at all, along its path, or with physics on.
PLACED, ON_PATH, DRIVEN = range(3)
# In which frame a body's velocity is held.
NOT_HELD, HELD_IN_WORLD, HELD_IN_OWN_FRAME = range(3)
# Bits of `Row.heed`; `actors.Heed` names them for Python.
HEED_SCRIPTED, HEED_DRIVEN, HEED_SIGNALS, HEED_BENDS = 1, 2, 4, 8

NO_SLOT = -1
NO_PATH = 0
STOP_SIGN = -1
"""In place of a light's index."""

# Columns of a place, and with the last one, of a path's points.
X, Y, HEADING, Z, BEND_SPEED = range(5)
LINE_LIGHT = 4
"""The column of a stop line that follows its place: its light, or `STOP_SIGN`."""

PATH_POINTS = 512
PATH_STOPS = 12
PATH_CROSSINGS = 12


class Row:
    """The fields of one body. Vectors are in the world frame."""

    # What it is.
    id: int
    kind: int
    length_m: float
    width_m: float
    height_m: float
    red: int
    green: int
    blue: int
    solid: bool
    parent: int
    """For a door, the slot of its car."""
    parent_id: int
    leftwards: float
    """For a door, 1 on its car's left and -1 on the right."""

    # Where the centre of its underside is, and how that moves.
    x: float
    y: float
    heading: float
    z: float
    pitch_rad: float
    motion: int
    speed_mps: float
    """Along its heading."""
    slip_mps: float
    """To its left."""
    awake: bool
    """Whether it has moved or touched something since contacts were last sought."""

    # The latest step.
    previous_speed_mps: float
    previous_heading: float
    previous_along_m: float
    velocity_x: float
    velocity_y: float
    acceleration_x: float
    acceleration_y: float
    forward_mps2: float
    yaw_rate_radps: float

    # With physics on.
    steer: float
    throttle: float
    brake: float
    reverse: bool
    hand_brake: bool
    walk_x: float
    walk_y: float
    held: int
    held_x: float
    held_y: float
    held_once: bool
    """Whether the hold ends after one step."""
    next_yaw_rate_radps: float
    """NaN leaves the turning to the steering."""
    landed: bool
    """Whether its height, slope and ground are those of where it now is."""
    slope_rad: float

    # On a path.
    path: int
    path_length_m: float
    spacing_m: float
    along_m: float
    vanishes: bool
    target_speed_mps: float
    acceleration_mps2: float
    braking_mps2: float
    gap_m: float
    heed: int
    room_m: float
    """How far it means to go before stopping for a signal, a junction or the end of its path."""
    sign_wait_s: float
    crossing: int
    """Index of the junction crossing that it is in, or comes to next."""
    has_claim: bool
    """Whether it has the right to drive that crossing."""
    queued_s: float
    """How long it has been asking for that right."""
    blocker: int
    """Slot of the nearest body in its way."""
    standing_s: float

    # Bits of `Lamp`.
    lamps: int
    """Those that are lit."""
    switched_lamps: int
    automatic_lamps: bool


class Stop:
    """A stop line on a path; unused or dealt with if it is infinitely far along."""

    along_m: float
    light: int


class Crossing:
    """Where a path enters and leaves a junction; unused if infinitely far along."""

    entry_m: float
    exit_m: float
    junction: int


class Ground(NamedTuple):
    """The place on a driving lane's centre line that is nearest to a body.

    Attributes:
        grade: Rise per metre in the lane's direction.
        outside: Whether the body's centre is off the driving and parking lanes.
    """

    lane: int
    x: float
    y: float
    heading: float
    z: float
    grade: float
    in_junction: bool
    outside: bool


ROW, _STOP, _CROSSING, _GROUND = (
    np.dtype(list(get_type_hints(fields).items()), align=True)
    for fields in (Row, Stop, Crossing, Ground)
)
UNUSED_CROSSING = np.array((np.inf, np.inf, -1), _CROSSING)


class Table(NamedTuple):
    """S slots for bodies and P for paths, so that a parked body takes little memory.

    Attributes:
        rows: (S,) of `Row`.
        grounds: (S,) of `Ground`, for bodies with physics on.
        paths: (P, PATH_POINTS, 5), evenly spaced, with a continuous heading.
        stops: (P, PATH_STOPS) of `Stop`.
        crossings: (P, PATH_CROSSINGS + 1) of `Crossing`, in order. The last is never used.
    """

    rows: Records
    grounds: Records
    paths: Floats
    stops: Records
    crossings: Records

    @classmethod
    def empty(cls, slots: int, paths: int) -> Table:
        return cls(
            np.zeros(slots, ROW),
            np.zeros(slots, _GROUND),
            np.zeros((paths, PATH_POINTS, 5)),
            np.zeros((paths, PATH_STOPS), _STOP),
            np.full((paths, PATH_CROSSINGS + 1), UNUSED_CROSSING),
        )

    def grown(self, *, slots: int = 0, paths: int = 0) -> Table:
        """A copy with this many more slots and paths."""
        larger = Table.empty(len(self.rows) + slots, len(self.paths) + paths)
        for old, new in zip(self, larger):
            new[: len(old)] = old
        return larger


def _blank_row() -> Records:
    rows = np.zeros(1, ROW)
    rows["parent"] = rows["parent_id"] = rows["blocker"] = NO_SLOT
    rows["acceleration_mps2"], rows["braking_mps2"], rows["gap_m"] = 3.5, 8.0, 2.0
    rows["next_yaw_rate_radps"] = np.nan
    rows["awake"] = rows["automatic_lamps"] = True
    return rows


BLANK_ROW = _blank_row()
"""(1,), a body that is placed at the origin and has no size."""
