"""From camera images to feature maps."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ipad_agent.model.cameras import undo_turn
from ipad_agent.model.config import IMAGENET_MEAN, IMAGENET_STD, ModelConfig
from ipad_agent.model.hub_backbone import HubBackbone
from ipad_agent.model.layout import Layout
from ipad_agent.model.resnet import ResNet


class ImageEncoder(nn.Module):
    """The backbone, the neck and the cameras' embeddings."""

    pixel_gain: Tensor
    pixel_shift: Tensor
    cell_views: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.layout = layout = Layout.of(config)
        channels = config.channels
        hub = config.backbone
        self.backbone = (
            HubBackbone(hub) if hub else ResNet(config.widths, config.depths, config.patch)
        )
        self.lateral = nn.ModuleList(
            nn.Conv2d(width, channels, 1)
            for width in config.stage_widths[::-1][: config.neck_levels]
        )
        self.smoothing = (
            nn.Conv2d(channels, channels, 3, padding=1) if config.neck_smoothing else nn.Identity()
        )
        self.view_embedding = nn.Parameter(torch.randn(len(layout.cells), channels))
        self.level_embedding = nn.Parameter(torch.randn(channels))
        # Cross-attention averages over images, so each age needs its own channels to show motion.
        self.by_age, self.earlier_stems = nn.ModuleList(), nn.ModuleList()
        for _ in config.history_s:
            if config.history_in_stem and (patch := config.patch):
                self.earlier_stems.append(nn.Conv2d(3, config.widths[0], patch, patch, bias=False))
            else:
                self.by_age.append(nn.Linear(channels, channels))

        # Repeated along a whole row: broadcasting over three colours alone is many times slower.
        mean, std = (hub.pixel_mean, hub.pixel_std) if hub else (IMAGENET_MEAN, IMAGENET_STD)
        gain = 1 / torch.tensor(std).repeat(layout.shape[2])
        shift = -gain * torch.tensor(mean).repeat(layout.shape[2])
        self.register_buffer("pixel_gain", gain, persistent=False)
        self.register_buffer("pixel_shift", shift, persistent=False)
        cell_views = torch.zeros(layout.grid, dtype=torch.long)
        for index, window in enumerate(layout.cells):
            cell_views[window.rows, window.columns] = index
        self.register_buffer("cell_views", cell_views, persistent=False)

    def normalise(self, sheets: Tensor) -> Tensor:
        """Sheets (..., H, W, 3) of bytes, standardised and padded."""
        rows = sheets.flatten(-2).to(self.pixel_gain.dtype, copy=True)
        images = torch.addcmul(self.pixel_shift, rows, self.pixel_gain, out=rows).view(sheets.shape)
        bottom, right = self.layout.padding
        return functional.pad(images, (0, 0, 0, right, 0, bottom)) if bottom or right else images

    def forward(self, images: Tensor, image_from_frame: Tensor) -> Tensor:
        """The neck's maps (B, rows, columns, C) for normalised sheets (B, sheets, H, W, 3)."""
        if self.earlier_stems:
            stages = self._with_history_in_stem(images, image_from_frame)
        else:
            stages = self.backbone(images.flatten(0, 1).permute(0, 3, 1, 2))
        merged = self.lateral[0](stages.pop())
        for lateral in list(self.lateral)[1:]:
            finer = lateral(stages.pop())
            merged = finer.add_(functional.interpolate(merged, finer.shape[2:]))
        maps: Tensor = self.smoothing(merged).permute(0, 2, 3, 1)
        maps = maps.reshape(len(images), -1, *maps.shape[2:])
        if not self.by_age:
            return maps
        present, *earlier = maps.chunk(1 + len(self.by_age), 1)
        return torch.cat([present, *(f(m) for f, m in zip(self.by_age, earlier, strict=True))], 1)

    def _with_history_in_stem(self, images: Tensor, image_from_frame: Tensor) -> list[Tensor]:
        present, *earlier = images.unbind(1)
        now, *thens = image_from_frame.chunk(images.shape[1], 1)
        *views, last = self.layout.pixels[: now.shape[1]]
        windows = (*views, last._replace(height=last.height + self.layout.padding[0]))
        added = [
            stem(undo_turn(sheet, now, then, windows).permute(0, 3, 1, 2))
            for stem, sheet, then in zip(self.earlier_stems, earlier, thens, strict=True)
        ]
        stages: list[Tensor] = self.backbone(present.contiguous().permute(0, 3, 1, 2), *added)
        return stages

    def fold_batch_norms(self) -> None:
        """Make our own ResNet quicker. Training is then over."""
        if isinstance(self.backbone, ResNet):
            self.backbone.fold_batch_norms()

    def embedding(self) -> Tensor:
        """What to add to the maps so that cameras can be told apart: (rows, columns, C)."""
        return functional.embedding(self.cell_views, self.view_embedding + self.level_embedding)
