"""The arrays that a town is made of.

Each table is a named tuple of read-only arrays, which a Numba kernel can take whole. Everything
is in the world frame, which is OpenDRIVE's: right-handed, z up. -1 stands for "none" in indices.

A lane is one OpenDRIVE lane within one lane section, so it has fixed neighbours and may be very
short. Left, right, start and end are always as its own traffic sees them.
"""

from __future__ import annotations

from enum import IntEnum, IntFlag
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipad_sim.core.arrays import Bools, Floats, Ints

# Columns of `Lanes.points`. The first three are a pose.
X, Y, HEADING, Z, WIDTH, DISTANCE, ROAD_S, ACROSS_X, ACROSS_Y = range(9)
POINT_COLUMNS = 9

LEFT, RIGHT = 0, 1
"""Index of a lane's side."""

MAX_SEGMENT_M = 5.0
"""Consecutive points of a lane are at most this far apart."""


class LaneKind(IntFlag):
    """What a lane is for. Queries take a union, such as `DRIVING | PARKING`."""

    DRIVING = 1
    PARKING = 2
    SHOULDER = 4
    SIDEWALK = 8
    BIKING = 16
    BIDIRECTIONAL = 32
    """A central turning lane. Routes do not use it."""
    MEDIAN = 64
    OTHER = 128
    """OpenDRIVE's none, border, restricted and the rest."""
    ANY = 255


class Marking(IntEnum):
    """What runs along a lane's edge. Double lines are named from the left of that lane's driver."""

    NONE = 0
    SOLID = 1
    BROKEN = 2
    SOLID_SOLID = 3
    SOLID_BROKEN = 4
    BROKEN_SOLID = 5
    BROKEN_BROKEN = 6
    CURB = 7


class Lanes(NamedTuple):
    """N lanes, and the P points of their centre lines.

    Attributes:
        kinds: (N,) of `LaneKind`.
        road_ids: (N,), as in the OpenDRIVE file and CARLA. A text id gets a number from 2^30.
        section_ids: (N,), likewise.
        lane_ids: (N,), likewise. Negative ones lie to the right of the road's reference line.
        junction_ids: (N,), the OpenDRIVE id; -1 outside junctions.
        lengths_m: (N,), of the centre line seen from above.
        speed_limits_mps: (N,), at its start; infinite where there is none. See `SpeedChanges`.
        neighbours: (N, 2), the adjacent lane of any kind to the LEFT and RIGHT.
        opposite: (N, 2), whether that neighbour runs the other way.
        successor_starts: (N + 1,); lane i leads to `successors[starts[i]:starts[i + 1]]`.
        successors: Lane indices.
        predecessor_starts: (N + 1,), likewise.
        predecessors: Lane indices.
        point_starts: (N + 1,); lane i owns rows `starts[i]:starts[i + 1]`, two or more, in driving
            order. All lanes of a section have the same number, abreast of each other.
        points: (P, 9). X, Y, Z is the centre; a sidewalk's Z is that of the road beside it.
            HEADING is continuous within a lane, so any column can be interpolated. DISTANCE runs
            from 0 to the lane's length. ROAD_S is OpenDRIVE's s. The left edge is the centre plus
            (ACROSS_X, ACROSS_Y), and the right edge the centre minus it. Straight lines between
            points stay within about 1 cm of the true curve.
        point_lanes: (P,), the lane that owns each point.
        markings: (P, 2) of `Marking`, LEFT and RIGHT, from this point to the next. A line between
            two lanes appears in both.
        yellow: (P, 2), whether that marking is yellow rather than white.
        may_change: (P, 2), whether that marking permits crossing it out of this lane.
    """

    kinds: Ints
    road_ids: Ints
    section_ids: Ints
    lane_ids: Ints
    junction_ids: Ints
    lengths_m: Floats
    speed_limits_mps: Floats
    neighbours: Ints
    opposite: Bools
    successor_starts: Ints
    successors: Ints
    predecessor_starts: Ints
    predecessors: Ints
    point_starts: Ints
    points: Floats
    point_lanes: Ints
    markings: Ints
    yellow: Bools
    may_change: Bools


class SpeedChanges(NamedTuple):
    """C places within lanes where the speed limit changes, in order of lane and distance.

    Attributes:
        lanes: (C,).
        distances_m: (C,), along the lane.
        limits_mps: (C,), from there on.
    """

    lanes: Ints
    distances_m: Floats
    limits_mps: Floats


class Grid(NamedTuple):
    """Lane segments by square cell. Segment p joins points p and p + 1.

    Each segment is listed once, in the cell that holds its midpoint. Cell (column, row) has the
    number `row * columns + column`.

    Attributes:
        origin_m: (2,), the corner with the least x and y.
        cell_m: Side of a cell.
        columns: Cells along x.
        rows: Cells along y.
        reach_m: No part of a segment's surface is further than this from its midpoint.
        starts: (cells + 1,); cell c holds `segments[starts[c]:starts[c + 1]]`.
        segments: Point indices.
    """

    origin_m: Floats
    cell_m: float
    columns: int
    rows: int
    reach_m: float
    starts: Ints
    segments: Ints


class Lights(NamedTuple):
    """L traffic lights. A group serves one junction, and its phases turn green one after another.

    Attributes:
        poses: (L, 3) x, y of the pole, and the heading in which the lamps shine: towards the
            traffic that they control. Poles stand on the near or the far side of the junction.
        elevations_m: (L,), z of the road at the pole.
        groups: (L,), numbered from 0.
        phases: (L,), from 0 to the group's count less one. Lights may share a phase.
        phase_counts: (G,), for each group.
        ids: (L,), the signals' ids in the OpenDRIVE file.
    """

    poses: Floats
    elevations_m: Floats
    groups: Ints
    phases: Ints
    phase_counts: Ints
    ids: NDArray[np.str_]


class StopSigns(NamedTuple):
    """S stop signs, on a post or painted on the road.

    Attributes:
        poses: (S, 3) x, y of the post or the word's centre, and the heading towards the traffic.
        elevations_m: (S,), z of the road there.
        painted: (S,).
        ids: (S,), the signals' ids in the OpenDRIVE file; empty for a painted one.
    """

    poses: Floats
    elevations_m: Floats
    painted: Bools
    ids: NDArray[np.str_]


class SpeedSigns(NamedTuple):
    """V posted speed limits. CARLA's vehicles go by the last one passed, and not by their lane's.

    Attributes:
        poses: (V, 3) x, y of the post, and the heading of the traffic on that side of the road.
        elevations_m: (V,), z of the road there.
        reaches_m: (V,), from the post to the road's reference line, which is on the traffic's left.
        limits_mps: (V,).
    """

    poses: Floats
    elevations_m: Floats
    reaches_m: Floats
    limits_mps: Floats


class StopLines(NamedTuple):
    """K places where a driving lane must stop for a light, or for a sign; at most one per lane.

    They lie on the lanes that approach a junction: at the very end for lights and posts, and on
    the word for painted stops.

    Attributes:
        owners: (K,), the index of the light or the sign.
        lanes: (K,).
        distances_m: (K,), along the lane.
        poses: (K, 3), the lane's centre and driving direction there.
        elevations_m: (K,).
        widths_m: (K,), of the lane there.
        by_lane: (N,), the row of each lane's stop line, or -1.
    """

    owners: Ints
    lanes: Ints
    distances_m: Floats
    poses: Floats
    elevations_m: Floats
    widths_m: Floats
    by_lane: Ints
