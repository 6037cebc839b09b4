"""Options and exit statuses that several commands share."""

import functools
import inspect
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

from ipad_eval.runner.clocks import PLANNER_TIMEOUT_S
from ipad_eval.runner.job import Execution


class ExitStatus(IntEnum):
    DONE = 0
    GATE_FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3


def _fixed(path: Path) -> Path:
    """A planner's thread may change the working folder at any time."""
    return path.absolute()


Out = Annotated[
    Path, Option(callback=_fixed, help="Folder for the results. Naming it again resumes the run.")
]
PlannerName = Annotated[
    str,
    Option("--planner", help="default, a checkpoint file, module:Class, or a baseline's name."),
]
PlannerArgs = Annotated[
    list[str] | None,
    Option("--planner-arg", metavar="KEY=VALUE", help="An argument for the planner. Repeatable."),
]
Towns = Annotated[Path | None, Option(help="Folder of OpenDRIVE towns (.xodr or .xodr.gz).")]
PluginNames = Annotated[
    list[str] | None,
    Option("--plugin", metavar="MODULE", help="Registers scenario types; may be repeated."),
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Seed of everything random.")]
Workers = Annotated[
    int | None,
    Option(min=0, show_default="one per core", help="Ray workers; 0 runs in this process."),
]
Address = Annotated[str | None, Option(help="Address of an existing Ray cluster.")]
Device = Annotated[str, Option(help="Where planners run: cpu or cuda.")]
PlannerTimeout = Annotated[
    float,
    Option(
        min=0.1, metavar="SECONDS", help="A planner that takes longer to start or answer has hung."
    ),
]


class Running(NamedTuple):
    """Where a job runs, as a group for `with_groups`."""

    workers: Workers = None
    address: Address = None
    device: Device = "cpu"
    planner_timeout: PlannerTimeout = PLANNER_TIMEOUT_S

    @property
    def execution(self) -> Execution:
        return Execution(*self)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a `NamedTuple` of options as one parameter. Typer sees its fields."""
    own = inspect.signature(command).parameters
    groups = {name: each.annotation for name, each in own.items() if _is_group(each.annotation)}

    @functools.wraps(command)
    def regrouped(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(*map(values.pop, group._fields))
        command(**values)

    flat = [
        option.replace(kind=option.KEYWORD_ONLY)
        for name, each in own.items()
        for option in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [each]
        )
    ]
    regrouped.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    regrouped.__annotations__ = {option.name: option.annotation for option in flat}
    return regrouped


def _is_group(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, tuple)
