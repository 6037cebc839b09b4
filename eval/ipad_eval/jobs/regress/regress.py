"""The job behind `ipad regress`: run a suite, and judge it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ipad_eval.jobs.rebuild import describe_run
from ipad_eval.jobs.regress.repeats import record_noise, settle
from ipad_eval.jobs.regress.request import Regression
from ipad_eval.jobs.regress.suite import Suite, read_suite
from ipad_eval.report import comparisons as summaries
from ipad_eval.report.gated import with_comparison
from ipad_eval.report.junit import write_junit
from ipad_eval.report.page import REPORT, write_report
from ipad_eval.results.baselines import ResultSet, check_replaceable, write_baseline
from ipad_eval.results.comparison import Comparison, check_measured
from ipad_eval.results.expectations import Expectation
from ipad_eval.results.gate import GATE, Gate
from ipad_eval.results.reading import divergences, read_results
from ipad_eval.runner.job import Execution
from ipad_eval.runner.store import Run
from ipad_sim.core.errors import InputError
from ipad_sim.episode.records import EMBEDDED
from ipad_sim.io.files import write_text

JUNIT = "junit.xml"
SUMMARY = "summary.md"

_ONLY_ON_ROUTES = {
    "pdms": {"completes", "stops at signs", "no red light"},
    "epdms": {"completes", "stops at signs"},
    "epdms-two-stage": {"completes", "stops at signs"},
}


class Judged(NamedTuple):
    """The gate's findings, the suite's title, and the warnings about the run itself."""

    comparison: Comparison
    title: str
    warnings: Sequence[str]


def regress(asked: Regression, out: Path, execution: Execution) -> Judged:
    """Run or resume the suite, then write the JUnit file, the summary and the report."""
    suite = read_suite(asked.suite)
    check_expectations(suite, asked.suite)
    baseline = _read_baseline(asked)
    if measured := [each for each in _expectations(suite) if each.measure]:
        if asked.backend.simulator != EMBEDDED:
            raise InputError(
                f"{asked.suite}: only the embedded world measures {measured[0].measure!r}."
            )
        check_measured(baseline.results if baseline else (), measured, "baseline")
    if suite.navsim is None:
        from ipad_eval.jobs.regress.routes import drive_suite as run_suite
    else:
        from ipad_eval.jobs.regress.scenes import score_suite as run_suite
    first = run_suite(asked, suite, baseline, out, execution)
    # An earlier verdict must not outlive repeats that are cut short.
    for name in (JUNIT, SUMMARY, REPORT, GATE):
        (out / name).unlink(missing_ok=True)

    found = first.found
    if asked.update_baseline and asked.baseline is not None:
        found = record_noise(found, first.again, asked.repeats)
        if found.complete:
            write_baseline(asked.baseline, baseline := found)
    elif baseline is not None and asked.baseline is not None and suite.navsim is None:
        from ipad_eval.jobs.regress.baseline_drives import bring_drives

        baseline = bring_drives(baseline, asked.baseline, found, out)
    gate = Gate(
        title=suite.title or asked.suite.stem,
        expectations={name: tuple(words) for name, words in first.expectations.items()},
        tolerance=suite.tolerance,
        baseline=baseline,
        lacking=first.lacking,
        divergences=divergences(asked.baseline, out) if asked.baseline else {},
    )
    comparison = settle(found, gate.judge, first.again, asked.repeats)
    gate.store_in(out, comparison.candidate)
    write_junit(comparison, gate.title, out / JUNIT)
    run = Run.read(out)
    report = describe_run(run)
    write_text(out / SUMMARY, summaries.markdown(comparison, gate.title, report.notices))
    write_report(with_comparison(report, comparison, run), out)
    return Judged(comparison, gate.title, report.notices)


def _read_baseline(asked: Regression) -> ResultSet | None:
    if asked.baseline is None:
        if asked.update_baseline:
            raise InputError("--update-baseline needs --baseline, the file to write.")
        return None
    if asked.update_baseline:
        check_replaceable(asked.baseline)
        return None
    if not asked.baseline.exists():
        raise InputError(
            f"{asked.baseline}: there is no such baseline. --update-baseline makes it."
        )
    return read_results(asked.baseline)


def _expectations(suite: Suite) -> list[Expectation]:
    own = [words for entry in suite.scenarios or () for words in entry.expect or ()]
    return [Expectation.stored(words) for words in dict.fromkeys((*suite.expect, *own))]


def check_expectations(suite: Suite, path: Path) -> None:
    """Refuse what no result could meet, and what none could break."""
    full_score = 1 if suite.navsim else 100
    for expectation in _expectations(suite):
        words = expectation.words
        if (expectation.minimum_score or 0) > full_score:
            raise InputError(f"{path}: {words!r} cannot be met: the full score is {full_score}.")
        if suite.navsim and (expectation.measure or words in _ONLY_ON_ROUTES[suite.navsim.metric]):
            raise InputError(f"{path}: {suite.navsim.metric} does not measure {words!r}.")
    if (suite.tolerance or 0) >= full_score:
        raise InputError(f"{path}: the tolerance must be below the full score, {full_score}.")
    if suite.navsim and len(suite.seeds) > 1:
        raise InputError(f"{path}: NAVSIM scenes run with one seed.")
