"""From OpenDRIVE's roads to the lane table and its grid."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.core.errors import InputError
from ipad_sim.maps.curves import piece_at
from ipad_sim.maps.opendrive import (
    MARKING,
    MAX_COORDINATE_M,
    MAY_DECREASE,
    MAY_INCREASE,
    YELLOW,
    Lane,
    OpenDrive,
    Road,
    Section,
)
from ipad_sim.maps.tables import (
    ACROSS_X,
    ACROSS_Y,
    DISTANCE,
    HEADING,
    MAX_SEGMENT_M,
    POINT_COLUMNS,
    ROAD_S,
    WIDTH,
    Grid,
    Lanes,
    Marking,
    SpeedChanges,
    X,
    Y,
    Z,
)

TOLERANCE_M = 0.01
MAX_POINTS = 5_000_000
MAX_SECTION_POINTS = 200_000
MAX_JUMP_M = 50.0
DEFAULT_SPEED_LIMIT_MPS = 50 / 3.6

_CELL_M = 10.0
_MAX_CELLS_A_SIDE = 2048
_STEP_M = 0.9 * MAX_SEGMENT_M
_MAX_DIVISIONS = 64
_INSIDE_END_M = 1e-6
_SAME_STATION_M = 1e-3
_PROBES = np.linspace(0.0, 1.0, 5)

# Indexed by `Marking`: the same marking as seen from the other direction.
_MIRRORED = np.arange(len(Marking), dtype=np.int8)
_MIRRORED[[Marking.SOLID_BROKEN, Marking.BROKEN_SOLID]] = Marking.BROKEN_SOLID, Marking.SOLID_BROKEN


class _Place(NamedTuple):
    road: Road
    section_id: int
    lane: Lane
    backwards: bool


def build_lanes(drive: OpenDrive) -> tuple[Lanes, SpeedChanges]:
    """Sample every lane, and link it to those around it."""
    places: list[_Place] = []
    lines: list[Floats] = []
    edges: list[Ints] = []
    point_count = 0
    for road in drive.roads.values():
        for section_id, section in enumerate(road.sections):
            if section.lanes:
                s = _stations(road, section)
                point_count += len(s) * len(section.lanes)
                if point_count > MAX_POINTS:
                    raise InputError(f"its lanes need more than {MAX_POINTS:,} points.")
                abreast = [
                    _Place(road, section_id, lane, drive.runs_backwards(road, lane))
                    for lane in section.lanes
                ]
                backwards = np.array([place.backwards for place in abreast])
                places += abreast
                lines += _centre_lines(road, section, s, backwards)
                edges += _edges(section, s, backwards)

    index = {(p.road.id, p.section_id, p.lane.id): row for row, p in enumerate(places)}
    successors = [list(dict.fromkeys(_onward(drive, place, index, places))) for place in places]
    predecessors: list[list[int]] = [[] for _ in places]
    for lane, onward in enumerate(successors):
        for after in onward:
            predecessors[after].append(lane)
    neighbours = np.array(
        [
            [index.get((place.road.id, place.section_id, beside), -1) for beside in _beside(place)]
            for place in places
        ],
        np.int32,
    )
    road_ids, section_ids, lane_ids = np.array(list(index), np.int32).T.copy()
    counts = [len(line) for line in lines]
    edge_table = np.concatenate(edges)
    backwards = np.array([place.backwards for place in places])
    speed_limits_mps, speed_changes = _speed_limits(places, lines, predecessors)
    lanes = Lanes(
        kinds=np.array([place.lane.kind for place in places], np.int32),
        road_ids=road_ids,
        section_ids=section_ids,
        lane_ids=lane_ids,
        junction_ids=np.array([place.road.junction_id for place in places], np.int32),
        lengths_m=np.array([line[-1, DISTANCE] for line in lines]),
        speed_limits_mps=speed_limits_mps,
        neighbours=neighbours,
        opposite=(neighbours >= 0) & (backwards[neighbours] != backwards[:, None]),
        successor_starts=_starts([len(each) for each in successors]),
        successors=np.fromiter(chain(*successors), np.int32),
        predecessor_starts=_starts([len(each) for each in predecessors]),
        predecessors=np.fromiter(chain(*predecessors), np.int32),
        point_starts=_starts(counts),
        points=np.concatenate(lines),
        point_lanes=np.repeat(np.arange(len(places), dtype=np.int32), counts),
        markings=edge_table[:, :, MARKING].copy(),
        yellow=edge_table[:, :, YELLOW].astype(bool),
        may_change=edge_table[:, :, MAY_INCREASE].astype(bool),
    )
    return lanes, speed_changes


def build_grid(lanes: Lanes) -> Grid:
    """Index every lane segment by where its midpoint lies."""
    segments = np.flatnonzero(np.diff(lanes.point_lanes) == 0)
    middles = (lanes.points[segments, :HEADING] + lanes.points[segments + 1, :HEADING]) / 2
    origin_m = middles.min(axis=0)
    cell_m = max(_CELL_M, float((middles - origin_m).max()) / _MAX_CELLS_A_SIDE)
    cells = ((middles - origin_m) / cell_m).astype(np.int64)
    columns, rows = (cells.max(axis=0) + 1).tolist()
    numbers = cells[:, Y] * columns + cells[:, X]
    return Grid(
        origin_m=origin_m,
        cell_m=cell_m,
        columns=columns,
        rows=rows,
        reach_m=float(MAX_SEGMENT_M + lanes.points[:, WIDTH].max()) / 2,
        starts=_starts(np.bincount(numbers, minlength=columns * rows)),
        segments=segments[np.argsort(numbers, kind="stable")].astype(np.int32),
    )


def _starts(counts: list[int] | Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)


def _boundaries(road: Road, section: Section, s: Floats) -> tuple[Floats, Floats]:
    """Offsets (lanes + 1, S) of the boundaries from the reference line, and their slopes."""
    widths = np.array([(0 * s, 0 * s), *(lane.width(s) for lane in section.lanes)])
    summed = np.cumsum(widths, axis=0)
    centre = sum(lane.id < 0 for lane in section.lanes)
    boundaries = summed - summed[centre] + road.lane_offset(s)
    return boundaries[:, 0], boundaries[:, 1]


def _positions(road: Road, s: Floats, poses: Floats, offsets: Floats) -> Floats:
    """x, y, z (K, S, 3) of K lines at offsets (K, S) to the left of the reference poses."""
    positions = np.empty((*offsets.shape, 3))
    positions[..., 0] = poses[:, X] - offsets * np.sin(poses[:, HEADING])
    positions[..., 1] = poses[:, Y] + offsets * np.cos(poses[:, HEADING])
    positions[..., 2] = road.elevation(s)[0]
    if not (np.abs(positions) < MAX_COORDINATE_M).all():
        raise InputError(f"road {road.name} reaches over {MAX_COORDINATE_M:g} m from the origin.")
    return positions


def _subdivide(road: Road, section: Section, s: Floats, divisions: Floats) -> Floats:
    steps = np.concatenate([[0], np.cumsum(np.maximum(np.ceil(divisions), 1))])
    if (steps[-1] + 1) * len(section.lanes) > MAX_SECTION_POINTS:
        raise InputError(f"road {road.name} needs over {MAX_SECTION_POINTS:,} points. Split it.")
    return np.interp(np.arange(steps[-1] + 1), steps, s)


def _stations(road: Road, section: Section) -> Floats:
    """Ascending s at which to sample a section: where its records change, and as its bends need."""
    last_s = max(section.end_s - _INSIDE_END_M, section.start_s)
    changes = np.unique(
        np.concatenate(
            [
                road.line.starts,
                road.elevation.starts,
                road.lane_offset.starts,
                section.centre_marks.starts,
                *(lane.width.starts for lane in section.lanes),
                *(lane.outer_marks.starts for lane in section.lanes),
                [last_s],
            ]
        )
    )
    changes = changes[(changes > section.start_s) & (changes <= last_s)]
    distinct = changes[:-1][np.diff(changes) > _SAME_STATION_M]
    s = np.array([section.start_s, *distinct, last_s])
    s = _subdivide(road, section, s, np.diff(s) / _STEP_M)

    # A chord's error falls with the square of its length. Records need not join up, so each
    # interval is probed to just before its end, and keeps that station if the lane then jumps.
    spans = np.maximum(np.diff(s) - _SAME_STATION_M, 0.0)
    probes = s[:-1, None] + spans[:, None] * _PROBES
    flat = np.append(probes, last_s)
    positions = _positions(road, flat, road.line(flat), _boundaries(road, section, flat)[0])
    ends = positions[:, len(_PROBES) :: len(_PROBES)]
    positions = positions[:, :-1].reshape(-1, *probes.shape, 3)
    chords = positions[:, :, -1:] - positions[:, :, :1]
    errors = np.abs(positions - positions[:, :, :1] - chords * _PROBES[:, None]).max(axis=(0, 2, 3))
    lengths = np.linalg.norm(chords, axis=-1).max(axis=(0, 2))
    divisions = np.maximum(np.sqrt(errors / TOLERANCE_M), lengths / (0.98 * MAX_SEGMENT_M))
    jumps = np.abs(ends - positions[:, :, -1]).max(axis=(0, 2)) > TOLERANCE_M
    stations = _subdivide(road, section, s, np.minimum(divisions, _MAX_DIVISIONS))
    return np.sort(np.concatenate([stations, probes[jumps, -1]]))


def _centre_lines(road: Road, section: Section, s: Floats, backwards: Bools) -> list[Floats]:
    """Each lane's rows of `Lanes.points`."""
    poses = road.line(s)
    offsets, slopes = _boundaries(road, section, s)
    widths = np.diff(offsets, axis=0)
    to_left = np.where(backwards, -0.5, 0.5)[:, None] * widths
    points = np.zeros((len(section.lanes), len(s), POINT_COLUMNS))
    points[..., [X, Y, Z]] = _positions(road, s, poses, offsets[:-1] + widths / 2)
    points[..., HEADING] = np.unwrap(poses[:, HEADING]) + np.arctan((slopes[:-1] + slopes[1:]) / 2)
    points[..., WIDTH] = np.abs(widths)
    points[..., ROAD_S] = s
    points[..., ACROSS_X] = -to_left * np.sin(poses[:, HEADING])
    points[..., ACROSS_Y] = to_left * np.cos(poses[:, HEADING])
    points[backwards] = points[backwards, ::-1]
    points[backwards, :, HEADING] += np.pi
    steps = np.linalg.norm(np.diff(points[..., :HEADING], axis=1), axis=-1)
    if steps.max() > MAX_JUMP_M:
        raise InputError(
            f"road {road.name} jumps by {steps.max():.0f} m. Make its records join up."
        )
    points[:, 1:, DISTANCE] = np.cumsum(steps, axis=1)
    return list(points)


