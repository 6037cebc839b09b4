"""The job behind `ipad search`: drive the cases that each space's search asks for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ipad_eval.backends.embedded import Embedded
from ipad_eval.backends.request import Request, Trial, definition
from ipad_eval.jobs.regress.regress import check_expectations
from ipad_eval.jobs.regress.suite import read_suite
from ipad_eval.jobs.search.boundary import Bracket
from ipad_eval.jobs.search.findings import write_findings
from ipad_eval.jobs.search.page import describe_search
from ipad_eval.jobs.search.spaces import Finding, Space, SuiteFile, list_spaces
from ipad_eval.report.page import write_report
from ipad_eval.results.drive_causes import mishaps, plain_cause
from ipad_eval.results.drives import read_stored
from ipad_eval.results.expectations import Expectation, unmet
from ipad_eval.results.reading import result_of
from ipad_eval.runner.dispatch import Rounds, run_rounds
from ipad_eval.runner.job import Execution, Failure, Item, Job, Outcome
from ipad_eval.runner.outputs import check_inputs
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.plugins import Plugins
from ipad_eval.runner.store import Record
from ipad_eval.runner.worker import Worker

KIND = "search"
_NOISY = "The planner does not repeat itself, so a case near the boundary may pass another time."


def search_suite(
    path: Path,
    planner: PlannerSpec,
    out: Path,
    execution: Execution,
    *,
    budget: int | None = None,
    seed: int = 0,
    towns: Path | None = None,
) -> list[Space]:
    """Run or resume the search, then write `found.yaml`, `cases.csv`, the picture and the page."""
    check_inputs(out, KIND, [path])
    suite = read_suite(path)
    check_expectations(suite, path)
    source = SuiteFile(suite, path.absolute(), towns or suite.towns, out)
    spaces = list_spaces(source, budget, seed)
    ends = [trial for space in spaces for trial in _trials_at_the_ends(source, space)]
    title, plugins = suite.title or path.stem, Plugins.load(suite.plugins)
    request = Request(title, planner, ends, source.towns, replays=False, plugins=plugins)
    backend = Embedded()
    job, execution = backend.prepare(request, execution)
    identity = {
        "simulator": backend.simulator,
        "planner": planner.hash,
        "routes and ranges": [(definition(trial.route), trial.seed) for trial in ends],
        "seed": seed,
        **backend.identity(request),
    }
    with run_rounds(
        _CaseJob(job),
        _rounds(source, spaces, backend.deadline_s),
        out,
        kind=KIND,
        identity=identity,
        execution=execution,
        most_items=sum(space.search.budget for space in spaces),
    ):
        write_findings(source, spaces, planner.label)
        write_report(describe_search(spaces, planner, title, out, seed), out)
    return spaces


@dataclass(frozen=True)
class _CaseJob(Job):
    """Keeps each drive's result alone. `regress` on what is found gives traces and replays."""

    driving: Job

    def inputs(self) -> Sequence[Path]:
        return self.driving.inputs()

    def is_current(self, item: Item, result: Mapping[str, Any]) -> bool:
        return result.get("definition") == definition(item.payload.route)

    def start(self, worker: Worker) -> Callable[[Item], Outcome | Failure]:
        drive = self.driving.start(worker)

        def drive_case(item: Item) -> Outcome | Failure:
            if isinstance(answer := drive(item), Failure):
                return answer
            return Outcome({**answer.result, "definition": definition(item.payload.route)})

        return drive_case


def _trials_at_the_ends(source: SuiteFile, space: Space) -> Sequence[Trial]:
    """Making them refuses a range that the route cannot take, before anything is driven."""
    cases = zip(*((each.low, each.high) for each in space.search.ranges), strict=True)
    return source.trials([space.entry_at(case) for case in cases], space.origin)


def _rounds(source: SuiteFile, spaces: Sequence[Space], deadline_s: float) -> Rounds:
    """All the spaces' searches side by side."""
    searches = [space.search.rounds() for space in spaces]
    wanted = {number: next(search) for number, search in enumerate(searches)}
    while wanted:
        items = {}
        for number, cases in wanted.items():
            space = spaces[number]
            trials = source.trials([space.entry_at(case) for case in cases], space.origin)
            for case, trial in zip(cases, trials, strict=True):
                name = f"{space.name}, {space.describe(case)}"
                items[number, case] = Item(name, trial, deadline_s=deadline_s)
        record_of = yield list(items.values())
        for (number, case), item in items.items():
            spaces[number].findings[case] = _judge(source, spaces[number], record_of(item.id))
        for number, cases in list(wanted.items()):
            verdicts = [spaces[number].findings[case].failed for case in cases]
            try:
                wanted[number] = searches[number].send(verdicts)
            except StopIteration:
                del wanted[number]
                _choose_if_none_passed(spaces[number])


def _choose_if_none_passed(space: Space) -> None:
    """With no boundary to narrow towards, the failure with the best score is the mildest."""
    scores = {case: each.result.score for case, each in space.findings.items() if each.result}
    if scores and not space.search.cases(False):
        space.search.brackets = [Bracket(max(scores, key=scores.__getitem__), None)]


def _judge(source: SuiteFile, space: Space, record: Record) -> Finding:
    if record.result is None:
        return Finding(None, problem=record.problem)
    drive = read_stored(record.result, f"{source.out}: {record.id}")
    space.warnings |= dict.fromkeys([*drive.notices, *[_NOISY] * (drive.repeatable is False)])
    result = result_of(drive)
    if result.problem:
        return Finding(None, problem=result.problem)
    expected = map(Expectation.parse, space.entry.expect or source.suite.expect)
    return Finding(result, unmet(expected, result), "", plain_cause(drive), mishaps(drive))
