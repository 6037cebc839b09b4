"""Prepared scenes on disk: one relocatable file that loads in well under a millisecond."""

from __future__ import annotations

import os
from pathlib import Path

from ipad_sim.core.errors import InputError
from ipad_sim.core.scene import Polygons, RoadMap, Scene, StopAreas, Tracks, Traffic
from ipad_sim.core.vehicle import Vehicle
from ipad_sim.io.array_files import pack, unpack
from ipad_sim.io.files import read_bytes, write_bytes

FORMAT_VERSION = 2
"""Version 1 has no `Scene.traffic` and no `Tracks.kinds`."""
MAX_BYTES = 256 << 20
_SIGNATURE = b"IPADSCEN"
_PARTS = (Polygons, RoadMap, Scene, StopAreas, Tracks, Traffic, Vehicle)


def save_scene(scene: Scene, path: str | os.PathLike[str]) -> None:
    """Write a scene atomically, for `load_scene`."""
    write_bytes(Path(path), pack(scene, signature=_SIGNATURE, version=FORMAT_VERSION))


def load_scene(path: str | os.PathLike[str]) -> Scene:
    """Read what `save_scene` wrote.

    Raises:
        InputError: If the file is missing, damaged or of another version of the format.
    """
    content = bytearray(read_bytes(Path(path), MAX_BYTES))
    if not content.startswith(_SIGNATURE):
        raise InputError(
            f"{path} is not a prepared scene. For NAVSIM's own files, use load_metric_cache."
        )
    scene = unpack(content, path, parts=_PARTS, newest=FORMAT_VERSION)
    if not isinstance(scene, Scene):
        raise InputError(f"{path} is damaged: it holds no scene. Prepare it again.")
    return scene
