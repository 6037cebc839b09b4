"""Tables that say where a scored run lost its score."""

import math
from collections.abc import Sequence

from ipad_eval.report.content import Table, share
from ipad_eval.results.scenes import SCORE, SceneCause, Values
from ipad_eval.results.scores import Results
from ipad_eval.results.slices import Aspect, aspect_named
from ipad_eval.runner.store import Run
from ipad_sim.core.errors import InputError
from ipad_sim.replay.rules import EXTENDED_COMFORT, Rules


def initials(column: str) -> str:
    """A sub-score's usual short name."""
    return "Score" if column == SCORE else SceneCause(column).initials


def spelt_out(column: str) -> str:
    """A sub-score's name, with its initials."""
    cause = SceneCause(column)
    if cause.initials == cause.spelt_out:
        return cause.spelt_out
    return f"{cause.spelt_out} ({cause.initials})"


def tables_of(results: Results) -> list[Table]:
    tables = [_stages(results) or _sub_scores(results), _offers(results)]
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
    names = ["Score", *map(spelt_out, columns[1:])]
    stages = (_figures(each, columns) for each in (results.totals.first, results.totals.second))
    remark = (
        "Stage one is the logged scenes. Stage two is synthetic scenes that follow each, weighted "
        "by how near they start to where its plan ends."
    )
    rows = list(zip(names, *stages, strict=True))
    return Table("The two stages", ["", "Stage one", "Stage two, weighted"], rows, remark=remark)


def _sub_scores(results: Results) -> Table | None:
    means, rows = results.table.means(), []
    for name in results.rules.sub_scores:
        values = [scene.sub_scores[name] for scene in results.scenes if scene.valid]
        if known := [value for value in values if not math.isnan(value)]:
            below = share(sum(value < 1 for value in known), len(known))
            rows.append([spelt_out(name), f"{means[name]:.4f}", below])
    headings = ["", "Mean", "Scenes below 1"]
    return Table("Sub-scores", headings, rows, remark=_formula(results.rules)) if rows else None


def _formula(rules: Rules) -> str:
    product = " \N{MULTIPLICATION SIGN} ".join([*map(initials, rules.multipliers), ""])
    terms = " + ".join(f"{weight:g} {initials(name)}" for name, weight in rules.weights)
    total = sum(weight for _, weight in rules.weights)
    text = f"1 is best. A scene's score is {product}({terms}) / {total:g}"
    if EXTENDED_COMFORT in rules.sub_scores:
        text += ", with EC and its weight left out where there is no scene just before"
    return f"{text}."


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
    remark = (
        "In a failed scene, either none of the planner's proposals would have passed, or it had "
        "one and chose another. The score lost is the mean over all scenes."
    )
    headings = ["", "Failed scenes", "Score lost"]
    return Table("Where a better plan was lost", headings, rows, remark=remark)


def _slices(results: Results, aspect: Aspect) -> Table:
    columns = (SCORE, *results.rules.sub_scores)
    rows = [
        [label, f"{count:,}", share(passed, count), *_figures(means, columns)]
        for label, (count, passed, means) in results.slices[aspect].items()
    ]
    headings = ["", "Scenes", "Passed", *map(initials, columns)]
    return Table(f"Scenes by {aspect.value}", headings, rows, folded=True)


def _figures(values: Values, columns: Sequence[str]) -> list[str]:
    return [f"{values[name]:.4f}" if name in values else "" for name in columns]
