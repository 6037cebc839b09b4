"""The files that a planner really reads, as Python's audit events report them.

Files are given as digests by name. A name is an absolute path, or `package NAME` for an installed
library. The digest is None for a file that the planner writes itself, such as a log or a cache.
"""

import functools
import hashlib
import os
import stat
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from ipad_eval.runner.shipping import shipped_folder
from ipad_sim.io.files import cache_folder, file_hash

Digests = dict[str, str | None]

PACKAGE = "package "
OUR_PACKAGES = ("ipad_sim", "ipad_agent", "ipad_eval", "ipad_scenarios")
UNSTABLE = "changed while it was read"
WEIGHTS = {".bin", ".ckpt", ".engine", ".h5", ".onnx", ".pb", ".pt", ".pt2", ".pth"}
WEIGHTS |= {".safetensors", ".tflite"}
"""Compiled libraries open these unseen, so they count as read where they are named."""

_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_SYSTEM_FOLDERS = ("/dev", "/etc", "/proc", "/run", "/sys", "/usr/lib", "/usr/share")
_FILE_CLOCK_LAG_NS = 10_000_000


def library_of(path: Path) -> str | None:
    """The installed top-level package or module that a file belongs to."""
    for folder, name in zip(path.parts, path.parts[1:], strict=False):
        if folder in _LIBRARY_FOLDERS:
            return name.partition(".")[0]
    return None


def is_standard(path: Path) -> bool:
    """Whether a file is Python's own, ours or the system's, and so no part of any planner."""
    if library := library_of(path):
        return library in OUR_PACKAGES
    return any(map(path.is_relative_to, _standard_folders()))


@functools.cache
def _standard_folders() -> list[Path]:
    ours = [Path(place) for name in OUR_PACKAGES for place in __import__(name).__path__]
    python = [sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib")]
    return [*ours, *map(Path, [*python, *_SYSTEM_FOLDERS])]


def digest_now(name: str) -> str | None:
    """The digest that a file or package has at present; None if it is gone."""
    if not name.startswith(PACKAGE):
        with suppress(OSError):
            return file_hash(Path(name))
        return None
    # The installer has listed the hash of each of the package's files.
    starts = tuple(f"{name.removeprefix(PACKAGE)}{end}".encode() for end in "/.")
    lines = [
        line
        for record in _installation_records()
        if any(start in record for start in starts)
        for line in record.splitlines()
        if line.startswith(starts) and b",sha256=" in line
    ]
    return hashlib.sha256(b"".join(sorted(lines))).hexdigest() if lines else None


@functools.cache
def _installation_records() -> list[bytes]:
    folders = {folder for folder in map(Path, sys.path) if folder.name in _LIBRARY_FOLDERS}
    return [file.read_bytes() for each in folders for file in each.glob("*.dist-info/RECORD")]


class FileTracker:
    """Notes what is opened within `watching` blocks, by any thread.

    Args:
        on_import: Called for each module that is imported within a block.
    """

    def __init__(self, on_import: Callable[[], None]) -> None:
        self._on_import = on_import
        self._opened: dict[str, tuple[int, ...]] = {}
        self._hashed: dict[str, tuple[int, ...]] = {}
        self._written: set[str] = set()
        self._own: set[str] = set()
        self._made_after_ns: int | None = None

    @contextmanager
    def watching(self, *, loading: bool) -> Iterator[None]:
        """Except while `loading`, a file that appears within the block is the planner's product."""
        _install_hook()
        self._made_after_ns = None if loading else time.time_ns() - _FILE_CLOCK_LAG_NS
        _watchers.append(self)
        try:
            yield
        finally:
            _watchers.remove(self)

    def news(self) -> Digests:
        """Hash what was first read since the last call, or was read again after a change."""
        opened, written, self._opened, self._written = self._opened, self._written, {}, set()
        self._own |= written
        found: Digests = dict.fromkeys(filter(os.path.exists, written))
        for name, stamp in opened.items():
            self._hashed[name] = stamp
            path = Path(name)
            if (name in self._own and path.suffix != ".py") or _is_incidental(path):
                continue
            if library := library_of(path):
                if PACKAGE + library not in self._hashed:
                    self._hashed[PACKAGE + library] = ()
                    found[PACKAGE + library] = digest_now(PACKAGE + library)
            elif digest := digest_now(name):
                found[name] = digest if _stamp(name) == stamp else UNSTABLE
        return found

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "import":
            self._on_import()
        target = arguments[_PATH_ARGUMENTS[event]]
        if not isinstance(target, (str, bytes, os.PathLike)):
            return
        name = os.path.abspath(os.fsdecode(target))  # noqa: PTH100 - a link may be pointed elsewhere
        if f"{os.sep}__pycache__{os.sep}" in name:
            with suppress(ValueError):  # Not a module's bytecode.
                self._note_reading(source_from_cache(name))
        elif event == "os.rename" or (event == "open" and _changes_the_file(arguments[2])):
            if name not in self._own:
                self._written.add(name)
        else:
            self._note_reading(name)

    def _note_reading(self, name: str) -> None:
        stamp = _stamp(name)
        if not stamp or self._hashed.get(name) == stamp:
            return
        if self._made_after_ns is None or stamp[0] < self._made_after_ns or name.endswith(".py"):
            self._opened.setdefault(name, stamp)


def first_difference(known: Mapping[str, str | None], found: Digests) -> str | None:
    """The name of a file that `found` shows to have changed."""
    for name, digest in found.items():
        earlier = known.get(name, digest)
        if digest and earlier and (digest != earlier or digest == UNSTABLE):
            return name
    return None


def _changes_the_file(flags: int) -> bool:
    """Opening with `r+` is left to count as reading, since NumPy maps files that way."""
    return bool(flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND))


def _is_incidental(path: Path) -> bool:
    about_a_package = any(part.endswith((".dist-info", ".egg-info")) for part in path.parts)
    cached = path.is_relative_to(cache_folder("")) and not path.is_relative_to(shipped_folder())
    return is_standard(path) or about_a_package or cached


def _stamp(name: str) -> tuple[int, ...]:
    """What changes with an ordinary file, its time first. Empty for anything else."""
    with suppress(OSError, ValueError):
        about = os.stat(name)  # noqa: PTH116
        if stat.S_ISREG(about.st_mode):
            return about.st_mtime_ns, about.st_size, about.st_ino
    return ()


_PATH_ARGUMENTS = {"open": 0, "import": 1, "os.rename": 1, "ctypes.dlopen": 0}
_watchers: list[FileTracker] = []


@functools.cache
def _install_hook() -> None:
    """Once, because an audit hook cannot be removed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _watchers and event in _PATH_ARGUMENTS:
            for watcher in _watchers[-1:]:
                watcher.hear(event, arguments)

    sys.addaudithook(hook)
