"""Finding places for scenarios. Each finder tries one random place, and may raise `SetupError`."""

from __future__ import annotations

import math
from typing import Callable

import numpy as np
from numpy.random import Generator

from ipad_sim.core.arrays import Bools, Floats
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.episode.corridor import lane_end, lanes_abreast, place_of
from ipad_sim.maps import LaneKind, Waypoint
from ipad_sim.maps.tables import LEFT, RIGHT, Z
from ipad_sim.scenarios.generator.survey import Site, Survey, require, stretch
from ipad_sim.scenarios.junction import Junction, exit_from
from ipad_sim.scenarios.places import (
    beside,
    cycle_line,
    line_between,
    runs_with,
    same_way,
    turn_between,
    ways_across,
)
from ipad_sim.world.paths import TRACE_LANE

Finder = Callable[[Survey, Generator], Site]

TURNS_DEG = {"left": (50, 130), "straight": (-25, 25), "right": (-130, -50)}

_RAMP_LEAST_M = 30.0
_CONFLICT_M = 2.0
_LANE_CHANGE_M = 8


def _position(row: Floats) -> Floats:
    return row[[X, Y, Z]]


def _flow(source: Floats, sink: Floats) -> dict[str, Floats]:
    return {"start_actor_flow": _position(source), "end_actor_flow": _position(sink)}


def _draw(rng: Generator, low: int, high: int) -> int:
    return int(rng.integers(low, high + 1))


def _turns(start: Waypoint, end: Waypoint, turn: str) -> bool:
    low, high = TURNS_DEG[turn]
    return low < math.degrees(turn_between(start, end)) < high


# Along a road.


def on_road(
    survey: Survey,
    rng: Generator,
    *,
    lanes: Callable[[Survey], Bools],
    least_m: int = 104,
    trigger_m: tuple[int, int] = (10, 14),
    behind_m: int = 0,
) -> Site:
    """A stretch with no junction. Most are 136 m long; towns with short blocks get less."""
    along = lanes(survey)
    start = survey.any_place(rng, along)
    length_m = 136 if rng.random() < 0.8 else _draw(rng, least_m, 136)
    stretch(start, -behind_m)
    return Site([stretch(start, length_m, along)], _draw(rng, *trigger_m))


def across_lanes(survey: Survey, rng: Generator) -> Site:
    """Two lane changes to the same side."""
    side = LEFT if rng.random() < 0.7 else RIGHT
    along = survey.passing_left if side == LEFT else survey.passing_right
    place, lines = survey.any_place(rng, along), []
    for _ in range(2):
        line = stretch(place, _draw(rng, 36, 42), along)
        lines.append(line[:-_LANE_CHANGE_M])
        place = beside(place_of(survey.town, line[-1]), side)
    return Site([*lines, stretch(place, 40)], 0)


# At a junction.


class Crossing:
    """A random way through a junction, with some road before and after.

    Args:
        control: "lights", "sign" or "none" for no lights; None for any.
        lane: The lane to enter by; by default any.
    """

    def __init__(
        self,
        survey: Survey,
        rng: Generator,
        turns: tuple[str, ...] = tuple(TURNS_DEG),
        control: str | None = None,
        approach_m: tuple[int, int] = (25, 33),
        lane: int | None = None,
    ) -> None:
        town = survey.town
        if lane is None:
            among = survey.entries if control is None else survey.entries & ~survey.lit
            lane = survey.any_lane(rng, survey.lit if control == "lights" else among)
        self.entry = entry = lane_end(town, lane)
        turn = turns[rng.integers(len(turns))]
        exits = [place for place in ways_across(entry) if _turns(entry, place, turn)]
        require(exits)
        self.exit = exits[rng.integers(len(exits))]
        self.before = stretch(entry, -_draw(rng, *approach_m))
        self.after = stretch(self.exit, _draw(rng, 33, 38))
        require(control != "sign" or survey.signed[self.before[:, TRACE_LANE].astype(int)].any())
        self.junction = Junction(place_of(town, self.before[0]))
        require(control in (None, "lights") or not self.junction.has_lights)
        headings = {
            round(turn_between(entry, arm) / (math.pi / 2)) % 4 for arm in self.junction.arms
        }
        self.roads = len(headings)
        require(self.roads >= 3)
        self.site = Site([self.before, self.after], _draw(rng, 2, 8 if approach_m[0] > 20 else 4))

    def meets(self, line: Floats | None) -> bool:
        """Whether another line crosses or joins this way."""
        own = line_between(self.entry, self.exit)
        if own is None or line is None:
            return False
        gaps_m = np.linalg.norm(own[:, None, :HEADING] - line[:, :HEADING], axis=-1)
        return bool(gaps_m.min() < _CONFLICT_M)


