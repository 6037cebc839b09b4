"""NAVSIM's result CSV: ours to write, and anyone's to read."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ipad_eval.results.scenes import SCORE, SceneResult, Values
from ipad_sim.core.errors import InputError
from ipad_sim.datasets.navsim.logs import NAME_PATTERN
from ipad_sim.io.files import atomic_path
from ipad_sim.replay.rules import EPDMS, EXTENDED_COMFORT, PDMS, Rules

AGREEMENT_TOLERANCE = 1e-6

_AVERAGE_TOKENS = {PDMS: "average", EPDMS: "average_all_frames"}
_ROUNDED_TOKEN = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_MAX_BYTES = 100 << 20


@dataclass(frozen=True)
class ScoreTable:
    """A result file's metric, which its columns tell, and its rows; None for an invalid scene."""

    rules: Rules
    rows: dict[str, Values | None]

    @property
    def metric(self) -> str:
        """The metric's name and version. Scores under different ones are not comparable."""
        return f"{self.rules.name.upper()} ({self.rules.version})"

    @property
    def scenes(self) -> list[SceneResult]:
        """The rows, with the scores that the file states."""
        scenes = []
        for token, row in self.rows.items():
            if row is None:
                scenes.append(SceneResult(token=token, problem="The scene was not scored."))
            else:
                scene = SceneResult(token=token, sub_scores=dict(row))
                scenes.append(scene.judged(self.rules, min(row[SCORE], 1.0)))
        return scenes

    def means(self) -> dict[str, float]:
        """Each column's mean over all scenes, with zero for an invalid one.

        Extended comfort's is over the scenes that have it, and is left out if there are none.
        """
        means = {}
        for name in columns(self.rules):
            known = [row[name] for row in self.rows.values() if row and not math.isnan(row[name])]
            if count := len(known) if name == EXTENDED_COMFORT else len(self.rows):
                means[name] = math.fsum(known) / count
        return means


def columns(rules: Rules) -> tuple[str, ...]:
    return (*rules.sub_scores, SCORE)


def write_scores(path: Path, table: ScoreTable) -> None:
    """Write the rows and their average. A scene without a result has a score of zero."""
    names = columns(table.rules)
    rows = [(token, row is not None, row or {SCORE: 0.0}) for token, row in table.rows.items()]
    rows.append((_AVERAGE_TOKENS[table.rules], all(table.rows.values()), table.means()))
    with atomic_path(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["", "token", "valid", *names])
        for number, (token, valid, values) in enumerate(rows):
            text = token if re.fullmatch(NAME_PATTERN, token) else f"'{token}"
            numbers = [values.get(name, math.nan) for name in names]
            writer.writerow([number, text, valid, *("" if math.isnan(n) else n for n in numbers)])


def read_scores(path: Path) -> ScoreTable:
    """Read a result file of NAVSIM's or of ours. Its closing average is left out."""
    lines = _read_cells(path)
    header = next((cells for _, cells in lines if "token" in map(str.lower, cells)), [])
    header = [name.lower() for name in header]
    if any("stage_" in name for name in header):
        raise InputError(f"{path} holds two-stage EPDMS, which is not supported.")
    metrics = [r for r in _AVERAGE_TOKENS if {"valid", *columns(r)} <= set(header)]
    if len(metrics) != 1 or any(header.count(name) > 1 for name in header if name):
        raise InputError(
            f"{path} is not a result file of NAVSIM v1.1 or v2.2. It must have "
            f"the columns token, valid, {', '.join(columns(PDMS))}, or v2.2's, once each."
        )
    rows: dict[str, Values | None] = {}
    for line, cells in lines:
        try:
            if len(cells) < len(header) or any(cells[len(header) :]):
                raise ValueError(f"it has {len(cells)} cells, and the header {len(header)}")
            row = dict(zip(header, cells, strict=False))
            if row["token"].lower() in _AVERAGE_TOKENS.values():
                continue
            if _ROUNDED_TOKEN.fullmatch(row["token"]):
                raise ValueError(
                    f"a spreadsheet made a token {row['token']}. Use the original file"
                )
            if row["token"] in rows or not re.fullmatch(NAME_PATTERN, row["token"]):
                raise ValueError(f"the token {row['token']!r} is repeated or malformed")
            rows[row["token"]] = _values(row, metrics[0])
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}.") from None
    if not rows:
        raise InputError(f"{path} lists no scenes.")
    return ScoreTable(metrics[0], rows)


def disagreements(ours: ScoreTable, theirs: ScoreTable) -> dict[str, str]:
    """By token, how a scene differs between two tables of one metric, if it does."""
    found = {token: "only the other file has it" for token in theirs.rows if token not in ours.rows}
    for token, mine in ours.rows.items():
        other = theirs.rows.get(token)
        if mine is None or other is None:
            found[token] = "no valid result here" if other else "no valid result in the other file"
        elif differences := [
            f"{name} is {value:.8g} here and {other[name]:.8g} there"
            for name, value in mine.items()
            if math.isnan(value) != math.isnan(other[name])
            or abs(value - other[name]) > AGREEMENT_TOLERANCE
        ]:
            found[token] = "; ".join(differences)
    return found


def _read_cells(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The line number and trimmed cells of each row that is not blank."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is over the limit of {_MAX_BYTES >> 20} MB.")
        text = path.read_text("utf-8-sig")
        after_token = re.search(r'token"? *([,;\t])', text, re.IGNORECASE)
        delimiter = after_token[1] if after_token else ","
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a CSV file in UTF-8: {error}.") from None


def _values(row: Mapping[str, str], rules: Rules) -> Values | None:
    valid = row["valid"].lower()
    if valid not in ("true", "false"):
        raise ValueError(f"valid must be True or False, not {row['valid']!r}")
    if valid == "false":
        return None
    values = {}
    for name in columns(rules):
        try:
            values[name] = value = float(row[name].replace(",", ".") or "nan")
        except ValueError:
            value = math.inf
        if not (0 <= value <= 1 + AGREEMENT_TOLERANCE) and not (
            name == EXTENDED_COMFORT and math.isnan(value)
        ):
            raise ValueError(f"{name} must be a number from 0 to 1, not {row[name]!r}")
    return values
