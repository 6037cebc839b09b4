"""`--address`, on a cluster of several local nodes that do not see the planner's files."""

import sys
import tempfile
import threading
from pathlib import Path

import pytest

from ipad_eval.results.reading import read_results
from ipad_eval.runner.job import Fault
from ipad_eval.runner.ray_session import loopback_only, without_agents
from ipad_eval.runner.store import Run
from tests.runner.commands import ipad
from tests.runner.processes import wait_until

# The GPU is only a number that Ray counts.
NODE = {"num_gpus": 1, "resources": {"TPU": 0}, "object_store_memory": 100 << 20}
PLANNER = """
import os
import time
from pathlib import Path

import numpy as np

from ipad_sim import Plan, Planner


class Straight(Planner):
    def __init__(self, settings, note):
        self.speed_mps = float(Path(settings).read_text())
        self.origins, self.note = f"{__file__} {settings}", Path(note + ".txt")
        self.origins += f" on GPU {os.environ.get('CUDA_VISIBLE_DEVICES')}"

    def plan(self, observation):
        if "DOOMED_NODE" in os.environ:
            self.note.write_text(self.origins)
            time.sleep(600)
        while not self.note.exists():  # Leave the other route to the doomed node.
            time.sleep(0.1)
        return Plan(np.arange(1, 9)[:, None] * [self.speed_mps / 2, 0, 0])
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    with (
        tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as scratch,
        loopback_only(),
        without_agents(),
    ):
        from ray.cluster_utils import Cluster

        monkeypatch.setenv("HOME", scratch)
        monkeypatch.setenv("RAY_TMPDIR", scratch)
        monkeypatch.setenv("IPAD_CACHE", str(tmp_path / "cache"))
        cluster = Cluster()
        try:
            cluster.add_node(num_cpus=1, include_dashboard=False, **NODE)
            yield cluster
        finally:
            cluster.shutdown()


def test_a_run_survives_the_loss_of_a_node(cluster, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("DOOMED_NODE", "1")
        doomed = cluster.add_node(num_cpus=1, **NODE)
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("distant_planner.py").write_text(PLANNER)
    Path("speed.txt").write_text("15")
    note = tmp_path / "note.txt"

    def remove_node():
        wait_until(lambda: note.exists() and note.read_text())
        cluster.remove_node(doomed, allow_graceful=False)

    command = ["drive", "all", "--routes-subset", "ControlLoss.1,HardBreakRoute.1", "--no-replays"]
    command += ["--planner", "distant_planner:Straight", "--planner-arg", "settings=speed.txt"]
    command += ["--planner-arg", f"note={note.with_suffix('')}", "--planner-timeout", 600]
    saboteur = threading.Thread(target=remove_node)
    saboteur.start()
    done = ipad(*command, "--address", cluster.address, "--device", "cuda", "--out", "disturbed")
    saboteur.join()
    assert done.returncode == 0, done.stderr
    assert note.read_text().count(str(tmp_path / "cache/shipped")) == 2
    assert note.read_text().endswith("on GPU 0")
    records = Run.read(Path("disturbed")).records()
    assert [each.fault for record in records for each in record.failures] == [Fault.INFRASTRUCTURE]
    assert ipad(*command, "--workers", 0, "--out", "calm").returncode == 0
    assert read_results(Path("disturbed")) == read_results(Path("calm"))
