"""Reactive traffic and two stages give the official numbers, and a part is never the whole."""

import csv
import json
import pickle
import shutil

import numpy as np
import pytest
import yaml

import ipad_sim
from ipad_eval.results.navsim_csv import read_scores, write_scores
from ipad_eval.results.scores import Results
from ipad_eval.results.two_stage import follower_weights
from ipad_eval.runner.store import Run
from ipad_sim.datasets.navsim.logs import COMMANDS
from ipad_sim.datasets.navsim.splits import read_split
from ipad_sim.datasets.navsim.submission import read_submission, write_submission
from ipad_sim.io.jpeg import encode_jpeg
from tests.navsim.navsim_data import assert_same_rows, read_rows, run_script

TWO_STAGE = ("--metric", "epdms-two-stage")
CONSTANT = ("--planner", "constant-velocity")


@pytest.fixture(scope="module")
def folder(golden):
    return golden / "two_stage"


@pytest.fixture(scope="module")
def split(folder):
    return folder / "config" / "train_test_split" / "two_stage.yaml"


@pytest.fixture(scope="module")
def groups(split, golden):
    return read_split(str(split), golden).groups


@pytest.fixture
def small_split(groups, tmp_path):
    """Two of the groups, in one file."""
    content = {
        "data_split": "golden",
        "num_future_frames": 8,
        "frame_interval": 1,
        "tokens": [token for group in groups[:2] for token in group[:2]],
        "reactive_all_mapping": json.loads(json.dumps(groups)),
    }
    path = tmp_path / "two_stage.yaml"
    path.write_text(yaml.safe_dump(content))
    return path


@pytest.fixture
def score(run, golden, split, tmp_path):
    words = ("--data", golden, "--split", split, "--out", tmp_path / "out", "--no-pictures")
    return lambda *more: run("score", *words, *TWO_STAGE, *more)


def test_one_stage_with_reactive_traffic(run, golden, folder, tmp_path):
    official = folder / "results" / "one_stage_reactive_constant_velocity.csv"
    words = ("score", "--data", golden, "--split", "golden", "--out", tmp_path, *CONSTANT)
    words += ("--metric", "epdms", "--no-pictures")
    status, output = run(*words, "--traffic", "reactive", "--check-against", official)
    assert status == 0, output
    assert_same_rows(read_rows(tmp_path / "scores.csv"), read_rows(official))
    assert run(*words)[0] == 2, "log replay does not resume it"


def test_a_planners_results_from_logs_synthetic_scenes_and_maps(score, folder, tmp_path):
    official = folder / "results" / "constant_velocity.csv"
    assert score(*CONSTANT)[0] == 0
    assert_same_rows(read_rows(tmp_path / "out" / "scores.csv"), read_rows(official))


@pytest.mark.parametrize("name", ["constant_velocity", "lane_follower"])
def test_a_submissions_results_and_weights(score, folder, tmp_path, name):
    official, plans = folder / "results" / f"{name}.csv", folder / "submissions" / f"{name}.pkl"
    status, output = score("--submission", plans, "--check-against", official)
    assert status == 0, output
    assert "72 of 72 scenes agree" in output
    assert_same_rows(read_rows(tmp_path / "out" / "scores.csv"), read_rows(official))
    with (folder / "results" / f"{name}_weights.csv").open() as file:
        weights = {row["token"]: float(row["weight"]) for row in csv.DictReader(file)}
    scenes = Results.of(Run.read(tmp_path / "out")).scenes
    assert {s.token: s.weight for s in scenes if s.stage == 2} == pytest.approx(weights, abs=1e-6)


def test_caches_and_maps_are_enough_for_a_submission(
    run, golden, folder, split, groups, tmp_path, monkeypatch
):
    words = ("score", *TWO_STAGE, "--split", split, "--metric-cache", folder / "metric_cache")
    words += ("--submission", folder / "submissions" / "lane_follower.pkl", "--out", tmp_path)
    status, output = run(*words)
    assert status == 2
    assert "NUPLAN_MAPS_ROOT" in output
    monkeypatch.setenv("NUPLAN_MAPS_ROOT", str(golden / "maps"))
    official, follower = folder / "results" / "lane_follower.csv", groups[6].followers[0]
    status, output = run(*words, "--token", follower, "--check-against", official)
    assert status == 0, output
    assert "{0} of {0} scenes agree".format(len(groups[6].tokens)) in output
    assert (tmp_path / "pictures" / f"{follower}.png").is_file()


