"""Atomic writes, format versions, content hashes and the cache folder."""

from __future__ import annotations

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ipad_sim.core.errors import InputError


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds, and vanishes otherwise."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is a folder, pipe or device. Name an ordinary file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}.part")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        if error.errno and error.filename is None:  # As when the disk is full.
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """A whole file, unless it is over a limit."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size or max_bytes  # A pipe states none.
            content = b"" if size > max_bytes else file.read(size + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    if max(size, len(content)) > max_bytes:
        raise InputError(f"{path}: is too large: it is over the limit of {max_bytes >> 20:,} MiB.")
    return content


def write_bytes(path: Path, content: bytes) -> None:
    """Write a whole file, so that readers see either the old content or the new."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write a whole UTF-8 file atomically."""
    write_bytes(path, text.encode())


def check_format_version(source: object, stored: object, *, newest: int = 1) -> None:
    """Refuse a file's `format_version`, a number or its text, unless it is from 1 to `newest`."""
    if str(stored) not in map(str, range(1, newest + 1)):
        raise InputError(
            f"{source}: has format version {str(stored)[:20]}, and this version reads up to "
            f"{newest}. Upgrade ipad-drive."
        )


def file_hash(path: Path) -> str:
    """The SHA-256 of a file's content, in hexadecimal."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def cache_folder(kind: str) -> Path:
    """Where rebuildable files of one kind live: under `IPAD_CACHE`, or the user's cache folder."""
    from platformdirs import user_cache_dir

    folder = Path(os.environ.get("IPAD_CACHE") or user_cache_dir("ipad-drive")) / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder
