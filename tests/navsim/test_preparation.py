"""Scenes prepared from logs and maps equal the official metric caches."""

import numpy as np
import pytest

from ipad_sim import find_metric_caches, load_metric_cache
from ipad_sim.datasets.navsim.dataset import Dataset
from ipad_sim.datasets.navsim.splits import read_split
from ipad_sim.replay.rules import EPDMS, PDMS
from ipad_sim.replay.scorer import score_proposals
from tests.navsim.navsim_data import SPLIT, disturbed, make_root, read_log, run_official

MILLIMETRE = 1e-3


def test_pdm_closed_and_all_candidates_match_v1(dataset, moments, golden):
    assert len(moments) == 76
    for moment in moments:
        scene = dataset.scene(moment, PDMS)
        with np.load(golden / "goldens" / f"{moment.token}.npz") as official:
            error = np.abs(scene.reference_poses - official["reference_trajectory"]).max()
            assert error < MILLIMETRE, moment.token
            assert np.abs(scene.centerline - official["centerline"]).max() < 1e-6
            assert np.abs(scene.expert_poses - official["human_trajectory"]).max() < 1e-6
            result = score_proposals(scene, official["trajectories"])
            for name, values in {**result.sub_scores, "score": result.score}.items():
                assert np.abs(values - official[name]).max() < 1e-6, (moment.token, name)


def test_pdm_closed_and_all_candidates_match_v2(dataset, moments, golden):
    official = dict(np.load(golden / "goldens_v2.npz"))
    for moment in moments:
        row = official["tokens"].tolist().index(moment.token)
        scene = dataset.scene(moment, EPDMS)
        error = np.abs(scene.reference_poses - official["reference_trajectory"][row]).max()
        assert error < MILLIMETRE, moment.token
        result = score_proposals(scene, official["trajectories"][row])
        for name in official["sub_score_names"]:
            error = np.abs(result.sub_scores[name] - official[name][row]).max()
            assert error < 1e-6, (moment.token, name)


@pytest.mark.parametrize(
    ("rules", "python"), [(PDMS, "navsim-python"), (EPDMS, "navsim-v2-python")]
)
def test_disturbed_scenes_match_the_official_caching(
    oracle, dataset, moments, golden, tmp_path, rules, python
):
    """Off-route and reversing egos, broken routes, crowds beyond the limits, and red lights."""
    python, rng, logs = oracle(python), np.random.default_rng(len(rules.name)), {}
    for number in range(40):
        moment, name = moments[rng.integers(len(moments))], f"log{number}"
        frames = read_log(moment.log.path)[moment.frame - 3 :]
        logs[name] = disturbed(frames, dataset.lane_map(moment), name, rng)
    root = make_root(tmp_path, golden, logs)
    run_official(python, "run_metric_caching", root)

    caches = find_metric_caches(root / "experiments" / "metric_cache")
    ours = Dataset.at(root)
    chosen = ours.select(read_split(SPLIT, root)).moments
    assert {moment.token for moment in chosen} == set(caches)
    for moment in chosen:
        scene, official = ours.scene(moment, rules), load_metric_cache(caches[moment.token])
        assert np.abs(scene.centerline - official.centerline).max() < 1e-6, moment
        assert np.abs(scene.reference_poses - official.reference_poses).max() < MILLIMETRE, moment
        proposals = scene.expert_poses * rng.uniform(0, 1.5, (32, 1, 3))
        mine, theirs = score_proposals(scene, proposals), score_proposals(official, proposals)
        for name in rules.sub_scores:
            np.testing.assert_allclose(mine.sub_scores[name], theirs.sub_scores[name], atol=1e-6)
