"""NAVSIM's own agents as planners. Most of this needs an interpreter that has NAVSIM."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ipad_agent import load_planner
from ipad_agent.navsim_process import AgentError
from ipad_sim import Command, Observation
from ipad_sim.datasets.navsim.submission import read_submission
from ipad_sim.io.jpeg import encode_jpeg
from tests.navsim.navsim_data import SPLIT, read_log, run_official, run_script

CREDITS = [f"{key}=x" for key in ("team_name", "authors", "email", "institution", "country")]
OWN_AGENTS = Path(__file__).with_name("own_agents")
# What `initialize` loads: the agent's own random weights, as Lightning would store them.
SAVE_WEIGHTS = """
import sys, hydra, navsim, torch
folder = next(iter(navsim.__path__)) + "/planning/script/config/common/agent"
with hydra.initialize_config_dir(folder, version_base=None):
    agent = hydra.utils.instantiate(hydra.compose(sys.argv[2], sys.argv[3:]))
torch.save({"state_dict": {"agent." + k: v for k, v in agent.state_dict().items()}}, sys.argv[1])
"""


def agent(name, python, *pairs):
    pairs = (f"python={python}", *pairs)
    words = (f"--planner-arg={pair}" for pair in pairs)
    return ("--planner", f"navsim:{name}", "--planner-timeout", "300", *words)


def assert_same_plans(ours, official, count):
    ours, official = (read_submission(path / "submission.pkl").plans for path in (ours, official))
    assert (ours.keys(), len(ours)) == (official.keys(), count)
    assert len({plan.poses.tobytes() for plan in ours.values()}) > 1
    for token, plan in official.items():
        np.testing.assert_array_equal(ours[token].poses, plan.poses)


def test_an_interpreter_without_navsim_is_named(score, tmp_path):
    status, output = score(*agent("constant_velocity_agent", sys.executable))
    assert status == 2
    assert "--planner-arg python=PATH" in output
    status, output = score(*agent("constant_velocity_agent", tmp_path / "none"))
    assert status == 2
    assert f"python={tmp_path / 'none'} cannot be run" in output


@pytest.mark.parametrize("name", ["constant_velocity_agent", "ego_status_mlp_agent"])
def test_an_agent_plans_two_stages_as_in_navsim(oracle, run, golden, tmp_path, name):
    python, folder, root = oracle("navsim-v2-python"), golden / "two_stage", tmp_path / "root"
    ours, theirs = [], []
    if "mlp" in name:
        weights = tmp_path / "weights.ckpt"
        subprocess.run(
            [python, "-c", SAVE_WEIGHTS, weights, name, "hidden_layer_dim=32"], check=True
        )
        ours = [f"checkpoint={weights}", "hidden_layer_dim=32"]
        theirs = [f"agent.checkpoint_path={weights}", "agent.hidden_layer_dim=32"]
    (root / "maps").mkdir(parents=True)
    for entry in (*(golden / "maps").glob("[!.]*"), golden / "navsim_logs"):
        (root / entry.relative_to(golden)).symlink_to(entry)
    run_script(
        *(python, "run_create_submission_pickle", root, "--config-dir", folder / "config"),
        *("train_test_split=two_stage", f"agent={name}", *theirs, *CREDITS, "experiment_name=x"),
        *(f"synthetic_scenes_path={folder / 'synthetic_scene_pickles'}", f"output_dir={root}"),
    )
    status, output = run(
        *("submit", "--data", golden, "--metric", "epdms-two-stage", "--out", tmp_path / "ours"),
        *(
            "--split",
            folder / "config/train_test_split/two_stage.yaml",
            *agent(name, python, *ours),
        ),
    )
    assert status == 0, output
    assert_same_plans(tmp_path / "ours", root, 72)


def add_sensors(root, scenes):
    """Random images and point clouds for each scene's present."""
    rng = np.random.default_rng(0)
    header = "VERSION 0.7\nFIELDS x y z intensity ring lidar_info\nSIZE 4 4 4 4 4 4\n"
    header += "TYPE F F F F F F\nCOUNT 1 1 1 1 1 1\nWIDTH 999\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\n"
    header += "POINTS 999\nDATA binary\n"
    for frame in (read_log(scene.log.path)[3] for scene in scenes):
        points = rng.uniform(0, 20, (999, 6)).astype(np.float32)
        files = {frame["lidar_path"]: header.encode() + points.tobytes()}
        for camera in frame["cams"].values():
            blocks = rng.integers(256, size=(9, 16, 3), dtype=np.uint8)
            files[camera["data_path"]] = encode_jpeg(blocks.repeat(120, 0).repeat(120, 1), 75)
        for name, content in files.items():
            (root / "sensor_blobs/test" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "sensor_blobs/test" / name).write_bytes(content)


