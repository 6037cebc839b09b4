"""The tables of a stored drive, and how they are made to fit in a small file.

docs/stored-drives.md says what each column means.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, Callable

import numpy as np

from ipad_sim.core.keyframes import keyframes
from ipad_sim.io.tables import Column, Rounded, Table, rounded, tables_file

FORMAT = "ipad-drive drive"
FORMAT_VERSION = 1
BUDGET_BYTES = 130_000

Layout = Mapping[str, Mapping[str, Column]]

_WHOLE, _COUNT = Column(), Column(sums=0)
_METRES, _RADIANS = Column(0.01), Column(0.001)


def _poses(metres: Column, radians: Column) -> dict[str, Column]:
    return {"x_m": metres, "y_m": metres, "heading_rad": radians}


LAYOUT: Layout = {
    "ego": {
        "step": _WHOLE,
        **_poses(Column(0.001, 2, 3), Column(0.0001, 2, 3)),
        "z_m": Column(0.005, 1, 2),
        "pitch_rad": Column(0.0005, 1, 3),
        "speed_mps": Column(0.0001, 2),
        "acceleration_mps2": Column(0.01, 1, 4),
        "yaw_rate_radps": Column(0.001, 1, 3),
        "steer": Column(0.001, 1, 3),
        "throttle": Column(0.001, 1, 4),
        "brake": Column(0.001, 1, 4),
        "reverse": _WHOLE,
        "route_percent": _WHOLE,
        "speed_limit_mps": Column(0.0001),
        "offset_m": Column(0.001, 1, 3),
        "gap_m": Column(0.001, 2),
        "time_to_collision_s": Column(0.001),
    },
    "actors": {
        "id": _WHOLE,
        **dict.fromkeys(("kind", "placed", "red", "green", "blue"), _COUNT),
        **dict.fromkeys(("length_m", "width_m", "height_m"), Column(0.001, 0)),
    },
    "tracks": {
        "id": _WHOLE,
        "step": _WHOLE,
        **_poses(Column(0.005, 1, 4), Column(0.001, 1, 4)),
        "z_m": Column(0.01, 1, 3),
        "pitch_rad": Column(0.002, 1, 3),
        "speed_mps": Column(0.01, 1, 4),
        "slip_mps": Column(0.01, 1, 4),
        "lamps": _COUNT,
    },
    "lights": {"light": _WHOLE, "step": _WHOLE, "colour": _COUNT},
    "plans": {
        "step": _WHOLE,
        "dt_s": Column(1e-6),
        **dict.fromkeys(("poses", "proposals", "scores", "key_agent_steps"), _WHOLE),
        **dict.fromkeys(("lowest_score", "highest_score"), Column(None)),
    },
    "plan_poses": _poses(Column(0.01, 1, 3), Column(0.002, 1, 3)),
    "proposal_poses": _poses(Column(0.02, 1, 6), Column(0.005, 1, 6)),
    "scores": {"share": Column(1 / 1024, 0, 6)},
    "key_agents": dict.fromkeys(("x_m", "y_m"), Column(0.02, 1, 5)),
    "route": dict.fromkeys(("x_m", "y_m"), _METRES),
    "sparse_route": {"x_m": Column(0.001), "y_m": Column(0.001), "command": _COUNT},
    "lanes": {
        **dict.fromkeys(("piece", "kind", "junction"), _WHOLE),
        **dict.fromkeys(("x_m", "y_m", "left_x_m", "left_y_m"), Column(0.02, 1, 2)),
        "z_m": Column(0.1),
        **dict.fromkeys(("left_marking", "left_yellow", "right_marking", "right_yellow"), _COUNT),
    },
    "stop_lines": {
        **_poses(_METRES, _RADIANS),
        **dict.fromkeys(("z_m", "width_m"), _METRES),
        **dict.fromkeys(("light", "sign"), _WHOLE),
    },
    "crosswalks": dict.fromkeys(("x_m", "y_m", "z_m"), _METRES),
}

_TRACK_TOLERANCES = {
    "x_m": 0.01,
    "y_m": 0.01,
    "heading_rad": 0.002,
    "z_m": 0.02,
    "pitch_rad": 0.005,
    "speed_mps": 0.05,
    "slip_mps": 0.05,
    "lamps": 0.0,
}
_NEAR_M = 10.0
"""Beyond this distance from the ego, an actor's tolerances grow in proportion."""
_FIRST_TO_YIELD = {"proposal_poses": 4, "scores": 4, "key_agents": 4, "plan_poses": 3, "ego": 2}
_QUICK, _THOROUGH = 1, 6


