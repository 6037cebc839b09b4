"""A report with the gate's verdicts: on the whole, and on each row."""

from collections.abc import Mapping
from dataclasses import replace

from ipad_eval.report import comparisons as summaries
from ipad_eval.report.content import Incident, Report, Row
from ipad_eval.report.margins import margin_tables
from ipad_eval.report.scene_changes import change_tables, stage_tables
from ipad_eval.results.baselines import Key
from ipad_eval.results.causes import Cause
from ipad_eval.results.comparison import Comparison, GateStatus, JudgedScenario, Pair
from ipad_eval.results.expectations import SUCCEEDS
from ipad_eval.results.verdicts import Verdict

_MEANINGS = {
    Verdict.REGRESSED: "Worse than in the baseline. It fails the gate",
    Verdict.INCOMPLETE: "It has no valid result, so the gate cannot pass",
    Verdict.UNDECIDED: "There are too few results to tell a regression from noise",
    Verdict.FLAKY: "Different from the baseline, but no more than noise explains",
    Verdict.NEW: "The baseline has no valid result for it",
    Verdict.IMPROVED: "Better than in the baseline",
    Verdict.UNCHANGED: "As in the baseline, within the tolerance. It may have failed there too",
}


def with_verdicts(report: Report, comparison: Comparison, rows: Mapping[Key, Row]) -> Report:
    """`rows` are the report's, by scenario and seed. Any other of the comparison's gets one."""
    judged = [
        _judged_row(rows.get(pair.after.key) or bare_row(pair), scenario, pair, comparison, report)
        for scenario in comparison.scenarios
        for pair in scenario.pairs
    ]
    notices = list(summaries.findings(comparison).values())
    if any(pair.after.repeats and pair.shifts for pair in comparison.pairs):
        notices.append("Scores are of each first try. Open a row to see what its repeats showed.")
    notices += dict.fromkeys([*summaries.cautions(comparison), *report.notices])
    totals, facts, glossary = dict(report.totals), dict(report.facts), dict(report.glossary)
    if comparison.baseline is not None:
        score, *rest = totals.items()
        totals = dict([score, *_against_the_baseline(comparison, report.decimals).items(), *rest])
        facts["Baseline"] = comparison.baseline.planner or "a result file"
        verdicts = {pair.verdict for pair in comparison.pairs}
        glossary |= {each.value: text for each, text in _MEANINGS.items() if each in verdicts}
        glossary["the gate's rule"] = summaries.method(comparison)
    changes = [*stage_tables(comparison), *change_tables(comparison)]
    return replace(
        report,
        gate=comparison.status.value,
        lead=_lead(comparison),
        totals=totals,
        facts=facts,
        notices=notices,
        rows=judged,
        tables=[*changes, *margin_tables(comparison), *report.tables],
        glossary=glossary,
    )


def bare_row(pair: Pair) -> Row:
    """From what any file of results tells."""
    result = pair.after
    name = f"{result.scenario}, seed {result.seed}" if result.seed else result.scenario
    causes = [cause for cause in result.causes if cause is not Cause.HIT_A_ROAD_USER]
    incidents = [Incident(cause.value) for cause in dict.fromkeys(causes)]
    words = summaries.listed(causes).replace(Cause.OFF_ROAD.value, "left the road")
    return Row(
        id=name,
        score=None if result.problem else result.score,
        success=not pair.unmet_after,
        incidents=[Incident("no result", result.problem)] if result.problem else incidents,
        summary=result.problem or (words and f"{words[0].upper()}{words[1:]}."),
    )


def _lead(comparison: Comparison) -> str:
    if comparison.baseline is None:
        return summaries.tally(comparison)
    count, noun = len(comparison.scenarios), "scene" if comparison.candidate.scenes else "scenario"
    return f"Of {count:,} {noun}{'s' * (count != 1)}: {summaries.tally(comparison)}"


def _against_the_baseline(comparison: Comparison, decimals: int) -> dict[str, str]:
    score = comparison.totals["score"]
    is_incomplete = comparison.status is GateStatus.INCOMPLETE
    if score.baseline is None or score.difference is None or is_incomplete:
        return {}
    has_interval = None not in score.difference
    title = "Difference [95% interval]" if has_interval else "Difference"
    shared = sum(pair.before is not None for pair in comparison.pairs)
    over = f", over the {shared:,} that both have" if shared < len(comparison.pairs) else ""
    return {
        f"Baseline's score{over}": f"{score.baseline.mean:.{decimals}f}",
        title + over: summaries.format_estimate(score.difference, decimals, sign="+"),
    }


def _judged_row(
    row: Row, scenario: JudgedScenario, pair: Pair, comparison: Comparison, report: Report
) -> Row:
    is_to_blame = scenario.verdict is not Verdict.REGRESSED or pair.verdict is Verdict.REGRESSED
    objection = scenario.objection if is_to_blame else ""
    findings = _findings(pair, report.decimals)
    notes = [f"It is undecided. {summaries.what_would_decide(pair)}"]
    notes = [*notes * (pair.verdict is Verdict.UNDECIDED), *findings]
    if pair.before is not None and pair.unmet_before:
        causes = summaries.listed(pair.before.causes) or ", ".join(pair.unmet_before)
        notes.append(f"It already failed in the baseline: {causes}.")
    notes += [pair.divergence] if pair.divergence else []
    row = replace(
        row,
        success=not pair.unmet_after,
        objection=objection and f"This fails the gate. {objection}",
        summary=row.summary or " ".join(findings) or objection,
        notes=[*notes, *row.notes],
    )
    if pair.unmet_after and not row.incidents:
        row = replace(row, incidents=[Incident("expectation not met")])
    if comparison.baseline is None:
        return row
    before = pair.before.score if pair.before else None
    difference = None if before is None or row.score is None else row.score - before
    values = {"Baseline": before, "Difference": difference, **row.values}
    return replace(row, change=pair.verdict.value, values=values)


def _findings(pair: Pair, decimals: int) -> list[str]:
    """What the gate holds against a row. They are its cause, if its own run saw nothing wrong."""
    if pair.after.any_problem:
        return [] if pair.after.problem else [f"A repeat has no result: {pair.after.any_problem}"]
    texts = summaries.measures_at_fault(pair)
    told = [*texts, SUCCEEDS] if pair.after.causes else texts
    if unmet := [words for words in pair.unmet_after if not any(words in text for text in told)]:
        texts.insert(0, f"Expected, and not met: {', '.join(unmet)}")
    if repeats := summaries.over_repeats(pair):
        texts.append(repeats)
    if pair.before is not None and pair.change < 0 and pair.gain < 0 and not texts:
        now, then = (f"{each.score:.{decimals}f}" for each in (pair.after, pair.before))
        texts.append(f"Scored {now}, against {then} in the baseline")
    return [f"{text}." for text in texts]
