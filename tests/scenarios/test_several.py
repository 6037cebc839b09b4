"""Several scenarios on one route, and copies of an episode in the middle of one."""

import copy
import pickle
from dataclasses import astuple

import gymnasium
import numpy as np
import pytest

from ipad_sim import InputError
from ipad_sim.drivers import baseline
from ipad_sim.drivers.loop import drive
from ipad_sim.episode.episode import Episode
from ipad_sim.episode.stage import Stage, wait
from ipad_sim.maps import ScenarioSpec, load_town, read_routes
from ipad_sim.maps.tables import LEFT
from ipad_sim.scenarios import start_episode
from ipad_sim.scenarios.lights import hold
from ipad_sim.world.state import Light
from tests.world import driving as d
from tests.world.test_environment import SMALL

ROUTES = {route.scenarios[0].type: route for route in read_routes("all")}
COPIERS = [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))]


def spec(kind, x, y, **parameters):
    return ScenarioSpec(kind, f"{kind}_{x}", np.array([x, y, 0.0]), 0.0, parameters)


def settings(episode):
    traffic, criteria = episode.traffic, episode.criteria
    return traffic.oncoming, traffic.extra_space_m, traffic.max_speed_mps, criteria.check_blocked


def test_the_expert_drives_through_overlapping_scenarios_and_all_is_restored():
    y = d.STREET[0][1]
    specs = [
        spec("ControlLoss", 255, y),
        spec("DynamicObjectCrossing", 260, y, distance=30),
        spec("ParkedObstacleTwoWays", 262, y, distance=60),
        spec("HardBreakRoute", 300, y),
        spec("HardBreakRoute", 395, y),
    ]
    episode = d.make_episode(((250, y), (420, y)), traffic=True, scenarios=specs)
    usual, most_at_once = settings(episode), 0
    for _ in drive(episode, baseline("expert")):
        running = [run for run in episode.scenarios if run.behaviour is not None]
        most_at_once = max(most_at_once, len(running))
        if not running:
            assert settings(episode) == usual
            assert episode.criteria.check_wrong_way
    assert most_at_once >= 3
    assert [run.spec for run in episode.scenarios] == specs
    assert all(run.set_up and run.triggered and not run.failure for run in episode.scenarios)
    assert all(run.fired for run in episode.scenarios[:3])
    assert episode.record().success


@pytest.mark.parametrize("seconds", [(1, 4), (4, 1)])
def test_a_scenario_that_ends_leaves_the_changes_of_another_in_place(seconds):
    def play(stage):
        index = int(stage.number("distance", 0))
        yield from stage.until_triggered()
        stage.change(stage.traffic, oncoming=False, extra_space_m=10.0 + index)
        stage.keep(stage.traffic.halted(ahead=True))
        stage.keep(stage.traffic.lane_closed(stage.start.beside(LEFT)))
        lights = hold(stage, {index: Light.OFF, 2: (Light.OFF, Light.YELLOW)[index]})
        yield from stage.with_patience(lights, wait(seconds[index]))

    route = d.make_route(d.AVENUE, [spec("Own", *d.AVENUE[0], distance=i) for i in (0, 1)])
    episode = Episode(load_town(route.town), route, lambda it, own: Stage(it, own, play))
    usual, lasting, leader = settings(episode), int(np.argmax(seconds)), episode.traffic.leader()

    d.drive(episode, 3.5, speed_mps=0)
    assert [run.behaviour is not None for run in episode.scenarios] == [s == 4 for s in seconds]
    assert settings(episode) == (False, 10 + lasting, usual[2], False)
    assert (episode.state.lights[:2] == Light.OFF).tolist() == [s == 4 for s in seconds]
    assert episode.state.lights[2] == (Light.OFF, Light.YELLOW)[lasting]
    assert leader.speed_mps == 0
    assert not np.isclose(episode.state.actors.poses[:, 1], d.AVENUE[0][1] + 3.5, atol=1).any()

    d.drive(episode, 2, speed_mps=0)
    assert settings(episode) == usual
    assert Light.OFF not in episode.state.lights
    assert leader.speed_mps > 0
    assert np.isclose(episode.state.actors.poses[:, 1], d.AVENUE[0][1] + 3.5, atol=1).any()


def test_each_scenario_says_for_itself_whether_it_was_set_up():
    y = d.STREET[0][1]
    specs = [
        spec("ParkedObstacleTwoWays", 260, y, frequency=(9.0, 1.0)),
        spec("ControlLoss", 270, y),
    ]
    episode = d.make_episode(d.STREET, scenarios=specs)
    assert [run.set_up for run in episode.scenarios] == [False, True]
    assert "frequency" in episode.scenarios[0].failure
    assert len(episode.state.actors.ids) == 0


@pytest.mark.parametrize("duplicate", COPIERS)
@pytest.mark.parametrize("kind", ["SignalizedJunctionLeftTurn", "ControlLoss"])
def test_a_copy_made_in_the_middle_of_a_scenario_goes_on_as_the_original(kind, duplicate):
    episode = start_episode(load_town(ROUTES[kind].town), ROUTES[kind], seed=4)
    steps = drive(episode, baseline("expert"))
    next(step for step in steps if episode.scenarios[0].fired)
    twin = duplicate(episode)
    assert twin.scenarios[0].behaviour is not None
    for step in steps:
        np.testing.assert_equal(astuple(twin.step(step.control)), astuple(episode.state))
    assert twin.done
    assert twin.score == episode.score > 0


@pytest.mark.parametrize("duplicate", COPIERS)
@pytest.mark.parametrize("cameras", [(), (SMALL,)])
def test_a_copy_of_the_environment_goes_on_as_the_original(cameras, duplicate):
    environment = gymnasium.make("IpadDrive-v0", routes="all", cameras=cameras)
    duplicate(environment).reset()
    environment.reset(seed=1, options={"route": ROUTES["DynamicObjectCrossing"].id})
    episode = environment.unwrapped.episode
    while not episode.scenarios[0].fired:
        environment.step(np.array(d.pursue(episode), np.float32))
    twin, other = duplicate(environment), duplicate(environment)
    other.step([1.0, 1.0, 0.0])
    for _ in range(30):
        action = np.array(d.pursue(episode), np.float32)
        np.testing.assert_equal(twin.step(action), environment.step(action))
    np.testing.assert_equal(twin.reset(), environment.reset())


def test_an_episode_that_was_changed_by_hand_refuses_to_be_copied():
    episode = d.make_episode(d.STREET)
    d.drive(episode, 1)
    d.place(episode, d.CAR, 60)
    with pytest.raises(InputError, match="changed other than by driving"):
        copy.deepcopy(episode)
