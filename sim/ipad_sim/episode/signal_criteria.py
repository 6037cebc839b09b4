"""Whether the ego runs a red light or a stop sign."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

from ipad_sim.core.arrays import Ints
from ipad_sim.episode.route_signals import RouteSignals, lines_in_area
from ipad_sim.maps import RoutePlan, Town
from ipad_sim.maps.tables import Lights, StopLines
from ipad_sim.maps.tables import StopSigns as SignTable
from ipad_sim.world.signals import STOP_ZONE_SETBACK_M
from ipad_sim.world.state import Light
from ipad_sim.world.table import LEVEL_M, Ground

STOP_REACH_M = 4.0
"""A stop sign applies from this far before the middle of its zone."""
STOP_ZONE_M = 1.5
"""It applies until this far past it."""

_CELL_M = 10.0


class Signal(NamedTuple):
    """A light or a sign: its index in the town, and x, y, z of its post."""

    id: int
    position_m: tuple[float, float, float]


class _Line(NamedTuple):
    signal: Signal
    x: float
    y: float
    z: float
    heading: float
    width_m: float

    def local(self, x: float, y: float) -> tuple[float, float]:
        """How far a point is past the line, and to the left of its middle."""
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        return (x - self.x) * cos + (y - self.y) * sin, (y - self.y) * cos - (x - self.x) * sin


class _Lines:
    """The stop lines around a route, by square cell."""

    def __init__(self, lines: StopLines, posts: Lights | SignTable, plan: RoutePlan) -> None:
        self._cells: dict[tuple[int, int], list[_Line]] = defaultdict(list)
        for row in lines_in_area(lines, plan).tolist():
            owner = int(lines.owners[row])
            post_x, post_y, _ = posts.poses[owner].tolist()
            signal = Signal(owner, (post_x, post_y, float(posts.elevations_m[owner])))
            x, y, heading = lines.poses[row].tolist()
            z, width_m = float(lines.elevations_m[row]), float(lines.widths_m[row])
            line = _Line(signal, x, y, z, heading, width_m)
            for column in (-1, 0, 1):
                for rank in (-1, 0, 1):
                    self._cells[int(x // _CELL_M) + column, int(y // _CELL_M) + rank].append(line)

    def near(self, x: float, y: float, z: float) -> list[_Line]:
        """At least those within a cell's side of a point, on its level."""
        lines = self._cells.get((int(x // _CELL_M), int(y // _CELL_M)))
        return [line for line in lines if abs(line.z - z) < LEVEL_M] if lines else []


class RedLights:
    """A light is run when the car's tail lies across its line on red; once until another is."""

    def __init__(self, town: Town, plan: RoutePlan, length_m: float) -> None:
        self._lines = _Lines(town.light_lines, town.lights, plan)
        self._tail_m = 0.8 * length_m / 2, length_m / 2 + 1.0
        self._last = -1

    def crossed(self, x: float, y: float, z: float, heading: float, lights: Ints) -> Signal | None:
        """The light that a car with its centre here is running, if any."""
        for line in self._lines.near(x, y, z):
            light = line.signal.id
            if light == self._last or int(lights[light]) != Light.RED:
                continue
            past_m, left_m = line.local(x, y)
            cos, sin = math.cos(heading - line.heading), math.sin(heading - line.heading)
            near_m, far_m = self._tail_m
            across = cos > 0 and near_m * cos <= past_m <= far_m * cos
            if across and abs(left_m - far_m * sin) <= line.width_m / 2:
                self._last = light
                return line.signal
        return None


class StopSigns:
    """A sign is run when the car leaves its zone without having stood in it."""

    def __init__(self, town: Town, plan: RoutePlan, route_signals: RouteSignals) -> None:
        self._lines = _Lines(town.sign_lines, town.stop_signs, plan)
        self._painted = town.stop_signs.painted
        self._route = route_signals
        self._current: Signal | None = None
        self._stopped = False
        self._last = -1

    def run(self, heading: float, standing: bool, ground: Ground) -> Signal | None:
        """The sign that the ego has just run, if any."""
        lines = self._lines.near(ground.x, ground.y, ground.z)
        if not lines and self._current is None:
            return None
        applying = [line for line in lines if self._applies(line, ground)]
        sign = self._current
        if sign is None:
            for line in applying:
                if math.cos(heading - line.heading) > -0.17:
                    self._current, self._stopped = line.signal, False
            return None
        if standing and not self._stopped:
            self._stopped = True
            self._route.stops_honoured[self._route.stop_signs == sign.id] = True
        if any(line.signal == sign for line in applying):
            return None
        self._current = None
        if self._stopped or sign.id == self._last:
            return None
        self._last = sign.id
        return sign

    def _applies(self, line: _Line, ground: Ground) -> bool:
        past_m, left_m = line.local(ground.x, ground.y)
        past_m += 0.0 if self._painted[line.signal.id] else STOP_ZONE_SETBACK_M
        return (
            -STOP_REACH_M <= past_m <= STOP_ZONE_M
            and abs(left_m) < line.width_m / 2
            and math.cos(ground.heading - line.heading) > 0.5
        )
