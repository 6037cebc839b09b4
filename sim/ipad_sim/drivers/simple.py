"""Baselines that look at nothing. A planner that cannot beat them has learnt nothing."""

from __future__ import annotations

import numpy as np

from ipad_sim.core.geometry import X, to_local
from ipad_sim.core.planning import Observation, Plan, Planner
from ipad_sim.drivers.course import WorldDriver, sample

ROUTE_FOLLOWER_MPS = 6.0

_TIMES_S = 0.5 * np.arange(1, 9)


class ConstantVelocity(Planner):
    """Goes straight on at the present speed, as NAVSIM's agent of that name does."""

    def plan(self, observation: Observation) -> Plan:
        poses = np.zeros((len(_TIMES_S), 3), np.float32)
        poses[:, X] = _TIMES_S * np.linalg.norm(observation.velocity_mps)
        return Plan(poses)


class RouteFollower(WorldDriver):
    """Tracks the dense route at 6 m/s and ignores everything else."""

    def plan(self, observation: Observation) -> Plan:
        if (route := observation.route) is not None:  # Under CARLA's evaluator there is no world.
            return Plan(sample(route.poses, ROUTE_FOLLOWER_MPS * _TIMES_S, route.distances_m))
        episode, course = self.attached
        distances_m = course.locate(episode)[X] + ROUTE_FOLLOWER_MPS * _TIMES_S
        poses = sample(course.poses, distances_m, course.distances_m)
        return Plan(to_local(poses, episode.state.ego.pose))
