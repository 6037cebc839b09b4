"""The expert's drives of some bundled routes, as OpenScene logs."""

import hashlib
import math
import pickle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ipad_eval.jobs.sample.town_map import TownMap
from ipad_sim.core.errors import InputError
from ipad_sim.core.geometry import Y
from ipad_sim.core.planning import Command
from ipad_sim.core.surroundings import ROUTE_SPACING_M, ObjectKind, SeenRoute
from ipad_sim.core.vehicle import STEP_S
from ipad_sim.datasets.navsim.dataset import LOGS_FOLDER
from ipad_sim.datasets.navsim.logs import COMMANDS, FRAME_PERIOD_S
from ipad_sim.datasets.navsim.splits import SceneFilter
from ipad_sim.drivers import baseline
from ipad_sim.drivers.lookout import Lookout
from ipad_sim.drivers.loop import drive
from ipad_sim.episode.episode import Episode
from ipad_sim.maps import load_town, read_routes
from ipad_sim.scenarios import start_episode
from ipad_sim.world.state import Light

SPLIT = "sample"

_TOWN = "Millbrook"
_ROUTES = (
    "ControlLoss.1",
    "CrossingBicycleFlow.1",
    "HardBreakRoute.1",
    "NonSignalizedJunctionLeftTurn.1",
    "ParkingCrossingPedestrian.1",
    "ParkingCutIn.1",
    "VehicleTurningRoute.1",
)
"""Of the bundled `all`. On these the expert leaves room for NAVSIM's wider car, and changes no lane
within a junction, which a NAVSIM route cannot hold."""
_FRAMES_BETWEEN_SCENES = 4
_STEPS_PER_FRAME = round(FRAME_PERIOD_S / STEP_S)
_TOKEN_LENGTH = 16
_COMMAND_AHEAD_M, _COMMAND_ASIDE_M = 20.0, 2.0

Frame = dict[str, Any]


def write_sample(root: Path) -> int:
    """Make a data root with logs, a map and the split `SPLIT`. Returns the number of scenes.

    It has no images, since a log's would count as real. `--render-cameras` draws stand-ins.
    """
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise InputError(f"{root} exists. Name a new or empty folder.")
    town = load_town(_TOWN)
    town_map = TownMap(town)
    routes = read_routes("all", subset=",".join(_ROUTES))
    logs = {route.id: _record(start_episode(town, route), town_map) for route in routes}
    root.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=root) as name:
        scratch = Path(name)
        town_map.write(scratch / "maps", _TOWN)
        _write_logs(scratch, logs)
        for part in sorted(scratch.iterdir()):  # The logs, which make it a data root, come last.
            part.rename(root / part.name)
    scenes = SceneFilter.model_validate({"frame_interval": _FRAMES_BETWEEN_SCENES})
    return sum(len(scenes.present_frames(len(frames))) for frames in logs.values())


def _write_logs(root: Path, logs: dict[str, list[Frame]]) -> None:
    folder, config = root / LOGS_FOLDER / SPLIT, root / "config" / "train_test_split"
    folder.mkdir(parents=True)
    config.mkdir(parents=True)
    for name, frames in logs.items():
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(frames))
    (config / f"{SPLIT}.yaml").write_text(
        f"data_split: {SPLIT}\nframe_interval: {_FRAMES_BETWEEN_SCENES}\n"
        f"log_names: [{', '.join(logs)}]\n"
    )


def _record(episode: Episode, town_map: TownMap) -> list[Frame]:
    lookout = Lookout(episode, ("objects", "route"))
    return [
        _frame(episode, lookout, town_map)
        for _ in drive(episode, baseline("expert"))
        if episode.simulation.steps % _STEPS_PER_FRAME == 0
    ]


def _frame(episode: Episode, lookout: Lookout, town_map: TownMap) -> Frame:
    """The present moment. Boxes and velocities are in the ego frame, as in NAVSIM's logs."""
    state, objects, stop_lines = episode.state, lookout.objects(), episode.town.light_lines
    x, y, heading = state.ego.pose.tolist()
    name = f"{episode.route.id} at step {episode.simulation.steps}"
    forward_m, left_m, headings_rad = objects.poses.T
    centre_heights_m = objects.sizes_m[:, -1] / 2
    command = _command(lookout.route())
    return {
        "token": hashlib.sha256(name.encode()).hexdigest()[:_TOKEN_LENGTH],
        "timestamp": round(state.time_s * 1e6),
        "map_location": _TOWN,
        "roadblock_ids": town_map.roadblock_ids(episode.plan.lanes.tolist()),
        "ego2global_translation": [x, y, 0.0],
        "ego2global_rotation": [math.cos(heading / 2), 0.0, 0.0, math.sin(heading / 2)],
        "ego_dynamic_state": np.append(state.ego.velocity_mps, state.ego.acceleration_mps2),
        "driving_command": [int(each is command) for each in COMMANDS],
        "traffic_lights": [
            (connector, bool(state.lights[light] == Light.RED))
            for lane, light in zip(stop_lines.lanes, stop_lines.owners, strict=True)
            for connector in town_map.connectors_after(lane)
        ],
        "anns": {
            "gt_boxes": np.column_stack(
                [forward_m, left_m, centre_heights_m, objects.sizes_m, headings_rad]
            ),
            "gt_names": [ObjectKind(kind).name.lower() for kind in objects.kinds],
            "gt_velocity_3d": np.pad(objects.velocities_mps, [(0, 0), (0, 1)]),
            "track_tokens": [str(number) for number in objects.ids],
        },
    }


def _command(route: SeenRoute) -> Command:
    """By how far to the side the route lies, some way ahead."""
    left_m = route.poses[: round(_COMMAND_AHEAD_M / ROUTE_SPACING_M) + 1][-1, Y]
    if abs(left_m) < _COMMAND_ASIDE_M:
        return Command.STRAIGHT
    return Command.LEFT if left_m > 0 else Command.RIGHT
