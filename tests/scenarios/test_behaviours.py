"""Each behaviour, with an ego that is carried along its route at a set speed."""

import math
from dataclasses import replace

import numpy as np
import pytest

from ipad_sim.core.geometry import to_local
from ipad_sim.core.vehicle import Control
from ipad_sim.episode.episode import World
from ipad_sim.episode.records import Infraction
from ipad_sim.maps import load_town, read_routes
from ipad_sim.scenarios import SCENARIO_TYPES
from ipad_sim.world.state import STEP_S, ActorKind, Light

ROUTES = {route.scenarios[0].type: route for route in read_routes("all")}


def make(kind, *, traffic=False, seed=0, **parameters):
    route = ROUTES[kind]
    spec = route.scenarios[0]
    spec = replace(spec, parameters={**spec.parameters, **parameters})
    route = replace(route, scenarios=(spec,))
    return World(load_town(route.town), route, seed=seed, background_traffic=traffic)


def carry(world, speed_mps, *, to_m=math.inf, for_s=60.0, left_m=0.0):
    """Yield states while the ego moves along its plan, and then stands at `to_m`."""
    plan, along_m = world.plan, world.progress_m
    poses = np.column_stack([plan.poses[:, :2], np.unwrap(plan.poses[:, 2])])
    for _ in range(round(for_s / STEP_S)):
        if world.done:
            return
        speed = speed_mps if along_m < to_m else 0.0
        x, y, heading = (np.interp(along_m, plan.distances_m, column) for column in poses.T)
        centre = x - left_m * math.sin(heading), y + left_m * math.cos(heading), heading
        world.move_ego(centre, 0.0, speed_mps=speed)
        along_m += speed * STEP_S
        yield world.step(Control(0.0, 0.0, 0.0))


def trigger_m(world):
    return world.plan.distances_m[world.plan.trigger_index(world.route.scenarios[0])]


def of_kind(state, kind):
    return np.flatnonzero(state.actors.kinds == kind)


def beside_route(world, poses):
    """(M, 2): distance past the trigger, and offset to the left."""
    plan = world.plan
    nearest = np.linalg.norm(poses[:, None, :2] - plan.poses[:, :2], axis=-1).argmin(axis=1)
    local = to_local(poses, plan.poses[nearest])[:, :2]
    return local + np.column_stack([plan.distances_m[nearest] - trigger_m(world), 0 * nearest])


def infractions(world):
    return {event.kind for event in world.record().events} - {Infraction.MIN_SPEED}


def test_the_bundled_routes_cover_all_44_types():
    assert len(SCENARIO_TYPES) == 44
    assert sorted(ROUTES) == list(SCENARIO_TYPES)


@pytest.mark.parametrize("kind", SCENARIO_TYPES)
def test_a_hazard_is_set_up_and_fires_only_once_the_ego_comes(kind):
    world = make(kind, traffic=kind == "HardBreakRoute")
    assert world.record().hazard.set_up
    assert not world.record().hazard.fired
    for step, _ in enumerate(carry(world, 6.0)):
        if step % 20 == 0 and world.record().hazard.fired:
            break
    assert world.record().hazard.fired


def test_a_hazard_that_the_ego_never_reaches_has_not_fired():
    world = make("DynamicObjectCrossing")
    list(carry(world, 6.0, to_m=trigger_m(world) + 5, for_s=10))
    assert len(of_kind(world.state, ActorKind.WALKER)) == 1
    assert not world.record().hazard.fired


@pytest.mark.parametrize(
    ("kind", "parameters", "reason"),
    [
        ("Accident", {"direction": "up"}, "direction is 'up', and must be one of: left, right"),
        ("AccidentTwoWays", {"directon": "left"}, "Did you mean direction?"),
        ("Accident", {"DISTANCE": 40.0}, "Did you mean distance?"),
        ("Accident", {"cars": 2.0}, "no parameter cars. Remove it."),
        ("Accident", {"distance": "far"}, '<distance value="NUMBER"/>'),
        ("Accident", {"distance": -3.0}, "distance is -3, and must be from 0 to 1000"),
        ("ConstructionObstacle", {"distance": 1e12}, "must be from 0 to 1000"),
        ("AccidentTwoWays", {"frequency": (90.0, 20.0)}, "frequency must rise"),
        ("EnterActorFlow", {"flow_speed": 0.0}, "flow_speed is 0"),
        ("EnterActorFlow", {"start_actor_flow": np.array([9e3, 0, 0])}, "from any driving lane"),
        ("DynamicObjectCrossing", {"blocker_model": "tree"}, "blocker_model is 'tree'"),
        ("DynamicObjectCrossing", {"crossing_angle": 120.0}, "must be from -90 to 90"),
    ],
)
def test_a_bad_parameter_makes_the_route_invalid(kind, parameters, reason):
    record = make(kind, **parameters).record()
    assert not record.valid
    assert not record.hazard.set_up
    assert reason in record.invalid_reason


