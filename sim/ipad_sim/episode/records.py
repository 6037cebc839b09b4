"""One route's result in Bench2Drive's schema, and the `results.json` document that holds many.

Our additions to a record sit under keys that the official tools ignore.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ipad_sim.core.errors import InputError
from ipad_sim.io.json_files import read_json

if TYPE_CHECKING:
    from pydantic import TypeAdapter

EMBEDDED = "embedded"
CARLA = "carla"
EMULATED = "emulated"
SIMULATORS = {
    EMBEDDED: "the embedded world; these are not CARLA scores",
    EMULATED: "the stock evaluator on our emulated server; these are not CARLA scores",
    CARLA: "CARLA",
}
"""What a reader is told of each."""

MAX_MESSAGES = 20_000
"""In one record, with its events. A route has 4000 ticks, and each bad entry costs an error."""

_OUTSIDE_METRES = re.compile(r"(\S+ ){8}\d+(\.\d+)? ")


class Infraction(str, Enum):
    """The keys of a record's twelve message lists, in the official order."""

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


class Status:
    """The texts of `RouteRecord.status`."""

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


@dataclass(frozen=True)
class Scores:
    """Completion in percent, the product of the penalties, and their product: the driving score."""

    score_route: float
    score_penalty: float
    score_composed: float


@dataclass(frozen=True)
class Meta:
    """Metres, simulated seconds and wall-clock seconds."""

    route_length: float = 0.0
    duration_game: float = 0.0
    duration_system: float = 0.0


@dataclass(frozen=True)
class Hazard:
    """Whether the route's scenario was put in place, and whether it then confronted the ego."""

    set_up: bool
    fired: bool


@dataclass(frozen=True)
class Event:
    """One infraction, as data.

    Attributes:
        position_m: x, y, z of the ego's centre in the world frame. Messages use CARLA's frame.
        actor_id: What was hit, as in `Actors.ids`; or the town's index of the light or stop sign.
        actor_kind: Its `ActorKind` in lower case, `traffic_light` or `stop_sign`.
    """

    kind: Infraction
    time_s: float
    position_m: tuple[float, float, float]
    message: str
    actor_id: int | None = None
    actor_kind: str | None = None


def no_infractions() -> dict[str, list[str]]:
    """The twelve message lists, all empty."""
    return {kind.value: [] for kind in Infraction}


