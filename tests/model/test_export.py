"""Exported files plan as their checkpoints do, given only what their descriptions say."""

import json
import math
from dataclasses import replace

import cv2
import numpy as np
import onnxruntime
import pytest
import torch

from ipad_agent.export import Standalone, export
from ipad_agent.loading import DEFAULT_CHECKPOINT
from ipad_agent.model.checkpoint import Checkpoint, StoredCamera
from ipad_agent.model.config import Status, preset
from ipad_agent.model.network import IpadNetwork
from ipad_agent.planner import IpadPlanner
from ipad_agent.preprocessing import STATUS_FORMULAS, Preprocessor
from ipad_sim import Command, InputError
from ipad_sim.core.planning import SparseRoute
from ipad_sim.io.jpeg import decode_jpeg, encode_jpeg
from tests.model.toy_data import SMALL_MODEL, ToySource

ROUTE = SparseRoute(
    np.array([[-10.0, 0.3], [25, 2], [36, 14]]),
    (Command.FOLLOW_LANE, Command.LEFT, Command.STRAIGHT),
)


def status_by(formulas, observation):
    numbers = *observation.velocity_mps, *observation.acceleration_mps2, *observation.target_point_m
    names = dict(zip(("vx", "vy", "ax", "ay", "tx", "ty"), numbers, strict=True))
    names |= vars(math) | {"command": int(observation.command)}
    if route := observation.sparse_route:
        names |= zip(("px", "py", "tx", "ty", "nx", "ny"), route.points_m.flat, strict=True)
        names |= zip(("target_command", "next_command"), route.commands[1:], strict=True)
    return np.array([eval(formula, names) for formula in formulas], np.float32)


def inputs_by(description, observation):
    """What a user would build from the description, with nothing of our preprocessing."""
    inputs, moments = description["inputs"], (observation, *observation.history)
    made = {}
    for camera in description["cameras"]:
        name = f"images_{camera['name']}"
        images = [moment.images[camera["name"]] for moment in moments]
        images = [decode_jpeg(encode_jpeg(i, description["jpeg_quality"]), "") for i in images]
        made[name] = np.stack([cv2.resize(i, inputs[name]["shape"][2:0:-1]) for i in images])
    matrices = []
    for moment, at_rest in zip(moments, inputs["image_from_ego"]["at_rest"], strict=True):
        x, y, turn = moment.pose
        cos, sin = math.cos(turn), math.sin(turn)
        now_from_then = [[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, 0], [0, 0, 0, 1]]
        matrices.append(at_rest @ np.linalg.inv(now_from_then))
    made["image_from_ego"] = np.array(matrices, np.float32)
    return made | {"status": status_by(inputs["status"]["formulas"], observation)}


def untrained(**changes):
    config = preset("tiny", **SMALL_MODEL | changes)
    torch.manual_seed(0)
    rig = tuple(map(StoredCamera.of, ToySource(config).cameras))
    bundled = Checkpoint.load(DEFAULT_CHECKPOINT).description
    description = bundled.model_copy(update={"model": config, "rig": rig})
    return Checkpoint(description, IpadNetwork(config).state_dict())


def test_onnx_runtime_gives_the_bundled_models_plans(ipad, tmp_path):
    done = ipad("export", "default", "--out", tmp_path / "model.onnx")
    assert (done.returncode, done.stderr) == (0, "")
    assert b"ipad_agent/" not in (tmp_path / "model.onnx").read_bytes()
    description = json.loads((tmp_path / "model.onnx.json").read_text())
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    planner = IpadPlanner.load(DEFAULT_CHECKPOINT)
    source = ToySource(planner.description.model)
    source.cameras = planner.cameras
    source.use_history(planner.history_s)
    for index in range(8):
        observation = replace(source.sample(index, ()).observation, sparse_route=ROUTE)
        observation = replace(observation, target_point_m=ROUTE.points_m[1])
        plan, _, scores = session.run(None, inputs_by(description, observation))
        wanted = planner.plan(observation)
        np.testing.assert_allclose(plan, wanted.poses, atol=1e-3)
        np.testing.assert_allclose(scores, wanted.scores, atol=1e-4)


def test_a_program_keeps_history_colour_order_and_the_networks_own_frame(tmp_path):
    checkpoint = untrained(
        history_s=(0.5,), colour_order="bgr", origin=(1.0, 0.2, -1.5), origin_height_m=1.8
    )
    export(checkpoint, tmp_path / "model.pt2")
    description = json.loads((tmp_path / "model.pt2.json").read_text())
    source = ToySource(checkpoint.description.model)
    now, before = (source.sample(index, ()).observation for index in (0, 1))
    observation = replace(now, history=(replace(before, pose=np.array([-3.0, 0.4, -0.1])),))
    program = torch.export.load(tmp_path / "model.pt2").module()
    plan, proposals, _ = program(
        *map(torch.from_numpy, inputs_by(description, observation).values())
    )
    wanted = IpadPlanner(checkpoint).plan(observation)
    np.testing.assert_allclose(proposals, wanted.proposals, atol=1e-3)
    np.testing.assert_allclose(plan, wanted.poses, atol=1e-3)


@pytest.mark.parametrize("status", list(Status))
def test_the_described_status_is_the_one_that_the_network_gets(status):
    config = preset("tiny", **SMALL_MODEL, status=status, target_optional=False)
    moving = replace(
        ToySource(config).sample(0, ()).observation,
        velocity_mps=np.array([0.7, 0.2]),
        acceleration_mps2=np.array([-1.0, 0.5]),
        target_point_m=np.array([-12.0, 5.0]),
        sparse_route=ROUTE._replace(points_m=np.array([[-20.0, 1], [-12, 5], [3, 30]])),
    )
    for command in Command:
        observation = replace(moving, command=command)
        given = Preprocessor(config).prepare(observation).status
        np.testing.assert_allclose(status_by(STATUS_FORMULAS[status], observation), given)


def test_a_file_that_plans_otherwise_is_not_written(tmp_path, monkeypatch):
    to_ego = Standalone._to_ego
    shifted = lambda self, poses: to_ego(self, poses) + 0.01 * torch.compiler.is_compiling()  # noqa: E731
    monkeypatch.setattr(Standalone, "_to_ego", shifted)
    with pytest.raises(InputError, match=r"off by 0\.01 m"):
        export(untrained(iterations=1), tmp_path / "model.pt2")
    assert not list(tmp_path.iterdir())


def test_other_formats_and_existing_files_are_refused(tmp_path):
    from ipad_eval.cli.export import export as command

    with pytest.raises(InputError, match=r"\.onnx or \.pt2"):
        command("default", tmp_path / "model.pt")
    (tmp_path / "model.onnx.json").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        command("default", tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx.json").read_text() == "mine"
