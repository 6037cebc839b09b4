"""Run a job to its end: resume, order, retry and store."""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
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
from ipad_eval.runner.store import Record, Run, open_run
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import write_bytes

MAX_ATTEMPTS = 3
"""For each item, each time that the run is started."""

_MARKER = ".running"
_MAX_FAILURES_SHOWN = 5

Rounds = Generator[Sequence[Item], Callable[[str], Record], None]
"""Yields items. Once they are done, it is sent a function that gives a record by its id."""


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
    _check_items(items)
    _check_execution(execution)
    check_out(out, kind, [item.id for item in items], also=list(files or ()))
    with open_run(out, kind, identity, details or {}, [item.id for item in items]) as run:
        for name, content in (files or {}).items():
            write_bytes(out / name, content)
        total = len(items), sum(item.cost for item in items)
        _work(_Schedule(job, _one_round(items), run), execution, *total)
        yield run


@contextmanager
def run_rounds(
    job: Job,
    rounds: Rounds,
    out: Path,
    *,
    kind: str,
    identity: Mapping[str, Any],
    execution: Execution,
    most_items: int,
) -> Iterator[Run]:
    """`run_job` for items of cost 1 that depend on earlier results. The same workers do them all.

    On resuming, the rounds are gone through again, and an item whose id has a result is not redone.
    """
    _check_execution(execution)
    check_out(out, kind, ())
    with open_run(out, kind, identity, {}, None) as run:
        schedule = _Schedule(job, rounds, run)
        _work(schedule, execution, most_items, most_items)
        yield replace(schedule.run, folder=out)


def _one_round(items: Sequence[Item]) -> Rounds:
    yield items


class _Schedule:
    """The items that the rounds have asked for so far, by their place in the run.

    Attributes:
        sample: The cheapest one that had its result already, and can check the planner.
    """

    def __init__(self, job: Job, rounds: Rounds, run: Run) -> None:
        self.job, self.run = job, replace(run, folder=run.folder.absolute())
        self.items: dict[int, Item] = {}
        self._found_done: list[Item] = []
        self.sample: int | None = None
        self._rounds = rounds
        self._places: dict[str, int] = {}

    def next_round(self) -> list[int]:
        """The unfinished items of the next round that has any, in the order to start them."""
        with suppress(StopIteration):
            while True:
                items = self._rounds.send(self._record) if self.items else next(self._rounds)
                _check_items(items)
                self.run = self.run.extended(item.id for item in items)
                self._places = {name: index for index, name in enumerate(self.run.ids)}
                order = {self._places[item.id]: rank for item in items if (rank := self._add(item))}
                if order:
                    return sorted(order, key=order.__getitem__)
        return []

    def _record(self, item_id: str) -> Record:
        return self.run.record(self._places[item_id])

    def _add(self, item: Item) -> tuple[bool, float] | None:
        """The item's rank in the queue; None if it is done."""
        index = self._places[item.id]
        self.items[index], record = item, self.run.record(index)
        if record.result is not None and not self.job.is_current(item, record.result):
            self.run.forget(index)
            record = self.run.record(index)
        if not self.run.is_done(record, item.files):
            # Items that failed before go last: one that kills this process must not block others.
            return bool(record.failures), -item.cost
        self._found_done.append(item)
        if record.plans and (self.sample is None or item.cost < self.items[self.sample].cost):
            self.sample = index
        return None

    def take_done(self) -> tuple[int, float]:
        """The number and the cost of the items that were found done since the last call."""
        done, self._found_done = self._found_done, []
        return len(done), sum(item.cost for item in done)


def _check_items(items: Sequence[Item]) -> None:
    if not items:
        raise InputError("There is nothing to run.")
    repeated, count = Counter(item.id.lower() for item in items).most_common(1)[0]
    if count > 1:
        # Files are named for items, and some disks ignore case.
        raise InputError(f"{repeated!r} is listed {count} times. Names must differ beyond case.")


def _check_execution(execution: Execution) -> None:
    if execution.device not in ("cpu", "cuda"):
        raise InputError(
            f"--device {execution.device}: choose cpu or cuda. CUDA_VISIBLE_DEVICES selects GPUs."
        )
    if execution.address == "":
        raise InputError("--address is empty. Name a cluster, or leave it out to run locally.")
    if execution.address and execution.workers == 0:
        raise InputError("--workers 0 runs in this process, so it cannot go with --address.")


def _work(schedule: _Schedule, execution: Execution, count: int, cost: float) -> None:
    """`count` and `cost` are of all the items that there can be."""
    job, items, marker = schedule.job, schedule.items, schedule.run.folder / _MARKER
    interrupted = _record_interruption(schedule.run, marker)
    history = PlannerHistory(schedule.run, on_cluster=execution.address is not None)
    history.check_files()
    queue = deque(schedule.next_round())
    if not queue and schedule.sample is None:
        return

    def attempts(queue: deque[int], most: int) -> Generator[tuple[int, Attempt], None, None]:
        if execution.workers == 0:
            return run_in_process(job, items, queue, execution, marker)
        return run_on_ray(job, items, queue, execution, most)

    done, cost_done = schedule.take_done()
    most = max(count - done, 1) if queue else 1
    session = ray_session(execution.address, execution.workers, most=most)
    with (
        nullcontext() if execution.workers == 0 else session,
        ProgressLog(schedule.run.kind, count, done, cost - cost_done) as log,
    ):
        if done:
            log.say(f"Resuming: {done:,} of {count:,} are done.")
        if interrupted is not None:
            log.say(f"The last run's process died during {interrupted}.")
        if (sample := schedule.sample) is not None:
            stored = schedule.run.record(sample).plans
            history.check_plans(job, items[sample], sample, stored, execution, attempts)
        if queue:
            with closing(attempts(queue, most)) as replies:
                _store(replies, queue, schedule, history, log)


def _store(
    replies: Iterator[tuple[int, Attempt]],
    queue: deque[int],
    schedule: _Schedule,
    history: PlannerHistory,
    log: ProgressLog,
) -> None:
    """Store each reply, and keep the queue filled with retries and with the next rounds."""
    failed: Counter[int] = Counter()
    unfinished = len(queue)
    for index, attempt in replies:
        history.add(attempt.planner_files)
        schedule.run.add(index, attempt)
        item = schedule.items[index]
        if isinstance(answer := attempt.answer, Failure):
            failed[index] += 1
            again = answer.transient and failed[index] < MAX_ATTEMPTS
            if len(failed) <= _MAX_FAILURES_SHOWN:
                log.say(f"{item.id}: {answer.message}{' Retrying.' * again}")
            if again:
                queue.appendleft(index)
                continue
        log.advance(item.cost)
        unfinished -= 1
        if not unfinished:
            queue.extend(schedule.next_round())
            unfinished = len(queue)
            log.skip(*schedule.take_done())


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
