"""A compiled town, and waypoints for finding one's way around it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import wrap_angle
from ipad_sim.maps import kernels
from ipad_sim.maps.tables import (
    ACROSS_X,
    DISTANCE,
    HEADING,
    WIDTH,
    Grid,
    LaneKind,
    Lanes,
    Lights,
    SpeedChanges,
    SpeedSigns,
    StopLines,
    StopSigns,
    Z,
)

_MAX_BRANCHES = 50_000
_TYPES_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class Town:
    """A road network. `tables` describes the arrays, and `kernels` has queries for compiled code.

    Attributes:
        name: Such as "Town12".
        geo_origin_deg: Latitude and longitude of the world frame's origin.
        light_lines: Where lanes stop for `lights`.
        sign_lines: Where lanes stop for `stop_signs`.
        crosswalks: (C, 4, 3) corners x, y, z. The first edge runs across the road.
        unknown_signals: How many signals of each type were left out, as not understood.
        unknown_light_lanes: The lanes that should stop for one of those, and stop for no other.
    """

    name: str
    geo_origin_deg: tuple[float, float]
    lanes: Lanes
    grid: Grid
    lights: Lights
    light_lines: StopLines
    stop_signs: StopSigns
    sign_lines: StopLines
    speed_signs: SpeedSigns
    speed_changes: SpeedChanges
    crosswalks: Floats
    unknown_signals: Mapping[str, int]
    unknown_light_lanes: Ints

    def __deepcopy__(self, memo: object) -> Town:
        return self  # It never changes.

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickling makes arrays writable, and kernels would be compiled again for those."""
        for value in state.values():
            for column in value if isinstance(value, tuple) else (value,):
                if isinstance(column, np.ndarray):
                    column.setflags(write=False)
        vars(self).update(state)

    @property
    def warnings(self) -> tuple[str, ...]:
        """What its file holds that was left out, in sentences that name the town."""
        counts = [f"{count:,} of type {kind!r}" for kind, count in self.unknown_signals.items()]
        if not counts:
            return ()
        listed = ", ".join(counts[:_TYPES_SHOWN]) + ", ..." * (len(counts) > _TYPES_SHOWN)
        total = sum(self.unknown_signals.values())
        return (f"{self.name}: {total:,} signals are not understood, and are left out: {listed}.",)

    def locate(
        self,
        x: float,
        y: float,
        z: float = math.nan,
        *,
        kinds: LaneKind = LaneKind.DRIVING,
        within_m: float = 100.0,
    ) -> Waypoint | None:
        """The nearest place on a lane's centre line. Give z to tell an overpass from the road."""
        _require_finite(x, y, within_m)
        lane, distance_m, _ = kernels.nearest(
            self.lanes, self.grid, float(x), float(y), float(z), int(kinds), float(within_m)
        )
        return None if lane < 0 else Waypoint(self, lane, distance_m)

    def points_at(self, lanes: ArrayLike, distances_m: ArrayLike) -> Floats:
        """Rows (M, 9) like `Lanes.points`, at distances along lanes; the two broadcast."""
        indices, distances = np.broadcast_arrays(lanes, distances_m)
        if ((indices < 0) | (indices >= len(self.lanes.kinds))).any():
            raise IndexError(f"{self.name} has no lane among {lanes!r}")
        rows = kernels.points_at(
            self.lanes, indices.astype(np.int64).ravel(), distances.astype(float).ravel()
        )
        rows[:, HEADING] = wrap_angle(rows[:, HEADING])
        return rows

    def speed_limits_at(self, lanes: ArrayLike, distances_m: ArrayLike) -> Floats:
        """Limits (M,) in m/s at distances along lanes; the two broadcast. Infinite for none."""
        indices, distances = map(np.ravel, np.broadcast_arrays(lanes, distances_m))
        limits_mps: Floats = self.lanes.speed_limits_mps[indices]
        changes = self.speed_changes
        for row in np.flatnonzero(np.isin(changes.lanes, indices)):
            beyond = (indices == changes.lanes[row]) & (distances >= changes.distances_m[row])
            limits_mps[beyond] = changes.limits_mps[row]
        return limits_mps

    def centre_line(self, lane: int) -> Floats:
        """A lane's rows (K, 9) of `Lanes.points`."""
        return self.lanes.points[self.lanes.point_starts[lane] : self.lanes.point_starts[lane + 1]]

    def successors(self, lane: int) -> list[int]:
        """The lanes that a lane leads to."""
        start, end = self.lanes.successor_starts[lane : lane + 2]
        return list(self.lanes.successors[start:end].tolist())

    def predecessors(self, lane: int) -> list[int]:
        """The lanes that lead to a lane."""
        start, end = self.lanes.predecessor_starts[lane : lane + 2]
        return list(self.lanes.predecessors[start:end].tolist())

    def junction_lanes(self, junction_id: int, *, kinds: LaneKind = LaneKind.DRIVING) -> Ints:
        """The lanes inside a junction. One way across it may be a chain of several."""
        inside = self.lanes.junction_ids == junction_id
        return np.flatnonzero(inside & (self.lanes.kinds & int(kinds) > 0))

    def junction_arms(self, junction_id: int) -> tuple[list[int], list[int]]:
        """The driving lanes that end at a junction, and those that start at it."""
        inside = set(self.junction_lanes(junction_id).tolist())
        entries = {before for lane in inside for before in self.predecessors(lane)}
        exits = {after for lane in inside for after in self.successors(lane)}
        return sorted(entries - inside), sorted(exits - inside)

    def segments_near(
        self, x: float, y: float, radius_m: float, *, kinds: LaneKind = LaneKind.ANY
    ) -> Ints:
        """Segments within a radius, at any height. Segment p joins points p and p + 1."""
        _require_finite(x, y, radius_m)
        return kernels.segments_near(
            self.lanes, self.grid, float(x), float(y), float(radius_m), int(kinds)
        )

    def polygons_near(
        self,
        x: float,
        y: float,
        z: float,
        radius_m: float,
        *,
        kinds: LaneKind = LaneKind.DRIVING,
    ) -> list[tuple[int, Floats]]:
        """(lane, outline (K, 2)) for each stretch of lane within a radius.

        Outlines run anticlockwise and are not closed. Roads above or below are left out: those
        further from z than a steep road could climb.
        """
        points = self.lanes.points
        segments = np.sort(self.segments_near(x, y, radius_m, kinds=kinds))
        away_m = np.hypot(*(points[segments, :HEADING] - (x, y)).T)
        segments = segments[np.abs(points[segments, Z] - z) < 2.5 + 0.2 * away_m]
        polygons = []
        for run in np.split(segments, np.flatnonzero(np.diff(segments) > 1) + 1):
            if len(run):
                rows = points[run[0] : run[-1] + 2]
                centre, across = rows[:, :HEADING], rows[:, ACROSS_X:]
                outline = np.concatenate([centre - across, (centre + across)[::-1]])
                polygons.append((int(self.lanes.point_lanes[run[0]]), outline))
        return polygons


