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


def around_ego(episode):
    """(A, 3), the actors' poses in the frame of the ego's centre."""
    return to_local(episode.state.actors.poses, episode.ego_centre)


def test_each_lane_starts_with_two_cars_ahead_and_two_behind():
    episode = d.make_episode(d.AVENUE, traffic=True)
    places = {(round(x), round(y * 2) / 2) for x, y, _ in around_ego(episode)}
    assert places == {(x, y) for x in (-30, -15, 15, 30) for y in (0, 3.5)}


def test_cars_wait_for_a_standing_ego_and_oncoming_ones_keep_passing():
    episode = d.make_episode(d.LIGHTS, traffic=True)
    states = d.drive(episode, 40, speed_mps=0)
    x, y, _ = around_ego(episode).T
    own_lane = np.abs(y) < 1
    assert own_lane.sum() == 4
    assert -35 < x[own_lane].min() < x[own_lane].max() < 55
    assert np.abs(x[own_lane]).min() > 14
    assert episode.state.actors.speeds_mps[own_lane].max() < 0.3
    assert len({i for state in states for i in state.actors.ids.tolist()}) >= 4 + 6


@pytest.mark.parametrize("ends", [d.AVENUE, d.ALL_STOP, d.UNCONTROLLED])
def test_junction_traffic_flows_without_touching_or_appearing_near_the_ego(ends):
    episode = d.make_episode(ends, traffic=True, seed=3)
    episode.criteria.check_blocked = False
    entry_m = episode.plan.distances_m[episode.town.lanes.junction_ids[episode.plan.lanes] >= 0][0]
    centre = d.on_route(episode, entry_m + 15)[:2]
    states = d.drive(episode, 120, speed_mps=5, stop_m=entry_m - 28)
    assert d.infractions(episode) == []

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
    episode = d.make_episode(d.LIGHTS)
    (light,), (line_m,) = episode.route_signals.lights, episode.route_signals.light_distances_m
    d.fix_light(episode, light, Light.RED)
    way = d.path(episode, (10, 0), (140, 0))
    careful = episode.simulation.spawn_on_path(d.CAR, way, target_speed_mps=10, heed=Heed.SIGNALS)
    reckless = episode.simulation.spawn_on_path(d.CAR, way, target_speed_mps=10, start_m=20)
    d.drive(episode, 15, speed_mps=0)
    assert careful.speed_mps == 0
    assert 0 < line_m - (10 + careful.along_m + 4.5 / 2) < 2
    assert episode.actor_room_m[0] < 0.2
    assert reckless.remaining_m < 1
    d.fix_light(episode, light, Light.GREEN)
    d.drive(episode, 4, speed_mps=0)
    assert 10 + careful.along_m > line_m + 10


def test_cars_stop_at_a_stop_sign_and_then_go():
    episode = d.make_episode(d.ALL_STOP)
    way = d.path(episode, (10, 0), (140, 0))
    car = episode.simulation.spawn_on_path(
        d.CAR, way, target_speed_mps=8, speed_mps=8, heed=Heed.SIGNALS
    )
    states = d.drive(episode, 16, speed_mps=0)
    (zone_m,) = episode.route_signals.stop_distances_m
    standing = [s.actors.poses[0, 0] - d.ALL_STOP[0][0] for s in states if not s.actors.speeds_mps]
    assert len(standing) >= 20
    np.testing.assert_allclose(standing, zone_m, atol=1.5)
    assert 10 + car.along_m > zone_m + 10


def test_lights_of_a_junction_take_turns():
    episode = d.make_episode(d.AVENUE)
    (light,) = episode.route_signals.lights
    lights = episode.town.lights
    group = lights.groups == lights.groups[light]
    period_s = 15 * lights.phase_counts[lights.groups[light]]
    shown = []
    for second in range(period_s):
        episode.simulation.signals.advance(second)
        assert (
            len(set(lights.phases[group & (episode.simulation.signals.lights != Light.RED)])) <= 1
        )
        shown.append(episode.simulation.signals.lights[light])
    assert np.bincount(shown).tolist() == [10, 3, period_s - 13]