def at_junction(
    survey: Survey,
    rng: Generator,
    *,
    turns: tuple[str, ...] = ("left", "right"),
    control: str | None = None,
    approach_m: tuple[int, int] = (25, 33),
    sidewalks: bool = False,
) -> Site:
    crossing = Crossing(survey, rng, turns, control, approach_m)
    require(not sidewalks or survey.sidewalk[[crossing.entry.lane, crossing.exit.lane]].all())
    return crossing.site


def at_t_junction(survey: Survey, rng: Generator) -> Site:
    crossing = Crossing(survey, rng, approach_m=(28, 80))
    require(crossing.roads == 3)
    crossing.site.trigger_m = _draw(rng, 20, 26)
    return crossing.site


def against_flow(
    survey: Survey, rng: Generator, *, turn: str, control: str, join: bool = False
) -> Site:
    """A turn whose way meets the stream that the scenario will start, whichever lane it picks."""
    crossing = Crossing(survey, rng, (turn,), control)
    arms = crossing.junction.arms_from("opposite" if turn == "left" else "left")
    for arm in arms if turn == "left" else same_way(arms[0])[-1:]:
        stretch(arm, -25)
        sink = exit_from(arm, rightmost=join)
        require(_turns(arm, sink, "right" if join else "straight"))
        require(crossing.meets(line_between(arm, sink)))
    return crossing.site


def with_cross_traffic(survey: Survey, rng: Generator, *, control: str) -> Site:
    """A way that is crossed by traffic going straight on from the left or the right."""
    crossing = Crossing(survey, rng, control=control)
    crossing.site.direction = direction = "right" if rng.random() < 0.7 else "left"
    arm = crossing.junction.arms_from(direction)[0]
    stretch(arm, -30)
    require(crossing.meets(line_between(arm, exit_from(arm))))
    return crossing.site


def sharing_exit(survey: Survey, rng: Generator) -> Site:
    """A way whose exit also takes a stream from a side road."""
    crossing = Crossing(survey, rng)
    arms = [
        arm
        for arm in crossing.junction.arms
        if not _turns(crossing.entry, arm, "straight") and crossing.exit in ways_across(arm)
    ]
    require(arms)
    source = stretch(arms[rng.integers(len(arms))], -_draw(rng, 18, 25))[0]
    crossing.site.places = _flow(source, crossing.after[16])
    return crossing.site


def over_cycle_lane(survey: Survey, rng: Generator) -> Site:
    """A left turn across a cycle lane."""
    town = survey.town
    cycle_lane = survey.any_lane(
        rng, (town.lanes.kinds == LaneKind.BIKING) & (town.lanes.junction_ids >= 0)
    )
    sources = Waypoint(town, cycle_lane, 0.0).previous(_draw(rng, 12, 20))
    require(sources and not sources[0].is_junction)
    line = cycle_line(sources[0])
    arms = town.junction_arms(int(town.lanes.junction_ids[cycle_lane]))[0]
    require(arms)
    crossing = Crossing(survey, rng, ("left",), lane=arms[rng.integers(len(arms))])
    require(crossing.meets(line))
    crossing.site.places = _flow(line[0], line[-25])
    return crossing.site


# At a ramp.


def _is_ramp(place: Waypoint) -> bool:
    same, oncoming = lanes_abreast(place)
    return len(same) == 1 and not oncoming


