"""NAVSIM's result CSV: ours to write, and anyone's to read."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ipad_eval.results.scene_metrics import TWO_STAGE, metric_label
from ipad_eval.results.scenes import SCORE, SceneResult, Values
from ipad_eval.results.two_stage import StageTotals
from ipad_sim.core.errors import InputError
from ipad_sim.datasets.navsim.logs import NAME_PATTERN
from ipad_sim.io.files import atomic_path, read_bytes
from ipad_sim.replay.rules import EPDMS, EXTENDED_COMFORT, PDMS, Rules

AGREEMENT_TOLERANCE = 1e-6
BEFORE_THE_FILTER = (
    "from code before 29 September 2025, which leaves the human filter out of the score"
)

_CLOSING_ROWS = {
    PDMS.name: ("average",),
    EPDMS.name: ("average_all_frames",),
    TWO_STAGE.name: tuple(
        f"extended_pdm_score_{part}" for part in ("stage_one", "stage_two", "combined")
    ),
}
_ANY_CLOSING_ROW = {name for names in _CLOSING_ROWS.values() for name in names}
_STAGE_SUFFIXES = {1: "_stage_one", 2: "_stage_two"}
_UNFILTERED_GAP = 0.02
_UNFILTERED_ROWS = 3
_ROUNDED_TOKEN = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_MAX_BYTES = 100 << 20


@dataclass(frozen=True)
class ScoreTable:
    """A result file.

    Attributes:
        rules: The metric, which the columns tell. They do not tell one-stage EPDMS's traffic.
        rows: By token; None for an invalid scene.
        stages: Under two-stage EPDMS, 1 or 2 for each valid scene.
        totals: Its closing rows, which the scenes' rows lack the weights for.
    """

    rules: Rules
    rows: dict[str, Values | None]
    stages: Mapping[str, int] = field(default_factory=dict)
    totals: StageTotals | None = None

    @property
    def metric(self) -> str:
        """The metric's name and version. Scores under different ones are not comparable."""
        before = f", {BEFORE_THE_FILTER}" if self.predates_filter else ""
        return metric_label(self.rules) + before

    @cached_property
    def predates_filter(self) -> bool:
        """Whether scores are lower than their sub-scores give: see `BEFORE_THE_FILTER`."""
        rows = [row for row in self.rows.values() if row]
        if not (rows and self.rules.human_filter):
            return False
        sub_scores = {name: [row[name] for row in rows] for name in self.rules.sub_scores}
        gaps = self.rules.total(sub_scores) - [row[SCORE] for row in rows]
        return bool((gaps > _UNFILTERED_GAP).sum() >= _UNFILTERED_ROWS)

    @property
    def scenes(self) -> list[SceneResult]:
        """The rows, with the scores that the file states."""
        scenes = []
        for token, row in self.rows.items():
            if row is None:
                scenes.append(SceneResult(token=token, problem="The scene was not scored."))
            else:
                scene = SceneResult(token=token, sub_scores=dict(row), stage=self.stages.get(token))
                scenes.append(scene.judged(self.rules, min(row[SCORE], 1.0)))
        return scenes

    def means(self) -> dict[str, float]:
        """The last row: each column's mean over all scenes, with zero for an invalid one.

        Extended comfort's is over the scenes that have it, and is left out if there are none.
        """
        if self.totals is not None:
            first, second, combined = self.totals
            return {**_staged(first, 1), **_staged(second, 2), SCORE: combined}
        means = {}
        for name in columns(self.rules):
            known = [row[name] for row in self.rows.values() if row and not math.isnan(row[name])]
            if count := len(known) if name == EXTENDED_COMFORT else len(self.rows):
                means[name] = math.fsum(known) / count
        return means

    def closing_rows(self) -> dict[str, Values]:
        """The rows after the scenes', by the name in their token column."""
        rows: list[Values] = [self.means()]
        if self.totals is not None:
            rows[:0] = _staged(self.totals.first, 1), _staged(self.totals.second, 2)
        return dict(zip(_CLOSING_ROWS[self.rules.name], rows, strict=True))


def columns(rules: Rules) -> tuple[str, ...]:
    """Those that follow `token` and `valid`."""
    suffixes = _STAGE_SUFFIXES.values() if rules == TWO_STAGE else [""]
    return (*(name + suffix for suffix in suffixes for name in rules.sub_scores), SCORE)


def write_scores(path: Path, table: ScoreTable) -> None:
    """Write the rows and their totals. A scene without a result has a score of zero."""
    names, complete = columns(table.rules), all(table.rows.values())
    rows = [
        (token, row is not None, _staged(row or {SCORE: 0.0}, table.stages.get(token)))
        for token, row in table.rows.items()
    ]
    rows += [(name, complete, dict(values)) for name, values in table.closing_rows().items()]
    with atomic_path(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["", "token", "valid", *names])
        for number, (token, valid, values) in enumerate(rows):
            text = token if re.fullmatch(NAME_PATTERN, token) else f"'{token}"
            numbers = [values.get(name, math.nan) for name in names]
            writer.writerow([number, text, valid, *("" if math.isnan(n) else n for n in numbers)])


