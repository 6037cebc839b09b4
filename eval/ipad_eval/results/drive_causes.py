"""What went wrong in a drive, in plain sentences.

They say as much as the result knows: least for CARLA's evaluator, which gives no times or actors.
"""

import math
from itertools import zip_longest
from typing import NamedTuple

from ipad_eval.results.causes import CAUSES, COLLISIONS, Cause
from ipad_eval.results.outlines import Moment
from ipad_eval.results.standstills import STILL_M
from ipad_sim.episode.circumstances import Approach, Course, Party, Place, Side, Standstill
from ipad_sim.episode.records import OUT_OF_TIME, DriveResult, Event, Infraction, Status

_ENDINGS = {
    Status.BLOCKED: Infraction.BLOCKED,
    Status.DEVIATED: Infraction.ROUTE_DEVIATION,
    Status.TIMED_OUT: Infraction.ROUTE_TIMEOUT,
}
_NOUNS = {
    "walker": "pedestrian",
    "bicycle": "cyclist",
    "cone": "traffic cone",
    "prop": "object",
    "car_door": "open car door",
}
_MOTOR_VEHICLES = ("car", "van", "truck", "emergency_vehicle")
_ROAD_USERS = (*_MOTOR_VEHICLES, "walker", "bicycle")
_UNNAMED = {
    Infraction.COLLISION_VEHICLE: "a vehicle",
    Infraction.COLLISION_PEDESTRIAN: "a pedestrian",
    Infraction.COLLISION_LAYOUT: "an object",
}
_DEEDS = {
    Infraction.RED_LIGHT: "Ran a red light",
    Infraction.STOP_SIGN: "Did not stop at a stop sign",
    Infraction.OUTSIDE_LANES: "Left its lanes",
    Infraction.YIELD_TO_EMERGENCY_VEHICLE: "Did not make way for an emergency vehicle",
    Infraction.SCENARIO_TIMEOUT: "Took too long over a scenario",
    Infraction.ROUTE_DEVIATION: "Left the route",
    Infraction.BLOCKED: "Was counted as stuck",
    Infraction.ROUTE_TIMEOUT: "Ran out of time",
}
_PLACES = {
    Place.LIGHT: " at a traffic light",
    Place.LIGHT_THAT_WAS_GREEN: " at a traffic light, stayed there on green",
    Place.STOP_SIGN: " at a stop sign",
    Place.JUNCTION: " in a junction",
    Place.CLEAR_ROAD: " with nothing in its way",
}


class Mishap(NamedTuple):
    """One thing that went wrong.

    Attributes:
        words: A sentence without its full stop.
        time_s: The moment that the words name, if it is known.
        until_s: When it was over, if it lasted.
        actor_id: What was hit or stood in the way, as in `Actors.ids`.
        event: The infraction, if it was counted as one.
    """

    cause: Cause
    words: str
    time_s: float | None = None
    until_s: float | None = None
    actor_id: int | None = None
    event: Event | None = None


def plain_cause(result: DriveResult) -> str:
    """Why a drive did not succeed, in one sentence; empty if it did."""
    if result.problem:
        return result.problem
    found = mishaps(result)
    named = [each.words for each in foremost(found)]
    named[1:] = [words[0].lower() + words[1:] for words in named[1:]]
    more = len(found) - len(named)
    rest = [f"{more} more incident{'s' * (more > 1)}"] if more else []
    return "; ".join([*named, *rest]) + "." if named else ""


def mishaps(result: DriveResult) -> list[Mishap]:
    """Every infraction in order of time, and last whatever ended the drive short of its goal."""
    ending = _ENDINGS.get(result.status)
    pairs = zip_longest(result.events, result.approaches)
    found = [_infraction(event, approach) for event, approach in pairs if event.kind is not ending]
    return found if result.completed else [*found, _ending(result)]


def foremost(found: list[Mishap]) -> list[Mishap]:
    """The two at most that a summary names and a clip shows.

    They are the ending, then collisions, then the earliest.
    """

    def rank(index: int) -> tuple[bool, bool]:
        cause = found[index].cause
        is_ending = cause is Cause.NOT_COMPLETED or cause in map(CAUSES.get, _ENDINGS.values())
        return not is_ending, cause not in COLLISIONS

    return [found[index] for index in sorted(sorted(range(len(found)), key=rank)[:2])]


