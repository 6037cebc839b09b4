"""Scored scenes as the gate's `ResultSet`."""

import math
from pathlib import Path

from ipad_eval.results.baselines import LOG_REPLAY, Result, ResultSet, SceneFacts
from ipad_eval.results.causes import Cause
from ipad_eval.results.navsim_csv import ScoreTable, read_scores
from ipad_eval.results.scene_causes import plain_cause
from ipad_eval.results.scene_metrics import metric_label
from ipad_eval.results.scenes import SCORE, SceneCause, SceneResult
from ipad_eval.results.scores import SCORES, Results
from ipad_eval.results.slices import labels_of
from ipad_eval.runner.store import MANIFEST, Run
from ipad_sim.core.cameras import ImageSource
from ipad_sim.replay.rules import EPDMS, REACTIVE_EPDMS


def from_run(scored: Results) -> ResultSet:
    identity = scored.run.identity
    return ResultSet(
        metric=scored.metric,
        simulator=LOG_REPLAY,
        planner=scored.run.details["label"],
        planner_hash=scored.run.planner_hash or identity["submission"],
        images=scored.images.value if scored.images else "",
        given=scored.given,
        warnings=tuple(scored.warnings),
        scenes=_facts(scored.table),
        results=tuple(map(_result, scored.scenes)),
    )


def from_table(path: Path) -> ResultSet:
    """A CSV's rows. It is taken to be the benchmark's, with real images, unless a run holds it."""
    table = read_scores(path)
    results = tuple(map(_result, table.scenes))
    if path.name == SCORES and (path.parent / MANIFEST).is_file():
        return from_run(Results.of(Run.read(path.parent))).model_copy(update={"results": results})
    facts = _facts(table)
    if table.rules == EPDMS and not table.predates_filter:
        facts = facts.model_copy(update={"or_metric": metric_label(REACTIVE_EPDMS)})
    return ResultSet(
        metric=table.metric,
        simulator=LOG_REPLAY,
        images=ImageSource.REAL.value,
        scenes=facts,
        results=results,
    )


def _facts(table: ScoreTable) -> SceneFacts:
    totals = table.totals
    stages = (totals.first[SCORE], totals.second[SCORE], totals.combined) if totals else None
    return SceneFacts(sub_scores=table.rules.sub_scores, stages=stages)


def _result(scene: SceneResult) -> Result:
    if not scene.valid:
        return Result(scenario=scene.token, score=0.0, problem=scene.problem or "It is not scored.")
    causes = [
        Cause(each.words) if each in scene.faults else Cause.UNSCORED_WRONG_DIRECTION
        for each in scene.infractions
    ]
    if scene.sub_scores[SceneCause.COLLISION.value] == 0:  # Hitting an object halves it.
        causes.insert(1, Cause.HIT_A_ROAD_USER)
    return Result(
        scenario=scene.token,
        score=min(scene.score, 1.0),
        causes=tuple(causes),
        fingerprint=scene.fingerprint,
        sub_scores=tuple(None if math.isnan(v) else round(v, 6) for v in scene.sub_scores.values()),
        labels={aspect.value: label for aspect, label in labels_of(scene).items()},
        summary=plain_cause(scene),
    )
