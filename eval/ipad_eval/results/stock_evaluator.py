"""What Bench2Drive's stock evaluator does that a reader of its records must allow for."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace

from ipad_sim.core.errors import InputError
from ipad_sim.episode.records import EMBEDDED, PENALTIES, Infraction, RouteRecord

ALWAYS_SKIPPED = {
    **dict.fromkeys(["23901", "23910", "23918", "23930", "24098"], "InterurbanActorFlow"),
    **dict.fromkeys(["23700", "24078"], "InterurbanAdvancedActorFlow"),
}
"""The routes of bench2drive220.xml whose scenario looks for a lane that the map lacks, by id."""

_SKIP_MESSAGES = {
    "InterurbanActorFlow": "Couldn't find an end position",
    "InterurbanAdvancedActorFlow": "Couldn't find a position for the actor flow",
}
_OUTSIDE_PERCENT = re.compile(r"\((\d{1,30}(?:\.\d{1,30})?)% of")
_PENALTY_TOLERANCE = 1e-4
"""A message gives the share outside the lanes to a hundredth of a percent."""


def is_always_skipped(record: RouteRecord, scenario_type: str | None) -> bool:
    """Whether the stock evaluator drives this record's route without its scenario."""
    return record.simulator != EMBEDDED and ALWAYS_SKIPPED.get(record.route, "") == scenario_type


def excuse_known_skip(record: RouteRecord) -> RouteRecord:
    """Make valid a record that is invalid only for a skip that every published run has too."""
    kind = record.scenario_type
    if is_always_skipped(record, kind) and _SKIP_MESSAGES[kind or ""] in (
        record.invalid_reason or ""
    ):
        return replace(record, invalid_reason=None, hazard=None)
    return record


def skipped_notice(names: Iterable[str]) -> str:
    """Names the routes for which `is_always_skipped` holds."""
    return (
        "The stock evaluator drives these without their scenario on any server, and they count "
        f"as in published results: {', '.join(names)}."
    )


def check_penalty(record: RouteRecord, source: object) -> None:
    """Refuse a record whose penalty is not what Bench2Drive's rules make of its infractions."""
    if not record.scores.score_route:  # Zero by any rule. PDM-Lite's run has one zeroed throughout.
        return
    penalty = math.prod(
        factor ** len(record.infractions.get(kind.value, ())) for kind, factor in PENALTIES.items()
    )
    for message in record.infractions.get(Infraction.OUTSIDE_LANES.value, ()):
        if not (share := _OUTSIDE_PERCENT.search(message)):
            raise InputError(f"{source}: {record.route_id}: no percentage in {message[:100]!r}.")
        penalty *= max(1 - float(share[1]) / 100, 0.0)
    if abs(record.scores.score_penalty - penalty) > _PENALTY_TOLERANCE:
        raise InputError(
            f"{source}: {record.route_id} was not scored by Bench2Drive's rules: its penalty is "
            f"{record.scores.score_penalty:g}, and they give {penalty:.6g} for its infractions. "
            "It may come from another evaluator, such as Leaderboard 2.0's, which penalises "
            "slowness. Drive the routes with Bench2Drive's."
        )
