"""From the options that name a simulator to its backend."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from ipad_eval.backends.request import Backend
from ipad_eval.runner.clocks import STALL_TIMEOUT_S
from ipad_eval.runner.planner_objects import PlannerObject
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim.core.errors import InputError
from ipad_sim.episode.records import CARLA, EMBEDDED, EMULATED

_FOR_GPUS = ("gpus", "adapters", "per_gpu")


class CarlaSettings(BaseModel):
    """The options of CARLA and its emulator. `ipad drive --help` explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    bench2drive: Path | None = None
    carla_root: Path | None = None
    evaluator_python: Path | None = None
    gpus: str | None = None
    adapters: str | None = None
    per_gpu: Annotated[int, Field(ge=1, le=16)] = 1
    stall_timeout: Annotated[float, Field(ge=0.1)] = STALL_TIMEOUT_S
    agent: Path | None = None
    agent_config: str | None = None


def choose_backend(
    simulator: str, carla: CarlaSettings, planner: PlannerSpec
) -> tuple[Backend, PlannerSpec]:
    """The simulator, and who drives in it: the planner, or else the settings' agent."""
    for name in carla.model_dump(exclude_defaults=True):
        takers = [CARLA] if name in _FOR_GPUS else [CARLA, EMULATED]
        if simulator not in takers:
            raise InputError(f"--{name.replace('_', '-')} needs --backend {' or '.join(takers)}.")
    if simulator == EMBEDDED:
        from ipad_eval.backends.embedded import Embedded

        return Embedded(), planner
    if isinstance(planner, PlannerObject):
        raise InputError(
            f"The {simulator} backend runs its planner in another process, and so takes no object. "
            "Name a checkpoint file or module:Class."
        )

    from ipad_eval.backends.carla.agents import StockAgent
    from ipad_eval.backends.carla.backend import Carla, Emulated
    from ipad_eval.backends.carla.installation import Installation

    emulated = simulator == EMULATED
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
        return backend, planner
    if planner.name != "default" or planner.pairs:
        raise InputError("Give --planner or --agent, not both.")
    return backend, StockAgent.at(carla.agent, carla.agent_config or "", installation.checkout)
