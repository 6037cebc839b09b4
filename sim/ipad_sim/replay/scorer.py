"""Score proposals in one scene or many. Each is scored on its own, whatever comes with it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ipad_sim.core.arrays import Floats
from ipad_sim.core.errors import InputError
from ipad_sim.core.scene import MAX_MAGNITUDE, Scene, Tracks
from ipad_sim.replay.comfort import extended_comfort
from ipad_sim.replay.labels import KeyAgents, Labels
from ipad_sim.replay.measures import Measures, forgive, measure
from ipad_sim.replay.reactive.driving import ReactiveTraffic
from ipad_sim.replay.results import BatchScores, Replay
from ipad_sim.replay.rules import (
    EXTENDED_COMFORT,
    LOG_REPLAY,
    PDMS,
    Definitions,
    Rules,
    rules_named,
)
from ipad_sim.replay.tracker import resample, resample_reference

DEFAULT_DT_S = 0.5
_MIN_DT_S = 0.001
_TIME_TOLERANCE_S = 1e-6
_BATCH_CHUNK = 512
"""A batch scores this many proposals of a scene at a time, which bounds its memory."""
_NAVSIM = (Definitions.NAVSIM_V1, Definitions.NAVSIM_V2)


def score_proposals(
    scene: Scene,
    proposals: ArrayLike,
    *,
    dt_s: float | None = None,
    rules: Rules | str | None = None,
    previous: Replay | None = None,
    traffic: str | None = None,
    human_filter: bool | None = None,
) -> Replay:
    """Simulate N proposals in a scene, and score and label each.

    Args:
        scene: From `load_metric_cache` or `load_scene`.
        proposals: (N, T, 3) x, y, heading of the rear axle in the ego frame, without the present
            pose. An array or a CPU tensor.
        dt_s: Time between poses. By default it is 0.5, and the poses must end at the rules'
            horizon. If it is given, they may run on beyond it.
        rules: The metric or its name; by default the one that the scene was prepared for.
        previous: For EPDMS's extended comfort, the result in the log's preceding scene, of one
            plan or of N. Without it that sub-score is NaN and is left out of the score.
        traffic: For EPDMS, "log-replay" or "reactive". By default as the rules say: log replay.
        human_filter: For EPDMS, whether to waive what the human fails too; by default it does.

    Raises:
        InputError: If a proposal is misshapen or not finite, or the scene does not suit the rules.
    """
    rules = _rules_for(scene, rules).with_options(traffic, human_filter)
    poses = _checked_poses(_as_array(proposals))
    measures, sub_scores = _measure_poses(scene, poses, dt_s, rules)
    if previous is not None:
        if not isinstance(previous, Replay):
            raise InputError("previous must be a result of score_proposals, not of a batch.")
        if EXTENDED_COMFORT not in sub_scores or previous.rules.prepared_as != rules.prepared_as:
            raise InputError("A previous result serves EPDMS only, and must itself be EPDMS.")
        interval_s = (scene.timestamp_us - previous.timestamp_us) * 1e-6
        states = measures.states[: len(poses)]
        sub_scores[EXTENDED_COMFORT] = extended_comfort(states, previous.states, interval_s)
    return _replay(scene, rules, measures, sub_scores, len(poses))


def score_batch(
    scenes: Sequence[Scene],
    proposals: ArrayLike,
    *,
    dt_s: float | None = None,
    rules: Rules | str | None = None,
    threads: int = 1,
    traffic: str | None = None,
    human_filter: bool | None = None,
) -> BatchScores:
    """Score B scenes with N proposals each, as `score_proposals` does.

    Args:
        scenes: B of them, all for one metric.
        proposals: (B, N, T, 3), an array or a CPU tensor.
        threads: How many scenes are scored at once. The compiled loops release the GIL.
    """
    batch = _as_array(proposals)
    if not len(scenes) or batch.ndim != 4 or len(batch) != len(scenes):
        raise InputError(
            f"A batch needs at least one scene, and proposals of shape ({len(scenes)}, N, T, 3), "
            f"not {batch.shape}."
        )
    if threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}.")
    rules = _rules_for(scenes[0], rules).with_options(traffic, human_filter)
    scores = np.empty((len(rules.sub_scores), *batch.shape[:2]))
    on_road, on_route = np.empty((2, *batch.shape[:2], rules.steps), np.bool_)
    key_agents: list[list[KeyAgents]] = [[] for _ in scenes]

    def score_scene(index: int) -> None:
        _rules_for(scenes[index], rules)
        poses = _checked_poses(batch[index])
        for start in range(0, len(poses), _BATCH_CHUNK):
            chunk = slice(start, start + _BATCH_CHUNK)
            measures, sub_scores = _measure_poses(scenes[index], poses[chunk], dt_s, rules)
            count = len(poses[chunk])
            scores[:, index, chunk] = [sub_scores[name][:count] for name in rules.sub_scores]
            on_road[index, chunk] = measures.footprints.on_road[:count, 1:]
            on_route[index, chunk] = measures.footprints.on_route[:count, 1:]
            key_agents[index].append(measures.key_agents.first(count).trimmed())

    waiting = iter(range(len(scenes)))

    def work() -> None:
        for index in waiting:
            try:
                score_scene(index)
            except InputError as error:
                raise InputError(f"Scene {index} of the batch: {error}") from error

    if (helpers := min(threads, len(scenes)) - 1) == 0:
        work()
    else:
        with ThreadPoolExecutor(helpers) as pool:
            others = [pool.submit(work) for _ in range(helpers)]
            work()
            for other in others:
                other.result()
    sub_scores = dict(zip(rules.sub_scores, scores))
    labels = Labels(on_road, on_route, [chunk for chunks in key_agents for chunk in chunks])
    keys = tuple((scene.token, scene.timestamp_us) for scene in scenes)
    return BatchScores(rules, rules.total(sub_scores), sub_scores, labels, keys, batch, dt_s)


def tracks_seen(scene: Scene, result: Replay, index: int) -> Tracks:
    """The scene's tracks as one proposal met them, which in reactive traffic is not as logged."""
    if not result.rules.reactive:
        return scene.tracks
    (poses,) = ReactiveTraffic(scene, result.rules.steps).run(result.states[[index]])
    return replace(scene.tracks, poses=poses)


