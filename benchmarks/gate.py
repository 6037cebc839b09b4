"""How often the gate fails a noisy planner against itself, and how often it finds a real fault.

The peer is a gate that fails whenever any scenario's mean score falls by more than the tolerance.
"""

import argparse
import secrets
import tempfile
from itertools import permutations
from pathlib import Path

import numpy as np

from ipad_eval.backends.embedded import Embedded
from ipad_eval.backends.request import Request, Trial
from ipad_eval.jobs.drive import drive_routes
from ipad_eval.results.baselines import Result, ResultSet, read_results
from ipad_eval.results.comparison import compare
from ipad_eval.runner.job import Execution
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim import Plan
from ipad_sim.drivers.simple import RouteFollower
from ipad_sim.maps import read_routes

ROUTES = "ControlLoss.1,DynamicObjectCrossing.1,ParkingCutIn.1"
SHAPES = ((10, 1), (220, 1), (10, 3), (10, 5), (10, 10), (44, 3))
"""Scenarios and seeds."""


class Erratic(RouteFollower):
    """Follows each route at a speed that no seed decides."""

    def reset(self, seed):
        self.haste = 1 + secrets.randbelow(1000) / 1000

    def plan(self, observation):
        return Plan(super().plan(observation).poses, dt_s=0.5 / self.haste)


def simple_gate_fails(comparison):
    gains = ([p.after.score - p.before.score for p in each.pairs] for each in comparison.scenarios)
    return any(np.mean(each) < -comparison.tolerance for each in gains)


def rates(pairs):
    comparisons = [compare(*pair) for pair in pairs]
    ours, simple = np.mean([(each.failed, simple_gate_fails(each)) for each in comparisons], axis=0)
    return f"{ours:.1%} (simple gate: {simple:.1%})"


def simulated(rng, risks, seeds):
    """Each drive collides with its scenario's probability, and loses up to 3 points besides."""
    crashes = rng.random((len(risks), seeds)) < risks[:, None]
    scores = np.where(crashes, 60, 100) - 3 * rng.random(crashes.shape)
    results = [
        Result(
            scenario=str(number),
            seed=seed,
            score=score,
            causes=["vehicle collision"] * bool(crashes[number, seed]),
        )
        for (number, seed), score in np.ndenumerate(scores)
    ]
    return ResultSet(metric="score", simulator="simulated", repeatable=False, results=results)


def driven(seeds):
    routes = read_routes("all", subset=ROUTES)
    trials = [Trial(route, "all", seed, seed) for route in routes for seed in range(seeds)]
    request = Request("noise", PlannerSpec.resolve("gate:Erratic"), trials, replays=False)
    with (
        tempfile.TemporaryDirectory() as out,
        drive_routes(request, Embedded(), Path(out), Execution(0)),
    ):
        return read_results(Path(out))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400, help="simulated, for each shape")
    parser.add_argument("--runs", type=int, default=40, help="of the noisy planner")
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    for scenarios, seeds in SHAPES:
        same, one_broken, all_worse = [], [], []
        for _ in range(options.trials):
            risks = rng.beta(0.5, 2, scenarios)
            before = simulated(rng, risks, seeds)
            same.append((before, simulated(rng, risks, seeds)))
            broken = np.where(risks == risks.min(), 1, risks)
            one_broken.append((before, simulated(rng, broken, seeds)))
            all_worse.append((before, simulated(rng, risks + 0.3, seeds)))
        print(
            f"simulated, {scenarios} scenarios, {seeds} seeds: fails itself {rates(same)}; one "
            f"broken scenario {rates(one_broken)}; 30 points more collisions {rates(all_worse)}"
        )
    runs = [driven(options.seeds) for _ in range(options.runs)]
    pairs = list(permutations(runs, 2))
    print(f"driven, {len(pairs)} ordered pairs of {len(runs)} runs: fails itself {rates(pairs)}")


if __name__ == "__main__":
    main()
