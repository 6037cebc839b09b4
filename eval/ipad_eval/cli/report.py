"""`ipad report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def report(
    run: Annotated[Path, Argument(help="The --out folder of drive, score, regress or probe.")],
) -> None:
    """Rebuild report.html from a stored run, without running anything."""
    from ipad_eval.report.page import REPORT
    from ipad_eval.runner.store import Run

    if Run.read(run).kind == "probe":
        from ipad_eval.jobs.probe.report import rebuild_page, terminal_lines

        print(*terminal_lines(rebuild_page(run)), sep="\n")
    else:
        from ipad_eval.jobs.rebuild import rebuild_report
        from ipad_eval.report.terminal import print_report

        print_report(rebuild_report(run))
    print(f"Report: {run / REPORT}")
