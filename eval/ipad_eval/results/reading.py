"""A run's folder, a baseline or an official result file as the gate's `ResultSet`."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from ipad_eval.results.baselines import (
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
from ipad_eval.results.causes import causes_of, problem_of
from ipad_eval.results.gate import Gate
from ipad_eval.results.traces import first_difference, stored_traces
from ipad_eval.runner.store import MANIFEST, Run
from ipad_sim.core.errors import InputError
from ipad_sim.episode.records import RouteRecord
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
        return _from_records(folder / RESULTS)
    from ipad_eval.results.scene_reading import from_run
    from ipad_eval.results.scores import Results

    return from_run(Results.of(run))


def route_metric(name: str = METRIC, version: str = METRIC_VERSION) -> str:
    """The driving score as a `ResultSet.metric`. Bench2Drive 0.0.3 scores routes as 0.0.4 does."""
    return f"{name} ({version})"


def divergences(baseline: Path, candidate: Path) -> dict[str, dict[int, str]]:
    """By route and seed, where two drives part. Only runs' own folders hold the traces."""
    old, new = stored_traces(baseline), stored_traces(candidate)
    found: dict[str, dict[int, str]] = {}
    for (route, seed), path in new.items():
        if (route, seed) in old and (text := first_difference(old[route, seed], path)):
            found.setdefault(route, {})[seed] = text
    return found


def drive_result(record: RouteRecord, fingerprint: str = "", definition: str = "") -> Result:
    """Without a fingerprint, what the record says of the drive's course stands in."""
    course = (record.scores.score_composed, record.meta.duration_game, record.infractions)
    repetition = record.route_id.rpartition("_rep")[2]
    by_repetition = int(repetition) if repetition.isdecimal() and len(repetition) < 10 else 0
    return Result(
        scenario=record.route,
        seed=by_repetition if record.seed is None else record.seed,
        score=record.scores.score_composed,
        causes=causes_of(record),
        problem=problem_of(record),
        hazard_missed=record.hazard is not None and not record.hazard.fired,
        fingerprint=fingerprint or _digest(course),
        definition=definition,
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
    results: dict[tuple[str, int], tuple[Path, Result]] = {}
    for file, record in found:
        stamp = stamps[file]
        fingerprint = stamp.fingerprints.get(record.route_id, "")
        result = drive_result(record, fingerprint, stamp.definitions.get(record.route, ""))
        if earlier := results.get(result.key):
            raise InputError(
                f"{file}: {record.route_id} is also in {earlier[0]}. "
                "Keep one result for each route."
            )
        results[result.key] = file, result
    simulator, claims = found[0].record.simulator, {each.repeatable for each in stamps.values()}
    return ResultSet(
        simulator=simulator,
        results=tuple(result for _, result in results.values()),
        metric=route_metric(stamp.metric, stamp.metric_version),
        planner=stamp.planner,
        planner_hash=stamp.planner_hash,
        repeatable=False if False in claims else True in claims or None,
        images=images_in(simulator, blank=stamp.blank_cameras),
        warnings=tuple(dict.fromkeys(text for each in stamps.values() for text in each.warnings)),
    )


def _digest(values: Iterable[object]) -> str:
    return hashlib.sha256(json.dumps(list(values), sort_keys=True).encode()).hexdigest()[:12]
