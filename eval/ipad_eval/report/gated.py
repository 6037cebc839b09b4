"""A run's report, set beside its baseline."""

from dataclasses import replace

from ipad_eval.report import comparisons as summaries
from ipad_eval.report.content import Report, Row
from ipad_eval.report.margins import margin_tables
from ipad_eval.report.replays import baseline_replay
from ipad_eval.report.scene_changes import change_tables
from ipad_eval.results.comparison import Comparison, JudgedScenario, Pair
from ipad_eval.results.verdicts import Verdict
from ipad_eval.runner.store import Run


def with_comparison(report: Report, comparison: Comparison, run: Run) -> Report:
    """A run's report, judged by the suite's expectations and set beside the baseline."""
    trials = run.details.get("trials", {})
    pairs = {
        (scenario.name, pair.after.seed): (scenario, pair)
        for scenario in comparison.scenarios
        for pair in scenario.pairs
    }
    rows = []
    for row in report.rows:
        key = (trials[row.id]["route"], trials[row.id]["seed"]) if trials else (row.id, 0)
        scenario, pair = pairs[key]
        compared = _compared_row(row, scenario, pair, has_baseline=comparison.baseline is not None)
        rows.append(_with_baseline_drive(compared, pair, comparison, run))
    totals = {"Gate": comparison.status.value, **report.totals}
    facts = dict(report.facts)
    notices = [summaries.tally(comparison), *summaries.findings(comparison).values()]
    if any(pair.after.repeats and pair.shifts for pair in comparison.pairs):
        notices.append("Scores are of each first try. Open a row to see what its repeats showed.")
    notices += dict.fromkeys([*summaries.cautions(comparison), *report.notices])
    score = comparison.totals["score"]
    if comparison.baseline is not None and score.baseline and score.difference:
        totals["Baseline"] = f"{score.baseline.mean:.{report.decimals}f}"
        difference = summaries.format_estimate(score.difference, report.decimals, sign="+")
        totals["Difference" if comparison.stages else "Difference [95% interval]"] = difference
        facts["Baseline"] = comparison.baseline.planner or "a result file"
        notices[0] += f" {summaries.method(comparison)}"
    tables = [*change_tables(comparison), *margin_tables(comparison), *report.tables]
    return replace(report, totals=totals, facts=facts, notices=notices, rows=rows, tables=tables)


def _with_baseline_drive(row: Row, pair: Pair, comparison: Comparison, run: Run) -> Row:
    if row.replay is None or pair.before is None or comparison.baseline is None:
        return row
    if pair.before.fingerprint == pair.after.fingerprint:
        note = "It drove exactly as in the baseline."
    elif outline := comparison.baseline.outlines.get(pair.before.fingerprint):
        return replace(
            row, replay={**row.replay, "baseline": baseline_replay(run, row.id, outline)}
        )
    else:
        note = "The baseline holds no drive to draw beside this one. --update-baseline stores it."
    return replace(row, notes=[*row.notes, note])


def _compared_row(row: Row, scenario: JudgedScenario, pair: Pair, *, has_baseline: bool) -> Row:
    notes = [f"The scenario fails the gate. {scenario.objection}"] if scenario.objection else []
    if pair.verdict is Verdict.UNDECIDED:
        notes.append(f"It is undecided. {summaries.what_would_decide(pair)}")
    if pair.unmet_after and not pair.after.problem:
        notes.append(f"Expected, and not met: {', '.join(pair.unmet_after)}.")
    if pair.before is not None and pair.unmet_before:
        causes = summaries.listed(pair.before.causes) or "low score"
        notes.append(f"It already failed in the baseline: {causes}.")
    notes += [f"{summaries.over_repeats(pair)}."] if summaries.over_repeats(pair) else []
    notes += [f"{text}." for text in summaries.measures_at_fault(pair)]
    notes += [pair.divergence] if pair.divergence else []
    row = replace(row, success=not pair.unmet_after, notes=[*notes, *row.notes])
    if not has_baseline:
        return row
    before = pair.before.score if pair.before else None
    difference = None if before is None or row.score is None else row.score - before
    values = {"Baseline": before, "Difference": difference, **row.values}
    return replace(row, change=scenario.verdict.value, values=values)
