"""Send a job's input files to nodes that do not share the driver's disk."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from ipad_sim.core.errors import InputError
from ipad_sim.io.files import cache_folder, write_bytes

MAX_SHIPPED_BYTES = 2 << 30


def shipped_folder() -> Path:
    """Where this node keeps its copies."""
    return cache_folder("shipped")


def _files_under(path: Path) -> list[Path]:
    """The file itself, or a folder's files in a fixed order, less hidden ones and bytecode."""
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file()
        and not any(part.startswith((".", "__pycache__")) for part in file.relative_to(path).parts)
    )


@dataclass(frozen=True)
class ShippedInput:
    """A file or folder of the driver's, with content by path relative to its parent."""

    origin: Path
    contents: dict[str, bytes]

    @classmethod
    def pack(cls, path: Path) -> "ShippedInput":
        files = _files_under(path)
        if sum(file.stat().st_size for file in files) > MAX_SHIPPED_BYTES:
            raise InputError(
                f"{path}: is over the limit of {MAX_SHIPPED_BYTES >> 30} GB for sending to a "
                "cluster. Keep data out of the planner's package."
            )
        return cls(
            path, {file.relative_to(path.parent).as_posix(): file.read_bytes() for file in files}
        )

    def unpack(self) -> Path:
        """The path of a copy in this node's cache, under the original's name."""
        digest = hashlib.sha256()
        for name, content in self.contents.items():
            digest.update(f"{name}\0{len(content)}\0".encode())
            digest.update(content)
        folder = shipped_folder() / digest.hexdigest()
        for name, content in self.contents.items():
            copy = folder / name
            if not copy.is_file() or copy.read_bytes() != content:
                write_bytes(copy, content)
        return folder / self.origin.name
