"""Keep one planner's results apart from another's, within a run and across its starts."""

import pickle
import sys
from collections import deque
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ipad_eval.runner.job import Attempt, Execution, Failure, Fault, Item, Job
from ipad_eval.runner.planner_files import PACKAGE, Digests, digest_now, first_difference
from ipad_eval.runner.store import Run, cannot_resume
from ipad_eval.runner.supervisor import Supervisor
from ipad_eval.runner.worker import PlannerChanged
from ipad_sim.core.errors import InputError, RunStopped

REPEATS_PER_WORKER = 4
"""Of the checked item, on each of two workers, before a different answer counts as a change."""

_MAX_FAILED_CHECKS = 3

Attempts = Callable[[deque[int], int], Generator[tuple[int, Attempt], None, None]]
"""Starts at most so many workers, and has them try the items that a queue indexes."""


class PlannerHistory:
    """What the planner read and answered for a run's stored results.

    Files within the working folder are stored by relative path, so that a project can be moved.
    """

    def __init__(self, run: Run, *, on_cluster: bool) -> None:
        self._run, self._on_cluster = run, on_cluster
        self._home = Path.cwd()
        self._files = run.planner_files()

    def check_files(self) -> None:
        """Refuse the run if a file that its results came from has changed."""
        for name, digest in self._files.items():
            if digest is None or (self._on_cluster and name.startswith(PACKAGE)):
                continue
            now = digest_now(name)
            if now != digest and (now or not self._on_cluster):  # It may be on workers only.
                raise self._refusal(f"{name} has changed")

    def check_plans(
        self,
        job: Job,
        item: Item,
        index: int,
        stored: str,
        execution: Execution,
        attempts: Attempts,
    ) -> None:
        """Do a finished item again, which catches the changes that files do not show.

        `stored` is its `Record.plans`. A different answer proves a change only if the planner then
        repeats itself. A lent planner cannot be made anew to show that, and must answer alike.
        """
        answers, failures, new_files = set(), [], set()
        with closing(_repeats(job, item, index, execution, attempts)) as repeats:
            for attempt in repeats:
                if isinstance(attempt.answer, Failure):
                    failures.append(attempt.answer)
                    if len(failures) == _MAX_FAILED_CHECKS or execution.lent_planner:
                        break
                    continue
                files = self._stored_form(attempt.planner_files)
                if name := first_difference(self._files, files):
                    raise self._refusal(f"{name} has changed")
                if attempt.plans == stored:
                    return
                new_files |= {
                    n for n in files.keys() - self._files if files[n] and not n.startswith(PACKAGE)
                }
                answers.add(attempt.plans)
                if len(answers) > 1 or execution.lent_planner:
                    break
        if new_files:
            raise self._refusal(f"it now reads {min(new_files)}")
        if len(answers) == 1 and not failures:
            raise self._refusal(f"it now plans differently on {item.id}")
        if not answers:
            cause = f"{item.id} was done again as a check, and failed: {failures[-1].message}"
            if failures[-1].fault is Fault.PLANNER:
                raise self._refusal(cause.removesuffix("."))
            raise RunStopped(cause)

    def add(self, planner_files: Mapping[str, str | None]) -> None:
        """Store what a worker reports, before the result that came from it."""
        files = self._stored_form(planner_files)
        if name := first_difference(self._files, files):
            raise PlannerChanged.in_file(name)
        news = {
            name: digest
            for name, digest in files.items()
            if name not in self._files or (digest is None and self._files[name])
        }
        if news:
            self._run.add_planner_files(news)
            self._files.update(news)

    def _stored_form(self, files: Mapping[str, str | None]) -> Digests:
        return {
            name.removeprefix(f"{self._home}/"): digest
            for name, digest in files.items()
            if not (self._on_cluster and name.startswith(PACKAGE))  # Nodes' builds may differ.
        }

    def _refusal(self, change: str) -> InputError:
        return cannot_resume(self._run.folder, f"the results of another planner: {change}")


def _repeats(
    job: Job, item: Item, index: int, execution: Execution, attempts: Attempts
) -> Generator[Attempt, None, None]:
    """Attempts on one worker and then on a new process, since noise may be drawn once in each."""
    for first in (True, False):
        if first or execution.workers != 0:
            queue = deque([index])
            with closing(attempts(queue, 1)) as replies:
                for count, (_, attempt) in enumerate(replies, 1):
                    yield attempt
                    queue.extend([index] if count < REPEATS_PER_WORKER else [])
            continue
        with closing(Supervisor(pickle.dumps(job), 0, execution, [], sys.path)) as supervisor:
            for _ in range(REPEATS_PER_WORKER):
                reply = supervisor.attempt(replace(item, payload=pickle.dumps(item.payload)))
                if isinstance(reply, InputError):
                    raise reply
                yield reply
