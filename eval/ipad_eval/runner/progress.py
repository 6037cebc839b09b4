"""Progress on standard error: a bar on a terminal, and an occasional line in a log."""

import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_LOG_PERIOD_S = 15.0


class ProgressLog:
    """Counts finished items, and estimates the time left from their costs."""

    def __init__(self, title: str, count: int, done: int, cost_left: float) -> None:
        self._title, self._count, self._done = title, count, done
        self._cost_done, self._cost = 0.0, cost_left
        self._began: float | None = None
        self._logged = time.monotonic()
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._bar = Progress(
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task(self._status(), total=count, completed=done)

    def __enter__(self) -> "ProgressLog":
        self._bar.start()
        return self

    def __exit__(self, ending: type[BaseException] | None, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()
        if ending is KeyboardInterrupt:
            self.say(f"Stopped after {self._done:,} of {self._count:,}. The same command resumes.")

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=not self._console.is_terminal)

    def advance(self, cost: float) -> None:
        self._done += 1
        if self._began is None:  # The first item's time is mostly the workers' start.
            self._began, self._cost = time.monotonic(), self._cost - cost
        else:
            self._cost_done += cost
        if self._console.is_terminal:
            self._bar.update(self._task, completed=self._done, description=self._status())
        elif time.monotonic() - self._logged > _LOG_PERIOD_S:
            self._logged = time.monotonic()
            self.say(self._status())

    def skip(self, count: int, cost: float) -> None:
        """Count items that turn out to have their results already."""
        self._done, self._cost = self._done + count, self._cost - cost

    def _status(self) -> str:
        status = f"{self._title}: {self._done:,} of {self._count:,}"
        if self._began is None or not self._cost_done:
            return status
        left_s = (time.monotonic() - self._began) * max(self._cost / self._cost_done - 1, 0)
        return f"{status}, about {timedelta(seconds=round(left_s))} left"
