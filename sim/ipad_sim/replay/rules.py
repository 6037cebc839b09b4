"""What the scorer measures, and how the measurements make one score."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError

# Sub-scores, under NAVSIM's column names where it has them.
NO_COLLISIONS = "no_at_fault_collisions"
DRIVABLE_AREA = "drivable_area_compliance"
DRIVING_DIRECTION = "driving_direction_compliance"
TRAFFIC_LIGHTS = "traffic_light_compliance"
STOP_SIGNS = "stop_sign_compliance"
PROGRESS = "ego_progress"
TIME_TO_COLLISION = "time_to_collision_within_bound"
COMFORT = "comfort"
HISTORY_COMFORT = "history_comfort"
EXTENDED_COMFORT = "two_frame_extended_comfort"
LANE_KEEPING = "lane_keeping"
PATH_KEEPING = "path_keeping"

MAX_STEPS = 1000

LOG_REPLAY, REACTIVE = "log-replay", "reactive"
"""The kinds of traffic."""
_TRAFFIC_IN_VERSION = {False: ", log replay", True: ", reactive traffic"}
_UNFILTERED_IN_VERSION = ", no human filter"


class Tracker(Enum):
    """How a proposal becomes motion."""

    LQR = auto()
    """NAVSIM's controller steers a kinematic bicycle along it."""
    PERFECT = auto()
    """The ego is wherever the proposal says."""


class Definitions(Enum):
    """Whose definition holds, for the sub-scores that sources define differently."""

    NAVSIM_V1 = auto()
    NAVSIM_V2 = auto()
    BENCH2DRIVE = auto()
    EMBEDDED = auto()


@dataclass(frozen=True)
class Rules:
    """A metric: the product of some sub-scores, times a weighted mean of others.

    Attributes:
        name: How commands, recipes and checkpoints refer to it.
        version: Stamped on results. Scores of different versions are not comparable.
        definitions: What each sub-score means.
        tracker: How proposals are followed.
        step_s: Time between simulated states.
        steps: How many follow the present one.
        ttc_lookaheads: The numbers of steps by which the ego is projected ahead.
        ttc_last_step: The last step from which it is projected.
        track_steps: The fewest steps, with the present, that a scene's tracks must cover.
        sub_scores: All that are reported, in order.
        multipliers: Those that multiply the score.
        weights: Those that are averaged, each with its weight.
        reactive: Vehicles react to the ego, and are not replayed from the log.
        human_filter: EPDMS waives what the human fails too.
        closed_loop_blame: A collision counts as it does in closed loop, whoever is at fault.
    """

    name: str
    version: str
    definitions: Definitions
    tracker: Tracker
    step_s: float
    steps: int
    ttc_lookaheads: tuple[int, ...]
    ttc_last_step: int
    track_steps: int
    sub_scores: tuple[str, ...]
    multipliers: tuple[str, ...]
    weights: tuple[tuple[str, float], ...]
    reactive: bool = False
    human_filter: bool = False
    closed_loop_blame: bool = False

    def __post_init__(self) -> None:
        if not (0.001 <= self.step_s <= 1 and 4 <= self.steps <= MAX_STEPS):
            raise InputError(f"Rules need 4 to {MAX_STEPS} steps of 0.001 to 1 s.")
        if not 0 <= self.ttc_last_step <= self.steps < self.track_steps:
            raise InputError("Rules need 0 <= ttc_last_step <= steps < track_steps.")
        if min(self.ttc_lookaheads, default=-1) < 0:
            raise InputError("Rules need at least one TTC look-ahead, and none below 0.")
        if unknown := {*self.multipliers, *dict(self.weights)} - set(self.sub_scores):
            raise InputError(f"The rules {self.name} weigh {sorted(unknown)} without reporting it.")

    @property
    def horizon_s(self) -> float:
        return self.steps * self.step_s

    @property
    def prepared_as(self) -> str:
        """The name of the rules whose scenes these use. All kinds of EPDMS share theirs."""
        shared = {Definitions.NAVSIM_V2: EPDMS, Definitions.EMBEDDED: EMBEDDED}
        return shared.get(self.definitions, self).name

    def with_options(self, traffic: str | None = None, human_filter: bool | None = None) -> Rules:
        """These rules with other traffic, or with the human filter on or off. None keeps either."""
        if traffic not in (None, LOG_REPLAY, REACTIVE):
            raise InputError(f"Traffic is {LOG_REPLAY!r} or {REACTIVE!r}, not {traffic!r}.")
        if human_filter not in (None, True, False):
            raise InputError(f"human_filter is True or False, not {human_filter!r}.")
        reactive = self.reactive if traffic is None else traffic == REACTIVE
        filtered = self.human_filter if human_filter is None else bool(human_filter)
        if (reactive, filtered) == (self.reactive, self.human_filter):
            return self
        if self.definitions is not Definitions.NAVSIM_V2:
            option = "Reactive traffic" if reactive else "The human filter"
            raise InputError(f"{option} is part of epdms, and {self.name} has none.")
        version = self.version.removesuffix(_UNFILTERED_IN_VERSION).replace(
            _TRAFFIC_IN_VERSION[self.reactive], _TRAFFIC_IN_VERSION[reactive]
        )
        version += "" if filtered else _UNFILTERED_IN_VERSION
        return replace(self, version=version, reactive=reactive, human_filter=filtered)

    def total(self, sub_scores: Mapping[str, ArrayLike]) -> Floats:
        """The score from sub-scores of one shape. Extended comfort is left out where it is NaN."""
        terms: list[Floats] = []
        divisors: list[Any] = []
        for name, weight in self.weights:
            values = np.asarray(sub_scores[name], dtype=float)
            if name == EXTENDED_COMFORT:
                known = ~np.isnan(values)
                terms.append(np.where(known, weight * values, 0.0))
                divisors.append(weight * known)
            else:
                terms.append(float(weight) * values)
                divisors.append(weight)
        return np.asarray(self.multiplier(sub_scores) * reduce(add, terms) / reduce(add, divisors))

    def multiplier(self, sub_scores: Mapping[str, ArrayLike]) -> Floats | float:
        """The product of the multiplier sub-scores."""
        factors = [np.asarray(sub_scores[name], dtype=float) for name in self.multipliers]
        return reduce(mul, factors) if factors else 1.0


