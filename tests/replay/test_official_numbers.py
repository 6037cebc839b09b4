"""Our stress scenes against the numbers that the official v1.1 and v2.2 scorers gave them.

To record them again: python -m tests.replay.test_official_numbers V1_PYTHON V2_PYTHON
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ipad_sim import load_metric_cache, score_proposals
from ipad_sim.replay.rules import EPDMS, EXTENDED_COMFORT, PDMS, PROGRESS
from tests.replay.stress_scenes import SEEDS, build, describe

HERE = Path(__file__).parent
RECORDED = HERE / "official_numbers.npz"


def columns(rules):
    """v2.2's total is completed by its run script, so only its sub-scores are compared here."""
    names = [name for name in rules.sub_scores if name != EXTENDED_COMFORT]
    return [*names, "score"] if rules is PDMS else names


def run_official(python, scenes, root):
    folders = [root / str(index) for index in range(len(scenes))]
    for folder, arrays in zip(folders, scenes):
        folder.mkdir()
        np.savez(folder / "scene.npz", **arrays)
    subprocess.run([python, HERE / "official.py", *folders], check=True)
    return folders


def assert_matches(result, official):
    for name in columns(result.rules):
        tolerance = 1e-6 if name in (PROGRESS, "score") else 0
        assert_allclose(getattr(result, name), official[name], rtol=0, atol=tolerance, err_msg=name)
    assert_array_equal(result.comfort_steps < 0, official["comfort_checks"])


@pytest.fixture(scope="module")
def recorded():
    return dict(np.load(RECORDED))


@pytest.mark.parametrize("rules", [PDMS, EPDMS], ids=lambda rules: rules.name)
def test_recorded_numbers(rules, recorded):
    for seed in SEEDS:
        arrays = describe(seed)
        names = [*columns(rules), "comfort_checks"]
        official = {name: recorded[f"{rules.name} {name}"][seed] for name in names}
        assert_matches(score_proposals(build(arrays, rules), arrays["proposals"]), official)


def test_the_scenes_fail_and_pass_every_rule(recorded):
    for name, values in recorded.items():
        assert ((values < 1).sum(axis=(0, 1)) >= 10).all(), name
        assert ((values == 1).sum(axis=(0, 1)) >= 10).all(), name


@pytest.mark.parametrize(
    ("rules", "option"), [(PDMS, "navsim-python"), (EPDMS, "navsim-v2-python")]
)
def test_unrecorded_scenes_through_caches_that_the_official_code_writes(
    rules, option, oracle, tmp_path
):
    scenes = [describe(seed) for seed in (1, 2, 3)]
    for arrays in scenes:
        arrays["proposals"] = 0.9 * arrays["proposals"][:4]
    for arrays, folder in zip(scenes, run_official(oracle(option), scenes, tmp_path)):
        result = score_proposals(
            load_metric_cache(folder / "metric_cache.pkl"), arrays["proposals"]
        )
        assert result.rules is rules
        assert_matches(result, np.load(folder / "scores.npz"))


if __name__ == "__main__":
    numbers = {}
    for rules, python in zip((PDMS, EPDMS), sys.argv[1:]):
        with tempfile.TemporaryDirectory() as root:
            folders = run_official(python, [describe(seed) for seed in SEEDS], Path(root))
            results = [dict(np.load(folder / "scores.npz")) for folder in folders]
        for name in (*columns(rules), "comfort_checks"):
            numbers[f"{rules.name} {name}"] = [result[name] for result in results]
    np.savez_compressed(RECORDED, **numbers)
