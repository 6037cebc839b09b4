"""Scored scenes, grouped by what the situation was."""

import bisect
import math
from collections.abc import Collection, Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from ipad_eval.results.scenes import SceneResult, Values
from ipad_sim.core.errors import InputError

_SPEED_EDGES_MPS = (1, 5, 10, 15)
_SPEED_BANDS = ("under 1 m/s", "1 to 5 m/s", "5 to 10 m/s", "10 to 15 m/s", "15 m/s or more")


class Aspect(str, Enum):
    """What scenes can be grouped by."""

    STAGE = "stage"
    COMMAND = "command"
    SPEED = "speed"
    CITY = "city"
    LOG = "log"


class Slice(NamedTuple):
    """The valid scenes that share a label: how many, how many passed, and their means."""

    scenes: int
    passed: int
    means: Values


def labels_of(scene: SceneResult) -> dict[Aspect, str]:
    """What is known of a scene's situation."""
    speed_mps = scene.speed_mps
    labels = {
        Aspect.STAGE: {1: "first", 2: "second"}.get(scene.stage or 0),
        Aspect.COMMAND: None if scene.command is None else scene.command.name.lower(),
        Aspect.SPEED: None
        if speed_mps is None
        else _SPEED_BANDS[bisect.bisect_right(_SPEED_EDGES_MPS, speed_mps)],
        Aspect.CITY: scene.city,
        Aspect.LOG: scene.log,
    }
    return {aspect: label for aspect, label in labels.items() if label}


def aspect_named(name: str, known: Collection[Aspect]) -> Aspect:
    """What `--by` asks for, if the results know it."""
    for aspect in known:
        if aspect.value == name.strip().lower():
            return aspect
    choices = ", ".join(aspect.value for aspect in known) or "nothing, since a CSV file has no logs"
    raise InputError(f"--by {name}: these scenes can be grouped by {choices}.")


def in_order(labels: Iterable[str]) -> list[str]:
    """Speeds from slow to fast, and other labels by name."""
    return sorted(
        labels, key=lambda text: (_SPEED_BANDS.index(text) if text in _SPEED_BANDS else 0, text)
    )


def slices_of(scenes: Iterable[SceneResult]) -> dict[Aspect, dict[str, Slice]]:
    """For each aspect that is known, its slices by label."""
    groups: dict[Aspect, dict[str, list[SceneResult]]] = {aspect: {} for aspect in Aspect}
    for scene in scenes:
        for aspect, label in labels_of(scene).items() if scene.valid else ():
            groups[aspect].setdefault(label, []).append(scene)
    return {
        aspect: {label: _slice(by_label[label]) for label in in_order(by_label)}
        for aspect, by_label in groups.items()
        if by_label
    }


def known_means(rows: Sequence[Values]) -> dict[str, float]:
    """Each column's mean over the rows in which it is a number, if there are any."""
    known = {name: [row[name] for row in rows if not math.isnan(row[name])] for name in rows[0]}
    return {name: math.fsum(values) / len(values) for name, values in known.items() if values}


def _slice(scenes: Sequence[SceneResult]) -> Slice:
    means = known_means([scene.values or {} for scene in scenes])
    return Slice(len(scenes), sum(scene.passed for scene in scenes), means)
