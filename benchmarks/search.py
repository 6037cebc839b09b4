"""How many drives `ipad search` needs to find a boundary, against a grid and against Optuna.

The planners are formulas, so that the true boundary is known. The error is the farthest that any
point of it lies from a case on either side, as a share of the ranges. Optuna is measured if it is
installed, and is also told each case's margin, of which a drive gives only the sign.
"""

import argparse
import time
from importlib.util import find_spec

import numpy as np
from contourpy import contour_generator
from scipy.spatial import KDTree

from ipad_eval.jobs.search.boundary import BoundarySearch, Range

MARGINS = {
    # 3 to 25 m/s against a gap of 10 to 70 m, with 0.5 s to react and 5 m/s² of braking.
    "braking": lambda x, y: (10 + 60 * y) - 0.5 * (3 + 22 * x) - (3 + 22 * x) ** 2 / 10,
    "corner": lambda x, y: np.maximum(0.7 - x, y - 0.4),
    "island": lambda x, y: np.hypot(x - 0.6, y - 0.35) - 0.12,
    "band": lambda x, y: np.abs(y - 0.3 - 0.4 * x) - 0.08,
}
GRID_DRIVES = 51 * 51


def bisection(margin, budget, seed):
    search = BoundarySearch([Range("x", 0, 1), Range("y", 0, 1)], budget, seed)
    rounds, verdicts = search.rounds(), None
    try:
        while True:
            verdicts = [bool(margin(*case) < 0) for case in rounds.send(verdicts)]
    except StopIteration:
        return np.array(list(search.failed))


def tpe(margin, budget, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(lambda t: abs(margin(*(t.suggest_float(n, 0, 1) for n in "xy"))), budget)
    return np.array([list(trial.params.values()) for trial in study.trials])


def error(margin, cases):
    axis = np.linspace(0, 1, 401)
    boundary = np.vstack(contour_generator(axis, axis, margin(*np.meshgrid(axis, axis))).lines(0))
    failed = margin(*cases.T) < 0
    return max(KDTree(cases[side]).query(boundary)[0].max() for side in (failed, ~failed))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=500)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    methods = {"Sobol and bisection": bisection}
    methods |= {"Optuna's TPE": tpe} if find_spec("optuna") else {}
    print(f"A grid of 2% takes {GRID_DRIVES:,} drives. The worst of {options.seeds} seeds:")
    for shape, margin in MARGINS.items():
        for name, method in methods.items():
            began = time.process_time()
            runs = [method(margin, options.budget, seed) for seed in range(options.seeds)]
            cpu_s = (time.process_time() - began) / options.seeds
            worst = max(error(margin, cases) for cases in runs)
            drives = max(map(len, runs))
            print(
                f"{shape:8} {name:20} {drives:4} drives, error {worst:5.1%}, {cpu_s:.1f} s of CPU"
            )


if __name__ == "__main__":
    main()
