"""Between queries and poses."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ipad_agent.model.config import ModelConfig
from ipad_sim.datasets.samples import POSE_PERIOD_S

_SPEED_UNIT_MPS = 3.0
_USUAL_MPS = 4.0
_CURVATURE_UNIT = 0.02
"""Radians a metre."""
_SLIP_UNIT_RAD = 0.05
_FIRST_PACES = (-1.5, 1.5)
"""Before training, the slowest and the fastest proposal end this many units from the usual."""
_OWN_FEATURES = 7


class Steps(nn.Module):
    """Poses from a speed and a turn for each step, so that a proposal can stand exactly still."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        shares = torch.arange(1, config.poses + 1) / config.poses
        self.paces = nn.Parameter(torch.linspace(*_FIRST_PACES, config.proposals)[:, None] * shares)

    def forward(self, outputs: Tensor) -> Tensor:
        """Poses (B, N * T, 3), from the pose MLP's outputs of the same shape."""
        speeds, turns, slips = torch.unflatten(outputs, 1, self.paces.shape).unbind(-1)
        speeds_mps = functional.softplus((speeds + self.paces) * _SPEED_UNIT_MPS + _USUAL_MPS, 2)
        steps_m = speeds_mps * POSE_PERIOD_S
        headings = turns * _CURVATURE_UNIT * steps_m.cumsum(-1).detach()
        before = functional.pad(headings[..., :-1], (1, 0))
        courses = (before + headings) / 2 + slips * _SLIP_UNIT_RAD
        x, y = (steps_m * courses.cos()).cumsum(-1), (steps_m * courses.sin()).cumsum(-1)
        return torch.stack([x, y, headings], -1).flatten(1, 2)


class PoseEmbedding(nn.Module):
    """Tells each query its own pose and its whole proposal, beside the ego's status."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.channels
        self.of_own = nn.Linear(_OWN_FEATURES, width)
        self.of_proposal = nn.Linear(_OWN_FEATURES * config.poses, width, bias=False)
        self.of_status = nn.Linear(config.status_size, width, bias=False)
        self.of_time = nn.Parameter(0.3 * torch.randn(config.poses, width))
        self.output = nn.Linear(width, width)

    def forward(self, poses: Tensor, status: Tensor) -> Tensor:
        """(B, N * T, C), for poses (B, N * T, 3) and a `route` status (B, size)."""
        x, y, heading = torch.unflatten(poses, 1, (-1, len(self.of_time))).unbind(-1)
        step_x, step_y = (v - functional.pad(v[..., :-1], (1, 0)) for v in (x, y))
        speeds_mps = (step_x.square() + step_y.square()).sqrt() / POSE_PERIOD_S
        present_mps = (status[:, :1, None] + 2) * 2.5
        own = torch.stack(
            [
                x / 10 - 1,
                y / 3,
                2 * (y / 0.7).tanh(),
                3 * heading,
                speeds_mps / 3 - 1.5,
                (speeds_mps - present_mps) / 1.5,
                2 * (-2 * speeds_mps).exp(),
            ],
            -1,
        )
        shared = self.of_proposal(own.flatten(2)) + self.of_status(status)[:, None]
        hidden = (self.of_own(own) + self.of_time + shared[:, :, None]).relu()
        return self.output.forward(hidden.flatten(1, 2))
