"""The worker's side of a job: its planner, its files, and one attempt at an item."""

import functools
import random
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from mmap import mmap
from pathlib import Path

import numpy as np

from ipad_eval.runner.job import SET_UP_TIMEOUT_S, Failure, Fault, Item, Job, Outcome
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim.core.errors import InputError, PlannerError
from ipad_sim.core.planning import Observation, Plan, Planner


class Clocks:
    """When a worker began its item and its planner call, in memory that a watcher can share."""

    SIZE = 16
    _ITEM, _PLANNER = range(2)

    def __init__(self, memory: mmap | bytearray) -> None:
        self._began = np.frombuffer(memory, dtype=np.float64)

    def reset(self) -> None:
        self._began[:] = 0.0

    def begin_item(self) -> None:
        self._began[self._ITEM] = time.monotonic()

    @property
    def in_planner(self) -> bool:
        return bool(self._began[self._PLANNER])

    @contextmanager
    def planner_call(self) -> Iterator[None]:
        self._began[self._PLANNER] = time.monotonic()
        try:
            yield
        finally:
            self._began[self._PLANNER] = 0.0

    def overdue(self, item: Item, sent_at: float, planner_timeout_s: float) -> Failure | None:
        """The failure to record if a limit has passed. `sent_at` is when the item was given."""
        item_began, call_began = self._began.tolist()
        now = time.monotonic()
        if call_began and now - call_began > planner_timeout_s:
            message = (
                f"The planner hung: no answer within {planner_timeout_s:g} s. "
                "If it is only slow, raise --planner-timeout."
            )
            return Failure(Fault.PLANNER, message, transient=True)
        if item_began and now - item_began > item.deadline_s:
            message = f"The worker hung: not finished within {item.deadline_s:g} s."
            return Failure(Fault.INFRASTRUCTURE, message, transient=True)
        if not item_began and now - sent_at > SET_UP_TIMEOUT_S:
            message = f"The worker hung: not set up within {SET_UP_TIMEOUT_S:g} s."
            return Failure(Fault.INFRASTRUCTURE, message, transient=True)
        return None


class Worker:
    """What a job may ask of the process that it runs in.

    Attributes:
        slot: From 0 to the number of workers less one. A replacement keeps the slot.
        device: `cpu` or `cuda`.
        cleanup: Closed when the worker ends in an orderly way.
    """

    def __init__(
        self, job: Job, slot: int, device: str, copies: Mapping[Path, Path], clocks: Clocks
    ) -> None:
        self.slot = slot
        self.device = device
        self.cleanup = ExitStack()
        self._job = job
        self._copies = copies
        self._clocks = clocks
        self._do: Callable[[Item], Outcome | Failure] | None = None

    def local(self, path: Path) -> Path:
        """Where one of the job's `inputs` is on this node."""
        return self._copies.get(path, path)

    def load_planner(self, spec: PlannerSpec) -> Planner:
        """Load a planner whose calls are timed, and whose errors are told from ours."""
        planner = spec.load(self.device, self.local)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # The order of a sum, and so its value, depends on threads.
        plan, reset = planner.plan, planner.reset

        @functools.wraps(plan)
        def watched_plan(observation: Observation) -> Plan:
            with self.planner_call():
                answer = plan(observation)
                if not isinstance(answer, Plan):
                    raise TypeError(f"plan() must return a Plan, not {type(answer).__name__}")
                return answer

        @functools.wraps(reset)
        def watched_reset(seed: int) -> None:
            _seed_global_generators(seed)
            with self.planner_call():
                reset(seed)

        # Shadowing the methods, unlike a wrapper, keeps the planner's class and other methods.
        vars(planner).update(plan=watched_plan, reset=watched_reset)
        return planner

    @contextmanager
    def planner_call(self) -> Iterator[None]:
        """Apply the planner's time limit to a block, and blame the planner for its errors."""
        try:
            with self._clocks.planner_call():
                yield
        except (Exception, SystemExit) as error:
            raise PlannerError(_summary(error)) from error

    def attempt(self, item: Item) -> Outcome | Failure:
        """Try an item, after setting the job up if need be. Only set-up raises: `InputError`."""
        if self._do is None:
            try:
                self._do = self._job.start(self)
            except InputError:
                raise
            except Exception as error:
                raise InputError(f"A worker could not be set up: {_summary(error)}") from error
        self._clocks.begin_item()
        try:
            return self._do(item)
        except PlannerError as error:
            cause: BaseException = error
            while isinstance(cause, PlannerError) and cause.__cause__:
                cause = cause.__cause__
            stack = "".join(traceback.format_exception(cause))
            return Failure(Fault.PLANNER, f"The planner raised {_summary(cause)}", stack)
        except InputError as error:
            return Failure(Fault.INPUT, str(error))
        except Exception as error:
            return Failure(Fault.INFRASTRUCTURE, _summary(error), traceback.format_exc(), True)


def _summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _seed_global_generators(seed: int) -> None:
    """Keep a planner that draws from them from depending on what its worker ran before."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
