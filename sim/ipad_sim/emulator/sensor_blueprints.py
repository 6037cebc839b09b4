"""CARLA's sensors and their attributes. A default's type is its attribute's."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from ipad_sim.core.errors import InputError

Defaults = Mapping[str, Any]

# Scripts set these, and the client refuses an attribute that a blueprint lacks. None has an effect.
_LENS = {
    "lens_circle_falloff": 5.0,
    "lens_circle_multiplier": 0.0,
    "lens_k": -1.0,
    "lens_kcube": 0.0,
    "lens_x_size": 0.08,
    "lens_y_size": 0.08,
}
_POST_PROCESSING = {
    "enable_postprocess_effects": True,
    "bloom_intensity": 0.675,
    "lens_flare_intensity": 0.1,
    "fstop": 1.4,
    "min_fstop": 1.2,
    "iso": 100.0,
    "gamma": 2.2,
    "shutter_speed": 200.0,
    "blade_count": 5,
    "exposure_mode": "histogram",
    "exposure_compensation": 0.0,
    "exposure_min_bright": 7.0,
    "exposure_max_bright": 9.0,
    "exposure_speed_up": 3.0,
    "exposure_speed_down": 1.0,
    "calibration_constant": 16.0,
    "focal_distance": 1000.0,
    "blur_amount": 1.0,
    "blur_radius": 0.0,
    "motion_blur_intensity": 0.45,
    "motion_blur_max_distortion": 0.35,
    "motion_blur_min_object_screen_size": 0.1,
    "slope": 0.88,
    "toe": 0.55,
    "shoulder": 0.26,
    "black_clip": 0.0,
    "white_clip": 0.04,
    "temp": 6500.0,
    "tint": 0.0,
    "chromatic_aberration_intensity": 0.0,
    "chromatic_aberration_offset": 0.0,
}

_TIMED: Defaults = {"sensor_tick": 0.0}
_NOISY: Defaults = {**_TIMED, "noise_seed": 0}
_CAMERA: Defaults = {**_TIMED, "image_size_x": 800, "image_size_y": 600, "fov": 90.0, **_LENS}
_LASERS: Defaults = {
    "channels": 32,
    "range": 10.0,
    "points_per_second": 56000,
    "rotation_frequency": 10.0,
    "upper_fov": 10.0,
    "lower_fov": -30.0,
    "horizontal_fov": 360.0,
}

SENSOR_BLUEPRINTS: Mapping[str, Defaults] = {
    "sensor.camera.rgb": {**_CAMERA, **_POST_PROCESSING},
    "sensor.camera.depth": _CAMERA,
    "sensor.camera.semantic_segmentation": _CAMERA,
    "sensor.camera.instance_segmentation": _CAMERA,
    "sensor.lidar.ray_cast": {
        **_NOISY,
        **_LASERS,
        "atmosphere_attenuation_rate": 0.004,
        "dropoff_general_rate": 0.45,
        "dropoff_intensity_limit": 0.8,
        "dropoff_zero_intensity": 0.4,
        "noise_stddev": 0.0,
    },
    "sensor.lidar.ray_cast_semantic": {**_TIMED, **_LASERS},
    "sensor.other.radar": {
        **_NOISY,
        "horizontal_fov": 30.0,
        "vertical_fov": 30.0,
        "range": 100.0,
        "points_per_second": 1500,
    },
    "sensor.other.gnss": {
        **_NOISY,
        **{
            f"noise_{of}_{kind}": 0.0 for of in ("lat", "lon", "alt") for kind in ("stddev", "bias")
        },
    },
    "sensor.other.imu": {
        **_NOISY,
        **{
            f"noise_{kind}_{axis}": 0.0
            for kind in ("accel_stddev", "gyro_stddev", "gyro_bias")
            for axis in "xyz"
        },
    },
    "sensor.other.collision": {},
    "sensor.other.lane_invasion": {},
}


class Settings:
    """The attributes that a client gave a sensor, as text."""

    def __init__(self, blueprint_id: str, given: Mapping[str, str]) -> None:
        self._id, self._values = blueprint_id, {**SENSOR_BLUEPRINTS[blueprint_id], **given}

    def number(self, name: str, least: float = -math.inf, most: float = math.inf) -> float:
        """A finite value within these limits."""
        try:
            value = float(self._values[name])
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and least <= value <= most):
            limits = f" from {least:g}" * (least > -math.inf) + f" up to {most:g}" * (
                most < math.inf
            )
            raise InputError(
                f"{self._id} needs a number{limits} for {name}, not {self._values[name]!r}."
            )
        return value

    def whole(self, name: str, least: float = -math.inf, most: float = math.inf) -> int:
        """As in CARLA, a fraction is dropped."""
        return int(self.number(name, least, most))
