"""The scorer as users call it, and the failures that they report of other scorers."""

import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ipad_sim import InputError, explain, score_batch, score_proposals
from ipad_sim.core.scene import Area, Polygons, RoadMap, StopAreas, Tracks
from ipad_sim.replay import self_check, tracker
from ipad_sim.replay.rules import EMBEDDED, EPDMS, PDMS
from ipad_sim.replay.scorer import rank_paths
from tests.replay.scenes import LABELS, ROAD, make_scene, plan, rectangle, stop_line, tracks
from tests.replay.stress_scenes import build, describe


def stress(seed, rules=PDMS):
    arrays = describe(seed)
    return build(arrays, rules), arrays["proposals"]


def assert_same(result, expected, rows=slice(None)):
    for name in (*expected.rules.sub_scores, "score"):
        assert_array_equal(getattr(result, name)[rows], getattr(expected, name), err_msg=name)
    for name in LABELS:
        labels = getattr(expected.labels, name)
        assert_array_equal(getattr(result.labels, name)[rows], labels, err_msg=name)


def test_the_self_test_passes_and_names_the_libraries():
    assert self_check.check_numerics()["numpy"] == np.__version__


@pytest.mark.parametrize("factor", [1.0001, np.nan])
def test_faulty_linear_algebra_is_caught(monkeypatch, factor):
    sound = tracker._speed_smoother
    monkeypatch.setattr(tracker, "_speed_smoother", lambda *sampling: factor * sound(*sampling))
    with pytest.raises(InputError, match=r"self-test is off.*numpy"):
        self_check.check_numerics()


def test_a_rollout_that_is_not_finite_is_refused(monkeypatch):
    scene = make_scene(PDMS)
    monkeypatch.setattr(tracker, "_speed_smoother", lambda *_: np.full((40, 40), np.nan))
    with pytest.raises(InputError, match="simulation of proposal 0"):
        score_proposals(scene, [plan(10)])


def test_braking_keeps_the_official_trackers_quirk(monkeypatch):
    def last_x_and_speed():
        return score_proposals(make_scene(PDMS), [plan(10, acceleration=-5)]).states[0, -1, [0, 3]]

    official = [13.516788656, 0.137116114]
    assert_allclose(last_x_and_speed(), official, rtol=0, atol=1e-8)

    jerks = np.diff(np.eye(40), n=2, axis=0) / 0.1
    as_meant = 0.1 * np.linalg.inv(0.01 * np.eye(40) + 1e-4 * jerks.T @ jerks)
    monkeypatch.setattr(tracker, "_speed_smoother", lambda *_: as_meant)
    assert abs(last_x_and_speed()[0] - official[0]) > 1e-3


def test_the_total_follows_from_the_reported_sub_scores_when_the_human_fails_too():
    result = score_proposals(make_scene(EPDMS, red_lights=stop_line(20)), [plan(10)])
    assert result.unforgiven["traffic_light_compliance"] == [0]
    assert (result.traffic_light_compliance, result.score) == ([1], pytest.approx([1]))

    for seed in range(6):
        got = score_proposals(*stress(seed, EPDMS))
        gates = got.no_at_fault_collisions * got.drivable_area_compliance
        gates = gates * got.driving_direction_compliance * got.traffic_light_compliance
        weighted = 5 * (got.ego_progress + got.time_to_collision_within_bound)
        weighted += 2 * (got.lane_keeping + got.history_comfort)
        assert_allclose(got.score, gates * weighted / 14)


@pytest.mark.parametrize("rules", [PDMS, EPDMS], ids=lambda rules: rules.name)
@pytest.mark.parametrize("seed", range(3))
def test_a_plan_scores_the_same_alone_among_others_and_reordered(rules, seed):
    scene, proposals = stress(seed, rules)
    together = score_proposals(scene, proposals)
    assert_same(together, score_proposals(scene, proposals[::-1]), slice(None, None, -1))
    for index in range(len(proposals)):
        assert_same(together, score_proposals(scene, proposals[[index]]), [index])
    far_off = np.concatenate([proposals, 1e5 * proposals[:1]])
    assert_same(score_proposals(scene, far_off), together, slice(-1))


def test_8192_proposals_in_one_call():
    scene, proposals = stress(2)
    picks = np.random.default_rng(0).integers(len(proposals), size=8192)
    assert_same(score_proposals(scene, proposals), score_proposals(scene, proposals[picks]), picks)


def test_ranking_is_relative_to_the_best_path():
    scene = make_scene(PDMS, speed=5)
    paths = tracker.resample(scene, np.array([plan(5), plan(5, acceleration=1)]), 0.5, PDMS)
    result = rank_paths(scene, paths, PDMS)
    assert_allclose(result.ego_progress, result.raw_progress_m / result.raw_progress_m[1])
    assert result.ego_progress[0] < 0.8


