"""Items in this process, for debuggers and machines without Ray."""

import signal
import threading
import time
import traceback
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path
from types import FrameType

from ipad_eval.runner.job import Execution, Failure, Item, Job, Outcome
from ipad_eval.runner.worker import Clocks, Worker

_POLL_S = 0.1


class _Hung(BaseException):
    """Not an `Exception`, so that a planner's own handlers let it through."""


def run_in_process(
    job: Job, items: Sequence[Item], queue: deque[int], execution: Execution, marker: Path
) -> Generator[tuple[int, Outcome | Failure], None, None]:
    """Try the items that `queue` indexes. The caller may put an index back after its failure.

    The file `marker` holds the current index, so that a crash of this process can be traced.
    """
    clocks = Clocks(bytearray(Clocks.SIZE))
    worker = Worker(job, 0, execution.device, {}, clocks)
    watchdog = _Watchdog(clocks, execution.planner_timeout_s)
    try:
        while queue:
            index = queue.popleft()
            marker.write_text(str(index))
            clocks.reset()
            answer: Outcome | Failure
            try:
                watchdog.watched = items[index], time.monotonic()
                answer = worker.attempt(items[index])
                watchdog.watched = None
            except _Hung as hang:
                answer, watchdog.watched = hang.args[0], None
                # It was interrupted at an arbitrary point, so its state cannot be trusted.
                worker.cleanup.close()
                worker = Worker(job, 0, execution.device, {}, clocks)
            marker.unlink()
            yield index, answer
    finally:
        watchdog.stop()
        marker.unlink(missing_ok=True)
        worker.cleanup.close()


class _Watchdog:
    """Raises `_Hung` in the main thread once a limit has passed, even in a blocking call."""

    def __init__(self, clocks: Clocks, planner_timeout_s: float) -> None:
        self.watched: tuple[Item, float] | None = None
        self._clocks, self._planner_timeout_s = clocks, planner_timeout_s
        self._stopped = threading.Event()
        self._previous_handler = signal.signal(signal.SIGUSR1, self._interrupt)
        self._thread = threading.Thread(target=self._watch, args=[threading.get_ident()])
        self._thread.start()

    def stop(self) -> None:
        self.watched = None
        self._stopped.set()
        self._thread.join()
        signal.signal(signal.SIGUSR1, self._previous_handler)

    def _overdue(self) -> Failure | None:
        watched = self.watched
        return self._clocks.overdue(*watched, self._planner_timeout_s) if watched else None

    def _watch(self, main_thread: int) -> None:
        while not self._stopped.wait(_POLL_S):
            if self._overdue():
                signal.pthread_kill(main_thread, signal.SIGUSR1)

    def _interrupt(self, _signal: int, frame: FrameType | None) -> None:
        if failure := self._overdue():
            self.watched = None
            raise _Hung(replace(failure, stack="".join(traceback.format_stack(frame, limit=12))))
