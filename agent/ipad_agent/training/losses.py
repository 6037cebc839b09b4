"""iPad's losses."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from ipad_agent.model.config import IMITATION, TOTAL
from ipad_agent.model.network import IpadNetwork, Outputs
from ipad_agent.training.batches import Batch
from ipad_agent.training.labels import Targets
from ipad_agent.training.perception import OBJECT_WEIGHTS, object_errors, sight_error
from ipad_agent.training.recipe import LossWeights
from ipad_sim.datasets.episodes import PATH_SPACING_M


def loss_terms(
    network: IpadNetwork,
    outputs: Outputs,
    expert: Tensor,
    targets: Targets,
    weights: LossWeights,
    mean_over_devices: Callable[[Tensor], Tensor] = lambda value: value,
) -> dict[str, Tensor]:
    """Each unweighted term under its weight's name, and `total`. Heads without weight are not run.

    Args:
        expert: (B, T, 3), in the network's frame.
        mean_over_devices: Averages a number over the devices that share the batch.
    """
    errors = (outputs.rounds - expert[:, None, None]).abs()
    # Not a matrix product, which mixed precision would round.
    distances = (errors.mean(-2) * errors.new_tensor(weights.axes)).sum(-1)
    terms = {
        "proposals": _discounted(distances.amin(-1).mean(0), weights),
        "all_proposals": _discounted(distances.mean((0, 2)), weights),
    }

    names = network.config.sub_scores
    imitation = (-distances[:, -1].detach() / weights.imitation_distance_m).exp()
    known = targets.scores | {IMITATION: imitation}
    wanted = torch.stack([known[name].float() for name in names], -1)
    each = cross_entropy(outputs.score_logits, wanted, reduction="none").mean((0, 1))
    terms["score"] = each[names.index(TOTAL)] if TOTAL in names else each.new_zeros(())
    terms["sub_scores"] = each.sum() - terms["score"]

    if weights.mapping:
        terms["mapping"] = cross_entropy(network.predict_map(outputs.features), targets.mapping)
    if weights.corners or weights.validity:
        corners, logits = network.predict_agents(outputs.pooled)
        corner_errors = (corners - targets.corners).abs().flatten(-2).mean(-1)
        count = mean_over_devices(targets.valid.sum())
        terms["corners"] = (corner_errors * targets.valid).sum() / count.where(count > 0, 1.0)
        terms["validity"] = cross_entropy(logits, targets.valid)

    weighted = [getattr(weights, name) * term for name, term in terms.items()]
    return terms | {"total": torch.stack(weighted).sum()}


def episode_terms(
    network: IpadNetwork, outputs: Outputs, batch: Batch, weights: LossWeights
) -> dict[str, Tensor]:
    """As `loss_terms`, for the losses that are not the paper's, and the parts of `objects`."""
    terms, parts, reading = {}, {}, outputs.reading
    if batch.paths is not None:
        # Only across the path. The target moves with the pace, so a pull along it would never end.
        targets = _along(batch.paths, outputs.rounds.detach())
        (dx, dy, turn), heading = (outputs.rounds - targets).unbind(-1), targets[..., 2]
        aside_m = dy * heading.cos() - dx * heading.sin()
        distances = (weights.axes[1] * aside_m.abs() + weights.axes[2] * turn.abs()).mean((0, 2, 3))
        terms["path"] = _discounted(distances, weights)
    if batch.objects is not None and reading.objects is not None:
        parts = object_errors(reading.objects, batch.objects, weights.hazards)
        terms["objects"] = torch.stack([OBJECT_WEIGHTS[n] * e for n, e in parts.items()]).sum()
    if batch.sights is not None:
        terms["sights"] = sight_error(network.predict_sights(reading), batch.sights)
    weighted = (getattr(weights, name) * term for name, term in terms.items())
    total = sum(weighted, outputs.rounds.new_zeros(()))
    return terms | {f"objects_{name}": part for name, part in parts.items()} | {"total": total}


def _discounted(by_round: Tensor, weights: LossWeights) -> Tensor:
    """The sum of (rounds,), in which each round counts `discount` of the next."""
    later_rounds = torch.arange(len(by_round) - 1, -1, -1, device=by_round.device)
    return (by_round * weights.discount**later_rounds).sum()


def _along(paths: Tensor, proposals: Tensor) -> Tensor:
    """The poses of paths (B, P, 3) that are as far along as those of proposals (B, ..., T, 3)."""
    points_m = proposals[..., :2]
    steps_m = points_m.diff(dim=-2, prepend=torch.zeros_like(points_m[..., :1, :])).norm(dim=-1)
    places = (steps_m.cumsum(-1) / PATH_SPACING_M).flatten(1)[..., None]
    before = places.floor().clamp(max=paths.shape[1] - 2)
    starts, ends = (paths.gather(1, (before.long() + step).expand(-1, -1, 3)) for step in (0, 1))
    return torch.lerp(starts, ends, places - before).view(proposals.shape)
