"""Where two sets of scored scenes differ: in each sub-score, and in each kind of situation."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ipad_eval.results.comparison import Comparison
from ipad_eval.results.slices import Aspect, in_order

_ROUNDING = 2e-6


class Change(NamedTuple):
    """One figure's mean over the scenes that both sides have it for, and how many of them moved."""

    scenes: int
    baseline: float
    candidate: float
    difference: float
    lower: int
    higher: int


def sub_score_changes(comparison: Comparison) -> dict[str, Change]:
    """By name. Empty where the results are routes', or the baseline keeps no sub-scores."""
    facts = comparison.candidate.scenes
    names = facts.sub_scores if facts else ()
    values: dict[str, list[tuple[float, float]]] = {name: [] for name in names}
    for pair in comparison.pairs:
        before = pair.before.sub_scores if pair.before else ()
        for name, old, new in zip(names, before, pair.after.sub_scores, strict=False):
            if old is not None and new is not None:
                values[name].append((old, new))
    return {name: _change(both) for name, both in values.items() if both}


def slice_changes(comparison: Comparison) -> dict[Aspect, dict[str, Change]]:
    """The scenes' own scores, for each aspect that either side knows."""
    values: dict[Aspect, dict[str, list[tuple[float, float]]]] = {aspect: {} for aspect in Aspect}
    for pair in comparison.pairs:
        if pair.before is not None and not pair.after.problem:
            for aspect, label in {**pair.before.labels, **pair.after.labels}.items():
                both = pair.before.score, pair.after.score
                values[Aspect(aspect)].setdefault(label, []).append(both)
    return {
        aspect: {label: _change(by_label[label]) for label in in_order(by_label)}
        for aspect, by_label in values.items()
        if by_label
    }


def _change(both: Sequence[tuple[float, float]]) -> Change:
    before, after = (fmean(side) for side in zip(*both, strict=True))
    lower = sum(new < old - _ROUNDING for old, new in both)
    higher = sum(new > old + _ROUNDING for old, new in both)
    return Change(len(both), before, after, after - before, lower, higher)
