"""Background traffic, kept around the ego as Bench2Drive keeps it, and what scenarios ask of it.

Cars ahead wait for the ego, cars behind catch up with it, and sources add cars behind it, in the
oncoming lanes and on the arms of the junction that it nears.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.episode.cars import HIDDEN_AHEAD_M, HIDDEN_M, IN_LANE_M, Cars
from ipad_sim.episode.corridor import (
    Corridor,
    Junction,
    lane_end,
    place_of,
    trace,
    until_junction,
)
from ipad_sim.maps import RoutePlan, Waypoint
from ipad_sim.world import paths
from ipad_sim.world import table as t
from ipad_sim.world.actors import Actor
from ipad_sim.world.paths import PROJECTED_ALIGNMENT, PROJECTED_ALONG, PROJECTED_OFFSET
from ipad_sim.world.simulation import NO_WAY, Simulation

CARS_AHEAD = CARS_BEHIND = 2
"""In each lane that runs the ego's way."""
CRUISE_MPS = 30 / 3.6
"""Bench2Drive's traffic takes the ego's speed limit, which in CARLA is this until a sign is passed.

OpenDRIVE's limits play no part: the published runs show this speed on roads that state far more.
"""
TOP_SPEED_MPS = 2 * CRUISE_MPS
"""Of cars that catch up with the ego."""
ONCOMING_SOURCE_M = 80.0
ARM_SOURCE_M, ARM_LEAST_M, ARM_SPACING_M, ARM_CARS, ARM_CHANCE = 40, 15, 15.0, 6, 0.8
FORGET_M = 60.0
JAM_S = 52.0

_ROAD_HALF_WIDTH_M = 16.0
_AHEAD_M = 300
_PRESENT_PASS_M = 80
_GENTLE_MPS2 = 3.0


def _snap(row: float) -> float:
    """Sources move in steps, so that the lanes abreast of them are seldom looked up."""
    return round(row / 5) * 5.0


@dataclass
class _Visit:
    """The traffic at one junction of the route, from the ego's approach until it has left."""

    junction: Junction
    arms: list[Floats] | None = None
    """Traces from each source to the junction; None until the ego is near."""
    keep_empty: bool = False
    hold_arms: bool = False
    trail_ego: bool = False
    exit_room_m: float = 0.0
    closed: list[Floats] = field(default_factory=list)


