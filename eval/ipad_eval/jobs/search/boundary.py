"""Choosing the cases that show where passing turns into failing. It knows nothing of driving.

A search explores its box with a Sobol sequence, traces the boundary by halving the widest gaps
along it, and narrows a few failures by bisection. Distances are in shares of each range.
"""

import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import qmc

from ipad_sim.core.arrays import Floats

TRACED_TO = 0.01
"""Tracing ends when all of the boundary has a pass and a failure this near."""
NARROWED_TO = 0.005
"""Narrowing ends when a failure has a pass this near."""
MOST_NARROWED = 8

_ROUND = 32
"""The most cases at a time. It is fixed, so that the cases do not depend on the workers."""
_EXPLORED_SHARE = 0.2
_DRIVES_TO_NARROW = 5
_LEAST_APART = 0.05
_NEAR_A_SIDE = 0.05
_NEIGHBOURS = 8
_HALVINGS = 10
_FINEST_DECIMALS = 3

Case = tuple[float, ...]
"""A value for each range."""
Rounds = Generator[list[Case], Sequence[bool | None], None]
"""Yields cases, and is sent whether each failed: None for one that gave no result."""


@dataclass(frozen=True)
class Range:
    name: str
    low: float
    high: float

    def value_at(self, share: float) -> float:
        """With no more digits than the search needs, and than a route file keeps."""
        decimals = min(math.ceil(math.log10(500 / (self.high - self.low))), _FINEST_DECIMALS)
        value = round(self.low + float(share) * (self.high - self.low), decimals)
        inner = min(max(value, self.low), self.high)
        return (self.low if share <= 0 else self.high if share >= 1 else inner) + 0.0


@dataclass(frozen=True)
class Bracket:
    """A failure and the pass that it was narrowed towards, if any case passed."""

    failing: Case
    passing: Case | None


