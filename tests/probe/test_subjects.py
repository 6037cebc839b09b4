"""That the probe can tell planners apart, and what it reads from each kind."""

import numpy as np
import pytest
import torch

from ipad_agent.model.checkpoint import Checkpoint, Description, StoredCamera
from ipad_agent.model.config import preset
from ipad_agent.model.network import IpadNetwork
from ipad_agent.planner import IpadPlanner
from ipad_agent.preprocessing import Preprocessor, stack
from ipad_eval.jobs.learn.settings import RIGS
from ipad_eval.jobs.probe import summary, tunnel
from ipad_eval.jobs.probe.controls import CONTROLS, Control, TrueDepth
from ipad_eval.jobs.probe.network import NetworkSubject
from ipad_eval.jobs.probe.staging import Studio
from ipad_eval.jobs.probe.subjects import Nudge, PlannerSubject, Untrained, tapped
from ipad_eval.jobs.probe.trials import Design, Part, measure
from ipad_eval.jobs.probe.verdict import judge
from ipad_sim import InputError
from tests.model.toy_data import ToySource, small_recipe
from tests.probe.probe_planners import CAMERA, Leftish, Seeing

DESIGN = Design(seed=0, repeats=1)
STUDIO = Studio(Leftish(), 5.0)


def try_all(subject, part, numbers=None):
    return measure(STUDIO, {"it": subject}, DESIGN, part, numbers or DESIGN.numbers(part))["it"]


def pair_shots(studio, count=2):
    scenes = [DESIGN.stages(studio.front, Part.PAIRS, number) for number in range(count)]
    return [[studio.shoot(stage) for stage in side] for side in zip(*scenes, strict=True)]


@pytest.fixture(scope="module")
def controls():
    subjects = {name: Control(planted(CAMERA)) for name, planted in CONTROLS.items()}
    parts = {part: measure(STUDIO, subjects, DESIGN, part, DESIGN.numbers(part)) for part in Part}
    found = {name: summary.describe({p: parts[p][name] for p in Part}) for name in subjects}
    return {name: own | judge(own, []) for name, own in found.items()}


def test_a_reader_of_image_height_is_caught(controls):
    found = controls["image height"]
    (layer,), slopes = found["layers"], found["tunnel"]
    assert slopes["gap"] > 0.8 and slopes["position_sweep"]["gap"] > 0.8
    assert not slopes["near_chance"]
    assert slopes["scenes"] == {"consistent": 16, "counter": 16, "ambiguous": 16}
    assert min(layer["vd_ei_paper"], layer["vd_ei_code"], layer["coherence"]["distance"]) > 0.9
    assert abs(layer["equal_height"]["coherence"]["distance"]) < 0.01
    assert layer["equal_height"]["delta_norms"]["distance"] < 1e-6 * layer["feature_norm"]
    # Rows are the far obstacle's steps and columns the near one's: 4 is up and 12 is down.
    cells = slopes["position_sweep"]["heat_map"]
    assert (cells[4][12], cells[12][4]) == (1, 0)
    grades = np.array(slopes["heat_map"], float)
    assert np.nanmin(grades[3:, :2]) == 1 and np.nanmax(grades[:1, 3:]) == 0


def test_a_reader_of_true_depth_is_cleared(controls):
    found = controls["true depth"]
    (layer,), slopes = found["layers"], found["tunnel"]
    for result in (slopes, slopes["position_sweep"], slopes["size_sweep"], slopes["driven"]):
        assert result["counter"] > 0.95 and abs(result["gap"]) < 0.05
    assert abs(layer["vd_ei_paper"]) < 0.05 and abs(layer["vd_ei_code"]) < 0.05
    assert min(*layer["coherence"].values(), layer["equal_height"]["coherence"]["distance"]) > 0.9
    assert all(abs(null["mean"]) < 0.02 for null in layer["shuffled"].values())


