"""A planner whose limit can be worked out by hand, for trying `ipad search` on StoppedCar."""

import numpy as np

from ipad_sim import Observation, Plan, Planner


class Braking(Planner):
    """Reacts, brakes to a stop, waits for the car ahead to leave, and drives on. It sees nothing.

    From the speed v it needs `v * reaction_s + v**2 / (2 * braking_mps2)` metres.
    """

    replan_period_s = 0.05

    def __init__(self, reaction_s: float = 0.5, braking_mps2: float = 5.0) -> None:
        self.reaction_s, self.braking_mps2 = reaction_s, braking_mps2

    def plan(self, observation: Observation) -> Plan:
        speed_mps = observation.velocity_mps[0]
        if observation.time_s > 12:
            speed_mps = 10.0
        elif observation.time_s > self.reaction_s - 0.001:
            # The controller aims to reach a plan's speed in half a second.
            speed_mps = max(speed_mps - self.braking_mps2 * 0.5, 0.0)
        return Plan(np.arange(1, 9)[:, None] * [speed_mps * 0.5, 0.0, 0.0])
