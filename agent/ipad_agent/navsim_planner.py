"""An unmodified NAVSIM agent as a planner: `--planner navsim:AGENT`."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ipad_agent.navsim_process import AgentError, AgentProcess
from ipad_sim.core.cameras import Camera, ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Command, Observation, Plan, Planner
from ipad_sim.datasets.navsim.logs import CAMERA_KEYS, COMMANDS, FRAME_PERIOD_S, Moment
from ipad_sim.datasets.navsim.observations import IMAGE_HEIGHT, IMAGE_WIDTH, image_name
from ipad_sim.datasets.navsim.synthetic import SyntheticLog

_LIDAR = "lidar_pc"
_CAMERA_NAMES = {key.lower(): name for name, key in CAMERA_KEYS.items()}
_FRAMES = 4
_PROBE_POINTS = 100_000
_FOV_DEG = 63.7
# Metres ahead, left and up, then yaw in degrees: about where nuPlan's cars have their cameras.
_MOUNTS = {
    "front": (1.65, 0.0, 1.49, 0),
    "front_left": (1.63, 0.14, 1.49, 55),
    "front_right": (1.63, -0.14, 1.49, -55),
    "left": (1.3, 0.63, 1.41, 111),
    "right": (1.3, -0.63, 1.41, -111),
    "back_left": (-0.47, 0.55, 1.39, 141),
    "back_right": (-0.47, -0.55, 1.39, -141),
    "back": (-0.47, 0.0, 1.43, 180),
}
# NAVSIM's left and right cover changes of lane.
_AS_IN_NAVSIM = {
    Command.FOLLOW_LANE: Command.STRAIGHT,
    Command.CHANGE_LEFT: Command.LEFT,
    Command.CHANGE_RIGHT: Command.RIGHT,
}


class Window(NamedTuple):
    """A scene where it lies on disk. `history_frames` counts the present."""

    moment: Moment
    history_frames: int
    future_frames: int
    maps_root: Path


@dataclass(frozen=True, eq=False)
class LoggedObservation(Observation):
    """Has no images: NAVSIM's own loader reads the scene, with its lidar and calibration."""

    window: Window | None = None


