"""Where each camera lies on the sheets that the backbone reads, and on the features that it gives.

Views of one size each get a sheet. Views of different sizes share one, so that the backbone runs
once and batch normalisation sees them together. Each earlier frame repeats the sheets and windows
of the present; but if only the stem reads them, the features have the present's windows alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ipad_agent.model.config import ModelConfig, View


class Window(NamedTuple):
    """A rectangle of pixels or of feature cells."""

    top: int
    left: int
    height: int
    width: int

    @property
    def rows(self) -> slice:
        return slice(self.top, self.top + self.height)

    @property
    def columns(self) -> slice:
        return slice(self.left, self.left + self.width)


@dataclass(frozen=True)
class Layout:
    """Windows count rows down through all the sheets, laid one under another.

    Attributes:
        shape: Number, height and width of the sheets, in pixels.
        padding: Rows and columns that make a sheet's sides multiples of the backbone's stride.
        pixels: Each view's window on the sheets.
        cells: Each view's window on the feature maps, padding included.
        grid: Rows and columns of the feature maps.
    """

    shape: tuple[int, int, int]
    padding: tuple[int, int]
    pixels: tuple[Window, ...]
    cells: tuple[Window, ...]
    grid: tuple[int, int]

    @classmethod
    def of(cls, config: ModelConfig) -> "Layout":
        present = cls._of_one_frame(config)
        count, height, width = present.shape
        rows, columns = present.grid
        encoded = 1 if config.history_in_stem else config.frames

        def repeated(windows: tuple[Window, ...], period: int, frames: int) -> tuple[Window, ...]:
            return tuple(
                window._replace(top=window.top + frame * period)
                for frame in range(frames)
                for window in windows
            )

        return cls(
            (config.frames * count, height, width),
            present.padding,
            repeated(present.pixels, count * height, config.frames),
            repeated(present.cells, rows, encoded),
            (encoded * rows, columns),
        )

    @classmethod
    def _of_one_frame(cls, config: ModelConfig) -> "Layout":
        views, stride = config.views, config.stride
        if config.equal_views:
            height, width, count = views[0].height, views[0].width, len(views)
            padding = (-height % config.deepest_stride, -width % config.deepest_stride)
            rows, columns = (height + padding[0]) // stride, (width + padding[1]) // stride
            pixels = tuple(Window(index * height, 0, height, width) for index in range(count))
            cells = tuple(Window(index * rows, 0, rows, columns) for index in range(count))
            return cls((count, height, width), padding, pixels, cells, (count * rows, columns))
        widths = [view.width for view in views]
        packings = [_shelves(views, width) for width in (sum(widths), max(widths))]
        height, width, pixels = min(packings, key=lambda packing: packing[0] * packing[1])
        cells = tuple(Window(*(side // stride for side in window)) for window in pixels)
        padding = (-height % config.deepest_stride, -width % config.deepest_stride)
        grid = (height + padding[0]) // stride, (width + padding[1]) // stride
        return cls((1, height, width), padding, pixels, cells, grid)


def _shelves(views: tuple[View, ...], width: int) -> tuple[int, int, tuple[Window, ...]]:
    """Height, width and windows of a sheet that is filled like lines of text."""
    windows = []
    top = left = bottom = 0
    for view in views:
        if left + view.width > width:
            top, left = bottom, 0
        windows.append(Window(top, left, view.height, view.width))
        left += view.width
        bottom = max(bottom, top + view.height)
    return bottom, width, tuple(windows)
