"""From OpenDRIVE's signals to lights, stop signs and the lines where lanes stop for them."""

from __future__ import annotations

from collections import defaultdict
from itertools import chain
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.core.geometry import wrap_angle
from ipad_sim.maps import kernels
from ipad_sim.maps.opendrive import OpenDrive, SignalKind
from ipad_sim.maps.tables import (
    DISTANCE,
    HEADING,
    ROAD_S,
    WIDTH,
    Grid,
    LaneKind,
    Lanes,
    Lights,
    StopLines,
    StopSigns,
    Z,
)

_GATE_REACH_M = 0.1
"""A signal this far past a lane's end still applies to it."""
_PAINT_REACH_M = 2.5
"""A painted STOP belongs to a lane whose centre is this near."""
_SAME_STOP_M = 20.0
"""A painted STOP this close before another stop line only announces that one."""
_JUNCTION_REACH_M = 50.0
"""A light this close before a junction is one of that junction's."""

_Cycle = list[list[str]]
"""The ids of the lights that are green in each phase."""


class _Approach(NamedTuple):
    """One side of a road, and the junction that it leads to; -1 for none."""

    junction_id: int
    road_id: int
    backwards: bool


class _Stop(NamedTuple):
    owner: int
    distance_m: float


def build_signals(
    drive: OpenDrive, lanes: Lanes, grid: Grid
) -> tuple[Lights, StopLines, StopSigns, StopLines]:
    """The lights with their stop lines, and the stop signs with theirs."""
    light_ids, light_stops, cycles = _lights(drive, lanes)
    sign_ids = _ids(drive, SignalKind.STOP_SIGN)
    sign_stops = _stops(drive, lanes, sign_ids)
    sign_places = [_place(drive, name) for name in sign_ids]
    for x, y, z in drive.painted_stops:
        lane, distance_m, _ = kernels.nearest(
            lanes, grid, x, y, z, int(LaneKind.DRIVING), _PAINT_REACH_M
        )
        if lane >= 0 and not _stops_soon(lanes, lane, distance_m, light_stops, sign_stops):
            sign_stops[lane] = _Stop(len(sign_places), distance_m)
            sign_places.append([x, y, 0.0, z])

    light_lines, sign_lines = _lines(lanes, light_stops), _lines(lanes, sign_stops)
    poses, elevations_m = _facing([_place(drive, name) for name in light_ids], light_lines)
    groups, phases, counts = (np.array(column, np.int32) for column in _slots(cycles, light_ids))
    lights = Lights(poses, elevations_m, groups, phases, counts, np.array(light_ids, str))
    painted = np.arange(len(sign_places)) >= len(sign_ids)
    ids = np.array(sign_ids + [""] * int(painted.sum()), str)
    signs = StopSigns(*_facing(sign_places, sign_lines), painted, ids)
    return lights, light_lines, signs, sign_lines


def lanes_with_unknown_lights(drive: OpenDrive, lanes: Lanes, light_lines: StopLines) -> Ints:
    """Those that a light of an unknown type controls, and no other light."""
    stops = _stops(drive, lanes, _ids(drive, SignalKind.UNKNOWN_LIGHT))
    return np.array([lane for lane in sorted(stops) if light_lines.by_lane[lane] < 0], np.int64)


def _ids(drive: OpenDrive, kind: SignalKind) -> list[str]:
    return [name for name, signal in drive.signals.items() if signal.kind is kind]


