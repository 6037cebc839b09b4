"""Sub-scores of simulated paths, as each family of rules defines them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from ipad_sim.core.arrays import Bools, Floats, Ints, compiled
from ipad_sim.core.errors import InputError
from ipad_sim.core.scene import Scene
from ipad_sim.replay import comfort, progress
from ipad_sim.replay.areas import Footprints, locate
from ipad_sim.replay.collisions import STEP, Collisions, find_collisions
from ipad_sim.replay.labels import KeyAgents
from ipad_sim.replay.reactive.encounters import meet_traffic
from ipad_sim.replay.rules import (
    COMFORT,
    DRIVABLE_AREA,
    DRIVING_DIRECTION,
    EXTENDED_COMFORT,
    HISTORY_COMFORT,
    LANE_KEEPING,
    LOG_REPLAY,
    NO_COLLISIONS,
    PATH_KEEPING,
    PROGRESS,
    STOP_SIGNS,
    TIME_TO_COLLISION,
    TRAFFIC_LIGHTS,
    Definitions,
    Rules,
)
from ipad_sim.replay.stop_areas import first_steps_in
from ipad_sim.replay.tracker import resample_reference, simulate

_MIN_PROGRESS_M = 5.0
# Added to both sides of the ratio of progress, so that it is defined for a standing expert.
_PROGRESS_SLACK_M = {Definitions.BENCH2DRIVE: 0.01, Definitions.EMBEDDED: 1.0}
_HUMAN_FILTER = (
    NO_COLLISIONS,
    DRIVABLE_AREA,
    DRIVING_DIRECTION,
    TRAFFIC_LIGHTS,
    TIME_TO_COLLISION,
    LANE_KEEPING,
)


@dataclass(eq=False)
class Measures:
    """What happened to N paths. Fields are as in `Replay`; no sub-score is forgiven yet."""

    states: Floats
    footprints: Footprints
    collisions: Collisions
    key_agents: KeyAgents
    sub_scores: dict[str, Floats]
    failure_steps: dict[str, Ints] = field(default_factory=dict)
    reference_progress_m: Floats | None = None
    reference_raw_progress_m: float = 0.0
    reference_sub_scores: dict[str, Floats] = field(default_factory=dict)
    raw_progress_m: Floats = field(init=False)
    comfort_steps: Ints = field(init=False)

    def record(self, name: str, failure_steps: Ints) -> None:
        """Add a sub-score that is 0 if it fails at any step, and 1 otherwise."""
        self.failure_steps[name] = failure_steps
        self.sub_scores[name] = (failure_steps < 0).astype(float)


def measure(scene: Scene, paths: Floats, rules: Rules, reference_m: float | None) -> Measures:
    """Simulate and measure checked paths (N, S + 1, 3). Outside NAVSIM, the expert's comes last.

    Args:
        reference_m: What NAVSIM's progress is measured against; None for the best of the N.
            Reactive traffic ignores it, and scores the scene's reference in each path's traffic.
    """
    states = simulate(scene, paths, rules)
    # States accumulate, so the last one shows whether any was not finite.
    if not math.isfinite(states[:, -1].sum()):
        index = np.flatnonzero(~np.isfinite(states[:, -1]).all(axis=1))[0]
        raise InputError(f"The simulation of proposal {index} in {scene!r} is not finite.")
    footprints = locate(scene, states)
    if rules.reactive:
        measures = _in_reactive_traffic(scene, states, footprints, rules)
    else:
        collisions = find_collisions(scene, states, footprints, rules)
        measures = _measures(states, footprints, collisions, collisions.key_agents(scene))
        if reference_m is not None:
            measures.reference_progress_m = np.array([reference_m]).repeat(len(states))
    if rules.definitions in _PROGRESS_SLACK_M:
        _measure_against_expert(scene, rules, measures)
    else:
        _measure_navsim(scene, rules, measures)
    return measures


def forgive(measures: Measures, rules: Rules) -> dict[str, Floats]:
    """The sub-scores after waiving what the expert, whose path is the last, fails too."""
    sub_scores = dict(measures.sub_scores)
    if rules.human_filter:
        for name in _HUMAN_FILTER:
            if sub_scores[name][-1] == 0:
                sub_scores[name] = np.ones_like(sub_scores[name])
    elif rules.definitions is Definitions.EMBEDDED:
        for name in (NO_COLLISIONS, DRIVABLE_AREA, TIME_TO_COLLISION):
            if (expert := sub_scores[name][-1]) < 1:
                sub_scores[name] = np.where(sub_scores[name] >= expert, 1.0, sub_scores[name])
    elif rules.definitions is Definitions.BENCH2DRIVE:
        for name, infractions in (
            (NO_COLLISIONS, measures.collisions.collision),
            (TIME_TO_COLLISION, measures.collisions.near_collision),
        ):
            with_expert = infractions[:, STEP] == infractions[-1, STEP]
            sub_scores[name] = np.where(with_expert, 1.0, sub_scores[name])
        sub_scores[PROGRESS] = sub_scores[PROGRESS] * rules.multiplier(sub_scores)
    return sub_scores


def _measures(
    states: Floats, footprints: Footprints, collisions: Collisions, key_agents: KeyAgents
) -> Measures:
    sub_scores = {
        NO_COLLISIONS: collisions.no_collisions,
        DRIVABLE_AREA: _always(footprints.on_road),
        TIME_TO_COLLISION: collisions.time_to_collision,
    }
    return Measures(states, footprints, collisions, key_agents, sub_scores)


def _in_reactive_traffic(
    scene: Scene, states: Floats, footprints: Footprints, rules: Rules
) -> Measures:
    """Official quirk: PDM-Closed is scored in the traffic that reacted to each path, not to it."""
    if scene.reference_poses is None:
        raise InputError(f"Reactive traffic needs a reference plan, and {scene!r} has none.")
    path = resample_reference(scene, scene.reference_poses, rules)[None]
    reference = measure(scene, path, rules.with_options(traffic=LOG_REPLAY), None)
    met = meet_traffic(scene, states, footprints, reference.states, reference.footprints, rules)
    measures = _measures(states, footprints, met.collisions, met.key_agents)
    sub_scores = measures.reference_sub_scores = {
        **{name: values.repeat(len(states)) for name, values in reference.sub_scores.items()},
        NO_COLLISIONS: met.reference.no_collisions,
        TIME_TO_COLLISION: met.reference.time_to_collision,
    }
    measures.reference_raw_progress_m = float(reference.raw_progress_m[0])
    measures.reference_progress_m = reference.raw_progress_m * rules.multiplier(sub_scores)
    return measures


def _measure_navsim(scene: Scene, rules: Rules, measures: Measures) -> None:
    if scene.centerline is None:
        raise InputError(f"The rules {rules.name} need a centreline, and {scene!r} has none.")
    footprints, sub_scores = measures.footprints, measures.sub_scores
    version_2 = rules.definitions is Definitions.NAVSIM_V2
    sub_scores[DRIVING_DIRECTION], measures.failure_steps[DRIVING_DIRECTION] = (
        progress.driving_direction(footprints, rules.step_s, free_in_intersections=version_2)
    )
    measures.comfort_steps = comfort.navsim_comfort(scene, measures.states, rules)
    comfortable = _always(measures.comfort_steps < 0)
    sub_scores[HISTORY_COMFORT if version_2 else COMFORT] = comfortable
    if version_2:
        on_red = first_steps_in(scene.red_lights, footprints.boxes, scene.vehicle, entering=False)
        measures.record(TRAFFIC_LIGHTS, on_red)
        departures = progress.lane_departures(scene.centerline, footprints, rules.step_s)
        measures.record(LANE_KEEPING, departures)
        sub_scores[EXTENDED_COMFORT] = np.full(len(comfortable), np.nan)

    raw_m = measures.raw_progress_m = progress.centerline_progress(scene.centerline, footprints)
    multiplier = np.asarray(rules.multiplier(sub_scores))
    earned_m = raw_m * multiplier
    reference_m = measures.reference_progress_m
    best_m = np.maximum(earned_m, earned_m.max() if reference_m is None else reference_m)
    if version_2:
        sub_scores[PROGRESS] = _share_of_best(raw_m, best_m, np.ones(len(raw_m)))
    else:
        sub_scores[PROGRESS] = _share_of_best(earned_m, best_m, multiplier)
    if rules.reactive:
        reference_raw_m = np.full(len(raw_m), measures.reference_raw_progress_m)
        shares = _share_of_best(reference_raw_m, best_m, np.ones(len(raw_m)))
        measures.reference_sub_scores[PROGRESS] = shares


@compiled
def _always(holds: Bools) -> Floats:
    """1 for each row of (N, K) that is true throughout, else 0. NumPy is slow along short rows."""
    scores = np.empty(len(holds))
    for n in range(len(holds)):
        always = True
        for k in range(holds.shape[1]):
            always &= holds[n, k]
        scores[n] = always
    return scores


@compiled
def _share_of_best(progress_m: Floats, best_m: Floats, multipliers: Floats) -> Floats:
    """Where even the best is short, any progress earns 1, unless its multiplier is 0."""
    shares = np.empty(len(best_m))
    for n in range(len(shares)):
        if best_m[n] > _MIN_PROGRESS_M:
            shares[n] = min(progress_m[n] / best_m[n], 1.0)
        else:
            shares[n] = multipliers[n] > 0
    return shares


def _measure_against_expert(scene: Scene, rules: Rules, measures: Measures) -> None:
    assert scene.expert_poses is not None, "The expert's path is among those measured."
    states, footprints, sub_scores = measures.states, measures.footprints, measures.sub_scores
    measures.comfort_steps = comfort.simple_comfort(states, rules.step_s)
    sub_scores[COMFORT] = _always(measures.comfort_steps < 0)

    if rules.definitions is Definitions.EMBEDDED:
        for name, areas in ((TRAFFIC_LIGHTS, scene.red_lights), (STOP_SIGNS, scene.stop_signs)):
            entries = first_steps_in(areas, footprints.boxes, scene.vehicle, entering=True)
            measures.record(name, entries)
        line = progress.expert_line(scene.ego_state, scene.expert_poses)
        along_m, distance_m = progress.project(line, states)
        sub_scores[PATH_KEEPING] = progress.path_keeping(distance_m)
        raw_m = along_m[:, -1]
    else:
        like_expert = (footprints.on_road[:, 1:] == footprints.on_road[-1, 1:]).all(axis=1)
        reaches_route = footprints.on_route[:, 1:].any(axis=1)
        sub_scores[DRIVABLE_AREA] = (like_expert & reaches_route).astype(float)
        along_m, distance_m = progress.project(states[-1], states, rules.steps)
        past_the_end = along_m[:, 1] >= along_m[-1, 1] - 1e-9
        raw_m = along_m[:, 1] + past_the_end * distance_m[:, 1]

    measures.raw_progress_m = raw_m
    padded_m = raw_m + _PROGRESS_SLACK_M[rules.definitions]
    sub_scores[PROGRESS] = np.minimum(padded_m, padded_m[-1]) / np.maximum(padded_m, padded_m[-1])
