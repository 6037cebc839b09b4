"""`ipad score`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from ipad_eval.cli.options import ExitStatus, Out, PlannerArgs, Running, Seed, with_groups

Data = Annotated[
    Path | None,
    Option(show_default="OPENSCENE_DATA_ROOT", help="The folder that holds navsim_logs."),
]
Synthetic = Annotated[
    Path | None,
    Option(
        show_default="DATA/SPLIT",
        help="For two stages: the folder that holds synthetic_scene_pickles.",
    ),
]
RenderCameras = Annotated[
    bool,
    Option("--render-cameras", help="For logs without images: draw them from boxes and the map."),
]
ExtendPlans = Annotated[
    bool,
    Option("--extend-plans", help="Continue plans that end before 4 s at their last velocity."),
]
SPLIT_HELP = "A named split such as navtest, or a split or scene-filter file (.yaml)."


@with_groups
def score(
    out: Out,
    planner: Annotated[
        str | None,
        Option(
            help="A checkpoint, module:Class, navsim:AGENT, human, pdm-closed or constant-velocity."
        ),
    ] = None,
    planner_args: PlannerArgs = None,
    submission: Annotated[Path | None, Option(help="A submission.pkl to score instead.")] = None,
    metric: Annotated[
        str, Option(help="pdms (NAVSIM v1.1), epdms (v2.2, one stage) or epdms-two-stage.")
    ] = "pdms",
    traffic: Annotated[
        str | None, Option(show_default="log-replay", help="For epdms: log-replay or reactive.")
    ] = None,
    data: Data = None,
    split: Annotated[str | None, Option(help=SPLIT_HELP)] = None,
    synthetic: Synthetic = None,
    metric_cache: Annotated[
        Path | None, Option(help="Official metric caches to use in place of the maps.")
    ] = None,
    tokens: Annotated[
        list[str] | None, Option("--token", help="Score, explain and draw only this scene.")
    ] = None,
    render_cameras: RenderCameras = False,
    extend_plans: ExtendPlans = False,
    pictures: Annotated[bool, Option(help="Draw each scene in which a rule is broken.")] = True,
    check_against: Annotated[
        Path | None,
        Option(
            metavar="CSV", help="NAVSIM's result file for the same plans; exit 1 if it differs."
        ),
    ] = None,
    seed: Seed = 0,
    *,
    running: Running,
) -> None:
    """Score a planner or a submission on NAVSIM's logged scenes."""
    from ipad_agent.loading import parse_arguments
    from ipad_eval.jobs.calls import scoring
    from ipad_eval.report.terminal import explanations
    from ipad_eval.runner.planners import PlannerSpec

    run = scoring.score(
        split,
        out=out,
        planner=None if planner is None else PlannerSpec.resolve(planner, planner_args),
        planner_args=parse_arguments(planner_args),
        submission=submission,
        metric=metric,
        traffic=traffic,
        data=data,
        synthetic=synthetic,
        metric_cache=metric_cache,
        tokens=tokens or None,
        render_cameras=render_cameras,
        extend_plans=extend_plans,
        pictures=pictures,
        check_against=check_against,
        seed=seed,
        **running._asdict(),
    )
    print(run)
    if tokens:
        asked_for = [row for row in run.content.rows if row.id in tokens]
        print(f"\n{explanations(asked_for, out)}")
    if not run.complete:
        raise Exit(ExitStatus.INCOMPLETE)
    if run.disagreements:
        raise Exit(ExitStatus.GATE_FAILED)
