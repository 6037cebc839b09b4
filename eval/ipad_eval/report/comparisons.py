"""A comparison as Markdown, JUnit XML and JSON."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from junitparser import Error, Failure, JUnitXml, TestCase, TestSuite

from ipad_eval.report.content import printable, score_decimals
from ipad_eval.results.comparison import Comparison, Pair, Scenario, Total, Verdict
from ipad_eval.results.statistics import CONFIDENCE, Estimate
from ipad_sim.io.files import atomic_path

MAX_SCENARIOS_LISTED = 50

_MAX_PAIRS_QUOTED = 3
_TOTAL_FELL = "The total is lower than the baseline's by more than chance explains."


def status(comparison: Comparison) -> str:
    if not comparison.complete:
        return "incomplete"
    return "failed" if comparison.failed else "passed"


def tally(comparison: Comparison) -> str:
    """How many scenarios got each verdict, and how many already failed."""
    counts = comparison.counts
    if comparison.baseline is None:
        failing = sum(any(pair.unmet_after for pair in each.pairs) for each in comparison.scenarios)
        return f"No baseline. Of {len(comparison.scenarios):,} scenarios, {failing:,} do not pass."
    always = (Verdict.REGRESSED, Verdict.IMPROVED, Verdict.FLAKY)
    parts = [f"{counts[each]:,} {each.value}" for each in Verdict if counts[each] or each in always]
    already = sum(scenario.already_failed for scenario in comparison.scenarios)
    return f"{', '.join(parts)}; {already:,} already failed in the baseline."


def method(comparison: Comparison) -> str:
    """The tolerance, and how changes beyond it were judged."""
    if comparison.exact:
        rule = "The runs show no noise, so every larger change counts."
    elif comparison.total_fell:
        rule = _TOTAL_FELL
    elif comparison.total_rose:
        rule = "The total rose, so a regression fails the gate only if its own seeds prove it."
    else:
        rule = "The runs may be noisy, so changes that chance can explain are flaky, and pass."
    return f"Tolerance: {comparison.tolerance:g} on each score. {rule}"


def cautions(comparison: Comparison) -> list[str]:
    """What the gate let through without having tested it, or may have blamed wrongly."""
    found = []
    same_planner = comparison.baseline is not None and (
        "" != comparison.baseline.planner_hash == comparison.candidate.planner_hash
    )
    if same_planner and comparison.exact and comparison.counts[Verdict.REGRESSED]:
        found.append(
            "The planner's files and arguments are the baseline's, so the cause lies elsewhere, "
            "such as in a library or the processor. If the baseline is from another machine, make "
            "it here instead; for a checkpoint, --planner-arg portable=true on both also serves."
        )
    if dropped := comparison.dropped:
        some = [f"{each.scenario} (seed {each.seed})" for each in dropped[:_MAX_PAIRS_QUOTED]]
        found.append(
            f"The suite no longer has {len(dropped):,} of the baseline's results, "
            f"such as {', '.join(some)}. They were not compared."
        )
    needed = comparison.seeds_needed
    unproven = sum(
        each.verdict is Verdict.FLAKY and each.count(-1) == len(each.comparable) < needed
        for each in comparison.scenarios
    )
    if unproven and not comparison.failed:
        found.append(
            f"{unproven:,} of the flaky scenarios got worse on every seed, but telling that from "
            f"noise takes at least {needed} seeds. Add seeds, or make the planner repeatable."
        )
    return found


def format_estimate(estimate: Estimate, decimals: int, *, scale: float = 1, sign: str = "") -> str:
    mean, low, high = (f"{value * scale + 0:{sign}.{decimals}f}" for value in estimate)
    return f"{mean} [{low}, {high}]"


def explain(scenario: Scenario, decimals: int) -> str:
    """What happened in the seeds that matter, worst first."""
    pairs = sorted(scenario.pairs, key=lambda pair: (not pair.after.problem, pair.change))
    changed = [pair for pair in pairs if pair.change or pair.after.problem]
    notable = changed or [pair for pair in pairs if pair.unmet_after]
    parts = [
        (f"seed {pair.after.seed}: " if len(pairs) > 1 else "") + _explain_pair(pair, decimals)
        for pair in notable[:_MAX_PAIRS_QUOTED]
    ]
    if len(pairs) > 1 and (scenario.count(-1) or scenario.count(1)):
        parts.insert(
            0, f"{scenario.count(-1)} of {len(pairs)} seeds worse, {scenario.count(1)} better"
        )
    return "; ".join(parts)


def _explain_pair(pair: Pair, decimals: int) -> str:
    if pair.after.problem:
        return pair.after.problem
    text = f"{pair.after.score:.{decimals}f}"
    if pair.before is not None:
        text = f"{pair.before.score:.{decimals}f} to {text}"
    if pair.after.causes:
        text += f" ({', '.join(pair.after.causes)})"
    if newly := [words for words in pair.unmet_after if words not in pair.unmet_before]:
        text += f", fails '{', '.join(newly)}'"
    return text + (f". {pair.divergence}" if pair.divergence else "")


def markdown(comparison: Comparison, title: str, warnings: Sequence[str] = ()) -> str:
    """A summary for a pull request. Users' text appears only within code spans."""
    candidate, decimals = comparison.candidate, score_decimals(comparison.candidate.full_score)
    lines = [f"## Gate {status(comparison)}: {_code(title)}", "", tally(comparison)]
    for text in (*cautions(comparison), *warnings):
        lines += ["", f"**Warning:** {_code(text)}"]
    totals = comparison.totals
    headings = ["Baseline", "Candidate", "Difference"] if comparison.baseline else ["Candidate"]
    lines += ["", _table_row(["", *headings]), "|---" * (len(headings) + 1) + "|"]
    metric = _code(candidate.label)
    lines.append(_table_row([metric, *_total_cells(totals["score"], decimals, 1)]))
    lines.append(_table_row(["Passed, %", *_total_cells(totals["pass_rate"], 1, 100)]))
    lines += ["", f"Brackets hold {CONFIDENCE:.0%} bootstrap intervals over scenarios."]
    lines += [method(comparison)] if comparison.baseline else []

    quiet = (Verdict.UNCHANGED, Verdict.NEW)
    listed = [each for each in comparison.scenarios if each.objection or each.verdict not in quiet]
    listed.sort(
        key=lambda each: (not each.objection, list(Verdict).index(each.verdict), _gain(each))
    )
    if listed:
        lines += ["", "| Scenario | Verdict | What happened |", "|---|---|---|"]
    for scenario in listed[:MAX_SCENARIOS_LISTED]:
        own = scenario.objection if scenario.verdict is not Verdict.REGRESSED else ""
        happened = f"{own} {explain(scenario, decimals)}".strip()
        verdict = f"**{scenario.verdict.value}**" if scenario.objection else scenario.verdict.value
        lines.append(_table_row([_code(scenario.name), verdict, _code(happened)]))
    if len(listed) > MAX_SCENARIOS_LISTED:
        lines += ["", f"And {len(listed) - MAX_SCENARIOS_LISTED:,} more."]
    return "\n".join([*lines, ""])


