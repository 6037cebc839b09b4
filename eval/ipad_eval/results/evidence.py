"""What one scenario's samples say: in which ways it got worse, and whether noise can explain it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from ipad_eval.results.baselines import ResultSample
from ipad_eval.results.causes import COLLISIONS, Cause
from ipad_eval.results.expectations import Expectation
from ipad_eval.results.statistics import chance_of_rise

_ROUNDING = 1e-9
_FURTHER_BEYOND = 0.1
"""The share of a bound by which a measure that already broke it may get worse."""


@dataclass(frozen=True)
class Shift:
    """One way to do badly, in the baseline's samples and the candidate's. Higher is worse.

    Attributes:
        what: A cause's count, how an expectation fared, or with None the score lost.
        tolerance: A smaller difference is none.
    """

    what: Cause | Expectation | None
    before: tuple[float, ...]
    after: tuple[float, ...]
    tolerance: float = 0.0

    @property
    def varies(self) -> bool:
        pooled = self.before + self.after
        return max(pooled) - min(pooled) > self.tolerance + _ROUNDING

    @cached_property
    def rise(self) -> float:
        return fmean(self.after) - fmean(self.before)

    @property
    def is_worse(self) -> bool:
        """On average, beyond the tolerance."""
        return self.rise > self.tolerance + _ROUNDING

    @property
    def is_always_worse(self) -> bool:
        """Each of the candidate's samples, than each of the baseline's."""
        return min(self.after) - max(self.before) > self.tolerance + _ROUNDING

    @cached_property
    def chance(self) -> float:
        """How often noise alone would make it look this much worse."""
        return chance_of_rise([(self.before, self.after)])

    def reversed(self) -> "Shift":
        """In which worse means that the candidate is better."""
        return Shift(self.what, self.after, self.before, self.tolerance)


def shifts_between(
    before: Sequence[ResultSample],
    after: Sequence[ResultSample],
    wanted: Sequence[Expectation],
    tolerance: float,
    *,
    causes_are_counted: bool = True,
) -> list[Shift]:
    """Every way in which some of these samples differ. Each is judged alone, so none masks another.

    Args:
        causes_are_counted: False if a side names each cause only once, and never a road user.
    """
    score = _score_lost(before, after, tolerance)
    shifts = [score]
    # Without counts, only an equal score vouches for a cause that the other side has twice.
    most = float("inf") if causes_are_counted or score.varies else 1
    for cause in dict.fromkeys(cause for each in (*before, *after) for cause in each.causes):
        if causes_are_counted or cause is not Cause.HIT_A_ROAD_USER:
            old, new = (
                tuple(min(each.causes.count(cause), most) for each in side)
                for side in (before, after)
            )
            shifts.append(Shift(cause, old, new))
    for expectation in wanted:
        if expectation.subject:
            shifts += _shifts_of(expectation, before, after)
    return [shift for shift in shifts if shift.varies]


def _shifts_of(
    expectation: Expectation, before: Sequence[ResultSample], after: Sequence[ResultSample]
) -> list[Shift]:
    def shift(badness: Callable[[ResultSample], float], tolerance: float = 0.0) -> Shift:
        return Shift(
            expectation, tuple(map(badness, before)), tuple(map(badness, after)), tolerance
        )

    if expectation.is_margin:
        return [shift(lambda each: expectation.sign * expectation.value(each), expectation.limit)]
    missed = shift(lambda each: not expectation.is_met(each))
    if not expectation.measure:
        return [missed]
    # A bound that the baseline already broke must not excuse breaking it by more.
    return [missed, shift(expectation.excess, _FURTHER_BEYOND * abs(expectation.limit))]


def chance_together(
    sides: Sequence[tuple[Sequence[ResultSample], Sequence[ResultSample]]], tolerance: float
) -> float:
    """How often noise alone would make several scenarios look this much worse, taken together.

    It is the least of three chances: for the score, for colliding, and for any infraction.
    """
    chances = [1.0]
    for shifts in (
        [_score_lost(before, after, tolerance) for before, after in sides],
        [_any_of(COLLISIONS, before, after) for before, after in sides],
        [_any_of(frozenset(Cause), before, after) for before, after in sides],
    ):
        varying = [shift for shift in shifts if shift.varies]
        if varying and fmean(shift.rise - shift.tolerance for shift in varying) > 0:
            chances.append(chance_of_rise([(shift.before, shift.after) for shift in varying]))
    return min(chances)


def _score_lost(
    before: Sequence[ResultSample], after: Sequence[ResultSample], tolerance: float
) -> Shift:
    old, new = (tuple(-each.score for each in side) for side in (before, after))
    return Shift(None, old, new, tolerance)


def _any_of(
    causes: frozenset[Cause], before: Sequence[ResultSample], after: Sequence[ResultSample]
) -> Shift:
    old, new = (
        tuple(not causes.isdisjoint(each.causes) for each in side) for side in (before, after)
    )
    return Shift(None, old, new)
