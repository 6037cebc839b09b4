"""A stored run of `ipad drive` as typed results."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ipad_eval.results.official_records import from_record
from ipad_eval.results.standstills import find_standstill
from ipad_eval.results.stock_evaluator import excuse_known_skip
from ipad_eval.results.traces import trace_path, traced_motion
from ipad_eval.runner.job import Fault
from ipad_eval.runner.store import Record, Run, file_stem
from ipad_sim.core.errors import InputError
from ipad_sim.episode.records import (
    EMULATED,
    OUT_OF_TIME,
    DriveResult,
    ScenarioResult,
    Scores,
    Status,
)

_ADAPTER = TypeAdapter(DriveResult)


def stored(drive: DriveResult) -> dict[str, Any]:
    """What a worker returns as an item's result."""
    return {"drive": _ADAPTER.dump_python(drive, mode="json")}


def drives_of(run: Run) -> list[DriveResult]:
    """One for every item, in the run's order.

    All are labelled as emulated if a server that was given as CARLA turned out to be ours.
    """
    drives = [drive_of(run, item) for item in run.records()]
    if any(drive.simulator == EMULATED for drive in drives):
        return [replace(drive, simulator=EMULATED) for drive in drives]
    return drives


def drive_of(run: Run, item: Record) -> DriveResult:
    """An item's drive. One that gave no result scores zero, is invalid, and says why."""
    trial = run.details["trials"][item.id]
    if item.result is not None:
        drive = read_stored(item.result, f"{run.folder}: {item.id}")
        if drive.status in OUT_OF_TIME and not drive.standstill:
            drive = _with_traced_standstill(drive, run.folder / trace_path(item.id))
    else:
        blame_planner = bool(item.failures) and item.failures[-1].fault is Fault.PLANNER
        scenario = ScenarioResult(trial["scenario_name"], trial["scenario_type"])
        drive = DriveResult(
            route=trial["route"],
            status=Status.AGENT_CRASHED if blame_planner else Status.SIMULATION_CRASHED,
            scores=Scores(0.0, 0.0, 0.0),
            scenarios=(scenario,) if scenario.type else (),
            simulator=run.identity["simulator"],
            seed=trial["seed"],
            town=trial["town"],
            invalid_reason=item.problem,
        )
    named = {"route": trial["route"], "repetition": trial["repetition"]}
    return excuse_known_skip(replace(drive, **named, save_name=file_stem(item.id)))


def _with_traced_standstill(drive: DriveResult, trace: Path) -> DriveResult:
    """Runs of 0.1.0 stored no drives, but their traces tell when the ego stopped."""
    with suppress(OSError, ValueError, IndexError):
        motion = traced_motion(trace)
        return replace(
            drive, standstill=find_standstill(motion[:, 0], motion[:, 1:3], motion[:, 4])
        )
    return drive


def read_stored(result: Mapping[str, Any], source: str) -> DriveResult:
    """The reverse of `stored`. `source` names it in messages."""
    if "record" in result:
        return _from_first_format(result, source)
    try:
        return _ADAPTER.validate_python(result.get("drive"))
    except ValidationError as error:
        raise InputError(f"{source}: its stored result is damaged.") from error


def _from_first_format(result: Mapping[str, Any], source: str) -> DriveResult:
    """Runs of 0.1.0 stored Bench2Drive's record, with the rest beside it."""
    drive = from_record(result["record"], source=source)
    return replace(
        drive,
        measures=replace(drive.measures, junction_share=result.get("junction_share")),
        notices=tuple(result.get("notices", ())),
        fingerprint=result.get("fingerprint", ""),
        repeatable=result.get("repeatable"),
        video=result.get("video"),
    )