def moments_of(result: DriveResult) -> list[Moment]:
    """Its mishaps whose times are known."""
    return [
        Moment(
            text=f"{each.words}.",
            time_s=each.time_s,
            until_s=each.until_s,
            actor_id=each.actor_id,
            hit=each.cause in COLLISIONS,
        )
        for each in mishaps(result)
        if each.time_s is not None
    ]


def actor_name(kind: str, course: Course | None = None) -> str:
    """Such as "a parked van", from an `Event.actor_kind`."""
    noun = _NOUNS.get(kind, kind.replace("_", " "))
    if course is Course.PARKED and kind in _MOTOR_VEHICLES:
        noun = f"parked {noun}"
    elif course in (Course.PARKED, Course.STANDING) and kind in _ROAD_USERS:
        noun = f"{'standing' if kind == 'walker' else 'stopped'} {noun}"
    elif course is Course.ONCOMING and kind in _ROAD_USERS:
        noun = f"oncoming {noun}"
    elif course in (Course.FROM_LEFT, Course.FROM_RIGHT) and kind in _ROAD_USERS:
        noun = f"{noun} crossing {course.value}"
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def _infraction(event: Event, approach: Approach | None) -> Mishap:
    cause, when = CAUSES[event.kind], _at(event.time_s)
    pace = f", doing {abs(approach.speed_mps):.1f} m/s" if approach else ""
    if cause in COLLISIONS:
        if approach and approach.party:
            deed = _collision(approach, approach.party)
        else:
            other = actor_name(event.actor_kind) if event.actor_kind else _UNNAMED[event.kind]
            deed = f"Collided with {other}"
        return Mishap(cause, deed + when + pace, event.time_s, None, event.actor_id, event)
    words = _DEEDS[event.kind] + when
    if event.kind is Infraction.RED_LIGHT:
        words += pace
    elif event.distance_m is not None:
        words += f", for {event.distance_m:.{0 if event.distance_m >= 10 else 1}f} m in all"
    return Mishap(cause, words, event.time_s, event=event)


def _collision(approach: Approach, party: Party) -> str:
    other, side = actor_name(party.kind, party.course), approach.side
    if side is Side.REAR:
        return (
            f"Reversed into {other}"
            if approach.speed_mps < 0
            else f"Was hit from behind by {other}"
        )
    if side is Side.FRONT and approach.speed_mps > 0:
        return f"Hit {other}{' ahead' * (party.course is Course.SAME_WAY)}"
    if side in (Side.LEFT, Side.RIGHT) and party.course not in (
        Course.FROM_LEFT,
        Course.FROM_RIGHT,
    ):
        return f"Collided with {other} on its {side.value}"
    return f"Collided with {other}"


def _ending(result: DriveResult) -> Mishap:
    kind, end_s = _ENDINGS.get(result.status), result.measures.duration_s or None
    event = next((each for each in result.events if each.kind is kind), None)
    cause = CAUSES[kind] if kind else Cause.NOT_COMPLETED
    if stop := result.standstill:
        actor_id = stop.behind.id if stop.behind else None
        return Mishap(cause, _standstill(stop), stop.time_s, stop.until_s or end_s, actor_id, event)
    if kind:
        words = _DEEDS[kind] + _at(end_s)
    elif result.status in OUT_OF_TIME:
        words = f"Ran out of time{_at(end_s)}"
    else:
        words = f"Ended{_at(end_s)} with the status “{result.status_text}”"
    if length_m := result.measures.route_length_m:
        words += f", after {length_m * result.scores.score_route / 100:.0f} of {length_m:.0f} m"
    return Mishap(cause, words, end_s, event=event)


def _standstill(stop: Standstill) -> str:
    where = _PLACES[stop.place] if stop.place else ""
    if other := stop.behind:
        word = "behind" if other.kind in _MOTOR_VEHICLES else "before"
        where = f" {word} {actor_name(other.kind, other.course)}"
    began = f"Stopped at {stop.time_s:.0f} s" if stop.set_off else "Stood at the start"
    if stop.until_s is not None:
        sequel = f"waited {stop.until_s - stop.time_s:.0f} s, then ran out of time"
    elif stop.crept_m >= STILL_M:
        sequel = f"crept only {stop.crept_m:.0f} m further"
    else:
        sequel = "never moved again" if stop.set_off else "never moved"
    return f"{began}{where} and {sequel}"


def _at(time_s: float | None) -> str:
    """Halves round up, as the replay's clock does."""
    return "" if time_s is None else f" at {math.floor(10 * time_s + 0.501) / 10:g} s"
