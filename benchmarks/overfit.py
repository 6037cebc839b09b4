"""Show that the released presets can learn a few samples through their real readers.

python -m benchmarks.overfit REFERENCE navsim|bench2drive [OPTIONS]

The reference data has no images, so they are rendered. Training starts from random weights.
The defaults fit a CPU; docs/training.md says how they differ from the released recipes.
"""

import argparse
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from lightning.pytorch.callbacks import LambdaCallback

from benchmarks.training import navsim_split
from ipad_agent.model.checkpoint import Checkpoint
from ipad_agent.model.config import preset
from ipad_agent.training.recipe import Augmentation, Optimiser, read_recipe
from ipad_agent.training.run import train
from ipad_agent.training.sources import open_source
from tests.model.clips import NAME, copy_clip

OPTIMISER = Optimiser(learning_rate=1e-3, betas=(0.9, 0.9), warmup_steps=10, final_fraction=0.02)


def open_data(name, recipe, reference, scratch):
    if name == "navsim":
        split = navsim_split(reference, scratch, 60)
        return open_source(reference / "navsim", recipe, split=split, render_cameras=True)
    frames = sorted(int(path.name[:5]) for path in reference.glob(f"carla/dataset/{NAME}/anno/*"))
    view = recipe.model.views[0]
    clip = copy_clip(reference, scratch / NAME, frames[::5], size=(view.width, view.height))
    return open_source(clip, recipe, towns=reference / "carla/towns")


def overfit(arguments, scratch):
    name, shrink, steps = arguments.preset, arguments.shrink, arguments.steps
    count = arguments.samples
    views = [
        {"name": view.name, "width": view.width // shrink, "height": view.height // shrink}
        for view in preset(name).views
    ]
    recipe = read_recipe(name)
    changes = {
        "model": preset(name, views=views, proposals=arguments.proposals),
        "backbone_weights": None,
        "batch_size": count,
        "steps": steps,
        "validate_every": steps // 4,
        "optimiser": OPTIMISER,
        "loss": recipe.loss.model_copy(update={"discount": 1.0}),
        "augmentation": Augmentation(),
    }
    recipe = recipe.model_copy(update=changes)
    source = open_data(name, recipe, arguments.reference.resolve(), scratch)
    every = np.union1d(source.training, source.validation)
    chosen = every[np.linspace(0, len(every) - 1, count).astype(int)]
    source.training = source.validation = chosen
    read, cameras = cache(source.sample), tuple(view["name"] for view in views)
    source.sample = lambda index, _: read(index, cameras)
    experts = np.stack([read(int(i), cameras).expert_poses[: recipe.model.poses] for i in chosen])
    spread_m = np.linalg.norm((experts - experts.mean(0))[..., :2], axis=-1).mean()

    ends_s = []
    clock = LambdaCallback(on_train_batch_end=lambda *_: ends_s.append(time.perf_counter()))
    options = {"device": arguments.device, "workers": arguments.workers}
    last = train(recipe, [source], scratch / "run", callbacks=[clock], **options)
    figures = Checkpoint.load(last).description.training["validations"][-1]
    print(
        f"{name}: {count} samples, whose experts are {spread_m:.2f} m from their mean, after "
        f"{steps} steps: nearest proposal {figures['least_error_m']:.2f} m off; the chosen one "
        f"{figures['error_m']:.2f} m off, scoring {figures['score']:.2f} where the best scores "
        f"{figures['best_score']:.2f} and a random one {figures['random_score']:.2f}; "
        f"{count / np.median(np.diff(ends_s)):.1f} samples a second"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("preset", choices=["navsim", "bench2drive"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--samples", type=int, default=3)
    parser.add_argument("--proposals", type=int, default=4, help="the presets have 64")
    parser.add_argument("--steps", type=int, default=280)
    parser.add_argument("--shrink", type=int, default=18, help="divides the images' sides")
    warnings.filterwarnings("ignore", "Validating on")
    with tempfile.TemporaryDirectory() as scratch:
        overfit(parser.parse_args(), Path(scratch))


if __name__ == "__main__":
    main()
