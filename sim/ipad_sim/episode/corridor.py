"""A route as background traffic sees it: one clean line, its lanes abreast, and its junctions."""

from __future__ import annotations

from bisect import bisect
from dataclasses import dataclass

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import to_world
from ipad_sim.maps import LaneKind, RoutePlan, Town, Waypoint
from ipad_sim.maps.tables import LEFT, RIGHT
from ipad_sim.world import paths
from ipad_sim.world.paths import TRACE_DISTANCE, TRACE_JUNCTION, TRACE_LANE
from ipad_sim.world.table import HEADING, X, Y, Z

BEHIND_M, BEYOND_M = 80, 150
"""How far the line runs on past the route's two ends."""

_STRAIGHTEST = np.empty(0)
_MOST_LANES = 12


def trace(place: Waypoint, length_m: float, draws: Floats = _STRAIGHTEST) -> Floats:
    """`paths.trace` from a waypoint."""
    lanes = place.town.lanes
    start_m = min(max(float(place.distance_m), 0.0), float(lanes.lengths_m[place.lane]))
    return paths.trace(lanes, int(place.lane), start_m, float(length_m), draws)


def place_of(town: Town, row: Floats) -> Waypoint:
    """The waypoint of a row of a trace."""
    return Waypoint(town, int(row[TRACE_LANE]), float(row[TRACE_DISTANCE]))


def pose_near(
    place: Waypoint, *, ahead_m: float = 0.0, left_m: float = 0.0, turn_rad: float = 0.0
) -> Floats:
    """(3,), a pose given in the frame of a place."""
    return to_world(np.array([ahead_m, left_m, turn_rad]), place.pose)


def lane_end(town: Town, lane: int) -> Waypoint:
    return Waypoint(town, lane, float(town.lanes.lengths_m[lane]))


def junction_spans(line: Floats) -> list[tuple[int, int, int]]:
    """The first row, the row past the last and the id of each junction that a trace crosses."""
    ids = line[:, TRACE_JUNCTION]
    edges = [0, *(np.flatnonzero(ids[1:] != ids[:-1]) + 1).tolist(), len(ids)]
    return [(a, b, int(ids[a])) for a, b in zip(edges, edges[1:]) if a < b and ids[a] >= 0]


def until_junction(line: Floats) -> Floats:
    """The rows of a trace before its first junction."""
    inside = np.flatnonzero(line[:, TRACE_JUNCTION] >= 0)
    return line[: inside[0]] if len(inside) else line


def lanes_abreast(place: Waypoint) -> tuple[list[Waypoint], list[Waypoint]]:
    """The driving lanes of a road at a place: those that run its way, and the oncoming ones."""
    lanes = place.town.lanes
    same = [place]
    oncoming: list[Waypoint] = []
    for side in (RIGHT, LEFT):
        here: Waypoint | None = place
        crossed = gap = False
        for _ in range(_MOST_LANES):
            assert here is not None
            turning = bool(lanes.opposite[here.lane, side])
            here = here.beside(side)
            if here is None:
                break
            if turning:
                crossed, gap, side = True, False, RIGHT if side == LEFT else LEFT
            if int(lanes.kinds[here.lane]) != LaneKind.DRIVING:
                gap = bool(oncoming) or not crossed
            elif not gap:
                (oncoming if crossed else same).append(here)
    return same, oncoming


@dataclass
class Junction:
    """Where the line crosses a junction at which ways really part or meet.

    Attributes:
        entry: Index of the line's first row inside.
        exit: Index of its first row beyond.
        entry_lanes: The driving lanes that end at the junction.
    """

    id: int
    entry: int
    exit: int
    entry_lanes: list[int]


class Corridor:
    """The plan without its repeated points, run on past both ends.

    Attributes:
        line: (K, 7), a trace.
        junctions: Those on the line, in order.
        goal: The row at which the route ends.
    """

    def __init__(self, town: Town, plan: RoutePlan) -> None:
        self._town = town
        points = plan.poses.tolist()
        kept = [0]
        directions = np.column_stack([np.cos(plan.poses[:, 2]), np.sin(plan.poses[:, 2])]).tolist()
        for i, (x, y, _) in enumerate(points):
            (last_x, last_y, _), (cos, sin) = points[kept[-1]], directions[kept[-1]]
            if (x - last_x) * cos + (y - last_y) * sin > 0.3 or i - kept[-1] > 20:
                kept.append(i)
        rows = np.column_stack(
            [
                plan.poses[:, :2],
                np.unwrap(plan.poses[:, 2]),
                plan.elevations_m,
                plan.lanes,
                plan.lane_distances_m,
                town.lanes.junction_ids[plan.lanes],
            ]
        )[kept]
        steps_m = np.hypot(*np.diff(rows[:, :2], axis=0).T)
        clean_m = np.concatenate([[0.0], np.cumsum(steps_m)])
        self._clean_m: list[float] = clean_m.tolist()
        self._plan_m: list[float] = plan.distances_m[kept].tolist()
        along_m = np.arange(0.0, clean_m[-1] + 1e-6, paths.TRACE_STEP_M)
        even = rows[np.rint(np.interp(along_m, clean_m, np.arange(len(rows)))).astype(int)]
        for column in (X, Y, HEADING, Z):
            even[:, column] = np.interp(along_m, clean_m, rows[:, column])

        behind = trace(place_of(town, even[0]), -BEHIND_M)[:0:-1]
        beyond = trace(place_of(town, even[-1]), BEYOND_M)[1:]
        self.line: Floats = np.concatenate([behind, even, beyond])
        self._start = len(behind)
        self.goal = len(behind) + len(even) - 1
        self.junctions: list[Junction] = []
        for entry, exit_, junction_id in junction_spans(self.line):
            entries, exits = town.junction_arms(junction_id)
            forks = any(len(town.successors(lane)) > 1 for lane in entries)
            merges = any(len(town.predecessors(lane)) > 1 for lane in exits)
            roads = {int(town.lanes.road_ids[lane]) for lane in entries + exits}
            if forks or merges or len(roads) > 2:
                self.junctions.append(Junction(junction_id, entry, exit_, entries))
        self._abreast: dict[int, tuple[list[Waypoint], list[Waypoint]]] = {}

    def row_at(self, progress_m: float) -> float:
        """The row of the line, with a fraction, at a distance along the plan."""
        plan_m, clean_m = self._plan_m, self._clean_m
        i = max(bisect(plan_m, progress_m), 1) - 1  # As `np.interp`, at a fraction of its cost.
        if i == len(plan_m) - 1:
            return self._start + clean_m[i]
        slope = (clean_m[i + 1] - clean_m[i]) / (plan_m[i + 1] - plan_m[i])
        return self._start + (slope * (progress_m - plan_m[i]) + clean_m[i])

    def abreast(self, row: float) -> tuple[list[Waypoint], list[Waypoint]]:
        """`lanes_abreast` at a row; nothing beyond the line's ends."""
        index = round(row)
        if not 0 <= index < len(self.line):
            return [], []
        if index not in self._abreast:
            self._abreast[index] = lanes_abreast(place_of(self._town, self.line[index]))
        return self._abreast[index]
