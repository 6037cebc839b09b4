"""Test-track scenarios after Euro NCAP's and UN R157's families, written as a plugin would be."""

from __future__ import annotations

import math

from ipad_sim.episode.stage import Script, Stage, forever, wait
from ipad_sim.scenarios.declaring import Choice, Number, OnRoad
from ipad_sim.scenarios.registry import scenario
from ipad_sim.scenarios.vehicles import ADULT, CAR, CHILD, CYCLIST, KINDS, MODELS, vehicles_named
from ipad_sim.world.actors import Actor, Body

_TOP_MPS = 40
_STANDING_MPS = 0.1
_WAITING_GAP_M, _WAITING_S = 50.0, 2.0
_LEAVING_MPS2 = 3.0
_SLOWEST_MPS = 1.0
_SHORTEST_CHANGE_M = 8.0
_BESIDE_BLOCKER_M, _BEYOND_BLOCKER_M = 1.5, 1.0
"""From the parked vehicle to the side of the ego, and to whoever it hides."""
_LAST_MOMENT_M = 2.0

_VEHICLE = Choice("car", tuple(KINDS), "The kind of the other vehicle")
_SIDES = {"left": 1, "right": -1}


def _ego_speed(default_mps: float, low_mps: float = 1) -> Number:
    return Number(default_mps, low_mps, _TOP_MPS, "m/s", "The ego's speed at the start")


def _gap(default_m: float, high_m: float, to: str) -> Number:
    return Number(default_m, 0.5, high_m, "m", f"From the ego's front to {to}, at the start")


def _drive_off(stage: Stage, vehicle: Actor) -> Script:
    """Out of the ego's way, so that the route can be finished."""
    stage.drive(vehicle, _TOP_MPS, rate_mps2=_LEAVING_MPS2)
    yield from forever()


def _block_until_ego_stops(stage: Stage, vehicle: Actor) -> Script:
    """A vehicle stays where it is until the ego has stood behind it for a while."""

    def ego_waits() -> bool:
        standing = max(stage.ego_speed_mps, vehicle.speed_mps) < _STANDING_MPS
        return standing and stage.gap_to(vehicle) < _WAITING_GAP_M

    yield from stage.until(ego_waits, for_s=_WAITING_S)
    yield from _drive_off(stage, vehicle)


@scenario(
    "StoppedCar",
    where=OnRoad(330, fastest=True),
    gap_m=_gap(60, 300, "the car's rear"),
    ego_speed_mps=_ego_speed(14, low_mps=0),
    offset_m=Number(0, -1.5, 1.5, "m", "Of the car, to the left of the lane's centre"),
    vehicle=_VEHICLE,
)
def stopped_car(
    stage: Stage, gap_m: float, ego_speed_mps: float, offset_m: float, vehicle: str
) -> Script:
    """A car stands in the ego's lane."""
    stage.start_ego(ego_speed_mps)
    car = stage.put_ahead(KINDS[vehicle], gap_m, left_m=offset_m)
    yield from stage.until_triggered()

    stage.fired = True
    yield from _block_until_ego_stops(stage, car)


@scenario(
    "BrakingLeader",
    where=OnRoad(560, fastest=True),
    gap_m=_gap(30, 100, "the leader's rear"),
    ego_speed_mps=_ego_speed(14),
    braking_mps2=Number(6, 2, 10, "m/s²", "How hard the leader brakes"),
    delay_s=Number(2, 0.05, 3, "s", "When the leader begins to brake"),
    vehicle=_VEHICLE,
)
def braking_leader(
    stage: Stage,
    gap_m: float,
    ego_speed_mps: float,
    braking_mps2: float,
    delay_s: float,
    vehicle: str,
) -> Script:
    """A car ahead, as fast as the ego at the start, brakes to a stop."""
    stage.start_ego(ego_speed_mps)
    leader = stage.put_ahead(KINDS[vehicle], gap_m)
    stage.drive(leader, ego_speed_mps)
    yield from stage.until_triggered()

    yield from stage.until(lambda: stage.time_s > delay_s - 1e-6)
    stage.fired = True
    stage.drive(leader, 0, rate_mps2=braking_mps2)
    yield from _block_until_ego_stops(stage, leader)


