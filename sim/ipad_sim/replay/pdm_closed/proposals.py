"""PDM-Closed's 15 proposals: the intelligent driver model at five speeds along three paths."""

from __future__ import annotations

import math

import numpy as np
import shapely
import shapely.ops

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.core.geometry import HEADING, X, Y, arc_lengths, box_corners, wrap_angle
from ipad_sim.core.vehicle import Vehicle
from ipad_sim.replay.kernels import helper
from ipad_sim.replay.pdm_closed.obstacles import Obstacles
from ipad_sim.replay.progress import project

STEP_S = 0.1
STEPS = 50
SCORED_STEPS = 40
FORECAST_STRIDE = 2
"""One forecast of the objects, and one choice of leader, serves this many steps."""

_OFFSETS_M = (0.0, -1.0, 1.0)
_SPEED_FRACTIONS = np.array([0.2, 0.4, 0.6, 0.8, 1.0])
_DEFAULT_SPEED_LIMIT_MPS = 15.0
_MIN_GAP_M = 1.0
_HEADWAY_S = 1.5
_ACCELERATION_MPS2 = 1.5
_BRAKING_MPS2 = 3.0
_SPEED_EXPONENT = 10.0
_PATH_START_M = 1e-5

_POSITION, _SPEED, _REAR_LENGTH = range(3)
"""Columns of a leader."""


def propose(
    centreline: Floats,
    obstacles: Obstacles,
    *,
    pose: Floats,
    speed_mps: float,
    speed_limit_mps: float | None,
    vehicle: Vehicle,
) -> Floats:
    """Rear-axle poses (15, STEPS + 1, 3), which start on their paths and not at the ego."""
    limit_mps = _DEFAULT_SPEED_LIMIT_MPS if speed_limit_mps is None else speed_limit_mps
    outline = box_corners(
        np.array([vehicle.rear_axle_to_centre_m, 0.0, 0.0]),
        np.array([vehicle.length_m, vehicle.width_m]),
    )
    left = centreline[:, HEADING] + math.pi / 2
    leftward = np.column_stack([np.cos(left), np.sin(left)])
    headings = np.unwrap(centreline[:, HEADING])
    # The corners of a corridor's square ends are the furthest from its path.
    obstacles.keep_near(
        np.ascontiguousarray(centreline[:, :HEADING]), max(_OFFSETS_M) + vehicle.width_m
    )
    proposals = []
    for offset_m in _OFFSETS_M:
        points = centreline[:, :HEADING] + offset_m * leftward
        path, arcs_m = np.column_stack([points, headings]), arc_lengths(points)
        start_m = float(project(points, np.array([[pose]]))[0][0, 0])
        end_m = start_m + abs(limit_mps) * STEPS * STEP_S
        corridor = _corridor(points, arcs_m, start_m, end_m, vehicle.width_m)
        for in_official_order in (False, True):
            shapes = obstacles.within(corridor, in_official_order=in_official_order)
            poses, order_matters = _follow(
                path,
                arcs_m,
                start_m,
                float(speed_mps),
                _SPEED_FRACTIONS * limit_mps,
                outline,
                vehicle.length_m,
                project(points, shapes.centres[None])[0][0],
                *shapes,
            )
            if not order_matters:
                break
        proposals.append(poses)
    poses = np.concatenate(proposals)
    poses[..., HEADING] = wrap_angle(poses[..., HEADING])
    return poses


def _corridor(
    points: Floats, arcs_m: Floats, start_m: float, end_m: float, width_m: float
) -> shapely.Polygon:
    ahead = points[(start_m <= arcs_m) & (arcs_m <= end_m)]
    if len(ahead) > 1:
        line = shapely.linestrings(ahead)
    else:
        line = shapely.ops.substring(shapely.linestrings(points), start_m, min(end_m, arcs_m[-1]))
    return line.buffer(width_m / 2, cap_style="square")


@compiled
def _follow(
    path: Floats,
    arcs_m: Floats,
    start_m: float,
    start_speed_mps: float,
    targets_mps: Floats,
    outline: Floats,
    length_m: float,
    shapes_m: Floats,
    first_shapes: Ints,
    centres: Floats,
    speeds_mps: Floats,
    edges: Floats,
    edge_ranges: Ints,
) -> tuple[Floats, bool]:
    """Drive along a path (N, 3), behind the `Shapes` that are `shapes_m` (K,) along it.

    Returns:
        Poses (targets, STEPS + 1, 3), and whether they may depend on the order of the shapes.
    """
    count, order_matters = len(targets_mps), False
    poses = np.empty((count, STEPS + 1, 3))
    positions_m, ego_speeds_mps = np.empty(count), np.empty(count)
    # The first step follows this zeroed leader, so that a moving ego brakes.
    leaders = np.zeros((count, 3))
    corners = np.empty((4, 2))
    for ego in range(count):
        positions_m[ego], ego_speeds_mps[ego] = start_m, start_speed_mps
        _place(path, arcs_m, start_m, poses[ego, 0])

    for step in range(1, STEPS + 1):
        for ego in range(count):
            leader, pose = leaders[ego], poses[ego, step - 1]
            if step % FORECAST_STRIDE == 0:
                # Official quirk: what a proposal does not set is left over from the slower one
                # before it. Past the scored steps the official code runs one proposal alone.
                inherits = ego > 0 and step <= SCORED_STEPS
                leader[_SPEED] = leaders[ego - 1, _SPEED] if inherits else 0.0
                leader[_REAR_LENGTH] = leaders[ego - 1, _REAR_LENGTH] if inherits else 0.0
                _place_outline(outline, pose, corners)
                nearest, gap_m = -1, math.inf
                forecast = step // FORECAST_STRIDE
                for shape in range(first_shapes[forecast], first_shapes[forecast + 1]):
                    if shapes_m[shape] > positions_m[ego]:
                        distance_m = _gap(
                            corners, edges[edge_ranges[shape, 0] : edge_ranges[shape, 1]]
                        )
                        if distance_m < gap_m:
                            nearest, gap_m = shape, distance_m
                        elif distance_m == gap_m:
                            order_matters |= not _lead_alike(speeds_mps[shape], speeds_mps[nearest])
                if nearest < 0:
                    leader[_POSITION], leader[_REAR_LENGTH] = arcs_m[-1], length_m / 2
                else:
                    leader[_POSITION] = positions_m[ego] + gap_m
                    if not math.isnan(speeds_mps[nearest]):
                        turn_rad = centres[nearest, HEADING] - pose[HEADING]
                        leader[_SPEED] = speeds_mps[nearest] * math.cos(turn_rad)
            speed_mps = ego_speeds_mps[ego]
            ego_speeds_mps[ego] += STEP_S * _acceleration(
                positions_m[ego], speed_mps, targets_mps[ego], leader
            )
            positions_m[ego] += STEP_S * speed_mps
            _place(path, arcs_m, positions_m[ego], poses[ego, step])
    return poses, order_matters


