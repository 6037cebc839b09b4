"""Run a job to its end: resume, order, retry and store."""

from collections import Counter, deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from ipad_eval.runner.in_process import run_in_process
from ipad_eval.runner.job import Attempt, Execution, Failure, Fault, Item, Job
from ipad_eval.runner.outputs import check_out
from ipad_eval.runner.progress import ProgressLog
from ipad_eval.runner.ray_pool import run_on_ray
from ipad_eval.runner.ray_session import ray_session
from ipad_eval.runner.resuming import PlannerHistory
from ipad_eval.runner.store import Run, open_run
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import write_bytes

MAX_ATTEMPTS = 3
"""For each item, each time that the run is started."""

_MARKER = ".running"
_MAX_FAILURES_SHOWN = 20


@contextmanager
def run_job(
    job: Job,
    items: Sequence[Item],
    out: Path,
    *,
    kind: str,
    identity: Mapping[str, Any],
    execution: Execution,
    details: Mapping[str, Any] | None = None,
    files: Mapping[str, bytes] | None = None,
) -> Iterator[Run]:
    """Do every item that has no result in `out` yet, then yield the run, still locked.

    Write the run's summaries within the block. See `Run` for `kind`, `identity` and `details`.
    `files` are put in the folder first.
    """
    _check(items, execution)
    check_out(out, kind, [item.id for item in items], also=list(files or ()))
    with open_run(out, kind, identity, details or {}, [item.id for item in items]) as run:
        for name, content in (files or {}).items():
            write_bytes(out / name, content)
        _work(job, items, replace(run, folder=out.absolute()), execution)
        yield run


def _check(items: Sequence[Item], execution: Execution) -> None:
    if not items:
        raise InputError("There is nothing to run.")
    repeated, count = Counter(item.id.lower() for item in items).most_common(1)[0]
    if count > 1:
        # Files are named for items, and some disks ignore case.
        raise InputError(f"{repeated!r} is listed {count} times. Names must differ beyond case.")
    if execution.device not in ("cpu", "cuda"):
        raise InputError(
            f"--device {execution.device}: choose cpu or cuda. CUDA_VISIBLE_DEVICES selects GPUs."
        )
    if execution.address == "":
        raise InputError("--address is empty. Name a cluster, or leave it out to run locally.")
    if execution.address and execution.workers == 0:
        raise InputError("--workers 0 runs in this process, so it cannot go with --address.")


def _work(job: Job, items: Sequence[Item], run: Run, execution: Execution) -> None:
    marker = run.folder / _MARKER
    interrupted = _record_interruption(run, marker)
    history = PlannerHistory(run, on_cluster=execution.address is not None)
    history.check_files()
    queue, sample = _to_do(job, items, run)
    if not queue and sample is None:
        return

    def attempts(queue: deque[int]) -> Generator[tuple[int, Attempt], None, None]:
        if execution.workers == 0:
            return run_in_process(job, items, queue, execution, marker)
        return run_on_ray(job, items, queue, execution)

    done, cost = len(items) - len(queue), sum(items[index].cost for index in queue)
    session = ray_session(execution.address, execution.workers, most=max(len(queue), 1))
    failed: Counter[int] = Counter()
    with (
        nullcontext() if execution.workers == 0 else session,
        ProgressLog(run.kind, len(items), done, cost) as log,
    ):
        if done:
            log.say(f"Resuming: {done:,} of {len(items):,} are done.")
        if interrupted is not None:
            log.say(f"The last run's process died during {interrupted}.")
        if sample is not None:
            history.check_plans(job, items[sample], sample, execution, attempts)
        if not queue:
            return
        with closing(attempts(queue)) as replies:
            for index, attempt in replies:
                history.add(attempt.planner_files)
                run.add(index, attempt)
                if isinstance(answer := attempt.answer, Failure):
                    failed[index] += 1
                    again = answer.transient and failed[index] < MAX_ATTEMPTS
                    if len(failed) <= _MAX_FAILURES_SHOWN:
                        log.say(f"{items[index].id}: {answer.message}{' Retrying.' * again}")
                    if again:
                        queue.appendleft(index)
                        continue
                log.advance(items[index].cost)


def _to_do(job: Job, items: Sequence[Item], run: Run) -> tuple[deque[int], int | None]:
    """The unfinished items in order, and the cheapest finished one that can check the planner."""
    order, samples = {}, []
    for index, (item, record) in enumerate(zip(items, run.records(), strict=True)):
        if record.result is not None and not job.is_current(item, record.result):
            run.forget(index)
            record = run.record(index)
        if not run.is_done(record, item.files):
            # Items that failed before go last: one that kills this process must not block others.
            order[index] = (bool(record.failures), -item.cost)
        elif record.plans:
            samples.append(index)
    sample = min(samples, key=lambda index: items[index].cost, default=None)
    return deque(sorted(order, key=order.__getitem__)), sample


def _record_interruption(run: Run, marker: Path) -> str | None:
    """Record the attempt during which an earlier run's own process died, and name its item."""
    text = marker.read_text() if marker.exists() else ""
    marker.unlink(missing_ok=True)
    if not text.isdecimal() or int(text) >= len(run.ids):
        return None
    message = "The run's own process died. With --workers 1, a crash ends only the worker."
    item_id = run.ids[int(text)]
    run.add(int(text), Attempt(item_id, Failure(Fault.INFRASTRUCTURE, message, transient=True)))
    return item_id
