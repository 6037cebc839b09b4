"""Each quirk of NAVSIM's reactive traffic, on its own. The ego starts at the origin, along x."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

from ipad_sim import InputError, explain, score_proposals
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.core.scene import Tracks
from ipad_sim.replay.lane_map import Lane, LaneMap
from ipad_sim.replay.reactive.driving import ReactiveTraffic
from ipad_sim.replay.reactive.setup import with_traffic
from ipad_sim.replay.rules import EPDMS, PDMS
from ipad_sim.replay.scorer import tracks_seen
from tests.replay.scenes import make_scene, plan


class Thing(NamedTuple):
    """4 m by 2 m. In the log it stays where it is."""

    x: float
    y: float
    speed: float = 0.0
    heading: float = 0.0
    is_vehicle: bool = True
    in_present_frame: bool = True


def lane(*points, limit=None, width=4.0, spacing=1.0):
    line = shapely.LineString(points).segmentize(spacing)
    return Lane(0, 0, line.buffer(width / 2, cap_style="flat"), line, limit)


def along_x(y, start=-100, end=900, **options):
    return lane((start, y), (end, y), **options)


def scene_of(lanes, *things, connectors=(), intersections=(), ego_speed=0.0):
    rows = np.array(things, float).reshape(-1, 6)
    poses = rows[:, None, [0, 1, 3]].repeat(41, axis=1)
    tracks = Tracks(poses, np.tile([4.0, 2.0], (len(rows), 1)), np.ones(len(rows)), rows[:, 2])
    return with_traffic(
        make_scene(EPDMS, tracks=tracks, speed=ego_speed),
        LaneMap([], lanes, connectors, intersections, []),
        is_vehicle=rows[:, 4] > 0,
        in_present_frame=rows[:, 5] > 0,
    )


def drive(scene):
    """Beside an ego that keeps its speed: poses (A, 41, 3), and driven vehicles' speeds (V, 41)."""
    states = np.tile(scene.ego_state, (1, 41, 1))
    states[..., X] = scene.ego_state[3] * np.arange(41) / 10
    traffic = ReactiveTraffic(scene, 40)
    return traffic.run(states)[0], traffic.last_speeds_mps.T


def present(poses):
    return ~np.isnan(poses[..., X])


def first_acceleration(speed, gap_m, leader_speed=0.0, target=10.0):
    wanted_m = 1 + 1.5 * speed + speed * (speed - leader_speed) / (2 * np.sqrt(2))
    return np.clip(1 - (speed / target) ** 4 - (wanted_m / max(gap_m, 1)) ** 2, -2, 1)


def acceleration(speeds, step=1):
    return pytest.approx((speeds[step] - speeds[step - 1]) * 10, abs=1e-9)


def test_step_0_is_the_present_frame_and_later_vehicles_never_exist():
    things = (
        Thing(10, 20.7, heading=0.2),
        Thing(40, 20, in_present_frame=False),
        Thing(10, 30, is_vehicle=False, in_present_frame=False),
    )
    poses, _ = drive(scene_of([along_x(20)], *things))
    assert_allclose(poses[0, :2], [[10, 20.7, 0.2], [10, 20, 0]])
    assert_array_equal(present(poses)[1:], [[False] * 41, [False] + [True] * 40])


def test_a_connector_counts_only_in_an_intersection_and_outside_any_lane():
    junction, crossing = shapely.box(0, 10, 30, 30), lane((25, 0), (25, 90))
    things = Thing(5, 20, 5), Thing(50, 20, 5), Thing(25, 20, 5)
    poses, _ = drive(
        scene_of([crossing], *things, connectors=[along_x(20)], intersections=[junction])
    )
    assert_array_equal(present(poses)[:, 1], [True, False, True])
    assert_allclose(poses[[0, 2], 1, HEADING], [0, np.pi / 2])


def test_headings_are_compared_without_wrapping_and_without_a_limit():
    west, north = lane((50, 19), (-50, 21)), lane((0, 0), (0, 90))
    poses, _ = drive(scene_of([west, north], Thing(0, 20, heading=-3.1), Thing(-30, 20.6)))
    assert_allclose(poses[:, 1, HEADING], [np.pi / 2, np.arctan2(2, -100)])


def test_a_vehicle_whose_moved_box_touches_the_ego_or_an_earlier_one_vanishes():
    things = Thing(3, 2.5), Thing(20, 2.5), Thing(23.5, -2.5), Thing(27, 0)
    poses, _ = drive(scene_of([along_x(0, width=8)], *things))
    assert_array_equal(present(poses).sum(axis=1), [1, 41, 1, 41])