@dataclass(frozen=True)
class RouteRecord:
    """How one route went. The fields up to `save_name` are Bench2Drive's; the rest are ours.

    Attributes:
        route_id: `RouteScenario_<id>_rep<n>`.
        infractions: Messages by `Infraction` value.
        simulator: One of `SIMULATORS`. Official files do not say, and are CARLA's.
        invalid_reason: Why this is no measure of driving, such as a scenario that was not set up.
        hazard: None where unknown, or where the route has no scenario.
        events: Every infraction but the speed checkpoints, in order of time.
    """

    route_id: str
    status: str
    infractions: dict[str, list[str]]
    scores: Scores
    meta: Meta = Meta()
    index: int = 0
    scenario_name: str | None = None
    town_name: str | None = None
    weather_id: str | None = None
    save_name: str | None = None
    simulator: str = CARLA
    scenario_type: str | None = None
    seed: int | None = None
    invalid_reason: str | None = None
    hazard: Hazard | None = None
    events: tuple[Event, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def route(self) -> str:
        """The id that the route has in its XML file."""
        return self.route_id.removeprefix("RouteScenario_").rsplit("_rep", 1)[0]

    @property
    def valid(self) -> bool:
        """Whether the route ran as written, so that its scores say something about the driver."""
        return self.invalid_reason is None

    @property
    def num_infractions(self) -> int:
        """All messages, the speed checkpoints included."""
        return sum(map(len, self.infractions.values()))

    @property
    def completed(self) -> bool:
        """Whether the goal was reached, with infractions or without."""
        return self.status in (Status.PERFECT, Status.COMPLETED)

    @property
    def success(self) -> bool:
        """The official rule: the goal was reached with no infraction but speed checkpoints."""
        return self.completed and not any(
            messages for kind, messages in self.infractions.items() if kind != Infraction.MIN_SPEED
        )

    def to_json(self) -> dict[str, Any]:
        """The record as it stands in `results.json`."""
        record = asdict(self)
        events = [
            {**event, "kind": event["kind"].value, "position_m": list(event["position_m"])}
            for event in record["events"]
        ]
        derived = {"num_infractions": self.num_infractions, "valid": self.valid}
        return {**record, "events": events, "warnings": list(self.warnings), **derived}

    @classmethod
    def from_json(cls, record: object, *, source: str = "A route record") -> RouteRecord:
        """Check and convert one record, ours or official. Errors begin with `source`."""
        from pydantic import ValidationError

        if _entries(record, depth=2) > MAX_MESSAGES:
            raise InputError(f"{source}: is too large: it may hold {MAX_MESSAGES:,} messages.")
        try:
            parsed = _record_adapter().validate_python(record)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "the record"
            raise InputError(f"{source}: {where}: {first['msg']}.") from None
        if not (parsed.completed or parsed.status.startswith((Status.FAILED, Status.STARTED))):
            raise InputError(
                f"{source}: the status {parsed.status[:40]!r} is not the evaluator's, which is "
                "Perfect, Completed, Started, or Failed and a cause."
            )
        if parsed.simulator not in SIMULATORS:
            raise InputError(f"{source}: the simulator must be one of {', '.join(SIMULATORS)}.")
        scores = parsed.scores
        if not (
            0 <= scores.score_route <= 100
            and 0 <= scores.score_penalty <= 1
            and 0 <= scores.score_composed <= 100
        ):
            raise InputError(
                f"{source}: scores must lie within 0 to 100 and the penalty within 0 to 1, "
                f"not {asdict(scores)}."
            )
        for message in parsed.infractions.get(Infraction.OUTSIDE_LANES.value, ()):
            if not _OUTSIDE_METRES.match(message):
                raise InputError(f"{source}: infractions: no distance in {message[:100]!r}.")
        return parsed


def _entries(value: object, *, depth: int) -> int:
    """The entries of a JSON list, or of the lists in an object, down to a depth."""
    if isinstance(value, dict) and depth:
        return sum(1 + _entries(each, depth=depth - 1) for each in value.values())
    return len(value) if isinstance(value, list) else 0


@cache
def _record_adapter() -> TypeAdapter[RouteRecord]:
    from pydantic import TypeAdapter

    return TypeAdapter(RouteRecord)


def official_route_id(route: str, repetition: int = 0) -> str:
    """The `route_id` of a record for the route that has this id in its XML file."""
    return f"RouteScenario_{route}_rep{repetition}"


def read_records(path: Path) -> list[RouteRecord]:
    """The records of a result file: ours, an evaluator's (finished or not) or a `merged.json`."""
    return records_in(read_json(path), path)


def records_in(document: object, path: Path) -> list[RouteRecord]:
    """The records of the result file at `path`, given its content."""
    checkpoint = document.get("_checkpoint") if isinstance(document, dict) else None
    records = checkpoint.get("records") if isinstance(checkpoint, dict) else None
    if not isinstance(records, list):
        raise InputError(f"{path}: not a Bench2Drive result file: it has no _checkpoint.records.")
    return [
        RouteRecord.from_json(record, source=f"{path}: record {number}")
        for number, record in enumerate(records)
    ]


_SCORE_LABELS = {
    "score_composed": "Avg. driving score",
    "score_route": "Avg. route completion",
    "score_penalty": "Avg. infraction penalty",
}
_INFRACTION_LABELS = {
    Infraction.COLLISION_PEDESTRIAN: "Collisions with pedestrians",
    Infraction.COLLISION_VEHICLE: "Collisions with vehicles",
    Infraction.COLLISION_LAYOUT: "Collisions with layout",
    Infraction.RED_LIGHT: "Red lights infractions",
    Infraction.STOP_SIGN: "Stop sign infractions",
    Infraction.OUTSIDE_LANES: "Off-road infractions",
    Infraction.ROUTE_DEVIATION: "Route deviations",
    Infraction.ROUTE_TIMEOUT: "Route timeouts",
    Infraction.BLOCKED: "Agent blocked",
    Infraction.YIELD_TO_EMERGENCY_VEHICLE: "Yield emergency vehicles infractions",
    Infraction.SCENARIO_TIMEOUT: "Scenario timeouts",
    Infraction.MIN_SPEED: "Min speed infractions",
}


def results_document(records: Sequence[RouteRecord]) -> dict[str, Any]:
    """The content of `results.json`: one record or more, numbered in the order given."""
    overall = _global_record(records)
    entry_status = "Finished"
    for record in records:
        if record.status == Status.SIMULATION_CRASHED:
            entry_status = "Crashed"
        elif record.status == Status.INVALID_SENSORS:
            entry_status = "Rejected"
    figures = {label: overall["scores_mean"][key] for key, label in _SCORE_LABELS.items()}
    for kind, label in _INFRACTION_LABELS.items():
        figures[label] = overall["infractions"][kind.value]
    return {
        "_checkpoint": {
            "global_record": overall,
            "progress": [len(records), len(records)],
            "records": [{**record.to_json(), "index": i} for i, record in enumerate(records)],
        },
        "entry_status": entry_status,
        "eligible": entry_status == "Finished",
        "sensors": [],
        "values": [str(value) for value in figures.values()],
        "labels": list(figures),
    }


def _global_record(records: Sequence[RouteRecord]) -> dict[str, Any]:
    means, deviations = {}, {}
    for key in _SCORE_LABELS:
        values = [getattr(record.scores, key) for record in records]
        means[key] = round(sum(values) / len(values), 6)
        squares = sum((value - means[key]) ** 2 for value in values)
        deviations[key] = round(math.sqrt(squares / max(len(values) - 1, 1)), 3)

    driven_km = sum(r.meta.route_length * r.scores.score_route / 100 for r in records) / 1000
    rates = {}
    for kind in Infraction:
        messages = [message for r in records for message in r.infractions.get(kind.value, ())]
        if kind is Infraction.OUTSIDE_LANES:  # Total kilometres, from each message's ninth word.
            rate = sum(float(message.split(" ")[8]) for message in messages) / 1000
        else:
            rate = len(messages) / max(driven_km, 0.001)
        rates[kind.value] = round(rate, 3)

    failed = [[r.route_id, i, r.status] for i, r in enumerate(records) if Status.FAILED in r.status]
    perfect = all(record.status == Status.PERFECT for record in records)
    return {
        "index": -1,
        "route_id": -1,
        "status": Status.FAILED if failed else Status.PERFECT if perfect else Status.COMPLETED,
        "infractions": rates,
        "scores_mean": means,
        "scores_std_dev": deviations,
        "meta": {
            "total_length": sum(record.meta.route_length for record in records),
            "duration_game": sum(record.meta.duration_game for record in records),
            "duration_system": sum(record.meta.duration_system for record in records),
            "exceptions": failed,
        },
    }
