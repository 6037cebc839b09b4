"""Results from any source in one form, and the baseline file that stores them."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ipad_eval.results.bench2drive import (
    METRIC,
    METRIC_VERSION,
    RESULTS,
    read_all_records,
    stamp_in,
)
from ipad_eval.results.causes import causes_of, problem_of
from ipad_eval.results.traces import first_difference, stored_traces
from ipad_eval.runner.store import MANIFEST, Run
from ipad_sim.core.errors import InputError
from ipad_sim.episode.records import RouteRecord
from ipad_sim.io.files import check_format_version, write_text
from ipad_sim.io.json_files import read_json
from ipad_sim.io.yaml_files import MAX_PROBLEMS

BASELINE_FORMAT = "ipad-drive baseline"
LOG_REPLAY = "log replay"
SCORES = "scores.csv"

SCENE_CAUSES = {
    "no_at_fault_collisions": "at-fault collision",
    "drivable_area_compliance": "left the drivable area",
    "driving_direction_compliance": "wrong direction",
    "traffic_light_compliance": "red light",
    "time_to_collision_within_bound": "near collision",
}
"""The NAVSIM sub-scores whose loss is a fault. Progress and comfort show in the score alone."""

_RESULTS_BY_KIND = {"drive": RESULTS, "score": SCORES}
_TABLE_SUFFIXES = (".csv", ".tsv")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")

_Model = TypeVar("_Model", bound=BaseModel)


class Result(BaseModel):
    """How one scenario went with one seed.

    Attributes:
        causes: What went wrong in the driving.
        problem: Why this is no valid result; empty if it is one.
        hazard_missed: The scenario's hazard never confronted the ego.
        fingerprint: Equal for two results that went exactly alike.
        definition: Equal for two results of exactly the same route. Empty if unknown.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    scenario: str
    seed: int = 0
    score: Annotated[float, Field(ge=0, le=100)]
    causes: tuple[str, ...] = ()
    problem: str = ""
    hazard_missed: bool = False
    fingerprint: str = ""
    definition: str = ""


class ResultSet(BaseModel):
    """A run's results.

    Attributes:
        metric: Its name and version.
        repeatable: Whether the planner drove alike when a route was begun twice; None if unknown.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal["ipad-drive baseline"] = "ipad-drive baseline"
    format_version: Literal[1] = 1
    metric: str
    simulator: str
    planner: str = ""
    planner_hash: str = ""
    repeatable: bool | None = None
    results: tuple[Result, ...]

    @property
    def label(self) -> str:
        """What the scores measure, and where."""
        return self.metric if self.simulator == LOG_REPLAY else f"{self.metric}, {self.simulator}"

    @property
    def full_score(self) -> float:
        return 1.0 if self.simulator == LOG_REPLAY else 100.0


def read_results(path: Path) -> ResultSet:
    """Read a run's folder, a baseline, a NAVSIM CSV, or Bench2Drive's JSON file or shards."""
    if (path / MANIFEST).is_file():
        kind = Run.read(path).kind
        if kind not in _RESULTS_BY_KIND:
            raise InputError(f"{path}: is a run of `ipad {kind}`, which has no scores to compare.")
        if not (path / _RESULTS_BY_KIND[kind]).is_file():
            raise InputError(f"{path}: the run has not finished. Its command resumes it.")
        path /= _RESULTS_BY_KIND[kind]
    if not path.is_file() and not path.is_dir():
        raise InputError(f"{path}: there is no such ordinary file or folder.")
    if path.suffix.lower() in _TABLE_SUFFIXES:
        return _from_scores(path)
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise InputError(f"{path}: is a workbook. Save it as CSV, or use the original file.")
    document = None if path.is_dir() else read_json(path)
    if not isinstance(document, dict) or "format" not in document:
        return _from_records(path)
    found = validated(ResultSet, document, path)
    counts = Counter((result.scenario, result.seed) for result in found.results)
    for (name, seed), count in counts.items():
        if count > 1:
            raise InputError(f"{path}: lists {name!r} with seed {seed} twice. Keep one line.")
    if any(result.score > found.full_score for result in found.results):
        raise InputError(f"{path}: holds a score above the full score, {found.full_score:g}.")
    return found


def validated(model: type[_Model], document: object, path: Path) -> _Model:
    """JSON from the file at `path` as a model, unless it is damaged or of a later format."""
    if isinstance(document, dict):
        check_format_version(path, document.get("format_version", 1))
    try:
        return model.model_validate(document)
    except ValidationError as error:
        if error.error_count() > MAX_PROBLEMS:
            raise InputError(f"{path}: is damaged in {error.error_count():,} places.") from None
        first = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None


def route_metric(name: str = METRIC, version: str = METRIC_VERSION) -> str:
    """The driving score as a `ResultSet.metric`. Bench2Drive 0.0.3 scores routes as 0.0.4 does."""
    return f"{name} ({version})"


def scene_metric(name: str) -> str:
    """`pdms` or `epdms` as a `ResultSet.metric`."""
    from ipad_sim.replay.rules import rules_named

    return f"{name.upper()} ({rules_named(name).version})"


def divergences(baseline: Path, candidate: Path) -> dict[str, dict[int, str]]:
    """By route and seed, where two drives part. Only runs' own folders hold the traces."""
    old, new = stored_traces(baseline), stored_traces(candidate)
    found: dict[str, dict[int, str]] = {}
    for (route, seed), path in new.items():
        if (route, seed) in old and (text := first_difference(old[route, seed], path)):
            found.setdefault(route, {})[seed] = text
    return found


