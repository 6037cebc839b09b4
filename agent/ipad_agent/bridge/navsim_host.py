"""Runs a NAVSIM agent in its own interpreter, for `--planner navsim:AGENT`.

It is started as a script with a connection's file descriptor, and imports nothing of ours. A
request is JSON, followed by the bytes of any images that it lists; an answer is JSON. On logs,
NAVSIM's own loader makes the agent's input, so that it is exactly what NAVSIM's scripts give.
"""

from __future__ import annotations

import json
import os
import pickle
import random
import sys
import sysconfig
import threading
import time
import traceback
from contextlib import contextmanager
from dataclasses import fields
from functools import lru_cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Iterator
from unittest import mock

_CONFIG_FOLDER = "planning/script/config/pdm_scoring"
_CONFIG_NAME = "default_run_pdm_score"
_MOST_HISTORY_FRAMES = 32


class _FilesRead:
    """The agent's code, settings and weights: what it reads outside its Python installation."""

    def __init__(self) -> None:
        self._watching = False
        self._read: set[str] = set()
        self._module_count = 0
        self._ignored = {__file__}
        kinds = ("stdlib", "platstdlib", "purelib", "platlib")
        self._installation = (*map(sysconfig.get_path, kinds), sys.base_prefix + "/lib")
        sys.addaudithook(self._hear)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._watching = True
        try:
            yield
        finally:
            self._watching = False

    def news(self) -> list[str]:
        if len(sys.modules) != self._module_count:  # Their bytecode may be all that was opened.
            modules = [
                vars(each) for each in list(sys.modules.values()) if hasattr(each, "__dict__")
            ]
            self._read |= {str(each["__file__"]) for each in modules if each.get("__file__")}
            self._module_count = len(sys.modules)
        read, self._read = self._read - self._ignored, set()
        self._ignored |= read
        return sorted(name for name in read if not name.startswith(self._installation))

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._watching and event == "open" and not isinstance(arguments[0], int):
            writes = arguments[2] & (os.O_WRONLY | os.O_CREAT)
            name = str(Path(os.fsdecode(arguments[0])).absolute())
            (self._ignored if writes or name.endswith(".pyc") else self._read).add(name)


