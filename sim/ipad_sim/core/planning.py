"""The one interface between planners and everything that runs them.

The ego frame has its origin on the ground under the rear axle, x forward, y left and z up.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from numbers import Real
from typing import NamedTuple

import numpy as np

from ipad_sim.core.arrays import Floats, Image
from ipad_sim.core.cameras import Camera, ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.range_sensors import Lidar, Radar
from ipad_sim.core.surroundings import SIGHTS, SeenLane, SeenObjects, SeenRoute, SeenSignals
from ipad_sim.core.vehicle import Control

# Far beyond any drive, and safe from overflow in the controller.
_MAX_MAGNITUDE = 1e9
_MIN_STEP_S = 0.001
_RANGE_SENSORS = {"lidars": Lidar, "radars": Radar, "depth_cameras": Camera}


class Command(IntEnum):
    """What the route asks for next. NAVSIM gives LEFT, STRAIGHT, RIGHT and UNKNOWN only."""

    UNKNOWN = 0
    LEFT = 1
    RIGHT = 2
    STRAIGHT = 3
    FOLLOW_LANE = 4
    CHANGE_LEFT = 5
    CHANGE_RIGHT = 6


class SparseRoute(NamedTuple):
    """Three points of the sparse route: the last one reached, the target, and the one after it.

    Attributes:
        points_m: (3, 2), ego frame. At the route's end the last point repeats.
        commands: What the route asks for from each point on.
    """

    points_m: Floats
    commands: tuple[Command, ...]


@dataclass(frozen=True, eq=False)
class Observation:
    """What a planner knows at one moment.

    Attributes:
        velocity_mps: (2,), ego frame.
        acceleration_mps2: (2,), ego frame, without gravity.
        command: The route's instruction.
        target_point_m: (2,), the next point of the sparse route in the ego frame; None on NAVSIM.
        images: By camera name, RGB (height, width, 3).
        cameras: By camera name, the calibration of each image. On logs it is the recording
            vehicle's, which may differ from what the planner declared.
        image_source: What made the images.
        time_s: Since the route began; 0 for the present of a logged scene.
        pose: (3,) x, y, heading of this moment's ego in the present ego frame; zero except in
            `history`.
        history: The earlier observations that the planner declared, in the declared order.
        lidar_points: By lidar name, (N, 3) in the ego frame: one for each ray that met something.
        radar_points: By radar name, (N, 4): likewise, then how fast it moves away from the radar.
        depths_m: By depth camera name, (height, width) along its axis; infinite for the sky.
        objects, lanes, signals, route: None unless the planner `sees` them.
        sparse_route: The points around the target point; None on logs.
    """

    velocity_mps: Floats
    acceleration_mps2: Floats
    command: Command
    target_point_m: Floats | None = None
    images: Mapping[str, Image] = field(default_factory=dict)
    cameras: Mapping[str, Camera] = field(default_factory=dict)
    image_source: ImageSource = ImageSource.RENDERED
    time_s: float = 0.0
    pose: Floats = field(default_factory=lambda: np.zeros(3))
    history: tuple[Observation, ...] = ()
    lidar_points: Mapping[str, Floats] = field(default_factory=dict)
    radar_points: Mapping[str, Floats] = field(default_factory=dict)
    depths_m: Mapping[str, Floats] = field(default_factory=dict)
    objects: SeenObjects | None = None
    lanes: tuple[SeenLane, ...] | None = None
    signals: SeenSignals | None = None
    route: SeenRoute | None = None
    sparse_route: SparseRoute | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    """Where the rear axle should go, in the ego frame of the observation.

    Attributes:
        poses: (T, 3) x, y, heading at dt_s, 2 dt_s and so on. The present pose is left out.
        dt_s: Time between poses.
        proposals: (N, T, 3), all the candidates that `poses` was chosen from.
        scores: (N,), the planner's own rating of each proposal; higher is better.
        key_agents: (2, S, 4, 2), for display: the predicted corners over S steps of the agent that
            this plan would hit, then of the one that it would nearly hit. NaN where there is none.
    """

    poses: Floats
    dt_s: float = 0.5
    proposals: Floats | None = None
    scores: Floats | None = None
    key_agents: Floats | None = None

    def __post_init__(self) -> None:
        for name in ("poses", "proposals", "scores", "key_agents"):
            if (value := getattr(self, name)) is not None:
                # A copy, since replays keep plans and a planner may reuse its arrays.
                object.__setattr__(self, name, np.asarray(value, dtype=np.float64).copy())
        if self.poses.ndim != 2 or self.poses.shape[1] != 3 or not len(self.poses):
            raise InputError(f"A plan's poses must have shape (T, 3), not {self.poses.shape}.")
        if not np.abs(self.poses).max() < _MAX_MAGNITUDE:
            raise InputError(f"A plan's poses must be finite, and within {_MAX_MAGNITUDE:g}.")
        if not _MIN_STEP_S <= self.dt_s < _MAX_MAGNITUDE:
            raise InputError(
                f"A plan's dt_s must be positive, from {_MIN_STEP_S}, not {self.dt_s}."
            )
        if self.proposals is not None and self.proposals.shape[1:] != self.poses.shape:
            raise InputError(
                f"A plan's proposals must have shape (N, {len(self.poses)}, 3), "
                f"not {self.proposals.shape}."
            )
        if self.scores is not None and (
            self.proposals is None or self.scores.shape != self.proposals.shape[:1]
        ):
            raise InputError("A plan's scores need proposals, and one score for each.")
        if self.key_agents is not None:
            shape = self.key_agents.shape
            if shape[:1] != (2,) or shape[2:] != (4, 2):
                raise InputError(f"A plan's key_agents must have shape (2, S, 4, 2), not {shape}.")

    @property
    def times_s(self) -> Floats:
        """(T,), when each pose is due."""
        return self.dt_s * np.arange(1, len(self.poses) + 1)

    def poses_at(self, times_s: Floats) -> Floats:
        """Poses (M, 3) interpolated at times (M,). After its last pose the plan stands there."""
        x, y, heading = np.vstack([np.zeros(3), self.poses]).T
        knots_s = np.append(0.0, self.times_s)
        return np.column_stack([np.interp(times_s, knots_s, v) for v in (x, y, np.unwrap(heading))])


class Planner(ABC):
    """Maps observations to plans. Subclass it, and set the attributes that differ.

    Attributes:
        cameras: The images that it needs. Simulators mount exactly these cameras. Logs match them
            by name, and give their own images and calibration.
        lidars, radars, depth_cameras: The other sensors that it needs. Only the embedded world
            has them.
        sees: What it is told of its surroundings, among `SIGHTS`, in the embedded world or on logs.
        history_s: How long ago each earlier observation that it needs was made, such as (1.0, 0.5).
        replan_period_s: Time between plans in closed loop, a multiple of 0.05.
        needs_target_point: If so, sources without a target point are refused before the run.
        image_source: The kind of image that it was trained on, if any; others draw a warning.
        only_on_logs: Why no simulator can give it what it reads, if that is so.
    """

    cameras: tuple[Camera, ...] = ()
    lidars: tuple[Lidar, ...] = ()
    radars: tuple[Radar, ...] = ()
    depth_cameras: tuple[Camera, ...] = ()
    sees: tuple[str, ...] = ()
    history_s: tuple[float, ...] = ()
    replan_period_s: float = 0.1
    needs_target_point: bool = False
    image_source: ImageSource | None = None
    only_on_logs: str = ""

    def reset(self, seed: int) -> None:  # noqa: B027 - optional for planners without state
        """Forget the previous route or scene. A planner draws any randomness from `seed`."""

    @abstractmethod
    def plan(self, observation: Observation) -> Plan | Control:
        """Decide where to go. In closed loop, pedals may stand in, until the next call."""


def checked_answer(answer: object) -> Plan | Control:
    """What `Planner.plan` returned, if it is one of the two things that it may be."""
    if not isinstance(answer, (Plan, Control)):
        raise TypeError(f"plan() must return a Plan or a Control, not {type(answer).__name__}")
    if isinstance(answer, Control):
        if not all(isinstance(part, Real) and abs(float(part)) < _MAX_MAGNITUDE for part in answer):
            raise ValueError(f"a Control must hold three finite numbers, not {answer}")
        return type(answer)(*map(float, answer))
    return answer


def require_plan(answer: Plan | Control, purpose: str) -> Plan:
    if isinstance(answer, Control):
        raise InputError(f"The planner returns a Control, and {purpose} needs a Plan.")
    return answer


def declared_inputs(planner: Planner) -> tuple[str, ...]:
    """What it is given besides the ego's motion and the sparse route, for the record."""
    rigs = [name for name in ("cameras", *_RANGE_SENSORS) if getattr(planner, name)]
    return (*rigs, *(name for name in SIGHTS if name in planner.sees))


