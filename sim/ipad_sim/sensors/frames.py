"""Pictures put together: the frames of a replay, and strips of them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from ipad_sim.core.arrays import Floats, Image
from ipad_sim.core.cameras import Camera
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Plan
from ipad_sim.maps.route import RoutePlan, Weather
from ipad_sim.maps.town import Town
from ipad_sim.sensors.birds_eye import BirdsEye
from ipad_sim.sensors.canvas import INK, write
from ipad_sim.sensors.town_cameras import CameraRenderer
from ipad_sim.world.state import WorldState

_CAMERAS_WIDTH, _HEIGHT, _CAPTION_HEIGHT = 640, 480, 32
_MAIN_HEIGHT = 320
_LEFT_TO_RIGHT = ("back_left", "left", "front_left", "front_right", "right", "back_right", "back")
_WINDSCREEN = Camera.mounted(
    "view ahead, which the planner does not get",
    width=_CAMERAS_WIDTH,
    height=_HEIGHT,
    fov_rad=math.radians(90),
    position_m=(2.2, 0, 1.6),
)


class ReplayFrames:
    """Draws a drive through the embedded world: the cameras beside the bird's-eye view.

    Every frame has the same size. `weather` and `seed` serve only the view that stands in when a
    planner has no cameras.
    """

    def __init__(
        self, town: Town, route: RoutePlan | None, *, weather: Weather | None = None, seed: int = 0
    ) -> None:
        self._above = BirdsEye(town, route, height=_HEIGHT)
        self._stand_in = CameraRenderer(town, [_WINDSCREEN], weather or Weather(), seed=seed)

    def draw(
        self,
        state: WorldState,
        *,
        images: Mapping[str, Image] | None = None,
        plan: Plan | None = None,
        planned_at: Floats | None = None,
        caption: str = "",
    ) -> Image:
        """One frame. `planned_at` is the ego pose at which `plan` was made, if not the present."""
        cameras = _camera_panel(images or self._stand_in.render(state))
        pictures = np.hstack([cameras, self._above.draw(state, plan, planned_at)])
        bar = np.full((_CAPTION_HEIGHT, pictures.shape[1], 3), INK, np.uint8)
        facts = ["embedded world", f"{state.time_s:.1f} s", f"{state.ego.speed_mps:.1f} m/s"]
        write(bar, "  |  ".join(filter(None, [*facts, caption])), (4, 5), scale=0.55)
        return np.vstack([bar, pictures])  # A player's controls cover the bottom.


def picture_strip(pictures: Sequence[Image], *, columns: int = 4, width: int = 512) -> Image:
    """Pictures in reading order, each scaled into a cell this wide and shaped like the first."""
    if not pictures:
        raise InputError("A picture strip needs at least one picture.")
    height = max(1, round(width * pictures[0].shape[0] / pictures[0].shape[1]))
    columns = min(columns, len(pictures))
    strip = np.full(
        (math.ceil(len(pictures) / columns) * height, columns * width, 3), INK, np.uint8
    )
    for index, picture in enumerate(pictures):
        row, column = divmod(index, columns)
        _fit(picture, strip[row * height :, column * width :][:height, :width])
    return strip


def encode_png(image: Image) -> bytes:
    """The bytes of a PNG file."""
    return cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def _camera_panel(images: Mapping[str, Image]) -> Image:
    """The front camera, or else the first, over the others."""
    panel = np.full((_HEIGHT, _CAMERAS_WIDTH, 3), INK, np.uint8)
    main = "front" if "front" in images else next(iter(images))
    others = [name for name in _LEFT_TO_RIGHT if name in images and name != main]
    others += [name for name in images if name not in (main, *others)]
    cells = [panel]
    if others:
        height, width, _ = images[main].shape
        top = min(_MAIN_HEIGHT, math.ceil(_CAMERAS_WIDTH * height / width))
        cells = [panel[:top], *_grid(panel[top:], len(others), images[others[0]])]
    for name, cell in zip([main, *others], cells):
        left, top = _fit(images[name], cell)
        labelled = cell.copy()
        write(labelled, name, (left, top), scale=0.4)
        cell[:] = labelled
    return panel


def _grid(area: Image, count: int, picture: Image) -> list[Image]:
    """Cells in reading order, in as many rows as show such pictures largest."""

    def scale(rows: int) -> float:
        cell = area.shape[0] / rows, area.shape[1] / math.ceil(count / rows)
        return float(min(room / side for room, side in zip(cell, picture.shape)))

    rows = np.array_split(np.arange(count), max(range(1, count + 1), key=scale))
    bands = np.array_split(area, len(rows))
    return [cell for band, row in zip(bands, rows) for cell in np.array_split(band, len(row), 1)]


def _fit(picture: Image, cell: Image) -> tuple[int, int]:
    """Scale a picture into the middle of `cell`, keeping its shape. Returns its top left corner."""
    scale = min(cell.shape[0] / picture.shape[0], cell.shape[1] / picture.shape[1])
    height, width = (max(1, round(side * scale)) for side in picture.shape[:2])
    top, left = (cell.shape[0] - height) // 2, (cell.shape[1] - width) // 2
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    scaled = cv2.resize(picture, (width, height), interpolation=method)
    cell[top : top + height, left : left + width] = scaled
    return left, top
