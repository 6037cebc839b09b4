"""A job within one worker: set it up, try an item, and say whose fault a failure was."""

import traceback
from collections.abc import Callable

from ipad_eval.runner.clocks import SET_UP_TIMEOUT_S, Activity, Hang
from ipad_eval.runner.job import Attempt, Failure, Fault, Item, Job, Outcome
from ipad_eval.runner.messages import summary
from ipad_eval.runner.worker import PlannerChanged, Worker
from ipad_sim.core.errors import InputError, PlannerError


class WorkingJob:
    """A job and the worker that does its items."""

    def __init__(self, job: Job, worker: Worker) -> None:
        self.worker = worker
        self._job = job
        self._do: Callable[[Item], Outcome | Failure] | None = None

    def attempt(self, item: Item) -> Attempt:
        """Try an item, after setting the job up if need be. An `InputError` stops the run."""
        worker = self.worker
        self._do = self._do or self._set_up()
        worker.take_plans()
        with worker.clocks.timing(Activity.WORKING, item.deadline_s):
            answer = _answer(self._do, item)
        if isinstance(answer, Failure):  # Only results depend on the planner's files.
            return Attempt(item.id, answer)
        return Attempt(item.id, answer, worker.take_plans(), worker.take_planner_files())

    def _set_up(self) -> Callable[[Item], Outcome | Failure]:
        try:
            with self.worker.clocks.timing(Activity.SETTING_UP, SET_UP_TIMEOUT_S):
                return self._job.start(self.worker)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"A worker could not be set up: {summary(error)}") from error


def failure_of(hang: Hang, stack: str) -> Failure:
    """Raises `InputError` if the planner hung while it was made, since no item could be done."""
    if hang.activity is Activity.MAKING_PLANNER:
        raise InputError(f"{hang.message}\n{stack}".strip())
    fault = Fault.PLANNER if hang.activity is Activity.IN_PLANNER else Fault.INFRASTRUCTURE
    return Failure(fault, hang.message, stack, transient=True)


def _answer(do: Callable[[Item], Outcome | Failure], item: Item) -> Outcome | Failure:
    try:
        return do(item)
    except PlannerError as error:
        cause: BaseException = error
        while isinstance(cause, PlannerError) and cause.__cause__:
            cause = cause.__cause__
        stack = "".join(traceback.format_exception(cause))
        return Failure(Fault.PLANNER, f"The planner raised {summary(cause)}", stack)
    except PlannerChanged:
        raise
    except InputError as error:
        return Failure(Fault.INPUT, str(error))
    except Exception as error:
        return Failure(Fault.INFRASTRUCTURE, summary(error), traceback.format_exc(), True)
