"""The report's charts, as PNG data addresses."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ipad_eval.jobs.probe.findings import TESTS
from ipad_eval.jobs.probe.metrics import Category
from ipad_eval.jobs.probe.projection import Case
from ipad_eval.jobs.probe.stops import LEVEL, Cue
from ipad_eval.jobs.probe.summary import Json, selected_figures
from ipad_eval.jobs.probe.verdict import DISTANCE, HEIGHT, LEANING

_WIDTH_IN = 13.0
_CATEGORIES = [category.name.lower() for category in Category]
_COLOURS = {"horizontal": "#0072b2", "vertical": "#d55e00", "distance": "#009e73"}
_EQUAL_HEIGHT = "#cc79a7"
_SIDES = ("out", "up", "in", "down")
_POINTING = {HEIGHT: _COLOURS["vertical"], DISTANCE: _COLOURS["distance"], None: "0.35"}


def verdict(planner: Json) -> str:
    """Its stop against the vehicle's distance; and beside that every test, if it responds."""
    figure, panels = _panels(2 if planner["evidence"] else 1, 4.4)
    _stops(panels[0], planner)
    if planner["evidence"]:
        _evidence(panels[1], planner["evidence"])
    else:
        figure.set_figwidth(_WIDTH_IN / 2)
    return _address(figure)


def _stops(panel: Axes, planner: Json) -> None:
    own = planner["stops"]["curves"]
    distances_m, stops_m = np.array(own["distances_m"])[:, LEVEL], np.array(own["stops_m"])
    panel.plot(distances_m, stops_m[:, LEVEL], "o-", color="0.1", label="level road", zorder=3)
    for cue, colour, labels in (
        (Cue.GRADE, _COLOURS["vertical"], ("downhill", "uphill")),
        (Cue.PITCH, _COLOURS["horizontal"], ("nose up", "nose down")),
    ):
        for shot, style, label in zip(cue.shots, ("v--", "^-"), labels, strict=True):
            panel.plot(
                distances_m, stops_m[:, shot], style, color=colour, label=label, markersize=5
            )
    if planner["untrained"]:
        twin_m = np.array(planner["untrained"]["stops"]["curves"]["stops_m"])[:, LEVEL]
        panel.plot(distances_m, twin_m, ":", color="0.5", label="untrained")
    ends = "its plan" if planner["stops"]["reading"] == "plan" else "its best-rated candidate"
    panel.set(
        title="Where it means to stop",
        xlabel="true distance to the stopped vehicle, m",
        ylabel=f"end of {ends}, m",
    )
    panel.legend(frameon=False, ncols=2)


def _evidence(panel: Axes, evidence: Sequence[Json]) -> None:
    panel.axvspan(-LEANING, LEANING, color=_POINTING[DISTANCE], alpha=0.1, linewidth=0)
    for row, test in enumerate(evidence):
        untrained = test["untrained"]
        panel.plot(untrained, [row + 0.22] * len(untrained), "x", color="0.6")
        if test["value"] is not None and test["interval"]:
            colour = _POINTING[test["points_to"]]
            panel.plot(test["interval"], [row, row], color=colour, linewidth=2)
            panel.plot(test["value"], row, "o", color=colour, mfc=colour if test["sound"] else "w")
    for place in (0, 1):
        panel.axvline(place, color="0.7", linewidth=0.8, zorder=0)
    panel.set_yticks(range(len(evidence)), [TESTS[test["test"]] for test in evidence])
    panel.set_xticks([0, 0.5, 1], ["0\nreads distance", "0.5", "1\nonly height"])
    panel.set(title="Every test (crosses: untrained)", ylim=(len(evidence) - 0.4, -0.6))


def curves(planner: Json) -> str:
    """Coherence, VD-EI and the deltas' size, by layer."""
    figure, (coherence, entanglement, norms) = _panels(3, 4.6)
    layers = planner["layers"]
    untrained = planner["untrained"]["layers"] if planner["untrained"] else []
    lines = [(axis, False, axis, colour) for axis, colour in _COLOURS.items()]
    for axis, equal_height, label, colour in [
        *lines,
        ("distance", True, "distance at equal height", _EQUAL_HEIGHT),
    ]:
        own, fresh = (
            [each["equal_height"] if equal_height else each for each in side]
            for side in (layers, untrained)
        )
        spans = [each["intervals"][axis] for each in own]
        _curve(coherence, [each["coherence"][axis] for each in own], spans, label, colour)
        coherence.plot([each["coherence"][axis] for each in fresh], ":", color=colour)
        sizes = [each["delta_norms"][axis] for each in own]
        shares = [
            size / (layer["feature_norm"] or 1) for size, layer in zip(sizes, layers, strict=True)
        ]
        norms.plot(shares, "o-", color=colour, markersize=4)
    null = np.array([layer["shuffled"]["distance"]["interval"] for layer in layers])
    coherence.fill_between(range(len(layers)), *null.T, color="0.6", label="shuffled labels")
    for key, label, colour in (
        ("vd_ei_paper", "paper's", "0.1"),
        ("vd_ei_code", "code's", "#e69f00"),
    ):
        spans = [layer["intervals"][key] for layer in layers]
        _curve(entanglement, [layer[key] for layer in layers], spans, label, colour)
    entanglement.plot([layer["vd_ei_paper"] for layer in untrained], ":", color="0.1")

    coherence.set(title="Coherence")
    entanglement.set(title="VD-EI on ground pairs", ylim=(-1.05, 1.05))
    norms.set(title="Delta norm over feature norm", ylim=(0, None))
    names = [layer["name"] for layer in layers]
    for panel in (coherence, entanglement, norms):
        panel.set_xticks(range(len(names)), names, rotation=40, ha="right", parse_math=False)
        panel.axhline(0, color="0.7", linewidth=0.8)
        if planner["selected_layer"]:
            panel.axvline(names.index(planner["selected_layer"]), color="0.7", linestyle="--")
    figure.legend(loc="outside upper center", ncols=7, frameon=False)
    return _address(figure)


