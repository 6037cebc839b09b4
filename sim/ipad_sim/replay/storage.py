"""Prepared scenes on disk: one relocatable file that loads in well under a millisecond.

The file is a signature, the format's version, a CRC-32 of all that follows, the length of a JSON
header, that header, and then the raw little-endian arrays that it lists, each padded to 8 bytes.
"""

from __future__ import annotations

import json
import math
import os
import struct
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ipad_sim.core.errors import InputError
from ipad_sim.core.scene import Polygons, RoadMap, Scene, StopAreas, Tracks, Traffic
from ipad_sim.core.vehicle import Vehicle
from ipad_sim.io.files import check_format_version, write_bytes

FORMAT_VERSION = 2
"""Version 1 has no `Scene.traffic`."""
MAX_BYTES = 256 << 20
_SIGNATURE = b"IPADSCEN"
_PREFIX = struct.Struct("<8sIIQ")
_PARTS = {
    part.__name__: part for part in (Polygons, RoadMap, Scene, StopAreas, Tracks, Traffic, Vehicle)
}
_DTYPES = {name: np.dtype(name) for name in ("<f8", "<i8", "|u1", "|b1")}


def save_scene(scene: Scene, path: str | os.PathLike[str]) -> None:
    """Write a scene atomically, for `load_scene`."""
    arrays = bytearray()

    def describe(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            stored = value.astype(value.dtype.newbyteorder("<"))
            entry = {"dtype": stored.dtype.str, "shape": value.shape, "offset": len(arrays)}
            arrays.extend(stored.tobytes() + bytes(-value.nbytes % 8))
            return entry
        if is_dataclass(value):
            content = {each.name: getattr(value, each.name) for each in fields(value) if each.init}
            return {"part": type(value).__name__, **content}
        return value.item()  # A NumPy scalar.

    header = json.dumps(scene, default=describe).encode()
    header += b" " * (-len(header) % 8)
    body = header + arrays
    prefix = _PREFIX.pack(_SIGNATURE, FORMAT_VERSION, zlib.crc32(body), len(header))
    write_bytes(Path(path), prefix + body)


def load_scene(path: str | os.PathLike[str]) -> Scene:
    """Read what `save_scene` wrote.

    Raises:
        InputError: If the file is missing, damaged or of another version of the format.
    """
    try:
        with Path(path).open("rb") as file:
            if (size := os.fstat(file.fileno()).st_size) > MAX_BYTES:
                raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a scene.")
            content = bytearray(size)
            file.readinto(content)
    except OSError as error:
        raise InputError(f"Cannot read the prepared scene {path}: {error.strerror}.") from error
    if len(content) < _PREFIX.size or not content.startswith(_SIGNATURE):
        raise InputError(
            f"{path} is not a prepared scene. For NAVSIM's own files, use load_metric_cache."
        )
    _, version, checksum, header_size = _PREFIX.unpack_from(content)
    check_format_version(path, version, newest=FORMAT_VERSION)
    body = memoryview(content)[_PREFIX.size :]

    def build(entry: dict[str, Any]) -> Any:
        if "part" not in entry:
            dtype, shape = _DTYPES[entry["dtype"]], entry["shape"]
            offset = header_size + entry["offset"]
            return np.frombuffer(body, dtype, math.prod(shape), offset).reshape(shape)
        part: Any = _PARTS[entry.pop("part")]
        return part(**{k: tuple(v) if isinstance(v, list) else v for k, v in entry.items()})

    try:
        if zlib.crc32(body) != checksum:
            raise ValueError("its checksum is wrong")
        scene = json.loads(bytes(body[:header_size]), object_hook=build)
        if not isinstance(scene, Scene):
            raise TypeError("it holds no scene")
    except (LookupError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged or incomplete ({error}). Prepare it again.") from error
    return scene
