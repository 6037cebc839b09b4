"""CPU time and peak memory of `ipad drive` with the expert, by the length of the route.

Each route is the start of one random tour of a town, with a `ControlLoss` every 100 m. The 100 m
route stands for the fixed cost of the command, and the others are given beyond that.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from ipad_eval.results.official_records import read_records
from ipad_sim.episode.corridor import trace
from ipad_sim.maps import Route, ScenarioSpec, load_town, write_routes
from ipad_sim.world.paths import TRACE_JUNCTION
from ipad_sim.world.table import X, Y, Z

LENGTHS_M = (100, 1000, 10_000)


def tour(town, length_m):
    """A line with a row for each metre, which meets no dead end."""
    start = town.locate(250, -1.75)
    for seed in range(1000):
        line = trace(start, length_m, np.random.default_rng(seed).random(length_m))
        if len(line) >= length_m:
            return line
    raise SystemExit("Every tour met a dead end.")


def route_along(town, line):
    rows = line[::10]
    rows = rows[rows[:, TRACE_JUNCTION] < 0]
    specs = [
        ScenarioSpec("ControlLoss", f"ControlLoss_{index}", row[:Z], row[Z])
        for index, row in enumerate(rows[1:-5:10])
    ]
    return Route("tour", town.name, rows[:, (X, Y, Z)], tuple(specs))


def measure(route, folder):
    """CPU seconds, peak MiB and the score."""
    folder.mkdir()
    write_routes(folder / "route.xml", [route])
    command = [Path(sys.executable).with_name("ipad"), "drive", folder / "route.xml"]
    command += ["--planner", "expert", "--workers", "0", "--no-replays", "--out", folder / "run"]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit("The drive failed.")
    [record] = read_records(folder / "run/results.json")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, record.scores.score_composed


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    town = load_town("Millbrook")
    line = tour(town, LENGTHS_M[-1])
    with tempfile.TemporaryDirectory() as scratch:
        measure(route_along(town, line[: LENGTHS_M[0]]), Path(scratch, "compiling"))
        figures = [
            measure(route_along(town, line[:length_m]), Path(scratch, str(length_m)))
            for length_m in LENGTHS_M
        ]
    fixed_s, fixed_mib, _ = figures[0]
    print(f"Fixed: {fixed_s:.1f} s and {fixed_mib:.0f} MiB.")
    for length_m, (cpu_s, peak_mib, score) in zip(LENGTHS_M[1:], figures[1:], strict=True):
        km = (length_m - LENGTHS_M[0]) / 1000
        print(
            f"{length_m / 1000:g} km: {(cpu_s - fixed_s) / km:.2f} s and",
            f"{(peak_mib - fixed_mib) / km:.1f} MiB a km. Score {score:.1f}.",
        )


if __name__ == "__main__":
    main()
