"""What a worker's evaluator drives in: CARLA on a GPU, or our emulator on a thread."""

import json
import os
import select
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ipad_eval.backends.carla import launcher
from ipad_eval.backends.carla.installation import Installation, town_folder
from ipad_eval.backends.carla.ports import Ports
from ipad_eval.backends.carla.watch import Evaluator
from ipad_eval.backends.request import Trial
from ipad_eval.runner.guardian import Guarded
from ipad_eval.runner.worker import Worker
from ipad_sim.core.errors import InputError
from ipad_sim.emulator.server import OUR_FIRST_TOWN, Emulator


class Launch(NamedTuple):
    """A command or just its options, and what is added to its environment."""

    command: list[str]
    variables: dict[str, str]


class Simulator(ABC):
    """One worker's.

    Attributes:
        variables: For the evaluator and the planner server.
        options: For the evaluator.
        remarks: Sentences about the last route.
    """

    variables: dict[str, str]
    options: dict[str, object]
    remarks: list[str]

    @abstractmethod
    def evaluating(
        self, trial: Trial, launch: Launch, ports: Ports, log: Path
    ) -> AbstractContextManager[Evaluator]:
        """Run the evaluator with these options for the length of the block."""

    @abstractmethod
    def town_folder(self, town: str) -> Path | None:
        """Where a town's OpenDRIVE file is, if not in the usual places."""


class Simulators(ABC):
    """A picklable plan for every worker's simulator."""

    def inputs(self) -> Sequence[Path]:
        """Files to send to a cluster's nodes."""
        return ()

    @abstractmethod
    def open(self, worker: Worker) -> Simulator:
        """The simulator of one worker, which lasts as long as the worker."""


@dataclass(frozen=True)
class CarlaOnGpus(Simulators):
    """CARLA for every worker.

    Attributes:
        gpus: Workers take them in turn, by slot. Empty on a cluster, where Ray allots GPUs.
        adapters: By GPU. Empty where each GPU's number is its adapter's.
    """

    installation: Installation
    gpus: tuple[int, ...]
    adapters: Mapping[int, int]
    towns: Path | None

    def open(self, worker: Worker) -> Simulator:
        if self.gpus:
            gpu = self.gpus[worker.slot % len(self.gpus)]
        elif (allotted := os.environ.get("CUDA_VISIBLE_DEVICES", "")).isdecimal():
            gpu = int(allotted)
        else:
            raise InputError(f"Ray gave a worker the GPU {allotted!r}; CARLA needs one by number.")
        if self.adapters and gpu not in self.adapters:
            raise InputError(f"Ray gave a worker GPU {gpu}, which --adapters leaves out.")
        return self.on(gpu)

    def on(self, gpu: int) -> Simulator:
        return CarlaOnGpu(self.installation, gpu, self.adapters.get(gpu, gpu), self.towns)


@dataclass(frozen=True)
class Emulations(Simulators):
    """Our emulator for every worker. The attributes are `Emulation`'s."""

    installation: Installation
    towns: Mapping[str, Path]
    client: str

    def inputs(self) -> Sequence[Path]:
        return list(self.towns.values())

    def open(self, worker: Worker) -> Simulator:
        towns = {name: worker.local(path) for name, path in self.towns.items()}
        emulation = Emulation(self.installation, towns, self.client)
        worker.cleanup.callback(emulation.close)
        return emulation


class CarlaOnGpu(Simulator):
    """Each route gets a new evaluator, which starts its own CARLA."""

    def __init__(
        self, installation: Installation, gpu: int, adapter: int, towns: Path | None
    ) -> None:
        self._installation, self._towns = installation, towns
        # The one GPU that CUDA may see, numbered as nvidia-smi does. CARLA ignores these.
        self.variables = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": str(gpu)}
        self.options = {"gpu-rank": adapter}
        self.remarks = []

    @contextmanager
    def evaluating(
        self, trial: Trial, launch: Launch, ports: Ports, log: Path
    ) -> Iterator[Evaluator]:
        with log.open("ab") as output:
            evaluator = Guarded(
                [*self._installation.command(), *launch.command],
                env={**os.environ, **launch.variables},
                cwd=self._installation.checkout,
                output=output,
            )
        try:
            yield evaluator
        finally:
            evaluator.kill()

    def town_folder(self, town: str) -> Path | None:
        root = self._installation.carla_root
        return self._towns or (root and town_folder(root, town))


class Emulation(Simulator):
    """Each route gets a new emulator, and a fork of an evaluator that stays loaded.

    Args:
        towns: OpenDRIVE files on this node, by town.
        client: The version of the evaluator's `carla` package.
    """

    def __init__(self, installation: Installation, towns: Mapping[str, Path], client: str) -> None:
        self._installation, self._towns, self._client = installation, towns, client
        self._forker: _Forker | None = None
        self.variables, self.options, self.remarks = {}, {}, []

    @contextmanager
    def evaluating(
        self, trial: Trial, launch: Launch, ports: Ports, log: Path
    ) -> Iterator[Evaluator]:
        town = trial.route.town
        # The evaluator maps the first town before it asks for its own, so that one is small.
        emulator = Emulator(
            ports.rpc, town=OUR_FIRST_TOWN, towns=self.town_folder(town), client=self._client
        )
        self.remarks = emulator.session.lacked
        with emulator.in_background():
            forker = self._forker = self._forker or _Forker(self._installation, log)
            forker.ask(
                options=launch.command,
                variables=launch.variables,
                seed=trial.seed,
                log=str(log),
                town=town,
                town_file=str(self._towns[town]),
            )
            try:
                yield forker
            finally:
                if not forker.is_idle:
                    self.close()

    def town_folder(self, town: str) -> Path:
        return self._towns[town].parent

    def close(self) -> None:
        if self._forker:
            self._forker.kill()
            self._forker = None


class _Forker:
    """`launcher.py --serve`, which makes one run of the evaluator for each request."""

    def __init__(self, installation: Installation, log: Path) -> None:
        self._channel, theirs = socket.socketpair()
        command = installation.command(launcher.SERVE, str(theirs.fileno()))
        with theirs, log.open("ab") as output:
            self._process = Guarded(
                command,
                env={**os.environ, **installation.variables()},
                cwd=installation.checkout,
                output=output,
                pass_fds=[theirs.fileno()],
            )
        self.is_idle = True

    def ask(self, **request: object) -> None:
        self.is_idle = False
        self._channel.sendall(json.dumps(request).encode() + b"\n")

    def wait(self, timeout_s: float | None = None) -> int | None:
        """The exit status of the run, or its own if it has died."""
        if select.select([self._channel], [], [], timeout_s)[0]:
            try:
                status = self._channel.recv(16)
            except ConnectionResetError:
                status = b""
            self.is_idle = bool(status)
            return int(status) if status else self._process.wait()
        return self._process.wait(0)

    def kill(self) -> None:
        self._process.kill()
        self._channel.close()
