"""Scored scenes as the gate's `ResultSet`."""

from pathlib import Path

from ipad_eval.results.baselines import LOG_REPLAY, Result, ResultSet
from ipad_eval.results.causes import Cause
from ipad_eval.results.navsim_csv import read_scores
from ipad_eval.results.scenes import SceneCause, SceneResult
from ipad_eval.results.scores import SCORES, Results
from ipad_eval.runner.store import MANIFEST, Run
from ipad_sim.core.cameras import ImageSource


def from_run(scored: Results) -> ResultSet:
    identity = scored.run.identity
    return ResultSet(
        metric=scored.metric,
        simulator=LOG_REPLAY,
        planner=scored.run.details["label"],
        planner_hash=identity["planner"] or identity["submission"],
        images=scored.images.value if scored.images else "",
        warnings=tuple(scored.warnings),
        results=tuple(map(_result, scored.scenes)),
    )


def from_table(path: Path) -> ResultSet:
    """A CSV's rows. It is taken to be the benchmark's, with real images, unless a run holds it."""
    table = read_scores(path)
    results = tuple(map(_result, table.scenes))
    if path.name == SCORES and (path.parent / MANIFEST).is_file():
        return from_run(Results.of(Run.read(path.parent))).model_copy(update={"results": results})
    images = ImageSource.REAL.value
    return ResultSet(metric=table.metric, simulator=LOG_REPLAY, images=images, results=results)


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
    )
