"""Telling nuPlan's older map archive, which lacks a layer, before any scene is prepared."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path

from ipad_sim.core.errors import InputError

_LATER_LAYER = "gen_lane_connectors_scaled_width_polygons"


def check_map_version(path: Path) -> None:
    """Refuse a GeoPackage from the older archive. A damaged one is left to its reader."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as file:
            layers = {name for (name,) in file.execute("SELECT table_name FROM gpkg_contents")}
    except sqlite3.Error:
        return
    if _LATER_LAYER not in layers:
        raise InputError(
            f"{path} lacks the layer {_LATER_LAYER}, as the maps of nuPlan's older archive do. "
            "Download nuplan-maps-v1.1.zip. Its folder is still called nuplan-maps-v1.0."
        )
