"""Light, air and ground colours: how one route, or one scene, looks."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ipad_sim.core.arrays import Floats
from ipad_sim.sensors.meshes import Surface

if TYPE_CHECKING:  # NAVSIM's logs are drawn without the towns' libraries.
    from ipad_sim.maps.route import Weather

_CLEAR_VISIBILITY_M = 900.0
_THICKEST_VISIBILITY_M = 70.0
_STREET_LIGHT = (0.60, 0.58, 0.55)
_TERRAINS = ((84, 128, 60), (112, 134, 66), (140, 132, 80), (70, 112, 68))


@dataclass(frozen=True, eq=False)
class Look:
    """The light and the colours of a world. Lights are RGB factors on a surface's colour.

    Attributes:
        ground: (len(Surface), 3), the colour of each kind of ground.
        towards_sun: (3,), a unit vector.
        sunlight: (3,), on a surface that faces the sun.
        ambient: (3,), from the sky or the street lamps.
        headlights: From 0 in daylight to 1 at night.
        haze: (3,), the colour of the horizon and of whatever is far away.
        zenith: (3,), the colour of the sky overhead.
        visibility_m: The distance at which a surface keeps 40% of its contrast.
        rain: 0 to 1.
        seed: Decides where raindrops fall.
    """

    ground: Floats
    towards_sun: Floats
    sunlight: Floats
    ambient: Floats
    headlights: float
    haze: Floats
    zenith: Floats
    visibility_m: float
    rain: float
    seed: int

    @classmethod
    def of(
        cls,
        *,
        seed: int = 0,
        sun_altitude_rad: float = 1.0,
        sun_azimuth_rad: float = 0.0,
        cloud: float = 0.0,
        fog: float = 0.0,
        rain: float = 0.0,
        wetness: float = 0.0,
    ) -> Look:
        """The look of some weather, whose amounts run from 0 to 1, varied a little by `seed`.

        The azimuth is anticlockwise from x.
        """
        seed %= 2**64
        rng = np.random.default_rng(seed)
        cloud, fog, rain, wetness = np.clip([cloud, fog, rain, wetness], 0, 1)
        day = float(np.interp(math.degrees(sun_altitude_rad), [-10, 0, 15], [0, 0.6, 1]))
        low_sun = float(np.interp(math.degrees(sun_altitude_rad), [0, 30], [1, 0]))
        overcast = max(0.9 * cloud, min(1.0, 1.6 * fog))
        tint = rng.uniform(0.92, 1.08) * rng.uniform(0.97, 1.03, 3)

        sunlight = _mix((0.42, 0.41, 0.38), (0.55, 0.40, 0.24), low_sun) * (1 - 0.8 * overcast)
        skylight = _mix((0.74, 0.76, 0.80), (0.84, 0.84, 0.86), overcast)
        horizon = _mix((200, 218, 234), (232, 206, 184), low_sun)
        haze = _mix(horizon, (178, 178, 184), overcast)
        zenith = _mix((96, 150, 222), (160, 162, 172), overcast)
        level = math.cos(sun_altitude_rad)
        return cls(
            ground=_ground_colours(rng, wetness),
            towards_sun=np.array(
                [
                    level * math.cos(sun_azimuth_rad),
                    level * math.sin(sun_azimuth_rad),
                    math.sin(sun_altitude_rad),
                ]
            ),
            sunlight=sunlight * day * tint,
            ambient=_mix(_STREET_LIGHT, skylight, day) * tint,
            headlights=1 - day,
            haze=_mix(_mix((22, 26, 42), (40, 40, 46), fog), haze, day) * tint,
            zenith=_mix((8, 10, 24), zenith, day) * tint,
            visibility_m=1 / (1 / _CLEAR_VISIBILITY_M + (fog + rain / 8) / _THICKEST_VISIBILITY_M),
            rain=float(rain),
            seed=seed,
        )

    @classmethod
    def of_weather(cls, weather: Weather, seed: int = 0) -> Look:
        """The look of a route's weather."""
        return cls.of(
            seed=seed,
            sun_altitude_rad=math.radians(weather.sun_altitude_angle),
            sun_azimuth_rad=-math.radians(weather.sun_azimuth_angle),
            cloud=weather.cloudiness / 100,
            fog=weather.fog_density / 100,
            rain=weather.precipitation / 100,
            wetness=max(weather.wetness, weather.precipitation_deposits) / 100,
        )


def _mix(first: ArrayLike, second: ArrayLike, amount: float) -> Floats:
    return np.asarray((1 - amount) * np.asarray(first) + amount * np.asarray(second), dtype=float)


def _ground_colours(rng: np.random.Generator, wetness: float) -> Floats:
    asphalt = rng.uniform(82, 106) + rng.uniform(-3, 3, 3)
    colours: Floats = np.zeros((len(Surface), 3))
    colours[Surface.ROAD] = asphalt
    colours[Surface.PARKING] = asphalt + np.array([12, 16, 26])
    colours[Surface.SHOULDER] = asphalt + np.array([30, 27, 20])
    colours[Surface.CYCLE_LANE] = asphalt + np.array([30, 2, -4])
    colours[Surface.SIDEWALK] = rng.uniform(160, 182) * np.array([1.04, 0.99, 0.93])
    colours[Surface.TERRAIN] = rng.choice(_TERRAINS) + rng.uniform(-8, 8, 3)
    return colours * (1 - 0.22 * wetness)