def drive_file(
    header: Mapping[str, Any],
    tables: Mapping[str, Table],
    layout: Layout = LAYOUT,
    budget_bytes: int = BUDGET_BYTES,
) -> bytes:
    """A file's content. While it is over the budget, the largest table loses half its precision.

    No row is dropped but those that interpolation restores, so a very long drive exceeds it.
    """

    def stored(name: str) -> Rounded:
        table = thin_tracks(halvings[name]) if name == "tracks" else tables[name]
        return rounded(table, layout[name], halvings[name])

    halvings, thin_tracks = dict.fromkeys(layout, 0), _track_thinner(tables, layout["tracks"])
    parts = {name: stored(name) for name in layout}
    header = {**header, "format": FORMAT, "format_version": FORMAT_VERSION}
    if sum(part.lines.size for part in parts.values()) < budget_bytes:
        content = tables_file(header, parts, effort=_QUICK)
        if len(content) <= budget_bytes // 2:
            return content

    most = {name: max(each.halvings for each in layout[name].values()) for name in layout}
    sizes = {name: part.compressed_size() for name, part in parts.items()}
    room = budget_bytes - len(tables_file(header, _emptied(parts), effort=_THOROUGH))
    while sum(sizes.values()) > room and (left := [n for n in layout if halvings[n] < most[n]]):
        name = max(left, key=lambda name: sizes[name] * _FIRST_TO_YIELD.get(name, 1))
        halvings[name] += 2 if sizes[name] > 2 * room and halvings[name] + 1 < most[name] else 1
        parts[name] = stored(name)
        sizes[name] = parts[name].compressed_size()
    return tables_file(header, parts, effort=_THOROUGH)


def _emptied(parts: Mapping[str, Rounded]) -> dict[str, Rounded]:
    return {name: part._replace(lines=part.lines[:, :0]) for name, part in parts.items()}


def _track_thinner(tables: Mapping[str, Table], wanted: Collection[str]) -> Callable[[int], Table]:
    """From a number of halvings to the rows that the wanted columns of the tracks then need."""
    tracks, ego = tables["tracks"], tables["ego"]
    away_m = np.hypot(
        *(tracks[c] - np.interp(tracks["step"], ego["step"], ego[c]) for c in ("x_m", "y_m"))
    )
    slack = np.maximum(away_m / _NEAR_M, 1)
    names = [name for name in _TRACK_TOLERANCES if name in wanted]
    values = np.column_stack([tracks[name] for name in names])

    def thin(halvings: int) -> Table:
        tolerances = [2**halvings * _TRACK_TOLERANCES[name] for name in names]
        rows = keyframes(tracks["id"], tracks["step"], values, tolerances, slack)
        return {name: tracks[name][rows] for name in wanted}

    return thin


def thinned(
    table: Table, curves: Any, at: Any, tolerances: Mapping[str, float], slack: Any = 1.0
) -> Table:
    """The rows that `keyframes` keeps, given a tolerance for some of the columns."""
    values = np.column_stack([table[name] for name in tolerances])
    rows = keyframes(curves, at, values, list(tolerances.values()), slack)
    return {name: column[rows] for name, column in table.items()}