def rank_paths(scene: Scene, paths: Floats, rules: Rules) -> Replay:
    """Score world paths (N, S + 1, 3) as PDM-Closed does when it chooses among its own.

    Progress is relative to the best of the N, and nothing is forgiven.
    """
    rules, paths = _rules_for(scene, rules), _checked_poses(_as_array(paths))
    if rules.definitions not in _NAVSIM or paths.shape[1] != rules.steps + 1:
        raise InputError(f"Ranking needs NAVSIM's rules and paths of {rules.steps + 1} poses.")
    measures = measure(scene, paths, rules, None)
    return _replay(scene, rules, measures, measures.sub_scores, len(paths))


def with_reference(scene: Scene, poses: Floats, rules: Rules) -> Scene:
    """The scene, prepared to measure progress against world poses (S + 1 or more, 3)."""
    scene = replace(scene, reference_poses=poses, prepared_for=rules.prepared_as)
    if len(poses) <= rules.steps:
        raise InputError(
            f"The reference plan has {len(poses)} poses, and {rules.name} needs {rules.steps + 1}."
        )
    rules = rules.with_options(traffic=LOG_REPLAY)
    result = rank_paths(scene, resample_reference(scene, poses, rules)[None], rules)
    earned_m = result.raw_progress_m * rules.multiplier(result.sub_scores)
    return replace(scene, reference_progress_m=float(earned_m[0]))


def _measure_poses(
    scene: Scene, poses: Floats, dt_s: float | None, rules: Rules
) -> tuple[Measures, dict[str, Floats]]:
    """Measures and forgiven sub-scores of checked poses (N, T, 3), then of any expert."""
    paths = resample(scene, poses, _checked_dt(poses.shape[1], dt_s, rules, "Proposals"), rules)
    if rules.definitions in _NAVSIM and scene.reference_progress_m is None:
        raise InputError(f"The rules {rules.name} need a reference plan, and {scene!r} has none.")
    # NAVSIM's synthetic scenes have no human, and so no human filter.
    if rules.definitions in _NAVSIM and not (rules.human_filter and scene.expert_poses is not None):
        measures = measure(scene, paths, rules, scene.reference_progress_m)
        return measures, dict(measures.sub_scores)
    paths = np.concatenate([paths, _expert_path(scene, rules)])
    measures = measure(scene, paths, rules, scene.reference_progress_m)
    return measures, forgive(measures, rules)


def _rules_for(scene: Scene, rules: Rules | str | None) -> Rules:
    """The rules to use, once it is certain that the scene's arrays are long enough for them."""
    if not isinstance(scene, Scene):
        raise InputError(f"Expected a scene from load_metric_cache or load_scene, not {scene!r}.")
    if not isinstance(rules, Rules):
        rules = rules_named(rules or scene.prepared_for or PDMS.name)
    if scene.prepared_for not in (None, rules.prepared_as):
        raise InputError(
            f"{scene!r} cannot be scored with {rules.name}: each metric needs its own scenes. "
            f"Use a cache made for {rules.version}, or prepare the scene from its log."
        )
    if abs(scene.step_s - rules.step_s) > _TIME_TOLERANCE_S:
        raise InputError(
            f"{scene!r} has steps of {scene.step_s:g} s, and {rules.name} needs {rules.step_s:g} s."
        )
    if len(scene.tracks.poses) and scene.tracks.poses.shape[1] < rules.track_steps:
        raise InputError(
            f"The tracks of {scene!r} cover {(scene.tracks.poses.shape[1] - 1) * scene.step_s:g} s,"
            f" and {rules.name} needs {(rules.track_steps - 1) * rules.step_s:g} s. "
            "Prepare the scene with a longer horizon."
        )
    for areas in (scene.red_lights, scene.stop_signs):
        if areas is not None and len(areas.active) and areas.active.shape[1] <= rules.steps:
            raise InputError(f"The signals of {scene!r} end before {rules.horizon_s:g} s.")
    return rules