PDMS = Rules(
    name="pdms",
    version="NAVSIM v1.1",
    definitions=Definitions.NAVSIM_V1,
    tracker=Tracker.LQR,
    step_s=0.1,
    steps=40,
    ttc_lookaheads=(0, 3, 6, 9),
    ttc_last_step=40,
    track_steps=50,
    sub_scores=(
        NO_COLLISIONS,
        DRIVABLE_AREA,
        PROGRESS,
        TIME_TO_COLLISION,
        COMFORT,
        DRIVING_DIRECTION,
    ),
    multipliers=(NO_COLLISIONS, DRIVABLE_AREA),
    weights=((PROGRESS, 5), (TIME_TO_COLLISION, 5), (COMFORT, 2)),
)

EPDMS = Rules(
    name="epdms",
    version="NAVSIM v2.2, one stage, log replay",
    definitions=Definitions.NAVSIM_V2,
    tracker=Tracker.LQR,
    step_s=0.1,
    steps=40,
    ttc_lookaheads=(0, 3, 6, 9),
    ttc_last_step=31,
    track_steps=41,
    sub_scores=(
        NO_COLLISIONS,
        DRIVABLE_AREA,
        DRIVING_DIRECTION,
        TRAFFIC_LIGHTS,
        PROGRESS,
        TIME_TO_COLLISION,
        LANE_KEEPING,
        HISTORY_COMFORT,
        EXTENDED_COMFORT,
    ),
    multipliers=(NO_COLLISIONS, DRIVABLE_AREA, DRIVING_DIRECTION, TRAFFIC_LIGHTS),
    weights=(
        (PROGRESS, 5),
        (TIME_TO_COLLISION, 5),
        (LANE_KEEPING, 2),
        (HISTORY_COMFORT, 2),
        (EXTENDED_COMFORT, 2),
    ),
    human_filter=True,
)
REACTIVE_EPDMS = EPDMS.with_options(traffic=REACTIVE)

BENCH2DRIVE = Rules(
    name="bench2drive",
    version="Bench2Drive clip labels 1",
    definitions=Definitions.BENCH2DRIVE,
    tracker=Tracker.PERFECT,
    step_s=0.5,
    steps=6,
    ttc_lookaheads=(1, 2),
    ttc_last_step=6,
    track_steps=7,
    sub_scores=(NO_COLLISIONS, DRIVABLE_AREA, PROGRESS, TIME_TO_COLLISION, COMFORT),
    multipliers=(NO_COLLISIONS, DRIVABLE_AREA),
    weights=((PROGRESS, 5), (TIME_TO_COLLISION, 5), (COMFORT, 2)),
)

EMBEDDED = Rules(
    name="embedded",
    version="embedded episode labels 1",
    definitions=Definitions.EMBEDDED,
    tracker=Tracker.PERFECT,
    step_s=0.25,
    steps=12,
    ttc_lookaheads=(0, 1, 2, 3, 4),
    ttc_last_step=12,
    track_steps=13,
    sub_scores=(
        NO_COLLISIONS,
        DRIVABLE_AREA,
        TRAFFIC_LIGHTS,
        STOP_SIGNS,
        PROGRESS,
        TIME_TO_COLLISION,
        PATH_KEEPING,
        COMFORT,
    ),
    multipliers=(NO_COLLISIONS, DRIVABLE_AREA, TRAFFIC_LIGHTS, STOP_SIGNS),
    weights=((PROGRESS, 5), (TIME_TO_COLLISION, 3), (PATH_KEEPING, 3), (COMFORT, 1)),
)

CLOSED_LOOP = replace(
    EMBEDDED, name="closed-loop", version="closed-loop episode labels 1", closed_loop_blame=True
)

RULES = {rules.name: rules for rules in (PDMS, EPDMS, BENCH2DRIVE, EMBEDDED, CLOSED_LOOP)}


def rules_named(name: str) -> Rules:
    """The rules with this name, in any letter case."""
    wanted = name.strip().lower()
    if wanted in RULES:
        return RULES[wanted]
    if REACTIVE in wanted:
        raise InputError(f"There are no rules named {name!r}. Use epdms with reactive traffic.")
    raise InputError(f"There are no rules named {name!r}. Choose from: {', '.join(RULES)}.")
