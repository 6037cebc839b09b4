"""Checkpoints, the planner and its fast paths, and loading planners by name."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from ipad_agent import load_planner
from ipad_agent.loading import parse_arguments
from ipad_agent.model.checkpoint import Checkpoint
from ipad_agent.model.config import preset
from ipad_agent.model.inference import Inference
from ipad_agent.model.layout import Layout
from ipad_agent.model.network import Inputs, IpadNetwork
from ipad_agent.model.winograd import Winograd, replace_wide_convolutions
from ipad_agent.preprocessing import Preprocessor, stack
from ipad_sim import InputError
from ipad_sim.core.cameras import ImageSource
from ipad_sim.io.jpeg import decode_jpeg, encode_jpeg
from tests.model.toy_data import SMALL_MODEL, ToySource

STORED = Path(__file__).parents[1] / "formats" / "checkpoint.safetensors"


def observe(model):
    return ToySource(model).sample(0, ()).observation


def test_the_stored_checkpoint_still_makes_the_plan_that_it_made():
    planner = load_planner(STORED)
    plan = planner.plan(observe(planner.description.model))
    then = planner.description.training["plan_for_toy_sample_0"]
    np.testing.assert_allclose(plan.poses, then, atol=0.02)
    assert plan.poses.tolist() == plan.proposals[plan.scores.argmax()].tolist()
    assert plan.key_agents.shape == (2, 6, 4, 2)
    assert [camera.name for camera in planner.cameras] == ["front", "left"]


def test_a_simulators_images_go_through_the_training_images_compression():
    planner = load_planner(STORED)
    raw = observe(planner.description.model)
    stored = {name: decode_jpeg(encode_jpeg(image, 90), name) for name, image in raw.images.items()}
    logged = replace(raw, image_source=ImageSource.REAL)
    expected = planner.plan(replace(logged, images=stored)).proposals
    assert (planner.plan(raw).proposals == expected).all()
    assert (planner.plan(logged).proposals != expected).any()


def test_a_portable_planner_plans_the_same_with_other_arithmetic():
    code = (
        "import json; from tests.model.test_planner import default_plans;"
        "print(json.dumps(default_plans()))"
    )
    without_vectors = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41"}
    elsewhere = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | without_vectors, cwd=STORED.parents[2]
    )
    plain, portable = default_plans()
    assert json.loads(elsewhere)[1] == portable
    assert plain != portable
    np.testing.assert_allclose(plain, portable, atol=1e-3)


def default_plans():
    planners = [load_planner(arguments={"portable": portable}) for portable in (False, True)]
    observation = observe(planners[0].description.model)
    return [planner.plan(observation).proposals.tolist() for planner in planners]


def test_a_missing_camera_is_named():
    planner = load_planner(STORED)
    observation = observe(planner.description.model)
    with pytest.raises(InputError, match="'left'"):
        planner.plan(replace(observation, images={"front": observation.images["front"]}))


def test_views_of_different_sizes_fill_one_sheet_without_overlap():
    layout = Layout.of(preset("tiny"))
    covered = np.zeros(layout.shape[1:], int)
    for window in layout.pixels:
        covered[window.rows, window.columns] += 1
    assert layout.shape[0] == 1
    assert (covered == 1).all()


@pytest.fixture
def separate_views():
    """A network with a sheet for each camera, whose proposals all lie ahead, and its inputs."""
    views = [{"name": name, "width": 60, "height": 30} for name in ("front", "left", "back")]
    config = preset("tiny", **SMALL_MODEL | {"views": views, "image_summary": False})
    torch.manual_seed(0)
    network = IpadNetwork(config)
    network.pose_head[-1].bias.data[0] = 4
    inputs = stack([Preprocessor(config).prepare(observe(config))])
    for _ in range(5):  # Gives batch normalisation something to fold.
        network(inputs)
    return network.eval(), inputs


def test_folding_and_skipping_unseen_cameras_change_nothing(separate_views):
    network, inputs = separate_views
    plain = network(inputs)
    encoded = []
    network.encoder.register_forward_hook(lambda _, __, maps: encoded.append(len(maps)))
    fast = Inference(network, torch.device("cpu"))(inputs)
    assert 0 < len(encoded) < 3
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in network.modules())
    torch.testing.assert_close(fast[:-1], plain[:-1], atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [(1, 1), (8, 12), (7, 5), (14, 2)])
def test_winograd_equals_the_convolution_that_it_replaces(size):
    torch.manual_seed(0)
    layers = torch.nn.Sequential(
        torch.nn.Conv2d(256, 256, 3, padding=1),
        torch.nn.Conv2d(256, 256, 3, stride=2, padding=1),
        torch.nn.Conv2d(256, 24, 3, padding=1),
        torch.nn.Conv2d(24, 24, 3, padding=1),
    )
    features = torch.randn(2, 256, *size)
    plain = layers(features)
    replace_wide_convolutions(layers)
    assert [isinstance(layer, Winograd) for layer in layers] == [True, False, True, False]
    torch.testing.assert_close(layers(features), plain, atol=1e-5, rtol=0)


def test_bfloat16_stays_near_float32(separate_views):
    network, inputs = separate_views
    plain = network(inputs)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = network(inputs)
    assert mixed.rounds.dtype == torch.float32
    assert 0 < (mixed.rounds - plain.rounds).abs().max() < 0.3
    mixed.rounds.sum().backward()
    assert network.encoder.backbone.conv1.weight.grad.abs().sum() > 0


def test_the_forward_pass_never_reads_a_value_back_so_that_a_graph_can_hold_it(separate_views):
    network, inputs = separate_views
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "autocast", lambda *_, **__: torch.no_grad())
        outputs = network.to("meta")(Inputs(*(tensor.to("meta") for tensor in inputs)))
    assert outputs.rounds.shape == (1, 3, 6, 6, 3)


def rewritten(change_description=None, change_weights=None, key="ipad-drive/checkpoint/1"):
    checkpoint = Checkpoint.load(STORED)
    description, weights = checkpoint.description.model_dump(mode="json"), dict(checkpoint.weights)
    if change_description:
        change_description(description)
    if change_weights:
        change_weights(weights)
    return safetensors.torch.save(weights, {key: json.dumps(description)})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "not a whole safetensors"),
        (lambda: STORED.read_bytes()[:-100], "not a whole safetensors"),
        (lambda: rewritten(key="other"), "not an ipad-drive checkpoint"),
        (lambda: rewritten(key="ipad-drive/checkpoint/2"), "Upgrade"),
        (lambda: rewritten(lambda d: d["model"].update(channels=10**9)), "model.channels"),
        (lambda: rewritten(lambda d: d["model"].update(mlp_width=4096)), "does not fit"),
        (lambda: rewritten(lambda d: d["rig"].reverse()), "rig does not match"),
        (lambda: rewritten(None, lambda w: w.pop("queries")), "queries is absent"),
        (lambda: rewritten(None, lambda w: w["queries"].fill_(np.nan)), "queries is not finite"),
    ],
)
def test_a_bad_checkpoint_is_named_with_its_fault(tmp_path, content, cause):
    path = tmp_path / "my modèle.safetensors"
    path.write_bytes(content())
    with pytest.raises(InputError, match=f"modèle.*{cause}"):
        load_planner(str(path))


def test_a_class_in_the_working_folder_gets_its_arguments(tmp_path, monkeypatch):
    (tmp_path / "planner_in_cwd.py").write_text(
        "import ipad_sim\n"
        "class Mine(ipad_sim.Planner):\n"
        "    def __init__(self, speed, token=''): self.given = speed, token\n"
        "    def plan(self, observation): ...\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    arguments = parse_arguments(["speed=2.5", "token=007=x"])
    assert load_planner("planner_in_cwd:Mine", arguments=arguments).given == (2.5, "007=x")
    with pytest.raises(InputError, match="speed"):
        load_planner("planner_in_cwd:Mine")


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("absent.safetensors", {}, "no checkpoint file"),
        ("absent_module:Planner", {}, "cannot be imported"),
        ("json:Absent", {}, "nothing called Absent"),
        ("json:JSONDecoder", {}, "must subclass"),
        ("expert", {"arguments": {"speed": 1}}, "no arguments"),
        (STORED, {"arguments": {"cuda_graph": True}}, "needs --device cuda"),
        (STORED, {"arguments": {"cuda_graph": True, "portable": True}}, "Choose one"),
        (STORED, {"arguments": {"portable": "yes"}}, "portable=true"),
        (STORED, {"device": "cuda:99"}, "Cannot use cuda:99"),
        (STORED, {"device": "gpu"}, "no device called"),
    ],
)
def test_bad_names_and_options(name, options, cause):
    with pytest.raises(InputError, match=cause):
        load_planner(name, **options)


def test_baselines_load_without_torch():
    code = "import sys, ipad_agent as a; a.load_planner('expert'); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
