"""The surface and the markings of a town's lanes.

Segment p joins rows p and p + 1 of `Lanes.points`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.maps.tables import ACROSS_X, LEFT, RIGHT, ROAD_S, LaneKind, Lanes, Marking, X, Y, Z
from ipad_sim.sensors.meshes import (
    WHITE_PAINT,
    YELLOW_PAINT,
    Mesh,
    Paint,
    Surface,
    ground,
    join,
    quad_triangles,
)

# Each kind of lane: its surface, and how far it is sunk so that the road wins where they overlap.
_SURFACES = {
    LaneKind.DRIVING: (Surface.ROAD, 0.0),
    LaneKind.BIDIRECTIONAL: (Surface.ROAD, 0.0),
    LaneKind.BIKING: (Surface.CYCLE_LANE, 0.02),
    LaneKind.PARKING: (Surface.PARKING, 0.02),
    LaneKind.SHOULDER: (Surface.SHOULDER, 0.03),
    LaneKind.SIDEWALK: (Surface.SIDEWALK, 0.04),
    LaneKind.MEDIAN: (Surface.SIDEWALK, 0.04),
    LaneKind.OTHER: (Surface.SHOULDER, 0.03),
}
_OVERLAP_M = 0.04  # Closes the cracks between lanes that were simplified apart.
_APRON_M = 2.5
_UNDERLAY_SUNK_M = 0.1
_VERGE_M = 30.0
_DASH_M, _DASH_PERIOD_M = 3.0, 6.0
_LINE_WIDTH_M = 0.15
_KERB_PAINT = (205, 205, 200)

# Each marking as lines: how far to the left of the lane's edge, and whether it is broken.
_LINES = {
    Marking.SOLID: [(0.0, False)],
    Marking.BROKEN: [(0.0, True)],
    Marking.SOLID_SOLID: [(0.14, False), (-0.14, False)],
    Marking.SOLID_BROKEN: [(0.14, False), (-0.14, True)],
    Marking.BROKEN_SOLID: [(0.14, True), (-0.14, False)],
    Marking.BROKEN_BROKEN: [(0.14, True), (-0.14, True)],
    Marking.CURB: [(0.0, False)],
}


class Stretches(NamedTuple):
    """S straight pieces of lane. The second axis is start and end.

    Attributes:
        segments: (S,), the first segment of each.
        lanes: (S,).
        centres: (S, 2, 3).
        lefts: (S, 2, 3), level unit vectors.
        half_widths_m: (S, 2).
        road_s_m: (S, 2), OpenDRIVE's s.
    """

    segments: Ints
    lanes: Ints
    centres: Floats
    lefts: Floats
    half_widths_m: Floats
    road_s_m: Floats

    def where(self, chosen: Bools) -> Stretches:
        """The chosen stretches alone."""
        return Stretches._make(column[chosen] for column in self)


def stretches_of(lanes: Lanes, segments: Ints, step_m: float) -> Stretches:
    """Ascending segments, with those that start within the same `step_m` of a road merged."""
    steps = lanes.points[segments, ROAD_S] // step_m
    markings = lanes.markings[segments]
    starts = np.ones(len(segments), bool)
    starts[1:] = (
        (np.diff(segments) > 1) | (np.diff(steps) != 0) | (markings[1:] != markings[:-1]).any(1)
    )
    first, last = segments[starts], segments[np.roll(starts, -1)]
    rows = np.asarray(lanes.points[np.column_stack([first, last + 1])])
    across = np.concatenate([rows[..., ACROSS_X:], np.zeros((len(rows), 2, 1))], axis=-1)
    half_widths_m = np.linalg.norm(across, axis=-1)
    lefts = across / np.maximum(half_widths_m, 1e-9)[..., None]
    owners = lanes.point_lanes[first]
    return Stretches(first, owners, rows[..., [X, Y, Z]], lefts, half_widths_m, rows[..., ROAD_S])


def surfaces(lanes: Lanes, stretches: Stretches) -> Mesh:
    """The ground that the lanes cover."""
    kinds = lanes.kinds[stretches.lanes]
    surface, sunk_m = np.zeros(len(kinds), int), np.zeros(len(kinds))
    for kind, (own_surface, own_sunk_m) in _SURFACES.items():
        chosen = kinds == kind.value
        surface[chosen], sunk_m[chosen] = own_surface, own_sunk_m
    reach_m = stretches.half_widths_m + _OVERLAP_M
    quads = _band(stretches, reach_m, -reach_m)
    quads[..., 2] -= sunk_m[:, None]
    return Mesh(quad_triangles(quads), np.zeros(3), np.repeat(surface, 2))


def aprons(lanes: Lanes, stretches: Stretches) -> Mesh:
    """Asphalt to the left of a junction's lanes, its inner side, to fill the gaps between them."""
    driving = lanes.kinds[stretches.lanes] == LaneKind.DRIVING.value
    own = stretches.where(driving & (lanes.junction_ids[stretches.lanes] >= 0))
    return underlay(_band(own, own.half_widths_m + _APRON_M, own.half_widths_m / 2))


