"""What projection matrices tell of the cameras: their rays, and how they moved between frames."""

import torch
from torch import Tensor

from ipad_agent.model.layout import Window

_MIN_DEPTH = 1e-3


def unproject(image_from_frame: Tensor) -> tuple[Tensor, Tensor]:
    """Matrices (..., 3, 3) from (u, v, 1) to a ray, and the cameras' positions (..., 3)."""
    # By cofactors, since ONNX has no inverse.
    first, second, third = image_from_frame[..., :3].unbind(-2)
    pairs = (second, third), (third, first), (first, second)
    columns = torch.stack([torch.linalg.cross(*pair) for pair in pairs], -1)
    inverse = columns / (first * columns[..., 0]).sum(-1)[..., None, None]
    return inverse, -(inverse * image_from_frame[..., None, :, 3]).sum(-1)


def undo_turn(earlier: Tensor, now: Tensor, then: Tensor, windows: tuple[Window, ...]) -> Tensor:
    """Move an earlier sheet's columns to where what is far away has gone since the car turned.

    Args:
        earlier: (B, H, W, 3), whose views lie one under another.
        now, then: (B, V, 3, 4), the views' matrices at present and for that sheet.
        windows: The views' on the sheet.
    """
    width = earlier.shape[2]
    across = torch.arange(width, dtype=now.dtype, device=now.device) + 0.5
    # Filled on the device, since a CUDA graph cannot capture a copy from a list.
    middles = torch.stack([now.new_full((1, 1), window.height / 2) for window in windows])
    then_from_now = (then[..., :3, None] * unproject(now)[0][..., None, :, :]).sum(-2)
    by_u, by_v, constant = then_from_now[..., None].unbind(-2)
    seen = by_u * across + by_v * middles + constant
    columns = (seen[:, :, 0] / seen[:, :, 2].clamp(min=_MIN_DEPTH)).clamp(0, width - 1).long()
    places = (3 * columns[..., None] + torch.arange(3, device=now.device)).flatten(-2)
    rows = earlier.flatten(2)
    moved = [
        rows[:, window.rows].gather(2, places[:, view, None].expand(-1, window.height, -1))
        for view, window in enumerate(windows)
    ]
    return torch.cat(moved, 1).view(earlier.shape)