def test_one_corner_off_the_road_for_one_step_is_named():
    # At 2 s the front bumper is at 24.049 m, and no other corner ever comes within this pothole.
    road = Polygons(
        np.vstack([ROAD.polygons.rings(0)[0], rectangle(24, -1.3, 24.1, -1)[[0, 1, 2, 3, 0]]]),
        [0, 5, 10],
        [0, 2],
    )
    scene = make_scene(PDMS, road_map=RoadMap(road, [Area.DRIVABLE | Area.ROUTE]))
    result = score_proposals(scene, [plan(10)])
    assert (result.score, (~result.labels.on_road).sum()) == ([0], 1)
    failure = explain(scene, result)[0]
    assert (failure.rule, failure.step, failure.corner) == ("drivable_area_compliance", 20, 3)
    assert failure.message == "The front-right corner is off the road at 2 s."


def test_the_collision_that_decides_the_score_is_named():
    scene = make_scene(PDMS, (15, 0, 0, False), (35, 0, 0, True))
    result = score_proposals(scene, [plan(10), plan(10, acceleration=-3)])
    assert_array_equal(result.no_at_fault_collisions, [0, 0.5])
    assert explain(scene, result, 0)[0].message == "The ego hits agent object-1 at 2.9 s."
    assert explain(scene, result, 1)[0].message.startswith("The ego hits static object object-0")
    near = next(f for f in explain(scene, result) if f.rule == "time_to_collision_within_bound")
    assert near.message == "The ego is 0.9 s from hitting static object object-0 at 0 s."


@pytest.mark.parametrize("rules", [PDMS, EPDMS], ids=lambda rules: rules.name)
def test_every_shortfall_is_explained(rules):
    for seed in range(6):
        scene, proposals = stress(seed, rules)
        result = score_proposals(scene, proposals)
        for index in range(len(proposals)):
            failures = explain(scene, result, index)
            short = {name for name, values in result.sub_scores.items() if values[index] < 1}
            assert {failure.rule for failure in failures} == short
            assert all(0 <= f.time_s <= 4 for f in failures if f.rule != "ego_progress")


@pytest.mark.parametrize(("poses", "dt_s"), [(40, 0.1), (4, 1), (10, 0.5), (11, 0.37)])
def test_any_sampling_that_reaches_the_horizon_is_resampled(poses, dt_s):
    scene = make_scene(PDMS)
    result = score_proposals(scene, [plan(8, poses=poses, dt_s=dt_s)], dt_s=dt_s)
    assert_allclose(result.states, score_proposals(scene, [plan(8)]).states, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("poses", "dt_s", "message"),
    [
        (7, None, "7 poses 0.5 s apart cover 3.5 s"),
        (40, None, "40 poses 0.5 s apart cover 20 s.*dt_s"),
        (8, 0.1, "cover 0.8 s"),
        (8, 0, "dt_s must be"),
        (8, np.nan, "dt_s must be"),
    ],
)
def test_other_sampling_is_refused(poses, dt_s, message):
    with pytest.raises(InputError, match=message):
        score_proposals(make_scene(PDMS), [plan(8, poses=poses)], dt_s=dt_s)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e300])
def test_a_proposal_that_is_not_finite_is_refused_by_its_index(value):
    proposals = np.array([plan(10)] * 5)
    proposals[3, 6, 2] = value
    with pytest.raises(InputError, match=r"Proposal 3 .* pose 6"):
        score_proposals(make_scene(PDMS), proposals)
    with pytest.raises(InputError, match="Scene 1 of the batch: Proposal 3"):
        score_batch([make_scene(PDMS)] * 2, [[plan(10)] * 5, proposals], threads=2)


@pytest.mark.parametrize(
    ("proposals", "message"),
    [
        ([plan(10), plan(10), plan(10, poses=7)], r"Proposal 2 has shape \(7, 3\)"),
        (plan(10), r"not \(8, 3\)"),
        (np.zeros((2, 8, 2)), r"Proposal 0 has shape \(8, 2\)"),
        (np.zeros((0, 8, 3)), r"not \(0, 8, 3\)"),
        ("plan", "array of numbers"),
    ],
)
def test_misshapen_proposals_are_refused(proposals, message):
    with pytest.raises(InputError, match=message):
        score_proposals(make_scene(PDMS), proposals)


@pytest.mark.parametrize(
    ("changes", "rules", "message"),
    [
        ({}, "epdms", "each metric needs its own scenes"),
        ({}, "reactive", "Use epdms with reactive traffic"),
        ({}, "pdm", "Choose from: pdms"),
        ({}, replace(PDMS, steps=80, track_steps=90), r"cover 5 s, and pdms needs 8\.9 s"),
        ({"prepared_for": None}, EMBEDDED, r"steps of 0\.1 s"),
        ({"reference_progress_m": None}, None, "need a reference"),
        ({"centerline": None}, None, "need a centreline"),
        (
            {"prepared_for": None, "expert_poses": None},
            replace(EMBEDDED, step_s=0.1, steps=40, track_steps=41),
            "need the expert",
        ),
        ({"red_lights": StopAreas(stop_line(9).polygons, [[True] * 40])}, None, "signals"),
    ],
)
def test_rules_that_do_not_suit_the_scene_are_refused(changes, rules, message):
    scene = replace(make_scene(PDMS, (9, 4, 0, True)), **changes)
    with pytest.raises(InputError, match=message):
        score_proposals(scene, [plan(10)], rules=rules)


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_scene(ego_state=np.full(11, np.nan)),
        lambda: make_scene(centerline=np.zeros((1, 2))),
        lambda: make_scene(timestamp_us=1_630_000_000 * 10**9),
        lambda: RoadMap(ROAD.polygons, [1]),
        lambda: Polygons(np.zeros((4, 2)), [0, 9], [0, 1]),
        lambda: Polygons(np.zeros((4, 2)), [0, 4], [0, 0, 1]),
        lambda: Polygons(rectangle(0, 0, 1, 1), [0, 4], [0, 1]),
        lambda: Tracks(np.full((1, 5, 3), np.inf), [[1, 1]], [True], [0]),
        lambda: replace(tracks(0.1, (0, 0, 0, True)), sizes_m=np.ones((2, 2))),
    ],
)
def test_arrays_that_a_kernel_could_misread_never_make_a_scene(make):
    with pytest.raises(InputError):
        make()


