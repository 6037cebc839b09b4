"""Our crossroads scenes against what the official v2.2 code gave them in reactive traffic.

To record them again: python -m tests.replay.test_reactive_official V2_PYTHON
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ipad_sim import InputError, find_metric_caches, load_metric_cache, score_batch, score_proposals
from ipad_sim.core.geometry import HEADING, wrap_angle
from ipad_sim.datasets.navsim.dataset import Dataset
from ipad_sim.datasets.navsim.splits import read_split
from ipad_sim.replay.rules import EPDMS, PROGRESS
from ipad_sim.replay.scorer import tracks_seen
from tests.replay.crossroads import write_root
from tests.replay.scenes import LABELS

HERE = Path(__file__).parent
RECORDED = HERE / "official_reactive.npz"
# In the last three, PDM-Closed crashes in the traffic of some proposals only.
SEEDS = (*range(45), 104, 125, 223)
RECORDED_STEPS = [0, 1, 40]


def run_official(python, root, proposals):
    np.savez(root / "proposals.npz", **proposals)
    environment = os.environ | {"NUPLAN_MAPS_ROOT": str(root / "maps")}
    subprocess.run([python, HERE / "official_reactive.py", root], check=True, env=environment)
    return dict(np.load(root / "official.npz"))


def from_logs(root):
    dataset = Dataset(root, root / "maps")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPAD_CACHE", str(root / "cache"))
        moments = dataset.select(read_split(str(root / "scenes.yaml"), root)).moments
        return {moment.token: dataset.scene(moment, EPDMS) for moment in moments}


def assert_matches(scene, proposals, official, steps=slice(None)):
    if f"{scene.token} failure" in official:
        with pytest.raises(InputError, match="NAVSIM cannot run reactive traffic"):
            score_proposals(scene, proposals, traffic="reactive")
        return
    result = score_proposals(scene, proposals, traffic="reactive")
    for name, theirs in zip(EPDMS.sub_scores, official[f"{scene.token} scores"].T):
        assert_allclose(result.sub_scores[name], theirs, 0, 1e-6, err_msg=f"{scene} {name}")
    vehicles = scene.traffic.is_vehicle & scene.traffic.in_present_frame
    for index, theirs in enumerate(official[f"{scene.token} poses"]):
        ours = tracks_seen(scene, result, index).poses[vehicles].swapaxes(0, 1)[steps]
        assert_array_equal(np.isnan(ours), np.isnan(theirs), err_msg=str(scene))
        error = np.nan_to_num(ours - theirs)
        error[..., HEADING] = wrap_angle(error[..., HEADING])
        assert_allclose(error, 0, rtol=0, atol=1e-6, err_msg=str(scene))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    root = tmp_path_factory.mktemp("crossroads")
    proposals = write_root(root, SEEDS)
    return [(scene, proposals[token]) for token, scene in from_logs(root).items()]


@pytest.fixture(scope="module")
def sound_cases(cases):
    return [(scene, proposals) for scene, proposals in cases if not scene.traffic.failure]


def test_recorded_numbers(cases, sound_cases):
    recorded = dict(np.load(RECORDED))
    assert len(cases) > len(sound_cases) >= 40
    for scene, proposals in cases:
        assert_matches(scene, proposals, recorded, RECORDED_STEPS)


def test_scoring_pdm_closed_in_another_proposals_traffic_would_show(sound_cases):
    shown = 0
    for scene, proposals in sound_cases:
        result = score_proposals(scene, proposals, traffic="reactive")
        earned_m = result.raw_progress_m * EPDMS.multiplier(result.unforgiven)
        best_m = np.maximum(earned_m, result.reference_progress_m.max())
        progress = np.where(best_m > 5, np.minimum(result.raw_progress_m / best_m.clip(5), 1), 1)
        shown += np.abs(progress - result.sub_scores[PROGRESS]).max() > 0.1
    assert shown >= 3


def test_a_proposal_meets_the_same_traffic_whatever_comes_before_it(sound_cases):
    """Each proposal's traffic is worked out from the differences to the one before."""
    random = np.random.default_rng(0)
    scenes = [scene for scene, _ in sound_cases[:12]]
    batch = np.array([np.tile(proposals, (3, 1, 1)) for _, proposals in sound_cases[:12]])
    batch = batch * random.uniform(0.3, 1.5, (12, 12, 1, 1))
    together = score_batch(scenes, batch, traffic="reactive", threads=2)
    assert together.labels.key_agent_valid.any(axis=(2, 3)).sum() > 30
    for row, scene in enumerate(scenes):
        for index, proposal in enumerate(batch[row]):
            alone = score_proposals(scene, [proposal], traffic="reactive")
            assert together.score[row, index] == alone.score[0]
            for name in LABELS:
                labels = getattr(together.labels, name)[row, index]
                assert_array_equal(labels, getattr(alone.labels, name)[0], err_msg=name)


def test_unrecorded_scenes_from_logs_and_from_official_caches(oracle, tmp_path):
    proposals = write_root(tmp_path, range(1000, 1004))
    official = run_official(oracle("navsim-v2-python"), tmp_path, proposals)
    caches = find_metric_caches(tmp_path / "metric_cache")
    for token, scene in from_logs(tmp_path).items():
        assert_matches(scene, proposals[token], official)
        cached = load_metric_cache(caches[token], maps=tmp_path / "maps")
        assert_matches(cached, proposals[token], official)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        numbers = run_official(sys.argv[1], Path(folder), write_root(Path(folder), SEEDS))
    poses = {name: numbers[name][:, RECORDED_STEPS] for name in numbers if name.endswith("poses")}
    np.savez_compressed(RECORDED, **numbers | poses)