def directions(planner: Json) -> str:
    """At the selected layer: both similarity matrices, and the deltas' principal components."""
    figure, (ground, equal_height, scatter) = _panels(3, 4.2)
    layer, pca = selected_figures(planner), planner["pca"]
    assert layer is not None
    _matrix(ground, layer["similarity"], "Cosines of mean deltas: ground pairs")
    _matrix(equal_height, layer["equal_height"]["similarity"], "The same, at equal image height")
    points, categories = np.array(pca["projection"]), np.array(pca["categories"])
    for category, name in enumerate(_CATEGORIES):
        colour = list(_COLOURS.values())[category // 2]
        face = "none" if category % 2 else colour
        first, second = points[categories == category, :2].T
        scatter.scatter(
            first,
            second,
            s=14,
            label=name,
            edgecolors=colour,
            facecolors=face,
            alpha=0.7,
        )
    first, second, _ = pca["variance_ratio"]
    scatter.set(
        title="PCA of the deltas", xlabel=f"first, {first:.0%}", ylabel=f"second, {second:.0%}"
    )
    scatter.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return _address(figure)


def heat_maps(planner: Json) -> str:
    """Accuracy by the lanes' grades, by the obstacles' positions, and by their sizes."""
    figure, (slopes, positions, sizes) = _panels(3, 4.2)
    tunnel = planner["tunnel"]
    colours: dict[str, Any] = {"cmap": "RdBu", "vmin": 0, "vmax": 1}
    percent = 100 * np.array(tunnel["grade_edges"])
    slopes.pcolormesh(percent, percent, np.array(tunnel["heat_map"], float), **colours)
    slopes.set(
        title="Vehicles on slopes", xlabel="near lane's grade, %", ylabel="far lane's grade, %"
    )
    slopes.set_facecolor("0.6")

    sweep = tunnel["position_sweep"]
    shown = positions.imshow(np.array(sweep["heat_map"]), origin="lower", aspect="auto", **colours)
    rows, columns = np.nonzero(np.array(sweep["cases"]) == Case.COUNTER)
    positions.scatter(columns, rows, 9, "white", edgecolors="black", linewidths=0.5)
    quarters = range(0, len(sweep["cases"]), len(sweep["cases"]) // len(_SIDES))
    positions.set_xticks(quarters, _SIDES)
    positions.set_yticks(quarters, _SIDES)
    positions.set(title="Floating (dots: counter)", xlabel="near obstacle", ylabel="far obstacle")
    figure.colorbar(shown, ax=positions, label="accuracy")

    for subject, style, label in (
        (planner, "o-", "planner"),
        (planner["untrained"], ":", "untrained"),
    ):
        if subject:
            sweep = subject["tunnel"]["size_sweep"]
            sizes.plot(sweep["far_sizes_m"], sweep["accuracy"], style, color="0.1", label=label)
    sizes.axhline(0.5, color="0.7", linewidth=0.8)
    sizes.set(title="Apparent size", xlabel="far obstacle's size, m", ylim=(-0.03, 1.03))
    sizes.legend(frameon=False)
    return _address(figure)


def _panels(count: int, height_in: float) -> tuple[Figure, list[Axes]]:
    figure = Figure((_WIDTH_IN, height_in), layout="constrained")
    return figure, [figure.add_subplot(1, count, place + 1) for place in range(count)]


def _curve(
    panel: Axes, values: Sequence[float], spans: Sequence[Sequence[float]], label: str, colour: str
) -> None:
    panel.plot(values, "o-", color=colour, markersize=4, label=label)
    panel.fill_between(range(len(values)), *np.array(spans).T, color=colour, alpha=0.15)


def _matrix(panel: Axes, cosines: Sequence[Sequence[float]], title: str) -> None:
    panel.imshow(np.array(cosines), cmap="RdBu_r", vmin=-1, vmax=1)
    for (row, column), cosine in np.ndenumerate(cosines):
        ink = "white" if abs(cosine) > 0.6 else "black"
        panel.text(column, row, f"{cosine:.2f}", ha="center", va="center", color=ink, fontsize=9)
    panel.set_xticks(range(len(_CATEGORIES)), _CATEGORIES)
    panel.set_yticks(range(len(_CATEGORIES)), _CATEGORIES)
    panel.set_title(title)


def _address(figure: Figure) -> str:
    figure.savefig(content := io.BytesIO(), format="png", dpi=100)
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