def test_weights_become_equal_far_from_every_follower():
    starts = np.array([[0.0, 0.0], [-1.0, 0.0]])
    assert follower_weights(np.array([1.9, 0.0]), starts)[0] > 0.999
    assert follower_weights(np.array([1.93, 0.0]), starts).tolist() == [0.5, 0.5]


def test_the_check_sees_a_total_that_differs_where_no_scene_does(score, folder, tmp_path):
    text = (folder / "results" / "constant_velocity.csv").read_text()
    (tmp_path / "other.csv").write_text(text.rstrip().rpartition(",")[0] + ",0.2\n")
    status, output = score(*CONSTANT, "--check-against", tmp_path / "other.csv")
    assert status == 1
    assert "extended_pdm_score_combined: score is 0.116" in output


def test_a_submission_that_leaves_out_a_group_is_incomplete(score, folder, groups, tmp_path):
    plans = dict(read_submission(folder / "submissions" / "lane_follower.pkl").plans)
    for token in groups[0].tokens:
        del plans[token]
    write_submission(tmp_path / "part.pkl", {}, plans.items())
    status, output = score("--submission", tmp_path / "part.pkl")
    assert status == 3
    assert "Incomplete: 12 of 72" in output
    ours = read_rows(tmp_path / "out" / "scores.csv")
    official = read_rows(folder / "results" / "lane_follower.csv")
    others = [float(official[token]["score"]) for group in groups[1:] for token in group[:2]]
    assert float(ours["extended_pdm_score_stage_one"]["score"]) == pytest.approx(sum(others) / 14)
    assert ours["extended_pdm_score_combined"]["valid"] == "False"


def test_a_damaged_synthetic_scene_is_named_and_the_run_resumes(
    score, folder, small_split, groups, tmp_path
):
    name = "synthetic_scene_pickles"
    shutil.copytree(folder / name, tmp_path / "own" / name, copy_function=shutil.copyfile)
    token = groups[0].followers[0].encode()
    (path,) = (p for p in (tmp_path / "own" / name).iterdir() if token in p.read_bytes()[:400])
    whole = path.read_bytes()
    path.write_bytes(whole[:5000])
    words = (*CONSTANT, "--split", small_split, "--synthetic", tmp_path / "own")
    status, output = score(*words)
    assert status == 3
    assert str(path) in output
    path.write_bytes(whole)
    status, output = score(*words)
    assert status == 0
    assert "21 of 22 are done" in output


def test_our_submission_holds_the_official_plans(run, golden, folder, split, tmp_path):
    words = ("--data", golden, "--split", split, "--out", tmp_path, *TWO_STAGE, *CONSTANT)
    assert run("submit", *words)[0] == 0
    official = read_submission(folder / "submissions" / "constant_velocity.pkl").plans
    ours = read_submission(tmp_path / "submission.pkl").plans
    assert ours.keys() == official.keys()
    for token, plan in official.items():
        np.testing.assert_allclose(ours[token].poses, plan.poses, rtol=1e-6)


def test_the_official_script_scores_our_submission(
    oracle, run, score, golden, folder, split, tmp_path
):
    python = oracle("navsim-v2-python")
    words = ("--data", golden, "--split", split, "--out", tmp_path / "ours", *TWO_STAGE)
    planner = ("--planner", "navsim_planners:Straight", "--planner-arg", "sideways_mps=0.2")
    assert run("submit", *words, *planner)[0] == 0
    submission, root = tmp_path / "ours" / "submission.pkl", tmp_path / "root"
    for name in ("maps", "two_stage"):  # nuPlan writes locks beside the maps.
        shutil.copytree(golden / name, root / name, copy_function=shutil.copyfile)
    for path in root.rglob("*"):
        path.chmod(0o755)
    run_script(
        *(python, "run_pdm_score_from_submission", root, "--config-dir", folder / "config"),
        *("train_test_split=two_stage", "metric_cache_path=two_stage/metric_cache"),
        *(f"submission_file_path={submission}", f"output_dir={tmp_path / 'official'}"),
    )
    (official,) = (tmp_path / "official").glob("*.csv")
    assert score("--submission", submission, "--check-against", official)[0] == 0
    assert_same_rows(read_rows(tmp_path / "out" / "scores.csv"), read_rows(official))


