"""One attempt at a route: a planner server and an evaluator, in CARLA or our emulator."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ipad_agent.bridge import ipad_client
from ipad_agent.server.listening import short_folder
from ipad_eval.backends.carla import agents
from ipad_eval.backends.carla.installation import Installation
from ipad_eval.backends.carla.ports import Ports, claim_ports
from ipad_eval.backends.carla.simulators import Launch, Simulator, Simulators
from ipad_eval.backends.carla.watch import Watch
from ipad_eval.backends.request import Trial
from ipad_eval.results.abilities import ABILITIES, TRAFFIC_SIGNS, junction_share
from ipad_eval.results.drives import stored
from ipad_eval.results.official_records import read_records
from ipad_eval.results.smoothness import metric_path, saved_folder
from ipad_eval.results.stock_evaluator import check_penalty, excuse_known_skip
from ipad_eval.runner.job import Failure, Fault, Item, Job, Outcome
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.store import file_stem
from ipad_eval.runner.worker import Worker
from ipad_sim.core.errors import InputError
from ipad_sim.episode.records import (
    CARLA,
    EMULATED,
    NO_MEASURE_OF_DRIVING,
    DriveResult,
    ScenarioResult,
    Status,
)
from ipad_sim.maps import Route, load_town, plan_route

_ROUTE, _RESULT, _SOCKET, _SAVED = "route.xml", "result.json", "planner", "saved"
# `Failed` with no cause is a route that was cut short. The evaluator's own resuming redoes it too.
_CUT_SHORT = (Status.STARTED, Status.FAILED)
_LINES_KEPT_OF_A_FAILURE = 40


@dataclass(frozen=True)
class EvaluatorJob(Job):
    """Drives each route with new processes, so that no crash reaches the next.

    Attributes:
        simulators: Gives each worker its own.
        route_files: By route id.
        notices: For every result, like `given`.
    """

    installation: Installation
    simulators: Simulators
    planner: PlannerSpec
    route_files: Mapping[str, bytes]
    device: str
    blank_cameras: bool
    planner_timeout_s: float
    stall_timeout_s: float
    notices: Sequence[str]
    given: tuple[str, ...]

    def inputs(self) -> Sequence[Path]:
        return [*self.planner.inputs, *self.simulators.inputs()]

    def start(self, worker: Worker) -> Callable[[Item], Outcome | Failure]:
        return partial(self._drive, worker, self.simulators.open(worker))

    def server(
        self,
        trial: Trial,
        simulator: Simulator,
        scratch: Path,
        local: Callable[[Path], Path] = Path,
    ) -> Launch | None:
        """The planner server. None for a stock agent, which needs none."""
        if isinstance(self.planner, agents.StockAgent):
            return None
        command = agents.serve_command(self.planner, local)
        command += ["--socket", str(scratch / _SOCKET), "--device", self.device]
        command += ["--seed", str(trial.seed), *["--blank-cameras"] * self.blank_cameras]
        command += ["--emulated"] * self.installation.emulated
        command += ["--route", str(scratch / _ROUTE)]
        if towns := simulator.town_folder(trial.route.town):
            command += ["--towns", str(towns)]
        return Launch(command, simulator.variables)

    def agent(self, scratch: Path) -> tuple[Path, dict[str, str]]:
        """The agent's file, and the variables that Bench2Drive's start scripts give an agent."""
        if isinstance(self.planner, agents.StockAgent):
            file, config = Path(self.planner.name), self.planner.config
        else:
            file, config = Path(ipad_client.__file__), str(scratch / _SOCKET)
        kept = os.environ.get("SAVE_PATH")
        return file, {
            "TEAM_AGENT": str(file),
            "TEAM_CONFIG": config,
            "ROUTES": str(scratch / _ROUTE),
            "CHECKPOINT_ENDPOINT": str(scratch / _RESULT),
            "SAVE_PATH": str(Path(kept).absolute() if kept else scratch / _SAVED),
            ipad_client.TIMEOUT_VARIABLE: str(self.planner_timeout_s),
        }

    def evaluator(self, trial: Trial, simulator: Simulator, ports: Ports, scratch: Path) -> Launch:
        """Its options, without the program."""
        file, variables = self.agent(scratch)
        is_stock = isinstance(self.planner, agents.StockAgent)
        options = {
            "routes": scratch / _ROUTE,
            "agent": file,
            "agent-config": variables["TEAM_CONFIG"],
            "track": (is_stock and os.environ.get("CHALLENGE_TRACK_CODENAME")) or "SENSORS",
            "checkpoint": scratch / _RESULT,
            "debug-checkpoint": scratch / "live.txt",
            "port": ports.rpc,
            "traffic-manager-port": ports.traffic_manager,
            "traffic-manager-seed": trial.seed,
            **simulator.options,
        }
        if trial.route.id.isdecimal():  # Names the route in a process list. Others would crash it.
            options["routes-subset"] = trial.route.id
        words = [f"--{name}={value}" for name, value in options.items()]
        return Launch(words, {**self.installation.variables(), **variables, **simulator.variables})

    def _drive(self, worker: Worker, simulator: Simulator, item: Item) -> Outcome | Failure:
        trial: Trial = item.payload
        worker.check_planner_files(self.planner)  # Each route loads it afresh.
        with short_folder() as scratch, claim_ports() as ports, ExitStack() as running:
            server_log = scratch / "server.log"
            server_log.touch()
            (scratch / _ROUTE).write_bytes(self.route_files[trial.route.id])
            if server := self.server(trial, simulator, scratch, worker.local):
                variables = {
                    **server.variables,
                    **agents.serve_variables(self.planner, worker.local),
                }
                serving = agents.planner_server(
                    server.command, variables, scratch / _SOCKET, server_log
                )
                if not running.enter_context(serving):
                    said = _lines(server_log)
                    message = " ".join(["The planner server did not start.", *said[-1:]])
                    return Failure(Fault.PLANNER, message, _tail(said), transient=True)

            (scratch / _SAVED).mkdir()
            launch = self.evaluator(trial, simulator, ports, scratch)
            (log := scratch / "evaluator.log").touch()
            with (
                log.open("rb") as output,
                simulator.evaluating(trial, launch, ports, log) as evaluator,
            ):
                watch = Watch(output, ports.rpc, self.stall_timeout_s)
                ending = watch.until_the_end(evaluator).strip()
            record = _final_record(scratch / _RESULT)
            if record is None or record.status in NO_MEASURE_OF_DRIVING:
                stack = "\n".join([_tail(list(watch.lines)), _tail(_lines(server_log))])
                return replace(_failure(record, ending, watch.exception), stack=stack.strip())
            try:
                check_penalty(record, self.installation.checkout)
            except InputError as error:
                return Failure(Fault.INFRASTRUCTURE, str(error))
            saved = Path(launch.variables["SAVE_PATH"])
            return self._outcome(item, simulator, record, watch, saved, _lines(server_log))

    def _outcome(
        self,
        item: Item,
        simulator: Simulator,
        record: DriveResult,
        watch: Watch,
        saved: Path,
        server_said: list[str],
    ) -> Outcome:
        trial: Trial = item.payload
        files = {f"logs/{file_stem(item.id)}.log": "\n".join([*watch.lines, *server_said]).encode()}
        remarks = dict.fromkeys([*watch.stood_in, *simulator.remarks])
        warnings = [f"Route {trial.route.id}: {remark}" for remark in remarks]
        if folder := saved_folder(saved, record.save_name):
            files[metric_path(item.id)] = (folder / ipad_client.METRIC_FILE).read_bytes()
            with suppress(FileNotFoundError):  # Only our agent counts them.
                fallbacks = json.loads((folder / ipad_client.FALLBACKS_FILE).read_bytes())
                warnings += [
                    f"Route {trial.route.id}: {fallback} (ticks: {ticks})."
                    for fallback, ticks in fallbacks.items()
                ]
        scenarios = [ScenarioResult(each.name, each.type) for each in trial.route.scenarios]
        share = _junction_share(trial.route, simulator)
        record = replace(
            record,
            simulator=EMULATED if self.installation.emulated or watch.is_emulated else CARLA,
            scenarios=tuple(_with_skips(scenarios, watch.skipped)),
            measures=replace(record.measures, junction_share=share),
            seed=trial.seed,
            warnings=tuple(warnings),
            notices=tuple(self.notices),
            given=self.given,
        )
        if watch.skipped:
            reason = f"The evaluator drove the route without its hazard: {watch.skipped[0]}"
            record = excuse_known_skip(replace(record, invalid_reason=reason))
        return Outcome(stored(record), files)


def _junction_share(route: Route, simulator: Simulator) -> float | None:
    if route.scenarios[0].type not in ABILITIES[TRAFFIC_SIGNS]:
        return None
    try:
        town = load_town(route.town, simulator.town_folder(route.town))
        return junction_share(town, plan_route(town, route))
    except InputError:
        return None  # The drive stands. `ipad summarize` says what this one ability lacks.


def _with_skips(scenarios: list[ScenarioResult], said: Sequence[str]) -> Iterator[ScenarioResult]:
    """The evaluator names each scenario that it skips. Any other skip is put on the first."""
    by_name = {each.name: [line for line in said if f"'{each.name}'" in line] for each in scenarios}
    unnamed = [line for line in said if not any(line in lines for lines in by_name.values())]
    by_name[scenarios[0].name] += unnamed
    for each in scenarios:
        lines = by_name[each.name]
        yield replace(each, set_up=False, fired=False, failure=lines[0]) if lines else each


def _final_record(path: Path) -> DriveResult | None:
    """The evaluator's exit status says little, and a kill can leave its file absent or torn."""
    try:
        records = read_records(path)
    except InputError:
        return None
    return next((each for each in records if each.status not in _CUT_SHORT), None)


def _failure(record: DriveResult | None, ending: str, exception: str) -> Failure:
    if record is None:
        return Failure(
            Fault.INFRASTRUCTURE, f"The route was not finished. {ending}", transient=True
        )
    message = f"{record.status_text.removeprefix('Failed - ')}. {exception}".strip()
    if record.status == Status.SIMULATION_CRASHED:
        return Failure(Fault.INFRASTRUCTURE, message, transient=True)
    repeats = record.status == Status.INVALID_SENSORS or exception.startswith("The planner's ")
    return Failure(Fault.PLANNER, message, transient=not repeats)


def _lines(log: Path) -> list[str]:
    return log.read_text(errors="replace").splitlines()


def _tail(lines: list[str]) -> str:
    return "\n".join(lines[-_LINES_KEPT_OF_A_FAILURE:])
