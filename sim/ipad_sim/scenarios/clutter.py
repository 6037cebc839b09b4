"""What real streets have and our scenarios lack: parked cars, and flat litter in the road.

A planner that has met neither in training brakes for the first and swerves around the second.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial import KDTree

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import HEADING, to_world
from ipad_sim.episode.episode import Episode
from ipad_sim.maps import LaneKind, Waypoint
from ipad_sim.maps.tables import Z
from ipad_sim.world.actors import FLAT_M, random_car
from ipad_sim.world.state import ActorKind, Actors

MOST_PARKED = 40
"""Background traffic stops coming at twice as many actors."""
CLEAR_M = 9.0
"""No car is parked this near to an actor that waits off the driving lanes."""

_EMPTY_SHARE = 0.3
"""Of episodes, in which nobody parks."""
_BAY_M, _BAY_WIDTH_M = 6.0, 2.2
_OFF_ROUTE_M, _REACH_M = 2.6, 40.0
_LITTER_EVERY_M = 45.0


def park_cars(episode: Episode, rng: np.random.Generator) -> None:
    """Fill some bays of the parking lanes near the route, before the episode's first step."""
    taken = 0.0 if rng.random() < _EMPTY_SHARE else rng.uniform(0.2, 0.9)
    bays = _bays(episode)
    bays = bays[rng.random(len(bays)) < taken]
    for spot in _waiting_places(episode):
        bays = bays[np.hypot(*(bays[:, :HEADING] - spot).T) > CLEAR_M]
    for bay in bays[:MOST_PARKED]:
        askew = np.array([rng.uniform(-0.2, 0.2), rng.uniform(-0.1, 0.1), 0.0])
        episode.simulation.place(random_car(rng), to_world(askew, bay[:Z]), bay[Z])


def _bays(episode: Episode) -> Floats:
    """(B, 4) x, y, heading and z, with those nearest to the route first."""
    town, plan = episode.town, episode.plan
    lanes: set[int] = set()
    for x, y, _ in plan.poses[:: int(_REACH_M / 2)]:
        near = town.segments_near(x, y, _REACH_M, kinds=LaneKind.PARKING)
        lanes.update(town.lanes.point_lanes[near].tolist())
    bays: list[Floats] = [np.empty((0, Z + 1))]
    for lane in sorted(lane for lane in lanes if town.lanes.junction_ids[lane] < 0):
        along_m = np.arange(_BAY_M / 2, town.lanes.lengths_m[lane] - _BAY_M / 2, _BAY_M)
        wide = [Waypoint(town, lane, each_m).width_m >= _BAY_WIDTH_M for each_m in along_m]
        bays.append(town.points_at(lane, along_m[wide])[:, : Z + 1])
    found: Floats = np.concatenate(bays)
    away_m, _ = KDTree(plan.poses[:, :HEADING]).query(found[:, :HEADING])
    order = np.argsort(away_m, kind="stable")
    beside: Floats = found[order[(away_m[order] > _OFF_ROUTE_M) & (away_m[order] < _REACH_M)]]
    return beside


def _waiting_places(episode: Episode) -> list[Floats]:
    """(2,) each, of the ego and the scenarios' actors that stand outside the driving lanes."""
    bodies, town = episode.simulation.snapshot(), episode.town
    return [
        pose[:HEADING]
        for pose, z in zip(bodies.poses, bodies.elevations_m)
        if town.locate(pose[0], pose[1], z, within_m=0.5) is None
    ]


def litter(episode: Episode, rng: np.random.Generator) -> Actors:
    """Flat things on the route and beside it, to be drawn and nothing else. Ids are negative."""
    plan = episode.plan
    count = rng.poisson(plan.length_m / _LITTER_EVERY_M)
    rows = rng.integers(1, len(plan.poses), count)
    offsets = np.column_stack(
        [np.zeros(count), rng.normal(0, 1.2, count), rng.uniform(0, math.pi, count)]
    )
    rises_m = plan.elevations_m[rows] - plan.elevations_m[rows - 1]
    runs_m = np.maximum(plan.distances_m[rows] - plan.distances_m[rows - 1], 0.5)
    return Actors(
        ids=-1 - np.arange(count),
        kinds=np.full(count, ActorKind.PROP),
        poses=to_world(offsets, plan.poses[rows]),
        elevations_m=plan.elevations_m[rows],
        pitches_rad=np.arctan(rises_m / runs_m) * np.cos(offsets[:, HEADING]),
        sizes_m=rng.uniform((0.8, 0.6, 0.06), (2.4, 2.0, FLAT_M), (count, 3)),
        speeds_mps=np.zeros(count),
        colours=rng.integers(20, 236, (count, 3)),
    )
