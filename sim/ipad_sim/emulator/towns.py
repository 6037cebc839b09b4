"""A town as clients get it: its OpenDRIVE text, spawn points, lights and signs."""

from __future__ import annotations

import gzip
import math
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from ipad_sim.emulator import roadside
from ipad_sim.emulator.wire import Placement, Wire, write_transform
from ipad_sim.maps import LaneKind, Town, find_town, load_town
from ipad_sim.maps.tables import HEADING, WIDTH, X, Y, Z

MAPS_FOLDER = "Carla/Maps"
LAYERED_SUFFIX = "_Opt"
"""CARLA's towns with layers of scenery have the plain towns' roads."""

_SPAWN_SPACING_M = 30.0
_SPAWN_LIFT_M = 0.5
_MIN_SPAWN_WIDTH_M = 2.5


class ServedTown:
    """What is the same in every episode, worked out once."""

    def __init__(self, town: Town, source: Path) -> None:
        self.town = town
        with (gzip.open if source.suffix.lower() == ".gz" else open)(source, "rb") as file:
            self.opendrive = file.read().decode("utf-8-sig", errors="replace")
        self.lights = list(roadside.light_posts(town))
        self.stop_signs = list(roadside.stop_posts(town))
        self.speed_signs = list(roadside.speed_posts(town))

    @cached_property
    def spawn_points(self) -> Wire:
        """Spread evenly along the driving lanes, and clear of the junctions and stop lines."""
        lanes = self.town.lanes
        counts = np.round(lanes.lengths_m / _SPAWN_SPACING_M).astype(int)
        counts[(lanes.kinds != LaneKind.DRIVING) | (lanes.junction_ids >= 0)] = 0
        chosen = np.repeat(np.arange(len(counts)), counts)
        places = np.arange(len(chosen)) - (np.cumsum(counts) - counts)[chosen]
        distances_m = (places + 0.5) / counts[chosen] * lanes.lengths_m[chosen]
        points = self.town.points_at(chosen, distances_m)
        rises_m = self.town.points_at(chosen, distances_m + 1.0)[:, Z] - points[:, Z]
        return [
            write_transform(
                Placement(p[X], p[Y], p[Z] + _SPAWN_LIFT_M, p[HEADING], math.atan(rise_m))
            )
            for p, rise_m in zip(points.tolist(), rises_m.tolist())
            if p[WIDTH] >= _MIN_SPAWN_WIDTH_M
        ]


def served_town(name: str, folder: Path | None) -> ServedTown:
    """By any name that CARLA takes, such as `Town05`, `Town05_Opt` or `/Game/Carla/Maps/Town05`."""
    plain = name.rpartition("/")[2].removesuffix(LAYERED_SUFFIX)
    return _served(load_town(plain, folder), find_town(plain, folder))


_served = lru_cache(maxsize=3)(ServedTown)
