"""Traffic lights, and the signals that a route meets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.maps import RoutePlan, Town
from ipad_sim.maps.tables import StopLines
from ipad_sim.world.state import Light
from ipad_sim.world.table import LEVEL_M, STOP_SIGN

GREEN_S, YELLOW_S, ALL_RED_S = 10, 3, 2
PHASE_S = GREEN_S + YELLOW_S + ALL_RED_S

STOP_ZONE_SETBACK_M = 3.0
"""From the stop line of a sign on a post back to the middle of its zone, which OpenDRIVE omits.

A car whose centre is there has its bumper just short of the line.
"""

_AREA_MARGIN_M = 400.0


class Signals:
    """A town's lights. The phases of a group take turns, from a point drawn at random.

    Attributes:
        lights: (L,) of `Light`. A change replaces the array.
    """

    def __init__(self, town: Town, rng: np.random.Generator) -> None:
        lights = town.lights
        counts = np.maximum(lights.phase_counts, 1).astype(np.int64)
        self._cycles_s = (counts * PHASE_S)[lights.groups]
        self._starts_s = rng.integers(counts * PHASE_S)[lights.groups] - lights.phases * PHASE_S
        self._frozen: dict[int, Light] = {}
        self._second = 0
        self._show()

    def freeze(self, colours: Mapping[int, Light]) -> None:
        """Hold lights, given by the town's index, at these colours."""
        self._frozen.update(colours)
        self._show()

    def release(self) -> None:
        """Return every frozen light to its cycle."""
        self._frozen.clear()
        self._show()

    def advance(self, time_s: float) -> None:
        if int(time_s) != self._second:
            self._second = int(time_s)
            self._show()

    def _show(self) -> None:
        into_s = (self._starts_s + self._second) % self._cycles_s
        lights = np.full(len(into_s), Light.RED, np.int64)
        lights[into_s < GREEN_S + YELLOW_S] = Light.YELLOW
        lights[into_s < GREEN_S] = Light.GREEN
        for light, colour in self._frozen.items():
            lights[light] = colour
        self.lights: Ints = lights


def lines_in_area(lines: StopLines, plan: RoutePlan) -> Ints:
    """The rows of the stop lines that traffic around a route can come to."""
    points, places = plan.poses[:, :2], lines.poses[:, :2]
    low, high = points.min(0) - _AREA_MARGIN_M, points.max(0) + _AREA_MARGIN_M
    return np.flatnonzero(((places > low) & (places < high)).all(1))


def stop_lines_for_traffic(town: Town, plan: RoutePlan) -> Floats:
    """(K, 5) x, y, heading, z and light (or `STOP_SIGN`) of the stop lines around a route."""
    tables = []
    for lines in (town.light_lines, town.sign_lines):
        rows = lines_in_area(lines, plan)
        owners = lines.owners[rows] if lines is town.light_lines else np.full(len(rows), STOP_SIGN)
        tables.append(np.column_stack([lines.poses[rows], lines.elevations_m[rows], owners]))
    return np.concatenate(tables, dtype=float)


@dataclass(frozen=True, eq=False)
class RouteSignals:
    """What a route meets, by ascending distance along its plan, in the plan's `distances_m`.

    Attributes:
        light_distances_m: (M,), of each stop line for a light.
        lights: (M,), its light's index in `WorldState.lights`.
        stop_distances_m: (S,), of the middle of each stop sign's zone. The ego must come to rest
            with its centre less than 4 m before that point.
        stop_signs: (S,), the town's index of each sign.
        stops_honoured: (S,), whether the ego has stopped for it. Updated in place.
    """

    light_distances_m: Floats
    lights: Ints
    stop_distances_m: Floats
    stop_signs: Ints
    stops_honoured: Bools

    @classmethod
    def along(cls, town: Town, plan: RoutePlan) -> RouteSignals:
        light_distances_m, lights = _lines_on_plan(town.light_lines, plan)
        stop_distances_m, signs = _lines_on_plan(town.sign_lines, plan)
        return cls(
            light_distances_m,
            lights,
            stop_distances_m - STOP_ZONE_SETBACK_M * ~town.stop_signs.painted[signs],
            signs,
            np.zeros(len(signs), bool),
        )


def _lines_on_plan(lines: StopLines, plan: RoutePlan) -> tuple[Floats, Ints]:
    """The distances at which a plan crosses stop lines, ascending, and the lines' owners."""
    found: list[tuple[float, int]] = []
    rows = lines_in_area(lines, plan)
    cos, sin = np.cos(plan.poses[:, 2]), np.sin(plan.poses[:, 2])
    for row in rows.tolist():
        x, y, heading = lines.poses[row]
        dx, dy = x - plan.poses[:, 0], y - plan.poses[:, 1]
        near = np.flatnonzero(dx * dx + dy * dy < 2.2**2)
        for point in near[np.argsort(np.hypot(dx[near], dy[near]), kind="stable")].tolist():
            at_m = plan.distances_m[point] + dx[point] * cos[point] + dy[point] * sin[point]
            owner = int(lines.owners[row])
            if (
                np.cos(heading - plan.poses[point, 2]) > 0.8
                and abs(dy[point] * cos[point] - dx[point] * sin[point]) < 1.2
                and abs(lines.elevations_m[row] - plan.elevations_m[point]) < LEVEL_M
                and not any(owner == other and abs(at_m - at) < 15 for at, other in found)
            ):
                found.append((float(at_m), owner))
    found.sort()
    return np.array([at for at, _ in found]), np.array([owner for _, owner in found], np.int64)
