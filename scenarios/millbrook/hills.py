"""The same streets on other ground."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from .streets import Control, Street

_STEEPEST_OVER_MEAN = 1.5
"""Of the grade of a cubic that is level at both ends."""
_JUNCTIONS_M = 35.0
"""About how much of a street's line its two junctions take."""


def levelled(streets: Sequence[Street]) -> list[Street]:
    return [
        replace(s, start=replace(s.start, z=0), end=replace(s.end, z=0), rises_m=())
        for s in streets
    ]


@dataclass(frozen=True)
class Hills:
    """Crests and dips about `span_m` apart, each slope's steepest grade between two `grades`."""

    span_m: float
    grades: tuple[float, float]
    seed: int

    def over(self, streets: Sequence[Street]) -> list[Street]:
        """Junctions stay level, and so do interchanges, whose roads run side by side."""
        rng = np.random.default_rng(self.seed)
        return [
            street if _in_interchange(street) else replace(street, rises_m=self._rises(street, rng))
            for street in levelled(streets)
        ]

    def _rises(self, street: Street, rng: np.random.Generator) -> tuple[float, ...]:
        length_m = _length_m(street)
        count = max(round(length_m / (2 * self.span_m)), 1)
        mean_grades = rng.uniform(*self.grades, count) / _STEEPEST_OVER_MEAN
        # Each hill or hollow ends at the height where it began.
        rises_m = np.zeros(2 * count - 1)
        rises_m[::2] = mean_grades * length_m / (2 * count) * rng.choice((-1, 1), count)
        return tuple(rises_m.round(2).tolist())


def _in_interchange(street: Street) -> bool:
    at_ramps = [end.control is Control.RAMP for end in (street.start, street.end)]
    return any(at_ramps) and not (all(at_ramps) and street.via)


def _length_m(street: Street) -> float:
    points = [(street.start.x, street.start.y), *street.via, (street.end.x, street.end.y)]
    cut_m = (2 - math.pi / 2) * street.radius_m * len(street.via)
    return sum(math.dist(*leg) for leg in pairwise(points)) - cut_m - _JUNCTIONS_M
