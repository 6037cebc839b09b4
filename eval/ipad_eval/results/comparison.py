"""Pair a candidate's results with a baseline's, and give every scenario its verdict."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from statistics import fmean

import numpy as np

from ipad_eval.results.baselines import Key, Result, ResultSet
from ipad_eval.results.evidence import Shift, shifts_between
from ipad_eval.results.expectations import SUCCEEDS, Expectation, unmet
from ipad_eval.results.statistics import Estimate, estimate_mean
from ipad_eval.results.verdicts import Finding, Noise, Verdict, judge, judge_together
from ipad_sim.core.errors import InputError

TOLERANCE = 0.01
"""The default, as a share of the full score."""

_DEFAULT_EXPECTATIONS = (Expectation(SUCCEEDS),)
_URGENCY = {verdict: place for place, verdict in enumerate(Verdict)}


class GateStatus(str, Enum):
    INCOMPLETE = "incomplete"
    FAILED = "failed"
    UNDECIDED = "undecided"
    PASSED = "passed"


@dataclass(slots=True)
class Pair:
    """One scenario and seed in both runs.

    Attributes:
        before: None where the baseline has no valid result.
        unmet_before: The expectations that its first drive broke; likewise `unmet_after`.
        shifts: The ways in which their drives differ.
        divergence: Where the two first drives part, if their traces are at hand.
        wants_drives: Whether driving it again could change the gate's findings.
    """

    before: Result | None
    after: Result
    unmet_before: Sequence[str]
    unmet_after: Sequence[str]
    shifts: Sequence[Shift] = ()
    divergence: str = ""
    verdict: Verdict = Verdict.UNCHANGED
    wants_drives: bool = False

    @property
    def change(self) -> int:
        """-1 if it got worse in any way, else 1 if it got better in any, else 0."""
        if any(shift.is_worse for shift in self.shifts):
            return -1
        return int(any(shift.reversed().is_worse for shift in self.shifts))

    @property
    def gain(self) -> float:
        """Of the mean score."""
        return mean_score(self.after) - mean_score(self.before or self.after)


@dataclass(frozen=True, slots=True)
class JudgedScenario:
    """A scenario over all its seeds. `objection` is why it fails the gate, if it does."""

    name: str
    pairs: Sequence[Pair]
    verdict: Verdict
    objection: str = ""

    def count(self, change: int) -> int:
        return sum(pair.change == change for pair in self.pairs)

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
class Demands:
    """What a suite asks. The candidate's scenarios are then the ones that count.

    Attributes:
        expectations: By scenario. What is new to the baseline must meet them.
        lacking: The baseline's scenarios that the suite still lists and the run does not have.
    """

    expectations: Mapping[str, Sequence[Expectation]]
    lacking: Collection[str] = field(default_factory=frozenset)


@dataclass(frozen=True)
class Comparison:
    """The gate's findings.

    Attributes:
        tolerance: In the metric's own scale.
        total_fell: Whether noisy results, taken together, are worse; likewise `total_rose`.
    """

    baseline: ResultSet | None
    candidate: ResultSet
    tolerance: float
    noise: Noise
    total_fell: bool
    total_rose: bool
    scenarios: Sequence[JudgedScenario]

    @cached_property
    def pairs(self) -> list[Pair]:
        return [pair for scenario in self.scenarios for pair in scenario.pairs]

    @cached_property
    def status(self) -> GateStatus:
        if any(pair.verdict is Verdict.INCOMPLETE for pair in self.pairs):
            return GateStatus.INCOMPLETE
        if self.total_fell or self.noise.appeared or any(s.objection for s in self.scenarios):
            return GateStatus.FAILED
        if self.combined_fell:
            return GateStatus.FAILED if self.noise.exact else GateStatus.UNDECIDED
        return GateStatus.UNDECIDED if self.counts[Verdict.UNDECIDED] else GateStatus.PASSED

    @cached_property
    def stages(self) -> dict[str, Total]:
        """Two stages' totals. They are compared only if both sides are of the same scenes."""
        before, after = (
            each and each.scenes and each.scenes.stages for each in (self.baseline, self.candidate)
        )
        if self.baseline and len(self.baseline.results) != len(self.candidate.results):
            before = None
        if any(pair.before is None for pair in self.pairs):
            before = None
        totals = {}
        for place, name in enumerate(("stage_one", "stage_two", "combined") if after else ()):
            assert after
            paired = (before[place], after[place] - before[place]) if before else ()
            totals[name] = Total(Estimate(after[place]), *map(Estimate, paired))
        return totals

    @property
    def combined_fell(self) -> bool:
        """It can fall where no scene does, since a plan's end decides which followers count."""
        change = self.stages["combined"].difference if self.stages else None
        return change is not None and change.mean < -self.tolerance

    @property
    def dropped(self) -> list[Result]:
        """The baseline's results for scenarios and seeds that the suite no longer has."""
        kept = {pair.after.key for pair in self.pairs}
        results = self.baseline.results if self.baseline else ()
        return [each for each in results if each.key not in kept]

    @cached_property
    def counts(self) -> Counter[Verdict]:
        return Counter(scenario.verdict for scenario in self.scenarios)

    @cached_property
    def totals(self) -> dict[str, Total]:
        """`score` and `pass_rate` of the first drives, over what the baseline has, if any."""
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
        if self.stages:
            totals |= self.stages
            totals["score"] = totals.pop("combined")
        return totals


