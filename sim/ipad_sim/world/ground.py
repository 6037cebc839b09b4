"""What lies under the ego."""

from __future__ import annotations

import math
from typing import NamedTuple

from ipad_sim.core.arrays import compiled
from ipad_sim.maps import LaneKind, Town
from ipad_sim.maps.kernels import centre_at, nearest
from ipad_sim.maps.tables import Grid, Lanes

LANE_MARGIN_M = 0.5
"""How far past a lane's edge the ego's centre may be before it counts as outside."""

_DRIVING, _PARKING = int(LaneKind.DRIVING), int(LaneKind.PARKING)


class Ground(NamedTuple):
    """The nearest place on a driving lane's centre line.

    Attributes:
        grade: Rise per metre in the lane's direction.
        outside: Whether the point asked about is off the driving and parking lanes.
    """

    lane: int
    x: float
    y: float
    heading: float
    z: float
    grade: float
    in_junction: bool
    outside: bool


def ground_at(town: Town, x: float, y: float, z: float) -> Ground:
    """The ground at a finite point. Its last known height tells an overpass from the road below."""
    return Ground(*_survey(town.lanes, town.grid, x, y, z))


@compiled
def _survey(
    lanes: Lanes, grid: Grid, x: float, y: float, z: float
) -> tuple[int, float, float, float, float, float, bool, bool]:
    lane, along_m, offset_m = nearest(lanes, grid, x, y, z, _DRIVING, 100.0)
    if lane < 0:
        return lane, x, y, 0.0, z, 0.0, False, True
    lane_x, lane_y, heading, lane_z, width_m = centre_at(lanes, lane, along_m)
    back_m, front_m = max(along_m - 1.5, 0.0), min(along_m + 1.5, lanes.lengths_m[lane])
    rise_m = centre_at(lanes, lane, front_m)[3] - centre_at(lanes, lane, back_m)[3]
    grade = rise_m / max(front_m - back_m, 0.5)
    if abs(offset_m) > 1.0:
        parking, along_m, aside_m = nearest(lanes, grid, x, y, z, _PARKING, math.fabs(offset_m))
        if parking >= 0:
            offset_m, width_m = aside_m, centre_at(lanes, parking, along_m)[4]
    outside = abs(offset_m) > width_m / 2 + LANE_MARGIN_M
    return lane, lane_x, lane_y, heading, lane_z, grade, lanes.junction_ids[lane] >= 0, outside