def test_halted_leaders_stay_until_resumed_under_the_speed_cap():
    episode = d.make_episode(d.STREET, traffic=True)
    d.drive(episode, 3)
    leader = episode.traffic.leader()
    assert leader.speed_mps == pytest.approx(CRUISE_MPS, abs=1)
    with episode.traffic.halted(ahead=True):
        d.drive(episode, 6, speed_mps=0)
    assert leader.speed_mps == 0
    episode.traffic.max_speed_mps = 2.0
    d.drive(episode, 4, speed_mps=2)
    assert leader.speed_mps == 2.0 == episode.state.actors.speeds_mps.max()


def test_a_closed_lane_stays_empty_until_opened():
    episode = d.make_episode(d.AVENUE, traffic=True)
    with episode.traffic.lane_closed(episode.town.locate(*d.AVENUE[0]).beside(LEFT)):
        for _ in range(10):
            d.drive(episode, 1, speed_mps=0)
            assert not np.isclose(around_ego(episode)[:, 1], 3.5, atol=1).any()
    d.drive(episode, 3, speed_mps=0)
    assert np.isclose(around_ego(episode)[:, 1], 3.5, atol=1).sum() >= 3


def test_scenarios_can_clear_the_way_ahead_and_the_oncoming_lane():
    episode = d.make_episode(d.STREET, traffic=True)
    episode.traffic.oncoming = False
    episode.traffic.leave_space(70)
    d.drive(episode, 2, speed_mps=0)
    x, y, _ = around_ego(episode).T
    assert np.abs(y).max() < 1
    assert x[x > 0].min() == pytest.approx(70, abs=1)


@pytest.mark.parametrize("option", ["clear_junction", "stop_entries"])
def test_a_prepared_junction_has_no_traffic_across_it(option):
    episode = d.make_episode(d.UNCONTROLLED, traffic=True, seed=3)
    episode.traffic.oncoming = False
    episode.traffic.prepare_junction(clear_ego_entry=True, **{option: True})
    states = d.drive(episode, 40, stop_m=55)
    poses = np.concatenate([state.actors.poses for state in states])
    assert (np.abs(poses[:, 1] - 400) > 25).any()
    assert np.hypot(*(poses[:, :2] - (220, 400)).T).min() > 7


def test_a_parked_actor_joins_a_path_smoothly_and_drives_on():
    episode = d.make_episode(d.PARKING, traffic=True)
    episode.traffic.clear_around(*d.PARKING[0], 100)
    car = d.place(episode, d.CAR, 12, -2.8)
    car.follow(d.path(episode, (12, 0), (100, 0)))
    car.target_speed_mps = 8.0
    states = d.drive(episode, 5, speed_mps=0)
    track = np.array([state.actors.poses[state.actors.ids == car.id][0] for state in states])
    assert np.hypot(*np.diff(track[:, :2], axis=0).T).max() < 0.5
    assert to_local(car.pose, episode.ego_centre)[1:] == pytest.approx([0, 0], abs=0.05)
    assert car.along_m > 15


def test_a_car_that_a_scripted_vehicle_runs_into_is_removed():
    episode = d.make_episode(d.LIGHTS, traffic=True)
    leader = episode.traffic.leader()
    episode.simulation.spawn_on_path(d.CAR, d.path(episode, (7, 0), (22, 0)), target_speed_mps=4)
    with episode.traffic.halted(ahead=True):
        d.drive(episode, 1, speed_mps=0)
        assert leader.alive
        d.drive(episode, 2, speed_mps=0)
    assert not leader.alive


def test_a_queue_that_only_inches_on_does_not_hold_the_ego_for_good():
    episode = d.make_episode(d.LIGHTS, traffic=True)
    light, line_m = episode.route_signals.lights[0], episode.route_signals.light_distances_m[0]
    with episode.simulation.signals.held({int(light): Light.RED}):
        d.drive(episode, 40, speed_mps=5, stop_m=line_m - 22)
        x, y, _ = around_ego(episode).T
        gaps_m = np.where((np.abs(y) < 1) & (x > 0), x, np.inf)
        assert gaps_m.min() < 14
        leader, present = episode.state.actors.ids[gaps_m.argmin()], []
        for _ in range(55):
            episode.simulation.fleet.table.rows["standing_s"] = 0  # As each inch does.
            for _ in range(20):
                if not episode.done:
                    episode.step(d.BRAKE)
            present.append(leader in episode.state.actors.ids)
    assert all(present[:12])
    assert not present[-1]
