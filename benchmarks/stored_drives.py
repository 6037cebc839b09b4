"""What storing drives adds to a run's time and to its folder.

Routes are driven in this process and not filmed, which makes the share of storing largest. CPU
time is taken around everything that only storing needs: noting each step, making the tables,
finding the circumstances, and encoding and writing the drive's file and the report's script.
`--copies 4` gives each of a planner's proposals three more, stretched and bent at random in every
plan, which compress worse than a network's own.
"""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from ipad_eval.backends import embedded
from ipad_eval.backends.request import Request, Trial
from ipad_eval.jobs.drive import drive_routes
from ipad_eval.results.drives import drives_of
from ipad_eval.results.stored_drives import drive_path, script_path
from ipad_eval.runner.job import Execution
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim.episode.meter import Meter
from ipad_sim.episode.stored.recorder import Recorder
from ipad_sim.io.files import write_bytes
from ipad_sim.maps import read_routes

WARM_UP = "ControlLoss.1"


def timed(owner, name, spent, key):
    function = getattr(owner, name)

    def wrapper(*arguments, **options):
        began = time.process_time()
        try:
            return function(*arguments, **options)
        finally:
            spent[key] += time.process_time() - began

    return mock.patch.object(owner, name, wrapper)


def with_copies(add, copies):
    rng = np.random.default_rng(0)

    def wrapper(self, control, plan, *, replanned):
        if replanned and plan and plan.proposals is not None:
            more = np.tile(plan.proposals, (copies - 1, 1, 1))
            more *= rng.normal(1, 0.05, (len(more), 1, 1))
            more[..., 1] += more[..., 0] * rng.normal(0, 0.01, (len(more), 1))
            scores = np.append(plan.scores, rng.choice(plan.scores, len(more)))
            plan = replace(plan, proposals=np.concatenate([plan.proposals, more]), scores=scores)
        add(self, control, plan, replanned=replanned)

    return wrapper


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routes")
    parser.add_argument("--routes-subset")
    parser.add_argument("--towns", type=Path)
    parser.add_argument("--planner", default="expert")
    parser.add_argument("--copies", type=int, default=1)
    asked = parser.parse_args()
    trials = [Trial(r, asked.routes) for r in read_routes(asked.routes, subset=asked.routes_subset)]
    planner = PlannerSpec.resolve(asked.planner, ())
    request = Request(asked.routes, planner, trials, asked.towns, replays=False)

    spent = Counter()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        warm_up = replace(request, trials=[Trial(*read_routes("all", subset=WARM_UP), "all")])
        with drive_routes(warm_up, embedded.Embedded(), Path(scratch, "a"), Execution(workers=0)):
            pass
        stack.enter_context(timed(embedded._DriveJob, "_drive", spent, "all"))
        stack.enter_context(timed(embedded, "_kept", spent, "storing"))
        stack.enter_context(timed(Recorder, "add", spent, "storing"))
        stack.enter_context(timed(Meter, "add", spent, "measuring"))
        if asked.copies > 1:
            stack.enter_context(
                mock.patch.object(Recorder, "add", with_copies(Recorder.add, asked.copies))
            )
        out = Path(scratch, "b")
        run = stack.enter_context(
            drive_routes(request, embedded.Embedded(), out, Execution(workers=0))
        )
        storing_s = spent["storing"] - spent["measuring"]
        rest_s, sizes_kb = spent["all"] - storing_s, []
        for item, drive in zip(run.ids, drives_of(run), strict=True):
            files = [(out / path(item)).read_bytes() for path in (drive_path, script_path)]
            began = time.process_time()
            for content in files:
                write_bytes(Path(scratch, "again"), content)
            storing_s += time.process_time() - began
            sizes_kb.append(sum(map(len, files)) / 1000)
            length_m, duration_s = drive.measures.route_length_m, drive.measures.duration_s
            print(f"{item}: {length_m:.0f} m, {duration_s:.0f} s, {sizes_kb[-1]:.0f} kB")
    print(f"A route takes {np.median(sizes_kb):.0f} kB at the median, {max(sizes_kb):.0f} at most.")
    print(f"Storing adds {storing_s:.2f} s to {rest_s:.2f} s: {storing_s / rest_s:.1%}.")


if __name__ == "__main__":
    main()