def check_declarations(planner: Planner) -> None:
    """Refuse a planner whose attributes are not of the kinds that `Planner` describes."""

    def holds(values: object, kind: type) -> bool:
        return isinstance(values, (tuple, list)) and all(isinstance(v, kind) for v in values)

    def rig_fault(name: str, kind: type) -> str:
        sensors = getattr(planner, name)
        if not holds(sensors, kind):
            return f"{name} must be a tuple of {kind.__name__}, such as (front,) or ()"
        is_unique = len({sensor.name for sensor in sensors}) == len(sensors)
        return "" if is_unique else f"{name} must have different names"

    rig_faults = [rig_fault(*rig) for rig in {"cameras": Camera, **_RANGE_SENSORS}.items()]
    if any(rig_faults):
        cause = next(filter(None, rig_faults))
    elif not holds(planner.sees, str) or not set(planner.sees) <= set(SIGHTS):
        cause = f"sees must be a tuple of names from {SIGHTS}, such as ('objects',)"
    elif not holds(planner.history_s, Real) or not all(0 < s < np.inf for s in planner.history_s):
        cause = "history_s must be a tuple of positive seconds, such as (0.5,) or ()"
    elif not isinstance(planner.replan_period_s, Real) or not 0 < planner.replan_period_s < np.inf:
        cause = "replan_period_s must be a positive number of seconds"
    elif planner.image_source not in (None, *ImageSource):
        cause = f"image_source must be None or one of {', '.join(ImageSource)}"
    else:
        return
    raise InputError(f"Planner {type(planner).__name__}: {cause}.")


def refuse_extra_inputs(planner: Planner, elsewhere: str, *, but: Sequence[str] = ()) -> None:
    """Refuse a planner that declares more than cameras, in a place that cannot give it."""
    if declared := [name for name in declared_inputs(planner) if name not in ("cameras", *but)]:
        raise InputError(
            f"Planner {type(planner).__name__} declares {' and '.join(declared)}, which it cannot "
            f"have {elsewhere}. Drive it in the embedded world."
        )


def image_notices(planner: Planner, given: ImageSource) -> list[str]:
    """A warning if the planner is to see a kind of image that it never trained on."""
    if not planner.cameras or planner.image_source in (None, given):
        return []
    return [
        f"The planner was trained on {ImageSource(planner.image_source).value} images and is given "
        f"{given.value} ones. Its score says little about how well it drives."
    ]