def test_a_splits_scenes_and_observations_are_the_official_ones(golden, folder, split):
    scenes = pickle.loads(pickle.dumps(ipad_sim.load_split(split, data=golden, metric="epdms")))
    official = dict(np.load(folder / "scenes.npz"))
    assert sorted(scenes.tokens) == sorted(official["tokens"])
    for row, token in enumerate(official["tokens"]):
        present = scenes.observation(token, history_s=(1.5, 1.0, 0.5))
        for frame, seen in enumerate((*present.history, present)):
            ours = (seen.pose, seen.velocity_mps, seen.acceleration_mps2)
            for value, name in zip(ours, ("pose", "velocity", "acceleration"), strict=True):
                np.testing.assert_allclose(value, official[f"ego_{name}"][row, frame], atol=2e-6)
            assert seen.command == COMMANDS[official["driving_command"][row, frame].argmax()]
        reference = official["reference_trajectory"][row, :, :2]
        np.testing.assert_allclose(scenes.scene(token).reference_poses[:, :2], reference, 0, 1e-6)
        assert (scenes.human_poses(token) is None) == (len(token) == 17)


def test_synthetic_images_are_read_from_their_own_folder(golden, folder, small_split, tmp_path):
    (tmp_path / "synthetic_scene_pickles").symlink_to(folder / "synthetic_scene_pickles")
    scenes = ipad_sim.load_split(small_split, data=golden, metric="epdms", synthetic=tmp_path)
    token = scenes.tokens[-1]
    path = tmp_path / "sensor_blobs" / scenes.log_name(token) / "CAM_L0" / f"{token}.jpg"
    path.parent.mkdir(parents=True)
    path.write_bytes(encode_jpeg(np.full((8, 16, 3), 200, np.uint8), 90))
    seen = scenes.observation(token, cameras=["front_left"])
    assert seen.images["front_left"].mean() == pytest.approx(200, abs=2)
    assert seen.cameras["front_left"].ego_from_camera[1, 2] == pytest.approx(np.sin(np.radians(55)))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--metric", "pdms"), "Add --metric epdms-two-stage"),
        (("--split", "golden"), "no reactive_all_mapping"),
        (("--traffic", "log-replay"), "always has reactive traffic"),
        (("--metric", "pdms", "--traffic", "reactive"), "part of epdms"),
        (("--metric", "epdms-reactive"), "--traffic reactive"),
        (("--planner", "human"), "No human"),
        (("--synthetic", "nowhere"), "nowhere/synthetic_scene_pickles is missing"),
    ],
)
def test_what_does_not_go_together_is_refused(score, words, cause):
    status, output = score(*CONSTANT, *words)
    assert status == 2
    assert cause in output


def test_half_a_group_is_refused(score, small_split, groups):
    content = yaml.safe_load(small_split.read_text())
    content["tokens"].remove(groups[1].previous)
    small_split.write_text(yaml.safe_dump(content))
    status, output = score(*CONSTANT, "--split", small_split)
    assert status == 2
    assert f"{groups[1].previous} is left out of its group" in output


def test_a_result_file_round_trips_and_needs_its_closing_rows(folder, tmp_path):
    official = folder / "results" / "lane_follower.csv"
    write_scores(tmp_path / "again.csv", read_scores(official))
    assert_same_rows(read_rows(tmp_path / "again.csv"), read_rows(official))
    (tmp_path / "cut.csv").write_text("".join(official.read_text().splitlines(True)[:-1]))
    with pytest.raises(ipad_sim.InputError, match="extended_pdm_score_combined"):
        read_scores(tmp_path / "cut.csv")
