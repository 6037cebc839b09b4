"""The sensors of one episode: which are due, what each can see, and their messages' payloads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Callable, NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.emulator import devices
from ipad_sim.emulator.devices import ColourCamera, Device, Payload, Tick
from ipad_sim.emulator.sensor_blueprints import Settings
from ipad_sim.emulator.views import Moment, View
from ipad_sim.maps.route import Weather
from ipad_sim.maps.town import Town
from ipad_sim.sensors.look import Look
from ipad_sim.sensors.renderer import Renderer

_MOUNT_DIGITS = 9  # Rounding keeps a rigid mount the same from tick to tick.
_look_of = lru_cache(maxsize=1)(Look.of_weather)


class Mount(NamedTuple):
    """Where a sensor is.

    Attributes:
        world_from_sensor: (4, 4), with both frames ours: x forward, y left and z up.
        parent_id: The actor that it is attached to, or 0.
        listening: Whether any client wants its readings.
    """

    world_from_sensor: Floats
    parent_id: int
    listening: bool


class SensorSuite:
    """`client` is the version of CARLA that is spoken."""

    def __init__(self, town: Town, *, client: str) -> None:
        self._makers: dict[str, Callable[[Settings], Device]] = {
            "sensor.camera.rgb": ColourCamera,
            "sensor.camera.depth": devices.DepthCamera,
            "sensor.camera.semantic_segmentation": devices.SemanticCamera,
            "sensor.camera.instance_segmentation": devices.InstanceCamera,
            "sensor.lidar.ray_cast": devices.Lidar,
            "sensor.lidar.ray_cast_semantic": devices.SemanticLidar,
            "sensor.other.radar": devices.Radar,
            "sensor.other.gnss": partial(
                devices.Gnss, origin_deg=town.geo_origin_deg, client=client
            ),
            "sensor.other.imu": devices.Imu,
        }
        self._devices: dict[int, Device] = {}
        self._renderers: dict[Hashable, Renderer] = {}

    def add(self, actor_id: int, blueprint_id: str, attributes: Mapping[str, str]) -> None:
        """Sensors of events, such as collisions, are accepted and never read.

        Raises:
            InputError: If an attribute's value makes no sense.
        """
        if make := self._makers.get(blueprint_id):
            self._devices[actor_id] = make(Settings(blueprint_id, attributes))

    def remove(self, actor_id: int) -> None:
        self._devices.pop(actor_id, None)

    def read(
        self,
        mounts: Mapping[int, Mount],
        scene: Callable[[], tuple[Moment, Weather]],
        time_s: float,
        step_s: float,
    ) -> list[tuple[int, int, Payload]]:
        """Each reading's actor id, kind and payload. `scene` is asked for only if it is seen."""
        due = {}
        for number, device in self._devices.items():
            if device.odometer:
                device.odometer.move(mounts[number].world_from_sensor, step_s)
            if mounts[number].listening and device.is_due(time_s):
                due[number] = device

        seeing = {number: device for number, device in due.items() if device.sees}
        views = self._look(seeing, mounts, *scene(), time_s) if seeing else {}
        return [
            (n, device.kind, device.read(Tick(mounts[n].world_from_sensor, step_s, views.get(n))))
            for n, device in due.items()
        ]

    def _look(
        self,
        due: Mapping[int, Device],
        mounts: Mapping[int, Mount],
        moment: Moment,
        weather: Weather,
        time_s: float,
    ) -> dict[int, View]:
        """A view for each sensor. Those on one carrier share theirs."""
        groups: dict[tuple[tuple[int, bool] | None, bytes | None], list[int]] = defaultdict(list)
        for number in due:
            pose, parent_id, _ = mounts[number]
            carrier = moment.carrier(parent_id, pose[:3, 3])
            groups[carrier, None if carrier else pose[:3, 3].tobytes()].append(number)
        views, earlier, self._renderers = {}, self._renderers, {}
        for (carrier, _), numbers in groups.items():
            position_m = mounts[numbers[0]].world_from_sensor[:3, 3]
            view = View(moment, carrier, position_m, max(due[n].reach_m for n in numbers))
            views.update(dict.fromkeys(numbers, view))
            poses = {number: mounts[number].world_from_sensor for number in numbers}
            self._photograph(view, poses, _look_of(weather), round(time_s / STEP_S), earlier)
        return views

    def _photograph(
        self,
        view: View,
        poses: Mapping[int, Floats],
        look: Look,
        frame: int,
        earlier: Mapping[Hashable, Renderer],
    ) -> None:
        """Hand their images to the colour cameras among some sensors with one view."""
        cameras = {n: own for n in poses if isinstance(own := self._devices[n], ColourCamera)}
        if not cameras:
            return
        body_from_world = np.linalg.inv(view.viewpoint.world_from_body)
        mounts = {n: (body_from_world @ poses[n]).round(_MOUNT_DIGITS) + 0.0 for n in cameras}
        rig = tuple((number, mount.tobytes()) for number, mount in mounts.items())
        renderer = self._renderers[rig] = earlier.get(rig) or Renderer(
            [
                replace(
                    own.camera, name=str(n), ego_from_camera=mounts[n] @ own.camera.ego_from_camera
                )
                for n, own in cameras.items()
            ],
            look,
        )
        renderer.look = look
        images = renderer.render(view.scenery, view.actors, view.viewpoint, frame=frame)
        for number, camera in cameras.items():
            camera.image = images[str(number)]
