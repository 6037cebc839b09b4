"""Planted planners whose way of seeing is known, to show that the probe can tell them apart.

They read the scene's geometry in place of its images. Otherwise they are probed as any planner is:
through `plan`, `rate` and a hook on a named layer.
"""

from abc import abstractmethod

import numpy as np
import torch
from torch import nn

from ipad_eval.jobs.probe import tunnel
from ipad_eval.jobs.probe.projection import project
from ipad_eval.jobs.probe.staging import Shot, Stage, Y, Z
from ipad_eval.jobs.probe.subjects import PlannerSubject
from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import Camera
from ipad_sim.core.planning import Observation, Plan, Planner

_CHANNELS = 16


class Planted(Planner):
    """Takes the lane whose obstacle seems farther. Its one layer spreads its cues over channels."""

    cue_count: int
    stage: Stage

    def __init__(self, camera: Camera) -> None:
        self.cameras = (camera,)
        self.cues = nn.Linear(self.cue_count, _CHANNELS, bias=False).requires_grad_(False)
        nn.init.orthogonal_(self.cues.weight, generator=torch.Generator().manual_seed(0))

    @abstractmethod
    def read(self, camera: Camera, centres_m: Floats) -> Floats:
        """Cues (A, `cue_count`) of centres (A, 3). The first is how far away each seems."""

    def rate(self, observation: Observation, candidates: Floats) -> Floats:
        """For each candidate (N, T, 3), how far away the obstacle on its side seems."""
        centres_m = self.stage.centres_m
        cues = self.read(self.stage.pitched(self.cameras[0]), centres_m)
        features = self.cues(torch.tensor(cues, dtype=torch.float32))
        seeming = (features @ self.cues.weight[:, 0]).numpy()
        return np.asarray((np.outer(candidates[:, -1, Y], centres_m[:, Y]) > 0) @ seeming)

    def plan(self, observation: Observation) -> Plan:
        lanes = tunnel.candidates(PlannerSubject.poses)
        return Plan(lanes[self.rate(observation, lanes).argmax()])


class ImageHeight(Planted):
    """Reads only how high in the image an obstacle is."""

    cue_count = 1

    def read(self, camera: Camera, centres_m: Floats) -> Floats:
        return 1.0 - project(camera, centres_m).down[:, None]


class TrueDepth(Planted):
    """Reads depth, offset to the side and height above the ground, each as a feature of its own."""

    cue_count = 3

    def read(self, camera: Camera, centres_m: Floats) -> Floats:
        return np.column_stack([project(camera, centres_m).depth_m, centres_m[:, [Y, Z]]])


class Control(PlannerSubject):
    def __init__(self, planner: Planted) -> None:
        super().__init__(planner, ["cues"])
        self._planted = planner

    def begin(self, shot: Shot) -> None:
        self._planted.stage = shot.stage


CONTROLS: dict[str, type[Planted]] = {"image height": ImageHeight, "true depth": TrueDepth}
