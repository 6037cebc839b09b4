"""A job that squares numbers, and misbehaves on request. As a script, it is a driver."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from ipad_eval.runner.dispatch import run_job
from ipad_eval.runner.job import Execution, Item, Job, Outcome
from ipad_sim.core.errors import InputError

ITEMS = [Item(f"n{number}", number, cost=10 - number) for number in range(6)]
RESULTS = [{"square": number**2} for number in range(6)]


@dataclass
class Squares(Job):
    """`tricks` names a method by item. `notes` is a folder that the test can watch."""

    notes: Path
    tricks: dict = field(default_factory=dict)

    def start(self, worker):
        if "set-up" in self.tricks:
            raise InputError("no such town")

        def square(item):
            with (self.notes / "log").open("a") as log:
                print(item.id, file=log)
            if trick := self.tricks.get(item.id):
                getattr(self, trick)(worker, item)
            return Outcome({"square": item.payload**2}, {f"files/{item.id}": b"x" * item.payload})

        return square

    def first_time(self, item):
        return started(self.notes).count(item.id) == 1

    def die_once(self, worker, item):
        if self.first_time(item):
            os.kill(os.getpid(), signal.SIGKILL)

    def stall_once(self, worker, item):
        """Start a daemon as Bench2Drive starts CARLA, tell the test who is running, and wait."""
        if self.first_time(item):
            daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
            (self.notes / "part").write_text(f"{os.getpid()} {os.getppid()} {daemon.pid}")
            (self.notes / "part").rename(self.notes / "stalled")
            time.sleep(600)

    def stall(self, worker, item):
        time.sleep(600)

    def planner_hangs(self, worker, item):
        with worker.planner_call():
            while True:
                pass

    def planner_hangs_in_c(self, worker, item):
        with worker.planner_call():
            ctypes.PyDLL(None).sleep(600)  # Holds the interpreter's lock.

    def planner_exits(self, worker, item):
        with worker.planner_call():
            os._exit(7)

    def planner_raises(self, worker, item):
        with worker.planner_call():
            raise KeyError("front")

    def bad_input(self, worker, item):
        raise InputError("a.jpg is truncated")


def started(notes):
    return (notes / "log").read_text().split()


def run(job, out, items=ITEMS, identity=None, **execution):
    """The records after one start of the job."""
    options = {"kind": "toy", "identity": identity or {}, "execution": Execution(**execution)}
    with run_job(job, items, out, **options) as finished:
        return list(finished.records())


if __name__ == "__main__":
    from tests.runner import toy_job

    notes, workers, trick = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    toy_job.run(toy_job.Squares(notes, {"n3": trick}), notes / "out", workers=workers)
