"""The workers' side of `ipad probe`."""

import hashlib
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ipad_agent.model.checkpoint import Checkpoint
from ipad_eval.jobs.probe import stops, tunnel
from ipad_eval.jobs.probe.audit import Audit
from ipad_eval.jobs.probe.collisions import Collision, Failures, inspect
from ipad_eval.jobs.probe.controls import CONTROLS, Control
from ipad_eval.jobs.probe.network import NetworkSubject
from ipad_eval.jobs.probe.pairs import Move
from ipad_eval.jobs.probe.projection import Case
from ipad_eval.jobs.probe.staging import Studio
from ipad_eval.jobs.probe.subjects import PlannerSubject, Subject, Untrained
from ipad_eval.jobs.probe.trials import Arrays, Design, Part, measure
from ipad_eval.runner.job import Item, Job, Outcome
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.worker import Worker
from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import image_notices, refuse_extra_inputs
from ipad_sim.episode.stored.drive import load_drive
from ipad_sim.maps import load_town
from ipad_sim.sensors.frames import encode_png, picture_strip

PLANNER, UNTRAINED = "planner", "untrained network"
"""Names of subjects. The others are `CONTROLS`, which see the first planner's scenes."""
NULLS = tuple(f"{UNTRAINED} {number}" for number in (2, 3, 4))
"""Further untrained networks. They see a sample of the scenes, and serve only as a null."""

_PICTURE_WIDTH = 768
_LAYERS_SUGGESTED = 6
_SEED_STRIDE = 1000
_CUE_EXAMPLES = {
    "A real change of distance": stops.Cue.DISTANCE,
    "The same change of row, by lifting the vehicle": stops.Cue.ROW,
    "The same change of size": stops.Cue.SIZE,
    "The same change of row, by pitching the camera": stops.Cue.PITCH,
    "The same change of row, by the road's grade": stops.Cue.GRADE,
}
_EXAMPLE_RUNG = 2
_EXAMPLES = {
    "Left": (Part.PAIRS, Move.LEFT),
    "Up, at equal depth": (Part.PAIRS, Move.UP),
    "Farther along the ground": (Part.PAIRS, Move.FARTHER_ON_GROUND),
    "Farther at equal image height": (Part.PAIRS, Move.FARTHER_AT_EQUAL_HEIGHT),
    "Slopes, consistent: a scene and its mirror": (Part.SLOPES, Case.CONSISTENT),
    "Slopes, counter": (Part.SLOPES, Case.COUNTER),
    "Position sweep, with the far obstacle at the bottom": (Part.POSITIONS, 12 * tunnel.ANGLES + 4),
    "Size sweep, last step": (Part.SIZES, len(tunnel.FAR_SIZES_M) - 1),
}


class Introduce(NamedTuple):
    """A payload: say what is known of a planner, and draw examples through its front camera."""

    planner: int


class Try(NamedTuple):
    """A payload: show some scenes to it and its twin, or with `null` to the `NULLS`."""

    planner: int
    part: Part
    numbers: range
    null: bool = False


class Check(NamedTuple):
    """A payload: judge it on one scene of an audit."""

    planner: int
    audit: int
    scene: Any


class Reenact(NamedTuple):
    """A payload: look into one of its collisions."""

    planner: int
    number: int
    collision: Collision


@dataclass(frozen=True)
class ProbeJob(Job):
    """`layers` are those of the `module:Class` planners."""

    planners: Sequence[PlannerSpec]
    layers: Sequence[str]
    design: Design
    audits: Sequence[Audit]
    failures: Failures | None = None

    def inputs(self) -> Sequence[Path]:
        of_planners = [path for spec in self.planners for path in spec.inputs]
        return of_planners + (self.failures.files if self.failures else [])

    def start(self, worker: Worker) -> Callable[[Item], Outcome]:
        benches = [_Bench(self, worker, number) for number in range(len(self.planners))]
        judges = [[audit.start(worker, spec) for audit in self.audits] for spec in self.planners]

        def do(item: Item) -> Outcome:
            task = item.payload
            if isinstance(task, Check):
                return Outcome(judges[task.planner][task.audit](task.scene))
            bench: _Bench = benches[task.planner]
            if isinstance(task, Reenact):
                return bench.reenact(task, worker.local)
            return bench.measure(task) if isinstance(task, Try) else bench.introduce()

        return do