@scenario(
    "CutIn",
    where=OnRoad(500, lane_left=True, lane_right=True, fastest=True),
    gap_m=_gap(20, 100, "the other car's rear"),
    ego_speed_mps=_ego_speed(17, low_mps=2),
    slower_by_mps=Number(5, 0, 25, "m/s", "How much slower it is. It keeps 1 m/s at the least"),
    change_s=Number(2.5, 1, 6, "s", "How long its lane change takes, over 8 m at the least"),
    side=Choice("left", tuple(_SIDES), "Where it comes from"),
    vehicle=_VEHICLE,
)
def cut_in(
    stage: Stage,
    gap_m: float,
    ego_speed_mps: float,
    slower_by_mps: float,
    change_s: float,
    side: str,
    vehicle: str,
) -> Script:
    """A slower car in the next lane begins at once to move into the ego's."""
    stage.start_ego(ego_speed_mps)
    stage.clear_lane(_SIDES[side])
    speed_mps = max(ego_speed_mps - slower_by_mps, _SLOWEST_MPS)
    car = stage.put_ahead(KINDS[vehicle], gap_m, lane=_SIDES[side])
    stage.drive(car, speed_mps)
    stage.change_lane(car, 0, over_m=max(speed_mps * change_s, _SHORTEST_CHANGE_M))
    yield from stage.until_triggered()

    def closing() -> bool:
        return stage.gap_to(car) > 0 and stage.ego_speed_mps > speed_mps + _STANDING_MPS

    stage.fired = True
    yield from wait(change_s + 5)
    yield from stage.until(lambda: not closing(), for_s=_WAITING_S)
    if stage.gap_to(car) < -car.body.size_m[0]:  # It would run into an ego that has passed it.
        return
    yield from _drive_off(stage, car)


@scenario(
    "CutOut",
    where=OnRoad(400, lane_left=True, lane_right=True, fastest=True),
    gap_m=_gap(25, 100, "the leader's rear"),
    ego_speed_mps=_ego_speed(17),
    reveal_m=Number(30, 10, 150, "m", "The leader's gap to the stopped car as it turns out"),
    side=Choice("left", tuple(_SIDES), "Where the leader goes"),
    vehicle=Choice("car", tuple(KINDS), "The kind of the leader"),
)
def cut_out(
    stage: Stage, gap_m: float, ego_speed_mps: float, reveal_m: float, side: str, vehicle: str
) -> Script:
    """After 2 s a leader, as fast as the ego at the start, swerves around a stopped car."""
    stage.start_ego(ego_speed_mps)
    stage.clear_lane(_SIDES[side])
    leader, delay_s = stage.put_ahead(KINDS[vehicle], gap_m), 2.0
    car = stage.put_ahead(CAR, gap_m + leader.body.size_m[0] + ego_speed_mps * delay_s + reveal_m)
    stage.drive(leader, ego_speed_mps)
    yield from stage.until_triggered()

    yield from stage.until(lambda: stage.time_s > delay_s - 1e-6)
    stage.fired = True
    over_m = min(reveal_m, max(3 * ego_speed_mps, _SHORTEST_CHANGE_M))
    stage.change_lane(leader, _SIDES[side], over_m=over_m)
    yield from _block_until_ego_stops(stage, car)


def _declare_crossing(name: str, body: Body, speed: Number) -> None:
    @scenario(
        name,
        where=OnRoad(230, sidewalk=True),
        gap_m=_gap(50, 200, "their near side"),
        ego_speed_mps=_ego_speed(11, low_mps=0),
        crossing_speed_mps=speed,
        impact=Number(0.5, 0, 1, "", "Where they would meet the ego's front: 0 right, 1 left"),
        blocker_model=Choice("van", (*KINDS, *MODELS), "The parked vehicle that hides them"),
    )
    def crossing(
        stage: Stage,
        gap_m: float,
        ego_speed_mps: float,
        crossing_speed_mps: float,
        impact: float,
        blocker_model: str,
    ) -> Script:
        """Someone crosses from behind a parked vehicle, timed to meet an ego that does not slow."""
        stage.start_ego(ego_speed_mps)
        [blocker], ego_width_m = vehicles_named(blocker_model), stage.ego.body.size_m[1]
        length_m, width_m, _ = blocker.size_m
        parked_m = (ego_width_m + width_m) / 2 + _BESIDE_BLOCKER_M
        stage.put_ahead(blocker, gap_m - _BEYOND_BLOCKER_M - length_m, left_m=-parked_m)

        start_m = parked_m + max(width_m - body.size_m[0], 0.0) / 2
        meeting_m = (impact - 0.5) * ego_width_m
        lead_s = (start_m + meeting_m) / crossing_speed_mps
        under_way = gap_m < lead_s * ego_speed_mps  # From behind the vehicle they would be late.
        left_m = meeting_m - crossing_speed_mps * gap_m / ego_speed_mps if under_way else -start_m
        crosser = stage.put_ahead(body, gap_m, left_m=left_m, turn_rad=math.pi / 2)
        if under_way:
            stage.go_straight(crosser, crossing_speed_mps, start_m - left_m)
        yield from stage.until_triggered()

        if not under_way:
            yield from stage.until(
                lambda: stage.gap_to(crosser) <= max(lead_s * stage.ego_speed_mps, _LAST_MOMENT_M)
            )
            stage.go_straight(crosser, crossing_speed_mps, 2 * start_m)
        stage.fired = True
        yield from forever()


_declare_crossing("CrossingAdult", ADULT, Number(1.4, 0.5, 4, "m/s", "Their speed"))
_declare_crossing("CrossingChild", CHILD, Number(1.4, 0.5, 4, "m/s", "Their speed"))
_declare_crossing("CrossingCyclist", CYCLIST, Number(2.8, 1, 8, "m/s", "Their speed"))
