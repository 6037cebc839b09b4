import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.runner.processes import stalled_processes, wait_until_gone
from tests.runner.toy_job import RESULTS, Squares, run, started

# As on a very busy machine, where Ray gives up after 15 s unless told not to wait.
SLOW_AGENTS = """
import sys, time
if any(word.endswith(("dashboard/agent.py", "agent/main.py")) for word in sys.orig_argv):
    time.sleep(600)
"""


@pytest.mark.parametrize("ctrl_c", [True, False], ids=["Ctrl-C", "kill -9"])
def test_no_process_outlives_the_driver_and_the_run_resumes(tmp_path, ctrl_c):
    long_temp = tmp_path / ("t" * 120)
    long_temp.mkdir()
    if ctrl_c:
        (tmp_path / "sitecustomize.py").write_text(SLOW_AGENTS)
    driver = subprocess.Popen(
        [sys.executable, "-m", "tests.runner.toy_job", tmp_path, "1", "stall_once"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "TMPDIR": str(long_temp), "PYTHONPATH": str(tmp_path)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        processes = stalled_processes(tmp_path, driver) + psutil.Process(driver.pid).children(True)
        if ctrl_c:
            os.killpg(driver.pid, signal.SIGINT)
            driver.wait(120)
    finally:
        driver.kill()
        driver.wait()
    wait_until_gone(processes)

    records = run(Squares(tmp_path), tmp_path / "out", workers=0)
    assert [record.result for record in records] == RESULTS
    assert started(tmp_path) == ["n0", "n1", "n2", "n3", "n3", "n4", "n5"]
