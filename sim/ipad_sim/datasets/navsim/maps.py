"""nuPlan's GeoPackage maps. Only eight vector layers are read, never the rasters."""

from __future__ import annotations

import math
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ipad_sim.core.errors import InputError
from ipad_sim.io.json_files import read_json
from ipad_sim.replay.lane_map import Block, Lane, LaneMap

VERSION_FILE = "nuplan-maps-v1.0.json"
_LOCATION_ALIASES = {"las_vegas": "us-nv-las-vegas-strip"}
_CITIES = 4


def map_path(maps_root: Path, location: str) -> Path:
    """The GeoPackage of a log's `map_location`."""
    if not location:
        raise InputError("These logs name no map, so they can be submitted but not scored.")
    location = _LOCATION_ALIASES.get(location, location)
    listing = maps_root / VERSION_FILE
    if not listing.is_file():
        raise InputError(
            f"{listing} is missing. Set NUPLAN_MAPS_ROOT to the folder of nuPlan's maps."
        )
    maps: Any = read_json(listing)
    try:
        version = maps[location]["version"]
    except (LookupError, TypeError) as error:
        raise InputError(f"{listing} gives no version for the map {location}: {error!r}") from None
    path = maps_root / location / str(version) / "map.gpkg"
    if not path.is_file():
        raise InputError(f"The map {path} is missing. Download nuPlan's maps again.")
    return path


@lru_cache(maxsize=_CITIES)
def read_map(path: Path, digest: str) -> LaneMap:
    """The map in its city's projected frame; kept in memory for as long as `digest` is the same."""
    import pyogrio.errors  # GDAL and PROJ are loaded only for a map.
    import pyproj

    try:
        with warnings.catch_warnings():
            # GDAL's remarks on a file's form, which nuPlan's own reader hides too.
            warnings.simplefilter("ignore", RuntimeWarning)
            return _build(_GeoPackage(path))
    except (
        pyogrio.errors.DataSourceError,
        pyogrio.errors.DataLayerError,
        pyproj.exceptions.ProjError,
        shapely.errors.ShapelyError,
        KeyError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(
            f"{path} is not a whole nuPlan map ({error}). Download it again."
        ) from None


class _GeoPackage:
    def __init__(self, path: Path) -> None:
        import pyogrio.raw

        self._path = path
        meta, _, _, fields = pyogrio.raw.read(path, layer="meta", read_geometry=False)
        table = dict(zip(meta["fields"], fields))
        self._projection = dict(zip(table["key"], table["value"]))["projectedCoordSystem"]

    def rows(self, layer: str, *columns: str) -> list[tuple[Any, ...]]:
        """(feature id, projected geometry, *columns) for each feature. Empty numbers are NaN."""
        import pyogrio.raw
        import pyproj

        meta, ids, wkb, fields = pyogrio.raw.read(
            self._path, layer=layer, columns=list(columns), return_fids=True, force_2d=True
        )
        project = pyproj.Transformer.from_crs(meta["crs"], self._projection, always_xy=True)
        shapes = shapely.transform(
            shapely.from_wkb(wkb), lambda points: np.column_stack(project.transform(*points.T))
        )
        table = dict(zip(meta["fields"], fields))
        numbers = [table[column].astype(float).tolist() for column in columns]
        return list(zip(ids.tolist(), shapes, *numbers))


def _build(file: _GeoPackage) -> LaneMap:
    blocks = _read_blocks(file)
    paths = file.rows("baseline_paths", "lane_fid", "lane_connector_fid")
    baselines = {owner: line for _, line, *owners in paths for owner in owners}
    lanes: dict[int, Lane] = {}

    def add_lane(lane_id: int, block_id: int, polygon: shapely.Polygon, limit_mps: float) -> None:
        limit = None if math.isnan(limit_mps) else limit_mps
        lanes[lane_id] = Lane(lane_id, block_id, polygon, baselines.get(lane_id), limit)
        if block_id in blocks:
            blocks[block_id].lanes.append(lanes[lane_id])

    for lane_id, polygon, block_id, limit in file.rows(
        "lanes_polygons", "lane_group_fid", "speed_limit_mps"
    ):
        add_lane(lane_id, block_id, polygon, limit)
    plain_lanes = list(lanes.values())
    outlines = {
        lane_id: polygon
        for _, polygon, lane_id in file.rows(
            "gen_lane_connectors_scaled_width_polygons", "lane_connector_fid"
        )
    }
    for lane_id, _, block_id, limit, before, after in file.rows(
        "lane_connectors",
        "lane_group_connector_fid",
        "speed_limit_mps",
        "exit_lane_fid",
        "entry_lane_fid",
    ):
        # A city is not refused for one loose end: the official code fails only on reaching it.
        if lane_id in outlines:
            add_lane(lane_id, block_id, outlines[lane_id], limit)
            if before in lanes:
                lanes[before].successors.append(lanes[lane_id])
            if after in lanes:
                lanes[lane_id].successors.append(lanes[after])
    return LaneMap(
        blocks.values(),
        lanes=plain_lanes,
        connectors=(lanes[lane_id] for lane_id in outlines if lane_id in lanes),
        intersections=(polygon for _, polygon in file.rows("intersections")),
        car_parks=(polygon for _, polygon in file.rows("carpark_areas")),
    )


def _read_blocks(file: _GeoPackage) -> dict[int, Block]:
    blocks = {
        block_id: Block(block_id, polygon, is_connector=False)
        for block_id, polygon in file.rows("lane_groups_polygons")
    }
    for block_id, polygon, before, after in file.rows(
        "lane_group_connectors", "from_lane_group_fid", "to_lane_group_fid"
    ):
        blocks[block_id] = Block(block_id, polygon, is_connector=True)
        for first, second in ((before, block_id), (block_id, after)):
            if first in blocks and second in blocks:
                blocks[first].successors.append(blocks[second])
                blocks[second].predecessors.append(blocks[first])
    return blocks
