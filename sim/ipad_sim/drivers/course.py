"""A route's plan made drivable, and the base of the baselines that are allowed to see it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, X, Y, arc_lengths, rotate, to_local, wrap_angle
from ipad_sim.core.planning import Planner
from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.maps import RoutePlan, Town, Waypoint

if TYPE_CHECKING:
    from ipad_sim.episode.episode import Episode

SPACING_M = 0.5
LANE_CHANGE_M = 16.0
RUN_OUT_M = 120.0
"""The course goes on this far past the goal, so that plans do not brake for it."""

_RUN_OUT_STEP_M = 2.0
_NARROW_M = 2.0
_MOST_NARROW_POINTS = 30
_SEARCH_M = 20.0
_SEARCH_BACK_M = 30.0


def smoothstep(fraction: Floats) -> Floats:
    """Rises from 0 to 1 as `fraction` does, with no slope at either end."""
    clipped = np.clip(fraction, 0.0, 1.0)
    return clipped * clipped * (3 - 2 * clipped)


def poses_along(points: Floats) -> Floats:
    """Poses (N, 3) with continuous headings, from points (N, 2) of a smooth line."""
    steps = np.gradient(points, axis=0)
    return np.column_stack([points, np.unwrap(np.arctan2(steps[:, Y], steps[:, X]))])


def sample(rows: Floats, at: Floats, along: Floats) -> Floats:
    """Interpolate rows (N, C), which stand at the rising values `along` (N,), at `at` (M,)."""
    return np.column_stack([np.interp(at, along, column) for column in rows.T])


class Course:
    """The rear axle's way along a route's plan: no repeated points, and gradual lane changes.

    Attributes:
        poses: (N, 3) `SPACING_M` apart, world frame, with continuous headings.
        distances_m: (N,) along the course.
        plan_distances_m: (N,), the same places in the plan's own distances.
    """

    def __init__(self, town: Town, plan: RoutePlan) -> None:
        kept = _advancing_points(plan.poses)
        run_out = _run_out(Waypoint(town, int(plan.lanes[-1]), float(plan.lane_distances_m[-1])))
        poses = np.vstack([plan.poses[kept], run_out])
        poses[:, HEADING] = np.unwrap(poses[:, HEADING])
        beyond_m = plan.length_m + _RUN_OUT_STEP_M * np.arange(1, len(run_out) + 1)
        plan_m = np.concatenate([plan.distances_m[kept], beyond_m])

        mean_headings = (poses[1:, HEADING] + poses[:-1, HEADING]) / 2
        forward_m, left_m = rotate(np.diff(poses[:, :HEADING], axis=0), -mean_headings).T
        knots_m = np.concatenate([[0.0], np.cumsum(np.maximum(forward_m, 0.01))])
        along_m = np.arange(0.0, knots_m[-1], SPACING_M)
        even = sample(poses, along_m, knots_m)
        shift_m = np.zeros(len(along_m))
        for jump in np.flatnonzero(np.abs(left_m) > 1.0):
            narrow = _narrow_points(town, plan, kept[jump + 1 : jump + 1 + _MOST_NARROW_POINTS])
            begin_m = max(knots_m[jump + narrow] - LANE_CHANGE_M / 4, 0.0)
            gradual = smoothstep((along_m - begin_m) / LANE_CHANGE_M)
            shift_m += left_m[jump] * (gradual - np.interp(along_m, knots_m[jump:][:2], (0, 1)))
        points = even[:, :HEADING] + shift_m[:, None] * rotate(np.array([0, 1]), even[:, HEADING])
        rear = _trailing(gaussian_filter1d(points, 0.75 / SPACING_M, axis=0, mode="nearest"))

        lengths_m = arc_lengths(rear)
        self.distances_m = np.arange(0.0, lengths_m[-1], SPACING_M)
        self.poses = poses_along(sample(rear, self.distances_m, lengths_m))
        self.plan_distances_m = np.interp(
            np.interp(self.distances_m, lengths_m, along_m[: len(rear)]), knots_m, plan_m
        )

    def from_plan(self, plan_distances_m: Floats | float) -> Floats:
        """Distances along the course, for distances along the plan."""
        return np.asarray(np.interp(plan_distances_m, self.plan_distances_m, self.distances_m))

    def project(self, poses: Floats, start_m: float, end_m: float) -> Floats:
        """For world poses (M, 3): distance along a stretch of the course, offset left, and turn."""
        first = min(max(int(start_m / SPACING_M), 0), len(self.poses) - 1)
        stretch = self.poses[first : max(int(end_m / SPACING_M), first + 1) : 2]
        squares = (poses[:, X, None] - stretch[:, X]) ** 2 + (
            poses[:, Y, None] - stretch[:, Y]
        ) ** 2
        nearest = first + 2 * squares.argmin(axis=1)
        projected = to_local(poses, self.poses[nearest])
        projected[:, X] += self.distances_m[nearest]
        return projected

    def locate(self, episode: Episode) -> Floats:
        """`project` for the ego's rear axle: (3,)."""
        near_m = float(self.from_plan(episode.progress_m))
        place: Floats = self.project(
            episode.state.ego.pose[None], near_m - _SEARCH_BACK_M, near_m + _SEARCH_M
        )[0]
        return place


