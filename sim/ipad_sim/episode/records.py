"""How one drive went: the one type that carries it from any simulator to the gate and reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

from ipad_sim.episode.circumstances import Approach, Standstill

EMBEDDED = "embedded"
CARLA = "carla"
EMULATED = "emulated"
SIMULATORS = {
    EMBEDDED: "the embedded world; these are not CARLA scores",
    EMULATED: "the stock evaluator on our emulated server; these are not CARLA scores",
    CARLA: "CARLA",
}
"""What a reader is told of each."""


class Infraction(str, Enum):
    """The values are the keys of Bench2Drive's twelve message lists, in the official order."""

    COLLISION_LAYOUT = "collisions_layout"
    COLLISION_PEDESTRIAN = "collisions_pedestrian"
    COLLISION_VEHICLE = "collisions_vehicle"
    RED_LIGHT = "red_light"
    STOP_SIGN = "stop_infraction"
    OUTSIDE_LANES = "outside_route_lanes"
    MIN_SPEED = "min_speed_infractions"
    YIELD_TO_EMERGENCY_VEHICLE = "yield_emergency_vehicle_infractions"
    SCENARIO_TIMEOUT = "scenario_timeouts"
    ROUTE_DEVIATION = "route_dev"
    BLOCKED = "vehicle_blocked"
    ROUTE_TIMEOUT = "route_timeout"


PENALTIES = {
    Infraction.COLLISION_PEDESTRIAN: 0.5,
    Infraction.COLLISION_VEHICLE: 0.6,
    Infraction.COLLISION_LAYOUT: 0.65,
    Infraction.RED_LIGHT: 0.7,
    Infraction.STOP_SIGN: 0.8,
    Infraction.SCENARIO_TIMEOUT: 0.7,
    Infraction.YIELD_TO_EMERGENCY_VEHICLE: 0.7,
}
"""What each occurrence multiplies the route's score by."""


class Status(str, Enum):
    """How a drive ended. The values are the evaluator's words."""

    PERFECT = "Perfect"
    COMPLETED = "Completed"
    STARTED = "Started"
    FAILED = "Failed"
    OUT_OF_TICKS = "Failed - TickRuntime"
    BLOCKED = "Failed - Agent got blocked"
    DEVIATED = "Failed - Agent deviated from the route"
    TIMED_OUT = "Failed - Agent timed out"
    AGENT_CRASHED = "Failed - Agent crashed"
    AGENT_NOT_SET_UP = "Failed - Agent couldn't be set up"
    INVALID_SENSORS = "Failed - Agent's sensors were invalid"
    SIMULATION_CRASHED = "Failed - Simulation crashed"
    OTHER_FAILURE = "Failed for another cause"
    """Another evaluator's status, which `DriveResult.other_status` holds."""


NO_MEASURE_OF_DRIVING = (
    Status.STARTED,
    Status.AGENT_CRASHED,
    Status.AGENT_NOT_SET_UP,
    Status.INVALID_SENSORS,
    Status.SIMULATION_CRASHED,
)
OUT_OF_TIME = (Status.OUT_OF_TICKS, Status.BLOCKED, Status.TIMED_OUT)
"""The endings of a drive that was too slow, or stood still."""


@dataclass(frozen=True)
class Scores:
    """Completion in percent, the product of the penalties, and their product: the driving score."""

    score_route: float
    score_penalty: float
    score_composed: float


@dataclass(frozen=True)
class Measures:
    """Numbers about a whole drive. Each has a default, so that stored results without it open.

    Attributes:
        duration_s: Simulated time; `wall_s` is the clock's.
        speed_percentages: The ego's speed over the traffic's, at each of the evaluator's
            checkpoints. None where a result file's message gave no number.
        junction_share: The share of the route beyond which its first junction counts as entered.
        values: Those of `episode.measures`, by name. Only the embedded world takes them.
    """

    route_length_m: float = 0.0
    duration_s: float = 0.0
    wall_s: float = 0.0
    speed_percentages: tuple[int | float | None, ...] = ()
    junction_share: float | None = None
    values: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class ScenarioResult:
    """What became of one of a route's scenarios. None is unknown, as in the evaluator's files.

    Attributes:
        triggered: Whether the ego came far enough to start it.
        fired: Whether its hazard then confronted the ego.
        failure: Why it could not be set up, or could not go on.
    """

    name: str | None
    type: str | None
    set_up: bool | None = None
    triggered: bool | None = None
    fired: bool | None = None
    failure: str | None = None


