"""Random changes to training samples. Images are changed in place."""

import math
from dataclasses import replace

import cv2
import numpy as np

from ipad_agent.model.config import IMAGENET_MEAN
from ipad_sim.core.arrays import Floats, Image
from ipad_sim.core.planning import Observation

_LUMA = np.array([0.299, 0.587, 0.114])
_GREY = np.tile(_LUMA, (3, 1))
# The cross product with the grey axis, about which hue turns.
_HUE_TURN = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
_BRIGHTNESS, _CONTRAST, _SATURATION, _HUE_RAD = 32.0, 0.5, 0.5, math.radians(18)


def misplace(observation: Observation, most_m: float, rng: np.random.Generator) -> Observation:
    """Shift the route as an error of localisation does. Most errors are small."""
    error_m = rng.normal(0, most_m * rng.random() ** 2, 2)
    target, route = observation.target_point_m, observation.sparse_route
    return replace(
        observation,
        target_point_m=None if target is None else target + error_m,
        sparse_route=route and route._replace(points_m=route.points_m + error_m),
    )


def recolour(sheets: Image, strength: float, rng: np.random.Generator) -> None:
    """Change the brightness, contrast, saturation and hue of sheets, each half of the time."""
    matrix = _colour_matrix(strength * rng.uniform(-1, 1, 4) * (rng.random(4) < 0.5))
    for sheet in sheets:
        cv2.transform(sheet, matrix, dst=sheet)


def _colour_matrix(amounts: Floats) -> Floats:
    """(3, 4), acting on (r, g, b, 1), for four amounts within -1 to 1."""
    brightness, contrast, saturation, hue = amounts
    angle = hue * _HUE_RAD
    turn = np.eye(3) + math.sin(angle) * _HUE_TURN + (1 - math.cos(angle)) * _HUE_TURN @ _HUE_TURN
    saturate = _GREY + (1 + saturation * _SATURATION) * (np.eye(3) - _GREY)
    gain = 1 + contrast * _CONTRAST
    return np.column_stack([gain * turn @ saturate, np.full(3, gain * brightness * _BRIGHTNESS)])


def mask_grid(sheets: Image, rng: np.random.Generator) -> None:
    """GridMask: keep stripes half a period wide in sheets (..., H, W, 3), and blank the squares."""
    height, width = sheets.shape[-3:-1]
    period = int(rng.integers(2, max(height, 3)))
    rows, columns = (
        (np.arange(size) + rng.integers(period)) % period >= (period + 1) // 2
        for size in (height, width)
    )
    np.copyto(
        sheets, np.round(IMAGENET_MEAN).astype(np.uint8), where=(rows[:, None] & columns)[..., None]
    )
