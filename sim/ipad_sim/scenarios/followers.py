"""Scenarios in which someone drives along the ego's road to a script."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import HEADING
from ipad_sim.episode.corridor import junction_spans, place_of, trace
from ipad_sim.episode.criteria import STANDING_MPS
from ipad_sim.episode.hazard import SetupError
from ipad_sim.episode.records import Infraction
from ipad_sim.episode.stage import KMH, Script, Stage, forever, is_ahead, race, wait
from ipad_sim.maps import LaneKind, Waypoint
from ipad_sim.maps.tables import LEFT
from ipad_sim.scenarios import bodies
from ipad_sim.scenarios.obstacles import END_M, SETTLE_S, park, slowed_traffic
from ipad_sim.scenarios.places import (
    ahead,
    beside,
    offset_of,
    path_of,
    short_of_junction,
)
from ipad_sim.scenarios.stream import CAREFUL
from ipad_sim.world.actors import Actor, random_car

_PULL_AWAY_MPS2 = 3.0
_AT_ONCE_MPS2 = 50.0
"""For vehicles whose velocity CARLA sets directly."""
_FASTEST_MPS = 50.0
_QUEUE_GAP_M = 11
_LEAST_CHANGE_MPS = 5.0
"""A slower car's lane change is as long as at this speed, since it cannot turn on the spot."""


def _pull_out(actor: Actor, path: Floats, speed_mps: float) -> Script:
    """From rest onto a path, to vanish at its end."""
    actor.follow(path, vanish=True)
    actor.target_speed_mps, actor.acceleration_mps2 = speed_mps, _PULL_AWAY_MPS2
    actor.heed = CAREFUL
    while actor.alive:
        yield


def parking_cut_in(stage: Stage) -> Script:
    """The front one of two parked cars pulls out just ahead of the ego, and drives on slowly."""
    side, place = stage.side(), ahead(stage.start, 35)
    park(stage, ahead(stage.start, 28), side, random_car(stage.rng))
    car, path = park(stage, place, side, random_car(stage.rng)), path_of(trace(place, 30))
    yield from stage.until_triggered()

    stage.traffic.leave_space(45)
    yield from stage.until_near(place.pose, 10, or_s=2.35)
    stage.fired = True
    stage.change(stage.traffic, extra_space_m=20.0)
    yield from _pull_out(car, path, 20 * KMH)


def static_cut_in(stage: Stage) -> Script:
    """The third of six cars that queue in the next lane pulls out ahead of the ego."""
    side, distance_m = stage.side(), stage.number("distance", 100)
    places = [ahead(stage.start, distance_m + _QUEUE_GAP_M * index) for index in range(6)]
    queue = [beside(place, side) for place in places]
    place, path = places[2], path_of(trace(places[2], 70))
    yield from stage.until_triggered()

    stage.traffic.leave_space(distance_m + _QUEUE_GAP_M * len(queue))
    cars = [stage.put(own, left_m=offset_of(own, other)) for own, other in zip(places, queue)]
    yield from stage.until_near(place.pose, 15, or_s=2.7)
    stage.fired = True
    stage.change(stage.traffic, extra_space_m=30.0)
    stage.keep(stage.traffic.lane_closed(queue[1]))
    yield from race(_pull_out(cars[2], path, 60 * KMH), wait(30))
    stage.remove_actors()


def _to_junction_exit(place: Waypoint, beyond_m: int) -> Floats:
    """The line from a place across the next junction."""
    line = trace(place, 600)
    spans = junction_spans(line)
    if not spans or spans[0][1] + beyond_m >= len(line):
        raise SetupError("both the ego and the other car must come to a junction, and leave it.")
    return line[: spans[0][1] + beyond_m + 1]


