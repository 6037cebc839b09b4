"""What a worker is doing and how long it may take, in memory that another process can watch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from mmap import mmap
from typing import NamedTuple

PLANNER_TIMEOUT_S = 60.0
SET_UP_TIMEOUT_S = 900.0
STALL_TIMEOUT_S = 120.0
"""A simulator in another process that makes no tick for longer has hung."""


class Activity(IntEnum):
    IDLE = 0
    SETTING_UP = 1
    WORKING = 2
    MAKING_PLANNER = 3
    IN_PLANNER = 4


_RAISE_IT = "If it is only slow, raise --planner-timeout."
_HANGS = {
    Activity.SETTING_UP: "The worker hung: not set up within {:g} s.",
    Activity.WORKING: "The worker hung: not finished within {:g} s.",
    Activity.MAKING_PLANNER: "The planner hung: not made within {:g} s. " + _RAISE_IT,
    Activity.IN_PLANNER: "The planner hung: no answer within {:g} s. " + _RAISE_IT,
}


class Hang(NamedTuple):
    """A limit that has passed."""

    activity: Activity
    message: str


class Clocks:
    """Two clocks: the worker's, for its set-up or its item, and the planner's, for one call."""

    _WORKER, _PLANNER, _DEBUGGED = 0, 3, 6
    _ACTIVITY, _LIMIT, _BEGAN = range(3)
    SIZE = 7 * 8

    def __init__(self, memory: mmap | None = None) -> None:
        """By default, the memory is shared with processes that are forked later."""
        self._values = memoryview(memory or mmap(-1, self.SIZE)).cast("d")

    @property
    def activity(self) -> Activity:
        return Activity(int(self._values[self._PLANNER] or self._values[self._WORKER]))

    @contextmanager
    def timing(self, activity: Activity, limit_s: float) -> Iterator[None]:
        """Run the clock of that activity for the length of the block."""
        clock = self._PLANNER if activity >= Activity.MAKING_PLANNER else self._WORKER
        self._values[clock + self._BEGAN] = time.monotonic()
        self._values[clock + self._LIMIT] = limit_s
        self._values[clock + self._ACTIVITY] = activity  # Last, since a watcher reads it first.
        try:
            yield
        finally:
            self._values[clock + self._ACTIVITY] = Activity.IDLE

    def note_progress(self) -> None:
        """Give a planner that is being made its whole time again."""
        if self.activity is Activity.MAKING_PLANNER:
            self._values[self._PLANNER + self._BEGAN] = time.monotonic()

    def lift_limits(self) -> None:
        """Until the next `reset`, nothing is overdue: someone is at a debugger's prompt."""
        self._values[self._DEBUGGED] = 1.0

    def reset(self) -> None:
        for place in (self._WORKER, self._PLANNER, self._DEBUGGED):
            self._values[place] = 0.0

    def overdue(self) -> Hang | None:
        now, values = time.monotonic(), self._values.tolist()
        for clock in (self._PLANNER, self._WORKER):
            activity, limit_s, began = values[clock : clock + 3]
            if activity and now - began > limit_s and not values[self._DEBUGGED]:
                late = Activity(int(activity))
                return Hang(late, _HANGS[late].format(limit_s))
        return None


THIS_PROCESS = Clocks()
"""Of the work that `--workers 0` does."""
