"""The network against the outputs of the released code, within the reference's stated limits."""

import math
import zipfile
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from ipad_agent.model.checkpoint import Checkpoint
from ipad_agent.model.config import TOTAL, View
from ipad_agent.model.inference import Inference
from ipad_agent.model.released import PREFIX, convert, from_state_dict, own_name
from ipad_agent.planner import IpadPlanner
from ipad_agent.preprocessing import Preprocessor
from ipad_agent.training.labels import Targets
from ipad_agent.training.losses import loss_terms
from ipad_agent.training.recipe import read_recipe
from ipad_eval.cli.app import app
from ipad_sim import Camera, Command, InputError, Observation
from tests.model import released_fixture


class Released:
    def __init__(self, reference, benchmark):
        self.benchmark = benchmark
        self.file = np.load(reference / "ipad/parity.npz")
        self.kept = self.file["kept_proposals"]
        self.state = released_fixture.state_dict(reference, benchmark)
        self.checkpoint = from_state_dict(self.state, "")
        # NAVSIM's mapping labels are inverted, and the importer turns the head round.
        self.map_sign = -1 if benchmark == "navsim" else 1

    def arrays(self, size):
        prefix = f"{self.benchmark}_{size}/"
        return {k.removeprefix(prefix): self.file[k] for k in self.file if k.startswith(prefix)}

    def network_and_inputs(self, size):
        case = self.arrays(size)
        height, width = case["image_hw"].astype(int).tolist()
        description = self.checkpoint.description
        views = tuple(
            View(name=v.name, width=width, height=height) for v in description.model.views
        )
        model = description.model.model_copy(update={"views": views})
        description = description.model_copy(update={"model": model})
        status = torch.tensor(case["ego_status"])
        if self.benchmark == "b2d":
            status[:, 1:3] = 0  # Done by our preprocessing, and inside the released network.
        images = released_fixture.images(f"{self.benchmark}_{size}", len(status), height, width)
        network = Checkpoint(description, self.checkpoint.weights).network()
        return network, (images, torch.tensor(case["lidar2img"][:, :, :3]), status)


@pytest.fixture(scope="module", params=["navsim", "b2d"])
def released(request, reference):
    return Released(reference, request.param)


def close(ours, theirs, limit):
    assert_allclose(ours.detach().numpy(), theirs, rtol=0, atol=limit)


def check_outputs(released, network, outputs, case):
    close(outputs.rounds, case["proposals"], 2e-2)
    close(outputs.features[:, released.kept], case["features"], 5e-3)
    close(outputs.score_logits, case["score_logits"], 2e-3)
    close(outputs.ratings, case["score"], 1e-3)
    assert_array_equal(outputs.ratings.argmax(-1), case["chosen"])
    close(released.map_sign * network.predict_map(outputs.features), case["map_logits"], 5e-3)
    corners, validity = network.predict_agents(outputs.pooled[:, released.kept])
    close(corners.flatten(-2), case["agent_outputs"][..., :8], 5e-3)
    close(validity, case["agent_outputs"][..., 8], 5e-3)


def test_every_stage_the_losses_and_the_gradients(released):
    case = released.arrays("small")
    network, inputs = released.network_and_inputs("small")
    seen = {module: [] for module in (network.encoder, network.pillars, *network.refiner.norms)}
    for module, results in seen.items():
        module.register_forward_hook(lambda _, __, result, into=results: into.append(result))
    outputs = network.from_images(*inputs)

    close(seen[network.encoder][0].unflatten(1, (4, -1)).movedim(-1, 2), case["neck"], 2e-4)
    for norm, stage in zip(network.refiner.norms, ("self", "cross", "ffn"), strict=True):
        queries = seen[norm][0].unflatten(1, (64, -1))[:, released.kept]
        close(queries, case[f"first_after_{stage}"], 2e-4)
    hits = torch.stack([projection.hits for projection in seen[network.pillars]], 1)
    assert_array_equal(hits.unflatten(-1, (64, -1)), case["hit"])
    check_outputs(released, network, outputs, case)

    given = {k: torch.tensor(v).float() for k, v in case.items() if k.startswith("target_")}
    targets = Targets(
        dict(zip(network.config.sub_scores, given["target_scores"].unbind(-1), strict=True)),
        given["target_map"] if released.map_sign > 0 else 1 - given["target_map"],
        given["target_corners"],
        given["target_valid"],
    )
    recipe = read_recipe("navsim" if released.benchmark == "navsim" else "bench2drive")
    terms = loss_terms(network, outputs, given["target_trajectory"], targets, recipe.loss)
    order = ("total", "proposals", TOTAL, "mapping", "corners", "validity")
    close(torch.stack([terms[name] for name in order]), case["losses"], 2e-3)
    terms["total"].backward()
    parameters = dict(network.named_parameters())
    assert {own_name(key) for key in case["grad_keys"]} == set(parameters)
    norms = [parameters[own_name(key)].grad.norm() for key in case["grad_keys"]]
    assert_allclose(norms, case["grad_norms"], rtol=5e-3)


@torch.no_grad()
def test_samples_in_a_batch_do_not_affect_each_other(released):
    case = released.arrays("pair")
    network, inputs = released.network_and_inputs("pair")
    outputs = network.from_images(*inputs)
    close(outputs.rounds, case["alone_proposals"], 2e-2)
    close(outputs.score_logits, case["alone_score_logits"], 2e-3)
    assert_array_equal(outputs.ratings.argmax(-1), case["alone_chosen"])


