"""Scenarios in which something stands in the ego's way."""

from __future__ import annotations

import math

from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.episode.corridor import pose_near, trace
from ipad_sim.episode.stage import (
    KMH,
    Script,
    Stage,
    forever,
    in_turn,
    wait,
)
from ipad_sim.episode.traffic import CRUISE_MPS, TOP_SPEED_MPS
from ipad_sim.maps import LaneKind, Waypoint
from ipad_sim.maps.tables import LEFT, RIGHT
from ipad_sim.scenarios import bodies
from ipad_sim.scenarios.places import (
    LEFTWARDS,
    ahead,
    beside,
    offset_of,
    outwards,
    path_of,
    require_right_hand_traffic,
    short_of_junction,
)
from ipad_sim.scenarios.stream import stream_past
from ipad_sim.world.actors import Actor, Body, Heed, random_car

SETTLE_S = 5.0
"""From the ego's nearing an obstacle until traffic adapts, and the oncoming lane may be used."""
END_M = 50.0
"""How far past an obstacle its scenario lasts."""

_CONES_M = ((2, 0), (4, 0), (6, 0), (8, 0), (8, 1), (8, 2), (8, 3))
"""Along the lane, and across it from the side that stays open."""


def slowed_traffic(stage: Stage) -> Script:
    """Cap the background's speed at the `speed` parameter, until closed."""
    cap_mps = stage.number("speed", 60) * KMH or TOP_SPEED_MPS

    def script() -> Script:
        with stage.changed(stage.traffic, max_speed_mps=min(cap_mps, TOP_SPEED_MPS)):
            yield from forever()

    return script()


def _two_way_traffic(stage: Stage, lane: Waypoint) -> Script:
    """Allow the oncoming lane, and replace its traffic by a stream on `lane`, until closed."""
    stream = stream_past(lane, stage.gaps("frequency", (20, 100)))

    def script() -> Script:
        either_lane = stage.changed(stage.episode.criteria, check_wrong_way=False)
        with either_lane, stage.changed(stage.traffic, oncoming=False):
            yield from stream.run(stage)

    return script()


def _adapted_traffic(stage: Stage, obstacle: Waypoint, *, two_ways: bool) -> Script:
    if not two_ways:
        return slowed_traffic(stage)
    require_right_hand_traffic(obstacle)
    return _two_way_traffic(stage, beside(obstacle, LEFT))


def _until_passed(stage: Stage, last: Waypoint, approach: Script, traffic: Script) -> Script:
    """The hazard fires when `approach` ends, and `traffic` starts a little later."""

    def events() -> Script:
        yield from approach
        stage.fired = True
        yield from in_turn(wait(SETTLE_S), traffic)

    yield from stage.with_patience(stage.until_past(short_of_junction(last, END_M).pose), events())


def _warn(stage: Stage, side: int) -> None:
    """Stand a sign beside the road at the trigger."""
    road = LaneKind.DRIVING | LaneKind.PARKING
    last = stage.start
    for verge in outwards(stage.start, side):
        if not verge.kind & road:
            edge_m = offset_of(stage.start, verge)
            break
        last = verge
    else:
        edge_m = offset_of(stage.start, last) + LEFTWARDS[side] * last.width_m / 2
    left_m = edge_m + LEFTWARDS[side] * 0.3 * last.width_m
    stage.put(stage.start, bodies.WARNING_SIGN, left_m=left_m, turn_rad=math.pi)


def accident(stage: Stage, *, two_ways: bool = False) -> Script:
    """A police car and two crashed cars take up most of the lane."""
    side, distance_m = stage.side(), stage.number("distance", 120)
    police = short_of_junction(stage.start, distance_m)
    first = short_of_junction(police, 10)
    second = short_of_junction(first, 6)
    _warn(stage, side)
    for place, body in ((police, bodies.POLICE_CAR), (first, None), (second, None)):
        stage.put(place, body, left_m=LEFTWARDS[side] * 0.3 * place.width_m)
    traffic = _adapted_traffic(stage, second, two_ways=two_ways)
    yield from stage.until_triggered()

    stage.traffic.leave_space(distance_m + 36)
    yield from _until_passed(stage, second, stage.until_near(first.pose, 50), traffic)


def parked_obstacle(stage: Stage, *, two_ways: bool = False) -> Script:
    """A broken-down car takes up half of the lane."""
    side, distance_m = stage.side(), stage.number("distance", 120)
    place = short_of_junction(stage.start, distance_m)
    _warn(stage, side)
    stage.put(place, left_m=LEFTWARDS[side] * 0.35 * place.width_m)
    traffic = _adapted_traffic(stage, place, two_ways=two_ways)
    yield from stage.until_triggered()

    stage.traffic.leave_space(distance_m + 20)
    yield from _until_passed(stage, place, stage.until_near(place.pose, 50), traffic)


