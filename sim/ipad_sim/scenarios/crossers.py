"""Scenarios in which someone is released across the route when the ego is about to arrive."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, Y, to_local, to_world
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.episode.corridor import trace
from ipad_sim.episode.stage import KMH, Script, Stage, forever, race, wait
from ipad_sim.io.yaml_files import suggest
from ipad_sim.maps import Waypoint
from ipad_sim.maps.tables import LEFT, RIGHT
from ipad_sim.scenarios import bodies
from ipad_sim.scenarios.junction import ARMS_DEG, Junction, exit_from
from ipad_sim.scenarios.lights import hold
from ipad_sim.scenarios.places import (
    LEFTWARDS,
    ahead,
    line_between,
    path_of,
    short_of_junction,
    sidewalk_offset,
    turn_between,
)
from ipad_sim.scenarios.vehicles import KINDS, MODELS, vehicles_named
from ipad_sim.world.actors import Actor, Body, random_car

_LAST_MOMENT_M = 6.0
_CLEARED_M = 20.0


def _stand(
    stage: Stage,
    place: Waypoint,
    body: Body,
    left_m: float,
    *,
    ahead_m: float = 0.0,
    slant_deg: float = 0.0,
) -> Actor:
    """Stand someone beside the road, facing across it; a slant turns them towards the ego."""
    turn_rad = -math.copysign(math.radians(90 + slant_deg), left_m)
    return stage.put(place, body, ahead_m=ahead_m, left_m=left_m, turn_rad=turn_rad)


def _set_off(actor: Actor, place: Waypoint, speed_mps: float, distance_m: float) -> None:
    """Send someone straight ahead, to vanish after a distance."""
    ends = to_world(np.array([[0.0, 0.0], [distance_m, 0.0]]), actor.pose)
    actor.follow(np.column_stack([ends, [place.elevation_m] * 2]), start_m=0.0, vanish=True)
    actor.speed_mps = actor.target_speed_mps = speed_mps


def _until_gone(*actors: Actor) -> Script:
    while any(actor.alive for actor in actors):
        yield


def _cross(
    stage: Stage,
    actor: Actor,
    place: Waypoint,
    *,
    lead_s: float,
    speed_mps: float,
    distance_m: float,
    clear_oncoming: bool = True,
) -> Script:
    """Release someone when the ego is `lead_s` from a place."""
    yield from stage.until_near(place.pose, _LAST_MOMENT_M, or_s=lead_s)
    stage.fired = True
    if clear_oncoming:
        x, y, _ = place.pose
        stage.traffic.clear_around(x, y, _CLEARED_M, oncoming=True)
    _set_off(actor, place, speed_mps, distance_m)
    yield from _until_gone(actor)


def blockers_named(model: str) -> list[Body]:
    """What a `blocker_model` may stand for: a prop, or vehicles."""
    found = [bodies.BLOCKERS[model]] if model in bodies.BLOCKERS else vehicles_named(model)
    if not found:
        valid = [*bodies.BLOCKERS, *KINDS, *MODELS]
        raise InputError(f"blocker_model cannot be {model!r}. {suggest(model, valid)}")
    return found


def hidden_pedestrian(stage: Stage, *, behind_car: bool = False) -> Script:
    """A pedestrian runs out from behind something on the sidewalk, or from behind a parked car."""
    side, distance_m = stage.side(), stage.number("distance", 12)
    slant_deg = stage.number("crossing_angle", 0, -90, 90)
    place = ahead(stage.start, distance_m)
    left_m = LEFTWARDS[side] * place.width_m if behind_car else sidewalk_offset(place, side)
    if behind_car and "blocker_model" not in stage.spec.parameters:
        blocker = random_car(stage.rng)
    else:
        models = blockers_named(stage.spec.text("blocker_model", "static.prop.vendingmachine"))
        blocker = models[stage.rng.integers(len(models))]
    stage.put(place, blocker, left_m=left_m)
    beyond_m = blocker.size_m[0] / 2 + 0.5
    crossing = ahead(place, beyond_m) if behind_car else place
    yield from stage.until_triggered()

    stage.traffic.leave_space(distance_m + (15 if behind_car else 10))
    body = bodies.random_walker(stage.rng)
    yield from _cross(
        stage,
        _stand(stage, place, body, left_m, ahead_m=beyond_m, slant_deg=slant_deg),
        crossing,
        lead_s=(2.15 if behind_car else 2.1) + 0.1 * math.floor(slant_deg / 5),
        speed_mps=2.0,
        distance_m=8.0 if behind_car else 2 * math.hypot(left_m, beyond_m),
        clear_oncoming=not behind_car,
    )


def cyclist_after_turn(stage: Stage) -> Script:
    """A cyclist rides off the right-hand sidewalk, just past the junction."""
    place = ahead(stage.route_exit(), 11)
    left_m = sidewalk_offset(place, RIGHT)
    cyclist = _stand(stage, place, bodies.random_cyclist(stage.rng), left_m)
    yield from stage.until_triggered()

    yield from _cross(stage, cyclist, place, lead_s=1.8, speed_mps=1.8, distance_m=-2 * left_m)


def pedestrian_after_turn(stage: Stage) -> Script:
    """A pedestrian crosses the route's exit, from the outside of the turn."""
    place = ahead(stage.route_exit(), 0.5)
    left_m, right_m = sidewalk_offset(place, LEFT), sidewalk_offset(place, RIGHT)
    start_m = right_m if turn_between(stage.start, place) > 0 else left_m
    yield from stage.until_triggered()

    walker = _stand(stage, place, bodies.random_walker(stage.rng), start_m)
    yield from _cross(stage, walker, place, lead_s=2.2, speed_mps=1.8, distance_m=left_m - right_m)


