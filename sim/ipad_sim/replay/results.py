"""What the scorer returns. N counts proposals, and S the steps after the present."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.replay.labels import Labels
from ipad_sim.replay.rules import Rules


@dataclass(frozen=True, eq=False)
class Scores:
    """Scores and labels. From a batch of B scenes, every array has a first axis of B.

    Each sub-score is also an attribute, such as `ego_progress`.

    Attributes:
        rules: The metric; `rules.name` and `rules.version` identify it.
        score: (N,), always `rules.total(sub_scores)`.
        sub_scores: (N,) each, in the order of `rules.sub_scores`.
        labels: For training.
    """

    rules: Rules
    score: Floats
    sub_scores: Mapping[str, Floats]
    labels: Labels

    def __getattr__(self, name: str) -> Floats:
        sub_scores: Mapping[str, Floats] = vars(self).get("sub_scores", {})
        if name not in sub_scores:
            raise AttributeError(f"No {name!r} here. The sub-scores are: {', '.join(sub_scores)}.")
        return sub_scores[name]


@dataclass(frozen=True, eq=False)
class BatchScores(Scores):
    """Scores of B scenes. What happened is not kept, so `explain` replays the proposal.

    Attributes:
        scene_keys: (B,), each scene's token and timestamp.
        proposals: (B, N, T, 3), as given.
        dt_s: As given.
    """

    scene_keys: tuple[tuple[str, int], ...]
    proposals: Floats
    dt_s: float | None


@dataclass(frozen=True, eq=False)
class Replay(Scores):
    """One scene's scores, with what happened. Steps run from 0, the present; -1 means none.

    Attributes:
        token: The scene's.
        timestamp_us: The scene's.
        states: (N, S + 1, 11) simulated ego states, in the scene's world frame.
        raw_progress_m: (N,), before it is normalised.
        corners_on_road: (N, S + 1, 4).
        collision: (N, 4) step and track of the first at-fault collision, then of the first that
            scores zero.
        near_collision: (N, 3) step, track and look-ahead of the first time-to-collision infraction.
        comfort_steps: (N, checks), the first step that breaks each comfort bound.
        failure_steps: (N,) by sub-score, where it first fell; for lights, signs, lane keeping and
            driving direction.
        unforgiven: The sub-scores before any was waived because the expert fails it too.
        reference_progress_m: (N,), PDM-Closed's progress times its multipliers, which in reactive
            traffic differs between proposals. None where the rules do not use it.
        reference_sub_scores: (N,) each: PDM-Closed in each proposal's traffic, if that is reactive.
    """

    token: str
    timestamp_us: int
    states: Floats
    raw_progress_m: Floats
    corners_on_road: Bools
    collision: Ints
    near_collision: Ints
    comfort_steps: Ints
    failure_steps: Mapping[str, Ints]
    unforgiven: Mapping[str, Floats]
    reference_progress_m: Floats | None
    reference_sub_scores: Mapping[str, Floats]
