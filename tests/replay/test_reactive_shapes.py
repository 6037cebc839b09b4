"""Reactive traffic's shapes against Shapely, on paths far more crooked than any lane."""

import numba
import numpy as np
import shapely
from numpy.testing import assert_allclose

from ipad_sim.core.geometry import arc_lengths, box_corners
from ipad_sim.replay.reactive import shapes as compiled


@numba.njit
def compare(shapes, boxes, spans, answers):
    for at in range(len(boxes)):
        x, y, heading, length, width = boxes[at]
        compiled.split_path(shapes, at, width / 2)
        compiled.set_box(shapes, at, x, y, np.cos(heading), np.sin(heading), length / 2, width / 2)
        compiled.add_strip(shapes, at, at, spans[at, 0], spans[at, 1])
    for one in range(len(boxes)):
        for other in range(one):
            least, overlap = compiled.separation(shapes, one, other)
            answers[one, other] = least, 1.0 * overlap, compiled.distance(shapes, one, other)


def test_distances_and_their_bounds_agree_with_shapely():
    random = np.random.default_rng(0)
    paths, boxes, spans, polygons = [], [], [], []
    for _ in range(150):
        spacing_m, turn_rad = random.choice([(0.25, 0.03), (0.5, 0.1), (1, 0), (3, 0.6)])
        headings = random.uniform(0, 7) + np.cumsum(random.normal(0, turn_rad, 12))
        steps = (
            spacing_m
            * random.uniform(0.7, 1.3, (12, 1))
            * np.c_[np.cos(headings), np.sin(headings)]
        )
        points = random.uniform(-15, 15, 2) + np.cumsum(steps, axis=0)
        arcs_m = arc_lengths(points)
        start_m, end_m = np.sort(random.uniform(0, arcs_m[-1], 2))
        cuts_m = [start_m, *arcs_m[(start_m < arcs_m) & (arcs_m < end_m)], end_m]
        line = np.column_stack([np.interp(cuts_m, arcs_m, column) for column in points.T])
        box = np.array([*line[0], random.uniform(0, 7), random.uniform(1, 6), random.uniform(1, 3)])
        strip = shapely.LineString(line).buffer(box[4] / 2, cap_style="flat")
        polygons.append(strip.union(shapely.Polygon(box_corners(box[:3], box[3:]))))
        paths.append(np.column_stack([points, headings, arcs_m]))
        boxes.append(box)
        spans.append((start_m, end_m))

    answers, pairs = np.zeros((150, 150, 3)), np.tril_indices(150, -1)
    shapes = compiled.empty_shapes(np.concatenate(paths), 12 * np.arange(151), 150)
    compare(shapes, np.array(boxes), np.array(spans), answers)
    least, overlap, ours = answers[pairs].T
    theirs = shapely.distance(np.array(polygons)[pairs[0]], np.array(polygons)[pairs[1]])
    assert 300 < overlap.sum() < (theirs == 0).sum() < len(theirs) / 2
    assert (least <= theirs + 1e-9).all()
    assert not theirs[overlap > 0].any()
    assert_allclose(ours, theirs, rtol=0, atol=1e-6)
