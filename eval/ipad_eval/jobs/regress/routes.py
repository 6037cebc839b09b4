"""Running a suite of routes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ipad_eval.backends.request import Request, definition
from ipad_eval.jobs.drive import drive_again, drive_routes
from ipad_eval.jobs.regress.baseline_drives import with_outlines
from ipad_eval.jobs.regress.expansion import expand
from ipad_eval.jobs.regress.request import FirstPass, Regression, repeats_folder
from ipad_eval.jobs.regress.suite import Suite
from ipad_eval.results.baselines import Key, Result, ResultSet, images_in
from ipad_eval.results.comparison import check_alike, check_overlap
from ipad_eval.results.drives import drives_of
from ipad_eval.results.reading import read_run, result_of, route_metric
from ipad_eval.runner.job import Execution
from ipad_eval.runner.plugins import Plugins


def drive_suite(
    asked: Regression, suite: Suite, baseline: ResultSet | None, out: Path, execution: Execution
) -> FirstPass:
    towns, simulator = asked.towns or suite.towns, asked.backend.simulator
    if baseline is not None:
        check_alike(baseline, route_metric(), simulator, images_in(simulator))
    expansion = expand(suite, asked.suite, towns, out)
    trials = {(trial.route.id, trial.seed): trial for trial in expansion.trials}
    if baseline is not None:
        check_overlap(baseline, {key: definition(trial.route) for key, trial in trials.items()})
    request = Request(
        title=suite.title or asked.suite.stem,
        planner=asked.planner,
        trials=expansion.trials,
        towns=towns,
        video=asked.video,
        replays=asked.replays,
        files=expansion.files,
        own_sources=[str(out / name) for name in expansion.files],
        plugins=Plugins.load(suite.plugins),
    )
    with drive_routes(request, asked.backend, out, execution):
        found = read_run(out)
        found = with_outlines(found, out) if asked.update_baseline else found

    def again(wanted: Sequence[tuple[Key, int]]) -> list[Result]:
        repeated = replace(request, trials=[trials[key] for key, _ in wanted])
        numbers, folder = [number for _, number in wanted], repeats_folder(out, wanted)
        run = drive_again(repeated, numbers, asked.backend, folder, execution)
        return [result_of(drive) for drive in drives_of(run)]

    return FirstPass(found, expansion.expectations, again)
