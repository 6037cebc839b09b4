"""A road network as nuPlan models it: lanes, grouped side by side into blocks."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray

from ipad_sim.core.arrays import Bools, Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, arc_lengths
from ipad_sim.core.scene import Area, Polygons, RoadMap

_REPEATED_M = 1e-8
_NO_GROUND = shapely.Polygon([(0, 0)] * 4)
"""Stands for a polygon that the map lacks, so that one flaw does not refuse a whole city."""


@dataclass(eq=False)
class Lane:
    """A lane, or a connector that leads from one lane to another."""

    id: int
    block_id: int
    polygon: shapely.Polygon
    baseline: shapely.LineString | None
    speed_limit_mps: float | None
    successors: list[Lane] = field(default_factory=list, repr=False)

    @cached_property
    def poses(self) -> Floats:
        """(N, 3), the baseline's vertices, each heading for the next."""
        points = shapely.get_coordinates(self.baseline)
        if len(points) < 2:
            raise InputError(f"Lane {self.id} has no baseline path in the map.")
        steps = np.diff(points, axis=0)
        headings = np.arctan2(steps[:, 1], steps[:, 0])
        return np.column_stack([points, np.append(headings, headings[-1])])

    @cached_property
    def path(self) -> Floats:
        """(N, 4) x, y, unwrapped heading and arc length of what reactive traffic drives along.

        Official quirk: dropping the baseline's repeated vertices drops its last vertex too.
        """
        arcs_m = arc_lengths(self.poses[:, :HEADING])
        path = np.column_stack([self.poses, arcs_m])[:-1][np.diff(arcs_m) > _REPEATED_M]
        path[:, HEADING] = np.unwrap(path[:, HEADING])
        return path

    @property
    def length_m(self) -> float:
        return float(shapely.length(self.baseline))


@dataclass(eq=False)
class Block:
    """A roadblock or a roadblock connector. Routes are lists of these."""

    id: int
    polygon: shapely.Polygon
    is_connector: bool
    lanes: list[Lane] = field(default_factory=list, repr=False)
    successors: list[Block] = field(default_factory=list, repr=False)
    predecessors: list[Block] = field(default_factory=list, repr=False)