def _inner_side(place: Waypoint) -> int:
    """The side on which an outer lane has a neighbour of its direction."""
    sides = [side for side in (LEFT, RIGHT) if (it := place.beside(side)) and runs_with(place, it)]
    require(len(sides) == 1)
    return sides[0]


def _apart_m(first: Waypoint, second: Waypoint) -> float:
    return math.dist(first.pose[:HEADING], second.pose[:HEADING])


def _changing_into(entry: Waypoint, rng: Generator) -> tuple[list[Floats], Floats]:
    """Lines that change from the inner lane to a junction's entry, and a source behind them."""
    approach_m = _draw(rng, 27, 31)
    outer = stretch(entry, -(approach_m + _draw(rng, 21, 25)))
    start = beside(place_of(entry.town, outer[-approach_m]), _inner_side(entry))
    return [stretch(start, 12), outer[12 + _LANE_CHANGE_M - approach_m :]], outer[0]


def at_off_ramp(survey: Survey, rng: Generator, *, flow_leaves: bool = False) -> Site:
    """The route moves to the outer lane and takes the ramp. The stream is in that lane."""
    town = survey.town
    ramp = Waypoint(town, survey.any_lane(rng, survey.exits & survey.single), 0.0)
    require(_is_ramp(ramp))
    arms = town.junction_arms(int(town.lanes.junction_ids[town.predecessors(ramp.lane)].max()))[0]
    entries = [end for lane in arms if ramp in ways_across(end := lane_end(town, lane))]
    require(len(entries) == 1 and _apart_m(entries[0], ramp) > _RAMP_LEAST_M)
    lines, source = _changing_into(entries[0], rng)
    onward = [place for place in ways_across(entries[0]) if len(same_way(place)) > 1]
    require(onward)
    sink = stretch(ramp if flow_leaves else onward[0], 15)[-1]
    after = stretch(ramp, _draw(rng, 33, 37))
    return Site([*lines, after], _draw(rng, 2, 6), _flow(source, sink))


def _on_ramp(survey: Survey, rng: Generator) -> tuple[Waypoint, Waypoint, Waypoint]:
    """The ends of a ramp and of the lane that it merges with, and where they go on as one."""
    ramp = lane_end(survey.town, survey.any_lane(rng, survey.entries & survey.single))
    exits = ways_across(ramp)
    require(_is_ramp(ramp) and len(exits) == 1 and _apart_m(ramp, exits[0]) > _RAMP_LEAST_M)
    mains = [
        arm
        for arm in Junction(ramp).arms
        if len(same_way(arm)) > 1 and exits[0] in ways_across(arm)
    ]
    require(mains)
    return ramp, mains[0], exits[0]


def past_on_ramp(survey: Survey, rng: Generator) -> Site:
    """The route keeps to the lane that a ramp joins."""
    ramp, main, merged = _on_ramp(survey, rng)
    lines = [stretch(main, -_draw(rng, 27, 32)), stretch(merged, _draw(rng, 33, 37))]
    places = {"other_actor_location": _position(stretch(ramp, -_draw(rng, 5, 10))[0])}
    return Site(lines, _draw(rng, 2, 8), places)


def into_ramp_flow(survey: Survey, rng: Generator) -> Site:
    """The route moves into the lane that a ramp's stream joins."""
    ramp, main, merged = _on_ramp(survey, rng)
    lines, after = _changing_into(main, rng)[0], stretch(merged, _draw(rng, 46, 58))
    return Site([*lines, after], _draw(rng, 2, 8), _flow(stretch(ramp, -45)[0], after[-10]))


def up_on_ramp(survey: Survey, rng: Generator) -> Site:
    """The route comes up a ramp and crosses the outer lane, which has the stream."""
    ramp, main, merged = _on_ramp(survey, rng)
    require(_inner_side(merged) == LEFT)
    outer = stretch(merged, 20, survey.passing_left)
    inner = stretch(beside(place_of(survey.town, outer[2 + _LANE_CHANGE_M]), LEFT), 38)
    lines = [stretch(ramp, -_draw(rng, 26, 29)), outer[:3], inner]
    return Site(lines, _draw(rng, 6, 8), _flow(stretch(main, -_draw(rng, 25, 40))[0], outer[-1]))
