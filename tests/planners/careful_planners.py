"""Planners whose faults the gate should find, or forgive."""

import numpy as np

from ipad_sim import Plan
from ipad_sim.core.geometry import to_local
from ipad_sim.drivers.simple import RouteFollower
from ipad_sim.world.state import ActorKind

GAP_M = 14


class Careful(RouteFollower):
    """Follows the route, and stops for what is close ahead."""

    def __init__(self, sees_walkers=True):
        self.sees_walkers = sees_walkers

    def plan(self, observation):
        state = self.attached[0].state
        ahead, left = to_local(state.actors.poses[:, :2], state.ego.pose).T
        walkers = state.actors.kinds == ActorKind.WALKER
        reach_m = np.where(walkers, 7 * self.sees_walkers * (state.actors.speeds_mps > 0.1), 1.5)
        if ((ahead > 0) & (ahead < GAP_M) & (np.abs(left) < reach_m)).any():
            return Plan(np.zeros((8, 3)))
        return super().plan(observation)


class Moody(Careful):
    """Stands in for rare noise: each drive begins alike, and `moods` says how it goes on."""

    moods = iter(())

    def plan(self, observation):
        if observation.time_s == 1:
            self.sees_walkers = next(self.moods)
        return super().plan(observation)
