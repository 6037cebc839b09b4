"""A run's report, set beside its baseline."""

from dataclasses import replace

from ipad_eval.report.content import Report, Row
from ipad_eval.report.judged import with_verdicts
from ipad_eval.report.replays import baseline_replay
from ipad_eval.results.comparison import Comparison, Pair
from ipad_eval.runner.store import Run


def with_comparison(report: Report, comparison: Comparison, run: Run) -> Report:
    """A run's report, judged by the suite's expectations and set beside the baseline."""
    trials = run.details.get("trials", {})
    pairs = {pair.after.key: pair for pair in comparison.pairs}
    rows = {}
    for row in report.rows:
        key = (trials[row.id]["route"], trials[row.id]["seed"]) if trials else (row.id, 0)
        rows[key] = _with_baseline_drive(row, pairs[key], comparison, run)
    return with_verdicts(report, comparison, rows)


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
