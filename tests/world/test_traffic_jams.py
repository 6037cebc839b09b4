"""Background cars must neither hold the ego up for ever nor be moved onto it."""

import numpy as np

from tests.world import driving as d


def test_a_car_that_is_moved_on_does_not_land_on_the_ego():
    episode = d.make_episode(d.LIGHTS, traffic=True)
    cars = episode.traffic.cars
    behind = cars.slots[cars.field("x", cars.slots) < episode.ego_centre[0]]
    cars.shift(behind, episode.ego_centre[0] - cars.field("x", behind).max())
    assert np.abs(cars.field("x", cars.slots) - episode.ego_centre[0]).min() > 10


def test_a_car_that_never_moves_on_is_removed_before_the_ego_counts_as_blocked():
    episode = d.make_episode(d.STREET, traffic=True)
    d.drive(episode, 0.5)
    leader = episode.traffic.leader()
    leader.acceleration_mps2 = leader.speed_mps = 0.0
    episode.move_ego(leader.pose - (9, 0, 0), 0.0)
    while leader.alive and not episode.done:
        episode.step(d.BRAKE)
    assert not episode.done
    assert episode.time_s > 50
