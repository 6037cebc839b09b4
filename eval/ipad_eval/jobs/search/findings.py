"""What a search found: as a suite, a table, a picture and a few lines."""

import csv
import io
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from ipad_eval.jobs.search.boundary import NARROWED_TO, Case
from ipad_eval.jobs.search.plot import draw_boundaries
from ipad_eval.jobs.search.spaces import Finding, Space, SuiteFile, as_text
from ipad_eval.report.layout import ITEMS_SHOWN, near
from ipad_eval.report.page import REPORT
from ipad_sim.io.files import write_bytes, write_text

FOUND, CASES, PLOT = "found.yaml", "cases.csv", "boundary.png"
_OUTCOMES = {True: "failed", False: "passed", None: "no result"}


def write_findings(source: SuiteFile, spaces: Sequence[Space], planner: str) -> None:
    """Without a failure there is no suite, since an empty one would pass any planner."""
    if any(space.search.brackets for space in spaces):
        write_text(source.out / FOUND, _found_suite(source, spaces, planner))
    else:
        (source.out / FOUND).unlink(missing_ok=True)
    write_text(source.out / CASES, _table(spaces))
    write_bytes(source.out / PLOT, draw_boundaries(spaces, planner))


def describe(spaces: Sequence[Space], out: Path) -> Iterator[str]:
    """Lines for a terminal. Of many spaces, those that failed most are shown."""
    worst = sorted(spaces, key=_trouble, reverse=True)[:ITEMS_SHOWN]
    if len(worst) < len(spaces):
        failing = sum(bool(space.search.cases(True)) for space in spaces)
        yield f"{failing} of {len(spaces)} scenarios have a failure. The worst {len(worst)}:"
    for space in worst:
        yield from _describe_space(space, max(ITEMS_SHOWN // len(worst), 1))
    warnings = list(warnings_of(spaces))
    yield from (f"warning: {warning}" for warning in warnings[-ITEMS_SHOWN:])
    if (more := len(warnings) - ITEMS_SHOWN) > 0:
        yield f"There are {more} more warnings."
    found = [FOUND] * any(space.search.brackets for space in spaces)
    yield f"Wrote {', '.join([*found, CASES, PLOT])} and {REPORT} to {near(out)}."


def _trouble(space: Space) -> tuple[bool, float]:
    search = space.search
    return bool(search.cases(None)), len(search.cases(True)) / len(search.failed)


def _describe_space(space: Space, most_failures: int) -> Iterator[str]:
    search = space.search
    failing, lost = search.cases(True), search.cases(None)
    yield f"{space.name}: {len(failing)} of {len(search.failed)} drives failed (embedded)."
    if failing and not search.cases(False):
        yield "  No case passed, so the boundary is outside the ranges."
    elif failing:
        yield f"  The boundary is known to {search.uncertainty():.1%} of the ranges."
    for bracket in search.brackets[:most_failures]:
        yield f"  Fails at {space.describe(bracket.failing)}: {_why(space, bracket.failing)}"
        if bracket.passing is not None:
            wide = " (a larger --budget narrows this)" * (search.width(bracket) > 2 * NARROWED_TO)
            yield f"    passes at {space.describe(bracket.passing)}{wide}"
    if (more := len(search.brackets) - most_failures) > 0:
        yield f"  {FOUND} has {more} more on the boundary."
    if lost:
        example = f"{space.describe(lost[0])}: {space.findings[lost[0]].problem}"
        yield f"  {len(lost)} have no result, such as {example}"


def warnings_of(spaces: Sequence[Space]) -> Iterator[str]:
    for space in spaces:
        if missed := sum(map(_passed_unchallenged, space.findings.values())):
            yield f"{space.name}: {missed} passed without their hazard ever firing."
    yield from dict.fromkeys(text for space in spaces for text in space.warnings)


def _passed_unchallenged(finding: Finding) -> bool:
    return finding.result is not None and finding.result.hazard_missed and not finding.unmet


def _why(space: Space, case: Case) -> str:
    finding = space.findings[case]
    causes = dict.fromkeys(cause.value for cause in finding.result.causes) if finding.result else {}
    broken = ", ".join(map(repr, finding.unmet))
    return f"{broken} ({', '.join(causes)})" if broken and causes else broken or finding.problem


def _found_suite(source: SuiteFile, spaces: Sequence[Space], planner: str) -> str:
    """The searched suite with other entries, and its paths as seen from the run's folder."""

    def relative(path: Path) -> str:
        return os.path.relpath(path.resolve(), source.out.resolve())

    suite: dict[str, Any] = {
        "title": f"{source.suite.title or source.path.stem}: where {planner} starts to fail"
    }
    own = {"title", "plugins", "scenarios", "seeds"}
    suite |= source.suite.model_dump(mode="json", exclude_unset=True, exclude=own)
    suite |= {"towns": relative(source.towns)} if source.towns else {}
    if plugins := source.suite.plugins:
        suite["plugins"] = [relative(Path(each)) if "/" in each else each for each in plugins]
    entries: dict[str, dict[str, Any]] = {}
    for space in spaces:
        for bracket in space.search.brackets:
            case = space.entry_at(bracket.failing)
            entry = case.model_dump(mode="json", exclude_unset=True, exclude={"ranges"})
            entry["sweep"] = {name: [_plain(*values)] for name, values in entry["sweep"].items()}
            if case.routes is not None and (file := source.path.parent / case.routes).is_file():
                entry["routes"] = relative(file)
            # A suite lists a route once, however many seeds it fails with.
            seeds = entries.setdefault(source.trials([case], space.origin)[0].route.id, entry)[
                "seeds"
            ]
            seeds += [seed for seed in entry["seeds"] if seed not in seeds]
    document = CommentedMap({**_compact(suite), "scenarios": list(map(_compact, entries.values()))})
    yaml, text = YAML(), io.StringIO()
    yaml.width = 200
    yaml.indent(sequence=4, offset=2)
    yaml.dump(document, text)
    return text.getvalue()


def _plain(value: Any) -> Any:
    """Text as a number, where that is written the same."""
    for kind in (int, float):
        with suppress(ValueError, TypeError):
            if str(kind(value)) == value:
                return kind(value)
    return value


def _compact(entry: dict[str, Any]) -> dict[str, Any]:
    """With each key's value on one line."""
    for key, value in entry.items():
        if isinstance(value, (dict, list)):
            entry[key] = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
            entry[key].fa.set_flow_style()
    return entry


def _table(spaces: Sequence[Space]) -> str:
    names = dict.fromkeys(each.name for space in spaces for each in space.search.ranges)
    text = io.StringIO()
    writer = csv.DictWriter(text, ["scenario", *names, "outcome", "score", "cause"])
    writer.writeheader()
    for space in spaces:
        for case, finding in space.findings.items():
            values = zip(space.search.ranges, case, strict=True)
            writer.writerow(
                {
                    "scenario": _no_formula(space.name),
                    **{each.name: as_text(value) for each, value in values},
                    "outcome": _OUTCOMES[finding.failed],
                    "score": finding.result and finding.result.score,
                    "cause": _no_formula(_why(space, case).replace("'", "")),
                }
            )
    return text.getvalue()


def _no_formula(text: str) -> str:
    """A spreadsheet would compute a route's name that starts like one."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r")) else text