@dataclass(frozen=True)
class Event:
    """One infraction. CARLA's evaluator does not say when, or with whom.

    Attributes:
        message: In the evaluator's words, for people. Its positions are in CARLA's frame.
        position_m: x, y, z of the ego's centre in the world frame.
        actor_id: What was hit, as in `Actors.ids`; or the town's index of the light or stop sign.
        actor_kind: Its `ActorKind` in lower case, `traffic_light` or `stop_sign`.
        distance_m: How far the ego drove outside its lanes; `percent` is that share of its drive.
    """

    kind: Infraction
    time_s: float | None
    position_m: tuple[float, float, float] | None
    message: str
    actor_id: int | None = None
    actor_kind: str | None = None
    distance_m: float | None = None
    percent: float | None = None


@dataclass(frozen=True)
class DriveResult:
    """One drive of one route.

    Attributes:
        route: The id that it has in its XML file.
        repetition: Which of the route's drives this is; None if a result file does not say.
        events: Every infraction, in order of time where that is known.
        scenarios: An entry for each of the route's.
        simulator: One of `SIMULATORS`. Official files do not say, and are CARLA's.
        invalid_reason: Why this is no measure of driving, such as a scenario that was not set up.
        warnings: What is odd about this route; `notices` is what is odd about the whole run.
        unknown_lights: Whether the route passes a light of a type that is not understood, so that
            running it would go unseen.
        save_name: Of the folder of its `metric_info.json`.
        fingerprint: Equal for two drives that went alike in every step. Empty if unknown.
        repeatable: Whether its start, driven again, went alike.
        given: What the planner was given besides its motion and the sparse route, if known.
        video: Its path within the run's folder.
        video_steps: The step that each of its frames shows, if known.
        approaches: One for each event, or none if the drive was not stored.
        standstill: The long stop that it did not finish for, if there was one and it is known.
    """

    route: str
    status: Status
    scores: Scores
    repetition: int | None = 0
    other_status: str = ""
    events: tuple[Event, ...] = ()
    scenarios: tuple[ScenarioResult, ...] = ()
    measures: Measures = field(default_factory=Measures)
    simulator: str = CARLA
    seed: int | None = None
    town: str | None = None
    weather_id: str | None = None
    invalid_reason: str | None = None
    warnings: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    unknown_lights: bool = False
    save_name: str | None = None
    fingerprint: str = ""
    repeatable: bool | None = None
    given: tuple[str, ...] = ()
    video: str | None = None
    video_steps: tuple[int, ...] = ()
    approaches: tuple[Approach, ...] = ()
    standstill: Standstill | None = None

    @property
    def status_text(self) -> str:
        """As the evaluator puts it."""
        return self.other_status or self.status.value

    @property
    def valid(self) -> bool:
        """Whether the route ran as written."""
        return self.invalid_reason is None

    @property
    def problem(self) -> str:
        """Why its scores say nothing about the driver; empty if they do."""
        crash = self.status_text if self.status in NO_MEASURE_OF_DRIVING else ""
        return self.invalid_reason or crash

    @property
    def completed(self) -> bool:
        """Whether the goal was reached, with infractions or without."""
        return self.status in (Status.PERFECT, Status.COMPLETED)

    @property
    def success(self) -> bool:
        """The official rule: the goal was reached with no infraction."""
        return self.completed and not self.events

    @property
    def scenario_type(self) -> str | None:
        """Of the first scenario, by which Bench2Drive files the route."""
        return self.scenarios[0].type if self.scenarios else None

    @property
    def hazard_missed(self) -> bool:
        """Whether some scenario is known not to have confronted the ego."""
        return any(scenario.fired is False for scenario in self.scenarios)
