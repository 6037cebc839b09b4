"""Motion along and beside a line: progress, lane keeping, path keeping and driving direction."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints, compiled
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.core.scene import Area
from ipad_sim.replay.areas import CENTRE, Footprints

_SEGMENTS_PER_CHUNK = 16
_LANE_DEVIATION_M = 0.5
_LANE_DEVIATION_S = 2.0
_DIRECTION_WINDOW_S = 1.0
_DIRECTION_HALF_M = 2.0
_DIRECTION_ZERO_M = 6.0
_HALF_SCORE_DISTANCE_M = 0.5
_RUN_ON_M = 500.0
_INTERSECTION = int(Area.INTERSECTION)


def project(line: Floats, poses: Floats, stride: int = 1) -> tuple[Floats, Floats]:
    """Position along a polyline (C, 2 or more) of its nearest point to each pose, and the distance.

    Args:
        poses: (N, S + 1, 2 or more), starting with x and y.
        stride: Only every so many steps are projected, from step 0.
    """
    shape = len(poses), (poses.shape[1] - 1) // stride + 1
    along_m, distance_m = np.empty(shape), np.empty(shape)
    _project(line, poses, stride, along_m, distance_m)
    return along_m, distance_m


def centerline_progress(centerline: Floats, footprints: Footprints) -> Floats:
    """How far (N,) the centre advances along the centreline, or 0 if it goes back."""
    along_m, _ = project(centerline, footprints.boxes, footprints.boxes.shape[1] - 1)
    return np.maximum(along_m[:, 1] - along_m[:, 0], 0.0)


def lane_departures(centerline: Floats, footprints: Footprints, step_s: float) -> Ints:
    """The step (N,) at which the centre has been off the centreline for too long, or -1."""
    _, distance_m = project(centerline, footprints.boxes)
    steps = np.empty(len(distance_m), np.int64)
    patience = math.ceil(_LANE_DEVIATION_S / step_s)
    _lane_departures(distance_m, footprints.point_areas, patience, steps)
    return steps


def driving_direction(
    footprints: Footprints, step_s: float, *, free_in_intersections: bool
) -> tuple[Floats, Ints]:
    """The sub-score (N,) for driving off the route's lanes, and the step that set it, or -1."""
    scores, steps = np.empty(len(footprints.boxes)), np.empty(len(footprints.boxes), np.int64)
    _driving_direction(
        footprints.boxes,
        footprints.on_route,
        footprints.point_areas,
        _INTERSECTION if free_in_intersections else 0,
        int(_DIRECTION_WINDOW_S / step_s) + 1,
        scores,
        steps,
    )
    return scores, steps


def expert_line(ego_state: Floats, expert_poses: Floats) -> Floats:
    """The expert's path (T + 2, 2) in the world: from the ego, through its poses, straight on."""
    line = np.empty((len(expert_poses) + 2, 2))
    _expert_line(ego_state, expert_poses, line)
    return line


def path_keeping(distance_m: Floats) -> Floats:
    """The sub-score (N,) from distances (N, S + 1) to the expert's path; a half at 0.5 m."""
    mean_m = np.add.reduce(distance_m, axis=1) / (distance_m.shape[1] - 1)
    return np.asarray(_HALF_SCORE_DISTANCE_M**2 / (_HALF_SCORE_DISTANCE_M**2 + mean_m * mean_m))


@compiled
def _expert_line(ego: Floats, poses: Floats, line: Floats) -> None:
    cos, sin = math.cos(ego[HEADING]), math.sin(ego[HEADING])
    line[0, X], line[0, Y] = ego[X], ego[Y]
    for i in range(len(poses)):
        line[i + 1, X] = ego[X] + (cos * poses[i, X] - sin * poses[i, Y])
        line[i + 1, Y] = ego[Y] + (sin * poses[i, X] + cos * poses[i, Y])
    heading = ego[HEADING] + poses[-1, HEADING]
    line[-1, X] = line[-2, X] + _RUN_ON_M * math.cos(heading)
    line[-1, Y] = line[-2, Y] + _RUN_ON_M * math.sin(heading)


