"""The parts that the `small` preset adds: object tokens, history in the stem and its own losses."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from ipad_agent.model.cameras import undo_turn, unproject
from ipad_agent.model.config import preset
from ipad_agent.model.layout import Layout
from ipad_agent.model.network import IpadNetwork
from ipad_agent.model.objects import KINDS
from ipad_agent.model.poses import Steps
from ipad_agent.preprocessing import Preprocessor, stack
from ipad_agent.training.batches import Samples, TrainingBatches
from ipad_agent.training.losses import episode_terms
from ipad_agent.training.perception import label_objects, object_errors
from ipad_agent.training.recipe import LossWeights, read_recipe
from ipad_eval.jobs.learn.settings import RIGS
from ipad_sim import Command, InputError, Observation
from ipad_sim.datasets.samples import Boxes
from ipad_sim.world.state import ActorKind
from tests.model.toy_data import ToySource, small_recipe

CONFIG = preset("small")
LAYOUT = Layout.of(CONFIG)
CAMERAS = {camera.name: camera for camera in RIGS["small"]}


def inputs_after(earlier_pose=(0, 0, 0), seed=0):
    rng = np.random.default_rng(seed)

    def moment(pose):
        images = {
            n: rng.integers(256, size=(c.height, c.width, 3), dtype="u1")
            for n, c in CAMERAS.items()
        }
        motion = np.array([5.0, 0]), np.zeros(2), Command.FOLLOW_LANE, np.array([30.0, 0])
        return Observation(*motion, images, CAMERAS, pose=np.array(pose, float))

    observation = replace(moment((0, 0, 0)), history=(moment(earlier_pose),))
    return stack([Preprocessor(CONFIG).prepare(observation)])


def cars(*rows):
    """Each row is x, y, heading and speed."""
    rows, count = np.array(rows, float), len(rows)
    sizes_m, kinds = np.tile([4.5, 1.9, 1.5], (count, 1)), np.full(count, ActorKind.CAR)
    return Boxes(rows[:, :3], np.zeros(count), sizes_m, rows[:, 3], kinds)


def network():
    torch.manual_seed(0)
    return IpadNetwork(CONFIG).eval()


def test_matrices_give_back_their_cameras():
    matrices = inputs_after((-4, 1, 0)).image_from_frame[0].double()
    inverses, positions_m = unproject(matrices)
    assert_allclose(inverses, np.linalg.inv(matrices[..., :3]), atol=1e-9)
    assert_allclose(positions_m, [[1.4, 0, 2]] * 4 + [[-2.6, 1, 2]] * 4, atol=1e-4)


@pytest.mark.parametrize("turn_rad", [0.0, 0.2, -0.3])
def test_a_far_thing_is_moved_to_the_column_in_which_it_is_now(turn_rad):
    now, then = inputs_after((-3, 0, turn_rad)).image_from_frame.chunk(2, 1)
    windows, earlier, expected = LAYOUT.pixels[:4], torch.zeros(1, 288, 320, 3), []
    for view, (window, camera) in enumerate(zip(windows, CAMERAS.values(), strict=True)):
        far = torch.tensor(camera.ego_from_camera @ [1e5, 0, 1e6, 1]).float()
        u_now, u_then = ((seen := m[0, view] @ far)[0] / seen[2] for m in (now, then))
        earlier[0, window.rows, int(u_then) - 1 : int(u_then) + 2] = 1
        expected.append(float(u_now))
    moved = undo_turn(earlier, now, then, windows)[0]
    found = [moved[window.top, :, 0].nonzero().float().mean() + 0.5 for window in windows]
    assert_allclose(found, expected, atol=1.1)


def test_each_actor_in_sight_has_one_peak_in_its_camera():
    ahead, hidden, beside, behind = (9, 0, 0, 5), (15, 0, 0, 5), (5, 40, -1.6, 15), (-30, 3, 0, 9)
    matrices = inputs_after().image_from_frame.numpy()
    labels = label_objects([cars(ahead, hidden, beside, behind, (200, 0, 0, 0))], matrices, CONFIG)
    peaks = (labels.heat[0] == 1).nonzero()[:, 0]
    owners = labels.owners[0, peaks].tolist()
    assert {1, 3, 4} <= set(owners) <= {1, 2, 3, 4}
    for owner, name in ((3, "left"), (4, "back")):
        view = list(CAMERAS).index(name)
        u, v, depth = matrices[0, view] @ [*labels.actors[0, owner, :2], 0.75, 1]
        row, column = divmod(int(peaks[owners.index(owner)]), LAYOUT.grid[1])
        assert row - LAYOUT.cells[view].top == pytest.approx(v / depth / 8 - 0.5, abs=0.7)
        assert column == pytest.approx(u / depth / 8 - 0.5, abs=0.7)
    assert_allclose(labels.actors[0, 4, 4:6], [9, 0])

    lorry = cars(ahead, hidden)
    lorry.sizes_m[0] = 6, 2.5, 3.5
    assert set(label_objects([lorry], matrices, CONFIG).owners.unique().tolist()) == {0, 1}


def test_tokens_can_learn_an_actors_place_and_velocity():
    model, inputs, truth = network(), inputs_after((-2, 0, 0)), (6.0, 25.0, -1.5, 12.0)
    labels = label_objects([cars(truth)], inputs.image_from_frame.numpy(), CONFIG)
    maps = torch.randn(1, *LAYOUT.grid, CONFIG.channels) * 0.1
    maps.view(-1, CONFIG.channels)[labels.heat[0].argmax()] = 1
    optimiser = torch.optim.Adam(model.spotter.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 150)
    for _ in range(150):
        objects = model.spotter(maps, inputs.image_from_frame)
        optimiser.zero_grad()
        sum(object_errors(objects, labels).values()).backward()
        optimiser.step()
        schedule.step()
    assert KINDS[objects.kind_logits[0, 0].argmax()] == "vehicle"
    assert_allclose(objects.centres_m[0, 0].detach(), truth[:2], atol=1)
    assert_allclose(objects.velocities_mps[0, 0].detach(), labels.actors[0, 1, 4:6], atol=1)


def test_every_iteration_reaches_the_back_camera_and_the_earlier_frame():
    model, inputs = network(), inputs_after()
    model.summary = None
    images = model.encoder.normalise(inputs.sheets).requires_grad_()
    reading = model.read(images, inputs.image_from_frame, inputs.status)
    back = LAYOUT.cells[3].top * LAYOUT.grid[1]
    from_behind = reading.objects.cells[0] >= back
    assert from_behind.any()
    outputs = model.iterate(reading, inputs.image_from_frame)
    for result in (outputs.rounds[:, 1], outputs.rounds[:, 2], outputs.score_logits):
        wanted = reading.objects.features, images
        to_tokens, to_images = torch.autograd.grad(result.sum(), wanted, retain_graph=True)
        assert to_tokens[0, from_behind].abs().max() > 0
        assert to_images[0, 1].abs().max() > 0


def test_the_scorer_rates_a_proposal_by_its_poses_alone():
    model, inputs = network(), inputs_after()
    images = model.encoder.normalise(inputs.sheets)
    reading = model.read(images, inputs.image_from_frame, inputs.status)
    own = model.iterate(reading, inputs.image_from_frame)
    shuffled = own.proposals.flip(1)[:, None].expand(-1, CONFIG.iterations, -1, -1, -1).detach()
    logits = model.iterate(reading, inputs.image_from_frame, shuffled).score_logits
    assert_allclose(logits.flip(1).detach(), own.score_logits.detach(), atol=1e-5)
    assert own.score_logits.std(1).min() > 1e-3
    assert torch.autograd.grad(own.score_logits.sum(), model.queries, allow_unused=True) == (None,)


def test_a_proposal_with_no_speed_stands_whatever_its_turn():
    outputs = torch.tensor([-5.0, 3, 3]).expand(1, CONFIG.proposals * CONFIG.poses, 3)
    assert Steps(CONFIG)(outputs).abs().max() < 1e-3


def test_only_a_model_that_was_trained_for_it_plans_without_history():
    alone = ToySource(CONFIG).sample(0, ()).observation
    with pytest.raises(InputError, match="needs earlier observations"):
        Preprocessor(CONFIG).prepare(alone)
    now, earlier = Preprocessor(preset("small", history_optional=True)).prepare(alone).sheets
    assert now.any() and (now == earlier).all()
    with pytest.raises(ValueError, match="give both hide_history"):
        read_recipe("small").changed({"model": {"history_optional": True}})


def test_haste_lowers_the_ratings_of_short_proposals_alone():
    model, inputs = network(), inputs_after()
    plain = model(inputs)
    model.config = preset("small", haste=2)
    lost = (plain.ratings / model(inputs).ratings).log()[0]
    lengths_m = plain.proposals[0, :, -1, :2].norm(dim=-1).detach()
    assert lengths_m.min() < 10 < 15 < lengths_m.max()
    assert_allclose(lost, np.interp(lengths_m, [0, 15], [2, 0]), atol=1e-4)


def test_the_path_loss_leaves_the_pace_free():
    model, inputs = network(), inputs_after()
    outputs, times_s = model(inputs), torch.arange(1.0, 7)[:, None] / 2
    batch = TrainingBatches(
        Samples([ToySource(small_recipe().model)], small_recipe()), small_recipe()
    )[0]
    batch = replace(batch, paths=torch.arange(32.0)[None, :, None] * torch.tensor([1.5, 0, 0]))

    def loss(*velocity):
        velocity = torch.tensor(velocity, requires_grad=True)
        rounds = (times_s * velocity).expand(1, 1, 1, -1, -1)
        terms = episode_terms(model, outputs._replace(rounds=rounds), batch, LossWeights(path=1))
        assert torch.autograd.grad(terms["total"], velocity)[0][0] == 0
        return terms["total"].item()

    assert [loss(speed, 0, 0) for speed in (0.0, 4.0, 20.0)] == pytest.approx([0, 0, 0], abs=1e-5)
    assert loss(4.0, 1, 0) == pytest.approx(1.75)


def test_data_without_the_labels_is_refused_by_name():
    recipe = read_recipe("small").model_copy(update={"batch_size": 1})
    with pytest.raises(InputError, match=r"toy/\d+ has no labels for loss\.path"):
        TrainingBatches(Samples([ToySource(recipe.model)], recipe), recipe)[0]
