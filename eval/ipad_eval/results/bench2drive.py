"""`results.json`: writing ours, and gathering anyone's."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, FiniteFloat

from ipad_eval.results.baselines import images_in
from ipad_eval.results.drives import drives_of
from ipad_eval.results.official_records import record_id, records_in, results_document
from ipad_eval.results.stock_evaluator import check_penalty, excuse_known_skip
from ipad_eval.runner.store import MANIFEST, Run
from ipad_sim.core.errors import InputError
from ipad_sim.episode.records import EMBEDDED, DriveResult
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
    """What we add to `results.json`. Official files have none of it.

    Attributes:
        images: As in `ResultSet`, like `given`, `warnings` and `repeatable`.
        definitions: By route id, and `fingerprints` and `measures` by the record's.
    """

    format_version: int = FORMAT_VERSION
    version: str = ""
    metric: str = METRIC
    metric_version: str = METRIC_VERSION
    simulator: str = ""
    planner: str = ""
    planner_hash: str = ""
    seeds: tuple[int, ...] = ()
    blank_cameras: bool = False
    images: str = ""
    given: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    repeatable: bool | None = None
    definitions: dict[str, str] = {}
    fingerprints: dict[str, str] = {}
    measures: dict[str, dict[str, FiniteFloat]] = {}

    @classmethod
    def of(cls, run: Run, drives: Sequence[DriveResult]) -> "Stamp":
        identity = run.identity
        repeats = [drive.repeatable for drive in drives if drive.repeatable is not None]
        return cls(
            version=identity["version of ipad-drive"],
            simulator=drives[0].simulator,
            planner=run.details["planner"],
            planner_hash=run.planner_hash,
            seeds=identity["seed"],
            blank_cameras=identity["--blank-cameras"],
            images=images_in(drives[0].simulator, blank=identity["--blank-cameras"]),
            warnings=tuple(dict.fromkeys(text for drive in drives for text in drive.notices)),
            given=next((drive.given for drive in drives if drive.given), ()),
            measures={record_id(d): d.measures.values for d in drives if d.measures.values},
            repeatable=all(repeats) if repeats else None,
            definitions=identity["routes"],
            fingerprints={record_id(each): each.fingerprint for each in drives if each.fingerprint},
        )


def write_results(run: Run) -> None:
    """Write Bench2Drive's document, stamped with what made it."""
    drives = drives_of(run)
    document = {STAMP: Stamp.of(run, drives).model_dump(), **results_document(drives)}
    write_text(run.folder / RESULTS, json.dumps(document, indent=2))


class Found(NamedTuple):
    file: Path
    record: DriveResult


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


def _read_file(file: Path) -> list[DriveResult]:
    document = read_json(file)
    stamp_in(document, file)  # A later format's records may not be these.
    records = records_in(document, file)
    for record in records:
        if record.simulator != EMBEDDED and not record.problem:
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