class WorldDriver(Planner):
    """A baseline that reads the embedded world's state in place of its observation."""

    replan_period_s = 0.25

    _attached: tuple[Episode, Course] | None = None

    def attach(self, episode: Episode) -> None:
        """Begin to drive in a world."""
        self._attached = episode, Course(episode.town, episode.plan)

    @property
    def attached(self) -> tuple[Episode, Course]:
        if self._attached is None:
            raise InputError(f"{type(self).__name__} drives in the embedded world only.")
        return self._attached


def _trailing(points: Floats) -> Floats:
    """Where the rear axle goes when the front one follows points (N, 2) `SPACING_M` apart.

    That is inside each bend, which keeps the nose out of the next lane. It starts where they do.
    """
    lead = round(LINCOLN_MKZ.wheelbase_m / SPACING_M)
    rear = [complex(*points[0])]
    for x, y in points[lead + 1 :].tolist():
        pull = complex(x, y) - rear[-1]
        rear.append(complex(x, y) - pull / abs(pull) * lead * SPACING_M)
    return np.column_stack([np.real(rear), np.imag(rear)])


def _narrow_points(town: Town, plan: RoutePlan, points: list[int]) -> int:
    """How many of a plan's points come before the first where its lane is wide enough to enter.

    The plan changes into a lane that is just opening. Beside that, a car counts as off the road.
    """
    for count, point in enumerate(points):
        place = Waypoint(town, int(plan.lanes[point]), float(plan.lane_distances_m[point]))
        if place.width_m >= _NARROW_M:
            return count
    return 0


def _advancing_points(poses: Floats) -> list[int]:
    kept = [0]
    for index in range(1, len(poses)):
        if to_local(poses[index], poses[kept[-1]])[X] > 0.25:
            kept.append(index)
    return kept


def _run_out(place: Waypoint) -> Floats:
    """Poses (K, 3) along the straightest lanes ahead, and straight on past a dead end."""
    pose, poses = place.pose, []
    for _ in range(round(RUN_OUT_M / _RUN_OUT_STEP_M)):
        onward = place.next(_RUN_OUT_STEP_M)
        if onward:
            ends = [option.town.centre_line(option.lane)[-1, HEADING] for option in onward]
            place = onward[int(np.abs(wrap_angle(np.array(ends) - pose[HEADING])).argmin())]
            pose = place.pose
        else:
            pose = pose + np.append(rotate(np.array([_RUN_OUT_STEP_M, 0]), pose[HEADING]), 0)
        poses.append(pose)
    return np.array(poses)
