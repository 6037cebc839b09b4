"""A comparison in sentences, as Markdown and as JSON."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from ipad_eval.report.content import printable, score_decimals
from ipad_eval.report.margins import margin_tables, margins, moves
from ipad_eval.report.scene_changes import change_tables, changes_as_json
from ipad_eval.results.causes import Cause
from ipad_eval.results.comparison import Comparison, JudgedScenario, Pair, Total, mean_score
from ipad_eval.results.evidence import Shift
from ipad_eval.results.expectations import SUCCEEDS, Expectation
from ipad_eval.results.statistics import CONFIDENCE, Estimate
from ipad_eval.results.verdicts import LEAST_TO_SHOW_NOISE, Verdict

MAX_SCENARIOS_LISTED = 50

TOTAL_FELL = "Taken together, the results got worse by more than noise explains."
NOISE_APPEARED = (
    "The planner repeated itself in the baseline, and no longer does. Look for state that reset "
    "does not clear, and for randomness that does not come from the seed. If the noise is meant, "
    "record it with --update-baseline."
)

COMBINED_FELL = "The combined score of the two stages fell by more than the tolerance."

_MAX_PAIRS_QUOTED = 3
STAGE_TITLES = {"stage_one": "Stage one", "stage_two": "Stage two"}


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
    if comparison.noise.exact:
        rule = "The baseline shows no noise, so every worse result is a regression."
    else:
        rule = "A worse result passes as flaky only if its own repeats show that it is noise."
    return f"Tolerance: {comparison.tolerance:g} on each score. {rule}"


def findings(comparison: Comparison) -> dict[str, str]:
    """What fails the gate besides single scenarios, by a short name."""
    found = {"all scenarios together": TOTAL_FELL} if comparison.total_fell else {}
    if comparison.combined_fell and comparison.noise.exact:
        found["two stages combined"] = COMBINED_FELL
    return found | ({"repeatability": NOISE_APPEARED} if comparison.noise.appeared else {})


def cautions(comparison: Comparison) -> list[str]:
    """What a reader should know about the two runs."""
    baseline, candidate = comparison.baseline, comparison.candidate
    found = list(candidate.warnings)
    if baseline is None:
        return found
    found += [f"In the baseline: {text}" for text in baseline.warnings if text not in found]
    if candidate.images == "rendered" and not baseline.images and baseline.format_version == 1:
        found.append("The baseline does not say which images it saw. Update it, to be sure.")
    if sum(bool(each.scenes and each.scenes.or_metric) for each in (baseline, candidate)) == 1:
        found.append("A CSV file does not say which traffic it had. It is taken to be the other's.")
    if comparison.stages and comparison.stages["combined"].baseline is None:
        found.append("The two sides have different scenes, so only single scenes are compared.")
    if comparison.combined_fell and not comparison.noise.exact:
        found.append(f"{COMBINED_FELL} The planner is noisy: compare it with a new baseline.")
    if baseline.given and candidate.given != baseline.given:
        then, now = (", ".join(each.given) or "nothing" for each in (baseline, candidate))
        found.append(f"The baseline's planner was given {then}, and the candidate's {now}.")
    changed = any(pair.shifts for pair in comparison.pairs)
    if comparison.noise.same_planner and changed and False not in _claims(comparison):
        found.append(
            "The planner's files and arguments are the baseline's, so what changed lies elsewhere: "
            "noise, a library or the processor. If the baseline is from another machine, make it "
            "here instead; for a checkpoint, --planner-arg portable=true on both also serves."
        )
    if dropped := comparison.dropped:
        some = [f"{each.scenario} (seed {each.seed})" for each in dropped[:_MAX_PAIRS_QUOTED]]
        found.append(
            f"The suite no longer has {len(dropped):,} of the baseline's results, "
            f"such as {', '.join(some)}. They were not compared."
        )
    return found


def _claims(comparison: Comparison) -> list[bool | None]:
    return [each.repeatable for each in (comparison.baseline, comparison.candidate) if each]


def what_would_decide(pair: Pair) -> str:
    """For an undecided pair."""
    if pair.before is None:
        return "The baseline has no valid result for it: make a baseline that has."
    if len(pair.before.samples) < LEAST_TO_SHOW_NOISE:
        return (
            "The baseline has too few repeats to show its noise: make it with `ipad regress "
            "--update-baseline`, and judge the candidate with `ipad regress`."
        )
    if len(pair.after.samples) < 2 * len(pair.before.samples):
        return (
            f"The candidate has too few repeats: run `ipad regress --repeats "
            f"{len(pair.before.samples)}` against this baseline."
        )
    return "Noise might explain it, but barely: raise --repeats, for the baseline and for this run."


def listed(causes: Iterable[Cause]) -> str:
    counts = Counter(causes).items()
    return ", ".join(cause.value + (f" {count} times" * (count > 1)) for cause, count in counts)


def over_repeats(pair: Pair) -> str:
    """What all the samples say, where either side has several that differ."""
    if pair.before is None or not pair.after.repeats or not pair.shifts:
        return ""
    worse = [shift for shift in pair.shifts if shift.is_worse]
    shift = min(worse or pair.shifts, key=lambda shift: (shift.what is None, shift.chance))
    if isinstance(shift.what, Expectation) and shift.what.measure:
        return f"Over {len(shift.after)} tries, against {len(shift.before)}"
    if shift.what is None:
        now, then = mean_score(pair.after), mean_score(pair.before)
        sizes = len(shift.after), len(shift.before)
        return f"Mean {now:.4g} over {sizes[0]} tries, against {then:.4g} over {sizes[1]}"
    return _how_often(shift)


def _how_often(shift: Shift) -> str:
    least = min(shift.before + shift.after)
    now, then = (
        f"{sum(value > least for value in side)} of {len(side)}"
        for side in (shift.after, shift.before)
    )
    if isinstance(shift.what, Cause):
        what = f"{'one more ' * bool(least)}{shift.what.value}"
    else:
        what = "too low a score"
    return f"{what.capitalize()} in {now} tries, against {then}"


def format_estimate(estimate: Estimate, decimals: int, *, scale: float = 1, sign: str = "") -> str:
    mean, *bounds = (
        f"{value * scale + 0:{sign}.{decimals}f}" for value in estimate if value is not None
    )
    return f"{mean} [{', '.join(bounds)}]" if bounds else mean


def pass_counts(comparison: Comparison) -> list[str]:
    """How many results passed in the baseline, if any, and now. Both are of what both have."""
    pairs = [pair for pair in comparison.pairs if pair.before or not comparison.baseline]
    before = sum(not pair.unmet_before for pair in pairs)
    after = sum(not pair.unmet_after for pair in pairs)
    counts = [before, after] if comparison.baseline else [after]
    return [f"{count:,} of {len(pairs):,}" for count in counts]


def notable(comparison: Comparison) -> list[JudgedScenario]:
    """The scenarios that fail the gate or changed, worst first."""
    quiet = (Verdict.UNCHANGED, Verdict.NEW)
    return sorted(
        (each for each in comparison.scenarios if each.objection or each.verdict not in quiet),
        key=lambda each: (not each.objection, list(Verdict).index(each.verdict), _gain(each)),
    )


def what_happened(scenario: JudgedScenario, decimals: int) -> str:
    own = scenario.objection if scenario.verdict is not Verdict.REGRESSED else ""
    return f"{own} {explain(scenario, decimals)}".strip()


def explain(scenario: JudgedScenario, decimals: int) -> str:
    """What happened in the seeds that matter, worst first."""
    pairs = sorted(scenario.pairs, key=lambda pair: list(Verdict).index(pair.verdict))
    changed = [pair for pair in pairs if pair.shifts or pair.after.any_problem]
    notable = changed or [pair for pair in pairs if pair.unmet_after]
    parts = [
        (f"seed {pair.after.seed}: " if len(pairs) > 1 else "") + explain_pair(pair, decimals)
        for pair in notable[:_MAX_PAIRS_QUOTED]
    ]
    if len(pairs) > 1 and (scenario.count(-1) or scenario.count(1)):
        parts.insert(
            0, f"{scenario.count(-1)} of {len(pairs)} seeds worse, {scenario.count(1)} better"
        )
    return "; ".join(parts)


def explain_pair(pair: Pair, decimals: int) -> str:
    if pair.after.any_problem:
        return pair.after.any_problem
    text = f"{mean_score(pair.after):.{decimals}f}"
    if pair.before is not None:
        text = f"{mean_score(pair.before):.{decimals}f} to {text}"
    if causes := _causes(pair):
        text += f" ({listed(causes)})"
    newly = [words for words in pair.unmet_after if words not in pair.unmet_before]
    if newly and not (causes and newly == [SUCCEEDS]):
        text += f", fails '{', '.join(newly)}'"
    summary = pair.after.summary.removesuffix(".")
    parts = [text, summary, *measures_at_fault(pair), over_repeats(pair), pair.divergence]
    return ". ".join(filter(None, parts))


def measures_at_fault(pair: Pair) -> list[str]:
    """The values of the measures that got worse than the suite allows, or that break a bound."""
    worse = [s.what for s in pair.shifts if s.is_worse and isinstance(s.what, Expectation)]
    broken = map(Expectation.stored, pair.unmet_after)
    texts, moved = {}, moves(pair)
    for each in (*broken, *worse):
        if each.measure != each.words and each.measure in pair.after.measures:
            values = moved.get(each.measure, [pair.after.measures[each.measure]])
            change = " to ".join(f"{value:.2f}" for value in values)
            texts[each.measure] = f"{each.measure.capitalize()}: {change}, against '{each.words}'"
    return list(texts.values())


def _causes(pair: Pair) -> list[Cause]:
    """Of all the candidate's drives, each as often as any one drive had it."""
    most: Counter[Cause] = Counter()
    for sample in pair.after.samples:
        most |= Counter(sample.causes)
    return list(most.elements())


