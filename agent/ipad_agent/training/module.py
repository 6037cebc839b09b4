"""The Lightning module: a training step, validation, and the checkpoints that follow it."""

import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from ipad_agent.model.checkpoint import Checkpoint, Description
from ipad_agent.model.config import TOTAL
from ipad_agent.model.network import IpadNetwork, Outputs
from ipad_agent.training.batches import (
    Batch,
    Guarded,
    Samples,
    Stream,
    TrainingBatches,
    ValidationBatches,
)
from ipad_agent.training.labels import Targets, label
from ipad_agent.training.losses import episode_terms, loss_terms
from ipad_agent.training.muon import MuonAdamW
from ipad_agent.training.own_losses import LossInputs, OwnLoss
from ipad_agent.training.pictures import draw_proposals
from ipad_agent.training.recipe import Recipe
from ipad_sim.core.errors import InputError
from ipad_sim.core.scene import MAX_MAGNITUDE
from ipad_sim.replay.rules import rules_named

BEST, LAST, RESUME = "best.safetensors", "last.safetensors", "resume.ckpt"
LOG_EVERY = 25
_MUON_SIDE = 16
"""Narrower matrices are inputs or outputs, which stay with AdamW."""


class Training(lightning.LightningModule):
    """One of Lightning's epochs is the stretch between two validations.

    Callbacks find the model in `network` or `checkpoint()`, and the figures in `validations`.
    """

    def __init__(
        self,
        network: IpadNetwork,
        recipe: Recipe,
        samples: Samples,
        description: Description,
        out: Path,
        workers: int,
        threads: int,
    ) -> None:
        super().__init__()
        self.network, self.recipe, self.samples = network, recipe, samples
        self.description, self.out, self.workers = description, out, workers
        self.threads = max(threads, 1)
        self.rules = rules_named(recipe.rules)
        epoch_steps = -(-len(samples.training) // recipe.batch_size)
        self.steps = recipe.steps or epoch_steps * (recipe.epochs or 1)
        self.validate_every = recipe.validate_every or epoch_steps
        self.validations: list[dict[str, float]] = []
        self._recent: dict[str, list[Tensor]] = defaultdict(list)
        self._seconds: dict[str, float] = defaultdict(float)
        self._clock = 0.0
        self._batch_names: list[str] = []
        self._cameras = tuple(stored.camera() for stored in description.rig)
        self._own_losses = {name: OwnLoss(name) for name in recipe.own_losses}
        network.encoder.backbone.requires_grad_(not recipe.freeze_backbone)
        network.map_head.requires_grad_(bool(recipe.loss.mapping))
        network.agent_head.requires_grad_(bool(recipe.loss.corners or recipe.loss.validity))
        if network.sight_head:
            network.sight_head.requires_grad_(bool(recipe.loss.sights))

    def checkpoint(self) -> Checkpoint:
        """The model as it is now, with its record."""
        record = self.description.training | {
            "steps_done": self.global_step,
            "steps": self.steps,
            "devices": self.trainer.world_size,
            "validations": self.validations,
        }
        description = self.description.model_copy(update={"training": record})
        return Checkpoint(description, self.network.state_dict())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        settings = self.recipe.optimiser
        decayed = {m.weight for m in self.modules() if isinstance(m, (nn.Linear, nn.Conv2d))}
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        hidden = {p for p in decayed if settings.muon and min(p.flatten(1).shape) >= _MUON_SIDE}
        decay = {"weight_decay": settings.weight_decay}
        groups: list[dict[str, Any]] = [
            {"params": [p for p in trained if p in decayed and p not in hidden], **decay},
            {"params": [p for p in trained if p not in decayed], "weight_decay": 0.0},
            {"params": [p for p in trained if p in hidden], "orthogonal": True, **decay},
        ]
        # A fused optimiser unscales float16's gradients itself, too late for them to be clipped.
        fused = self.trainer.precision != "16-mixed"
        optimiser = MuonAdamW if settings.muon else torch.optim.AdamW
        return optimiser(
            groups, settings.learning_rate, settings.betas, fused=fused, foreach=not fused
        )

    def train_dataloader(self) -> DataLoader[Batch | InputError]:
        batches = TrainingBatches(self.samples, self.recipe, *self._place())
        end = min(self.global_step + self.validate_every, self.steps)
        return self._loader(batches, range(self.global_step, end))

    def transfer_batch_to_device(
        self, batch: Batch | InputError, device: torch.device, dataloader_idx: int
    ) -> Batch:
        if isinstance(batch, InputError):
            raise batch
        return batch.to(device)

    def on_train_epoch_start(self) -> None:
        self.network.train()
        frozen = self.recipe.freeze_batch_norm or self.recipe.freeze_backbone
        self.network.encoder.backbone.train(not frozen)
        self._clock = time.perf_counter()

    def training_step(self, batch: Batch, _: int) -> Tensor:
        self._charge("loading")
        self._batch_names = batch.names
        step = self.global_step
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.recipe.optimiser.rate_at(step, self.steps)
        if self.recipe.model.dropout:
            entropy = [self.recipe.seed, Stream.DROPOUT, step, self.global_rank]
            torch.manual_seed(np.random.SeedSequence(entropy).generate_state(1)[0])

        outputs, targets = self._propose(batch)
        terms = loss_terms(
            self.network, outputs, batch.expert, targets, self.recipe.loss, self._mean_over_devices
        )
        more = episode_terms(self.network, outputs, batch, self.recipe.loss)
        terms |= more | {"total": terms["total"] + more["total"]}
        for name, loss in self._own_losses.items():
            terms[name] = loss(
                LossInputs.of(self.network, self._cameras, step, outputs, batch, targets)
            )
            terms["total"] = terms["total"] + self.recipe.own_losses[name] * terms[name]
        self._require_finite(terms["total"], "loss")
        for name, term in terms.items():
            self._recent[f"loss/{name}"].append(term.detach())
        for name, values in _figures(outputs, batch, targets).items():
            self._recent[f"training/{name}"].append(values.mean())
        return terms["total"]

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        limit = self.recipe.optimiser.clip_norm or torch.inf
        norm = nn.utils.clip_grad_norm_(parameters, limit, foreach=True)
        # With float16, overflow is how the gradient scaler finds its scale, and it skips that step.
        if self.trainer.precision != "16-mixed":
            self._require_finite(norm, "gradient")
        self._recent["optimiser/gradient_norm"].append(norm)

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        self._charge("network")
        if self.global_step % LOG_EVERY == 0 or self.trainer.is_last_batch:
            steps = len(self._recent["loss/total"])
            figures = {name: torch.stack(row).mean().item() for name, row in self._recent.items()}
            figures |= {f"seconds/{name}": total / steps for name, total in self._seconds.items()}
            figures["optimiser/learning_rate"] = self.trainer.optimizers[0].param_groups[0]["lr"]
            self._log(figures)
            self._recent.clear()
            self._seconds.clear()

    def on_train_epoch_end(self) -> None:
        for name, tensor in self.network.state_dict().items():
            self._require_finite(tensor, f"tensor {name}")
        figures = self._validate()
        self._seconds.clear()
        self._log({f"validation/{name}": value for name, value in figures.items()})
        to_beat = max((earlier.get(TOTAL, 0.0) for earlier in self.validations), default=0.0)
        self.validations.append({"step": self.global_step} | figures)
        if self.trainer.is_global_zero:
            self.checkpoint().save(self.out / LAST)
            if TOTAL in figures and figures[TOTAL] >= to_beat:
                self.checkpoint().save(self.out / BEST)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["validations"] = self.validations

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.validations = checkpoint["validations"]

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        """Means over the validation samples; nothing if there are none."""
        if not len(self.samples.validation):
            return {}
        self.network.eval()
        batches = ValidationBatches(self.samples, self.recipe, *self._place())
        sums: dict[str, float] = defaultdict(float)
        for index, loaded in enumerate(self._loader(batches, range(len(batches)))):
            batch = self.transfer_batch_to_device(loaded, self.device, 0)
            self._batch_names = batch.names
            with self.trainer.precision_plugin.forward_context():
                outputs, targets = self._propose(batch)
            for name, values in _figures(outputs, batch, targets, sub_scores=True).items():
                sums[name] += values.sum().item()
            if index == 0:
                self._draw(batch, outputs)
        parts = [sums]
        if self.trainer.world_size > 1:
            parts *= self.trainer.world_size
            torch.distributed.all_gather_object(parts, sums)
        count = len(self.samples.validation)
        return {name: sum(part[name] for part in parts) / count for name in parts[0]}

    def _draw(self, batch: Batch, outputs: Outputs) -> None:
        if self.trainer.is_global_zero and isinstance(self.logger, TensorBoardLogger):
            picture = draw_proposals(batch, outputs, self.samples.preprocessor)
            self.logger.experiment.add_image(
                "validation/proposals", picture, self.global_step, dataformats="HWC"
            )

    def _propose(self, batch: Batch) -> tuple[Outputs, Targets]:
        outputs = self.network.forward(batch.inputs)
        self._require_finite(outputs.proposals, "set of proposals")
        self._charge("network")
        frames = self.samples.preprocessor
        targets = label(outputs.proposals, batch.scenes, self.rules, frames, self.threads)
        self._charge("labelling")
        return outputs, targets

    def _require_finite(self, values: Tensor, what: str) -> None:
        if not values.detach().double().abs().max() < MAX_MAGNITUDE:
            saved = self.out / LAST
            kept = (
                f"The last good checkpoint is {saved}." if saved.exists() else "Nothing was saved."
            )
            raise InputError(
                f"Training stopped after step {self.global_step}: the {what} is not finite, or is "
                f"beyond {MAX_MAGNITUDE:g}. The batch was {', '.join(self._batch_names)}. {kept} "
                "Check those samples, or lower the learning rate."
            )

    def _charge(self, activity: str) -> None:
        """Put the time since the last call down to an activity."""
        now = time.perf_counter()
        self._seconds[activity] += now - self._clock
        self._clock = now

    def _log(self, figures: Mapping[str, float]) -> None:
        for logger in self.loggers:
            logger.log_metrics(dict(figures), self.global_step)

    def _mean_over_devices(self, value: Tensor) -> Tensor:
        mean: Tensor = self.trainer.strategy.reduce(value, reduce_op="mean")
        return mean

    def _place(self) -> tuple[int, int]:
        return self.global_rank, self.trainer.world_size

    def _loader(self, batches: Dataset[Batch], indices: range) -> DataLoader[Batch | InputError]:
        return DataLoader(
            Guarded(batches),
            batch_size=None,
            sampler=indices,
            num_workers=self.workers,
            prefetch_factor=1 if self.workers else None,
            pin_memory=self.device.type == "cuda",
        )


@torch.no_grad()
def _figures(
    outputs: Outputs, batch: Batch, targets: Targets, sub_scores: bool = False
) -> dict[str, Tensor]:
    """For each sample (B,), how the chosen proposal did, beside the best and a random one."""
    chosen = outputs.ratings.argmax(-1, keepdim=True)
    errors_m = (outputs.proposals - batch.expert[:, None])[..., :2].norm(dim=-1).mean(-1)
    names = targets.scores if sub_scores else [TOTAL]
    return {name: targets.scores[name].gather(1, chosen) for name in names} | {
        "best_score": targets.scores[TOTAL].amax(-1),
        "random_score": targets.scores[TOTAL].mean(-1),
        "error_m": errors_m.gather(1, chosen),
        "least_error_m": errors_m.amin(-1),
    }
