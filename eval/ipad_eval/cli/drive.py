"""`ipad drive`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ipad_eval.cli import backends, options
from ipad_eval.cli.options import ExitStatus

Video = Annotated[bool, Option("--video", help="Film every route from start to end.")]
Replays = Annotated[bool, Option(help="Film the seconds around each failure, for the report.")]


@options.with_groups
def drive(
    out: options.Out,
    routes: Annotated[
        str, Argument(help="A Bench2Drive route file, or the name of a bundled suite.")
    ] = "short",
    planner: options.PlannerName = "default",
    planner_arg: options.PlannerArgs = None,
    towns: options.Towns = None,
    routes_subset: Annotated[
        str | None, Option(metavar="IDS", help="Ids and first-last spans, separated by commas.")
    ] = None,
    seed: options.Seed = 0,
    plugin: options.PluginNames = None,
    start_speed: Annotated[
        float | None,
        Option(metavar="M/S", show_default="at rest", help="The ego's speed at the start."),
    ] = None,
    blank_cameras: Annotated[
        bool, Option("--blank-cameras", help="Give the planner black images.")
    ] = False,
    video: Video = False,
    replays: Replays = True,
    backend: backends.Name = backends.Simulator.EMBEDDED,
    dry_run: backends.DryRun = False,
    *,
    running: options.Running,
    carla: backends.CarlaOptions,
) -> None:
    """Drive routes in closed loop, and score them by Bench2Drive's rules."""
    from ipad_eval.backends.request import Request, Trial
    from ipad_eval.jobs.drive import drive_routes
    from ipad_eval.report.drives import describe
    from ipad_eval.report.page import write_report
    from ipad_eval.report.terminal import print_report
    from ipad_eval.runner.plugins import Plugins
    from ipad_sim.maps import read_routes

    simulator, driver = backends.choose(backend, carla, planner, planner_arg)
    chosen = read_routes(routes, subset=routes_subset)
    if start_speed is not None:
        chosen = [route.with_condition("start_speed_mps", str(start_speed)) for route in chosen]
    request = Request(
        title=Path(routes).name,
        trials=[Trial(route, routes, seed) for route in chosen],
        planner=driver,
        towns=towns,
        blank_cameras=blank_cameras,
        video=video,
        replays=replays,
        plugins=Plugins.load(plugin or ()),
        route_options=[] if start_speed is None else ["--start-speed", str(start_speed)],
    )
    if dry_run:
        print("\n".join(simulator.rehearse(request, running.execution)))
        return
    with drive_routes(request, simulator, out, running.execution) as run:
        report = describe(run)
        page = write_report(report, out)
    print_report(report)
    print(f"Report: {page}")
    if any(row.score is None for row in report.rows):
        raise Exit(ExitStatus.INCOMPLETE)
