"""From OpenDRIVE's signals to lights, stop signs and the lines where lanes stop for them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import wrap_angle
from ipad_sim.maps import kernels
from ipad_sim.maps.opendrive import STOP_SIGN, TRAFFIC_LIGHT, OpenDrive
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


class _Stop(NamedTuple):
    owner: int
    distance_m: float


def build_signals(
    drive: OpenDrive, lanes: Lanes, grid: Grid
) -> tuple[Lights, StopLines, StopSigns, StopLines]:
    """The lights with their stop lines, and the stop signs with theirs."""
    light_ids, sign_ids = (
        [name for name, signal in drive.signals.items() if signal.type == kind]
        for kind in (TRAFFIC_LIGHT, STOP_SIGN)
    )
    light_stops, sign_stops = _stops(drive, lanes, light_ids), _stops(drive, lanes, sign_ids)
    sign_places = [_place(drive, name) for name in sign_ids]
    for x, y, z in drive.painted_stops:
        lane, distance_m, _ = kernels.nearest(
            lanes, grid, x, y, z, int(LaneKind.DRIVING), _PAINT_REACH_M
        )
        if lane >= 0 and not _stops_soon(lanes, lane, distance_m, light_stops, sign_stops):
            sign_stops[lane] = _Stop(len(sign_places), distance_m)
            sign_places.append([x, y, 0.0, z])

    light_lines, sign_lines = _lines(lanes, light_stops), _lines(lanes, sign_stops)
    lights = Lights(
        *_facing([_place(drive, name) for name in light_ids], light_lines),
        *(np.array(column, np.int32) for column in _cycles(drive, light_ids)),
        np.array(light_ids, str),
    )
    painted = np.arange(len(sign_places)) >= len(sign_ids)
    ids = np.array(sign_ids + [""] * int(painted.sum()), str)
    signs = StopSigns(*_facing(sign_places, sign_lines), painted, ids)
    return lights, light_lines, signs, sign_lines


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
    stops: dict[int, _Stop] = {}
    for gate in drive.gates:
        if (owner := owners.get(gate.signal_id)) is None:
            continue
        held = (road_ids == gate.road_id) & (gate.first <= lane_ids) & (lane_ids <= gate.last)
        for lane in driving[held & (low_s < gate.s) & (gate.s < high_s)].tolist():
            if lanes.junction_ids[lane] >= 0:
                for entry in _entries(lanes, lane):
                    stops.setdefault(entry, _Stop(owner, lanes.lengths_m[entry]))
            else:
                line = lanes.points[lanes.point_starts[lane] : lanes.point_starts[lane + 1]]
                line = line if lanes.lane_ids[lane] < 0 else line[::-1]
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


def _cycles(drive: OpenDrive, light_ids: list[str]) -> tuple[list[int], list[int], list[int]]:
    """Each light's group and phase, and each group's number of phases."""
    unplaced = set(light_ids)
    slots: dict[str, tuple[int, int]] = {}
    counts: list[int] = []
    cycles = [[drive.controllers.get(name, []) for name in cycle] for cycle in drive.cycles]
    # A light that no junction lists cycles alone.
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
