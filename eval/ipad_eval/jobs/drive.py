"""Drive routes on any backend, and write `results.json`."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ipad_eval.backends.request import Backend, Request, Trial, definition
from ipad_eval.results.bench2drive import write_results
from ipad_eval.runner.dispatch import run_job
from ipad_eval.runner.job import Execution, Item
from ipad_eval.runner.store import Run, file_stem
from ipad_sim.core.geometry import arc_lengths

KIND = "drive"


@contextmanager
def drive_routes(
    request: Request, backend: Backend, out: Path, execution: Execution
) -> Iterator[Run]:
    """Run or resume, then yield the run while its folder is still locked."""
    job, execution = backend.prepare(request, execution)
    seeds = sorted({trial.seed for trial in request.trials})
    items = []
    for trial in request.trials:
        name = trial.route.id if len(seeds) == 1 else f"{trial.route.id}-seed{trial.seed}"
        length_m = float(arc_lengths(trial.route.keypoints)[-1])
        wanted = (video_path(name),) if request.video else ()
        items.append(Item(name, trial, length_m + 1, backend.deadline_s, wanted))
    identity = {
        "simulator": backend.simulator,
        "planner": request.planner.hash,
        "routes": {trial.route.id: definition(trial.route) for trial in request.trials},
        "seed": seeds,
        "--blank-cameras": request.blank_cameras,
        **backend.identity(request),
    }
    options = [*request.planner.options, *backend.options()]
    options += ["--towns", str(request.towns)] if request.towns else []
    options += ["--blank-cameras"] if request.blank_cameras else []
    details = {
        "title": request.title,
        "planner": request.planner.label,
        "options": options,
        "own_files": {str(out / name): name for name in request.files},
        "trials": {item.id: _describe(item.payload) for item in items},
    }
    with run_job(
        job,
        items,
        out,
        kind=KIND,
        identity=identity,
        details=details,
        execution=execution,
        files=request.files,
    ) as run:
        write_results(run)
        yield run


def fingerprints(request: Request, backend: Backend, execution: Execution) -> list[str | None]:
    """Drive the trials, which may repeat, and keep only each one's fingerprint."""
    job, execution = backend.prepare(replace(request, video=False, replays=False), execution)
    items = [
        Item(f"{trial.route.id} (repeat {number + 1})", trial, deadline_s=backend.deadline_s)
        for number, trial in enumerate(request.trials)
    ]
    with (
        tempfile.TemporaryDirectory() as out,
        run_job(job, items, Path(out), kind="confirm", identity={}, execution=execution) as run,
    ):
        return [(record.result or {}).get("fingerprint") for record in run.records()]


def video_path(item_id: str) -> str:
    """Of the whole route, within the run's folder."""
    return f"videos/{file_stem(item_id)}.mp4"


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
