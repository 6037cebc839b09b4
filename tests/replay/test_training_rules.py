"""The rules that label closed-loop data: our episodes and Bench2Drive's clips."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ipad_sim import explain, score_proposals
from ipad_sim.core.geometry import box_corners
from ipad_sim.replay.rules import BENCH2DRIVE, CLOSED_LOOP, EMBEDDED
from tests.replay.scenes import make_scene, plan, stop_line

short = partial(plan, poses=6)
BRAKING = short(10, acceleration=-4)  # The front bumper stops at 16.5 m.


@pytest.mark.parametrize("rules", [EMBEDDED, BENCH2DRIVE])
@pytest.mark.parametrize("expert", [short(10), short(0), short(10, acceleration=-9)])
def test_the_expert_scores_one(rules, expert):
    scene = make_scene(rules, (20, 4, -10, True), expert_poses=expert)
    assert score_proposals(scene, [expert]).score == pytest.approx([1])


def test_progress_is_the_smaller_over_the_larger_with_a_metre_added():
    result = score_proposals(make_scene(), [short(0), short(5), short(20), short(-3)])
    assert_allclose(result.ego_progress, [1 / 31, 16 / 31, 31 / 61, 1 / 31])


def test_driving_off_is_penalised_when_a_standing_expert_rolls_back_a_little():
    scene = make_scene(speed=0, expert_poses=short(-0.001))
    assert_allclose(score_proposals(scene, [short(0), short(3)]).ego_progress, [1, 0.1], atol=0.01)


def test_path_keeping_falls_with_distance_from_the_experts_path():
    result = score_proposals(make_scene(), [short(10, y=y) for y in (0, 0.2, -0.5, 0.5, 3)])
    mean_m = np.array([0, 0.2, 0.5, 0.5, 3]) * 11.5 / 12  # The first step is half way out.
    assert_allclose(result.path_keeping, 1 / (1 + (mean_m / 0.5) ** 2))


def test_a_collision_is_labelled_with_its_agent():
    scene = make_scene(EMBEDDED, (-30, 4, 0, True), (27, 0, 0, True), expert_poses=BRAKING)
    result = score_proposals(scene, [short(10), BRAKING])
    assert_array_equal(result.no_at_fault_collisions, [0, 1])
    assert_array_equal(result.time_to_collision_within_bound, [0, 1])
    assert_array_equal(result.labels.key_agent_valid.sum(axis=1), [[9, 5], [0, 0]])
    corners = box_corners(np.array([27.0, 0, 0]), np.array([4.0, 2]))
    assert_allclose(result.labels.key_agent_corners[0, 8, 0], corners)


def test_being_hit_from_behind_is_excused_except_under_bench2drive_rules():
    for rules, expected in ((EMBEDDED, 1), (BENCH2DRIVE, 0)):
        scene = make_scene(rules, (-12, 0, 10, True))
        assert score_proposals(scene, [short(5)]).no_at_fault_collisions == [expected]


@pytest.mark.parametrize(
    ("follower_m", "brakes", "speed", "expected"),
    [(-12, True, 5, 1), (-12, False, 5, 0), (-5.5, True, 5, 0), (-12, False, 0, 1)],
)
def test_closed_loop_rules_excuse_a_follower_that_could_brake(follower_m, brakes, speed, expected):
    scene = make_scene(EMBEDDED, (follower_m, 0, 10, True), speed=speed, expert_poses=short(10))
    scene = replace(scene, tracks=replace(scene.tracks, brakes=np.array([brakes])))
    result = score_proposals(scene, [short(speed)], rules=CLOSED_LOOP)
    assert result.no_at_fault_collisions == [expected]


def test_what_the_expert_fails_is_forgiven_but_nothing_worse():
    off_road = short(10, y=-1.5)
    assert score_proposals(make_scene(), [off_road]).drivable_area_compliance == [0]
    result = score_proposals(make_scene(expert_poses=off_road), [off_road])
    assert result.score == [1]
    assert not result.labels.on_road[0, 1:].any()

    cone_and_car = make_scene(EMBEDDED, (15, 0, 0, False), (50, 0, 0, True))
    result = score_proposals(cone_and_car, [short(10), short(20)])
    assert_array_equal(result.no_at_fault_collisions, [1, 0])


@pytest.mark.parametrize(
    ("part", "name"),
    [("red_lights", "traffic_light_compliance"), ("stop_signs", "stop_sign_compliance")],
)
def test_stop_areas(part, name):
    def compliance(line, proposals, expert=BRAKING):
        scene = make_scene(expert_poses=expert, **{part: line})
        return getattr(score_proposals(scene, proposals), name).tolist()

    # The line is far narrower than one step of motion.
    assert compliance(stop_line(18), [short(10), BRAKING, short(10, y=4)]) == [0, 1, 1]
    assert compliance(stop_line(18, active_steps=8), [short(10), short(5)]) == [0, 1]
    assert compliance(stop_line(18), [short(10)], expert=short(8)) == [1]
    assert compliance(stop_line(3.9), [short(10)], expert=short(0)) == [1]  # Already on it.

    scene = make_scene(expert_poses=BRAKING, **{part: stop_line(18)})
    result = score_proposals(scene, [short(10)])
    assert result.score == [0]
    assert (explain(scene, result)[0].rule, explain(scene, result)[0].time_s) == (name, 1.5)


def test_comfort_bounds_widen_to_the_experts():
    hard, spinning = short(10, acceleration=-8), short(10) + np.array([0, 0, 0.6])
    assert_array_equal(score_proposals(make_scene(), [BRAKING, hard, spinning]).comfort, [1, 0, 0])
    assert score_proposals(make_scene(expert_poses=hard), [hard]).comfort == [1]


def test_bench2drive_forgives_only_a_failure_at_the_experts_step():
    scene = make_scene(BENCH2DRIVE, (24, 0, 0, False))
    result = score_proposals(scene, [short(10), short(9.5), short(13)])
    assert_array_equal(result.no_at_fault_collisions, [1, 1, 0])
    assert_allclose(result.ego_progress, [1, 28.51 / 30.01, 0])


def test_bench2drive_projects_the_ego_against_objects_that_stay_put():
    scene = make_scene(BENCH2DRIVE, (14, 0, 10, True), expert_poses=short(5))
    result = score_proposals(scene, [short(10)])
    assert (result.no_at_fault_collisions, result.time_to_collision_within_bound) == ([1], [0])


def test_bench2drive_ground_and_overshoot():
    proposals = [short(10, y=4), short(10, y=-1.5), short(12, y=0.5)]
    result = score_proposals(make_scene(BENCH2DRIVE), proposals)
    assert_array_equal(result.drivable_area_compliance, [0, 0, 1])
    assert result.ego_progress[2] == pytest.approx(30.01 / (30.01 + np.hypot(6, 0.5)))


def test_another_horizon_and_step():
    rules = replace(EMBEDDED, step_s=0.2, steps=25, ttc_last_step=25, track_steps=26)
    scene = make_scene(rules, expert_poses=plan(10, poses=10))
    result = score_proposals(scene, [plan(5, poses=10)], rules=rules)
    assert result.labels.on_road.shape == (1, 25)
    assert result.ego_progress == pytest.approx([26 / 51])
