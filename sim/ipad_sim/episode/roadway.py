"""An episode's route as a frame of reference: metres along it, and metres to the left of it."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import HEADING, X, Y, to_local, to_world
from ipad_sim.episode.corridor import Corridor, lanes_abreast, place_of
from ipad_sim.episode.episode import Episode
from ipad_sim.episode.hazard import SetupError
from ipad_sim.maps import Waypoint
from ipad_sim.maps.tables import Z
from ipad_sim.world.actors import Actor, Body

_PATH_M, _RENEW_M = 1000, 100
"""A path has a fixed number of points, so a long way is laid piece by piece."""


def reach_m(body: Body, turn_rad: float) -> float:
    """Half of a body's extent along the road, when it is turned from the road's direction."""
    length_m, width_m, _ = body.size_m
    return (length_m * abs(math.cos(turn_rad)) + width_m * abs(math.sin(turn_rad))) / 2


class Roadway:
    """Distances along it count from a little before the route's start, and run on past its end.

    Lanes count from the route's own, 0, and upwards to the left.
    """

    def __init__(self, episode: Episode) -> None:
        self._episode, self._corridor = episode, Corridor(episode.town, episode.plan)
        self._line = self._corridor.line.copy()
        self._line[:, HEADING] = np.unwrap(self._line[:, HEADING])
        self.end_m = float(self._corridor.goal)
        self._last_seen: dict[Actor, int] = {}
        self._unfinished: dict[Actor, float] = {}
        """The offsets of those whose paths end before the line does."""

    def locate(self, actor: Actor) -> tuple[float, float, float]:
        """How far along and to the left its centre is, and how far it is turned from the road."""
        x, y, _ = pose = actor.pose
        gaps_m = np.hypot(self._line[:, X] - x, self._line[:, Y] - y)
        # A route may pass one place twice, so rows near the last sighting are preferred.
        ego_row = self._corridor.row_at(self._episode.progress_m)
        before = ego_row if actor is self._episode.ego else self._last_seen.get(actor, ego_row)
        near = np.flatnonzero(gaps_m < gaps_m.min() + 4.0)
        first = max(int(near[np.abs(near - before).argmin()]) - 20, 0)
        self._last_seen[actor] = row = first + int(gaps_m[first : first + 41].argmin())
        ahead_m, left_m, turn_rad = to_local(pose, self._line[row, :Z]).tolist()
        return row + ahead_m, left_m, turn_rad

    @property
    def ego_front_m(self) -> float:
        ego = self._episode.ego
        return self.locate(ego)[0] + ego.body.size_m[0] / 2

    def junction_after(self, along_m: float) -> float:
        """Where the first junction begins that has not ended by then."""
        entries = (each.entry for each in self._corridor.junctions if each.exit > along_m)
        return next(entries, math.inf)

    def on_lane(self, along_m: float, lane: int) -> tuple[Waypoint, float]:
        """A place, to the nearest metre, and how far it is to the left of the route."""
        row = self._line[min(max(round(along_m), 0), len(self._line) - 1)]
        own = place_of(self._episode.town, row)
        same, oncoming = lanes_abreast(own)
        abreast = [(p, float(to_local(p.pose, own.pose)[Y])) for p in (*same[1:], *oncoming)]
        outwards = [(own, 0.0), *(each for each in abreast if lane * each[1] > 0)]
        if abs(lane) >= len(outwards):
            raise SetupError(f"it needs lane {lane}, to the {'left' if lane > 0 else 'right'}.")
        return outwards[abs(lane)]

    def pose(self, along_m: float, left_m: float, turn_rad: float) -> tuple[Floats, float]:
        """A pose (3,), and the road's elevation there."""
        if along_m > self.end_m:
            raise SetupError(f"it needs {math.ceil(along_m - self.end_m)} m more of route.")
        if along_m < 0:
            raise SetupError(f"it needs {math.ceil(-along_m)} m more of lane behind the start.")
        row = self._rows_at(np.array([along_m]))[0]
        return to_world(np.array([0.0, left_m, turn_rad]), row[:Z]), float(row[Z])

    def send(self, actor: Actor, to_left_m: float | None = None, over_m: float = 1.0) -> None:
        """Along the road the way that it faces, easing to another offset, to vanish at the end."""
        along_m, left_m, turn_rad = self.locate(actor)
        forwards = math.cos(turn_rad) >= 0
        room_m = len(self._line) - 1 - along_m if forwards else along_m
        length_m = max(_PATH_M, over_m + 2 * _RENEW_M)
        self._unfinished.pop(actor, None)
        if room_m < 1:
            actor.remove()
            return
        to_left_m = left_m if to_left_m is None else to_left_m
        if room_m > length_m:
            self._unfinished[actor] = to_left_m
        way_m = np.arange(math.floor(min(room_m, length_m)) + 1.0)
        rows = self._rows_at(along_m + way_m if forwards else along_m - way_m)
        shares = (1 - np.cos(np.pi * np.minimum(way_m / over_m, 1.0))) / 2
        offsets_m = left_m + (to_left_m - left_m) * shares
        x = rows[:, X] - offsets_m * np.sin(rows[:, HEADING])
        y = rows[:, Y] + offsets_m * np.cos(rows[:, HEADING])
        actor.follow(np.column_stack([x, y, rows[:, Z]]), start_m=0.0, vanish=True)

    def release(self, actor: Actor) -> None:
        """It has been sent elsewhere."""
        self._unfinished.pop(actor, None)

    def renew_paths(self) -> None:
        for actor, left_m in list(self._unfinished.items()):
            if actor.alive and 0 < actor.remaining_m < _RENEW_M:
                self.send(actor, left_m)

    def _rows_at(self, along_m: Floats) -> Floats:
        """(N, 4) x, y, heading and z."""
        steps = np.arange(len(self._line))
        return np.column_stack([np.interp(along_m, steps, self._line[:, i]) for i in range(Z + 1)])
