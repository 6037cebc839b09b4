"""CARLA's sensors over ours: their settings, noise, left-handed frame and bytes."""

from __future__ import annotations

import math
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import chain, repeat
from operator import add
from typing import ClassVar, NamedTuple, Union

import cv2
import msgpack
import numpy as np
from numpy.typing import ArrayLike

from ipad_sim.core.arrays import Floats, Image, Ints
from ipad_sim.core.cameras import Camera
from ipad_sim.core.range_sensors import MAX_RAYS
from ipad_sim.emulator.sensor_blueprints import Settings
from ipad_sim.emulator.views import View
from ipad_sim.sensors.motion import EARTH_RADIUS_M, Odometer, gnss_fix
from ipad_sim.sensors.renderer import MAX_IMAGE_SIDE
from ipad_sim.sensors.solids import directions_at

Payload = list[Union[bytes, memoryview]]
"""What follows a message's header."""

_MIRROR = np.array([1.0, -1.0, 1.0])
_OPAQUE = np.uint32(0xFF000000)
_DEPTH_RANGE_M, _DEPTH_STEPS = 1000.0, 2**24 - 1
_MAX_CHANNELS = 1024
_MAX_POINTS_PER_SECOND = 10 * MAX_RAYS
_ERRORS_AT_ONCE = 64
_MIN_FOV_DEG = 0.01
_TRANSVERSE_SCALE = 0.9996


class Tick(NamedTuple):
    """What a sensor is read with.

    Attributes:
        pose: (4, 4), from the sensor's frame to the world's, both ours.
        seen: None unless the sensor `sees`.
    """

    pose: Floats
    step_s: float
    seen: View | None

    @property
    def view(self) -> View:
        assert self.seen is not None
        return self.seen


class Device(ABC):
    """One sensor.

    Attributes:
        kind: The number by which the client picks a message's reader.
        sees: Whether it needs a view.
        reach_m: Its range, if it has one of its own.
        odometer: If it has one, that is moved on every tick.
    """

    kind: ClassVar[int]
    sees: ClassVar[bool] = True
    reach_m = 0.0
    odometer: Odometer | None = None

    def __init__(self, settings: Settings) -> None:
        self._period_s, self._due_s = settings.number("sensor_tick"), -math.inf

    def is_due(self, time_s: float) -> bool:
        """Whether it reports at this tick. Ask once a tick."""
        if time_s < self._due_s - 1e-6:
            return False
        following_s = self._due_s + self._period_s
        self._due_s = following_s if following_s > time_s else time_s + self._period_s
        return True

    @abstractmethod
    def read(self, tick: Tick) -> Payload: ...


def _random(settings: Settings) -> np.random.Generator:
    return np.random.default_rng(settings.whole("noise_seed") % 2**32)


def _errors(settings: Settings, biases: list[float], noises: list[float]) -> Iterator[list[float]]:
    """What to add to each reading's numbers. They are drawn many at a time, which is cheaper."""
    random = _random(settings)
    draws = (random.normal(biases, noises, (_ERRORS_AT_ONCE, len(noises))) for _ in repeat(None))
    return chain.from_iterable(draw.tolist() for draw in draws)


def _bytes_of(array: ArrayLike) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


