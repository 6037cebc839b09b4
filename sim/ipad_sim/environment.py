"""The embedded world as the Gymnasium environment `IpadDrive-v0`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral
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
from ipad_sim.maps import load_town, read_routes, town_files
from ipad_sim.scenarios import start_episode

FRONT_CAMERA = Camera.mounted(
    "front", width=256, height=128, fov_rad=math.radians(70), position_m=(2.2, 0.0, 1.6)
)
"""Where Bench2Drive's reference rig has it."""

_LIMITS = {"velocity_mps": 100.0, "acceleration_mps2": 100.0, "target_point_m": 1000.0}


class DriveEnv(gymnasium.Env[dict[str, Any], Floats]):
    """Drive routes. `docs/world.md` describes the actions, rewards and endings.

    It can be copied and pickled at any step.

    Args:
        routes: A Bench2Drive route file, or the name of a bundled one.
        towns: A folder of OpenDRIVE files, if the routes need one.
        cameras: The rig, which may be empty. `render` shows its first camera, or a front one.
        max_steps: After which an episode is truncated. By default it suits the route's length.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / STEP_S)}  # noqa: RUF012

    def __init__(
        self,
        *,
        routes: str | Path = "short",
        towns: str | Path | None = None,
        cameras: Sequence[Camera] = (FRONT_CAMERA,),
        render_mode: str | None = None,
        max_steps: int | None = None,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode must be None or 'rgb_array', not {render_mode!r}.")
        if len({camera.name for camera in cameras}) < len(cameras):
            raise InputError("IpadDrive-v0 needs cameras with different names.")
        self.render_mode = render_mode
        self._routes = {route.id: route for route in read_routes(routes)}
        self._towns = None if towns is None else Path(towns)
        # Refuse a missing town now, not at some later reset.
        town_files((route.town for route in self._routes.values()), self._towns)
        self._cameras = tuple(cameras)
        self._max_steps = max_steps
        self.action_space = spaces.Box(np.array([-1, 0, 0], np.float32), np.ones(3, np.float32))
        images: dict[str, spaces.Space[Any]] = {
            camera.name: spaces.Box(0, 255, (camera.height, camera.width, 3), np.uint8)
            for camera in cameras
        }
        self.observation_space = spaces.Dict(
            {
                **({"images": spaces.Dict(images)} if images else {}),  # No space may be empty.
                "command": spaces.Discrete(len(Command)),
                **{name: spaces.Box(-limit, limit, (2,)) for name, limit in _LIMITS.items()},
            }
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Start the route `options["route"]` with `options["seed"]`. Each is drawn if left out."""
        super().reset(seed=seed)
        options = options or {}
        if unknown := set(options) - {"route", "seed"}:
            raise InputError(f"A reset's options are 'route' and 'seed', not {unknown.pop()!r}.")
        ids = list(self._routes)
        route_id = str(options.get("route", ids[self.np_random.integers(len(ids))]))
        if route_id not in self._routes:
            raise InputError(f"There is no route {route_id!r}. The first are {ids[:5]}.")
        episode_seed = options.get("seed", self.np_random.integers(1 << 31))
        if not isinstance(episode_seed, Integral):
            raise InputError(f"A seed must be a whole number, not {episode_seed!r}.")

        route = self._routes[route_id]
        town = load_town(route.town, self._towns)
        episode = start_episode(town, route, seed=int(episode_seed), max_steps=self._max_steps)
        if episode.invalid_reason:
            raise InputError(f"Route {route_id}: {episode.invalid_reason}")
        self.episode, self._observer = episode, Observer(episode, self._cameras)
        if self.render_mode is not None:
            self._viewer = Observer(episode, self._cameras[:1] or (FRONT_CAMERA,))
        self._score = 0.0
        return self._observe(), self._info()

    def step(self, action: Floats) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        pedals = np.asarray(action)
        if pedals.shape != (3,):
            raise InputError(f"An action is (steer, throttle, brake), not {action!r}.")
        episode, score_before = self.episode, self._score
        episode.step(Control(*pedals.tolist()))
        self._score = episode.score
        info, truncated = self._info(), episode.done and episode.out_of_time
        if episode.done:
            info["record"] = episode.record()
        terminated = episode.done and not truncated
        return self._observe(), self._score - score_before, terminated, truncated, info

    def render(self) -> Image | None:
        if self.render_mode is None:
            return None
        (image,) = self._viewer.observe().images.values()
        return image

    def _observe(self) -> dict[str, Any]:
        seen = self._observer.observe()
        observation: dict[str, Any] = {"command": np.int64(seen.command)}
        for name, limit in _LIMITS.items():
            vector = getattr(seen, name)
            x, y = vector.tolist()
            inside = abs(x) <= limit and abs(y) <= limit
            observation[name] = (vector if inside else vector.clip(-limit, limit)).astype(
                np.float32
            )
        if self._cameras:
            observation["images"] = dict(seen.images)
        return observation

    def _info(self) -> dict[str, Any]:
        episode = self.episode
        return {
            "route": episode.route.id,
            "seed": episode.seed,
            "time_s": episode.time_s,
            "progress_m": episode.progress_m,
            "score": self._score,
            "infractions": tuple(event.kind.value for event in episode.criteria.events),
        }
