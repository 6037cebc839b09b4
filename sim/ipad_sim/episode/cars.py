"""The background cars as a group: finding them, adding them, and renewing their paths."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.episode.corridor import junction_spans, trace
from ipad_sim.maps import Waypoint
from ipad_sim.world import contacts, paths, stepping
from ipad_sim.world import table as t
from ipad_sim.world.actors import Actor, Heed, random_car
from ipad_sim.world.paths import PROJECTED_ALIGNMENT, PROJECTED_ALONG, PROJECTED_OFFSET
from ipad_sim.world.simulation import Simulation
from ipad_sim.world.state import ActorKind

STANDING_GAP_M = 10.0
HIDDEN_AHEAD_M, HIDDEN_M = 30.0, 15.0
"""No car appears nearer to the ego than this: in front of it, and anywhere."""
IN_LANE_M = 1.5
"""A car this near to a lane's centre line is on that lane."""
LOCKED_S = 6.0
MOST_ACTORS = 80
"""No background car is added once there are this many actors beside the ego."""

_PATH_M, _RENEW_M = 250, 80
_FORKS = 16


class Cars:
    """Those actors of a simulation that are background traffic. Groups are arrays of slots."""

    def __init__(self, simulation: Simulation, ego: Actor, rng: np.random.Generator) -> None:
        self._simulation, self._fleet = simulation, simulation.fleet
        self._ego, self._rng = ego, rng
        self._cars: list[Actor] = []
        self._slots: Ints = np.empty(0, np.int64)
        self._listed_from: Ints | None = None

    @property
    def slots(self) -> Ints:
        if self._listed_from is not self._fleet.slots:
            self._listed_from = self._fleet.slots
            self._cars = [car for car in self._cars if car.alive]
            self._slots = np.array([car.slot for car in self._cars], np.int64)
        return self._slots

    def field(self, name: str, slots: Ints) -> NDArray[Any]:
        """(A,), one field of these actors' rows."""
        values: NDArray[Any] = self._fleet.table.rows[name][slots]
        return values

    def places(self, slots: Ints) -> Floats:
        """(A, 4) x, y, heading and z."""
        return stepping.places_of(self._fleet.table.rows, slots)

    def crossings(self, name: str, cars: Ints) -> NDArray[Any]:
        """(A,), one field of the junction crossing that each car is in, or comes to next."""
        index = self.field("path", cars), self.field("crossing", cars)
        values: NDArray[Any] = self._fleet.table.crossings[name][index]
        return values

    def set_target_speeds(self, cars: Ints, speeds_mps: Floats | float) -> None:
        self._fleet.table.rows["target_speed_mps"][cars] = speeds_mps

    def mean_speed_mps(self) -> float | None:
        speeds: list[float] = self.field("speed_mps", self.slots).tolist()
        return sum(speeds) / len(speeds) if speeds else None

    def on(self, line: Floats) -> tuple[Ints, Floats]:
        """The cars that drive along a trace, and how far along it they are."""
        cars = self.slots
        if not len(line):
            return cars[:0], np.empty(0)
        found = paths.project(line, self.places(cars))
        on = np.abs(found[:, PROJECTED_OFFSET]) < IN_LANE_M
        on &= found[:, PROJECTED_ALIGNMENT] > 0.5
        return cars[on], found[on, PROJECTED_ALONG]

    def add(self, place: Waypoint, speed_mps: float, *, hidden: bool = True) -> None:
        """Start a car at a place, unless that is taken or, with `hidden`, too near the ego."""
        line = trace(place, _PATH_M, self._rng.random(_FORKS))
        if len(line) < 10 or len(self._fleet.slots) > MOST_ACTORS:
            return
        x, y, heading = line[0, : t.Z].tolist()
        ego_x, ego_y, ego_heading = self._ego.pose.tolist()
        in_front = (x - ego_x) * math.cos(ego_heading) + (y - ego_y) * math.sin(ego_heading) > 0
        if hidden and math.hypot(x - ego_x, y - ego_y) < (HIDDEN_AHEAD_M if in_front else HIDDEN_M):
            return
        others = self._fleet.slots[self._fleet.slots != self._ego.slot]
        dx, dy = self.field("x", others) - x, self.field("y", others) - y
        in_lane = np.abs(dy * math.cos(heading) - dx * math.sin(heading)) < 2.2
        if (in_lane & (np.hypot(dx, dy) < 8 + self.field("speed_mps", others))).any():
            return
        actor = self._simulation.spawn_on_path(
            random_car(self._rng),
            line[:, (t.X, t.Y, t.Z)],
            target_speed_mps=speed_mps,
            speed_mps=speed_mps,
            vanish=True,
        )
        self._note_crossings(actor, line)
        actor.heed, actor.gap_m = Heed.EVERYTHING, STANDING_GAP_M
        self._cars.append(actor)
        self._listed_from = None

    def remove(self, cars: Ints) -> None:
        for slot in cars.tolist():
            self._fleet.by_slot[slot].remove()

    def shift(self, cars: Ints, distance_m: float) -> None:
        """Put cars further along their paths at once. A distance of zero or less does nothing.

        One that this would put in the ego's face is removed.
        """
        if distance_m > 0:
            before_m = self._from_ego_m(cars)
            paths.shift(self._fleet.table, cars, float(distance_m))
            self.remove(cars[self._from_ego_m(cars) < np.minimum(before_m, HIDDEN_AHEAD_M)])

    def _from_ego_m(self, cars: Ints) -> Floats:
        x, y, _ = self._ego.pose
        distances_m: Floats = np.hypot(self.field("x", cars) - x, self.field("y", cars) - y)
        return distances_m

    def make_room(self) -> None:
        """Remove the cars that stand where scenarios have put their actors or the ego."""
        others = self._fleet.table.rows.take(np.append(self._ego.slot, self._scripted()))
        others["length_m"] += 4.0
        self._remove_inside(others)

    def maintain(self) -> None:
        """Remove cars that would wait for ever, or that a scenario's vehicle has run into.

        Those that near the end of their path get a new one.
        """
        if len(self.slots) < len(self._fleet.slots) - 1:
            others = self._fleet.table.rows.take(self._scripted())
            self._remove_inside(others[others["kind"] != int(ActorKind.WALKER)])
        for slot in self.slots.tolist():
            actor = self._fleet.by_slot[slot]
            row = actor.row
            if row["standing_s"] > LOCKED_S and self._waits_in_vain(slot):
                row["blocker"] = t.NO_SLOT
                actor.remove()
            elif row["path_length_m"] - row["along_m"] < _RENEW_M and not row["has_claim"]:
                leads_on = row["path_length_m"] > _PATH_M - 10  # A shorter one met a dead end.
                if leads_on:
                    self._drive_on(actor)

    def _scripted(self) -> Ints:
        """The slots of all that is neither the ego nor background traffic."""
        known = {self._ego.slot, *self.slots.tolist()}
        return np.array([slot for slot in self._fleet.by_slot if slot not in known], np.int64)

    def _remove_inside(self, others: t.Records) -> None:
        cars = self.slots
        self.remove(np.sort(cars[contacts.overlap_any(self._fleet.table.rows, cars, others)]))

    def _waits_in_vain(self, slot: int) -> bool:
        """Whether a car waits for itself, or for a scenario's actor that stands.

        Such an actor may be waiting for the ego, which cannot come while the car is in between.
        """
        rows = self._fleet.table.rows
        blockers, other = rows["blocker"], slot
        if blockers[slot] in self._scripted() and rows["speed_mps"][blockers[slot]] == 0:
            return True
        for _ in range(8):
            other = int(blockers[other])
            if other in (t.NO_SLOT, slot):
                break
        return other == slot

    def _note_crossings(self, actor: Actor, line: Floats) -> None:
        spans = [span for span in junction_spans(line) if span[1] > actor.along_m]
        path = actor.row["path"]
        for i, (entry, exit_, junction_id) in enumerate(spans[: t.PATH_CROSSINGS]):
            self._fleet.table.crossings[path, i] = entry - 0.5, exit_ - 0.5, junction_id

    def _drive_on(self, actor: Actor) -> None:
        """Give an actor a fresh path along the lane that it is on, if that leads anywhere."""
        # Ways overlap in a junction, so there it keeps to its old path.
        ahead_m = np.arange(0.0, min(actor.remaining_m, _RENEW_M) + 1e-6)[None]
        old_path = paths.poses_ahead(self._fleet.table, np.array([actor.slot]), ahead_m)[0]
        z, lead_in = actor.elevation_m, []
        for x, y, heading in old_path.tolist():
            place = self._simulation.town.locate(x, y, z, within_m=10.0)
            if place is None or not place.is_junction:
                break
            z = place.elevation_m
            lead_in.append((x, y, heading, z, place.lane, place.distance_m, place.junction_id))
        if place is None or math.cos(place.pose[t.HEADING] - heading) < 0:
            return
        line = trace(place, _PATH_M, self._rng.random(_FORKS))
        if len(line) < 3:
            return
        line = np.concatenate([np.reshape(lead_in, (-1, line.shape[1])), line])
        actor.follow(line[:, (t.X, t.Y, t.Z)], vanish=True)
        self._note_crossings(actor, line)
