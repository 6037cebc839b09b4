"""Keep a planner that runs in the command's own process from deciding its exit status.

A planner can end that process with any status, hang in compiled code, or leave a thread that never
ends. So the command runs in a forked child, which has the terminal as before. The parent believes
only a status that the command reported, and enforces the limits that the child could not.
"""

import atexit
import ctypes
import faulthandler
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from mmap import mmap
from types import FrameType
from typing import NoReturn

import psutil

from ipad_eval.cli.options import ExitStatus
from ipad_eval.runner.clocks import THIS_PROCESS, Activity
from ipad_eval.runner.messages import ending

_GRACE_S = 5.0
"""For the child to end a hung call by itself, or to exit once it has reported."""
_POLL_S = 0.02
_SAME_CTRL_C_S = 0.5
_PR_SET_PDEATHSIG = 1
_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_REPORTED, _STATUS = range(2)


def run_overseen(command: Callable[[], int]) -> NoReturn:
    """Exit with the status that `command` returns, and with 2 or 3 if it never does."""
    if "bdb" in sys.modules or "pydevd" in sys.modules or threading.active_count() > 1:
        sys.exit(command())  # A debugger follows this process, or a larger program owns it.
    report, parent = mmap(-1, 2), os.getpid()
    sys.stdout.flush()
    if child := os.fork():
        sys.exit(_oversee(child, report))
    _end_with(parent)
    _count_ctrl_c_once()
    faulthandler.register(signal.SIGUSR2, sys.__stderr__ or 2, all_threads=False, chain=True)
    atexit.register(_kill_descendants, os.getpid())  # The first registered is the last called.
    status = command()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):  # Nobody is reading.
            stream.flush()
    report[_STATUS], report[_REPORTED] = status, True
    sys.exit(status)


def _oversee(child: int, report: mmap) -> int:
    received: set[int] = set()

    def forward(number: int, _frame: FrameType | None) -> None:
        received.add(number)
        with suppress(ProcessLookupError):
            os.kill(child, number)

    for number in _FORWARDED:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, forward)
    polls_late, hang = 0, None
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        time.sleep(_POLL_S)
        if polls_late * _POLL_S > _GRACE_S:
            _kill_descendants(child)
            os.kill(child, signal.SIGUSR2 if hang else signal.SIGKILL)  # The first shows its stack.
            time.sleep(_POLL_S * 10)
            os.kill(child, signal.SIGKILL)
        else:
            hang = THIS_PROCESS.overdue()
            polls_late = polls_late + 1 if hang or report[_REPORTED] else 0
    status = os.waitstatus_to_exitcode(ended[1])
    if report[_REPORTED]:
        return report[_STATUS]
    if -status in received:
        signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return _explain(hang.message if hang else None, status)


def _explain(hang: str | None, status: int) -> ExitStatus:
    activity, how = THIS_PROCESS.activity, ending(status)
    if activity is Activity.MAKING_PLANNER:
        cause = hang or f"The planner could not be made: the process {how}."
        print(f"error: {cause}", file=sys.stderr)
        return ExitStatus.BAD_INPUT
    where = ", while in the planner" if activity is Activity.IN_PLANNER else " before the run's end"
    cure = "The same command resumes."
    if activity is not Activity.IDLE:
        cure += " With --workers 1, only the worker would end."
    print(f"error: {hang or f'The process {how}{where}.'} {cure}", file=sys.stderr)
    return ExitStatus.INCOMPLETE


def _end_with(parent: int) -> None:
    """Make `kill -9` of the command end this child too."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_S * 10)
        os.kill(os.getpid(), signal.SIGKILL)

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    else:
        threading.Thread(target=watch, daemon=True).start()


def _count_ctrl_c_once() -> None:
    """It comes from the terminal and again from the parent. The second would spoil the clean-up."""
    latest = -_SAME_CTRL_C_S

    def interrupt(_number: int, _frame: FrameType | None) -> None:
        nonlocal latest
        earlier, latest = latest, time.monotonic()
        if latest - earlier > _SAME_CTRL_C_S:
            raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)


def _kill_descendants(pid: int) -> None:
    """What a planner left running would hold the command's output open."""
    with suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