def construction(stage: Stage, *, two_ways: bool = False) -> Script:
    """A trailer with an arrow board and an L of cones close the lane."""
    side, place = stage.side(), ahead(stage.start, stage.number("distance", 100))
    trailer = ahead(place, -5)
    cones = [(ahead(place, ahead_m), across_m) for ahead_m, across_m in _CONES_M]
    _warn(stage, side)
    traffic = _adapted_traffic(stage, place, two_ways=two_ways)
    yield from stage.until_triggered()

    stage.keep(stage.traffic.lane_closed(stage.start))
    stage.put(trailer, bodies.ARROW_TRAILER)
    for cone, across_m in cones:
        left_m = LEFTWARDS[side] * (across_m - 0.425 * stage.start.width_m)
        stage.put(cone, bodies.CONE, left_m=left_m)
    yield from _until_passed(stage, place, stage.until_near(place.pose, 30), traffic)


def _parking_shift_m(bay: Waypoint, width_m: float) -> float:
    """How far from the middle of its lane a parked car stands."""
    return (bay.width_m - width_m / 2) / 4


def park(stage: Stage, place: Waypoint, side: int, body: Body, *, inwards: bool = False) -> Actor:
    """Park a car in the lane beside a place: towards the kerb, or `inwards` to the traffic."""
    bay = beside(place, side)
    shift_m = _parking_shift_m(bay, body.size_m[1]) * (-1 if inwards else 1)
    return stage.put(place, body, left_m=offset_of(place, bay) + LEFTWARDS[side] * shift_m)


def open_door(stage: Stage) -> Script:
    """A parked car's door swings into the lane.

    As in Bench2Drive, the stream runs in the lane left of the parked car. That is the ego's own
    when the car is on the right, and the oncoming lane then falls quiet.
    """
    side, distance_m = stage.side(), stage.number("distance", 50)
    place, body = ahead(stage.start, distance_m), random_car(stage.rng)
    require_right_hand_traffic(place)
    car = park(stage, place, side, body, inwards=True)
    traffic = _two_way_traffic(stage, beside(beside(place, side), LEFT))
    yield from stage.until_triggered()

    def opening() -> Script:
        yield from stage.until_near(place.pose, 10, or_s=3.0)
        car.open_door(RIGHT if side == LEFT else LEFT)
        stage.keep(stage.traffic.halted(ahead=False))

    stage.traffic.leave_space(distance_m + 20)
    yield from _until_passed(stage, place, opening(), traffic)


def blocked_intersection(stage: Stage) -> Script:
    """A car stands just past the junction, and is gone 10 s after the ego has come up to it."""
    place = ahead(stage.route_exit(), 5)
    yield from stage.until_triggered()

    def blocking() -> Script:
        yield from stage.until_near(place.pose, 13)
        stage.fired = True
        yield from wait(10)

    stage.traffic.prepare_junction(clear_junction=True, clear_ego_entry=True, stop_entries=True)
    stage.put(place)
    yield from stage.with_patience(blocking())


def parking_exit(stage: Stage) -> Script:
    """The ego starts between two parked cars, and must pull out into the traffic."""
    side, start = stage.side(), stage.start
    front_m = stage.number("front_vehicle_distance", 20, LINCOLN_MKZ.length_m)
    behind_m = stage.number("behind_vehicle_distance", 10, LINCOLN_MKZ.length_m)
    spacing_m = stage.number("flow_distance", 25, 5)
    for along_m in (front_m, -behind_m):
        park(stage, ahead(start, along_m), side, random_car(stage.rng))
    bay = beside(start, side)
    left_m = offset_of(start, bay) + LEFTWARDS[side] * _parking_shift_m(bay, LINCOLN_MKZ.width_m)
    stage.episode.move_ego(pose_near(start, left_m=left_m), bay.elevation_m)
    passing, path = stage.put(start), path_of(trace(start, 50))
    yield from stage.until_triggered()

    stage.fired = True
    passing.follow(path, start_m=0.0, vanish=True)
    passing.target_speed_mps, passing.heed = CRUISE_MPS, Heed.EVERYTHING
    stage.change(stage.traffic, spacing_m=spacing_m)
    yield from stage.with_patience(stage.until_driven(front_m + 15))
