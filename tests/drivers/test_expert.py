"""The expert on the bundled town: its hazards, and plans from states that it would not reach."""

import numpy as np
import pytest

from ipad_sim.core.geometry import to_local, to_world
from ipad_sim.drivers import baseline
from ipad_sim.drivers.loop import Observer, drive
from ipad_sim.maps import load_town, read_routes
from ipad_sim.scenarios import start_episode

ROUTES = {route.scenarios[0].type: route for route in read_routes("all")}


def make(kind, *, traffic=True):
    return start_episode(load_town("Millbrook"), ROUTES[kind], background_traffic=traffic)


def fresh_plan(episode):
    expert = baseline("expert")
    expert.attach(episode)
    return expert.plan(Observer(episode, ()).observe())


def displace(episode, left_m, turn_rad, speed_mps):
    centre = to_world(np.array([0.0, left_m, turn_rad]), episode.ego_centre)
    episode.move_ego(centre, episode.state.ego.elevation_m, speed_mps=speed_mps)


@pytest.mark.parametrize(
    "kind",
    [
        "AccidentTwoWays",
        "ConstructionObstacle",
        "DynamicObjectCrossing",
        "HardBreakRoute",
        "HighwayExit",
        "OppositeVehicleRunningRedLight",
        "ParkingExit",
        "SignalizedJunctionLeftTurn",
        "VanillaNonSignalizedTurnEncounterStopsign",
        "YieldToEmergencyVehicle",
    ],
)
def test_the_expert_passes_a_hazard_that_catches_the_route_follower(kind):
    episode = make(kind)
    list(drive(episode, baseline("expert")))
    assert episode.record().success
    assert episode.record().scenarios[0].fired

    episode = make(kind)
    for step, _ in enumerate(drive(episode, baseline("route-follower"))):
        if step % 20 == 0 and episode.record().scores.score_penalty < 1:
            break
    assert not episode.record().success


def test_the_expert_keeps_no_memory():
    episode, expert = make("ParkedObstacleTwoWays"), baseline("expert")
    for step, _ in enumerate(drive(episode, expert)):
        if step % 60 == 0:
            seasoned = expert.plan(Observer(episode, ()).observe())
            np.testing.assert_array_equal(seasoned.poses, fresh_plan(episode).poses)
    assert step > 300


@pytest.mark.parametrize(
    ("left_m", "turn_rad", "speed_mps"),
    [(1.5, 0.0, 8.0), (-1.5, -0.3, 4.0), (0.0, 0.4, 0.0), (3.0, -0.2, 12.0)],
)
def test_a_plan_leads_from_a_perturbed_state_back_to_the_lane(left_m, turn_rad, speed_mps):
    episode = make("ControlLoss", traffic=False)
    displace(episode, left_m, turn_rad, speed_mps)
    poses = fresh_plan(episode).poses
    assert poses[0, 0] == pytest.approx(0.5 * speed_mps, abs=0.6)
    assert abs(poses[0, 1]) < 0.1 + 0.2 * poses[0, 0]

    last = to_world(poses[-1], episode.state.ego.pose)
    nearest = np.linalg.norm(episode.plan.poses[:, :2] - last[:2], axis=1).argmin()
    assert to_local(last, episode.plan.poses[nearest])[1:] == pytest.approx([0, 0], abs=0.1)


def test_a_plan_stops_for_a_red_light_from_above_the_cruising_speed():
    episode = make("SignalizedJunctionLeftTurn", traffic=False)
    next(step for step in drive(episode, baseline("expert")) if episode.progress_m > 10)
    displace(episode, 0.5, 0.0, 10.0)
    poses = fresh_plan(episode).poses
    to_line_m = episode.route_signals.light_distances_m[0] - episode.progress_m
    assert poses[-1, 0] == pytest.approx(poses[-2, 0], abs=0.1)
    assert to_line_m - 5 < poses[-1, 0] < to_line_m - 2


@pytest.mark.parametrize("kind", ["ParkedObstacle", "ParkingCrossingPedestrian"])
def test_the_expert_takes_over_from_a_careless_driver(kind):
    episode = make(kind)
    next(step for step in drive(episode, baseline("route-follower")) if episode.progress_m > 32)
    displace(episode, -0.4, -0.05, 7.0)
    list(drive(episode, baseline("expert")))
    assert episode.record().success
