"""Plain text that fits the window: paragraphs, columns and tables."""

import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.cells import cell_len, chop_cells

from ipad_eval.report.content import Table, printable

ITEMS_SHOWN = 5
"""Of any list that grows with the run."""

_GAP = "  "
_WORD = re.compile(r"[\d.]+ (?:m/s|m|s)\b\S*|\S+")
"""A figure stays with its unit."""
_NARROWEST = 20
_LEAST_FOR_TEXT = 36
"""A last column with less room than this goes below its row."""


def window_width() -> int:
    """`COLUMNS`, or else the terminal's width. It is 80 in a log or a notebook."""
    return max(shutil.get_terminal_size().columns, _NARROWEST)


def wrapped(text: str, hanging: str = "  ") -> str:
    """A paragraph, whose later lines are indented further than its first."""
    indent = " " * (len(text) - len(text.lstrip(" ")))
    first, *later = _lines(text, window_width() - len(indent), len(hanging))
    return "\n".join([indent + first, *(indent + hanging + line for line in later)])


def paragraphs(texts: Iterable[str]) -> str:
    return "\n".join(map(wrapped, texts))


def listing(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """Short cells in aligned columns, and then each row's last cell, which may be long."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = _widths(rows)[:-1]
    used = len(indent) + sum(widths) + len(_GAP) * len(widths)
    room, longest = window_width() - used, max(cell_len(row[-1]) for row in rows)
    lines = []
    for *short, text in rows:
        if room < min(longest, _LEAST_FOR_TEXT):
            lines.append(wrapped(indent + ": ".join(filter(None, short))))
            lines += [wrapped(indent + _GAP + text, hanging="")] if text else []
            continue
        start = indent + "".join(_left(*each) + _GAP for each in zip(short, widths, strict=True))
        first, *later = _lines(text, room)
        lines += [(start + first).rstrip(), *(" " * used + line for line in later)]
    return "\n".join(lines)


def table(figures: Table) -> str:
    """As it is if that fits, else on its side, else in several parts."""
    rows = [[printable(cell) for cell in row] for row in (figures.headings, *figures.rows)]
    if _span(rows) > window_width() and len(rows) < len(rows[0]):
        rows = [list(column) for column in zip(*rows, strict=True)]
    parts = [[row[:2] for row in rows]]
    for place in range(2, len(rows[0])):
        wider = [[*cells, row[place]] for cells, row in zip(parts[-1], rows, strict=True)]
        if _span(wider) <= window_width():
            parts[-1] = wider
        else:
            parts.append([[row[0], row[place]] for row in rows])
    title = [wrapped(figures.title)] if figures.title else []
    return "\n".join([*title, "\n\n".join(map(_aligned, parts))])


def some(names: Iterable[str]) -> str:
    """The first few, and how many more there are."""
    every = list(names)
    more = len(every) - ITEMS_SHOWN
    return ", ".join(every[:ITEMS_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def near(path: Path) -> str:
    """A path as short as the working folder allows."""
    inside = path.is_absolute() and path.is_relative_to(Path.cwd())
    return printable(str(path.relative_to(Path.cwd()) if inside else path))


def pointer(name: str, path: Path) -> str:
    """The path stays in one piece, so that it can be clicked or copied."""
    line = f"{name}: {near(path)}"
    return line if cell_len(line) <= window_width() else f"{name}:\n{near(path)}"


def _lines(text: str, width: int, hanging: int = 0) -> list[str]:
    """Breaks at spaces, and within a word that no line could hold, unless it is a path."""
    lines = [""]
    room = max(width - hanging, 1)
    for word in _WORD.findall(printable(text)):
        for piece in [word] if "/" in word else chop_cells(word, room):
            joined = f"{lines[-1]} {piece}".lstrip()
            if lines[-1] and cell_len(joined) > (room if lines[1:] else width):
                lines.append(piece)
            else:
                lines[-1] = joined
    return lines


def _aligned(rows: list[list[str]]) -> str:
    if _span(rows) > window_width():
        return paragraphs(f"{name}: {figure}" if name else figure for name, figure in rows)
    first, *others = _widths(rows)
    return "\n".join(
        _GAP.join([_left(name, first), *map(_right, figures, others)]).rstrip()
        for name, *figures in rows
    )


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*rows, strict=True)]


def _span(rows: Sequence[Sequence[str]]) -> int:
    return sum(_widths(rows)) + len(_GAP) * (len(rows[0]) - 1)


def _left(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def _right(text: str, width: int) -> str:
    return " " * (width - cell_len(text)) + text
