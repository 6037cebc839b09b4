"""What a report shows. Jobs describe their runs in these terms, and all text stays text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ipad_eval.runner.job import Failure


@dataclass(frozen=True)
class Incident:
    """One thing that went wrong in a route or scene.

    Attributes:
        cause: The rule, in a few words.
        actor: Who or what else was involved.
    """

    cause: str
    message: str = ""
    time_s: float | None = None
    actor: str | None = None


@dataclass(frozen=True)
class Medium:
    """A picture, or an `.mp4` video, by its path within the run's folder."""

    path: str
    caption: str = ""


@dataclass(frozen=True)
class Link:
    """A row of another report, by that page's path from this one's folder."""

    path: str
    row: str
    caption: str


@dataclass(frozen=True)
class Row:
    """One route or scene.

    Attributes:
        id: The run's item.
        score: In the metric's own scale. None if there is no valid result; `incidents` says why.
        success: Whether the driving was free of faults.
        values: The table's other columns, the same for every row.
        command: The words of the command that runs this item alone. `--out` is added.
        attempts: The runner's failed attempts.
        notes: Warnings and other remarks.
        change: How its scenario compares with a baseline, where there is one.
        tags: Its situation, each as "aspect: label", which the filter also searches.
        summary: What went wrong, in one plain sentence. Empty if nothing did.
        replay: What the page's `mountReplay` needs to show the drive, as plain JSON values.
        lapses: What cost it score without being a failure.
        objection: Why it needs attention before all others, as when it fails the gate.
        links: Other pages that show it.
    """

    id: str
    score: float | None
    success: bool
    values: Mapping[str, str | float | None] = field(default_factory=dict)
    incidents: Sequence[Incident] = ()
    media: Sequence[Medium] = ()
    command: Sequence[str] = ()
    attempts: Sequence[Failure] = ()
    notes: Sequence[str] = ()
    change: str = ""
    tags: Sequence[str] = ()
    summary: str = ""
    replay: Mapping[str, Any] | None = None
    lapses: Sequence[Incident] = ()
    objection: str = ""
    links: Sequence[Link] = ()

    @property
    def outcome(self) -> str:
        if self.score is None:
            return "no result"
        return "passed" if self.success else "failed"


@dataclass(frozen=True)
class Table:
    """Formatted figures about the whole run. Each row begins with its name.

    Attributes:
        folded: Whether a page hides it until it is opened, and a terminal until it is asked for.
        remark: How to read it.
    """

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    folded: bool = False
    remark: str = ""


@dataclass(frozen=True)
class Report:
    """A whole run.

    Attributes:
        metric: The heading of the rows' scores.
        full_score: 100 or 1.
        totals: The headline figures, formatted.
        facts: What was run: planner, simulator, seed, versions.
        abilities: By ability, how many routes were a success, and of how many.
        notices: Warnings about the whole run.
        tables: What explains the totals.
        gate: The value of its `GateStatus`, if it was judged.
        lead: The main finding, in a sentence or two.
        media: Pictures of the whole run.
        glossary: What abbreviations and terms mean. A column may be one.
        synonyms: By a column's initials, the cause that a search for them means.
    """

    title: str
    metric: str
    full_score: float
    totals: Mapping[str, str]
    facts: Mapping[str, str]
    rows: Sequence[Row]
    abilities: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    notices: Sequence[str] = ()
    tables: Sequence[Table] = ()
    gate: str = ""
    lead: str = ""
    media: Sequence[Medium] = ()
    glossary: Mapping[str, str] = field(default_factory=dict)
    synonyms: Mapping[str, str] = field(default_factory=dict)

    @property
    def decimals(self) -> int:
        """How many a score is shown with."""
        return score_decimals(self.full_score)


def score_decimals(full_score: float) -> int:
    """Enough to show a ten-thousandth of the scale."""
    return 2 if full_score > 1 else 4


def share(count: int, total: int) -> str:
    """A percentage with its count: "59.2% (45 of 76)". Only all is 100%, and only none 0%."""
    percent = 100 * count / total
    if 0 < count < total:
        percent = min(max(percent, 0.1), 99.9)
    return f"{percent:.1f}% ({count:,} of {total:,})"


def printable(text: str) -> str:
    """Text on one line, without the control characters that terminals obey and XML forbids."""
    return "".join(character if character.isprintable() else " " for character in text)
