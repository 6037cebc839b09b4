"""The options that choose a simulator, for `drive`, `regress` and `doctor`."""

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

if TYPE_CHECKING:
    from ipad_eval.backends.request import Backend
    from ipad_eval.runner.planners import PlannerSpec

STALL_TIMEOUT_S = 120.0

_FOR_GPUS = ("gpus", "adapters", "per_gpu")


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
    from ipad_eval.runner.planners import PlannerSpec
    from ipad_sim.core.errors import InputError

    for name, default in CarlaOptions._field_defaults.items():
        takers = ["carla"] if name in _FOR_GPUS else ["carla", "emulated"]
        if getattr(carla, name) != default and simulator.value not in takers:
            raise InputError(f"--{name.replace('_', '-')} needs --backend {' or '.join(takers)}.")
    if simulator is Simulator.EMBEDDED:
        from ipad_eval.backends.embedded import Embedded

        return Embedded(), PlannerSpec.resolve(planner, planner_args)

    from ipad_eval.backends.carla.agents import StockAgent
    from ipad_eval.backends.carla.backend import Carla, Emulated
    from ipad_eval.backends.carla.installation import Installation

    emulated = simulator is Simulator.EMULATED
    places = carla.bench2drive, carla.carla_root, carla.evaluator_python
    installation = Installation.find(*places, emulated=emulated)
    backend = (
        Emulated(installation, carla.stall_timeout)
        if emulated
        else Carla(installation, carla.stall_timeout, carla.gpus, carla.adapters, carla.per_gpu)
    )
    if carla.agent is None:
        if carla.agent_config is not None:
            raise InputError("--agent-config needs --agent. A planner takes --planner-arg.")
        return backend, PlannerSpec.resolve(planner, planner_args)
    if planner != "default" or planner_args:
        raise InputError("Give --planner or --agent, not both.")
    return backend, StockAgent.at(carla.agent, carla.agent_config or "", installation.checkout)
