"""Planted planners whose way of seeing is known, to show that the probe can tell them apart.

They read the scene's geometry in place of its images. Otherwise they are probed as any planner is:
through `plan`, `rate` and a hook on a named layer.
"""

from abc import abstractmethod

import numpy as np
import torch
from torch import nn

from ipad_eval.jobs.probe import stops, tunnel
from ipad_eval.jobs.probe.projection import project
from ipad_eval.jobs.probe.staging import Obstacle, Shot, Stage, X, Y, Z
from ipad_eval.jobs.probe.subjects import PlannerSubject
from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import Camera
from ipad_sim.core.planning import Observation, Plan, Planner

_CHANNELS = 16
_STOPS_SHORT_M, _FREE_REACH_M = 6.0, 40.0


class Planted(Planner):
    """Takes the lane whose obstacle seems farther, or in one lane stops short of where it seems.

    Its one layer spreads its cues over channels.
    """

    cue_count: int
    stage: Stage

    def __init__(self, camera: Camera) -> None:
        self.cameras = (camera,)
        self.cues = nn.Linear(self.cue_count, _CHANNELS, bias=False).requires_grad_(False)
        nn.init.orthogonal_(self.cues.weight, generator=torch.Generator().manual_seed(0))

    @abstractmethod
    def read(self, camera: Camera, centres_m: Floats) -> Floats:
        """Cues (A, `cue_count`) of centres (A, 3). The first is how far away each seems."""

    @abstractmethod
    def rear_m(self, camera: Camera, cue: float, vehicle: Obstacle) -> float:
        """How far ahead a vehicle's rear seems to be, if its centre gave this first cue."""

    def rate(self, observation: Observation, candidates: Floats) -> Floats:
        """For each candidate (N, T, 3), how far away the obstacle on its side seems."""
        sides = np.outer(candidates[:, -1, Y], self.stage.centres_m[:, Y]) > 0
        return np.asarray(sides @ self._seeming())

    def plan(self, observation: Observation) -> Plan:
        if self.stage.lanes == 1:
            (cue,), (vehicle,) = self._seeming(), self.stage.obstacles
            rear_m = self.rear_m(self.cameras[0], cue, vehicle)
            stop_m = np.clip(rear_m - _STOPS_SHORT_M, 0.0, _FREE_REACH_M)
            return Plan(stops.straight(stop_m, PlannerSubject.poses))
        lanes = tunnel.candidates(PlannerSubject.poses)
        return Plan(lanes[self.rate(observation, lanes).argmax()])

    def _seeming(self) -> Floats:
        """(A,), each obstacle's first cue, as it comes out of the layer."""
        cues = self.read(self.stage.pitched(self.cameras[0]), self.stage.centres_m)
        features = self.cues(torch.tensor(cues, dtype=torch.float32))
        return np.asarray((features @ self.cues.weight[:, 0]).numpy(), float)


class ImageHeight(Planted):
    """Reads only how high in the image an obstacle is."""

    cue_count = 1

    def read(self, camera: Camera, centres_m: Floats) -> Floats:
        return 1.0 - project(camera, centres_m).down[:, None]

    def rear_m(self, camera: Camera, cue: float, vehicle: Obstacle) -> float:
        """Where the line of sight to its rear wheels would meet level ground."""
        points_m = np.stack([vehicle.centre_m, stops.foot_m(vehicle)])
        centre, foot = project(self.stage.pitched(camera), points_m).down
        return stops.ground_ahead_m(camera, 1.0 - cue + foot - centre)


class TrueDepth(Planted):
    """Reads depth, offset to the side and height above the ground, each as a feature of its own."""

    cue_count = 3

    def read(self, camera: Camera, centres_m: Floats) -> Floats:
        return np.column_stack([project(camera, centres_m).depth_m, centres_m[:, [Y, Z]]])

    def rear_m(self, camera: Camera, cue: float, vehicle: Obstacle) -> float:
        points_m = np.stack([vehicle.centre_m, stops.foot_m(vehicle)])
        centre_m, foot_m = project(self.stage.pitched(camera), points_m).depth_m
        return float(camera.ego_from_camera[X, 3] + cue + foot_m - centre_m)


class Control(PlannerSubject):
    def __init__(self, planner: Planted) -> None:
        super().__init__(planner, ["cues"])
        self._planted = planner

    def begin(self, shot: Shot) -> None:
        self._planted.stage = shot.stage


CONTROLS: dict[str, type[Planted]] = {"image height": ImageHeight, "true depth": TrueDepth}