@torch.no_grad()
def test_full_size_with_folded_batch_norm(released):
    network, inputs = released.network_and_inputs("full")
    network = Inference(network, torch.device("cpu")).network
    check_outputs(released, network, network.from_images(*inputs), released.arrays("full"))


def test_preprocessing_gives_the_released_inputs(released):
    case, description = released.arrays("full"), released.checkpoint.description
    status = case["ego_status"][0].astype(float)
    cameras = [stored.camera() for stored in description.rig]
    if released.benchmark == "navsim":
        cameras = []
        for index, view in enumerate(description.model.views):
            pose = np.eye(4)
            pose[:3, :3] = released.file["navsim_rig/camera_to_ego_rotation"][index]
            pose[:3, 3] = released.file["navsim_rig/camera_to_ego_translation"][index]
            intrinsic = released.file["navsim_rig/intrinsics"]
            cameras.append(Camera(view.name, 1920, 1080, intrinsic, pose))
        commands = (Command.LEFT, Command.STRAIGHT, Command.RIGHT, Command.UNKNOWN)
        observation = Observation(status[3:5], status[5:7], commands[status[7:].argmax()])
    else:
        speed, target = np.array([status[0], 0]), np.array([status[4], -status[3]])
        observation = Observation(speed, status[1:3].copy(), Command.FOLLOW_LANE, target)
        status[1:3] = 0
    red = {c.name: np.tile(np.uint8([255, 0, 0]), (c.height, c.width, 1)) for c in cameras}
    observation = replace(observation, images=red, cameras={c.name: c for c in cameras})

    frames = Preprocessor(description.model)
    prepared = frames.prepare(observation)
    assert_allclose(prepared.status, status, atol=1e-6)
    assert_allclose(prepared.image_from_frame, case["lidar2img"][0, :, :3], atol=2e-3)
    images = released.checkpoint.network().encoder.normalise(torch.from_numpy(prepared.sheets))
    assert images.shape[1:3] == tuple(case["image_hw"])
    if released.benchmark == "navsim":
        close(images[0, 431, 0], [-123.675 / 58.395, -116.28 / 57.12, 151.47 / 57.375], 1e-5)
        assert not images[:, 432:].any()
    else:
        close(images[0, -1, 0], [131.325 / 58.395, -116.28 / 57.12, -103.53 / 57.375], 1e-5)
        # The lidar ends up 5 m to the left and 10 m ahead, facing left; the axle is 1.01 m behind.
        lidar, axle = np.array([-5, 10, math.pi]), np.array([11.01, 3.99, math.pi / 2])
        assert_allclose(frames.poses_to_ego(lidar), axle, atol=1e-9)
        assert_allclose(frames.poses_from_ego(axle), lidar, atol=1e-9)


def test_a_converted_checkpoint_plans_through_the_planner_interface(released, tmp_path):
    theirs = tmp_path / "epoch=19-step=26600.ckpt"
    torch.save({"epoch": 19, "state_dict": released.state, "optimizer_states": []}, theirs)
    CliRunner().invoke(app, ["convert", str(theirs)], catch_exceptions=False)
    ours = Checkpoint.load(theirs.with_suffix(".safetensors"))
    torch.testing.assert_close(ours.weights, released.checkpoint.weights, atol=0, rtol=0)

    # With every pose set to 10 m straight ahead in the network's own frame, so is the plan.
    ahead = [10.0, 0, 0] if released.benchmark == "navsim" else [0, 10.0, math.pi / 2]
    fixed = {"pose_head.6.weight": torch.zeros(3, 1024), "pose_head.6.bias": torch.tensor(ahead)}
    small = released.network_and_inputs("small")[0].config.model_copy(update={"iterations": 1})
    description = ours.description.model_copy(update={"model": small})
    planner = IpadPlanner(Checkpoint(description, ours.weights | fixed))
    cameras = {camera.name: camera for camera in planner.cameras}
    images = {name: np.zeros((c.height, c.width, 3), np.uint8) for name, c in cameras.items()}
    plan = planner.plan(
        Observation(np.ones(2), np.ones(2), Command.LEFT, np.ones(2), images, cameras)
    )
    assert_allclose(plan.poses, [[10, 0, 0]] * small.poses, atol=1e-5)


def test_conversion_refuses_what_is_not_a_released_network(released, tmp_path):
    key = PREFIX + "_trajectory_head.2.traj_decoder.mlp.6.bias"
    for changes, cause in (
        ({key: released.state[key] + 1}, "differs between iterations"),
        ({PREFIX + "scorer.pred_score2.mlp.0.bias": torch.zeros(1)}, "pred_score2"),
    ):
        with pytest.raises(InputError, match=cause):
            from_state_dict(released.state | changes, "file")
    path = tmp_path / "other.ckpt"
    torch.save({"state_dict": {}, "hyper_parameters": Fraction(1, 2)}, path)
    with pytest.raises(InputError, match=r"other\.ckpt.*fractions\.Fraction"):
        convert(path, tmp_path / "out.safetensors")


def test_conversion_refuses_a_file_that_unpacks_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("ipad_agent.model.released.MAX_UNPACKED_BYTES", 10**6)
    path = tmp_path / "bomb.ckpt"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("bomb/data/0", bytes(2 * 10**6))
    with pytest.raises(InputError, match="unpacks to over 1,000,000 bytes"):
        convert(path, tmp_path / "out.safetensors")
