"""Every requested scene is accounted for, and only what a planner declares is needed."""

import json
import os
import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from ipad_sim import Command, find_metric_caches
from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.datasets.navsim.dataset import Dataset
from ipad_sim.datasets.navsim.samples import NavsimSource
from ipad_sim.datasets.navsim.splits import read_split
from ipad_sim.io.jpeg import encode_jpeg
from ipad_sim.replay.rules import PDMS
from tests.navsim.navsim_data import SPLIT, read_log, read_rows, write_log

STRAIGHT = ("--planner", "navsim_planners:Straight", "--no-pictures")
FRONT = (*STRAIGHT, '--planner-arg=cameras=["front"]')
RED = np.full((54, 96, 3), (250, 10, 10), np.uint8)


def add_front_images(root, scenes, frames=(3,)):
    paths = []
    for scene in scenes:
        for frame in frames:
            name = read_log(scene.log.path)[frame]["cams"]["CAM_F0"]["data_path"]
            paths.append(root / "sensor_blobs" / "test" / name)
            paths[-1].parent.mkdir(parents=True, exist_ok=True)
            paths[-1].write_bytes(encode_jpeg(RED, 90))
    return paths


def test_scenes_with_bad_images_stay_in_the_denominator(score, root, scenes, tmp_path, given):
    missing, truncated, _ = add_front_images(root, scenes)
    missing.unlink()
    truncated.write_bytes(truncated.read_bytes()[:-30])
    status, output = score(*FRONT)
    rows = read_rows(tmp_path / "out" / "scores.csv")
    failed = json.loads((tmp_path / "out" / "summary.json").read_text())["failed"]
    assert status == 3
    assert "Incomplete: 2 of 3" in output
    for scene, path in zip(scenes, (missing, truncated), strict=False):
        assert f"{scene.token}: {path}" in output
        assert str(path) in failed[scene.token]
        assert rows[scene.token]["valid"] == rows["average"]["valid"] == "False"
    survivor = float(rows[scenes[2].token]["score"])
    assert float(rows["average"]["score"]) == pytest.approx(survivor / 3)
    assert survivor > 0

    add_front_images(root, scenes)
    given.clear()
    assert score(*FRONT)[0] == 0
    assert len(given) == 3, "the two that are left, and a finished one as a check"


def test_resuming_plans_again_the_scenes_of_changed_images(run, root, scenes, tmp_path, given):
    paths = add_front_images(root, scenes, frames=(1, 3))
    planner = (*STRAIGHT[:2], '--planner-arg=cameras=["front"]', "--planner-arg=history_s=[1.0]")
    for command, green in (("score", 100), ("submit", 200)):
        words = (command, "--data", root, "--split", SPLIT, "--out", tmp_path / command, *planner)
        assert run(*words)[0] == 0
        paths[2].write_bytes(encode_jpeg(np.full_like(RED, (0, green, 0)), 90))
        given.clear()
        status, output = run(*words)
        assert status == 0
        assert "2 of 3 are done" in output
        greens = [seen.history[0].images["front"][0, 0, 1] for seen in given]
        assert sum(abs(int(value) - green) < 4 for value in greens) == 1
    paths[0].unlink()
    assert run(*words)[0] == 3
    assert not (tmp_path / "submit" / "submission.pkl").exists()


def test_a_cache_with_fewer_scenes_than_its_list_is_incomplete(run, golden, tmp_path):
    whole, part = golden / "metric_cache", tmp_path / "part"
    for name in ("metadata", "av2_3b3570b4_bee06301"):
        shutil.copytree(whole / name, part / name, copy_function=shutil.copyfile)
    options = ("--planner", "constant-velocity", "--no-pictures", "--out", tmp_path / "out")
    status, output = run("score", "--metric-cache", part, *options)
    assert status == 3
    assert "lacks 75 of the 76 caches" in output
    assert "Scenes scored: 1 of 76" in output
    with pytest.raises(InputError, match="lacks 75 of the 76 caches"):
        find_metric_caches(part)


def test_the_older_map_archive_is_refused_with_its_cure(score, root, monkeypatch, tmp_path):
    shutil.copytree(root / "maps", tmp_path / "old", copy_function=shutil.copyfile)
    (path,) = (tmp_path / "old" / "us-ma-boston").rglob("map.gpkg")
    path.parent.chmod(0o755)
    with closing(sqlite3.connect(path)) as file, file:
        file.execute("DELETE FROM gpkg_contents WHERE table_name LIKE 'gen_lane_connectors%'")
    monkeypatch.setenv("NUPLAN_MAPS_ROOT", str(tmp_path / "old"))
    status, output = score("--planner", "human")
    assert status == 2
    assert "nuplan-maps-v1.1.zip" in output


