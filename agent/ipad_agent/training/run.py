"""Start or resume a training run."""

import ctypes
import json
import logging
import platform
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import Callback, ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins import TorchCheckpointIO

from ipad_agent.model.checkpoint import Checkpoint, Description, StoredCamera, check_weights
from ipad_agent.model.config import TOTAL
from ipad_agent.model.hub_backbone import HubBackbone
from ipad_agent.model.inference import find_device
from ipad_agent.model.network import IpadNetwork
from ipad_agent.model.resnet import ResNet
from ipad_agent.training.batches import Samples
from ipad_agent.training.module import BEST, LAST, RESUME, Training
from ipad_agent.training.own_losses import OwnLoss
from ipad_agent.training.pretrained import load_backbone
from ipad_agent.training.processes import cluster_environment
from ipad_agent.training.recipe import Recipe
from ipad_sim.core.errors import InputError, RunStopped
from ipad_sim.datasets.samples import SampleSource
from ipad_sim.io.files import atomic_path, file_hash, write_text
from ipad_sim.io.locks import locked
from ipad_sim.io.yaml_files import suggest
from ipad_sim.replay.rules import rules_named

RUN = "training.json"
_LOGS = "tensorboard"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def train(
    recipe: Recipe,
    sources: Sequence[SampleSource],
    out: Path,
    *,
    init: Path | None = None,
    callbacks: Sequence[Callback] = (),
    device: str = "cpu",
    devices: int = 1,
    nodes: int = 1,
    workers: int = 0,
    threads: int = 1,
) -> Path:
    """Train into `out`, or go on with the run that is there. Returns the last checkpoint's path.

    Args:
        init: A checkpoint of the same shape to start from.
        callbacks: Lightning's. Their module is a `Training`.
        devices: On each of `nodes`. With more than one in all, Lightning runs this program again
            for each, and they share the recipe's batch.
        workers: Loader processes for each device; 0 loads in this one.
        threads: That label proposals, for each device.
    """
    target = find_device(device)
    if target.type == "cuda":
        find_device(f"cuda:{(target.index or 0) + devices - 1}")
    if recipe.batch_size % (devices * nodes):
        raise InputError(
            f"{devices * nodes} devices cannot share a batch of {recipe.batch_size} evenly. "
            "Change their number, or batch_size."
        )
    cluster = cluster_environment(devices, nodes)
    samples = Samples(sources, recipe)
    description = _describe(recipe, samples, init)
    resuming = (out / RESUME).exists()
    network = _initial_network(recipe, init, resuming)
    module = Training(network, recipe, samples, description, out, workers, threads)

    _keep_freed_memory()
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    on_gpu, first = target.type == "cuda", target.index or 0
    spare_weights = recipe.model.backbone and devices * nodes > 1
    trainer = lightning.Trainer(
        accelerator=target.type,
        devices=list(range(first, first + devices)) if on_gpu else devices,
        num_nodes=nodes,
        # A pretrained model may hold weights that only its first task used.
        strategy="ddp_find_unused_parameters_true" if spare_weights else "auto",
        precision=recipe.gpu_precision if on_gpu else "32-true",
        sync_batchnorm=on_gpu and devices * nodes > 1,
        # With max_steps, Lightning would resume as if in the middle of an epoch.
        max_epochs=-(-module.steps // module.validate_every),
        reload_dataloaders_every_n_epochs=1,
        use_distributed_sampler=False,
        logger=TensorBoardLogger(out, name="", version=_LOGS, default_hp_metric=False),
        log_every_n_steps=1,
        plugins=[_AtomicWriting(), *filter(None, [cluster])],
        callbacks=[*callbacks, _Saving(out)],
        enable_progress_bar=sys.stderr.isatty(),
        enable_model_summary=False,
    )
    if trainer.world_size != devices * nodes:
        raise InputError(
            f"The launcher started {trainer.world_size} processes, which does not fit "
            f"--devices {devices} --nodes {nodes}."
        )
    with locked(out) if trainer.is_global_zero else nullcontext(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        _claim(out, description.training)
        state = _checked(out / RESUME) if resuming else None
        try:
            trainer.fit(module, ckpt_path=state, weights_only=True)
        except SystemExit:  # Lightning's answer to SIGTERM has status 0, and to Ctrl-C status 1.
            raise RunStopped(
                f"Training was stopped after step {trainer.global_step} of {module.steps}. "
                "The same command goes on from the latest validation."
            ) from None
    return out / LAST


class _AtomicWriting(TorchCheckpointIO):
    """Lightning's own writes in the temporary folder, and copies from there to another disk."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        with atomic_path(Path(path)) as scratch, scratch.open("wb") as file:
            torch.save(checkpoint, file)


class _Saving(ModelCheckpoint):
    """Saves Lightning's state after each validation, and prints a line about it."""

    def __init__(self, out: Path) -> None:
        super().__init__(out, save_top_k=0)
        self._out, self._start = out, time.monotonic()

    def on_train_epoch_end(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        trainer.save_checkpoint(self._out / RESUME, weights_only=False)
        figures = pl_module.validations[-1]
        line = (
            f"step {trainer.global_step}/{pl_module.steps}, {time.monotonic() - self._start:.0f} s"
        )
        if TOTAL in figures:
            line += (
                ": validation score {score:.3f} (best proposal {best_score:.3f}, random "
                "{random_score:.3f}), error {error_m:.2f} m (nearest proposal {least_error_m:.2f})"
            ).format(**figures)
        pl_module.print(line, file=sys.stderr)


def _describe(recipe: Recipe, samples: Samples, init: Path | None) -> Description:
    """The checkpoint's description, once the sources are seen to agree with each other."""
    rigs = []
    for source in samples.sources:
        cameras = {camera.name: camera for camera in source.cameras}
        for view in recipe.model.views:
            if view.name not in cameras:
                raise InputError(
                    f"The model needs the camera {view.name!r}, which the data lacks. "
                    f"{suggest(view.name, cameras)}"
                )
        rigs.append(tuple(StoredCamera.of(cameras[view.name]) for view in recipe.model.views))
    first = samples.sources[0]
    if any(source.image_source != first.image_source for source in samples.sources):
        raise InputError("The data folders hold different kinds of image. Train on one kind.")
    if init and not init.is_file():
        raise InputError(f"There is no checkpoint file at {init}.")
    return Description(
        model=recipe.model,
        rig=rigs[0],
        image_source=first.image_source,
        jpeg_quality=first.jpeg_quality,
        rules=recipe.rules,
        rules_version=rules_named(recipe.rules).version,
        training={
            "recipe": recipe.model_dump(mode="json", exclude={"backbone_weights", "backbone"}),
            "backbone": recipe.backbone and Path(recipe.backbone).name,
            "own_losses": {name: OwnLoss(name).source_hash for name in recipe.own_losses},
            "backbone_weights": recipe.backbone_weights and Path(recipe.backbone_weights).name,
            "training_samples": len(samples.training),
            "validation_samples": len(samples.validation),
            "data": samples.digest(),
            "init_sha256": init and file_hash(init),
            "product_version": version("ipad-drive"),
        },
    )


def _initial_network(recipe: Recipe, init: Path | None, resuming: bool) -> IpadNetwork:
    torch.manual_seed(recipe.seed)
    network = IpadNetwork(recipe.model)
    if init:
        weights = Checkpoint.load(init).weights
        check_weights(weights, recipe.model, str(init))
        network.load_state_dict(weights)
    elif not resuming:
        backbone = network.encoder.backbone
        if isinstance(backbone, HubBackbone) and recipe.backbone:
            backbone.load_pretrained(recipe.backbone)
        elif isinstance(backbone, ResNet) and recipe.backbone_weights:
            load_backbone(backbone, recipe.backbone_weights)
    return network


def _claim(out: Path, record: dict[str, Any]) -> None:
    """Note which run the folder is for, and refuse to mix another's checkpoints into it."""
    path = out / RUN
    held = [name for name in (RUN, RESUME, LAST, BEST, _LOGS) if (out / name).exists()]
    earlier = {}
    with suppress(OSError, ValueError, TypeError):
        earlier = dict(json.loads(path.read_bytes()))
    if held and not {"recipe", "product_version"} <= earlier.keys():
        raise InputError(
            f"{out} holds {held[0]}, but no readable {RUN} of `ipad train`. Use another --out."
        )
    if not {RESUME, LAST, BEST}.intersection(held):
        write_text(path, json.dumps(record, indent=2))
        return
    if changed := [key for key in record if earlier.get(key) != record[key]]:
        raise InputError(
            f"{out} holds a run that differs in its {changed[0]} (see {RUN}). Use another --out; "
            f"to start from that run's weights, add --init {out / LAST}."
        )
    # Only in the first validation is the model saved before there is anything to resume from.
    if RESUME not in held and LAST in held:
        done = Checkpoint.load(out / LAST).description.training
        if len(done["validations"]) > 1 or done["steps_done"] == done["steps"]:
            raise InputError(
                f"{out} has no {RESUME}, and starting again would overwrite its checkpoints. Use "
                f"another --out; to start from its weights, add --init {out / LAST}."
            )


def _checked(path: Path) -> Path:
    try:
        torch.load(path, map_location="meta", weights_only=True)
    except Exception:  # A damaged pickle can raise nearly anything.
        raise InputError(
            f"{path} is damaged. Use another --out, with --init {path.with_name(LAST)}."
        ) from None
    return path


def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's tensors to the system, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 30)
