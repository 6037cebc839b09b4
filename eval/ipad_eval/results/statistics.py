"""Intervals and tests on paired results. Resampling is seeded, so a verdict never varies."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from ipad_sim.core.arrays import Floats

CONFIDENCE = 0.95

_RESAMPLES = 1999
_DRAWS_IN_THE_TAIL = 200
_BATCH = 500
_ROUNDING = 1e-9


class Estimate(NamedTuple):
    """A mean, and the ends of its bootstrap interval."""

    mean: float
    low: float
    high: float


def estimate_mean(values: Floats) -> Estimate:
    """The mean of independent values (N,), with a percentile interval."""
    mean = float(values.mean())
    if np.ptp(values) == 0:
        return Estimate(mean, mean, mean)
    low, high = stats.bootstrap(
        (values,),
        np.mean,
        n_resamples=_RESAMPLES,
        batch=_BATCH,
        confidence_level=CONFIDENCE,
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(mean, float(low), float(high))


def falls_overall(differences: Floats, level: float) -> bool:
    """Whether differences (N,) are more negative than random signs would be, at this level."""
    if 0.5 ** len(differences) > level:
        return False

    def shuffled_sums(rng: np.random.Generator) -> Floats:
        signs = rng.integers(0, 2, (_BATCH, len(differences)), np.int8) * 2 - 1
        sums: Floats = signs @ differences
        return sums

    return _is_rarely_as_low(float(differences.sum()), shuffled_sums, level)


def can_fall(count: int, level: float) -> bool:
    """Whether `falls` could hold for any values, given so many on each side."""
    return math.comb(2 * count, count) >= 1 / level


def falls(before: Floats, after: Floats, level: float) -> bool:
    """Whether `after` (N,) is lower than `before` (N,) by more than shuffling would explain."""
    if not can_fall(len(before), level):
        return False
    pooled = np.tile(np.concatenate([before, after]), (_BATCH, 1))

    def shuffled_sums(rng: np.random.Generator) -> Floats:
        sums: Floats = rng.permuted(pooled, axis=1)[:, : len(after)].sum(axis=1)
        return sums

    return _is_rarely_as_low(float(after.sum()), shuffled_sums, level)


def _is_rarely_as_low(
    observed: float, draw: Callable[[np.random.Generator], Floats], level: float
) -> bool:
    """A Monte Carlo permutation test. Unlike SciPy's, it stops once the answer must be no."""
    rng, batches = np.random.default_rng(0), math.ceil(_DRAWS_IN_THE_TAIL / level / _BATCH)
    as_low = 1  # The observed arrangement counts too.
    for _ in range(batches):
        as_low += int((draw(rng) <= observed + _ROUNDING).sum())
        if as_low > level * (batches * _BATCH + 1):
            return False
    return True
