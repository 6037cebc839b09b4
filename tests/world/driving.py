"""Routes in the bundled town, and a plain driver, for testing the world without the expert."""

import math

import numpy as np

from ipad_sim.core.geometry import to_local, to_world
from ipad_sim.core.vehicle import Control
from ipad_sim.episode.episode import World
from ipad_sim.maps import Route, load_town
from ipad_sim.world import dynamics
from ipad_sim.world.actors import Body
from ipad_sim.world.state import ActorKind

STREET = (250, -1.75), (400, -1.75)
"""Eastwards on a level two-way street, with no junction."""
LIGHTS = (340, -1.75), (490, -1.75)
"""The same street, through a T junction with lights."""
AVENUE = (330, 194.75), (500, 194.75)
"""Eastwards in the outer of two lanes, through a crossroads with lights."""
ALL_STOP = (570, 398.4), (720, 398.4)
UNCONTROLLED = (130, 398.4), (280, 398.4)
PARKING = (250, 398.4), (400, 398.4)
HILL = (690, 398.4), (850, 398.4)

CAR = Body(ActorKind.CAR, (4.5, 1.9, 1.5))
BRAKE = Control(0.0, 0.0, 1.0)


def make_route(ends, scenarios=()):
    town = load_town("Millbrook")
    keypoints = np.array([(x, y, town.locate(x, y).elevation_m) for x, y in ends])
    return Route("test", "Millbrook", keypoints, tuple(scenarios))


def make_world(ends, *, traffic=False, seed=0, scenarios=()):
    route = make_route(ends, scenarios)
    return World(load_town(route.town), route, seed=seed, background_traffic=traffic)


def on_route(world, distance_m, left_m=0.0):
    """x, y, heading and z of a place beside the plan."""
    point = min(np.searchsorted(world.plan.distances_m, distance_m), len(world.plan.poses) - 1)
    ahead_m = distance_m - world.plan.distances_m[point]
    pose = to_world(np.array([ahead_m, left_m, 0.0]), world.plan.poses[point])
    return np.append(pose, world.plan.elevations_m[point])


def place(world, body, distance_m, left_m=0.0):
    *pose, z = on_route(world, distance_m, left_m)
    return world.fleet.place(body, pose, z)


def path(world, start, end):
    """A straight path between two (distance along the plan, offset to its left)."""
    return np.array([on_route(world, *start), on_route(world, *end)])[:, (0, 1, 3)]


def pursue(world, speed_mps=8.0, left_m=0.0, stop_m=math.inf):
    """The control that follows the plan at an offset, and halts with the centre at `stop_m`."""
    ego = world.state.ego
    x, y = to_local(on_route(world, world.progress_m + 5, left_m)[:2], ego.pose)
    wanted = min(speed_mps, math.sqrt(4 * max(stop_m - world.progress_m - 0.2 * ego.speed_mps, 0)))
    push = min(5 * (wanted - ego.speed_mps), 4.0) if wanted > 0.2 else -6.0
    steer = dynamics.steer_for(2 * y / min(x * x + y * y, 50))
    return Control(steer, *dynamics.pedals_for(push, ego.speed_mps))


def drive(world, seconds=math.inf, *, until_m=math.inf, **options):
    """Pursue the plan for a while, and return the states passed."""
    end_s, states = world.time_s + seconds, []
    while not world.done and world.time_s < end_s and world.progress_m < until_m:
        states.append(world.step(pursue(world, **options)))
    return states


def infractions(world):
    return [event.kind for event in world.record().events]
