"""`ipad score` gives the official numbers, and says why a plan failed."""

import json
import re
import shlex
import shutil

import cv2
import numpy as np
import pytest

from ipad_eval.report.page import rerun_command
from ipad_eval.report.scores import describe
from ipad_eval.results.scenes import SceneResult
from ipad_eval.results.scores import Results
from ipad_eval.runner.store import Run
from ipad_sim.core.planning import Plan
from ipad_sim.datasets.navsim.submission import write_submission
from ipad_sim.replay.rules import EPDMS, PDMS
from ipad_sim.sensors.canvas import EGO, WOULD_HIT
from tests.navsim.navsim_data import SPLIT, assert_same_rows, read_rows

STRAIGHT = ("--planner", "navsim_planners:Straight")


@pytest.mark.parametrize("planner", ["human", "constant-velocity"])
@pytest.mark.parametrize(("metric", "version"), [("pdms", "v1.1"), ("epdms", "v2.2")])
def test_official_results_from_logs_and_maps(run, golden, tmp_path, planner, metric, version):
    official = golden / "results" / f"{version}_{planner.replace('-', '_')}.csv"
    status, output = run(
        *("score", "--data", golden, "--split", "golden", "--out", tmp_path, "--no-pictures"),
        *("--planner", planner, "--metric", metric, "--check-against", official),
    )
    assert status == 0, output
    assert "76 of 76 scenes agree" in output
    assert_same_rows(read_rows(tmp_path / "scores.csv"), read_rows(official))
    assert version in json.loads((tmp_path / "summary.json").read_text())["metric_version"]
    assert version in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("source", ["logs", "caches"])
def test_one_scene_scores_as_it_does_in_its_split(run, golden, tmp_path, source):
    official = golden / "results" / "v2.2_human.csv"
    rows = read_rows(official).items()
    token = next(token for token, row in rows if row["two_frame_extended_comfort"])
    scenes = {
        "logs": ("--data", golden, "--split", "golden"),
        "caches": ("--metric-cache", golden / "metric_cache_v2"),
    }
    status, output = run(
        *("score", *scenes[source], "--out", tmp_path, "--planner", "human", "--token", token),
        *("--metric", "epdms", "--check-against", official),
    )
    assert status == 0, output
    assert "1 of 1 scenes agree" in output


def test_only_an_infraction_that_the_metric_counts_fails_a_scene():
    def passes(rules, name):
        sub_scores = dict.fromkeys(rules.sub_scores, 1.0) | {name: 0.0}
        return SceneResult(token="a", sub_scores=sub_scores).judged(rules).passed

    assert [name for name in PDMS.sub_scores if not passes(PDMS, name)] == [
        "no_at_fault_collisions",
        "drivable_area_compliance",
        "time_to_collision_within_bound",
    ]
    assert not passes(EPDMS, "driving_direction_compliance")
    assert not passes(EPDMS, "traffic_light_compliance")


def test_the_check_fails_on_another_planners_results(run, golden, tmp_path):
    status, output = run(
        *("score", "--data", golden, "--split", "golden", "--out", tmp_path, "--planner", "human"),
        *("--token", "960a45b97bb97971"),
        *("--check-against", golden / "results" / "v1.1_constant_velocity.csv"),
    )
    assert status == 1
    assert "0 of 1 scenes agree" in output
    assert "0.17353797 there" in output


def test_a_bollard_under_the_ego_shows_in_the_picture(run, golden, tmp_path):
    _, output = run(
        *("score", "--data", golden, "--split", "golden", "--out", tmp_path),
        *("--planner", "constant-velocity", "--token", "960a45b97bb97971"),
    )
    assert "Hit a barrier at " in output
    picture = cv2.imread(str(tmp_path / "pictures" / "960a45b97bb97971.png"))[..., ::-1]
    assert (picture == WOULD_HIT).all(axis=-1).sum() > 10


def test_pdm_closed_scores_as_its_official_resampling_does(score, golden, scenes, tmp_path):
    assert score("--planner", "pdm-closed")[0] == 0
    rows = read_rows(tmp_path / "out" / "scores.csv")
    for scene in scenes:
        official = np.load(golden / "goldens" / f"{scene.token}.npz")["score"][3]
        assert float(rows[scene.token]["score"]) == pytest.approx(official, abs=1e-6)


def test_totals_follow_from_the_printed_sub_scores_where_the_human_fails_too(run, golden, tmp_path):
    official = np.load(golden / "goldens_v2.npz")
    tokens = official["tokens"][(official["human_sub_scores"] == 0).any(axis=1)][:6]
    status, _ = run(
        *("score", "--data", golden, "--split", "golden", "--out", tmp_path, "--no-pictures"),
        *("--planner", "human", "--metric", "epdms", *(f"--token={token}" for token in tokens)),
    )
    assert (status, len(tokens)) == (0, 6)
    rows = read_rows(tmp_path / "scores.csv")
    for token in tokens:
        *factors, ep, ttc, lk, hc, ec, total = (v and float(v) for v in [*rows[token].values()][3:])
        mean = (5 * ep + 5 * ttc + 2 * lk + 2 * hc + 2 * (ec or 0)) / (14 if ec == "" else 16)
        assert total == pytest.approx(np.prod(factors) * mean, abs=1e-12)
        assert total > 0


