"""The lights and stop signs that a route meets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.maps import RoutePlan, Town
from ipad_sim.maps.tables import StopLines
from ipad_sim.world.signals import STOP_ZONE_SETBACK_M
from ipad_sim.world.table import LEVEL_M

_AREA_MARGIN_M = 400.0


def lines_in_area(lines: StopLines, plan: RoutePlan) -> Ints:
    """The rows of the stop lines in the area around a route."""
    points, places = plan.poses[:, :2], lines.poses[:, :2]
    low, high = points.min(0) - _AREA_MARGIN_M, points.max(0) + _AREA_MARGIN_M
    return np.flatnonzero(((places > low) & (places < high)).all(1))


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
