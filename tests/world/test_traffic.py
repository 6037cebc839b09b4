from itertools import combinations, pairwise

import numpy as np
import pytest
import shapely

from ipad_sim.core.geometry import box_corners, to_local
from ipad_sim.episode.traffic import CRUISE_MPS
from ipad_sim.maps.tables import LEFT
from ipad_sim.world.actors import Heed
from ipad_sim.world.state import Light
from tests.world import driving as d


def around_ego(world):
    """(A, 3), the actors' poses in the frame of the ego's centre."""
    return to_local(world.state.actors.poses, world.ego_centre)


def test_each_lane_starts_with_two_cars_ahead_and_two_behind():
    world = d.make_world(d.AVENUE, traffic=True)
    places = {(round(x), round(y * 2) / 2) for x, y, _ in around_ego(world)}
    assert places == {(x, y) for x in (-30, -15, 15, 30) for y in (0, 3.5)}


def test_cars_wait_for_a_standing_ego_and_oncoming_ones_keep_passing():
    world = d.make_world(d.LIGHTS, traffic=True)
    states = d.drive(world, 40, speed_mps=0)
    x, y, _ = around_ego(world).T
    own_lane = np.abs(y) < 1
    assert own_lane.sum() == 4
    assert -35 < x[own_lane].min() < x[own_lane].max() < 55
    assert np.abs(x[own_lane]).min() > 14
    assert world.state.actors.speeds_mps[own_lane].max() < 0.3
    assert len({i for state in states for i in state.actors.ids.tolist()}) >= 4 + 6


@pytest.mark.parametrize("ends", [d.AVENUE, d.ALL_STOP, d.UNCONTROLLED])
def test_junction_traffic_flows_without_touching_or_appearing_near_the_ego(ends):
    world = d.make_world(ends, traffic=True, seed=3)
    world.criteria.check_blocked = False
    entry_m = world.plan.distances_m[world.town.lanes.junction_ids[world.plan.lanes] >= 0][0]
    centre = d.on_route(world, entry_m + 15)[:2]
    states = d.drive(world, 120, speed_mps=5, stop_m=entry_m - 28)
    assert d.infractions(world) == []

    for before, state in pairwise(states):
        new = state.actors.poses[~np.isin(state.actors.ids, before.actors.ids)]
        for x, y, _ in to_local(new, state.ego.pose) if len(new) else ():
            assert np.hypot(x - 1.4, y) > (29 if x > 2 else 14)
    crossed_late = set()
    for state in states[::10]:
        actors = state.actors
        boxes = shapely.polygons(box_corners(actors.poses, actors.sizes_m))
        assert not any(a.intersects(b) for a, b in combinations(boxes, 2))
        if state.time_s > 60:
            crossed_late |= set(actors.ids[np.hypot(*(actors.poses[:, :2] - centre).T) < 12])
    assert len(crossed_late) >= 8


def test_cars_stop_at_red_and_leave_on_green():
    world = d.make_world(d.LIGHTS)
    (light,), (line_m,) = world.route_signals.lights, world.route_signals.light_distances_m
    world.signals.freeze({light: Light.RED})
    way = d.path(world, (10, 0), (140, 0))
    careful = world.fleet.spawn(d.CAR, way, target_speed_mps=10, heed=Heed.SIGNALS)
    reckless = world.fleet.spawn(d.CAR, way, target_speed_mps=10, start_m=20)
    d.drive(world, 15, speed_mps=0)
    assert careful.speed_mps == 0
    assert 0 < line_m - (10 + careful.along_m + 4.5 / 2) < 2
    assert world.actor_room_m[0] < 0.2
    assert reckless.remaining_m < 1
    world.signals.freeze({light: Light.GREEN})
    d.drive(world, 4, speed_mps=0)
    assert 10 + careful.along_m > line_m + 10


def test_cars_stop_at_a_stop_sign_and_then_go():
    world = d.make_world(d.ALL_STOP)
    way = d.path(world, (10, 0), (140, 0))
    car = world.fleet.spawn(d.CAR, way, target_speed_mps=8, speed_mps=8, heed=Heed.SIGNALS)
    states = d.drive(world, 16, speed_mps=0)
    (zone_m,) = world.route_signals.stop_distances_m
    standing = [s.actors.poses[0, 0] - d.ALL_STOP[0][0] for s in states if not s.actors.speeds_mps]
    assert len(standing) >= 20
    np.testing.assert_allclose(standing, zone_m, atol=1.5)
    assert 10 + car.along_m > zone_m + 10


