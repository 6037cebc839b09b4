"""An axis's coherence in resamples, and with its labels shuffled."""

import numpy as np

from ipad_eval.jobs.probe import metrics
from ipad_eval.jobs.probe.metrics import Axis
from ipad_eval.results.statistics import RESAMPLES
from ipad_sim.core.arrays import Floats, Ints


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
