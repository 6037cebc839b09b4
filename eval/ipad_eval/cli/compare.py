"""`ipad compare`."""

import json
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
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of Markdown.")] = False,
    tolerance: Annotated[
        float | None,
        Option(min=0, show_default="1% of the full score", help="A smaller change is no change."),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(help="Also group scored scenes by command, speed, city, log or stage. Repeatable."),
    ] = None,
) -> None:
    """Say what regressed, improved or is undecided between two sets of results."""
    from ipad_eval.report import comparisons as summaries
    from ipad_eval.report.junit import write_junit
    from ipad_eval.report.terminal import print_markdown
    from ipad_eval.results import comparison, reading
    from ipad_eval.runner.outputs import check_junit

    if junit is not None:
        check_junit(junit, [baseline, candidate])
    found = comparison.compare(
        reading.read_results(baseline),
        reading.read_results(candidate),
        tolerance=tolerance,
        divergences=reading.divergences(baseline, candidate),
    )
    title = f"{candidate} against {baseline}"
    if junit is not None:
        write_junit(found, title, junit.resolve())
    if as_json:
        print(json.dumps(summaries.as_json(found), indent=1))
    else:
        print_markdown(summaries.markdown(found, title, by=by or ()))
    raise Exit(exit_status(found))


def exit_status(comparison: "Comparison") -> ExitStatus:
    from ipad_eval.results.comparison import GateStatus

    decided = {GateStatus.PASSED: ExitStatus.DONE, GateStatus.FAILED: ExitStatus.GATE_FAILED}
    return decided.get(comparison.status, ExitStatus.INCOMPLETE)
