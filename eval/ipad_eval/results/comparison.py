"""Pair a candidate's results with a baseline's, and tell real changes from noise.

Where runs repeat exactly, every change is real. Elsewhere a change counts only if a permutation
test finds it, in the total or in one scenario. The tests' levels add up to under 5%, which bounds
how often a noisy planner fails against itself. docs/regression.md states the rules.
"""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

import numpy as np

from ipad_eval.results.baselines import Result, ResultSet
from ipad_eval.results.expectations import SUCCEEDS, Expectation, unmet
from ipad_eval.results.statistics import Estimate, can_fall, estimate_mean, falls, falls_overall
from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError

TOLERANCE = 0.01
"""The default, as a share of the full score."""

TOTAL_LEVEL = 0.02
SCENARIO_LEVEL = 0.025
"""Shared among the scenarios that changed."""

_ROUNDING = 1e-9
_DEFAULT_EXPECTATIONS = (Expectation(SUCCEEDS),)


class Verdict(str, Enum):
    """What became of a scenario, most urgent first."""

    REGRESSED = "regressed"
    INCOMPLETE = "incomplete"
    FLAKY = "flaky"
    NEW = "new"
    IMPROVED = "improved"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Pair:
    """One scenario and seed in both runs.

    Attributes:
        before: None where the baseline has no valid result.
        unmet_before: The expectations that the baseline broke; likewise `unmet_after`.
        change: -1 if it got worse, 1 if better, and 0 if within the tolerance or not comparable.
        divergence: Where the two drives part, if their traces are at hand.
    """

    before: Result | None
    after: Result
    unmet_before: Sequence[str]
    unmet_after: Sequence[str]
    change: int
    divergence: str = ""


@dataclass(frozen=True)
class Scenario:
    """A scenario over all its seeds. `objection` is why it fails the gate, if it does."""

    name: str
    pairs: Sequence[Pair]
    verdict: Verdict
    objection: str = ""

    def count(self, change: int) -> int:
        return sum(pair.change == change for pair in self.pairs)

    @property
    def comparable(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.before and not pair.after.problem]

    @property
    def already_failed(self) -> bool:
        return any(pair.unmet_before for pair in self.pairs)


@dataclass(frozen=True)
class Total:
    """Means over scenarios. Without a baseline there is only `candidate`."""

    candidate: Estimate
    baseline: Estimate | None = None
    difference: Estimate | None = None


@dataclass(frozen=True)
class Comparison:
    """The gate's findings.

    Attributes:
        tolerance: In the metric's own scale.
        exact: Whether the runs were taken to be repeatable.
        total_fell: Whether the test on all pairs together found a fall; likewise `total_rose`.
    """

    baseline: ResultSet | None
    candidate: ResultSet
    tolerance: float
    exact: bool
    total_fell: bool
    total_rose: bool
    scenarios: Sequence[Scenario]

    @property
    def complete(self) -> bool:
        return not any(pair.after.problem for each in self.scenarios for pair in each.pairs)

    @property
    def failed(self) -> bool:
        return self.total_fell or any(scenario.objection for scenario in self.scenarios)

    @property
    def dropped(self) -> list[Result]:
        """The baseline's results for scenarios and seeds that the suite no longer has."""
        kept = {(each.name, pair.after.seed) for each in self.scenarios for pair in each.pairs}
        results = self.baseline.results if self.baseline else ()
        return [each for each in results if (each.scenario, each.seed) not in kept]

    @property
    def seeds_needed(self) -> int:
        """The fewest with which one scenario's own test could find a fall through noise."""
        level = _scenario_level(self.scenarios)
        return next(seeds for seeds in itertools.count(1) if can_fall(seeds, level))

    @property
    def counts(self) -> Counter[Verdict]:
        return Counter(scenario.verdict for scenario in self.scenarios)

    @cached_property
    def totals(self) -> dict[str, Total]:
        """`score` and `pass_rate`. With a baseline they cover only what both runs have."""
        groups = [
            pairs
            for scenario in self.scenarios
            if (pairs := [pair for pair in scenario.pairs if pair.before or not self.baseline])
        ]
        # Scenarios are resampled whole, since one scenario's seeds are alike.
        sizes = np.array([len(pairs) for pairs in groups])
        measures = np.array([_measures(pair) for pairs in groups for pair in pairs])
        means = np.add.reduceat(measures, np.cumsum(sizes) - sizes) / sizes[:, None, None]
        totals = {}
        for name, (before, after) in zip(
            ("score", "pass_rate"), means.transpose(1, 2, 0), strict=True
        ):
            paired = (estimate_mean(before), estimate_mean(after - before)) if self.baseline else ()
            totals[name] = Total(estimate_mean(after), *paired)
        return totals


