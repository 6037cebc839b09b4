"""End a local Ray's processes along with the driver.

After `kill -9` of the driver, Ray's two agents would stay for a minute and its folder for good.
This file, run as a script, waits for the driver's end of a pipe to close and then removes them.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress

import psutil


def start_sweeper(folder: str, processes: Iterable[psutil.Process]) -> subprocess.Popen[bytes]:
    """A context manager. The sweep happens when its block ends, or this process does."""
    command = [sys.executable, "-E", __file__, folder, *(str(each.pid) for each in processes)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


def _sweep(folder: str, pids: Iterable[int]) -> None:
    processes = []  # psutil remembers when each began, so a reused id is never signalled.
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(pid))
    sys.stdin.read()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _sweep(sys.argv[1], map(int, sys.argv[2:]))
