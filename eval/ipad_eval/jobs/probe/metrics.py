"""The measures of "Why Far Looks Up" (arXiv 2605.30161), as functions of arrays.

Deltas are (N, D), one for each pair, and categories are (N,) of `Category`.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ipad_sim.core.arrays import Floats, Ints

NEAR_PEAK = 0.85
KEPT_DEPTH = 0.93
_STABILITY_REACH = 3
_CODE_EPSILON = 1e-12


class Axis(IntEnum):
    HORIZONTAL = 0
    VERTICAL = 1
    DISTANCE = 2


class Category(IntEnum):
    """Each axis's canonical direction, then its opposite."""

    LEFT = 0
    RIGHT = 1
    ABOVE = 2
    BELOW = 3
    FAR = 4
    CLOSE = 5


class Coherence(NamedTuple):
    """The cosines between all of one axis's aligned deltas, and the number of those deltas."""

    mean: float
    std: float
    deltas: int


class Components(NamedTuple):
    """Each delta's coordinates (N, K), and each component's share (K,) of the variance."""

    projection: Floats
    variance_ratio: Floats


class LayerChoice(NamedTuple):
    """Indices of layers.

    Attributes:
        ranked: The candidates, best first. There are none if no axis is ever coherent.
        cutoff: The deepest index that may be a candidate.
        stable: Where VD-EI varies least among neighbours. This filters nothing.
    """

    ranked: list[int]
    cutoff: int
    stable: list[int]


def signs(categories: Ints, axis: Axis) -> Floats:
    """1 for the axis's canonical category, -1 for its opposite, and 0 for other axes'."""
    return np.where(categories // 2 == axis, 1.0 - 2.0 * (categories % 2), 0.0)


def aligned(deltas: Floats, categories: Ints, axis: Axis) -> Floats:
    """One axis's deltas, with those of its opposite category negated."""
    sign = signs(categories, axis)
    return np.asarray((deltas * sign[:, None])[sign != 0])


def unit(vectors: Floats) -> Floats:
    """Vectors (..., D) scaled to length 1. Zeros stay, and so have cosine 0 with anything."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1.0))


def coherence(deltas: Floats, categories: Ints, axis: Axis) -> Coherence:
    """How well one axis's deltas agree in direction. It needs two of them."""
    directions = unit(aligned(deltas, categories, axis))
    if len(directions) < 2:
        raise ValueError(f"Coherence needs two {axis.name.lower()} deltas.")
    cosines = (directions @ directions.T)[np.triu_indices(len(directions), 1)]
    return Coherence(float(cosines.mean()), float(cosines.std()), len(directions))


def category_means(deltas: Floats, categories: Ints, counts: Ints | None = None) -> Floats:
    """Each category's mean raw delta (..., 6, D), with each delta drawn `counts` (..., N) times."""
    weights = np.equal.outer(np.arange(len(Category)), categories).astype(float)
    if counts is not None:
        weights = weights * counts[..., None, :]
    return np.asarray(weights @ deltas / weights.sum(-1, keepdims=True))


def similarity(means: Floats) -> Floats:
    """Cosines (..., 6, 6) between the categories' means (..., 6, D)."""
    directions = unit(means)
    return directions @ directions.swapaxes(-1, -2)


def vd_ei_paper(means: Floats) -> Floats:
    """Vertical-distance entanglement as the paper writes it: four cosines of means (..., 6, D)."""
    block = similarity(means)[..., Category.ABOVE : Category.FAR, Category.FAR :]
    return np.asarray((block * [[1, -1], [-1, 1]]).mean(axis=(-2, -1)))


def vd_ei_code(means: Floats, categories: Ints) -> Floats:
    """The same as its code computes it: the cosine of the two axes' mean aligned deltas."""
    sizes = np.bincount(categories, minlength=len(Category))

    def mean_aligned(axis: Axis) -> Floats:
        weights = sizes * signs(np.arange(len(Category)), axis)
        return np.asarray(weights @ means / np.abs(weights).sum())

    vertical, distance = mean_aligned(Axis.VERTICAL), mean_aligned(Axis.DISTANCE)
    lengths = np.linalg.norm(vertical, axis=-1) * np.linalg.norm(distance, axis=-1)
    return np.asarray((vertical * distance).sum(-1) / (lengths + _CODE_EPSILON))


def principal_components(deltas: Floats, count: int = 3) -> Components:
    """PCA of raw deltas, centred and unscaled. Components that the deltas lack are zero."""
    centred = deltas - deltas.mean(axis=0)
    centred = np.pad(centred, [(0, 0), (0, max(count - centred.shape[1], 0))])
    left, singular, _ = np.linalg.svd(centred, full_matrices=False)
    variances = singular**2
    return Components((left * singular)[:, :count], variances[:count] / (variances.sum() or 1.0))


def choose_layer(coherences: Floats, vd_ei: Floats) -> LayerChoice:
    """Rank layers by their coherences (L, 3). `vd_ei` is (L,).

    A candidate has some axis near its peak, and the best has its weakest axis nearest to its peak.
    """
    peaks = coherences.max(axis=0)
    coherent, peaks = coherences[:, peaks > 0], peaks[peaks > 0]
    cutoff = round(KEPT_DEPTH * len(coherences))
    candidates = np.flatnonzero((coherent >= NEAR_PEAK * peaks).any(axis=1)[: cutoff + 1])
    weakest = (coherent / peaks).min(axis=1, initial=1.0)
    ranked = sorted(candidates.tolist(), key=lambda layer: (weakest[layer], layer), reverse=True)

    padded = np.pad(vd_ei, _STABILITY_REACH, constant_values=np.nan)
    spreads = np.nanstd(sliding_window_view(padded, 2 * _STABILITY_REACH + 1), axis=1)
    return LayerChoice(ranked, cutoff, np.flatnonzero(spreads <= np.median(spreads)).tolist())
