"""Deformable sampling: weighted sums of bilinear samples around anchors, with zeros outside.

Both implementations take, for V views, Q queries, H heads of D channels and P points:

    values: (B, rows, columns, H, D), all the views' maps.
    windows: Where each view lies on `values`.
    anchors: (B, V, 2, Q, P), across then down, in cells from the view's top-left corner.
    shares: (B, V, Q), the weight of each view for each query.
    offsets: (B, Q, H, P, 2), in cells.
    weights: (B, Q, H, P).

They return (B, Q, H * D). Anchors and shares get no gradient.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from ipad_agent.model import sampling_kernels
from ipad_agent.model.layout import Window


def sample(
    values: Tensor,
    windows: Sequence[Window],
    anchors: Tensor,
    shares: Tensor,
    offsets: Tensor,
    weights: Tensor,
) -> Tensor:
    """Sample with compiled loops on a CPU, and with torch's operators elsewhere or to export."""
    # Half precision cannot place a sample to a fraction of a cell.
    values, offsets, weights = (part.to(anchors.dtype) for part in (values, offsets, weights))
    if (
        values.is_cpu
        and not torch.compiler.is_compiling()
        and values.dtype == torch.float32
        and values.shape[-1] % sampling_kernels.LANES == 0
    ):
        return _Compiled.apply(values, windows, anchors, shares, offsets, weights)  # type: ignore[no-untyped-call, no-any-return]
    return sample_plainly(values, windows, anchors, shares, offsets, weights)


def sample_plainly(
    values: Tensor,
    windows: Sequence[Window],
    anchors: Tensor,
    shares: Tensor,
    offsets: Tensor,
    weights: Tensor,
) -> Tensor:
    """Sample every view for every query with `grid_sample`."""
    batch, queries = weights.shape[:2]
    sums = []
    for view, window in enumerate(windows):
        maps = values[:, window.rows, window.columns].permute(0, 3, 4, 1, 2).flatten(0, 1)
        across, down = (anchors[:, view, :, :, None].movedim(1, -1) + offsets).unbind(-1)
        grid = torch.stack([across / window.width, down / window.height], -1) * 2 - 1
        samples = functional.grid_sample(
            maps, grid.transpose(1, 2).flatten(0, 1), align_corners=False
        )
        shared = (weights * shares[:, view, :, None, None]).transpose(1, 2).flatten(0, 1)
        sums.append((samples * shared[:, None]).sum(-1))
    return torch.stack(sums).sum(0).view(batch, -1, queries).transpose(1, 2)


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, windows: Sequence[Window], *points: Tensor) -> Tensor:
        tensors = [tensor.contiguous() for tensor in (values, *points)]
        _check_shapes(windows, *tensors)
        context.save_for_backward(*tensors)
        context.windows = np.array(windows, dtype=np.int64)
        weights = tensors[-1]
        result = values.new_zeros(*weights.shape[:3], values.shape[-1])
        sampling_kernels.forward(context.windows, *_arrays(*tensors, result))
        return result.flatten(2)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        values, _, _, offsets, weights = tensors = context.saved_tensors
        to_values, to_offsets, to_weights = map(torch.zeros_like, (values, offsets, weights))
        sampling_kernels.backward(
            context.windows,
            *_arrays(*tensors, gradient.contiguous(), to_values, to_offsets, to_weights),
        )
        return to_values, None, None, None, to_offsets, to_weights


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().numpy() for tensor in tensors]


def _check_shapes(
    windows: Sequence[Window],
    values: Tensor,
    anchors: Tensor,
    shares: Tensor,
    offsets: Tensor,
    weights: Tensor,
) -> None:
    """The compiled loops check no bounds."""
    batch, queries, heads, points = weights.shape
    if (
        (len(values), values.shape[3]) != (batch, heads)
        or anchors.shape != (batch, len(windows), 2, queries, points)
        or shares.shape != (batch, len(windows), queries)
        or offsets.shape != (*weights.shape, 2)
        or any(w.rows.stop > values.shape[1] or w.columns.stop > values.shape[2] for w in windows)
    ):
        raise ValueError("The shapes given to deformable sampling do not fit together.")
