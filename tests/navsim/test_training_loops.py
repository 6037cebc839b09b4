"""What other people's training loops get: scenes, labels for a vocabulary, and clear refusals."""

import lzma
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ipad_sim
from ipad_agent.training.recipe import read_recipe
from ipad_sim.replay.rules import EPDMS, EXTENDED_COMFORT
from tests.navsim.navsim_data import SPLIT

EXAMPLE = Path(__file__).parents[2] / "examples" / "label_vocabulary.py"


def test_a_splits_scenes_give_the_official_labels_and_must_all_be_there(root, scenes, golden):
    split = ipad_sim.load_split(SPLIT, data=root)
    assert len(split) == 3
    for token in split.tokens:
        official = np.load(golden / "goldens" / f"{token}.npz")
        result = ipad_sim.score_proposals(split.scene(token), official["trajectories"])
        np.testing.assert_allclose(result.score, official["score"], atol=1e-6)
        np.testing.assert_allclose(
            split.human_poses(token), official["human_trajectory"], atol=1e-6
        )
    with pytest.raises(ipad_sim.InputError, match="'other' is not one of"):
        split.scene("other")
    scenes[0].log.path.unlink()
    with pytest.raises(ipad_sim.InputError, match="Expected 3 scenes, found 2"):
        ipad_sim.load_split(SPLIT, data=root)


def test_the_example_labels_a_vocabulary_and_resumes(root, scenes, tmp_path):
    vocabulary = np.array([np.outer(np.arange(1, 41) / 10, [v, 0, 0]) for v in (0, 5, 15)])
    np.save(tmp_path / "vocabulary.npy", vocabulary)
    command = [sys.executable, EXAMPLE, SPLIT, tmp_path / "vocabulary.npy", tmp_path / "labels"]

    def label(*more):
        words = [*command, "--data", root, "--workers", "2", *more]
        return subprocess.run(words, capture_output=True, text=True, check=False)

    assert "Labelled 3 of 3" in label().stdout
    path = tmp_path / "labels" / f"{scenes[0].token}.npz"
    path.unlink()
    assert "Labelled 1 of 3" in label().stdout
    scene = ipad_sim.load_split(SPLIT, data=root, metric="epdms").scene(scenes[0].token)
    wanted = ipad_sim.score_proposals(scene, vocabulary, dt_s=0.1, human_filter=False)
    np.testing.assert_allclose(np.load(path)["score"], wanted.score, atol=1e-6)
    assert "other files or labels" in label("--traffic", "reactive").stderr


def test_ipads_training_cache_is_named(run, tmp_path):
    name = b"navsim.planning.metric_caching.train_metric_chache\nMetricCache\n"
    state = pickle.dumps({"pdm_progress": np.ones(1)}, 3)[2:-1]
    path = tmp_path / "cache" / "log" / "unknown" / "token" / "metric_cache.pkl"
    path.parent.mkdir(parents=True)
    path.write_bytes(lzma.compress(b"\x80\x03c" + name + b")\x81" + state + b"b."))
    with pytest.raises(ipad_sim.InputError, match=r"iPad's training cache.*load_split"):
        ipad_sim.load_metric_cache(path)
    words = ("--planner", "constant-velocity", "--out", tmp_path / "out")
    status, output = run("score", "--metric-cache", tmp_path / "cache", *words)
    assert (status, "iPad's training cache" in output) == (2, True)


def test_the_epdms_recipe_trains_an_output_for_each_sub_score_that_has_labels():
    recipe = read_recipe("navsim-epdms")
    assert set(recipe.model.sub_scores) == {"score", *EPDMS.sub_scores} - {EXTENDED_COMFORT}
    assert (recipe.rules, recipe.loss.sub_scores > 0) == ("epdms", True)
