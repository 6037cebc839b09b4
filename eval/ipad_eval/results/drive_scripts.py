"""The copy of each stored drive that a report loads."""

import json
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ipad_eval.results.drive_causes import moments_of
from ipad_eval.results.drives import drive_of
from ipad_eval.results.outlines import Moment
from ipad_eval.results.stored_drives import (
    baseline_drive_path,
    baseline_script_path,
    drive_path,
    script_path,
)
from ipad_eval.runner.store import Run
from ipad_sim.core.errors import InputError
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.episode.stored.drive import StoredDrive, load_drive
from ipad_sim.episode.stored.layout import LAYOUT, drive_file, thinned
from ipad_sim.io.files import write_bytes
from ipad_sim.io.tables import Column, Table

ROUTE_BUDGET_BYTES = 198_000
"""For a drive's file and its script together."""

_LEAST_PAGE_BYTES = 30_000
_MOST_PROPOSAL_POSES = 20_000
_EGO_TOLERANCES = {
    "x_m": 0.03,
    "y_m": 0.03,
    "heading_rad": 0.005,
    "z_m": 0.5,
    "speed_mps": 0.1,
    "time_to_collision_s": 0.1,
}
_XY = dict.fromkeys(("x_m", "y_m"), Column(0.04, 1, 2))
_LONG_STEPS = 5000


def _without(table: str, *unwanted: str) -> dict[str, Column]:
    return {name: column for name, column in LAYOUT[table].items() if name not in unwanted}


_PAGE_LAYOUT = {
    **{name: columns for name, columns in LAYOUT.items() if name != "sparse_route"},
    "actors": _without("actors", "placed", "red", "green", "blue"),
    "ego": {
        "step": Column(),
        **dict.fromkeys(_EGO_TOLERANCES, Column(0.02)),
        "heading_rad": Column(0.002),
    },
    "tracks": _without("tracks", "pitch_rad", "slip_mps"),
    "plan_poses": _XY,
    "proposal_poses": _XY,
}
_LONG_PAGE_LAYOUT = {
    **_PAGE_LAYOUT,
    "tracks": _without("tracks", "pitch_rad", "slip_mps", "speed_mps", "lamps"),
}


def page_script(drive: StoredDrive, content: bytes, moments: Sequence[Moment]) -> bytes:
    """A page that is opened from disk may load scripts and no data, so this is the drive as one.

    Args:
        content: The drive's file. If it is large, a lighter one stands in.
        moments: That one keeps the proposals that are nearest to these, or to the start.
    """
    room = (ROUTE_BUDGET_BYTES - len(content)) * 3 // 4
    if len(content) > room:
        ego = drive.tables["ego"]
        ego = thinned(ego, 0, ego["step"], _EGO_TOLERANCES)
        tables = {
            **drive.tables,
            "ego": ego,
            **_fewer_proposals(drive, [each.time_s for each in moments] or [0.0]),
        }
        layout = _LONG_PAGE_LAYOUT if len(drive) > _LONG_STEPS else _PAGE_LAYOUT
        content = drive_file(drive.header, tables, layout, max(room, _LEAST_PAGE_BYTES))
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


def write_missing_scripts(run: Run) -> None:
    """From the drives in the folder. The page says so of one that could not be made."""
    for item in run.records():
        for drive, script in (
            (drive_path, script_path),
            (baseline_drive_path, baseline_script_path),
        ):
            source, target = run.folder / drive(item.id), run.folder / script(item.id)
            if source.is_file() and not target.exists():
                with suppress(InputError):
                    moments = moments_of(drive_of(run, item))
                    write_bytes(
                        target, page_script(load_drive(source), source.read_bytes(), moments)
                    )
