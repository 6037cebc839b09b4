"""Run the study, or go on with it, and print its tables. From the repository's root:

    python -m benchmarks.study.run runs/study [--processes N] [--model CHECKPOINT] [--toy]

It generates its own towns, routes and episodes. Whatever is finished is kept in the folder.
"""

import argparse
import io
import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import cv2
import numpy as np
import torch

from ipad_agent.model.checkpoint import Checkpoint
from ipad_agent.training.module import LAST
from ipad_agent.training.run import train
from ipad_eval.jobs.learn.collect import collect
from ipad_eval.jobs.learn.settings import Collecting
from ipad_eval.runner.job import Execution
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim.datasets.episode_source import EpisodeSource
from ipad_sim.io.files import write_bytes, write_text
from ipad_sim.maps import load_town, read_routes, write_routes
from ipad_sim.scenarios.generator import generate_routes
from scenarios.millbrook.layout import write_town

from . import design, judging, tables


class Study:
    """Each step does nothing if its work is in the folder."""

    def __init__(self, out, start, size):
        self.out, self.start, self.size = out, start, size

    def claim(self):
        """Keep the results of two models or sizes from mixing."""
        path, about = self.out / "study.json", {"model": self.start.hash, **self.size._asdict()}
        if path.exists() and json.loads(path.read_text()) != about:
            raise SystemExit(f"{self.out} holds a study of another model or size.")
        write_text(path, json.dumps(about))

    def record(self, name):
        """The starting model drives the routes, and the expert labels what it meets."""
        routes, path, tested = design.ROUTES[name], self.out / f"{name}.xml", name == "steep"
        if not path.exists():
            count = self.size.driven_routes if tested else self.size.training_routes
            town = load_town(routes.town, self.out)
            write_routes(path, generate_routes(town, routes.types, count, routes.seed))
        assert collect(
            read_routes(path)[: self.size.replayed_routes if tested else None],
            self.out / name,
            towns=self.out,
            student=self.start,
            seed=0,
            execution=Execution(workers=0),
            settings=Collecting(pitch_deg=routes.pitch_deg),
        )

    def train_and_judge(self, arm_name, seed):
        """Without an arm, judge the starting model."""
        name = design.model_name(arm_name, seed) if arm_name else design.START
        arm, checkpoint = design.ARMS[arm_name or "level"], Checkpoint.load(self.start.checkpoint)
        recipe, out = design.recipe(checkpoint, arm, seed, self.size.steps), self.out
        if arm_name:
            folder = out / "models" / name
            if not (folder / "done").exists():
                train(recipe, [EpisodeSource(out / arm.routes)], folder, init=self.start.checkpoint)
                write_text(folder / "done", "")
            checkpoint = Checkpoint.load(folder / LAST)
        tests = {
            "probe": lambda: judging.probe(checkpoint, self.size.probe_scenes),
            "open": lambda: judging.open_loop(checkpoint, recipe, EpisodeSource(out / "steep")),
            "closed": lambda: judging.closed_loop(
                checkpoint, read_routes(out / "steep.xml"), out, self.size.drive_s
            ),
        }
        for test in tables.TESTS:
            if not (path := tables.figures_path(out, name, test)).exists():
                np.savez(content := io.BytesIO(), **tests[test]())
                write_bytes(path, content.getvalue())


def timed(step, *task):
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    began_s = time.process_time()
    step(*task)
    return time.process_time() - began_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default="default", help="The checkpoint to start from.")
    parser.add_argument("--processes", type=int, default=multiprocessing.cpu_count())
    parser.add_argument("--toy", action="store_true", help="Only show that every step runs.")
    arguments = parser.parse_args()
    size = design.TOY if arguments.toy else design.FULL
    study = Study(arguments.out, PlannerSpec.resolve(arguments.model), size)
    for arm in design.ARMS.values():  # Refuse now a model that one of them cannot train.
        design.recipe(Checkpoint.load(study.start.checkpoint), arm, 0, size.steps)
    study.claim()
    for name, streets in design.TOWNS.items():
        write_town(study.out, name, streets)
    models = [(None, 0), *((arm, seed) for seed in range(size.seeds) for arm in design.ARMS)]
    steps = [(study.record, [(name,) for name in design.ROUTES]), (study.train_and_judge, models)]
    with ProcessPoolExecutor(arguments.processes, multiprocessing.get_context("spawn")) as pool:
        for step, tasks in steps:
            futures = {pool.submit(timed, step, *task): task for task in tasks}
            for future in as_completed(futures):
                print(step.__name__, *futures[future], f"{future.result():.0f} CPU-s", flush=True)
    print()
    tables.show(study.out, size.seeds)


if __name__ == "__main__":
    main()
