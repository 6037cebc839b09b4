"""Which lanes of a town suit which kind of site."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ipad_sim.core.arrays import Bools, Floats
from ipad_sim.episode.corridor import trace
from ipad_sim.episode.hazard import SetupError
from ipad_sim.maps import LaneKind, Town, Waypoint
from ipad_sim.maps.tables import LEFT, RIGHT
from ipad_sim.world.paths import TRACE_JUNCTION, TRACE_LANE

_SIDEWALK_WITHIN_LANES = 5


@dataclass
class Site:
    """Where a route goes.

    Attributes:
        lines: Traces (K, 7) outside junctions, in driving order. Between two of them the route
            crosses a junction or changes lanes.
        trigger_m: Along the first.
        places: The scenario's position parameters, each (3,) x, y, z.
        direction: The scenario's `direction`, where the place decides it.
    """

    lines: list[Floats]
    trigger_m: int
    places: dict[str, Floats] = field(default_factory=dict)
    direction: str | None = None


def require(condition: object) -> None:
    """Give up on a place that does not suit."""
    if not condition:
        raise SetupError("the place does not suit.")


def stretch(place: Waypoint, length_m: float, along: Bools | None = None) -> Floats:
    """The line from a place, or up to it if the length is negative, in driving order.

    It must be complete, clear of junctions, and on lanes for which `along` (N,) holds.
    """
    line = trace(place, length_m)
    require(len(line) > int(abs(length_m)) and (line[:, TRACE_JUNCTION] < 0).all())
    require(along is None or along[line[:, TRACE_LANE].astype(int)].all())
    return line if length_m >= 0 else line[::-1]


class Survey:
    """A town's lanes, classified. Each attribute is (N,), and true only for ordinary road lanes.

    Attributes:
        road: Driving lanes outside junctions.
        two_way: With oncoming traffic directly to the left.
        passing_left: With a lane of the same direction to the left.
        passing_right: Likewise, to the right.
        outer: With no driving lane to the right.
        parking: With a parking lane to the right.
        sidewalk: Outer, with a sidewalk somewhere to the right.
        single: With no driving lane on either side, as on a ramp.
        entries: Ending at a junction.
        exits: Starting at one.
        lit: Ending at a traffic light.
        signed: With a stop sign or a painted stop.
    """

    def __init__(self, town: Town) -> None:
        self.town = town
        lanes = town.lanes
        kinds = np.append(lanes.kinds, 0)  # So that the index -1, for no lane, has no kind.
        left, right = lanes.neighbours[:, LEFT], lanes.neighbours[:, RIGHT]
        driving_left, driving_right = (kinds[side] == LaneKind.DRIVING for side in (left, right))
        self.road = road = (lanes.kinds == LaneKind.DRIVING) & (lanes.junction_ids < 0)
        self.two_way = road & driving_left & lanes.opposite[:, LEFT]
        self.passing_left = road & driving_left & ~lanes.opposite[:, LEFT]
        self.passing_right = road & driving_right & ~lanes.opposite[:, RIGHT]
        self.outer = road & ~driving_right
        self.parking = road & (kinds[right] == LaneKind.PARKING)
        self.single = self.outer & ~driving_left

        self.sidewalk = np.zeros(len(road), bool)
        further = right
        for _ in range(_SIDEWALK_WITHIN_LANES):
            self.sidewalk |= self.outer & (kinds[further] == LaneKind.SIDEWALK)
            further = np.append(right, -1)[further]

        before = np.repeat(np.arange(len(road)), np.diff(lanes.successor_starts))
        inside = lanes.junction_ids >= 0
        self.entries, self.exits = np.zeros((2, len(road)), bool)
        self.entries[before[road[before] & inside[lanes.successors]]] = True
        self.exits[lanes.successors[inside[before] & road[lanes.successors]]] = True
        self.lit = self.entries & (town.light_lines.by_lane >= 0)
        self.signed = road & (town.sign_lines.by_lane >= 0)

    def any_lane(self, rng: np.random.Generator, among: Bools) -> int:
        lanes = np.flatnonzero(among)
        require(len(lanes))
        return int(lanes[rng.integers(len(lanes))])

    def any_place(self, rng: np.random.Generator, among: Bools) -> Waypoint:
        """Drawn evenly over the length of some lanes."""
        lanes = np.flatnonzero(among)
        require(len(lanes))
        ends_m = np.cumsum(self.town.lanes.lengths_m[lanes])
        at_m = rng.random() * ends_m[-1]
        index = int(np.searchsorted(ends_m, at_m))
        return Waypoint(self.town, int(lanes[index]), float(ends_m[index] - at_m))
