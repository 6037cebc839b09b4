"""Labels for the network's own proposals, from replaying them against the logged traffic."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ipad_agent.model.config import TOTAL
from ipad_agent.preprocessing import Preprocessor
from ipad_agent.training.recipe import labelled_sub_scores
from ipad_sim.core.scene import Scene
from ipad_sim.datasets.samples import POSE_PERIOD_S
from ipad_sim.replay.rules import Rules
from ipad_sim.replay.scorer import score_batch


class Targets(NamedTuple):
    """For B samples of N proposals, at S steps."""

    scores: dict[str, Tensor]
    """(B, N) each: the total and the rules' sub-scores."""
    mapping: Tensor
    """(B, N, S, 2): on the road, on the route."""
    corners: Tensor
    """(B, N, S, 2, 4, 2), of the key agents, in the network's frame."""
    valid: Tensor
    """(B, N, S, 2)."""


def label(
    proposals: Tensor, scenes: list[Scene], rules: Rules, frames: Preprocessor, threads: int = 1
) -> Targets:
    """Simulate proposals (B, N, T, 3), given in the network's frame."""
    poses = frames.poses_to_ego(proposals.detach().cpu().double().numpy())
    result = score_batch(scenes, poses, dt_s=POSE_PERIOD_S, rules=rules, threads=threads)
    every = rules.steps // frames.config.label_steps
    steps = np.s_[:, :, every - 1 :: every]
    labels = result.labels
    names = labelled_sub_scores(rules)
    arrays = (
        np.stack([result.score, *(result.sub_scores[name] for name in names)]),
        np.stack([labels.on_road[steps], labels.on_route[steps]], -1),
        frames.points_from_ego(labels.key_agent_corners[steps]),
        labels.key_agent_valid[steps],
    )
    scores, *rest = (torch.from_numpy(array).to(proposals) for array in arrays)
    return Targets(dict(zip((TOTAL, *names), scores, strict=True)), *rest)
