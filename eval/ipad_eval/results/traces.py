"""A few numbers for every step of a drive, to find where two drives part."""

import csv
import hashlib
import io
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ipad_eval.runner.store import file_stem
from ipad_sim.core.arrays import Floats

if TYPE_CHECKING:
    from ipad_sim.drivers.loop import Step

# In the order of cause and effect, so that the first field to differ is the one to look into.
FIELDS = (
    "x_m",
    "y_m",
    "heading_rad",
    "speed_mps",
    "actors_checksum",
    "plan_checksum",
    "steer",
    "throttle",
    "brake",
)


def trace_line(step: "Step") -> str:
    """A row of the trace. Numbers are written in full, so equal rows mean equal values."""
    ego = step.state.ego
    plan = step.plan.poses.tobytes() + struct.pack("d", step.plan.dt_s) if step.plan else b""
    checksums = zlib.crc32(step.state.actors.poses.tobytes()), zlib.crc32(plan)
    values = (*ego.pose.tolist(), float(ego.speed_mps), *checksums, *map(float, step.control))
    return ",".join(map(repr, (step.state.time_s, *values)))


def trace_file(lines: Iterable[str]) -> bytes:
    return "\n".join([",".join(("time_s", *FIELDS)), *lines, ""]).encode()


def fingerprint(trace: bytes) -> str:
    return hashlib.sha256(trace).hexdigest()[:12]


def trace_path(item_id: str) -> str:
    """Within the run's folder."""
    return f"traces/{file_stem(item_id)}.csv"


def traced_motion(path: Path) -> Floats:
    """(T, 5) the time, x, y, heading and speed at each step of a trace."""
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(5), ndmin=2)


def first_difference(baseline: Path, candidate: Path) -> str:
    """A sentence on where two traces part; empty if they do not."""
    old, new = (
        list(csv.DictReader(io.StringIO(path.read_text()))) for path in (baseline, candidate)
    )
    for number, (before, after) in enumerate(zip(old, new, strict=False)):
        for field in FIELDS:
            if before.get(field) != after.get(field):
                where = f"The drives first differ at step {number} ({after.get('time_s')} s)"
                if field.endswith("_checksum"):
                    return f"{where}, in the {field.removesuffix('_checksum')}."
                return f"{where}: {field} was {before.get(field)} and is {after.get(field)}."
    if len(old) != len(new):
        return f"The drives agree until one ends: it took {len(old)} steps and takes {len(new)}."
    return ""
