"""What each part of the `small` recipe is worth in closed loop.

    python -m benchmarks.model_changes train.xml validation.xml runs/changes

Each model leaves one part out. All train alike, briefly, on the expert's episodes of the same
routes, and then drive the same validation routes. The same command resumes.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

import ipad_eval
from ipad_agent.training.recipe import read_recipe
from ipad_agent.training.run import train
from ipad_eval.jobs.learn.collect import collect
from ipad_eval.jobs.learn.settings import Collecting
from ipad_eval.runner.job import Execution
from ipad_sim.datasets.episode_source import EpisodeSource
from ipad_sim.maps import read_routes

CHOICE = {"model": {"haste": 1.5}}
WHOLE = "whole"
CHANGES = {
    WHOLE: {},
    "another-seed": {"seed": 1},
    "no-object-tokens": {"model": {"object_tokens": 0}, "loss": {"objects": 0}},
    "at-fault-labels": {"rules": "embedded"},
    "no-history": {"model": {"history_s": ()}},
    "target-point-alone": {"model": {"status": "scaled"}},
    "sighted-teacher": {"collecting": {"teacher": "sighted"}},
    "no-scoring-pass": {"model": {"scoring_pass": False}},
    "no-disguises": {"collecting": {"disguise": False}, "augmentation": {"route_noise_m": 0}},
    "no-depth-and-class": {"loss": {"sights": 0}},
    "no-path-loss": {"loss": {"path": 0, "all_proposals": 0.25}},
}


def drive_one(name, options):
    """The validation routes' rows, for the model with one of `CHANGES`."""
    changes = CHANGES[name] | {"steps": options.steps}
    collecting = changes.pop("collecting", {})
    data = options.out / "data" / (name if collecting else WHOLE)
    if not collect(
        read_routes(options.train)[: options.routes],
        data,
        towns=options.towns,
        student=None,
        seed=0,
        execution=Execution(workers=0),
        settings=Collecting(rig="small", **collecting),
    ):
        raise SystemExit(f"{data}: some routes have no episode.")
    recipe = read_recipe("small").changed(CHOICE).changed(changes)
    model = train(recipe, [EpisodeSource(data)], options.out / name / "training")
    run = ipad_eval.drive(
        str(options.validation),
        planner=str(model),
        towns=options.towns,
        out=options.out / name / "drive",
        workers=0,
        replays=False,
    )
    if not run.complete:
        raise SystemExit(f"{run.folder}: some routes have no result.")
    return sorted(run.rows, key=lambda row: row["id"])


def difference(rows, whole, key, scale):
    """The mean over routes, and half of its 95% interval."""
    gaps = scale * np.array(
        [float(a[key]) - float(b[key]) for a, b in zip(rows, whole, strict=True)]
    )
    return f"{gaps.mean():+.1f} ± {stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps):.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="generated routes to train on")
    parser.add_argument("validation", type=Path, help="other generated routes, to drive")
    parser.add_argument("out", type=Path)
    parser.add_argument("--towns", type=Path, help="a folder of OpenDRIVE files")
    parser.add_argument("--routes", type=int, default=264, help="how many to record")
    parser.add_argument("--steps", type=int, default=800, help="of each training")
    parser.add_argument("--only", choices=CHANGES, nargs="+", default=list(CHANGES))
    options = parser.parse_args()

    results = {name: drive_one(name, options) for name in dict.fromkeys([WHOLE, *options.only])}
    whole = results.pop(WHOLE)
    score, passed = (np.mean([row[key] for row in whole]) for key in ("score", "passed"))
    print("| Model | Driving score | Success (%) |\n|---|---|---|")
    print(f"| {WHOLE} | {score:.1f} | {100 * passed:.1f} |")
    for name, rows in results.items():
        cells = difference(rows, whole, "score", 1), difference(rows, whole, "passed", 100)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
