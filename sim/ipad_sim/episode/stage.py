"""What every scenario is written with: its parameters, its actors, and things to wait for.

A scenario is a generator function of a `Stage`. All that it does before `until_triggered` is its
set-up, which runs before the first step. After that, each `yield` lets one step pass.

Scenarios may overlap, so each changes the traffic, the lights and the criteria only through context
managers, which undo that change and no other.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from difflib import get_close_matches
from functools import cached_property
from typing import Callable

import numpy as np

from ipad_sim.core.arrays import Bools, Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y, to_world
from ipad_sim.core.planning import Command
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.episode.corridor import BEYOND_M, pose_near
from ipad_sim.episode.episode import Episode
from ipad_sim.episode.hazard import FaultyScript, Scenario, SetupError
from ipad_sim.episode.records import Infraction
from ipad_sim.episode.roadway import Roadway, reach_m
from ipad_sim.maps import LaneKind, ScenarioSpec, Waypoint
from ipad_sim.maps.tables import LEFT, RIGHT
from ipad_sim.world.actors import Actor, Body, random_car

Script = Generator[None, None, None]
Play = Callable[["Stage"], Script]

KMH = 1 / 3.6
"""In metres a second."""
PATIENCE_S = 240.0

PARAMETERS = (
    "behind_vehicle_distance",
    "bicycle_drive_distance",
    "bicycle_speed",
    "blocker_model",
    "crossing_angle",
    "direction",
    "distance",
    "end_actor_flow",
    "end_location",
    "flow_distance",
    "flow_speed",
    "frequency",
    "front_vehicle_distance",
    "offset",
    "other_actor_location",
    "source_dist_interval",
    "speed",
    "start_actor_flow",
)
"""Of all types together, since official files give some types parameters that they do not read."""

_ENDED = object()
_AT_START_M = 3.0
_CLEAR_BEHIND_M = 100.0
_MOST = 1000.0
_LANE_REACH_M = 10.0
_TURNS = (Command.LEFT, Command.RIGHT, Command.STRAIGHT)


def race(*scripts: Script) -> Script:
    """Run scripts side by side until one of them ends."""
    try:
        while True:
            for script in scripts:
                next(script)
            yield
    except StopIteration:
        return
    finally:
        for script in scripts:
            script.close()


def in_turn(*scripts: Script) -> Script:
    for script in scripts:
        yield from script


def forever() -> Script:
    while True:
        yield


def wait(duration_s: float) -> Script:
    for _ in range(round(duration_s / STEP_S)):
        yield


def is_ahead(pose: Floats, of: Floats, by_m: float = 0.0) -> bool:
    """Whether one pose is more than `by_m` in front of another."""
    x, y, heading = of.tolist()
    return bool((pose[X] - x) * math.cos(heading) + (pose[Y] - y) * math.sin(heading) > by_m)


class Stage(Scenario):
    """One scenario in one episode. Distances to the ego are to its centre, as in CARLA.

    Attributes:
        start: The place of the trigger.
        verdict: What to do if the route ends before the script does.
    """

    def __init__(
        self, episode: Episode, spec: ScenarioSpec, play: Play, known: Collection[str] = PARAMETERS
    ) -> None:
        for name in spec.parameters:
            if name not in known:  # A misspelt one would silently give way to the default.
                close = get_close_matches(name.lower(), known, n=1)
                cure = f"Did you mean {close[0]}?" if close else "Remove it."
                raise SetupError(f"it has no parameter {name}. {cure}")
        self.episode, self.spec = episode, spec
        self.rng, self.traffic = episode.rng, episode.traffic
        self.verdict: Callable[[], None] | None = None
        trigger = np.append(spec.trigger_pose[:HEADING], spec.trigger_elevation_m)
        self.start = self._locate("trigger_point", trigger, LaneKind.DRIVING)
        self._trigger_point = episode.plan.trigger_index(spec) or 0
        self._cast: list[Actor] = []
        self._kept = ExitStack()
        self._is_set_up = self._drives_actors = False
        self._script = play(self)
        with self._cleared_on_failure():
            if next(self._script, _ENDED) is _ENDED or not self._is_set_up:
                raise FaultyScript("it must first `yield from stage.until_triggered()`.")

    def run(self) -> Script:
        with self._cleared_on_failure():
            for _ in self._script:
                if self._drives_actors:
                    self._roadway.renew_paths()
                yield
        self._clear()

    @contextmanager
    def _cleared_on_failure(self) -> Iterator[None]:
        try:
            yield
        except SetupError:
            self._clear()
            raise
        except InputError as error:
            self._clear()
            raise SetupError(str(error)) from error

    def _clear(self) -> None:
        self._kept.close()
        self.remove_actors()

    def close(self) -> None:
        self._script.close()
        self._clear()

    def finish(self) -> None:
        if self.verdict is not None:
            self.verdict()

    # Parameters.

    def number(self, name: str, default: float, low: float = 0.0, high: float = _MOST) -> float:
        value = self.spec.number(name, default)
        if not low <= value <= high:
            raise SetupError(f"its {name} is {value:g}, and must be from {low:g} to {high:g}.")
        return value

    def gaps(self, name: str, default: tuple[float, float]) -> tuple[float, float]:
        """The least and greatest spacing of a stream."""
        low, high = self.spec.interval(name, default)
        if not 1 <= low <= high <= _MOST:
            raise SetupError(f"its {name} must rise within 1 to {_MOST:g}, not {low:g}-{high:g}.")
        return low, high

    def choice(self, name: str, default: str, choices: Collection[str]) -> str:
        value = self.spec.text(name, default)
        if value not in choices:
            raise SetupError(f"its {name} is {value!r}, and must be one of: {', '.join(choices)}.")
        return value

    def side(self) -> int:
        """The `direction` parameter, as LEFT or RIGHT."""
        return LEFT if self.choice("direction", "right", ("left", "right")) == "left" else RIGHT

    def place(self, name: str, kinds: LaneKind = LaneKind.DRIVING) -> Waypoint:
        """The place on a lane that a position parameter names."""
        return self._locate(name, self.spec.position(name), kinds)

    def _locate(self, name: str, position: Floats, kinds: LaneKind) -> Waypoint:
        x, y, z = position.tolist()
        place = self.episode.town.locate(x, y, z, kinds=kinds, within_m=_LANE_REACH_M)
        if place is None:
            kind = str(kinds.name).lower()
            raise SetupError(f"its {name} is over {_LANE_REACH_M:g} m from any {kind} lane.")
        return place

    def route_exit(self) -> Waypoint:
        """Where the route leaves the first junction after the trigger."""
        plan = self.episode.plan
        point = self._first_point_after(np.isin(plan.commands, _TURNS))
        if point is None:
            raise SetupError("its route must cross a junction after the trigger.")
        return Waypoint(self.episode.town, int(plan.lanes[point]), plan.lane_distances_m[point])

    def _first_point_after(self, marked: Bools) -> int | None:
        ends = np.flatnonzero(marked[:-1] & ~marked[1:]) + 1
        ends = ends[ends > self._trigger_point]
        return int(ends[0]) if len(ends) else None

    # Actors.

    def put(
        self,
        place: Waypoint,
        body: Body | None = None,
        *,
        ahead_m: float = 0.0,
        left_m: float = 0.0,
        turn_rad: float = 0.0,
    ) -> Actor:
        """Stand an actor, by default some car, near a place until the scenario ends."""
        pose = pose_near(place, ahead_m=ahead_m, left_m=left_m, turn_rad=turn_rad)
        return self._add(body or random_car(self.rng), pose, place.elevation_m)

    def _add(self, body: Body, pose: Floats, elevation_m: float) -> Actor:
        actor = self.episode.simulation.place(body, pose, elevation_m)
        self._cast.append(actor)
        return actor

    def remove_actors(self) -> None:
        """Remove every actor that `put` has added."""
        while self._cast:
            self._cast.pop().remove()

    # Along the route. Lanes count from the route's own, 0, and upwards to the left.

    @property
    def ego(self) -> Actor:
        return self.episode.ego

    def start_ego(self, speed_mps: float) -> None:
        """Begin the drive at a speed, in a lane that is kept clear of background traffic."""
        if self._is_set_up or self.ego_distance_m(self.start.pose) > _AT_START_M:
            raise SetupError("it sets the ego's speed, so its trigger must be the route's start.")
        if self.episode.route.conditions.start_speed_mps:
            raise SetupError("it sets the ego's speed itself. Remove start_speed_mps.")
        self.ego.speed_mps = speed_mps
        self.clear_lane(0)

    def clear_lane(self, lane: int) -> None:
        """Keep background traffic out of a lane, up to the route's end, until the scenario ends."""
        along_m = self._roadway.locate(self.ego)[0]
        place, _ = self._roadway.on_lane(along_m, lane)
        behind_m, ahead_m = _CLEAR_BEHIND_M, self._roadway.end_m - along_m + BEYOND_M
        if math.cos(place.pose[HEADING] - self.ego.pose[HEADING]) < 0:  # An oncoming lane.
            behind_m, ahead_m = ahead_m, behind_m
        self.keep(self.traffic.lane_closed(place, behind_m=behind_m, ahead_m=ahead_m, refill=False))

    def put_ahead(
        self, body: Body, gap_m: float, *, lane: int = 0, left_m: float = 0.0, turn_rad: float = 0.0
    ) -> Actor:
        """Stand an actor with its near end `gap_m` ahead of the ego's front, along the route."""
        along_m = self._roadway.ego_front_m + gap_m + reach_m(body, turn_rad)
        left_m += self._roadway.on_lane(along_m, lane)[1]
        return self._add(body, *self._roadway.pose(along_m, left_m, turn_rad))

    def gap_to(self, actor: Actor) -> float:
        """From the ego's front to an actor's near end, along the route; negative once past it."""
        along_m, _, turn_rad = self._roadway.locate(actor)
        return along_m - reach_m(actor.body, turn_rad) - self._roadway.ego_front_m

    def gap_to_junction(self) -> float:
        """Likewise, to the start of the junction that the ego is in or comes to next."""
        front_m = self._roadway.ego_front_m
        return self._roadway.junction_after(front_m) - front_m

    def drive(self, actor: Actor, speed_mps: float, *, rate_mps2: float | None = None) -> None:
        """Have an actor go along the road, heeding nothing, at a speed: at once, or at a rate."""
        self._drives_actors = True
        if not actor.remaining_m:
            self._roadway.send(actor)
        actor.target_speed_mps = speed_mps
        if rate_mps2 is None:
            actor.speed_mps = speed_mps
        else:
            actor.acceleration_mps2 = actor.braking_mps2 = rate_mps2

    def change_lane(self, actor: Actor, lane: int, *, over_m: float) -> None:
        """Have an actor that drives move to the centre of a lane, within a distance."""
        if actor.alive and not actor.remaining_m:
            raise InputError("Only an actor that drives can change lanes. Call `drive` first.")
        if not over_m > 0:
            raise InputError(f"A lane change needs some distance, not over_m={over_m}.")
        _, left_m = self._roadway.on_lane(self._roadway.locate(actor)[0], lane)
        self._roadway.send(actor, left_m, over_m)

    def go_straight(self, actor: Actor, speed_mps: float, distance_m: float) -> None:
        """Send an actor the way that it faces, to vanish after a distance."""
        self._roadway.release(actor)
        ends = to_world(np.array([[0.0, 0.0], [distance_m, 0.0]]), actor.pose)
        actor.follow(np.column_stack([ends, [actor.elevation_m] * 2]), start_m=0.0, vanish=True)
        actor.speed_mps = actor.target_speed_mps = speed_mps

    @cached_property
    def _roadway(self) -> Roadway:
        return Roadway(self.episode)

    # Changes to the episode.

    def changed(self, target: object, **values: object) -> AbstractContextManager[None]:
        """Give attributes of the traffic or the criteria other values during a `with` block."""
        return self.episode.changes.during(target, **values)

    def keep(self, change: AbstractContextManager[None]) -> None:
        """Make a change now, such as `traffic.halted`, and undo it when the scenario ends."""
        self._kept.enter_context(change)

    def change(self, target: object, **values: object) -> None:
        """Give attributes other values until the scenario ends."""
        self.keep(self.changed(target, **values))

    # Things to wait for.

    @property
    def time_s(self) -> float:
        return self.episode.time_s

    @property
    def ego_speed_mps(self) -> float:
        return self.episode.ego.speed_mps

    def ego_distance_m(self, pose: Floats) -> float:
        centre = self.episode.ego_centre
        return math.hypot(pose[X] - centre[X], pose[Y] - centre[Y])

    def until_triggered(self) -> Script:
        """End the set-up. The episode resumes the script when the ego reaches the trigger."""
        self._is_set_up = True
        yield

    def until(self, holds: Callable[[], object], *, for_s: float = 0.0) -> Script:
        """Until something is true, and has been for a time without a break."""
        steps = 0
        while (steps := steps + 1 if holds() else 0) <= round(for_s / STEP_S):
            yield

    def until_near(self, pose: Floats, distance_m: float, *, or_s: float = 0.0) -> Script:
        """Until the ego is within a distance of a pose, or within a time at its present speed."""
        while self.ego_distance_m(pose) >= max(distance_m, or_s * self.ego_speed_mps):
            yield

    def until_past(self, pose: Floats, *, within_m: float = math.inf) -> Script:
        while not (
            is_ahead(self.episode.ego_centre, pose) and self.ego_distance_m(pose) < within_m
        ):
            yield

    def until_driven(self, distance_m: float) -> Script:
        while distance_m > 0:
            yield
            distance_m -= self.ego_speed_mps * STEP_S

    def until_past_junction(self, *, and_m: float = 0.0) -> Script:
        """Until the ego has left the route's first junction after the trigger, and driven on."""
        episode = self.episode
        point = self._first_point_after(episode.town.lanes.junction_ids[episode.plan.lanes] >= 0)
        while point is None or episode.criteria.nearest_point < point:
            yield
        yield from self.until_driven(and_m)

    def with_patience(self, *scripts: Script) -> Script:
        """`race`, during which standing still does not end the route.

        After `PATIENCE_S` it ends with the penalty for timing a scenario out.
        """

        def timing_out() -> Script:
            yield from wait(PATIENCE_S)
            self.episode.criteria.report(Infraction.SCENARIO_TIMEOUT)

        with self.changed(self.episode.criteria, check_blocked=False):
            yield from race(*scripts, timing_out())
