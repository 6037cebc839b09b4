"""The verdict and the fault, for planners whose way of going wrong is known."""

from copy import deepcopy
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from ipad_agent.model.checkpoint import Description, StoredCamera
from ipad_agent.model.network import IpadNetwork
from ipad_eval.jobs.probe import decoupling, readout, stops, summary
from ipad_eval.jobs.probe.controls import Control, ImageHeight, TrueDepth
from ipad_eval.jobs.probe.network import NetworkSubject
from ipad_eval.jobs.probe.projection import project
from ipad_eval.jobs.probe.staging import Shot, Studio
from ipad_eval.jobs.probe.subjects import PlannerSubject, Untrained, nudged
from ipad_eval.jobs.probe.trials import Design, Part, measure
from ipad_eval.jobs.probe.verdict import judge
from ipad_sim import Plan
from tests.model.toy_data import small_recipe
from tests.probe.probe_planners import CAMERA, Leftish, Seeing

DESIGN = Design(seed=3, repeats=1)
MODEL = small_recipe({"views": [{"name": "front", "width": 48, "height": 16}]}).model
READERS = {reader: reader(CAMERA) for reader in (ImageHeight, TrueDepth)}


class Unlit(Studio):
    """For planted planners, which need no images."""

    def shoot(self, stage):
        return Shot(stage, None)


def described(subjects, studio=Unlit, parts=(Part.STOPS, Part.NUDGES), scenes=24):
    studio = studio(Leftish(), 5.0)
    found = {
        part: measure(studio, subjects, DESIGN, part, DESIGN.numbers(part)[:scenes])
        for part in parts
    }
    return [summary.describe({part: found[part][name] for part in parts}) for name in subjects]


@cache
def judged(planted):
    (figures,) = described({"it": Control(planted(CAMERA))})
    return figures | judge(figures, [])


def test_ten_untrained_networks_and_a_blind_planner_do_not_respond():
    description = Description(
        model=MODEL,
        rig=(StoredCamera.of(CAMERA),),
        image_source="rendered",
        jpeg_quality=None,
        rules="embedded",
        rules_version="",
        training={},
    )
    subjects = {str(seed): NetworkSubject.untrained(description, seed) for seed in range(10)}
    subjects["blind"] = PlannerSubject(Seeing(), [])
    found = described(subjects, Studio, [Part.STOPS], scenes=16)
    assert [judge(each, [])["verdict"] for each in found] == ["not_responsive"] * 11


def stop_of(planner, reader):
    """Where another kind of reader would stop in the planner's scene."""
    other = READERS[reader]
    other.stage = planner.stage
    return other.plan(None).poses[-1, 0]


class Faint(TrueDepth):
    """Right in sign in every scene, by millimetres."""

    def plan(self, observation):
        return Plan(stops.straight(10 + super().plan(observation).poses[-1, 0] / 1000, 6))


class Jumpy(TrueDepth):
    """Brakes for any pitch or grade, so that their two directions cancel."""

    def plan(self, observation):
        tilted = bool(self.stage.pitch_rad or self.stage.grades[0])
        return Plan(stops.straight(super().plan(observation).poses[-1, 0] - 3 * tilted, 6))


class LevelHeaded(TrueDepth):
    """Is fooled by grades alone."""

    def plan(self, observation):
        own_m, by_row_m = super().plan(observation).poses[-1, 0], stop_of(self, ImageHeight)
        return Plan(stops.straight(own_m + 0.6 * any(self.stage.grades) * (by_row_m - own_m), 6))


class Heedless(TrueDepth):
    """Its layer holds the depth, and it drives by the row."""

    def plan(self, observation):
        super().plan(observation)
        return Plan(stops.straight(stop_of(self, ImageHeight), 6))


class BadChooser(TrueDepth):
    """Proposes the right stop, and drives one that is mostly by the row."""

    def plan(self, observation):
        right = super().plan(observation).poses
        wrong = 0.3 * right + 0.7 * stops.straight(stop_of(self, ImageHeight), 6)
        return Plan(wrong, proposals=np.stack([right, wrong]))


class Rater(TrueDepth):
    """Always plans alike, and rates candidates by how near to the right stop they end."""

    def plan(self, observation):
        super().plan(observation)
        return Plan(stops.straight(12.0, 6))

    def rate(self, observation, candidates):
        assert len(candidates) == 2
        return -np.abs(candidates[:, -1, 0] + 6 - stops.foot_m(self.stage.obstacles[0])[0])


