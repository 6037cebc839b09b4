"""Planners as users write them."""

import numpy as np

from ipad_sim import Camera, Plan, Planner

SEEN = []
"""The observations that `Straight` was given."""


class Straight(Planner):
    """Keeps its speed, and offers slower proposals without choosing them."""

    def __init__(self, poses=8, dt_s=0.5, cameras=(), history_s=(), sideways_mps=0.0, target=False):
        self.cameras = tuple(
            Camera.mounted(name, width=96, height=48, fov_rad=1.2, position_m=(1.5, 0, 1.5))
            for name in cameras
        )
        self.history_s, self.needs_target_point = tuple(history_s), target
        self._dt_s, self._sideways_mps = dt_s, sideways_mps
        self._times_s = np.arange(1, poses + 1)[:, None] * dt_s

    def plan(self, observation):
        SEEN.append(observation)
        speed = np.linalg.norm(observation.velocity_mps)
        proposals = [self._times_s * [share * speed, 0, 0] for share in (np.nan, 1.0, 0.5, 0.0)]
        return Plan(self._times_s * [speed, self._sideways_mps, 0], self._dt_s, np.array(proposals))
