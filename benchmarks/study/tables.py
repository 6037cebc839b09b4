"""Print a finished study's tables as Markdown, and draw its figure into its folder.

python -m benchmarks.study.tables runs/study

A cell is the mean over seeds, plus or minus half of a 95% interval. That interval joins the
resamples of the scenes to Student's t over the runs. A difference is paired by seed and by scene.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ipad_eval.results import statistics

from .design import ABLATIONS, BASE, SEEDS, SIZES, SLOPES, VARIANTS, Run

ARMS = {"level": "Level", "hills": "Hills and pitch"}
# A figure's heading, and the decimals that it is given to.
REPLAY = {
    "level_test/chosen": ("Replay score", 3),
    "level_test/oracle": ("Best proposal", 3),
    "level_test/error_m": ("Error, m", 2),
}
CHOICES = {
    "random": "A random proposal",
    "scorer_alone": "The learned scorer",
    "chosen": "The learned scorer with `consensus`",
    "oracle": "The best proposal",
}
PROBE = {
    "trained/ground_coherence": ("Distance coherence", 2),
    "trained/equal_height_coherence": ("At equal height", 2),
    "trained/ground_vd_ei": ("VD-EI", 2),
    "trained/consistent": ("Consistent", 2),
    "trained/counter": ("Counter", 2),
    "trained/gap": ("Gap", 2),
}
HILLS = {
    "level_test/chosen": ("Replay score, level", 3),
    "steep_test/chosen": ("Replay score, steep", 3),
    "steep_test/driving_score": ("Driving score, steep", 1),
}


def estimate(rows):
    """Mean and half interval, from a row (runs, 1 + R) of `judging`'s for each run."""
    values = rows[:, 0]
    luck = np.random.default_rng(0).standard_t(len(rows) - 1, (100, statistics.RESAMPLES))
    draws = rows[:, 1:].mean(axis=0) + luck * values.std(ddof=1) / np.sqrt(len(rows))
    low, high = statistics.interval(draws.ravel())
    return values.mean(), (high - low) / 2


def cell(rows, decimals, sign=""):
    mean, half = estimate(rows)
    return f"{mean:{sign}.{decimals}f} ± {half:.{decimals}f}".replace("-", "\N{MINUS SIGN}")


def table(headings, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in (headings, *rows)]
    print(lines[0], "|---" * len(headings) + "|", *lines[1:], "", sep="\n")


class Study:
    def __init__(self, folder):
        runs = {*ABLATIONS, *SLOPES}
        self.figures = {run: dict(np.load(folder / f"figures/{run.name}.npz")) for run in runs}

    def rows(self, key, data="level", size=SIZES[-1], variant=BASE):
        runs = [Run(variant, data, size, seed) for seed in SEEDS]
        return np.array([self.figures[run][key] for run in runs])

    def ablations(self):
        rows = [[BASE, *(cell(self.rows(key), places) for key, (_, places) in REPLAY.items())]]
        for variant in list(VARIANTS)[1:]:
            changes = [
                cell(self.rows(key, variant=variant) - self.rows(key), places, "+")
                for key, (_, places) in REPLAY.items()
            ]
            rows.append([variant, *changes])
        table(["Network", *(heading for heading, _ in REPLAY.values())], rows)
        scores = {title: self.rows(f"level_test/{key}") for key, title in CHOICES.items()}
        random = self.rows("level_test/random")
        table(
            ["Choice", "Replay score", "Against random"],
            [[title, cell(own, 3), cell(own - random, 3, "+")] for title, own in scores.items()],
        )

    def slopes(self):
        rows = []
        for key, (heading, places) in (PROBE | HILLS).items():
            level, hills = (self.rows(key, data) for data in ARMS)
            untrained = cell(self.rows(f"un{key}"), places) if key in PROBE else ""
            changes = hills - level, level - self.rows(key, size=SIZES[0])
            cells = cell(level, places), *(cell(change, places, "+") for change in changes)
            rows.append([heading, untrained, *cells])
        more = f"{SIZES[-1]} routes less {SIZES[0]}"
        table(["", "Untrained", "Level", "Hills and pitch less level", more], rows)

    def correlations(self):
        rows, columns = [], PROBE | HILLS
        for pair in (
            ("trained/ground_coherence", "trained/counter"),
            ("trained/equal_height_coherence", "trained/counter"),
            ("trained/ground_coherence", "steep_test/driving_score"),
            ("trained/gap", "steep_test/driving_score"),
            ("trained/counter", "steep_test/driving_score"),
        ):
            series = [np.array([self.figures[run][key][0] for run in SLOPES]) for key in pair]
            rho, (low, high), p_value = statistics.spearman(*series)
            names = " and ".join(columns[key][0] for key in pair)
            rows.append([names, f"{rho:.2f}", f"{low:.2f} to {high:.2f}", f"{p_value:.2g}"])
        table([f"Over {len(SLOPES)} models", "Spearman", "Interval", "p"], rows)

    def draw(self, path):
        keys = ("trained/ground_coherence", "trained/counter", "trained/gap", *list(HILLS)[1:])
        figure = Figure(figsize=(13, 2.9), layout="constrained")
        for axes, key in zip(figure.subplots(1, len(keys)), keys, strict=True):
            for (data, label), sizes, shift in zip(
                ARMS.items(), (SIZES, SIZES[-1:]), (1, 1.2), strict=True
            ):
                rows, places = [self.rows(key, data, n) for n in sizes], shift * np.array(sizes)
                means, halves = np.transpose([estimate(each) for each in rows])
                line, *_ = axes.errorbar(places, means, halves, marker="_", label=label)
                axes.plot(places, [each[:, 0] for each in rows], ".", color=line.get_color())
            axes.set(title=(PROBE | HILLS)[key][0], xscale="log", xlabel="Training routes")
            axes.set_xticks(SIZES, map(str, SIZES))
            axes.minorticks_off()
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
        figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    study = Study(folder)
    samples = [round(study.rows("samples", size=size).mean()) for size in SIZES]
    print(f"Level sets of {SIZES} routes hold about {samples} samples.\n")
    study.ablations()
    study.slopes()
    study.correlations()
    study.draw(folder / "slopes.png")


if __name__ == "__main__":
    main()