@pytest.mark.parametrize(
    ("planted", "verdict", "fault"),
    [
        (Faint, "not_responsive", "seen_but_unused"),
        (Jumpy, "mixed", "seen_but_unused"),
        (LevelHeaded, "mixed", "seen_but_unused"),
        (Heedless, "leans_on_height", "seen_but_unused"),
        (BadChooser, "leans_on_height", "proposed_not_chosen"),
        (Rater, "reads_distance", None),
    ],
)
def test_planted_faults_are_told_apart(planted, verdict, fault):
    found = judged(planted)
    assert (found["verdict"], found["fault"]) == (verdict, fault)


def test_a_test_that_untrained_networks_fail_as_badly_does_not_count():
    subject, null = judged(Heedless), deepcopy(judged(Faint))
    null["stops"]["cues"]["pitch"]["mean_m"] = 2 * subject["stops"]["cues"]["pitch"]["mean_m"]
    pointing = {each["test"]: each["points_to"] for each in judge(subject, [null])["evidence"]}
    assert (pointing["pitch"], pointing["grade"]) == (None, "height")
    null["stops"]["swing_m"]["interval"] = (30.0, 40.0)
    assert judge(subject, [null])["verdict"] == "not_responsive"


def test_a_planner_whose_weights_do_not_matter_is_not_its_own_null():
    subject = Control(Heedless(CAMERA))
    own, twin = described({"it": subject, "twin": Untrained(subject, 1)}, parts=[Part.STOPS])
    assert twin["stops"]["responds"] and judge(own, [twin])["verdict"] == "leans_on_height"


def test_each_cue_changes_the_image_as_the_real_move_does_and_leaves_the_rest():
    approach = stops.make_approach(CAMERA, 3, np.random.default_rng(0))
    seen = [project(s.pitched(CAMERA), stops.foot_m(s.obstacles[0])) for s in approach.stages]
    rows = np.array([each.down for each in seen])
    widths = np.array([s.obstacles[0].body.size_m[1] for s in approach.stages])
    widths /= [each.depth_m for each in seen]
    real, size = stops.Cue.DISTANCE.shots, stops.Cue.SIZE.shots
    assert widths[size] == pytest.approx(widths[real]) and np.ptp(rows[size]) < 1e-9
    for cue in stops.HEIGHT_CUES:
        assert rows[cue.shots] == pytest.approx(rows[real], abs=1e-5)
        assert widths[cue.shots[0]] == pytest.approx(widths[cue.shots[1]], rel=0.01)
        assert np.ptp(approach.distances_m[cue.shots]) < 1e-9


def test_a_read_out_cannot_pass_by_memorising():
    rng = np.random.default_rng(0)
    distances_m = np.exp(rng.uniform(2, 3.4, (64, 11)))
    bands = np.digitize(distances_m, np.quantile(distances_m, np.linspace(0, 1, 17)[1:-1]))
    layers = {
        "noise": rng.normal(size=(64, 11, 300)),
        "lookup": np.eye(16)[bands],
        "constant": np.ones((64, 11, 3)),
        "distance": np.log(distances_m)[..., None] + 0.02 * rng.normal(size=(64, 11, 4)),
    }
    arrays = {f"features:{name}": features for name, features in layers.items()}
    found = readout.describe_readouts(
        arrays | {"rung": np.arange(64) % 8, "distances_m": distances_m}
    )
    assert [each["works"] for each in found] == [False, False, False, True]
    assert found[0]["r2"] < 0.1 and found[1]["r2"] > 0.9 and found[3]["level_error_m"] < 0.3


@pytest.mark.parametrize("shape", [(3,), (1, 3), (1, 5, 3), (1, 3, 2, 4)])
def test_a_nudge_reaches_the_channels_of_one_run(shape):
    layer = nn.Identity()
    with nudged(layer, 2, np.array([[1.0, 2.0, 3.0]]), channel_axis=1):
        first, (second, other) = layer(torch.zeros(shape)), layer((torch.zeros(shape), "kept"))
    by_channel = second.movedim(1 if len(shape) == 4 else -1, 0).reshape(3, -1)
    assert not first.any() and second.shape == shape and other == "kept"
    assert (torch.tensor([1, 2, 3]) == by_channel.T).all()


def test_the_decoupling_loss_turns_the_two_axes_apart():
    torch.manual_seed(0)
    network = IpadNetwork(MODEL)
    inputs = SimpleNamespace(network=network, cameras=(CAMERA,), step=0, features=torch.zeros(1))
    statistics = {name: buffer.clone() for name, buffer in network.named_buffers()}
    optimiser, losses = torch.optim.Adam(network.parameters(), 3e-3), []
    for _ in range(10):
        optimiser.zero_grad()
        losses.append(decoupling.loss(inputs))
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 2
    assert all(torch.equal(statistics[name], buffer) for name, buffer in network.named_buffers())
    assert all(module.training for module in network.modules())
