"""One scored scene, as it travels from the worker to the gate and the report."""

import math
from collections.abc import Mapping
from enum import Enum
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from ipad_eval.runner.job import Failure
from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.planning import Command
from ipad_sim.datasets.caches import key_of
from ipad_sim.replay import rules as names
from ipad_sim.replay.rules import Rules

SCORE = "score"

Values = Mapping[str, float]
"""A scene's sub-scores and score by column. Only extended comfort may be NaN."""

_Array = Annotated[
    Floats,
    PlainValidator(lambda values: np.asarray(values, dtype=float)),
    PlainSerializer(np.ndarray.tolist),
]


class SceneCause(str, Enum):
    """Why a scene lost score. Each value is the name of the sub-score that fell."""

    COLLISION = names.NO_COLLISIONS
    OFF_ROAD = names.DRIVABLE_AREA
    WRONG_DIRECTION = names.DRIVING_DIRECTION
    RED_LIGHT = names.TRAFFIC_LIGHTS
    NEAR_COLLISION = names.TIME_TO_COLLISION
    PROGRESS = names.PROGRESS
    LANE_KEEPING = names.LANE_KEEPING
    COMFORT = names.COMFORT
    HISTORY_COMFORT = names.HISTORY_COMFORT
    EXTENDED_COMFORT = names.EXTENDED_COMFORT

    @property
    def words(self) -> str:
        """As reports and baselines put it."""
        return _WORDING[self][0]

    @property
    def initials(self) -> str:
        """The sub-score's usual short name."""
        return _WORDING[self][1]

    @property
    def spelt_out(self) -> str:
        """The sub-score's name in NAVSIM's papers."""
        return _WORDING[self][2]


_WORDING = {
    SceneCause.COLLISION: ("at-fault collision", "NC", "No at-fault collisions"),
    SceneCause.OFF_ROAD: ("left the drivable area", "DAC", "Drivable area compliance"),
    SceneCause.WRONG_DIRECTION: ("wrong direction", "DDC", "Driving direction compliance"),
    SceneCause.RED_LIGHT: ("red light", "TLC", "Traffic light compliance"),
    SceneCause.NEAR_COLLISION: ("near collision", "TTC", "Time to collision"),
    SceneCause.PROGRESS: ("less progress", "EP", "Ego progress"),
    SceneCause.LANE_KEEPING: ("off the centreline", "LK", "Lane keeping"),
    SceneCause.COMFORT: ("uncomfortable", "Comfort", "Comfort"),
    SceneCause.HISTORY_COMFORT: ("uncomfortable", "HC", "History comfort"),
    SceneCause.EXTENDED_COMFORT: ("unlike the plan before", "EC", "Extended comfort"),
}

INFRACTIONS = (
    SceneCause.COLLISION,
    SceneCause.OFF_ROAD,
    SceneCause.WRONG_DIRECTION,
    SceneCause.RED_LIGHT,
    SceneCause.NEAR_COLLISION,
)
"""Progress, lane keeping and comfort are none: they show in the score alone."""


def failing_causes(rules: Rules) -> tuple[SceneCause, ...]:
    """The infractions that fail a scene: those that the metric counts. PDMS ignores direction."""
    counted = {*rules.multipliers, *dict(rules.weights)}
    return tuple(cause for cause in INFRACTIONS if cause.value in counted)


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class SceneIncident(_Frozen):
    """One sub-score below 1. `actor` is the other object, or the ego's corner."""

    cause: SceneCause
    message: str
    time_s: float | None = None
    actor: str | None = None


class Proposals(_Frozen):
    """What a planner had on offer. These scores leave out extended comfort.

    Attributes:
        offered: How many proposals there were.
        better: The index of the best one, if it beats the chosen plan.
        passing: How many of them would have passed the scene; None in runs of 0.1.0.
        better_rank: Where the planner's own scores put that better one, from 1.
    """

    offered: int
    chosen_score: float
    best_score: float
    better: int | None
    passing: int | None = None
    better_rank: int | None = None


