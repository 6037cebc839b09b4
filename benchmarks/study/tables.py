"""A finished study's tables, as Markdown.

A cell is the mean over seeds, plus or minus half of a 95% interval. That interval joins the
resamples of the scenes to Student's t over the runs. A difference is paired by seed and by scene.
"""

import numpy as np

from ipad_eval.results import statistics

from .design import ARMS, START, model_name

TESTS = ("probe", "open", "closed")
# A figure's heading, and the decimals that it is given to.
OF_PROBE = {
    "height_share": ("Height share", 2),
    "slope_shift_m": ("Slopes shift its stop, m", 2),
    "vd_ei": ("VD-EI", 2),
}
ON_STEEP_ROADS = {
    "replay_score": ("Replay score", 3),
    "collisions": ("Routes with a collision, %", 1),
    "driving_score": ("Driving score", 1),
}


def figures_path(out, model, test):
    return out / "figures" / f"{model}-{test}.npz"


def cell(rows, decimals, sign=""):
    """From a row (runs, 1 + R) of `judging`'s for each run."""
    values, draws = rows[:, 0], rows[:, 1:].mean(axis=0)
    if np.isnan(values).any():
        return "not responsive"
    if len(rows) > 1:
        luck = np.random.default_rng(0).standard_t(len(rows) - 1, (100, statistics.RESAMPLES))
        draws = draws + luck * values.std(ddof=1) / np.sqrt(len(rows))
    low, high = statistics.interval(draws.ravel())
    text = f"{values.mean():{sign}.{decimals}f} ± {(high - low) / 2:.{decimals}f}"
    return text.replace("-", "\N{MINUS SIGN}")


def table(headings, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in (headings, *rows)]
    print(lines[0], "|---" * len(headings) + "|", *lines[1:], "", sep="\n")


def show(out, seeds):
    groups = {START: [START]} | {arm: [model_name(arm, s) for s in range(seeds)] for arm in ARMS}
    figures = {
        model: {k: v for test in TESTS for k, v in np.load(figures_path(out, model, test)).items()}
        for models in groups.values()
        for model in models
    }

    def rows(group, key):
        return np.array([figures[model][key] for model in groups[group]])

    columns, (base, *others) = OF_PROBE | ON_STEEP_ROADS, ARMS
    lines = [
        [title, *(cell(rows(group, key), places) for key, (_, places) in columns.items())]
        for group, title in ((START, "Before fine-tuning"), (base, ARMS[base].title))
    ]
    for arm in others:
        changes = [cell(rows(arm, k) - rows(base, k), n, "+") for k, (_, n) in columns.items()]
        lines.append([f"{ARMS[arm].title}, less level", *changes])
    table(["", *(heading for heading, _ in columns.values())], lines)

    lines = []
    for key, (heading, _) in OF_PROBE.items():
        points = np.array([[own[key][0], own["collisions"][0]] for own in figures.values()])
        points = points[np.isfinite(points[:, 0])]
        result = ["undefined"] * 3
        if (found := statistics.spearman(*points.T)) and found.interval:
            spread = "{:.2f} to {:.2f}".format(*found.interval)
            result = [f"{found.rho:.2f}", spread, f"{found.p_value:.2g}"]
        lines.append([heading, len(points), *result])
    table(["Against collisions", "Models", "Spearman's rho", "Interval", "p"], lines)
