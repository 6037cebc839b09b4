"""Time the embedded world, town by town: starting an episode, and one step with its traffic.

The expert drives each route once, untimed. Its controls are then replayed, so the figures hold
neither planner nor renderer: into a new episode, and into `IpadDrive-v0` with `cameras=()`. Each
figure is the least CPU time of several turns. Towns are compiled, and routes traced, beforehand.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import gymnasium
import numpy as np

from ipad_sim.core.vehicle import Control
from ipad_sim.drivers import baseline
from ipad_sim.drivers.loop import drive
from ipad_sim.maps import load_town, plan_route, read_routes
from ipad_sim.scenarios import start_episode
from ipad_sim.world.actors import random_car
from ipad_sim.world.simulation import Simulation

TURNS = 3


def cpu_seconds(step, inputs):
    start = time.process_time()
    for each in inputs:
        step(each)
    return time.process_time() - start


def measure(town, route, environment):
    """CPU seconds to start, to step bare and to step in Gymnasium; the steps; the mean actors."""
    plan = plan_route(town, route)
    steps = list(drive(start_episode(town, route, plan=plan), baseline("expert")))
    controls = [step.control for step in steps]
    turns = []
    for _ in range(TURNS):
        start = time.process_time()
        episode = start_episode(town, route, plan=plan)
        starting = time.process_time() - start
        environment.reset(options={"route": route.id, "seed": episode.seed})
        bare = cpu_seconds(episode.step, controls)
        turns.append((starting, bare, cpu_seconds(environment.step, list(np.array(controls)))))
    actors = np.mean([len(step.state.actors.ids) for step in steps])
    return *np.min(turns, axis=0), len(steps), actors


def crowded_step_s(town, driven, parked):
    """CPU seconds for a step of a Simulation with cars on random lanes."""
    simulation, rng = Simulation(town), np.random.default_rng(0)
    points = town.points_at(rng.choice(len(town.lanes.kinds), driven + parked), 0.0)
    for x, y, heading, z, *_ in points[:driven]:
        simulation.spawn(random_car(rng), (x, y, heading), z).drive(Control(0.0, 0.5, 0.0))
    for x, y, heading, z, *_ in points[driven:]:
        body = random_car(rng)
        if not simulation.overlapping(body, (x, y, heading), z):
            simulation.place(body, (x, y, heading), z)
    simulation.step()
    return cpu_seconds(lambda _: simulation.step(), range(200)) / 200, len(simulation.actors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference", type=Path, default=Path("../shared/reference"))
    parser.add_argument("--towns", nargs="+", default=["Town01", "Town05", "Town12", "Town13"])
    parser.add_argument("--routes", type=int, default=4, help="per town, evenly spread")
    options = parser.parse_args()
    route_file, towns = (
        options.reference / "carla" / name for name in ("routes/bench2drive220.xml", "towns")
    )
    routes = defaultdict(list)
    for route in read_routes(route_file):
        routes[route.town].append(route)
    environment = gymnasium.make("IpadDrive-v0", routes=route_file, towns=towns, cameras=())

    print("town      routes  actors  start (ms)  step (ms)  Gymnasium (ms)  ratio")
    for name in options.towns:
        town = load_town(name, towns)
        chosen = routes[name][:: max(len(routes[name]) // options.routes, 1)][: options.routes]
        figures = np.array([measure(town, route, environment) for route in chosen])
        starting, bare, wrapped, steps, actors = figures.T
        print(
            f"{name:9} {len(chosen):6} {np.average(actors, weights=steps):7.1f} "
            f"{1e3 * starting.mean():11.1f} {1e3 * bare.sum() / steps.sum():10.3f} "
            f"{1e3 * wrapped.sum() / steps.sum():15.3f} {wrapped.sum() / bare.sum():6.2f}"
        )
    step_s, count = crowded_step_s(town, driven=50, parked=2000)
    print(f"A Simulation of {name} with 50 driven and {count - 50} parked: {1e3 * step_s:.3f} ms")


if __name__ == "__main__":
    main()
