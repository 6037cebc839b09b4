"""A run's table and totals on standard output."""

from rich import box
from rich.console import Console
from rich.table import Table

from ipad_eval.report import content
from ipad_eval.report.content import Report, Row, printable

MAX_ROWS = 60
"""Of a longer run, only this many rows are shown: those without a result, then the worst."""

_WIDTH_IN_LOGS = 160


def print_report(report: Report) -> None:
    console = _console()
    rows = list(report.rows)
    if len(rows) > MAX_ROWS:
        rows = sorted(rows, key=lambda row: -1 if row.score is None else row.score)[:MAX_ROWS]
    first_values = next((row.values for row in rows if row.values), {})
    labels = [name for name, value in first_values.items() if isinstance(value, str)][:1]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("", *labels, report.metric, "Outcome", "Cause"):
        table.add_column(
            heading, justify="right" if heading == report.metric else "left", overflow="fold"
        )
    for row in rows:
        score = "" if row.score is None else f"{row.score:.{report.decimals}f}"
        texts = [str(row.values.get(label) or "") for label in labels]
        table.add_row(*map(printable, (row.id, *texts, score, row.outcome, _causes(row))))
    console.print(printable(report.title), style="bold")
    console.print(table)
    for figures in report.tables:
        if not figures.folded:
            print_table(figures)
    lines = [f"{name}: {value}" for name, value in report.totals.items()]
    lines += [f"warning: {notice}" for notice in report.notices]
    if len(rows) < len(report.rows):
        lines.insert(0, f"These are the worst {len(rows)} of {len(report.rows):,}.")
    for line in lines:
        console.print(printable(line), soft_wrap=True)


def print_table(figures: content.Table) -> None:
    table = Table(title=figures.title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for place, heading in enumerate(figures.headings):
        table.add_column(heading, justify="right" if place else "left", overflow="fold")
    for row in figures.rows:
        table.add_row(*map(printable, row))
    _console().print(table)


def print_markdown(text: str) -> None:
    """Laid out on a terminal, and as it is in a file or a pipe."""
    console = Console()
    if console.is_terminal:
        from rich.markdown import Markdown

        console.print(Markdown(text))
    else:
        print(text)


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _WIDTH_IN_LOGS
    return console


def _causes(row: Row) -> str:
    if row.score is None:
        return " ".join(incident.message or incident.cause for incident in row.incidents)
    return ", ".join(dict.fromkeys(incident.cause for incident in row.incidents))
