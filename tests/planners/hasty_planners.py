"""Planners for the tests of `ipad drive`."""

import math
import secrets
import time

import numpy as np

from examples.cruise import Cruise
from ipad_sim import Camera, Plan
from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.geometry import box_corners

FRONT = Camera.mounted("front", width=96, height=48, fov_rad=math.pi / 2, position_m=(2, 0, 1.6))


class Hasty(Cruise):
    """Finishes a route, one way or another, in few steps."""

    replan_period_s = 0.25

    def __init__(self):
        super().__init__(speed_mps=14)


class Seeing(Hasty):
    """Its speed depends on the image and on a global generator. It fills every field of a plan."""

    cameras = (FRONT,)
    image_source = ImageSource.REAL

    def plan(self, observation):
        share = 1 - observation.images["front"].mean() / 2000 - np.random.rand() / 20  # noqa: NPY002
        poses = super().plan(observation).poses * share
        proposals = poses + np.linspace(-3, 3, 7)[:, None, None] * np.linspace(0, [0, 1, 0], 8)
        agents = box_corners(np.array([[[14.0, 0, 0]], [[9, 3.5, 0]]]), np.array([4.5, 2]))
        return Plan(poses, proposals=proposals, scores=-np.abs(np.arange(7) - 3), key_agents=agents)


class Noisy(Hasty):
    def plan(self, observation):
        return Plan(super().plan(observation).poses * (1 + secrets.randbelow(10**6) / 1e8))


class Unpunctual(Hasty):
    """Only its plans' timing varies, which does not show while it pulls away."""

    def plan(self, observation):
        return Plan(super().plan(observation).poses, dt_s=0.5 - secrets.randbelow(10**6) / 1e8)


class Hanging(Hasty):
    def plan(self, observation):
        time.sleep(600)


class Careless(Hasty):
    def plan(self, observation):
        return super().plan(observation).poses
