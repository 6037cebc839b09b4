"""How each measure of the drives moved against the baseline."""

from statistics import fmean
from typing import NamedTuple

from ipad_eval.report.content import Table
from ipad_eval.results.baselines import Result
from ipad_eval.results.comparison import Comparison, Pair
from ipad_sim.episode.measures import BUNDLED

_HEADINGS = ("", "Baseline", "Candidate", "Difference", "Largest change", "In")


class Margin(NamedTuple):
    """One measure's means over the drives that both sides have, and where it moved most."""

    baseline: float
    candidate: float
    largest_change: float
    scenario: str


def moves(pair: Pair) -> dict[str, tuple[float, float]]:
    """Before and after, of each measure that both sides have, as means of their repeats."""
    before, after = _means(pair.before) if pair.before else {}, _means(pair.after)
    return {name: (before[name], value) for name, value in after.items() if name in before}


def margins(comparison: Comparison) -> dict[str, Margin]:
    rows: dict[str, list[tuple[float, float, str]]] = {}
    for pair in comparison.pairs:
        for name, values in moves(pair).items():
            rows.setdefault(name, []).append((*values, pair.after.scenario))
    found = {}
    for name, own in rows.items():
        before, after, scenario = max(own, key=lambda row: abs(row[1] - row[0]))
        means = fmean(row[0] for row in own), fmean(row[1] for row in own)
        found[name] = Margin(*means, after - before, scenario if after != before else "")
    return found


def margin_tables(comparison: Comparison) -> list[Table]:
    rows = [
        (titled(name), f"{old:.2f}", f"{new:.2f}", f"{new - old:+.2f}", f"{most:+.2f}", scenario)
        for name, (old, new, most, scenario) in margins(comparison).items()
    ]
    return [Table("Measure, mean of drives", _HEADINGS, rows)] if rows else []


def titled(name: str) -> str:
    return f"{name}, {BUNDLED[name].unit}" if name in BUNDLED else name


def _means(result: Result) -> dict[str, float]:
    samples = [each.measures for each in result.samples]
    names = [name for name in result.measures if all(name in each for each in samples)]
    return {name: round(fmean(each[name] for each in samples), 6) for name in names}
