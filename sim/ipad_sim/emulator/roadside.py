"""A town's lights and signs as CARLA's actors, and what they tell the vehicles that pass them.

OpenDRIVE has no trigger volumes. Ours span the lanes that a light or a sign controls.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.core.geometry import HEADING, X, to_local
from ipad_sim.emulator.tags import Tag
from ipad_sim.emulator.wire import Placement, Wire, write_box
from ipad_sim.maps import Town
from ipad_sim.maps.tables import StopLines
from ipad_sim.world.signals import STOP_ZONE_SETBACK_M

LIGHT_SETBACK_M = 4.0
"""From a light's stop line back to the middle of its trigger volume."""
DEPTH_M = 3.0
"""Of a trigger volume, along the lane."""

_HEIGHT_M = 2.0
_BEYOND_LANE_CENTRE_M = 1.0


class Post(NamedTuple):
    """A light or a sign. Its x axis lies across the lanes, as the evaluator's rules assume."""

    type_id: str
    tag: Tag
    signal_id: str
    placement: Placement
    trigger: Wire


def light_posts(town: Town) -> Iterator[Post]:
    lights = town.lights
    for light, signal_id in enumerate(lights.ids.tolist()):
        pole = lights.poses[light], lights.elevations_m[light]
        place, trigger = _trigger(*pole, town.light_lines, light, LIGHT_SETBACK_M)
        yield Post("traffic.traffic_light", Tag.TRAFFIC_LIGHT, signal_id, place, trigger)


def stop_posts(town: Town) -> Iterator[Post]:
    signs = town.stop_signs
    for sign in np.unique(town.sign_lines.owners).tolist():
        setback_m = 0.0 if signs.painted[sign] else STOP_ZONE_SETBACK_M
        pole = signs.poses[sign], signs.elevations_m[sign]
        place, trigger = _trigger(*pole, town.sign_lines, sign, setback_m)
        yield Post("traffic.stop", Tag.TRAFFIC_SIGN, str(signs.ids[sign]), place, trigger)


def speed_posts(town: Town) -> Iterator[Post]:
    for (x, y, heading), z, reach_m, limit_mps in zip(*(c.tolist() for c in town.speed_signs)):
        place = Placement(x, y, z, heading - math.pi / 2)
        trigger = write_box(Placement(-reach_m / 2, 0, _HEIGHT_M / 2), (reach_m, 1.0, _HEIGHT_M))
        yield Post(
            f"traffic.speed_limit.{limit_mps * 3.6:.0f}", Tag.TRAFFIC_SIGN, "", place, trigger
        )


def light_zones(town: Town) -> Floats:
    """Where a vehicle is told of a light. The Traffic Manager knows of lights by that alone."""
    lines = town.light_lines
    poses = _shifted(lines.poses, -LIGHT_SETBACK_M, 0.0)
    return _zones(poses, lines.elevations_m, lines.widths_m / 2, lines.owners)


def stop_zones(town: Town) -> Floats:
    """Where a vehicle is shown red without a light, which is how a stop sign is made known."""
    lines = town.sign_lines
    setbacks_m = np.where(town.stop_signs.painted[lines.owners], 0.0, STOP_ZONE_SETBACK_M)
    poses = _shifted(lines.poses, -setbacks_m, 0.0)
    return _zones(poses, lines.elevations_m, lines.widths_m / 2, lines.owners)


def speed_zones(town: Town) -> Floats:
    """Where a vehicle learns a limit, in km/h."""
    signs = town.speed_signs
    poses = _shifted(signs.poses, 0.0, signs.reaches_m / 2)
    return _zones(poses, signs.elevations_m, signs.reaches_m / 2, signs.limits_mps * 3.6)


def _zones(*columns: Floats | Ints) -> Floats:
    """Strips across lanes (Z, 6), by rising x: x, y, heading of traffic, z, half width, value."""
    rows = np.column_stack(columns).astype(float)
    return rows[np.argsort(rows[:, X])]


def _shifted(poses: Floats, ahead_m: Floats | float, left_m: Floats | float) -> Floats:
    x, y, heading = poses.T
    cos, sin = np.cos(heading), np.sin(heading)
    return np.column_stack(
        [x + ahead_m * cos - left_m * sin, y + ahead_m * sin + left_m * cos, heading]
    )


def _trigger(
    pole: Floats, elevation_m: float, lines: StopLines, owner: int, setback_m: float
) -> tuple[Placement, Wire]:
    """The actor's placement, and its volume. `pole` faces the traffic."""
    place = Placement(pole[0], pole[1], elevation_m, pole[HEADING] + math.pi / 2)
    rows = np.flatnonzero(lines.owners == owner)
    rows = rows[np.cos(lines.poses[rows, HEADING] - pole[HEADING]) < -0.7]
    if not len(rows):
        return place, write_box(Placement(), (0.0, 0.0, 0.0))
    across_m, along_m, _ = to_local(
        _shifted(lines.poses[rows], -setback_m, 0.0), np.array(place.pose)
    ).T
    up_m = lines.elevations_m[rows].mean() - elevation_m + _HEIGHT_M / 2
    centre = Placement((across_m.min() + across_m.max()) / 2, along_m.mean(), up_m)
    width_m = np.ptp(across_m) + 2 * _BEYOND_LANE_CENTRE_M
    return place, write_box(centre, (width_m, DEPTH_M, _HEIGHT_M))
