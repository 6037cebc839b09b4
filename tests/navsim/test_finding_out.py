"""Slices, changes in sub-scores, stored proposals, and the gate on every metric."""

import json

import numpy as np
import pytest
import yaml

from ipad_eval.results.scores import Results
from ipad_eval.runner.store import Run
from tests.navsim.navsim_data import read_rows
from tests.runner.commands import ipad

CONSTANT = ("--planner", "constant-velocity", "--no-pictures")
COLLISIONS = "no_at_fault_collisions"


def compared(*words):
    done = ipad("compare", *words, "--json")
    return done.returncode, json.loads(done.stdout)


def test_slices_and_sub_scores_of_a_run_and_of_a_comparison(run, golden, moments, tmp_path):
    assert run("score", "--data", golden, "--split", "golden", "--out", tmp_path, *CONSTANT)[0] == 0
    human, constant = (golden / "results" / f"v1.1_{n}.csv" for n in ("human", "constant_velocity"))
    boston = [moment.token for moment in moments if moment.location == "us-ma-boston"]
    means = [np.mean([float(read_rows(p)[t]["score"]) for t in boston]) for p in (human, constant)]
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["slices"]["city"]["us-ma-boston"]["means"]["score"] == pytest.approx(means[1])
    for aspect in ("command", "speed", "city", "log"):
        slices = summary["slices"][aspect].values()
        assert sum(each["scenes"] for each in slices) == 76
        assert sum(each["passed"] for each in slices) == summary["passed"]
    assert "5 to 10 m/s" in ipad("report", tmp_path, "--by", "speed").stdout

    _, found = compared(human, tmp_path)
    assert found["totals"]["pass_rate"]["candidate"]["mean"] == pytest.approx(
        summary["passed"] / 76
    )
    assert found["slices"]["city"]["us-ma-boston"]["difference"] == pytest.approx(np.diff(means)[0])
    before, after = (float(read_rows(path)["average"][COLLISIONS]) for path in (human, constant))
    assert found["sub_scores"][COLLISIONS]["difference"] == pytest.approx(after - before)
    text = ipad("compare", human, tmp_path, "--by", "city").stdout
    assert f"| `No at-fault collisions (NC)` | 76 | {before:.4f} | {after:.4f} |" in text
    assert f"| `us-ma-boston` | {len(boston)} | {means[0]:.4f} |" in text
    assert ipad("compare", human, constant, "--by", "city").returncode == 2


@pytest.mark.parametrize(
    ("offers_a_stop", "counts"), [("true", [0, 1]), ("false", [1, 0])], ids=["chosen", "never"]
)
def test_never_proposed_is_told_from_not_chosen(run, golden, tmp_path, offers_a_stop, counts):
    token = "960a45b97bb97971"  # A cone lies ahead.
    status, output = run(
        *("score", "--data", golden, "--split", "golden", "--out", tmp_path, "--token", token),
        *("--planner", "navsim_planners:Rash", f"--planner-arg=offers_a_stop={offers_a_stop}"),
    )
    assert status == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert list(summary["failures_by_offer"].values()) == counts
    assert "Proposed and not chosen" in output
    stored = np.load(tmp_path / "proposals" / f"{token}.npz")
    (scene,) = Results.of(Run.read(tmp_path)).scenes
    assert stored["poses"].shape == (256, 8, 3)
    np.testing.assert_array_equal(stored["predicted"], -stored["index"])
    assert stored["score"][0] == pytest.approx(scene.score)
    if counts[1]:
        assert (stored["index"][-1], stored[COLLISIONS][-1]) == (299, 1)
        assert scene.proposals.better_rank == 300


def test_two_stages_are_compared_by_their_combined_score(golden, tmp_path):
    results = golden / "two_stage" / "results"
    status, found = compared(results / "lane_follower.csv", results / "constant_velocity.csv")
    assert status == 1
    score = found["totals"]["score"]
    assert [score[side]["mean"] for side in ("baseline", "candidate")] == pytest.approx(
        [0.264821, 0.116061], abs=1e-6
    )
    assert found["totals"]["stage_two"]["candidate"]["mean"] == pytest.approx(0.202258, abs=1e-6)

    text = (results / "lane_follower.csv").read_text()
    (tmp_path / "lower.csv").write_text(text.rstrip().rpartition(",")[0] + ",0.2\n")
    status, found = compared(results / "lane_follower.csv", tmp_path / "lower.csv")
    assert (status, found["regressed"], list(found["findings"])) == (1, [], ["two stages combined"])
    assert compared(results / "lane_follower.csv", results / "lane_follower.csv")[0] == 0


def test_a_two_stage_suite_is_gated(run, golden, tmp_path):
    split = golden / "two_stage/config/train_test_split/two_stage.yaml"
    scenes = {"metric": "epdms-two-stage", "data": str(golden), "split": str(split)}
    suite = {"navsim": scenes | {"tokens": ["7d991cf3902f7cb6"]}}
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
    words = ("regress", tmp_path / "suite.yaml", "--baseline", tmp_path / "baseline.json")
    words += ("--planner", "navsim_planners:Straight", "--no-replays")
    assert run(*words, "--update-baseline", "--out", tmp_path / "a")[0] == 0
    assert run(*words, "--out", tmp_path / "b")[0] == 0
    status, output = run(*words, "--planner-arg", "sideways_mps=3", "--out", tmp_path / "c")
    assert status == 1
    assert "Stage two" in output
    assert "Sub-score" in (tmp_path / "c" / "report.html").read_text()


def test_unlike_kinds_of_epdms_are_not_compared(score, golden, reference, tmp_path):
    for traffic in ("log-replay", "reactive"):
        words = ("--metric", "epdms", "--traffic", traffic, "--out", tmp_path / traffic)
        assert score(*CONSTANT, *words)[0] == 0
    for name in ("", "scores.csv"):
        assert (
            ipad("compare", tmp_path / "log-replay" / name, tmp_path / "reactive").returncode == 2
        )
    (tmp_path / "bare.csv").write_bytes((tmp_path / "reactive" / "scores.csv").read_bytes())
    status, found = compared(tmp_path / "bare.csv", tmp_path / "reactive")
    assert (status, "which traffic" in found["warnings"][0]) == (0, True)
    old = reference / "navsim-results" / "ltf_sim_navtest.csv"
    done = ipad("compare", old, golden / "results" / "v2.2_human.csv")
    assert (done.returncode, "29 September 2025" in done.stderr) == (2, True)
