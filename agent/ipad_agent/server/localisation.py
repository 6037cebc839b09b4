"""Where the car is in CARLA, from noisy GNSS, its speed and its heading."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError

EARTH_RADIUS_M = 6378137.0
MAX_START_ERROR_M = 30.0
"""Some scenarios move the car a lane's width from the route's start before the first tick."""

_GAIN = 0.05
"""A fix's weight. It brings 0.56 m of noise down to 0.09 m, and mends a skid in about a second."""
_MAX_PLAN_ERROR_M = 1.0
_ORIGIN_ITERATIONS = 10
_TRANSVERSE_SCALE = 0.9996

Projection = Callable[[Floats, Floats], Floats]
"""From a fix (2,) and the map's origin (2,), as latitude and longitude in radians, to our x, y."""


def _mercator(fix: Floats, origin: Floats) -> Floats:
    """CARLA up to 0.9.15, and the leaderboard's plan on every version."""
    north = math.asinh(math.tan(fix[0])) - math.asinh(math.tan(origin[0]))
    position_m: Floats = (
        EARTH_RADIUS_M * math.cos(origin[0]) * np.array([fix[1] - origin[1], north])
    )
    return position_m


def _mirrored_transverse_mercator(fix: Floats, origin: Floats) -> Floats:
    """CARLA 0.9.16, whose latitude grows where 0.9.15's falls."""
    latitude, longitude = fix[0], fix[1] - origin[1]
    east = math.atanh(math.cos(latitude) * math.sin(longitude))
    north = math.atan2(math.tan(latitude), math.cos(longitude)) - origin[0]
    position_m: Floats = _TRANSVERSE_SCALE * EARTH_RADIUS_M * np.array([east, -north])
    return position_m


def fit_origin(fixes_deg: Floats, points: Floats) -> Floats:
    """The map's origin (2,) in radians, from a plan's GPS (P, 2) and the same points (P, 2)."""
    fixes = np.radians(fixes_deg)
    (latitude, longitude), (x, y) = fixes[0], points[0]
    origin = fixes[0]
    for _ in range(_ORIGIN_ITERATIONS):  # The scale depends on the origin, but only slightly.
        scale = EARTH_RADIUS_M * math.cos(origin[0])
        north = math.asinh(math.tan(latitude)) - y / scale
        origin = np.array([math.atan(math.sinh(north)), longitude - x / scale])
    error_m = np.abs([_mercator(fix, origin) for fix in fixes] - points).max()
    if error_m > _MAX_PLAN_ERROR_M:
        raise InputError(
            f"The route's GPS points lie up to {error_m:.0f} m from its world points under the "
            "stock leaderboard's formula. Undo any change to its route_manipulation.py."
        )
    return np.asarray(origin)


@dataclass
class _Track:
    """The position if one projection is right, and how much the fixes have contradicted it."""

    project: Projection
    position: Floats
    start_error: Floats = field(default_factory=lambda: np.zeros(2))
    surprise_m2: float = 0.0


class Localiser:
    """Blends dead reckoning with GNSS, under each of CARLA's projections, and trusts the best.

    The route's start usually tells them apart at once. Near the line where they agree it takes
    motion across that line, which is also when the difference begins to matter.

    Args:
        origin: (2,), from `fit_origin`.
        start: (2,), where the antenna should be at first, world frame.
    """

    def __init__(self, origin: Floats, start: Floats) -> None:
        self._origin = origin
        self._reckoned = start
        self._fixes = 0
        self._tracks = [_Track(each, start) for each in (_mercator, _mirrored_transverse_mercator)]

    def update(self, moved: Floats, fix_deg: Floats | None) -> Floats:
        """The antenna's position (2,), given its move (2,) since the last call and any fix (2,)."""
        self._reckoned = self._reckoned + moved
        for track in self._tracks:
            track.position = track.position + moved
        if fix_deg is not None:
            self._correct(np.radians(fix_deg))
        best = min(self._tracks, key=lambda t: t.start_error @ t.start_error + t.surprise_m2)
        if (error_m := math.hypot(*best.start_error)) > MAX_START_ERROR_M:
            raise InputError(
                f"GNSS puts the car {error_m:.0f} m from the route's start, under the projections "
                "of both CARLA 0.9.15 and 0.9.16. Use one of these versions."
            )
        return best.position

    def _correct(self, fix: Floats) -> None:
        self._fixes += 1
        averaging = 1 / self._fixes > _GAIN
        for track in self._tracks:
            miss = track.project(fix, self._origin) - track.position
            track.position = track.position + miss * (1 / self._fixes if averaging else _GAIN)
            if averaging:
                track.start_error = track.position - self._reckoned
            else:
                track.surprise_m2 += _GAIN * float(miss @ miss)
