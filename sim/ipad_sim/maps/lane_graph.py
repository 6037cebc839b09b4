"""The graph that CARLA's route planner searches, built only where a search goes.

Its nodes are lane starts rounded to whole metres, so very short lanes vanish from it. Its links
are sampled every metre of OpenDRIVE's s, not of the lane. Plans depend on both.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import count

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.planning import Command
from ipad_sim.maps.tables import DISTANCE, HEADING, LEFT, RIGHT, ROAD_S, LaneKind, X, Y, Z
from ipad_sim.maps.town import Town, Waypoint

HOP_M = 1.0

_CHORD_TURN_RAD = math.pi / 100
_CHORD_HOPS = 101

LANE = 9
"""A mark is a row of `Lanes.points` with this extra column, the lane's index."""
POSITION = [X, Y, Z]

Node = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Link:
    """Following a lane to the start of the next, or changing onto the lane beside.

    Attributes:
        lane: The lane followed, or changed onto.
        marks: (M, 10): the lane's start, a mark every hop, and the start of the next lane.
    """

    command: Command
    lane: int
    start: Node
    end: Node
    marks: Floats
    in_junction: bool = False

    @property
    def cost(self) -> int:
        """In hops. Lane changes are free."""
        return len(self.marks) - 1 if self.command is Command.FOLLOW_LANE else 0


def distances_to(marks: Floats, position: Floats) -> Floats:
    """From each mark to a position (3,), in space."""
    distances: Floats = np.linalg.norm(marks[:, POSITION] - position, axis=1)
    return distances


