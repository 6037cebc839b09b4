"""`ipad compare`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ipad_eval.cli.options import ExitStatus

if TYPE_CHECKING:
    from ipad_eval.results.comparison import Comparison

_KINDS = "A run's folder, a baseline file, Bench2Drive's JSON file or shards, or NAVSIM's CSV."


def compare(
    baseline: Annotated[Path, Argument(help=_KINDS)],
    candidate: Annotated[Path, Argument(help="The same, for the results to judge.")],
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a page.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    tolerance: Annotated[
        float | None,
        Option(min=0, show_default="1% of the full score", help="A smaller change is no change."),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(help="Also group scored scenes by command, speed, city, log or stage. Repeatable."),
    ] = None,
) -> None:
    """Say what regressed, improved or is undecided between two sets of results.

    A terminal gets a short summary, and a file or a pipe the full one in Markdown.
    """
    from ipad_eval.jobs.calls import comparing
    from ipad_eval.report import comparisons

    result = comparing.compare(
        baseline, candidate, tolerance=tolerance, junit=junit, html=html, by=by or ()
    )
    if as_json:
        print(json.dumps(comparisons.as_json(result.found), indent=1))
    else:
        print(result if sys.stdout.isatty() else result.markdown)
    raise Exit(exit_status(result.found))


def exit_status(comparison: "Comparison") -> ExitStatus:
    from ipad_eval.results.comparison import GateStatus

    decided = {GateStatus.PASSED: ExitStatus.DONE, GateStatus.FAILED: ExitStatus.GATE_FAILED}
    return decided.get(comparison.status, ExitStatus.INCOMPLETE)
