"""Time the embedded world, town by town: building an Episode, and one step with its traffic.

The expert drives each route once, untimed. Its controls are then replayed into a new one, so the
figures hold neither planner nor renderer. Towns are compiled, and routes traced, beforehand.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from ipad_sim.drivers import baseline
from ipad_sim.drivers.loop import drive
from ipad_sim.maps import load_town, plan_route, read_routes
from ipad_sim.scenarios import start_episode


def measure(town, route):
    """CPU seconds to build the world and to step it, the steps, and the mean number of actors."""
    plan = plan_route(town, route)
    steps = list(drive(start_episode(town, route, plan=plan), baseline("expert")))
    start = time.process_time()
    episode = start_episode(town, route, plan=plan)
    built = time.process_time()
    for step in steps:
        episode.step(step.control)
    stepping = time.process_time() - built
    return built - start, stepping, len(steps), np.mean([len(s.state.actors.ids) for s in steps])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference", type=Path, default=Path("../shared/reference"))
    parser.add_argument("--towns", nargs="+", default=["Town01", "Town05", "Town12", "Town13"])
    parser.add_argument("--routes", type=int, default=4, help="per town, evenly spread")
    options = parser.parse_args()
    carla = options.reference / "carla"
    routes = defaultdict(list)
    for route in read_routes(carla / "routes/bench2drive220.xml"):
        routes[route.town].append(route)

    print("town      routes  actors  build (ms)  step (ms)")
    for name in options.towns:
        town = load_town(name, carla / "towns")
        chosen = routes[name][:: max(len(routes[name]) // options.routes, 1)][: options.routes]
        building, stepping, steps, actors = np.array([measure(town, r) for r in chosen]).T
        print(
            f"{name:9} {len(chosen):6} {np.average(actors, weights=steps):7.1f} "
            f"{1e3 * building.mean():11.1f} {1e3 * stepping.sum() / steps.sum():10.3f}"
        )


if __name__ == "__main__":
    main()
