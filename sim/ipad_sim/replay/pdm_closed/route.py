"""From a logged route, which may have gaps and loops or miss the ego, to the line to follow."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np
import shapely

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import HEADING, box_corners, wrap_angle
from ipad_sim.replay.lane_map import Block, Lane, LaneMap

_EGO_BLOCK_REACH_M = 1.0
_ALIGNED_DISTANCE_M = 3.0
_ALIGNED_HEADING_RAD = math.pi / 4
_BACKWARD_DEPTH = 15
_FORWARD_DEPTH = 30
_JOINABLE_BLOCKS = 3
"""An ego that is off its route may join it at one of its first few blocks."""
_LOOP_OVERLAP_M2 = 1.0
_CENTRELINE_BLOCKS = 30


def repair_route(route: list[Block], lane_map: LaneMap, pose: Floats) -> list[Block]:
    """Join the route to the rear-axle pose (3,), fill its gaps and cut it where it first loops."""
    current, candidates = _ego_blocks(route, lane_map, pose)
    if current not in route:
        if way_back := _search(route[0], candidates, _BACKWARD_DEPTH, backward=True):
            route = way_back[:0:-1] + route
        elif way_on := _search(current, route[:_JOINABLE_BLOCKS], _FORWARD_DEPTH):
            route = way_on + route[route.index(way_on[-1]) + 1 :]
    filled = route[:1]
    for before, block in zip(route, route[1:]):
        if before not in block.predecessors:
            filled += _search(before, [block], _FORWARD_DEPTH)[1:-1]
        filled.append(block)
    return list(dict.fromkeys(_until_loop(filled)))


def starting_lane(route: list[Block], pose: Floats, centre: Floats, size_m: Floats) -> Lane:
    """The best aligned route lane under the rear axle, or else the nearest to the ego's box.

    Args:
        pose: (3,), of the rear axle.
        centre: (3,), the pose of the box centre.
        size_m: (2,) length and width.
    """
    lanes = [lane for block in route for lane in block.lanes]
    polygons = [lane.polygon for lane in lanes]
    under_axle = np.flatnonzero(shapely.intersects(polygons, shapely.Point(pose[:HEADING])))
    if len(under_axle):
        return min((lanes[i] for i in under_axle), key=lambda lane: _misfit(lane, pose)[1])
    under_centre = shapely.contains(polygons, shapely.Point(centre[:HEADING]))
    if under_centre.any():
        return lanes[int(np.argmax(under_centre))]
    box = shapely.Polygon(box_corners(centre, size_m))
    return lanes[int(np.argmin(shapely.distance(polygons, box)))]


def centreline(route: list[Block], start: Lane) -> Floats:
    """Poses (N, 3) along `lanes_ahead`. Joints appear twice."""
    return np.concatenate([lane.poses for lane in lanes_ahead(route, start)])


def lanes_ahead(route: list[Block], start: Lane) -> list[Lane]:
    """The shortest way down the route that needs no lane change.

    Where none reaches the goal, it is the way through the most lanes.
    """
    block_ids = [block.id for block in route]
    goal_id = block_ids[block_ids.index(start.block_id) :][:_CENTRELINE_BLOCKS][-1]
    frontier = {start: (0.0, [start])}
    settled: dict[Lane, tuple[float, list[Lane]]] = {}
    while frontier:
        lane = min(frontier, key=lambda candidate: frontier[candidate][0])
        length_m, way = settled[lane] = frontier.pop(lane)
        if lane.block_id == goal_id:
            break
        for successor in lane.successors:
            if successor.block_id in block_ids and successor not in settled:
                longer_m = length_m + successor.length_m
                if successor not in frontier or longer_m < frontier[successor][0]:
                    frontier[successor] = (longer_m, [*way, successor])
    else:
        _, way = min(settled.values(), key=lambda found: (-len(found[1]), found[0]))
    return way


def _misfit(lane: Lane, pose: Floats) -> tuple[float, float]:
    """Distance to the lane's nearest baseline vertex, and the heading error there."""
    distances = np.linalg.norm(lane.poses[:, :HEADING] - pose[:HEADING], axis=1)
    nearest = np.argmin(distances)
    return distances[nearest], float(abs(wrap_angle(lane.poses[nearest, HEADING] - pose[HEADING])))


def _ego_blocks(route: list[Block], lane_map: LaneMap, pose: Floats) -> tuple[Block, list[Block]]:
    """The block that the ego is most likely in, and all that it may be in."""
    point = pose[:HEADING]
    near = lane_map.blocks_near(point, _EGO_BLOCK_REACH_M) or lane_map.nearest_blocks(point)
    fits = [(block, *_misfit(lane, pose)) for block in near for lane in block.lanes]
    aligned = [
        (block, distance_m, error_rad)
        for block, distance_m, error_rad in fits
        if distance_m < _ALIGNED_DISTANCE_M and error_rad < _ALIGNED_HEADING_RAD
    ]
    best = [fit for fit in aligned if fit[0] in route] or aligned or fits
    return min(best, key=lambda fit: fit[1])[0], [fit[0] for fit in best]


def _search(
    start: Block, goals: Collection[Block], depth: int, *, backward: bool = False
) -> list[Block]:
    """The way with the fewest blocks, at most `depth`, from `start` to a goal; empty if none.

    The official search queues every walk, in exponential time. Among equally short ways it ends at
    the goal queued first and passes through the blocks queued last, so both orders are kept.
    """

    def neighbours(block: Block) -> list[Block]:
        return block.predecessors if backward else block.successors

    by_first_visit = [start]
    by_last_visit = {start: [start]}
    for _ in range(depth):
        for block in by_first_visit:
            if block in goals:
                return by_last_visit[block]
        by_first_visit = list(dict.fromkeys(n for b in by_first_visit for n in neighbours(b)))
        ways, by_last_visit = by_last_visit, {}
        for block, way in ways.items():
            for neighbour in neighbours(block):
                by_last_visit.pop(neighbour, None)
                by_last_visit[neighbour] = [*way, neighbour]
    return []


def _until_loop(route: Sequence[Block]) -> Sequence[Block]:
    """The route up to the first connector that overlaps an earlier one."""
    places = [place for place, block in enumerate(route) if block.is_connector]
    tree = shapely.STRtree([route[place].polygon for place in places])
    for later, earlier in sorted(zip(*tree.query(tree.geometries))):
        if earlier < later:
            overlap = shapely.intersection(tree.geometries[earlier], tree.geometries[later])
            if overlap.area > _LOOP_OVERLAP_M2:
                return route[: places[later]]
    return route
