from dataclasses import replace

import pytest

from ipad_sim.maps import load_town, write_routes
from ipad_sim.scenarios.catalogue import town_for
from ipad_sim.scenarios.generator import generate_routes
from tests.probe.probe_planners import RECKLESS
from tests.runner.commands import ipad


@pytest.fixture(scope="session")
def crashed_run(tmp_path_factory):
    """The folder of a drive into a stopped car."""
    folder = tmp_path_factory.mktemp("crash")
    (route,) = generate_routes(load_town(town_for("StoppedCar")), ["StoppedCar"], 1)
    (scenario,) = route.scenarios
    parameters = {**scenario.parameters, "gap_m": 30, "ego_speed_mps": 10}
    scenario = replace(scenario, parameters=parameters)
    write_routes(folder / "routes.xml", [replace(route, scenarios=(scenario,))])
    options = ["--planner", RECKLESS, "--workers", 0, "--no-replays"]
    done = ipad("drive", folder / "routes.xml", "--out", folder / "run", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder / "run"
