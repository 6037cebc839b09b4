"""`ipad score`."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from ipad_eval.cli.options import ExitStatus, Out, PlannerArgs, Running, Seed, with_groups

if TYPE_CHECKING:
    from ipad_eval.results.navsim_csv import ScoreTable
    from ipad_eval.results.scores import Results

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
SCENES_SHOWN = 20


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
    from ipad_eval.jobs.score.request import HUMAN, PDM_CLOSED, Request
    from ipad_eval.jobs.score.scoring import score_scenes
    from ipad_eval.report.scores import describe
    from ipad_eval.report.terminal import print_report
    from ipad_eval.results.navsim_csv import read_scores
    from ipad_eval.results.scene_metrics import metric_named
    from ipad_eval.runner.outputs import check_inputs
    from ipad_eval.runner.planners import PlannerSpec
    from ipad_sim.core.errors import InputError

    check_inputs(out, "score", [submission, check_against])
    if planner_args and planner in (None, HUMAN, PDM_CLOSED):
        raise InputError(f"{planner or 'A submission'} takes no --planner-arg.")
    request = Request(
        planner=None if planner is None else PlannerSpec.resolve(planner, planner_args),
        submission=submission,
        rules=metric_named(metric, traffic),
        data=data,
        split=split,
        synthetic=synthetic,
        tokens=tuple(tokens or ()),
        metric_cache=metric_cache,
        render_cameras=render_cameras,
        extend_plans=extend_plans,
        seed=seed,
        pictures=pictures,
    )
    official = read_scores(check_against) if check_against else None
    if official and official.rules.name != request.rules.name:
        raise InputError(
            f"{check_against} holds {official.rules.name.upper()} ({official.rules.version}), "
            f"which cannot be compared with {request.rules.name.upper()}. "
            f"Use --metric {official.rules.name}."
        )
    results = score_scenes(request, out, running.execution)
    print_report(describe(results))
    if tokens:
        _explain(results, tokens)
    print(f"Wrote scores.csv, summary.json and report.html to {out}.")
    agrees = official is None or _agrees(results, official, whole=not tokens)
    if results.failed:
        raise Exit(ExitStatus.INCOMPLETE)
    if not agrees:
        raise Exit(ExitStatus.GATE_FAILED)


def _explain(results: "Results", tokens: list[str]) -> None:
    from ipad_eval.report.content import printable
    from ipad_eval.report.scores import better_proposal

    for scene in (scene for scene in results.scenes if scene.token in tokens):
        lines = [f"{incident.cause.value}: {incident.message}" for incident in scene.incidents]
        lines = (lines or [scene.problem or "No rule was broken."]) + better_proposal(scene)
        lines += [f"See {results.run.folder / path}." for path in scene.pictures]
        print(*map(printable, [scene.token, *lines]), sep="\n  ")


def _agrees(results: "Results", official: "ScoreTable", *, whole: bool) -> bool:
    from ipad_eval.results import navsim_csv

    ours = results.table
    found = navsim_csv.disagreements(ours, official)
    found = {token: how for token, how in found.items() if whole or token in ours.rows}
    totals = navsim_csv.closing_disagreements(ours, official) if whole and ours.totals else {}
    for name, how in (*islice(found.items(), SCENES_SHOWN), *totals.items()):
        print(f"{name}: {how}")
    total = len(ours.rows.keys() | found.keys())
    print(
        f"{total - len(found):,} of {total:,} scenes agree with the official file "
        f"in every column, within {navsim_csv.AGREEMENT_TOLERANCE:g}."
    )
    if found and official.predates_filter:
        print(f"The official file is {navsim_csv.BEFORE_THE_FILTER}.")
    elif found and results.rules.name == "epdms":
        print("A result file does not say which traffic it had. Check that --traffic matches it.")
    return not (found or totals)
