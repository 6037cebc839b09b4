"""Muon (Jordan et al., 2024) for hidden matrices, in one optimiser with AdamW for the rest.

torch's own Muon needs 2.9, refuses convolutions and computes in bfloat16, which most CPUs emulate.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAM_RMS = 0.2
"""Updates are scaled to about AdamW's size, so that one learning rate serves both."""
_MOMENTUM = 0.95


class MuonAdamW(torch.optim.AdamW):
    """AdamW, except in parameter groups with `orthogonal` set."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        groups = self.param_groups
        for group in groups:
            if group.get("orthogonal"):
                self._orthogonal_step(group["params"], group["lr"], group["weight_decay"])
        self.param_groups = [group for group in groups if not group.get("orthogonal")]
        try:
            super().step()
        finally:
            self.param_groups = groups
        return loss

    @torch.no_grad()
    def _orthogonal_step(self, weights: Iterable[Tensor], rate: float, decay: float) -> None:
        by_shape: dict[torch.Size, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for weight in weights:
            if weight.grad is not None:
                if not (state := self.state[weight]):
                    # AdamW expects a step in every state that it loads.
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                ahead = weight.grad.lerp(momentum, _MOMENTUM).flatten(1)
                by_shape[ahead.shape].append((weight, ahead))
        for shape, pairs in by_shape.items():
            updates = orthogonalise(torch.stack([ahead for _, ahead in pairs]))
            size = rate * _ADAM_RMS * math.sqrt(max(shape))
            for (weight, _), update in zip(pairs, updates, strict=True):
                weight.mul_(1 - rate * decay).add_(update.reshape(weight.shape), alpha=-size)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Matrices (B, M, N) with the same singular vectors, and singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ
    result: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.baddbmm(result, polynomial, result, beta=linear)
    return result
