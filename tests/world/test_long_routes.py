"""Routes that are long or hold several scenarios, and the ego's reverse gear."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from ipad_sim.core.vehicle import Control, ReverseControl
from ipad_sim.episode.episode import Episode
from ipad_sim.episode.records import Infraction, Status
from ipad_sim.maps import ScenarioSpec, load_town
from ipad_sim.scenarios.catalogue import build
from ipad_sim.world.state import Light
from tests.world import driving as d

LONG = (250, -1.75), (800, -1.75)
T_JUNCTION, SIDES = ((600, -1.75), (720, -1.75)), ((610, "left"), (611, "right"))


def start(ends, *scenarios):
    route = d.make_route(ends, scenarios)
    return Episode(load_town(route.town), route, build, background_traffic=False)


def spec(kind, x, **parameters):
    return ScenarioSpec(kind, f"{kind}_{x}", np.array([x, -1.75, 0.0]), 0.0, parameters)


def test_a_long_route_may_take_longer_than_a_short_one():
    episode = start(LONG)
    d.drive(episode, speed_mps=2.4)
    assert episode.record().completed
    assert episode.time_s > 210


def test_a_long_route_times_out_by_the_distance_driven_so_far():
    episode = start(LONG)
    episode.criteria.check_blocked = False
    d.drive(episode, until_m=20)
    while not episode.done:
        episode.step(d.BRAKE)
    assert episode.record().status is Status.TIMED_OUT
    assert d.infractions(episode) == [Infraction.ROUTE_TIMEOUT]
    assert episode.time_s == pytest.approx(300 + 1.2 * episode.progress_m, abs=1.5)


@pytest.mark.parametrize(
    "bad",
    [
        spec("Meteor", 260),
        spec("Accident", 260, distance=-1.0),
        replace(spec("ControlLoss", 260), trigger_pose=np.array([260, 30, 0.0])),
    ],
)
def test_the_other_scenarios_run_when_one_fails_and_the_route_is_invalid(bad):
    episode = start(d.STREET, bad, spec("ControlLoss", 270))
    d.drive(episode)
    record = episode.record()
    assert [(each.set_up, each.fired) for each in record.scenarios] == [
        (False, False),
        (True, True),
    ]
    assert record.completed
    assert bad.name in record.invalid_reason
    assert record.problem


def test_the_ego_reverses_and_a_copy_does_too():
    episode = start(d.STREET)
    d.drive(episode, 3)
    for control in [d.BRAKE] * 40:
        episode.step(control)
    stopped_at = episode.ego_centre[0]
    for _ in range(40):
        episode.step(ReverseControl(0.0, 0.5, 0.0))
    assert episode.ego_centre[0] < stopped_at - 1
    assert copy.deepcopy(episode).ego.speed_mps == episode.ego.speed_mps < 0
    for _ in range(80):
        episode.step(Control(0.0, 0.5, 0.0))
    assert episode.ego.speed_mps > 0


def test_a_junction_without_the_needed_arm_is_skipped_and_the_route_says_so():
    # The side road of this T junction cannot be on both sides.
    pair = [spec("OppositeVehicleRunningRedLight", x, direction=side) for x, side in SIDES]
    episode = start(T_JUNCTION, *pair)
    record = episode.record()
    [skipped] = [each for each in record.scenarios if not each.set_up]
    assert (episode.done, record.valid, record.hazard_missed) == (False, True, True)
    assert "without 1 of its 2 scenarios" in record.warnings[0]
    assert skipped.failure in record.warnings[0]

    alone = start(T_JUNCTION, *(each for each in pair if each.name == skipped.name))
    assert (alone.done, alone.invalid_reason) == (True, skipped.failure)


def test_a_distant_scenario_is_checked_at_once_and_appears_when_the_ego_nears():
    episode = start(LONG, spec("ParkedObstacle", 780, distance=10.0), spec("Meteor", 790))
    assert [each.set_up for each in episode.record().scenarios] == [True, False]
    assert len(episode.state.actors.ids) == 0
    d.drive(episode, until_m=60)
    assert len(episode.state.actors.ids) == 2  # The car and the warning sign.


def test_a_scenario_that_holds_the_ego_up_times_out_and_clears_the_road():
    episode = start(LONG, spec("ParkedObstacle", 260, distance=40.0))
    d.drive(episode, until_m=12)
    while len(episode.state.actors.ids) and not episode.done:
        episode.step(d.BRAKE)
    assert d.infractions(episode) == [Infraction.SCENARIO_TIMEOUT]
    assert (episode.done, episode.time_s) == (False, pytest.approx(242, abs=2))


def test_priority_at_a_junction_turns_a_red_light_green_until_the_ego_is_through():
    episode = start(d.LIGHTS, spec("PriorityAtJunction", 350))
    [light] = episode.route_signals.lights
    d.fix_light(episode, light, Light.RED)
    d.drive(episode)
    assert (episode.record().success, episode.record().scenarios[0].fired) == (True, True)
    assert episode.state.lights[light] == Light.RED
