"""The gate's rule: from the evidence on each scenario and seed to a verdict.

A worse result is a regression until the same scenario shows that noise explains it.
docs/noise.md states the rule, and benchmarks/gate.py measures how often it errs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from ipad_eval.results.baselines import LOG_REPLAY, Result, ResultSet
from ipad_eval.results.evidence import Shift, chance_together

LEAST_TO_SHOW_NOISE = 4
"""Drives on each side, before a worse result may be put down to noise."""
ALWAYS = 10
"""Drives that are all worse than all of the baseline's prove a regression, in any suite."""

# Chances that noise alone explains a worse result. The first two are shared among all the
# results that vary, so that a large noisy suite passes against itself as often as a small one.
REGRESSED_LEVEL = 0.01
UNDECIDED_LEVEL = 0.04
NOISE_LEVEL = 0.2

TOGETHER_LEVEL = 0.005
TOGETHER_SUSPECT_LEVEL = 0.1


class Verdict(str, Enum):
    """What became of a scenario, most urgent first."""

    REGRESSED = "regressed"
    INCOMPLETE = "incomplete"
    UNDECIDED = "undecided"
    FLAKY = "flaky"
    NEW = "new"
    IMPROVED = "improved"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Noise:
    """What two runs show about noise.

    Attributes:
        same_planner: They have one planner hash.
        exact: The baseline has none, so every worse result is a regression.
        appeared: The baseline repeated itself, and the candidate does not.
    """

    same_planner: bool = False
    exact: bool = False
    appeared: bool = False

    @classmethod
    def between(cls, baseline: ResultSet, candidate: ResultSet) -> "Noise":
        same_planner = "" != baseline.planner_hash == candidate.planner_hash
        if same_planner and not any(result.repeats for result in baseline.results):
            # If one planner gives two results, a first half second that repeated proved nothing.
            return cls(same_planner)
        if baseline.repeatable is not None:
            appeared = baseline.repeatable and candidate.repeatable is False
            return cls(same_planner, baseline.repeatable, appeared)
        if candidate.repeatable is not None:
            return cls(same_planner, candidate.repeatable)
        exact = baseline.simulator == LOG_REPLAY or _mostly_alike(baseline, candidate)
        return cls(same_planner, exact)


@dataclass(frozen=True)
class Finding:
    """A verdict, and whether more drives of the candidate could change it."""

    verdict: Verdict
    wants_drives: bool = False


def judge(shifts: Sequence[Shift], noise: Noise, varying: int) -> Finding:
    """One scenario with one seed, given how many in the suite vary at all."""
    if not shifts:
        return Finding(Verdict.UNCHANGED)
    if worse := [shift for shift in shifts if shift.is_worse]:
        if noise.exact or any(_is_proven(shift, varying) for shift in worse):
            return Finding(Verdict.REGRESSED)
        if unexplained := [shift for shift in worse if not _is_noise(shift, varying)]:
            # Against a baseline without repeats, only "always worse" is left to prove.
            decidable = len(worse[0].before) >= LEAST_TO_SHOW_NOISE or any(
                shift.is_always_worse for shift in unexplained
            )
            return Finding(Verdict.UNDECIDED, wants_drives=decidable)
        return Finding(Verdict.FLAKY)
    better = [shift for shift in map(Shift.reversed, shifts) if shift.is_worse]
    certain = noise.exact and not noise.appeared
    if not noise.same_planner and any(certain or _is_proven(each, varying) for each in better):
        return Finding(Verdict.IMPROVED)
    return Finding(Verdict.FLAKY)


def judge_together(
    pairs: Sequence[tuple[Result, Result]], tolerance: float, groups: int = 1
) -> Finding:
    """Whether results are worse as a group, though none may be by itself. Never undecided.

    Args:
        pairs: The baseline's result and the candidate's.
        groups: How many such groups share the level.
    """
    # Results were driven again because they looked bad, so each gives the same number of samples.
    drives = min((len(after.samples) for _, after in pairs), default=0)
    chance = chance_together([(old.samples, new.samples[:drives]) for old, new in pairs], tolerance)
    if chance <= TOGETHER_LEVEL / groups:
        return Finding(Verdict.REGRESSED)
    suspect = chance <= TOGETHER_SUSPECT_LEVEL / groups
    in_baseline = min((len(before.samples) for before, _ in pairs), default=0)
    return Finding(Verdict.UNCHANGED, wants_drives=suspect and drives < in_baseline)


def _is_proven(shift: Shift, varying: int) -> bool:
    always = len(shift.after) >= ALWAYS and shift.is_always_worse
    return always or shift.chance <= REGRESSED_LEVEL / varying


def _is_noise(shift: Shift, varying: int) -> bool:
    """The more drives there are, the odder a result may look and still pass."""
    before, after = len(shift.before), len(shift.after)
    if min(before, after) < LEAST_TO_SHOW_NOISE or shift.is_always_worse:
        return False
    if after >= 2 * before:
        return shift.chance > UNDECIDED_LEVEL / varying
    return shift.chance >= NOISE_LEVEL


def _mostly_alike(baseline: ResultSet, candidate: ResultSet) -> bool:
    """For files that do not say whether their planner repeats itself."""
    before = {each.key: (each.fingerprint, each.score) for each in baseline.results}
    alike = [
        before[each.key] == (each.fingerprint, each.score)
        for each in candidate.results
        if each.key in before
    ]
    return 2 * sum(alike) > len(alike)
