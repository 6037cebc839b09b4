"""Time preparing NAVSIM scenes beside the official caching, and watch `ipad score`'s memory.

python benchmarks/navsim_scenes.py REFERENCE/navsim [--navsim-python PATH] [--every N] [--copies N]

Times are CPU time on one thread. The two sides take turns, scene by scene, with their maps loaded.
Each writes its scene to disk. Reading the scene's log, which serves many scenes, is timed apart.
"""

import argparse
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from ipad_sim.datasets.navsim.dataset import Dataset
from ipad_sim.datasets.navsim.splits import read_split
from ipad_sim.replay.rules import EPDMS, PDMS


def ours_s(dataset, moment, rules):
    dataset.prepared_path(moment, rules).unlink(missing_ok=True)
    started = time.process_time()
    dataset.scene(moment, rules)
    return time.process_time() - started


def reading_s(moment):
    started = time.process_time()
    moment.log.annotations(moment.frame)
    return time.process_time() - started


def start_official(python, golden, scratch, script="navsim_official.py", argument="official"):
    """Run a script of this folder on a copy of the maps, with a folder of `scratch` to name."""
    shutil.copytree(golden / "maps", scratch / "maps", copy_function=shutil.copyfile)
    for folder in (scratch / "maps", *(scratch / "maps").rglob("*/")):
        folder.chmod(0o755)  # The devkit writes lock files there.
    one_thread = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
    return subprocess.Popen(
        [python, Path(__file__).with_name(script), scratch / argument],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | one_thread | {"NUPLAN_MAPS_ROOT": str(scratch / "maps")},
    )


def official_s(official, moment):
    if official is None:
        return np.nan
    print(json.dumps([str(moment.log.path), moment.frame]), file=official.stdin, flush=True)
    return float(official.stdout.readline())


def preparation(golden, official, every):
    dataset = Dataset(golden, golden / "maps")
    moments = dataset.select(read_split("golden", golden)).moments
    for moment in {m.location: m for m in moments}.values():
        ours_s(dataset, moment, PDMS), ours_s(dataset, moment, EPDMS), official_s(official, moment)
    times = [
        (reading_s(m), ours_s(dataset, m, PDMS), ours_s(dataset, m, EPDMS), official_s(official, m))
        for m in moments[::every]
    ]
    reading, pdms, epdms, theirs = np.mean(times, axis=0) * 1000
    print(f"Preparing a scene, mean of {len(times)}: PDMS {pdms:.1f} ms, EPDMS {epdms:.1f} ms")
    print(f"Reading its log: {reading:.1f} ms")
    if official:
        print(f"Official v1.1: {theirs:.0f} ms, which is {theirs / pdms:.0f} times as long")


def score_copies(golden, root, copies):
    """Scenes, peak MB and CPU seconds of `ipad score` on copies of the logs under new tokens."""
    (root / "navsim_logs" / "copies").mkdir(parents=True)
    (root / "maps").symlink_to(golden / "maps")
    tokens = read_split("golden", golden).filter.tokens
    for path in (golden / "navsim_logs" / "golden").glob("*.pkl"):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            frames = pickle.loads(path.read_bytes())
        for copy in range(copies):
            renamed = [frame | {"token": f"{frame['token']}-{copy}"} for frame in frames]
            (root / "navsim_logs/copies" / f"{copy}-{path.name}").write_bytes(pickle.dumps(renamed))
    wanted = [f"{token}-{copy}" for token in tokens for copy in range(copies)]
    (root / "all.yaml").write_text(json.dumps({"frame_interval": 1, "tokens": wanted}))
    command = [sys.executable, "-m", "ipad_eval.cli", "score", "--planner", "human", "--workers=0"]
    command += ["--data", root, "--split", root / "all.yaml", "--out", root / "out"]
    process = subprocess.Popen([*command, "--no-pictures"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return len(wanted), peak_mb, usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("golden", type=Path, help="the reference data's navsim folder")
    parser.add_argument("--navsim-python", help="an interpreter that imports NAVSIM v1.1")
    parser.add_argument("--every", type=int, default=3, help="time every Nth scene")
    parser.add_argument("--copies", type=int, default=10, help="of the logs, for the larger run")
    options = parser.parse_args()
    golden = options.golden.resolve()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["IPAD_CACHE"] = str(scratch / "cache")
        os.environ.pop("NUPLAN_MAPS_ROOT", None)
        if options.navsim_python:
            with start_official(options.navsim_python, golden, scratch) as official:
                preparation(golden, official, options.every)
        else:
            preparation(golden, None, options.every)
        for copies in sorted({1, options.copies}):
            scenes, peak_mb, cpu_s = score_copies(golden, scratch / f"copies-{copies}", copies)
            print(f"ipad score, {scenes:,} new scenes: {peak_mb:.0f} MB at most, {cpu_s:.1f} CPU s")


if __name__ == "__main__":
    main()