class LaneMap:
    """One city. Queries answer in the map file's order, which breaks NAVSIM's ties."""

    def __init__(
        self,
        blocks: Iterable[Block],
        lanes: Iterable[Lane],
        connectors: Iterable[Lane],
        intersections: Iterable[shapely.Polygon],
        car_parks: Iterable[shapely.Polygon],
    ) -> None:
        self._blocks = list(blocks)
        self._block_by_id = {str(block.id): block for block in self._blocks}
        self._block_tree = shapely.STRtree([block.polygon for block in self._blocks])
        self._lanes, self._connectors = list(lanes), list(connectors)
        self._lane_tree = shapely.STRtree([lane.polygon for lane in self._lanes])
        self._connector_tree = shapely.STRtree([lane.polygon for lane in self._connectors])
        self._intersection_tree = shapely.STRtree(list(intersections))
        self._car_park_tree = shapely.STRtree(list(car_parks))

    def route(self, block_ids: Iterable[str]) -> list[Block]:
        """The blocks with these ids, without repeats."""
        try:
            return [self._block_by_id[block_id] for block_id in dict.fromkeys(block_ids)]
        except KeyError as error:
            raise InputError(
                f"The route's roadblock {error} is not in the map. "
                "Check that the maps are the ones that came with these logs."
            ) from None

    def blocks_near(self, point: Floats, reach_m: float) -> list[Block]:
        """The blocks that meet a square of half-width `reach_m` about the point (2,)."""
        return [self._blocks[index] for index in _meeting(self._block_tree, point, reach_m)]

    def nearest_blocks(self, point: Floats) -> list[Block]:
        """The roadblock, then the connector, that is nearest to the point (2,)."""
        distances = shapely.distance(self._block_tree.geometries, shapely.Point(point))
        nearest: dict[bool, Block] = {}
        for index in np.argsort(distances, kind="stable"):
            nearest.setdefault(self._blocks[index].is_connector, self._blocks[index])
        return [nearest[is_connector] for is_connector in sorted(nearest)]

    def lanes_under(self, points: Floats) -> tuple[list[list[Lane]], Bools]:
        """The lanes that hold each point (N, 2), and whether it is in a lane or an intersection.

        A point in no lane gets the connectors that hold it, but only within an intersection.
        """
        shapes = shapely.points(points)
        found: list[list[Lane]] = [[] for _ in shapes]
        for point, lane in _holding(self._lane_tree, shapes):
            found[point].append(self._lanes[lane])
        on_network = np.array([bool(lanes) for lanes in found], bool)
        crossing = np.zeros_like(on_network)
        crossing[self._intersection_tree.query(shapes, predicate="within")[0]] = True
        rest = np.flatnonzero(crossing & ~on_network)
        for point, lane in _holding(self._connector_tree, shapes[rest]):
            found[rest[point]].append(self._connectors[lane])
        return found, on_network | crossing

    def road_map(self, point: Floats, reach_m: float, route: Collection[Block]) -> RoadMap:
        """The ground that meets a square about the point (2,), with all lanes of its blocks."""
        ground, first_rows = self._ground
        on_route = set(route)
        rows: list[int] = []
        routed: list[int] = []
        for index in _meeting(self._block_tree, point, reach_m):
            block = self._blocks[index]
            rows += range(first_rows[index], first_rows[index + 1])
            if block in on_route:
                routed += range(len(rows) - len(block.lanes), len(rows))
        first = first_rows[-1]
        for tree in (self._intersection_tree, self._car_park_tree):
            rows += (first + index for index in _meeting(tree, point, reach_m))
            first += len(tree.geometries)
        chosen = np.array(rows, np.int64)
        areas = ground.areas[chosen]
        areas[routed] |= np.uint8(Area.ROUTE)
        return RoadMap(ground.polygons.take(chosen), areas)

    @cached_property
    def _ground(self) -> tuple[RoadMap, list[int]]:
        """The city's blocks, intersections and car parks, and each block's first row."""
        parts: list[tuple[shapely.Polygon, Area]] = []
        first_rows = [0]
        for block in self._blocks:
            if not block.is_connector:
                parts.append((block.polygon, Area.DRIVABLE))
            parts += [(lane.polygon, Area.LANE) for lane in block.lanes]
            first_rows.append(len(parts))
        crossing = Area.DRIVABLE | Area.INTERSECTION
        parts += [(polygon, crossing) for polygon in self._intersection_tree.geometries]
        parts += [(polygon, Area.DRIVABLE) for polygon in self._car_park_tree.geometries]
        shapes = np.array([polygon for polygon, _ in parts], dtype=object)
        shapes[shapely.get_num_coordinates(shapes) == 0] = _NO_GROUND
        polygons = Polygons.from_shapely(shapes)
        return RoadMap(polygons, np.array([area for _, area in parts], np.uint8)), first_rows

    def intersections_near(self, point: Floats, reach_m: float) -> list[shapely.Polygon]:
        tree = self._intersection_tree
        return list(tree.geometries[_meeting(tree, point, reach_m)])

    def car_parks_near(self, point: Floats, reach_m: float) -> list[shapely.Polygon]:
        tree = self._car_park_tree
        return list(tree.geometries[_meeting(tree, point, reach_m)])


def _meeting(tree: shapely.STRtree, point: Floats, reach_m: float) -> list[int]:
    square = shapely.box(*(point - reach_m), *(point + reach_m))
    return sorted(tree.query(square, predicate="intersects").tolist())


def _holding(tree: shapely.STRtree, points: NDArray[np.object_]) -> list[list[int]]:
    """Sorted pairs of a point and a polygon that holds it."""
    return sorted(tree.query(points, predicate="within").T.tolist())