def test_results_of_different_metrics_are_never_mixed(score, golden, tmp_path, ipad):
    other = golden / "results" / "v2.2_human.csv"
    assert score("--planner", "human")[0] == 0
    status, output = score("--planner", "human", "--metric", "epdms")
    assert status == 2
    assert "metric version" in output
    status, output = score("--planner", "human", "--check-against", other)
    assert status == 2
    assert "v2.2" in output
    compared = ipad("compare", tmp_path / "out", other)
    assert compared.returncode == 2
    assert "v1.1" in compared.stderr
    assert "v2.2" in compared.stderr


def test_a_corner_off_the_road_is_named_timed_and_drawn(run, golden, moments, tmp_path):
    for moment in moments:
        official = np.load(golden / "goldens" / f"{moment.token}.npz")
        (brief,) = np.nonzero(official["off_road"].sum(axis=1) == 1)
        if len(brief):
            break
    plan = Plan(official["trajectories"][brief[0]])
    write_submission(tmp_path / "one.pkl", {}, [(moment.token, plan)])
    status, output = run(
        *("score", "--data", golden, "--split", "golden", "--out", tmp_path / "out"),
        *("--submission", tmp_path / "one.pkl", "--token", moment.token),
    )
    time_s = official["off_road"][brief[0]].argmax() / 10
    assert status == 0
    assert re.search(f"Left the road at {time_s:.1f} s, (front|rear)-(left|right) corner", output)
    picture = cv2.imread(str(tmp_path / "out" / "pictures" / f"{moment.token}.png"))[..., ::-1]
    assert (picture == EGO).all(axis=-1).sum() > 500
    assert (picture == WOULD_HIT).all(axis=-1).sum() > 10


def test_a_better_proposal_is_reported_and_the_rerun_command_works(score, run, tmp_path):
    status, output = score(*STRAIGHT, "--planner-arg", "sideways_mps=6")
    best = json.loads((tmp_path / "out" / "summary.json").read_text())["best_of_n"]
    assert status == 0
    assert best["best"] > best["chosen"]
    assert best["chosen"] == pytest.approx(
        float(read_rows(tmp_path / "out/scores.csv")["average"]["score"])
    )
    assert f"Best of 4: {best['best']:.4f}" in output
    row = max(describe(Results.of(Run.read(tmp_path / "out"))).rows, key=lambda r: r.values["Best"])
    assert re.match("The best of the 4 proposals, at index [123],", row.notes[0])
    assert (tmp_path / "out" / row.media[0].path).is_file()
    status, output = run(*shlex.split(rerun_command(row))[1:-1], tmp_path / "again")
    assert status == 0
    assert row.notes[0] in output


@pytest.mark.parametrize(
    ("poses", "dt_s", "options"),
    [(40, 0.1, ()), (14, 0.3, ()), (11, 0.5, ()), (7, 0.5, ("--extend-plans",))],
)
def test_a_plans_timing_is_honoured(score, tmp_path, poses, dt_s, options):
    assert score(*STRAIGHT, "--no-pictures", "--out", tmp_path / "usual")[0] == 0
    timing = (f"--planner-arg=poses={poses}", f"--planner-arg=dt_s={dt_s}")
    status, output = score(*STRAIGHT, "--no-pictures", *timing, *options)
    assert status == 0
    assert ("were continued" in output) == bool(options)
    assert_same_rows(*(read_rows(tmp_path / name / "scores.csv") for name in ("out", "usual")))


def test_a_short_plan_fails_unless_it_may_be_extended(score):
    status, output = score(*STRAIGHT, "--planner-arg", "poses=7")
    assert status == 3
    assert "7 poses, 0.5 s apart, end at 3.5 s" in output


@pytest.mark.parametrize(
    ("folder", "metric", "version"),
    [("metric_cache", "pdms", "v1.1"), ("metric_cache_v2", "epdms", "v2.2")],
)
def test_moved_and_half_written_official_caches(
    run, score, golden, scenes, tmp_path, folder, metric, version
):
    moved = tmp_path / "moved"
    for scene in scenes:
        shutil.copytree(
            golden / folder / scene.log.path.stem / "unknown" / scene.token,
            moved / scene.log.path.stem / "unknown" / scene.token,
            copy_function=shutil.copyfile,
        )
    damaged = min(moved.rglob("*.pkl"))
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[: len(whole) // 2])
    options = ("--metric-cache", moved, "--no-pictures", "--planner", "human")
    status, output = score(*options, "--metric", "pdms" if metric == "epdms" else "epdms")
    assert status == 2
    assert f"Use --metric {metric}" in output
    status, output = score(*options, "--metric", metric)
    assert status == 3
    assert str(damaged) in output

    damaged.write_bytes(whole)
    assert score(*options, "--metric", metric)[0] == 0
    without_logs = (*options[:-1], "constant-velocity", "--metric", metric)
    assert run("score", *without_logs, "--out", tmp_path / "alone")[0] == 0
    for out, planner in (("out", "human"), ("alone", "constant_velocity")):
        ours = read_rows(tmp_path / out / "scores.csv")
        official = read_rows(golden / "results" / f"{version}_{planner}.csv")
        for scene in scenes:
            progress = float(official[scene.token]["ego_progress"])
            assert float(ours[scene.token]["ego_progress"]) == pytest.approx(progress, abs=1e-6)


def test_ray_workers_give_the_same_file(score, root, tmp_path, ipad):
    assert score("--planner", "human", "--metric", "epdms")[0] == 0
    done = ipad(
        *("score", "--data", root, "--split", SPLIT, "--out", tmp_path / "ray", "--workers", 1),
        *("--planner", "human", "--metric", "epdms"),
    )
    assert done.returncode == 0, done.stderr
    assert len({(tmp_path / out / "scores.csv").read_bytes() for out in ("out", "ray")}) == 1