class SceneInputs(_Frozen):
    """What a plan was made from, so that it is reused only while all of that stays the same.

    Attributes:
        source: Stands for the log, the map and the official cache.
        sensor_files: The images and point clouds that were read, within the log's sensor folder.
        sensor_digest: Stands for their content.
        images: What made the planner's images; None if it has no cameras, or nobody knows.
        warning: What a reader should know about those images.
        given: What the planner declared, as `declared_inputs` names it.
    """

    source: str = ""
    sensor_files: tuple[str, ...] = ()
    sensor_digest: str = ""
    images: ImageSource | None = None
    warning: str = ""
    given: tuple[str, ...] = ()


class SceneResult(SceneInputs):
    """One requested scene. From someone else's result file, only the scores are known.

    Attributes:
        sub_scores: By name; empty if there is no valid result.
        problem: Why there is none.
        faults: The infractions that fail it.
        incidents: Each sub-score below 1, explained; the gravest first.
        command: The route's instruction at present, and `speed_mps` the ego's speed.
        start_m: (2,), the rear axle at present, in the map's frame; `end_m` where the plan ends.
        poses: (T, 3), the plan in the ego frame, `dt_s` apart.
        states: (S + 1, 11), the simulated ego, where extended comfort needs it.
        stage: 1 or 2 under two-stage EPDMS.
        weight: Of a second-stage scene, among those that follow the same plan.
        combined: A first-stage scene's score, times the weighted score of those that follow it.
        follows: The scene whose plan its extended comfort compares with, if any.
        files: Its pictures and proposals, within the run's folder.
        attempts: The runner's failed attempts.
    """

    token: str = Field(exclude=True)
    sub_scores: dict[str, float] = Field(default_factory=dict)
    score: float = Field(default=0.0, exclude=True)
    problem: str = Field(default="", exclude=True)
    faults: tuple[SceneCause, ...] = Field(default=(), exclude=True)
    incidents: tuple[SceneIncident, ...] = ()
    log: str = ""
    city: str = ""
    command: Command | None = None
    speed_mps: float | None = None
    timestamp_us: int = 0
    start_m: tuple[float, float] | None = None
    end_m: tuple[float, float] | None = None
    poses: _Array | None = None
    dt_s: float | None = None
    states: _Array | None = None
    proposals: Proposals | None = None
    stage: int | None = Field(default=None, exclude=True)
    weight: float | None = Field(default=None, exclude=True)
    combined: float | None = Field(default=None, exclude=True)
    follows: str | None = None
    files: tuple[str, ...] = Field(default=(), exclude=True)
    attempts: tuple[Failure, ...] = Field(default=(), exclude=True)

    @property
    def valid(self) -> bool:
        return bool(self.sub_scores)

    @property
    def passed(self) -> bool:
        """The one meaning of passing, for reports, `compare` and `regress`."""
        return self.valid and not self.faults

    @property
    def infractions(self) -> tuple[SceneCause, ...]:
        """The faults, and any infraction that the metric reports without counting it."""
        return tuple(cause for cause in INFRACTIONS if self.sub_scores.get(cause.value, 1) < 1)

    @property
    def values(self) -> Values | None:
        """Its row of `scores.csv`, or None if it has no valid result."""
        return {**self.sub_scores, SCORE: self.score} if self.valid else None

    @property
    def fingerprint(self) -> str:
        """Equal for two results of exactly the same plan. Empty if the plan is not known."""
        return "" if self.poses is None else key_of(self.poses.tolist(), self.dt_s)[:12]

    @property
    def pictures(self) -> list[str]:
        """The view from above, a PNG, and then a camera's, a JPEG."""
        return [name for kind in (".png", ".jpg") for name in self.files if name.endswith(kind)]

    def judged(self, rules: Rules, score: float | None = None) -> "SceneResult":
        """With the faults that follow from the sub-scores, and the score unless it is given."""
        sub_scores = {name: self.sub_scores.get(name, math.nan) for name in rules.sub_scores}
        faults = tuple(cause for cause in failing_causes(rules) if sub_scores[cause.value] < 1)
        score = float(rules.total(sub_scores)) if score is None else score
        return self.model_copy(update={"sub_scores": sub_scores, "faults": faults, "score": score})

    def stored(self) -> dict[str, Any]:
        """What a run's record keeps. The rest follows from that and from the other scenes."""
        return self.model_dump(mode="json")