def highway_cut_in(stage: Stage) -> Script:
    """A car on a ramp times itself to merge 10 m ahead of the ego, then slows and moves left."""
    town, ramp = stage.episode.town, stage.place("other_actor_location")
    line = _to_junction_exit(ramp, 10)
    target, ego_target = line[-1, : HEADING + 1], _to_junction_exit(stage.start, 0)[-1]
    yield from stage.until_triggered()

    stage.traffic.prepare_junction(
        clear_junction=True, remove_entries=[ramp], extend_road_exit_m=170.0
    )
    car = stage.put(ramp)
    car.follow(path_of(line), start_m=0.0, vanish=True)
    car.heed, car.acceleration_mps2, car.braking_mps2 = CAREFUL, _AT_ONCE_MPS2, _AT_ONCE_MPS2
    least_mps = 0.0
    while car.alive and (distance_m := math.dist(car.pose[:HEADING], target[:HEADING])) >= 5:
        pace = distance_m / max(stage.ego_distance_m(ego_target), 0.1)
        stops_for_it = stage.ego_speed_mps < STANDING_MPS and stage.ego_distance_m(car.pose) < 15
        if stops_for_it and is_ahead(car.pose, stage.episode.ego_centre):
            least_mps = _LEAST_CHANGE_MPS  # Or each would wait for the other.
        car.target_speed_mps = min(max(pace * stage.ego_speed_mps, least_mps), _FASTEST_MPS)
        yield
    stage.fired = True

    merged = place_of(town, line[min(round(car.along_m), len(line) - 1)])
    left, speed_mps = merged.beside(LEFT), max(car.speed_mps, _LEAST_CHANGE_MPS)
    if left is not None and left.kind == LaneKind.DRIVING:
        onward = trace(merged, 5.3 * speed_mps)
        times_s = np.arange(len(onward)) / speed_mps
        shares = np.clip((times_s - 0.3) / 2.0, 0.0, 1.0)[:, None]
        own, other = path_of(onward), path_of(onward, offset_of(merged, left))
        car.braking_mps2 = _PULL_AWAY_MPS2
        path = own + shares**2 * (3 - 2 * shares) * (other - own)
        yield from _pull_out(car, path, 0.8 * stage.ego_speed_mps)


def cyclists_in_lane(stage: Stage, *, two_ways: bool = False) -> Script:
    """Two slow cyclists ride along the right of the ego's lane, and then stop."""
    distance_m, speed_mps = stage.number("distance", 100), stage.number("bicycle_speed", 10) * KMH
    ride_m = stage.number("bicycle_drive_distance", 50, 2)
    first = short_of_junction(stage.start, distance_m)
    places, left_m = (first, short_of_junction(first, 9)), -0.275 * stage.start.width_m
    paths = [path_of(trace(place, ride_m), left_m) for place in places]
    rear, front = (stage.put(at, bodies.random_cyclist(stage.rng), left_m=left_m) for at in places)
    spacing_m = stage.number("frequency", 100, 1)
    traffic = forever() if two_ways else slowed_traffic(stage)
    yield from stage.until_triggered()

    def adapting() -> Script:
        while stage.ego_distance_m(rear.pose) >= 50:
            yield
        stage.fired = True
        yield from wait(SETTLE_S)
        if two_ways:  # Bench2Drive never turns the check on again here.
            stage.episode.changes.make(stage.episode.criteria, "check_wrong_way", False)
            stage.change(stage.traffic, oncoming_spacing_m=spacing_m)
        yield from traffic

    def overtaking() -> Script:
        while not is_ahead(stage.episode.ego_centre, front.pose, 3.3):
            yield
        yield from stage.until_driven(END_M)

    stage.traffic.leave_space(distance_m + 29)
    stage.change(stage.traffic, extra_space_m=30.0)
    for cyclist, path in zip((rear, front), paths):
        cyclist.follow(path, start_m=0.0)
        cyclist.target_speed_mps, cyclist.heed = speed_mps, CAREFUL
    yield from stage.with_patience(overtaking(), adapting())


def hard_brake(stage: Stage) -> Script:
    """The traffic ahead stops dead for 10 s."""
    yield from stage.until_triggered()

    stage.fired = stage.traffic.leader() is not None
    with stage.traffic.halted(ahead=True):
        yield from wait(10)


def emergency_vehicle_behind(stage: Stage) -> Script:
    """An emergency vehicle closes from behind. The ego has 10 s to let it by."""
    behind_m = stage.number("distance", 140, 8)
    source = ahead(stage.start, -behind_m)
    path = path_of(np.concatenate([trace(stage.start, -behind_m)[:0:-1], trace(stage.start, 400)]))
    yield from stage.until_triggered()

    def driving() -> Script:
        while True:
            # Meant as km/h in Bench2Drive, but applied as m/s.
            vehicle.target_speed_mps = stage.ego_speed_mps + 25.0
            yield

    def waiting() -> Script:
        while stage.ego_distance_m(vehicle.pose) >= 50:
            yield
        stage.fired = True
        yield from wait(10)

    def passing() -> Script:
        while vehicle.alive and not is_ahead(vehicle.pose, stage.episode.ego_centre, 5.0 + END_M):
            yield

    def judge() -> None:
        if is_ahead(stage.episode.ego_centre, vehicle.pose):
            stage.episode.criteria.report(Infraction.YIELD_TO_EMERGENCY_VEHICLE)

    stage.keep(stage.traffic.lane_closed(stage.start))
    vehicle = stage.put(source, bodies.random_emergency_vehicle(stage.rng))
    vehicle.follow(path, start_m=0.0, vanish=True)
    vehicle.heed, vehicle.gap_m = CAREFUL, 5.0
    vehicle.acceleration_mps2 = vehicle.braking_mps2 = _AT_ONCE_MPS2
    stage.verdict = judge
    yield from race(waiting(), passing(), driving())
    judge()
    stage.remove_actors()
