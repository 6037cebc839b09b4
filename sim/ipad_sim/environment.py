"""The embedded world as the Gymnasium environment `IpadDrive-v0`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ipad_sim.core.arrays import Floats, Image
from ipad_sim.core.cameras import Camera
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Command
from ipad_sim.core.vehicle import STEP_S, Control
from ipad_sim.drivers.loop import Observer
from ipad_sim.episode.records import Status
from ipad_sim.maps import load_town, read_routes, town_files
from ipad_sim.scenarios import start_episode

FRONT_CAMERA = Camera.mounted(
    "front", width=256, height=128, fov_rad=math.radians(70), position_m=(2.2, 0.0, 1.6)
)
"""Where Bench2Drive's reference rig has it."""

_LIMITS = {"velocity_mps": 100.0, "acceleration_mps2": 100.0, "target_point_m": 1000.0}


class DriveEnv(gymnasium.Env[dict[str, Any], Floats]):
    """Drive routes from cameras. `docs/world.md` describes the actions, rewards and endings.

    Args:
        routes: A Bench2Drive route file, or the name of a bundled one.
        towns: A folder of OpenDRIVE files, if the routes need one.
        cameras: The rig. `render` returns the first camera's image.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / STEP_S)}  # noqa: RUF012

    def __init__(
        self,
        *,
        routes: str | Path = "short",
        towns: str | Path | None = None,
        cameras: Sequence[Camera] = (FRONT_CAMERA,),
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode must be None or 'rgb_array', not {render_mode!r}.")
        if not cameras or len({camera.name for camera in cameras}) < len(cameras):
            raise InputError("IpadDrive-v0 needs one or more cameras, with different names.")
        self.render_mode = render_mode
        self._routes = {route.id: route for route in read_routes(routes)}
        self._towns = None if towns is None else Path(towns)
        # Refuse a missing town now, not at some later reset.
        town_files((route.town for route in self._routes.values()), self._towns)
        self._cameras = tuple(cameras)
        self.action_space = spaces.Box(np.array([-1, 0, 0], np.float32), np.ones(3, np.float32))
        images: dict[str, spaces.Space[Any]] = {
            camera.name: spaces.Box(0, 255, (camera.height, camera.width, 3), np.uint8)
            for camera in cameras
        }
        self.observation_space = spaces.Dict(
            {
                "images": spaces.Dict(images),
                "command": spaces.Discrete(len(Command)),
                **{name: spaces.Box(-limit, limit, (2,)) for name, limit in _LIMITS.items()},
            }
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Start the route `options["route"]`, or one drawn at random."""
        super().reset(seed=seed)
        if unknown := set(options or ()) - {"route"}:
            raise InputError(f"The only option of a reset is 'route', not {unknown.pop()!r}.")
        ids = list(self._routes)
        drawn = ids[self.np_random.integers(len(ids))]
        route_id = str((options or {}).get("route", drawn))
        if route_id not in self._routes:
            raise InputError(f"There is no route {route_id!r}. The first are {ids[:5]}.")
        route, episode_seed = self._routes[route_id], int(self.np_random.integers(1 << 31))
        self.episode = episode = start_episode(
            load_town(route.town, self._towns), route, seed=episode_seed
        )
        if episode.done:
            raise InputError(f"Route {route_id}: {episode.record().invalid_reason}")
        self._observer = Observer(episode, self._cameras)
        self._score = 0.0
        return self._observe(), {"route": route_id}

    def step(self, action: Floats) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        if np.shape(action) != (3,):
            raise InputError(f"An action is (steer, throttle, brake), not {action!r}.")
        self.episode.step(Control(*action))
        record = self.episode.record()
        reward = record.scores.score_composed - self._score
        self._score = record.scores.score_composed
        truncated = record.status == Status.OUT_OF_TICKS
        info = {"record": record} if self.episode.done else {}
        return self._observe(), reward, self.episode.done and not truncated, truncated, info

    def render(self) -> Image | None:
        if self.render_mode is None:
            return None
        return self._observer.observe().images[self._cameras[0].name]

    def _observe(self) -> dict[str, Any]:
        seen = self._observer.observe()
        vectors = {
            name: np.clip(getattr(seen, name), -limit, limit).astype(np.float32)
            for name, limit in _LIMITS.items()
        }
        return {"images": dict(seen.images), "command": np.int64(seen.command), **vectors}
