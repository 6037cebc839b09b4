"""What each part of the bundled model's recipe is worth in closed loop.

    python -m benchmarks.model_changes train.xml validation.xml runs/learn runs/changes

`runs/learn` is the folder of `ipad learn`. A tuned model runs its last round again, briefly and
without one part. That cannot undo what only shaped earlier learning, so such parts are left out of
fresh models, which train briefly on the expert's episodes. The same command resumes.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy import stats

from benchmarks.short_drives import short_drives
from ipad_agent.model.checkpoint import Checkpoint
from ipad_agent.model.config import preset
from ipad_agent.model.network import IpadNetwork
from ipad_agent.planner import IpadPlanner
from ipad_agent.training.module import LAST
from ipad_agent.training.recipe import Recipe, read_recipe
from ipad_agent.training.run import train
from ipad_eval.jobs.learn.collect import collect
from ipad_eval.jobs.learn.settings import Collecting
from ipad_eval.runner.job import Execution
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.store import Run
from ipad_sim.datasets.episode_source import EpisodeSource
from ipad_sim.drivers.simple import RouteFollower
from ipad_sim.io.files import write_text
from ipad_sim.maps import read_routes

DRIVEN_ROUTES, DRIVE_S = 88, 50
FRESH_ROUTES, FRESH_STEPS = 220, 800
TUNING = {
    "steps": 400,
    "optimiser": {"learning_rate": 1e-3, "warmup_steps": 20, "final_fraction": 0.05},
}
RECORDED_AGAIN = slice(None, None, 3)
"""Of the last round's routes, for another teacher: about as many samples as tuning draws."""
CHOICE_KEYS = {"choice", "haste", "consensus"}

TUNED = {
    "tuned": {},
    "no-object-tokens": {"model": {"object_tokens": 0}, "loss": {"objects": 0}},
    "at-fault-labels": {"rules": "embedded"},
    "no-history": {"augmentation": {"hide_history": 1}},
    "target-point-alone": {"model": {"status": "scaled"}},
    "sighted-teacher": {"collecting": {"teacher": "sighted"}},
    "no-scoring-pass": {"model": {"scoring_pass": False}},
    "another-seed": {"seed": 1},
}
FRESH = {
    "fresh": {},
    "no-disguises": {"collecting": {"disguise": False}, "augmentation": {"route_noise_m": 0}},
    "no-depth-and-class": {"loss": {"sights": 0}},
}


def choosing(checkpoint, like):
    """A planner of the same weights that picks among its proposals as another model does."""
    model = checkpoint.description.model.model_copy(update=like.model_dump(include=CHOICE_KEYS))
    return IpadPlanner(checkpoint.with_model(model))


def cut_down(checkpoint, model):
    """The weights that a smaller model has too. The `scaled` status starts the `route` one."""
    weights = {
        name: checkpoint.weights[name][tuple(map(slice, tensor.shape))]
        for name, tensor in IpadNetwork(model).state_dict().items()
    }
    return replace(checkpoint.with_model(model), weights=weights)


class Comparison:
    """Each step does nothing if its work is in the folder."""

    def __init__(self, options):
        self.out, self.towns = options.out, options.towns
        self.training = read_routes(options.train)
        self.validation = read_routes(options.validation)[:DRIVEN_ROUTES]
        self.rounds = sorted(options.learned.glob("round*"), key=lambda path: int(path.name[5:]))
        self.start = self.rounds[-2] / "training" / LAST
        record = Checkpoint.load(self.start).description.training
        self.recipe = Recipe.model_validate(record["recipe"])

    def record(self, name, routes, student, collecting):
        folder, settings = self.out / "data" / name, Collecting(rig="small", **collecting)
        if not collect(
            routes,
            folder,
            towns=self.towns,
            student=student,
            seed=0,
            execution=Execution(workers=0),
            settings=settings,
        ):
            raise SystemExit(f"{folder}: some routes have no episode.")
        return folder

    def tuned(self, name):
        changes, data = dict(TUNED[name]), self.rounds[-1] / "data"
        if collecting := changes.pop("collecting", None):
            ids = set(Run.read(data).ids[RECORDED_AGAIN])
            routes = [route for route in self.training if route.id in ids]
            data = self.record(name, routes, PlannerSpec.resolve(str(self.start)), collecting)
        recipe = self.recipe.changed(TUNING).changed(changes)
        if not (init := self.out / f"{name}-start.safetensors").exists():
            cut_down(Checkpoint.load(self.start), recipe.model).save(init)
        return Checkpoint.load(train(recipe, [EpisodeSource(data)], self.out / name, init=init))

    def fresh(self, name):
        changes = FRESH[name] | {"steps": FRESH_STEPS}
        collecting = changes.pop("collecting", {})
        routes = self.training[:FRESH_ROUTES]
        data = self.record(name if collecting else "fresh", routes, None, collecting)
        choice = self.recipe.model.model_dump(include=CHOICE_KEYS)
        recipe = read_recipe("small").changed({"model": choice}).changed(changes)
        return Checkpoint.load(train(recipe, [EpisodeSource(data)], self.out / name))

    def planner(self, name):
        if name == "route-follower":
            return RouteFollower()
        if name == "tiny-choice":
            return choosing(self.tuned("tuned"), preset("tiny"))
        if name in FRESH:
            return IpadPlanner(self.fresh(name))
        if name not in TUNED:
            checkpoint = Checkpoint.load(self.rounds[0].with_name(name) / "training" / LAST)
            return choosing(checkpoint, self.recipe.model)
        planner = IpadPlanner(self.tuned(name))
        if name == "no-history":
            planner.history_s = ()
        return planner

    def results(self, name):
        """(routes, 2): the driving score, and 100 for a success."""
        if not (path := self.out / f"{name}.json").exists():
            records = short_drives(self.planner(name), self.validation, self.towns, DRIVE_S)
            rows = [[each.scores.score_composed, 100 * each.success] for each in records]
            write_text(path, json.dumps(rows))
        return np.array(json.loads(path.read_text()))

    def bases(self):
        """For each row, the one that it is compared with."""
        rounds = [path.name for path in self.rounds]
        return (
            dict.fromkeys([*TUNED, "tiny-choice"], "tuned")
            | dict.fromkeys([*FRESH, "route-follower"], "fresh")
            | dict.fromkeys(rounds, rounds[-1])
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="the routes that `ipad learn` was given")
    parser.add_argument("validation", type=Path, help="other generated routes, to drive")
    parser.add_argument("learned", type=Path, help="its --out, with two rounds or more")
    parser.add_argument("out", type=Path)
    parser.add_argument("--towns", type=Path, help="a folder of OpenDRIVE files")
    parser.add_argument("--only", nargs="+", help="the rows to make")
    options = parser.parse_args()
    cv2.setNumThreads(1)

    comparison = Comparison(options)
    bases = comparison.bases()
    if unknown := set(options.only or ()) - set(bases):
        parser.error(f"there is no row {min(unknown)}. Choose from: {', '.join(bases)}")
    lines = ["| Model | Driving score | Success, % | Against | Difference |", "|---" * 5 + "|"]
    for name in options.only or bases:
        base, rows = comparison.results(bases[name]), comparison.results(name)
        gaps = (rows - base)[:, 0]
        half = stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps)
        cells = [name, *(f"{mean:.1f}" for mean in rows.mean(axis=0)), bases[name]]
        lines.append(f"| {' | '.join(cells)} | {gaps.mean():+.1f} ± {half:.1f} |")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
