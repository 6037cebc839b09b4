"""Gathering the gate's evidence: which results to produce again, and how often."""

from collections.abc import Callable, Mapping, Sequence
from math import ceil

from ipad_eval.results.baselines import Key, Result, ResultSample, ResultSet
from ipad_eval.results.comparison import Comparison, GateStatus
from ipad_eval.results.verdicts import ALWAYS, LEAST_TO_SHOW_NOISE

REPEATS = 10
"""The default drives of each result in a noisy baseline. A suspect result gets twice as many."""
DRIVES_TO_TRUST = 5
"""Noise that is absent from so many drives shows in the next under 7% of the time."""

_LEAST_CHECKED = 6
_SHARE_CHECKED = 0.1

Again = Callable[[Sequence[tuple[Key, int]]], Sequence[Result]]
"""Produces each of some results again. The number tells the repeats of one key apart, from 1."""


def record_noise(found: ResultSet, again: Again, repeats: int = REPEATS) -> ResultSet:
    """A baseline: every result a few times, and `repeats` times if any of that differs."""
    for drives in (min(DRIVES_TO_TRUST, repeats), repeats):
        if found.complete and (drives <= DRIVES_TO_TRUST or found.repeatable is False):
            found = _extended(found, {each.key: drives for each in found.results}, again)
    return found


def settle(
    found: ResultSet, judge: Callable[[ResultSet], Comparison], again: Again, repeats: int = REPEATS
) -> Comparison:
    """Judge a run, producing again whatever is in doubt until it is not, or the budget is spent."""
    comparison = judge(found)
    if comparison.noise.exact and comparison.status is GateStatus.PASSED and repeats > 1:
        found = _extended(found, dict.fromkeys(_to_check(comparison), 2), again)
        comparison = judge(found)
    elif _has_noisy_baseline(comparison):  # One clean drive says little of a noisy planner.
        drives = min(LEAST_TO_SHOW_NOISE, repeats)
        found = _extended(found, {each.key: drives for each in found.results}, again)
        comparison = judge(found)
    while comparison.status is not GateStatus.INCOMPLETE:
        wanted = {
            pair.after.key: min(_next_look(drives), 2 * repeats)
            for pair in comparison.pairs
            if pair.wants_drives and (drives := len(pair.after.samples)) < 2 * repeats
        }
        if not wanted:
            break
        found = _extended(found, wanted, again)
        comparison = judge(found)
    return comparison


def _has_noisy_baseline(comparison: Comparison) -> bool:
    baseline = comparison.baseline
    if baseline is None or comparison.status is GateStatus.INCOMPLETE:
        return False
    return baseline.repeatable is False and any(each.repeats for each in baseline.results)


def _next_look(drives: int) -> int:
    """Few looks, since each one is a chance to be wrong, and starts the workers anew."""
    return next((each for each in (LEAST_TO_SHOW_NOISE, ALWAYS) if each > drives), 2 * drives)


def _to_check(comparison: Comparison) -> list[Key]:
    """Some of the results that are not the baseline's, to see whether the planner still repeats."""
    changed = [
        pair.after.key
        for pair in comparison.pairs
        if pair.before is None or pair.before.fingerprint != pair.after.fingerprint
    ]
    count = min(len(changed), max(_LEAST_CHECKED, ceil(_SHARE_CHECKED * len(changed))))
    return [changed[-1 - number * len(changed) // count] for number in range(count)]


def _extended(found: ResultSet, drives: Mapping[Key, int], again: Again) -> ResultSet:
    """With so many samples in all for each of these keys."""
    first = {each.key: each for each in found.results}
    asked = [
        (key, number)
        for key, total in drives.items()
        for number in range(len(first[key].samples), total)
    ]
    if not asked:
        return found
    added: dict[Key, list[ResultSample]] = {}
    repeatable = found.repeatable is not False
    for (key, _), result in zip(asked, again(asked), strict=True):
        added.setdefault(key, []).append(result.as_sample())
        repeatable &= bool(result.problem) or result.fingerprint == first[key].fingerprint
    return found.with_repeats(added, repeatable)
