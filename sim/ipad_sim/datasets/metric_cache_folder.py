"""A folder of official metric caches: which it holds, and which its own list says it should."""

from __future__ import annotations

import csv
import os
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from ipad_sim.core.errors import InputError

FILE_NAME = "metric_cache.pkl"


@dataclass(frozen=True)
class CacheFolder:
    """What a run of NAVSIM's metric caching left.

    Attributes:
        paths: The cache files by token, wherever the folder has been moved to.
        listed: The tokens in `metadata/*.csv`, which NAVSIM writes last; None without that list.
    """

    root: Path
    paths: dict[str, Path]
    listed: frozenset[str] | None

    @classmethod
    def read(cls, root: Path) -> CacheFolder:
        paths: dict[str, Path] = {}
        for path in sorted(root.glob(f"*/*/*/{FILE_NAME}")):
            if (other := paths.setdefault(path.parent.name, path)) != path:
                raise InputError(f"{other} and {path} are for the same scene. Remove one.")
        if not paths:
            raise InputError(
                f"{root} holds no metric caches. Name the folder that contains "
                f"<log>/unknown/<token>/{FILE_NAME}."
            )
        lists = sorted(root.glob("metadata/[!.]*.csv"))
        listed = frozenset(token for path in lists for token in _listed_tokens(path))
        return cls(root, paths, listed if lists else None)

    @property
    def missing(self) -> list[str]:
        return sorted((self.listed or frozenset()) - self.paths.keys())

    @property
    def shortfall(self) -> str:
        return (
            f"{self.root} lacks {len(self.missing):,} of the {len(self.listed or ()):,} caches "
            "that its metadata folder lists. Copy or build them again."
        )


def find_metric_caches(root: str | os.PathLike[str]) -> dict[str, Path]:
    """The cache files under a folder, by token.

    Raises:
        InputError: If there are none, or fewer than the folder's own list names.
    """
    folder = CacheFolder.read(Path(root))
    if folder.missing:
        raise InputError(f"{folder.shortfall} If a part is meant, delete the metadata folder.")
    return folder.paths


def _listed_tokens(path: Path) -> list[str]:
    """The list holds paths as first written, on any system, so only their tokens are of use."""
    try:
        with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            listed = [PureWindowsPath(cell.strip()) for row in csv.reader(file) for cell in row]
    except (OSError, csv.Error) as error:
        raise InputError(f"Cannot read the list of caches {path}: {error}.") from None
    return [each.parent.name for each in listed if each.name == FILE_NAME]
