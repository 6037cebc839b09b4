"""Drives on an empty straight road, among actors that a test puts there."""

from dataclasses import replace
from functools import cache

import numpy as np

from ipad_sim.core.geometry import to_world
from ipad_sim.episode.stored.recorder import Recorder
from ipad_sim.maps import load_town, read_routes
from ipad_sim.scenarios import start_episode


@cache
def route_of(kind):
    return next(route for route in read_routes("all") if route.id.startswith(kind))


def empty_road(kind="ControlLoss", **options):
    route = replace(route_of(kind), scenarios=())
    return start_episode(load_town(route.town), route, background_traffic=False, **options)


def put(episode, body, ahead_m, left_m=0.0):
    """Something that stays where it is, measured from the ego's centre."""
    pose = to_world(np.array([ahead_m, left_m, 0]), episode.ego_centre)
    return episode.simulation.place(body, pose, episode.state.ego.elevation_m)


def send(episode, body, start, end, speed_mps):
    """Something that goes straight from one point (ahead, left) to another."""
    points = to_world(np.linspace(start, end, 50, dtype=float), episode.ego_centre)
    path = np.column_stack([points, np.full(50, episode.state.ego.elevation_m)])
    speeds = {"speed_mps": speed_mps, "target_speed_mps": speed_mps}
    return episode.simulation.spawn_on_path(body, path, **speeds)


def recorded(episode, control_at):
    """Drive to the end, with the control that a function of the time gives."""
    recorder = Recorder(episode)
    while not episode.done:
        episode.step(control := control_at(episode.time_s))
        recorder.add(control)
    return recorder