class BoundarySearch:
    """A search of one box with at most `budget` cases.

    Attributes:
        failed: Every case so far, in order.
        brackets: The narrowed failures, once `rounds` has ended.
    """

    def __init__(self, ranges: Sequence[Range], budget: int, seed: int) -> None:
        self.ranges, self.budget = ranges, budget
        self.failed: dict[Case, bool | None] = {}
        self.brackets: list[Bracket] = []
        self._seed = seed
        self._random = np.random.default_rng(seed)

    def rounds(self) -> Rounds:
        spread = self._spread_cases()
        first = max(int(self.budget * _EXPLORED_SHARE), min(self._corners + 1, self.budget // 2), 2)
        yield from self._try(list(itertools.islice(spread, first)))
        kept_back = _DRIVES_TO_NARROW * (MOST_NARROWED if len(self.ranges) > 1 else 1)
        while self._left and not (self.cases(True) and self.cases(False)):
            count = min(max(self._left - kept_back, self._left // 4, 1), _ROUND)
            if not (cases := list(itertools.islice(spread, count))):
                break
            yield from self._try(cases)
        if not (self.cases(True) and self.cases(False)):
            return
        while (count := min(self._left - kept_back, _ROUND)) > 0 and (cases := self._gaps(count)):
            yield from self._try(cases)
        yield from self._narrow()

    def cases(self, failed: bool | None) -> list[Case]:
        return [case for case, verdict in self.failed.items() if verdict is failed]

    def shares(self, cases: Sequence[Case]) -> Floats:
        """(N, ranges), each from 0 to 1."""
        low, high = np.array([(each.low, each.high) for each in self.ranges]).T
        shares: Floats = (np.reshape(cases, (-1, len(self.ranges))) - low) / (high - low)
        return shares

    def width(self, bracket: Bracket) -> float:
        if bracket.passing is None:
            return math.inf
        return math.dist(*self.shares([bracket.failing, bracket.passing]))

    def uncertainty(self) -> float:
        """How far the boundary gets from the nearest pass and failure, as far as they show it."""
        if not (self.cases(True) and self.cases(False)):
            return math.inf
        midway = self._midway_points(np.random.default_rng(self._seed))
        return float(KDTree(self.shares(self.cases(True))).query(midway)[0].max())

    @property
    def _left(self) -> int:
        return self.budget - len(self.failed)

    @property
    def _corners(self) -> int:
        return 1 << len(self.ranges)

    def _case_at(self, shares: Sequence[float] | Floats) -> Case:
        return tuple(each.value_at(share) for each, share in zip(self.ranges, shares, strict=True))

    def _try(self, cases: list[Case]) -> Rounds:
        cases = [case for case in dict.fromkeys(cases) if case not in self.failed][: self._left]
        if cases:
            self.failed.update(zip(cases, (yield cases), strict=True))

    def _spread_cases(self) -> Iterator[Case]:
        """The corners, where most failures are worst, and then ever more evenly in between."""
        corners = itertools.product((0.0, 1.0), repeat=len(self.ranges))
        sobol = qmc.Sobol(len(self.ranges), seed=np.random.default_rng(self._seed))
        inner = sobol.random_base2(math.ceil(math.log2(self.budget)))
        return iter(dict.fromkeys(map(self._case_at, [*corners, *inner])))

    def _midway_points(self, random: np.random.Generator) -> Floats:
        """(N, ranges): points that are as near to a failure as to a pass."""
        failing, passing = (self.shares(self.cases(each)) for each in (True, False))
        failures, passes = KDTree(failing), KDTree(passing)
        starts, ends = [], []
        for own, others, tree in ((failing, passing, passes), (passing, failing, failures)):
            near = tree.query(own, k=range(1, min(_NEIGHBOURS, len(others)) + 1))[1]
            # Near partners all lie the same way, and would leave stretches between them unseen.
            partners = np.hstack([near, random.integers(len(others), size=near.shape)])
            pair = np.repeat(own, partners.shape[1], axis=0), others[partners.ravel()]
            starts.append(pair[own is passing])
            ends.append(pair[own is failing])
        inside, outside = np.vstack(starts), np.vstack(ends)

        def nearer_a_failure(points: Floats) -> Any:
            return failures.query(points)[0] < passes.query(points)[0]

        # Lines between cases stop short of the box's sides, where the boundary ends.
        on_sides = [
            np.where(abs(p - p.round()) < _NEAR_A_SIDE, p.round(), p) for p in (inside, outside)
        ]
        crossing = nearer_a_failure(on_sides[0]) & ~nearer_a_failure(on_sides[1])
        crossing &= (on_sides[0] != inside).any(axis=1)
        inside = np.vstack([inside, on_sides[0][crossing]])
        outside = np.vstack([outside, on_sides[1][crossing]])
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            fails = nearer_a_failure(middle)[:, None]
            inside, outside = np.where(fails, middle, inside), np.where(fails, outside, middle)
        return np.asarray((inside + outside) / 2)

    def _gaps(self, count: int) -> list[Case]:
        """The points of the boundary that are farthest from every case, and from each other."""
        points = self._midway_points(self._random)
        room = KDTree(self.shares(list(self.failed))).query(points)[0]
        least = max(TRACED_TO, room.max() / 2)
        cases: list[Case] = []
        while len(cases) < count and room.max() > least:
            best = points[room.argmax()]
            if (case := self._case_at(best)) not in self.failed:
                cases.append(case)
            room = np.minimum(room, np.linalg.norm(points - best, axis=1))
        return cases

    def _narrow(self) -> Rounds:
        self.brackets, needed = [], 0
        for bracket in self._spread_brackets():
            needed += max(math.ceil(math.log2(self.width(bracket) / NARROWED_TO)), 0)
            if needed <= self._left or not self.brackets:
                self.brackets.append(bracket)
        while True:
            wide = [each for each in self.brackets if self.width(each) > NARROWED_TO]
            yield from self._try([self._middle(bracket) for bracket in wide])
            halved = [self._halved(each) if each in wide else each for each in self.brackets]
            if halved == self.brackets:
                break
            self.brackets = halved
        self.brackets = sorted({b.failing: b for b in halved}.values(), key=lambda b: b.failing)

    def _spread_brackets(self) -> list[Bracket]:
        """Failures that face a pass: the tightest first, then each as far as can be from those."""
        failing, passing = self.cases(True), self.cases(False)
        facing = np.unique(KDTree(self.shares(failing)).query(self.shares(passing))[1])
        places = self.shares(failing)[facing]
        widths, partners = KDTree(self.shares(passing)).query(places)
        room, best = np.full(len(facing), np.inf), int(widths.argmin())
        brackets: list[Bracket] = []
        while len(brackets) < MOST_NARROWED and room[best] > _LEAST_APART:
            brackets.append(Bracket(failing[facing[best]], passing[partners[best]]))
            room = np.minimum(room, np.linalg.norm(places - places[best], axis=1))
            best = int(room.argmax())
        return brackets

    def _middle(self, bracket: Bracket) -> Case:
        assert bracket.passing is not None
        return self._case_at(self.shares([bracket.failing, bracket.passing]).mean(axis=0))

    def _halved(self, bracket: Bracket) -> Bracket:
        middle = self._middle(bracket)
        if (failed := self.failed.get(middle)) is None:
            return bracket
        return Bracket(middle, bracket.passing) if failed else Bracket(bracket.failing, middle)
