"""The checkout's `scenario_runner.py` against the emulator."""

import os
from pathlib import Path

import pytest

from tests.emulator.serving import beside_emulator


@pytest.mark.parametrize(
    "scenario",
    [
        ["--openscenario", "srunner/examples/CatalogExample.xosc"],
        ["--scenario", "FollowLeadingVehicle_1"],
    ],
    ids=["OpenSCENARIO", "Python"],
)
def test_an_example_runs_to_its_verdict(oracle, reference, scenario):
    root = oracle("bench2drive") / "scenario_runner"
    path = os.pathsep.join([str(root), os.environ.get("PYTHONPATH", "")])
    command = ["env", "-C", root, f"PYTHONPATH={path}", oracle("evaluator-python")]
    command += [Path(__file__).with_name("with_a_driver.py"), "scenario_runner.py", *scenario]
    command += ["--sync", "--reloadWorld", "--output", "--timeout", 300, "--port"]
    done = beside_emulator("0.9.15", ["--towns", reference / "carla/towns"], command)
    assert "All scenario tests were passed" in done.stdout, done.stdout + done.stderr
    assert "not available" not in done.stdout and "lacks" not in done.stderr
