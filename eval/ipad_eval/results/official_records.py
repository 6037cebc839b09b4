"""Bench2Drive's JSON records, to and from `DriveResult`. Nothing else reads their messages.

Our additions to a record sit under keys that the official tools ignore.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ipad_sim.core.errors import InputError
from ipad_sim.episode.records import (
    CARLA,
    SIMULATORS,
    DriveResult,
    Event,
    Infraction,
    Measures,
    ScenarioResult,
    Scores,
    Status,
)
from ipad_sim.io.json_files import read_json

MAX_MESSAGES = 20_000
"""In one record, with its events. A route has 4000 ticks, and each bad entry costs an error."""

_ROUTE_ID = re.compile(r"RouteScenario_(.*)_rep(0|[1-9][0-9]{0,8})", re.DOTALL)
_OUTSIDE_METRES = re.compile(r"(?:\S+ ){8}(\d{1,30}(?:\.\d+)?) ")
_PERCENTAGE = re.compile(r"\b(\d{1,30}\.?\d{0,30})%")
_STATUSES = {status.value: status for status in Status}
_KINDS = {kind.value: kind for kind in Infraction}


class _Meta(BaseModel):
    route_length: float = 0.0
    duration_game: float = 0.0
    duration_system: float = 0.0


class _Hazard(BaseModel):
    """Over all of a route's scenarios."""

    set_up: bool
    fired: bool


class _Record(BaseModel):
    """The fields up to `save_name` are Bench2Drive's."""

    route_id: str
    status: str
    infractions: dict[str, list[str]]
    scores: Scores
    meta: _Meta = _Meta()
    scenario_name: str | None = None
    town_name: str | None = None
    weather_id: str | None = None
    save_name: str | None = None
    simulator: str = CARLA
    scenario_type: str | None = None
    seed: int | None = None
    invalid_reason: str | None = None
    hazard: _Hazard | None = None
    scenarios: tuple[ScenarioResult, ...] = ()
    events: tuple[Event, ...] = ()
    warnings: tuple[str, ...] = ()
    unknown_lights: bool = False


def official_route_id(route: str, repetition: int | None = 0) -> str:
    """The `route_id` of a record for the route that has this id in its XML file."""
    return route if repetition is None else f"RouteScenario_{route}_rep{repetition}"


def record_id(drive: DriveResult) -> str:
    return official_route_id(drive.route, drive.repetition)


def read_records(path: Path) -> list[DriveResult]:
    """The records of a result file: ours, an evaluator's (finished or not) or a `merged.json`."""
    return records_in(read_json(path), path)


def records_in(document: object, path: Path) -> list[DriveResult]:
    """The records of the result file at `path`, given its content."""
    checkpoint = document.get("_checkpoint") if isinstance(document, dict) else None
    records = checkpoint.get("records") if isinstance(checkpoint, dict) else None
    if not isinstance(records, list):
        raise InputError(f"{path}: not a Bench2Drive result file: it has no _checkpoint.records.")
    return [
        from_record(record, source=f"{path}: record {number}")
        for number, record in enumerate(records)
    ]


def from_record(record: object, *, source: str = "A route record") -> DriveResult:
    """Check and convert one record, ours or official. Errors begin with `source`."""
    if _entries(record, depth=2) > MAX_MESSAGES:
        raise InputError(f"{source}: is too large: it may hold {MAX_MESSAGES:,} messages.")
    try:
        return _drive(_Record.model_validate(record))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the record"
        raise InputError(f"{source}: {where}: {first['msg']}.") from None
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def to_record(drive: DriveResult, index: int = 0) -> dict[str, Any]:
    """A drive as it stands in `results.json`."""
    messages: dict[str, list[str]] = {kind.value: [] for kind in Infraction}
    for event in drive.events:
        messages[event.kind.value].append(event.message)
    messages[Infraction.MIN_SPEED.value] = [
        f"Average speed is {percentage}% of the surrounding traffic's one"
        for percentage in drive.measures.speed_percentages
    ]
    scenarios, measures, hazard = drive.scenarios, drive.measures, None
    if scenarios and scenarios[0].fired is not None:
        set_up = all(each.set_up and not each.failure for each in scenarios)
        hazard = _Hazard(set_up=set_up, fired=set_up and not drive.hazard_missed)
    record = _Record(
        route_id=record_id(drive),
        status=drive.status_text,
        infractions=messages,
        scores=drive.scores,
        meta=_Meta(
            route_length=measures.route_length_m,
            duration_game=measures.duration_s,
            duration_system=measures.wall_s,
        ),
        scenario_name=scenarios[0].name if scenarios else None,
        town_name=drive.town,
        weather_id=drive.weather_id,
        save_name=drive.save_name,
        simulator=drive.simulator,
        scenario_type=drive.scenario_type,
        seed=drive.seed,
        invalid_reason=drive.invalid_reason,
        hazard=hazard,
        scenarios=scenarios,
        events=tuple(event for event in drive.events if event.time_s is not None),
        warnings=drive.warnings,
        unknown_lights=drive.unknown_lights,
    )
    derived = {"num_infractions": sum(map(len, messages.values())), "valid": drive.valid}
    return {"index": index, **record.model_dump(mode="json"), **derived}


