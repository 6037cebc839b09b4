"""The checks before a run under the stock evaluator, and where its workers go."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from ipad_agent.server.carla_sensors import sensors_for
from ipad_agent.server.listening import short_folder
from ipad_agent.server.route_guide import needs_route
from ipad_eval.backends.carla.agents import StockAgent
from ipad_eval.backends.carla.gpus import parse_adapters, parse_gpus
from ipad_eval.backends.carla.installation import Installation, Versions, check_towns
from ipad_eval.backends.carla.job import EvaluatorJob
from ipad_eval.backends.carla.ports import PORT_BLOCKS, Ports
from ipad_eval.backends.carla.route_files import single_route_files
from ipad_eval.backends.carla.simulators import (
    CarlaOnGpus,
    Emulation,
    Emulations,
    Simulator,
    Simulators,
)
from ipad_eval.backends.request import Backend, Request, Trial
from ipad_eval.runner.in_process import load_here
from ipad_eval.runner.job import Execution
from ipad_eval.runner.machine import usable_cores, usable_memory_bytes
from ipad_sim.control.pilot import check_timing
from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import declared_inputs, image_notices
from ipad_sim.episode.records import CARLA, EMULATED
from ipad_sim.io.files import file_hash
from ipad_sim.maps import load_town, town_files
from ipad_sim.scenarios.catalogue import declared_type

_WORKER_BYTES, _WORKER_BYTES_PER_LANE = 1.5e9, 30_000
"""An emulating worker's memory. CARLA's client holds a town twice over, with its route graphs."""
_LANES_THAT_DOUBLE_THE_TIME = 20_000


@dataclass(frozen=True)
class _StockEvaluator(Backend):
    """The user's own checkout drives and scores."""

    installation: Installation
    stall_timeout_s: float

    images: ClassVar[ImageSource]
    # Lack of progress catches hangs. A large agent can take seconds for each of 4000 ticks.
    deadline_s = 12 * 3600.0

    def identity(self, request: Request) -> Mapping[str, Any]:
        return {"the evaluator's code": self.installation.rules_hash()}

    def options(self) -> list[str]:
        where = self.installation
        words = ["--backend", self.simulator, "--bench2drive", str(where.checkout)]
        words += ["--carla-root", str(where.carla_root)] if where.carla_root else []
        return [*words, "--evaluator-python", str(where.python)]

    def _job(self, request: Request, execution: Execution, simulators: Simulators) -> EvaluatorJob:
        if request.video:
            raise InputError("--video films the embedded world only.")
        if request.blank_cameras and isinstance(request.planner, StockAgent):
            raise InputError("--blank-cameras cannot reach into an --agent. Leave one of them out.")
        for route in (trial.route for trial in request.trials):
            ours = [each.type for each in route.scenarios if declared_type(each.type)]
            if foreign := [*route.conditions.unusual, *ours]:  # The evaluator would skip them.
                raise InputError(f"Route {route.id}: only the embedded world has {foreign[0]}.")
        notices, given = _check_planner(request, execution, self.images)
        return EvaluatorJob(
            installation=self.installation,
            simulators=simulators,
            planner=request.planner,
            route_files=single_route_files(request),
            device=execution.device,
            blank_cameras=request.blank_cameras,
            planner_timeout_s=execution.planner_timeout_s,
            stall_timeout_s=self.stall_timeout_s,
            notices=notices,
            given=given,
        )

    def _check_python(self, job: EvaluatorJob) -> Versions:
        with short_folder() as scratch:
            return self.installation.check_python(*job.agent(scratch))

    def _commands(
        self, job: EvaluatorJob, trial: Trial, simulator: Simulator, slot: int
    ) -> Iterator[str]:
        scratch = Path("SCRATCH")
        evaluator = job.evaluator(trial, simulator, Ports.of_block(PORT_BLOCKS[slot]), scratch)
        evaluator = evaluator._replace(command=[*self.installation.command(), *evaluator.command])
        yield f"# Route {trial.route.id}"
        for launch in filter(None, (job.server(trial, simulator, scratch), evaluator)):
            variables = (f"{name}={shlex.quote(value)}" for name, value in launch.variables.items())
            yield " ".join([*variables, shlex.join(launch.command)])