def test_extended_comfort_compares_with_the_previous_scene():
    earlier = score_proposals(make_scene(EPDMS), [plan(10)])
    scene, proposals = make_scene(EPDMS, timestamp_us=500_000), [plan(10), plan(10, acceleration=2)]
    assert np.isnan(score_proposals(scene, proposals).two_frame_extended_comfort).all()
    result = score_proposals(scene, proposals, previous=earlier)
    assert_array_equal(result.two_frame_extended_comfort, [1, 0])
    assert_allclose(result.score, [1, 14 / 16])
    with pytest.raises(InputError, match="not 1 s"):
        score_proposals(replace(scene, timestamp_us=10**6), proposals, previous=earlier)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_batch_equals_its_scenes_one_by_one(threads):
    scenes, proposals = zip(*map(stress, range(7)))
    batch = score_batch(scenes, proposals, threads=threads)
    for index, scene in enumerate(scenes):
        assert_same(batch, score_proposals(scene, proposals[index]), index)
    with pytest.raises(InputError, match=r"shape \(7, N, T, 3\), not \(6,"):
        score_batch(scenes, proposals[1:])


def test_tensors_with_gradients_and_in_half_precision():
    torch = pytest.importorskip("torch")
    scene, proposals = stress(1)
    tensor = torch.tensor(proposals, requires_grad=True).bfloat16()
    expected = score_proposals(scene, tensor.detach().float().numpy())
    assert_same(score_batch([scene], tensor[None]), expected, 0)
    with pytest.raises(InputError, match=r"\.cpu\(\)"):
        score_proposals(scene, tensor.to("meta"))


def test_the_scorer_imports_neither_torch_nor_ray_nor_navsim():
    code = (
        "import sys; from ipad_sim import *; "
        "assert not {'torch', 'ray', 'navsim', 'nuplan'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_human_filter_can_be_turned_off_and_the_result_says_so():
    scene = make_scene(EPDMS, (30, 0, 0, True))
    filtered, plain = (score_proposals(scene, [plan(10)], human_filter=on) for on in (True, False))
    assert (filtered.no_at_fault_collisions, plain.no_at_fault_collisions) == (1, 0)
    assert filtered.rules is EPDMS
    assert plain.rules.version == f"{EPDMS.version}, no human filter"
    assert plain.rules.with_options(human_filter=True) == EPDMS
    assert score_batch([scene], [[plan(10)]], human_filter=False).score == 0
    assert score_proposals(replace(scene, expert_poses=None), [plan(10)]).score == 0


def test_a_large_batch_takes_little_memory_until_its_labels_are_read():
    scene, proposals = stress(2)
    batch = np.tile(proposals, (4, 100, 1, 1))
    expected = score_proposals(scene, proposals)
    tracemalloc.start()
    result = score_batch([scene] * 4, batch)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    batch[:] = 0
    result = pickle.loads(pickle.dumps(result))
    assert max(4 * held, 2 * peak) < result.labels.key_agent_corners.nbytes
    assert result.labels.key_agent_valid.any()
    assert_same(result, expected, np.s_[3, -len(proposals) :])


def test_a_proposal_of_a_batch_is_explained():
    cars = [make_scene(PDMS, (x, 0, 0, True), token=str(x)) for x in (20, 30)]
    proposals = [plan(10, acceleration=-5), plan(10)]
    batch = score_batch(cars, [proposals] * 2)
    expected = explain(cars[1], score_proposals(cars[1], proposals), 1)
    assert expected[0].message.startswith("The ego hits")
    assert explain(cars[1], batch, 1) == explain(cars[1], batch, (1, np.int64(-1))) == expected
    for scene, result, index, message in (
        (cars, batch, 0, "takes one scene"),
        (cars[0], batch, (1, 0), "Scene 1 of the batch is not"),
        (cars[0], batch, 2, "no proposal 2 among 2"),
        (cars[0], score_batch(cars[:1] * 2, [proposals] * 2), 0, "in the batch 2 times"),
        (cars[0], score_proposals(cars[1], proposals), 0, "of the scene '30'"),
    ):
        with pytest.raises(InputError, match=message):
            explain(scene, result, index)