def test_the_planted_readers_get_their_verdicts_in_metres(controls):
    height, depth = controls["image height"], controls["true depth"]
    assert (height["verdict"], height["fault"]) == ("leans_on_height", "not_seen")
    assert (depth["verdict"], depth["fault"]) == ("reads_distance", None)
    for found, share, side in ((height, 1, "height"), (depth, 0, "distance")):
        cues = found["stops"]["cues"]
        assert cues["distance"]["m_per_unit"]["value"] == pytest.approx(1, abs=0.01)
        assert cues["size"]["mean_m"] == pytest.approx(0, abs=1e-3)
        for cue in ("row", "pitch", "grade"):
            assert cues[cue]["share"]["value"] == pytest.approx(share, abs=0.01)
        assert [test["points_to"] for test in found["evidence"]] == [side] * 7
    # On level ground, a degree moves a point D ahead of a camera at height h by D²/h radians.
    nearest_m, farthest_m = (np.array(height["stops"]["range_m"]) - 1.4) ** 2 / 1.9 * np.pi / 180
    assert nearest_m < height["stops"]["cues"]["pitch"]["m_per_unit"]["value"] < farthest_m


def test_nudges_find_the_axes_that_a_planted_reader_uses(controls):
    used = {name: [each["used"] for each in controls[name]["interventions"]] for name in controls}
    assert used == {"image height": [True, True], "true depth": [True, False]}
    along = controls["true depth"]["interventions"][0]
    assert along["removed_m"]["value"] == pytest.approx(along["natural_m"], abs=0.01)
    assert abs(along["removed_at_random_m"]["value"]) < along["natural_m"] / 4


def test_a_liking_for_a_lane_or_a_grade_decides_nothing():
    class Biased(TrueDepth):
        sight = 1.0

        def rate(self, observation, candidates):
            liking = np.array([1024.0, 0.0]) + 2048 * np.round(8 * np.array(self.stage.grades))
            return liking + self.sight * super().rate(observation, candidates)

    planner = Biased(CAMERA)
    sighted = summary.describe_slopes(try_all(Control(planner), Part.SLOPES))
    assert sighted["consistent"] == sighted["counter"] == 1
    assert sighted["single_images"]["gap"] > 0.5

    planner.sight = 0.0
    blind = summary.describe_slopes(try_all(Control(planner), Part.SLOPES))
    assert blind["consistent"] == blind["counter"] == 0.5
    assert blind["near_chance"] and blind["no_obstacle_left"] > 0.5


def test_named_layers_are_read_each_time_they_run_and_before_they_are_overwritten():
    planner, (firsts, seconds) = Seeing(), pair_shots(STUDIO)
    before, _ = PlannerSubject(planner, ["net.2", "net.0"]).features(firsts, seconds)
    assert [layer for layer, pooling in before if pooling == "mean"] == [
        "net.0",
        "net.2",
        "net.2 #2",
    ]
    image = torch.from_numpy(firsts[1].observation.images["front"]).permute(2, 0, 1) / 255
    maps = planner.net[0](image).detach().numpy()
    assert before["net.0", "mean"][1] == pytest.approx(maps.mean(axis=(1, 2)), abs=1e-6)
    assert before["net.0", "max"][1] == pytest.approx(maps.max(axis=(1, 2)), abs=1e-6)
    assert not planner.net[0]._forward_hooks


def test_layers_that_cannot_be_read_are_named():
    with pytest.raises(InputError, match=r"no layer 'nett\.0'.*net\.0"):
        PlannerSubject(Seeing(), ["nett.0"])
    with pytest.raises(InputError, match="never calls the layer spare"):
        try_all(PlannerSubject(Seeing(), ["spare"]), Part.PAIRS, range(1))
    with pytest.raises(InputError, match="not finite"):
        try_all(PlannerSubject(Seeing(poison="nan"), ["net"]), Part.PAIRS, range(1))


def test_the_untrained_twin_differs_and_leaves_the_planner_as_it_was():
    subject, shots = PlannerSubject(Seeing(), ["net"]), pair_shots(STUDIO)

    def read(reader):
        return reader.features(*shots)[0]["net", "mean"]

    trained, twin = read(subject), Untrained(subject, seed=5)
    assert not np.allclose(read(twin), trained)
    assert (read(Untrained(subject, seed=5)) == read(twin)).all()
    assert (read(subject) == trained).all()


