"""The objects of one moment, and where PDM-Closed expects them to go."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.core.geometry import HEADING
from ipad_sim.core.surroundings import ObjectKind

_RADIUS_M = 100.0
_NEAREST_AGENTS = {ObjectKind.VEHICLE: 50, ObjectKind.PEDESTRIAN: 25, ObjectKind.BICYCLE: 10}
_NEAREST_STATIC = 50


@dataclass(frozen=True, eq=False)
class Objects:
    """A annotated boxes, in the world frame.

    Attributes:
        ids: (A,) track tokens.
        kinds: (A,) of `ObjectKind`.
        poses: (A, 3), of the centres.
        sizes_m: (A, 3) length, width, height.
        speeds_mps: (A,), negative for an agent that moves backward; zero for what is no agent.
    """

    ids: tuple[str, ...]
    kinds: Ints
    poses: Floats
    sizes_m: Floats
    speeds_mps: Floats

    @property
    def is_agent(self) -> Bools:
        return self.kinds <= ObjectKind.BICYCLE


def nearest(objects: Objects, ego_centre: Floats) -> Ints:
    """Indices of the nearest objects of each kind."""
    distances_m = np.linalg.norm(objects.poses[:, :HEADING] - ego_centre[:HEADING], axis=1)
    near = np.argsort(distances_m)[: np.count_nonzero(distances_m <= _RADIUS_M)]
    groups = [near[~objects.is_agent[near]][:_NEAREST_STATIC]]
    groups += [near[objects.kinds[near] == kind][:most] for kind, most in _NEAREST_AGENTS.items()]
    return np.concatenate(groups)


def extrapolate(poses: Floats, speeds_mps: Floats, times_s: Floats) -> Floats:
    """Poses (T, A, 3) of boxes (A, 3) that keep their heading and signed speed."""
    headings = poses[:, HEADING]
    directions = np.column_stack([np.cos(headings), np.sin(headings), np.zeros(len(poses))])
    moved: Floats = poses + times_s[:, None, None] * (directions * speeds_mps[:, None])
    return moved
