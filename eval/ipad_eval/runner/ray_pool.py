"""Items on Ray: one supervisor in each actor, and a replacement for any actor that is lost."""

import math
import pickle
import sys
import time
from collections import deque
from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

from ipad_eval.runner.clocks import SET_UP_TIMEOUT_S
from ipad_eval.runner.job import Attempt, Execution, Failure, Fault, Item, Job
from ipad_eval.runner.ray_session import ray_session
from ipad_eval.runner.shipping import ShippedInput
from ipad_eval.runner.supervisor import Supervisor
from ipad_sim.core.errors import InputError, RunStopped

WORKERS_PER_GPU = 4
"""When the user names no number of workers."""

_POLL_S = 1.0
_CLOSE_TIMEOUT_S = 15.0
_MAX_FAILED_STARTS_PER_WORKER = 3


def run_on_ray(
    job: Job, items: Mapping[int, Item], queue: deque[int], execution: Execution, most: int
) -> Generator[tuple[int, Attempt], None, None]:
    """Try the items that `queue` indexes. The caller may add to it after each answer.

    No more than `most` workers are started.
    """
    with ray_session(execution.address, execution.workers, most=most):
        pool = _Pool(job, execution, most)
        try:
            yield from pool.run(items, queue)
        finally:
            pool.close()


@dataclass
class _Actor:
    """An actor that is starting, idle (no `call`) or busy (has an `index`)."""

    number: int
    handle: Any
    call: Any
    index: int | None = None
    give_up_at: float = math.inf


class _Pool:
    def __init__(self, job: Job, execution: Execution, item_count: int) -> None:
        import ray

        self._ray = ray
        resources = ray.cluster_resources()
        cpus, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        on_gpu = execution.device == "cuda"
        may_grow = execution.address and execution.workers  # An autoscaler adds nodes on demand.
        if on_gpu and not gpus and not may_grow:
            raise InputError("--device cuda: Ray finds no GPU. Use --device cpu.")
        most = min(cpus, WORKERS_PER_GPU * gpus) if on_gpu else cpus
        count = min(execution.workers or max(most, 1), item_count)
        options: dict[str, Any] = {"num_cpus": 1, "num_gpus": gpu_share(count, gpus) * on_gpu}
        inputs = [ShippedInput.pack(path) for path in job.inputs()] if execution.address else []
        self._actor_class: Any = ray.remote(**options)(Supervisor)
        self._job = ray.put(pickle.dumps(job))
        self._set_up = (execution, ray.put(inputs), [] if execution.address else sys.path)
        self._actors = [self._start(number) for number in range(count)]
        self._starts_left = _MAX_FAILED_STARTS_PER_WORKER * count

    def run(
        self, items: Mapping[int, Item], queue: deque[int]
    ) -> Generator[tuple[int, Attempt], None, None]:
        last_worked_at = time.monotonic()
        while True:
            for actor in self._actors:
                if actor.call is None and queue:
                    self._give(actor, items, queue.popleft())
            if any(actor.index is not None for actor in self._actors):
                last_worked_at = time.monotonic()
            elif not queue:
                return
            elif time.monotonic() - last_worked_at > SET_UP_TIMEOUT_S:
                raise RunStopped(f"Ray found no room for a worker in {SET_UP_TIMEOUT_S:g} s.")
            calls = [actor.call for actor in self._actors if actor.call is not None]
            finished, _ = self._ray.wait(calls, timeout=_POLL_S)
            for actor in self._actors:
                if actor.call in finished or time.monotonic() > actor.give_up_at:
                    index, reply = actor.index, self._collect(actor)
                    if index is not None:
                        if isinstance(reply, Failure):
                            reply = Attempt(items[index].id, reply)
                        yield index, reply

    def close(self) -> None:
        closing = [actor.handle.close.remote() for actor in self._actors if actor.call is None]
        if closing:
            self._ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_TIMEOUT_S)
        for actor in self._actors:
            self._ray.kill(actor.handle)

    def _start(self, number: int) -> _Actor:
        handle = self._actor_class.remote(self._job, number, *self._set_up)
        return _Actor(number, handle, handle.ready.remote(version("ipad-drive")))

    def _give(self, actor: _Actor, items: Mapping[int, Item], index: int) -> None:
        item = replace(items[index], payload=pickle.dumps(items[index].payload))
        actor.index, actor.call = index, actor.handle.attempt.remote(item)
        # The supervisor enforces the deadline. This one is for a frozen supervisor or node.
        actor.give_up_at = time.monotonic() + item.deadline_s + 2 * SET_UP_TIMEOUT_S

    def _collect(self, actor: _Actor) -> Attempt | Failure:
        """The answer to an actor's call. It is then idle, or replaced."""
        try:
            answer: Attempt | InputError = self._ray.get(actor.call, timeout=_POLL_S)
        except self._ray.exceptions.RayError as error:
            if actor.index is None:
                self._starts_left -= 1
                if self._starts_left <= 0:
                    raise RunStopped(
                        f"Ray's workers cannot start. Every node needs this version of ipad-drive "
                        f"and Python {sys.version.split()[0]}. Ray says: {error}"
                    ) from None
            self._ray.kill(actor.handle)
            self._actors[actor.number] = self._start(actor.number)
            message = f"The worker or its node was lost ({type(error).__name__})."
            return Failure(Fault.INFRASTRUCTURE, message, str(error), transient=True)
        actor.call, actor.index, actor.give_up_at = None, None, math.inf
        if isinstance(answer, InputError):
            raise answer
        return answer


def gpu_share(workers: int, gpus: int) -> float:
    """The fraction of a GPU for each worker, such that all fit. Ray counts in ten-thousandths.

    A cluster with no GPU yet is left to add as many as the workers need.
    """
    sharing = math.ceil(workers / gpus) if gpus else min(workers, WORKERS_PER_GPU)
    return math.floor(10_000 / sharing) / 10_000
