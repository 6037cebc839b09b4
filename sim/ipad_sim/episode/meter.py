"""Follows a drive step by step, and makes its `DriveLog`."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats, Ints, compiled
from ipad_sim.core.geometry import HEADING
from ipad_sim.core.vehicle import LINCOLN_MKZ, STEP_S, Control
from ipad_sim.episode.episode import Episode
from ipad_sim.episode.measures import MAX_GAP_M, MAX_TIME_TO_COLLISION_S, DriveLog
from ipad_sim.world.table import LEVEL_M

_Box = tuple[float, float, float, float, float]
"""x, y and heading of the centre, then half the length and half the width."""

_HALF_LENGTH_M, _HALF_WIDTH_M = LINCOLN_MKZ.length_m / 2, LINCOLN_MKZ.width_m / 2
_TO_CENTRE_M = LINCOLN_MKZ.rear_axle_to_centre_m
_REACH_M = math.hypot(_TO_CENTRE_M + _HALF_LENGTH_M, _HALF_WIDTH_M)
_STANDING_MPS = 0.05
_TOUCH_M = 0.002
_LEAST_ADVANCE_S = 0.005
_STEEPEST = 0.15
_TOP_TURN_RADPS = 2.0


class Meter:
    """Make it before the first step, and call `add` after each."""

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self._rows: list[tuple[float, ...]] = []
        self._controls: list[Control] = []
        self._before, self._touched = episode.state.actors, 0
        self._note()

    def add(self, control: Control) -> None:
        self._controls.append(control)
        self._note()

    def log(self) -> DriveLog:
        plan, rows = self._episode.plan, np.array(self._rows)
        times_s, x, y, heading, speeds_mps, progress_m, gaps_m, to_collision_s = rows.T
        lane_x, lane_y, lane_heading = plan.poses[plan.point_at(progress_m)].T
        east_m = x + _TO_CENTRE_M * np.cos(heading) - lane_x
        north_m = y + _TO_CENTRE_M * np.sin(heading) - lane_y
        return DriveLog(
            times_s=times_s,
            poses=np.column_stack([x, y, heading]),
            speeds_mps=speeds_mps,
            speed_limits_mps=plan.speed_limit_at(progress_m),
            offsets_m=north_m * np.cos(lane_heading) - east_m * np.sin(lane_heading),
            gaps_m=gaps_m,
            times_to_collision_s=to_collision_s,
            controls=np.array(self._controls).reshape(-1, 3),
        )

    def _note(self) -> None:
        episode = self._episode
        ego, actors = episode.state.ego, episode.state.actors
        x, y, heading = ego.pose.tolist()
        nearest = _nearest(
            (
                x,
                y,
                heading,
                float(ego.elevation_m),
                float(ego.speed_mps),
                float(ego.yaw_rate_radps),
            ),
            actors.poses,
            actors.elevations_m,
            actors.sizes_m,
            actors.velocities_mps,
            _turn_rates(actors.ids, actors.poses, self._before.ids, self._before.poses),
        )
        if len(episode.touched_ids) > self._touched:  # Contacts part the bodies at once.
            nearest = 0.0, 0.0
        self._before, self._touched = actors, len(episode.touched_ids)
        self._rows.append(
            (episode.time_s, x, y, heading, ego.speed_mps, episode.progress_m, *nearest)
        )


@compiled
def _turn_rates(ids: Ints, poses: Floats, ids_before: Ints, poses_before: Floats) -> Floats:
    """(A,) in rad/s. Zero for what is new, or was turned on the spot as a walker is."""
    rates = np.zeros(len(ids))
    for row in range(len(ids)):
        for earlier in range(len(ids_before)):
            if ids_before[earlier] == ids[row]:
                turn = poses[row, HEADING] - poses_before[earlier, HEADING]
                rate = ((turn + math.pi) % math.tau - math.pi) / STEP_S
                rates[row] = rate if abs(rate) < _TOP_TURN_RADPS else 0.0
                break
    return rates


@compiled
def _arc(vx: float, vy: float, rate: float, time_s: float) -> tuple[float, float]:
    """How far a point moves in x and y, if its velocity turns at a steady rate."""
    half = rate * time_s / 2
    chord_s = time_s * (math.sin(half) / half if abs(half) > 1e-9 else 1.0)
    cos, sin = math.cos(half), math.sin(half)
    return chord_s * (cos * vx - sin * vy), chord_s * (sin * vx + cos * vy)


@compiled
def _from_corners(box: _Box, other: _Box) -> float:
    """The least distance from a corner of one box to the other box."""
    cos, sin = math.cos(other[2]), math.sin(other[2])
    ahead = cos * (box[0] - other[0]) + sin * (box[1] - other[1])
    left = cos * (box[1] - other[1]) - sin * (box[0] - other[0])
    cos, sin = math.cos(box[2] - other[2]), math.sin(box[2] - other[2])
    least = math.inf
    for along in (-box[3], box[3]):
        for across in (-box[4], box[4]):
            beyond = max(abs(ahead + cos * along - sin * across) - other[3], 0.0)
            beside = max(abs(left + sin * along + cos * across) - other[4], 0.0)
            least = min(least, beyond * beyond + beside * beside)
    return math.sqrt(least)


@compiled
def _nearest(
    ego: tuple[float, float, float, float, float, float],
    poses: Floats,
    elevations_m: Floats,
    sizes_m: Floats,
    velocities_mps: Floats,
    turn_rates: Floats,
) -> tuple[float, float]:
    """The least gap and the least time to collision, among A others.

    Args:
        ego: Its rear axle's x, y, heading and elevation, then its speed and its yaw rate.
    """
    x, y, heading, elevation_m, speed_mps, yaw_rate = ego
    ego_vx, ego_vy = speed_mps * math.cos(heading), speed_mps * math.sin(heading)
    least_m, least_s = MAX_GAP_M, MAX_TIME_TO_COLLISION_S
    for row in range(len(poses)):
        away_m = math.hypot(poses[row, 0] - x, poses[row, 1] - y)
        if abs(elevations_m[row] - elevation_m) > LEVEL_M + _STEEPEST * away_m:
            continue
        vx, vy, rate = velocities_mps[row, 0], velocities_mps[row, 1], turn_rates[row]
        half_length, half_width = sizes_m[row, 0] / 2, sizes_m[row, 1] / 2
        # No two of their points close in faster, so stepping by gap / this never skips a touch.
        fastest_mps = abs(speed_mps) + abs(yaw_rate) * _REACH_M
        fastest_mps += math.hypot(vx, vy) + abs(rate) * math.hypot(half_length, half_width)
        time_s = 0.0
        while time_s < least_s or time_s == 0:
            dx, dy = _arc(ego_vx, ego_vy, yaw_rate, time_s)
            facing = heading + yaw_rate * time_s
            cos, sin = math.cos(facing), math.sin(facing)
            centre_x, centre_y = x + dx + _TO_CENTRE_M * cos, y + dy + _TO_CENTRE_M * sin
            own = (centre_x, centre_y, facing, _HALF_LENGTH_M, _HALF_WIDTH_M)
            dx, dy = _arc(vx, vy, rate, time_s)
            turned = poses[row, HEADING] + rate * time_s
            other = (poses[row, 0] + dx, poses[row, 1] + dy, turned, half_length, half_width)
            gap_m = min(_from_corners(own, other), _from_corners(other, own))
            if time_s == 0:
                least_m = min(least_m, gap_m)
            if abs(speed_mps) < _STANDING_MPS:
                break
            if gap_m < _TOUCH_M:
                if ((other[0] - own[0]) * cos + (other[1] - own[1]) * sin) * speed_mps > 0:
                    least_s = min(least_s, time_s)
                break
            time_s += max(gap_m / fastest_mps, _LEAST_ADVANCE_S)
    return least_m, least_s
