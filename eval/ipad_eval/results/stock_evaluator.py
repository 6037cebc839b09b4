"""What Bench2Drive's stock evaluator does that a reader of its records must allow for."""

import math
from collections.abc import Iterable
from dataclasses import replace

from ipad_eval.results.official_records import record_id
from ipad_sim.core.errors import InputError
from ipad_sim.episode.records import EMBEDDED, PENALTIES, DriveResult, Infraction, ScenarioResult

ALWAYS_SKIPPED = {
    **dict.fromkeys(["23901", "23910", "23918", "23930", "24098"], "InterurbanActorFlow"),
    **dict.fromkeys(["23700", "24078"], "InterurbanAdvancedActorFlow"),
}
"""The routes of bench2drive220.xml whose scenario looks for a lane that is not there, by id."""

_SKIP_MESSAGES = {
    "InterurbanActorFlow": "Couldn't find an end position",
    "InterurbanAdvancedActorFlow": "'NoneType' object has no attribute 'road_id'",
}
_PENALTY_TOLERANCE = 1e-4
"""A message gives the share outside the lanes to a hundredth of a percent."""


def is_always_skipped(record: DriveResult, scenario_type: str | None) -> bool:
    """Whether the stock evaluator drives this record's route without its scenario."""
    return record.simulator != EMBEDDED and ALWAYS_SKIPPED.get(record.route, "") == scenario_type


def excuse_known_skip(record: DriveResult) -> DriveResult:
    """Make valid a record that is invalid only for a skip that every published run has too."""
    kind, failures = record.scenario_type, [each.failure for each in record.scenarios]
    if not is_always_skipped(record, kind) or any(failures[1:]):
        return record
    if _SKIP_MESSAGES[kind or ""] not in (failures[0] or ""):
        return record
    scenarios = tuple(ScenarioResult(each.name, each.type) for each in record.scenarios)
    return replace(record, invalid_reason=None, scenarios=scenarios)


def skipped_notice(names: Iterable[str]) -> str:
    """Names the routes for which `is_always_skipped` holds."""
    return (
        "The stock evaluator drives these without their scenario on any server, and they count "
        f"as in published results: {', '.join(names)}."
    )


def check_penalty(record: DriveResult, source: object) -> None:
    """Refuse a record whose penalty is not what Bench2Drive's rules make of its infractions."""
    if not record.scores.score_route:  # Zero by any rule. PDM-Lite's run has one zeroed throughout.
        return
    name = record_id(record)
    penalty = math.prod(PENALTIES.get(event.kind, 1.0) for event in record.events)
    for event in record.events:
        if event.kind is Infraction.OUTSIDE_LANES:
            if event.percent is None:
                raise InputError(f"{source}: {name}: no percentage in {event.message[:100]!r}.")
            penalty *= max(1 - event.percent / 100, 0.0)
    if abs(record.scores.score_penalty - penalty) > _PENALTY_TOLERANCE:
        raise InputError(
            f"{source}: {name} was not scored by Bench2Drive's rules: its penalty is "
            f"{record.scores.score_penalty:g}, and they give {penalty:.6g} for its infractions. "
            "It may come from another evaluator, such as Leaderboard 2.0's, which penalises "
            "slowness. Drive the routes with Bench2Drive's."
        )
