"""Drive routes on any backend, and write `results.json`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ipad_eval.backends.request import Backend, Request, Trial, definition, video_path
from ipad_eval.results.bench2drive import write_results
from ipad_eval.runner.dispatch import run_job
from ipad_eval.runner.job import Execution, Item
from ipad_eval.runner.store import Run

KIND = "drive"


@contextmanager
def drive_routes(
    request: Request, backend: Backend, out: Path, execution: Execution
) -> Iterator[Run]:
    """Run or resume, then yield the run while its folder is still locked."""
    one_seed = len({trial.seed for trial in request.trials}) == 1
    items = []
    for trial in request.trials:
        name = trial.route.id if one_seed else f"{trial.route.id}-seed{trial.seed}"
        wanted = (video_path(name),) if request.video else ()
        items.append(Item(name, trial, backend.cost(request, trial), backend.deadline_s, wanted))
    with _driven(request, backend, items, out, execution) as run:
        write_results(run)
        yield run


def drive_again(
    request: Request, numbers: Sequence[int], backend: Backend, out: Path, execution: Execution
) -> Run:
    """Drive trials that may repeat, each under the number of its repeat, and film none.

    The shortest go first, unlike in a first run, so that what a planner carries from one route to
    the next differs too.
    """
    items = [
        Item(
            f"{trial.route.id}-seed{trial.seed}-repeat{number}",
            trial,
            1 / backend.cost(request, trial),
            backend.deadline_s,
        )
        for trial, number in zip(request.trials, numbers, strict=True)
    ]
    request = replace(request, video=False, replays=False)
    with _driven(request, backend, items, out, execution) as run:
        return run


def _driven(
    request: Request, backend: Backend, items: Sequence[Item], out: Path, execution: Execution
) -> AbstractContextManager[Run]:
    job, execution = backend.prepare(request, execution)
    identity = {
        "simulator": backend.simulator,
        "planner": request.planner.hash,
        "routes": {trial.route.id: definition(trial.route) for trial in request.trials},
        "seed": sorted({trial.seed for trial in request.trials}),
        "--blank-cameras": request.blank_cameras,
        **backend.identity(request),
    }
    options = [*request.planner.options, *backend.options(), *request.plugins.options]
    options += request.route_options
    options += ["--towns", str(request.towns)] if request.towns else []
    options += ["--blank-cameras"] if request.blank_cameras else []
    details = {
        "title": request.title,
        "planner": request.planner.label,
        "options": options,
        "own_files": {str(out / name): name for name in request.files},
        "trials": {item.id: _describe(item.payload) for item in items},
    }
    return run_job(
        job,
        items,
        out,
        kind=KIND,
        identity=identity,
        details=details,
        execution=execution,
        files=request.files,
    )


def _describe(trial: Trial) -> dict[str, Any]:
    scenario = trial.route.scenarios[0] if trial.route.scenarios else None
    return {
        "route": trial.route.id,
        "source": trial.source,
        "seed": trial.seed,
        "repetition": trial.repetition,
        "town": trial.route.town,
        "scenario_name": scenario and scenario.name,
        "scenario_type": scenario and scenario.type,
    }
