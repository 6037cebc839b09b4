"""A comparison as JUnit XML."""

from collections.abc import Iterator
from pathlib import Path

from junitparser import Error, Failure, JUnitXml, TestCase, TestSuite

from ipad_eval.report.comparisons import explain, findings, what_would_decide
from ipad_eval.report.content import printable, score_decimals
from ipad_eval.results.comparison import Comparison
from ipad_eval.results.verdicts import Verdict
from ipad_sim.io.files import atomic_path


def write_junit(comparison: Comparison, title: str, path: Path) -> None:
    """A case for each scenario and each other finding. Only what stops the gate is a failure."""
    suite = TestSuite(printable(title))
    suite.add_testcases(_cases(comparison, printable(title)))  # type: ignore[arg-type]
    document = JUnitXml()
    document.add_testsuite(suite)
    document.update_statistics()  # type: ignore[no-untyped-call]
    with atomic_path(path) as scratch:
        document.write(str(scratch))


def _cases(comparison: Comparison, title: str) -> Iterator[TestCase]:
    decimals = score_decimals(comparison.candidate.full_score)
    for scenario in comparison.scenarios:
        case = TestCase(printable(scenario.name), classname=title)
        happened, verdict = printable(explain(scenario, decimals)), scenario.verdict.value
        undecided = [pair for pair in scenario.pairs if pair.verdict is Verdict.UNDECIDED]
        if any(pair.verdict is Verdict.INCOMPLETE for pair in scenario.pairs):
            case.result = [Error(happened, Verdict.INCOMPLETE.value)]
        elif scenario.objection:
            case.result = [Failure(f"{scenario.objection} {happened}", verdict)]
        elif undecided:
            advice = what_would_decide(undecided[0])
            case.result = [Failure(f"It is undecided: {happened}. {advice}", verdict)]
        elif happened:
            case.system_out = f"{verdict}: {happened}"
        yield case
    for name, finding in findings(comparison).items():
        case = TestCase(f"({name})", classname=title)
        case.result = [Failure(finding, Verdict.REGRESSED.value)]
        yield case
