"""CARLA's own Traffic Manager, which runs in the client, at the wheel of our vehicles."""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from tests.emulator.serving import beside_emulator


@pytest.mark.parametrize("client", ["installed", "the evaluator's"])
def test_thirty_cars_keep_to_their_lanes_and_stop_at_red(carla, oracle, client):
    release, python = version("carla"), sys.executable
    if client != "installed":
        release, python = "0.9.15", oracle("evaluator-python")
    script = Path(__file__).with_name("traffic.py")
    done = beside_emulator(release, [], [python, script])
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout.splitlines()[-1])
    assert len(figures["travelled_m"]) == 30 and np.median(figures["travelled_m"]) > 50
    assert np.percentile(figures["offsets_m"], 95) < 0.5 and max(figures["offsets_m"]) < 1.75
    assert figures["waiting"] >= 4 and figures["ran"] == 0
    assert figures["went_on"] >= figures["waiting"] / 2
