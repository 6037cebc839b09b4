"""PDM-Closed's one decision: propose, replay against a forecast, and keep the best."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import shapely

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import HEADING, box_corners, to_world
from ipad_sim.core.scene import VX, Polygons, Scene, StopAreas, Tracks
from ipad_sim.core.vehicle import PACIFICA
from ipad_sim.replay.lane_map import Block, LaneMap
from ipad_sim.replay.pdm_closed.forecast import Objects, extrapolate, nearest
from ipad_sim.replay.pdm_closed.obstacles import Obstacles
from ipad_sim.replay.pdm_closed.proposals import FORECAST_STRIDE, STEP_S, STEPS, propose
from ipad_sim.replay.pdm_closed.route import centreline, repair_route, starting_lane
from ipad_sim.replay.rules import Rules
from ipad_sim.replay.scorer import rank_paths

_MAP_REACH_M = 100.0
_SIZE_M = np.array([PACIFICA.length_m, PACIFICA.width_m])


def plan(
    lane_map: LaneMap,
    logged_route: list[Block],
    ego_state: Floats,
    objects: Objects,
    red_lane_ids: Collection[int],
    rules: Rules,
) -> tuple[Floats, Scene]:
    """Plan from the ego state (11,), knowing only the present.

    Returns:
        Rear-axle poses (51, 3) in the world frame, 0.1 s apart, and the scene in which they were
        chosen: the map around the ego, the route's centreline and the forecast.
    """
    pose = ego_state[: HEADING + 1]
    centre = to_world(np.array([PACIFICA.rear_axle_to_centre_m, 0.0, 0.0]), pose)
    ego_box = shapely.Polygon(box_corners(centre, _SIZE_M))
    route = repair_route(logged_route, lane_map, pose)
    lane = starting_lane(route, pose, centre, _SIZE_M)
    line = centreline(route, lane)

    near = nearest(objects, centre)
    times_s = np.arange(0, STEPS + 1, FORECAST_STRIDE) * STEP_S
    forecasts = extrapolate(objects.poses[near], objects.speeds_mps[near], times_s)
    sizes_m, speeds_mps = objects.sizes_m[near, :2], np.abs(objects.speeds_mps[near])
    reds = [lane.polygon for block in route for lane in block.lanes if lane.id in red_lane_ids]
    obstacles = Obstacles(forecasts, sizes_m, speeds_mps, reds, ego_box)
    proposals = propose(
        line,
        obstacles,
        pose=pose,
        speed_mps=ego_state[VX],
        speed_limit_mps=lane.speed_limit_mps,
        vehicle=PACIFICA,
    )

    heeded = obstacles.heeded[: len(near)]
    poses = np.repeat(forecasts[:, heeded], FORECAST_STRIDE, axis=0).swapaxes(0, 1)
    scene = Scene(
        road_map=lane_map.road_map(centre[:HEADING], _MAP_REACH_M, route),
        vehicle=PACIFICA,
        ego_state=ego_state,
        tracks=Tracks(poses, sizes_m[heeded], objects.is_agent[near[heeded]], speeds_mps[heeded]),
        step_s=STEP_S,
        red_lights=StopAreas(Polygons.from_shapely(reds), np.ones((len(reds), STEPS + 1), bool)),
        centerline=line[:, :HEADING],
    )
    scores = rank_paths(scene, proposals[:, : rules.steps + 1], rules).score
    return proposals[np.argmax(scores)], replace(scene, red_lights=None)
