"""Scores the bundled checkpoint directly and through the bridge, on turns among traffic.

Run it with `python -m tests.carla.through_the_bridge`. It is a measurement and not a test: a
learned planner picks among proposals, so centimetres can change a route's outcome. Driving
directly with a target point as noisy as the bridge's shows how much of a difference that explains.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from ipad_agent import load_planner
from ipad_sim.core.planning import Planner
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.drivers.loop import drive
from ipad_sim.maps import load_town
from ipad_sim.scenarios import start_episode
from ipad_sim.scenarios.generator import generate_routes
from tests.carla.harness import NAN_FRAMES, VERSIONS, evaluator
from tests.carla.serving import served

POSITION_NOISE_M = 0.09
SCENARIOS = [
    f"{control}Junction{side}Turn"
    for control in ("Signalized", "NonSignalized")
    for side in ("Left", "Right")
]


class NoisyTarget(Planner):
    def __init__(self, planner):
        self.planner, self.cameras = planner, planner.cameras
        self.replan_period_s = planner.replan_period_s

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)

    def plan(self, observation):
        target = self.rng.normal(observation.target_point_m, POSITION_NOISE_M)
        return self.planner.plan(replace(observation, target_point_m=target))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--routes", type=int, default=len(SCENARIOS))
    town, planner = load_town("Millbrook"), load_planner("default")
    routes = generate_routes(town, SCENARIOS, parser.parse_args().routes, seed=0)
    direct = {"direct": planner, "direct with a noisy target": NoisyTarget(planner)}
    scores = {way: [] for way in (*direct, *VERSIONS)}
    period = round(planner.replan_period_s / STEP_S)
    with (
        tempfile.TemporaryDirectory() as folder,
        served() as address,
        evaluator(address, Path(folder)) as evaluating,
    ):
        for route in routes:
            for way, found in scores.items():
                world = start_episode(town, route)
                if way in direct:
                    steps = drive(world, direct[way])
                else:
                    steps = evaluating.drive(world, way, "RouteScenario_0", NAN_FRAMES, period)
                for _ in steps:
                    pass
                found.append(world.record().scores.score_composed)
                print(f"{route.id}, {way}: {found[-1]:.1f} in {world.time_s:.2f} s", flush=True)
    for way, found in scores.items():
        print(f"Mean embedded score, {way}: {np.mean(found):.1f}")


if __name__ == "__main__":
    main()