def read_scores(path: Path) -> ScoreTable:
    """Read a result file of NAVSIM's or of ours. A closing plain average is left out."""
    lines = _read_cells(path)
    header = next((cells for _, cells in lines if "token" in map(str.lower, cells)), [])
    header = [name.lower() for name in header]
    metrics = [r for r in (PDMS, EPDMS, TWO_STAGE) if {"valid", *columns(r)} <= set(header)]
    if len(metrics) != 1 or any(header.count(name) > 1 for name in header if name):
        raise InputError(
            f"{path} is not a result file of NAVSIM v1.1 or v2.2. It must have "
            f"the columns token, valid, {', '.join(columns(PDMS))}, or v2.2's, once each."
        )
    (rules,) = metrics
    rows: dict[str, Values | None] = {}
    stages, closing = {}, {}
    for line, cells in lines:
        try:
            if len(cells) < len(header) or any(cells[len(header) :]):
                raise ValueError(f"it has {len(cells)} cells, and the header {len(header)}")
            row = dict(zip(header, cells, strict=False))
            token, stage = row["token"], _stage_of(row, rules)
            if token.lower() in _ANY_CLOSING_ROW:
                if rules == TWO_STAGE:
                    closing[token.lower()] = _values(row, rules, stage)
                continue
            if _ROUNDED_TOKEN.fullmatch(token):
                raise ValueError(f"a spreadsheet made a token {token}. Use the original file")
            if token in rows or not re.fullmatch(NAME_PATTERN, token):
                raise ValueError(f"the token {token!r} is repeated or malformed")
            rows[token] = _values(row, rules, stage) if _is_valid(row) else None
            if stage and rows[token]:
                stages[token] = stage
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}.") from None
    if not rows:
        raise InputError(f"{path} lists no scenes.")
    if rules != TWO_STAGE:
        return ScoreTable(rules, rows)
    if absent := [name for name in _CLOSING_ROWS[rules.name] if name not in closing]:
        raise InputError(f"{path} lacks its closing row {absent[0]}. Use the original file.")
    first, second, combined = (closing[name] for name in _CLOSING_ROWS[rules.name])
    return ScoreTable(rules, rows, stages, StageTotals(first, second, combined[SCORE]))


def disagreements(ours: ScoreTable, theirs: ScoreTable) -> dict[str, str]:
    """By token, how a scene differs between two tables of one metric, if it does."""
    found = {token: "only the other file has it" for token in theirs.rows if token not in ours.rows}
    for token, mine in ours.rows.items():
        other = theirs.rows.get(token)
        if mine is None or other is None:
            found[token] = "no valid result here" if other else "no valid result in the other file"
        elif how := _differences(mine, other):
            found[token] = how
    return found


def closing_disagreements(ours: ScoreTable, theirs: ScoreTable) -> dict[str, str]:
    """The same for the closing rows of two stages, which can differ where no scene does."""
    others = theirs.closing_rows()
    found = {name: _differences(row, others[name]) for name, row in ours.closing_rows().items()}
    return {name: how for name, how in found.items() if how}


def _differences(mine: Values, other: Values) -> str:
    return "; ".join(
        f"{name} is {value:.8g} here and {other[name]:.8g} there"
        for name, value in mine.items()
        if math.isnan(value) != math.isnan(other[name])
        or abs(value - other[name]) > AGREEMENT_TOLERANCE
    )


def _staged(values: Values, stage: int | None) -> dict[str, float]:
    """Under the columns of a stage, if there are stages."""
    suffix = _STAGE_SUFFIXES[stage] if stage else ""
    return {name if name == SCORE else name + suffix: value for name, value in values.items()}


def _stage_of(row: Mapping[str, str], rules: Rules) -> int | None:
    """A scene fills its own stage's columns, and leaves the others empty."""
    if rules != TWO_STAGE:
        return None
    return 1 if row[rules.sub_scores[0] + _STAGE_SUFFIXES[1]] else 2


def _read_cells(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The line number and trimmed cells of each row that is not blank."""
    try:
        text = read_bytes(path, _MAX_BYTES).decode("utf-8-sig")
        header = next((line for line in text.splitlines() if "token" in line.lower()), ",")
        delimiter = csv.Sniffer().sniff(header[:1000], ",;\t").delimiter
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True
        )
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a CSV file in UTF-8: {error}.") from None


def _is_valid(row: Mapping[str, str]) -> bool:
    if row["valid"].lower() not in ("true", "false"):
        raise ValueError(f"valid must be True or False, not {row['valid']!r}")
    return row["valid"].lower() == "true"


def _values(row: Mapping[str, str], rules: Rules, stage: int | None) -> Values:
    values = dict.fromkeys((*rules.sub_scores, SCORE), math.nan)
    for name, column in zip(values, _staged(values, stage), strict=True):
        try:
            values[name] = value = float(row[column].replace(",", ".") or "nan")
        except ValueError:
            value = math.inf
        if not (0 <= value <= 1 + AGREEMENT_TOLERANCE) and not (
            name == EXTENDED_COMFORT and math.isnan(value)
        ):
            raise ValueError(f"{column} must be a number from 0 to 1, not {row[column]!r}")
    return values