def write_junit(comparison: Comparison, title: str, path: Path) -> None:
    """A case for each scenario and one for the total. Only what stops the gate is a failure."""
    decimals = score_decimals(comparison.candidate.full_score)
    suite = TestSuite(printable(title))
    cases = []
    for scenario in comparison.scenarios:
        case = TestCase(printable(scenario.name), classname=printable(title))
        happened = printable(explain(scenario, decimals))
        if any(pair.after.problem for pair in scenario.pairs):
            case.result = [Error(happened, Verdict.INCOMPLETE.value)]
        elif scenario.objection:
            case.result = [Failure(f"{scenario.objection} {happened}", scenario.verdict.value)]
        elif happened:
            case.system_out = f"{scenario.verdict.value}: {happened}"
        cases.append(case)
    if comparison.total_fell:
        cases.append(TestCase("(all scenarios together)", classname=printable(title)))
        cases[-1].result = [Failure(_TOTAL_FELL, Verdict.REGRESSED.value)]
    suite.add_testcases(cases)
    document = JUnitXml()
    document.add_testsuite(suite)
    document.update_statistics()  # type: ignore[no-untyped-call]
    with atomic_path(path) as scratch:
        document.write(str(scratch))


def as_json(comparison: Comparison) -> dict[str, Any]:
    """Everything, with each verdict's scenarios listed under its name."""
    return {
        "status": status(comparison),
        "metric": comparison.candidate.metric,
        "simulator": comparison.candidate.simulator,
        "tolerance": comparison.tolerance,
        "exact": comparison.exact,
        "total_fell": comparison.total_fell,
        "total_rose": comparison.total_rose,
        "totals": {
            name: {side: value and value._asdict() for side, value in vars(total).items()}
            for name, total in comparison.totals.items()
        },
        **{
            verdict.value: [each.name for each in comparison.scenarios if each.verdict is verdict]
            for verdict in Verdict
        },
        "already_failed": [each.name for each in comparison.scenarios if each.already_failed],
        "objections": {
            each.name: each.objection for each in comparison.scenarios if each.objection
        },
        "warnings": cautions(comparison),
        "changes": [
            {
                "scenario": scenario.name,
                "seed": pair.after.seed,
                "change": "worse" if pair.change < 0 else "better",
                "baseline": pair.before.score,
                "candidate": pair.after.score,
                "causes": pair.after.causes,
                "divergence": pair.divergence,
            }
            for scenario in comparison.scenarios
            for pair in scenario.pairs
            if pair.before and pair.change
        ],
    }


def _gain(scenario: Scenario) -> float:
    return fmean(pair.after.score - (pair.before or pair.after).score for pair in scenario.pairs)


def _total_cells(total: Total, decimals: int, scale: float) -> list[str]:
    estimates = ((total.baseline, ""), (total.candidate, ""), (total.difference, "+"))
    return [
        format_estimate(each, decimals, scale=scale, sign=sign) for each, sign in estimates if each
    ]


def _table_row(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _code(text: str) -> str:
    """A code span that holds any text, fenced by more backticks than the text has in a row."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 or not text else ""
    return f"{fence}{padding}{text}{padding}{fence}"
