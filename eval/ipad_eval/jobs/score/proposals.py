"""What a planner had on offer in a scene: scored, summed up and stored."""

import io
from typing import NamedTuple

import numpy as np

from ipad_eval.results.scenes import SCORE, Proposals, failing_causes
from ipad_sim.core.arrays import Bools, Floats
from ipad_sim.core.planning import Plan
from ipad_sim.core.scene import MAX_MAGNITUDE, Scene
from ipad_sim.replay.results import Replay
from ipad_sim.replay.rules import EXTENDED_COMFORT
from ipad_sim.replay.scorer import score_proposals

MAX_STORED = 256
"""Of a larger vocabulary, the planner's favourites and the best are kept. All are scored."""

_ROUNDING = 1e-9


class Offer(NamedTuple):
    """A scene's proposals, judged.

    Attributes:
        content: An `.npz` file of the proposals, the planner's scores and the true ones.
        poses: (N, T, 3), the stored ones, in the ego frame.
        passes: (N,), whether each of those would have passed the scene.
        better_poses: (T, 3), the best one, if it beats the plan.
    """

    summary: Proposals
    content: bytes
    poses: Floats
    passes: Bools
    better_poses: Floats | None


def score_offer(scene: Scene, plan: Plan, chosen: Replay) -> Offer | None:
    """None if the plan came with no proposal that can be scored."""
    if plan.proposals is None:
        return None
    indices = np.flatnonzero((np.abs(plan.proposals) < MAX_MAGNITUDE).all(axis=(1, 2)))
    if not len(indices):
        return None
    poses, rules = plan.proposals[indices], chosen.rules
    replay = score_proposals(scene, poses, dt_s=plan.dt_s, rules=rules)
    predicted = np.full(len(indices), np.nan) if plan.scores is None else plan.scores[indices]
    best = int(np.argmax(replay.score))
    is_better = replay.score[best] > chosen.score[0] + _ROUNDING
    passes = np.all([replay.sub_scores[cause.value] == 1 for cause in failing_causes(rules)], 0)
    is_ranked = is_better and not np.isnan(predicted[best])
    summary = Proposals(
        offered=len(plan.proposals),
        chosen_score=chosen.score[0],
        best_score=replay.score[best] if is_better else chosen.score[0],
        better=int(indices[best]) if is_better else None,
        passing=int(passes.sum()),
        better_rank=int((predicted > predicted[best]).sum()) + 1 if is_ranked else None,
    )

    favourites = np.argsort(-predicted, kind="stable")
    kept = np.sort(np.append(best, favourites[favourites != best][: MAX_STORED - 1]))
    columns = {"poses": poses, "predicted": predicted, SCORE: replay.score, **replay.sub_scores}
    columns.pop(EXTENDED_COMFORT, None)
    arrays = {name: values[kept].astype(np.float32) for name, values in columns.items()}
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, index=indices[kept], dt_s=plan.dt_s, **arrays)
    better_poses = poses[best] if is_better else None
    return Offer(summary, file.getvalue(), poses[kept], passes[kept], better_poses)
