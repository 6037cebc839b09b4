"""Bench2Drive's official figures, for our results and anyone's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from ipad_agent.bridge.ipad_client import METRIC_FILE
from ipad_eval.results import abilities
from ipad_eval.results.bench2drive import METRIC_VERSION, Found, read_all_records, stamp_in
from ipad_eval.results.official_records import official_route_id, record_id
from ipad_eval.results.smoothness import (
    METRICS_FOLDER,
    Motion,
    read_motion,
    saved_folder,
    smoothness,
)
from ipad_eval.results.stock_evaluator import is_always_skipped, skipped_notice
from ipad_sim.core.errors import InputError
from ipad_sim.episode.records import CARLA, DriveResult
from ipad_sim.io.json_files import read_json
from ipad_sim.maps import Route, find_town, load_town, plan_route, read_routes

DuplicateRule = Literal["first", "last", "best", "worst"]

MAX_EFFICIENCY_PERCENT = 1000.0
"""The official tool discards checkpoints above this."""
MAX_REPETITIONS = 100

_MAX_NAMES_SHOWN = 5
_LABELS = {abilities.TRAFFIC_SIGNS: "Traffic_Signs, 0.0.4 rule", "mean": "Mean of the five"}


@dataclass(frozen=True)
class Summary:
    """Rates and smoothness are fractions; the driving score and efficiency are percentages.

    Attributes:
        routes: The denominator: the route file's routes, times the repetitions.
        abilities: Under the official tool's keys, with their `mean`.
        ability_counts: The successes and the routes behind each known ability.
        missing: The routes without a record. They count as zero in score and success.
        invalid: By route, why its record says nothing of driving. It counts as recorded.
        without_scenario: The routes whose scenario the stock evaluator skips on any server.
        smoothness_routes: How many records the two smoothness figures are over.
    """

    simulator: str
    routes: int
    recorded: int
    driving_score: float
    success_rate: float
    abilities: dict[str, float | None]
    ability_counts: dict[str, tuple[int, int]]
    traffic_signs_by_0_0_3: float | None
    efficiency: float | None
    smoothness: float | None
    smoothness_corrected: float | None
    smoothness_routes: int
    missing: list[str]
    invalid: dict[str, str]
    without_scenario: list[str]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        renamed = {"traffic_signs_by_0_0_3": "traffic_signs_0.0.3_rule"}
        figures = {renamed.get(name, name): value for name, value in vars(self).items()}
        del figures["ability_counts"]
        return {"metric_version": METRIC_VERSION, **figures}

    def lines(self) -> Iterator[str]:
        """For a terminal."""
        where = "CARLA" if self.simulator == CARLA else f"{self.simulator}; not a CARLA score"
        yield f"Driving score ({where}): {self.driving_score:.2f}"
        yield f"Routes: {self.recorded} recorded of {self.routes}"
        successes = round(self.success_rate * self.routes)
        yield f"Success rate: {self.success_rate:.2%} ({successes} of {self.routes})"
        counts = {name: f" ({n} of {total})" for name, (n, total) in self.ability_counts.items()}
        for name, rate in self.abilities.items():
            yield f"{_LABELS.get(name, name)}: {_shown(rate, '.2%')}{counts.get(name, '')}"
        yield f"Traffic_Signs, 0.0.3 rule: {_shown(self.traffic_signs_by_0_0_3, '.2%')}"
        yield f"Efficiency: {_shown(self.efficiency, '.2f')}"
        partial = 0 < self.smoothness_routes < self.routes
        over = f" (over {self.smoothness_routes} of {self.routes} routes)" if partial else ""
        yield f"Smoothness, official: {_shown(self.smoothness, '.2%')}{over}"
        yield f"Smoothness, units corrected: {_shown(self.smoothness_corrected, '.2%')}{over}"
        if self.without_scenario:
            yield skipped_notice(self.without_scenario)
        if self.missing:
            yield f"Missing, and counted as zero ({len(self.missing)}): {_some(self.missing)}"
        shown = list(self.invalid.items())[:_MAX_NAMES_SHOWN]
        yield from (f"No valid result for {name}: {cause}" for name, cause in shown)
        if (more := len(self.invalid) - len(shown)) > 0:
            yield f"{more} more have no valid result. --json lists them all."


def summarize(
    paths: Sequence[Path],
    routes_file: str,
    *,
    subset: str | None = None,
    towns: Path | None = None,
    metric_dir: Path | None = None,
    duplicates: DuplicateRule | None = None,
) -> Summary:
    """Sum up result files and folders of them, over the routes of a file or a part of it."""
    for folder in (towns, metric_dir):
        if folder is not None and not folder.is_dir():
            raise InputError(f"{folder}: there is no such folder.")
    warnings: list[str] = []
    routes = {route.id: route for route in read_routes(routes_file)}
    everything = read_all_records(paths)
    _check_routes(everything, routes, routes_file)
    if len(drivers := _drivers(everything)) > 1:
        raise InputError(
            f"These results come from several planners: {_some(drivers)}. Sum up each by itself."
        )
    if subset:
        routes = {route.id: route for route in read_routes(routes_file, subset=subset)}
    wanted = [each for each in everything if each.record.route in routes]
    found = _one_each(wanted, duplicates, warnings)
    records = [each.record for each in found]

    repetitions = 1 + max(map(_repetition, wanted), default=0)
    names = {
        official_route_id(route, number): route if repetitions == 1 else f"{route} (rep{number})"
        for route in routes
        for number in range(repetitions)
    }
    recorded = {record_id(record) for record in records}
    filed = _filed_drives(records, routes, towns, warnings)
    rates = abilities.ability_rates(filed)
    known = [rate for rate in rates.values() if rate is not None]
    motions = _motions(found, metric_dir, warnings)
    return Summary(
        simulator=everything[0].record.simulator,
        routes=len(names),
        recorded=len(records),
        driving_score=sum(record.scores.score_composed for record in records) / len(names),
        success_rate=sum(record.success for record in records) / len(names),
        abilities={**rates, "mean": fmean(known) if len(known) == len(rates) else None},
        ability_counts=abilities.ability_counts(filed),
        traffic_signs_by_0_0_3=abilities.traffic_signs_by_0_0_3(filed),
        efficiency=_mean([_efficiency(each) for each in found]),
        smoothness=_mean([smoothness(motion) for motion in motions]),
        smoothness_corrected=_mean([smoothness(motion, corrected=True) for motion in motions]),
        smoothness_routes=len(motions),
        missing=[name for route_id, name in names.items() if route_id not in recorded],
        invalid={names[record_id(r)]: r.problem for r in records if r.problem},
        without_scenario=[
            names[record_id(r)]
            for r in records
            if is_always_skipped(r, _scenario_type(routes[r.route]))
        ],
        warnings=warnings,
    )


def _check_routes(everything: Sequence[Found], routes: dict[str, Route], source: str) -> None:
    for file, record in everything:
        route = routes.get(record.route)
        if (
            route is None
            or (record.town or route.town).casefold() != route.town.casefold()
            or record.scenario_type not in (None, _scenario_type(route))
        ):
            what = ", ".join(filter(None, [record_id(record), record.town, record.scenario_type]))
            raise InputError(
                f"{file}: {what} is not a route of {source}. Give the route file that was driven; "
                "--routes-subset picks a part of it."
            )


def _scenario_type(route: Route) -> str | None:
    return route.scenarios[0].type if route.scenarios else None


def _drivers(everything: Sequence[Found]) -> list[str]:
    """A file for each planner that these results are known to come from."""
    files = {}
    for file in dict.fromkeys(each.file for each in everything):
        if stamp := stamp_in(read_json(file), file):
            files[str([stamp.get("planner_hash"), stamp.get("blank_cameras")])] = str(file)
    return list(files.values())


def _repetition(found: Found) -> int:
    record = found.record
    if record.repetition is not None and record.repetition < MAX_REPETITIONS:
        return record.repetition
    raise InputError(
        f"{found.file}: the route_id {record_id(record)!r} must look like RouteScenario_ID_repN, "
        f"with N below {MAX_REPETITIONS}."
    )


def _one_each(found: list[Found], rule: DuplicateRule | None, warnings: list[str]) -> list[Found]:
    groups: dict[str, list[Found]] = {}
    for each in found:
        groups.setdefault(record_id(each.record), []).append(each)
    kept = []
    for route_id, group in groups.items():
        first = group[0]
        other = next((each for each in group if _outcome(each) != _outcome(first)), None)
        if other and rule is None:
            raise InputError(
                f"{route_id} has conflicting duplicates, in {first.file} and {other.file}. Keep "
                "one result for each route, or choose with --duplicates first, last, best or worst."
            )
        if rule in ("best", "worst"):
            group.sort(key=lambda each: (each.record.scores.score_composed, each.record.success))
        kept.append(group[-1 if rule in ("last", "best") else 0])
    if repeated := [group[0].record.route for group in groups.values() if group[1:]]:
        how = f"the {rule} of each counts" if rule else "they agree, and count once"
        warnings.append(f"Routes with duplicate records: {_some(repeated)}; {how}.")
    return kept


def _outcome(found: Found) -> tuple[object, ...]:
    record = found.record
    return (
        record.status_text,
        record.scores,
        record.events,
        record.measures.speed_percentages,
        record.valid,
    )


def _filed_drives(
    records: list[DriveResult], routes: dict[str, Route], towns: Path | None, warnings: list[str]
) -> list[abilities.FiledDrive]:
    filed, absent_towns = [], set()
    for record in sorted(records, key=lambda record: routes[record.route].town):
        route, share = routes[record.route], None
        scenario_type = _scenario_type(route)
        if scenario_type in abilities.ABILITIES[abilities.TRAFFIC_SIGNS]:
            try:
                find_town(route.town, towns)
            except InputError:
                absent_towns.add(route.town)
            else:
                town = load_town(route.town, towns)
                share = abilities.junction_share(town, plan_route(town, route))
        filed.append(abilities.FiledDrive(record, scenario_type, share))
    if absent_towns:
        warnings.append(
            f"Traffic_Signs needs the maps of {_some(sorted(absent_towns))}. Give their folder "
            "with --towns, set CARLA_ROOT, or run `ipad towns --install`."
        )
    return filed


def _efficiency(found: Found) -> float | None:
    """The ego's speed as a percentage of the traffic's, over a route's checkpoints."""
    percentages = found.record.measures.speed_percentages
    known = [value for value in percentages if value is not None]
    if len(known) < len(percentages):
        raise InputError(
            f"{found.file}: {record_id(found.record)}: no percentage in one of its "
            "min_speed_infractions."
        )
    return _mean([value for value in known if value <= MAX_EFFICIENCY_PERCENT])


def _motions(found: list[Found], metric_dir: Path | None, warnings: list[str]) -> list[Motion]:
    motions, lacking = [], []
    for file, record in found:
        folder = saved_folder(metric_dir or file.parent / METRICS_FOLDER, record.save_name)
        try:
            motion = read_motion(folder / METRIC_FILE) if folder else None
        except InputError as error:
            raise InputError(f"{error} Remove it to leave its route out of smoothness.") from None
        if motion:
            motions.append(motion)
        else:
            lacking.append(record.route)
    if lacking and (motions or metric_dir):
        warnings.append(f"Smoothness leaves out routes without a {METRIC_FILE}: {_some(lacking)}.")
    elif lacking:
        warnings.append("For smoothness, give --metric-dir: the evaluator's SAVE_PATH.")
    return motions


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMES_SHOWN
    return ", ".join(names[:_MAX_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _shown(value: float | None, form: str) -> str:
    return "unknown" if value is None else format(value, form)
