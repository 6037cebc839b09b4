"""A checkpoint behind the planner interface."""

from pathlib import Path

import numpy as np
import torch

from ipad_agent.model.checkpoint import Checkpoint
from ipad_agent.model.inference import Inference, find_device
from ipad_agent.preprocessing import Preprocessor, stack
from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Observation, Plan, Planner
from ipad_sim.datasets.samples import POSE_PERIOD_S

PORTABLE_DECIMALS = 6


class IpadPlanner(Planner):
    """Drives the proposal that the network's scorer rates highest. It keeps no state.

    Processors and builds of torch round differently, and a closed loop magnifies that. A
    `portable` planner computes in float64 and rounds its plan far above those differences.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        device: str = "cpu",
        cuda_graph: bool = False,
        portable: bool = False,
    ) -> None:
        if cuda_graph and portable:
            raise InputError("cuda_graph runs in float16 and portable in float64. Choose one.")
        self.description = description = checkpoint.description
        self.cameras = tuple(stored.camera() for stored in description.rig)
        self.history_s = description.model.history_s
        self.replan_period_s = description.model.replan_period_s
        self.needs_target_point = description.model.needs_target_point
        self.image_source = description.image_source
        self._preprocessor = Preprocessor(description.model)
        self._portable = portable
        network = checkpoint.network().to(torch.float64 if portable else torch.float32)
        self._inference = Inference(network, find_device(device), graph=cuda_graph)

    @classmethod
    def load(cls, path: Path, *, device: str = "cpu", **switches: bool) -> "IpadPlanner":
        return cls(Checkpoint.load(path), device=device, **switches)

    @torch.inference_mode()
    def plan(self, observation: Observation) -> Plan:
        simulated = observation.image_source != ImageSource.REAL
        quality = self.description.jpeg_quality if simulated else None
        prepared = self._preprocessor.prepare(observation, jpeg_quality=quality)
        outputs = self._inference(stack([prepared]))
        proposals = self._preprocessor.poses_to_ego(outputs.proposals[0].cpu().double().numpy())
        scores = outputs.ratings[0].cpu().numpy()
        if self._portable:
            proposals = proposals.round(PORTABLE_DECIMALS)
        best = int(scores.argmax())

        network = self._inference.network
        corners, logits = network.predict_agents(outputs.pooled[0, best].to(network.precision))
        key_agents = self._preprocessor.points_to_ego(corners.cpu().numpy())
        key_agents[logits.cpu().numpy() <= 0] = np.nan
        return Plan(proposals[best], POSE_PERIOD_S, proposals, scores, key_agents.swapaxes(0, 1))
