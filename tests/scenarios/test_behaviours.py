"""Each behaviour, with an ego that is carried along its route at a set speed."""

import math
from dataclasses import replace

import numpy as np
import pytest

from ipad_sim.core.geometry import to_local
from ipad_sim.core.vehicle import STEP_S, Control
from ipad_sim.episode.records import Infraction
from ipad_sim.maps import load_town, read_routes
from ipad_sim.scenarios import SCENARIO_TYPES, start_episode
from ipad_sim.world.state import ActorKind, Light

ROUTES = {route.scenarios[0].type: route for route in read_routes("all")}


def make(kind, *, traffic=False, seed=0, **parameters):
    route = ROUTES[kind]
    spec = route.scenarios[0]
    spec = replace(spec, parameters={**spec.parameters, **parameters})
    route = replace(route, scenarios=(spec,))
    return start_episode(load_town(route.town), route, seed=seed, background_traffic=traffic)


def carry(episode, speed_mps, *, to_m=math.inf, for_s=60.0, left_m=0.0):
    """Yield states while the ego moves along its plan, and then stands at `to_m`."""
    plan, along_m = episode.plan, episode.progress_m
    poses = np.column_stack([plan.poses[:, :2], np.unwrap(plan.poses[:, 2])])
    for _ in range(round(for_s / STEP_S)):
        if episode.done:
            return
        speed = speed_mps if along_m < to_m else 0.0
        x, y, heading = (np.interp(along_m, plan.distances_m, column) for column in poses.T)
        centre = x - left_m * math.sin(heading), y + left_m * math.cos(heading), heading
        episode.move_ego(centre, 0.0, speed_mps=speed)
        along_m += speed * STEP_S
        yield episode.step(Control(0.0, 0.0, 0.0))


def trigger_m(episode):
    return episode.plan.distances_m[episode.plan.trigger_index(episode.route.scenarios[0])]


def of_kind(state, kind):
    return np.flatnonzero(state.actors.kinds == kind)


def beside_route(episode, poses):
    """(M, 2): distance past the trigger, and offset to the left."""
    plan = episode.plan
    nearest = np.linalg.norm(poses[:, None, :2] - plan.poses[:, :2], axis=-1).argmin(axis=1)
    local = to_local(poses, plan.poses[nearest])[:, :2]
    return local + np.column_stack([plan.distances_m[nearest] - trigger_m(episode), 0 * nearest])


def infractions(episode):
    return {event.kind for event in episode.record().events} - {Infraction.MIN_SPEED}


def test_the_bundled_routes_cover_all_44_types():
    assert len(SCENARIO_TYPES) == 44
    assert sorted(ROUTES) == list(SCENARIO_TYPES)


@pytest.mark.parametrize("kind", SCENARIO_TYPES)
def test_a_hazard_is_set_up_and_fires_only_once_the_ego_comes(kind):
    episode = make(kind, traffic=kind == "HardBreakRoute")
    assert episode.record().scenarios[0].set_up
    assert not episode.record().scenarios[0].fired
    for step, _ in enumerate(carry(episode, 6.0)):
        if step % 20 == 0 and episode.record().scenarios[0].fired:
            break
    assert episode.record().scenarios[0].fired


def test_a_hazard_that_the_ego_never_reaches_has_not_fired():
    episode = make("DynamicObjectCrossing")
    list(carry(episode, 6.0, to_m=trigger_m(episode) + 5, for_s=10))
    assert len(of_kind(episode.state, ActorKind.WALKER)) == 1
    assert not episode.record().scenarios[0].fired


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
        ("DynamicObjectCrossing", {"blocker_model": "tree"}, "blocker_model cannot be 'tree'"),
        ("DynamicObjectCrossing", {"crossing_angle": 120.0}, "must be from -90 to 90"),
    ],
)
def test_a_bad_parameter_makes_the_route_invalid(kind, parameters, reason):
    record = make(kind, **parameters).record()
    assert not record.valid
    assert not record.scenarios[0].set_up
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
    assert reason in start_episode(load_town(route.town), route).record().invalid_reason