def markdown(
    comparison: Comparison, title: str, warnings: Sequence[str] = (), by: Sequence[str] = ()
) -> str:
    """A summary for a pull request. Users' text appears only within code spans.

    Args:
        by: The aspects to group scored scenes by.
    """
    candidate, decimals = comparison.candidate, score_decimals(comparison.candidate.full_score)
    lines = [f"## Gate {comparison.status.value}: {_code(title)}", "", tally(comparison)]
    for text in findings(comparison).values():
        lines += ["", f"**Failed:** {text}"]
    undecided = (pair for pair in comparison.pairs if pair.verdict is Verdict.UNDECIDED)
    for text in dict.fromkeys(map(what_would_decide, undecided)):
        lines += ["", f"**Undecided:** {text}"]
    for text in dict.fromkeys((*cautions(comparison), *warnings)):
        lines += ["", f"**Warning:** {_code(text)}"]
    totals = comparison.totals
    headings = ["Baseline", "Candidate", "Difference"] if comparison.baseline else ["Candidate"]
    lines += ["", _table_row(["", *headings]), "|---" * (len(headings) + 1) + "|"]
    metric = _code(candidate.label)
    scores = {metric: "score"} | {STAGE_TITLES[n]: n for n in STAGE_TITLES if n in totals}
    for heading, name in scores.items():
        cells = _total_cells(totals[name], decimals, 1)
        if len(cells) < len(headings):
            cells = ["", *cells, ""]
        lines.append(_table_row([heading, *cells]))
    lines.append(_table_row(["Passed, %", *_total_cells(totals["pass_rate"], 1, 100)]))
    counts = [*pass_counts(comparison), ""]
    lines.append(_table_row(["Passed", *counts[: len(headings)]]))
    lines += ["", f"Brackets hold {CONFIDENCE:.0%} intervals over scenarios."]
    if any(pair.after.repeats and pair.shifts for pair in comparison.pairs):
        lines += ["Totals are of each first try, and a scenario's scores are means of its tries."]
    lines += [method(comparison)] if comparison.baseline else []
    for table in (*change_tables(comparison, by), *margin_tables(comparison)):
        lines += ["", _table_row([table.title, *table.headings[1:]])]
        lines.append("|---" * len(table.headings) + "|")
        lines += [_table_row([_code(name), *map(_cell, rest)]) for name, *rest in table.rows]

    if shown := notable(comparison):
        lines += ["", "| Scenario | Verdict | What happened |", "|---|---|---|"]
    for scenario in shown[:MAX_SCENARIOS_LISTED]:
        happened = what_happened(scenario, decimals)
        verdict = f"**{scenario.verdict.value}**" if scenario.objection else scenario.verdict.value
        lines.append(_table_row([_code(scenario.name), verdict, _code(happened)]))
    if len(shown) > MAX_SCENARIOS_LISTED:
        lines += ["", f"And {len(shown) - MAX_SCENARIOS_LISTED:,} more."]
    return "\n".join([*lines, ""])


