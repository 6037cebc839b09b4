"""`ipad report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def report(
    run: Annotated[Path, Argument(help="The --out folder of drive, score or regress.")],
) -> None:
    """Rebuild report.html from a stored run, finished or not."""
    from ipad_eval.report.page import REPORT
    from ipad_eval.report.rebuild import rebuild_report
    from ipad_eval.report.terminal import print_report

    print_report(rebuild_report(run))
    print(f"Report: {run / REPORT}")
