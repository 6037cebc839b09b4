"""Who drives in CARLA: anyone's leaderboard agent, or ours with a planner server behind it."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ipad_eval.runner.clocks import SET_UP_TIMEOUT_S
from ipad_eval.runner.guardian import Guarded
from ipad_eval.runner.planner_source import PlannerSource
from ipad_eval.runner.planners import PlannerSpec, digest_of
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import file_hash

_POLL_S = 0.05


@dataclass(frozen=True)
class StockAgent(PlannerSpec):
    """An agent's file and setup text, standing where a run has its planner. It is never loaded."""

    config: str

    @classmethod
    def at(cls, file: Path, config: str, checkout: Path) -> "StockAgent":
        """Its hash covers the file, what that imports, the text, and files named between `+`s."""
        file = file.expanduser().absolute()
        if not file.is_file():
            raise InputError(f"--agent {file}: there is no such file.")
        if file.suffix != ".py" or "." in file.stem:
            raise InputError(f"{file}: the evaluator needs a name like agent.py, with one dot.")
        named = [checkout / word for word in config.split("+") if os.path.isfile(checkout / word)]  # noqa: PTH113 - copes with text that is too long for a path
        folders = [file.parent, checkout / "leaderboard", checkout / "leaderboard/team_code"]
        modules = PlannerSource.find(file.stem, [*folders, checkout]).modules
        hashed = {str(each): file_hash(each) for each in (file, *modules, *named)}
        digest = digest_of([config, sorted(hashed.values())])
        return cls(str(file), (), None, (), {}, digest, config, hashed=hashed)

    @property
    def label(self) -> str:
        return Path(self.name).name

    @property
    def options(self) -> list[str]:
        return ["--agent", self.name, "--agent-config", self.config]


def serve_command(spec: PlannerSpec, local: Callable[[Path], Path] = Path) -> list[str]:
    """`ipad serve`, less its socket. `local` maps the planner's inputs to this node's copies."""
    command = [sys.executable, "-m", "ipad_eval.cli", "serve", "--planner", spec.local_name(local)]
    return command + [word for pair in spec.local_pairs(local) for word in ("--planner-arg", pair)]


def serve_variables(spec: PlannerSpec, local: Callable[[Path], Path]) -> dict[str, str]:
    """Lets the server import the planner as this process would."""
    shipped = [str(local(source).parent) for source in spec.sources if local(source) != source]
    own = [str(source.parent) for source in spec.sources]
    return {"PYTHONPATH": os.pathsep.join([*shipped, *sys.path, *own])}


@contextmanager
def planner_server(
    command: list[str], variables: Mapping[str, str], socket: Path, log: Path
) -> Iterator[bool]:
    """Run the server for the length of the block, and yield whether it came up."""
    with log.open("wb") as output:
        server = Guarded(command, env={**os.environ, **variables}, output=output)
    try:
        deadline = time.monotonic() + SET_UP_TIMEOUT_S
        while not socket.exists() and server.wait(_POLL_S) is None and time.monotonic() < deadline:
            pass
        yield socket.exists()
    finally:
        server.kill()
