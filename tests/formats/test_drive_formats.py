"""Stored drives, and the baselines and gates that hold outlines. The rule is in test_formats."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from ipad_eval.jobs.rebuild import rebuild_report
from ipad_eval.results.baselines import write_baseline
from ipad_eval.results.reading import read_results
from ipad_sim import load_drive

HERE = Path(__file__).parent
ROUTE = "DynamicObjectCrossing.1"


def test_a_stored_drive_gives_its_runs_measures_and_collision():
    drive, [result] = (
        load_drive(HERE / "drive_v1.npz"),
        read_results(HERE / "regress_run_v3").results,
    )
    assert drive.measures() == pytest.approx(result.measures, abs=0.02)
    actors, ego = pd.DataFrame(drive.actors()), pd.DataFrame(drive.ego())
    [hit] = actors.query("id == 7 and time_s == 5.3").itertuples()
    assert (hit.kind, ego.query("gap_m == 0").time_s.min()) == ("walker", 5.3)
    assert pd.DataFrame(drive.proposals()).groupby("step").proposal.nunique().eq(7).all()
    assert {"green", "red"} <= set(pd.DataFrame(drive.lights()).colour)
    assert drive.plan(0).poses[:, 0] == pytest.approx(pd.DataFrame(drive.plans()).x_m[:8].to_list())


def test_a_gate_is_replayed_beside_its_baselines_outline(tmp_path):
    run = shutil.copytree(HERE / "regress_run_v3", tmp_path / "run")
    (run / "drives").mkdir()
    shutil.copy(HERE / "drive_v1.npz", run / f"drives/{ROUTE}.npz")
    [row] = rebuild_report(run).rows
    assert row.summary.startswith("Hit a pedestrian crossing from the right at 5.3 s")
    assert (run / row.replay["drive"]).is_file()

    baseline = read_results(HERE / "baseline_v3.json")
    [outline], [result] = baseline.outlines.values(), baseline.results
    assert row.replay["baseline"]["outline"] == outline.tables()
    assert outline.tables()["ego"]["step"][-1] == round(20 * result.measures["time taken"])
    write_baseline(tmp_path / "again.json", baseline)
    assert read_results(tmp_path / "again.json").outlines == baseline.outlines
