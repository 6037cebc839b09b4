"""Traffic lights, stop signs, and the paint at junctions.

They are placed by their stop lines, and larger than life, so that they can be read in a small
image. Shapes are built in a stop line's frame: x along the lane, y to its left.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.core.geometry import HEADING, to_local, to_world
from ipad_sim.maps.tables import RIGHT, LaneKind, StopLines, Z
from ipad_sim.maps.town import Town
from ipad_sim.sensors.meshes import (
    WHITE_PAINT,
    Lamps,
    Mesh,
    Paint,
    Surface,
    box,
    fan,
    join,
    quad_triangles,
    solid,
    stripe,
)
from ipad_sim.world.state import Light

# Rows are in the order of `Light`.
LAMP_COLOURS = np.array([[0.0, 255, 110], [255, 215, 0], [255, 16, 16], [16, 16, 16]])
_LAMP_RISES_M = np.array([-0.6, 0.0, 0.6, 0.0])

_HEAD_HEIGHT_M = 5.4
_HEAD_BEYOND_M = (14.0, 28.0)  # The least and the most by which a head lies past its stop line.
_LAMP_RADIUS_M = 0.3
_LAMP_GLARE_RAD = 0.012
_LAMP_BEAM_RAD = math.radians(38)
_POLE_OFFSETS_M = (3.0, 5.0, 7.0, 9.0)
_SIGN_RADIUS_M = 0.75
_SIGN_HEIGHT_M = 2.5
_SIGN_BEYOND_M = 1.5
_LINE_DEPTH_M = 0.5
_CROSSWALK_PERIOD_M = 1.0
_CROSSWALK_OPACITY = 0.55

_HOUSING = (16, 16, 16)
_STEEL = (112, 116, 120)
_STOP_RED = (320, 14, 24)  # Reflective, hence brighter than white allows.

# The word as strokes, in a box from (0, 0) at the bottom left to (1, 1).
_STOP_LETTERS = (
    [(0.2, 1), (0, 1), (0, 0.5), (0.2, 0.5), (0.2, 0), (0, 0)],
    [(0.27, 1), (0.47, 1), (0.37, 1), (0.37, 0)],
    [(0.54, 0), (0.54, 1), (0.73, 1), (0.73, 0), (0.54, 0)],
    [(0.82, 0), (0.82, 1), (1, 1), (1, 0.5), (0.82, 0.5)],
)


def light_head(town: Town, line: int) -> tuple[Mesh, Floats]:
    """The head for a row of `light_lines`: across the junction, in line with the lane.

    Returns its mesh, and (4,) x, y, z of its middle lamp with the lane's heading.
    """
    lines = town.light_lines
    pose, half_width_m = lines.poses[line], lines.widths_m[line] / 2
    beyond_m, elevation_m = _far_side(town, line)
    top = _HEAD_HEIGHT_M + 1.0
    right_m, parts = half_width_m, [_housing()]
    if _is_rightmost(town, lines, line):
        for offset_m in _POLE_OFFSETS_M:
            foot = to_world(np.array([beyond_m, -offset_m]), pose)
            nearest = town.locate(foot[0], foot[1], elevation_m, within_m=2.3)
            if nearest is None:
                right_m = offset_m
                pole = box((0.1, 0.3), (-offset_m - 0.1, -offset_m + 0.1), (0, top))
                parts.append(solid(pole, _STEEL, Surface.POLE))
                break
    arm = box((0.1, 0.25), (-right_m, half_width_m), (top, top + 0.14))
    parts.append(solid(arm, _STEEL, Surface.POLE))
    x, y = to_world(np.array([beyond_m, 0.0]), pose)
    mesh = join(parts).placed((x, y, elevation_m), pose[HEADING])
    return mesh, np.array([x, y, elevation_m + _HEAD_HEIGHT_M, pose[HEADING]])


def lit_lamps(heads: Floats, lights: Ints) -> Lamps:
    """The lamp that is on in each head (H, 4) from `light_head`, given its `Light`, if any."""
    lit = lights != Light.OFF.value
    heads, lights = heads[lit], lights[lit]
    positions = heads[:, :3].copy()
    positions[:, 2] += _LAMP_RISES_M[lights]
    return Lamps(
        positions=positions,
        facings=-np.column_stack([np.cos(heads[:, 3]), np.sin(heads[:, 3])]),
        beams_rad=np.array(_LAMP_BEAM_RAD),
        radii_m=np.array(_LAMP_RADIUS_M),
        glares_rad=np.array(_LAMP_GLARE_RAD),
        colours=LAMP_COLOURS[lights],
    )


def stop_sign(town: Town, line: int) -> Mesh:
    """The sign beside a row of `sign_lines`; nothing unless that lane is the rightmost."""
    lines = town.sign_lines
    if not _is_rightmost(town, lines, line):
        return Mesh()
    pose = lines.poses[line]
    x, y = to_world(
        np.array([_SIGN_BEYOND_M, -lines.widths_m[line] / 2 - _SIGN_RADIUS_M - 0.2]), pose
    )
    return _sign().placed((x, y, lines.elevations_m[line]), pose[HEADING])


def stop_paint(town: Town, lines: StopLines, line: int, *, word: bool) -> Paint:
    """The bar across a lane at its stop line, and before it, if asked, STOP on a red ground."""
    half_m = lines.widths_m[line] / 2
    parts = [stripe(np.array([[0, -half_m, 0], [0, half_m, 0]]), _LINE_DEPTH_M)]
    if word:
        strokes = _stop_strokes(0.16)[..., ::-1] * [2.2, -1.4 * half_m] + [-3.8, 0.7 * half_m]
        letters = np.concatenate([strokes, np.zeros((len(strokes), 4, 1))], axis=-1)
        patch = stripe(np.array([[-5.0, 0, 0], [-0.3, 0, 0]]), 1.8 * half_m, (200, 36, 36))
        parts += [Paint(letters, np.array(WHITE_PAINT), np.array(0.9)), patch]
    local = join(parts)
    lane, distance_m = lines.lanes[line], lines.distances_m[line]
    behind = town.points_at(lane, [distance_m - 4, distance_m])
    run_m = math.dist(behind[0, :HEADING], behind[1, :HEADING])
    slope = (behind[1, Z] - behind[0, Z]) / max(run_m, 0.1)
    z = lines.elevations_m[line] + slope * local.quads[..., :1]
    quads = np.concatenate([to_world(local.quads[..., :2], lines.poses[line]), z], axis=-1)
    return Paint(quads, local.colours, local.opacities)


def zebra(corners: Floats) -> Paint:
    """Zebra stripes within corners (4, 3) whose first edge runs across the road."""
    across, along = corners[1] - corners[0], corners[3] - corners[0]
    if across[0] * along[1] < across[1] * along[0]:
        corners = corners[[1, 0, 3, 2]]
    count = max(1, round(float(np.linalg.norm(across)) / _CROSSWALK_PERIOD_M))
    shares = (np.arange(count)[:, None, None] + np.array([[0.25], [0.75], [0.75], [0.25]])) / count
    lefts, rights = corners[[0, 0, 3, 3]], corners[[1, 1, 2, 2]]
    quads = lefts + shares * (rights - lefts)
    return Paint(quads, np.array(WHITE_PAINT), np.array(_CROSSWALK_OPACITY))


def _is_rightmost(town: Town, lines: StopLines, line: int) -> bool:
    neighbour = town.lanes.neighbours[lines.lanes[line], RIGHT]
    return bool(neighbour < 0 or lines.by_lane[neighbour] < 0)


def _far_side(town: Town, line: int) -> tuple[float, float]:
    """How far past a stop line the junction ends, and the elevation there."""
    lines, lanes = town.light_lines, town.lanes
    least_m, most_m = _HEAD_BEYOND_M
    pose, elevation_m = lines.poses[line], float(lines.elevations_m[line])
    segments = town.segments_near(pose[0], pose[1], most_m, kinds=LaneKind.DRIVING)
    points = lanes.points[segments[lanes.junction_ids[lanes.point_lanes[segments]] >= 0] + 1]
    ahead_m, aside_m = to_local(points[:, :HEADING], pose).T
    in_line = (ahead_m > 0) & (np.abs(aside_m) < 4) & (np.abs(points[:, Z] - elevation_m) < 3.5)
    if not in_line.any():
        return least_m, elevation_m
    farthest = np.argmax(ahead_m * in_line)
    return float(np.clip(ahead_m[farthest] + 1, least_m, most_m)), float(points[farthest, Z])


@cache
def _housing() -> Mesh:
    case = box((0, 0.3), (-0.45, 0.45), (_HEAD_HEIGHT_M - 1, _HEAD_HEIGHT_M + 1))
    return solid(case, _HOUSING, Surface.TRAFFIC_LIGHT)


@cache
def _sign() -> Mesh:
    def octagon(radius_m: float, x: float, colour: tuple[int, int, int]) -> Mesh:
        """Facing the traffic if it is before the stop line, and away otherwise."""
        angles = np.sign(x) * (np.arange(8) + 0.5) * np.pi / 4
        rim = np.column_stack([np.cos(angles), np.sin(angles)]) * radius_m + (0, _SIGN_HEIGHT_M)
        return solid(fan(np.column_stack([np.full(8, x), rim])), colour, Surface.TRAFFIC_SIGN)

    strokes = (_stop_strokes(0.13) - 0.5) * [-1.25 * _SIGN_RADIUS_M, 0.42 * _SIGN_RADIUS_M]
    letters = np.concatenate([np.zeros((len(strokes), 4, 1)), strokes], axis=-1)
    word = quad_triangles(letters + np.array([-0.05, 0, _SIGN_HEIGHT_M]))
    return join(
        [
            solid(word, WHITE_PAINT, Surface.TRAFFIC_SIGN),
            octagon(_SIGN_RADIUS_M, -0.04, _STOP_RED),
            octagon(1.08 * _SIGN_RADIUS_M, -0.02, WHITE_PAINT),
            octagon(1.08 * _SIGN_RADIUS_M, 0.02, _STEEL),
            solid(box((0.02, 0.12), (-0.05, 0.05), (0, _SIGN_HEIGHT_M)), _STEEL, Surface.POLE),
        ]
    )


@cache
def _stop_strokes(thickness: float) -> Floats:
    """Anticlockwise rectangles (N, 4, 2) that spell STOP, `thickness` of its height thick."""
    ends = np.array([pair for letter in _STOP_LETTERS for pair in zip(letter, letter[1:])])
    margin = np.array([thickness / 6, thickness / 2])
    (left, bottom), (right, top) = (ends.min(axis=1) - margin).T, (ends.max(axis=1) + margin).T
    return np.array([[left, bottom], [right, bottom], [right, top], [left, top]]).transpose(2, 0, 1)
