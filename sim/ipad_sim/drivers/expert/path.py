"""The way of the rear axle from where the ego is: along the course, and round its detours."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.geometry import HEADING, X, Y, arc_lengths, rotate
from ipad_sim.drivers.course import SPACING_M, Course, poses_along, sample
from ipad_sim.drivers.expert.detours import SIGHT_M, Detour

REJOIN_M = 6.0
REJOIN_S = 1.0
"""From beside its path, the ego is back on it after `REJOIN_M` and this much driving."""
ALONG_M = np.arange(0.0, SIGHT_M, SPACING_M)
"""(S,), how far along a path each of its poses is."""


def path_from(
    course: Course, place: Floats, speed_mps: float, detours: list[Detour], *, back: bool = False
) -> tuple[Floats, Floats]:
    """World poses (S, 3) from the ego's `place` on the course, and their course distances (S,).

    With `back` the path runs against the course, and its poses still face along it.
    """
    direction = -1.0 if back else 1.0
    course_m = place[X] + direction * ALONG_M
    offsets_m = np.array(
        [np.zeros_like(course_m)] + [d.offset_m * d.share(course_m) for d in detours]
    )
    passing = np.abs(offsets_m).argmax(axis=0)
    wanted_m = offsets_m[passing, np.arange(len(course_m))]

    # A cubic takes up the ego's present offset and heading, and fades out.
    rejoin_m = REJOIN_M + REJOIN_S * speed_mps
    slope = direction * math.tan(np.clip(place[HEADING], -1.2, 1.2))
    slope -= (wanted_m[1] - wanted_m[0]) / SPACING_M
    done = np.minimum(ALONG_M / rejoin_m, 1.0)
    wanted_m += (1 - done) ** 2 * ((place[Y] - wanted_m[0]) * (1 + 2 * done) + slope * ALONG_M)

    centre = sample(course.poses, course_m, course.distances_m)
    before_start_m = np.minimum(course_m, 0.0)
    beside = rotate(np.column_stack([before_start_m, wanted_m]), centre[:, HEADING])
    points = centre[:, :HEADING] + beside
    lengths_m = arc_lengths(points)
    poses = sample(poses_along(points), ALONG_M, lengths_m)
    poses[:, HEADING] += math.pi * back
    return poses, np.interp(ALONG_M, lengths_m, course_m)