@pytest.mark.parametrize("camera_only", [True, False])
def test_transfuser_plans_as_in_navsim(oracle, run, root, scenes, tmp_path, camera_only):
    python, weights = oracle("navsim-python"), tmp_path / "weights.ckpt"
    latent = f"config.latent={json.dumps(camera_only)}"
    settings = [latent, "+config.image_architecture=resnet18"]
    subprocess.run([python, "-c", SAVE_WEIGHTS, weights, "transfuser_agent", *settings], check=True)
    add_sensors(root, scenes)
    run_official(
        *(python, "run_create_submission_pickle", root, *CREDITS, "experiment_name=x"),
        *("agent=transfuser_agent", f"agent.{latent}", f"agent.checkpoint_path={weights}"),
        *("+agent.config.image_architecture=resnet18", f"output_dir={tmp_path / 'official'}"),
    )
    planner = agent("transfuser_agent", python, f"checkpoint={weights}", *settings)
    words = ("submit", "--data", root, "--split", SPLIT, *planner)
    status, output = run(*words, "--out", tmp_path / "ours")
    assert status == 0, output
    assert_same_plans(tmp_path / "ours", tmp_path / "official", 3)
    status, output = run(*words, "--out", tmp_path / "drawn", "--render-cameras")
    assert (status, "reads nuPlan's lidar" in output) == ((0, False) if camera_only else (2, True))


def test_an_agent_that_reads_the_scene_is_only_scored(
    oracle, run, score, root, golden, scenes, tmp_path
):
    human = agent("human_agent", oracle("navsim-python"))
    official = ("--check-against", golden / "results" / "v1.1_human.csv")
    status, output = score(*human, *official, *(f"--token={scene.token}" for scene in scenes))
    assert status == 0, output
    status, output = run(
        "submit", "--data", root, "--split", SPLIT, "--out", tmp_path / "s", *human
    )
    assert (status, "bars from submissions" in output) == (2, True)
    status, output = run("drive", "short", "--out", tmp_path / "d", *human)
    assert (status, "which only logs have" in output) == (2, True)


@pytest.fixture
def own_agent(oracle, monkeypatch, tmp_path):
    """The arguments of `own_agents.Echo`, from a copy of its folder that a test may edit."""
    (tmp_path / "own" / "agent").mkdir(parents=True)
    for name in ("echo.py", "agent/echo.yaml"):
        (tmp_path / "own" / name).write_text((OWN_AGENTS / name).read_text())
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "own"), prepend=os.pathsep)
    return {"python": str(oracle("navsim-v2-python")), "config_dir": str(tmp_path / "own")}


def test_a_simulators_observations_reach_the_agent_and_a_crash_is_survived(own_agent):
    planner = load_planner("navsim:echo", arguments=own_agent | {"camera": True})
    (camera,) = planner.cameras
    assert (camera.name, camera.width, planner.history_s) == ("front_left", 1920, (1.5, 1.0, 0.5))

    def seen(speed, command=Command.FOLLOW_LANE, history=(), pose=(0, 0, 0)):
        images = {"front_left": np.full((1080, 1920, 3), (speed, 0, 0), np.uint8)}
        motion = np.array([speed, 0.0]), np.array([0.5, 0.0])
        more = {"cameras": {"front_left": camera}, "history": history, "pose": np.array(pose)}
        return Observation(*motion, command, images=images, **more)

    history = (seen(1, pose=(-9, 0, 0)), seen(2), seen(3))
    with pytest.raises(AgentError, match="ended with status 7"):
        planner.plan(seen(99, history=history))
    planner.reset(0)
    echo = planner.plan(seen(4, Command.CHANGE_RIGHT, history)).poses
    assert echo[:4].tolist() == [[1, -9, 1], [2, 0, 1], [3, 0, 1], [4, 0, 2]]
    assert echo[4] == pytest.approx([3, 4, np.sin(np.radians(55))])


def test_a_run_does_not_resume_after_the_agents_code_changes(own_agent, score, tmp_path):
    words = agent("echo", own_agent["python"], f"config_dir={own_agent['config_dir']}")
    status, output = score(*words, "--no-pictures")
    assert status == 0, output
    with (tmp_path / "own" / "echo.py").open("a") as file:
        file.write("\nEDITED = True\n")
    status, output = score(*words, "--no-pictures")
    assert (status, "echo.py" in output) == (2, True)


def test_an_agent_drives_in_closed_loop(own_agent, run, tmp_path):
    words = agent("echo", own_agent["python"], f"config_dir={own_agent['config_dir']}", "cruise=6")
    status, output = run(
        "drive", "short", "--routes-subset", "ParkingCutIn.1", "--out", tmp_path / "out", *words
    )
    assert status == 0, output
    (record,) = json.loads((tmp_path / "out" / "results.json").read_text())["_checkpoint"][
        "records"
    ]
    assert record["scores"]["score_route"] > 10
