"""Towns are compiled once into a folder of arrays, which every process then maps into memory."""

from __future__ import annotations

import json
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ipad_sim.core.errors import InputError
from ipad_sim.io.files import atomic_path, cache_folder, file_hash, write_text
from ipad_sim.maps.lanes import build_grid, build_lanes
from ipad_sim.maps.opendrive import OpenDrive
from ipad_sim.maps.signals import build_signals
from ipad_sim.maps.tables import Grid, Lanes, Lights, SpeedSigns, StopLines, StopSigns
from ipad_sim.maps.town import Town

VERSION = 4
"""Raise it whenever the same file would compile to something else."""

_MANIFEST = "manifest.json"
_TABLES: dict[str, Any] = {
    "lanes": Lanes,
    "grid": Grid,
    "lights": Lights,
    "light_lines": StopLines,
    "stop_signs": StopSigns,
    "sign_lines": StopLines,
    "speed_signs": SpeedSigns,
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
        _save(_compile(source), entry)
        if town := _open(entry, name):
            return town
    raise InputError(f"Cannot read back {entry}. Point IPAD_CACHE at a sound disk.")


def is_compiled(source: Path) -> bool:
    """Whether the cache has an entry for this file's content."""
    return (_entry(source) / _MANIFEST).is_file()


def _entry(source: Path) -> Path:
    # Builds of NumPy round differently, and a drive must not depend on which came here first.
    build = zlib.crc32(repr((np.__version__, np.__file__)).encode())
    return cache_folder("towns") / f"{file_hash(source)[:32]}-v{VERSION}-{build:08x}"


def _compile(source: Path) -> dict[str, NDArray[Any]]:
    with np.errstate(all="ignore"):  # What overflows is refused with a message.
        drive = OpenDrive(source)
        try:
            lanes = build_lanes(drive)
        except InputError as error:
            raise InputError(f"{source}: {error}") from error
    grid = build_grid(lanes)
    # Read-only like a mapped town's arrays, so that kernels are compiled for one type.
    for array in (*lanes, grid.origin_m, grid.starts, grid.segments):
        array.setflags(write=False)
    arrays = {
        "geo_origin_deg": np.array([drive.geo_origin_deg["lat_0"], drive.geo_origin_deg["lon_0"]]),
        "crosswalks": np.array(drive.crosswalks, float).reshape(-1, 4, 3),
    }
    posts = np.array(drive.speed_signs, float).reshape(-1, 6)
    speed_signs = SpeedSigns(posts[:, :3], *posts[:, 3:].T)
    for name, table in zip(_TABLES, (lanes, grid, *build_signals(drive, lanes, grid), speed_signs)):
        for column, values in zip(_TABLES[name]._fields, table):
            arrays[f"{name}.{column}"] = np.array(values, order="C")
    return arrays


def _checksum(array: NDArray[Any]) -> int:
    return zlib.crc32(
        array.reshape(-1).data, zlib.crc32(f"{array.dtype.str}{array.shape}".encode())
    )


def _save(arrays: dict[str, NDArray[Any]], entry: Path) -> None:
    for name, array in arrays.items():
        with atomic_path(entry / f"{name}.npy") as scratch, scratch.open("wb") as file:
            np.save(file, array)
    write_text(entry / _MANIFEST, json.dumps({name: _checksum(a) for name, a in arrays.items()}))


def _open(entry: Path, name: str) -> Town | None:
    """None if the entry is absent or damaged. Kernels trust these arrays, so all are verified."""

    def load(column: str) -> Any:
        array = np.asarray(np.load(entry / f"{column}.npy", mmap_mode="r"))
        if _checksum(array) != checksums[column]:
            raise ValueError(f"{column} is damaged")
        return array if array.ndim else array.item()

    try:
        checksums = json.loads((entry / _MANIFEST).read_bytes())
        tables = {
            table: kind(*(load(f"{table}.{column}") for column in kind._fields))
            for table, kind in _TABLES.items()
        }
        latitude, longitude = load("geo_origin_deg").tolist()
        return Town(name, (latitude, longitude), crosswalks=load("crosswalks"), **tables)
    except (OSError, ValueError, KeyError, TypeError, EOFError, SyntaxError, TokenError):
        return None
