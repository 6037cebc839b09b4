"""Where a run keeps its drives, and the copy of each that its report loads."""

import json
from base64 import b64encode
from collections.abc import Sequence

import numpy as np

from ipad_eval.runner.store import file_stem
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.episode.stored.drive import StoredDrive
from ipad_sim.episode.stored.layout import LAYOUT, drive_file, thinned
from ipad_sim.io.tables import Column, Table

ROUTE_BUDGET_BYTES = 198_000
"""For a drive's file and its script together."""

_LEAST_PAGE_BYTES = 40_000
_MOST_PROPOSAL_POSES = 20_000
_EGO_TOLERANCES = {
    "x_m": 0.03,
    "y_m": 0.03,
    "heading_rad": 0.005,
    "z_m": 0.5,
    "speed_mps": 0.1,
    "speed_limit_mps": 0.0,
    "time_to_collision_s": 0.1,
}
_XY = dict.fromkeys(("x_m", "y_m"), Column(0.04, 1, 2))
_PAGE_LAYOUT = {
    **LAYOUT,
    "ego": {
        "step": Column(),
        **dict.fromkeys(_EGO_TOLERANCES, Column(0.02)),
        "heading_rad": Column(0.002),
    },
    "tracks": {n: c for n, c in LAYOUT["tracks"].items() if n not in ("pitch_rad", "slip_mps")},
    "plan_poses": _XY,
    "proposal_poses": _XY,
}


def drive_path(item_id: str) -> str:
    """Within the run's folder, here and below."""
    return f"drives/{file_stem(item_id)}.npz"


def script_path(item_id: str) -> str:
    return f"replays/{file_stem(item_id)}.js"


def baseline_drive_path(item_id: str) -> str:
    return f"run/baseline/{file_stem(item_id)}.npz"


def baseline_script_path(item_id: str) -> str:
    return f"replays/baseline/{file_stem(item_id)}.js"


def page_script(drive: StoredDrive, content: bytes, moments_s: Sequence[float]) -> bytes:
    """A page that is opened from disk may load scripts and no data, so this is the drive as one.

    Args:
        content: The drive's file. If it is large, a lighter one stands in.
        moments_s: That one keeps the proposals that are nearest to these times, or to the start.
    """
    room = (ROUTE_BUDGET_BYTES - len(content)) * 3 // 4
    if len(content) > room:
        ego = drive.tables["ego"]
        limits_mps = np.nan_to_num(ego["speed_limit_mps"], posinf=0)
        ego = thinned({**ego, "speed_limit_mps": limits_mps}, 0, ego["step"], _EGO_TOLERANCES)
        tables = {**drive.tables, "ego": ego, **_fewer_proposals(drive, moments_s or [0.0])}
        content = drive_file(drive.header, tables, _PAGE_LAYOUT, max(room, _LEAST_PAGE_BYTES))
    return f"document.currentScript.drive = {json.dumps(b64encode(content).decode())};\n".encode()


def _fewer_proposals(drive: StoredDrive, moments_s: Sequence[float]) -> dict[str, Table]:
    plans = drive.tables["plans"]
    rows = {
        "proposal_poses": plans["poses"] * plans["proposals"],
        "scores": plans["scores"],
        "key_agents": 8 * plans["key_agent_steps"],
    }
    order = np.abs(plans["step"][:, None] * STEP_S - moments_s).min(1).argsort(kind="stable")
    kept = np.zeros(len(order), bool)
    kept[order] = rows["proposal_poses"][order].cumsum() <= _MOST_PROPOSAL_POSES
    fewer = {
        name: {key: values[np.repeat(kept, counts)] for key, values in drive.tables[name].items()}
        for name, counts in rows.items()
    }
    counts = {name: plans[name] * kept for name in ("proposals", "scores", "key_agent_steps")}
    return {**fewer, "plans": {**plans, **counts}}
