"""Two-stage EPDMS: a logged scene's score times that of synthetic scenes near its plan's end."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ipad_eval.results.scenes import SCORE, SceneResult, Values
from ipad_sim.core.arrays import Floats
from ipad_sim.datasets.navsim.splits import Group

_VARIANCE_M2 = 0.1
_LEAST_WEIGHT = 1e-8


class StageTotals(NamedTuple):
    """The three closing rows of NAVSIM's result file.

    Attributes:
        first: The means of the sub-scores and the score over the first stage.
        second: The same means of each first-stage scene's weighted followers.
        combined: The headline: the mean of the products, not the product of the means.
    """

    first: Values
    second: Values
    combined: float


def follower_weights(end_m: Floats, starts_m: Floats) -> Floats:
    """(F,), of followers that start at (F, 2), for a plan that ends at (2,)."""
    weights = np.exp(-np.square(starts_m - end_m).sum(axis=1) / (2 * _VARIANCE_M2))
    if weights.sum() <= _LEAST_WEIGHT:  # Official quirk: far from all of them, all count alike.
        weights = np.ones(len(weights))
    return np.asarray(weights / weights.sum())


def weigh(
    groups: Sequence[Group], scenes: Mapping[str, SceneResult], columns: Sequence[str]
) -> tuple[list[SceneResult], StageTotals]:
    """The scenes with their stage, weight and combined score; and the totals of `columns`.

    A group that lacks a result counts as 0, since its weights cannot be known.
    """
    added: dict[str, dict[str, float]] = {token: {"stage": 2} for token in scenes}
    first_sum, second_sum, combined_sum = np.zeros(len(columns)), np.zeros(len(columns)), 0.0
    for group in groups:
        is_whole = all(scenes[token].valid for token in group.tokens)
        for side, token in enumerate((group.now, group.previous)):
            added[token]["stage"] = 1
            if not is_whole:
                continue
            first, followers = scenes[token], [scenes[pair[side]] for pair in group.pairs]
            starts_m = np.array([follower.start_m for follower in followers])
            weights = follower_weights(np.array(first.end_m), starts_m)
            for follower, weight in zip(followers, weights.tolist(), strict=True):
                added[follower.token]["weight"] = weight
            second = weights @ _table(followers, columns)
            added[token]["combined"] = first.score * float(second[columns.index(SCORE)])
            first_sum += _table([first], columns)[0]
            second_sum += second
            combined_sum += added[token]["combined"]

    count = 2 * len(groups)
    first_means, second_means = (
        dict(zip(columns, (sums / count).tolist(), strict=True)) for sums in (first_sum, second_sum)
    )
    weighed = [scene.model_copy(update=added[token]) for token, scene in scenes.items()]
    return weighed, StageTotals(first_means, second_means, combined_sum / count)


def _table(scenes: Sequence[SceneResult], columns: Sequence[str]) -> Floats:
    rows = (scene.values or {} for scene in scenes)
    return np.array([[row[name] for name in columns] for row in rows])
