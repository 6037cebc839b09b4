"""Red lights and stop signs: when the ego is on ground that is closed to it."""

from __future__ import annotations

import math

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints, compiled
from ipad_sim.core.geometry import X, Y
from ipad_sim.core.scene import StopAreas
from ipad_sim.core.vehicle import Vehicle
from ipad_sim.replay.areas import COS, SIN
from ipad_sim.replay.kernels import helper


def first_steps_in(
    stop_areas: StopAreas | None, boxes: Floats, vehicle: Vehicle, *, entering: bool
) -> Ints:
    """The first step (N,) at which ego boxes (N, S + 1, 4) meet an active area, or -1.

    Args:
        entering: Count only the middle of the front bumper passing into an area, however narrow,
            and ignore areas that the last of the N, the expert, enters too.
    """
    steps = np.empty(len(boxes), np.int64)
    if stop_areas is None:
        steps.fill(-1)
        return steps
    polygons = stop_areas.polygons
    _first_steps_in(
        boxes,
        vehicle.length_m / 2,
        vehicle.width_m / 2,
        polygons.vertices,
        polygons.ring_starts,
        polygons.polygon_starts,
        polygons.bounds,
        stop_areas.active,
        entering,
        steps,
    )
    return steps


@helper
def box_meets(
    vertices: Floats,
    ring_starts: Ints,
    x: float,
    y: float,
    cos: float,
    sin: float,
    half_length: float,
    half_width: float,
) -> bool:
    """Whether a box, which may be as thin as a line or a point, touches a polygon."""
    centre_inside = False
    for ring in range(len(ring_starts) - 1):
        ahead = left = 0.0
        for vertex in range(ring_starts[ring], ring_starts[ring + 1]):
            last_ahead, last_left = ahead, left
            dx, dy = vertices[vertex, X] - x, vertices[vertex, Y] - y
            ahead, left = cos * dx + sin * dy, cos * dy - sin * dx
            if vertex == ring_starts[ring]:
                continue
            if min(left, last_left) > half_width or max(left, last_left) < -half_width:
                continue
            side = last_ahead * left - last_left * ahead
            if (
                min(ahead, last_ahead) <= half_length
                and max(ahead, last_ahead) >= -half_length
                and abs(side)
                <= half_length * abs(left - last_left) + half_width * abs(ahead - last_ahead)
            ):
                return True
            if (left > 0) != (last_left > 0) and (side > 0) == (left > last_left):
                centre_inside = not centre_inside
    return centre_inside


@compiled
def _first_steps_in(
    boxes: Floats,
    half_length: float,
    half_width: float,
    vertices: Floats,
    ring_starts: Ints,
    polygon_starts: Ints,
    bounds: Floats,
    active: Bools,
    entering: bool,
    steps: Ints,
) -> None:
    count = len(boxes)
    for n in range(count):
        steps[n] = -1
    for polygon in range(len(bounds)):
        rings = ring_starts[polygon_starts[polygon] : polygon_starts[polygon + 1] + 1]
        for n in range(count - 1, -1, -1):
            met = -1
            for t in range(int(entering), boxes.shape[1] if steps[n] < 0 else steps[n]):
                if not active[polygon, t]:
                    continue
                x, y, cos, sin = boxes[n, t, X], boxes[n, t, Y], boxes[n, t, COS], boxes[n, t, SIN]
                along, across, from_x, from_y = half_length, half_width, x, y
                if entering:  # The box becomes the line that the bumper drew during the step.
                    from_x = boxes[n, t - 1, X] + half_length * boxes[n, t - 1, COS]
                    from_y = boxes[n, t - 1, Y] + half_length * boxes[n, t - 1, SIN]
                    dx, dy = x + half_length * cos - from_x, y + half_length * sin - from_y
                    moved = math.sqrt(dx * dx + dy * dy)
                    if moved == 0:
                        continue
                    x, y, cos, sin = from_x + dx / 2, from_y + dy / 2, dx / moved, dy / moved
                    along, across = moved / 2, 0.0
                reach_x = along * abs(cos) + across * abs(sin)
                reach_y = along * abs(sin) + across * abs(cos)
                if (
                    bounds[polygon, X] - reach_x <= x <= bounds[polygon, 2 + X] + reach_x
                    and bounds[polygon, Y] - reach_y <= y <= bounds[polygon, 2 + Y] + reach_y
                    and box_meets(vertices, rings, x, y, cos, sin, along, across)
                    and not (
                        entering and box_meets(vertices, rings, from_x, from_y, 1.0, 0.0, 0.0, 0.0)
                    )
                ):
                    met = t
                    break
            if met >= 0:
                if entering and n == count - 1:
                    break
                steps[n] = met
