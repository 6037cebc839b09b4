"""`ipad collect`: record episodes for training."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ipad_eval.backends.request import definition
from ipad_eval.jobs.learn.labelling import LabellingDriver
from ipad_eval.jobs.learn.recorder import record, record_hints, record_sights
from ipad_eval.jobs.learn.settings import RIGS, TEACHERS, Collecting
from ipad_eval.runner.dispatch import run_job
from ipad_eval.runner.job import Execution, Item, Job, Outcome
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.store import file_stem
from ipad_eval.runner.worker import Worker
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import refuse_extra_inputs
from ipad_sim.datasets.episode_source import FOLDER
from ipad_sim.datasets.episodes import FRAME_S, SUFFIX, episode_bytes
from ipad_sim.datasets.samples import frames_ago
from ipad_sim.drivers.loop import Observer
from ipad_sim.io.files import file_hash
from ipad_sim.io.jpeg import encode_jpeg
from ipad_sim.maps import Route, load_town, town_files
from ipad_sim.scenarios import clutter, start_episode
from ipad_sim.scenarios.hesitation import Hesitation
from ipad_sim.sensors.disguise import Disguise

JPEG_QUALITY = 95


@dataclass(frozen=True)
class CollectJob(Job):
    """Items are routes. `towns` maps each town's name to its file."""

    towns: Mapping[str, Path]
    student: PlannerSpec | None
    seed: int
    settings: Collecting

    def inputs(self) -> Sequence[Path]:
        return [*self.towns.values(), *(self.student.inputs if self.student else ())]

    def start(self, worker: Worker) -> Callable[[Item], Outcome]:
        student = worker.load_planner(self.student) if self.student else None
        if student is not None and not student.cameras:
            raise InputError("A student must plan from cameras.")
        if student is not None:
            refuse_extra_inputs(student, "as a student")
        frames_ago(student.history_s if student else (), FRAME_S, "recorded episodes")
        cameras = student.cameras if student else RIGS[self.settings.rig]

        def collect(item: Item) -> Outcome:
            route: Route = item.payload
            town = load_town(route.town, worker.local(self.towns[route.town]).parent)
            # A seed of its own for each route, because the seed also varies how the world looks.
            world = start_episode(town, route, seed=zlib.crc32(f"{self.seed} {route.id}".encode()))
            if world.invalid_reason:
                raise InputError(world.invalid_reason)
            settings = self.settings
            tilt_deg = settings.pitch_deg * np.random.default_rng([world.seed, 1]).uniform(-1, 1)
            tilt_rad = math.radians(tilt_deg)
            disguise = Disguise(world.seed) if settings.disguise else None
            litter, hesitation = None, None
            if settings.untidy:
                rng = np.random.default_rng([world.seed, 2])
                clutter.park_cars(world, rng)
                litter, hesitation = clutter.litter(world, rng), Hesitation(world, rng)
            observer = Observer(world, cameras, tilt_rad=tilt_rad, disguise=disguise, litter=litter)
            teacher = TEACHERS[settings.teacher]()
            driver = LabellingDriver(world, observer, teacher, student, disguise)
            driver.run(hesitation)
            frames, moments = driver.frames, driver.moments
            recording = record(world, driver.attached[1], frames, moments)
            sights = record_sights(town, frames, cameras, tilt_rad)
            jpegs = [
                encode_jpeg(moment.observation.images[camera.name], JPEG_QUALITY)
                for moment in moments
                for camera in cameras
            ]
            about = {
                "route": route.id,
                "town": route.town,
                "scenario": world.record().scenario_type,
                "seed": world.seed,
                "tilt_deg": tilt_deg,
                "driver": self.student.hash if self.student else settings.teacher,
            }
            hints = record_hints(frames, moments)
            content = episode_bytes(recording, hints, jpegs, sights, cameras, JPEG_QUALITY, about)
            name = f"{FOLDER}/{file_stem(route.id)}{SUFFIX}"
            return Outcome({"samples": len(moments)}, {name: content})

        return collect


def collect(
    routes: Sequence[Route],
    out: Path,
    *,
    towns: Path | None,
    student: PlannerSpec | None,
    seed: int,
    execution: Execution,
    settings: Collecting,
) -> bool:
    """Record one episode for each route, and say whether all were recorded."""
    files = town_files((route.town for route in routes), towns)
    job = CollectJob(files, student, seed, settings)
    items = [Item(route.id, route) for route in sorted(routes, key=lambda route: route.town)]
    identity = {
        "routes": {route.id: definition(route) for route in routes},
        "towns": {name: file_hash(path) for name, path in files.items()},
        "planner": student and student.hash,
        "seed": seed,
        **settings.model_dump(),
    }
    with run_job(job, items, out, kind="collect", identity=identity, execution=execution) as run:
        counts = [done.result["samples"] for done in run.records() if done.result]
    print(f"{len(counts):,} of {len(routes):,} episodes, {sum(counts):,} samples, in {out}")
    return len(counts) == len(routes)
