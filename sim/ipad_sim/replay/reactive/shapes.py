"""The shapes by which driven vehicles see each other, and the distances between them.

A shape is a box, a strip of a path, or both. NAVSIM makes strips with Shapely's `buffer`. Most
questions about them are settled here by a *cover*: a few boxes that are within a known margin of
the shape. Only where that cannot tell is the shape's *outline* drawn, as Shapely would draw it.
Both are made when first needed, and kept until the shape is set again.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.core.geometry import X, Y
from ipad_sim.replay.kernels import helper, inlined

ARC = 3
"""The last column of a path, after X, Y and HEADING."""
COS, SIN, HALF_LENGTH, HALF_WIDTH, MARGIN = range(2, 7)
"""Columns of a box, after the X and Y of its centre. Only a cover's boxes have a margin."""
START, END = range(2)
"""Columns of a span."""
_END_X, _END_Y = 2, 3  # Columns of an edge, after the X and Y of its start.
_STALE = -1

_PIECE_TOLERANCE_M = 0.1
_ROUNDING_M = 1e-6
_STRAIGHT_RAD = 2e-8  # Rounding in map coordinates bends a straight baseline by less.
# How Shapely's buffer joins segments: the angle of each side of a round join, and how far towards
# the path it reaches to connect the sides of segments that are too short to meet.
_JOIN_STEP_RAD = math.pi / 32
_CLOSING_FRACTION = 1 / 81


class Shapes(NamedTuple):
    """K shapes on V paths, which have P vertices in all.

    Attributes:
        paths: (P, 4) x, y, heading and arc length.
        path_starts: (V + 1,), where each path begins.
        directions: (P, 2), the unit vector of the segment that leaves each vertex.
        piece_ends: (P,), for a vertex that begins a nearly straight piece, the one that ends it.
        piece_margins: (P,), how far that piece's strip may be from a straight one.
        on_path: (K,), the path of each shape's strip, or -1 if it has none.
        spans: (K, 2), the arc lengths between which the strip lies.
        boxes: (K, 6); half the length is -1 if there is no box. The strip has the box's width.
        covers: (K, most, 7), of which `cover_sizes` (K,) are in use.
        outlines: (K, most, 4) edges, clockwise, of which `outline_sizes` (K,) are in use.
        near_edges: (most,), scratch.
    """

    paths: Floats
    path_starts: Ints
    directions: Floats
    piece_ends: Ints
    piece_margins: Floats
    on_path: Ints
    spans: Floats
    boxes: Floats
    covers: Floats
    cover_sizes: Ints
    outlines: Floats
    outline_sizes: Ints
    near_edges: Ints


def empty_shapes(paths: Floats, path_starts: Ints, count: int) -> Shapes:
    """Room for `count` shapes. `split_path` must be called for each path before it is used."""
    directions = np.zeros((len(paths), 2))
    steps = paths[1:, :2] - paths[:-1, :2]
    lengths = np.hypot(steps[:, X], steps[:, Y])[:, None]
    np.divide(steps, lengths, out=directions[:-1], where=lengths > 0)
    # A vertex adds at most four edges on its inner side, and two and a round join on its outer.
    # Where a path doubles back, both sides are outer.
    turns = np.abs(directions[1:] - directions[:-1]).sum(axis=1) * math.pi
    edges = np.concatenate([[0], np.cumsum(turns / _JOIN_STEP_RAD + 7), [0]])
    most_edges = int((edges[path_starts[1:] - 1] - edges[path_starts[:-1]]).max(initial=0)) + 16
    return Shapes(
        paths,
        path_starts,
        directions,
        piece_ends=np.empty(len(paths), np.int64),
        piece_margins=np.empty(len(paths)),
        on_path=np.empty(count, np.int64),
        spans=np.empty((count, 2)),
        boxes=np.empty((count, MARGIN)),
        covers=np.empty((count, np.diff(path_starts).max(initial=1), MARGIN + 1)),
        cover_sizes=np.empty(count, np.int64),
        outlines=np.empty((count, most_edges, 4)),
        outline_sizes=np.empty(count, np.int64),
        near_edges=np.empty(most_edges, np.int64),
    )


