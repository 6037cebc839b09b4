"""Planners as users write them."""

import numpy as np

from ipad_sim import Camera, Plan, Planner
from ipad_sim.datasets.navsim.logs import CAMERA_KEYS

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


class Photographic(Straight):
    image_source = "real"

    def __init__(self):
        super().__init__(cameras=["front"])


class Rash(Straight):
    """Prefers the first of 300 proposals. All keep its speed, unless the last is a stop."""

    def __init__(self, offers_a_stop):
        super().__init__()
        self._offers_a_stop = offers_a_stop

    def plan(self, observation):
        proposals = np.repeat(super().plan(observation).poses[None], 300, axis=0)
        proposals[-1] *= not self._offers_a_stop
        return Plan(proposals[0], proposals=proposals, scores=-np.arange(300))


class Wild(Straight):
    """Also offers a proposal that is too large to score."""

    def plan(self, observation):
        plan = super().plan(observation)
        return Plan(plan.poses, proposals=[plan.poses + 1e12, plan.poses * 0.5])


class Attentive(Straight):
    """Plans for 3 s, at a speed that depends on all that it is given."""

    def __init__(self):
        super().__init__(poses=6, cameras=list(CAMERA_KEYS), history_s=[1.0])

    def plan(self, observation):
        share = 0.2
        for seen in (observation, *observation.history):
            share += 0.03 * seen.command + 0.01 * (
                seen.acceleration_mps2[0] + seen.pose[0] + seen.time_s
            )
            for place, name in enumerate(CAMERA_KEYS):
                pixel = seen.cameras[name].image_from_ego @ [3.0, 1.0, 2.0, 1.0]
                share += 1e-5 * place * (seen.images[name][0, 0, 0] + pixel[0] / 100)
        return Plan(self._times_s * [share * observation.velocity_mps[0], 0, 0])