def _edges(section: Section, s: Floats, backwards: Bools) -> list[Ints]:
    """For each lane (S, 2, 3): marking, whether yellow, and whether crossable, LEFT and RIGHT."""
    middles = (s[:-1] + s[1:]) / 2
    marks = [lane.outer_marks for lane in section.lanes]
    centre = sum(lane.id < 0 for lane in section.lanes)
    marks.insert(centre, section.centre_marks)
    boundaries = np.array([mark.values[piece_at(mark.starts, middles)] for mark in marks])
    # OpenDRIVE names a double line from the inside outwards, and the centre's from the left.
    boundaries[centre + 1 :, :, MARKING] = _MIRRORED[boundaries[centre + 1 :, :, MARKING]]
    lefts = boundaries[1:, :, [MARKING, YELLOW, MAY_INCREASE]]
    rights = boundaries[:-1, :, [MARKING, YELLOW, MAY_DECREASE]]
    edges = np.stack([lefts, rights], axis=2)
    turned = edges[backwards, ::-1, ::-1]
    turned[..., MARKING] = _MIRRORED[turned[..., MARKING]]
    edges[backwards] = turned
    return list(np.concatenate([edges, edges[:, -1:]], axis=1))


def _beside(place: _Place) -> tuple[int, int]:
    """The ids to the driver's left and right. No lane has the id 0."""
    higher, lower = place.lane.id + 1 or 1, place.lane.id - 1 or -1
    return (lower, higher) if place.backwards else (higher, lower)