def test_a_vehicle_without_a_limit_inherits_the_target_of_the_one_before():
    lanes = [along_x(10), along_x(20, limit=4), along_x(30), along_x(40, limit=0)]
    scene = scene_of(lanes, *(Thing(0, y, 4) for y in (10, 20, 30, 40)))
    for speeds, target in zip(drive(scene)[1], (10, 4, 4, 4)):
        assert acceleration(speeds) == first_acceleration(4, 897, target=target)


def test_a_vehicle_brakes_for_the_last_but_one_point_and_stands_there_with_its_speed():
    lanes = [along_x(20, 0, 30, spacing=2), along_x(20, 30, 90), along_x(40, 0, 60, spacing=2)]
    poses, speeds = drive(scene_of(lanes, Thing(20, 20, 12), Thing(20, 40, 5)))
    assert_allclose(poses[0, 10:], [[28, 20, 0]] * 31)
    assert speeds[0, -1] == pytest.approx(4)
    assert acceleration(speeds[1]) == first_acceleration(5, 58 - 20 - 2)


def test_the_ego_is_seen_a_step_late_and_centred_on_its_rear_axle():
    _, (speeds,) = drive(scene_of([along_x(0)], Thing(-30, 0, 6), ego_speed=5))
    assert acceleration(speeds) == first_acceleration(6, 30 - 2 - 5.176 / 2, leader_speed=5)


def test_from_step_2_the_gap_starts_at_the_tip_of_a_projection():
    poses, (speeds,) = drive(scene_of([along_x(0)], Thing(-40, 0, 6)))
    gap_m = -5.176 / 2 - (poses[0, 1, X] + 2 + 1.5 * speeds[1])
    assert acceleration(speeds, 2) == first_acceleration(speeds[1], gap_m)


def test_a_vehicle_sees_those_before_it_after_they_have_moved():
    leader, follower = Thing(30, 20, 8), Thing(0, 20, 6)
    _, (_, late) = drive(scene_of([along_x(20)], leader, follower))
    _, (early, _) = drive(scene_of([along_x(20)], follower, leader))
    assert acceleration(early) == first_acceleration(6, 26, leader_speed=8)
    moved_speed = 8 + first_acceleration(8, 867) / 10
    assert acceleration(late) == first_acceleration(6, 26.8, leader_speed=moved_speed)


def test_a_leader_hides_the_end_of_the_lane():
    lanes = [along_x(20, 0, 12), along_x(20, 12, 900)]
    _, (speeds, _) = drive(scene_of(lanes, Thing(3, 20, 1), Thing(12.5, 20, 9)))
    assert acceleration(speeds) == first_acceleration(1, 5.5, leader_speed=9)


@pytest.mark.parametrize("south", [1, -1])
def test_of_two_leaders_that_touch_the_vehicle_the_more_southerly_leads(south):
    """Both project across its box. One of them comes from behind at a slant, and so pulls it on."""
    slant = np.array([np.cos(0.8), south * np.sin(0.8)])
    start = np.array([1, 20]) - 12 * slant
    lanes = [
        lane(start - 5 * slant, start + 200 * slant),
        lane((1, 20 + south * 30), (1, 20 - south * 200)),
    ]
    things = (
        Thing(*start, 8, south * 0.8),
        Thing(1, 20 + south * 12, 8, -south * np.pi / 2),
        Thing(-1.5, 20, 0.4),
    )
    _, speeds = drive(scene_of([*lanes, along_x(20)], *things))
    leader_speed = speeds[0, 1] * np.cos(0.8) if south == 1 else 0.0
    assert acceleration(speeds[2]) == first_acceleration(0.4, 0, leader_speed)


def test_a_vehicle_beyond_100_m_is_removed_for_good():
    poses, _ = drive(scene_of([along_x(20)], Thing(96.9, 20, 8), ego_speed=0))
    assert_array_equal(present(poses)[0], np.arange(41) <= 2)
    poses, _ = drive(scene_of([along_x(20)], Thing(99, 20), ego_speed=20))
    assert present(poses).sum() == 1


def test_only_driven_vehicles_and_the_ego_are_obstacles_and_parked_ones_give_way():
    driven, parked, walker = Thing(0, 20, 8), Thing(15, 21.5), Thing(25, 20, is_vehicle=False)
    lanes = [along_x(20, width=2)]
    poses, speeds = drive(scene_of(lanes, driven, parked, walker))
    assert_array_equal(speeds, drive(scene_of(lanes, driven))[1])
    assert_array_equal(present(poses)[1], np.abs(poses[0, :, X] - 15) > 4)
    assert not present(poses)[1].all()


