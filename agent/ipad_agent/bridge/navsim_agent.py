"""An agent for NAVSIM's own scripts, v1.1 or v2.2, which asks `ipad serve` for each plan.

Put this folder on `PYTHONPATH` in NAVSIM's environment, and add these Hydra overrides:
`agent._target_=navsim_agent.IpadAgent +agent.address=ADDRESS`.
"""

from __future__ import annotations

import inspect
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from navsim.agents.abstract_agent import AbstractAgent
from navsim.common.dataclasses import AgentInput, SensorConfig, Trajectory
from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling

if TYPE_CHECKING:
    from ipad_agent.bridge.ipad_client import TIMEOUT_S, Client
else:
    from ipad_client import TIMEOUT_S, Client

_SENSORS = {
    "front": "cam_f0",
    "front_left": "cam_l0",
    "front_right": "cam_r0",
    "left": "cam_l1",
    "right": "cam_r1",
    "back_left": "cam_l2",
    "back_right": "cam_r2",
    "back": "cam_b0",
}
_COMMANDS = (1, 3, 2, 0)
"""The server's numbers for NAVSIM's left, straight, right and unknown."""
_FRAME_PERIOD_S = 0.5
_PRESENT = 3
_HORIZON_S = 4.0


class IpadAgent(AbstractAgent):  # type: ignore[misc]
    """Loads only the cameras and frames that the served planner declares.

    Args:
        address: What `ipad serve` printed.
        extend_plans: Continue a plan that ends before 4 s at its last velocity. NAVSIM would stop
            it dead, so without this it is refused.
        trajectory_sampling: v2.2's configuration passes it. Each plan carries its own timing.
    """

    def __init__(
        self,
        address: str,
        extend_plans: bool = False,
        timeout_s: float = TIMEOUT_S,
        trajectory_sampling: TrajectorySampling | None = None,
    ) -> None:
        version_2 = "trajectory_sampling" in inspect.signature(AbstractAgent.__init__).parameters
        super().__init__(*([trajectory_sampling] if version_2 else []))
        self._extend_plans = extend_plans
        self._client = Client(address, timeout_s=timeout_s)
        needs = self._client.ask("describe")
        self._cameras = [camera["name"] for camera in needs["cameras"]]
        ages_s = [(_PRESENT - frame) * _FRAME_PERIOD_S for frame in range(_PRESENT)]
        unmet = [f"a camera named {name}" for name in self._cameras if name not in _SENSORS]
        unmet += [f"a frame from {age} s ago" for age in needs["history_s"] if age not in ages_s]
        unmet += ["a target point"] if needs["needs_target_point"] else []
        if unmet:
            raise ValueError(f"The planner needs what NAVSIM does not have: {', '.join(unmet)}.")
        self._history = [ages_s.index(age_s) for age_s in needs["history_s"]]

    def name(self) -> str:
        return type(self).__name__

    def initialize(self) -> None:
        """The server has loaded the planner already."""

    def get_sensor_config(self) -> SensorConfig:
        wanted = {_SENSORS[name]: [*self._history, _PRESENT] for name in self._cameras}
        return replace(SensorConfig.build_no_sensors(), **wanted)

    def compute_trajectory(self, agent_input: AgentInput) -> Trajectory:
        if len(agent_input.ego_statuses) != _PRESENT + 1:
            raise ValueError(f"The scene filter must have num_history_frames: {_PRESENT + 1}.")
        plan = self._client.ask(
            "plan",
            observation=self._observation(agent_input, _PRESENT),
            history=[self._observation(agent_input, frame) for frame in self._history],
        )
        poses, dt_s = np.array(plan["poses"]), plan["dt_s"]
        lacking = math.ceil(_HORIZON_S / dt_s - 1e-6) - len(poses)
        if lacking > 0:
            if not self._extend_plans:
                raise ValueError("The plan ends before 4 s. Add +agent.extend_plans=true.")
            step = np.diff(poses, axis=0, prepend=0.0)[-1] * [1.0, 1.0, 0.0]
            poses = np.vstack([poses, poses[-1] + np.arange(1, lacking + 1)[:, None] * step])
        return Trajectory(poses, TrajectorySampling(num_poses=len(poses), interval_length=dt_s))

    def _observation(self, agent_input: AgentInput, frame: int) -> dict[str, Any]:
        status = agent_input.ego_statuses[frame]
        images, calibrations = {}, {}
        for name in self._cameras:
            camera = getattr(agent_input.cameras[frame], _SENSORS[name])
            mount = np.column_stack([camera.sensor2lidar_rotation, camera.sensor2lidar_translation])
            images[name] = camera.image
            calibrations[name] = {
                "width": camera.image.shape[1],
                "height": camera.image.shape[0],
                "intrinsic": camera.intrinsics,
                "ego_from_camera": np.vstack([mount, [0.0, 0.0, 0.0, 1.0]]),
            }
        return {
            "velocity_mps": status.ego_velocity,
            "acceleration_mps2": status.ego_acceleration,
            "command": _COMMANDS[np.argmax(status.driving_command)],
            "images": images,
            "cameras": calibrations,
            "time_s": (frame - _PRESENT) * _FRAME_PERIOD_S,
            "pose": status.ego_pose,
        }
