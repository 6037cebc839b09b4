"""The planners that need no training, and the loop in which any planner drives."""

from __future__ import annotations

from pkgutil import resolve_name

from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Planner

_BASELINES = {
    "expert": "ipad_sim.drivers.expert.driver:Expert",
    "route-follower": "ipad_sim.drivers.simple:RouteFollower",
    "constant-velocity": "ipad_sim.drivers.simple:ConstantVelocity",
}


def baseline(name: str) -> Planner:
    """A new baseline planner, by the name that `--planner` takes."""
    if name not in _BASELINES:
        raise InputError(
            f"There is no planner {name!r}. Give default, a checkpoint file, module:Class, "
            f"{', '.join(_BASELINES)} or, when scoring logs, human or pdm-closed."
        )
    planner: Planner = resolve_name(_BASELINES[name])()
    return planner
