"""`ipad collect`: record episodes for training."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ipad_eval.backends.request import definition
from ipad_eval.jobs.learn.labelling import record_drive
from ipad_eval.runner.dispatch import run_job
from ipad_eval.runner.job import Execution, Item, Job, Outcome
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.store import file_stem
from ipad_eval.runner.worker import Worker
from ipad_sim.core.cameras import Camera
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import refuse_extra_inputs
from ipad_sim.datasets.episode_source import FOLDER
from ipad_sim.datasets.episodes import FRAME_S, SUFFIX, episode_bytes
from ipad_sim.datasets.samples import frames_ago
from ipad_sim.drivers.loop import Observer
from ipad_sim.io.files import file_hash
from ipad_sim.io.jpeg import encode_jpeg
from ipad_sim.maps import Route, load_town, town_files
from ipad_sim.scenarios import start_episode

JPEG_QUALITY = 85
MAX_PITCH_DEG = 10


def _roof_camera(name: str, size: tuple[int, int], fov_deg: float, yaw_deg: float) -> Camera:
    return Camera.mounted(
        name,
        width=size[0],
        height=size[1],
        fov_rad=math.radians(fov_deg),
        position_m=(1.4, 0.0, 2.0),
        yaw_rad=math.radians(yaw_deg),
    )


RIG = (
    _roof_camera("front", (384, 96), 115, 0),
    _roof_camera("left", (128, 48), 100, 100),
    _roof_camera("right", (128, 48), 100, -100),
    _roof_camera("back", (128, 48), 70, 180),
)
"""All round, with most of the pixels ahead. A student's own cameras take its place."""


@dataclass(frozen=True)
class CollectJob(Job):
    """Items are routes. `towns` maps each town's name to its file."""

    towns: Mapping[str, Path]
    student: PlannerSpec | None
    seed: int
    pitch_deg: float

    def inputs(self) -> Sequence[Path]:
        return [*self.towns.values(), *(self.student.inputs if self.student else ())]

    def start(self, worker: Worker) -> Callable[[Item], Outcome]:
        student = worker.load_planner(self.student) if self.student else None
        if student is not None and not student.cameras:
            raise InputError("A student must plan from cameras.")
        if student is not None:
            refuse_extra_inputs(student, "as a student")
        frames_ago(student.history_s if student else (), FRAME_S, "recorded episodes")
        cameras = student.cameras if student else RIG

        def collect(item: Item) -> Outcome:
            route: Route = item.payload
            town = load_town(route.town, worker.local(self.towns[route.town]).parent)
            # A seed of its own for each route, because the seed also varies how the world looks.
            world = start_episode(town, route, seed=zlib.crc32(f"{self.seed} {route.id}".encode()))
            if world.invalid_reason:
                raise InputError(world.invalid_reason)
            tilt_deg = self.pitch_deg * np.random.default_rng([world.seed, 1]).uniform(-1, 1)
            observer = Observer(world, cameras, tilt_rad=math.radians(tilt_deg))
            recording, views = record_drive(world, observer, student)
            jpegs = [
                encode_jpeg(view.images[camera.name], JPEG_QUALITY)
                for view in views
                for camera in cameras
            ]
            about = {
                "route": route.id,
                "town": route.town,
                "scenario": world.record().scenario_type,
                "seed": world.seed,
                "tilt_deg": tilt_deg,
                "driver": self.student.hash if self.student else "expert",
            }
            content = episode_bytes(recording, jpegs, cameras, JPEG_QUALITY, about)
            name = f"{FOLDER}/{file_stem(route.id)}{SUFFIX}"
            return Outcome({"samples": len(views)}, {name: content})

        return collect


def collect(
    routes: Sequence[Route],
    out: Path,
    *,
    towns: Path | None,
    student: PlannerSpec | None,
    seed: int,
    execution: Execution,
    pitch_deg: float = 0.0,
) -> bool:
    """Record one episode for each route, and say whether all were recorded.

    In each, the cameras are pitched by up to `pitch_deg` from what their calibration says.
    """
    if not 0 <= pitch_deg <= MAX_PITCH_DEG:
        raise InputError(f"The pitch must be from 0 to {MAX_PITCH_DEG} degrees, not {pitch_deg:g}.")
    files = town_files((route.town for route in routes), towns)
    job = CollectJob(files, student, seed, pitch_deg)
    items = [Item(route.id, route) for route in sorted(routes, key=lambda route: route.town)]
    identity = {
        "routes": {route.id: definition(route) for route in routes},
        "towns": {name: file_hash(path) for name, path in files.items()},
        "planner": student and student.hash,
        "seed": seed,
        "pitch": pitch_deg,
    }
    with run_job(job, items, out, kind="collect", identity=identity, execution=execution) as run:
        counts = [record.result["samples"] for record in run.records() if record.result]
    print(f"{len(counts):,} of {len(routes):,} episodes, {sum(counts):,} samples, in {out}")
    return len(counts) == len(routes)