def compare(
    baseline: ResultSet | None,
    candidate: ResultSet,
    *,
    expectations: Mapping[str, Sequence[Expectation]] | None = None,
    tolerance: float | None = None,
    divergences: Mapping[str, Mapping[int, str]] | None = None,
) -> Comparison:
    """Judge every scenario.

    Args:
        expectations: A suite's, by scenario. With them, the candidate's scenarios are the ones
            that count, and those new to the baseline must meet them. Without them, whatever the
            baseline has and the candidate lacks is incomplete.
        divergences: By scenario and seed, for `Pair.divergence`.
    """
    tolerance = TOLERANCE * candidate.full_score if tolerance is None else tolerance
    if not 0 <= tolerance < candidate.full_score:
        raise InputError(f"The tolerance must be below the full score, {candidate.full_score:g}.")
    if baseline is not None:
        check_alike(baseline, candidate.metric, candidate.simulator)
        check_overlap(baseline, {(r.scenario, r.seed): r.definition for r in candidate.results})
    before = {(each.scenario, each.seed): each for each in (baseline.results if baseline else ())}
    after = {(each.scenario, each.seed): each for each in candidate.results}
    if expectations is None:
        for name, seed in (key for key in before if key not in after):
            problem = "The candidate has no result for it."
            after[name, seed] = Result(scenario=name, seed=seed, score=0.0, problem=problem)
    groups: dict[str, list[Pair]] = {}
    for (name, seed), result in after.items():
        wanted = _DEFAULT_EXPECTATIONS if expectations is None else expectations[name]
        pair = _pair(before.get((name, seed)), result, wanted, tolerance)
        divergence = (divergences or {}).get(name, {}).get(seed, "")
        groups.setdefault(name, []).append(replace(pair, divergence=divergence))
    scenarios = [Scenario(name, pairs, Verdict.UNCHANGED) for name, pairs in groups.items()]
    judge = _Judge(baseline, candidate, scenarios)
    for index, scenario in enumerate(scenarios):
        verdict = judge.verdict(scenario)
        if verdict is Verdict.REGRESSED and (judge.total_moved[-1] or judge.proves(scenario, -1)):
            objection = "It is worse than in the baseline."
        else:
            objection = _other_objection(scenario, is_suite=expectations is not None)
        scenarios[index] = replace(scenario, verdict=verdict, objection=objection)
    fell, rose = judge.total_moved[-1], judge.total_moved[1]
    return Comparison(baseline, candidate, tolerance, judge.exact, fell, rose, scenarios)


def check_alike(baseline: ResultSet, metric: str, simulator: str) -> None:
    """Refuse a baseline that measures something other than the candidate does."""
    for what, new in (("metric", metric), ("simulator", simulator)):
        if (old := getattr(baseline, what)) != new:
            raise InputError(
                f"The baseline's {what} is {old} and the candidate's is {new}. "
                "Such scores cannot be compared."
            )


def check_overlap(baseline: ResultSet, definitions: Mapping[tuple[str, int], str]) -> None:
    """Refuse a baseline of other routes than these: `Result.definition` by scenario and seed."""
    valid = (each for each in baseline.results if not each.problem)
    shared = [each for each in valid if (each.scenario, each.seed) in definitions]
    if not shared:
        raise InputError(
            "The baseline has no valid result for any of the candidate's scenarios and seeds. "
            "Run both on the same scenarios with the same seeds."
        )
    for old in shared:
        new = definitions[old.scenario, old.seed]
        if old.definition and new and old.definition != new:
            raise InputError(
                f"Route {old.scenario} is not the route that the baseline drove under that name. "
                "If the change is meant, make a new baseline."
            )


