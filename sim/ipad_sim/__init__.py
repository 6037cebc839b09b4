"""The world of ipad-drive: log replay, the embedded simulator and the planner interface."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ipad_sim.core.cameras import Camera
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Command, Observation, Plan, Planner
from ipad_sim.core.range_sensors import Lidar, Radar
from ipad_sim.core.surroundings import ObjectKind, Signal
from ipad_sim.core.vehicle import Control

if TYPE_CHECKING:
    from ipad_sim.datasets.metric_cache import load_metric_cache
    from ipad_sim.datasets.metric_cache_folder import find_metric_caches
    from ipad_sim.datasets.navsim.split_scenes import load_split
    from ipad_sim.episode.stored.drive import load_drive
    from ipad_sim.replay.explain import explain
    from ipad_sim.replay.scorer import score_batch, score_proposals
    from ipad_sim.replay.storage import load_scene, save_scene

__all__ = [
    "Camera",
    "Command",
    "Control",
    "InputError",
    "Lidar",
    "ObjectKind",
    "Observation",
    "Plan",
    "Planner",
    "Radar",
    "Signal",
    "explain",
    "find_metric_caches",
    "load_drive",
    "load_metric_cache",
    "load_scene",
    "load_split",
    "save_scene",
    "score_batch",
    "score_proposals",
]

# These load Numba, so each is imported when it is first used.
_MODULE_OF = {
    "explain": "replay.explain",
    "find_metric_caches": "datasets.metric_cache_folder",
    "load_drive": "episode.stored.drive",
    "load_metric_cache": "datasets.metric_cache",
    "load_scene": "replay.storage",
    "load_split": "datasets.navsim.split_scenes",
    "save_scene": "replay.storage",
    "score_batch": "replay.scorer",
    "score_proposals": "replay.scorer",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


if find_spec("gymnasium"):  # An install on Python 3.9 leaves it out.
    import gymnasium

    gymnasium.register("IpadDrive-v0", entry_point="ipad_sim.environment:DriveEnv")
