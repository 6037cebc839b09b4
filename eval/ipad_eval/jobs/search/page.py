"""A search in the terms of `report.html`: its picture, and a row for each case."""

from collections.abc import Sequence
from pathlib import Path

from ipad_eval.jobs.search.boundary import Case
from ipad_eval.jobs.search.findings import FOUND, PLOT, warnings_of
from ipad_eval.jobs.search.spaces import Space
from ipad_eval.report.content import Incident, Medium, Report, Row, share
from ipad_eval.runner.planners import PlannerSpec

_CAPTION = "Each mark is one drive. Where the picture is shaded, the nearest drive failed."
_MILDEST = "mildest failure"


def describe_search(
    spaces: Sequence[Space], planner: PlannerSpec, title: str, out: Path, seed: int
) -> Report:
    found = str(out / FOUND)
    command = ["ipad", "regress", f"./{found}" if found[0] == "-" else found, *planner.options]
    rows = [_row(space, case, command) for space in spaces for case in space.findings]
    mildest = [(space, each) for space in spaces for each in space.search.brackets]
    totals = {"Drives that failed": share(sum(row.outcome == "failed" for row in rows), len(rows))}
    if lost := sum(row.score is None for row in rows):
        totals["Without a valid result"] = share(lost, len(rows))
    lead = "No failure was found."
    if mildest:
        space, bracket = mildest[0]
        lead = f"{space.name} fails at {space.describe(bracket.failing)}"
        lead += f", and passes at {space.describe(bracket.passing)}." if bracket.passing else "."
        totals[f"Mildest failures, in {FOUND}"] = str(len(mildest))
    return Report(
        title=f"Where {planner.label} starts to fail on {title} (embedded)",
        metric="Driving score",
        full_score=100.0,
        totals=totals,
        facts={"Planner hash": planner.hash[:12], "Seed of the search": str(seed)},
        rows=rows,
        notices=list(warnings_of(spaces)),
        lead=lead,
        media=[Medium(PLOT, _CAPTION)],
        glossary={_MILDEST: "A failing case that is next to a passing one, or else scores best"},
    )


def _row(space: Space, case: Case, command: Sequence[str]) -> Row:
    finding = space.findings[case]
    name = f"{space.name}, {space.describe(case)}"
    values = {each.name: value for each, value in zip(space.search.ranges, case, strict=True)}
    if finding.result is None:
        incidents = [Incident("no result", finding.problem)]
        return Row(name, None, False, values, incidents, summary=finding.problem)
    unmet = [f"Expected, and not met: {', '.join(finding.unmet)}."] if finding.unmet else []
    incidents = [
        Incident(each.cause.value, f"{each.words}.", each.time_s) for each in finding.mishaps
    ]
    if unmet and not incidents:
        incidents = [Incident("expectation not met")]
    is_mildest = any(bracket.failing == case for bracket in space.search.brackets)
    return Row(
        id=name,
        score=finding.result.score,
        success=not finding.unmet,
        values=values,
        incidents=incidents,
        command=command if is_mildest else (),
        notes=unmet + ["Its hazard never fired."] * finding.result.hazard_missed,
        summary=finding.cause or "".join(unmet),
        objection=f"A {_MILDEST}. The command replays all of those in {FOUND}." * is_mildest,
    )
