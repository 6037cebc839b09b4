"""What is worked out once from a data set's large files, and kept under `IPAD_CACHE`."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from ipad_sim.core.errors import InputError
from ipad_sim.io.array_files import pack, unpack
from ipad_sim.io.files import cache_folder, file_hash, write_bytes, write_text

_Arrays = TypeVar("_Arrays", bound=NamedTuple)


def key_of(*parts: object) -> str:
    """A file name that stands for these values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def file_signature(path: Path) -> str:
    """Changes with a file's place, its size or one of its times."""
    with _reading(path):
        stat = path.stat()
    return key_of(
        str(path.absolute()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    )


def content_digest(path: Path) -> str:
    """The file's SHA-256. It is read again only after its signature has changed."""
    memo = cache_folder("digests") / file_signature(path)
    if memo.is_file() and re.fullmatch(rb"[0-9a-f]{64}", known := memo.read_bytes()):
        return known.decode()
    with _reading(path):
        digest = file_hash(path)
    write_text(memo, digest)
    return digest


def cached_arrays(path: Path, kind: type[_Arrays], build: Callable[[], _Arrays]) -> _Arrays:
    """The arrays that are kept at `path`. If they are missing or damaged, they are built."""
    with suppress(OSError, InputError):
        return kind._make(unpack(bytearray(path.read_bytes()), path))
    arrays = build()
    write_bytes(path, pack(arrays))
    return arrays


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