def pedestrians_at_junction(stage: Stage) -> Script:
    """Three pedestrians cross the mouth of the junction, each at their own pace."""
    place = Junction(stage.start).entry
    sidewalk_m = sidewalk_offset(place, RIGHT)
    yield from stage.until_triggered()

    stage.traffic.prepare_junction(clear_ego_entry=True)
    walkers = [
        _stand(stage, place, bodies.random_walker(stage.rng), sidewalk_m - back_m, ahead_m=ahead_m)
        for ahead_m, back_m in ((0.4, 1.5), (1.0, 2.5), (1.6, 0.5))
    ]
    yield from stage.until_near(place.pose, 12, or_s=3.5)
    stage.fired = True
    waited_s = 0.0
    starts_s = stage.rng.uniform(0, 1.5, len(walkers))
    for index in starts_s.argsort():
        yield from wait(starts_s[index] - waited_s)
        waited_s, walker = starts_s[index], walkers[index]
        distance_m = 2.3 * math.dist(walker.pose[:HEADING], place.pose[:HEADING])
        _set_off(walker, place, stage.rng.uniform(1.3, 2.0), distance_m)
    yield from _until_gone(*walkers)


def priority_taken(stage: Stage, *, lights: bool) -> Script:
    """An emergency vehicle rushes through the junction, against a red light if there are lights."""
    junction = Junction(stage.start)
    arm = junction.arms_from(stage.choice("direction", "right", ARMS_DEG))[0]
    source, sink = short_of_junction(arm, -30), ahead(exit_from(arm), 10)
    line = line_between(source, sink)
    path = path_of(trace(source, 60) if line is None else line)
    meeting = _meeting(stage, junction.entry, arm, path)
    signalled = lights and junction.has_lights
    signals = hold(stage, junction.lights(junction.entry)) if signalled else forever()
    yield from stage.until_triggered()

    def rushing() -> Script:
        yield from stage.until_near(meeting, 12, or_s=2.2)
        stage.fired = True
        vehicle.follow(path, start_m=0.0, vanish=True)
        vehicle.speed_mps = vehicle.target_speed_mps = 60 * KMH
        while vehicle.alive and vehicle.id not in stage.episode.touched_ids:
            yield
        vehicle.target_speed_mps = 0.0
        yield from wait(max(vehicle.remaining_m / (60 * KMH), STEP_S))
        vehicle.remove()
        yield from stage.until_past_junction()

    stage.traffic.prepare_junction(
        clear_junction=True,
        clear_ego_entry=True,
        remove_entries=[source],
        remove_exits=[sink],
        stop_entries=not lights,
    )
    vehicle = stage.put(source, bodies.random_emergency_vehicle(stage.rng))
    yield from race(signals, rushing())


def _meeting(stage: Stage, entry: Waypoint, arm: Waypoint, path: Floats) -> Floats:
    """(2,), where two arms' straight continuations cross.

    Opposite arms have no such point, so there it is where the path comes nearest to the route.
    """
    sine = math.sin(turn_between(entry, arm))
    if abs(sine) > 0.5:
        along_m = -to_local(arm.pose, entry.pose)[Y] / sine
        return to_world(np.array([along_m, 0.0]), arm.pose)
    route = stage.episode.plan.poses[:, None, :HEADING]
    gaps_m = np.linalg.norm(route - path[:, :HEADING], axis=-1).min(axis=0)
    nearest: Floats = path[gaps_m.argmin(), :HEADING]
    return nearest
