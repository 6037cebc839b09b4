"""Options and exit statuses that several commands share."""

from enum import IntEnum
from pathlib import Path
from typing import Annotated

from typer import Option


class ExitStatus(IntEnum):
    DONE = 0
    GATE_FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3


Out = Annotated[Path, Option(help="Folder for the results. Naming it again resumes the run.")]
PlannerName = Annotated[
    str,
    Option("--planner", help="default, a checkpoint file, module:Class, or a baseline's name."),
]
PlannerArgs = Annotated[
    list[str] | None,
    Option("--planner-arg", metavar="KEY=VALUE", help="An argument for a module:Class planner."),
]
Towns = Annotated[Path | None, Option(help="Folder of OpenDRIVE towns (.xodr or .xodr.gz).")]
Seed = Annotated[int, Option(min=0, help="Seed of everything random.")]
Workers = Annotated[
    int | None,
    Option(min=0, show_default="one per core", help="Ray workers; 0 runs in this process."),
]
Address = Annotated[str | None, Option(help="Address of an existing Ray cluster.")]
Device = Annotated[str, Option(help="Where planners run: cpu or cuda.")]
PlannerTimeout = Annotated[
    float,
    Option(min=0.1, metavar="SECONDS", help="A planner that takes longer to answer has hung."),
]
