"""Time the cameras along Bench2Drive's routes, with traffic and each route's weather.

python benchmarks/render.py REFERENCE/carla [--towns Town01 Town13] [--routes 4] [--size 256 128]

Each route is rendered twice at 10 Hz. The first pass builds the scenery's tiles; the second finds
them cached. Times are CPU milliseconds for all four cameras, without Numba's compilation.
"""

import argparse
import math
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from ipad_sim import Camera
from ipad_sim.drivers import baseline
from ipad_sim.drivers.loop import drive
from ipad_sim.maps import Weather, load_town, read_routes
from ipad_sim.scenarios import start_episode
from ipad_sim.sensors.town_cameras import CameraRenderer

YAWS_DEG = {"front": 0, "front_left": 55, "front_right": -55, "back": 180}
STEPS = 400


def states_along(town, route):
    world = start_episode(town, replace(route, scenarios=()), seed=0)
    return [step.state for step in islice(drive(world, baseline("route-follower")), 0, STEPS, 2)]


def times_ms(renderer, states):
    times = []
    for state in states:
        start = time.process_time()
        renderer.render(state)
        times.append(1e3 * (time.process_time() - start))
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("carla", type=Path, help="the folder that holds towns/ and routes/")
    parser.add_argument("--towns", nargs="+", default=["Town01", "Town05", "Town12", "Town13"])
    parser.add_argument("--routes", type=int, default=4, help="for each town")
    parser.add_argument("--size", type=int, nargs=2, default=(256, 128), metavar=("W", "H"))
    options = parser.parse_args()
    width, height = options.size
    cameras = [
        Camera.mounted(
            name,
            width=width,
            height=height,
            fov_rad=math.pi / 2,
            position_m=(2.2, 0, 1.6),
            yaw_rad=math.radians(yaw_deg),
        )
        for name, yaw_deg in YAWS_DEG.items()
    ]
    routes = read_routes(options.carla / "routes" / "bench2drive220.xml")

    print(f"Four {width}x{height} cameras, CPU ms a frame")
    print("town      frames  actors  first pass: mean  second pass: mean  median  95th percentile")
    for index, name in enumerate(options.towns):
        town = load_town(name, options.carla / "towns")
        first, second, actors = [], [], []
        for route in [route for route in routes if route.town == name][: options.routes]:
            states = states_along(town, route)
            if index == 0 and not first:
                CameraRenderer(town, cameras, Weather()).render(states[0])
            renderer = CameraRenderer(town, cameras, route.weather)
            first += times_ms(renderer, states)
            second += times_ms(renderer, states)
            actors += [len(state.actors.ids) for state in states]
        print(
            f"{name:9} {len(first):6} {np.mean(actors):7.0f} {np.mean(first):17.2f}"
            f" {np.mean(second):18.2f} {np.median(second):7.2f} {np.percentile(second, 95):16.2f}"
        )


if __name__ == "__main__":
    main()
