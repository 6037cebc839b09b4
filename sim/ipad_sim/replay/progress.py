"""Motion along and beside a line: progress, lane keeping, path keeping and driving direction."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints, compiled
from ipad_sim.core.geometry import HEADING, X, Y
from ipad_sim.replay.areas import Footprints
from ipad_sim.replay.kernels import helper

_SEGMENTS_PER_CHUNK = 16
_LANE_DEVIATION_M = 0.5
_LANE_DEVIATION_S = 2.0
_DIRECTION_WINDOW_S = 1.0
_DIRECTION_HALF_M = 2.0
_DIRECTION_ZERO_M = 6.0
_HALF_SCORE_DISTANCE_M = 0.5
_RUN_ON_M = 500.0
# Columns of a segment and of a chunk of them, after an X and a Y.
_COS, _SIN, _LENGTH, _START = range(2, 6)
_RADIUS = 2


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
    steps = np.empty(len(footprints.boxes), np.int64)
    patience = math.ceil(_LANE_DEVIATION_S / step_s)
    _lane_departures(centerline, footprints.boxes, footprints.in_intersection, patience, steps)
    return steps


def driving_direction(
    footprints: Footprints, step_s: float, *, free_in_intersections: bool
) -> tuple[Floats, Ints]:
    """The sub-score (N,) for driving off the route's lanes, and the step that set it, or -1."""
    scores, steps = np.empty(len(footprints.boxes)), np.empty(len(footprints.boxes), np.int64)
    _driving_direction(
        footprints.boxes,
        footprints.on_route | footprints.in_intersection
        if free_in_intersections
        else footprints.on_route,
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
def _index(line: Floats) -> tuple[Floats, Floats]:
    """The line's segments (C - 1, 6), and circles (chunks, 3) that each hold a run of them."""
    segments, total = np.empty((len(line) - 1, _START + 1)), 0.0
    for i in range(len(segments)):
        dx, dy = line[i + 1, X] - line[i, X], line[i + 1, Y] - line[i, Y]
        length = math.sqrt(dx * dx + dy * dy)
        scale = 1 / length if length else 0.0
        segments[i, X], segments[i, Y] = line[i, X], line[i, Y]
        segments[i, _COS], segments[i, _SIN] = dx * scale, dy * scale
        segments[i, _LENGTH], segments[i, _START] = length, total
        total += length
    # A chunk lies within half of its length from the middle of its two ends.
    circles = np.empty(((len(segments) - 1) // _SEGMENTS_PER_CHUNK + 1, _RADIUS + 1))
    for chunk in range(len(circles)):
        first = chunk * _SEGMENTS_PER_CHUNK
        last = min(first + _SEGMENTS_PER_CHUNK, len(segments)) - 1
        circles[chunk, X] = (line[first, X] + line[last + 1, X]) / 2
        circles[chunk, Y] = (line[first, Y] + line[last + 1, Y]) / 2
        length = segments[last, _START] + segments[last, _LENGTH] - segments[first, _START]
        circles[chunk, _RADIUS] = length / 2 + 1e-6
    return segments, circles


@helper
def _nearest(
    segments: Floats, circles: Floats, x: float, y: float, bound: float
) -> tuple[float, float]:
    """Position along the line and distance, if that is within `bound`. Of equals the first wins."""
    least, position = math.inf, 0.0
    for chunk in range(len(circles)):
        dx, dy, reach = (
            x - circles[chunk, X],
            y - circles[chunk, Y],
            bound + circles[chunk, _RADIUS],
        )
        if dx * dx + dy * dy > reach * reach:
            continue
        first = chunk * _SEGMENTS_PER_CHUNK
        for segment in segments[first : first + _SEGMENTS_PER_CHUNK]:
            dx, dy, cos, sin = x - segment[X], y - segment[Y], segment[_COS], segment[_SIN]
            ahead = min(max(dx * cos + dy * sin, 0.0), segment[_LENGTH])
            dx, dy = dx - ahead * cos, dy - ahead * sin
            if dx * dx + dy * dy < least:
                least, position = dx * dx + dy * dy, segment[_START] + ahead
        bound = min(bound, math.sqrt(least))
    return position, math.sqrt(least)


@compiled
def _project(line: Floats, poses: Floats, stride: int, along: Floats, distance: Floats) -> None:
    segments, circles = _index(line)
    for n in range(along.shape[0]):
        for t in range(along.shape[1]):
            x, y = poses[n, t * stride, X], poses[n, t * stride, Y]
            if n and x == poses[0, t * stride, X] and y == poses[0, t * stride, Y]:
                along[n, t], distance[n, t] = along[0, t], distance[0, t]
                continue
            squared = math.inf  # The line is no further than the start of any chunk.
            for i in range(0, len(segments), _SEGMENTS_PER_CHUNK):
                dx, dy = x - segments[i, X], y - segments[i, Y]
                squared = min(squared, dx * dx + dy * dy)
            along[n, t], distance[n, t] = _nearest(segments, circles, x, y, math.sqrt(squared))


@compiled
def _lane_departures(
    line: Floats, boxes: Floats, in_intersection: Bools, patience: int, steps: Ints
) -> None:
    """Each possible run is examined from its end, so that one step in the lane rules it all out."""
    segments, circles = _index(line)
    counted = np.empty(boxes.shape[1], np.int64)  # Steps in intersections neither count nor reset.
    for n in range(len(boxes)):
        steps[n], count = -1, 0
        for t in range(boxes.shape[1]):
            counted[count] = t
            count += not in_intersection[n, t]
        first = unknown = 0  # The run would start at `first`, and is off the line up to `unknown`.
        while first + patience <= count:
            at = first + patience - 1
            while at >= unknown:
                x, y = boxes[n, counted[at], X], boxes[n, counted[at], Y]
                if _nearest(segments, circles, x, y, _LANE_DEVIATION_M)[1] <= _LANE_DEVIATION_M:
                    break
                at -= 1
            if at < unknown:
                steps[n] = counted[first + patience - 1]
                break
            first, unknown = at + 1, first + patience


@compiled
def _driving_direction(
    boxes: Floats,
    allowed: Bools,
    window: int,
    scores: Floats,
    steps: Ints,
) -> None:
    moved = np.zeros(boxes.shape[1])
    for n in range(len(boxes)):
        scores[n], steps[n] = 1.0, -1
        for t in range(1, boxes.shape[1]):
            moved[t] = 0.0
            if allowed[n, t]:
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