def _lights(drive: OpenDrive, lanes: Lanes) -> tuple[list[str], dict[int, _Stop], list[_Cycle]]:
    """The lights' ids, where lanes stop for them, and their cycles.

    A lane obeys one light, so a road's arrows that change together become one.
    """
    plain, arrows = _ids(drive, SignalKind.LIGHT), _ids(drive, SignalKind.ARROW)
    names = plain + arrows
    by_arrows = _stops(drive, lanes, arrows)
    stops = {lane: _Stop(len(plain) + owner, at_m) for lane, (owner, at_m) in by_arrows.items()}
    stops.update(_stops(drive, lanes, plain))
    approaches = {names[stop.owner]: _approach(lanes, lane) for lane, stop in stops.items()}
    cycles = _cycles(drive, approaches)

    replaced: dict[str, str] = {}
    working_arrows = approaches.keys() - set(plain)
    for phase in (phase for cycle in cycles for phase in cycle):
        firsts: dict[_Approach, str] = {}
        for name in filter(working_arrows.__contains__, phase):
            replaced.setdefault(name, firsts.setdefault(approaches[name], name))
    kept = plain + list(dict.fromkeys(replaced.values()))
    rows = {name: row for row, name in enumerate(kept)}
    owners = [rows.get(replaced.get(name, name), -1) for name in names]
    return kept, {lane: _Stop(owners[owner], at_m) for lane, (owner, at_m) in stops.items()}, cycles


def _approach(lanes: Lanes, lane: int) -> _Approach:
    road_id, backwards = int(lanes.road_ids[lane]), bool(_run_backwards(lanes, np.array(lane)))
    ahead_m, seen = 0.0, set()
    while ahead_m < _JUNCTION_REACH_M and lane not in seen:
        seen.add(lane)
        start, end = lanes.successor_starts[lane : lane + 2]
        if start == end:
            break
        lane = int(lanes.successors[start])
        if lanes.junction_ids[lane] >= 0:
            return _Approach(int(lanes.junction_ids[lane]), road_id, backwards)
        ahead_m += lanes.lengths_m[lane]
    return _Approach(-1, road_id, backwards)


def _run_backwards(lanes: Lanes, rows: Ints) -> Bools:
    first, last = lanes.point_starts[rows], lanes.point_starts[rows + 1] - 1
    backwards: Bools = lanes.points[first, ROAD_S] > lanes.points[last, ROAD_S]
    return backwards


def _place(drive: OpenDrive, signal_id: str) -> list[float]:
    return [*drive.signals[signal_id].pose, drive.signals[signal_id].elevation_m]


def _stops(drive: OpenDrive, lanes: Lanes, signal_ids: list[str]) -> dict[int, _Stop]:
    """By lane, where it stops for these signals. A gate in a junction stops the lanes before it."""
    owners = {name: owner for owner, name in enumerate(signal_ids)}
    driving = np.flatnonzero(lanes.kinds == LaneKind.DRIVING)
    ends_s = lanes.points[
        [lanes.point_starts[driving], lanes.point_starts[driving + 1] - 1], ROAD_S
    ]
    low_s, high_s = ends_s.min(axis=0) - _GATE_REACH_M, ends_s.max(axis=0) + _GATE_REACH_M
    road_ids, lane_ids = lanes.road_ids[driving], lanes.lane_ids[driving]
    backwards = _run_backwards(lanes, driving)
    stops: dict[int, _Stop] = {}
    for gate in drive.gates:
        if (owner := owners.get(gate.signal_id)) is None:
            continue
        held = (road_ids == gate.road_id) & (gate.first <= lane_ids) & (lane_ids <= gate.last)
        if gate.facing in ("+", "-"):
            held &= backwards == (gate.facing == "-")
        for lane in driving[held & (low_s < gate.s) & (gate.s < high_s)].tolist():
            if lanes.junction_ids[lane] >= 0:
                for entry in _entries(lanes, lane):
                    stops.setdefault(entry, _Stop(owner, lanes.lengths_m[entry]))
            else:
                line = lanes.points[lanes.point_starts[lane] : lanes.point_starts[lane + 1]]
                line = line[line[:, ROAD_S].argsort(kind="stable")]
                distance_m = float(np.interp(gate.s, line[:, ROAD_S], line[:, DISTANCE]))
                stops.setdefault(lane, _Stop(owner, distance_m))
    return stops


