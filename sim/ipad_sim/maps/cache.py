"""Towns are compiled once into a file of arrays, which every process then maps into memory."""

from __future__ import annotations

import mmap
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ipad_sim.core.errors import InputError
from ipad_sim.io.array_files import pack, unpack
from ipad_sim.io.files import cache_folder, file_hash, write_bytes
from ipad_sim.maps.lanes import build_grid, build_lanes
from ipad_sim.maps.opendrive import OpenDrive
from ipad_sim.maps.signals import build_signals, lanes_with_unknown_lights
from ipad_sim.maps.tables import Grid, Lanes, Lights, SpeedChanges, SpeedSigns, StopLines, StopSigns
from ipad_sim.maps.town import Town

VERSION = 6
"""Raise it whenever the same file would compile to something else."""

_TABLES: dict[str, Any] = {
    "lanes": Lanes,
    "grid": Grid,
    "lights": Lights,
    "light_lines": StopLines,
    "stop_signs": StopSigns,
    "sign_lines": StopLines,
    "speed_signs": SpeedSigns,
    "speed_changes": SpeedChanges,
}


def compiled_town(source: Path, name: str) -> Town:
    """The town in an OpenDRIVE file. While one process compiles it, the others wait."""
    from filelock import FileLock

    entry = _entry(source)
    if town := _open(entry, name):
        return town
    with FileLock(entry.with_suffix(".lock")):
        if town := _open(entry, name):
            return town
        write_bytes(entry, pack(_compile(source)))
        if town := _open(entry, name):
            return town
    raise InputError(f"Cannot read back {entry}. Point IPAD_CACHE at a sound disk.")


def is_compiled(source: Path) -> bool:
    """Whether the cache has an entry for this file's content."""
    return _entry(source).is_file()


def _entry(source: Path) -> Path:
    # Builds of NumPy round differently, and a drive must not depend on which came here first.
    build = zlib.crc32(repr((np.__version__, np.__file__)).encode())
    return cache_folder("towns") / f"{file_hash(source)[:32]}-v{VERSION}-{build:08x}.town"


def _compile(source: Path) -> dict[str, Any]:
    """A town's fields, with each table as the list of its columns."""
    with np.errstate(all="ignore"):  # What overflows is refused with a message.
        drive = OpenDrive(source)
        try:
            lanes, speed_changes = build_lanes(drive)
        except InputError as error:
            raise InputError(f"{source}: {error}") from error
    grid = build_grid(lanes)
    # Read-only like a mapped town's arrays, so that kernels are compiled for one type.
    for array in (*lanes, grid.origin_m, grid.starts, grid.segments):
        array.setflags(write=False)
    lights, light_lines, stop_signs, sign_lines = build_signals(drive, lanes, grid)
    posts = np.array(drive.speed_signs, float).reshape(-1, 6)
    return {
        "geo_origin_deg": [drive.geo_origin_deg["lat_0"], drive.geo_origin_deg["lon_0"]],
        "lanes": lanes,
        "grid": grid,
        "lights": lights,
        "light_lines": light_lines,
        "stop_signs": stop_signs,
        "sign_lines": sign_lines,
        "speed_signs": SpeedSigns(posts[:, :3], *posts[:, 3:].T),
        "speed_changes": speed_changes,
        "crosswalks": np.array(drive.crosswalks, float).reshape(-1, 4, 3),
        "unknown_signals": drive.unknown_signals.most_common(),
        "unknown_light_lanes": lanes_with_unknown_lights(drive, lanes, light_lines),
    }


def _open(entry: Path, name: str) -> Town | None:
    """None if the entry is absent or damaged. Kernels trust its arrays, so all are verified."""
    try:
        with entry.open("rb") as file:
            stored = unpack(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), entry)
    except (OSError, ValueError):
        return None
    stored["unknown_signals"] = dict(stored["unknown_signals"])
    stored |= {table: kind(*stored[table]) for table, kind in _TABLES.items()}
    return Town(name, tuple(stored.pop("geo_origin_deg")), **stored)
