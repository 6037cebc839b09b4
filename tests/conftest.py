"""Reference data, upstream oracles and the command line, as fixtures."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ORACLES = {
    "navsim-python": "an interpreter that imports NAVSIM v1.1 and nuplan-devkit",
    "navsim-v2-python": "an interpreter that imports NAVSIM v2.2 and nuplan-devkit",
    "bench2drive": "a Bench2Drive checkout",
    "evaluator-python": "an interpreter that runs Bench2Drive's evaluator",
    "ipad-checkout": "a checkout of the released iPad code",
}


def pytest_addoption(parser):
    for name, meaning in ORACLES.items():
        parser.addoption(f"--{name}", type=Path, help=meaning)


@pytest.fixture(scope="session", autouse=True)
def _wide_window():
    """Commands wrap what they print, which would split the sentences that tests look for."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "500")
        yield


@pytest.fixture(scope="session")
def oracle(request):
    """`oracle(name)` is the path given with `--name`; the test skips without it."""

    def find(name):
        return request.config.getoption(f"--{name}") or pytest.skip(
            f"needs --{name}: {ORACLES[name]}"
        )

    return find


@pytest.fixture(scope="session")
def reference():
    """The folder of reference data, which `IPAD_REFERENCE` names."""
    default = Path(__file__).parents[2] / "shared" / "reference"
    folder = Path(os.environ.get("IPAD_REFERENCE", default)).resolve()
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"no reference data at {folder}: set IPAD_REFERENCE")
    return folder


@pytest.fixture(scope="session")
def ipad():
    """`ipad(*arguments)` runs the command in a new process, as a user would."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "ipad_eval.cli", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run
