"""The part of a town that a drive passes through, as tables."""

from __future__ import annotations

import numpy as np

from ipad_sim.core.arrays import Bools, Floats
from ipad_sim.core.geometry import arc_lengths
from ipad_sim.episode.stored.layout import thinned
from ipad_sim.io.tables import Table
from ipad_sim.maps import RoutePlan, Town
from ipad_sim.maps import tables as t

_REACH_M = 70.0
_CELL_M = 20.0
_TOLERANCE_M = 0.05
_MARKINGS = ("left_marking", "left_yellow", "right_marking", "right_yellow")
_LANE_TOLERANCES = {
    **dict.fromkeys(("x_m", "y_m", "left_x_m", "left_y_m"), _TOLERANCE_M),
    "z_m": 0.3,
    **dict.fromkeys(_MARKINGS, 0.0),
}


def road_tables(town: Town, plan: RoutePlan, driven: Floats) -> dict[str, Table]:
    """The route, and what is near it or near the points (N, 2) that were driven over."""
    route = plan.poses[:, :2]
    cells = np.unique((np.concatenate([route, driven]) // _CELL_M) @ (1, 1j))
    centres = (np.column_stack([cells.real, cells.imag]) + 0.5) * _CELL_M
    table: Table = {"x_m": route[:, 0], "y_m": route[:, 1]}
    corners = town.crosswalks[_near(town.crosswalks[:, 0], centres)].reshape(-1, 3)
    return {
        "route": thinned(table, 0, arc_lengths(route), dict.fromkeys(table, _TOLERANCE_M)),
        "sparse_route": {
            **{name: values[plan.sparse_indices] for name, values in table.items()},
            "command": plan.commands[plan.sparse_indices],
        },
        "lanes": _lanes(town, centres),
        "stop_lines": _stop_lines(town, centres),
        "crosswalks": dict(zip(("x_m", "y_m", "z_m"), corners.T)),
    }


def _near(points: Floats, centres: Floats) -> Bools:
    places = points[:, :2]
    near: Bools = (np.abs(places - centres.mean(0)) < np.ptp(centres, axis=0) + _REACH_M).all(1)
    near[near] = (np.linalg.norm(places[near, None] - centres, axis=2) < _REACH_M).any(1)
    return near


def _lanes(town: Town, centres: Floats) -> Table:
    lanes = town.lanes
    segments = np.unique(np.concatenate([town.segments_near(x, y, _REACH_M) for x, y in centres]))
    rows = np.union1d(segments, segments + 1)
    points, owners = lanes.points[rows], lanes.point_lanes[rows]
    breaks = (np.diff(rows, prepend=rows[:1]) > 1) | (np.diff(owners, prepend=owners[:1]) != 0)
    table = {
        "piece": breaks.cumsum(),
        "kind": lanes.kinds[owners],
        "junction": (lanes.junction_ids[owners] >= 0).astype(int),
        "x_m": points[:, t.X],
        "y_m": points[:, t.Y],
        "z_m": points[:, t.Z],
        "left_x_m": points[:, t.ACROSS_X],
        "left_y_m": points[:, t.ACROSS_Y],
    }
    for name, side in (("left", t.LEFT), ("right", t.RIGHT)):
        once = lanes.neighbours[owners, side] < owners  # A line between two lanes is in both.
        table[f"{name}_marking"] = lanes.markings[rows, side] * once
        table[f"{name}_yellow"] = (lanes.yellow[rows, side] & once).astype(int)
    return thinned(table, table["piece"], points[:, t.DISTANCE], _LANE_TOLERANCES)


def _stop_lines(town: Town, centres: Floats) -> Table:
    parts = []
    for lines, is_light in ((town.light_lines, True), (town.sign_lines, False)):
        owners = [np.where(is_light == wanted, lines.owners, -1) for wanted in (True, False)]
        rows = np.column_stack([lines.poses, lines.elevations_m, lines.widths_m, *owners])
        parts.append(rows[_near(rows, centres)])
    names = ("x_m", "y_m", "heading_rad", "z_m", "width_m", "light", "sign")
    return dict(zip(names, np.concatenate(parts).T))