def as_json(comparison: Comparison) -> dict[str, Any]:
    """Everything, with each verdict's scenarios listed under its name."""
    return {
        "status": comparison.status.value,
        "metric": comparison.candidate.metric,
        "simulator": comparison.candidate.simulator,
        "tolerance": comparison.tolerance,
        "exact": comparison.noise.exact,
        "total_fell": comparison.total_fell,
        "total_rose": comparison.total_rose,
        "totals": {
            name: {side: value and value._asdict() for side, value in vars(total).items()}
            for name, total in comparison.totals.items()
        },
        **changes_as_json(comparison),
        "measures": {name: each._asdict() for name, each in margins(comparison).items()},
        **{
            verdict.value: [each.name for each in comparison.scenarios if each.verdict is verdict]
            for verdict in Verdict
        },
        "already_failed": [each.name for each in comparison.scenarios if each.already_failed],
        "objections": {
            each.name: each.objection for each in comparison.scenarios if each.objection
        },
        "findings": findings(comparison),
        "would_decide": {
            pair.after.scenario: what_would_decide(pair)
            for pair in comparison.pairs
            if pair.verdict is Verdict.UNDECIDED
        },
        "warnings": cautions(comparison),
        "changes": [
            {
                "scenario": scenario.name,
                "seed": pair.after.seed,
                "change": "worse" if pair.change < 0 else "better",
                "baseline": mean_score(pair.before),
                "candidate": mean_score(pair.after),
                "tries": len(pair.after.samples),
                "causes": [cause.value for cause in dict.fromkeys(_causes(pair))],
                "divergence": pair.divergence,
            }
            for scenario in comparison.scenarios
            for pair in scenario.pairs
            if pair.before and pair.change
        ],
    }


def _gain(scenario: JudgedScenario) -> float:
    return fmean(pair.gain for pair in scenario.pairs)


def _total_cells(total: Total, decimals: int, scale: float) -> list[str]:
    estimates = ((total.baseline, ""), (total.candidate, ""), (total.difference, "+"))
    return [
        format_estimate(each, decimals, scale=scale, sign=sign) for each, sign in estimates if each
    ]


def _table_row(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _cell(text: str) -> str:
    """A figure as it is, and anything else as code."""
    return text if re.fullmatch(r"[-+\d.,]*", text) else _code(text)


def _code(text: str) -> str:
    """A code span that holds any text, fenced by more backticks than the text has in a row."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 or not text else ""
    return f"{fence}{padding}{text}{padding}{fence}"
