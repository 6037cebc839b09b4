"""Drawing from above, in metres: for the embedded world and for logged scenes alike."""

from __future__ import annotations

from collections.abc import Iterable

import cv2
import numpy as np

from ipad_sim.core.arrays import Floats, Image, Ints
from ipad_sim.core.geometry import HEADING, box_corners, to_local, to_world
from ipad_sim.core.planning import Plan

Colour = tuple[int, int, int]

INK = (20, 20, 24)
WHITE = (255, 255, 255)
EGO = (30, 130, 255)
CHOSEN_PLAN = (0, 240, 255)
WOULD_HIT = (255, 40, 40)
WOULD_NEARLY_HIT = (255, 160, 0)

_UNSCORED = (190, 190, 200)
_SUBPIXEL_BITS = 4
_FARTHEST_PX = 2**14  # OpenCV's fixed-point coordinates overflow beyond about twice this.


class Canvas:
    """An image whose middle is at the pose `centre`, which points up the page.

    Points (..., 2) are in the frame that `centre` is given in; further columns are ignored.
    """

    def __init__(
        self,
        centre: Floats,
        *,
        width: int = 400,
        height: int = 480,
        pixels_per_m: float = 6.0,
        background: Colour | Image = (46, 52, 48),
    ) -> None:
        self.image: Image = np.full((height, width, 3), background, np.uint8)
        self._centre = np.asarray(centre, dtype=float)
        self._pixels_per_m = pixels_per_m

    def pixels(self, points: Floats) -> Floats:
        """(..., 2) column and row, in which the first pixel's centre is (0.5, 0.5)."""
        ahead_left = to_local(np.asarray(points, dtype=float)[..., :HEADING], self._centre)
        middle: Floats = np.array(self.image.shape[1::-1]) / 2
        return middle - ahead_left[..., ::-1] * self._pixels_per_m

    def fill(self, outline: Floats, colour: Colour, *, holes: Iterable[Floats] = ()) -> None:
        """Fill a polygon (N, 2)."""
        rings = [self._fixed_point(ring) for ring in (outline, *holes)]
        cv2.fillPoly(self.image, rings, colour, cv2.LINE_AA, _SUBPIXEL_BITS)

    def line(
        self, points: Floats, colour: Colour, *, width_px: int = 1, closed: bool = False
    ) -> None:
        """Draw a polyline (N, 2)."""
        path = [self._fixed_point(points)]
        cv2.polylines(self.image, path, closed, colour, width_px, cv2.LINE_AA, _SUBPIXEL_BITS)

    def dot(self, point: Floats, colour: Colour, *, radius_px: int = 3) -> None:
        """Draw a disc at a point (2,)."""
        centre, radius = self._fixed_point(point).tolist(), radius_px << _SUBPIXEL_BITS
        cv2.circle(self.image, centre, radius, colour, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)

    def box(self, centre: Floats, size_m: Floats, colour: Colour) -> None:
        """Draw a box with this centre pose, length and width, and a line to its front."""
        corners = box_corners(centre, size_m)
        self.fill(corners, colour)
        self.line(corners, INK, closed=True)
        self.line(np.array([centre[:HEADING], corners[[0, 3]].mean(axis=0)]), INK)

    def plan(self, plan: Plan, origin: Floats) -> None:
        """Draw a plan made at the pose `origin`.

        Proposals run from dark purple (lowest score) to yellow (highest), and the chosen one is
        cyan. The agent that it would hit is outlined in red, and the near miss in orange.
        """

        def path(poses: Floats) -> Floats:
            return to_world(np.vstack([np.zeros(HEADING), poses[:, :HEADING]]), origin)

        if plan.proposals is not None:
            for index, colour in _worst_first(len(plan.proposals), plan.scores):
                self.line(path(plan.proposals[index]), colour)
        if plan.key_agents is not None:
            for steps, colour in zip(plan.key_agents, (WOULD_HIT, WOULD_NEARLY_HIT)):
                for corners in steps:
                    self.line(to_world(corners, origin), colour, closed=True)
        chosen = path(plan.poses)
        self.line(chosen, CHOSEN_PLAN, width_px=2)
        for point in chosen[1:]:
            self.dot(point, CHOSEN_PLAN)

    def _fixed_point(self, points: Floats) -> Ints:
        """OpenCV's coordinates. Points that are not finite are left out of a polyline."""
        pixels = self.pixels(points) - 0.5
        if pixels.ndim > 1:
            pixels = pixels[np.isfinite(pixels).all(axis=-1)]
        limited = pixels.clip(-_FARTHEST_PX, _FARTHEST_PX)
        return np.asarray(np.rint(limited * (1 << _SUBPIXEL_BITS)), np.int32, order="C")


def write(image: Image, text: str, corner_px: tuple[int, int], *, scale: float = 0.45) -> None:
    """Write white text on a dark ground, whose top left is at this column and row."""
    font = cv2.FONT_HERSHEY_SIMPLEX
    (width, height), descent = cv2.getTextSize(text, font, scale, 1)
    left, top = corner_px
    cv2.rectangle(image, corner_px, (left + width + 6, top + height + descent + 4), INK, cv2.FILLED)
    cv2.putText(image, text, (left + 3, top + height + 3), font, scale, WHITE, 1, cv2.LINE_AA)


def _worst_first(count: int, scores: Floats | None) -> list[tuple[int, Colour]]:
    """Each proposal's index and colour, which spans the scores of this plan."""
    if scores is None or not np.isfinite(scores).any():
        return [(index, _UNSCORED) for index in range(count)]
    finite = np.isfinite(scores)
    low, high = scores[finite].min(), scores[finite].max()
    shares = np.where(finite, scores - low, 0) / max(high - low, 1e-9)
    colours = cv2.applyColorMap((255 * shares).astype(np.uint8), cv2.COLORMAP_PLASMA).reshape(-1, 3)
    return [(int(index), tuple(colours[index, ::-1].tolist())) for index in np.argsort(shares)]
