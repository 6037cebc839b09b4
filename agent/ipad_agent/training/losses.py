"""iPad's losses."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from ipad_agent.model.config import IMITATION, TOTAL
from ipad_agent.model.network import IpadNetwork, Outputs
from ipad_agent.training.labels import Targets
from ipad_agent.training.recipe import LossWeights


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
    later_rounds = torch.arange(distances.shape[1] - 1, -1, -1, device=distances.device)
    discounts = weights.discount**later_rounds
    terms = {
        "proposals": (distances.amin(-1).mean(0) * discounts).sum(),
        "all_proposals": (distances.mean((0, 2)) * discounts).sum(),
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