def _entries(lanes: Lanes, lane: int) -> list[int]:
    """The driving lanes outside a junction that lead to a lane inside it."""
    pending, seen = [lane], {lane}
    entries: list[int] = []
    while pending:
        lane = pending.pop()
        start, end = lanes.predecessor_starts[lane : lane + 2]
        for before in lanes.predecessors[start:end].tolist():
            if before not in seen and lanes.kinds[before] == LaneKind.DRIVING:
                seen.add(before)
                inside = lanes.junction_ids[before] == lanes.junction_ids[lane]
                (pending if inside else entries).append(before)
    return entries


def _stops_soon(lanes: Lanes, lane: int, distance_m: float, *known: dict[int, _Stop]) -> bool:
    ahead_m, seen = -distance_m, set()
    while ahead_m < _SAME_STOP_M and lane not in seen:
        if any(lane in stops for stops in known):
            return True
        seen.add(lane)
        start, end = lanes.successor_starts[lane : lane + 2]
        if end - start != 1:
            break
        ahead_m, lane = ahead_m + lanes.lengths_m[lane], int(lanes.successors[start])
    return False


def _lines(lanes: Lanes, stops: dict[int, _Stop]) -> StopLines:
    indices = np.array(sorted(stops), np.int64)
    distances_m = np.array([stops[lane].distance_m for lane in sorted(stops)], float)
    points = kernels.points_at(lanes, indices, distances_m)
    points[:, HEADING] = wrap_angle(points[:, HEADING])
    by_lane = np.full(len(lanes.kinds), -1, np.int32)
    by_lane[indices] = np.arange(len(indices))
    return StopLines(
        owners=np.array([stops[lane].owner for lane in sorted(stops)], np.int32),
        lanes=indices.astype(np.int32),
        distances_m=distances_m,
        poses=points[:, :Z].copy(),
        elevations_m=points[:, Z].copy(),
        widths_m=points[:, WIDTH].copy(),
        by_lane=by_lane,
    )


def _facing(places: list[list[float]], lines: StopLines) -> tuple[Floats, Floats]:
    """Poses and elevations, turned towards the traffic. The files' own hOffset is unreliable."""
    table = np.array(places, float).reshape(-1, 4)
    table[lines.owners, HEADING] = wrap_angle(lines.poses[:, HEADING] + np.pi)
    return table[:, :Z].copy(), table[:, Z].copy()


def _cycles(drive: OpenDrive, approaches: dict[str, _Approach]) -> list[_Cycle]:
    """The junctions' cycles. Where a file gives none, as SUMO's do, the roads take turns."""
    listed = [[drive.controllers.get(name, []) for name in cycle] for cycle in drive.cycles]
    # SUMO gives a whole junction's arrows one controller, which says nothing of their phases.
    arrows = set(_ids(drive, SignalKind.ARROW))
    cycles = [cycle for cycle in listed if len(cycle) > 1 or arrows.isdisjoint(chain(*cycle))]
    has_cycles = any(cycles)
    placed = {name for cycle in cycles for phase in cycle for name in phase}
    turns: dict[object, dict[_Approach, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in drive.signals:
        if name in approaches and name not in placed and (name in arrows or not has_cycles):
            approach = approaches[name]
            group = approach if approach.junction_id < 0 else approach.junction_id
            turns[group][approach].append(name)
    return cycles + [list(phases.values()) for phases in turns.values()]


def _slots(cycles: list[_Cycle], light_ids: list[str]) -> tuple[list[int], list[int], list[int]]:
    """Each light's group and phase, and each group's number of phases."""
    unplaced = set(light_ids)
    slots: dict[str, tuple[int, int]] = {}
    counts: list[int] = []
    # As in CARLA, a light that is in none of the cycles has one of its own.
    for cycle in [*cycles, *([[name]] for name in light_ids)]:
        phase = 0
        for signal_ids in cycle:
            if members := unplaced.intersection(signal_ids):
                slots.update(dict.fromkeys(members, (len(counts), phase)))
                unplaced -= members
                phase += 1
        if phase:
            counts.append(phase)
    return [slots[name][0] for name in light_ids], [slots[name][1] for name in light_ids], counts