class CameraDevice(Device):
    """`camera` has the sensor's frame as its ego frame."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        width, height = (settings.whole(f"image_size_{axis}", 1, MAX_IMAGE_SIDE) for axis in "xy")
        fov_deg = settings.number("fov", _MIN_FOV_DEG, 180 - _MIN_FOV_DEG)
        self.camera = Camera.mounted(
            "", width=width, height=height, fov_rad=math.radians(fov_deg), position_m=(0, 0, 0)
        )
        self._header = struct.pack("<IIf", width, height, fov_deg)

    def _payload(self, red: Ints, green_and_blue: Ints | int = 0) -> Payload:
        """From the red byte, and the two others as green + 256 blue."""
        green, blue = green_and_blue & 0xFF, green_and_blue >> 8 & 0xFF
        bgra = (red << 16 | (green << 8 | blue) | _OPAQUE).astype("<u4", copy=False)
        return [self._header, _bytes_of(bgra)]


class ColourCamera(CameraDevice):
    """Those on one carrier are drawn together, and each is handed its `image` before it is read."""

    kind = 13
    image: Image

    def read(self, tick: Tick) -> Payload:
        return [self._header, _bytes_of(cv2.cvtColor(self.image, cv2.COLOR_RGB2BGRA))]


class DepthCamera(CameraDevice):
    kind = 1

    def read(self, tick: Tick) -> Payload:
        depths_m = np.minimum(tick.view.solids.depths_m(self.camera, tick.pose), _DEPTH_RANGE_M)
        steps = (depths_m.astype(float) * (_DEPTH_STEPS / _DEPTH_RANGE_M) + 0.5).astype(np.uint32)
        return self._payload(steps & 0xFF, steps >> 8)


class SemanticCamera(CameraDevice):
    kind = 14

    def read(self, tick: Tick) -> Payload:
        _, tags = tick.view.identify(tick.view.solids.picture(self.camera, tick.pose))
        return self._payload(tags)


class InstanceCamera(CameraDevice):
    kind = 15

    def read(self, tick: Tick) -> Payload:
        ids, tags = tick.view.identify(tick.view.solids.picture(self.camera, tick.pose))
        return self._payload(tags, ids)


class _Lasers(Device):
    """Turns clockwise from behind, by as much as its rotation covers in one step."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.reach_m = settings.number("range", 0)
        limits_deg = settings.number("upper_fov", -90, 90), settings.number("lower_fov", -90, 90)
        channels = settings.whole("channels", 1, _MAX_CHANNELS)
        self._elevations_rad = np.radians(np.linspace(*limits_deg, channels))
        self._points_per_s = settings.whole("points_per_second", 0, _MAX_POINTS_PER_SECOND)
        self._turns_per_s = settings.number("rotation_frequency", 0, 1e6)
        self._fov_rad = math.radians(settings.number("horizontal_fov", _MIN_FOV_DEG, 360))
        self._angle_rad = 0.0

    def _sweep(self, step_s: float) -> tuple[Floats, Ints]:
        """This step's rays (N, 3) in our frame, and their channels (N,), the highest first."""
        channels = len(self._elevations_rad)
        count = int(min(self._points_per_s * step_s, MAX_RAYS) / channels + 0.5)
        turn_rad = self._turns_per_s * self._fov_rad * step_s
        clockwise_rad = (self._angle_rad + np.linspace(0, turn_rad, count, False)) % self._fov_rad
        self._angle_rad = (self._angle_rad + turn_rad) % self._fov_rad
        rays = directions_at(self._fov_rad / 2 - clockwise_rad, self._elevations_rad[:, None])
        return rays.reshape(-1, 3), np.arange(channels).repeat(count)

    def _payload(self, channels: Ints, points: Floats) -> Payload:
        counts = np.bincount(channels, minlength=len(self._elevations_rad)).astype("<u4")
        return [
            struct.pack("<fI", self._angle_rad, len(counts)),
            counts.tobytes(),
            _bytes_of(points),
        ]


class Lidar(_Lasers):
    kind = 11

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._random = _random(settings)
        self._fading_per_m = settings.number("atmosphere_attenuation_rate", 0)
        self._lost = settings.number("dropoff_general_rate", 0, 1)
        self._safe_intensity = settings.number("dropoff_intensity_limit", 0)
        self._lost_when_faint = settings.number("dropoff_zero_intensity", 0, 1)
        self._noise_m = settings.number("noise_stddev", 0)

    def read(self, tick: Tick) -> Payload:
        rays, channels = self._sweep(tick.step_s)
        fired = np.flatnonzero(self._random.random(len(rays)) >= self._lost)
        directions = rays.take(fired, axis=0) @ tick.pose[:3, :3].T
        distances_m = tick.view.solids.echoes(
            tick.pose[:3, 3], directions, self.reach_m
        ).distances_m
        hit = np.isfinite(distances_m)
        fired, distances_m = fired[hit], distances_m[hit]
        intensities = np.exp(-self._fading_per_m * distances_m)
        # The chance of loss falls evenly from its greatest at intensity 0 to none at the limit.
        chances = self._lost_when_faint * (self._safe_intensity - intensities)
        kept = self._random.random(len(fired)) * self._safe_intensity >= chances
        fired, distances_m = fired[kept], distances_m[kept]
        if self._noise_m:
            distances_m += self._random.normal(0, self._noise_m, len(fired))
        points = np.empty((len(fired), 4), "<f4")
        points[:, :3] = rays.take(fired, axis=0) * distances_m[:, None] * _MIRROR
        points[:, 3] = intensities[kept]
        return self._payload(channels[fired], points)