@inlined
def split_path(shapes: Shapes, path: int, half_width: float) -> None:
    """Divide a path into nearly straight pieces."""
    paths, directions = shapes.paths, shapes.directions
    first, last = shapes.path_starts[path], shapes.path_starts[path + 1] - 1
    while first < last:
        cos, sin = directions[first, X], directions[first, Y]
        end, margin, turn = first + 1, 0.0, 0.0
        while end < last:
            along = paths[end + 1, ARC] - paths[first, ARC]
            drift = _length(
                paths[end + 1, X] - paths[first, X] - along * cos,
                paths[end + 1, Y] - paths[first, Y] - along * sin,
            )
            turn = half_width * _length(directions[end, X] - cos, directions[end, Y] - sin)
            if drift + turn > _PIECE_TOLERANCE_M:
                break
            end, margin, turn = end + 1, max(margin, drift + turn), 0.0
        shapes.piece_ends[first] = end
        shapes.piece_margins[first] = margin + turn + _ROUNDING_M  # With the join to the next.
        first = end


@inlined
def set_box(
    shapes: Shapes,
    shape: int,
    x: float,
    y: float,
    cos: float,
    sin: float,
    half_length: float,
    half_width: float,
) -> None:
    """Make a shape a box alone."""
    boxes = shapes.boxes
    boxes[shape, X], boxes[shape, Y], boxes[shape, COS], boxes[shape, SIN] = x, y, cos, sin
    boxes[shape, HALF_LENGTH], boxes[shape, HALF_WIDTH] = half_length, half_width
    shapes.on_path[shape] = -1
    shapes.cover_sizes[shape] = shapes.outline_sizes[shape] = _STALE


@inlined
def add_strip(shapes: Shapes, shape: int, path: int, start_m: float, end_m: float) -> None:
    """Add a strip to a box just set. One that starts past the path's end is its last segment."""
    last = shapes.path_starts[path + 1] - 1
    if start_m >= shapes.paths[last, ARC]:
        start_m, end_m = shapes.paths[last - 1, ARC], math.inf
    shapes.on_path[shape] = path
    shapes.spans[shape, START] = max(start_m, 0.0)
    shapes.spans[shape, END] = min(end_m, shapes.paths[last, ARC])


@inlined
def segment_at(shapes: Shapes, path: int, arc_m: float) -> int:
    """The last vertex of a path, but for its very last, that is not beyond an arc length."""
    low, high = shapes.path_starts[path], shapes.path_starts[path + 1] - 1
    while high - low > 1:
        middle = (low + high) >> 1
        if shapes.paths[middle, ARC] <= arc_m:
            low = middle
        else:
            high = middle
    return int(low)


@helper
def separation(shapes: Shapes, one: int, other: int) -> tuple[float, bool]:
    """At most the distance between two shapes, and whether they certainly overlap."""
    for shape in (one, other):
        if shapes.cover_sizes[shape] == _STALE:
            _cover(shapes, shape)
    covers, least = shapes.covers, math.inf
    for i in range(shapes.cover_sizes[one]):
        cos, sin = covers[one, i, COS], covers[one, i, SIN]
        length, width = covers[one, i, HALF_LENGTH], covers[one, i, HALF_WIDTH]
        for j in range(shapes.cover_sizes[other]):
            dx, dy = (
                covers[other, j, X] - covers[one, i, X],
                covers[other, j, Y] - covers[one, i, Y],
            )
            cos_j, sin_j = covers[other, j, COS], covers[other, j, SIN]
            length_j, width_j = covers[other, j, HALF_LENGTH], covers[other, j, HALF_WIDTH]
            along, across = abs(cos * cos_j + sin * sin_j), abs(cos * sin_j - sin * cos_j)
            gap = max(
                abs(dx * cos + dy * sin) - (length + length_j * along + width_j * across),
                abs(dy * cos - dx * sin) - (width + length_j * across + width_j * along),
                abs(dx * cos_j + dy * sin_j) - (length_j + length * along + width * across),
                abs(dy * cos_j - dx * sin_j) - (width_j + length * across + width * along),
            )
            margin = covers[one, i, MARGIN] + covers[other, j, MARGIN]
            if gap + margin <= 0:
                return 0.0, True
            least = min(least, gap - margin)
    return least, False


