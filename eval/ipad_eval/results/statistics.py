"""Intervals, resampling and rank tests. What is random is seeded, so a verdict never varies."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from scipy import stats

from ipad_sim.core.arrays import Floats, Ints

CONFIDENCE = 0.95
RESAMPLES = 1000
LEAST_TO_CORRELATE = 3

_TAILS = ((1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2)
_MOST_TO_BOOTSTRAP = 2000
"""The mean of more values is as good as normal, and resampling them is slow."""
_MOST_TO_CONVOLVE = 30

Interval = tuple[float, float]
TwoSamples = tuple[tuple[float, ...], tuple[float, ...]]
"""Values from before and after a change, all drawn under the same conditions."""


class Estimate(NamedTuple):
    """A mean, and the ends of its interval."""

    mean: float
    low: float | None = None
    high: float | None = None


class Correlation(NamedTuple):
    """Spearman's rho, its bootstrap interval, and its two-sided permutation p-value."""

    rho: float
    interval: Interval | None
    p_value: float


def estimate_mean(values: Floats) -> Estimate:
    """The mean of independent values (N,), with a percentile bootstrap interval if N is over 1."""
    mean = float(values.mean())
    if len(values) == 1:
        return Estimate(mean)
    if np.ptp(values) == 0:
        return Estimate(mean, mean, mean)
    if len(values) > _MOST_TO_BOOTSTRAP:
        low, high = stats.norm.interval(CONFIDENCE, mean, stats.sem(values))
    else:
        low, high = stats.bootstrap(
            (values,),
            np.mean,
            n_resamples=2 * RESAMPLES - 1,
            confidence_level=CONFIDENCE,
            method="percentile",
            random_state=np.random.default_rng(0),
        ).confidence_interval
    return Estimate(mean, float(low), float(high))


def chance_of_rise(groups: Sequence[TwoSamples]) -> float:
    """How often shuffling within each group would rank the later values as high as they are.

    This is the mid-p of a one-sided, stratified rank-sum test. With one group of zeros and ones it
    is Fisher's test, and with pairs the sign test. SciPy's exact tests allow no ties and no strata.
    """
    sums = [_rank_sum(*group) for group in groups]
    observed = sum(each.observed for each in sums)
    if len(sums) <= _MOST_TO_CONVOLVE:
        chances = reduce(np.convolve, (each.chances for each in sums), np.ones(1))
        return float(chances[observed] / 2 + chances[observed + 1 :].sum())
    mean, variance, third = np.sum([each.cumulants for each in sums], axis=0)
    if not variance:
        return 0.5
    return float(stats.pearson3.sf(observed, third / variance**1.5, mean, variance**0.5))


class _RankSum(NamedTuple):
    """A sum of ranks, and the chance (S,) of each sum from 0, with their first three cumulants."""

    observed: int
    chances: Floats
    cumulants: tuple[float, float, float]


def _rank_sum(before: tuple[float, ...], after: tuple[float, ...]) -> _RankSum:
    pooled = before + after
    # Twice the mid-rank, which is a whole number.
    ranks = {x: sum((y < x) + (y <= x) for y in pooled) - 1 for x in set(pooled)}
    shuffled = _shuffled_sums(tuple(sorted(ranks[x] for x in pooled)), len(after))
    return _RankSum(sum(ranks[x] for x in after), *shuffled)


@lru_cache(maxsize=4096)
def _shuffled_sums(ranks: tuple[int, ...], drawn: int) -> tuple[Floats, tuple[float, float, float]]:
    size = sum(ranks[-drawn:]) + 1
    ways = np.zeros((drawn + 1, size))  # By how many ranks are chosen, and their sum.
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, : size - rank].copy()
    chances, sums = ways[drawn] / ways[drawn].sum(), np.arange(size)
    mean = float(chances @ sums)
    return chances, (mean, float(chances @ (sums - mean) ** 2), float(chances @ (sums - mean) ** 3))


def interval(draws: Floats) -> Interval | None:
    """The middle 95% of those draws (R,) that are defined, if any are."""
    draws = draws[np.isfinite(draws)]
    if not len(draws):
        return None
    low, high = np.quantile(draws, _TAILS).tolist()
    return low, high


def draw_within(strata: Ints) -> Ints:
    """How often (R, N) each item is drawn, when every stratum (N,) keeps its size."""
    rng = np.random.default_rng(0)
    counts = np.zeros((RESAMPLES, len(strata)), int)
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        shares = np.full(len(members), 1 / len(members))
        counts[:, members] = rng.multinomial(len(members), shares, RESAMPLES)
    return counts


def draw_clusters(clusters: Ints) -> Ints:
    """How often (R, N) each item is drawn, when whole clusters (N,) are drawn."""
    found, membership = np.unique(clusters, return_inverse=True)
    return draw_within(np.zeros(len(found), int))[:, membership]


def spearman(first: Floats, second: Floats) -> Correlation | None:
    """The rank correlation of two series (N,); None if they are too short or one is constant."""
    if len(first) < LEAST_TO_CORRELATE or not np.ptp(first) or not np.ptp(second):
        return None
    rng = np.random.default_rng(0)
    drawn = rng.integers(len(first), size=(RESAMPLES, len(first)))
    test = stats.permutation_test(
        (first,),
        lambda shuffled, axis: _rank_correlation(shuffled, second),
        permutation_type="pairings",
        vectorized=True,
        random_state=rng,
    )
    spread = interval(_rank_correlation(first[drawn], second[drawn]))
    return Correlation(float(test.statistic), spread, float(test.pvalue))


def _rank_correlation(first: Floats, second: Floats) -> Floats:
    """Along the last axis; NaN where a series is constant."""
    middle = (first.shape[-1] + 1) / 2
    ours, theirs = (stats.rankdata(series, axis=-1) - middle for series in (first, second))
    with np.errstate(invalid="ignore"):
        return np.asarray(
            (ours * theirs).sum(-1) / np.sqrt((ours**2).sum(-1) * (theirs**2).sum(-1))
        )
