"""Where a training step's time goes.

python benchmarks/training.py step EPISODES     the tiny recipe: loading, labelling and the network
python benchmarks/training.py feed REFERENCE    loading and labelling full-size samples
python benchmarks/training.py gpu REFERENCE     the bench2drive recipe on one GPU, in each precision

Times are CPU time on one thread, or for `gpu` wall time with a loader on each core.
The reference data has no images, so NAVSIM's scenes all get one real nuPlan frame for `feed`,
and the clip's images are rendered.
"""

import argparse
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch.callbacks import LambdaCallback

from ipad_agent.model.config import preset
from ipad_agent.training.batches import Samples, TrainingBatches
from ipad_agent.training.labels import label
from ipad_agent.training.recipe import read_recipe
from ipad_agent.training.run import train
from ipad_agent.training.sources import open_source
from ipad_sim.datasets.navsim.dataset import Dataset
from ipad_sim.datasets.navsim.observations import image_path
from ipad_sim.datasets.navsim.splits import read_split
from ipad_sim.replay.rules import rules_named

sys.path.append(str(Path(__file__).parents[1]))
from tests.model.clips import NAME, copy_clip

WARM_UP_STEPS = 3
GPU_SAMPLES_PER_S = 100
GPU_BATCH = 16
"""One GPU's share of the released recipes' batch, on four."""


def feeding_ms(recipe, source, steps):
    """Loading, then labelling, for one sample. Proposals are scattered about the expert's poses."""
    samples = Samples([source], recipe)
    batches, frames = TrainingBatches(samples, recipe), samples.preprocessor
    rng, times_s = np.random.default_rng(0), []
    for step in range(steps + 1):
        started = time.process_time()
        batch = batches[step]
        loading_s = time.process_time() - started
        expert = frames.poses_to_ego(batch.expert.double().numpy())[:, None]
        factors, turns = rng.normal(size=(2, len(expert), recipe.model.proposals, 1, 1))
        poses = expert * (1 + 0.3 * factors) + turns * expert[..., :1] * [0, 0.1, 0.01]
        proposals = torch.tensor(frames.poses_from_ego(poses)).float()
        started = time.process_time()
        label(proposals, batch.scenes, rules_named(recipe.rules), frames)
        times_s.append((loading_s, time.process_time() - started))
    return 1000 * np.mean(times_s[1:], axis=0) / recipe.batch_size


def step(arguments, scratch):
    steps = arguments.steps or 20
    recipe = read_recipe("tiny").model_copy(
        update={"steps": WARM_UP_STEPS + steps, "validation_samples": 1}
    )
    source, ends_s = open_source(arguments.folder, recipe), []
    clock = LambdaCallback(on_train_batch_end=lambda *_: ends_s.append(time.process_time()))
    train(recipe, [source], scratch, callbacks=[clock])
    whole = 1000 * np.diff(ends_s)[-steps:].mean() / recipe.batch_size
    loading, labelling = feeding_ms(recipe, source, steps)
    print(
        f"tiny, batch {recipe.batch_size}: {whole:.2f} ms a sample, {1000 / whole:.0f} a second; "
        f"loading {loading:.2f} ms ({loading / whole:.1%}), "
        f"labelling {labelling:.2f} ms ({labelling / whole:.1%})"
    )


def navsim_split(reference, scratch, scenes):
    golden = reference / "navsim/config/train_test_split/scene_filter/golden.yaml"
    lines = [line for line in golden.read_text().splitlines() if "max_scenes" not in line]
    (scratch / "split.yaml").write_text("\n".join([*lines, f"max_scenes: {scenes}"]))
    return str(scratch / "split.yaml")


def feed(arguments, scratch):
    reference, root = arguments.folder.resolve(), scratch / "navsim"
    root.mkdir()
    for name in ("navsim_logs", "maps"):
        (root / name).symlink_to(reference / "navsim" / name)
    split = navsim_split(reference, scratch, 12)
    photographs = sorted((reference / "nuplan-cameras").rglob("*.jpg"))
    for moment in Dataset.at(root).select(read_split(split, root)).moments:
        for view, photograph in zip(preset("navsim").views, photographs, strict=True):
            image_path(moment, view.name).parent.mkdir(parents=True, exist_ok=True)
            image_path(moment, view.name).symlink_to(photograph)
    clip = copy_clip(reference, scratch / "clips" / NAME, range(70, 106, 5), size=(1600, 900))
    for name, data, options in (
        ("navsim", root, {"split": split}),
        ("bench2drive", clip, {"towns": reference / "carla/towns"}),
    ):
        recipe = read_recipe(name).model_copy(update={"batch_size": 4})
        source = open_source(data, recipe, **options)
        source.prepare(source.training.tolist(), [])
        loading, labelling = feeding_ms(recipe, source, arguments.steps or 16)
        print(
            f"{name}: loading {loading:.1f} ms and labelling {labelling:.2f} ms a sample; "
            f"{(loading + labelling) * GPU_SAMPLES_PER_S / 1000:.1f} cores feed a GPU that takes "
            f"{GPU_SAMPLES_PER_S} samples a second"
        )


def gpu(arguments, scratch):
    reference, steps, cores = arguments.folder.resolve(), arguments.steps or 40, os.cpu_count()
    clip = copy_clip(reference, scratch / "clips" / NAME, range(70, 106, 5), size=(1600, 900))
    # Loaders start with a batch each in hand, which would flatter the first steps.
    changes = {"epochs": None, "steps": cores + steps, "validate_every": cores + steps}
    changes |= {"batch_size": GPU_BATCH, "backbone_weights": None}
    for precision in ("16-mixed", "bf16-mixed", "32-true"):
        recipe = read_recipe("bench2drive").changed(changes | {"gpu_precision": precision})
        source, ends_s = open_source(clip, recipe, towns=reference / "carla/towns"), []
        source.prepare(source.training.tolist(), [])
        clock = LambdaCallback(on_train_batch_end=lambda *_, to=ends_s: to.append(time.monotonic()))
        options = {"device": "cuda", "workers": cores, "threads": cores, "callbacks": [clock]}
        train(recipe, [source], scratch / precision, **options)
        print(
            f"bench2drive, batch {GPU_BATCH}, {precision}: "
            f"{GPU_BATCH / np.diff(ends_s)[-steps:].mean():.0f} samples a second, "
            f"{torch.cuda.max_memory_allocated() / 2**30:.1f} GiB",
            flush=True,
        )
        torch.cuda.reset_peak_memory_stats()


def main():
    modes = {mode.__name__: mode for mode in (step, feed, gpu)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "Validating on")
    with tempfile.TemporaryDirectory() as scratch:
        modes[arguments.mode](arguments, Path(scratch))


if __name__ == "__main__":
    main()