@dataclass(frozen=True)
class Emulated(_StockEvaluator):
    """Our emulator stands in for CARLA."""

    simulator = EMULATED
    images = ImageSource.RENDERED

    def prepare(self, request: Request, execution: Execution) -> tuple[EvaluatorJob, Execution]:
        towns = _town_files(request)
        simulators = Emulations(self.installation, towns, client="")
        job = self._job(request, execution, simulators)
        job = replace(job, simulators=replace(simulators, client=self._check_python(job).client))
        most_lanes = max(_lanes_in(name, path.parent) for name, path in towns.items())
        if execution.workers is None and not execution.address and execution.device == "cpu":
            each_bytes = _WORKER_BYTES + _WORKER_BYTES_PER_LANE * most_lanes
            room = int(usable_memory_bytes() / each_bytes)
            workers = min(usable_cores(), room, len(request.trials))
            execution = replace(execution, workers=workers if workers > 1 else 0)
        return job, execution

    def cost(self, request: Request, trial: Trial) -> float:
        """One for each town, so that a worker drives a town's routes together and loads it once."""
        return 1 + _lanes_in(trial.route.town, request.towns) / _LANES_THAT_DOUBLE_THE_TIME

    def identity(self, request: Request) -> Mapping[str, Any]:
        towns = {name: file_hash(path) for name, path in _town_files(request).items()}
        return {**super().identity(request), "towns": towns}

    def rehearse(self, request: Request, execution: Execution) -> Iterator[str]:
        """Make every check, and give the commands that a run amounts to."""
        job, _ = self.prepare(request, execution)
        yield "# The set-up is sound. Each route gets its own emulator, and ports as it starts."
        yield f"# The evaluator runs in {self.installation.checkout}."
        for trial in request.trials:
            yield from self._commands(
                job, trial, Emulation(self.installation, _town_files(request), ""), 0
            )


@dataclass(frozen=True)
class Carla(_StockEvaluator):
    """`gpus` and `adapters` are as typed on the command line."""

    gpus: str | None
    adapters: str | None
    per_gpu: int

    simulator = CARLA
    images = ImageSource.CARLA

    def prepare(self, request: Request, execution: Execution) -> tuple[EvaluatorJob, Execution]:
        gpus, placement = self._place(execution)
        job = self._job(request, execution, self._on_gpus(request, gpus))
        if root := self.installation.carla_root:
            check_towns(root, (trial.route.town for trial in request.trials))
        self._check_python(job)
        return job, placement

    def options(self) -> list[str]:
        words = super().options() + (["--gpus", self.gpus] if self.gpus else [])
        return words + (["--adapters", self.adapters] if self.adapters else [])

    def rehearse(self, request: Request, execution: Execution) -> Iterator[str]:
        """Make every check, and give the commands that a run would start, as a shell takes them."""
        job, _ = self.prepare(request, execution)
        simulators = self._on_gpus(request, self._place(execution)[0])
        gpus = simulators.gpus or tuple(simulators.adapters) or (0,)
        yield "# The set-up is sound. Which route gets which GPU and ports is decided as it starts."
        yield f"# The evaluator runs in {self.installation.checkout}."
        for number, trial in enumerate(request.trials):
            slot = number % (len(gpus) * self.per_gpu)
            yield from self._commands(job, trial, simulators.on(gpus[slot % len(gpus)]), slot)

    def _on_gpus(self, request: Request, gpus: tuple[int, ...]) -> CarlaOnGpus:
        adapters = parse_adapters(self.adapters, gpus) if self.adapters else {}
        return CarlaOnGpus(self.installation, gpus, adapters, request.towns)

    def _place(self, execution: Execution) -> tuple[tuple[int, ...], Execution]:
        """The GPUs that workers take by slot, and what the runner is asked for."""
        if execution.device not in ("cpu", "cuda"):
            raise InputError(f"--device {execution.device}: choose cpu or cuda; --gpus says which.")
        if execution.address:
            if self.gpus or self.per_gpu > 1 or not execution.workers:
                raise InputError(
                    "On a cluster Ray allots the GPUs. Give --workers, the number of simulators "
                    "in all, in place of --gpus and --per-gpu."
                )
            return (), replace(execution, device="cuda")
        gpus = parse_gpus(self.gpus or "0")
        simulators = len(gpus) * self.per_gpu
        workers = execution.workers
        if workers is None:
            workers = simulators if simulators > 1 else 0
        if workers > simulators:
            raise InputError(
                f"--workers {workers}: --gpus and --per-gpu make room for {simulators}."
            )
        return gpus, replace(execution, workers=workers, device="cpu")


def _town_files(request: Request) -> dict[str, Path]:
    return town_files((trial.route.town for trial in request.trials), request.towns)


def _lanes_in(town: str, folder: Path | None) -> int:
    return len(load_town(town, folder).lanes.kinds)


def _check_planner(
    request: Request, execution: Execution, images: ImageSource
) -> tuple[list[str], tuple[str, ...]]:
    """Refuse a planner that CARLA cannot serve, and return its notices and what it is given."""
    if isinstance(request.planner, StockAgent):
        return [], ()
    if request.planner.checkpoint and not execution.address:
        from ipad_agent.model.inference import find_device

        find_device(execution.device)
    planner = load_here(request.planner, execution)
    sensors_for(planner)
    check_timing(planner)
    given = dict.fromkeys([*declared_inputs(planner), *["route"] * needs_route(planner)])
    return image_notices(planner, images), tuple(given)
