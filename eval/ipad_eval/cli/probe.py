"""`ipad probe`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from ipad_eval.cli.options import (
    Address,
    Device,
    ExitStatus,
    Out,
    PlannerArgs,
    PlannerTimeout,
    Seed,
    Towns,
    Workers,
)
from ipad_eval.cli.score import SPLIT_HELP, RenderCameras


def probe(
    out: Out,
    planners: Annotated[
        list[str] | None,
        Option(
            "--planner",
            show_default="default",
            help="default, a checkpoint file or module:Class. Repeat it to compare several.",
        ),
    ] = None,
    planner_args: PlannerArgs = None,
    layers: Annotated[
        list[str] | None,
        Option("--layer", help="A torch module of a module:Class planner, such as net.encoder."),
    ] = None,
    repeats: Annotated[
        int, Option(min=1, max=24, help="Scales the number of scenes, and the time taken.")
    ] = 2,
    run: Annotated[
        Path | None, Option(help="The --out folder of a drive, whose collisions to look into.")
    ] = None,
    towns: Towns = None,
    data: Annotated[
        list[Path] | None,
        Option(help="NAVSIM logs or recorded episodes to audit. May be repeated."),
    ] = None,
    split: Annotated[str | None, Option(help=SPLIT_HELP)] = None,
    render_cameras: RenderCameras = False,
    audit_scenes: Annotated[
        int, Option(min=1, help="At most this many scenes of each --data, evenly spread.")
    ] = 1000,
    seed: Seed = 0,
    workers: Workers = None,
    address: Address = None,
    device: Device = "cpu",
    planner_timeout: PlannerTimeout = 60.0,
) -> None:
    """Find out whether a planner sees distance, or only height in the image."""
    from ipad_eval.jobs.probe.audit import open_audits
    from ipad_eval.jobs.probe.collisions import open_failures
    from ipad_eval.jobs.probe.job import ProbeJob
    from ipad_eval.jobs.probe.report import terminal_lines
    from ipad_eval.jobs.probe.run import run_probe
    from ipad_eval.jobs.probe.trials import Design
    from ipad_eval.report.layout import paragraphs, pointer
    from ipad_eval.report.page import REPORT
    from ipad_eval.runner.job import Execution
    from ipad_eval.runner.planners import PlannerSpec
    from ipad_sim.core.errors import InputError

    specs = [PlannerSpec.resolve(name) for name in planners or ["default"]]
    if (planner_args or layers) and all(spec.checkpoint for spec in specs):
        raise InputError("--planner-arg and --layer go with a module:Class planner only.")
    specs = [
        each if each.checkpoint else PlannerSpec.resolve(each.name, planner_args) for each in specs
    ]
    audits = open_audits(data or [], split, specs[0], render_cameras=render_cameras)
    if towns and not run:
        raise InputError("--towns goes with --run.")
    failures = open_failures(run, specs, towns) if run else None
    job = ProbeJob(
        specs, list(dict.fromkeys(layers or [])), Design(seed, repeats), audits, failures
    )
    execution = Execution(workers, address, device, planner_timeout)
    document = run_probe(job, out, execution, audit_scenes=audit_scenes)
    print(paragraphs(terminal_lines(document)))
    print(pointer("Report", out / REPORT))
    if not document["complete"]:
        raise Exit(ExitStatus.INCOMPLETE)