class LaneGraph:
    """The driving lanes of a town."""

    def __init__(self, town: Town) -> None:
        self.town = town
        driving = np.flatnonzero(town.lanes.kinds == LaneKind.DRIVING)
        corners = town.lanes.points[town.lanes.point_starts[driving]][:, POSITION].round()
        self._lanes_from: dict[Node, list[int]] = defaultdict(list)
        for lane, corner in zip(driving.tolist(), corners.tolist()):
            self._lanes_from[tuple(corner)].append(lane)
        self._along: dict[int, list[Link]] = {}
        self._links: dict[Node, dict[Node, Link]] = {}
        self._chords: dict[int, Floats] = {}

    def marks(self, lane: int, distances_m: Floats | float) -> Floats:
        """Marks (M, 10) at distances along a lane."""
        points = self.town.points_at(lane, distances_m)
        return np.column_stack([points, np.full(len(points), lane)])

    def project(self, lane: int, position: Floats) -> Floats:
        """The mark (10,) that CARLA gives for a position on a lane.

        It measures along a chord of the lane and takes that for s, which on a bend is off by up
        to a few decimetres: enough to decide which hop a plan starts from.
        """
        if lane not in self._chords:
            self._chords[lane] = self._chord_ends(lane)
        ends = self._chords[lane]
        covered_s = np.abs(ends[:, ROAD_S] - ends[0, ROAD_S])
        chords, offsets = (
            np.diff(ends[:, :HEADING], axis=0),
            position[:HEADING] - ends[:-1, :HEADING],
        )
        lengths_m = np.maximum(np.linalg.norm(chords, axis=1), 1e-9)
        along_m = np.clip((chords * offsets).sum(axis=1) / lengths_m, 0.0, lengths_m)
        chord = np.linalg.norm(offsets - chords * (along_m / lengths_m)[:, None], axis=1).argmin()
        mark: Floats = self._at_s(
            lane, min(covered_s[chord] + along_m[chord], covered_s[chord + 1])
        )[0]
        return mark

    def along(self, lane: int) -> list[Link]:
        """The links that follow a lane: one to each successor, or one to its dead end."""
        if lane not in self._along:
            ends = [self.marks(after, 0.0) for after in self.town.successors(lane)]
            ends = ends or [self.marks(lane, self.town.lanes.lengths_m[lane])]
            self._along[lane] = [self._follow(lane, end) for end in ends]
        return self._along[lane]

    def links(self, node: Node) -> dict[Node, Link]:
        """What leaves a node, by where it ends."""
        if node not in self._links:
            follows = [link for lane in self._lanes_from.get(node, ()) for link in self.along(lane)]
            changes = [change for link in follows for change in self._changes(link)]
            self._links[node] = {link.end: link for link in follows + changes}
        return self._links[node]

    def search(self, origin_lane: int, goal_lane: int) -> list[Link] | None:
        """A* from the start of one lane to the end of another; None if there is no way."""
        source, last = self.along(origin_lane)[-1].start, self.along(goal_lane)[-1]
        order = count()
        queue: list[tuple[float, int, Node, int, Link | None]] = [(0, next(order), source, 0, None)]
        costs = {source: 0}
        arrivals: dict[Node, Link | None] = {}
        while queue and last.start not in arrivals:
            _, _, node, cost, arrival = heapq.heappop(queue)
            if cost > costs[node]:
                continue
            arrivals[node] = arrival
            for end, link in self.links(node).items():
                if (total := cost + link.cost) < costs.get(end, math.inf):
                    costs[end] = total
                    estimate = total + math.dist(end, last.start)
                    heapq.heappush(queue, (estimate, next(order), end, total, link))
        if last.start not in arrivals:
            return None
        path = [self.links(last.start)[last.end]]
        while arrival := arrivals[path[-1].start]:
            path.append(arrival)
        return path[::-1]

    def _at_s(self, lane: int, covered_s: Floats | float) -> Floats:
        """Marks at values of s counted from a lane's start."""
        line = self.town.centre_line(lane)
        known_s = np.abs(line[:, ROAD_S] - line[0, ROAD_S])
        return self.marks(lane, np.interp(covered_s, known_s, line[:, DISTANCE]))

    def _hops(self, lane: int) -> Floats:
        """Marks at a lane's start, at every hop along it, and at its end."""
        length_s = np.ptp(self.town.centre_line(lane)[:, ROAD_S])
        return self._at_s(lane, np.array([0.0, *np.arange(HOP_M, length_s, HOP_M), length_s]))

    def _chord_ends(self, lane: int) -> Floats:
        """The hops at which a lane has turned or tilted enough for CARLA to start a new chord."""
        hops = self._hops(lane)
        headings, pitches = np.unwrap(hops[:, HEADING]), np.gradient(hops[:, Z], HOP_M)
        ends = [0]
        for hop in range(1, len(hops) - 1):
            turn = math.hypot(headings[hop] - headings[ends[-1]], pitches[hop] - pitches[ends[-1]])
            if turn > _CHORD_TURN_RAD or hop - ends[-1] >= _CHORD_HOPS:
                ends.append(hop)
        return hops[[*ends, -1]]

    def _follow(self, lane: int, end: Floats) -> Link:
        start = self.marks(lane, 0.0)
        if distances_to(start, end[0, POSITION])[0] > HOP_M:
            hops = self._hops(lane)[1:-1]
            hops = hops[np.logical_and.accumulate(distances_to(hops, end[0, POSITION]) > HOP_M)]
        else:
            # CARLA's one hop overshoots so short a lane, and its plans then step back.
            beyond = Waypoint(self.town, lane, 0.0).next(HOP_M)
            hops = self.marks(beyond[0].lane, beyond[0].distance_m) if beyond else start[:0]
        return Link(
            Command.FOLLOW_LANE,
            lane,
            tuple(start[0, POSITION].round().tolist()),
            tuple(end[0, POSITION].round().tolist()),
            np.concatenate([start, hops, end]),
            in_junction=bool(self.town.lanes.junction_ids[lane] >= 0),
        )

    def _changes(self, link: Link) -> list[Link]:
        """The lane changes that the markings permit somewhere along a link."""
        lanes = self.town.lanes
        changes = []
        for side, command in ((RIGHT, Command.CHANGE_RIGHT), (LEFT, Command.CHANGE_LEFT)):
            for mark in () if link.in_junction else link.marks[1:-1]:
                lane = int(mark[LANE])
                other = int(lanes.neighbours[lane, side])
                if (
                    other < 0
                    or lanes.opposite[lane, side]
                    or lanes.kinds[other] != LaneKind.DRIVING
                ):
                    break
                if Waypoint(self.town, lane, mark[DISTANCE]).may_change(side):
                    onto = self.along(other)[-1]
                    changes.append(Link(command, other, link.start, onto.start, onto.marks))
                    break
        return changes
