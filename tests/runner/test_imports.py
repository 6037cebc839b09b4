"""Jobs must run on machines that lack the libraries that they do not use."""

import subprocess
import sys

SCRIPT = """
import sys

sys.modules.update(dict.fromkeys(["ray", "junitparser", "av", "pyogrio", "pyproj"]))

import ipad_eval.jobs.learn.collect, ipad_eval.jobs.probe.run
from ipad_eval.cli import main

main()
"""


def test_driving_in_this_process_needs_neither_ray_nor_the_file_libraries(tmp_path):
    route = ["all", "--routes-subset", "ControlLoss.1", "--planner", "expert", "--workers", "0"]
    command = [sys.executable, "-c", SCRIPT, "drive", *route, "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
