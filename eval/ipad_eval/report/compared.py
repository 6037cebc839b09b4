"""The page of `ipad compare`, for any two sets of results."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ipad_eval.report.content import Link, Report, Row, score_decimals, share
from ipad_eval.report.judged import bare_row, with_verdicts
from ipad_eval.report.page import REPORT, is_our_page, write_report
from ipad_eval.report.scene_changes import change_tables
from ipad_eval.results.baselines import Key
from ipad_eval.results.comparison import Comparison, Pair
from ipad_eval.runner.outputs import refuse_same
from ipad_eval.runner.store import MANIFEST, Run
from ipad_sim.core.errors import InputError


class _Stored(NamedTuple):
    """A row of a run's own report, and its plain cause and any scenario type."""

    row: str
    cause: str
    scenario_type: str | None = None


def check_page(path: Path, inputs: list[Path]) -> None:
    """Refuse to replace anything but an earlier page of `ipad compare`."""
    refuse_same(path, inputs)
    if (path.resolve().parent / MANIFEST).is_file() and path.resolve().name.lower() == REPORT:
        raise InputError(f"{path}: is that run's own report. Name another file.")
    if path.exists() and not (path.is_file() and is_our_page(path)):
        raise InputError(f"{path}: is not a page of ours, and would be replaced. Name another.")


def write_comparison(
    comparison: Comparison,
    title: str,
    path: Path,
    *,
    baseline: Path,
    candidate: Path,
    by: tuple[str, ...] = (),
) -> None:
    """Where a side is a run's folder, each row links to its pictures or replay there."""
    results, path = comparison.candidate, path.resolve()
    decimals, passed = score_decimals(results.full_score), _passed(comparison)
    report = Report(
        title=title,
        metric=results.metric.partition(" (")[0].partition("-")[0] if results.scenes else "Score",
        full_score=results.full_score,
        totals={results.label: f"{comparison.totals['score'].candidate.mean:.{decimals}f}"}
        | passed,
        facts={"Candidate": results.planner or "a result file"},
        rows=(),
        tables=change_tables(comparison, by)[len(change_tables(comparison)) :],
    )
    if results.scenes:
        from ipad_eval.report.terms import SCENE_METRICS, scene_synonyms

        glossary = {name: text for name, text in SCENE_METRICS.items() if name == report.metric}
        report = replace(
            report, glossary=glossary, synonyms=scene_synonyms(results.scenes.sub_scores)
        )
    sides = {"candidate": candidate, "baseline": baseline}
    stored = {side: _stored_rows(folder) for side, folder in sides.items()}
    pages = {
        side: os.path.relpath(folder.resolve() / REPORT, path.parent)
        for side, folder in sides.items()
        if (folder / REPORT).is_file()
    }
    rows = {pair.after.key: _row(pair, stored, pages) for pair in comparison.pairs}
    write_report(with_verdicts(report, comparison, rows), path.parent, path.name)


def _passed(comparison: Comparison) -> dict[str, str]:
    pairs = comparison.pairs
    paired = [pair for pair in pairs if pair.before]
    return {
        "Passed": share(sum(not pair.unmet_after for pair in pairs), len(pairs)),
        "Passed in the baseline": share(sum(not p.unmet_before for p in paired), len(paired)),
    }


def _row(pair: Pair, stored: dict[str, dict[Key, _Stored]], pages: dict[str, str]) -> Row:
    row, key = bare_row(pair), pair.after.key
    own = stored["candidate"].get(key)
    return replace(
        row,
        summary=own.cause if own and own.cause else row.summary,
        values={"Scenario": own.scenario_type} if own and own.scenario_type else {},
        tags=[f"{aspect}: {label}" for aspect, label in pair.after.labels.items()],
        links=[
            Link(page, stored[side][key].row, f"See it in the {side}'s report")
            for side, page in pages.items()
            if key in stored[side]
        ],
    )


def _stored_rows(folder: Path) -> dict[Key, _Stored]:
    """Empty unless it is a run's folder."""
    if not (folder / MANIFEST).is_file():
        return {}
    run = Run.read(folder)
    if run.kind == "score":
        from ipad_eval.results import scene_causes
        from ipad_eval.results.scores import Results

        scenes = Results.of(run).scenes
        return {
            (each.token, 0): _Stored(each.token, scene_causes.plain_cause(each)) for each in scenes
        }
    from ipad_eval.results import drive_causes
    from ipad_eval.results.drives import drives_of

    trials = run.details["trials"]
    return {
        (trials[item.id]["route"], trials[item.id]["seed"]): _Stored(
            item.id, drive_causes.plain_cause(drive), drive.scenario_type
        )
        for item, drive in zip(run.records(), drives_of(run), strict=True)
    }