@pytest.mark.parametrize(
    ("place", "kind", "reason"),
    [
        ("ControlLoss", "ParkingCutin", "Did you mean ParkingCutIn?"),
        ("ControlLoss", "BlockedIntersection", "must cross a junction"),
        ("VanillaNonSignalizedTurn", "VanillaSignalizedTurnEncounterRedLight", "no traffic lights"),
    ],
)
def test_a_type_that_does_not_fit_makes_the_route_invalid(place, kind, reason):
    route = ROUTES[place]
    route = replace(route, scenarios=(replace(route.scenarios[0], type=kind),))
    assert reason in World(load_town(route.town), route).record().invalid_reason


def test_a_stream_too_dense_for_the_world_makes_the_route_invalid():
    far = {
        "start_actor_flow": np.array([1500.0, -291.25, 0.0]),
        "end_actor_flow": np.array([-100.0, -291.25, 0.0]),
    }
    world = make("MergerIntoSlowTraffic", source_dist_interval=(1.0, 1.0), **far)
    list(carry(world, 6.0, for_s=3))
    assert "actors" in world.record().invalid_reason


def test_an_accident_is_three_cars_to_the_right_of_the_lanes_middle():
    world = make("Accident", distance=40.0)
    actors = world.state.actors
    places = beside_route(world, actors.poses[actors.kinds != ActorKind.WARNING_SIGN])
    assert places[:, 0] == pytest.approx([40, 50, 56], abs=0.5)
    assert places[:, 1] == pytest.approx([-1.05] * 3, abs=0.1)


def test_the_oncoming_lane_is_allowed_from_5_s_after_nearing_until_50_m_past():
    world = make("ConstructionObstacleTwoWays", distance=40.0)
    allowed_m = [
        world.progress_m - trigger_m(world)
        for _ in carry(world, 2.0, left_m=-4.0, for_s=70)
        if not world.criteria.check_wrong_way
    ]
    assert allowed_m[0] == pytest.approx(40 - 30 + 5 * 2.0, abs=1.5)
    assert allowed_m[-1] == pytest.approx(40 + 50, abs=1.5)
    assert not len(of_kind(world.state, ActorKind.CONE))


def test_an_oncoming_stream_waits_for_an_ego_in_its_lane():
    world = make("ParkedObstacleTwoWays")
    list(carry(world, 6.0, to_m=trigger_m(world) + 25, for_s=12))
    list(carry(world, 0.0, left_m=3.5, for_s=25))
    local = to_local(world.state.actors.poses, world.ego_centre)
    facing = (np.abs(local[:, 2]) > 2) & (world.state.actors.kinds == ActorKind.CAR)
    first = np.flatnonzero(facing)[local[facing, 0].argmin()]
    assert 7 < local[first, 0] < 14
    assert world.state.actors.speeds_mps[first] == 0


def test_a_blocker_leaves_10_s_after_the_ego_comes_up():
    world = make("BlockedIntersection")
    near_s = next(
        state.time_s
        for state in carry(world, 6.0)
        if len(state.actors.ids) and math.dist(state.actors.poses[0, :2], world.ego_centre[:2]) < 13
    )
    gone_s = next(state.time_s for state in carry(world, 0.0) if not len(state.actors.ids))
    assert gone_s - near_s == pytest.approx(10, abs=0.11)


def test_a_door_opens_3_s_ahead_of_the_ego_and_into_its_lane():
    world = make("VehicleOpensDoorTwoWays", distance=50.0)
    next(state for state in carry(world, 8.0) if len(of_kind(state, ActorKind.CAR_DOOR)))
    assert world.progress_m - trigger_m(world) == pytest.approx(50 - 3 * 8.0, abs=1.5)
    list(carry(world, 8.0, for_s=4))
    assert world.record().events[0].actor_kind == "car_door"


def test_the_ego_starts_parked_between_two_cars():
    world = make("ParkingExit")
    local = to_local(world.state.actors.poses, world.ego_centre)
    assert local[:2, 0] == pytest.approx([9, -9], abs=0.6)
    assert beside_route(world, world.ego_centre[None])[0, 1] < -2.5


def test_a_stream_keeps_its_speed_and_gaps():
    world = make("NonSignalizedJunctionLeftTurn", flow_speed=9.0, source_dist_interval=(18.0, 27.0))
    first_seen_s = {}
    for state in carry(world, 6.0, to_m=12, for_s=40):
        assert (state.actors.speeds_mps == 9.0).all()
        for actor in state.actors.ids:
            first_seen_s.setdefault(actor, state.time_s)
    gaps_m = 9.0 * np.diff(list(first_seen_s.values()))
    assert len(gaps_m) > 10
    assert 18 <= gaps_m.min() < gaps_m.max() - 3
    assert gaps_m.max() < 27.5


