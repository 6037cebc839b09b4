"""`results.json`: writing ours, and gathering anyone's."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from ipad_eval.results.baselines import images_in
from ipad_eval.results.causes import problem_of
from ipad_eval.results.stock_evaluator import check_penalty, excuse_known_skip
from ipad_eval.runner.job import Fault
from ipad_eval.runner.store import MANIFEST, Record, Run, file_stem
from ipad_sim.core.errors import InputError
from ipad_sim.episode.records import (
    EMBEDDED,
    RouteRecord,
    Scores,
    Status,
    no_infractions,
    official_route_id,
    records_in,
    results_document,
)
from ipad_sim.io.files import check_format_version, write_text
from ipad_sim.io.json_files import read_json

RESULTS = "results.json"
STAMP = "ipad_drive"
"""The key of our additions to the document."""
FORMAT_VERSION = 1
METRIC = "Bench2Drive driving score"
METRIC_VERSION = "0.0.4"

# The official ability tool writes its figures beside the results.
_RESULT_NAME = re.compile(r"[^.].*(?<!_ability)\.json", re.IGNORECASE)


class Stamp(BaseModel):
    """What we add to `results.json` and read again. Official files have none of it."""

    metric: str = METRIC
    metric_version: str = METRIC_VERSION
    planner: str = ""
    planner_hash: str = ""
    blank_cameras: bool = False
    warnings: tuple[str, ...] = ()
    repeatable: bool | None = None
    fingerprints: dict[str, str] = {}
    definitions: dict[str, str] = {}


def route_record(run: Run, item: Record) -> RouteRecord:
    """An item's record. One that gave no result scores zero, is invalid, and says why."""
    trial = run.details["trials"][item.id]
    route_id = official_route_id(trial["route"], trial["repetition"])
    if item.result is not None:
        record = RouteRecord.from_json(item.result["record"], source=f"{run.folder}: {item.id}")
        return excuse_known_skip(replace(record, route_id=route_id, save_name=file_stem(item.id)))
    blame_planner = bool(item.failures) and item.failures[-1].fault is Fault.PLANNER
    return RouteRecord(
        route_id=route_id,
        status=Status.AGENT_CRASHED if blame_planner else Status.SIMULATION_CRASHED,
        infractions=no_infractions(),
        scores=Scores(0.0, 0.0, 0.0),
        scenario_name=trial["scenario_name"],
        scenario_type=trial["scenario_type"],
        town_name=trial["town"],
        save_name=file_stem(item.id),
        simulator=run.identity["simulator"],
        seed=trial["seed"],
        invalid_reason=item.problem,
    )


def write_results(run: Run) -> None:
    """Write Bench2Drive's document, stamped with what made it."""
    items = list(run.records())
    records = [route_record(run, item) for item in items]
    extras = [item.result or {} for item in items]
    repeats = [extra["repeatable"] for extra in extras if "repeatable" in extra]
    stamp: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "version": run.identity["version of ipad-drive"],
        "metric": METRIC,
        "metric_version": METRIC_VERSION,
        "simulator": run.identity["simulator"],
        "planner": run.details["planner"],
        "planner_hash": run.planner_hash,
        "seeds": run.identity["seed"],
        "blank_cameras": run.identity["--blank-cameras"],
        "images": images_in(run.identity["simulator"], blank=run.identity["--blank-cameras"]),
        "warnings": list(dict.fromkeys(text for e in extras for text in e.get("notices", ()))),
        "repeatable": all(repeats) if repeats else None,
        "definitions": run.identity["routes"],
        "fingerprints": {
            record.route_id: extra["fingerprint"]
            for record, extra in zip(records, extras, strict=True)
            if "fingerprint" in extra
        },
    }
    document = {STAMP: stamp, **results_document(records)}
    write_text(run.folder / RESULTS, json.dumps(document, indent=2))


class Found(NamedTuple):
    file: Path
    record: RouteRecord


def read_all_records(paths: Iterable[Path]) -> list[Found]:
    """The records of result files and folders of them: at least one, and all from one simulator.

    A folder's merged files are read only where it has no other results.
    """
    files = [file for path in paths for file in _result_files(path)]
    found = [Found(file, record) for file in files for record in _read_file(file)]
    if not found:
        raise InputError(f"{files[0]}: holds no route's result.")
    if len(simulators := {record.simulator: file for file, record in found}) > 1:
        examples = " and ".join(f"{name} ({file})" for name, file in simulators.items())
        raise InputError(f"These results come from different simulators: {examples}.")
    return found


def stamp_in(document: object, file: Path) -> dict[str, Any]:
    """Our additions to a result file's content; none in an official one."""
    stamp = document.get(STAMP, {}) if isinstance(document, dict) else {}
    if not isinstance(stamp, dict):
        raise InputError(f"{file}: {STAMP} must be an object.")
    check_format_version(file, stamp.get("format_version", 1), newest=FORMAT_VERSION)
    return stamp


def _read_file(file: Path) -> list[RouteRecord]:
    document = read_json(file)
    stamp_in(document, file)  # A later format's records may not be these.
    records = records_in(document, file)
    for record in records:
        if record.simulator != EMBEDDED and not problem_of(record):
            check_penalty(record, file)
    return list(map(excuse_known_skip, records))


def _result_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / MANIFEST).is_file():
        if not (path / RESULTS).is_file():
            raise InputError(
                f"{path}: holds no {RESULTS}. If it is a stopped drive, its command resumes it."
            )
        return [path / RESULTS]
    files = sorted(file for file in path.iterdir() if _RESULT_NAME.fullmatch(file.name))
    if not files:
        raise InputError(f"{path}: holds no result files.")
    return [file for file in files if not file.name.lower().startswith("merged")] or files