@compiled
def _project(line: Floats, poses: Floats, stride: int, along: Floats, distance: Floats) -> None:
    """Of equally near points the first wins. Chunks too far away to matter are skipped."""
    segments = len(line) - 1
    chunks = (segments - 1) // _SEGMENTS_PER_CHUNK + 1
    starts, lengths = np.empty(segments), np.empty(segments)
    directions = np.empty((segments, 2))
    total = 0.0
    for i in range(segments):
        dx, dy = line[i + 1, X] - line[i, X], line[i + 1, Y] - line[i, Y]
        starts[i], lengths[i] = total, math.sqrt(dx * dx + dy * dy)
        scale = 1 / lengths[i] if lengths[i] else 0.0
        directions[i, X], directions[i, Y] = dx * scale, dy * scale
        total += lengths[i]
    # A chunk lies within half of its length from the middle of its two ends.
    circles = np.empty((chunks, 3))
    for chunk in range(chunks):
        first, end = chunk * _SEGMENTS_PER_CHUNK, min((chunk + 1) * _SEGMENTS_PER_CHUNK, segments)
        circles[chunk, X] = (line[first, X] + line[end, X]) / 2
        circles[chunk, Y] = (line[first, Y] + line[end, Y]) / 2
        circles[chunk, 2] = (starts[end - 1] + lengths[end - 1] - starts[first]) / 2 + 1e-6

    nearest = 0
    for n in range(along.shape[0]):
        for t in range(along.shape[1]):
            x, y = poses[n, t * stride, X], poses[n, t * stride, Y]
            bound = math.sqrt((x - line[nearest, X]) ** 2 + (y - line[nearest, Y]) ** 2)
            least, position = math.inf, 0.0
            for chunk in range(chunks):
                gap = (x - circles[chunk, X]) ** 2 + (y - circles[chunk, Y]) ** 2
                if gap > (bound + circles[chunk, 2]) ** 2:
                    continue
                first = chunk * _SEGMENTS_PER_CHUNK
                for i in range(first, min(first + _SEGMENTS_PER_CHUNK, segments)):
                    dx, dy = x - line[i, X], y - line[i, Y]
                    ahead = min(max(dx * directions[i, X] + dy * directions[i, Y], 0.0), lengths[i])
                    gap = (dx - ahead * directions[i, X]) ** 2 + (
                        dy - ahead * directions[i, Y]
                    ) ** 2
                    if gap < least:
                        least, position, nearest = gap, starts[i] + ahead, i
                bound = min(bound, math.sqrt(least))
            along[n, t], distance[n, t] = position, math.sqrt(least)


@compiled
def _lane_departures(distance: Floats, point_areas: Ints, patience: int, steps: Ints) -> None:
    for n in range(len(distance)):
        steps[n], run = -1, 0
        for t in range(distance.shape[1]):
            if not point_areas[n, t, CENTRE] & _INTERSECTION:
                run = run + 1 if distance[n, t] > _LANE_DEVIATION_M else 0
                if run >= patience:
                    steps[n] = t
                    break


@compiled
def _driving_direction(
    boxes: Floats,
    on_route: Bools,
    point_areas: Ints,
    free_areas: int,
    window: int,
    scores: Floats,
    steps: Ints,
) -> None:
    moved = np.zeros(boxes.shape[1])
    for n in range(len(boxes)):
        scores[n], steps[n] = 1.0, -1
        for t in range(1, boxes.shape[1]):
            moved[t] = 0.0
            if on_route[n, t] or point_areas[n, t, CENTRE] & free_areas:
                continue
            dx, dy = boxes[n, t, X] - boxes[n, t - 1, X], boxes[n, t, Y] - boxes[n, t - 1, Y]
            moved[t] = math.sqrt(dx * dx + dy * dy)
            total = 0.0
            for earlier in range(max(0, t - window + 1), t + 1):
                total += moved[earlier]
            if total >= _DIRECTION_ZERO_M:
                scores[n], steps[n] = 0.0, t
                break
            if total >= _DIRECTION_HALF_M and steps[n] < 0:
                scores[n], steps[n] = 0.5, t
