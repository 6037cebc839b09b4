"""Vehicles that appear at one end of a line and vanish at the other."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import HEADING, X, Y, to_local
from ipad_sim.episode.corridor import trace
from ipad_sim.episode.stage import KMH, Script, Stage
from ipad_sim.episode.traffic import CRUISE_MPS
from ipad_sim.maps import Waypoint
from ipad_sim.scenarios.places import path_of, short_of_junction
from ipad_sim.world.actors import Actor, Body, Heed, random_car
from ipad_sim.world.paths import TRACE_JUNCTION

CAREFUL = Heed.DRIVEN | Heed.SCRIPTED

_CAREFUL_GAP_M = 5.0
_CONFRONTS_M = 40.0
_CLEAR_WIDTH_M = 2.0


@dataclass(frozen=True, eq=False)
class Stream:
    """A stream that ignores lights and signs.

    Attributes:
        line: (K, 7), from the source to the sink.
        gaps_m: Each vehicle starts when the last has gone a distance drawn from this range.
        careful: Whether vehicles start from rest and brake for others. Otherwise they hold their
            speed whatever is in the way, until one of them has hit the ego.
        filled: Whether the line is full from the start.
        fills_junctions: Whether that includes its parts inside junctions.
    """

    line: Floats
    speed_mps: float
    gaps_m: tuple[float, float]
    careful: bool = False
    filled: bool = False
    fills_junctions: bool = False
    left_m: float = 0.0
    body: Callable[[np.random.Generator], Body] = random_car

    def __post_init__(self) -> None:
        path_of(self.line)  # Refuse an empty line at set-up, not at the trigger.

    def run(self, stage: Stage) -> Script:
        """Flow until closed, which removes the vehicles."""
        path = path_of(self.line, self.left_m)
        heed = CAREFUL if self.careful else Heed.NOTHING
        vehicles: list[Actor] = []

        def add(row: int) -> float:
            """Start a vehicle if there is room, and draw the next gap."""
            body = self.body(stage.rng)
            if not _is_free(stage, self.line[row], body.size_m[0]):
                return 0.0
            vehicle = stage.episode.simulation.spawn_on_path(
                body,
                path,
                target_speed_mps=self.speed_mps,
                speed_mps=0.0 if self.careful else self.speed_mps,
                start_m=row,
                heed=heed,
                vanish=True,
            )
            vehicle.gap_m = _CAREFUL_GAP_M
            vehicles.append(vehicle)
            return stage.rng.uniform(*self.gaps_m)

        due_m = stage.rng.uniform(*self.gaps_m)
        for row in range(len(self.line) - 1) if self.filled else ():
            if row >= due_m and (self.fills_junctions or self.line[row, TRACE_JUNCTION] < 0):
                due_m = row + add(row)
        gap_m = 0.0
        try:
            while True:
                vehicles[:] = [vehicle for vehicle in vehicles if vehicle.alive]
                if not vehicles or vehicles[-1].along_m >= gap_m:
                    gap_m = add(0)
                if not heed and any(
                    vehicle.id in stage.episode.touched_ids for vehicle in vehicles
                ):
                    heed = CAREFUL
                    for vehicle in vehicles:
                        vehicle.heed = heed
                stage.fired = stage.fired or any(
                    stage.ego_distance_m(vehicle.pose) < _CONFRONTS_M for vehicle in vehicles
                )
                yield
        finally:
            for vehicle in vehicles:
                vehicle.remove()


def _is_free(stage: Stage, row: Floats, length_m: float) -> bool:
    """Whether a vehicle of this length can appear on a row of a line without touching anyone."""
    others = stage.episode.simulation.snapshot()
    local = np.abs(to_local(others.poses[:, :HEADING], row[: HEADING + 1]))
    abreast = local[:, X] < (length_m + others.sizes_m[:, 0]) / 2
    return not (abreast & (local[:, Y] < _CLEAR_WIDTH_M)).any()


def stream_past(place: Waypoint, gaps_m: tuple[float, float]) -> Stream:
    """Careful traffic along a lane, on both sides of a place but within its stretch of road."""
    reach_m = 30.0 + 1.5 * CRUISE_MPS / KMH
    source, sink = short_of_junction(place, -reach_m), short_of_junction(place, reach_m)
    line = trace(source, 2 * reach_m)
    last = np.linalg.norm(line[:, :HEADING] - sink.pose[:HEADING], axis=1).argmin()
    return Stream(line[: last + 1], CRUISE_MPS, gaps_m, careful=True)
