"""A user's own NAVSIM v2.2 agent, whose plan shows what it was given."""

import os
from dataclasses import replace

import numpy as np
from navsim.agents.constant_velocity_agent import ConstantVelocityAgent
from navsim.common.dataclasses import Trajectory


class Echo(ConstantVelocityAgent):
    def __init__(self, camera, cruise):
        super().__init__()
        self._camera, self._cruise = camera, cruise

    def get_sensor_config(self):
        return replace(super().get_sensor_config(), cam_l0=[2, 3] if self._camera else False)

    def compute_trajectory(self, agent_input):
        if self._cruise:
            return Trajectory(np.outer(np.arange(1, 9) / 2, [self._cruise, 0, 0]))
        poses = np.zeros((8, 3))
        for pose, status in zip(poses, agent_input.ego_statuses):  # noqa: B905 - Python 3.9
            pose[:] = status.ego_velocity[0], status.ego_pose[0], status.driving_command.argmax()
        if poses[3, 0] == 99:
            os._exit(7)
        if self._camera:
            before, now = (cameras.cam_l0 for cameras in agent_input.cameras[2:])
            poses[4] = before.image[0, 0, 0], now.image[-1, -1, 0], now.sensor2lidar_rotation[1, 2]
        return Trajectory(poses)