def _drive(record: _Record) -> DriveResult:
    _check(record)
    status = _STATUSES.get(record.status, Status.OTHER_FAILURE)
    named = _ROUTE_ID.fullmatch(record.route_id)
    speeds = record.infractions.get(Infraction.MIN_SPEED.value, ())
    return DriveResult(
        route=named[1] if named else record.route_id,
        repetition=int(named[2]) if named else None,
        status=status,
        other_status=record.status if status is Status.OTHER_FAILURE else "",
        scores=record.scores,
        events=tuple(sorted(_events(record), key=lambda event: event.time_s or 0.0)),
        scenarios=_scenarios(record),
        measures=Measures(
            route_length_m=record.meta.route_length,
            duration_s=record.meta.duration_game,
            wall_s=record.meta.duration_system,
            speed_percentages=tuple(map(_percentage, speeds)),
        ),
        simulator=record.simulator,
        seed=record.seed,
        town=record.town_name,
        weather_id=record.weather_id,
        invalid_reason=record.invalid_reason,
        warnings=record.warnings,
        unknown_lights=record.unknown_lights,
        save_name=record.save_name,
    )


def _check(record: _Record) -> None:
    if record.status not in _STATUSES and not record.status.startswith(Status.FAILED.value):
        raise InputError(
            f"the status {record.status[:40]!r} is not the evaluator's, which is "
            "Perfect, Completed, Started, or Failed and a cause."
        )
    if record.simulator not in SIMULATORS:
        raise InputError(f"the simulator must be one of {', '.join(SIMULATORS)}.")
    scores = record.scores
    if not (
        0 <= scores.score_route <= 100
        and 0 <= scores.score_penalty <= 1
        and 0 <= scores.score_composed <= 100
    ):
        raise InputError(
            f"scores must lie within 0 to 100 and the penalty within 0 to 1, not {asdict(scores)}."
        )
    for key, messages in record.infractions.items():
        if messages and key not in _KINDS:
            raise InputError(f"infractions: {key[:40]!r} is none of Bench2Drive's twelve kinds.")


def _events(record: _Record) -> Iterator[Event]:
    """One for each official message, with its time and actor where our additions have them."""
    detailed: dict[tuple[Infraction, str], list[Event]] = {}
    for event in reversed(record.events):
        detailed.setdefault((event.kind, event.message), []).append(event)
    for kind in Infraction:
        if kind is Infraction.MIN_SPEED:
            continue
        for message in record.infractions.get(kind.value, ()):
            known = detailed.get((kind, message))
            event = known.pop() if known else Event(kind, None, None, message)
            if kind is Infraction.OUTSIDE_LANES and event.distance_m is None:
                if not (metres := _OUTSIDE_METRES.match(message)):
                    raise InputError(f"infractions: no distance in {message[:100]!r}.")
                event = replace(event, distance_m=float(metres[1]), percent=_percentage(message))
            yield event


def _percentage(message: str) -> int | float | None:
    """A whole number stays one, so that the message can be written again as it was."""
    if not (match := _PERCENTAGE.search(message)):
        return None
    return int(match[1]) if match[1].isdecimal() else float(match[1])


def _scenarios(record: _Record) -> tuple[ScenarioResult, ...]:
    """The evaluator's records, and those of 0.1.0, tell only of a route's first."""
    name, kind, hazard = record.scenario_name, record.scenario_type, record.hazard
    if record.scenarios:
        return (replace(record.scenarios[0], name=name, type=kind), *record.scenarios[1:])
    if hazard is None:
        return (ScenarioResult(name, kind),) if name or kind else ()
    failure = None if hazard.set_up else record.invalid_reason
    return (ScenarioResult(name, kind, hazard.set_up, None, hazard.fired, failure),)


def _entries(value: object, *, depth: int) -> int:
    """The entries of a JSON list, or of the lists in an object, down to a depth."""
    if isinstance(value, dict) and depth:
        return sum(1 + _entries(each, depth=depth - 1) for each in value.values())
    return len(value) if isinstance(value, list) else 0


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


def results_document(records: Sequence[DriveResult]) -> dict[str, Any]:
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
            "records": [to_record(record, i) for i, record in enumerate(records)],
        },
        "entry_status": entry_status,
        "eligible": entry_status == "Finished",
        "sensors": [],
        "values": [str(value) for value in figures.values()],
        "labels": list(figures),
    }


def _global_record(records: Sequence[DriveResult]) -> dict[str, Any]:
    means, deviations = {}, {}
    for key in _SCORE_LABELS:
        values = [getattr(record.scores, key) for record in records]
        means[key] = round(sum(values) / len(values), 6)
        squares = sum((value - means[key]) ** 2 for value in values)
        deviations[key] = round(math.sqrt(squares / max(len(values) - 1, 1)), 3)

    driven_km = sum(r.measures.route_length_m * r.scores.score_route / 100 for r in records) / 1000
    rates = {}
    for kind in Infraction:
        events = [event for r in records for event in r.events if event.kind is kind]
        if kind is Infraction.OUTSIDE_LANES:  # Total kilometres, and no rate.
            rate = sum(event.distance_m or 0.0 for event in events) / 1000
        elif kind is Infraction.MIN_SPEED:
            rate = sum(len(r.measures.speed_percentages) for r in records) / max(driven_km, 0.001)
        else:
            rate = len(events) / max(driven_km, 0.001)
        rates[kind.value] = round(rate, 3)

    failed = [
        [record_id(record), index, record.status_text]
        for index, record in enumerate(records)
        if not record.completed and record.status is not Status.STARTED
    ]
    perfect = all(record.status is Status.PERFECT for record in records)
    status = Status.FAILED if failed else Status.PERFECT if perfect else Status.COMPLETED
    return {
        "index": -1,
        "route_id": -1,
        "status": status.value,
        "infractions": rates,
        "scores_mean": means,
        "scores_std_dev": deviations,
        "meta": {
            "total_length": sum(record.measures.route_length_m for record in records),
            "duration_game": sum(record.measures.duration_s for record in records),
            "duration_system": sum(record.measures.wall_s for record in records),
            "exceptions": failed,
        },
    }
