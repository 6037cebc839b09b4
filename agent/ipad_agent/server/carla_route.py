"""One route in CARLA: raw readings in, pedals out, through the embedded world's own `Pilot`."""

import math
import weakref
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from ipad_agent.server.carla_sensors import camera_id
from ipad_agent.server.localisation import Localiser, fit_origin
from ipad_agent.server.messages import Readings, RoutePoint
from ipad_agent.server.route_guide import RouteGuide
from ipad_sim.control.navigation import Navigator
from ipad_sim.control.pilot import Pilot
from ipad_sim.core.arrays import Floats, Image
from ipad_sim.core.cameras import Camera, ImageSource
from ipad_sim.core.carla_frames import command_of, mirrored
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import to_world
from ipad_sim.core.planning import Observation, Planner
from ipad_sim.core.vehicle import LINCOLN_MKZ, STEP_S, ReverseControl

_ACCELEROMETER, _GYROSCOPE_Z, _COMPASS = slice(0, 3), 5, 6
_MAX_TICK_ERROR_S = 0.005


class CarlaRoute:
    """Drives from the sensors of `sensors_for`, given the leaderboard's sparse plan.

    Attributes:
        fallbacks: For each way of coping with a bad reading, the number of ticks that needed it.
    """

    def __init__(
        self,
        planner: Planner,
        route: Sequence[RoutePoint],
        *,
        seed: int,
        blank_cameras: bool,
        images: ImageSource = ImageSource.CARLA,
        guide: RouteGuide | None = None,
    ) -> None:
        points = mirrored([(point.x, point.y) for point in route])
        origin = fit_origin(np.array([(point.lat, point.lon) for point in route]), points)
        self._heading = -math.radians(route[0].yaw)
        to_rear_axle = np.array([-LINCOLN_MKZ.rear_axle_to_centre_m, 0.0])
        start = to_world(to_rear_axle, np.append(points[0], self._heading))
        self._localiser = Localiser(origin, start)
        self._navigator = Navigator(points, [command_of(point.option) for point in route])
        self._pilot = Pilot(planner, seed=seed)
        self._cameras = {camera.name: camera for camera in planner.cameras}
        self._blank_cameras = blank_cameras
        self._images, self._guide = images, guide
        self._spare: defaultdict[str, list[bytearray]] = defaultdict(list)
        self._speed_mps = 0.0
        self._had_compass = False
        self._ticks = 0
        self._timestamp_s = math.nan
        self.fallbacks: Counter[str] = Counter()

    @property
    def unwanted(self) -> list[str]:
        """The sensors whose readings the next step will not look at."""
        wanted = self._pilot.wants_observation and not self._blank_cameras
        return [] if wanted else [camera_id(camera) for camera in self._cameras.values()]

    def step(self, timestamp_s: float, readings: Readings) -> dict[str, float]:
        """The fields of a `carla.VehicleControl`."""
        if abs(timestamp_s - self._timestamp_s - STEP_S) > _MAX_TICK_ERROR_S:
            self.fallbacks[f"A tick did not last {STEP_S} s, and was taken to"] += 1
        self._timestamp_s = timestamp_s
        speed_mps, turn_rad = self._read_speed(readings), self._read_turn(readings)
        chord = self._heading - turn_rad / 2
        travel_m = (self._speed_mps + speed_mps) / 2 * STEP_S
        self._speed_mps = speed_mps
        moved = travel_m * np.array([math.cos(chord), math.sin(chord)])
        pose = np.append(self._localiser.update(moved, self._read_fix(readings)), self._heading)

        control = self._pilot.step(
            speed_mps, turn_rad / STEP_S, lambda: self._observe(pose, readings)
        )
        self._ticks += 1
        pedals = {"steer": -control.steer, "throttle": control.throttle, "brake": control.brake}
        return {**pedals, "reverse": True} if isinstance(control, ReverseControl) else pedals

    def _read_speed(self, readings: Readings) -> float:
        if math.isfinite(readings.speedometer.speed):
            return readings.speedometer.speed
        self.fallbacks["The speed was not a number, so the last one was kept"] += 1
        return self._speed_mps

    def _read_turn(self, readings: Readings) -> float:
        """Update the heading, and return how far the car has turned left since the last tick."""
        compass, turn_rad = readings.imu[_COMPASS], -readings.imu[_GYROSCOPE_Z] * STEP_S
        if not math.isfinite(turn_rad):
            self.fallbacks["The gyroscope was not a number, so it was taken as zero"] += 1
            turn_rad = 0.0
        if math.isfinite(compass):
            heading = math.pi / 2 - compass
            if self._had_compass:  # The gyroscope samples an instant; this covers the whole tick.
                turn_rad = math.remainder(heading - self._heading, math.tau)
        else:
            self.fallbacks["The compass was not a number, so the gyroscope gave the heading"] += 1
            heading = self._heading + turn_rad
        self._heading, self._had_compass = heading, math.isfinite(compass)
        return turn_rad

    def _read_fix(self, readings: Readings) -> Floats | None:
        fix_deg = np.array(readings.gnss[:2])
        if np.isfinite(fix_deg).all():
            return fix_deg
        self.fallbacks["GNSS was not a number, so speed and heading gave the position"] += 1
        return None

    def _observe(self, pose: Floats, readings: Readings) -> Observation:
        acceleration_mps2 = mirrored(readings.imu[_ACCELEROMETER])
        if not np.isfinite(acceleration_mps2).all():
            self.fallbacks["The acceleration was not a number, so it was taken as zero"] += 1
            acceleration_mps2 = np.zeros(2)
        command, target_point_m = self._navigator.update(pose)
        others = readings.model_extra or {}
        return Observation(
            velocity_mps=np.array([self._speed_mps, 0.0]),
            acceleration_mps2=acceleration_mps2,
            command=command,
            target_point_m=target_point_m,
            images={
                name: self._image(camera, others.get(camera_id(camera)))
                for name, camera in self._cameras.items()
            },
            cameras=self._cameras,
            image_source=self._images,
            sparse_route=self._navigator.around(pose),
            route=self._guide.ahead_of(pose) if self._guide else None,
            time_s=round(self._ticks * STEP_S, 2),
        )

    def _image(self, camera: Camera, bgra: Any) -> Image:
        if self._blank_cameras:
            return np.zeros((camera.height, camera.width, 3), np.uint8)
        shape = (camera.height, camera.width, 4)
        if not isinstance(bgra, np.ndarray) or bgra.shape != shape or bgra.dtype != np.uint8:
            raise InputError(f"The reading of {camera_id(camera)} must be {shape} of uint8, BGRA.")
        # Fresh memory costs more than the conversion, so an image's is reused once nobody holds it.
        spare = self._spare[camera.name]
        memory = spare.pop() if spare else bytearray(camera.height * camera.width * 3)
        image: Image = np.ndarray((camera.height, camera.width, 3), np.uint8, memory)
        weakref.finalize(image, spare.append, memory)
        cv2.cvtColor(bgra, cv2.COLOR_BGRA2RGB, dst=image)
        return image