def test_what_the_planner_saw_is_kept_through_a_submission(run, score, root, tmp_path):
    planner = ("--planner", "navsim_planners:Photographic", "--render-cameras")
    assert (
        run("submit", "--data", root, "--split", SPLIT, "--out", tmp_path / "s", *planner)[0] == 0
    )
    for name, plans in (("a", planner), ("b", ("--submission", tmp_path / "s/submission.pkl"))):
        assert score(*plans, "--no-pictures", "--out", tmp_path / name)[0] == 0
        summary = json.loads((tmp_path / name / "summary.json").read_text())
        assert summary["images_seen"] == "rendered"
        assert "trained on real images and is given rendered" in summary["warnings"][0]
    assert score(*STRAIGHT)[0] == 0
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["images_seen"] is None


def test_a_lost_log_is_counted_before_work_starts_and_the_run_resumes(score, scenes, tmp_path):
    log = scenes[0].log.path
    log.rename(tmp_path / "aside")
    status, output = score("--planner", "human")
    assert status == 3
    assert output.count("Expected 3 scenes, found 2, missing 1") == 1
    assert log.stem in output
    assert read_rows(tmp_path / "out" / "scores.csv")[scenes[0].token]["valid"] == "False"
    (tmp_path / "aside").rename(log)
    status, output = score("--planner", "human")
    assert status == 0
    assert "2 of 3 are done" in output


def test_resuming_scores_again_the_scenes_of_a_changed_log(score, scenes, given):
    assert score(*STRAIGHT)[0] == 0
    frames = read_log(scenes[1].log.path)
    frames[3]["ego_dynamic_state"][0] = 1.25
    write_log(scenes[1].log.path, frames)
    given.clear()
    assert score(*STRAIGHT)[0] == 0
    assert [observation.velocity_mps[0] for observation in given[1:]] == [1.25]


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("kind", ["cut short", "code", "no frames", "no key"])
def test_a_bad_log_fails_its_own_scenes(score, scenes, tmp_path, kind):
    log = scenes[0].log.path
    log.write_bytes(
        {
            "cut short": log.read_bytes()[:999],
            "code": pickle.dumps([Touch(tmp_path / "ran")]),
            "no frames": pickle.dumps({"frames": 1}),
            "no key": pickle.dumps([{"token": "a"}]),
        }[kind]
    )
    status, output = score("--planner", "human", "--no-pictures")
    assert status == 3
    assert str(log) in output
    assert "Scenes scored: 2 of 3" in output
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("frame", "change", "cause"),
    [
        (5, lambda f: f["anns"].update(gt_boxes=f["anns"]["gt_boxes"] * np.nan), "not a finite"),
        (5, lambda f: f["anns"].update(gt_names=["tram"]), "'tram' is missing or unknown"),
        (6, lambda f: f.update(ego2global_rotation=[0, 0, 0, 0]), "not a finite"),
        (4, lambda f: f.update(timestamp=0), "timestamp"),
        (3, lambda f: f.update(roadblock_ids=["7"]), "roadblock '7' is not in the map"),
    ],
)
def test_a_bad_frame_is_named(score, scenes, frame, change, cause):
    frames = read_log(scenes[0].log.path)
    change(frames[frame])
    write_log(scenes[0].log.path, frames)
    status, output = score("--planner", "human", "--no-pictures")
    assert status == 3
    assert cause in output
    assert "Scenes scored: 2 of 3" in output


def test_an_empty_selection_never_passes(score, root, tmp_path):
    (tmp_path / "empty").mkdir()
    status, output = score("--planner", "human", "--data", tmp_path / "empty")
    assert status == 2
    assert str(tmp_path / "empty") in output
    for text in ("tokens: [nothing]", "tokens: []", "log_names: [nothing]"):
        (tmp_path / "filter.yaml").write_text(text)
        status, output = score("--planner", "human", "--split", tmp_path / "filter.yaml")
        assert status == 2
        assert f"No scene matches {tmp_path / 'filter.yaml'} in {root}" in output
    assert not (tmp_path / "out").exists()


def test_a_short_horizon_is_refused_before_the_run(score, tmp_path):
    (tmp_path / "short.yaml").write_text("num_future_frames: 8")
    status, output = score("--planner", "human", "--split", tmp_path / "short.yaml")
    assert status == 2
    assert "num_future_frames is 8, but PDMS needs 10" in output


def test_missing_and_damaged_maps_are_named(score, root, monkeypatch, tmp_path):
    monkeypatch.setenv("NUPLAN_MAPS_ROOT", str(tmp_path / "maps"))
    status, output = score("--planner", "human")
    assert status == 2
    assert str(tmp_path / "maps" / "nuplan-maps-v1.0.json") in output
    damaged = tmp_path / "maps" / "us-ma-boston" / "1" / "map.gpkg"
    damaged.parent.mkdir(parents=True)
    damaged.write_bytes(b"\0" * 999)
    (tmp_path / "maps" / "nuplan-maps-v1.0.json").write_text('{"us-ma-boston": {"version": 1}}')
    status, output = score("--planner", "human")
    assert status == 3
    assert f"{damaged} is not a whole nuPlan map" in output


