"""3x3 convolutions with a quarter of the multiplications: Winograd's F(4x4, 3x3).

The matrices are those of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

LEAST_CHANNELS = 256
"""With fewer, moving the tiles about costs what the multiplications save."""

_TILE, _WINDOW = 4, 6
_OF_INPUT = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_OF_KERNEL = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
_TO_OUTPUT = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))


class Winograd(nn.Module):
    """For inference on a CPU, in place of a 3x3 convolution with stride 1 and padding 1.

    Its weights take four times the memory.
    """

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        weight = convolution.weight.detach()
        self.of_input, of_kernel, self.to_output = (
            torch.kron(matrix, matrix)
            for matrix in map(weight.new_tensor, (_OF_INPUT, _OF_KERNEL, _TO_OUTPUT))
        )
        taps = weight.permute(2, 3, 1, 0)
        self.kernels = (of_kernel @ taps.reshape(9, -1)).view(-1, *taps.shape[2:])
        self.bias = 0.0 if convolution.bias is None else convolution.bias.detach()

    def forward(self, features: Tensor) -> Tensor:
        """(B, C, H, W), with channels last in memory."""
        batch, channels, height, width = features.shape
        margins = (0, 0, 1, 1 + -width % _TILE, 1, 1 + -height % _TILE)
        padded = functional.pad(features.permute(0, 2, 3, 1), margins)
        windows = padded.unfold(1, _WINDOW, _TILE).unfold(2, _WINDOW, _TILE)
        rows, columns = windows.shape[1:3]
        spectra = self.of_input @ windows.permute(4, 5, 0, 1, 2, 3).reshape(_WINDOW**2, -1)
        products = spectra.view(_WINDOW**2, -1, channels) @ self.kernels
        tiles = (self.to_output @ products.flatten(1)).view(_TILE, _TILE, batch, rows, columns, -1)
        whole = tiles.permute(2, 3, 0, 4, 1, 5).reshape(batch, rows * _TILE, columns * _TILE, -1)
        return (whole[:, :height, :width] + self.bias).permute(0, 3, 1, 2)


def replace_wide_convolutions(network: nn.Module) -> None:
    """Put a `Winograd` wherever one is quicker."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if (
                isinstance(layer, nn.Conv2d)
                and (layer.kernel_size, layer.stride, layer.padding) == ((3, 3), (1, 1), (1, 1))
                and (layer.groups, layer.dilation, layer.padding_mode) == (1, (1, 1), "zeros")
                and layer.in_channels >= LEAST_CHANNELS
            ):
                setattr(parent, name, Winograd(layer))
