"""Planning and training on a GPU, and what a CPU can check of them."""

from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch.utils._python_dispatch import TorchDispatchMode

from ipad_agent import load_planner
from ipad_agent.loading import DEFAULT_CHECKPOINT
from ipad_agent.model.checkpoint import Checkpoint
from ipad_agent.model.config import preset
from ipad_agent.model.hub_backbone import describe
from ipad_agent.model.inference import Inference, blank_inputs
from ipad_agent.model.network import Inputs, IpadNetwork
from ipad_agent.planner import IpadPlanner
from ipad_agent.preprocessing import Preprocessor, stack
from ipad_agent.training.recipe import Optimiser
from ipad_agent.training.run import train
from ipad_sim.drivers.loop import drive
from ipad_sim.maps import load_town
from ipad_sim.scenarios import start_episode
from ipad_sim.scenarios.generator import generate_routes
from tests.model.test_extensions import save_pretrained
from tests.model.toy_data import SMALL_MODEL, ToySource, small_recipe

STORED = Path(__file__).parents[1] / "formats" / "checkpoint.safetensors"
needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def toy_inputs(config, count=1):
    source, frames = ToySource(config), Preprocessor(config)
    source.use_history(config.history_s)
    return stack([frames.prepare(source.sample(index, ()).observation) for index in range(count)])


class NoHostData(TorchDispatchMode):
    """Fails where Python's numbers become a tensor, which a GPU would have to be sent."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator != torch.ops.aten.lift_fresh.default
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("path", [STORED, DEFAULT_CHECKPOINT])
def test_the_forward_pass_trades_nothing_with_the_host_so_that_a_graph_can_hold_it(path):
    network = Checkpoint.load(path).network().double()
    sheets, *numbers = blank_inputs(network, torch.device("cpu"))
    inputs = Inputs(sheets, *(tensor.double() for tensor in numbers))
    with NoHostData():
        wanted = network(inputs)
    assert wanted.rounds.isfinite().all()
    # A meta tensor has no values to read back.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "autocast", lambda *_, **__: torch.no_grad())
        found = network.to("meta")(Inputs(*(tensor.to("meta") for tensor in inputs)))
    assert found.rounds.shape == wanted.rounds.shape


def test_the_cuda_graphs_arithmetic_keeps_the_choice():
    network = Checkpoint.load(STORED).network()
    inputs = toy_inputs(network.config, 40)
    with torch.no_grad():
        wanted = network(inputs)
        network.quick_encoder = True
        found = network(inputs)
    assert 0 < (found.proposals - wanted.proposals).abs().max() < 0.1
    assert torch.equal(found.ratings.argmax(-1), wanted.ratings.argmax(-1))


@needs_a_gpu
@pytest.mark.parametrize("cuda_graph", [False, True])
def test_a_gpu_plans_like_the_cpu(cuda_graph):
    plain = load_planner(STORED)
    fast = IpadPlanner.load(STORED, device="cuda", cuda_graph=cuda_graph)
    for index in range(40):
        observation = ToySource(plain.description.model).sample(index, ()).observation
        found, wanted = fast.plan(observation), plain.plan(observation)
        np.testing.assert_allclose(found.proposals, wanted.proposals, atol=0.3)
        np.testing.assert_allclose(found.poses, wanted.poses, atol=0.3)


@pytest.fixture(scope="module")
def driven():
    """What the bundled model saw and planned on a CPU, at junctions and obstacles."""
    town, planner = load_town("Millbrook"), load_planner()
    types = ["SignalizedJunctionLeftTurn", "AccidentTwoWays", "DynamicObjectCrossing"]
    return [
        (step.observation, step.plan)
        for route in generate_routes(town, types, 3, seed=5)
        for step in islice(drive(start_episode(town, route, seed=0), planner), 400)
        if step.replanned
    ]


@needs_a_gpu
@pytest.mark.parametrize(
    ("switches", "within_m"), [({}, 0.01), ({"cuda_graph": True}, 0.3), ({"portable": True}, 0.01)]
)
def test_a_gpu_chooses_the_bundled_models_plans_in_traffic(driven, switches, within_m):
    fast = IpadPlanner.load(DEFAULT_CHECKPOINT, device="cuda", **switches)
    apart_m = [np.abs(fast.plan(seen).poses - plan.poses).max() for seen, plan in driven]
    assert len(apart_m) > 100
    assert max(apart_m) < within_m, np.sort(apart_m)[-10:]


@needs_a_gpu
def test_the_command_drives_with_a_graph(ipad, tmp_path):
    options = ("--device", "cuda", "--planner-arg", "cuda_graph=true", "--workers", 0)
    done = ipad("drive", "short", *options, "--no-replays", "--out", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    assert "(mean of 6)" in done.stdout


@needs_a_gpu
@pytest.mark.parametrize("kind", ["dinov2", "resnet"])
def test_a_graph_holds_a_pretrained_backbone_with_history(tmp_path, kind):
    save_pretrained(tmp_path, kind)
    views = [{"name": name, "width": 112, "height": 112} for name in ("front", "left")]
    changes = {"backbone": describe(str(tmp_path), 1), "views": views, "history_s": [0.5]}
    torch.manual_seed(0)
    network = IpadNetwork(preset("tiny", **SMALL_MODEL | changes)).eval()
    inputs = toy_inputs(network.config)
    wanted = network(inputs).proposals
    found = Inference(network, torch.device("cuda"), graph=True)(inputs).proposals
    torch.testing.assert_close(found.cpu(), wanted, atol=0.05, rtol=0)


@needs_a_gpu
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("muon", [False, True])
def test_it_learns_on_a_gpu_across_a_crash(tmp_path, precision, muon):
    optimiser = Optimiser(
        learning_rate=6e-3, warmup_steps=5, final_fraction=0.05, clip_norm=5, muon=muon
    )
    recipe = small_recipe(
        steps=160, validate_every=80, batch_size=6, optimiser=optimiser, gpu_precision=precision
    )
    source = ToySource(recipe.model, training=6)
    source.validation = source.training

    def crash(trainer, *_):
        if trainer.global_step == 85:
            raise ZeroDivisionError

    crashing = [LambdaCallback(on_train_batch_end=crash)]
    with pytest.raises(ZeroDivisionError):
        train(recipe, [source], tmp_path, callbacks=crashing, device="cuda", workers=1)
    last = train(recipe, [source], tmp_path, device="cuda")
    validations = Checkpoint.load(last).description.training["validations"]
    assert [figures["step"] for figures in validations] == [80, 160]
    assert validations[-1]["least_error_m"] < 0.4
    assert validations[-1]["score"] > 0.85