class SemanticLidar(_Lasers):
    kind = 10

    def read(self, tick: Tick) -> Payload:
        rays, channels = self._sweep(tick.step_s)
        directions = rays @ tick.pose[:3, :3].T
        echoes, sight = tick.view.solids.scan(tick.pose[:3, 3], directions, self.reach_m)
        hit = np.flatnonzero(np.isfinite(echoes.distances_m))
        points = np.empty((len(hit), 6), "<f4")
        points[:, :3] = rays.take(hit, axis=0) * echoes.distances_m[hit, None] * _MIRROR
        points[:, 3] = echoes.cosines[hit]
        points.view("<u4")[:, 4:] = np.column_stack(tick.view.identify(sight))[hit]
        return self._payload(channels[hit], points)


class Radar(Device):
    """Its rays are drawn at random within a cone, and are densest at its middle."""

    kind = 9
    odometer: Odometer

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.odometer, self._random = Odometer(), _random(settings)
        fovs_deg = [settings.number(f"{way}_fov", 0, 180) for way in ("horizontal", "vertical")]
        self._spreads = np.tan(np.radians(fovs_deg) / 2)
        self._points_per_s = settings.whole("points_per_second", 0, _MAX_POINTS_PER_SECOND)
        self._range_m = settings.number("range", 0)
        # CARLA measures the range along the axis, so slanting rays reach further.
        self.reach_m = self._range_m * math.hypot(1, self._spreads.max())

    def read(self, tick: Tick) -> Payload:
        count = int(min(self._points_per_s * tick.step_s + 1e-6, MAX_RAYS))
        radii, turns = self._random.random((2, count))
        right = self._spreads[0] * radii * np.cos(math.tau * turns)
        up = self._spreads[1] * radii * np.sin(math.tau * turns)
        rays = np.column_stack([np.ones(count), -right, up])
        lengths = np.linalg.norm(rays, axis=1)
        directions = rays / lengths[:, None] @ tick.pose[:3, :3].T
        echoes = tick.view.solids.echoes(tick.pose[:3, 3], directions, self.reach_m)
        away_mps = ((echoes.velocities_mps - self.odometer.velocity_mps) * directions).sum(axis=1)
        columns = [away_mps, np.arctan(right), np.arcsin(up / lengths), echoes.distances_m]
        hit = echoes.distances_m <= self._range_m * lengths
        return [_bytes_of(np.column_stack(columns)[hit].astype("<f4"))]


class Gnss(Device):
    """From 0.9.16 on, CARLA uses a transverse Mercator projection and takes its own y as north."""

    kind = 4
    sees = False

    def __init__(self, settings: Settings, origin_deg: tuple[float, float], client: str) -> None:
        super().__init__(settings)
        self._origin_deg, self._pack = origin_deg, msgpack.Packer().pack
        self._fix = gnss_fix if client == "0.9.15" else _mirrored_transverse_fix
        biases = [settings.number(f"noise_{of}_bias") for of in ("lat", "lon", "alt")]
        noises = [settings.number(f"noise_{of}_stddev", 0) for of in ("lat", "lon", "alt")]
        self._errors = _errors(settings, biases, noises)

    def read(self, tick: Tick) -> Payload:
        fix = self._fix(self._origin_deg, tick.pose[:3, 3])
        return [self._pack(list(map(add, fix, next(self._errors))))]


def _mirrored_transverse_fix(
    origin_deg: tuple[float, float], position_m: Floats
) -> tuple[float, float, float]:
    east, south = position_m[:2] / (_TRANSVERSE_SCALE * EARTH_RADIUS_M)
    along = math.radians(origin_deg[0]) - south
    east = min(max(east, -20.0), 20.0)  # Further out is no place on Earth, and overflows.
    return (
        math.degrees(math.asin(math.sin(along) / math.cosh(east))),
        origin_deg[1] + math.degrees(math.atan2(math.sinh(east), math.cos(along))),
        float(position_m[2]),
    )


class Imu(Device):
    kind = 5
    sees = False
    odometer: Odometer

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.odometer, self._pack = Odometer(), msgpack.Packer().pack
        names = [f"noise_{of}_stddev_{axis}" for of in ("accel", "gyro") for axis in "xyz"]
        drift_radps = [settings.number(f"noise_gyro_bias_{axis}") for axis in "xyz"]
        noises = [settings.number(name, 0) for name in names]
        self._errors = _errors(settings, [0.0, 0.0, 0.0, *drift_radps], noises)

    def read(self, tick: Tick) -> Payload:
        (ahead, left, up), (roll, pitch, yaw), bearing_rad = self.odometer.inertia
        # In a mirror, the sense of every rotation is reversed.
        felt = list(map(add, (ahead, -left, up, -roll, pitch, -yaw), next(self._errors)))
        return [self._pack([felt[:3], felt[3:], bearing_rad])]
