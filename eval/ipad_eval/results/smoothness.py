"""Bench2Drive's driving smoothness, and the `metric_info.json` that it is computed from.

That file holds the ego's true motion at every tick, in CARLA's frame and with angles in degrees.
"""

import glob
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from ipad_agent.bridge.ipad_client import METRIC_FILE
from ipad_eval.runner.store import file_stem
from ipad_sim.core.arrays import Floats
from ipad_sim.core.carla_frames import mirrored
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, rotate, to_world
from ipad_sim.core.vehicle import LINCOLN_MKZ, STEP_S
from ipad_sim.io.json_files import read_json
from ipad_sim.world.state import Ego

METRICS_FOLDER = "metrics"

_BLOCK_TICKS = 20
_WINDOW_TICKS = 7
_ORDER = 2
_OFFICIAL_STEP_S = 0.1
_DECIMALS = 4

_Number = Annotated[float, Field(gt=-1e12, lt=1e12)]


class _Tick(BaseModel):
    acceleration: tuple[_Number, _Number, _Number]
    angular_velocity: tuple[_Number, _Number, _Number]
    forward_vector: tuple[_Number, _Number, _Number]
    right_vector: tuple[_Number, _Number, _Number]


@dataclass(frozen=True)
class Motion:
    """(N,) each: accelerations in the ground's plane in m/s², and the yaw rate in degrees/s."""

    forward: Floats
    sideways: Floats
    magnitude: Floats
    yaw_rate_degps: Floats


def metric_path(item_id: str) -> str:
    """Within a run's folder. A record's `save_name` is the name of this file's folder."""
    return f"{METRICS_FOLDER}/{file_stem(item_id)}/{METRIC_FILE}"


def saved_folder(save_path: Path, save_name: str | None) -> Path | None:
    """Where an agent saved a route's `metric_info.json`, if it did."""
    if not save_name or save_name == ".." or Path(save_name).name != save_name:
        return None
    folders = [save_path / save_name]
    if save_name.startswith("RouteScenario_"):  # Reference agents put the route file's name first.
        folders += sorted(save_path.glob(f"*{glob.escape(save_name)}"))
    return next((folder for folder in folders if os.path.isfile(folder / METRIC_FILE)), None)  # noqa: PTH113 - copes with a name that is too long


def metric_file(egos: Sequence[Ego]) -> bytes:
    """The file for a drive in the embedded world, of one tick or more."""
    poses = np.array([ego.pose for ego in egos])
    heading, flat = poses[:, HEADING], np.zeros(len(egos))
    z, pitch, yaw_rate = np.array([(e.elevation_m, e.pitch_rad, e.yaw_rate_radps) for e in egos]).T
    accelerations = rotate(np.array([ego.acceleration_mps2 for ego in egos]), heading)
    ahead = rotate(np.array([1.0, 0.0]), heading) * np.cos(pitch)[:, None]
    centres = to_world(np.array([LINCOLN_MKZ.rear_axle_to_centre_m, 0.0]), poses)
    columns = {
        "acceleration": [mirrored(accelerations), flat],
        "angular_velocity": [flat, flat, -np.degrees(yaw_rate)],
        "forward_vector": [mirrored(ahead), np.sin(pitch)],
        "right_vector": [mirrored(rotate(np.array([0.0, -1.0]), heading)), flat],
        "location": [mirrored(centres), z],
        "rotation": [flat, np.degrees(pitch), -np.degrees(heading)],
    }
    rows = np.stack([np.column_stack(parts) for parts in columns.values()], 1).round(_DECIMALS)
    ticks = {tick: dict(zip(columns, row, strict=True)) for tick, row in enumerate(rows.tolist())}
    return json.dumps(ticks, separators=(",", ":")).encode()


def read_motion(path: Path) -> Motion | None:
    """None if the route was too short to smooth."""
    document, ticks = read_json(path), []
    if not isinstance(document, dict):
        raise InputError(f"{path}: must be a JSON object, with an entry for each tick.")
    for number, values in document.items():
        try:
            ticks.append(_Tick.model_validate(values))
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, [number[:20], *first["loc"]]))
            raise InputError(f"{path}: {place}: {first['msg']}.") from None
    if len(ticks) <= _ORDER:
        return None
    acceleration, forward, right = np.array(
        [(tick.acceleration, tick.forward_vector, tick.right_vector) for tick in ticks]
    )[..., :2].swapaxes(0, 1)
    return Motion(
        (acceleration * forward).sum(1),
        (acceleration * right).sum(1),
        np.hypot(*acceleration.T),
        np.array([tick.angular_velocity[2] for tick in ticks]),
    )


def smoothness(motion: Motion, *, corrected: bool = False) -> float:
    """The share of a route's one-second blocks that stay within the limits of comfort.

    The official figure takes ticks to be 0.1 s apart, unwraps a yaw rate in degrees as if it were
    an angle, holds it to a limit in radians, and calls that same rate the yaw acceleration.
    `corrected` mends all four.
    """
    from scipy.signal import savgol_filter  # Slow to import, and drives only write the file.

    width = min(len(motion.forward), _BLOCK_TICKS)
    forward, sideways, magnitude, yaw_rate = (
        series[: len(series) // width * width].reshape(-1, width)
        for series in (motion.forward, motion.sideways, motion.magnitude, motion.yaw_rate_degps)
    )
    smooth = partial(savgol_filter, window_length=min(width, _WINDOW_TICKS), polyorder=_ORDER)
    rate_of = partial(smooth, deriv=1, delta=STEP_S if corrected else _OFFICIAL_STEP_S)
    yaw_rate = smooth(np.radians(yaw_rate) if corrected else np.unwrap(yaw_rate))
    yaw_acceleration = rate_of(yaw_rate) if corrected else yaw_rate
    forward = smooth(forward)
    within = [
        (forward > -4.05) & (forward < 2.40),
        np.abs(smooth(sideways)) < 4.89,
        np.abs(rate_of(smooth(magnitude))) < 8.37,
        np.abs(rate_of(forward)) < 4.13,
        np.abs(yaw_rate) < 0.95,
        np.abs(yaw_acceleration) < 1.93,
    ]
    return float(np.all(within, axis=(0, 2)).mean())
