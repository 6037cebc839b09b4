"""The measures against the authors' own results, and the resampling against plain loops."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from ipad_eval.jobs.probe import metrics
from ipad_eval.jobs.probe.coherence import resampled_coherence, shuffled_coherence
from ipad_eval.jobs.probe.metrics import Axis, Category
from ipad_eval.results import statistics

EXACT = {"abs": 1e-9, "rel": 0}


@pytest.fixture(scope="module")
def golden(reference):
    with np.load(reference / "probe" / "metrics.npz") as stored:
        return dict(stored) | {"deltas": stored["deltas"].astype(np.float64)}


def noisy_deltas(seed, per_category=30):
    """Each axis has its own direction, under noise."""
    rng = np.random.default_rng(seed)
    categories = np.repeat(np.arange(6), per_category)
    clean = np.stack([metrics.signs(categories, axis) for axis in Axis], axis=1)
    return np.pad(clean, [(0, 0), (0, 5)]) + rng.normal(0, 0.4, (len(categories), 8)), categories


def test_every_layers_measures_match_the_authors(golden):
    assert [category.name.lower() for category in Category] == list(golden["category_names"])
    assert [axis.name.lower() for axis in Axis] == list(golden["axis_names"])
    categories = golden["category"]
    for layer, deltas in enumerate(golden["deltas"]):
        means = metrics.category_means(deltas, categories)
        mean, std, count = zip(
            *(metrics.coherence(deltas, categories, a) for a in Axis), strict=True
        )
        components = metrics.principal_components(deltas)
        flips = np.sign((components.projection * golden["pca_projection"][layer]).sum(axis=0))
        for name, ours in {
            "coherence_mean": mean,
            "coherence_std": std,
            "coherence_n": count,
            "similarity": metrics.similarity(means),
            "vd_ei_paper": metrics.vd_ei_paper(means),
            "vd_ei_code": metrics.vd_ei_code(means, categories),
            "pca_variance_ratio": components.variance_ratio,
            "pca_projection": components.projection * flips,
        }.items():
            assert np.asarray(ours) == pytest.approx(golden[name][layer], **EXACT), (name, layer)


def test_the_layer_choice_matches_the_authors(golden):
    choice = metrics.choose_layer(golden["coherence_mean"], golden["vd_ei_code"])
    assert sorted(choice.ranked) == list(golden["layer_candidates"])
    assert choice.ranked[:3] == list(golden["layer_top3"])
    assert choice.cutoff == golden["layer_cutoff"]
    assert choice.stable == list(golden["layer_vd_stable"])


def test_the_layer_choice_drops_the_last_layers_and_prefers_depth_in_a_tie():
    assert metrics.choose_layer(np.ones((30, 3)), np.zeros(30)).ranked[0] == 28
    assert metrics.choose_layer(np.zeros((4, 3)), np.zeros(4)).ranked == []
    never_distance = np.array([[0.9, 0.9, -0.1], [1.0, 0.2, -0.01]])
    assert metrics.choose_layer(never_distance, np.zeros(2)).ranked == [0, 1]


def test_deltas_that_are_all_zero_give_zeros():
    deltas, categories = np.zeros((12, 2)), np.arange(12) % 6
    means = metrics.category_means(deltas, categories)
    assert metrics.coherence(deltas, categories, Axis.DISTANCE) == (0, 0, 4)
    assert metrics.vd_ei_paper(means) == metrics.vd_ei_code(means, categories) == 0
    assert metrics.principal_components(deltas).variance_ratio.tolist() == [0, 0, 0]


def test_a_resample_compares_only_different_deltas():
    deltas, categories = noisy_deltas(0, per_category=5)
    deltas[10] = 0
    counts = statistics.draw_within(categories)[:3]
    assert (counts.reshape(3, 6, 5).sum(axis=-1) == 5).all()
    sign = metrics.signs(categories, Axis.VERTICAL)
    directions = metrics.unit(deltas) * sign[:, None]
    found = resampled_coherence(deltas, categories, Axis.VERTICAL, counts)
    for row, value in zip(counts, found, strict=True):
        drawn = np.repeat(np.arange(len(row)), row * (sign != 0))
        cosines = [directions[a] @ directions[b] for a, b in combinations(drawn, 2) if a != b]
        assert value == pytest.approx(np.mean(cosines))


def test_intervals_cover_the_true_coherence():
    truth = metrics.coherence(*noisy_deltas(0, per_category=600), Axis.DISTANCE).mean
    counts, covered = statistics.draw_within(noisy_deltas(0)[1]), 0
    for seed in range(1, 61):
        draws = resampled_coherence(*noisy_deltas(seed), Axis.DISTANCE, counts)
        low, high = statistics.interval(draws)
        assert high - low < 0.25
        covered += low <= truth <= high
    assert covered >= 51


def test_shuffled_labels_give_no_coherence():
    deltas, categories = noisy_deltas(0)
    for axis in Axis:
        null = shuffled_coherence(deltas, categories, axis)
        assert abs(null.mean()) < 0.01
        assert (
            statistics.interval(null)[1]
            < 0.05
            < 0.3
            < metrics.coherence(deltas, categories, axis).mean
        )


def test_clusters_are_drawn_whole():
    counts = statistics.draw_clusters(np.array([7, 3, 7, 9]))
    assert (counts[:, 0] == counts[:, 2]).all()
    assert (counts[:, 1:].sum(axis=1) == 3).all()


def test_spearman_agrees_with_scipy_and_declines_what_has_no_ranks():
    first, second = np.array([1.0, 2, 2, 4, 5, 9, 7, 8]), np.array([2.0, 1, 4, 4, 6, 7, 9, 8])
    found = statistics.spearman(first, second)
    assert found.rho == pytest.approx(stats.spearmanr(first, second).statistic)
    assert found.interval[0] < found.rho < found.interval[1]
    assert statistics.spearman(np.arange(4.0), np.arange(4.0)).p_value == pytest.approx(2 / 24)
    assert statistics.spearman(first, np.ones(8)) is None
    assert statistics.spearman(first[:2], second[:2]) is None
