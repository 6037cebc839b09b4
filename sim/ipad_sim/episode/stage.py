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
from typing import Callable

import numpy as np

from ipad_sim.core.arrays import Bools, Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.core.planning import Command
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.episode.corridor import pose_near
from ipad_sim.episode.episode import Episode
from ipad_sim.episode.hazard import Scenario, SetupError
from ipad_sim.maps import LaneKind, ScenarioSpec, Waypoint
from ipad_sim.maps.tables import LEFT, RIGHT
from ipad_sim.world.actors import Actor, Body, random_car

Script = Generator[None, None, None]
Play = Callable[["Stage"], Script]

KMH = 1 / 3.6
"""In metres a second."""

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

    def __init__(self, episode: Episode, spec: ScenarioSpec, play: Play) -> None:
        for name in spec.parameters:
            if name not in PARAMETERS:  # A misspelt one would silently give way to the default.
                close = get_close_matches(name.lower(), PARAMETERS, n=1)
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
        self._script = play(self)
        with self._cleared_on_failure():
            next(self._script)

    def run(self) -> Script:
        with self._cleared_on_failure():
            yield from self._script
        self._clear()

    @contextmanager
    def _cleared_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (SetupError, InputError) as error:
            self._clear()
            raise SetupError(str(error)) from error

    def _clear(self) -> None:
        self._kept.close()
        self.remove_actors()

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
        actor = self.episode.simulation.place(body or random_car(self.rng), pose, place.elevation_m)
        self._cast.append(actor)
        return actor

    def remove_actors(self) -> None:
        """Remove every actor that `put` has added."""
        while self._cast:
            self._cast.pop().remove()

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
    def ego_speed_mps(self) -> float:
        return self.episode.ego.speed_mps

    def ego_distance_m(self, pose: Floats) -> float:
        centre = self.episode.ego_centre
        return math.hypot(pose[X] - centre[X], pose[Y] - centre[Y])

    def until_triggered(self) -> Script:
        """End the set-up. The episode resumes the script when the ego reaches the trigger."""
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

        Bench2Drive bounds this at 240 s, which is longer than a route may take.
        """
        with self.changed(self.episode.criteria, check_blocked=False):
            yield from race(*scripts)
