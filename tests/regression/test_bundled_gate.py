"""The project's own gate. docs/architecture.md says how to update its baselines."""

import pytest

from ipad_eval.results.reading import read_results
from ipad_scenarios import BASELINES
from tests.runner.commands import ipad


@pytest.mark.parametrize("baseline", sorted(BASELINES.glob("short.*.json")), ids=lambda p: p.stem)
def test_no_bundled_planner_got_worse(baseline, tmp_path):
    planner, *arguments = read_results(baseline).planner.split()
    options = ["--planner", planner, "--baseline", baseline, "--workers", 0, "--no-replays"]
    options += ["--repeats", 1]
    options += [f"--planner-arg={each}" for each in arguments]
    done = ipad("regress", "short", *options, "--out", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
