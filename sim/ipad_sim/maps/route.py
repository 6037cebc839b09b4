"""Routes as route files state them, and the dense plans traced from them. World frame."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, fields, replace
from typing import Any, Union

import numpy as np
from numpy.typing import ArrayLike

from ipad_sim.core.arrays import Floats, Ints
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import HEADING, wrap_angle

Parameter = Union[str, float, tuple[float, float], Floats, dict[str, str]]

TOP_SPEED_MPS = 40
TRIGGER_REACH_M = 2.0
TRIGGER_ANGLE_RAD = math.radians(10)


@dataclass(frozen=True)
class Weather:
    """CARLA's weather, under its names and in its units: 0 to 100, and degrees for the sun.

    The defaults are what Bench2Drive gives a route that states none.
    """

    cloudiness: float = 50.0
    precipitation: float = 0.0
    precipitation_deposits: float = 0.0
    wetness: float = 0.0
    wind_intensity: float = 0.0
    fog_density: float = 0.0
    sun_azimuth_angle: float = 0.0
    sun_altitude_angle: float = 70.0


@dataclass(frozen=True)
class Conditions:
    """How a route is driven in the embedded world. The defaults are Bench2Drive's.

    Attributes:
        traffic: Whether there is background traffic.
        traffic_speed_mps: What it cruises at.
        start_speed_mps: The ego's.
    """

    traffic: bool = True
    traffic_speed_mps: float = 30 / 3.6
    start_speed_mps: float = 0.0

    def __post_init__(self) -> None:
        for name, low in (("traffic_speed_mps", 1), ("start_speed_mps", 0)):
            if not low <= (value := getattr(self, name)) <= TOP_SPEED_MPS:
                span = f"{low} to {TOP_SPEED_MPS} m/s"
                raise InputError(f"{name} runs from {span}, and cannot be {value:g}.")

    @property
    def unusual(self) -> dict[str, str]:
        """Those that are not as in Bench2Drive, in the words of a suite."""
        changed = (each.name for each in fields(self) if getattr(self, each.name) != each.default)
        return {name: str(getattr(self, name)).lower().removesuffix(".0") for name in changed}

    def with_setting(self, name: str, text: str) -> Conditions:
        if name == "traffic":
            if text.lower() not in ("true", "false"):
                raise InputError(f"traffic is true or false, not {text!r}.")
            return replace(self, traffic=text.lower() == "true")
        try:
            speed: dict[str, Any] = {name: float(text)}
        except ValueError:
            raise InputError(f"{name} takes a number, not {text!r}.") from None
        return replace(self, **speed)


@dataclass(frozen=True, eq=False)
class ScenarioSpec:
    """A scenario as a route file declares it.

    Attributes:
        type: Such as "ParkingCutIn".
        name: Such as "ParkingCutIn_1".
        trigger_pose: (3,) x, y, heading.
        trigger_elevation_m: z of the trigger.
        parameters: By element name: text or a number for `value`, a pair for `from` and `to`, and
            an array (3,) x, y, z in the world frame for a position. An element of any other form,
            as other projects' scenarios have, is kept as the dictionary of its attributes.
    """

    type: str
    name: str
    trigger_pose: Floats
    trigger_elevation_m: float
    parameters: Mapping[str, Parameter] = field(default_factory=dict)

    def text(self, name: str, default: str | None = None) -> str:
        """A parameter such as `direction`. Without a default it is required, here and below."""
        value = self.parameters.get(name, default)
        if not isinstance(value, str):
            raise self._needs(name, 'value="TEXT"')
        return value

    def number(self, name: str, default: float | None = None) -> float:
        """A parameter such as `distance`, in the file's unit."""
        value = self.parameters.get(name, default)
        try:
            number = float(value) if isinstance(value, (str, int, float)) else math.nan
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self._needs(name, 'value="NUMBER"')
        return number

    def interval(
        self, name: str, default: tuple[float, float] | None = None
    ) -> tuple[float, float]:
        """A parameter such as `source_dist_interval`."""
        value = self.parameters.get(name, default)
        if not isinstance(value, tuple):
            raise self._needs(name, 'from="NUMBER" to="NUMBER"')
        return value

    def position(self, name: str) -> Floats:
        """A parameter such as `start_actor_flow`: (3,) x, y, z in the world frame."""
        value = self.parameters.get(name)
        if not isinstance(value, np.ndarray):
            raise self._needs(name, 'x="NUMBER" y="NUMBER" z="NUMBER"')
        return value

    def _needs(self, name: str, attributes: str) -> InputError:
        return InputError(f"Scenario {self.name} needs <{name} {attributes}/>.")