def _onward(
    drive: OpenDrive, place: _Place, index: dict[tuple[int, int, int], int], places: list[_Place]
) -> Iterator[int]:
    """The rows of the lanes that the file says a lane leads to."""
    road, section_id, lane, backwards = place
    end = "predecessor" if backwards else "successor"
    next_section = section_id + (-1 if backwards else 1)
    if 0 <= next_section < len(road.sections):
        if (key := (road.id, next_section, lane.links.get(end, 0))) in index:
            yield index[key]
        return
    if end not in road.links:
        return
    element_type, element_id = road.links[end]
    if element_type == "junction":
        targets = drive.connections.get((element_id, road.id, lane.id), [])
    else:
        targets = [(element_id, lane.links.get(end, 0))]
    for road_id, lane_id in targets:
        last_section = len(drive.roads[road_id].sections) - 1 if road_id in drive.roads else 0
        for section, from_the_end in ((0, False), (last_section, True)):
            row = index.get((road_id, section, lane_id))
            if row is not None and places[row].backwards == from_the_end:
                yield row


def _speed_limits(
    places: list[_Place], lines: list[Floats], predecessors: list[list[int]]
) -> tuple[Floats, SpeedChanges]:
    """Each lane's first limit, and its later ones.

    Where none is stated, as in most junctions, the one before goes on.
    """
    stated = [_stated_limits(place, line) for place, line in zip(places, lines)]
    last = [limits[-1][1] if limits else None for limits in stated]
    for lane in range(len(places)):
        source, passed = lane, set()
        while not last[source] and source not in passed:
            passed.add(source)
            source = predecessors[source][0] if predecessors[source] else source
        limit = last[source] or DEFAULT_SPEED_LIMIT_MPS
        for follower in passed:
            last[follower] = limit
    first, changes = [], []
    for lane, limits in enumerate(stated):
        before = last[predecessors[lane][0]] if predecessors[lane] else DEFAULT_SPEED_LIMIT_MPS
        first.append(dict(limits).get(0.0, before))
        changes += [(lane, distance_m, limit) for distance_m, limit in limits if distance_m > 0]
    lanes, distances_m, limits_mps = np.array(changes, float).reshape(-1, 3).T
    return np.array(first), SpeedChanges(lanes.astype(np.int32), distances_m, limits_mps)


def _stated_limits(place: _Place, line: Floats) -> list[tuple[float, float]]:
    """(distance along the lane, m/s) from where each holds, in driving order."""
    starts_s, limits = zip(*place.lane.speed_limits)
    distances_m = [0.0]
    if len(starts_s) > 1:
        ascending = line[::-1] if place.backwards else line
        distances_m += sorted(np.interp(starts_s[1:], ascending[:, ROAD_S], ascending[:, DISTANCE]))
    in_order = zip(distances_m, limits[::-1] if place.backwards else limits)
    return [(distance_m, limit) for distance_m, limit in in_order if limit]
