"""The changes in sub-scores and slices between two sets of scored scenes, as tables and JSON."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ipad_eval.report.content import Table
from ipad_eval.results.comparison import Comparison
from ipad_sim.core.errors import InputError

if TYPE_CHECKING:
    from ipad_eval.results.scene_changes import Change

_HEADINGS = ("", "Scenes", "Baseline", "Candidate", "Difference", "Lower in", "Higher in")


def change_tables(comparison: Comparison, by: Sequence[str] = ()) -> list[Table]:
    """The sub-scores' table, then one for each aspect in `by`. Routes have neither."""
    if comparison.candidate.scenes is None:
        if by:
            raise InputError("--by groups scored NAVSIM scenes, and these results are of routes.")
        return []
    from ipad_eval.report.scene_tables import spelt_out
    from ipad_eval.results.scene_changes import slice_changes, sub_score_changes
    from ipad_eval.results.slices import aspect_named

    changes = {spelt_out(name): each for name, each in sub_score_changes(comparison).items()}
    tables = [_table("Sub-score, mean of scenes", changes)] if changes else []
    slices = slice_changes(comparison) if by else {}
    for aspect in (aspect_named(name, slices) for name in by):
        tables.append(_table(f"Score by {aspect.value}", slices[aspect]))
    return tables


def stage_tables(comparison: Comparison) -> list[Table]:
    """One, if both sides have the same two stages."""
    titles = {"stage_one": "Stage one", "stage_two": "Stage two", "combined": "Combined"}
    rows = [
        (titles[name], f"{old.mean:.4f}", f"{each.candidate.mean:.4f}", f"{gain.mean:+.4f}")
        for name, each in comparison.stages.items()
        if (old := each.baseline) and (gain := each.difference)
    ]
    headings = ("", "Baseline", "Candidate", "Difference")
    return [Table("Score by stage, against the baseline", headings, rows)] if rows else []


def changes_as_json(comparison: Comparison) -> dict[str, Any]:
    if comparison.candidate.scenes is None:
        return {}
    from ipad_eval.results.scene_changes import slice_changes, sub_score_changes

    return {
        "sub_scores": _plain(sub_score_changes(comparison)),
        "slices": {by.value: _plain(each) for by, each in slice_changes(comparison).items()},
    }


def _plain(changes: Mapping[str, "Change"]) -> dict[str, Any]:
    return {name: change._asdict() for name, change in changes.items()}


def _table(title: str, changes: Mapping[str, "Change"]) -> Table:
    rows = [
        (name, f"{count:,}", f"{old:.4f}", f"{new:.4f}", f"{gain:+.4f}", f"{down:,}", f"{up:,}")
        for name, (count, old, new, gain, down, up) in changes.items()
    ]
    return Table(title, _HEADINGS, rows)
