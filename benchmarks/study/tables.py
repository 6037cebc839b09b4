"""Print a finished study's tables as Markdown, and draw its figure into its folder.

python -m benchmarks.study.tables runs/study

A cell is the mean over seeds, plus or minus half of a 95% interval. That interval joins the
resamples of the scenes to Student's t over the runs. A difference is paired by seed and by scene.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ipad_eval.probe import resampling

from .design import ABLATIONS, BASE, SEEDS, SIZES, SLOPES, VARIANTS, Run

ARMS = {"level": "Level", "hills": "Hills and pitch"}
# A figure's heading, and the decimals that it is given to.
DRIVING = {
    "level_test/chosen": ("Replay score", 3),
    "level_test/oracle": ("Best proposal", 3),
    "level_test/error_m": ("Error, m", 2),
    "level_test/driving_score": ("Driving score", 1),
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
    "steep_test/chosen": ("Replay score, steep", 3),
    "steep_test/driving_score": ("Driving score, steep", 1),
}


def estimate(rows):
    """Mean and half interval, from a row (runs, 1 + R) of `judging`'s for each run."""
    values = rows[:, 0]
    luck = np.random.default_rng(0).standard_t(len(rows) - 1, (100, resampling.RESAMPLES))
    draws = rows[:, 1:].mean(axis=0) + luck * values.std(ddof=1) / np.sqrt(len(rows))
    low, high = resampling.interval(draws.ravel())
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

    def rows(self, key, data="level", sizes=SIZES[-1:], variant=BASE):
        runs = [Run(variant, data, size, seed) for size in sizes for seed in SEEDS]
        return np.array([self.figures[run][key] for run in runs])

    def ablations(self):
        rows = [[BASE, *(cell(self.rows(key), places) for key, (_, places) in DRIVING.items())]]
        for variant in list(VARIANTS)[1:]:
            changes = [
                cell(self.rows(key, variant=variant) - self.rows(key), places, "+")
                for key, (_, places) in DRIVING.items()
            ]
            rows.append([variant, *changes])
        table(["Network", *(heading for heading, _ in DRIVING.values())], rows)
        scores = {title: self.rows(f"level_test/{key}") for key, title in CHOICES.items()}
        random = self.rows("level_test/random")
        table(
            ["Choice", "Replay score", "Against random"],
            [[title, cell(own, 3), cell(own - random, 3, "+")] for title, own in scores.items()],
        )

    def slopes(self, columns, sizes):
        rows = []
        for key, (heading, places) in columns.items():
            level, hills = (self.rows(key, data, sizes) for data in ARMS)
            row = [cell(level, places), cell(hills, places), cell(hills - level, places, "+")]
            if key in PROBE:
                row.append(cell(self.rows(f"un{key}"), places))
            rows.append([heading, *row])
        table([f"Routes: {sizes}", *ARMS.values(), "Difference", "Untrained"], rows)

    def growth(self):
        rows = []
        for key, (heading, places) in (PROBE | HILLS).items():
            changes = [self.rows(key, data) - self.rows(key, data, SIZES[:1]) for data in ARMS]
            rows.append([heading, *(cell(change, places, "+") for change in changes)])
        table([f"From {SIZES[0]} to {SIZES[-1]} routes", *ARMS.values()], rows)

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
            rho, (low, high), p_value = resampling.spearman(*series)
            names = " and ".join(columns[key][0] for key in pair)
            rows.append([names, f"{rho:.2f}", f"{low:.2f} to {high:.2f}", f"{p_value:.2g}"])
        table([f"Over {len(SLOPES)} models", "Spearman", "Interval", "p"], rows)

    def draw(self, path):
        keys = ("trained/ground_coherence", "trained/counter", "trained/gap", *HILLS)
        figure = Figure(figsize=(13, 2.9), layout="constrained")
        for axes, key in zip(figure.subplots(1, len(keys)), keys, strict=True):
            for shift, (data, label) in zip((0.94, 1.06), ARMS.items(), strict=True):
                rows, places = [self.rows(key, data, [n]) for n in SIZES], shift * np.array(SIZES)
                means, halves = np.transpose([estimate(each) for each in rows])
                line, *_ = axes.errorbar(places, means, halves, label=label, elinewidth=0.7)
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
    samples = [round(study.rows("samples", sizes=[size]).mean()) for size in SIZES]
    print(f"Level sets of {SIZES} routes hold about {samples} samples.\n")
    study.ablations()
    on_level = {key: (f"{name}, level", places) for key, (name, places) in DRIVING.items()}
    study.slopes(PROBE | HILLS | on_level, SIZES[-1:])
    study.slopes(PROBE | HILLS, SIZES)
    study.growth()
    study.correlations()
    study.draw(folder / "slopes.png")


if __name__ == "__main__":
    main()
