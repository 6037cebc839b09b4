"""A closed-loop run as a report."""

from pathlib import Path
from statistics import fmean

from ipad_eval.report.content import Incident, Medium, Report, Row, share
from ipad_eval.report.replays import replay_of
from ipad_eval.results.abilities import FiledDrive, ability_counts
from ipad_eval.results.bench2drive import METRIC_VERSION
from ipad_eval.results.drive_causes import mishaps, plain_cause
from ipad_eval.results.drives import drives_of
from ipad_eval.results.stock_evaluator import is_always_skipped, skipped_notice
from ipad_eval.runner.store import Record, Run
from ipad_sim.episode.measures import BUNDLED
from ipad_sim.episode.records import CARLA, EMBEDDED, SIMULATORS, DriveResult, Event

_LEGEND = (
    "The chosen plan is cyan. Proposals, if any, run from purple (lowest score) to yellow. The "
    "agent that the planner expects to hit is outlined in red, and the near miss in orange."
)
_TERMS = {
    "Driving score": "The percentage of the route completed, times a penalty for each infraction",
    "Success": "The whole route was driven, without an infraction",
    "ego": "The car that the planner drives",
}
_EMBEDDED_TERM = {"embedded": "ipad-drive's own simulator. Its scores are not CARLA scores"}


def describe(run: Run) -> Report:
    """Totals are over every route that was asked for."""
    items = list(run.records())
    records = drives_of(run)
    rows = [_row(run, item, record) for item, record in zip(items, records, strict=True)]
    simulator = records[0].simulator
    where = "CARLA" if simulator == CARLA else simulator
    invalid = sum(row.score is None for row in rows)
    successes = sum(record.success for record in records)  # As the official tools count them.
    completion = fmean(record.scores.score_route for record in records)
    totals = {
        f"Driving score ({where})": f"{fmean(r.scores.score_composed for r in records):.2f}",
        "Success": share(successes, len(rows)),
        "Route completion": f"{completion:.1f}% (mean of {len(rows):,})",
    }
    notices = [text for record in records for text in record.notices]
    if invalid:
        totals["Without a valid result"] = share(invalid, len(rows))
        notices.append(
            f"Incomplete: {invalid} of {len(rows)} have no valid result, and stay in the totals."
        )
    missed = [
        item.id for item, r in zip(items, records, strict=True) if r.success and r.hazard_missed
    ]
    if missed:
        notices.append(f"These passed without their hazard ever firing: {', '.join(missed)}.")
    if skipped := [r.route for r in records if r.valid and is_always_skipped(r, r.scenario_type)]:
        notices.append(skipped_notice(dict.fromkeys(skipped)))
    if odd := list(dict.fromkeys(text for record in records for text in record.warnings)):
        more = f" The routes' rows hold {len(odd) - 1} more such warnings." if odd[1:] else ""
        notices.append(odd[0] + more)
    facts = {
        "Simulator": SIMULATORS[simulator],
        "Planner hash": run.planner_hash[:12],
        "Seed": ", ".join(map(str, run.identity["seed"])),
        "Rules": f"Bench2Drive {METRIC_VERSION}",
        "ipad-drive": run.identity["version of ipad-drive"],
    }
    if given := next((record.given for record in records if record.given), ()):
        facts["Planner was given"] = ", ".join(given)
    blank = " with blank cameras" if run.identity["--blank-cameras"] else ""
    return Report(
        title=f"{run.details['planner']}{blank} on {run.details['title']} ({where})",
        metric="Driving score",
        full_score=100.0,
        totals=totals,
        facts=facts,
        rows=rows,
        abilities=_abilities(records),
        notices=list(dict.fromkeys(notices)),
        glossary=_TERMS | (_EMBEDDED_TERM if simulator == EMBEDDED else {}),
    )


def _abilities(records: list[DriveResult]) -> dict[str, tuple[int, int]]:
    filed = [FiledDrive(r, r.scenario_type, r.measures.junction_share) for r in records]
    counts = ability_counts(filed).items()
    return {name.replace("_", " ").capitalize(): count for name, count in counts}


def _row(run: Run, item: Record, record: DriveResult) -> Row:
    trial, problem = run.details["trials"][item.id], record.problem
    own_file = run.details["own_files"].get(trial["source"])  # The folder may have moved.
    source = str(run.folder / own_file) if own_file else trial["source"]
    source = source.removeprefix(f"{Path.cwd()}/") if own_file else source
    source = f"./{source}" if source.startswith("-") else source  # It is no option.
    command = ["ipad", "drive", source, "--routes-subset", trial["route"]]
    command += ["--seed", str(trial["seed"]), *run.details["options"]]
    command += ["--video"] if record.simulator == EMBEDDED else []
    notes, replay = list(record.warnings), replay_of(item, record)
    if record.simulator != EMBEDDED:  # Only these say where it happened.
        notes += [f"In the evaluator's words: {event.message}" for event in record.events]
    if values := record.measures.values.items():
        notes.append(f"Measured: {', '.join(_measured(*each) for each in values)}.")
    if record.hazard_missed and not problem:
        idle = (each.name or each.type for each in record.scenarios if each.fired is False)
        notes += [f"The hazard of scenario {name} never fired." for name in idle]
    return Row(
        id=item.id,
        score=None if problem else record.scores.score_composed,
        success=record.success and not problem,
        values={
            "Scenario": ", ".join(dict.fromkeys(each.type or "" for each in record.scenarios)),
            "Town": trial["town"],
            "Completed, %": record.scores.score_route,
        },
        incidents=[Incident(_blame(item), problem)] if problem else _incidents(record),
        media=[Medium(record.video, _LEGEND)] if record.video and not replay else (),
        command=command,
        attempts=item.failures,
        notes=notes,
        replay=replay,
        summary=plain_cause(record),
    )


def _measured(name: str, value: float) -> str:
    return f"{name} {value:.2f} {BUNDLED[name].unit}" if name in BUNDLED else f"{name} {value:g}"


def _blame(item: Record) -> str:
    if item.result is not None:
        return "invalid route"
    return f"{item.failures[-1].fault.value} fault" if item.failures else "not run"


def _incidents(record: DriveResult) -> list[Incident]:
    return [
        Incident(each.cause.value, f"{each.words}.", each.time_s, _actor(each.event))
        for each in mishaps(record)
    ]


def _actor(event: Event | None) -> str | None:
    if event is None or event.actor_kind is None:
        return None
    return f"{event.actor_kind.replace('_', ' ')} {event.actor_id}"
