"""The embedded world's lidars, radars and depth cameras."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import Camera
from ipad_sim.core.range_sensors import Lidar, Radar, RangeSensor
from ipad_sim.maps.town import Town
from ipad_sim.sensors.renderer import Viewpoint, check_size
from ipad_sim.sensors.solids import Echoes, Solids, directions_at
from ipad_sim.sensors.tiles import scenery_around
from ipad_sim.world.state import Ego, WorldState


class Ranges(NamedTuple):
    """By each sensor's name, what `Observation` has under the same names."""

    lidar_points: dict[str, Floats]
    radar_points: dict[str, Floats]
    depths_m: dict[str, Floats]


class Ranger:
    """Takes the readings of sensors on the ego."""

    def __init__(
        self,
        town: Town,
        *,
        lidars: Sequence[Lidar] = (),
        radars: Sequence[Radar] = (),
        depth_cameras: Sequence[Camera] = (),
    ) -> None:
        for camera in depth_cameras:
            check_size(camera)
        self._town, self._cameras = town, depth_cameras
        self._lidars, self._radars = [*map(_Fan, lidars)], [*map(_Fan, radars)]

    def read(self, state: WorldState) -> Ranges:
        """The readings depend on the state alone."""
        ranges, fans = Ranges({}, {}, {}), self._lidars + self._radars
        if not (fans or self._cameras):
            return ranges
        ego = state.ego
        viewpoint = Viewpoint(ego.pose, ego.elevation_m, ego.pitch_rad)
        world_from_ego, ground_m = viewpoint.world_from_body, viewpoint.position
        scenery = scenery_around(self._town, ground_m, state.lights)
        if self._cameras:
            solids = Solids(scenery, state.actors, ground_m)
            for camera in self._cameras:
                ranges.depths_m[camera.name] = solids.depths_m(camera, world_from_ego)
        if fans:
            solids = Solids(scenery, state.actors, ground_m, reach_m=max(f.reach_m for f in fans))
            for fan in self._lidars:
                ranges.lidar_points[fan.name] = fan.points(fan.cast(solids, world_from_ego))
            for fan in self._radars:
                ranges.radar_points[fan.name] = fan.moving_points(solids, world_from_ego, ego)
        return ranges


class _Fan:
    """A sensor's rays in the ego frame."""

    def __init__(self, sensor: RangeSensor) -> None:
        self.name, self._range_m = sensor.name, sensor.range_m
        azimuths_rad, elevations_rad = sensor.angles_rad
        own = directions_at(azimuths_rad, elevations_rad[:, None]).reshape(-1, 3)
        self._mount = sensor.ego_from_sensor[:, 3]
        self._directions = own @ sensor.ego_from_sensor[:3, :3].T
        self.reach_m = sensor.range_m + float(np.linalg.norm(sensor.position_m))

    def cast(self, solids: Solids, world_from_ego: Floats) -> Echoes:
        directions = self._directions @ world_from_ego[:3, :3].T
        return solids.echoes(world_from_ego[:3] @ self._mount, directions, self._range_m)

    def points(self, echoes: Echoes) -> Floats:
        """(N, 3), in the ego frame."""
        hit = np.flatnonzero(np.isfinite(echoes.distances_m))
        offsets = self._directions.take(hit, axis=0) * echoes.distances_m[hit, None]
        return np.asarray(self._mount[:3] + offsets, np.float32)

    def moving_points(self, solids: Solids, world_from_ego: Floats, ego: Ego) -> Floats:
        """(N, 4): the points, and how fast each moves away from the sensor."""
        echoes = self.cast(solids, world_from_ego)
        x, y = self._mount[:2]
        own_mps = np.array([ego.speed_mps - ego.yaw_rate_radps * y, ego.yaw_rate_radps * x, 0])
        relative_mps = echoes.velocities_mps @ world_from_ego[:3, :3] - own_mps
        away_mps = (relative_mps * self._directions).sum(axis=1)
        speeds_mps = away_mps[np.isfinite(echoes.distances_m)].astype(np.float32)
        return np.column_stack([self.points(echoes), speeds_mps])
