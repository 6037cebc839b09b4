"""What a suite asks of each result, in plain words."""

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass

from ipad_eval.results.baselines import ResultSample
from ipad_eval.results.causes import COLLISIONS, Cause
from ipad_sim.episode.measures import known_measures
from ipad_sim.io.yaml_files import suggest

SUCCEEDS = "succeeds"
SCORE = "score"

FORBIDDEN_CAUSES: dict[str, Set[Cause]] = {
    SUCCEEDS: set(Cause) - {Cause.UNSCORED_WRONG_DIRECTION},
    "completes": {Cause.NOT_COMPLETED},
    "no collision": COLLISIONS,
    "no red light": {Cause.RED_LIGHT, Cause.UNKNOWN_LIGHT},
    "stops at signs": {Cause.STOP_SIGN},
    "stays on the road": {Cause.OUTSIDE_LANES, Cause.OFF_ROAD},
}

_BOUND = re.compile(r"(.+?) (at least|falls by at most|at most|rises by at most) (-?\d*\.?\d+)")
_LOWER_IS_WORSE = ("at least", "falls by at most")


@dataclass(frozen=True)
class Expectation:
    """A key of `FORBIDDEN_CAUSES`, or a limit on the score or a measure, or on a measure's change.

    Attributes:
        subject: `SCORE` or a measure's name; empty for a key. A plugin's check must be at least 1.
        sign: 1 if a higher value is worse, and -1 if a lower one is.
        is_margin: Whether the limit is on how much worse than the baseline's the value may be.
    """

    words: str
    subject: str = ""
    limit: float = 0.0
    sign: int = -1
    is_margin: bool = False

    @classmethod
    def stored(cls, words: str) -> "Expectation":
        """From words that `parse` once accepted. Their plugin need not be at hand."""
        if words in FORBIDDEN_CAUSES:
            return cls(words)
        if match := _BOUND.fullmatch(words):
            subject, relation, limit = match.groups()
            sign = -1 if relation in _LOWER_IS_WORSE else 1
            return cls(words, subject, float(limit), sign, is_margin=" by " in relation)
        return cls(words, words, 1.0)

    @classmethod
    def parse(cls, text: str) -> "Expectation":
        found = cls.stored(" ".join(text.lower().split()))
        numbers = [name for name, each in known_measures().items() if each.unit is not None]
        checks = [name for name in known_measures() if name not in numbers]
        if found.words in FORBIDDEN_CAUSES and found.words in known_measures():
            raise ValueError(f"a plugin registers {found.words!r}, which is ours. Rename it.")
        if found.subject != found.words and found.subject in numbers:
            if found.is_margin and found.limit < 0:
                raise ValueError(f"{text!r}: the change that is allowed cannot be negative.")
            return found
        is_minimum = found.subject == SCORE and found.words.startswith("score at least")
        if (is_minimum and found.limit >= 0) or found.words in (*FORBIDDEN_CAUSES, *checks):
            return found
        relations = ("at least", "at most", "falls by at most", "rises by at most")
        valid = [*FORBIDDEN_CAUSES, *checks, "score at least NUMBER"]
        valid += [f"{name} {relation} NUMBER" for name in numbers for relation in relations]
        hint = suggest(re.sub(r"-?[\d.]+", "NUMBER", found.words), valid)
        raise ValueError(f"unknown expectation {text!r}. {hint}")

    @property
    def minimum_score(self) -> float | None:
        return self.limit if self.subject == SCORE else None

    @property
    def measure(self) -> str:
        """The one that it needs; empty if none."""
        return "" if self.subject == SCORE else self.subject

    def value(self, result: ResultSample) -> float:
        return result.measures[self.measure] if self.measure else result.score

    def excess(self, result: ResultSample) -> float:
        """How far beyond the limit the value is; 0 within it."""
        return max(self.sign * (self.value(result) - self.limit), 0.0)

    def is_met(self, result: ResultSample) -> bool:
        """A margin is judged against the baseline, and so no result breaks it alone."""
        if not self.subject:
            return FORBIDDEN_CAUSES[self.words].isdisjoint(result.causes)
        if self.measure and self.measure not in result.measures:
            return False
        return self.is_margin or not self.excess(result)


def unmet(expectations: Iterable[Expectation], result: ResultSample) -> list[str]:
    """The words of each expectation that a result breaks."""
    return [each.words for each in expectations if not each.is_met(result)]
