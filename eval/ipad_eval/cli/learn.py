"""`ipad collect` and `ipad learn`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ipad_eval.cli.options import (
    Address,
    Device,
    ExitStatus,
    Out,
    PlannerArgs,
    Seed,
    Towns,
    Workers,
)

GENERATED_ROUTES = 88


def collect(
    out: Out,
    routes: Annotated[
        str | None,
        Argument(
            show_default=f"{GENERATED_ROUTES} new routes in the bundled town",
            help="A route file from `ipad routes`. Never a benchmark's.",
        ),
    ] = None,
    planner: Annotated[
        str, Option(help="Who drives: expert, or a camera planner that the expert watches over.")
    ] = "expert",
    planner_args: PlannerArgs = None,
    routes_subset: Annotated[
        str | None, Option(metavar="IDS", help="Route ids and spans, such as 3,7,10-20.")
    ] = None,
    pitch: Annotated[
        float, Option(metavar="DEGREES", help="Pitch each episode's cameras by up to this much.")
    ] = 0.0,
    rig: Annotated[
        str, Option(help="The expert's cameras: those of the preset tiny, or small.")
    ] = "tiny",
    teacher: Annotated[
        str, Option(help="Who labels: expert, or sighted, which ignores what no camera shows.")
    ] = "expert",
    disguise: Annotated[bool, Option(help="Give actors other colours, shapes and sizes.")] = True,
    untidy: Annotated[
        bool, Option(help="Add parked cars, flat litter and drivers who brake for no reason.")
    ] = False,
    towns: Towns = None,
    seed: Seed = 0,
    workers: Workers = None,
    address: Address = None,
    device: Device = "cpu",
) -> None:
    """Record episodes for `ipad train` in the embedded world, labelled by the expert."""
    from ipad_eval.jobs.learn import collect as job
    from ipad_eval.jobs.learn.settings import Collecting
    from ipad_eval.runner.job import Execution
    from ipad_eval.runner.planners import PlannerSpec
    from ipad_sim.core.errors import InputError
    from ipad_sim.maps import load_town, read_routes
    from ipad_sim.scenarios import SCENARIO_TYPES
    from ipad_sim.scenarios.declaring import STREET_TOWN
    from ipad_sim.scenarios.generator import generate_routes

    settings = Collecting.of_options(
        rig=rig, teacher=teacher, disguise=disguise, untidy=untidy, pitch_deg=pitch
    )
    if planner == "expert" and planner_args:
        raise InputError("The planner expert takes no arguments.")
    student = None if planner == "expert" else PlannerSpec.resolve(planner, planner_args)
    if routes is not None:
        chosen = read_routes(routes, subset=routes_subset)
    elif routes_subset is not None:
        raise InputError("--routes-subset needs a route file.")
    else:
        town = load_town(STREET_TOWN)
        chosen = generate_routes(town, list(SCENARIO_TYPES), GENERATED_ROUTES, seed=seed)
    execution = Execution(workers, address, device)
    if not job.collect(
        chosen, out, towns=towns, student=student, seed=seed, execution=execution, settings=settings
    ):
        raise Exit(ExitStatus.INCOMPLETE)


def learn(
    routes: Annotated[str, Argument(help="A route file from `ipad routes`. Never a benchmark's.")],
    out: Out,
    curriculum: Annotated[
        Path | None, Option(show_default="the bundled model's first", help="A YAML file of rounds.")
    ] = None,
    init: Annotated[Path | None, Option(help="A checkpoint to start from.")] = None,
    towns: Towns = None,
    workers: Workers = None,
    address: Address = None,
    device: Device = "cpu",
) -> None:
    """Train a camera planner by turns: it drives, the expert labels, and it trains on that."""
    from ipad_eval.jobs.learn import rounds
    from ipad_eval.runner.job import Execution
    from ipad_sim.maps import read_routes

    model = rounds.learn(
        curriculum or rounds.DEFAULT,
        read_routes(routes),
        out,
        towns=towns,
        execution=Execution(workers, address, device),
        init=init,
    )
    print(f"The model is {model}")
