"""The picture of a search: a panel for each pair of ranges."""

import io
import itertools
import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.spatial import KDTree

from ipad_eval.jobs.search.boundary import BoundarySearch
from ipad_eval.jobs.search.spaces import Space
from ipad_eval.report.content import printable

MAX_PANELS = 12
_COLUMNS = 3
_SHADING_CELLS = 300
_RED, _PALE_RED = "#d55e00", "#fbe3d2"
_MARKS = {
    False: {"label": "passed", "marker": "o", "color": "#0072b2", "markersize": 3},
    True: {"label": "failed", "marker": "x", "color": _RED, "markersize": 4},
    None: {"label": "no result", "marker": "s", "color": "#777777", "markersize": 4},
}
_FOUND = {
    "label": "in found.yaml",
    "marker": "o",
    "color": "black",
    "markersize": 10,
    "mfc": "none",
}


def draw_boundaries(spaces: Sequence[Space], planner: str) -> bytes:
    """A PNG. If not all panels fit, those of spaces with failures go first."""
    panels = [
        (space, pair)
        for space in sorted(spaces, key=lambda space: not space.search.brackets)
        for pair in _pairs(len(space.search.ranges))
    ]
    shown = panels[:MAX_PANELS]
    columns = min(len(shown), _COLUMNS)
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(1 + 5 * columns, 0.8 + 4 * rows), dpi=110, layout="constrained")
    for number, (space, pair) in enumerate(shown, 1):
        _draw(figure.add_subplot(rows, columns, number), space, pair)
    cut = f"; {len(shown)} of {len(panels)} panels" if len(shown) < len(panels) else ""
    figure.suptitle(_label(f"{planner} (embedded{cut})", 55 * columns))
    used = [marks for key, marks in _MARKS.items() if any(s.search.cases(key) for s in spaces)]
    used += [_FOUND] if any(space.search.brackets for space in spaces) else []
    handles = [Line2D([], [], linestyle="none", **marks) for marks in used]  # type: ignore[arg-type]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(used), frameon=False)
    figure.savefig(picture := io.BytesIO(), format="png")
    return picture.getvalue()


def _pairs(count: int) -> list[tuple[int, ...]]:
    return list(itertools.combinations(range(count), min(count, 2)))


def _draw(axes: Axes, space: Space, pair: Sequence[int]) -> None:
    """With one range, the other axis is the score."""
    search, found = space.search, [bracket.failing for bracket in space.search.brackets]
    if len(search.ranges) <= 2 and search.cases(True) and search.cases(False):
        _shade(axes, search)
    groups = [(search.cases(key), marks) for key, marks in _MARKS.items()] + [(found, _FOUND)]
    for cases, marks in groups:
        results = [space.findings[case].result for case in cases]
        scores = [result.score if result else 0.0 for result in results]
        ys = [case[pair[1]] for case in cases] if pair[1:] else scores
        axes.plot([case[pair[0]] for case in cases], ys, linestyle="none", **marks)  # type: ignore[arg-type]
    axes.use_sticky_edges = False
    if not pair[1:]:
        axes.set_ylim(-5, 105)
    axes.set_title(_label(space.name, 55), fontsize=10)
    axes.set_xlabel(_label(search.ranges[pair[0]].name, 55))
    axes.set_ylabel(_label(search.ranges[pair[1]].name, 40) if pair[1:] else "Driving score")


def _shade(axes: Axes, search: BoundarySearch) -> None:
    """Where the nearest case is a failure."""
    steps = np.linspace(0, 1, _SHADING_CELLS)
    grid = np.stack(np.meshgrid(*[steps] * len(search.ranges)), axis=-1)
    failing, passing = (KDTree(search.shares(search.cases(key))) for key in (True, False))
    lead = passing.query(grid)[0] - failing.query(grid)[0]
    values = [each.low + steps * (each.high - each.low) for each in search.ranges]
    if len(values) == 1:
        values, lead = [values[0], np.array([-5.0, 105.0])], np.stack([lead, lead])
    axes.contourf(*values, lead, levels=[0, np.inf], colors=[_PALE_RED])
    axes.contour(*values, lead, levels=[0], colors=[_RED], linewidths=0.8)


def _label(text: str, width: int) -> str:
    """A user's text, which Matplotlib must not read as a formula."""
    return textwrap.fill(printable(text), width, max_lines=2).replace("$", r"\$")