class Traffic:
    """The background cars of one episode. Scenarios set the attributes through `Stage.changed`.

    Attributes:
        cars: The cars themselves.
        cruise_mps: Of a car that neither waits for the ego nor catches up with it.
        max_speed_mps: Of every background car.
        spacing_m: Between cars on the ego's road.
        extra_space_m: Added to the distance at which the cars ahead wait for the ego.
        sources_behind: Whether cars are added behind the ego.
        oncoming: Whether oncoming cars are added.
        oncoming_spacing_m: How far an oncoming car gets before the next one starts.
    """

    def __init__(
        self,
        simulation: Simulation,
        ego: Actor,
        plan: RoutePlan,
        rng: np.random.Generator,
        cruise_mps: float = CRUISE_MPS,
    ) -> None:
        self.cruise_mps = cruise_mps
        self.max_speed_mps = 2 * cruise_mps
        self.spacing_m = 15.0
        self.extra_space_m = 0.0
        self.sources_behind = True
        self.oncoming = True
        self.oncoming_spacing_m = 40.0

        self._town, self._fleet = simulation.town, simulation.fleet
        self._ego, self._rng = ego, rng
        self.cars = Cars(simulation, ego, rng)
        self._corridor = corridor = Corridor(self._town, plan)
        self._here = corridor.row_at(0.0)
        self._simulation, self._ego_moved_at_s = simulation, 0.0
        self._visits = [
            _Visit(junction)
            for junction in corridor.junctions
            if self._here < junction.entry <= corridor.goal
        ]
        self._halted_ids: dict[object, Ints] = {}
        self._closed: dict[object, Floats] = {}

    # What scenarios ask for.

    @contextmanager
    def halted(self, *, ahead: bool) -> Iterator[None]:
        """Keep still the cars on the ego's road that are now ahead of it, or behind."""
        cars, along_m, on_road = self._survey()
        cars, key = cars[on_road & ((along_m > 0) == ahead)], object()
        self._halted_ids[key] = self.cars.field("id", cars)
        self.cars.set_target_speeds(cars, 0.0)
        try:
            yield
        finally:
            del self._halted_ids[key]

    def leader(self) -> Actor | None:
        """The nearest background car ahead on the route itself."""
        cars, along_m = self._cars_ahead()
        return self._fleet.by_slot[int(cars[along_m.argmin()])] if len(cars) else None

    def leave_space(self, distance_m: float) -> None:
        """Move the cars ahead in the ego's lane forwards, until the first is this far from it."""
        cars, along_m = self._cars_ahead()
        self.cars.shift(cars, distance_m - along_m.min(initial=math.inf))

    def clear_around(self, x: float, y: float, radius_m: float, *, oncoming: bool = False) -> None:
        """Remove the cars near a point; with `oncoming`, only those that drive against the ego."""
        cars = self.cars.slots
        xs, ys, headings, _ = self.cars.places(cars).T
        near = np.hypot(xs - x, ys - y) < radius_m
        against = np.cos(headings - self._ego.pose[t.HEADING]) < 0
        self.cars.remove(cars[near & against if oncoming else near])

    @contextmanager
    def lane_closed(
        self, place: Waypoint, *, behind_m: float = 100, ahead_m: float = 200, refill: bool = True
    ) -> Iterator[None]:
        """Keep a stretch of lane empty. With `refill`, it then gets cars again ahead of the ego."""
        line = np.concatenate([trace(place, -behind_m)[:0:-1], trace(place, ahead_m)])
        self.cars.remove(self.cars.on(line)[0])
        key = object()
        self._closed[key] = line
        try:
            yield
        finally:
            del self._closed[key]
        if refill:
            self._refill(line)

    def prepare_junction(
        self,
        *,
        clear_junction: bool = False,
        clear_ego_entry: bool = False,
        remove_entries: Iterable[Waypoint] = (),
        remove_exits: Iterable[Waypoint] = (),
        stop_entries: bool = False,
        extend_road_exit_m: float = 0.0,
    ) -> None:
        """Make room for a scenario at the route's next junction, until the ego has left it.

        Args:
            clear_junction: Remove each car as it enters the junction.
            clear_ego_entry: Remove the cars between the ego and the junction, and make those
                behind the ego keep their distance.
            remove_entries: Places on lanes that lead to the junction, which are kept empty.
            remove_exits: Likewise, on lanes that leave it.
            stop_entries: Halt the cars on the other arms.
            extend_road_exit_m: Put the cars on the route's exit this much further on.
        """
        if not self._visits:
            return
        visit = self._visits[0]
        visit.keep_empty |= clear_junction
        visit.hold_arms |= stop_entries
        visit.trail_ego |= clear_ego_entry
        visit.exit_room_m += extend_road_exit_m
        cars, along_m, on_road = self._survey()
        past_exit = along_m > visit.junction.exit - self._here
        self.cars.shift(cars[on_road & past_exit], extend_road_exit_m)
        if clear_ego_entry:
            self.cars.remove(cars[on_road & (along_m > 0) & ~past_exit])
        for place in remove_entries:
            behind, ahead = trace(place, -100), until_junction(trace(place, 100))
            self._close(np.concatenate([behind[:0:-1], ahead]), visit.closed)
        for place in remove_exits:
            behind, ahead = until_junction(trace(place, -100)), trace(place, 100)
            self._close(np.concatenate([behind[:0:-1], ahead]), visit.closed)

    # What the episode asks for.

    def populate(self) -> None:
        """Put the first cars ahead of the ego and behind it, short of any junction.

        They move as the ego does. If it starts at speed, it has room to react and brake gently.
        """
        speed_mps = min(self._ego_mps, self.cruise_mps)
        junctions = [junction.id for junction in self._corridor.junctions]
        for place in self._corridor.abreast(self._here)[0]:
            for direction, count in ((1, CARS_AHEAD), (-1, CARS_BEHIND)):
                line = trace(place, direction * count * self.spacing_m)
                crossing = np.flatnonzero(np.isin(line[:, paths.TRACE_JUNCTION], junctions))
                line = line[: crossing.min(initial=len(line))]
                for row in line[int(self.spacing_m) :: int(self.spacing_m)]:
                    self._add(place_of(self._town, row), speed_mps, hidden=False)
        if ego_mps := self._ego_mps:
            self.leave_space(self.spacing_m + ego_mps + ego_mps**2 / (2 * _GENTLE_MPS2))

    def ego_way(self, progress_m: float) -> Floats:
        """The ego's claim on the junction that it is entering, for `Simulation.step`."""
        self._here = self._corridor.row_at(progress_m)
        if not self._visits:
            return NO_WAY
        junction, line = self._visits[0].junction, self._corridor.line
        ahead_m = junction.entry - self._here - self._ego.body.size_m[0] / 2
        if ahead_m > 1.5 * self._ego_mps - 1.0:
            return NO_WAY
        rest = line[max(junction.entry, int(self._here) - 2) : junction.exit]
        return np.concatenate([line[junction.entry : junction.entry + 1], rest])

    def manage(self) -> None:
        """Add and remove cars, and set their speeds. Twice a second is enough."""
        if self._visits and self._here >= self._visits[0].junction.exit:
            del self._visits[0]
        detection_m = 30 + 1.5 * self._ego_mps
        near = [
            visit
            for visit in self._visits[:3]
            if visit.arms is not None or visit.junction.entry - self._here < detection_m
        ]
        self.cars.maintain()
        self._free_the_ego()
        self._prune(near)
        for visit in near:
            self._feed_arms(visit)
        self._feed_road(at_junction=bool(near))
        if self.oncoming and not near:
            self._feed_oncoming()
        self._pace(near)

    # Which cars there should be.

    @property
    def _ego_mps(self) -> float:
        return max(self._ego.speed_mps, 0.0)

    def _survey(self) -> tuple[Ints, Floats, Bools]:
        """The cars, how far ahead of the ego each is, and whether it drives on the ego's road."""
        cars = self.cars.slots
        first = max(int(self._here) - 100, 0)
        line, places = self._corridor.line[first : first + 400], self.cars.places(cars)
        found = paths.project(line, places)
        # A route may come along the same lane again. A car on it belongs to the present pass.
        near_end = int(self._here) - first + _PRESENT_PASS_M
        later = np.flatnonzero(found[:, PROJECTED_ALONG] > near_end)
        if len(later):
            near = paths.project(line[:near_end], places[later])
            again = np.abs(near[:, PROJECTED_OFFSET]) < np.abs(found[later, PROJECTED_OFFSET]) + 1
            again &= (near[:, PROJECTED_ALIGNMENT] > 0.8) & (near[:, PROJECTED_ALONG] > 0)
            again &= near[:, PROJECTED_ALONG] < near_end - 2
            found[later[again]] = near[again]
        on_road = np.abs(found[:, PROJECTED_OFFSET]) < _ROAD_HALF_WIDTH_M
        on_road &= found[:, PROJECTED_ALIGNMENT] > 0.8
        return cars, found[:, PROJECTED_ALONG] + first - self._here, on_road

    def _cars_ahead(self) -> tuple[Ints, Floats]:
        """Those on the route itself, short of where a long one may come round again."""
        return self.cars.on(self._corridor.line[int(self._here) :][:_AHEAD_M])

    def _halted(self, cars: Ints) -> Bools:
        halted = np.zeros(len(cars), bool)
        for ids in self._halted_ids.values():
            halted |= (self.cars.field("id", cars)[:, None] == ids).any(axis=1)
        return halted

    def _add(self, place: Waypoint, speed_mps: float, *, hidden: bool = True) -> None:
        closed = [*self._closed.values(), *(self._visits[0].closed if self._visits else ())]
        offsets_m = (paths.project(line, trace(place, 0))[0, PROJECTED_OFFSET] for line in closed)
        if all(abs(offset_m) > IN_LANE_M for offset_m in offsets_m):
            self.cars.add(place, speed_mps, hidden=hidden)

    def _close(self, line: Floats, closed: list[Floats]) -> None:
        if len(line):
            closed.append(line)
            self.cars.remove(self.cars.on(line)[0])

    def _refill(self, line: Floats) -> None:
        spacing_m = self.spacing_m + 2 * self._ego_mps
        abreast_m = paths.project(line, self.cars.places(np.array([self._ego.slot])))
        for car in range(CARS_AHEAD):
            ahead_m = max(spacing_m, HIDDEN_AHEAD_M + 1)
            row = int(abreast_m[0, PROJECTED_ALONG] + ahead_m + car * spacing_m)
            if 0 <= row < len(line):
                self._add(place_of(self._town, line[row]), self._ego_mps)

    def _prune(self, near: list[_Visit]) -> None:
        cars, along_m, on_road = self._survey()
        xs, ys, headings, _ = self.cars.places(cars).T
        ego_x, ego_y, _ = self._ego.pose
        dx, dy = xs - ego_x, ys - ego_y
        leaving = dx * np.cos(headings) + dy * np.sin(headings) > 0
        gone = (np.hypot(dx, dy) > FORGET_M) & ((along_m < 0) | (leaving & ~on_road))
        for visit in near:
            if visit.keep_empty:
                inside = self.cars.field("along_m", cars) > self.cars.crossings("entry_m", cars)
                gone |= inside & (self.cars.crossings("junction", cars) == visit.junction.id)
        # A queue that waits for the ego must not reach back to it, so it loses its first car.
        blockers = self._fleet.table.rows["blocker"]
        blockers = np.where(blockers == t.NO_SLOT, self._ego.slot, blockers)
        heads = blockers[blockers[cars[on_road & (along_m > 0)]]]
        held_back = self.cars.field("target_speed_mps", cars) < 1
        waiting = (along_m > HIDDEN_AHEAD_M) & held_back & ~self._halted(cars)
        for i in np.flatnonzero(waiting & on_road).tolist():
            gone[i] |= cars[i] in heads
        self.cars.remove(cars[gone])

    def _free_the_ego(self) -> None:
        """Remove cars that have stood in the ego's way for longer than any light is red.

        A queue that only inches on starts its cars' clocks anew, so the ego's own wait counts too.
        """
        if self._ego_mps > 0:
            self._ego_moved_at_s = self._simulation.time_s
            return
        has_waited = self._simulation.time_s - self._ego_moved_at_s > JAM_S
        limit_s = 0.0 if has_waited else JAM_S
        if (self.cars.field("standing_s", self.cars.slots) > limit_s).any():
            cars, along_m = self._cars_ahead()
            jammed = (self.cars.field("standing_s", cars) > limit_s) & ~self._halted(cars)
            self.cars.remove(cars[jammed & (along_m < HIDDEN_M)])

    def _feed_road(self, *, at_junction: bool) -> None:
        back_m = CARS_BEHIND * self.spacing_m
        exits = [j.exit + 1 for j in self._corridor.junctions if j.entry < self._here]
        source = max([_snap(self._here - back_m), 0.0, *exits])
        if source > self._here - HIDDEN_M:
            return
        trailing = any(visit.trail_ego for visit in self._visits[:1])
        ego_m = self._here - source
        for place in self._corridor.abreast(source)[0]:
            cars, along_m = self.cars.on(trace(place, ego_m + 100 + self.extra_space_m))
            if (along_m > ego_m).sum() > CARS_AHEAD and not at_junction:
                if along_m.max() > ego_m + HIDDEN_AHEAD_M:
                    self.cars.remove(cars[along_m == along_m.max()])
            elif (
                self.sources_behind
                and not trailing
                and len(cars) < CARS_AHEAD + CARS_BEHIND
                and along_m.min(initial=math.inf) > self.spacing_m
            ):
                speed_mps = self.cars.field("speed_mps", cars).min(initial=self._ego_mps)
                self._add(place, min(speed_mps, self.max_speed_mps))

    def _feed_oncoming(self) -> None:
        entries = [j.entry - 3 for j in self._corridor.junctions if j.entry > self._here]
        source = min(
            [_snap(self._here + ONCOMING_SOURCE_M), len(self._corridor.line) - 1, *entries]
        )
        for place in self._corridor.abreast(source)[1]:
            if not len(self.cars.on(trace(place, self.oncoming_spacing_m))[0]):
                self._add(place, 0.0)

    def _feed_arms(self, visit: _Visit) -> None:
        if visit.arms is None:
            visit.arms = self._open_junction(visit)
        for arm in visit.arms:
            cars, along_m = self.cars.on(arm)
            if len(cars) < ARM_CARS and along_m.min(initial=math.inf) > ARM_SPACING_M:
                self._add(place_of(self._town, arm[0]), 0.0)

    def _open_junction(self, visit: _Visit) -> list[Floats]:
        """Put cars on the route's exit from a junction, and choose the arms that get a source."""
        junction, town = visit.junction, self._town
        for place in self._corridor.abreast(junction.exit + 1)[0]:
            line = trace(place, visit.exit_room_m + 3 * ARM_SPACING_M)
            for row in line[int(visit.exit_room_m + 2 * ARM_SPACING_M) :: int(ARM_SPACING_M)]:
                if row[paths.TRACE_JUNCTION] < 0:
                    self._add(place_of(town, row), 0.0)
        own = self._corridor.line[max(junction.entry - 1, 0)][None]
        arms = []
        for lane in junction.entry_lanes:
            arm = until_junction(trace(lane_end(town, lane), -ARM_SOURCE_M))[::-1].copy()
            if len(arm) > ARM_LEAST_M and self._rng.random() < ARM_CHANCE:
                _, offset_m, alignment = paths.project(arm, own)[0]
                if abs(offset_m) > _ROAD_HALF_WIDTH_M or alignment < 0.9:
                    arms.append(arm)
        return arms

    # How fast they go.

    def _pace(self, near: list[_Visit]) -> None:
        cars, along_m, on_road = self._survey()
        ego_mps = self._ego_mps
        wait_m = (CARS_AHEAD + 1) * self.spacing_m + 1.7 * ego_mps + self.extra_space_m
        ahead = np.clip((wait_m - along_m) / self.spacing_m, 0.0, 1.0)
        behind = np.minimum(1 - along_m / self.spacing_m, 2.0)
        if any(visit.trail_ego for visit in self._visits[:1]):
            behind = np.clip(ego_mps / self.cruise_mps - along_m / self.spacing_m - 1, 0.0, 1.0)
        elif near:
            behind = np.ones(len(cars))
        shares = np.where(on_road, np.where(along_m > 0, ahead, behind), 1.0)

        has_claim = self.cars.field("has_claim", cars)
        shares[has_claim & (along_m > 0)] = 1.0
        for visit in near:
            # Cars ahead do not wait for the ego until they are well clear of its junction.
            clear_m = visit.junction.exit - self._here + 2 * ARM_SPACING_M + visit.exit_room_m
            shares[(along_m > 0) & (along_m < clear_m)] = 1.0
            if visit.hold_arms:
                bound = self.cars.crossings("junction", cars) == visit.junction.id
                shares[bound & ~on_road & ~has_claim] = 0.0
        shares[self._halted(cars)] = 0.0
        self.cars.set_target_speeds(cars, np.minimum(shares * self.cruise_mps, self.max_speed_mps))