def compare(
    baseline: ResultSet | None,
    candidate: ResultSet,
    *,
    demands: Demands | None = None,
    tolerance: float | None = None,
    divergences: Mapping[str, Mapping[int, str]] | None = None,
) -> Comparison:
    """Judge every scenario.

    Args:
        demands: A suite's. Without them, whatever only the baseline has is incomplete.
        divergences: By scenario and seed, for `Pair.divergence`.
    """
    tolerance = TOLERANCE * candidate.full_score if tolerance is None else tolerance
    if not 0 <= tolerance < candidate.full_score:
        raise InputError(f"The tolerance must be below the full score, {candidate.full_score:g}.")
    noise = Noise()
    if baseline is not None:
        metric = baseline.metric if candidate.may_be_of(baseline.metric) else candidate.metric
        check_alike(baseline, metric, candidate.simulator, candidate.images)
        check_overlap(baseline, {each.key: each.definition for each in candidate.results})
        noise = Noise.between(baseline, candidate)

    pairs = _pairs(baseline, candidate, demands, tolerance)
    varying = [pair for pair in pairs if pair.shifts]
    by_scenario: dict[str, list[Pair]] = {}
    for pair in pairs:
        finding = _judge_pair(pair, noise, len(varying), is_suite=demands is not None)
        pair.verdict, pair.wants_drives = finding.verdict, finding.wants_drives
        pair.divergence = (divergences or {}).get(pair.after.scenario, {}).get(pair.after.seed, "")
        by_scenario.setdefault(pair.after.scenario, []).append(pair)

    fell = rose = False
    if not noise.exact:
        several_seeds = [
            group
            for seeds in by_scenario.values()
            if len(group := [pair for pair in seeds if pair.shifts]) > 1
        ]
        for group in several_seeds:
            _judge_group(group, tolerance, len(several_seeds))
        fell = _judge_group(varying, tolerance)
        rose = not (fell or noise.same_planner) and _rose(varying, tolerance)
    scenarios = [
        _scenario(name, seeds, is_suite=demands is not None) for name, seeds in by_scenario.items()
    ]
    return Comparison(baseline, candidate, tolerance, noise, fell, rose, scenarios)


def check_alike(baseline: ResultSet, metric: str, simulator: str, images: str = "") -> None:
    """Refuse a baseline that measures something other than the candidate does."""
    metric = baseline.metric if baseline.may_be_of(metric) else metric
    for what, new in (("metric", metric), ("simulator", simulator)):
        if (old := getattr(baseline, what)) != new:
            raise InputError(
                f"The baseline's {what} is {old} and the candidate's is {new}. "
                "Such scores cannot be compared."
            )
    if images and baseline.images and images != baseline.images:
        raise InputError(
            f"The baseline's planner saw {baseline.images} images and the candidate's {images} "
            "ones. Such scores cannot be compared: run both with the same cameras."
        )


def check_overlap(baseline: ResultSet, definitions: Mapping[Key, str]) -> None:
    """Refuse a baseline of other routes than these: `Result.definition` by scenario and seed."""
    shared = [each for each in baseline.results if each.key in definitions and not each.any_problem]
    if not shared:
        raise InputError(
            "The baseline has no valid result for any of the candidate's scenarios and seeds. "
            "Run both on the same scenarios with the same seeds."
        )
    for old in shared:
        new = definitions[old.key]
        if old.definition and new and old.definition != new:
            raise InputError(
                f"Route {old.scenario} is not the route that the baseline drove under that name. "
                "If the change is meant, make a new baseline."
            )


def check_measured(results: Iterable[Result], wanted: Iterable[Expectation], whose: str) -> None:
    """Refuse results without a measure that is asked about, since nothing could then be worse."""
    needed = {each.measure for each in wanted} - {""}
    for result in results if needed else ():
        for sample in () if result.any_problem else result.samples:
            if lacking := needed - sample.measures.keys():
                raise InputError(
                    f"The {whose} has no {min(lacking)!r} for {result.scenario}, and the suite "
                    "asks about it. Make it again, with the suite's plugins, in the embedded world."
                )


