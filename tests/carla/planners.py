"""Small planners for the bridge's tests."""

import os
import time
from pathlib import Path

import numpy as np

from ipad_sim.core.cameras import Camera
from ipad_sim.core.planning import Command, Plan, Planner

TIMES_S = 0.5 * np.arange(1, 7)
TURNS = {Command.LEFT: 1, Command.RIGHT: -1}


def camera(name, position_m, **angles):
    return Camera.mounted(name, width=48, height=32, fov_rad=1.3, position_m=position_m, **angles)


class Sighted(Planner):
    """Arcs towards the target point. It stops dead unless the sky is blue, the images are those of
    its cameras, and the target lies on the side that the command says.
    """

    cameras = (
        camera("front", (2.2, 0.0, 1.6)),
        camera("down_left", (1.7, 0.55, 1.6), yaw_rad=1.0, pitch_rad=-0.8),
    )
    history_s = (0.25,)
    replan_period_s = 0.2

    def __init__(self, diary=None):
        self.diary, self.count = diary, 0

    def plan(self, observation):
        if self.diary:
            (earlier,) = observation.history
            seen = {**vars(observation), **observation.images, "earlier_pose": earlier.pose}
            kept = {
                key: value
                for key, value in seen.items()
                if not isinstance(value, dict | tuple | None)
            }
            np.savez(
                Path(self.diary) / f"{self.count}.npz", **kept, earlier=earlier.images["front"]
            )
            self.count += 1
        ahead_m, left_m = observation.target_point_m
        sky, road = (image[0].mean(0) for image in observation.images.values())
        side = TURNS.get(observation.command, 0)
        sound = sky[2] > sky[0] + 20 and road[2] < sky[2] - 20 and side * left_m > -1
        distances_m = TIMES_S * sound * (5.0 if side else 9.0)
        curvature = 2 * left_m / max(ahead_m**2 + left_m**2, 25.0) or 1e-9
        headings = distances_m * curvature
        points = np.column_stack([np.sin(headings), 1 - np.cos(headings)]) / curvature
        return Plan(np.column_stack([points, headings]))


class Scripted(Planner):
    """Needs no images, and drives straight on at the speed that its seed says, or fails."""

    def __init__(self, fault=None, notes=None):
        self.fault, self.notes = fault, notes

    def reset(self, seed):
        self.speed_mps = seed
        if self.notes:
            gpu = os.environ["CUDA_VISIBLE_DEVICES"]
            (Path(self.notes) / f"{os.getpid()}.planner").write_text(gpu)

    def plan(self, observation):
        if self.fault == "raise":
            raise ZeroDivisionError("no plan today")
        if self.fault == "die":
            os._exit(9)
        if self.fault == "hang":
            time.sleep(3600)
        return Plan(np.outer(TIMES_S, [self.speed_mps, 0, 0]))


class Misdeclared(Sighted):
    history_s = 0.5