def test_a_stream_ignores_the_ego_until_it_has_hit_it():
    world = make("EnterActorFlow")
    in_stream_m = world.plan.length_m - 28
    states = carry(world, 8.0, to_m=in_stream_m, for_s=30)
    next(state for state in states if len(state.actors.ids))
    assert not world.actor_heeds_ego.any()
    list(states)
    assert any(actor.touched_ego for actor in world.fleet)
    assert world.actor_heeds_ego.all()


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("SignalizedJunctionLeftTurn", Light.RED, Light.GREEN),
        ("VanillaSignalizedTurnEncounterRedLight", Light.RED, Light.GREEN),
        ("VanillaSignalizedTurnEncounterGreenLight", Light.GREEN, Light.RED),
    ],
)
def test_the_egos_light_changes_5_s_after_the_trigger(kind, before, after):
    world = make(kind)
    list(carry(world, 20.0, to_m=trigger_m(world), for_s=0.5))
    shown = [state.lights[world.route_signals.lights[0]] for state in carry(world, 0.0, for_s=9)]
    assert set(shown[:88]) == {before}
    assert set(shown[101:]) == {after}


@pytest.mark.parametrize(("speed_mps", "lead_m"), [(2.0, 6.0), (10.0, 21.0)])
def test_a_pedestrian_sets_off_2_1_s_ahead_of_the_ego_or_at_6_m(speed_mps, lead_m):
    world = make("DynamicObjectCrossing", distance=40.0, crossing_angle=0.0)
    state = next(state for state in carry(world, speed_mps) if state.actors.speeds_mps.any())
    assert world.progress_m - trigger_m(world) == pytest.approx(40 - lead_m, abs=1.2)
    assert state.actors.speeds_mps.max() == 2.0


@pytest.mark.parametrize(
    ("kind", "speed_mps", "hit"),
    [
        ("DynamicObjectCrossing", 6.0, "walker"),
        ("ParkingCrossingPedestrian", 6.0, "walker"),
        ("VehicleTurningRoute", 3.0, "bicycle"),
        ("OppositeVehicleRunningRedLight", 6.0, "emergency_vehicle"),
        ("HazardAtSideLane", 8.0, "bicycle"),
        ("ParkingCutIn", 12.0, "car"),
        ("ConstructionObstacle", 6.0, "barrier"),
    ],
)
def test_an_ego_that_does_not_react_is_hit(kind, speed_mps, hit):
    world = make(kind)
    next(state for state in carry(world, speed_mps) if any(a.touched_ego for a in world.fleet))
    assert hit in {event.actor_kind for event in world.record().events}


@pytest.mark.parametrize("kind", ["ParkingCutIn", "StaticCutIn", "HighwayCutIn"])
def test_a_car_cuts_into_the_egos_lane_close_ahead(kind):
    world = make(kind)
    for state in carry(world, 6.0):
        places = beside_route(world, state.actors.poses)
        if (in_lane := np.abs(places[:, 1]) < 0.5).any():
            break
    assert in_lane.sum() == 1
    assert 5 < places[in_lane, 0][0] - (world.progress_m - trigger_m(world)) < 18


def test_the_leader_stops_for_10_s():
    world = make("HardBreakRoute", traffic=True)
    states = carry(world, 4.0, to_m=trigger_m(world))
    next(state for state in states if world.record().hazard.fired)
    leader, halted_s = world.traffic.leader(), world.time_s
    next(state for state in states if leader.speed_mps == 0)
    next(state for state in states if leader.speed_mps > 0)
    assert world.time_s - halted_s == pytest.approx(10.3, abs=0.3)


@pytest.mark.parametrize("gives_way", [False, True])
def test_an_emergency_vehicle_must_be_let_by(gives_way):
    world = make("YieldToEmergencyVehicle")
    list(carry(world, 6.0, to_m=trigger_m(world), for_s=3))
    list(carry(world, 6.0, left_m=3.5 * gives_way, for_s=11))
    assert (Infraction.YIELD_TO_EMERGENCY_VEHICLE in infractions(world)) != gives_way


def test_an_emergency_vehicle_still_behind_at_the_goal_counts():
    world = make("YieldToEmergencyVehicle")
    list(carry(world, 20.0))
    assert world.time_s < 10
    assert Infraction.YIELD_TO_EMERGENCY_VEHICLE in infractions(world)


def test_control_is_lost_on_three_patches():
    world = make("ControlLoss")
    slipping_m = np.array(
        [
            world.progress_m - trigger_m(world)
            for state in carry(world, 8.0)
            if state.ego.yaw_rate_radps != 0
        ]
    )
    off_m = np.abs(slipping_m[:, None] - [14, 48, 74])
    assert off_m.min(axis=1).max() < 3.5
    assert off_m.min(axis=0).max() < 1


def test_every_official_route_sets_up(reference):
    folder = reference / "carla"
    for name in ("bench2drive220.xml", "bench2drive_0.0.4_val.xml"):
        for route in read_routes(folder / "routes" / name):
            town = load_town(route.town, folder / "towns")
            assert World(town, route, background_traffic=False).record().invalid_reason is None
