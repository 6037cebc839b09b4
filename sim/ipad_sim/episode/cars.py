"""The background cars as a group: finding them, adding them, and renewing their paths."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.episode.corridor import junction_spans, trace
from ipad_sim.maps import Town, Waypoint
from ipad_sim.world import motion, paths
from ipad_sim.world import table as t
from ipad_sim.world.actors import Actor, Fleet, Heed, random_car
from ipad_sim.world.paths import PROJECTED_ALIGNMENT, PROJECTED_ALONG, PROJECTED_OFFSET
from ipad_sim.world.state import ActorKind

STANDING_GAP_M = 10.0
HIDDEN_AHEAD_M, HIDDEN_M = 30.0, 15.0
"""No car appears nearer to the ego than this: in front of it, and anywhere."""
IN_LANE_M = 1.5
"""A car this near to a lane's centre line is on that lane."""
LOCKED_S = 6.0
MOST_ACTORS = 80
"""No background car is added to a world that has this many actors."""

_PATH_M, _RENEW_M = 250, 80
_FORKS = 16


class Cars:
    """Those actors of a fleet that are background traffic. Groups of them are arrays of slots."""

    def __init__(self, town: Town, fleet: Fleet, rng: np.random.Generator) -> None:
        self._town, self._fleet, self._rng = town, fleet, rng
        self._rows = fleet.table.rows
        self._ego = self._rows[t.EGO]
        self._ids = np.zeros(t.SLOTS)
        self._roll: tuple[Ints, Ints] | None = None

    @property
    def slots(self) -> Ints:
        slots = self._fleet.slots
        if self._roll is None or self._roll[0] is not slots:
            self._roll = slots, slots[self._ids[slots] == self._rows[slots, t.ID]]
        return self._roll[1]

    def mean_speed_mps(self) -> float | None:
        speeds: list[float] = self._rows[:, t.SPEED].take(self.slots).tolist()
        return sum(speeds) / len(speeds) if speeds else None

    def on(self, line: Floats) -> tuple[Ints, Floats]:
        """The cars that drive along a trace, and how far along it they are."""
        cars = self.slots
        if not len(line):
            return cars[:0], np.empty(0)
        found = paths.project(line, self._rows.take(cars, axis=0))
        on = np.abs(found[:, PROJECTED_OFFSET]) < IN_LANE_M
        on &= found[:, PROJECTED_ALIGNMENT] > 0.5
        return cars[on], found[on, PROJECTED_ALONG]

    def add(self, place: Waypoint, speed_mps: float, *, hidden: bool = True) -> None:
        """Start a car at a place, unless that is taken or, with `hidden`, too near the ego."""
        line = trace(place, _PATH_M, self._rng.random(_FORKS))
        if len(line) < 10 or len(self._fleet.slots) >= MOST_ACTORS:
            return
        x, y, heading = line[0, : t.Z].tolist()
        ego_x, ego_y, ego_heading = self._ego[: t.Z].tolist()
        in_front = (x - ego_x) * math.cos(ego_heading) + (y - ego_y) * math.sin(ego_heading) > 0
        if hidden and math.hypot(x - ego_x, y - ego_y) < (HIDDEN_AHEAD_M if in_front else HIDDEN_M):
            return
        others = self._rows[self._fleet.slots]
        dx, dy = others[:, t.X] - x, others[:, t.Y] - y
        in_lane = np.abs(dy * math.cos(heading) - dx * math.sin(heading)) < 2.2
        if (in_lane & (np.hypot(dx, dy) < 8 + others[:, t.SPEED])).any():
            return
        actor = self._fleet.spawn(
            random_car(self._rng),
            line[:, (t.X, t.Y, t.Z)],
            target_speed_mps=speed_mps,
            speed_mps=speed_mps,
            vanish=True,
        )
        self._note_crossings(actor, line)
        actor.heed, actor.gap_m = Heed.EVERYTHING, STANDING_GAP_M
        self._ids[actor.slot], self._roll = actor.id, None

    def remove(self, cars: Ints) -> None:
        for slot in cars.tolist():
            self._fleet[slot].remove()

    def shift(self, cars: Ints, distance_m: float) -> None:
        """Put cars further along their paths at once. A distance of zero or less does nothing."""
        for slot in cars.tolist() if distance_m > 0 else ():
            paths.move_to(self._fleet.table, slot, self._rows[slot, t.ALONG] + distance_m)

    def make_room(self) -> None:
        """Remove the cars that stand where scenarios have put their actors or the ego."""
        others = self._rows[[t.EGO, *self._scripted()]]
        others[:, t.LENGTH] += 4.0
        self._remove_inside(others)

    def maintain(self) -> None:
        """Remove cars that are locked together or that a scenario's vehicle has run into.

        Those that near the end of their path get a new one.
        """
        if len(self.slots) < len(self._fleet.slots):
            others = self._rows[self._scripted()]
            self._remove_inside(others[others[:, t.KIND] != int(ActorKind.WALKER)])
        for slot in self.slots.tolist():
            row, actor = self._rows[slot], self._fleet[slot]
            if row[t.STANDING] > LOCKED_S and self._waits_for_itself(slot):
                row[t.BLOCKER] = -1
                actor.remove()
            elif actor.remaining_m < _RENEW_M and not row[t.CLAIM]:
                leads_on = row[t.PATH_LENGTH] > _PATH_M - 10  # A shorter one met a dead end.
                if leads_on:
                    self._drive_on(actor)

    def _scripted(self) -> Ints:
        slots = self._fleet.slots
        scripted: Ints = slots[self._ids[slots] != self._rows[slots, t.ID]]
        return scripted

    def _remove_inside(self, others: Floats) -> None:
        cars = self.slots
        offsets = self._rows[cars, None, : t.HEADING] - others[:, : t.HEADING]
        near = np.abs(offsets).max(axis=2) < 4.0 + others[:, t.LENGTH] / 2
        hit = {
            int(cars[car])
            for car, other in np.argwhere(near).tolist()
            if motion.overlap(self._rows[cars[car]], others[other])[0] > 0
        }
        self.remove(np.array(sorted(hit), np.int64))

    def _waits_for_itself(self, slot: int) -> bool:
        other = slot
        for _ in range(8):
            other = int(self._rows[other, t.BLOCKER])
            if other <= t.EGO or other == slot:
                break
        return other == slot

    def _note_crossings(self, actor: Actor, line: Floats) -> None:
        spans = [span for span in junction_spans(line) if span[1] > actor.along_m]
        for i, (entry, exit_, junction_id) in enumerate(spans[: t.PATH_CROSSINGS]):
            self._fleet.table.crossings[actor.slot, i] = entry - 0.5, exit_ - 0.5, junction_id

    def _drive_on(self, actor: Actor) -> None:
        """Give an actor a fresh path along the lane that it is on, if that leads anywhere."""
        # Ways overlap in a junction, so there it keeps to its old path.
        ahead_m = np.arange(0.0, min(actor.remaining_m, _RENEW_M) + 1e-6)[None]
        old_path = paths.poses_ahead(self._fleet.table, np.array([actor.slot]), ahead_m)[0]
        z, lead_in = float(actor.row[t.Z]), []
        for x, y, heading in old_path.tolist():
            place = self._town.locate(x, y, z, within_m=10.0)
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
