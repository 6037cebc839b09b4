"""`ipad drive`."""

from typing import Annotated, Any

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
    from ipad_eval.jobs.calls import driving
    from ipad_eval.runner.planners import PlannerSpec

    what: dict[str, Any] = {
        "routes_subset": routes_subset,
        "towns": towns,
        "seed": seed,
        "plugins": plugin or (),
        "start_speed": start_speed,
        "blank_cameras": blank_cameras,
        "video": video,
        "replays": replays,
    }
    if dry_run:
        simulator, driver = backends.choose(backend, carla, planner, planner_arg)
        request = driving.request_for(routes, driver, **what)
        print("\n".join(simulator.rehearse(request, running.execution)))
        return
    run = driving.drive(
        routes,
        out=out,
        planner=PlannerSpec.resolve(planner, planner_arg),
        backend=backend.value,
        **what,
        **running._asdict(),
        **carla._asdict(),
    )
    print(run)
    if not run.complete:
        raise Exit(ExitStatus.INCOMPLETE)
