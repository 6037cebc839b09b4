"""Results from any source in one form, and the baseline file that stores them."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ipad_eval.closed_loop.causes import causes_of, problem_of
from ipad_eval.closed_loop.results import METRIC, METRIC_VERSION, RESULTS, STAMP, gather_records
from ipad_eval.closed_loop.traces import first_difference, stored_traces
from ipad_eval.runner.store import MANIFEST
from ipad_sim.errors import InputError
from ipad_sim.files import write_text
from ipad_sim.records import MAX_RESULTS_BYTES, RouteRecord

BASELINE_FORMAT = "ipad-drive baseline 1"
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

    format: Literal["ipad-drive baseline 1"] = "ipad-drive baseline 1"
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
        finished = [path / name for name in (RESULTS, SCORES) if (path / name).is_file()]
        if not finished:
            raise InputError(f"{path}: the run has not finished. Its command resumes it.")
        path = finished[0]
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder.")
    if path.suffix.lower() == ".csv":
        return _from_scores(path)
    document = {} if path.is_dir() else _read_json(path)
    try:
        if "format" in document:
            found = ResultSet.model_validate(document)
        else:
            found = _from_records(
                gather_records([path]), _Stamp.model_validate(document.get(STAMP, {}))
            )
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    if len({(result.scenario, result.seed) for result in found.results}) < len(found.results):
        raise InputError(f"{path}: lists a scenario twice with the same seed.")
    return found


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
    if path.exists() and _read_json(path).get("format") != BASELINE_FORMAT:
        raise InputError(f"{path}: is not a baseline, so it is not replaced. Choose another path.")


def write_baseline(path: Path, found: ResultSet) -> None:
    """One line a result, so that an update reads well in a pull request."""
    head = found.model_dump_json(exclude={"results"}).removesuffix("}")
    lines = ",\n".join(result.model_dump_json(exclude_defaults=True) for result in found.results)
    write_text(path, f'{head},"results":[\n{lines}\n]}}\n')


class _Stamp(BaseModel):
    """What we add to `results.json`. Official files have none of it."""

    metric: str = METRIC
    metric_version: str = METRIC_VERSION
    planner: str = ""
    planner_hash: str = ""
    repeatable: bool | None = None
    fingerprints: dict[str, str] = {}
    definitions: dict[str, str] = {}


def _read_json(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_RESULTS_BYTES:
        raise InputError(f"{path}: a result file may hold {MAX_RESULTS_BYTES >> 20} MB.")
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}.") from None
    return document if isinstance(document, dict) else {}


def _from_records(records: list[RouteRecord], stamp: _Stamp) -> ResultSet:
    results = []
    for record in records:
        repetition = record.route_id.rpartition("_rep")[2]
        seed = int(repetition) if repetition.isdecimal() else 0
        course = (record.scores.score_composed, record.meta.duration_game, record.infractions)
        results.append(
            Result(
                scenario=record.route,
                seed=seed if record.seed is None else record.seed,
                score=record.scores.score_composed,
                causes=causes_of(record),
                problem=problem_of(record),
                hazard_missed=record.hazard is not None and not record.hazard.fired,
                fingerprint=stamp.fingerprints.get(record.route_id) or _digest(course),
                definition=stamp.definitions.get(record.route, ""),
            )
        )
    return ResultSet(
        simulator=records[0].simulator,
        results=tuple(results),
        metric=route_metric(stamp.metric, stamp.metric_version),
        planner=stamp.planner,
        planner_hash=stamp.planner_hash,
        repeatable=stamp.repeatable,
    )


def _from_scores(path: Path) -> ResultSet:
    from ipad_eval.open_loop.table import SCORE, read_scores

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
