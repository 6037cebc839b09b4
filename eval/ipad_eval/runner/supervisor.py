"""A worker in a process of its own, watched from outside.

Each Ray actor is one `Supervisor`. A planner that crashes or hangs, even in compiled code, takes
only the child with it, and the supervisor can say what the child was doing.
"""

import faulthandler
import os
import pickle
import platform
import signal
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from mmap import mmap
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from ipad_eval.runner.attempts import WorkingJob, failure_of
from ipad_eval.runner.clocks import SET_UP_TIMEOUT_S, Activity, Clocks
from ipad_eval.runner.guardian import Guarded
from ipad_eval.runner.job import Attempt, Execution, Failure, Fault, Item
from ipad_eval.runner.machine import ONE_THREAD_FOR_SUMS
from ipad_eval.runner.messages import ending, summary
from ipad_eval.runner.shipping import ShippedInput
from ipad_eval.runner.worker import Worker
from ipad_sim.core.errors import InputError

_POLL_S = 0.05
_GRACE_S = 5.0
_MAX_STACK_BYTES = 8000


class Supervisor:
    """Gives items to a child process, and starts another when that one has ended.

    The job and the items' payloads come pickled, so that only the child imports their modules.
    """

    def __init__(
        self,
        job: bytes,
        slot: int,
        execution: Execution,
        inputs: list[ShippedInput],
        path: list[str],
    ) -> None:
        self._path = path or sys.path
        copies = {each.origin: each.unpack() for each in inputs}
        self._set_up = (job, slot, execution, copies)
        self._child: _Child | None = None

    def ready(self, wanted_version: str) -> InputError | None:
        """Returns once the actor has a place on the cluster."""
        if (found := version("ipad-drive")) == wanted_version:
            return None
        return InputError(
            f"The node {platform.node()} has ipad-drive {found}, and this one {wanted_version}. "
            "Install the same version on every node."
        )

    def attempt(self, item: Item) -> Attempt | InputError:
        """Try an item. An `InputError` means that the run cannot go on."""
        try:
            reply = self._ask(item)
        except InputError as error:
            return error
        return Attempt(item.id, reply) if isinstance(reply, Failure) else reply

    def _ask(self, item: Item) -> Attempt | Failure | InputError:
        if self._child is None or self._child.process.wait(0) is not None:
            self._child = _Child(self._path)
            self._child.connection.send(self._set_up)
        child = self._child
        with suppress(EOFError, ConnectionError):
            child.connection.send(item)
            while child.process.wait(0) is None:
                if child.connection.poll(_POLL_S):
                    reply: Attempt | InputError = child.connection.recv()
                    if isinstance(reply, InputError) or reply.item_id == item.id:
                        return reply
                    message = f"The worker answered for {reply.item_id} instead."
                    return Failure(Fault.INFRASTRUCTURE, message, child.interrupt(), transient=True)
                if hang := child.clocks.overdue():
                    return failure_of(hang, child.interrupt())
        return child.cause_of_death()

    def close(self) -> None:
        """Let the child clean up, and end whatever it leaves."""
        if self._child is not None:
            self._child.connection.close()
            self._child.process.wait(_GRACE_S)
            self._child.process.kill()


class _Child:
    def __init__(self, path: list[str]) -> None:
        self.connection, theirs = Pipe()
        self._stack = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the child
        with theirs, tempfile.TemporaryFile() as shared:
            shared.truncate(Clocks.SIZE)
            self.clocks = Clocks(mmap(shared.fileno(), Clocks.SIZE))
            descriptors = (theirs.fileno(), shared.fileno(), self._stack.fileno())
            environment = {
                **os.environ,
                **ONE_THREAD_FOR_SUMS,
                "NUMBA_NUM_THREADS": "1",
                "OPENCV_FOR_THREADS_NUM": "1",
                "PYTHONPATH": os.pathsep.join(path),
                "PYTHONBREAKPOINT": "0",  # It has no terminal, and Ray's debugger opens a port.
                "PYTHONSAFEPATH": "1",
                "PYTHONUNBUFFERED": "1",
            }
            self.process = Guarded(
                [sys.executable, "-m", __name__, *map(str, descriptors)],
                env=environment,
                pass_fds=descriptors,
            )
        deadline = time.monotonic() + SET_UP_TIMEOUT_S
        while not self.connection.poll(_POLL_S):
            if self.process.wait(0) is not None or time.monotonic() > deadline:
                raise ChildProcessError("The worker's process did not start.")
        self._pid: int = self.connection.recv()

    def interrupt(self) -> str:
        """End the child, and return where it was."""
        with suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGUSR1)
        self.process.wait(_GRACE_S)
        self.process.kill()
        return self._read_stack()

    def cause_of_death(self) -> Failure:
        status = self.process.wait(_GRACE_S)
        self.process.kill()
        how = "closed its connection" if status is None else ending(status)
        activity = self.clocks.activity
        if activity is Activity.MAKING_PLANNER and status != -signal.SIGKILL:
            raise InputError(f"The planner could not be made: the worker {how}.")
        if activity is Activity.IN_PLANNER:
            fault, message = Fault.PLANNER, f"The worker {how}, while in the planner."
        else:
            fault, message = Fault.INFRASTRUCTURE, f"The worker {how}."
        return Failure(fault, message, self._read_stack(), transient=True)

    def _read_stack(self) -> str:
        return os.pread(self._stack.fileno(), _MAX_STACK_BYTES, 0).decode(errors="replace")


def _serve(connection_fd: int, clocks_fd: int, stack_fd: int) -> None:
    """The child's life: do items until the supervisor closes the connection."""
    faulthandler.enable(stack_fd)
    faulthandler.register(signal.SIGUSR1, stack_fd, chain=True)  # Write the stack, then die.
    connection = Connection(connection_fd)
    connection.send(os.getpid())
    for descriptor in (connection_fd, clocks_fd, stack_fd):
        os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=connection.close)  # A planner's child must never answer.
    job, slot, execution, copies = connection.recv()
    clocks = Clocks(mmap(clocks_fd, Clocks.SIZE))
    worker = Worker(slot, execution.device, copies, clocks, execution.planner_timeout_s)
    try:
        working = WorkingJob(pickle.loads(job), worker)
    except Exception as error:  # Dying here would cost three new processes for every item.
        connection.recv()
        connection.send(InputError(f"A worker could not be set up: {summary(error)}"))
        return
    with worker.cleanup, suppress(EOFError):
        while True:
            item = connection.recv()
            item = replace(item, payload=pickle.loads(item.payload))
            try:
                connection.send(working.attempt(item))
            except InputError as error:
                connection.send(error)


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
    os._exit(0)  # Unloading torch takes longer than many items do.
