"""Dense and sparse plans with commands, as CARLA's planner and Bench2Drive's agent make them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import arc_lengths, wrap_angle
from ipad_sim.core.planning import Command
from ipad_sim.maps.lane_graph import HOP_M, LANE, POSITION, LaneGraph, Link, Node, distances_to
from ipad_sim.maps.route import Route, RoutePlan
from ipad_sim.maps.tables import DISTANCE, HEADING, Z
from ipad_sim.maps.town import Town

SPARSE_SPACING_M = 50.0
MAX_PLAN_POINTS = 200_000
MAX_PLAN_M = 200_000.0

_KEYPOINT_REACH_M = 30.0
_OFF_LANE_M = 3.0
_STRAIGHT_RAD = math.radians(35)
_LANE_CHANGE_HOPS = 5
_CHANGES = (Command.CHANGE_LEFT, Command.CHANGE_RIGHT)

_graph = lru_cache(maxsize=2)(LaneGraph)


def plan_route(town: Town, route: Route) -> RoutePlan:
    """Trace the shortest way from each keypoint to the next, however far apart they are."""
    graph = _graph(town)
    anchors = np.array([_anchor(graph, route, index) for index in range(len(route.keypoints))])
    commander = _Commander(graph)
    pieces: list[Floats] = []
    commands: list[Command] = []
    for index, goal in enumerate(route.keypoints[1:]):
        path = graph.search(int(anchors[index, LANE]), int(anchors[index + 1, LANE]))
        if path is None:
            raise InputError(
                f"Route {route.id}: no lane of {town.name} leads from position {index + 1} to "
                f"position {index + 2}. Put both on connected lanes, in driving order."
            )
        traced = _trace(path, anchors[index], anchors[index + 1], goal)
        for marks, command in zip(traced, commander.commands(path)):
            pieces.append(marks)
            commands += [command] * len(marks)
        if len(commands) > MAX_PLAN_POINTS:
            raise InputError(f"Route {route.id} needs over {MAX_PLAN_POINTS:,} points. Split it.")

    marks = np.concatenate(pieces)
    distances_m = arc_lengths(marks[:, POSITION])
    if distances_m[-1] < HOP_M:
        raise InputError(
            f"Route {route.id} goes nowhere. Put its positions several metres apart, in driving "
            "order."
        )
    if distances_m[-1] > MAX_PLAN_M:
        raise InputError(f"Route {route.id} is over {MAX_PLAN_M / 1000:g} km long. Split it.")
    lanes = marks[:, LANE].astype(np.int64)
    plan = RoutePlan(
        poses=marks[:, :Z].copy(),
        elevations_m=marks[:, Z].copy(),
        commands=np.array(commands, np.int64),
        lanes=lanes,
        lane_distances_m=marks[:, DISTANCE].copy(),
        distances_m=distances_m,
        speed_limits_mps=town.speed_limits_at(lanes, marks[:, DISTANCE]),
        unknown_lights=bool(np.isin(lanes, town.unknown_light_lanes).any()),
        sparse_indices=_sparse_indices(commands, np.diff(distances_m, prepend=0.0)),
    )
    return replace(plan, warnings=(*_warnings(route, plan, anchors), *town.warnings))


def _anchor(graph: LaneGraph, route: Route, index: int) -> Floats:
    """The mark on the driving lane nearest to a keypoint."""
    x, y, z = route.keypoints[index]
    waypoint = graph.town.locate(x, y, z, within_m=_KEYPOINT_REACH_M)
    if waypoint is None:
        raise InputError(
            f"Route {route.id}: position {index + 1} (x={x:g}, y={-y:g}, z={z:g}) is over "
            f"{_KEYPOINT_REACH_M:g} m from any driving lane of {graph.town.name}. Check the town, "
            "the height and the sign of y."
        )
    return graph.project(waypoint.lane, route.keypoints[index])


def _nearest(marks: Floats, mark: Floats) -> int:
    return int(distances_to(marks, mark[POSITION]).argmin())


def _trace(path: list[Link], here: Floats, anchor: Floats, goal: Floats) -> Iterator[Floats]:
    """The marks that each link adds, on the way to a keypoint `goal` and its `anchor`."""
    for link in path:
        if link.command in _CHANGES:
            hops = link.marks[1:-1] if len(link.marks) > 2 else link.marks[-1:]
            landing = min(_nearest(hops, here) + _LANE_CHANGE_HOPS, len(hops) - 1)
            marks = np.array([here, hops[landing]])
        else:
            first = _nearest(link.marks, here)
            marks = link.marks[first:]
            if link is path[-1]:
                # CARLA stops two hops short of a keypoint, or at once if it has passed it.
                stops = distances_to(marks, goal) < 2 * HOP_M
                if first > _nearest(link.marks, anchor):
                    stops |= marks[:, LANE] == anchor[LANE]
                marks = marks[: stops.argmax() + 1] if stops.any() else marks
        here = marks[-1]
        yield marks


class _Commander:
    """Names the turn on entering a junction, and remembers it from one keypoint to the next.

    As in CARLA, a trace that starts inside a junction begins with FOLLOW_LANE.
    """

    def __init__(self, graph: LaneGraph) -> None:
        self._graph = graph
        self._last = Command.UNKNOWN
        self._junction_exit: Node | None = None

    def commands(self, path: list[Link]) -> list[Command]:
        """One for each link."""
        commands = []
        for index, link in enumerate(path):
            before = path[index - 1]
            if index == 0:
                self._last = link.command
            elif not (link.in_junction and self._junction_exit not in (None, before.start)):
                self._junction_exit = None
                self._last = link.command
                if link.in_junction and not before.in_junction and before.command not in _CHANGES:
                    self._last = self._turn(before, path[index:])
            commands.append(self._last)
        return commands

    def _turn(self, before: Link, ahead: list[Link]) -> Command:
        """Against the other ways out of the same lane: the leftmost is a left turn, and so on."""
        inside = next((n for n, link in enumerate(ahead) if not link.in_junction), len(ahead))
        self._junction_exit = ahead[inside - 1].end
        entry = before.marks[-1]
        angle = float(wrap_angle(ahead[inside - 1].marks[-1, HEADING] - entry[HEADING]))
        if abs(angle) < _STRAIGHT_RAD:
            return Command.STRAIGHT
        others = []
        for link in self._graph.links(before.end).values():
            if link.command is Command.FOLLOW_LANE and link.end != ahead[0].end:
                dx, dy, _ = link.marks[-1, POSITION] - link.marks[0, POSITION]
                others.append(math.sin(math.atan2(dy, dx) - entry[HEADING]))
        if math.sin(angle) > max(others, default=0.0):
            return Command.LEFT
        if math.sin(angle) < min(others, default=0.0):
            return Command.RIGHT
        return Command.LEFT if angle > 0 else Command.RIGHT


def _sparse_indices(commands: list[Command], steps_m: Floats) -> Ints:
    """Both ends, lane changes, changes of command, and a point after every 50 m without one."""
    kept, since_m = [0], 0.0
    for index in range(1, len(commands)):
        before, command = commands[index - 1], commands[index]
        if (
            command in _CHANGES
            or (command != before and before not in _CHANGES)
            or since_m > SPARSE_SPACING_M
            or index == len(commands) - 1
        ):
            kept.append(index)
            since_m = 0.0
        else:
            since_m += steps_m[index]
    return np.array(kept)


def _warnings(route: Route, plan: RoutePlan, anchors: Floats) -> Iterator[str]:
    yield from route.warnings
    if plan.unknown_lights:
        yield (
            f"Route {route.id} passes a traffic light of a type that is not understood, so running "
            "it cannot be detected."
        )
    off_lane_m = np.linalg.norm(anchors[:, POSITION] - route.keypoints, axis=1)
    if off_lane_m.max() > _OFF_LANE_M:
        yield (
            f"Route {route.id}: position {off_lane_m.argmax() + 1} is {off_lane_m.max():.0f} m "
            "from the nearest driving lane."
        )
    direct_m = arc_lengths(route.keypoints)[-1]
    if plan.length_m > 2 * direct_m + SPARSE_SPACING_M:
        yield (
            f"Route {route.id} is {plan.length_m:.0f} m long, though its positions span "
            f"{direct_m:.0f} m. One of them may be on the wrong lane."
        )
    for scenario in route.scenarios:
        if plan.trigger_index(scenario) is None:
            yield (
                f"Route {route.id}: the trigger of {scenario.name} is not within 2 m and "
                "10 degrees of the route."
            )
