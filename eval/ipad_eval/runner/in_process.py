"""Items in this process, for debuggers and machines without Ray."""

import signal
import sys
import threading
import traceback
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from ipad_eval.runner.attempts import WorkingJob, failure_of
from ipad_eval.runner.clocks import THIS_PROCESS, Hang
from ipad_eval.runner.job import Attempt, Execution, Failure, Item, Job
from ipad_eval.runner.planner_files import first_difference
from ipad_eval.runner.planners import PlannerSpec
from ipad_eval.runner.worker import Interrupted, PlannerChanged, Worker
from ipad_sim.core.planning import Planner

_POLL_S = 0.1
_FRAMES_SHOWN = 12


def run_in_process(
    job: Job, items: Mapping[int, Item], queue: deque[int], execution: Execution, marker: Path
) -> Generator[tuple[int, Attempt], None, None]:
    """Try the items that `queue` indexes. The caller may add to it after each answer.

    The file `marker` holds the current index, so that a crash of this process can be traced.
    """
    working = WorkingJob(job, _worker(execution.device, execution))
    with _Watchdog() as watchdog:
        try:
            while queue:
                index = queue.popleft()
                marker.write_text(str(index))
                with watchdog.watching():
                    attempt = working.attempt(items[index])
                if watchdog.failure:
                    attempt = Attempt(items[index].id, watchdog.failure)
                    # It was interrupted at an arbitrary point, so its state cannot be trusted.
                    working.worker.cleanup.close()
                    working = WorkingJob(job, _worker(execution.device, execution))
                marker.unlink()
                yield index, attempt
        finally:
            marker.unlink(missing_ok=True)
            working.worker.cleanup.close()


def load_here(spec: PlannerSpec, execution: Execution) -> Planner:
    """Make a planner on the driver, to check its declarations before any worker starts."""
    worker = _worker("cpu", execution)
    if spec.checkpoint and execution.device == "cuda":
        spec = spec.without("cuda_graph")  # The driver need have no GPU.
    with worker.cleanup, _Watchdog() as watchdog, watchdog.watching():
        planner = worker.load_planner(spec)
    files = worker.take_planner_files()
    if name := first_difference(spec.read, files):  # A gate loads it again for its repeats.
        raise PlannerChanged.in_file(name)
    spec.read.update({name: files[name] for name in files if name not in spec.named})
    return planner


def _worker(device: str, execution: Execution) -> Worker:
    return Worker(0, device, {}, THIS_PROCESS, execution.planner_timeout_s)


class _Watchdog:
    """Interrupts the main thread once a limit has passed, even in a blocking call.

    Attributes:
        failure: Set if the latest `watching` block was interrupted.
    """

    def __init__(self) -> None:
        self.failure: Failure | None = None
        self._hang: tuple[Hang, str] | None = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, args=[threading.get_ident()])

    def __enter__(self) -> "_Watchdog":
        THIS_PROCESS.reset()
        if threading.current_thread() is threading.main_thread():  # No other takes signals.
            self._previous_handler = signal.signal(signal.SIGUSR1, self._interrupt)
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._thread.is_alive():
            self._stopped.set()
            self._thread.join()
            signal.signal(signal.SIGUSR1, self._previous_handler)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self.failure = self._hang = None
        try:
            yield
        except Interrupted:
            THIS_PROCESS.reset()
        if self._hang:  # Also if the planner swallowed the interruption, and answered late.
            self.failure = failure_of(*self._hang)

    def _watch(self, main_thread: int) -> None:
        while not self._stopped.wait(_POLL_S):
            if _is_debugged(sys._current_frames()[main_thread]):
                THIS_PROCESS.lift_limits()
            if THIS_PROCESS.overdue():
                signal.pthread_kill(main_thread, signal.SIGUSR1)

    def _interrupt(self, _signal: int, frame: FrameType | None) -> None:
        if hang := THIS_PROCESS.overdue():
            self._hang = self._hang or (hang, "".join(traceback.format_stack(frame, _FRAMES_SHOWN)))
            raise Interrupted


def _is_debugged(frame: FrameType) -> bool:
    """pdb and its relatives are built on bdb, and the debuggers of editors on pydevd.

    A notebook's kernel imports pydevd whether or not anyone is debugging.
    """
    modules = (each.f_globals.get("__name__") for each, _ in traceback.walk_stack(frame))
    attached = getattr(sys.modules.get("pydevd"), "get_global_debugger", lambda: None)
    return attached() is not None or "bdb" in modules
