"""The options that choose a simulator, for `drive`, `regress` and `doctor`."""

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

from ipad_eval.runner.clocks import STALL_TIMEOUT_S

if TYPE_CHECKING:
    from ipad_eval.backends.request import Backend
    from ipad_eval.runner.planners import PlannerSpec


class Simulator(str, Enum):
    EMBEDDED = "embedded"
    EMULATED = "emulated"
    CARLA = "carla"


def _for_carla(text: str, **settings: Any) -> Any:
    return Option(help=text, rich_help_panel="CARLA, and its emulator", **settings)


Name = Annotated[Simulator, Option("--backend", help="The simulator.")]
Bench2Drive = Annotated[Path | None, _for_carla("Your Bench2Drive checkout.")]
CarlaRoot = Annotated[Path | None, _for_carla("Your CARLA install.", show_default="CARLA_ROOT")]
EvaluatorPython = Annotated[Path | None, _for_carla("The Python 3.8 that runs the evaluator.")]
Gpus = Annotated[str | None, _for_carla("GPUs by nvidia-smi's numbers: 0,1.", show_default="0")]
Adapters = Annotated[
    str | None,
    _for_carla("Each GPU's graphics adapter: 0=1,1=2.", metavar="MAP", show_default="its number"),
]
PerGpu = Annotated[int, _for_carla("Simulators on each GPU.", min=1, max=16)]
StallTimeout = Annotated[
    float, _for_carla("A simulation with no tick for longer has hung.", min=0.1, metavar="SECONDS")
]
Agent = Annotated[Path | None, _for_carla("A leaderboard agent's file, in place of a planner.")]
AgentConfig = Annotated[str | None, _for_carla("That agent's setup text.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only check, and print what would be started.")]


class CarlaOptions(NamedTuple):
    """A group for `options.with_groups`."""

    bench2drive: Bench2Drive = None
    carla_root: CarlaRoot = None
    evaluator_python: EvaluatorPython = None
    gpus: Gpus = None
    adapters: Adapters = None
    per_gpu: PerGpu = 1
    stall_timeout: StallTimeout = STALL_TIMEOUT_S
    agent: Agent = None
    agent_config: AgentConfig = None


def choose(
    simulator: Simulator, carla: CarlaOptions, planner: str, planner_args: list[str] | None
) -> tuple["Backend", "PlannerSpec"]:
    """The simulator, and who drives in it."""
    from ipad_eval.backends.choice import CarlaSettings, choose_backend
    from ipad_eval.runner.planners import PlannerSpec

    spec = PlannerSpec.resolve(planner, planner_args)
    return choose_backend(simulator.value, CarlaSettings(**carla._asdict()), spec)
