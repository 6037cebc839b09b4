"""What a suite asks of each result, in plain words."""

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass

from ipad_eval.results.baselines import ResultSample
from ipad_eval.results.causes import COLLISIONS, Cause
from ipad_sim.io.yaml_files import suggest

SUCCEEDS = "succeeds"
MINIMUM_SCORE = re.compile(r"score at least (\d+(?:\.\d+)?)")

FORBIDDEN_CAUSES: dict[str, Set[Cause]] = {
    SUCCEEDS: set(Cause) - {Cause.UNSCORED_WRONG_DIRECTION},
    "completes": {Cause.NOT_COMPLETED},
    "no collision": COLLISIONS,
    "no red light": {Cause.RED_LIGHT, Cause.UNKNOWN_LIGHT},
    "stops at signs": {Cause.STOP_SIGN},
    "stays on the road": {Cause.OUTSIDE_LANES, Cause.OFF_ROAD},
}


@dataclass(frozen=True)
class Expectation:
    """A key of `FORBIDDEN_CAUSES`, or a minimum score."""

    words: str
    minimum_score: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Expectation":
        words = " ".join(text.lower().split())
        if match := MINIMUM_SCORE.fullmatch(words):
            return cls(words, float(match[1]))
        if words not in FORBIDDEN_CAUSES:
            valid = [*FORBIDDEN_CAUSES, "score at least NUMBER"]
            raise ValueError(f"unknown expectation {text!r}. {suggest(words, valid)}")
        return cls(words)

    def is_met(self, result: ResultSample) -> bool:
        if self.minimum_score is not None:
            return result.score >= self.minimum_score
        return FORBIDDEN_CAUSES[self.words].isdisjoint(result.causes)


def unmet(expectations: Iterable[Expectation], result: ResultSample) -> list[str]:
    """The words of each expectation that a result breaks."""
    return [each.words for each in expectations if not each.is_met(result)]
