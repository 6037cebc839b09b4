"""One worker against two on a suite, from the command's start to its end.

The peer is the machine's own limit: how much two unrelated processes slow each other down.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from ipad_eval.results.reading import read_results
from ipad_sim import Plan, Planner

BUSY_LOOP = [sys.executable, "-c", "sum(n * n for n in range(50_000_000))"]


class Waiting(Planner):
    """Drives straight on, and waits as for a GPU, so that its speed is not the processor's."""

    def plan(self, observation):
        time.sleep(0.05)
        return Plan(np.arange(1, 9)[:, None] * [6.0, 0, 0])


def seconds(*commands):
    """Wall time of commands that run side by side."""
    began = time.perf_counter()
    processes = [
        subprocess.Popen(each, stdout=subprocess.DEVNULL, cwd=Path(__file__).parent)
        for each in commands
    ]
    if any(process.wait() not in (0, 1) for process in processes):
        sys.exit("a run was incomplete")
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--planner", default="expert", help="or workers:Waiting")
    parser.add_argument("--routes", default="all")
    parser.add_argument("--seeds", type=int, default=1, help="more make a longer suite")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, times_s = Path(scratch), {}
        suite = {"seeds": list(range(options.seeds)), "scenarios": [{"routes": options.routes}]}
        (folder / "suite.yaml").write_text(json.dumps(suite))
        command = [sys.executable, "-m", "ipad_eval.cli", "regress", folder / "suite.yaml"]
        command += ["--planner", options.planner, "--no-replays"]
        for workers in ("2", "1"):  # Cold caches count against two workers.
            times_s[workers] = seconds([*command, "--workers", workers, "--out", folder / workers])
        results = read_results(folder / "1")
        equal = results == read_results(folder / "2")
    print(
        f"{len(results.results)} drives: {times_s['1']:.1f} s with one worker, "
        f"{times_s['2']:.1f} s with two: {times_s['1'] / times_s['2']:.2f} times as fast. "
        f"Equal results: {equal}"
    )
    limit = 2 * seconds(BUSY_LOOP) / seconds(BUSY_LOOP, BUSY_LOOP)
    print(f"two unrelated busy processes: {limit:.2f} times as fast as one")


if __name__ == "__main__":
    main()
