"""A ResNet of basic blocks, under timm's tensor names."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        # Not a strided 1x1 convolution, whose channels-last gradient corrupts memory in torch 2.13
        # when there are few channels.
        self.skip_cells = nn.AvgPool2d(1, stride) if stride > 1 else nn.Identity()
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return change.add_(self.downsample(self.skip_cells(features))).relu_()


class ResNet(nn.Module):
    """With `patch`, one strided convolution replaces the stem, its normalisation and pooling."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int], patch: int | None) -> None:
        super().__init__()
        if patch:
            self.conv1 = nn.Conv2d(3, widths[0], patch, patch)
            self.bn1 = None
        else:
            self.conv1 = nn.Conv2d(3, widths[0], 7, 2, padding=3, bias=False)
            self.bn1 = nn.BatchNorm2d(widths[0])
        self.stage_names = [f"layer{number}" for number in range(1, len(widths) + 1)]
        for index, (width, depth) in enumerate(zip(widths, depths, strict=True)):
            blocks = [Block(widths[index - 1], width, 2)] if index else []
            blocks += [Block(width, width, 1) for _ in range(depth - len(blocks))]
            self.add_module(self.stage_names[index], nn.Sequential(*blocks))

    def forward(self, images: Tensor, *added: Tensor) -> list[Tensor]:
        """Each stage's output (B, width, h, w), for images (B, 3, H, W).

        `added` is summed into the first convolution's output.
        """
        features = self.conv1(images)
        for part in added:
            features = features.add_(part)
        if self.bn1 is not None:
            features = functional.max_pool2d(self.bn1(features), 3, 2, padding=1)
        features = features.relu_()
        stages = []
        for name in self.stage_names:
            features = getattr(self, name)(features)
            stages.append(features)
        return stages

    def fold_batch_norms(self) -> None:
        """Merge each normalisation into the convolution before it. Training is then over."""
        for module in list(self.modules()):
            for conv_name, norm_name in (("conv1", "bn1"), ("conv2", "bn2"), ("0", "1")):
                if isinstance(norm := getattr(module, norm_name, None), nn.BatchNorm2d):
                    setattr(module, conv_name, fuse_conv_bn_eval(getattr(module, conv_name), norm))
                    setattr(module, norm_name, nn.Identity())
