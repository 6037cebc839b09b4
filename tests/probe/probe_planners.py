"""Small planners with known faults."""

import numpy as np
import torch
from torch import nn

from ipad_sim import Camera, Plan, Planner

CAMERA = Camera.mounted("front", width=48, height=16, fov_rad=1.8, position_m=(1.4, 0.0, 1.9))


class Leftish(Planner):
    """Always goes left."""

    cameras = (CAMERA,)

    def plan(self, observation):
        return Plan(np.outer(np.arange(1, 7), [2.5, 0.3, 0.0]))


class Seeing(Leftish):
    """Runs `net.2` twice, and never `spare`."""

    def __init__(self, poison=0.0):
        torch.manual_seed(1)
        self.net = nn.Sequential(nn.Conv2d(3, 5, 4, 4), nn.ReLU(inplace=True), nn.Conv2d(5, 5, 1))
        self.spare = nn.Linear(1, 1)
        self.net[0].bias.data += float(poison)

    def plan(self, observation):
        image = torch.from_numpy(observation.images["front"]).permute(2, 0, 1)[None] / 255
        self.net[2](self.net(image))
        return super().plan(observation)


class Raising(Leftish):
    def plan(self, observation):
        raise RuntimeError("<b>out of road</b>")


class Reckless(Planner):
    """Goes straight on at 10 m/s, though it also proposes to stand. At 4 s it leaves the road."""

    cameras = (
        CAMERA,
        Camera.mounted("back", width=8, height=8, fov_rad=1, position_m=(0, 0, 2), yaw_rad=3),
    )
    history_s = (0.5,)

    def plan(self, observation):
        proposals = np.outer(np.arange(1, 7), [5.0, 0.0, 0.0]) * np.array([1, 0])[:, None, None]
        if 4 < observation.time_s < 5.5:
            proposals[..., 1] = -proposals[..., 0]
        return Plan(proposals[0], proposals=proposals)


RECKLESS = f"{__name__}:Reckless"
