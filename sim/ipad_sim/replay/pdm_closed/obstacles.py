"""What PDM-Closed may have to follow or stop for, along each of its paths."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from ipad_sim.core.arrays import Bools, Floats, Ints, compiled
from ipad_sim.core.geometry import HEADING, X, Y, box_corners
from ipad_sim.replay.kernels import cos_sin
from ipad_sim.replay.progress import project
from ipad_sim.replay.stop_areas import box_meets

_NEXT_CORNERS = np.array([[0, 1], [1, 2], [2, 3], [3, 0]])


class Shapes(NamedTuple):
    """The K shapes that meet a corridor, forecast by forecast.

    Attributes:
        first_shapes: (F + 1,), where each forecast's shapes begin.
        centres: (K, 3) centroid and heading.
        speeds_mps: (K,), NaN for a red connector.
        edges: (E, 2, 2), the ends of edges.
        edge_ranges: (K, 2), where each shape's edges begin and end.
    """

    first_shapes: Ints
    centres: Floats
    speeds_mps: Floats
    edges: Floats
    edge_ranges: Ints


class Obstacles:
    """B boxes in each of F forecasts, then R red connectors.

    Attributes:
        heeded: (B + R,), false for boxes that touch the ego now and connectors that contain it.
    """

    def __init__(
        self,
        forecasts: Floats,
        sizes_m: Floats,
        speeds_mps: Floats,
        reds: list[shapely.Polygon],
        ego_box: shapely.Polygon,
    ) -> None:
        """The boxes have centre poses (F, B, 3), sizes (B, 2) and unsigned speeds (B,)."""
        self._forecasts, self._sizes_m = forecasts, np.ascontiguousarray(sizes_m)
        self._reds = np.array(reds, dtype=object)
        touching = self._boxes_meeting(ego_box, np.ones((1, len(sizes_m)), bool))[0]
        self.heeded = ~np.append(touching, shapely.within(ego_box, self._reds))
        self._near = np.tile(self.heeded[: len(sizes_m)], (len(forecasts), 1))

        red_centres = np.zeros((len(forecasts), len(reds), 3))
        red_centres[..., :HEADING] = shapely.get_coordinates(shapely.centroid(self._reds))
        self._centres = np.hstack([forecasts, red_centres])
        self._speeds_mps = np.append(speeds_mps, np.full(len(reds), np.nan))
        red_edges = [_edges(red) for red in reds]
        self._red_edges = np.concatenate([np.empty((0, 2, 2)), *red_edges])
        self._red_starts = np.cumsum([0, *map(len, red_edges)])

    def keep_near(self, line: Floats, reach_m: float) -> None:
        """Look no further at boxes that are certainly over `reach_m` from a line (N, 2)."""
        _, distances_m = project(line, self._forecasts)
        self._near &= distances_m <= reach_m + self._sizes_m.sum(axis=1) / 2

    def within(self, corridor: shapely.Polygon, *, in_official_order: bool) -> Shapes:
        """The heeded shapes that meet a corridor.

        Args:
            in_official_order: Of two equally near obstacles, the official leader is the one that
                its spatial index lists first. This builds the same index, which takes long.
        """
        boxes = len(self._sizes_m)
        meets = np.empty(self._centres.shape[:2], bool)
        meets[:, :boxes] = self._boxes_meeting(corridor, self._near)
        meets[:, boxes:] = self.heeded[boxes:] & shapely.intersects(corridor, self._reds)
        forecasts, shapes = np.nonzero(meets)
        if in_official_order:
            listed = [tree.query(corridor) for tree in self._trees]
            shapes = np.concatenate([found[row[found]] for found, row in zip(listed, meets)])

        centres, is_box = self._centres[forecasts, shapes], shapes < boxes
        corners = box_corners(centres[is_box], self._sizes_m[shapes[is_box]])
        edge_ranges = np.empty((len(shapes), 2), np.int64)
        edge_ranges[is_box] = len(self._red_edges) + 4 * (np.arange(len(corners))[:, None] + [0, 1])
        edge_ranges[~is_box] = self._red_starts[np.add.outer(shapes[~is_box] - boxes, [0, 1])]
        return Shapes(
            np.searchsorted(forecasts, np.arange(len(meets) + 1)),
            centres,
            self._speeds_mps[shapes],
            np.concatenate([self._red_edges, corners[:, _NEXT_CORNERS].reshape(-1, 2, 2)]),
            edge_ranges,
        )

    @cached_property
    def _trees(self) -> list[shapely.STRtree]:
        boxes = shapely.polygons(box_corners(self._forecasts, self._sizes_m))
        return [shapely.STRtree([*forecast, *self._reds]) for forecast in boxes]

    def _boxes_meeting(self, polygon: shapely.Polygon, wanted: Bools) -> Bools:
        """Which of the wanted boxes (F or fewer, B) touch a polygon."""
        rings = _rings(polygon)
        ring_starts, meets = np.cumsum([0, *map(len, rings)]), wanted.copy()
        vertices = np.concatenate([np.empty((0, 2)), *rings])
        _keep_meeting(vertices, ring_starts, self._forecasts, self._sizes_m, meets)
        return meets


def _rings(polygon: shapely.Polygon) -> list[Floats]:
    if isinstance(polygon, shapely.Polygon) and not shapely.get_num_interior_rings(polygon):
        return [shapely.get_coordinates(polygon)]
    return [*map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(polygon)))]


def _edges(polygon: shapely.Polygon) -> Floats:
    return np.concatenate([np.stack([ring[:-1], ring[1:]], axis=1) for ring in _rings(polygon)])


@compiled
def _keep_meeting(
    vertices: Floats, ring_starts: Ints, poses: Floats, sizes_m: Floats, wanted: Bools
) -> None:
    for box in range(wanted.shape[1]):
        last_x = last_y = np.nan
        meets = False
        for forecast in range(len(wanted)):
            x, y = poses[forecast, box, X], poses[forecast, box, Y]
            if wanted[forecast, box] and (x != last_x or y != last_y):
                cos, sin = cos_sin(poses[forecast, box, HEADING])
                half_length, half_width = sizes_m[box, 0] / 2, sizes_m[box, 1] / 2
                meets = box_meets(vertices, ring_starts, x, y, cos, sin, half_length, half_width)
                last_x, last_y = x, y
            wanted[forecast, box] &= meets