def test_damaged_and_stale_caches_are_rebuilt(root, scenes, monkeypatch, tmp_path):
    monkeypatch.setenv("IPAD_CACHE", str(tmp_path / "cache"))

    def prepared():
        dataset = Dataset.at(root)
        return dataset.scene(dataset.select(read_split(SPLIT, root)).moments[0], PDMS)

    first = prepared()
    for path in filter(Path.is_file, (tmp_path / "cache").rglob("*")):
        path.write_bytes(path.read_bytes()[:40])
    np.testing.assert_array_equal(prepared().reference_poses, first.reference_poses)

    log, before = scenes[0].log.path, scenes[0].log.path.stat()
    frames = read_log(log)
    frames[3]["ego_dynamic_state"][0] = 1.25
    write_log(log, frames)
    os.utime(log, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert prepared().ego_state[3] == 1.25


def test_only_declared_cameras_and_frames_are_needed(score, root, scenes, given):
    add_front_images(root, scenes, frames=(1, 3))
    given.clear()
    assert score(*FRONT, "--planner-arg=history_s=[1.0]")[0] == 0
    seen, frames = given[0], read_log(scenes[0].log.path)
    (earlier,) = seen.history
    assert list(seen.images) == list(earlier.images) == ["front"]
    assert np.abs(seen.images["front"].astype(int) - RED).max() < 4
    assert (seen.image_source, seen.target_point_m) == (ImageSource.REAL, None)
    logged = frames[3]["cams"]["CAM_F0"]
    np.testing.assert_array_equal(seen.cameras["front"].intrinsic, logged["cam_intrinsic"])
    ahead = seen.cameras["front"].image_from_ego @ [21.6, 0, 1.5, 1]
    np.testing.assert_allclose(ahead[:2] / ahead[2], [960, 560])
    np.testing.assert_allclose(earlier.velocity_mps, frames[1]["ego_dynamic_state"][:2], rtol=1e-6)
    moved = frames[3]["ego2global_translation"] - frames[1]["ego2global_translation"]
    assert (earlier.time_s, earlier.pose[0]) == (-1, pytest.approx(-np.hypot(*moved[:2]), abs=0.3))


def test_commands_are_left_straight_right_unknown(score, scenes, given):
    for scene, hot in zip(scenes, (0, 2, 3), strict=True):
        frames = read_log(scene.log.path)
        frames[3]["driving_command"] = np.eye(4, dtype=int)[hot]
        write_log(scene.log.path, frames)
    given.clear()
    assert score(*STRAIGHT)[0] == 0
    assert [s.command for s in given] == [Command.LEFT, Command.RIGHT, Command.UNKNOWN]


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("history_s=[0.3]", "from 0.3 s ago"),
        ("history_s=[2.0]", "back to 1.5 s"),
        ('cameras=["roof"]', "no camera named roof"),
        ("target=true", "needs a target point"),
    ],
)
def test_needs_that_logs_cannot_meet_are_refused(score, argument, cause):
    status, output = score(*STRAIGHT, "--planner-arg", argument)
    assert status == 2
    assert cause in output


def test_cameras_are_rendered_only_on_request_and_the_result_says_so(score, tmp_path, given):
    status, output = score(*FRONT)
    assert status == 2
    assert "--render-cameras" in output
    given.clear()
    status, output = score(*FRONT, "--render-cameras")
    assert status == 0
    assert "Cameras were rendered" in output
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["images"] == "rendered"
    first, second, _ = (seen.images["front"] for seen in given)
    assert first.shape == (48, 96, 3)
    assert (first != second).any()
    assert np.ptp(first[-2, 48]) < 25, "the road ahead is grey"


def test_training_samples(root, scenes, golden):
    paths = add_front_images(root, scenes)
    source = pickle.loads(pickle.dumps(NavsimSource(root, SPLIT)))
    assert sorted([*source.training, *source.validation]) == [0, 1, 2]
    assert len(source.validation) == 1
    source.prepare([0, 1, 2], ["front"])
    assert NavsimSource(root, SPLIT).cache_bytes == 0
    sample = source.sample(1, ["front"])
    official = np.load(golden / "goldens" / f"{sample.name}.npz")
    np.testing.assert_allclose(sample.expert_poses, official["human_trajectory"], atol=1e-6)
    assert list(sample.observation.images) == ["front"]
    paths[2].unlink()
    with pytest.raises(InputError, match=paths[2].name):
        source.prepare([2], ["front"])
    scenes[0].log.path.unlink()
    with pytest.raises(InputError, match="Expected 3 scenes, found 2"):
        NavsimSource(root, SPLIT)
