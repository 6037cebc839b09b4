"""`ipad_eval.score`."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ipad_eval.jobs.calls import arguments
from ipad_eval.jobs.calls.arguments import AnyPlanner, Place, Words, path_of
from ipad_eval.jobs.calls.runs import RunResult
from ipad_eval.jobs.score.request import HUMAN, PDM_CLOSED, SceneRequest
from ipad_eval.jobs.score.scoring import score_scenes
from ipad_eval.results.agreement import Agreement, read_official
from ipad_eval.results.scene_metrics import metric_named
from ipad_eval.runner.clocks import PLANNER_TIMEOUT_S
from ipad_eval.runner.job import Execution
from ipad_eval.runner.outputs import check_inputs
from ipad_sim.core.errors import InputError


@arguments.checked
def score(
    split: Place | None = None,
    *,
    out: Place,
    planner: AnyPlanner | None = None,
    planner_args: Mapping[str, Any] | None = None,
    submission: Place | None = None,
    metric: str = "pdms",
    traffic: str | None = None,
    data: Place | None = None,
    synthetic: Place | None = None,
    metric_cache: Place | None = None,
    tokens: Words | None = None,
    render_cameras: bool = False,
    extend_plans: bool = False,
    pictures: bool = True,
    check_against: Place | None = None,
    seed: arguments.Seed = 0,
    workers: arguments.Workers | None = None,
    address: str | None = None,
    device: str = "cpu",
    planner_timeout: arguments.Seconds = PLANNER_TIMEOUT_S,
) -> RunResult:
    """Score a planner or a submission on NAVSIM's logged scenes, as `ipad score` does.

    Args:
        split: A named split such as `navtest`, or a split or scene-filter file.
        out: The folder for the results and the report. Naming it again resumes the run.
        planner: A checkpoint file, `module:Class`, `navsim:AGENT`, a baseline's name, or a
            `Planner` object, which runs in this process.
        planner_args: Keyword arguments for a planner that is named.
        metric: `pdms`, `epdms` or `epdms-two-stage`.
        data: The folder that holds `navsim_logs`; by default `OPENSCENE_DATA_ROOT`.
        tokens: Score, explain and draw only these scenes.
        check_against: NAVSIM's result file for the same plans. See `RunResult.disagreements`.
        workers: 0 runs in this process. By default, a named planner gets one for each core.

    The other arguments are the command's options.

    Raises:
        InputError: For what the command refuses, such as a folder with another planner's results.
    """
    folder, execution = Path(out).absolute(), Execution(workers, address, device, planner_timeout)
    check_inputs(folder, "score", [path_of(submission), path_of(check_against)])
    with ExitStack() as during_run:
        spec = None
        if planner is not None:
            spec, execution = during_run.enter_context(
                arguments.planner_for_run(planner, planner_args, folder, execution)
            )
        if planner_args if spec is None else spec.pairs and spec.name in (HUMAN, PDM_CLOSED):
            raise InputError(f"{spec.name if spec else 'A submission'} takes no --planner-arg.")
        request = SceneRequest(
            planner=spec,
            submission=path_of(submission),
            rules=metric_named(metric, traffic),
            data=path_of(data),
            split=None if split is None else str(split),
            synthetic=path_of(synthetic),
            tokens=arguments.some(tokens, "tokens"),
            metric_cache=path_of(metric_cache),
            render_cameras=render_cameras,
            extend_plans=extend_plans,
            seed=seed,
            pictures=pictures,
        )
        official = read_official(Path(check_against), request.rules) if check_against else None
        results = score_scenes(request, folder, execution)
    if official is None:
        return RunResult.of_scenes(results)
    return RunResult.of_scenes(
        results, Agreement.between(results.table, official, whole=not request.tokens)
    )
