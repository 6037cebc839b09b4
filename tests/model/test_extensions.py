"""What a recipe can add to the network: a pretrained backbone, history, and the user's losses."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from typer.testing import CliRunner

from ipad_agent import load_planner
from ipad_agent.model.checkpoint import Checkpoint
from ipad_agent.model.config import preset
from ipad_agent.model.hub_backbone import HubBackbone, describe
from ipad_agent.model.network import IpadNetwork
from ipad_agent.preprocessing import Preprocessor, stack
from ipad_agent.training.recipe import read_recipe
from ipad_agent.training.run import train
from ipad_eval.cli.app import app
from ipad_sim import InputError
from ipad_sim.core.geometry import to_local
from tests.model.toy_data import SMALL_MODEL, ToySource, small_recipe

RECIPE = """
model:
  preset: navsim
  views: [{name: front, width: 60, height: 30}, {name: front_left, width: 60, height: 30}]
  history_s: [0.5]
  proposals: 4
  iterations: 2
  channels: 32
  heads: 2
  mlp_width: 64
backbone: pretrained
freeze_backbone: true
rules: pdms
batch_size: 2
steps: 2
validation_samples: 2
"""
SMALL = {
    "dinov2": {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2},
    "resnet": {"embedding_size": 8, "hidden_sizes": [16, 32, 48], "depths": [1, 1, 1]},
}


def save_pretrained(folder, kind):
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, **SMALL[kind])
    )
    model.save_pretrained(folder)
    pixels = '{"image_mean": [0.5, 0.5, 0.5], "image_std": [0.2, 0.2, 0.2]}'
    (folder / "preprocessor_config.json").write_text(pixels)
    return model.eval()


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.filterwarnings("ignore:.*Validating on")
def test_dinov2_with_history_trains_on_navsim_and_is_scored_without_its_folder(reference, tmp_path):
    pretrained = save_pretrained(tmp_path / "pretrained", "dinov2")
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    golden = reference / "navsim/config/train_test_split/scene_filter/golden.yaml"
    lines = [line for line in golden.read_text().splitlines() if "max_scenes" not in line]
    (tmp_path / "few.yaml").write_text("\n".join([*lines, "max_scenes: 3"]))
    data = ["--data", reference / "navsim", "--split", tmp_path / "few.yaml", "--render-cameras"]
    data += ["--workers", 0, "--device", "cpu"]
    assert (
        command("train", tmp_path / "recipe.yaml", "--out", tmp_path / "run", *data).exit_code == 0
    )

    shutil.rmtree(tmp_path / "pretrained")
    path = tmp_path / "run" / "last.safetensors"
    weights = Checkpoint.load(path).weights
    for name, tensor in pretrained.state_dict().items():
        assert torch.equal(weights[f"encoder.backbone.model.{name}"], tensor)
    planner = load_planner(path)
    assert (planner.history_s, planner.description.model.colour_order) == ((0.5,), "rgb")
    scored = command("score", "--planner", path, "--out", tmp_path / "s", "--no-pictures", *data)
    assert scored.exit_code == 0
    assert (tmp_path / "s" / "scores.csv").read_text().count("True") >= 3


def test_a_resnet_gives_its_own_features_at_its_own_strides(tmp_path):
    pretrained = save_pretrained(tmp_path, "resnet")
    described = describe(str(tmp_path), 2)
    assert (described.widths, described.strides) == ((32, 48), (8, 16))
    config = preset("tiny", **SMALL_MODEL | {"backbone": described, "neck_levels": 2})
    encoder = IpadNetwork(config).eval().encoder
    encoder.backbone.load_pretrained(str(tmp_path))
    sheets = torch.randint(256, (1, *encoder.layout.shape, 3), dtype=torch.uint8)
    images = encoder.normalise(sheets)
    wanted = pretrained((sheets[0].permute(0, 3, 1, 2) / 255 - 0.5) / 0.2).last_hidden_state
    found = encoder.backbone(images[0].permute(0, 3, 1, 2))[-1]
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)
    assert encoder(images, None).shape[1:3] == tuple(side // 8 for side in sheets.shape[2:4])


def test_a_backbone_that_cannot_serve_is_refused_with_the_cause(tmp_path):
    folder = tmp_path / "pretrained"
    save_pretrained(folder, "dinov2")
    (tmp_path / "r.yaml").write_text(RECIPE.replace("left, width: 60", "left, width: 28"))
    with pytest.raises(InputError, match="multiples of 14"):
        read_recipe(tmp_path / "r.yaml")
    described = describe(str(folder), 1)
    deeper = described.settings | {"num_hidden_layers": 3}
    with pytest.raises(InputError, match="has no weights for"):
        HubBackbone(described.model_copy(update={"settings": deeper})).load_pretrained(str(folder))
    (folder / "config.json").unlink()
    with pytest.raises(InputError, match="cannot be read"):
        read_recipe(tmp_path / "r.yaml")


def test_a_checkpoint_cannot_make_transformers_fetch_anything(tmp_path):
    save_pretrained(tmp_path, "dinov2")
    described = describe(str(tmp_path), 1)
    settings = described.settings | {"attn_implementation": "no-such-attention"}
    built = HubBackbone(described.model_copy(update={"settings": settings}))
    assert built.model.config._attn_implementation == "sdpa"
    with pytest.raises(InputError, match="cannot build"):
        HubBackbone(described.model_copy(update={"model_type": "timm_backbone"}))


def test_an_earlier_image_is_read_where_the_car_then_was():
    config = preset("tiny", **SMALL_MODEL, history_s=(0.5,), image_summary=False)
    now, other = (ToySource(config).sample(index, ()).observation for index in (0, 1))
    then = np.array([-4.0, 0.5, 0.1])
    frames = Preprocessor(config)
    still, moved = (
        frames.prepare(replace(now, history=(replace(seen, pose=then),))) for seen in (now, other)
    )
    point = np.array([12.0, 1.0])
    wanted = now.cameras["front"].image_from_ego[:3] @ [*to_local(point, then), 0.5, 1]
    np.testing.assert_allclose(still.image_from_frame[2] @ [*point, 0.5, 1], wanted, rtol=1e-5)
    torch.manual_seed(0)
    features = IpadNetwork(config).eval()(stack([still, moved, still])).features
    assert (features[0] - features[1]).abs().max() > 1e-2
    torch.testing.assert_close(features[0], features[2])
    with pytest.raises(InputError, match="needs earlier observations"):
        frames.prepare(now)


@pytest.fixture
def losses(tmp_path, monkeypatch):
    path = tmp_path / f"{tmp_path.name}.py"
    path.write_text(
        "def leftwards(batch): return -batch.proposals[..., 1].mean()\n"
        "def each(batch): return batch.score_logits['score']\n"
        "def constant(batch): return batch.scores['score'].mean()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    return path


def test_a_users_loss_shapes_the_model_and_is_part_of_its_run(losses, tmp_path):
    recipe = small_recipe(own_losses={f"{losses.stem}:leftwards": 100.0}, steps=8)
    source = ToySource(recipe.model)
    observation = source.sample(0, ()).observation
    plain, pulled = (
        load_planner(train(each, [source], tmp_path / name)).plan(observation).proposals[..., 1]
        for name, each in (("plain", small_recipe(steps=8)), ("pulled", recipe))
    )
    assert pulled.mean() > plain.mean() + 0.3
    losses.write_text(losses.read_text().replace("-batch", "batch"))
    with pytest.raises(InputError, match="differs in its own_losses"):
        train(recipe, [source], tmp_path / "pulled")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent", "cannot be imported"),
        ("each", r"not shape \(4, 6\)"),
        ("constant", "no gradient"),
    ],
)
def test_a_loss_that_cannot_teach_is_refused(losses, tmp_path, name, cause):
    recipe = small_recipe(own_losses={f"{losses.stem}:{name}": 1.0})
    with pytest.raises(InputError, match=cause):
        train(recipe, [ToySource(recipe.model)], tmp_path / "run")