@dataclass(frozen=True, eq=False)
class Route:
    """One `<route>` of a route file.

    Attributes:
        id: Letters, digits, underscores and dots, so it is safe in a file name.
        town: The name to give `load_town`.
        keypoints: (K, 3) x, y, z; two or more.
        weathers: (percentage of the route, weather there), ascending.
        warnings: What its file holds that was skipped, in sentences that name the route.
        variant_of: The id of the route that it was swept from, whose random choices it shares.
    """

    id: str
    town: str
    keypoints: Floats
    scenarios: tuple[ScenarioSpec, ...] = ()
    weathers: tuple[tuple[float, Weather], ...] = ((0.0, Weather()),)
    warnings: tuple[str, ...] = ()
    conditions: Conditions = Conditions()
    variant_of: str | None = None

    @property
    def weather(self) -> Weather:
        """At the start. Bench2Drive's routes keep it throughout."""
        return self.weathers[0][1]

    def with_condition(self, name: str, text: str) -> Route:
        return replace(self, conditions=self.conditions.with_setting(name, text))

    def weather_at(self, percentage: float) -> Weather:
        """This far along. As in CARLA, each setting changes evenly from one weather to the next."""
        stops, weathers = zip(*self.weathers)
        settings = np.array([astuple(weather) for weather in weathers]).T
        return Weather(*(float(np.interp(percentage, stops, values)) for values in settings))


@dataclass(frozen=True, eq=False)
class RoutePlan:
    """A route traced along lane centres about every metre, as CARLA's planner traces it.

    As there, points often repeat, may step back a little where two keypoints' traces meet, and
    jump sideways at a lane change.

    Attributes:
        poses: (D, 3) x, y and the lane's direction.
        elevations_m: (D,).
        commands: (D,) of `Command`.
        lanes: (D,), the lane of each point.
        lane_distances_m: (D,), how far along that lane it lies.
        distances_m: (D,), summed straight-line steps in space, from 0.
        speed_limits_mps: (D,), the lane's limit there; infinite where there is none.
        sparse_indices: The points that Bench2Drive hands to an agent.
        unknown_lights: Whether it passes a light that the town leaves out, as not understood.
        warnings: What is odd about the route or its town, in sentences that name them.
    """

    poses: Floats
    elevations_m: Floats
    commands: Ints
    lanes: Ints
    lane_distances_m: Floats
    distances_m: Floats
    speed_limits_mps: Floats
    sparse_indices: Ints
    unknown_lights: bool = False
    warnings: tuple[str, ...] = ()

    @property
    def length_m(self) -> float:
        return float(self.distances_m[-1])

    def point_at(self, distances_m: ArrayLike) -> Ints:
        """The last point at or before each distance along the plan, or else the first."""
        return np.asarray(np.searchsorted(self.distances_m[1:], distances_m, side="right"))

    def speed_limit_at(self, distances_m: ArrayLike) -> Floats:
        """In m/s, at each distance along the plan. Beyond either end it stays as it is there."""
        return np.asarray(self.speed_limits_mps[self.point_at(distances_m)])

    def trigger_index(self, scenario: ScenarioSpec) -> int | None:
        """The point nearest a scenario's trigger, among those that Bench2Drive accepts for it."""
        offsets = self.poses - scenario.trigger_pose
        gaps_m = np.linalg.norm(offsets[:, :HEADING], axis=1)
        accepted = np.flatnonzero(
            (gaps_m < TRIGGER_REACH_M)
            & (scenario.trigger_elevation_m - self.elevations_m < TRIGGER_REACH_M)
            & (np.abs(wrap_angle(offsets[:, HEADING])) < TRIGGER_ANGLE_RAD)
        )
        return int(accepted[gaps_m[accepted].argmin()]) if len(accepted) else None
