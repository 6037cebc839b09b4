"""A linear read-out of distance from each layer, fitted on level roads and tried on slopes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ipad_eval.jobs.probe import response
from ipad_eval.jobs.probe.response import ON_LEVEL, ON_SLOPES
from ipad_eval.jobs.probe.stops import RUNGS, SLOPE_CUES
from ipad_sim.core.arrays import Floats, Ints

LEAST_R2 = 0.5
LEAST_SELECTIVITY = 0.25
"""By which the read-out must beat the control task, in R²."""

_PREFIX = "features:"
_FOLDS = 4
_PENALTIES = np.geomspace(1e-4, 10, 11)
"""For each sample, on standardised features."""
_CONTROL_BINS, _CONTROL_DRAWS = 16, 8


def describe_readouts(arrays: Mapping[str, Floats]) -> list[dict[str, Any]]:
    """For each layer. Every figure is of scenes that the fit did not see."""
    rungs, truth = arrays["rung"].astype(int), np.log(arrays["distances_m"])
    weights, folds = response.resampled(rungs), np.arange(len(rungs)) // RUNGS % _FOLDS
    targets = np.concatenate([truth[..., None], _control_labels(truth)], axis=-1)
    readouts = []
    for key in (key for key in arrays if key.startswith(_PREFIX)):
        guessed = _held_out(arrays[key].astype(float), targets, folds)
        r2, *controls = _r2(guessed[:, ON_LEVEL], targets[:, ON_LEVEL])
        control_r2 = float(np.mean(controls))
        # A linear fit can run far beyond anything that it saw, which exp would make absurd.
        read_m = np.exp(guessed[..., 0].clip(truth.min() - 1, truth.max() + 1))
        errors_m = np.abs(read_m - arrays["distances_m"])
        works = bool(r2 >= LEAST_R2 and r2 - control_r2 >= LEAST_SELECTIVITY)
        share = response.figure(response.height_share(weights, read_m, SLOPE_CUES))
        readouts.append(
            {
                "layer": key.removeprefix(_PREFIX),
                "works": works,
                "r2": float(r2),
                "control_r2": control_r2,
                "level_error_m": float(errors_m[:, ON_LEVEL].mean()),
                "slope_error_m": float(errors_m[:, ON_SLOPES].mean()),
                "height_share": share if works else None,
            }
        )
    return readouts


def _control_labels(truth: Floats) -> Floats:
    """(N, shots, draws): each band of distance takes another's label, as a code with no order.

    A read-out that learns these as well as it learns distance is memorising.
    """
    edges = np.quantile(truth, np.linspace(0, 1, _CONTROL_BINS + 1))
    middles = np.tile((edges[1:] + edges[:-1]) / 2, (_CONTROL_DRAWS, 1))
    shuffled = np.random.default_rng(0).permuted(middles, axis=1)
    return np.asarray(shuffled.T[np.digitize(truth, edges[1:-1])])


def _held_out(features: Floats, targets: Floats, folds: Ints) -> Floats:
    """Guesses (N, shots, K) from features (N, shots, C), each fold's by a fit to the others."""
    guessed = np.zeros_like(targets)
    for fold in np.unique(folds):
        known, wanted = (
            each[folds != fold][:, ON_LEVEL].reshape(-1, each.shape[-1])
            for each in (features, targets)
        )
        # Channels that hardly vary are rounding, which must not be scaled up into a signal.
        middle, spread = known.mean(axis=0), known.std(axis=0)
        spread = np.where(spread > 1e-6 * np.abs(known).max(), spread, np.inf)
        slopes = _ridge((known - middle) / spread, wanted - wanted.mean(axis=0))
        guessed[folds == fold] = (features[folds == fold] - middle) / spread @ slopes
        guessed[folds == fold] += wanted.mean(axis=0)
    return guessed


def _ridge(inputs: Floats, wanted: Floats) -> Floats:
    """Slopes (C, K) for centred data, each column at its penalty of least leave-one-out error."""
    left, singular, right = np.linalg.svd(inputs, full_matrices=False)
    along = left.T @ wanted
    gains = singular / (singular**2 + len(inputs) * _PENALTIES[:, None])
    errors = []
    for kept in gains * singular:
        leverage = left**2 @ kept + 1 / len(inputs)
        residuals = (wanted - left @ (kept[:, None] * along)) / (1 - leverage[:, None])
        errors.append(np.square(residuals).sum(axis=0))
    return np.asarray(right.T @ (gains[np.argmin(errors, axis=0)].T * along))


def _r2(guessed: Floats, wanted: Floats) -> Floats:
    """(K,), from (N, shots, K) each."""
    return np.asarray(1 - np.square(guessed - wanted).mean((0, 1)) / wanted.var(axis=(0, 1)))