def _as_array(proposals: Any) -> Floats:
    if hasattr(proposals, "detach"):  # A tensor, perhaps with gradients or in half precision.
        if proposals.device.type != "cpu":
            raise InputError(f"Proposals are on {proposals.device}. Move them with .cpu().")
        proposals = proposals.detach().double().numpy()
    try:
        return np.array(proposals, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        if isinstance(proposals, (list, tuple)):
            shapes = [np.array(proposal, dtype=object).shape for proposal in proposals]
            usual = max(shapes, key=shapes.count)
            for index, shape in enumerate(shapes):
                if shape != usual:
                    message = f"Proposal {index} has shape {shape}, and the others {usual}."
                    raise InputError(message) from error
        raise InputError(f"Proposals must be an array of numbers: {error}") from error


def _checked_poses(poses: Floats) -> Floats:
    if poses.ndim != 3 or poses.shape[2] != 3 or not poses.size:
        misfit = (
            f" Proposal 0 has shape {poses.shape[1:]}." if poses.ndim == 3 and len(poses) else ""
        )
        raise InputError(
            f"Proposals must have shape (N, T, 3) for x, y and heading, not {poses.shape}.{misfit}"
        )
    if not np.abs(poses).max() < MAX_MAGNITUDE:
        index, step, _ = np.argwhere(~(np.abs(poses) < MAX_MAGNITUDE))[0]
        raise InputError(
            f"Proposal {index} is not finite, or far too large: "
            f"its pose {step} is {poses[index, step]}."
        )
    return poses


def _checked_dt(count: int, dt_s: float | None, rules: Rules, what: str) -> float:
    interval_s = DEFAULT_DT_S if dt_s is None else float(dt_s)
    if not _MIN_DT_S <= interval_s < math.inf:
        raise InputError(f"dt_s must be at least {_MIN_DT_S} s, not {dt_s}.")
    excess_s = count * interval_s - rules.horizon_s
    if excess_s < -_TIME_TOLERANCE_S or (dt_s is None and excess_s > _TIME_TOLERANCE_S):
        raise InputError(
            f"{what} of {count} poses {interval_s:g} s apart cover {count * interval_s:g} s, and "
            f"{rules.name} scores {rules.horizon_s:g} s. Give poses that reach that far, "
            "with their spacing as dt_s."
        )
    return interval_s


def _expert_path(scene: Scene, rules: Rules) -> Floats:
    if scene.expert_poses is None:
        raise InputError(f"The rules {rules.name} need the expert's plan, and {scene!r} has none.")
    dt_s = _checked_dt(len(scene.expert_poses), scene.expert_dt_s, rules, "Expert plans")
    return resample(scene, scene.expert_poses[None], dt_s, rules)


def _replay(
    scene: Scene, rules: Rules, measures: Measures, sub_scores: dict[str, Floats], count: int
) -> Replay:
    """The result for the first `count` paths, which leaves out the expert's."""
    footprints, collisions = measures.footprints, measures.collisions
    reference_m = measures.reference_progress_m

    def first(arrays: dict[str, Any]) -> dict[str, Any]:
        if count == len(measures.states):
            return arrays
        return {name: array[:count] for name, array in arrays.items()}

    reported = first({name: sub_scores[name] for name in rules.sub_scores})
    return Replay(
        rules=rules,
        score=rules.total(reported),
        sub_scores=reported,
        labels=Labels(
            on_road=footprints.on_road[:count, 1:],
            on_route=footprints.on_route[:count, 1:],
            key_agents=[measures.key_agents.first(count)],
        ),
        token=scene.token,
        timestamp_us=scene.timestamp_us,
        states=measures.states[:count],
        raw_progress_m=measures.raw_progress_m[:count],
        corners_on_road=footprints.corners_on_road[:count],
        collision=collisions.collision[:count],
        near_collision=collisions.near_collision[:count],
        comfort_steps=measures.comfort_steps[:count],
        failure_steps=first(measures.failure_steps),
        unforgiven=first(measures.sub_scores),
        reference_progress_m=None if reference_m is None else reference_m[:count],
        reference_sub_scores=first(measures.reference_sub_scores),
    )