def test_who_is_parked():
    things = (
        Thing(0, 40),  # Standing off the road.
        Thing(3, 40),  # The same, but touching the one before.
        Thing(6, 40),  # Touching only that one.
        Thing(20, 40, 0.1),  # Moving off the road.
        Thing(30, 23.5, 9),  # Far from its baseline, however fast.
        Thing(60, 60),  # In an intersection, but in no connector.
    )
    scene = scene_of([along_x(20, width=9)], *things, intersections=[shapely.box(55, 55, 65, 65)])
    poses, _ = drive(scene)
    assert_array_equal(present(poses).sum(axis=1), [41, 1, 41, 1, 41, 1])
    assert_array_equal(poses[4, -1], [30, 23.5, 0])


def test_what_touches_the_ego_at_the_start_is_not_deleted():
    scene = scene_of([], Thing(5, 0, is_vehicle=False), ego_speed=5)
    for traffic, score in (("log-replay", 1), ("reactive", 0)):
        result = score_proposals(scene, [plan(5)], traffic=traffic, human_filter=False)
        assert result.no_at_fault_collisions == score


@pytest.mark.parametrize(("speed", "score"), [(0.0, 0), (0.06, 1)])
def test_a_vehicle_that_stood_at_first_counts_as_stopped_after_it_drives_off(speed, score):
    """It drives into the side of the ego, at a point that traffic takes to be in front of it."""
    crossing = lane((4.9, -3.3 - 5), (4.9, 200))
    scene = scene_of([crossing], Thing(4.9, -3.3, speed, np.pi / 2), ego_speed=0.3)
    scene = replace(scene, vehicle=replace(scene.vehicle, rear_axle_to_centre_m=4.0))
    result = score_proposals(scene, [plan(0.3)], traffic="reactive", human_filter=False)
    assert result.no_at_fault_collisions == score


def test_pdm_closed_is_scored_in_each_proposals_own_traffic():
    """A car pulls out into PDM-Closed's way, unless a faster ego gets there first."""
    scene = scene_of([lane((30, -20), (30, 200))], Thing(30, -9, 0, np.pi / 2), ego_speed=8)
    proposals = [plan(8, acceleration=-2), plan(8)]
    proposals[1][:, X] = 7, 15, 24, 32, 37, 38, 38, 38
    result = score_proposals(scene, proposals, traffic="reactive", human_filter=False)
    assert_array_equal(result.reference_sub_scores["no_at_fault_collisions"], [0, 1])
    assert_allclose(result.reference_progress_m, [0, 32], atol=1e-3)
    assert result.ego_progress[0] == 1
    assert score_proposals(scene, proposals).ego_progress[0] < 0.7


def test_labels_and_explanations_show_the_vehicle_where_it_drove():
    scene = scene_of([lane((30, -20), (30, 200))], Thing(30, -6.5, 0, np.pi / 2), ego_speed=8)
    result = score_proposals(scene, [plan(8)], traffic="reactive", human_filter=False)
    failure = explain(scene, result)[0]
    met = tracks_seen(scene, result, 0).poses[failure.track, failure.step]
    assert met[Y] > -3.2
    corners = result.labels.key_agent_corners[0, failure.step - 1, 0]
    assert_allclose(corners.mean(axis=0), met[:HEADING], atol=1e-5)


@pytest.mark.parametrize(
    ("spacing", "x", "message"), [(50, 10, "only two points"), (10, 48, "beyond the last but one")]
)
def test_scenes_that_the_official_traffic_fails_are_refused(spacing, x, message):
    scene = scene_of([along_x(20, 0, 50, spacing=spacing)], Thing(x, 20))
    assert score_proposals(scene, [plan(0)]).score == 1
    with pytest.raises(InputError, match=message):
        score_proposals(scene, [plan(0)], traffic="reactive")


def test_a_scene_without_objects():
    assert score_proposals(
        scene_of([], ego_speed=5), [plan(5)], traffic="reactive"
    ).score == pytest.approx(1)


@pytest.mark.parametrize(
    ("rules", "options", "message"),
    [
        (EPDMS, {"traffic": "reactive"}, r"load_metric_cache\(path, maps="),
        (EPDMS, {"traffic": "idm"}, "'log-replay' or 'reactive'"),
        (EPDMS, {"human_filter": "no"}, "True or False"),
        (PDMS, {"traffic": "reactive"}, "pdms has none"),
        (PDMS, {"human_filter": True}, "pdms has none"),
    ],
)
def test_options_that_do_not_suit_are_refused(rules, options, message):
    with pytest.raises(InputError, match=message):
        score_proposals(make_scene(rules), [plan(10)], **options)
