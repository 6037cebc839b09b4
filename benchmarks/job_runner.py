"""The runner's cost for each item and the driver's memory, beside bare calls to a Ray actor."""

import argparse
import tempfile
import threading
import time
from pathlib import Path

import psutil

from ipad_eval.runner.dispatch import run_job
from ipad_eval.runner.job import Execution, Item, Job, Outcome
from ipad_eval.runner.ray_session import ray_session

RESULT = {"text": "x" * 5000}
"""As large as a route's record, so that a driver that kept results would show it."""


class Trivial(Job):
    def start(self, worker):
        return lambda item: Outcome(RESULT)


def measure(job, count, workers):
    items = [Item(str(number)) for number in range(count)]
    process, memory_mb, finished = psutil.Process(), [], threading.Event()

    def watch_memory():
        while not finished.wait(0.05):
            memory_mb.append(process.memory_info().rss / 1e6)

    watcher = threading.Thread(target=watch_memory, daemon=True)
    watcher.start()
    began, cpu_began = time.perf_counter(), time.process_time()
    with (
        tempfile.TemporaryDirectory() as out,
        run_job(
            job, items, Path(out), kind="trivial", identity={}, execution=Execution(workers)
        ) as run,
    ):
        wall_s, cpu_s = time.perf_counter() - began, time.process_time() - cpu_began
        finished.set()
        assert sum(record.result == RESULT for record in run.records()) == count
    quarters = ", ".join(f"{memory_mb[len(memory_mb) * n // 4 - 1]:.0f}" for n in (1, 2, 3, 4))
    print(
        f"--workers {workers}: {wall_s / count * 1e3:.2f} ms an item with the workers' start "
        f"({cpu_s / count * 1e3:.2f} ms of the driver's CPU); MB after each quarter: {quarters}"
    )


def measure_bare_actor(count):
    import ray

    actor = ray.remote(type("Bare", (), {"call": lambda self: RESULT})).remote()
    ray.get(actor.call.remote())
    began = time.perf_counter()
    for _ in range(count):
        ray.get(actor.call.remote())
    each_ms = (time.perf_counter() - began) / count * 1e3
    print(f"bare Ray actor, storing nothing: {each_ms:.2f} ms a call")


def main():
    from job_runner import Trivial  # Under a name that workers can import.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=10_000)
    count = parser.parse_args().items
    measure(Trivial(), count, 0)
    with ray_session(None, 2):
        for workers in (1, 2):
            measure(Trivial(), count, workers)
        measure_bare_actor(count // 10)


if __name__ == "__main__":
    main()