def test_lights_of_a_junction_take_turns():
    world = d.make_world(d.AVENUE)
    (light,) = world.route_signals.lights
    lights = world.town.lights
    group = lights.groups == lights.groups[light]
    period_s = 15 * lights.phase_counts[lights.groups[light]]
    shown = []
    for second in range(period_s):
        world.signals.advance(second)
        assert len(set(lights.phases[group & (world.signals.lights != Light.RED)])) <= 1
        shown.append(world.signals.lights[light])
    assert np.bincount(shown).tolist() == [10, 3, period_s - 13]


def test_halted_leaders_stay_until_resumed_under_the_speed_cap():
    world = d.make_world(d.STREET, traffic=True)
    d.drive(world, 3)
    leader = world.traffic.leader()
    assert leader.speed_mps == pytest.approx(CRUISE_MPS, abs=1)
    world.traffic.halt(ahead=True)
    d.drive(world, 6, speed_mps=0)
    assert leader.speed_mps == 0
    world.traffic.max_speed_mps = 2.0
    world.traffic.resume()
    d.drive(world, 4, speed_mps=2)
    assert leader.speed_mps == 2.0 == world.state.actors.speeds_mps.max()


def test_a_closed_lane_stays_empty_until_opened():
    world = d.make_world(d.AVENUE, traffic=True)
    world.traffic.close_lane(world.town.locate(*d.AVENUE[0]).beside(LEFT))
    for _ in range(10):
        d.drive(world, 1, speed_mps=0)
        assert not np.isclose(around_ego(world)[:, 1], 3.5, atol=1).any()
    world.traffic.open_lanes()
    d.drive(world, 3, speed_mps=0)
    assert np.isclose(around_ego(world)[:, 1], 3.5, atol=1).sum() >= 3


def test_scenarios_can_clear_the_way_ahead_and_the_oncoming_lane():
    world = d.make_world(d.STREET, traffic=True)
    world.traffic.oncoming = False
    world.traffic.leave_space(70)
    d.drive(world, 2, speed_mps=0)
    x, y, _ = around_ego(world).T
    assert np.abs(y).max() < 1
    assert x[x > 0].min() == pytest.approx(70, abs=1)


@pytest.mark.parametrize("option", ["clear_junction", "stop_entries"])
def test_a_prepared_junction_has_no_traffic_across_it(option):
    world = d.make_world(d.UNCONTROLLED, traffic=True, seed=3)
    world.traffic.oncoming = False
    world.traffic.prepare_junction(clear_ego_entry=True, **{option: True})
    states = d.drive(world, 40, stop_m=55)
    poses = np.concatenate([state.actors.poses for state in states])
    assert (np.abs(poses[:, 1] - 400) > 25).any()
    assert np.hypot(*(poses[:, :2] - (220, 400)).T).min() > 7


def test_a_parked_actor_joins_a_path_smoothly_and_drives_on():
    world = d.make_world(d.PARKING, traffic=True)
    world.traffic.clear_around(*d.PARKING[0], 100)
    car = d.place(world, d.CAR, 12, -2.8)
    car.follow(d.path(world, (12, 0), (100, 0)))
    car.target_speed_mps = 8.0
    states = d.drive(world, 5, speed_mps=0)
    track = np.array([state.actors.poses[state.actors.ids == car.id][0] for state in states])
    assert np.hypot(*np.diff(track[:, :2], axis=0).T).max() < 0.5
    assert to_local(car.pose, world.ego_centre)[1:] == pytest.approx([0, 0], abs=0.05)
    assert car.along_m > 15


def test_a_car_that_a_scripted_vehicle_runs_into_is_removed():
    world = d.make_world(d.LIGHTS, traffic=True)
    world.traffic.halt(ahead=True)
    leader = world.traffic.leader()
    world.fleet.spawn(d.CAR, d.path(world, (7, 0), (22, 0)), target_speed_mps=4)
    d.drive(world, 1, speed_mps=0)
    assert leader.alive
    d.drive(world, 2, speed_mps=0)
    assert not leader.alive
