"""Short summaries for a terminal or a notebook: the totals, and the worst few items."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING

from ipad_eval.report import comparisons, layout
from ipad_eval.report.content import Report, Row, Table, score_decimals
from ipad_eval.report.layout import ITEMS_SHOWN, listing, paragraphs, wrapped
from ipad_eval.report.scene_changes import change_tables
from ipad_eval.results.comparison import Comparison, GateStatus, Total
from ipad_eval.results.verdicts import Verdict

if TYPE_CHECKING:
    from ipad_eval.results.agreement import Agreement

_LONGEST_TEXT = 400
_LONGEST_WORD = 300
"""Room for a path, which is of no use in part."""
_WARNINGS_SHOWN = 8


def run_summary(report: Report) -> str:
    totals = [f"{name}: {value}" for name, value in report.totals.items()]
    broken = sum(row.score is None for row in report.rows)
    totals[0] += " (incomplete)" * bool(broken)
    if meaning := report.glossary.get(report.metric):
        totals.insert(1, f"  {meaning}")
    verdict = [f"Gate: {report.gate}"] if report.gate else []
    totals[:0] = filter(None, [*verdict, report.lead])
    if broken:
        totals.insert(0, f"INCOMPLETE: the totals include {broken:,} without a valid result.")
    tables = [layout.table(figures) for figures in report.tables if not figures.folded]
    return _parts(
        wrapped(report.title),
        paragraphs(totals),
        *tables,
        _worst(report),
        _warnings(report.notices),
    )


def cause_of(row: Row) -> str:
    """What went wrong, or why there is no result."""
    if row.score is None:
        return " ".join(incident.message or incident.cause for incident in row.incidents)
    return row.summary or ", ".join(dict.fromkeys(incident.cause for incident in row.incidents))


def keyed_table(figures: Table, glossary: Mapping[str, str]) -> str:
    """With what the abbreviations among its headings stand for."""
    key = [f"{name}: {glossary[name]}" for name in figures.headings if name in glossary]
    return "\n".join([layout.table(figures), *([wrapped("; ".join(key))] if key else [])])


def explanations(rows: Iterable[Row], folder: Path) -> str:
    """All that is known of each of a few rows."""
    lines = []
    for row in rows:
        texts = [each.message for each in (*row.incidents, *row.lapses)]
        texts = [*(texts or ["No rule was broken."]), *row.notes]
        lines += [wrapped(row.id), paragraphs(f"  {text}" for text in texts)]
        lines += [layout.pointer("  Picture", folder / each.path) for each in row.media]
    return "\n".join(lines)


def agreement_summary(agreement: "Agreement") -> str:
    shown = [*list(agreement.scenes.items())[:ITEMS_SHOWN], *agreement.totals.items()]
    lines = [f"  {name}: {how}" for name, how in shown]
    return paragraphs(filter(None, [agreement.verdict, *lines, agreement.likely_cause]))


def comparison_summary(
    comparison: Comparison, title: str, *, by: Sequence[str] = (), warnings: Sequence[str] = ()
) -> str:
    """`by` names the aspects to group scored scenes by, and `warnings` are the candidate run's."""
    undecided = (pair for pair in comparison.pairs if pair.verdict is Verdict.UNDECIDED)
    verdict = [
        f"Gate {comparison.status.value}: {title}",
        comparisons.tally(comparison),
        *(f"Failed: {text}" for text in comparisons.findings(comparison).values()),
        *dict.fromkeys(f"Undecided: {comparisons.what_would_decide(pair)}" for pair in undecided),
    ]
    return _parts(
        paragraphs(verdict),
        *map(layout.table, [_compared_totals(comparison), *change_tables(comparison, by)]),
        _worst_changes(comparison),
        _warnings(list(dict.fromkeys([*comparisons.cautions(comparison), *warnings]))),
    )


def _worst(report: Report) -> str:
    """Those without a result come first, then those that fail a gate, then the lowest scores."""
    failed = [row for row in report.rows if not row.success or row.objection]
    if not failed:
        return ""
    failed.sort(key=lambda row: (row.score is not None, not row.objection, row.score or 0))
    shown = [
        (_name(row), _score(row, report.decimals), _brief(cause_of(row) or row.objection))
        for row in failed[:ITEMS_SHOWN]
    ]
    heading = f"{len(failed):,} of {len(report.rows):,} did not pass"
    if len(failed) == len(shown):
        return f"{wrapped(heading + ':')}\n{listing(shown, '  ')}"
    causes = Counter(
        cause for row in failed for cause in dict.fromkeys(i.cause for i in row.incidents)
    )
    commonest = layout.some(f"{cause} ({count:,})" for cause, count in causes.most_common())
    heading += f": {commonest}." if commonest else "."
    return f"{wrapped(heading)}\nThe worst {len(shown)}:\n{listing(shown, '  ')}"


def _name(row: Row) -> str:
    """With its scenario's type, where it has only one and its id does not give that."""
    kind = str(row.values.get("Scenario") or "")
    return row.id if kind in row.id or "," in kind else f"{row.id} {kind}"


def _score(row: Row, decimals: int) -> str:
    return "no result" if row.score is None else f"{row.score:6.{decimals}f}"


def _compared_totals(comparison: Comparison) -> Table:
    totals, decimals = comparison.totals, score_decimals(comparison.candidate.full_score)
    label = comparison.candidate.label
    if comparison.status is GateStatus.INCOMPLETE:
        label += " (incomplete run)"
    rows = [
        [name, *_cells(totals[key], decimals)]
        for key, name in {"score": "Score", **comparisons.STAGE_TITLES}.items()
        if key in totals
    ]
    counts = comparisons.pass_counts(comparison)
    rows.append(["Passed", *([""] if comparison.baseline is None else []), *counts, ""])
    if comparison.baseline is None:
        return Table(label, ["", "Candidate"], [[row[0], row[2]] for row in rows])
    difference = totals["score"].difference
    has_interval = difference is not None and None not in difference
    change = "Change [95% interval]" if has_interval else "Change"
    return Table(label, ["", "Baseline", "Candidate", change], rows)


def _cells(total: Total, decimals: int) -> list[str]:
    means = [
        f"{each.mean:.{decimals}f}" if each else "" for each in (total.baseline, total.candidate)
    ]
    change = total.difference
    return [*means, comparisons.format_estimate(change, decimals, sign="+") if change else ""]


def _worst_changes(comparison: Comparison) -> str:
    notable = [
        each
        for each in comparisons.notable(comparison)
        if each.objection or each.verdict is not Verdict.IMPROVED
    ]
    if not notable:
        return ""
    decimals = score_decimals(comparison.candidate.full_score)
    shown = [
        (each.name, each.verdict.value, _brief(comparisons.what_happened(each, decimals)))
        for each in notable[:ITEMS_SHOWN]
    ]
    heading = f"The worst {len(shown)} of {len(notable):,}:\n" * (len(shown) < len(notable))
    return heading + listing(shown, "  ")


def _warnings(texts: Sequence[str]) -> str:
    lines = [f"warning: {_brief(text)}" for text in texts[:_WARNINGS_SHOWN]]
    more = len(texts) - _WARNINGS_SHOWN
    return paragraphs(lines + [f"There are {more:,} more warnings."] * (more > 0))


def _brief(text: str) -> str:
    """`shorten` drops whole words, so a single long one is cut first."""
    words = (word[:_LONGEST_WORD] for word in text[: 4 * _LONGEST_TEXT].split())
    return shorten(" ".join(words), _LONGEST_TEXT, placeholder=" ...")


def _parts(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
