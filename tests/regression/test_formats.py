"""Files that earlier versions wrote must still open."""

import shutil
from pathlib import Path

from tests.runner.commands import ipad

FORMATS = Path(__file__).parents[1] / "formats"


def test_a_stored_gate_run_and_its_baseline(tmp_path):
    run = shutil.copytree(FORMATS / "regress_run_v1", tmp_path / "run")
    done = ipad("report", run)
    assert "Gate: failed" in done.stdout
    assert "pedestrian collision" in (run / "report.html").read_text(encoding="utf-8")
    assert ipad("compare", FORMATS / "baseline_v1.json", run).returncode == 1
