"""`ipad_eval.drive`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from ipad_eval.backends.choice import CarlaSettings, choose_backend
from ipad_eval.backends.request import Request, Trial
from ipad_eval.jobs.calls import arguments
from ipad_eval.jobs.calls.arguments import AnyPlanner, Place, Words
from ipad_eval.jobs.calls.runs import RunResult
from ipad_eval.jobs.drive import drive_routes
from ipad_eval.report.drives import describe
from ipad_eval.report.page import write_report
from ipad_eval.runner.clocks import PLANNER_TIMEOUT_S
from ipad_eval.runner.job import Execution
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.plugins import Plugins
from ipad_sim.maps import read_routes


@arguments.checked
def drive(
    routes: Place = "short",
    *,
    out: Place,
    planner: AnyPlanner = "default",
    planner_args: Mapping[str, Any] | None = None,
    routes_subset: Words | None = None,
    towns: Place | None = None,
    seed: arguments.Seed = 0,
    plugins: Words = (),
    start_speed: float | None = None,
    blank_cameras: bool = False,
    video: bool = False,
    replays: bool = True,
    workers: arguments.Workers | None = None,
    address: str | None = None,
    device: str = "cpu",
    planner_timeout: arguments.Seconds = PLANNER_TIMEOUT_S,
    backend: Literal["embedded", "emulated", "carla"] = "embedded",
    **carla: Any,
) -> RunResult:
    """Drive routes in closed loop, and score them by Bench2Drive's rules, as `ipad drive` does.

    Args:
        routes: A Bench2Drive route file, or the name of a bundled suite.
        out: The folder for the results and the report. Naming it again resumes the run.
        planner: `default`, a checkpoint file, `module:Class`, a baseline's name, or a `Planner`
            object, which runs in this process.
        planner_args: Keyword arguments for a planner that is named.
        routes_subset: The ids of the routes to drive, and `first-last` spans.
        workers: 0 runs in this process. By default, a named planner gets one for each core.
        carla: The command's options for CARLA and its emulator, such as `bench2drive`.

    The other arguments are the command's options.

    Raises:
        InputError: For what the command refuses, such as a folder with another planner's results.
    """
    folder, settings = Path(out).absolute(), CarlaSettings(**carla)
    subset = arguments.some(routes_subset, "routes_subset")
    wanted = Execution(workers, address, device, planner_timeout)
    with arguments.planner_for_run(planner, planner_args, folder, wanted) as (spec, execution):
        simulator, driver = choose_backend(backend, settings, spec)
        request = request_for(
            str(routes),
            driver,
            routes_subset=",".join(subset) if subset else None,
            towns=arguments.path_of(towns),
            seed=seed,
            plugins=plugins,
            start_speed=start_speed,
            blank_cameras=blank_cameras,
            video=video,
            replays=replays,
        )
        with drive_routes(request, simulator, folder, execution) as run:
            report = describe(run)
            write_report(report, folder)
            return RunResult.of_drives(run, report)


def request_for(
    routes: str,
    planner: PlannerSpec,
    *,
    routes_subset: str | None,
    seed: int,
    plugins: Iterable[str],
    start_speed: float | None,
    **rest: Any,
) -> Request:
    """`rest` are fields of the request."""
    chosen = read_routes(routes, subset=routes_subset)
    if start_speed is not None:
        chosen = [route.with_condition("start_speed_mps", str(start_speed)) for route in chosen]
    return Request(
        title=Path(routes).name,
        trials=[Trial(route, routes, seed) for route in chosen],
        planner=planner,
        plugins=Plugins.load(plugins),
        route_options=[] if start_speed is None else ["--start-speed", str(start_speed)],
        **rest,
    )