def mean_score(result: Result) -> float:
    return fmean(each.score for each in result.samples)


def _pairs(
    baseline: ResultSet | None, candidate: ResultSet, demands: Demands | None, tolerance: float
) -> list[Pair]:
    before = {each.key: each for each in (baseline.results if baseline else ())}
    after = {each.key: each for each in candidate.results}
    for name, seed in before:
        if (name, seed) not in after and (demands is None or name in demands.lacking):
            problem = "The baseline has it, and this run does not."
            after[name, seed] = Result(scenario=name, seed=seed, score=0.0, problem=problem)
    counted = all(each.format_version > 1 for each in (baseline, candidate) if each)
    expectations = demands.expectations if demands else {}
    pairs = []
    for key, new in after.items():
        wanted = expectations.get(new.scenario, _DEFAULT_EXPECTATIONS)
        unmet_after = [each.words for each in wanted] if new.problem else unmet(wanted, new)
        old = before.get(key)
        if old is None or old.any_problem:
            in_repeats = [words for each in new.repeats for words in unmet(wanted, each)]
            pairs.append(Pair(None, new, (), list(dict.fromkeys(unmet_after + in_repeats))))
            continue
        check_measured([old], wanted, "baseline")
        check_measured([new], wanted, "run")
        pairs.append(Pair(old, new, unmet(wanted, old), unmet_after))
        if not new.any_problem:
            pairs[-1].shifts = shifts_between(
                old.samples, new.samples, wanted, tolerance, causes_are_counted=counted
            )
    return pairs


def _judge_pair(pair: Pair, noise: Noise, varying: int, *, is_suite: bool) -> Finding:
    if pair.after.any_problem:
        return Finding(Verdict.INCOMPLETE)
    if pair.before is None:  # Without a suite, nothing says whether a failure here is acceptable.
        return Finding(Verdict.UNDECIDED if pair.unmet_after and not is_suite else Verdict.NEW)
    return judge(pair.shifts, noise, varying)


def _judge_group(group: Sequence[Pair], tolerance: float, groups: int = 1) -> bool:
    """Whether pairs are worse together. If so, those that are worse at all have regressed."""
    finding = judge_together([(p.before, p.after) for p in group if p.before], tolerance, groups)
    fell = finding.verdict is Verdict.REGRESSED
    fewest = min((len(pair.after.samples) for pair in group), default=0)
    is_open = finding.wants_drives and all(p.verdict is not Verdict.REGRESSED for p in group)
    for pair in group:
        if fell and pair.change < 0:
            pair.verdict, pair.wants_drives = Verdict.REGRESSED, False
        elif is_open and len(pair.after.samples) == fewest:
            pair.wants_drives = True
    return fell


def _rose(varying: Sequence[Pair], tolerance: float) -> bool:
    """Whether pairs are better together. If so, those that are only better have improved."""
    swapped = [
        (pair.after.model_copy(update={"repeats": ()}), pair.before)
        for pair in varying
        if pair.before
    ]
    rose = judge_together(swapped, tolerance).verdict is Verdict.REGRESSED
    for pair in varying:
        if rose and pair.change > 0:
            pair.verdict = Verdict.IMPROVED
    return rose


def _scenario(name: str, pairs: Sequence[Pair], *, is_suite: bool) -> JudgedScenario:
    verdicts = {pair.verdict for pair in pairs}
    verdict = min(verdicts - {Verdict.NEW} or verdicts, key=_URGENCY.__getitem__)
    if verdict is Verdict.REGRESSED:
        return JudgedScenario(name, pairs, verdict, "It is worse than in the baseline.")
    return JudgedScenario(name, pairs, verdict, _other_objection(pairs, is_suite=is_suite))


def _other_objection(pairs: Sequence[Pair], *, is_suite: bool) -> str:
    for pair in pairs:
        if pair.after.any_problem:
            continue
        if is_suite and pair.before is None and pair.unmet_after:
            return f"It does not meet: {', '.join(pair.unmet_after)}."
        if all(each.hazard_missed for each in pair.after.samples) and not pair.unmet_after:
            return "Its hazard never fired, so it tested nothing. Change the route, or drop it."
    return ""


def _measures(pair: Pair) -> list[list[float]]:
    """Score and pass, before and after."""
    before = pair.before.score if pair.before else 0.0
    return [[before, pair.after.score], [not pair.unmet_before, not pair.unmet_after]]
