"""`ipad submit`."""

import sys
from typing import Annotated

from typer import Exit, Option

from ipad_eval.cli.options import (
    ExitStatus,
    Out,
    PlannerArgs,
    PlannerName,
    Running,
    Seed,
    with_groups,
)
from ipad_eval.cli.score import (
    SPLIT_HELP,
    Data,
    ExtendPlans,
    RenderCameras,
    Synthetic,
)

_Credit = Annotated[str, Option(help="For the leaderboard.", show_default=False)]


@with_groups
def submit(
    out: Out,
    planner: PlannerName,
    split: Annotated[str, Option(help=SPLIT_HELP)],
    metric: Annotated[str, Option(help="pdms (NAVSIM v1.1) or epdms-two-stage (v2.2).")] = "pdms",
    data: Data = None,
    synthetic: Synthetic = None,
    planner_args: PlannerArgs = None,
    team_name: _Credit = "",
    authors: _Credit = "",
    email: _Credit = "",
    institution: _Credit = "",
    country: _Credit = "",
    render_cameras: RenderCameras = False,
    extend_plans: ExtendPlans = False,
    seed: Seed = 0,
    *,
    running: Running,
) -> None:
    """Write a planner's submission.pkl for NAVSIM. Nothing is uploaded."""
    from ipad_eval.jobs.score.request import SceneRequest
    from ipad_eval.jobs.score.submit import SUBMISSION, submit_scenes
    from ipad_eval.report import layout
    from ipad_eval.results.scene_metrics import metric_named
    from ipad_eval.runner.planners import PlannerSpec

    request = SceneRequest(
        planner=PlannerSpec.resolve(planner, planner_args),
        rules=metric_named(metric),
        data=data,
        synthetic=synthetic,
        split=split,
        render_cameras=render_cameras,
        extend_plans=extend_plans,
        seed=seed,
    )
    about = {
        "team_name": team_name,
        "authors": authors,
        "email": email,
        "institution": institution,
        "country / region": country,
    }
    done = submit_scenes(request, about, out, running.execution)
    if done.warning:
        print(layout.wrapped(f"warning: {done.warning}"), file=sys.stderr)
    if done.failed:
        print(layout.listing(list(done.failed.items())[: layout.ITEMS_SHOWN]))
        verdict = (
            f"No submission was written: {len(done.failed):,} of {done.expected:,} scenes have no "
            "plan. Once the causes are cured, the same command does the rest."
        )
        print(layout.wrapped(verdict))
        raise Exit(ExitStatus.INCOMPLETE)
    print(layout.wrapped(f"Wrote {done.expected:,} plans to {layout.near(out / SUBMISSION)}."))
    if blank := [name for name, text in about.items() if not text]:
        warning = f"warning: the leaderboard also asks for: {', '.join(blank)}."
        print(layout.wrapped(warning), file=sys.stderr)
