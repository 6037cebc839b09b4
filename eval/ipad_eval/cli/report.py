"""`ipad report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    run: Annotated[Path, Argument(help="The --out folder of drive, score, regress or probe.")],
    by: Annotated[
        list[str] | None,
        Option(help="Also print scored scenes by command, speed, city, log or stage. Repeatable."),
    ] = None,
) -> None:
    """Rebuild report.html from a stored run, without running anything."""
    from ipad_eval.report import layout
    from ipad_eval.report.page import REPORT
    from ipad_eval.runner.store import Run

    tables = []
    if by:
        from ipad_eval.report.scene_tables import slices_asked_for

        tables = slices_asked_for(Run.read(run), by)
    if Run.read(run).kind == "probe":
        from ipad_eval.jobs.probe.report import rebuild_page, terminal_lines

        parts = [layout.paragraphs(terminal_lines(rebuild_page(run)))]
    else:
        from ipad_eval.jobs.rebuild import rebuild_report
        from ipad_eval.report.terminal import keyed_table, run_summary

        shown = rebuild_report(run)
        parts = [run_summary(shown), *(keyed_table(each, shown.glossary) for each in tables)]
    print(*parts, layout.pointer("Report", run / REPORT), sep="\n\n")