@helper
def distance(shapes: Shapes, one: int, other: int) -> float:
    """Between two shapes; 0 if they overlap."""
    for shape in (one, other):
        if shapes.outline_sizes[shape] == _STALE:
            _outline(shapes, shape)
    edges = shapes.outlines
    count, other_count = shapes.outline_sizes[one], shapes.outline_sizes[other]

    # Hop from one outline to the other and back. That bounds the distance and gives a direction,
    # along which most edges are too far from the other shape to matter.
    x, y = _nearest_point(shapes, one, edges[other, 0, X], edges[other, 0, Y])
    other_x, other_y = _nearest_point(shapes, other, x, y)
    bound = _length(other_x - x, other_y - y)
    if bound == 0:
        return 0.0
    cos, sin = (other_x - x) / bound, (other_y - y) / bound
    front, back = -math.inf, math.inf
    for i in range(count):
        front = max(front, (edges[one, i, X] - x) * cos + (edges[one, i, Y] - y) * sin)
    for j in range(other_count):
        back = min(back, (edges[other, j, X] - x) * cos + (edges[other, j, Y] - y) * sin)
    if back <= front and (_holds(shapes, one, other) or _holds(shapes, other, one)):
        return 0.0

    near = 0
    for j in range(other_count):
        start = (edges[other, j, X] - x) * cos + (edges[other, j, Y] - y) * sin
        end = (edges[other, j, _END_X] - x) * cos + (edges[other, j, _END_Y] - y) * sin
        if min(start, end) <= front + bound + _ROUNDING_M:
            shapes.near_edges[near] = j
            near += 1
    least = bound * bound
    for i in range(count):
        ax, ay = edges[one, i, X], edges[one, i, Y]
        ux, uy = edges[one, i, _END_X] - ax, edges[one, i, _END_Y] - ay
        start = (ax - x) * cos + (ay - y) * sin
        if start + max(ux * cos + uy * sin, 0.0) < back - bound - _ROUNDING_M:
            continue
        for at in range(near):
            j = shapes.near_edges[at]
            px, py = edges[other, j, X] - ax, edges[other, j, Y] - ay
            vx = edges[other, j, _END_X] - edges[other, j, X]
            vy = edges[other, j, _END_Y] - edges[other, j, Y]
            side, other_side, turn = ux * py - uy * px, vy * px - vx * py, ux * vy - uy * vx
            if back <= front and side * (side + turn) < 0 and other_side * (other_side - turn) < 0:
                return 0.0
            # Outlines are closed, so each vertex is the start of some edge.
            least = min(least, _foot(px, py, ux, uy)[1], _foot(-px, -py, vx, vy)[1])
    return math.sqrt(least)


@helper
def middle_y(shapes: Shapes, shape: int) -> float:
    """Halfway between a shape's least and greatest y."""
    if shapes.outline_sizes[shape] == _STALE:
        _outline(shapes, shape)
    low, high = math.inf, -math.inf
    for i in range(shapes.outline_sizes[shape]):
        low, high = min(low, shapes.outlines[shape, i, Y]), max(high, shapes.outlines[shape, i, Y])
    return (low + high) / 2


@inlined
def _length(x: float, y: float) -> float:
    return math.sqrt(x * x + y * y)


@inlined
def _foot(px: float, py: float, dx: float, dy: float) -> tuple[float, float]:
    """For the segment from the origin to d: the fraction of it nearest p, and distance squared."""
    fraction = min(max((px * dx + py * dy) / (dx * dx + dy * dy + 1e-300), 0.0), 1.0)
    x, y = px - fraction * dx, py - fraction * dy
    return fraction, x * x + y * y