class NavsimPlanner(Planner):
    """Runs an `AbstractAgent` in the interpreter that has NAVSIM.

    Args:
        name: The agent in NAVSIM's Hydra configuration, as in `agent=NAME`.
        arguments: `python`, `checkpoint`, `config_dir`, `overrides` and `replan_period_s`. Any
            other sets that key of the agent's configuration; with `+` in front it adds it.

    Attributes:
        requires_scene: Whether it reads the annotations and the future.
    """

    history_s = tuple(FRAME_PERIOD_S * count for count in range(_FRAMES - 1, 0, -1))
    image_source = ImageSource.REAL

    def __init__(self, name: str, arguments: Mapping[str, Any]) -> None:
        given = dict(arguments)
        self._python = str(given.pop("python", sys.executable))
        self.replan_period_s = given.pop("replan_period_s", FRAME_PERIOD_S)
        overrides, config_dir = given.pop("overrides", []), given.pop("config_dir", None)
        if (checkpoint := given.pop("checkpoint", None)) is not None:
            if not Path(checkpoint := str(checkpoint)).expanduser().is_file():
                raise InputError(f"{checkpoint}: there is no such checkpoint file.")
            given["checkpoint_path"] = str(Path(checkpoint).expanduser())
        self._making = {
            "name": name,
            "overrides": overrides if isinstance(overrides, list) else [overrides],
            "settings": {_agent_key(key): value for key, value in given.items()},
            "config_dir": config_dir,
        }
        try:
            needs = self._start()
        except AgentError as error:
            raise InputError(
                f"The NAVSIM agent {name} could not be made in {self._python}: {error}"
                + "\nName NAVSIM's interpreter with --planner-arg python=PATH."
                * str(error).startswith("ModuleNotFoundError")
            ) from None
        self._sensors: list[list[str]] = needs["sensors"]
        wanted = {sensor for frame in self._sensors[:_FRAMES] for sensor in frame}
        self.cameras = tuple(_camera(name) for key, name in _CAMERA_NAMES.items() if key in wanted)
        self.requires_scene: bool = needs["requires_scene"]
        self._asks_for_lidar = _LIDAR in wanted

    @cached_property
    def only_on_logs(self) -> str:  # type: ignore[override]
        """Some agents, such as v1.1's camera-only TransFuser, ask for lidar and ignore it."""
        if not self.requires_scene and not (self._asks_for_lidar and self._uses_lidar()):
            return ""
        what = "the annotated scene" if self.requires_scene else "nuPlan's lidar"
        return f"The NAVSIM agent {self._making['name']} reads {what}, which only logs have."

    def reset(self, seed: int) -> None:
        if not self._process.is_alive:
            self._start()
        self._process.ask("reset", seed=seed)

    def plan(self, observation: Observation) -> Plan:
        if isinstance(observation, LoggedObservation) and observation.window is not None:
            answer = self._plan_in(observation.window)
        elif self.only_on_logs:
            raise InputError(self.only_on_logs)
        else:
            answer = self._plan_from([*observation.history, observation])
        return Plan(answer["poses"], answer["dt_s"])

    def sensor_files(self, window: Window) -> list[str]:
        """What NAVSIM's loader will open, within the log's sensor folder."""
        moment, files = window.moment, []
        first = moment.frame + 1 - window.history_frames
        for frame, sensors in zip(range(first, moment.frame + 1), self._sensors, strict=False):
            for sensor in sensors:
                if sensor == _LIDAR:
                    files.append(moment.log.lidar_name(frame))
                else:
                    files.append(image_name(moment._replace(frame=frame), _CAMERA_NAMES[sensor]))
        return files

    def _start(self) -> dict[str, Any]:
        self._process = AgentProcess(self._python)
        return self._process.ask("load", **self._making)

    def _uses_lidar(self) -> bool:
        """Whether its plan for a cloud full of points differs from that for an empty one."""
        rig = {camera.name: camera for camera in self.cameras}
        images = dict.fromkeys(rig, np.zeros((IMAGE_HEIGHT, IMAGE_WIDTH, 3), np.uint8))
        motion = np.array([5.0, 0.0]), np.zeros(2)
        seen = [Observation(*motion, Command.STRAIGHT, images=images, cameras=rig)] * _FRAMES
        plans = []
        try:
            for points in (0, _PROBE_POINTS):
                self.reset(0)
                plans.append(self._plan_from(seen, lidar_points=points))
        except AgentError:
            return True
        return plans[0] != plans[1]

    def _plan_in(self, window: Window) -> dict[str, Any]:
        log = window.moment.log
        places: dict[str, Any] = {
            "path": str(log.path),
            "sensors": str(log.images_folder),
            "maps": str(window.maps_root),
        }
        if isinstance(log, SyntheticLog):
            return self._process.ask("plan_synthetic", **places)
        return self._process.ask(
            "plan_logged",
            frame=window.moment.frame,
            history=window.history_frames,
            future=window.future_frames,
            **places,
        )

    def _plan_from(self, observations: list[Observation], lidar_points: int = 0) -> dict[str, Any]:
        if len(observations) != _FRAMES:
            raise InputError(f"A NAVSIM agent needs the observations of {self.history_s} s ago.")
        frames, images = [], []
        for seen, sensors in zip(observations, self._sensors, strict=False):
            cameras = {key: seen.cameras[_CAMERA_NAMES[key]] for key in sensors if key != _LIDAR}
            images += [seen.images[camera.name].tobytes() for camera in cameras.values()]
            command = _AS_IN_NAVSIM.get(seen.command, seen.command)
            motion = {
                "ego_pose": seen.pose,
                "ego_velocity": seen.velocity_mps,
                "ego_acceleration": seen.acceleration_mps2,
            }
            frames.append(
                {
                    "ego": {key: np.asarray(value).tolist() for key, value in motion.items()},
                    "command": [int(command == each) for each in COMMANDS],
                    "lidar": _LIDAR in sensors,
                    "cameras": {sensor: _calibration(each) for sensor, each in cameras.items()},
                }
            )
        return self._process.ask("plan_observed", images, frames=frames, points=lidar_points)


def _agent_key(key: str) -> str:
    """`lr`, `agent.lr` or `+lr` as a key of the whole configuration."""
    return "+" * key.startswith("+") + "agent." + key.lstrip("+").removeprefix("agent.")


def _camera(name: str) -> Camera:
    ahead_m, left_m, up_m, yaw_deg = _MOUNTS[name]
    return Camera.mounted(
        name,
        width=IMAGE_WIDTH,
        height=IMAGE_HEIGHT,
        fov_rad=math.radians(_FOV_DEG),
        position_m=(ahead_m, left_m, up_m),
        yaw_rad=math.radians(yaw_deg),
    )


def _calibration(camera: Camera) -> dict[str, Any]:
    """Under the names of NAVSIM's `Camera`, whose lidar frame is the ego frame."""
    return {
        "shape": [camera.height, camera.width, 3],
        "intrinsics": camera.intrinsic.tolist(),
        "sensor2lidar_rotation": camera.ego_from_camera[:3, :3].tolist(),
        "sensor2lidar_translation": camera.ego_from_camera[:3, 3].tolist(),
    }
