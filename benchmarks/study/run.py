"""Run the study, or go on with it. From the repository's root:

    python -m benchmarks.study.run runs/study [--device cuda] [--processes N] [--steps N]
    python -m benchmarks.study.tables runs/study

It generates its own towns, routes and episodes. Each process trains and judges one model at a time.
"""

import argparse
import io
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch

from ipad_agent.model.checkpoint import Checkpoint
from ipad_agent.training.run import train
from ipad_eval.jobs.learn.collect import collect
from ipad_eval.runner.job import Execution
from ipad_sim.datasets.episode_source import FOLDER, EpisodeSource
from ipad_sim.io.files import write_bytes
from ipad_sim.maps import load_town, read_routes, write_routes
from ipad_sim.scenarios import SCENARIO_TYPES, start_episode
from ipad_sim.scenarios.generator import generate_routes
from scenarios.millbrook.layout import write_town

from . import design, judging

_SHARDS = 4


def make_routes(arguments, name):
    data, path = design.DATA[name], arguments.out / f"{name}.xml"
    if not path.exists():
        town = load_town(data.town, arguments.out)
        write_routes(path, generate_routes(town, list(SCENARIO_TYPES), data.routes, data.seed))


def record(arguments, name, shard):
    """Collect some of a set's episodes, and link them into its folder."""
    out, data = arguments.out, design.DATA[name]
    routes, folder = read_routes(out / f"{name}.xml")[shard::_SHARDS], out / name / f"shard{shard}"
    options = {"towns": out, "student": None, "seed": 0, "pitch_deg": data.pitch_deg}
    assert collect(routes, folder, execution=Execution(workers=0), **options)
    (out / name / FOLDER).mkdir(exist_ok=True)
    for episode in (folder / FOLDER).iterdir():
        if not (link := out / name / FOLDER / episode.name).exists():
            link.hardlink_to(episode)


def subset(source, routes, seed):
    """Leave a source with the training samples of so many routes."""
    owners = judging.episode_numbers(source)[source.training]
    order = np.random.default_rng(seed).permutation(np.unique(owners))
    assert len(order) >= routes
    kept = np.isin(owners, order[:routes])
    source.training, source.weights = source.training[kept], source.weights[kept]
    return source


@cache
def test_set(folder):
    return EpisodeSource(folder)


def train_and_judge(arguments, run):
    out, device, recipe = arguments.out, arguments.device, run.recipe(arguments.steps)
    source = subset(EpisodeSource(out / run.data), run.routes, run.seed)
    checkpoint = Checkpoint.load(train(recipe, [source], out / "models" / run.name, device=device))
    network = checkpoint.network().eval().to(device)
    figures = {"samples": [len(source.training)]}
    found = {"level_test": judging.open_loop(network, recipe, test_set(out / "level_test"), device)}
    if run in design.SLOPES:
        untrained_seed = run.seed if run in design.ABLATIONS else None
        figures |= judging.probe(checkpoint, design.PROBE_REPEATS, device, untrained_seed)
        town = load_town(design.DATA["steep_test"].town, out)
        worlds = [start_episode(town, route) for route in read_routes(out / "steep_test.xml")]
        found["steep_test"] = judging.open_loop(
            network, recipe, test_set(out / "steep_test"), device
        ) | judging.closed_loop(network, checkpoint, worlds, device)
    figures |= {f"{test}/{name}": row for test in found for name, row in found[test].items()}
    np.savez(content := io.BytesIO(), **figures)
    write_bytes(figures_path(out, run), content.getvalue())


def figures_path(out, run):
    return out / "figures" / f"{run.name}.npz"


def use_one_thread():
    torch.set_num_threads(1)
    cv2.setNumThreads(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--processes", type=int, default=multiprocessing.cpu_count())
    parser.add_argument("--steps", type=int, default=design.STEPS)
    arguments, started = parser.parse_args(), time.monotonic()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, streets in design.TOWNS.items():
        write_town(arguments.out, name, streets)
    runs = sorted({*design.ABLATIONS, *design.SLOPES}, key=lambda run: (run.seed, -run.routes, run))
    stages = {
        make_routes: [(name,) for name in design.DATA],
        record: [(name, shard) for name in design.DATA for shard in range(_SHARDS)],
        train_and_judge: [(r,) for r in runs if not figures_path(arguments.out, r).exists()],
    }
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(arguments.processes, context, use_one_thread) as pool:
        for stage, tasks in stages.items():
            futures = {pool.submit(stage, arguments, *task): task for task in tasks}
            for future in as_completed(futures):
                future.result()
                took_s = time.monotonic() - started
                print(f"{took_s:.0f} s: {stage.__name__}", *futures[future], flush=True)


if __name__ == "__main__":
    main()
