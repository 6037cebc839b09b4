"""Submissions and the agent class, as NAVSIM's own code sees them."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ipad_agent import bridge
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Plan
from ipad_sim.datasets.navsim.submission import read_submission, write_submission
from ipad_sim.io.jpeg import encode_jpeg
from tests.navsim.navsim_data import SPLIT, make_root, read_log, read_rows, run_official, write_log

STRAIGHT = ("--planner", "navsim_planners:Straight", "--planner-arg", "sideways_mps=0.2")


@pytest.fixture
def submit(run, root, tmp_path):
    return lambda *more: run("submit", "--data", root, "--split", SPLIT, "--out", tmp_path, *more)


def test_a_submission_scores_as_its_planner_does(submit, score, tmp_path):
    assert submit(*STRAIGHT, "--team-name", "Équipe")[0] == 0
    assert score("--submission", tmp_path / "submission.pkl")[0] == 0
    assert score(*STRAIGHT, "--out", tmp_path / "direct")[0] == 0
    assert read_rows(tmp_path / "out/scores.csv") == read_rows(tmp_path / "direct/scores.csv")


def test_submitting_needs_neither_annotations_nor_maps(submit, root, scenes, tmp_path):
    (root / "maps").rename(root / "aside")
    for scene in scenes:
        frames = read_log(scene.log.path)
        write_log(scene.log.path, [frame | {"anns": None} for frame in frames])
    assert submit(*STRAIGHT)[0] == 0
    assert len(read_submission(tmp_path / "submission.pkl").plans) == 3


def test_no_partial_or_privileged_submission_is_written(submit, scenes, tmp_path):
    assert submit("--planner", "human")[0] == 2
    scenes[0].log.path.unlink()
    status, output = submit(*STRAIGHT)
    assert status == 3
    assert scenes[0].token in output
    assert not (tmp_path / "submission.pkl").exists()


def test_missing_and_inconsistent_plans_fail_their_scenes(score, scenes, tmp_path):
    path, plans = tmp_path / "s.pkl", [Plan(np.zeros((8, 3))), Plan(np.zeros((11, 3)))]
    write_submission(path, {}, zip([scene.token for scene in scenes], plans, strict=False))
    path.write_bytes(path.read_bytes().replace(b"num_posesK\x0b", b"num_posesK\x08"))
    status, output = score("--submission", path, "--no-pictures")
    assert status == 3
    assert "it has 11 poses 0.5 s apart, but its sampling says 8" in output
    assert f"{scenes[2].token}: {path} has no plan for it" in output
    assert "Scenes scored: 1 of 3" in output


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([1], "not a NAVSIM submission"),
        ({"predictions": [{}, {}]}, "list of one"),
        ({"first_stage_predictions": [{}], "second_stage_predictions": {"a": 1}}, "second_stage"),
        ({"predictions": [{"a": print}]}, "builtins.print"),
    ],
)
def test_bad_submissions(tmp_path, content, cause):
    (tmp_path / "s.pkl").write_bytes(pickle.dumps(content))
    with pytest.raises(InputError, match=cause):
        read_submission(tmp_path / "s.pkl")


@pytest.mark.parametrize("timing", [("poses=8", "dt_s=0.5"), ("poses=40", "dt_s=0.1")])
def test_the_official_code_scores_our_submission(oracle, submit, score, root, tmp_path, timing):
    python = oracle("navsim-python")
    assert submit(*STRAIGHT, *(f"--planner-arg={pair}" for pair in timing))[0] == 0
    submission = tmp_path / "submission.pkl"
    run_official(python, "run_metric_caching", root)
    run_official(
        *(python, "run_pdm_score_from_submission", root),
        *(f"submission_file_path={submission}", f"output_dir={tmp_path / 'official'}"),
    )
    (official,) = (tmp_path / "official").glob("*.csv")
    status, output = score("--submission", submission, "--check-against", official)
    assert status == 0
    assert "3 of 3 scenes agree" in output


def test_we_score_an_official_submission(oracle, score, root, golden, tmp_path, scenes):
    credits = (f"{key}=x" for key in ("team_name", "authors", "email", "institution", "country"))
    run_official(
        *(oracle("navsim-python"), "run_create_submission_pickle", root, *credits),
        *("experiment_name=x", f"output_dir={tmp_path}"),
    )
    status, output = score(
        *("--submission", tmp_path / "submission.pkl", *(f"--token={s.token}" for s in scenes)),
        *("--check-against", golden / "results" / "v1.1_constant_velocity.csv"),
    )
    assert status == 0
    assert "3 of 3 scenes agree" in output


@pytest.mark.parametrize(
    ("python", "script", "metric"),
    [
        ("navsim-python", "run_pdm_score", "pdms"),
        ("navsim-v2-python", "run_pdm_score_one_stage", "epdms"),
    ],
)
def test_the_official_code_runs_our_agent(
    oracle, run, golden, moments, tmp_path, python, script, metric
):
    python, rng = oracle(python), np.random.default_rng(0)
    log = next(moment.log.path for moment in moments if moment.token == "960a45b97bb97971")
    frames = read_log(log)[:16]
    for number, frame in enumerate(frames[:6]):
        frame["driving_command"] = np.eye(4, dtype=int)[number % 4]
        for camera in frame["cams"].values() if number else ():
            path = tmp_path / "sensor_blobs" / "test" / camera["data_path"]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode_jpeg(np.full((16, 32, 3), rng.integers(256, size=3), "u1"), 90))
    root = make_root(tmp_path, golden, {log.stem: frames})
    planner = ("--planner", "navsim_planners:Attentive")
    run_official(python, "run_metric_caching", root)
    serve = [sys.executable, "-m", "ipad_eval.cli", "serve", *planner, "--port", "0"]
    with subprocess.Popen(
        serve, cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = server.stdout.readline().split()[-1]
            run_official(
                *(python, script, root, "experiment_name=x", f"output_dir={tmp_path / 'official'}"),
                *("agent._target_=navsim_agent.IpadAgent", f"+agent.address={address}"),
                "+agent.extend_plans=true",
                PYTHONPATH=Path(bridge.__file__).parent,
            )
        finally:
            server.terminate()
    (official,) = (tmp_path / "official").glob("*.csv")
    status, output = run(
        *("score", "--data", root, "--split", SPLIT, "--out", tmp_path / "out", *planner),
        *("--metric", metric, "--extend-plans", "--check-against", official),
    )
    assert status == 0, output
    assert "3 of 3 scenes agree" in output
    assert any(0 < float(row["ego_progress"]) < 1 for row in read_rows(official).values())
