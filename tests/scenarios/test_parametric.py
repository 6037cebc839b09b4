"""The test-track types mean what their parameters say."""

import math
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ipad_sim.core.dynamics import pedals_for
from ipad_sim.core.geometry import to_local
from ipad_sim.core.vehicle import STEP_S, Control
from ipad_sim.drivers.expert.driver import Expert
from ipad_sim.drivers.loop import drive
from ipad_sim.episode.records import Infraction
from ipad_sim.maps import Conditions, load_town, read_routes
from ipad_sim.scenarios import start_episode
from ipad_sim.scenarios.catalogue import parameters_of, town_for
from ipad_sim.scenarios.generator import generate_routes
from ipad_sim.world.state import ActorKind
from tests.manual.pages import ROOT

CROSSINGS = ("CrossingAdult", "CrossingChild", "CrossingCyclist")
TYPES = ("StoppedCar", "BrakingLeader", "CutIn", "CutOut", *CROSSINGS)
TOP_MPS = 130 / 3.6


@cache
def route_of(kind, town=None):
    if not parameters_of(kind):
        return next(route for route in read_routes("all") if route.scenarios[0].type == kind)
    return generate_routes(load_town(town or town_for(kind)), [kind], 1)[0]


def make(kind, conditions=None, town=None, **parameters):
    route = route_of(kind, town)
    spec = replace(route.scenarios[0], parameters={**route.scenarios[0].parameters, **parameters})
    route = replace(route, scenarios=(spec,), conditions=conditions or Conditions(traffic=False))
    return start_episode(load_town(route.town), route)


def others(episode):
    return [actor for actor in episode.simulation.actors.values() if actor is not episode.ego]


def gap_m(episode, actor):
    """Between the boxes, worked out apart from the stage's own arithmetic."""
    x, _, turn = to_local(actor.pose, episode.ego.pose)
    length_m, width_m, _ = actor.body.size_m
    return x - (episode.ego.body.size_m[0] + (width_m if abs(turn) > 1 else length_m)) / 2


def step(episode, acceleration_mps2=0.0):
    episode.step(Control(0.0, *pedals_for(acceleration_mps2, episode.ego.speed_mps)))


def run(episode, for_s, acceleration_mps2=0.0):
    for _ in range(round(for_s / STEP_S)):
        if not episode.done and not episode.touched_ids:
            step(episode, acceleration_mps2)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("gap", "speed"), [(7.125, 2.5), (83.3337, TOP_MPS)])
def test_gap_and_speed_are_exact_at_the_start(kind, gap, speed):
    episode = make(kind, gap_m=str(gap), ego_speed_mps=str(speed))
    actor = others(episode)[-1 if kind in CROSSINGS else 0]
    assert gap_m(episode, actor) == pytest.approx(gap, abs=1e-6)
    assert episode.state.ego.speed_mps == speed


@pytest.mark.parametrize("kind", TYPES)
def test_every_end_of_every_range_sets_up(kind):
    numbers = {name: each for name, each in parameters_of(kind).items() if hasattr(each, "low")}
    for end in ("low", "high"):
        episode = make(kind, **{name: getattr(each, end) for name, each in numbers.items()})
        run(episode, 4)
        assert episode.record().invalid_reason is None


@pytest.mark.parametrize(("speed", "braking"), [(10, 4), (TOP_MPS, 6)])
def test_the_braking_limit_is_the_one_worked_out_by_hand(speed, braking):
    for spare_m in (0.05, -0.05):
        episode = make("StoppedCar", gap_m=speed**2 / (2 * braking) + spare_m, ego_speed_mps=speed)
        run(episode, speed / braking + 1, -braking)
        assert bool(episode.touched_ids) == (spare_m < 0)


def test_the_stopped_car_leaves_only_once_the_ego_has_stood_behind_it():
    near, far = (make("StoppedCar", gap_m=gap, ego_speed_mps=0) for gap in (20, 80))
    for episode in (near, far):
        run(episode, 1.9, -1)
        assert others(episode)[0].speed_mps == 0
        run(episode, 1.1, -1)
    assert others(near)[0].speed_mps > 2
    assert others(far)[0].speed_mps == 0


def test_the_leader_brakes_when_and_as_hard_as_asked():
    episode = make("BrakingLeader", gap_m=90, ego_speed_mps=20, delay_s=1.5, braking_mps2=4)
    [leader] = others(episode)
    run(episode, 1.5)
    assert (leader.speed_mps, gap_m(episode, leader)) == pytest.approx((20, 90))
    run(episode, 2)
    assert leader.speed_mps == pytest.approx(12)


@pytest.mark.parametrize(("side", "sign"), [("left", 1), ("right", -1)])
def test_cars_cut_in_and_out_on_their_side_and_in_time(side, sign):
    episode = make("CutIn", gap_m=40, ego_speed_mps=20, slower_by_mps=4, change_s=2, side=side)
    [car] = others(episode)
    for left_m in (3.5 * sign, 1.75 * sign, 0):
        assert to_local(car.pose, episode.ego.pose)[1] == pytest.approx(left_m, abs=0.05)
        run(episode, 1)
    assert car.speed_mps == 16

    episode = make("CutOut", ego_speed_mps=20, reveal_m=45, side=side)
    leader, stopped = others(episode)
    run(episode, 2)
    assert gap_m(episode, stopped) - gap_m(episode, leader) - 4.5 == pytest.approx(45)
    run(episode, 2.4)
    assert to_local(leader.pose, episode.ego.pose)[1] == pytest.approx(3.5 * sign, abs=0.01)


