"""Results as flat dicts of plain values, with the same keys in every row of a run.

An item without a valid result has None for every figure. Files count it as 0, as the official
tools do, and in a table that would read as bad driving.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from ipad_eval.report.comparisons import explain_pair
from ipad_eval.report.content import Row, score_decimals
from ipad_eval.report.terminal import cause_of
from ipad_eval.results.comparison import Comparison, JudgedScenario, Pair, mean_score
from ipad_sim.episode.records import DriveResult

if TYPE_CHECKING:
    from ipad_eval.results.scenes import SceneResult
    from ipad_eval.results.scores import Results

Plain = str | int | float | bool | None
PlainRow = dict[str, Plain]
Totals = dict[str, float | None]


def drive_rows(shown: Sequence[Row], drives: Sequence[DriveResult]) -> list[PlainRow]:
    measures = dict.fromkeys(name for drive in drives for name in drive.measures.values)
    rows = []
    for row, drive in zip(shown, drives, strict=True):
        figures = {
            "completion": drive.scores.score_route,
            "penalty": drive.scores.score_penalty,
            "duration_s": drive.measures.duration_s,
        }
        own: PlainRow = {
            **_outcome(row, drive.problem),
            "scenario_type": drive.scenario_type,
            "town": drive.town,
            "route": drive.route,
            "seed": drive.seed,
            "simulator": drive.simulator,
            "hazard_missed": drive.hazard_missed and not drive.problem,
            **_figures(figures, valid=not drive.problem),
        }
        measured = {_column(name, own): drive.measures.values.get(name) for name in measures}
        rows.append(own | _figures(measured, valid=not drive.problem))
    return rows


def drive_totals(drives: Sequence[DriveResult]) -> Totals:
    totals = {
        "score": fmean(drive.scores.score_composed for drive in drives),
        "pass_rate": fmean(drive.success for drive in drives),
        "completion": fmean(drive.scores.score_route for drive in drives),
    }
    return _figures(totals, valid=not any(drive.problem for drive in drives))


def scene_rows(shown: Sequence[Row], results: "Results") -> list[PlainRow]:
    rows = []
    has_proposals = any(scene.proposals for scene in results.scenes)
    for row, scene in zip(shown, results.scenes, strict=True):
        figures = {name: scene.sub_scores.get(name) for name in results.rules.sub_scores}
        if has_proposals:
            figures["best_proposal"] = scene.proposals.best_score if scene.proposals else None
        stage: PlainRow = {}
        if results.totals is not None:
            stage = {"stage": scene.stage}
            figures |= {"weight": scene.weight, "combined": scene.combined}
        valued = _figures(figures, valid=scene.valid)
        rows.append({**_outcome(row, scene.problem), **_situation(scene), **stage, **valued})
    return rows


def scene_totals(results: "Results") -> Totals:
    means = results.table.means()
    totals = {"score": means["score"], "pass_rate": fmean(s.passed for s in results.scenes)}
    return _figures(totals | means, valid=not results.failed)


def comparison_rows(comparison: Comparison) -> list[PlainRow]:
    decimals = score_decimals(comparison.candidate.full_score)
    return [
        _compared(scenario, pair, decimals)
        for scenario in comparison.scenarios
        for pair in scenario.pairs
    ]


def _compared(scenario: JudgedScenario, pair: Pair, decimals: int) -> PlainRow:
    problem = pair.after.any_problem
    after = None if problem else mean_score(pair.after)
    before = mean_score(pair.before) if pair.before else None
    is_notable = not problem and bool(pair.shifts or pair.unmet_after)
    return {
        "id": scenario.name,
        "seed": pair.after.seed,
        "score": after,
        "baseline": before,
        "difference": None if after is None or before is None else after - before,
        "verdict": pair.verdict.value,
        "passed": not (problem or pair.unmet_after),
        "tries": len(pair.after.samples),
        "cause": explain_pair(pair, decimals) if is_notable else "",
        "objection": scenario.objection,
        "problem": problem,
    }


def _outcome(row: Row, problem: str) -> PlainRow:
    valid = row.score is not None
    return {
        "id": row.id,
        "score": None if row.score is None else float(row.score),
        "passed": row.success,
        "outcome": row.outcome,
        "cause": cause_of(row) if valid and not row.success else "",
        "faults": ", ".join(dict.fromkeys(each.cause for each in row.incidents if valid)),
        "problem": "" if valid else problem,
    }


def _situation(scene: "SceneResult") -> PlainRow:
    return {
        "log": scene.log or None,
        "city": scene.city or None,
        "command": None if scene.command is None else scene.command.name.lower(),
        "speed_mps": scene.speed_mps,
    }


def _figures(values: Mapping[str, float | None], *, valid: bool) -> Totals:
    return {
        name: float(value) if valid and value is not None and not math.isnan(value) else None
        for name, value in values.items()
    }


def _column(measure: str, taken: PlainRow) -> str:
    """A plugin may have named its measure like one of our columns."""
    name = measure.replace(" ", "_")
    return f"measured_{name}" if name in taken else name
