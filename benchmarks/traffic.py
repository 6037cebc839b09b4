"""Time scoring in reactive traffic on the golden scenes, beside the official code.

python benchmarks/traffic.py REFERENCE/navsim [--navsim-v2-python PATH] [--every N]

Times are CPU time on one thread, with the scene and the map loaded. The two sides take turns.
"""

import argparse
import json
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from navsim_scenes import start_official

from ipad_sim import find_metric_caches, load_metric_cache, score_proposals


def time_scene(golden, cache, official):
    """Seconds for one plan, for 64, and for the official code's one."""
    scene = load_metric_cache(cache, maps=golden / "maps")
    proposals = np.load(golden / "goldens" / f"{scene.token}.npz")["trajectories"]
    times = []
    for count in (len(proposals), 1):
        started = time.process_time()
        result = score_proposals(scene, proposals[:count], traffic="reactive")
        times.append(time.process_time() - started)
    if official is None:
        return *times, np.nan
    print(json.dumps([str(cache), proposals[0].tolist()]), file=official.stdin, flush=True)
    official_s, score = json.loads(official.stdout.readline())
    np.testing.assert_allclose(result.score, score, rtol=0, atol=1e-6)
    return *times, official_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("golden", type=Path, help="the reference data's navsim folder")
    parser.add_argument("--navsim-v2-python", help="an interpreter that imports NAVSIM v2.2")
    parser.add_argument("--every", type=int, default=8, help="time every Nth scene")
    options = parser.parse_args()
    golden = options.golden.resolve()
    caches = list(find_metric_caches(golden / "metric_cache_v2").values())[:: options.every]
    time_scene(golden, caches[0], None)
    with ExitStack() as stack:
        official = None
        if python := options.navsim_v2_python:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            process = start_official(python, golden, scratch, "traffic_official.py", "maps")
            official = stack.enter_context(process)
        many, one, theirs = 1000 * np.mean(
            [time_scene(golden, c, official) for c in caches], axis=0
        )
    print(f"Reactive traffic, mean of {len(caches)}: one plan {one:.2f} ms, 64 plans {many:.1f} ms")
    if official:
        print(
            f"Official v2.2, one plan: {theirs:.0f} ms, which is {theirs / one:.0f} times as long"
        )


if __name__ == "__main__":
    main()
