"""What a suite asks of each result, in plain words."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ipad_eval.results.baselines import SCENE_CAUSES, Result
from ipad_eval.results.causes import CAUSES, NOT_COMPLETED
from ipad_sim.episode.records import Infraction
from ipad_sim.io.yaml_files import suggest

SUCCEEDS = "succeeds"
MINIMUM_SCORE = re.compile(r"score at least (\d+(?:\.\d+)?)")

_COLLISIONS = (
    Infraction.COLLISION_VEHICLE,
    Infraction.COLLISION_PEDESTRIAN,
    Infraction.COLLISION_LAYOUT,
)
FORBIDDEN_CAUSES: dict[str, set[str]] = {
    SUCCEEDS: {*CAUSES.values(), *SCENE_CAUSES.values(), NOT_COMPLETED},
    "completes": {NOT_COMPLETED},
    "no collision": {
        *(CAUSES[kind] for kind in _COLLISIONS),
        SCENE_CAUSES["no_at_fault_collisions"],
    },
    "no red light": {CAUSES[Infraction.RED_LIGHT], SCENE_CAUSES["traffic_light_compliance"]},
    "stops at signs": {CAUSES[Infraction.STOP_SIGN]},
    "stays on the road": {
        CAUSES[Infraction.OUTSIDE_LANES],
        SCENE_CAUSES["drivable_area_compliance"],
    },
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

    def is_met(self, result: Result) -> bool:
        if self.minimum_score is not None:
            return result.score >= self.minimum_score
        return FORBIDDEN_CAUSES[self.words].isdisjoint(result.causes)


def unmet(expectations: Iterable[Expectation], result: Result) -> list[str]:
    """The words of each expectation that a result breaks."""
    return [each.words for each in expectations if not each.is_met(result)]
