"""A run's folder, a baseline or an official result file as the gate's `ResultSet`."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ipad_eval.results.baselines import (
    Key,
    Result,
    ResultSet,
    baseline_in,
    images_in,
    validated,
)
from ipad_eval.results.bench2drive import (
    METRIC,
    METRIC_VERSION,
    RESULTS,
    Stamp,
    read_all_records,
    stamp_in,
)
from ipad_eval.results.causes import causes_of
from ipad_eval.results.drive_causes import plain_cause
from ipad_eval.results.drives import drives_of
from ipad_eval.results.gate import Gate
from ipad_eval.results.official_records import record_id
from ipad_eval.results.traces import first_difference, trace_path
from ipad_eval.runner.store import MANIFEST, Run
from ipad_sim.core.errors import InputError
from ipad_sim.episode.records import DriveResult
from ipad_sim.io.json_files import read_json

_RESULTS_BY_KIND = {"drive": RESULTS, "score": "scores.csv"}
_TABLE_SUFFIXES = (".csv", ".tsv")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")


def read_results(path: Path) -> ResultSet:
    """Read a run's folder, a baseline, a NAVSIM CSV, or Bench2Drive's JSON file or shards."""
    if (path / MANIFEST).is_file():
        found, gate = read_run(path), Gate.stored_in(path)
        return gate.add_repeats(found) if gate else found
    if not path.is_file() and not path.is_dir():
        raise InputError(f"{path}: there is no such ordinary file or folder.")
    if path.suffix.lower() in _TABLE_SUFFIXES:
        from ipad_eval.results.scene_reading import from_table

        return from_table(path)
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise InputError(f"{path}: is a workbook. Save it as CSV, or use the original file.")
    document = None if path.is_dir() else read_json(path)
    if isinstance(document, dict) and "format" in document:
        return baseline_in(document, path)
    return _from_records(path)


def read_run(folder: Path) -> ResultSet:
    """A finished run's own results, without any repeats that a gate added."""
    run = Run.read(folder)
    if run.kind not in _RESULTS_BY_KIND:
        raise InputError(f"{folder}: is a run of `ipad {run.kind}`, with no scores to compare.")
    if not (folder / _RESULTS_BY_KIND[run.kind]).is_file():
        raise InputError(f"{folder}: the run has not finished. Its command resumes it.")
    if run.kind == "drive":
        return _from_drives(run)
    from ipad_eval.results.scene_reading import from_run
    from ipad_eval.results.scores import Results

    return from_run(Results.of(run))


def route_metric(name: str = METRIC, version: str = METRIC_VERSION) -> str:
    """The driving score as a `ResultSet.metric`. Bench2Drive 0.0.3 scores routes as 0.0.4 does."""
    return f"{name} ({version})"


def run_at(path: Path) -> Run | None:
    """The run whose folder or `results.json` this is, if any."""
    folder = path.parent if path.name == RESULTS else path
    return Run.read(folder) if (folder / MANIFEST).is_file() else None


def _traces(path: Path) -> dict[Key, Path]:
    if (run := run_at(path)) is None:
        return {}
    trials = run.details.get("trials", {}).items()
    files = {(each["route"], each["seed"]): run.folder / trace_path(name) for name, each in trials}
    return {key: file for key, file in files.items() if file.is_file()}


def divergences(baseline: Path, candidate: Path) -> dict[str, dict[int, str]]:
    """By route and seed, where two drives part. Only runs' own folders hold the traces."""
    old, new = _traces(baseline), _traces(candidate)
    found: dict[str, dict[int, str]] = {}
    for (route, seed), path in new.items():
        if (route, seed) in old and (text := first_difference(old[route, seed], path)):
            found.setdefault(route, {})[seed] = text
    return found


def result_of(drive: DriveResult, definition: str = "") -> Result:
    """Without a fingerprint, what is known of the drive's course stands in."""
    measures, messages = drive.measures, [event.message for event in drive.events]
    course = (
        drive.scores.score_composed,
        measures.duration_s,
        measures.speed_percentages,
        messages,
    )
    return Result(
        scenario=drive.route,
        seed=(drive.repetition or 0) if drive.seed is None else drive.seed,
        score=drive.scores.score_composed,
        causes=causes_of(drive),
        problem=drive.problem,
        hazard_missed=drive.hazard_missed,
        measures=measures.values,
        fingerprint=drive.fingerprint or _digest(course),
        definition=definition,
        summary=plain_cause(drive),
    )


def _from_records(path: Path) -> ResultSet:
    found = read_all_records([path])
    stamps = {
        file: validated(Stamp, stamp_in(read_json(file), file), file)
        for file in dict.fromkeys(each.file for each in found)
    }
    kinds = {(s.metric, s.metric_version, s.planner_hash, s.blank_cameras) for s in stamps.values()}
    if len(kinds) > 1:
        raise InputError(
            f"{path}: its files come from different planners, cameras or metrics. Part them."
        )
    results: dict[Key, tuple[Path, Result]] = {}
    for file, drive in found:
        stamp, name = stamps[file], record_id(drive)
        measures = replace(drive.measures, values=stamp.measures.get(name, {}))
        drive = replace(drive, fingerprint=stamp.fingerprints.get(name, ""), measures=measures)
        result = result_of(drive, stamp.definitions.get(drive.route, ""))
        if earlier := results.get(result.key):
            raise InputError(
                f"{file}: {name} is also in {earlier[0]}. Keep one result for each route."
            )
        results[result.key] = file, result
    listed = [result for _, result in results.values()]
    return _stamped(listed, list(stamps.values()), found[0].record.simulator)


def _from_drives(run: Run) -> ResultSet:
    drives = drives_of(run)
    stamp = Stamp.of(run, drives)
    results = [result_of(drive, stamp.definitions[drive.route]) for drive in drives]
    return _stamped(results, [stamp], stamp.simulator)


def _stamped(results: Sequence[Result], stamps: Sequence[Stamp], simulator: str) -> ResultSet:
    first, claims = stamps[0], {each.repeatable for each in stamps}
    return ResultSet(
        simulator=simulator,
        results=tuple(results),
        metric=route_metric(first.metric, first.metric_version),
        planner=first.planner,
        planner_hash=first.planner_hash,
        repeatable=False if False in claims else True in claims or None,
        images=images_in(simulator, blank=first.blank_cameras),
        given=first.given,
        warnings=tuple(dict.fromkeys(text for each in stamps for text in each.warnings)),
    )


def _digest(values: Iterable[object]) -> str:
    return hashlib.sha256(json.dumps(list(values), sort_keys=True).encode()).hexdigest()[:12]
