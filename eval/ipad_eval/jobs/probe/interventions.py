"""Steer or remove a layer's axes of distance and of height, and see how far the plan moves.

An axis is the mean change of the layer's features over a cue's two shots, in the other scenes.
Every nudge is matched by one of equal length in a random direction.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ipad_eval.jobs.probe import response
from ipad_eval.jobs.probe.metrics import unit
from ipad_eval.jobs.probe.staging import Shot, Stage, Studio
from ipad_eval.jobs.probe.stops import Cue
from ipad_eval.jobs.probe.subjects import Nudge, Subject
from ipad_sim.core.arrays import Floats

AXES = {"distance": Cue.DISTANCE, "height": Cue.ROW}
LEAST_EFFECT_M = 0.25

_NATURAL, _STEERED, _STEERED_AT_RANDOM, _REMOVED, _REMOVED_AT_RANDOM = range(5)
"""Columns of the arrays (N, 5) named `AXIS:LAYER`, in metres.

`_STEERED` is how far the nearer shot's stop moves when the axis is added. `_NATURAL` is how far
it moves to the farther shot, and `_REMOVED` the same with both shots at one place along the axis.
"""


class _Scenes:
    """One shot of each of N scenes, before a subject that takes them a batch at a time."""

    def __init__(self, subject: Subject, shots: Sequence[Shot], batch: int) -> None:
        self._spans = [slice(first, first + batch) for first in range(0, len(shots), batch)]
        self._responders = [subject.responder(shots[span]) for span in self._spans]
        plain = [respond(None) for respond in self._responders]
        self.stops_m = np.concatenate([each.stops_m for each in plain])
        self.features = {
            layer: np.concatenate([each.features[layer] for each in plain])
            for layer in plain[0].features
        }

    def nudged_m(self, layer: str, vectors: Floats) -> Floats:
        """The stops (N,) with vectors (N, C) added."""
        batches = zip(self._responders, self._spans, strict=True)
        return np.concatenate([run(Nudge(layer, vectors[span])).stops_m for run, span in batches])


def try_nudges(
    studio: Studio,
    subjects: Sequence[Subject],
    scenes: Sequence[list[Stage]],
    rng: np.random.Generator,
    batch: int,
) -> Iterator[dict[str, Floats]]:
    shots = {
        axis: [[studio.shoot(stages[shot]) for stages in scenes] for shot in cue.shots]
        for axis, cue in AXES.items()
    }
    for subject, own_rng in zip(subjects, rng.spawn(len(subjects)), strict=True):
        arrays = {}
        for axis, sides in shots.items():
            near, far = (_Scenes(subject, side, batch) for side in sides)
            for layer in near.features:
                arrays[f"{axis}:{layer}"] = _try_layer(near, far, layer, own_rng)
        yield arrays


def describe_nudges(arrays: Mapping[str, Floats], stop_figures: Mapping[str, Any]) -> list[Any]:
    """For each layer and axis, over the distances at which the planner responds."""
    rungs = arrays["rung"].astype(int)
    inside = response.within(rungs, stop_figures)
    weights = response.resampled(np.zeros(inside.sum(), int)) / inside.sum()
    rows = []
    for key in (key for key in arrays if ":" in key):
        (axis, _, layer), moved_m = key.partition(":"), arrays[key][inside]
        steered = response.figure(weights @ moved_m[:, _STEERED])
        at_random_m = float(np.abs(moved_m[:, _STEERED_AT_RANDOM]).mean())
        lost_m = moved_m[:, [_NATURAL]] - moved_m[:, [_REMOVED, _REMOVED_AT_RANDOM]]
        rows.append(
            {
                "layer": layer,
                "axis": axis,
                "natural_m": float(moved_m[:, _NATURAL].mean()),
                "steered_m": steered,
                "steered_at_random_m": at_random_m,
                "removed_m": response.figure(weights @ lost_m[:, 0]),
                "removed_at_random_m": response.figure(weights @ lost_m[:, 1]),
                "used": bool(steered["interval"][0] > max(at_random_m, LEAST_EFFECT_M)),
            }
        )
    return rows


def _try_layer(near: _Scenes, far: _Scenes, layer: str, rng: np.random.Generator) -> Floats:
    deltas = far.features[layer] - near.features[layer]
    axes = (deltas.sum(axis=0) - deltas) / (len(deltas) - 1)
    along, astray = unit(axes), unit(rng.normal(size=axes.shape))
    lengths = np.linalg.norm(axes, axis=1, keepdims=True)
    # Meeting halfway takes the scene's difference along the axis away, and moves neither shot far.
    halves = (deltas * along).sum(axis=1, keepdims=True) / 2
    steered = [near.nudged_m(layer, lengths * way) - near.stops_m for way in (along, astray)]
    removed = [
        far.nudged_m(layer, -halves * way) - near.nudged_m(layer, halves * way)
        for way in (along, astray)
    ]
    return np.column_stack([far.stops_m - near.stops_m, *steered, *removed])
