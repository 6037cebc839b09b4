"""The one controller: it follows the plan that it is given, and knows nothing of the route."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.dynamics import pedals_for, steer_for
from ipad_sim.core.geometry import HEADING, X, arc_lengths, to_local, to_world
from ipad_sim.core.planning import Plan
from ipad_sim.core.vehicle import Control, ReverseControl

WINDOW_S = 1.0
"""The speed aimed for is the plan's mean over this long, to be reached in half of it."""
STANDING_MPS = 0.2
"""A plan slower than this means stop."""
LOOK_AHEAD_M = 2.5
LOOK_AHEAD_S = 0.35

_HOLDING_BRAKE = 0.4


class ReversePlan(Plan):
    """A plan to be driven in reverse gear. Any other plan that leads backwards means stop."""


def track(plan: Plan, age_s: float, pose: Floats, speed_mps: float) -> Control:
    """Pure pursuit of the plan's path, at the plan's speed.

    Args:
        plan: What to follow. It is taken to go straight on after its last pose.
        age_s: Time since it was made.
        pose: (3,), where the rear axle is now, in the plan's frame.
        speed_mps: Along the heading.
    """
    points = np.vstack([np.zeros(2), plan.poses[:, :HEADING]])
    distances = arc_lengths(points)
    times = np.append(0.0, plan.times_s)
    start_s = min(age_s, max(times[-1] - WINDOW_S, 0.0))
    end_s = min(start_s + WINDOW_S, times[-1])
    start_m, end_m = np.interp([start_s, end_s], times, distances)
    wanted_mps = (end_m - start_m) / (end_s - start_s)
    gear = -1.0 if isinstance(plan, ReversePlan) else 1.0
    speed_mps *= gear
    if gear * np.interp(end_s, times, points[:, X]) <= 0 or speed_mps < -STANDING_MPS:
        wanted_mps = 0.0

    aim_m = math.hypot(*pose[:HEADING]) + LOOK_AHEAD_M + LOOK_AHEAD_S * max(speed_mps, 0.0)
    if aim_m < distances[-1]:
        aim = np.array([np.interp(aim_m, distances, column) for column in points.T])
    else:
        aim = to_world(np.array([gear * (aim_m - distances[-1]), 0.0]), plan.poses[-1])
    ahead_m, left_m = to_local(aim, pose)
    steer = steer_for(2 * left_m / max(ahead_m**2 + left_m**2, 1e-6))

    throttle, brake = pedals_for((wanted_mps - speed_mps) / (WINDOW_S / 2), speed_mps)
    if wanted_mps < STANDING_MPS:
        throttle, brake = 0.0, max(brake, _HOLDING_BRAKE)
    return (Control if gear > 0 else ReverseControl)(float(steer), float(throttle), float(brake))
