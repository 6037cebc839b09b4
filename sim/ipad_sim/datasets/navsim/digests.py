"""Content hashes of large files, worked out once for as long as a file is left alone."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

from ipad_sim.files import cache_folder, file_hash, write_text


def key_of(*parts: object) -> str:
    """A file name that stands for these values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def content_digest(path: Path) -> str:
    """The file's SHA-256. It is read again only after its size or one of its times has changed."""
    stat = path.stat()
    signature = key_of(str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    memo = cache_folder("navsim-digests") / signature
    if memo.is_file() and re.fullmatch(rb"[0-9a-f]{64}", known := memo.read_bytes()):
        return known.decode()
    digest = file_hash(path)
    write_text(memo, digest)
    return digest
