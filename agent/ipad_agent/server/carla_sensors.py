"""The sensors that a planner needs in CARLA, in the leaderboard's terms."""

import math
from typing import Any

import numpy as np

from ipad_sim.core.cameras import Camera
from ipad_sim.core.carla_frames import mount_of
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Planner, refuse_extra_inputs
from ipad_sim.core.vehicle import LINCOLN_MKZ
from ipad_sim.drivers.course import WorldDriver
from ipad_sim.drivers.simple import RouteFollower

GNSS, IMU, SPEEDOMETER = "gnss", "imu", "speedometer"
MAX_CAMERAS = 8
MAX_MOUNT_DISTANCE_M = 3.0

_MAX_INTRINSIC_ERROR_PX = 0.5
_REAR_AXLE = {
    "x": -LINCOLN_MKZ.rear_axle_to_centre_m,
    **dict.fromkeys(("y", "z", "roll", "pitch", "yaw"), 0.0),
}


def camera_id(camera: Camera) -> str:
    return f"camera_{camera.name}"


def sensors_for(planner: Planner) -> list[dict[str, Any]]:
    """What the agent declares. A planner that the leaderboard cannot serve is refused."""
    if isinstance(planner, WorldDriver) and not isinstance(planner, RouteFollower):
        raise InputError(
            f"{type(planner).__name__} reads the embedded world's state, so it cannot drive in "
            "CARLA. Choose a planner that drives from observations."
        )
    refuse_extra_inputs(planner, "under CARLA's evaluator", but=["route"])
    names = [camera.name for camera in planner.cameras]
    if len(names) > MAX_CAMERAS or len(set(names)) < len(names):
        raise InputError(
            f"The leaderboard allows {MAX_CAMERAS} cameras, each with its own name. "
            f"The planner has {', '.join(names)}."
        )
    return [
        *map(_camera_sensor, planner.cameras),
        {"type": "sensor.other.gnss", "id": GNSS, **_REAR_AXLE},
        {"type": "sensor.other.imu", "id": IMU, **_REAR_AXLE},
        {"type": "sensor.speedometer", "id": SPEEDOMETER, "reading_frequency": 20},
    ]


def _camera_sensor(camera: Camera) -> dict[str, Any]:
    focal = camera.intrinsic[0, 0]
    centred = [[focal, 0, camera.width / 2], [0, focal, camera.height / 2], [0, 0, 1]]
    if np.abs(camera.intrinsic - np.array(centred)).max() > _MAX_INTRINSIC_ERROR_PX:
        raise InputError(
            f"CARLA cannot make the planner's {camera.name} camera: its own have square pixels and "
            "a centred principal point. A checkpoint trained on NAVSIM has a real car's rig; use "
            "one trained on Bench2Drive's clips or in the embedded world."
        )
    mount = mount_of(camera)
    if (distance_m := math.hypot(mount["x"], mount["y"], mount["z"])) > MAX_MOUNT_DISTANCE_M:
        raise InputError(
            f"The planner's {camera.name} camera is {distance_m:.2f} m from the ground under the "
            f"car's centre, and the leaderboard allows {MAX_MOUNT_DISTANCE_M:g} m. Move it closer."
        )
    return {
        "type": "sensor.camera.rgb",
        "id": camera_id(camera),
        "width": camera.width,
        "height": camera.height,
        "fov": math.degrees(2 * math.atan(camera.width / (2 * focal))),
        **mount,
    }