class _Host:
    def __init__(self, connection: Connection, files: _FilesRead) -> None:
        self._connection, self._files = connection, files
        self._agent: Any = None

    def load(
        self, name: str, overrides: list[str], settings: dict[str, Any], config_dir: str | None
    ) -> dict[str, Any]:
        """Make the agent as NAVSIM's scripts do, and say which sensors it wants in each frame."""
        with self._files.watching():
            import torch
            from hydra.utils import instantiate

            torch.set_num_threads(1)  # The order of a sum, and so its value, depends on threads.
            self.reset(0)
            self._agent = instantiate(_configuration(name, overrides, settings, config_dir).agent)
            self._agent.initialize()
            sensors = self._agent.get_sensor_config()
        return {
            "requires_scene": bool(self._agent.requires_scene),
            "sensors": [sensors.get_sensors_at_iteration(i) for i in range(_MOST_HISTORY_FRAMES)],
        }

    def reset(self, seed: int) -> dict[str, Any]:
        import numpy as np
        import torch

        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        torch.manual_seed(seed)
        return {}

    def plan_logged(
        self, path: str, frame: int, history: int, future: int, sensors: str, maps: str
    ) -> dict[str, Any]:
        from navsim.common import dataclasses as navsim

        navsim.NUPLAN_MAPS_ROOT = maps
        frames = _read_log(path, Path(path).stat().st_ctime_ns)
        frames = frames[frame + 1 - history : frame + 1 + future]
        config = self._agent.get_sensor_config()
        given = navsim.AgentInput.from_scene_dict_list(frames, Path(sensors), history, config)
        if not self._agent.requires_scene:
            return self._plan(given)
        scene = navsim.Scene.from_scene_dict_list(frames, Path(sensors), history, future, config)
        return self._plan(given, scene)

    def plan_synthetic(self, path: str, sensors: str, maps: str) -> dict[str, Any]:
        from navsim.common import dataclasses as navsim

        navsim.NUPLAN_MAPS_ROOT = maps
        arguments = Path(path), Path(sensors), self._agent.get_sensor_config()
        if self._agent.requires_scene:
            scene = navsim.Scene.load_from_disk(*arguments)
            return self._plan(scene.get_agent_input(), scene)
        with mock.patch.object(navsim.Scene, "_build_map_api"):  # The input needs no map.
            given = navsim.Scene.load_from_disk(*arguments).get_agent_input()
        return self._plan(given)

    def plan_observed(
        self, frames: list[dict[str, Any]], images: list[bytes], points: int
    ) -> dict[str, Any]:
        """From a simulator's frames, oldest first. Any lidar is that many random points."""
        import numpy as np
        from navsim.common import dataclasses as navsim

        least, most = [-32, -32, 0, 0, 0, 0], [32, 32, 3, 255, 0, 0]
        cloud = np.random.default_rng(0).uniform(least, most, (points, 6)).T.astype(np.float32)
        statuses, rigs, lidars, pixels = [], [], [], iter(images)
        for frame in frames:
            motion = {name: np.array(value, np.float32) for name, value in frame["ego"].items()}
            statuses.append(navsim.EgoStatus(**motion, driving_command=np.array(frame["command"])))
            rig = {field.name: navsim.Camera() for field in fields(navsim.Cameras)}
            for name, camera in frame["cameras"].items():
                image = np.frombuffer(next(pixels), np.uint8).reshape(camera.pop("shape"))
                calibration = {key: np.array(value) for key, value in camera.items()}
                rig[name] = navsim.Camera(image.copy(), distortion=np.zeros(5), **calibration)
            rigs.append(navsim.Cameras(**rig))
            lidars.append(navsim.Lidar(cloud if frame["lidar"] else None))
        return self._plan(navsim.AgentInput(statuses, rigs, lidars))

    def serve(self) -> None:
        while True:
            request = json.loads(self._connection.recv_bytes())
            if "images" in request:
                request["images"] = [
                    self._connection.recv_bytes() for _ in range(request["images"])
                ]
            try:
                answer = getattr(self, request.pop("do"))(**request)
            except (Exception, SystemExit) as error:
                answer = {
                    "error": f"{type(error).__name__}: {error}",
                    "stack": traceback.format_exc(),
                }
            self._connection.send_bytes(json.dumps({**answer, "read": self._files.news()}).encode())

    def _plan(self, *given: Any) -> dict[str, Any]:
        with self._files.watching():
            trajectory = self._agent.compute_trajectory(*given)
        dt_s = float(trajectory.trajectory_sampling.interval_length)
        return {"poses": trajectory.poses.tolist(), "dt_s": dt_s}


def _configuration(
    name: str, overrides: list[str], settings: dict[str, Any], config_dir: str | None
) -> Any:
    import navsim
    from hydra import compose, initialize_config_dir
    from omegaconf import OmegaConf

    folder = Path(next(iter(navsim.__path__))).absolute() / _CONFIG_FOLDER
    words = [f"agent={name}", *overrides]
    if config_dir is not None:
        usual = OmegaConf.load(folder / f"{_CONFIG_NAME}.yaml").hydra.searchpath
        places = [*usual, f"file://{Path(config_dir).absolute()}"]
        words.append(f"hydra.searchpath={json.dumps(places, ensure_ascii=False)}")
    with initialize_config_dir(str(folder), version_base=None):
        configuration = compose(_CONFIG_NAME, words)
    for key, value in settings.items():
        OmegaConf.update(configuration, key.lstrip("+"), value, force_add=key.startswith("+"))
    return configuration


@lru_cache(maxsize=1)
def _read_log(path: str, changed_ns: int) -> Any:
    """The parent has read this file through its allow-list, so it holds only data."""
    with Path(path).open("rb") as file:
        return pickle.load(file)


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    del sys.path[0]
    sys.path.append(str(Path.cwd()))
    threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
    try:
        _Host(Connection(int(sys.argv[1])), _FilesRead()).serve()
    except (EOFError, ConnectionError, KeyboardInterrupt):
        os._exit(0)
