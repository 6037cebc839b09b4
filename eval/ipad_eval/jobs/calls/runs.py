"""What a run gives a Python program, and `ipad_eval.load_run`."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ipad_eval.jobs.calls import arguments
from ipad_eval.jobs.calls.rows import (
    PlainRow,
    Totals,
    drive_rows,
    drive_totals,
    scene_rows,
    scene_totals,
)
from ipad_eval.report import drives as drive_report
from ipad_eval.report import layout, terminal
from ipad_eval.report.content import Report
from ipad_eval.report.page import REPORT
from ipad_eval.results.drives import drives_of
from ipad_eval.runner.store import Run
from ipad_sim.core.errors import InputError

if TYPE_CHECKING:  # Driving needs none of the scorer.
    from ipad_eval.results.agreement import Agreement
    from ipad_eval.results.scores import Results


@dataclass(frozen=True, eq=False, repr=False)
class RunResult:
    """A run of `drive` or `score`, as it was when the call returned. It prints as a summary.

    Attributes:
        content: What its report shows. It is internal.
    """

    _run: Run
    _totals: Totals
    content: Report
    _make_rows: Callable[[], list[PlainRow]]
    _agreement: "Agreement | None" = None

    @classmethod
    def of_drives(cls, run: Run, content: Report) -> "RunResult":
        drives = drives_of(run)
        make_rows = partial(drive_rows, content.rows, drives)
        return cls(run, drive_totals(drives), content, make_rows)

    @classmethod
    def of_scenes(cls, results: "Results", agreement: "Agreement | None" = None) -> "RunResult":
        from ipad_eval.report.scores import describe

        content = describe(results)
        make_rows = partial(scene_rows, content.rows, results)
        return cls(results.run, scene_totals(results), content, make_rows, agreement)

    @cached_property
    def rows(self) -> list[PlainRow]:
        """A dict of plain values for each route or scene. Without a result, its score is None."""
        warn_of_gaps(made := self._make_rows(), stacklevel=3)
        return made

    @property
    def totals(self) -> Totals:
        """`score`, `pass_rate` and the other means. All are None unless the run is `complete`."""
        return dict(self._totals)

    @property
    def score(self) -> float | None:
        """The benchmark's total; None unless the run is `complete`."""
        return self.totals["score"]

    @property
    def complete(self) -> bool:
        """Whether every route or scene has a valid result."""
        return all(row.score is not None for row in self.content.rows)

    @property
    def warnings(self) -> list[str]:
        """What a reader should know before trusting the scores."""
        return list(self.content.notices)

    @property
    def folder(self) -> Path:
        return self._run.folder

    @property
    def report(self) -> Path:
        """The page to open in a browser."""
        return self.folder / REPORT

    @property
    def disagreements(self) -> dict[str, str] | None:
        """How the scenes and totals that differ from `check_against` do; None without it."""
        found = self._agreement
        return None if found is None else {**found.scenes, **found.totals}

    def still_stored(self) -> Path:
        """Its folder, unless that has been deleted and used for another run since."""
        now = Run.read(self.folder)
        if (now.identity, now.ids) != (self._run.identity, self._run.ids):
            raise InputError(
                f"{self.folder}: now holds another run than the one that this result is of. "
                "Give each run a folder of its own."
            )
        return self.folder

    def __repr__(self) -> str:
        parts = [terminal.run_summary(self.content)]
        parts += [terminal.agreement_summary(self._agreement)] if self._agreement else []
        parts += [layout.pointer("Report", self.report)] if self.report.is_file() else []
        return "\n\n".join(parts)


def warn_of_gaps(table: list[PlainRow], stacklevel: int) -> None:
    """pandas skips what is missing, so a mean would be that of the survivors."""
    if broken := [row for row in table if row["score"] is None]:
        warnings.warn(
            f"{len(broken):,} of {len(table):,} rows have no valid result, and their score is "
            f"None. A mean that skips them is no score of this planner. {broken[0]['id']}: "
            f"{broken[0]['problem']}",
            RuntimeWarning,
            stacklevel=stacklevel + 1,
        )


@arguments.checked
def load_run(folder: arguments.Place) -> RunResult:
    """Open the folder of a `drive`, `score` or `regress`, finished or not. Nothing is written."""
    run = Run.read(Path(folder).absolute())
    if run.kind == "drive":
        return RunResult.of_drives(run, drive_report.describe(run))
    if run.kind == "score":
        from ipad_eval.results.scores import Results

        return RunResult.of_scenes(Results.of(run))
    raise InputError(f"{folder}: is a run of `ipad {run.kind}`, with no scored routes or scenes.")
