"""Single rays against the actors' boxes and the ground, for queries and the obstacle sensor."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.emulator.actors import CarlaActor
from ipad_sim.emulator.tags import Tag
from ipad_sim.emulator.wire import Placement
from ipad_sim.maps import LaneKind, Town

_GROUND_STEP_M = 2.0
_MAX_GROUND_RANGE_M = 2000.0


class Hit(NamedTuple):
    """`actor` is None for the ground."""

    distance_m: float
    tag: Tag
    actor: CarlaActor | None = None


def actor_hits(
    actors: Iterable[CarlaActor],
    start: Floats,
    direction: Floats,
    range_m: float,
    radius_m: float = 0.0,
) -> list[Hit]:
    """Where a ray along a unit vector enters each box, grown by a radius. The nearest is first."""
    hits = []
    for actor in actors:
        if not (body := actor.body):
            continue
        x, y, heading = body.pose
        half_m = np.array(body.body.size_m) / 2
        if math.hypot(x - start[0], y - start[1]) > range_m + radius_m + half_m.sum():
            continue
        frame = Placement(x, y, body.elevation_m + half_m[2], heading, body.pitch_rad).matrix
        origin, along = (start - frame[:3, 3]) @ frame[:3, :3], direction @ frame[:3, :3]
        along[along == 0] = 1e-12
        planes_m = (np.outer([-1, 1], half_m + radius_m) - origin) / along
        enters_m, leaves_m = max(planes_m.min(axis=0).max(), 0.0), planes_m.max(axis=0).min()
        if enters_m <= min(leaves_m, range_m):
            hits.append(Hit(float(enters_m), actor.tag, actor))
    return sorted(hits, key=lambda hit: hit.distance_m)


def ground_hit(town: Town, start: Floats, direction: Floats, range_m: float) -> Hit | None:
    """Where a ray first goes down through the level of the lane nearest to it."""
    range_m = min(range_m, _MAX_GROUND_RANGE_M)
    before_m = above_before_m = math.nan
    for along_m in np.linspace(0, range_m, math.ceil(range_m / _GROUND_STEP_M) + 1).tolist():
        x, y, z = start + along_m * direction
        place = town.locate(x, y, z, kinds=LaneKind.ANY)
        above_m = z - place.elevation_m if place else math.nan
        if place and above_m <= 0 <= above_before_m:
            share = above_before_m / (above_before_m - above_m or 1.0)
            tag = Tag.SIDEWALK if place.kind is LaneKind.SIDEWALK else Tag.ROAD
            return Hit(before_m + share * (along_m - before_m), tag)
        before_m, above_before_m = along_m, above_m
    return None
