"""The report of any stored run."""

from pathlib import Path

from ipad_eval.report.content import Report
from ipad_eval.report.gated import with_comparison
from ipad_eval.report.page import write_report
from ipad_eval.results.gate import Gate
from ipad_eval.results.reading import read_results
from ipad_eval.runner.store import Run
from ipad_sim.core.errors import InputError


def describe_run(run: Run) -> Report:
    """A run by itself, with no baseline."""
    if run.kind == "drive":
        from ipad_eval.report.drives import describe as describe_routes

        return describe_routes(run)
    if run.kind == "score":
        from ipad_eval.report.scores import describe as describe_scenes
        from ipad_eval.results.scores import Results

        return describe_scenes(Results.of(run))
    if run.kind == "search":
        raise InputError(
            f"{run.folder}: is a search, whose page needs its suite. The same `ipad search` "
            "command writes the page again, and repeats no drive."
        )
    raise InputError(f"{run.folder}: is a run of `ipad {run.kind}`, which has no report.")


def rebuild_report(folder: Path) -> Report:
    """Write `report.html` from what the folder holds, without running anything."""
    run = Run.read(folder)
    report = describe_run(run)
    if gate := Gate.stored_in(folder):
        report = with_comparison(report, gate.judge(read_results(folder)), run)
    if any(row.replay for row in report.rows):
        from ipad_eval.results.drive_scripts import write_missing_scripts

        write_missing_scripts(run)
    write_report(report, folder)
    return report