def read_arrays(path: Path) -> dict[str, Arrays]:
    """What a `Try` stored, by subject."""
    subjects: dict[str, Arrays] = {}
    try:
        with path.open("rb") as file, np.load(file) as stored:
            for name in stored.files:
                subject, _, key = name.partition(":")
                subjects.setdefault(subject, {})[key] = stored[name]
    except Exception:  # A damaged archive can raise nearly anything.
        raise InputError(f"{path}: is damaged. Delete it and run the probe again.") from None
    return subjects


class _Bench:
    """One planner, those that are probed beside it, and the studio that they share."""

    def __init__(self, job: ProbeJob, worker: Worker, number: int) -> None:
        spec = job.planners[number]
        self._design, self._stem = job.design, f"planner{number + 1}"
        self._planner = worker.load_planner(spec)
        refuse_extra_inputs(self._planner, "in the probe")
        self._notices = image_notices(self._planner, ImageSource.RENDERED)
        self._subjects: dict[str, Subject] = {}
        try:
            if spec.checkpoint:
                checkpoint, device = Checkpoint.load(worker.local(spec.checkpoint)), worker.device
                self._subjects[PLANNER] = NetworkSubject.of(checkpoint, device)
                self._add_untrained(
                    partial(NetworkSubject.untrained, checkpoint.description, device=device)
                )
            else:
                self._add(PlannerSubject(self._planner, job.layers, worker.planner_call))
            self._studio = Studio(self._planner, tunnel.speed_mps(self._subjects[PLANNER].poses))
        except InputError as error:
            raise InputError(f"Planner {spec.label} cannot be probed. {error}") from None
        if number == 0:
            for name, planted in CONTROLS.items():
                self._subjects[name] = Control(planted(self._studio.front))

    def measure(self, task: Try) -> Outcome:
        subjects = {
            name: each for name, each in self._subjects.items() if (name in NULLS) == task.null
        }
        found = measure(self._studio, subjects, self._design, task.part, task.numbers)
        named: dict[str, Any] = {
            f"{subject}:{key}": array for subject in found for key, array in found[subject].items()
        }
        np.savez(content := io.BytesIO(), **named)
        path = f"run/arrays/{self._stem}-{task.part.value}-{task.numbers.start}"
        path += "-null.npz" if task.null else ".npz"
        return Outcome({}, {path: content.getvalue()})

    def reenact(self, task: Reenact, local: Callable[[Path], Path]) -> Outcome:
        drive = load_drive(local(task.collision.drive))
        town = load_town(drive.header["town"], local(task.collision.town).parent)
        found, picture = inspect(self._planner, task.collision, drive, town)
        path = f"pictures/{self._stem}-collision{task.number + 1}.png"
        return Outcome(found | {"picture": picture and path}, {path: picture} if picture else {})

    def introduce(self) -> Outcome:
        files, examples = {}, []
        stages_of = partial(self._design.stages, self._studio.front)
        approach = stages_of(Part.STOPS, _EXAMPLE_RUNG)
        shown = {
            text: [approach[shot] for shot in cue.shots] for text, cue in _CUE_EXAMPLES.items()
        }
        shown |= {text: stages_of(*scene)[:2] for text, scene in _EXAMPLES.items()}
        for index, (caption, stages) in enumerate(shown.items()):
            images = [self._studio.front_image(stage) for stage in stages]
            path = f"pictures/{self._stem}-{index + 1}.png"
            files[path] = encode_png(picture_strip(images, columns=1, width=_PICTURE_WIDTH))
            examples.append({"caption": caption, "path": path})
        rig = json.dumps([camera.to_json() for camera in self._planner.cameras])
        result = {
            "rig": hashlib.sha256(rig.encode()).hexdigest()[:12],
            "rates_candidates": self._subjects[PLANNER].rates,
            "notices": self._notices,
            "examples": examples,
        }
        return Outcome(result, files)

    def _add_untrained(self, draw: Callable[[int], Subject]) -> None:
        for offset, name in enumerate((UNTRAINED, *NULLS)):
            self._subjects[name] = draw(self._design.seed + offset * _SEED_STRIDE)

    def _add(self, subject: PlannerSubject) -> None:
        self._subjects[PLANNER] = subject
        if subject.modules:
            self._add_untrained(partial(Untrained, subject))
        if not subject.has_layers:
            some = ", ".join([name for name in subject.modules if name][:_LAYERS_SUGGESTED])
            cure = (
                f"Name some with --layer, such as {some}." if some else "It holds no torch module."
            )
            self._notices.append(f"With no layers, only its behaviour is tested. {cure}")
        if not subject.rates:
            self._notices.append(
                "It has no rate() method, so it prefers the candidate that is nearer to its plan."
            )