def _pair(
    before: Result | None, after: Result, wanted: Sequence[Expectation], tolerance: float
) -> Pair:
    unmet_after = [each.words for each in wanted] if after.problem else unmet(wanted, after)
    if before is None or before.problem:
        return Pair(None, after, (), unmet_after, 0)
    unmet_before = unmet(wanted, before)
    gain = after.score - before.score
    if after.problem:
        change = 0
    elif set(unmet_after) - set(unmet_before) or gain < -tolerance - _ROUNDING:
        change = -1
    else:
        change = int(len(unmet_after) < len(unmet_before) or gain > tolerance + _ROUNDING)
    return Pair(before, after, unmet_before, unmet_after, change)


def _measures(pair: Pair) -> list[list[float]]:
    """Score and pass, before and after."""
    before = pair.before.score if pair.before else 0.0
    return [[before, pair.after.score], [not pair.unmet_before, not pair.unmet_after]]


def _scenario_level(scenarios: Sequence[Scenario]) -> float:
    changed = sum(any(pair.change for pair in scenario.pairs) for scenario in scenarios)
    return SCENARIO_LEVEL / max(changed, 1)


class _Judge:
    """Decides scenarios' verdicts from what the whole comparison says about noise."""

    def __init__(
        self, baseline: ResultSet | None, candidate: ResultSet, scenarios: Sequence[Scenario]
    ) -> None:
        self._full_score = candidate.full_score
        pairs = [pair for scenario in scenarios for pair in scenario.pairs]
        claims = {baseline.repeatable if baseline else None, candidate.repeatable}
        self._repeatable = candidate.repeatable is True and False not in claims
        alike = [pair.before.fingerprint == pair.after.fingerprint for pair in pairs if pair.before]
        mostly_alike = False not in claims and 2 * sum(alike) > len(alike)
        swings = any(scenario.count(-1) and scenario.count(1) for scenario in scenarios)
        self.exact = (self._repeatable or mostly_alike) and not swings

        gains = np.diff(self._merits([pair for pair in pairs if pair.change]), axis=0)[0]
        self.total_moved = {
            direction: not self.exact and falls_overall(-direction * gains, TOTAL_LEVEL)
            for direction in (-1, 1)
        }
        self._level = _scenario_level(scenarios)

    def verdict(self, scenario: Scenario) -> Verdict:
        worse, better = scenario.count(-1), scenario.count(1)
        if worse and self._moved(scenario, -1):
            return Verdict.REGRESSED
        if any(pair.after.problem for pair in scenario.pairs):
            return Verdict.INCOMPLETE
        if better and self._moved(scenario, 1):
            return Verdict.IMPROVED
        if worse or better:
            return Verdict.FLAKY
        return Verdict.UNCHANGED if any(pair.before for pair in scenario.pairs) else Verdict.NEW

    def _moved(self, scenario: Scenario, direction: int) -> bool:
        """Once the totals show that the planners differ, most seeds moving one way is enough."""
        net = scenario.count(direction) - scenario.count(-direction)
        mostly = any(self.total_moved.values()) and 2 * net > len(scenario.comparable)
        return mostly or self.proves(scenario, direction)

    def proves(self, scenario: Scenario, direction: int) -> bool:
        """Whether a scenario with some change in this direction shows, by itself, a real move."""
        pairs = scenario.comparable
        net = scenario.count(direction) - scenario.count(-direction)
        if self.exact or (self._repeatable and net == len(pairs)):
            return True
        if net <= 0 or len(pairs) == 1:
            return False
        before, after = -direction * self._merits(pairs)
        return falls(before, after, self._level)

    def _merits(self, pairs: Sequence[Pair]) -> Floats:
        """(2, N), before and after: the score's share, plus one for meeting every expectation."""
        measures = np.array([_measures(pair) for pair in pairs]).reshape(-1, 2, 2)
        merits: Floats = measures[:, 0] / self._full_score + measures[:, 1]
        return merits.T


def _other_objection(scenario: Scenario, *, is_suite: bool) -> str:
    for pair in scenario.pairs:
        if pair.after.problem:
            continue
        if is_suite and pair.before is None and pair.unmet_after:
            return f"It does not meet: {', '.join(pair.unmet_after)}."
        if pair.after.hazard_missed and not pair.unmet_after:
            return "Its hazard never fired, so it tested nothing. Change the route, or drop it."
    return ""