@inlined
def _nearest_point(shapes: Shapes, shape: int, x: float, y: float) -> tuple[float, float]:
    edges, least, nearest_x, nearest_y = shapes.outlines, math.inf, x, y
    for i in range(shapes.outline_sizes[shape]):
        from_x, from_y = edges[shape, i, X], edges[shape, i, Y]
        dx, dy = edges[shape, i, _END_X] - from_x, edges[shape, i, _END_Y] - from_y
        fraction, squared = _foot(x - from_x, y - from_y, dx, dy)
        if squared < least:
            least, nearest_x, nearest_y = squared, from_x + fraction * dx, from_y + fraction * dy
    return nearest_x, nearest_y


@inlined
def _holds(shapes: Shapes, shape: int, other: int) -> bool:
    """Whether a shape's outline winds clockwise about the other's first vertex."""
    edges, winding = shapes.outlines, 0
    x, y = edges[other, 0, X], edges[other, 0, Y]
    for i in range(shapes.outline_sizes[shape]):
        from_x, from_y = edges[shape, i, X] - x, edges[shape, i, Y] - y
        to_x, to_y = edges[shape, i, _END_X] - x, edges[shape, i, _END_Y] - y
        if (from_y > 0) != (to_y > 0) and (from_x * to_y > from_y * to_x) == (to_y > 0):
            winding += -1 if to_y > 0 else 1
    return winding > 0


@helper
def _cover(shapes: Shapes, shape: int) -> None:
    covers, paths, path, size = shapes.covers, shapes.paths, shapes.on_path[shape], 0
    if shapes.boxes[shape, HALF_LENGTH] >= 0:
        for column in range(MARGIN):
            covers[shape, 0, column] = shapes.boxes[shape, column]
        covers[shape, 0, MARGIN], size = 0.0, 1
    if path >= 0:
        first, last = shapes.path_starts[path], shapes.path_starts[path + 1] - 1
        while first < last and paths[first, ARC] < shapes.spans[shape, END]:
            start_m = max(shapes.spans[shape, START], paths[first, ARC])
            end_m = min(shapes.spans[shape, END], paths[shapes.piece_ends[first], ARC])
            if start_m < end_m:
                along = (start_m + end_m) / 2 - paths[first, ARC]
                cos, sin = shapes.directions[first, X], shapes.directions[first, Y]
                covers[shape, size, X] = paths[first, X] + along * cos
                covers[shape, size, Y] = paths[first, Y] + along * sin
                covers[shape, size, COS], covers[shape, size, SIN] = cos, sin
                covers[shape, size, HALF_LENGTH] = (end_m - start_m) / 2
                covers[shape, size, HALF_WIDTH] = shapes.boxes[shape, HALF_WIDTH]
                covers[shape, size, MARGIN] = shapes.piece_margins[first]
                size += 1
            first = shapes.piece_ends[first]
    shapes.cover_sizes[shape] = size


@inlined
def _add_vertex(shapes: Shapes, shape: int, x: float, y: float) -> None:
    size = shapes.outline_sizes[shape]
    shapes.outlines[shape, size, X], shapes.outlines[shape, size, Y] = x, y
    shapes.outline_sizes[shape] = size + 1


@inlined
def _close_ring(shapes: Shapes, shape: int, first: int) -> None:
    """End each edge from `first` on at the start of the next."""
    edges, size = shapes.outlines, shapes.outline_sizes[shape]
    for i in range(first, size):
        following = i + 1 if i + 1 < size else first
        edges[shape, i, _END_X] = edges[shape, following, X]
        edges[shape, i, _END_Y] = edges[shape, following, Y]


