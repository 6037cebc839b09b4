"""`ipad search`."""

from typing import Annotated

from typer import Argument, Exit, Option

from ipad_eval.cli import options
from ipad_eval.cli.options import ExitStatus


@options.with_groups
def search(
    suite: Annotated[str, Argument(help="A suite file (.yaml) whose scenarios have `ranges`.")],
    out: options.Out,
    planner: options.PlannerName = "default",
    planner_arg: options.PlannerArgs = None,
    budget: Annotated[
        int | None,
        Option(
            min=2,
            max=100_000,
            show_default="40 for a route with one range, 500 with more",
            help="The most drives in all.",
        ),
    ] = None,
    seed: options.Seed = 0,
    towns: options.Towns = None,
    *,
    running: options.Running,
) -> None:
    """Find where a planner starts to fail, and write those cases as a suite."""
    from ipad_eval.jobs.regress.suite import find_suite
    from ipad_eval.jobs.search.findings import describe
    from ipad_eval.jobs.search.search import search_suite
    from ipad_eval.report.layout import paragraphs
    from ipad_eval.runner.planners import PlannerSpec

    spaces = search_suite(
        find_suite(suite),
        PlannerSpec.resolve(planner, planner_arg),
        out,
        running.execution,
        budget=budget,
        seed=seed,
        towns=towns,
    )
    print(paragraphs(describe(spaces, out)))
    if any(space.search.cases(True) for space in spaces):
        raise Exit(ExitStatus.GATE_FAILED)
    if any(space.search.cases(None) for space in spaces):
        raise Exit(ExitStatus.INCOMPLETE)
