"""Routes in the bundled town, and a plain driver, for testing the world without the expert."""

import math

import numpy as np

from ipad_sim.core import dynamics
from ipad_sim.core.geometry import to_local, to_world
from ipad_sim.core.vehicle import LINCOLN_MKZ, Control
from ipad_sim.episode.episode import EGO_BODY
from ipad_sim.maps import Route, load_town
from ipad_sim.scenarios import start_episode
from ipad_sim.world.actors import Body
from ipad_sim.world.simulation import Simulation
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


def make_episode(ends, *, traffic=False, seed=0, scenarios=()):
    route = make_route(ends, scenarios)
    return start_episode(load_town(route.town), route, seed=seed, background_traffic=traffic)


def fix_light(episode, light, colour):
    episode.simulation.signals.frozen = True
    episode.simulation.signals.set_colour(light, colour)


def car_on_a_plain(speed_mps=0.0, step_s=0.05):
    """A simulation, and a car in it with its rear axle at the origin, far below any road."""
    simulation = Simulation(load_town("Millbrook"), step_s=step_s)
    car = simulation.spawn(EGO_BODY, (LINCOLN_MKZ.rear_axle_to_centre_m, 0, 0), -500)
    car.speed_mps = speed_mps
    return simulation, car


def on_route(episode, distance_m, left_m=0.0):
    """x, y, heading and z of a place beside the plan."""
    point = min(np.searchsorted(episode.plan.distances_m, distance_m), len(episode.plan.poses) - 1)
    ahead_m = distance_m - episode.plan.distances_m[point]
    pose = to_world(np.array([ahead_m, left_m, 0.0]), episode.plan.poses[point])
    return np.append(pose, episode.plan.elevations_m[point])


def place(episode, body, distance_m, left_m=0.0):
    *pose, z = on_route(episode, distance_m, left_m)
    return episode.simulation.place(body, pose, z)


def path(episode, start, end):
    """A straight path between two (distance along the plan, offset to its left)."""
    return np.array([on_route(episode, *start), on_route(episode, *end)])[:, (0, 1, 3)]


def pursue(episode, speed_mps=8.0, left_m=0.0, stop_m=math.inf):
    """The control that follows the plan at an offset, and halts with the centre at `stop_m`."""
    ego = episode.state.ego
    x, y = to_local(on_route(episode, episode.progress_m + 5, left_m)[:2], ego.pose)
    wanted = min(
        speed_mps, math.sqrt(4 * max(stop_m - episode.progress_m - 0.2 * ego.speed_mps, 0))
    )
    push = min(5 * (wanted - ego.speed_mps), 4.0) if wanted > 0.2 else -6.0
    steer = dynamics.steer_for(2 * y / min(x * x + y * y, 50))
    return Control(steer, *dynamics.pedals_for(push, ego.speed_mps))


def drive(episode, seconds=math.inf, *, until_m=math.inf, **options):
    """Pursue the plan for a while, and return the states passed."""
    end_s, states = episode.time_s + seconds, []
    while not episode.done and episode.time_s < end_s and episode.progress_m < until_m:
        states.append(episode.step(pursue(episode, **options)))
    return states


def infractions(episode):
    return [event.kind for event in episode.record().events]
