"""The expert on the bundled town: its hazards, and plans from states that it would not reach."""

import numpy as np
import pytest

from ipad_sim.core.geometry import to_local, to_world
from ipad_sim.drivers import baseline
from ipad_sim.drivers.loop import Observer, drive
from ipad_sim.episode.episode import World
from ipad_sim.maps import load_town, read_routes

ROUTES = {route.scenarios[0].type: route for route in read_routes("all")}


def make(kind, *, traffic=True):
    return World(load_town("Millbrook"), ROUTES[kind], background_traffic=traffic)


def fresh_plan(world):
    expert = baseline("expert")
    expert.attach(world)
    return expert.plan(Observer(world, ()).observe())


def displace(world, left_m, turn_rad, speed_mps):
    centre = to_world(np.array([0.0, left_m, turn_rad]), world.ego_centre)
    world.move_ego(centre, world.state.ego.elevation_m, speed_mps=speed_mps)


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
    world = make(kind)
    list(drive(world, baseline("expert")))
    assert world.record().success
    assert world.record().hazard.fired

    world = make(kind)
    for step, _ in enumerate(drive(world, baseline("route-follower"))):
        if step % 20 == 0 and world.record().scores.score_penalty < 1:
            break
    assert not world.record().success


def test_the_expert_keeps_no_memory():
    world, expert = make("ParkedObstacleTwoWays"), baseline("expert")
    for step, _ in enumerate(drive(world, expert)):
        if step % 60 == 0:
            seasoned = expert.plan(Observer(world, ()).observe())
            np.testing.assert_array_equal(seasoned.poses, fresh_plan(world).poses)
    assert step > 300


@pytest.mark.parametrize(
    ("left_m", "turn_rad", "speed_mps"),
    [(1.5, 0.0, 8.0), (-1.5, -0.3, 4.0), (0.0, 0.4, 0.0), (3.0, -0.2, 12.0)],
)
def test_a_plan_leads_from_a_perturbed_state_back_to_the_lane(left_m, turn_rad, speed_mps):
    world = make("ControlLoss", traffic=False)
    displace(world, left_m, turn_rad, speed_mps)
    poses = fresh_plan(world).poses
    assert poses[0, 0] == pytest.approx(0.5 * speed_mps, abs=0.6)
    assert abs(poses[0, 1]) < 0.1 + 0.2 * poses[0, 0]

    last = to_world(poses[-1], world.state.ego.pose)
    nearest = np.linalg.norm(world.plan.poses[:, :2] - last[:2], axis=1).argmin()
    assert to_local(last, world.plan.poses[nearest])[1:] == pytest.approx([0, 0], abs=0.1)


def test_a_plan_stops_for_a_red_light_from_above_the_cruising_speed():
    world = make("SignalizedJunctionLeftTurn", traffic=False)
    next(step for step in drive(world, baseline("expert")) if world.progress_m > 10)
    displace(world, 0.5, 0.0, 10.0)
    poses = fresh_plan(world).poses
    to_line_m = world.route_signals.light_distances_m[0] - world.progress_m
    assert poses[-1, 0] == pytest.approx(poses[-2, 0], abs=0.1)
    assert to_line_m - 5 < poses[-1, 0] < to_line_m - 2


@pytest.mark.parametrize("kind", ["ParkedObstacle", "ParkingCrossingPedestrian"])
def test_the_expert_takes_over_from_a_careless_driver(kind):
    world = make(kind)
    next(step for step in drive(world, baseline("route-follower")) if world.progress_m > 32)
    displace(world, -0.4, -0.05, 7.0)
    list(drive(world, baseline("expert")))
    assert world.record().success
