"""One run to an output folder."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ipad_sim.core.errors import InputError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder and hold it, or refuse at once if another process does."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"{folder}: another run is using this folder. Wait for it, or choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()
