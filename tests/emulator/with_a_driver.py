"""Run by the evaluator's Python: `scenario_runner.py`, with its options after this file's name.

Its examples leave the ego to a person at `manual_control.py`. Here the autopilot stands in.
"""

import os
import runpy
import sys

from srunner.scenariomanager.scenario_manager import ScenarioManager

run_scenario = ScenarioManager.run_scenario


def run_with_autopilot(manager):
    for ego in manager.ego_vehicles:
        ego.set_autopilot(True)
    run_scenario(manager)


ScenarioManager.run_scenario = run_with_autopilot
del sys.argv[0]
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
except SystemExit as ending:
    sys.stdout.flush()
    os._exit(int(ending.code or 0))  # The Traffic Manager's threads can hang an orderly exit.
