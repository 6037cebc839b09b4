"""CARLA's own Traffic Manager, which runs in the client, at the wheel of our vehicles."""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from ipad_eval.backends.carla import launcher
from tests.emulator.serving import beside_emulator


@pytest.fixture(params=["installed", "the evaluator's"])
def figures_of(carla, oracle, request):
    """Runs a script of this folder with one of the clients, and reads what it prints."""
    release, python = version("carla"), sys.executable
    if request.param != "installed":
        release, python = "0.9.15", oracle("evaluator-python")

    def run(script, *arguments):
        done = beside_emulator(release, [], [python, Path(__file__).with_name(script), *arguments])
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


def test_under_our_launcher_it_drives_and_opens_no_port(figures_of):
    figures = figures_of("listeners.py", launcher.__file__)
    assert {8001, 8002, 8003, 8004} & set(figures["ports"]) == {8004}
    assert min(figures["speeds_mps"]) > 1


def test_where_it_cannot_be_confined_only_loopback_will_do(monkeypatch):
    monkeypatch.setattr(launcher.platform, "machine", lambda: "riscv64")
    monkeypatch.setattr(launcher.socket, "if_nameindex", lambda: [(1, "lo")])
    launcher.keep_traffic_managers_private()
    monkeypatch.setattr(launcher.socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    with pytest.raises(OSError, match="riscv64"):
        launcher.keep_traffic_managers_private()


def test_thirty_cars_keep_to_their_lanes_and_stop_at_red(figures_of):
    figures = figures_of("traffic.py")
    assert len(figures["travelled_m"]) == 30 and np.median(figures["travelled_m"]) > 50
    assert np.percentile(figures["offsets_m"], 95) < 0.5 and max(figures["offsets_m"]) < 1.75
    assert figures["waiting"] >= 4 and figures["ran"] == 0
    assert figures["went_on"] >= figures["waiting"] / 2
