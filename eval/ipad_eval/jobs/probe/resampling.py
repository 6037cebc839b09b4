"""Bootstrap intervals, shuffled-label nulls and rank correlation. All resampling is seeded."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from ipad_eval.jobs.probe import metrics
from ipad_eval.jobs.probe.metrics import Axis
from ipad_sim.core.arrays import Floats, Ints

RESAMPLES = 1000
LEAST_TO_CORRELATE = 3
_TAILS = (0.025, 0.975)

Interval = tuple[float, float]


class Correlation(NamedTuple):
    """Spearman's rho, its bootstrap interval, and its two-sided permutation p-value."""

    rho: float
    interval: Interval | None
    p_value: float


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


def resampled_coherence(deltas: Floats, categories: Ints, axis: Axis, counts: Ints) -> Floats:
    """Coherence (R,) in each resample (R, N)."""
    return _mean_cosine(deltas, counts * metrics.signs(categories, axis))


def shuffled_coherence(deltas: Floats, categories: Ints, axis: Axis) -> Floats:
    """Coherence (R,) after shuffling the categories among all the deltas."""
    shuffled = np.random.default_rng(0).permuted(np.tile(categories, (RESAMPLES, 1)), axis=1)
    return _mean_cosine(deltas, metrics.signs(shuffled, axis))


def _mean_cosine(deltas: Floats, weights: Floats) -> Floats:
    """The mean cosine between different deltas, each counted with a signed weight (R, N).

    A delta that is drawn twice is not compared with itself, which would raise every resample.
    """
    directions = metrics.unit(deltas)
    among_all = np.square(weights @ directions).sum(axis=1)
    with_itself = np.square(weights) @ np.square(directions).sum(axis=1)
    couples = np.square(np.abs(weights).sum(axis=1)) - np.square(weights).sum(axis=1)
    return np.asarray((among_all - with_itself) / couples)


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
