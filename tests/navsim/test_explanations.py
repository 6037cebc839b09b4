"""What a failed scene says and shows."""

import re

import numpy as np
import pytest
from PIL import Image

from ipad_eval.jobs.score.pictures import BETTER, HUMAN
from ipad_eval.report.scores import describe
from ipad_eval.results.navsim_csv import read_scores
from ipad_eval.results.scene_causes import plain_cause
from ipad_eval.results.scenes import SceneCause
from ipad_eval.results.scores import Results
from ipad_eval.runner.store import Run
from ipad_sim.datasets.navsim.observations import image_path, logged_camera
from ipad_sim.sensors.canvas import CHOSEN_PLAN
from tests.navsim.navsim_data import read_log

NOUNS = {"czone_sign": "construction sign", "generic_object": "static object"}
SWERVING = ("--planner", "navsim_planners:Straight", "--planner-arg", "sideways_mps=3")


def pixels_of(path, colour, slack=0):
    return np.argwhere(np.abs(np.asarray(Image.open(path), int) - colour).max(axis=-1) <= slack)


@pytest.mark.parametrize("cache", [False, True], ids=["logs", "cache"])
def test_a_crash_names_what_the_log_says_was_hit(run, golden, moments, tmp_path, cache):
    official = read_scores(golden / "results" / "v1.1_constant_velocity.csv").scenes
    crashed = {scene.token for scene in official if SceneCause.COLLISION in scene.faults}
    chosen = [moment for moment in moments if moment.token in crashed][::2]
    words = ["--metric-cache", golden / "metric_cache"] * cache
    words += ["--planner", "constant-velocity", *(f"--token={each.token}" for each in chosen)]
    assert run("score", "--data", golden, "--split", "golden", "--out", tmp_path, *words)[0] == 0

    results = Results.of(Run.read(tmp_path))
    logs, kinds = {moment.token: moment.log.path for moment in chosen}, set()
    for scene, row in zip(results.scenes, describe(results).rows, strict=True):
        (crash,) = [each for each in scene.incidents if each.cause is SceneCause.COLLISION]
        names = {
            token: name
            for frame in read_log(logs[scene.token])
            for token, name in zip(
                frame["anns"]["track_tokens"], frame["anns"]["gt_names"], strict=True
            )
        }
        noun = NOUNS.get(names[crash.actor], names[crash.actor].replace("_", " "))
        kinds.add(noun)
        assert re.search(f"Hit a (stopped |moving )?{noun} at {crash.time_s:.1f} s", row.summary)
        assert "from hitting" not in row.summary
        grave = [i for i in scene.incidents if i.cause.value in results.rules.multipliers]
        assert min(grave, key=lambda each: each.time_s).message in row.media[0].caption
    assert len(kinds) > 1


def test_a_row_of_a_result_file_has_a_plain_cause_too(golden):
    scenes = read_scores(golden / "results" / "v2.2_constant_velocity.csv").scenes
    for scene in scenes:
        assert bool(plain_cause(scene)) != scene.passed
        assert ("Left the road" in plain_cause(scene)) == (SceneCause.OFF_ROAD in scene.faults)
    assert {scene.passed for scene in scenes} == {True, False}


def test_pictures_have_the_human_the_proposals_and_any_whole_camera_image(score, scenes, tmp_path):
    whole, damaged, _ = scenes
    for moment in (whole, damaged):
        image_path(moment, "front").parent.mkdir(parents=True)
        Image.new("RGB", (1920, 1080)).save(image_path(moment, "front"))
    image_path(damaged, "front").write_bytes(b"\xff\xd8 cut short")
    assert score(*SWERVING, *(f"--token={moment.token}" for moment in scenes))[0] == 0

    results = {scene.token: scene for scene in Results.of(Run.read(tmp_path / "out")).scenes}
    assert [len(results[moment.token].pictures) for moment in scenes] == [2, 1, 1]
    above, camera = (tmp_path / "out" / name for name in results[whole.token].pictures)
    for colour in (HUMAN, BETTER, CHOSEN_PLAN):
        assert (pixels_of(above, colour)[:, 0] < 540).sum() > 20  # Above the key.

    x, y, _ = whole.log.frames().driven(whole.frame)[-1]
    column, row, depth, _ = logged_camera(whole, "front").image_from_ego @ [x, y, -0.3, 1]
    end_px = np.array([row, column]) / depth * 800 / 1920
    assert np.linalg.norm(pixels_of(camera, HUMAN, slack=90) - end_px, axis=1).min() < 4


def test_the_camera_view_is_of_what_the_planner_saw(score, scenes, tmp_path):
    words = ("--planner-arg", 'cameras=["front"]', "--render-cameras", "--token", scenes[0].token)
    assert score(*SWERVING, *words)[0] == 0
    assert Image.open(tmp_path / "out" / "pictures" / f"{scenes[0].token}.jpg").size == (800, 400)