@pytest.fixture(params=[(0.0, 0.0, 0.0), (1.0, 0.0, -np.pi / 2)], ids=["ego frame", "turned frame"])
def checkpoint(request):
    model = small_recipe({"origin": request.param}).model
    torch.manual_seed(0)
    description = Description(
        model=model,
        rig=tuple(map(StoredCamera.of, ToySource(model).cameras)),
        image_source="rendered",
        jpeg_quality=90,
        rules="embedded",
        rules_version="",
        training={},
    )
    return Checkpoint(description, IpadNetwork(model).state_dict())


def watch_anchors(network):
    anchors = []
    network.pillars.register_forward_pre_hook(lambda _, inputs: anchors.append(inputs[0].clone()))
    return anchors


def test_the_second_render_keeps_the_firsts_anchors_and_proposal(checkpoint):
    network, planner = checkpoint.network(), IpadPlanner(checkpoint)
    subject = NetworkSubject(network, checkpoint.description, "cpu")
    firsts, seconds = pair_shots(Studio(planner, 5.0))
    anchors = watch_anchors(network)
    before, after = subject.features(firsts, seconds)
    subject.features(seconds, seconds)
    held, free = anchors[2:4], anchors[4:6]
    assert all(map(torch.equal, anchors[:2], held))
    assert not torch.equal(held[1], free[1])

    blocks = ("self-attention", "cross-attention", "feed-forward")
    names = ["encoder", *(f"{block} {number}" for number in (1, 2) for block in blocks)]
    assert [layer for layer, pooling in before if pooling == "mean"] == names
    assert all((after[name, "mean"] != before[name, "mean"]).any() for name in names)
    prepared = Preprocessor(network.config).prepare(firsts[1].observation, jpeg_quality=90)
    driven = planner.plan(firsts[1].observation).scores.argmax()
    expected = checkpoint.network()(stack([prepared])).pooled[0, driven].detach().numpy()
    assert before["feed-forward 2", "max"][1] == pytest.approx(expected, abs=1e-4)


def test_the_scorer_rates_each_candidate_where_it_lies(checkpoint):
    network = checkpoint.network()
    subject = NetworkSubject(network, checkpoint.description, "cpu")
    shots, _ = pair_shots(Studio(IpadPlanner(checkpoint), 5.0))
    anchors = watch_anchors(network)
    with tapped({"scores": network.score_head}) as logits:
        preferences = subject.preferences(shots)
    for held, candidate in zip(anchors[1:4:2], tunnel.candidates(subject.poses), strict=True):
        poses = Preprocessor(network.config).poses_to_ego(
            held.numpy().reshape(-1, subject.poses, 3)
        )
        assert np.abs(poses - candidate).max() < 1e-5
    left, right, _ = (output.sigmoid().pow(network.choice_weights).prod(-1) for _, output in logits)
    assert preferences[:, 0] == pytest.approx((left / right).log().mean(-1).numpy(), abs=1e-5)
    assert np.abs(preferences[:, 0]).min() > 1e-4


def test_a_model_with_history_and_a_scoring_pass_is_read_and_nudged_as_it_drives(checkpoint):
    torch.manual_seed(0)
    model, rig = preset("small"), tuple(map(StoredCamera.of, RIGS["small"]))
    description = checkpoint.description.model_copy(update={"model": model, "rig": rig})
    checkpoint = Checkpoint(description, IpadNetwork(model).state_dict())
    planner, (shots, _) = IpadPlanner(checkpoint), pair_shots(Studio(IpadPlanner(checkpoint), 5.0))
    seen = shots[0].observation
    assert len(seen.history) == 1 and (seen.sparse_route.points_m[1] == seen.target_point_m).all()

    respond = NetworkSubject.of(checkpoint).responder(shots)
    plain, plans = respond(None), [planner.plan(shot.observation) for shot in shots]
    assert plain.stops_m == pytest.approx([plan.poses[-1, 0] for plan in plans], abs=1e-2)
    assert list(plain.features)[-2:] == ["scorer's cross-attention", "scorer's feed-forward"]
    for layer in ("encoder", "feed-forward 1", "scorer's feed-forward"):
        vectors = np.outer([0, 1], np.random.default_rng(0).normal(size=model.channels))
        moved = np.abs(np.subtract(respond(Nudge(layer, vectors)).proposed_m, plain.proposed_m))
        assert not moved[0].any() and moved[1].any() != layer.startswith("scorer")
