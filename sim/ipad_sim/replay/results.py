"""What the scorer returns. N counts proposals, and S the steps after the present."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ipad_sim.core.arrays import Bools, Floats, Ints
from ipad_sim.replay.rules import Rules


@dataclass(frozen=True, eq=False)
class Labels:
    """iPad's auxiliary targets at steps 1 to S.

    The two key agents are the first track that the ego hits at fault, and the first that breaks
    the time-to-collision bound.

    Attributes:
        on_road: (N, S), all four corners are on drivable ground.
        on_route: (N, S), the centre is in a lane of the route.
        key_agent_corners: (N, S, 2, 4, 2) float32, in the present ego frame; zero where not valid.
            Corners are front-left, rear-left, rear-right, front-right.
        key_agent_valid: (N, S, 2), up to the infraction's step, while the track exists.
    """

    on_road: Bools
    on_route: Bools
    key_agent_corners: Floats
    key_agent_valid: Bools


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
class Replay(Scores):
    """One scene's scores, with what happened. Steps run from 0, the present; -1 means none.

    Attributes:
        timestamp_us: The scene's.
        states: (N, S + 1, 11) simulated ego states, in the scene's world frame.
        raw_progress_m: (N,), before it is normalised.
        point_areas: (N, S + 1, 6), the `Area` flags under the four corners, the centre and the
            rear axle.
        multiple_lanes: (N, S + 1), the corners are in several lanes and no lane holds all four.
        collision: (N, 4) step and track of the first at-fault collision, then of the first that
            scores zero.
        near_collision: (N, 3) step, track and look-ahead of the first time-to-collision infraction.
        comfort_steps: (N, checks), the first step that breaks each comfort bound.
        failure_steps: (N,) by sub-score, where it first fell; for lights, signs, lane keeping and
            driving direction.
        unforgiven: The sub-scores before any was waived because the expert fails it too.
    """

    timestamp_us: int
    states: Floats
    raw_progress_m: Floats
    point_areas: Ints
    multiple_lanes: Bools
    collision: Ints
    near_collision: Ints
    comfort_steps: Ints
    failure_steps: Mapping[str, Ints]
    unforgiven: Mapping[str, Floats]