@pytest.mark.parametrize("kind", CROSSINGS)
@pytest.mark.parametrize(("gap", "speed", "impact"), [(60, 8, 0.25), (10, 15, 0.75)])
def test_crossers_meet_an_ego_that_does_not_slow(kind, gap, speed, impact):
    episode = make(kind, gap_m=gap, ego_speed_mps=speed, impact=impact)
    _, crosser = others(episode)
    run(episode, 10)
    left_m = to_local(crosser.pose, episode.ego.pose)[1]
    assert episode.touched_ids == {crosser.id}
    assert left_m == pytest.approx((impact - 0.5) * episode.ego.body.size_m[1], abs=0.2)
    wanted = "VEHICLE" if kind == "CrossingCyclist" else "PEDESTRIAN"
    assert [event.kind for event in episode.record().events] == [Infraction[f"COLLISION_{wanted}"]]


@pytest.mark.parametrize("kind", CROSSINGS)
def test_crossers_wait_behind_the_parked_vehicle(kind):
    episode = make(kind)
    blocker, crosser = others(episode)
    sight = np.linspace(episode.ego.pose, crosser.pose, 500)
    inside = np.abs(to_local(sight, blocker.pose)[:, :2]) < np.array(blocker.body.size_m[:2]) / 2
    assert inside.all(axis=1).any()


@pytest.mark.parametrize("kind", TYPES)
def test_in_traffic_the_expert_passes_and_holding_speed_does_not(kind):
    episode = make(kind, Conditions())
    scripted = {actor.id for actor in others(episode)[-2:]}
    run(episode, 8)
    assert episode.touched_ids & scripted

    episode = make(kind, Conditions())
    for _ in drive(episode, Expert()):
        pass
    assert (episode.score, episode.scenarios[0].fired) == (100, True)


def test_they_take_place_in_other_towns_on_the_fastest_road():
    episode = make("StoppedCar", town="Millbrook", gap_m=20)
    assert episode.plan.speed_limits_mps == pytest.approx(100 / 3.6)
    assert gap_m(episode, others(episode)[0]) == pytest.approx(20, abs=0.05)
    assert make("StoppedCar").plan.speed_limits_mps == pytest.approx(TOP_MPS)


@pytest.mark.parametrize(
    ("kind", "conditions", "parameters", "reason"),
    [
        ("StoppedCar", None, {"gap_m": "-1"}, "gap_m runs from 0.5 to 300 m, and cannot be -1"),
        ("StoppedCar", None, {"gap_m": "nan"}, "gap_m runs from"),
        ("StoppedCar", None, {"gap": "5"}, "no parameter gap. Did you mean gap_m?"),
        ("StoppedCar", None, {"distance": "5"}, "no parameter distance"),
        ("StoppedCar", Conditions(start_speed_mps=5), {}, "Remove start_speed_mps"),
        ("DynamicObjectCrossing", None, {"blocker_model": "vehicle.tesla.model4"}, "model3"),
    ],
)
def test_what_cannot_be_meant_is_refused(kind, conditions, parameters, reason):
    assert reason in make(kind, conditions, **parameters).record().invalid_reason


@pytest.mark.parametrize("kind", ["DynamicObjectCrossing", "ParkingCrossingPedestrian", *CROSSINGS])
def test_a_blocker_model_gives_that_vehicle(kind):
    for model, wanted, length_m in [
        ("vehicle.carlamotors.european_hgv", ActorKind.TRUCK, 7.95),
        ("vehicle.mini.cooper_s", ActorKind.CAR, 3.8),
        ("van", ActorKind.VAN, 5.9),
    ]:
        body = others(make(kind, blocker_model=model))[0].body
        assert (body.kind, body.size_m[0]) == (wanted, length_m)


@pytest.mark.parametrize("cruise_mps", [4.0, 20.0])
def test_traffic_cruises_at_the_speed_given(cruise_mps):
    conditions = Conditions(traffic_speed_mps=cruise_mps)
    episode = make("StoppedCar", conditions, gap_m=300, ego_speed_mps=cruise_mps)
    run(episode, 12)
    speeds = [actor.speed_mps for actor in others(episode) if actor.speed_mps]
    assert np.median(speeds) == pytest.approx(cruise_mps, rel=0.1)


def test_an_ego_that_starts_at_speed_in_traffic_has_room_to_brake_gently():
    episode = make("ControlLoss", Conditions(start_speed_mps=20))
    assert episode.state.ego.speed_mps == 20
    assert gap_m(episode, episode.traffic.leader()) > math.pow(20, 2) / (2 * 3)


def test_the_manual_has_the_declared_defaults_and_ranges():
    text = (ROOT / "docs/scenarios.md").read_text(encoding="utf-8").replace("\N{MINUS SIGN}", "-")
    listed = set(re.findall(r"`(\w+)` \| ([\d.]+) \| ([-\d.]+) to ([\d.]+) \|", text))
    assert listed == {
        (name, f"{each.default:g}", f"{each.low:g}", f"{each.high:g}")
        for kind in TYPES
        for name, each in parameters_of(kind).items()
        if hasattr(each, "low")
    }
