"""The checks before a run in CARLA, and where its workers go."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ipad_agent.server.carla_sensors import sensors_for
from ipad_agent.server.listening import short_folder
from ipad_eval.backends.carla.agents import StockAgent
from ipad_eval.backends.carla.gpus import parse_adapters, parse_gpus
from ipad_eval.backends.carla.installation import Installation, check_towns
from ipad_eval.backends.carla.job import CarlaJob
from ipad_eval.backends.carla.ports import PORT_BLOCKS, Ports
from ipad_eval.backends.carla.route_files import single_route_files
from ipad_eval.backends.request import Backend, Request
from ipad_eval.runner.in_process import load_here
from ipad_eval.runner.job import Execution
from ipad_sim.control.pilot import check_timing
from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import image_notices
from ipad_sim.episode.records import CARLA


@dataclass(frozen=True)
class Carla(Backend):
    """`gpus` and `adapters` are as typed on the command line."""

    installation: Installation
    gpus: str | None
    adapters: str | None
    per_gpu: int
    stall_timeout_s: float

    simulator = CARLA
    # Lack of progress catches hangs. A large agent can take seconds for each of 4000 ticks.
    deadline_s = 12 * 3600.0

    def prepare(self, request: Request, execution: Execution) -> tuple[CarlaJob, Execution]:
        if request.video:
            raise InputError("--video films the embedded world only.")
        if request.blank_cameras and isinstance(request.planner, StockAgent):
            raise InputError("--blank-cameras cannot reach into an --agent. Leave one of them out.")
        gpus, placement = self._place(execution)
        job = CarlaJob(
            installation=self.installation,
            planner=request.planner,
            route_files=single_route_files(request),
            towns=request.towns,
            gpus=gpus,
            adapters=parse_adapters(self.adapters, gpus) if self.adapters else {},
            device=execution.device,
            blank_cameras=request.blank_cameras,
            planner_timeout_s=execution.planner_timeout_s,
            stall_timeout_s=self.stall_timeout_s,
            notices=_check_planner(request, execution),
        )
        check_towns(self.installation.carla_root, (trial.route.town for trial in request.trials))
        with short_folder() as scratch:
            self.installation.check_python(*job.agent(scratch))
        return job, placement

    def options(self) -> list[str]:
        where = self.installation
        words = ["--backend", CARLA, "--bench2drive", str(where.checkout)]
        words += ["--carla-root", str(where.carla_root), "--evaluator-python", str(where.python)]
        words += ["--gpus", self.gpus] if self.gpus else []
        return words + (["--adapters", self.adapters] if self.adapters else [])

    def rehearse(self, request: Request, execution: Execution) -> Iterator[str]:
        """Make every check, and give the commands that a run would start, as a shell takes them."""
        job, _ = self.prepare(request, execution)
        gpus, scratch = job.gpus or tuple(job.adapters) or (0,), Path("SCRATCH")
        yield "# The set-up is sound. Which route gets which GPU and ports is decided as it starts."
        yield f"# The evaluator runs in {self.installation.checkout}."
        for number, trial in enumerate(request.trials):
            slot = number % (len(gpus) * self.per_gpu)
            gpu, ports = gpus[slot % len(gpus)], Ports.of_block(PORT_BLOCKS[slot])
            yield f"# Route {trial.route.id}"
            for launch in (
                job.server(trial, gpu, scratch),
                job.evaluator(trial, gpu, ports, scratch),
            ):
                if launch is not None:
                    variables = (f"{k}={shlex.quote(v)}" for k, v in launch.variables.items())
                    yield " ".join([*variables, shlex.join(launch.command)])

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


def _check_planner(request: Request, execution: Execution) -> list[str]:
    """Refuse a planner that CARLA cannot serve, and return what a reader should know of it."""
    if isinstance(request.planner, StockAgent):
        return []
    if request.planner.checkpoint and not execution.address:
        from ipad_agent.model.inference import find_device

        find_device(execution.device)
    planner = load_here(request.planner, execution)
    sensors_for(planner)
    check_timing(planner)
    return image_notices(planner, ImageSource.CARLA)
