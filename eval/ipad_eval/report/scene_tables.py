"""Tables that say where a scored run lost its score."""

from collections.abc import Sequence

from ipad_eval.report.content import Table
from ipad_eval.results.scenes import SCORE, SceneCause, Values
from ipad_eval.results.scores import Results
from ipad_eval.results.slices import Aspect, aspect_named
from ipad_eval.runner.store import Run
from ipad_sim.core.errors import InputError


def initials(column: str) -> str:
    """A sub-score's usual short name."""
    return "Score" if column == SCORE else SceneCause(column).initials


def tables_of(results: Results) -> list[Table]:
    tables = [_stages(results), _offers(results)]
    tables += [_slices(results, by) for by, slices in results.slices.items() if len(slices) > 1]
    return [table for table in tables if table]


def slices_asked_for(run: Run, aspects: Sequence[str]) -> list[Table]:
    """For `--by`."""
    if run.kind != "score":
        raise InputError(f"--by groups scored scenes, and {run.folder} holds `ipad {run.kind}`.")
    results = Results.of(run)
    return [_slices(results, aspect_named(name, results.slices)) for name in aspects]


def _stages(results: Results) -> Table | None:
    if results.totals is None:
        return None
    columns = (SCORE, *results.rules.sub_scores)
    rows = [
        ["Stage one", *_figures(results.totals.first, columns)],
        ["Stage two, weighted", *_figures(results.totals.second, columns)],
    ]
    return Table("The two stages", ["", *map(initials, columns)], rows)


def _offers(results: Results) -> Table | None:
    failures, best = results.failures_by_offer, results.best_of_n
    if failures is None or best is None:
        return None
    rows = [
        ["Never proposed", f"{failures['never_proposed']:,}", f"{1 - best['best']:.4f}"],
        [
            "Proposed and not chosen",
            f"{failures['not_chosen']:,}",
            f"{best['best'] - best['chosen']:.4f}",
        ],
    ]
    return Table("Where a better plan was lost", ["", "Failed scenes", "Score lost"], rows)


def _slices(results: Results, aspect: Aspect) -> Table:
    columns = (SCORE, *results.rules.sub_scores)
    rows = [
        [label, f"{count:,}", f"{passed / count:.1%}", *_figures(means, columns)]
        for label, (count, passed, means) in results.slices[aspect].items()
    ]
    headings = ["", "Scenes", "Passed", *map(initials, columns)]
    return Table(f"Scenes by {aspect.value}", headings, rows, folded=True)


def _figures(values: Values, columns: Sequence[str]) -> list[str]:
    return [f"{values[name]:.4f}" if name in values else "" for name in columns]