def test_a_stream_of_hundreds_of_cars_flows():
    far = {
        "start_actor_flow": np.array([1500.0, -291.25, 0.0]),
        "end_actor_flow": np.array([-100.0, -291.25, 0.0]),
    }
    episode = make("MergerIntoSlowTraffic", source_dist_interval=(1.0, 1.0), **far)
    list(carry(episode, 6.0, for_s=3))
    assert not episode.done
    assert len(episode.state.actors.ids) > 256


def test_an_accident_is_three_cars_to_the_right_of_the_lanes_middle():
    episode = make("Accident", distance=40.0)
    actors = episode.state.actors
    places = beside_route(episode, actors.poses[actors.kinds != ActorKind.WARNING_SIGN])
    assert places[:, 0] == pytest.approx([40, 50, 56], abs=0.5)
    assert places[:, 1] == pytest.approx([-1.05] * 3, abs=0.1)


def test_the_oncoming_lane_is_allowed_from_5_s_after_nearing_until_50_m_past():
    episode = make("ConstructionObstacleTwoWays", distance=40.0)
    allowed_m = [
        episode.progress_m - trigger_m(episode)
        for _ in carry(episode, 2.0, left_m=-4.0, for_s=70)
        if not episode.criteria.check_wrong_way
    ]
    assert allowed_m[0] == pytest.approx(40 - 30 + 5 * 2.0, abs=1.5)
    assert allowed_m[-1] == pytest.approx(40 + 50, abs=1.5)
    assert not len(of_kind(episode.state, ActorKind.CONE))


def test_an_oncoming_stream_waits_for_an_ego_in_its_lane():
    episode = make("ParkedObstacleTwoWays")
    list(carry(episode, 6.0, to_m=trigger_m(episode) + 25, for_s=12))
    list(carry(episode, 0.0, left_m=3.5, for_s=25))
    local = to_local(episode.state.actors.poses, episode.ego_centre)
    facing = (np.abs(local[:, 2]) > 2) & (episode.state.actors.kinds == ActorKind.CAR)
    first = np.flatnonzero(facing)[local[facing, 0].argmin()]
    assert 7 < local[first, 0] < 14
    assert episode.state.actors.speeds_mps[first] == 0


def test_a_blocker_leaves_10_s_after_the_ego_comes_up():
    episode = make("BlockedIntersection")
    near_s = next(
        state.time_s
        for state in carry(episode, 6.0)
        if len(state.actors.ids)
        and math.dist(state.actors.poses[0, :2], episode.ego_centre[:2]) < 13
    )
    gone_s = next(state.time_s for state in carry(episode, 0.0) if not len(state.actors.ids))
    assert gone_s - near_s == pytest.approx(10, abs=0.11)


def test_a_door_opens_3_s_ahead_of_the_ego_and_into_its_lane():
    episode = make("VehicleOpensDoorTwoWays", distance=50.0)
    next(state for state in carry(episode, 8.0) if len(of_kind(state, ActorKind.CAR_DOOR)))
    assert episode.progress_m - trigger_m(episode) == pytest.approx(50 - 3 * 8.0, abs=1.5)
    list(carry(episode, 8.0, for_s=4))
    assert episode.record().events[0].actor_kind == "car_door"


def test_the_ego_starts_parked_between_two_cars():
    episode = make("ParkingExit")
    local = to_local(episode.state.actors.poses, episode.ego_centre)
    assert local[:2, 0] == pytest.approx([9, -9], abs=0.6)
    assert beside_route(episode, episode.ego_centre[None])[0, 1] < -2.5


def test_a_stream_keeps_its_speed_and_gaps():
    episode = make(
        "NonSignalizedJunctionLeftTurn", flow_speed=9.0, source_dist_interval=(18.0, 27.0)
    )
    first_seen_s = {}
    for state in carry(episode, 6.0, to_m=12, for_s=40):
        assert (state.actors.speeds_mps == 9.0).all()
        for actor in state.actors.ids:
            first_seen_s.setdefault(actor, state.time_s)
    gaps_m = 9.0 * np.diff(list(first_seen_s.values()))
    assert len(gaps_m) > 10
    assert 18 <= gaps_m.min() < gaps_m.max() - 3
    assert gaps_m.max() < 27.5