def check_replaceable(path: Path) -> None:
    """Refuse to put a baseline in the place of anything but a baseline."""
    if path.suffix.lower() != ".json" or path.is_dir():
        raise InputError(f"{path}: a baseline is a .json file.")
    if not path.exists():
        return
    document = read_json(path) if path.is_file() else None
    if not isinstance(document, dict) or document.get("format") != BASELINE_FORMAT:
        raise InputError(f"{path}: is not a baseline, so it is not replaced. Choose another path.")


def write_baseline(path: Path, found: ResultSet) -> None:
    """One line a result, so that an update reads well in a pull request."""
    head = found.model_dump_json(exclude={"results"}).removesuffix("}")
    lines = ",\n".join(result.model_dump_json(exclude_defaults=True) for result in found.results)
    write_text(path.resolve(), f'{head},"results":[\n{lines}\n]}}\n')


class _Stamp(BaseModel):
    """What we add to `results.json`. Official files have none of it."""

    metric: str = METRIC
    metric_version: str = METRIC_VERSION
    planner: str = ""
    planner_hash: str = ""
    repeatable: bool | None = None
    fingerprints: dict[str, str] = {}
    definitions: dict[str, str] = {}


def _from_records(path: Path) -> ResultSet:
    found = read_all_records([path])
    stamps = {
        file: validated(_Stamp, stamp_in(read_json(file), file), file)
        for file in dict.fromkeys(each.file for each in found)
    }
    if len({(each.metric, each.metric_version, each.planner_hash) for each in stamps.values()}) > 1:
        raise InputError(f"{path}: its files come from different planners or metrics. Part them.")
    results: dict[tuple[str, int], tuple[Path, Result]] = {}
    for file, record in found:
        result = _from_record(record, stamps[file])
        if earlier := results.get(key := (result.scenario, result.seed)):
            raise InputError(
                f"{file}: {record.route_id} is also in {earlier[0]}. "
                "Keep one result for each route."
            )
        results[key] = file, result
    stamp, claims = stamps[found[0].file], {each.repeatable for each in stamps.values()}
    return ResultSet(
        simulator=found[0].record.simulator,
        results=tuple(result for _, result in results.values()),
        metric=route_metric(stamp.metric, stamp.metric_version),
        planner=stamp.planner,
        planner_hash=stamp.planner_hash,
        repeatable=False if False in claims else True in claims or None,
    )


def _from_record(record: RouteRecord, stamp: _Stamp) -> Result:
    repetition = re.search(r"_rep([0-9]{1,9})$", record.route_id)
    course = (record.scores.score_composed, record.meta.duration_game, record.infractions)
    return Result(
        scenario=record.route,
        seed=int(repetition[1] if repetition else 0) if record.seed is None else record.seed,
        score=record.scores.score_composed,
        causes=causes_of(record),
        problem=problem_of(record),
        hazard_missed=record.hazard is not None and not record.hazard.fired,
        fingerprint=stamp.fingerprints.get(record.route_id) or _digest(course),
        definition=stamp.definitions.get(record.route, ""),
    )


def _from_scores(path: Path) -> ResultSet:
    from ipad_eval.results.navsim_csv import SCORE, read_scores

    table = read_scores(path)
    results = tuple(
        Result(scenario=token, score=0.0, problem="The scene was not scored.")
        if values is None
        else Result(
            scenario=token,
            score=min(values[SCORE], 1.0),
            causes=tuple(cause for name, cause in SCENE_CAUSES.items() if values.get(name, 1) < 1),
            fingerprint=_digest(round(value, 6) for value in values.values()),
        )
        for token, values in table.rows.items()
    )
    return ResultSet(metric=scene_metric(table.rules.name), simulator=LOG_REPLAY, results=results)


def _digest(values: Iterable[object]) -> str:
    return hashlib.sha256(json.dumps(list(values), sort_keys=True).encode()).hexdigest()[:12]
