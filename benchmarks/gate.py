"""How often the gate fails a planner against itself, and how often it catches a real fault.

Simulated planners go through the gate's own code with default settings and one seed; only their
drives are drawn at random. The peer is a gate that fails whenever a score falls by more than the
tolerance. Then real planners go through `ipad regress`.
"""

import argparse
import secrets
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ipad_eval.backends.embedded import Embedded
from ipad_eval.jobs.regress.regress import regress
from ipad_eval.jobs.regress.repeats import record_noise, settle
from ipad_eval.jobs.regress.request import Regression
from ipad_eval.results.baselines import Result, ResultSet
from ipad_eval.results.causes import Cause
from ipad_eval.results.comparison import GateStatus, compare
from ipad_eval.results.verdicts import Verdict
from ipad_eval.runner.job import Execution
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim import Plan
from ipad_sim.drivers.simple import RouteFollower

SUITE = "scenarios: [{routes: all, ids: [ControlLoss.1, DynamicObjectCrossing.1, ParkingCutIn.1]}]"
TRIALS = {6: 200, 44: 100, 220: 20}
"""Of each kind of planner, by the number of scenarios."""


@dataclass(frozen=True)
class Simulated:
    """Each drive collides with its scenario's risk (S,), and loses up to `jitter` points besides.

    Attributes:
        shows_noise: Whether the first half second of a drive gives its noise away.
    """

    rng: np.random.Generator
    risks: np.ndarray
    jitter: float = 0.0
    shows_noise: bool = True

    def drive(self, number):
        crash = self.rng.random() < self.risks[number]
        score = (60 if crash else 100) - self.jitter * self.rng.random()
        return Result(
            scenario=str(number),
            score=score,
            causes=[Cause.VEHICLE_COLLISION] * bool(crash),
            fingerprint=str(self.rng.random() if self.shows_noise else score),
        )

    def run(self):
        results = [self.drive(number) for number in range(len(self.risks))]
        return ResultSet(
            metric="score", simulator="simulated", repeatable=not self.shows_noise, results=results
        )

    def again(self, wanted):
        return [self.drive(int(name)) for (name, _), _ in wanted]

    def baseline(self):
        return record_noise(self.run(), self.again)

    def against(self, baseline):
        return settle(self.run(), partial(compare, baseline), self.again)

    def with_first_risk(self, risk):
        return replace(self, risks=np.array([risk, *self.risks[1:]]))


def noises(rng, size):
    """Kinds of planner. Scenario 0 is always clean in each."""
    one_rare = np.where(np.arange(size) == 1, 0.2, 0)
    planners = {
        "repeatable": Simulated(rng, 1.0 * (rng.random(size) < 0.2), shows_noise=False),
        "one route fails 1 in 5, noise hidden": Simulated(rng, one_rare, shows_noise=False),
        "most routes seldom fail": Simulated(rng, rng.beta(0.5, 2, size), jitter=3),
        "every route is a coin": Simulated(rng, np.full(size, 0.5)),
        "scores spread over 50 points": Simulated(rng, np.full(size, 0.2), jitter=50),
    }
    return {name: planner.with_first_risk(0) for name, planner in planners.items()}


def simulate(rng, size, trials):
    tallies = {}
    for _ in range(trials):
        for name, planner in noises(rng, size).items():
            tally, baseline = tallies.setdefault(name, Counter()), planner.baseline()
            itself = planner.against(baseline)
            tally["passes itself"] += itself.status is GateStatus.PASSED
            tally["peer passes itself"] += all(
                pair.after.score >= pair.before.score - itself.tolerance for pair in itself.pairs
            )
            tally["drives"] += np.mean([len(pair.after.samples) for pair in itself.pairs])
            broken = planner.with_first_risk(1).against(baseline)
            tally["always collides"] += broken.scenarios[0].verdict is Verdict.REGRESSED
            half = planner.with_first_risk(0.5).against(baseline)
            tally["half collides"] += half.scenarios[0].verdict in (
                Verdict.REGRESSED,
                Verdict.UNDECIDED,
            )
            riskier = replace(planner, risks=planner.risks + 0.2).against(baseline)
            tally["all riskier"] += riskier.status is not GateStatus.PASSED
    for name, tally in tallies.items():
        share = {key: count / trials for key, count in tally.items()}
        print(
            f"{size} scenarios, {name}: passes itself {share['passes itself']:.1%} (peer "
            f"{share['peer passes itself']:.1%}) in {share['drives']:.1f} drives a route; catches "
            f"one that always collides {share['always collides']:.1%}, one that half the time does "
            f"{share['half collides']:.1%}, 20 points more risk in all {share['all riskier']:.1%}",
            flush=True,
        )


class Erratic(RouteFollower):
    """Follows each route at a speed that no seed decides."""

    def reset(self, seed):
        self.haste = 1 + secrets.randbelow(1000) / 1000

    def plan(self, observation):
        return Plan(super().plan(observation).poses, dt_s=0.5 / self.haste)


def driven(planner, baselines, runs):
    """Each run's status against a baseline of the same planner."""
    statuses = Counter()
    for _ in range(baselines):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "suite.yaml").write_text(SUITE)
            spec, baseline = PlannerSpec.resolve(planner), folder / "baseline.json"
            asked = Regression(folder / "suite.yaml", spec, Embedded(), baseline, replays=False)
            regress(replace(asked, update_baseline=True), folder / "baseline", Execution(0))
            for run in range(runs):
                judged = regress(asked, folder / str(run), Execution(0))
                statuses[judged.comparison.status.value] += 1
    return dict(statuses)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, help="simulated, of each kind and size")
    parser.add_argument("--sizes", type=int, nargs="*", default=TRIALS, help="of simulated suites")
    parser.add_argument("--baselines", type=int, default=2, help="of each driven planner")
    parser.add_argument("--runs", type=int, default=3, help="against each of those")
    options = parser.parse_args()
    for size in options.sizes:
        simulate(np.random.default_rng(size), size, options.trials or TRIALS.get(size, 100))
    for planner in ("gate:Erratic", "route-follower"):
        statuses = driven(planner, options.baselines, options.runs)
        print(f"driven, {planner} against itself: {statuses}")


if __name__ == "__main__":
    main()
