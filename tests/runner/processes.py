"""Waiting for the processes that a test has started."""

import time
from contextlib import suppress

import psutil


def wait_until(condition, patience_s=300):
    deadline = time.monotonic() + patience_s
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)


def stalled_processes(notes, driver=None):
    """The worker, its guardian and its daemon, once the toy job has stalled."""
    wait_until(lambda: (notes / "stalled").exists() or (driver and driver.poll() is not None))
    return [psutil.Process(int(pid)) for pid in (notes / "stalled").read_text().split()]


def wait_until_gone(processes):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    assert processes
    wait_until(lambda: not any(map(alive, processes)), patience_s=30)
