"""`ipad regress` on scenes, with planners that are noisy or leak."""

import json

import numpy as np
import pytest

from ipad_eval.results.reading import read_results
from ipad_sim import Plan, Planner
from tests.navsim.navsim_data import SPLIT


class Steady(Planner):
    """Keeps its speed, give or take noise and what it has counted since it was made."""

    def __init__(self, noise_m=0.0, leak_m=0.0, sideways_mps=0.0):
        self._noise_m, self._leak_m, self._sideways_mps = noise_m, leak_m, sideways_mps
        self._calls = 0

    def plan(self, observation):
        self._calls += 1
        velocity = [np.linalg.norm(observation.velocity_mps), self._sideways_mps, 0]
        poses = np.arange(1, 9)[:, None] * 0.5 * velocity
        poses[:, 0] += self._leak_m * self._calls + np.random.default_rng().normal(0, self._noise_m)
        return Plan(poses)


@pytest.fixture
def gate(run, root, tmp_path):
    suite = tmp_path / "suite.yaml"
    suite.write_text(json.dumps({"navsim": {"data": str(root), "split": SPLIT}}))

    def regress(out, *options, **arguments):
        options += tuple(f"--planner-arg={name}={value}" for name, value in arguments.items())
        options += ("--planner", "test_gate:Steady", "--baseline", tmp_path / "b.json")
        return run("regress", suite, "--out", tmp_path / out, "--no-replays", *options)

    return regress


def test_new_noise_and_a_new_leak_fail_though_no_score_moves(gate):
    assert gate("main", "--update-baseline", "--repeats", 2)[0] == 0
    assert gate("same")[0] == 0
    for fault in ("noise_m", "leak_m"):
        status, output = gate(fault, **{fault: 1e-6})
        assert status == 1
        assert "3 unchanged" in output and "no longer does" in output


def test_noise_in_the_baseline_excuses_no_scene_that_leaves_the_road(gate, tmp_path):
    assert gate("main", "--update-baseline", "--repeats", 4, noise_m=1e-6)[0] == 0
    assert read_results(tmp_path / "b.json").repeatable is False
    assert gate("same", noise_m=1e-6)[0] == 0
    status, output = gate("astray", noise_m=1e-6, sideways_mps=6)
    assert status == 1
    assert "left the drivable area" in output
