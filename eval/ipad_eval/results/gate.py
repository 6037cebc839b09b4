"""What a run was judged against, stored with it so that its summaries can be rebuilt."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from ipad_eval.report import comparisons as summaries
from ipad_eval.report.content import Report, Row
from ipad_eval.results.baselines import ResultSet, read_results, validated
from ipad_eval.results.comparison import Comparison, Pair, Scenario, compare
from ipad_eval.results.expectations import Expectation
from ipad_eval.runner.store import Run
from ipad_sim.io.files import write_text
from ipad_sim.io.json_files import read_json

JUNIT = "junit.xml"
SUMMARY = "summary.md"

_GATE = "run/gate.json"


class Gate(BaseModel):
    """A suite's demands and its baseline.

    Attributes:
        expectations: In words, by scenario.
        repeatable: What running some items again showed about the candidate, if that was done.
        divergences: By scenario and seed, where the drive parts from the baseline's.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    title: str
    expectations: dict[str, tuple[str, ...]]
    tolerance: float | None
    baseline: ResultSet | None
    repeatable: bool | None = None
    divergences: dict[str, dict[int, str]] = {}

    @classmethod
    def stored_in(cls, folder: Path) -> "Gate | None":
        path = folder / _GATE
        return validated(cls, read_json(path), path) if path.is_file() else None

    def store_in(self, folder: Path) -> None:
        write_text(folder / _GATE, self.model_dump_json())

    def judge(self, folder: Path) -> Comparison:
        """Compare the finished run in a folder with the baseline."""
        candidate = read_results(folder)
        if self.repeatable is not None:
            candidate = candidate.model_copy(update={"repeatable": self.repeatable})
        expectations = {
            name: [Expectation.parse(text) for text in texts]
            for name, texts in self.expectations.items()
        }
        return compare(
            self.baseline,
            candidate,
            expectations=expectations,
            tolerance=self.tolerance,
            divergences=self.divergences,
        )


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
        rows.append(_compared_row(row, *pairs[key], has_baseline=comparison.baseline is not None))
    totals = {"Gate": summaries.status(comparison), **report.totals}
    facts, notices = (
        dict(report.facts),
        [summaries.tally(comparison), *summaries.cautions(comparison), *report.notices],
    )
    score = comparison.totals["score"]
    if comparison.baseline is not None and score.baseline and score.difference:
        totals["Baseline"] = f"{score.baseline.mean:.{report.decimals}f}"
        difference = summaries.format_estimate(score.difference, report.decimals, sign="+")
        totals["Difference [95% interval]"] = difference
        facts["Baseline"] = comparison.baseline.planner or "a result file"
        notices[0] += f" {summaries.method(comparison)}"
    return replace(report, totals=totals, facts=facts, notices=notices, rows=rows)


def _compared_row(row: Row, scenario: Scenario, pair: Pair, *, has_baseline: bool) -> Row:
    notes = [f"The scenario fails the gate. {scenario.objection}"] if scenario.objection else []
    if pair.unmet_after and not pair.after.problem:
        notes.append(f"Expected, and not met: {', '.join(pair.unmet_after)}.")
    if pair.before is not None and pair.unmet_before:
        causes = ", ".join(pair.before.causes) or "low score"
        notes.append(f"It already failed in the baseline: {causes}.")
    notes += [pair.divergence] if pair.divergence else []
    row = replace(row, success=not pair.unmet_after, notes=[*notes, *row.notes])
    if not has_baseline:
        return row
    before = pair.before.score if pair.before else None
    difference = None if before is None or row.score is None else row.score - before
    values = {"Baseline": before, "Difference": difference, **row.values}
    return replace(row, change=scenario.verdict.value, values=values)
