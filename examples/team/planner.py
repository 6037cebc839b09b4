"""An emergency brake that sees objects and works the pedals."""

from collections import deque

import numpy as np

from ipad_sim import Control, Observation, Planner

NOSE_M = 3.85  # From the rear axle.


class Brakes(Planner):
    sees = ("objects", "route")
    replan_period_s = 0.05

    def __init__(self, delay_s: float = 0.0, steering_gain: float = 0.2) -> None:
        self.delay_steps = round(delay_s / self.replan_period_s)
        self.steering_gain = steering_gain

    def reset(self, seed: int) -> None:
        self.alarms = deque([False] * self.delay_steps, maxlen=self.delay_steps + 1)
        self.cruise_mps = None

    def plan(self, observation: Observation) -> Control:
        speed_mps, objects = observation.velocity_mps[0], observation.objects
        self.cruise_mps = self.cruise_mps or max(speed_mps, 8.0)
        x, y, _ = objects.poses.T
        gaps_m = (x - objects.sizes_m[:, 0] / 2 - NOSE_M)[(x > 0) & (np.abs(y) < 2.2)]
        self.alarms.append(gaps_m.min(initial=np.inf) < 6 + 1.2 * speed_mps + speed_mps**2 / 12)
        steer = self.steering_gain * observation.route.poses[:10, 1].mean()
        if self.alarms[0]:
            return Control(steer, throttle=0.0, brake=0.6 if speed_mps > 6.5 else 0.15)
        return Control(steer, throttle=0.45 + 0.2 * (self.cruise_mps - speed_mps), brake=0.0)
