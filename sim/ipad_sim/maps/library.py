"""Finding towns by name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from ipad_scenarios import TOWNS
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import cache_folder
from ipad_sim.maps.cache import compiled_town
from ipad_sim.maps.town import Town

_TOWN_FILE = re.compile(r"([^.].*)\.xodr(\.gz)?", re.IGNORECASE)

# The small towns share a folder, and each large one has its own.
_CARLA_FOLDERS = (
    "CarlaUE4/Content/Carla/Maps/OpenDrive",
    "CarlaUE4/Content/Carla/Maps/*/OpenDrive",
)


def installed_folder() -> Path:
    """Where `ipad towns --install` puts CARLA's towns."""
    return cache_folder("opendrive")


def available_towns(folder: Path | None = None) -> dict[str, Path]:
    """OpenDRIVE files by town name.

    The first place to hold a name wins: `folder`, the bundled towns, the installed ones, and the
    CARLA installation that `CARLA_ROOT` names. Letter case does not tell towns apart.
    """
    if folder is not None and not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the .xodr files.")
    folders = [*([] if folder is None else [Path(folder)]), TOWNS, installed_folder()]
    if root := os.environ.get("CARLA_ROOT"):
        folders += [found for place in _CARLA_FOLDERS for found in sorted(Path(root).glob(place))]
    towns: dict[str, tuple[str, Path]] = {}
    for place in folders:
        for path in sorted(place.glob("*")):
            if (match := _TOWN_FILE.fullmatch(path.name)) and path.is_file():
                towns.setdefault(match[1].casefold(), (match[1], path))
    return dict(towns.values())


def find_town(name: str, folder: Path | None = None) -> Path:
    """A town's OpenDRIVE file, without compiling it."""
    towns = available_towns(folder)
    for known, path in towns.items():
        if known.casefold() == name.casefold():
            return path
    where = "" if folder is None else f" in {folder}"
    raise InputError(
        f"There is no {name}.xodr or {name}.xodr.gz{where}. Give its folder with --towns, set "
        f"CARLA_ROOT, or get CARLA's towns with `ipad towns --install`. "
        f"Towns found: {', '.join(towns)}."
    )


def town_files(names: Iterable[str], folder: Path | None = None) -> dict[str, Path]:
    """The absolute path of each town's OpenDRIVE file, by the name given."""
    return {name: find_town(name, folder).absolute() for name in dict.fromkeys(names)}


def load_town(name: str, folder: Path | None = None) -> Town:
    """A town, compiled on first use and named as its file spells it. Asking again costs little."""
    path = find_town(name, folder)
    status = path.stat()
    spelt = path.name[: path.name.lower().rindex(".xodr")]
    return _load(path.absolute(), spelt, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=16)
def _load(path: Path, name: str, *version: int) -> Town:
    return compiled_town(path, name)
