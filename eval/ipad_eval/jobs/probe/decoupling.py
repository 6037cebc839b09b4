"""A loss that keeps a network's axes of height and of distance apart. A recipe names it:

own_losses: {"ipad_eval.jobs.probe.decoupling:loss": 1.0}
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ipad_agent.model.network import Inputs
from ipad_agent.preprocessing import Preprocessor, stack
from ipad_agent.training.own_losses import LossInputs
from ipad_eval.jobs.probe import stops
from ipad_eval.jobs.probe.staging import Rig, Studio
from ipad_eval.jobs.probe.stops import Cue

_SCENES = 2
_STREAM = 2**31
"""Keeps these scenes apart from the probe's."""


def loss(inputs: LossInputs) -> Tensor:
    """The squared cosine between what lifting a vehicle and moving it away do to the proposals.

    Each step renders scenes of its own. It is the mean over them and over the iterations.
    """
    network = inputs.network
    studio = Studio(Rig(inputs.cameras, network.config.history_s), stops.SPEED_MPS)
    rng, stages = np.random.default_rng([_STREAM, inputs.step]), []
    for rung in rng.integers(stops.RUNGS, size=_SCENES):
        approach = stops.make_approach(studio.front, int(rung), rng).stages
        near, lifted = (approach[shot] for shot in Cue.ROW.shots)
        stages += [near, lifted, replace(approach[Cue.DISTANCE.shots[1]], floating=True)]
    prepare = Preprocessor(network.config).prepare
    batch = stack([prepare(studio.shoot(stage).observation) for stage in stages])

    features: list[Tensor] = []
    # These scenes are unlike the data, and must not move its statistics.
    norms = [m for m in network.modules() if isinstance(m, nn.BatchNorm2d) and m.training]
    try:
        for norm in norms:
            norm.eval()
        with network.refiner.register_forward_hook(
            lambda _m, _i, out: features.append(out.mean(1))
        ):
            network(Inputs(*(tensor.to(inputs.features.device) for tensor in batch)))
    finally:
        for norm in norms:
            norm.train()
    by_shot = torch.unflatten(torch.stack(features).float(), 1, (_SCENES, 3))
    by_lift, by_distance = (by_shot[:, :, 1:] - by_shot[:, :, :1]).unbind(2)
    return functional.cosine_similarity(by_lift, by_distance, dim=-1).square().mean()
