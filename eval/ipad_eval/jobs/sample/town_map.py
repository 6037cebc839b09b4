"""A town as a nuPlan map, with the layers that `ipad score` reads.

nuPlan's lanes and lane connectors alternate, so every lane of the town must end at a junction.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import pyogrio.raw
import shapely

from ipad_sim.datasets.navsim.maps import VERSION_FILE
from ipad_sim.maps import LaneKind, Town
from ipad_sim.maps.tables import ACROSS_X, HEADING

_VERSION = "1.0.0"
_PROJECTION = "epsg:32632"
"""Any in metres would do: the town's coordinates are stored as they are."""
_BASELINE_STEP_M = 0.5
_SEAM_M = 0.02
"""Areas grow by this much, so that no crack between two lanes counts as off the road."""


class TownMap:
    """The driving lanes of a town, under the ids that its map gives them."""

    def __init__(self, town: Town) -> None:
        self._town = town
        lanes = town.lanes
        driving = np.flatnonzero(lanes.kinds == LaneKind.DRIVING).tolist()
        self._on_roads = [lane for lane in driving if lanes.junction_ids[lane] < 0]
        self._connectors = [lane for lane in driving if lanes.junction_ids[lane] >= 0]
        # A roadblock is the lanes of one road that run one way.
        self._roadblocks = _grouped(
            {lane: (lanes.road_ids[lane], lanes.lane_ids[lane] > 0) for lane in self._on_roads}
        )
        self._block_ids = _first_ids(self._roadblocks)
        self._links = _grouped({lane: self._blocks_joined_by(lane) for lane in self._connectors})
        self._block_ids |= _first_ids(self._links)

    def roadblock_ids(self, lanes: Sequence[int]) -> list[str]:
        """Of the blocks that these lanes pass through, in order."""
        return list(dict.fromkeys(str(self._block_ids[lane]) for lane in lanes))

    def connectors_after(self, lane: int) -> list[int]:
        return [_id_of(connector) for connector in self._town.successors(lane)]

    def write(self, maps_root: Path, location: str) -> None:
        path = maps_root / location / _VERSION / "map.gpkg"
        path.parent.mkdir(parents=True)
        (maps_root / VERSION_FILE).write_text(json.dumps({location: {"version": _VERSION}}))
        settings = np.array([["projectedCoordSystem"], [_PROJECTION]], dtype=object)
        pyogrio.raw.write(path, None, list(settings), ["key", "value"], layer="meta")
        self._write_areas(path)
        self._write_lanes(path)

    def _write_areas(self, path: Path) -> None:
        lanes = self._town.lanes
        _write_layer(
            path,
            "lane_groups_polygons",
            [self._area(block) for block in self._roadblocks],
            fid=[self._block_ids[block[0]] for block in self._roadblocks],
        )
        starts, ends = zip(*(self._blocks_joined_by(link[0]) for link in self._links), strict=True)
        _write_layer(
            path,
            "lane_group_connectors",
            [self._area(link) for link in self._links],
            fid=[self._block_ids[link[0]] for link in self._links],
            from_lane_group_fid=starts,
            to_lane_group_fid=ends,
        )
        junctions = _grouped({lane: lanes.junction_ids[lane] for lane in self._connectors})
        _write_layer(path, "intersections", [self._area(each).convex_hull for each in junctions])
        parking = np.flatnonzero(lanes.kinds == LaneKind.PARKING).tolist()
        _write_layer(path, "carpark_areas", [self._area([lane]) for lane in parking])

    def _write_lanes(self, path: Path) -> None:
        town, on_roads, connectors = self._town, self._on_roads, self._connectors
        _write_layer(
            path,
            "lanes_polygons",
            [self._outline(lane) for lane in on_roads],
            fid=[_id_of(lane) for lane in on_roads],
            lane_group_fid=[self._block_ids[lane] for lane in on_roads],
            speed_limit_mps=town.lanes.speed_limits_mps[on_roads].tolist(),
        )
        _write_layer(
            path,
            "lane_connectors",
            [self._baseline(lane) for lane in connectors],
            fid=[_id_of(lane) for lane in connectors],
            lane_group_connector_fid=[self._block_ids[lane] for lane in connectors],
            speed_limit_mps=town.lanes.speed_limits_mps[connectors].tolist(),
            exit_lane_fid=[_id_of(*town.predecessors(lane)) for lane in connectors],
            entry_lane_fid=[_id_of(*town.successors(lane)) for lane in connectors],
        )
        _write_layer(
            path,
            "gen_lane_connectors_scaled_width_polygons",
            [self._outline(lane) for lane in connectors],
            lane_connector_fid=[_id_of(lane) for lane in connectors],
        )
        _write_layer(
            path,
            "baseline_paths",
            [self._baseline(lane) for lane in on_roads + connectors],
            lane_fid=[*map(_id_of, on_roads), *[np.nan] * len(connectors)],
            lane_connector_fid=[*[np.nan] * len(on_roads), *map(_id_of, connectors)],
        )

    def _blocks_joined_by(self, connector: int) -> tuple[int, int]:
        [before], [after] = self._town.predecessors(connector), self._town.successors(connector)
        return self._block_ids[before], self._block_ids[after]

    def _baseline(self, lane: int) -> shapely.LineString:
        centre = self._town.centre_line(lane)[:, :HEADING]
        return shapely.LineString(centre).segmentize(_BASELINE_STEP_M)

    def _outline(self, lane: int) -> shapely.Polygon:
        rows = self._town.centre_line(lane)
        centre, across = rows[:, :HEADING], rows[:, ACROSS_X:]
        return shapely.Polygon(np.concatenate([centre - across, (centre + across)[::-1]]))

    def _area(self, lanes: Sequence[int]) -> shapely.Polygon:
        """The ground that some lanes cover or enclose."""
        grown = [self._outline(lane).buffer(_SEAM_M, join_style="mitre") for lane in lanes]
        return shapely.Polygon(shapely.union_all(grown).exterior)


def _id_of(lane: int) -> int:
    """A GeoPackage counts from 1."""
    return lane + 1


def _grouped(keys: dict[int, Hashable]) -> list[list[int]]:
    """The lanes that have each key."""
    groups = defaultdict(list)
    for lane, key in keys.items():
        groups[key].append(lane)
    return list(groups.values())


def _first_ids(groups: list[list[int]]) -> dict[int, int]:
    """By lane, the id of its group, which is that of the group's first lane."""
    return {lane: _id_of(group[0]) for group in groups for lane in group}


def _write_layer(
    path: Path, name: str, shapes: Sequence[shapely.Geometry], **columns: Sequence[float]
) -> None:
    fields = [np.array(values) for values in columns.values()]
    options = {"layer": name, "geometry_type": "Unknown", "crs": _PROJECTION}
    pyogrio.raw.write(path, shapely.to_wkb(shapes), fields, list(columns), **options)
