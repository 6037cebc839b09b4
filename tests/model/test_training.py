"""Runs that can be trusted: they learn, resume exactly, and stop on bad values."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch
from lightning.pytorch.callbacks import LambdaCallback
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ipad_agent.loading import DEFAULT_CHECKPOINT
from ipad_agent.model.checkpoint import Checkpoint
from ipad_agent.model.network import IpadNetwork
from ipad_agent.model.resnet import ResNet
from ipad_agent.training.augmentation import mask_grid
from ipad_agent.training.batches import Samples
from ipad_agent.training.module import Training
from ipad_agent.training.pretrained import load_backbone
from ipad_agent.training.recipe import Optimiser, departures, read_recipe
from ipad_agent.training.run import train
from ipad_sim import InputError
from ipad_sim.core.errors import RunStopped
from tests.model.toy_data import ToySource, small_recipe


def record(path):
    return Checkpoint.load(path).description.training


def test_it_learns_from_the_images_and_shows_its_progress(tmp_path):
    optimiser = Optimiser(learning_rate=6e-3, warmup_steps=5, final_fraction=0.05, clip_norm=5)
    recipe = small_recipe(steps=200, validate_every=50, batch_size=6, optimiser=optimiser)
    source = ToySource(recipe.model, training=6)
    source.validation = source.training
    validations = record(train(recipe, [source], tmp_path))["validations"]

    # The roads bend both ways, and the status says nothing about that.
    assert validations[-1]["least_error_m"] < 0.4
    assert validations[-1]["score"] > 0.85
    best = max(reversed(validations), key=lambda figures: figures["score"])
    assert record(tmp_path / "best.safetensors")["steps_done"] == best["step"]
    tags = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tags()
    assert tags["images"] == ["validation/proposals"]
    assert set(tags["scalars"]) >= {
        *(f"loss/{name}" for name in ("proposals", "score", "mapping", "corners", "validity")),
        *(f"seconds/{name}" for name in ("loading", "labelling", "network")),
        *(
            f"{part}/{name}"
            for part in ("training", "validation")
            for name in ("score", "best_score")
        ),
    }


def test_a_terminated_run_is_incomplete_and_a_folder_takes_one_run(tmp_path):
    recipe = small_recipe(steps=7)
    sources = [ToySource(recipe.model, training=10)]

    def terminate(*_):
        with pytest.raises(InputError, match="another run is using"):
            train(recipe, sources, tmp_path)
        signal.raise_signal(signal.SIGTERM)

    with pytest.raises(RunStopped, match="after step 1 of 7"):
        train(recipe, sources, tmp_path, callbacks=[LambdaCallback(on_train_batch_end=terminate)])
    assert record(train(recipe, sources, tmp_path))["steps_done"] == 7


def test_a_resumed_run_ends_with_the_same_bytes(tmp_path):
    recipe = small_recipe({"dropout": 0.2}, steps=7)
    recipe = recipe.model_copy(
        update={"augmentation": recipe.augmentation.model_copy(update={"grid_mask": 0.5})}
    )
    sources = [ToySource(recipe.model, training=10)]
    whole = train(recipe, sources, tmp_path / "whole").read_bytes()

    def crash(trainer, *_):
        if trainer.global_step == 5:
            raise ZeroDivisionError

    out = tmp_path / "broken"
    with pytest.raises(ZeroDivisionError):
        train(recipe, sources, out, callbacks=[LambdaCallback(on_train_batch_end=crash)])
    assert record(out / "last.safetensors")["steps_done"] == 4
    out, steps = out.rename(tmp_path / "moved"), []
    watch = LambdaCallback(on_train_batch_end=lambda trainer, *_: steps.append(trainer.global_step))
    for _ in range(2):  # The second time, nothing is left to do.
        assert train(recipe, sources, out, callbacks=[watch], workers=1).read_bytes() == whole
        assert steps == [5, 6, 7]

    with pytest.raises(InputError, match="differs in its recipe"):
        train(recipe.model_copy(update={"seed": 1}), sources, out)
    with pytest.raises(InputError, match="differs in its training_samples"):
        train(recipe, [ToySource(recipe.model)], out)
    other = ToySource(recipe.model, training=10)
    other.sample = lambda index, cameras: sources[0].sample(index + 50, cameras)
    with pytest.raises(InputError, match="differs in its data"):
        train(recipe, [other], out)
    (out / "resume.ckpt").write_bytes((out / "resume.ckpt").read_bytes()[:999])
    with pytest.raises(InputError, match=r"resume\.ckpt is damaged"):
        train(recipe, sources, out)
    (out / "resume.ckpt").unlink()
    with pytest.raises(InputError, match="would overwrite its checkpoints"):
        train(recipe, sources, out)


@pytest.mark.parametrize("name", ["training.json", "best.safetensors", "tensorboard"])
def test_another_tools_folder_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text('{"epochs": 3}')
    recipe = small_recipe()
    with pytest.raises(InputError, match=f"holds {name}, but no"):
        train(recipe, [ToySource(recipe.model)], tmp_path)
    assert (tmp_path / name).read_text() == '{"epochs": 3}'


def test_float16_keeps_the_optimisers_fast_path(tmp_path):
    recipe = small_recipe()
    samples = Samples([ToySource(recipe.model)], recipe)
    description = Checkpoint.load(DEFAULT_CHECKPOINT).description
    module = Training(IpadNetwork(recipe.model), recipe, samples, description, tmp_path, 0, 1)
    module.trainer = SimpleNamespace(precision="16-mixed")
    defaults = module.configure_optimizers().defaults
    assert (defaults["foreach"], defaults["fused"]) == (True, False)


@pytest.mark.parametrize(
    ("spoil", "what"),
    [
        (lambda network: network.queries.data.fill_(np.nan), "set of proposals"),
        (lambda network: network.map_head[0].bias.data.fill_(np.inf), "loss"),
        (lambda network: network.queries.register_hook(lambda grad: grad * np.nan), "gradient"),
    ],
)
def test_a_non_finite_value_stops_the_run_and_spares_the_last_checkpoint(tmp_path, spoil, what):
    recipe = small_recipe()
    callback = LambdaCallback(
        on_train_batch_start=lambda trainer, module, *_: (
            trainer.global_step == 3 and spoil(module.network)
        )
    )
    message = rf"step 3: the {what} is not finite.*batch was toy/\d+, .*last\.safetensors"
    with pytest.raises(InputError, match=message):
        train(recipe, [ToySource(recipe.model)], tmp_path, callbacks=[callback])
    assert record(tmp_path / "last.safetensors")["steps_done"] == 2


class SourceWithNan(ToySource):
    def sample(self, index, cameras):
        sample = super().sample(index, cameras)
        return replace(sample, expert_poses=sample.expert_poses * np.nan) if index == 7 else sample


def test_a_bad_sample_is_named_plainly_from_a_loader_process(tmp_path):
    recipe = small_recipe()
    with pytest.raises(InputError, match=r"^toy/7 has .* not finite"):
        train(recipe, [SourceWithNan(recipe.model)], tmp_path, workers=1)


TWO_PROCESSES = """
import sys
from pathlib import Path
from tests.model.test_training import train_evenly
train_evenly(Path(sys.argv[1]), devices=2)
"""


def train_evenly(out, devices):
    optimiser = Optimiser(learning_rate=1e-3)
    recipe = small_recipe(batch_size=6, steps=3, freeze_batch_norm=True, optimiser=optimiser)
    return train(recipe, [ToySource(recipe.model)], out, devices=devices)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_train_like_one(tmp_path, pytestconfig):
    script = tmp_path / "run.py"
    script.write_text(TWO_PROCESSES)
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo",
        "PYTHONPATH": str(pytestconfig.rootpath),
        # As in a batch script with one task, which must start the second process itself.
        **{"SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"},
    }
    command = [sys.executable, script, tmp_path / "two"]
    subprocess.run(command, env=environment, check=True, timeout=600)
    two = Checkpoint.load(tmp_path / "two" / "last.safetensors")
    one = Checkpoint.load(train_evenly(tmp_path / "one", devices=1))
    assert two.description.training["devices"] == 2
    # Each step moves a weight by about 1e-3.
    torch.testing.assert_close(two.weights, one.weights, atol=5e-5, rtol=0)
    last_figures = (run.description.training["validations"][-1] for run in (one, two))
    assert next(last_figures) == pytest.approx(next(last_figures), abs=1e-3)


def test_init_and_heads_without_weight(tmp_path):
    recipe = small_recipe(steps=1)
    sources = [ToySource(recipe.model, validation=0)]
    first = train(recipe, sources, tmp_path / "first")
    assert not first.with_name("best.safetensors").exists()
    loss = recipe.loss.model_copy(update={"mapping": 0})
    later = recipe.model_copy(update={"loss": loss, "seed": 1})
    before = Checkpoint.load(first).weights
    after = Checkpoint.load(train(later, sources, tmp_path / "second", init=first)).weights
    assert after["map_head.0.weight"].equal(before["map_head.0.weight"])
    assert not after["agent_head.0.weight"].equal(before["agent_head.0.weight"])
    with pytest.raises(InputError, match=r"last\.safetensors does not fit"):
        train(small_recipe({"proposals": 5}), sources, tmp_path / "third", init=first)
    with pytest.raises(InputError, match="3 devices cannot share a batch of 4"):
        train(recipe, sources, tmp_path / "third", devices=3)


def test_an_epoch_draws_samples_as_often_as_their_weights_say():
    recipe = small_recipe()
    plain, weighted = ToySource(recipe.model, training=3), ToySource(recipe.model, training=4)
    weighted.weights = np.array([0.0, 3.0, 1.0, 0.0])
    samples = Samples([plain, weighted], recipe)
    first, second = (samples.epoch(number, seed=0).tolist() for number in (0, 1))
    assert first != second
    assert sorted(first) == sorted(second) == [[0, 0], [0, 1], [0, 2], *[[1, 1]] * 3, [1, 2]]


def test_grid_mask_blanks_a_quarter_alike_in_every_image():
    rng, shares = np.random.default_rng(0), []
    for _ in range(200):
        sheets = np.zeros((2, 40, 64, 3), np.uint8)
        mask_grid(sheets, rng)
        assert (sheets[0] == sheets[1]).all()
        shares.append((sheets > 0).mean())
    assert np.mean(shares) == pytest.approx(0.24, abs=0.02)


def test_backbone_weights_come_from_a_folder(tmp_path):
    pretrained, backbone = (ResNet((8, 16), (1, 1), None) for _ in range(2))
    weights = pretrained.state_dict() | {"fc.weight": torch.zeros(10, 16)}
    safetensors.torch.save_file(weights, tmp_path / "model.safetensors")
    load_backbone(backbone, str(tmp_path))
    torch.testing.assert_close(backbone.state_dict(), pretrained.state_dict(), atol=0, rtol=0)
    with pytest.raises(InputError, match=r"needs a tensor layer1\.1"):
        load_backbone(ResNet((8, 16), (2, 1), None), str(tmp_path))


def test_departures_from_a_released_recipe_are_listed():
    recipe = read_recipe("bench2drive")
    assert departures(recipe) == departures(read_recipe("tiny")) == []
    assert departures(recipe.model_copy(update={"batch_size": 32, "seed": 3})) == ["batch_size"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: {preset: tiny}\nrules: embedded\nstesp: 3", r":3: .*'steps'"),
        ("rules: embedded\nsteps: 3\nmodel: {preset: tony}", r":3: .*'tiny'"),
        ("rules: pdms\nsteps: 3\nmodel:\n  preset: navsim\n  head: 3", r":5: .*'heads'"),
        ("model: {preset: navsim, heads: 3}\nrules: pdms\nsteps: 3", "multiple of twice"),
        ("model: {preset: navsim}\nrules: pdms", "either steps or epochs"),
        ("model: {preset: navsim}\nrules: bench2drive\nsteps: 3", "poses: 6"),
        ("model: {preset: tiny}\nrules: bench2drive\nsteps: 3", "give no 'traffic_light"),
        ("model: {preset: tiny}\nrules: embedded\nsteps: 3", "loss.sub_scores cannot be 0"),
        ("model: {preset: navsim}\nrules: pdms\nsteps: 3\nloss: {score: 0}", "loss.score cannot"),
        (
            "model: {preset: navsim, sub_scores: [score, two_frame_extended_comfort]}\n"
            "rules: epdms\nsteps: 3",
            "has no labels",
        ),
    ],
)
def test_a_bad_recipe_is_explained(tmp_path, text, message):
    path = tmp_path / "recipe.yaml"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_recipe(path)


def test_the_recipe_in_the_manual_is_valid(tmp_path, pytestconfig):
    manual = (pytestconfig.rootpath / "docs/training.md").read_text("utf-8")
    (tmp_path / "recipe.yaml").write_text(manual.split("```yaml")[1].split("```")[0])
    recipe = read_recipe(tmp_path / "recipe.yaml")
    assert (recipe.model.proposals, recipe.model.colour_order) == (32, "bgr")