def _require_finite(*values: float) -> None:
    if not all(map(math.isfinite, values)):
        raise InputError(f"A position and a radius in a town must be finite, not {values}.")


@dataclass(frozen=True)
class Waypoint:
    """A place on a lane's centre line, in the manner of CARLA's. Distances follow that line."""

    town: Town
    lane: int
    distance_m: float

    @cached_property
    def _point(self) -> Floats:
        point: Floats = self.town.points_at(self.lane, self.distance_m)[0]
        return point

    @property
    def pose(self) -> Floats:
        """(3,) x, y and driving direction."""
        return self._point[:Z].copy()

    @property
    def elevation_m(self) -> float:
        return float(self._point[Z])

    @property
    def width_m(self) -> float:
        return float(self._point[WIDTH])

    @property
    def kind(self) -> LaneKind:
        return LaneKind(int(self.town.lanes.kinds[self.lane]))

    @property
    def junction_id(self) -> int:
        """-1 outside junctions."""
        return int(self.town.lanes.junction_ids[self.lane])

    @property
    def is_junction(self) -> bool:
        return self.junction_id >= 0

    @property
    def speed_limit_mps(self) -> float:
        return float(self.town.speed_limits_at(self.lane, self.distance_m)[0])

    def next(self, distance_m: float) -> list[Waypoint]:
        """The places this far ahead, one for each way there; none past a dead end."""
        return self._walk(distance_m, forwards=True)

    def previous(self, distance_m: float) -> list[Waypoint]:
        """The places this far behind, one for each way here."""
        return self._walk(distance_m, forwards=False)

    def beside(self, side: int) -> Waypoint | None:
        """Abreast on the lane to the LEFT or RIGHT, of any kind. It may run the other way."""
        lanes = self.town.lanes
        other = int(lanes.neighbours[self.lane, side])
        if other < 0:
            return None
        abreast_m = self.town.centre_line(other)[:, DISTANCE]
        if lanes.opposite[self.lane, side]:
            abreast_m = abreast_m[::-1]
        own_m = self.town.centre_line(self.lane)[:, DISTANCE]
        return Waypoint(self.town, other, float(np.interp(self.distance_m, own_m, abreast_m)))

    def may_change(self, side: int) -> bool:
        """Whether the marking to the LEFT or RIGHT permits a lane change here."""
        lanes = self.town.lanes
        own_m = self.town.centre_line(self.lane)[1:, DISTANCE]
        point = min(int(np.searchsorted(own_m, self.distance_m)), len(own_m) - 1)
        return bool(lanes.may_change[lanes.point_starts[self.lane] + point, side])

    def _walk(self, distance_m: float, *, forwards: bool) -> list[Waypoint]:
        lengths_m = self.town.lanes.lengths_m
        onward = self.town.successors if forwards else self.town.predecessors
        behind_m = self.distance_m if forwards else lengths_m[self.lane] - self.distance_m
        pending = [(self.lane, behind_m + distance_m)]
        seen, found = set(), []
        while pending:
            lane, left_m = pending.pop()
            if (lane, round(left_m, 3)) in seen:
                continue
            seen.add((lane, round(left_m, 3)))
            if len(seen) > _MAX_BRANCHES:
                raise InputError(f"{distance_m:g} m is too far to follow in {self.town.name}.")
            if left_m <= lengths_m[lane]:
                along_m = left_m if forwards else lengths_m[lane] - left_m
                found.append(Waypoint(self.town, lane, float(along_m)))
            else:
                pending += [(after, left_m - lengths_m[lane]) for after in onward(lane)[::-1]]
        return found