def test_a_stream_ignores_the_ego_until_it_has_hit_it():
    episode = make("EnterActorFlow")
    in_stream_m = episode.plan.length_m - 28
    states = carry(episode, 8.0, to_m=in_stream_m, for_s=30)
    next(state for state in states if len(state.actors.ids))
    assert not episode.actor_heeds_ego.any()
    list(states)
    assert episode.touched_ids
    assert episode.actor_heeds_ego.all()


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("SignalizedJunctionLeftTurn", Light.RED, Light.GREEN),
        ("VanillaSignalizedTurnEncounterRedLight", Light.RED, Light.GREEN),
        ("VanillaSignalizedTurnEncounterGreenLight", Light.GREEN, Light.RED),
    ],
)
def test_the_egos_light_changes_5_s_after_the_trigger(kind, before, after):
    episode = make(kind)
    list(carry(episode, 20.0, to_m=trigger_m(episode), for_s=0.5))
    shown = [
        state.lights[episode.route_signals.lights[0]] for state in carry(episode, 0.0, for_s=9)
    ]
    assert set(shown[:88]) == {before}
    assert set(shown[101:]) == {after}


@pytest.mark.parametrize(("speed_mps", "lead_m"), [(2.0, 6.0), (10.0, 21.0)])
def test_a_pedestrian_sets_off_2_1_s_ahead_of_the_ego_or_at_6_m(speed_mps, lead_m):
    episode = make("DynamicObjectCrossing", distance=40.0, crossing_angle=0.0)
    state = next(state for state in carry(episode, speed_mps) if state.actors.speeds_mps.any())
    assert episode.progress_m - trigger_m(episode) == pytest.approx(40 - lead_m, abs=1.2)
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
    episode = make(kind)
    next(state for state in carry(episode, speed_mps) if episode.touched_ids)
    assert hit in {event.actor_kind for event in episode.record().events}


@pytest.mark.parametrize("kind", ["ParkingCutIn", "StaticCutIn", "HighwayCutIn"])
def test_a_car_cuts_into_the_egos_lane_close_ahead(kind):
    episode = make(kind)
    for state in carry(episode, 6.0):
        places = beside_route(episode, state.actors.poses)
        if (in_lane := np.abs(places[:, 1]) < 0.5).any():
            break
    assert in_lane.sum() == 1
    assert 5 < places[in_lane, 0][0] - (episode.progress_m - trigger_m(episode)) < 18


def test_the_leader_stops_for_10_s():
    episode = make("HardBreakRoute", traffic=True)
    states = carry(episode, 4.0, to_m=trigger_m(episode))
    next(state for state in states if episode.record().scenarios[0].fired)
    leader, halted_s = episode.traffic.leader(), episode.time_s
    next(state for state in states if leader.speed_mps == 0)
    next(state for state in states if leader.speed_mps > 0)
    assert episode.time_s - halted_s == pytest.approx(10.3, abs=0.3)


@pytest.mark.parametrize("gives_way", [False, True])
def test_an_emergency_vehicle_must_be_let_by(gives_way):
    episode = make("YieldToEmergencyVehicle")
    list(carry(episode, 6.0, to_m=trigger_m(episode), for_s=3))
    list(carry(episode, 6.0, left_m=3.5 * gives_way, for_s=11))
    assert (Infraction.YIELD_TO_EMERGENCY_VEHICLE in infractions(episode)) != gives_way


def test_an_emergency_vehicle_still_behind_at_the_goal_counts():
    episode = make("YieldToEmergencyVehicle")
    list(carry(episode, 20.0))
    assert episode.time_s < 10
    assert Infraction.YIELD_TO_EMERGENCY_VEHICLE in infractions(episode)


def test_control_is_lost_on_three_patches():
    episode = make("ControlLoss")
    slipping_m = np.array(
        [
            episode.progress_m - trigger_m(episode)
            for state in carry(episode, 8.0)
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
            assert (
                start_episode(town, route, background_traffic=False).record().invalid_reason is None
            )
