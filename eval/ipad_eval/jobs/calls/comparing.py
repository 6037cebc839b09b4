"""`ipad_eval.compare`, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import InstanceOf

from ipad_eval.jobs.calls import arguments
from ipad_eval.jobs.calls.arguments import Place, Words
from ipad_eval.jobs.calls.rows import PlainRow, comparison_rows
from ipad_eval.jobs.calls.runs import RunResult, warn_of_gaps
from ipad_eval.report import comparisons, layout, terminal
from ipad_eval.report.compared import check_page, write_comparison
from ipad_eval.report.junit import write_junit
from ipad_eval.report.scene_changes import change_tables
from ipad_eval.results import comparison, reading
from ipad_eval.results.comparison import Comparison, GateStatus
from ipad_eval.runner.outputs import check_junit


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonResult:
    """The gate's findings on two sets of results. It is true only if the gate passed."""

    found: Comparison
    _title: str
    _by: Sequence[str]

    @property
    def status(self) -> str:
        """`passed`, `failed`, `undecided` or `incomplete`."""
        return self.found.status.value

    @property
    def passed(self) -> bool:
        return self.found.status is GateStatus.PASSED

    @cached_property
    def rows(self) -> list[PlainRow]:
        """A dict of plain values for each scenario and seed. `score` is the candidate's."""
        warn_of_gaps(made := comparison_rows(self.found), stacklevel=3)
        return made

    @property
    def totals(self) -> dict[str, float | None]:
        """`score`, `baseline` and `difference`, over what both have. None if it is incomplete."""
        total, valid = self.found.totals["score"], self.found.status is not GateStatus.INCOMPLETE
        sides = total.candidate, total.baseline, total.difference
        return {
            name: float(side.mean) if side and valid else None
            for name, side in zip(("score", "baseline", "difference"), sides, strict=True)
        }

    @property
    def warnings(self) -> list[str]:
        """What a reader should know about the two runs."""
        return comparisons.cautions(self.found)

    @property
    def markdown(self) -> str:
        """The full summary, for a pull request."""
        return comparisons.markdown(self.found, self._title, by=self._by)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return terminal.comparison_summary(self.found, self._title, by=self._by)


@arguments.checked
def compare(
    baseline: Place | InstanceOf[RunResult],
    candidate: Place | InstanceOf[RunResult],
    *,
    tolerance: float | None = None,
    junit: Place | None = None,
    html: Place | None = None,
    by: Words = (),
) -> ComparisonResult:
    """Say what regressed, improved or is undecided, as `ipad compare` does.

    Args:
        baseline, candidate: What `drive`, `score` or `load_run` returned; or a run's folder, a
            baseline file, Bench2Drive's JSON file or shards, or NAVSIM's CSV.
        tolerance: A smaller change of a score is no change. By default, 1% of the full score.
        junit: A file to write the verdicts to.
        html: A file to write a page to, with a row for each scenario and seed.
        by: Also group scored scenes in the summary, by command, speed, city, log or stage.

    Raises:
        InputError: If the two cannot be compared, as when their metrics or simulators differ.
    """
    before, after = (
        side.still_stored() if isinstance(side, RunResult) else Path(side)
        for side in (baseline, candidate)
    )
    if junit is not None:
        check_junit(Path(junit), [before, after])
    if html is not None:
        check_page(Path(html), [before, after, *([Path(junit)] if junit else [])])
    found = comparison.compare(
        reading.read_results(before),
        reading.read_results(after),
        tolerance=tolerance,
        divergences=reading.divergences(before, after),
    )
    if by:
        change_tables(found, tuple(by))  # A wrong name is refused now, and not when it is printed.
    title = f"{layout.near(after)} against {layout.near(before)}"
    if junit is not None:
        write_junit(found, title, Path(junit).resolve())
    if html is not None:
        write_comparison(found, title, Path(html), baseline=before, candidate=after, by=tuple(by))
    return ComparisonResult(found, title, tuple(by))