@helper
def _lead_alike(speed_mps: float, other_mps: float) -> bool:
    """Whether two obstacles are both red connectors, or both standing."""
    return (math.isnan(speed_mps) and math.isnan(other_mps)) or speed_mps == other_mps == 0


@helper
def _acceleration(position_m: float, speed_mps: float, target_mps: float, leader: Floats) -> float:
    closing_m = speed_mps * (speed_mps - leader[_SPEED])
    closing_m /= 2 * math.sqrt(_ACCELERATION_MPS2 * _BRAKING_MPS2)
    wanted_m = _MIN_GAP_M + speed_mps * _HEADWAY_S + closing_m
    gap_m = max(leader[_POSITION] - position_m - leader[_REAR_LENGTH], _MIN_GAP_M)
    urge = 1 - (speed_mps / target_mps) ** _SPEED_EXPONENT - (wanted_m / gap_m) ** 2
    return float(min(max(_ACCELERATION_MPS2 * urge, -_BRAKING_MPS2), _ACCELERATION_MPS2))


@helper
def _place(path: Floats, arcs_m: Floats, arc_m: float, pose: Floats) -> None:
    """Write the pose at a distance along the path."""
    arc_m = min(max(arc_m, _PATH_START_M), arcs_m[-1])
    low, high = 0, len(arcs_m) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if arcs_m[middle] < arc_m:
            low = middle
        else:
            high = middle
    for column in range(3):
        slope = (path[high, column] - path[low, column]) / (arcs_m[high] - arcs_m[low])
        pose[column] = slope * (arc_m - arcs_m[low]) + path[low, column]


@helper
def _place_outline(outline: Floats, pose: Floats, corners: Floats) -> None:
    cos, sin = math.cos(pose[HEADING]), math.sin(pose[HEADING])
    for corner in range(4):
        corners[corner, X] = pose[X] + cos * outline[corner, X] - sin * outline[corner, Y]
        corners[corner, Y] = pose[Y] + sin * outline[corner, X] + cos * outline[corner, Y]


@helper
def _foot(px: float, py: float, dx: float, dy: float) -> tuple[float, float]:
    """For the segment from the origin to d: the fraction of it nearest p, and distance squared."""
    length2 = dx * dx + dy * dy
    fraction = min(max((px * dx + py * dy) / length2, 0.0), 1.0) if length2 > 0 else 0.0
    return fraction, (px - fraction * dx) ** 2 + (py - fraction * dy) ** 2


@helper
def _gap(corners: Floats, edges: Floats) -> float:
    """Distance between a box (4, 2), anticlockwise, and a polygon's edges; 0 if they overlap."""
    least = math.inf
    box_is_inside = False
    for edge in range(len(edges)):
        ax, ay = edges[edge, 0, X], edges[edge, 0, Y]
        ex, ey = edges[edge, 1, X] - ax, edges[edge, 1, Y] - ay
        px, py = corners[0, X] - ax, corners[0, Y] - ay
        if (ay > corners[0, Y]) != (edges[edge, 1, Y] > corners[0, Y]) and px < ex * py / ey:
            box_is_inside = not box_is_inside
        vertex_is_inside = True
        for corner in range(4):
            following = (corner + 1) % 4
            px, py = corners[corner, X] - ax, corners[corner, Y] - ay
            sx = corners[following, X] - corners[corner, X]
            sy = corners[following, Y] - corners[corner, Y]
            start_side, corner_side = sy * px - sx * py, ex * py - ey * px
            turn = sx * ey - sy * ex
            if start_side * (start_side + turn) < 0 and corner_side * (corner_side - turn) < 0:
                return 0.0
            vertex_is_inside = vertex_is_inside and start_side >= 0
            least = min(least, _foot(px, py, ex, ey)[1], _foot(-px, -py, sx, sy)[1])
        if vertex_is_inside:
            return 0.0
    return 0.0 if box_is_inside else math.sqrt(least)