def underlay(quads: Floats) -> Mesh:
    """Asphalt (Q, 4, 3) that shows only where no lane does."""
    return ground(quad_triangles(quads) - (0, 0, _UNDERLAY_SUNK_M), Surface.ROAD)


def verges(lanes: Lanes, stretches: Stretches) -> Floats:
    """Triangles of terrain beside the outermost lanes, which make a rising road a hillside."""
    edge_m = stretches.half_widths_m
    open_side = lanes.neighbours[stretches.lanes] < 0
    left = _band(stretches, edge_m + _VERGE_M, edge_m)[open_side[:, LEFT]]
    right = _band(stretches, -edge_m, -edge_m - _VERGE_M)[open_side[:, RIGHT]]
    return quad_triangles(np.concatenate([left, right]))


def markings(lanes: Lanes, stretches: Stretches) -> Paint:
    """The lines along the lanes' edges, each once."""
    parts = [Paint()]
    for side, sign in ((LEFT, 1), (RIGHT, -1)):
        neighbours = lanes.neighbours[stretches.lanes, side]
        kinds = np.where(neighbours < stretches.lanes, lanes.markings[stretches.segments, side], 0)
        for marking, lines in _LINES.items():
            chosen = kinds == marking.value
            if not chosen.any():
                continue
            own = stretches.where(chosen)
            plain = _KERB_PAINT if marking is Marking.CURB else WHITE_PAINT
            colours = np.where(lanes.yellow[own.segments, side, None], YELLOW_PAINT, plain)
            for offset_m, broken in lines:
                middle_m = sign * own.half_widths_m + offset_m
                quads = _band(own, middle_m + _LINE_WIDTH_M / 2, middle_m - _LINE_WIDTH_M / 2)
                quads, rows = _dashes(quads, own.road_s_m) if broken else (quads, slice(None))
                parts.append(Paint(quads, colours[rows], np.ones(())))
    return join(parts)


def _band(stretches: Stretches, left_m: Floats, right_m: Floats) -> Floats:
    """Quadrilaterals (S, 4, 3) between two offsets (S, 2) to the left of the centre."""
    left = stretches.centres + stretches.lefts * left_m[..., None]
    right = stretches.centres + stretches.lefts * right_m[..., None]
    return np.stack([left[:, 0], right[:, 0], right[:, 1], left[:, 1]], axis=1)


def _dashes(quads: Floats, road_s_m: Floats) -> tuple[Floats, Ints]:
    """The painted parts of a broken line's quadrilaterals, and the row that each came from."""
    low, high = road_s_m.min(axis=1), road_s_m.max(axis=1)
    periods = np.arange(np.ceil((high - low).max() / _DASH_PERIOD_M) + 1)
    begins = (low[:, None] // _DASH_PERIOD_M + periods) * _DASH_PERIOD_M
    ends = np.stack([begins, begins + _DASH_M], axis=-1).clip(
        low[:, None, None], high[:, None, None]
    )
    rows, dashes = np.nonzero(ends[..., 1] > ends[..., 0])
    start_m, end_m = road_s_m[rows, :1], road_s_m[rows, 1:]
    shares = np.sort((ends[rows, dashes] - start_m) / (end_m - start_m))[:, [0, 0, 1, 1], None]
    starts, finishes = quads[rows][:, [0, 1, 1, 0]], quads[rows][:, [3, 2, 2, 3]]
    return starts + shares * (finishes - starts), rows
