"""`ipad compare` on published results."""

import json
import os
from pathlib import Path

import pytest
from junitparser import JUnitXml

from tests.runner.commands import ipad

BASELINE = Path(__file__).parents[1] / "formats/baseline_v1.json"
HOSTILE = "<img src=x onerror=alert(1)>|`]]>\x1b[2J\n# [a](b)"


def test_bench2drive_shards_give_the_published_totals(reference, tmp_path):
    folder = reference / "carla/results"
    junit = tmp_path / "junit.xml"
    done = ipad("compare", folder / "pdm_lite", folder / "tfpp", "--json", "--junit", junit)
    found = json.loads(done.stdout)
    score, passed = found["totals"]["score"], found["totals"]["pass_rate"]
    assert done.returncode == 1
    assert (score["baseline"]["mean"], score["candidate"]["mean"]) == pytest.approx(
        (97.02, 84.21), abs=0.005
    )
    assert (passed["baseline"]["mean"], passed["candidate"]["mean"]) == pytest.approx(
        (203 / 220, 148 / 220)
    )
    assert (
        score["difference"]["low"] < score["difference"]["mean"] < score["difference"]["high"] < 0
    )
    assert len(found["already_failed"]) == 17
    assert JUnitXml.fromfile(str(junit)).failures == len(found["regressed"]) + 1

    assert ipad("compare", folder / "tfpp", folder / "pdm_lite").returncode == 3
    assert ipad("compare", folder / "tfpp", folder / "tfpp/merged.json").returncode == 0


def test_missing_and_repeated_routes_are_never_passed(reference):
    folder = reference / "carla/results"
    done = ipad("compare", folder / "tfpp", folder / "merged_only/ORION.json", "--json")
    assert (done.returncode, len(json.loads(done.stdout)["incomplete"])) == (3, 4)
    done = ipad("compare", folder / "tfpp", folder / "odd_uniad_reruns")
    assert done.returncode == 2
    assert "Keep one result for each route" in done.stderr


def test_navsim_files_at_full_size(reference):
    better, worse = sorted((reference / "navsim-results").glob("*.csv"))
    done = ipad("compare", better, worse, "--json")
    score = json.loads(done.stdout)["totals"]["score"]
    assert done.returncode == 1
    assert (score["baseline"]["mean"], score["candidate"]["mean"]) == pytest.approx(
        (0.859076, 0.843824), abs=1e-6
    )


def test_different_metrics_are_refused(reference, tmp_path):
    epdms, pdms = reference / "navsim-results/ltf_sim_navtest.csv", tmp_path / "v1.csv"
    pdms.write_text(
        ",token,valid,no_at_fault_collisions,drivable_area_compliance,ego_progress,"
        "time_to_collision_within_bound,comfort,driving_direction_compliance,score\n"
        "0,6370add5182e51b7,True,1,1,1,1,1,1,1\n"
    )
    for other in (epdms, reference / "carla/results/tfpp"):
        done = ipad("compare", pdms, other)
        assert done.returncode == 2
        assert "metric is PDMS" in done.stderr


def test_names_stay_text(tmp_path):
    for name, score in (("old", 100), ("new", 0)):
        scores = {"score_route": score, "score_penalty": 1, "score_composed": score}
        records = [
            {"route_id": route, "status": "Completed", "infractions": {}, "scores": scores}
            for route in (HOSTILE, *"abcdefg")
        ]
        (tmp_path / f"{name}.json").write_text(json.dumps({"_checkpoint": {"records": records}}))
    junit = tmp_path / "junit.xml"
    done = ipad("compare", tmp_path / "old.json", tmp_path / "new.json", "--junit", junit)
    assert done.returncode == 1
    assert "| `` <img src=x onerror=alert(1)>\\|`]]> [2J # [a](b) `` |" in done.stdout
    [suite] = JUnitXml.fromfile(str(junit))
    assert next(iter(suite)).name == "<img src=x onerror=alert(1)>|`]]> [2J # [a](b)"


@pytest.mark.parametrize("content", ["", "[]", '{"format": 2}', '{"_checkpoint": {"records": []}}'])
def test_other_files_are_refused_by_name(tmp_path, content):
    (tmp_path / "odd.json").write_text(content)
    done = ipad("compare", tmp_path / "odd.json", tmp_path / "odd.json")
    assert done.returncode == 2
    assert "odd.json" in done.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 9, "novel": 1}, "Upgrade ipad-drive"),
        ({"results": [{"scenario": "a", "score": 1}] * 2}, "lists 'a' with seed 0 twice"),
        ({"results": [{}] * 30_000}, "damaged in 60,000 places"),
        ({"results": [{"scenario": "a", "score": float("nan")}]}, "results.0.score"),
        ({"simulator": "log replay", "results": [{"scenario": "a", "score": 88}]}, "full score"),
    ],
)
def test_an_edited_baseline_is_checked(tmp_path, change, message):
    (tmp_path / "a.json").write_text(json.dumps(json.loads(BASELINE.read_text()) | change))
    done = ipad("compare", tmp_path / "a.json", BASELINE)
    assert done.returncode == 2
    assert message in done.stderr


def test_a_pipe_is_neither_read_nor_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    assert ipad("compare", BASELINE, BASELINE, "--junit", pipe).returncode == 2
    assert ipad("compare", BASELINE, pipe).returncode == 2
    assert pipe.is_fifo()
