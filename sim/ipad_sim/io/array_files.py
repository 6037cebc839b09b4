"""JSON with arrays in it: the form of prepared scenes, compiled towns and cached indexes.

A file is a signature, the version of its content, a CRC-32 of all that follows, the length of a
JSON header, that header, and then the raw little-endian arrays that it lists, each padded to 8
bytes. Arrays are read without a copy, so processes that map one file share them.
"""

from __future__ import annotations

import json
import math
import mmap
import struct
import zlib
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from ipad_sim.core.errors import InputError
from ipad_sim.io.files import check_format_version

SIGNATURE = b"IPADARRS"
_PREFIX = struct.Struct("<8sIIQ")


def pack(value: object, *, signature: bytes = SIGNATURE, version: int = 1) -> bytes:
    """A file's content, from JSON's types, arrays and dataclasses."""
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

    header = json.dumps(value, default=describe).encode()
    header += b" " * (-len(header) % 8)
    body = header + arrays
    return _PREFIX.pack(signature, version, zlib.crc32(body), len(header)) + body


def unpack(
    content: bytearray | mmap.mmap, source: object, *, parts: Iterable[type] = (), newest: int = 1
) -> Any:
    """What `pack` was given. Its arrays are views of `content`.

    Args:
        source: The file, for messages.
        parts: The dataclasses that may appear.

    Raises:
        InputError: If it is damaged, or its version is above `newest`.
    """
    classes = {part.__name__: part for part in parts}

    def build(entry: dict[str, Any]) -> Any:
        if "dtype" in entry:
            shape, offset = entry["shape"], header_size + entry["offset"]
            return np.frombuffer(body, entry["dtype"], math.prod(shape), offset).reshape(shape)
        if "part" not in entry:
            return entry
        part = classes[entry.pop("part")]
        return part(**{k: tuple(v) if isinstance(v, list) else v for k, v in entry.items()})

    if len(content) < _PREFIX.size:
        raise InputError(f"{source} is incomplete. Prepare it again.")
    _, version, checksum, header_size = _PREFIX.unpack_from(content)
    check_format_version(source, version, newest=newest)
    body = memoryview(content)[_PREFIX.size :]
    try:
        if zlib.crc32(body) != checksum:
            raise ValueError("its checksum is wrong")
        return json.loads(bytes(body[:header_size]), object_hook=build)
    except (LookupError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} is damaged or incomplete ({error}). Prepare it again."
        ) from None
