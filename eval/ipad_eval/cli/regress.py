"""`ipad regress`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ipad_eval.cli import backends, options
from ipad_eval.cli.compare import exit_status
from ipad_eval.cli.drive import Replays, Video
from ipad_eval.cli.score import Data

_NOISY = (
    "warning: The planner does not repeat itself, so the gate will weigh its repeats. "
    "If that is not meant, look for state that reset does not clear."
)


@options.with_groups
def regress(
    suite: Annotated[str, Argument(help="A suite file (.yaml), or the name of a bundled one.")],
    out: options.Out,
    planner: options.PlannerName = "default",
    planner_arg: options.PlannerArgs = None,
    baseline: Annotated[
        Path | None, Option(help="A baseline file, or anything that `ipad compare` takes.")
    ] = None,
    update_baseline: Annotated[
        bool, Option("--update-baseline", help="Write this run's results to --baseline.")
    ] = False,
    repeats: Annotated[
        int,
        Option(
            min=1,
            max=30,
            help="Drives of a route in a noisy planner's baseline. One in doubt gets twice that.",
        ),
    ] = 10,
    towns: options.Towns = None,
    data: Data = None,
    video: Video = False,
    replays: Replays = True,
    backend: backends.Name = backends.Simulator.EMBEDDED,
    *,
    running: options.Running,
    carla: backends.CarlaOptions,
) -> None:
    """Run a suite, and fail if the planner got worse."""
    from ipad_eval.jobs.regress import regress as job
    from ipad_eval.jobs.regress.request import Regression
    from ipad_eval.jobs.regress.suite import find_suite
    from ipad_eval.report import layout
    from ipad_eval.report.page import REPORT
    from ipad_eval.report.terminal import comparison_summary
    from ipad_eval.runner.outputs import check_gate_out

    check_gate_out(out, [find_suite(suite), baseline])
    baseline = baseline and baseline.absolute()
    simulator, driver = backends.choose(backend, carla, planner, planner_arg)
    asked = Regression(
        suite=find_suite(suite),
        planner=driver,
        backend=simulator,
        baseline=baseline,
        update_baseline=update_baseline,
        repeats=repeats,
        towns=towns,
        data=data,
        video=video,
        replays=replays,
    )
    comparison, title, warnings = job.regress(asked, out, running.execution)
    print(comparison_summary(comparison, title, warnings=warnings), end="\n\n")
    if baseline is not None and update_baseline:
        written = comparison.baseline is not None
        if written and comparison.candidate.repeatable is False:
            print(layout.wrapped(_NOISY))
        outcome = "Wrote" if written else "The run is incomplete, so it is not written to"
        print(layout.wrapped(f"{outcome} {layout.near(baseline)}."))
    print(layout.pointer("Report", out / REPORT))
    raise Exit(exit_status(comparison))
