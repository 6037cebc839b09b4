"""Stand-offs: the expert backs out of them, and traffic does not wait in them for ever."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from ipad_sim.control.controller import ReversePlan, track
from ipad_sim.core.geometry import to_local
from ipad_sim.core.planning import Plan
from ipad_sim.core.vehicle import ReverseControl
from ipad_sim.drivers import baseline
from ipad_sim.drivers.loop import drive
from ipad_sim.maps import Route, load_town, read_routes
from ipad_sim.scenarios import bodies, start_episode
from ipad_sim.world.actors import Heed
from tests.scenarios.test_behaviours import carry, make
from tests.world import driving as d

LANE_Y, ONCOMING_Y = -1.75, 1.75


def finish(episode):
    """Drive to the end, and give the lowest speed on the way."""
    speeds_mps = [step.state.ego.speed_mps for step in drive(episode, baseline("expert"))]
    assert episode.record().success
    assert not episode.touched_ids
    return min(speeds_mps)


def street_with(*obstacles, ego=(280, LANE_Y)):
    episode = d.make_episode(d.STREET)
    episode.criteria.check_wrong_way = False
    d.drive(episode, until_m=30)
    for body, x, y in obstacles:
        episode.simulation.place(body, (x, y, 0.0), 0.0)
    episode.move_ego((*ego, 0.0), 0.0)
    return episode


def test_only_a_reverse_plan_is_driven_backwards():
    poses = np.column_stack([-np.arange(1.0, 9.0), np.zeros((8, 2))])
    backing, stopping = (track(kind(poses), 0.0, np.zeros(3), 0.0) for kind in (ReversePlan, Plan))
    assert isinstance(backing, ReverseControl)
    assert (backing.throttle > 0, backing.brake) == (True, 0)
    assert (stopping.throttle, stopping.brake > 0) == (0, True)


def test_the_expert_passes_cones_that_stand_wider_than_the_trailer():
    cones = [(bodies.CONE, x, LANE_Y + 1.7) for x in (327, 329, 331, 333)]
    assert (
        finish(street_with((bodies.ARROW_TRAILER, 320, LANE_Y), *cones, (bodies.CONE, 333, LANE_Y)))
        >= 0
    )


def test_the_expert_backs_away_from_an_obstacle_too_near_to_steer_round():
    episode = street_with((d.CAR, 290, LANE_Y), ego=(284.5, LANE_Y))
    assert finish(episode) < -1


def test_the_expert_backs_out_of_the_oncoming_lane_to_let_a_car_by():
    episode = street_with((d.CAR, 284, LANE_Y), (d.CAR, 290, LANE_Y), ego=(284, ONCOMING_Y))
    path = np.column_stack([np.arange(292.0, 230, -1), np.tile((ONCOMING_Y, 0.0), (62, 1))])
    car = episode.simulation.spawn_on_path(
        d.CAR, path, target_speed_mps=8.0, heed=Heed.DRIVEN, vanish=True
    )
    episode.step(d.BRAKE)
    assert finish(episode) < -1
    assert not car.alive


def test_the_expert_does_not_back_into_what_stands_behind_it():
    episode = street_with((d.CAR, 290, LANE_Y), (d.CAR, 278, LANE_Y), ego=(284.5, LANE_Y))
    for _ in islice(drive(episode, baseline("expert")), 200):
        assert not episode.touched_ids


def test_a_car_does_not_wait_for_ever_for_an_actor_that_stands():
    episode = d.make_episode(d.STREET, traffic=True)
    walker = episode.simulation.place(bodies.random_walker(episode.rng), (292, LANE_Y, 1.6), 0.0)
    assert episode.traffic.leader() is not None
    for _ in range(600):
        episode.step(d.BRAKE)
    assert episode.traffic.leader() is None
    assert walker.alive


@pytest.mark.parametrize("distance_m", [70.0, 90.0])
def test_the_expert_finds_a_gap_to_let_a_siren_by(distance_m):
    [route] = [r for r in read_routes("all") if r.scenarios[0].type == "YieldToEmergencyVehicle"]
    spec = replace(route.scenarios[0], parameters={"distance": distance_m})
    episode = start_episode(load_town(route.town), replace(route, scenarios=(spec,)))
    finish(episode)
    assert episode.record().scenarios[0].fired


def test_a_merging_car_goes_on_when_the_ego_stops_for_it():
    episode = make("HighwayCutIn")
    for state in carry(episode, 8.0):
        if any(
            2 < x < 14 and abs(y) < 4
            for x, y in to_local(state.actors.poses, episode.ego_centre)[:, :2]
        ):
            break
    assert not episode.record().scenarios[0].fired
    list(carry(episode, 0.0, for_s=30))
    assert episode.record().scenarios[0].fired


def test_the_expert_waits_for_an_opening_lane_to_be_wide_enough(reference):
    route = Route(
        "opening", "Town06", np.array([(264, -52.3, 0), (314, -38.7, 0), (364, -45.3, 0)])
    )
    town = load_town(route.town, reference / "carla/towns")
    finish(start_episode(town, route, background_traffic=False))