@helper
def _outline(shapes: Shapes, shape: int) -> None:
    boxes = shapes.boxes
    shapes.outline_sizes[shape] = 0
    if boxes[shape, HALF_LENGTH] >= 0:
        cos, sin = boxes[shape, COS], boxes[shape, SIN]
        for corner in range(4):  # Clockwise from the rear-left.
            ahead = boxes[shape, HALF_LENGTH] * (1.0 if 0 < corner < 3 else -1.0)
            left = boxes[shape, HALF_WIDTH] * (1.0 if corner < 2 else -1.0)
            x, y = boxes[shape, X] + ahead * cos - left * sin, boxes[shape, Y] + ahead * sin
            _add_vertex(shapes, shape, x, y + left * cos)
        _close_ring(shapes, shape, 0)
    if shapes.on_path[shape] >= 0:
        first = shapes.outline_sizes[shape]
        for way in (1, -1):
            _add_left_side(shapes, shape, way)
        _close_ring(shapes, shape, first)


@inlined
def _add_left_side(shapes: Shapes, shape: int, way: int) -> None:
    """One side of the strip: that on the left when going along the path (1) or against it (-1)."""
    paths, directions, radius = shapes.paths, shapes.directions, shapes.boxes[shape, HALF_WIDTH]
    start_m, end_m = shapes.spans[shape, START], shapes.spans[shape, END]
    segment = segment_at(shapes, shapes.on_path[shape], start_m)
    last = segment_at(shapes, shapes.on_path[shape], end_m)
    if last > segment and paths[last, ARC] == end_m:
        last -= 1
    low_m, high_m = start_m, end_m
    if way < 0:
        segment, last, start_m, end_m = last, segment, end_m, start_m

    cos, sin = way * directions[segment, X], way * directions[segment, Y]
    along = way * (start_m - paths[segment, ARC])
    x, y = paths[segment, X] + along * cos, paths[segment, Y] + along * sin
    _add_vertex(shapes, shape, x - radius * sin, y + radius * cos)
    while segment != last:
        vertex = max(segment, segment + way)
        segment += way
        next_cos, next_sin = way * directions[segment, X], way * directions[segment, Y]
        turn_sin, turn_cos = cos * next_sin - sin * next_cos, cos * next_cos + sin * next_sin
        if abs(turn_sin) < _STRAIGHT_RAD and turn_cos > 0:
            continue
        x, y = paths[vertex, X], paths[vertex, Y]
        room_m = min(
            paths[vertex, ARC] - max(paths[vertex - 1, ARC], low_m),
            min(paths[vertex + 1, ARC], high_m) - paths[vertex, ARC],
        )
        if turn_sin > 0 and radius * turn_sin <= room_m * (1 + turn_cos):  # The sides cross.
            reach = radius / (1 + turn_cos)
            _add_vertex(shapes, shape, x - reach * (sin + next_sin), y + reach * (cos + next_cos))
        else:
            _add_vertex(shapes, shape, x - radius * sin, y + radius * cos)
            if turn_sin > 0:
                reach = radius * (1 - _CLOSING_FRACTION)
                _add_vertex(shapes, shape, x - reach * sin, y + reach * cos)
                _add_vertex(shapes, shape, x - reach * next_sin, y + reach * next_cos)
            elif turn_cos < math.cos(_JOIN_STEP_RAD):
                heading, turn = math.atan2(sin, cos), abs(math.atan2(turn_sin, turn_cos))
                sides = int(turn / _JOIN_STEP_RAD + 0.5)
                for side in range(1, sides):
                    angle = heading - side * turn / sides
                    dx, dy = -radius * math.sin(angle), radius * math.cos(angle)
                    _add_vertex(shapes, shape, x + dx, y + dy)
            _add_vertex(shapes, shape, x - radius * next_sin, y + radius * next_cos)
        cos, sin = next_cos, next_sin
    along = end_m - paths[last, ARC]
    x, y = (
        paths[last, X] + along * directions[last, X],
        paths[last, Y] + along * directions[last, Y],
    )
    _add_vertex(shapes, shape, x - radius * sin, y + radius * cos)
