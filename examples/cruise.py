"""A planner of your own: ipad drive --planner examples.cruise:Cruise --out runs/cruise"""

import numpy as np

from ipad_sim import Observation, Plan, Planner


class Cruise(Planner):
    """Drives at a steady speed along the circle that leads to the route's next point."""

    needs_target_point = True

    def __init__(self, speed_mps: float = 6.0) -> None:
        self.distances_m = speed_mps * 0.5 * np.arange(1, 9)  # Eight poses, 0.5 s apart.

    def plan(self, observation: Observation) -> Plan:
        ahead, left = observation.target_point_m
        curvature = 2 * left / (ahead**2 + left**2) or 1e-9
        yaw = curvature * self.distances_m
        return Plan(np.column_stack([np.sin(yaw) / curvature, (1 - np.cos(yaw)) / curvature, yaw]))
