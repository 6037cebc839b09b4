"""The junction that a lane leads to: its arms and its lights."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.geometry import HEADING
from ipad_sim.episode.corridor import junction_spans, lane_end, place_of, trace
from ipad_sim.episode.hazard import SetupError, UnsuitableJunction
from ipad_sim.maps import Waypoint
from ipad_sim.scenarios.places import turn_between, ways_across
from ipad_sim.world.state import Light

ARMS_DEG = {"right": (30, 135), "opposite": (135, 225), "left": (225, 330)}
"""Where traffic comes from, by how far its heading is anticlockwise of the ego's."""

_SEARCH_M = 500


class Junction:
    """The first junction ahead of a place.

    Attributes:
        entry: The last place before it.
        arms: The end of every driving lane that leads into it.
    """

    def __init__(self, place: Waypoint) -> None:
        self._town = town = place.town
        line = trace(place, _SEARCH_M)
        spans = junction_spans(line)
        if not spans:
            raise SetupError(f"it needs a junction within {_SEARCH_M} m ahead.")
        first, _, junction_id = spans[0]
        self.entry = place_of(town, line[max(first - 1, 0)])
        self.arms = [lane_end(town, lane) for lane in town.junction_arms(junction_id)[0]]

    def arms_from(self, direction: str) -> list[Waypoint]:
        """The arms that bring traffic from a direction in `ARMS_DEG`; at least one."""
        low, high = ARMS_DEG[direction]
        arms = [
            arm
            for arm in self.arms
            if low <= math.degrees(turn_between(self.entry, arm)) % 360 < high
        ]
        if not arms:
            raise UnsuitableJunction(f"no lane enters its junction from the {direction}.")
        return arms

    @property
    def has_lights(self) -> bool:
        return any(self._town.light_lines.by_lane[arm.lane] >= 0 for arm in self.arms)

    def lights(self, *green: Waypoint) -> dict[int, Light]:
        """A colour for each of its lights: red, but for the light nearest to each `green` arm."""
        if not self.has_lights:
            raise UnsuitableJunction("its junction has no traffic lights.")
        lines, groups = self._town.light_lines, self._town.lights.groups
        rows = lines.by_lane[[arm.lane for arm in self.arms]]
        rows = rows[rows >= 0]
        lights = np.flatnonzero(np.isin(groups, groups[lines.owners[rows]]))
        colours = dict.fromkeys(lights.tolist(), Light.RED)
        for arm in green:
            gaps_m = np.linalg.norm(lines.poses[rows, :HEADING] - arm.pose[:HEADING], axis=1)
            colours[int(lines.owners[rows[gaps_m.argmin()]])] = Light.GREEN
        return colours


def exit_from(arm: Waypoint, *, rightmost: bool = False) -> Waypoint:
    """Where traffic from an arm leaves the junction, if it keeps straightest or turns right."""
    exits = ways_across(arm)
    if not exits:
        raise SetupError("a lane that enters its junction does not leave it.")
    turns = [turn_between(arm, place) for place in exits]
    return exits[int(np.argmin(turns if rightmost else np.abs(turns)))]
