"""Time the scorer in log replay on the golden scenes, beside the official one.

python benchmarks/scorer.py REFERENCE/navsim [--navsim-python PATH] [--every N]

Times are CPU time on one thread, except for the thread comparison, which needs an idle machine.
The two scorers take turns, scene by scene, so that changes in load affect both.
"""

import argparse
import hashlib
import json
import os
import subprocess
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ipad_sim import (
    find_metric_caches,
    load_metric_cache,
    load_scene,
    save_scene,
    score_batch,
    score_proposals,
)
from ipad_sim.core.scene import Scene, Tracks
from ipad_sim.replay.rules import EMBEDDED, PDMS
from ipad_sim.replay.scorer import rank_paths
from ipad_sim.replay.tracker import resample

REPEATS = 5


def cpu_ms(function, repeats=REPEATS, clock=time.process_time):
    """The mean of several calls."""
    started = clock()
    for _ in range(repeats):
        function()
    return (clock() - started) * 1000 / repeats


def peak_mb(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def with_labels(scene, poses):
    labels = score_proposals(scene, poses).labels
    return labels.key_agent_corners, labels.key_agent_valid


def start_official(python):
    one_thread = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
    return subprocess.Popen(
        [python, Path(__file__).with_name("scorer_official.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | one_thread,
    )


def side_by_side(caches, goldens, scenes, proposals, official):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for cache, golden, scene, poses in zip(caches, goldens, scenes, proposals, strict=True):
            stored = Path(folder) / scene.token
            save_scene(scene, stored)
            row = {
                "score": cpu_ms(partial(with_labels, scene, poses)),
                "load": cpu_ms(partial(load_scene, stored)),
                "load cache": cpu_ms(partial(load_metric_cache, cache), 1),
            }
            if official:
                print(json.dumps([str(cache), str(golden)]), file=official.stdin, flush=True)
                answer = json.loads(official.stdout.readline())
                # Given one batch, the official scorer normalises progress over it.
                ours = rank_paths(scene, resample(scene, poses, 0.5, PDMS), PDMS).score
                np.testing.assert_allclose(ours, answer.pop("scores"), rtol=0, atol=1e-6)
                row |= {f"official {name}": 1000 * seconds for name, seconds in answer.items()}
            rows.append(row)
    mean = {name: np.mean([row[name] for row in rows]) for name in rows[0]}
    print(f"64 proposals with labels: {mean['score']:.2f} ms")
    print(f"Loading a prepared scene: {mean['load']:.2f} ms")
    print(f"Loading an official cache: {mean['load cache']:.1f} ms")
    if official:
        alone, whole = mean["official score"], mean["official score"] + mean["official resample"]
        print(f"Official, from the same poses: {whole:.0f} ms ({whole / mean['score']:.0f} times)")
        print(f"Official, without resampling: {alone:.0f} ms ({alone / mean['score']:.0f} times)")
        print(f"Official loading: {mean['official load']:.1f} ms")


def training_samples(scenes, proposals):
    """Make a scene on a shared map and score 16 proposals, as training on episodes does."""

    def label(source, poses):
        objects = source.tracks
        every_other = objects.poses[:, :34:2]
        tracks = Tracks(every_other, objects.sizes_m, objects.is_agent, objects.speeds_mps)
        parts = source.road_map, source.vehicle, source.ego_state, tracks, EMBEDDED.step_s
        score_proposals(Scene(*parts, expert_poses=poses[0]), poses, rules=EMBEDDED)

    calls = [partial(label, s, p[:16, :6]) for s, p in zip(scenes, proposals, strict=True)]
    calls[0]()
    print(f"A scene and 16 proposals, embedded rules: {np.mean([*map(cpu_ms, calls)]):.2f} ms")


def threads(scenes, proposals):
    """Beside it, work that never holds the GIL shows what the machine's second core can give."""

    def batch(count):
        score_batch(scenes, proposals, threads=count)

    def hashing(count):
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(hashlib.blake2b, [bytes(10 << 20)] * 2))

    for name, work in (("A batch of all scenes", batch), ("Hashing, for comparison", hashing)):
        rounds = [
            [cpu_ms(partial(work, count), 2, time.perf_counter) for count in (1, 2)]
            for _ in range(9)
        ]
        one, two = np.median(rounds, axis=0)
        print(f"{name}: {one:.1f} ms on one thread, {two:.1f} ms on two ({one / two:.2f} times)")


def scaling(scenes, proposals):
    random = np.random.default_rng(0)
    index = int(np.argmax([len(scene.tracks.poses) for scene in scenes]))
    scene, poses, tracks = scenes[index], proposals[index], scenes[index].tracks

    def more_proposals(times):
        many = np.tile(poses, (times, 1, 1))
        return partial(score_proposals, scene, many + random.normal(0, 0.02, many.shape))

    def more_agents(times):
        rows = np.tile(np.arange(len(tracks.poses)), times)
        moved = tracks.poses[rows] + random.normal(0, [3, 3, 0], (len(rows), 1, 3))
        crowd = Tracks(moved, tracks.sizes_m[rows], tracks.is_agent[rows], tracks.speeds_mps[rows])
        return partial(score_proposals, replace(scene, tracks=crowd), poses)

    def more_scenes(times):
        return partial(score_batch, scenes[:8] * times, np.tile(proposals[:8], (times, 1, 1, 1)))

    for name, size, make, factors in (
        ("proposals", len(poses), more_proposals, (1, 10, 100, 128)),
        ("agents", len(tracks.poses), more_agents, (1, 10)),
        ("scenes", len(scenes[:8]), more_scenes, (1, 10)),
    ):
        for times in factors:
            call = make(times)
            memory_mb = peak_mb(call)
            print(f"{size * times:5} {name}: {cpu_ms(call):7.2f} ms, {memory_mb:6.1f} MB")
    rows = np.arange(16) % len(scenes)
    batch = [scenes[row] for row in rows], np.tile(proposals[rows], (1, 128, 1, 1))
    print(f"16 scenes of 8,192 proposals: {peak_mb(partial(score_batch, *batch)):.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("navsim", type=Path, help="the folder of NAVSIM reference data")
    parser.add_argument("--navsim-python", help="an interpreter that imports NAVSIM v1.1")
    parser.add_argument("--every", type=int, default=1, help="use only every so many scenes")
    options = parser.parse_args()

    caches = list(find_metric_caches(options.navsim / "metric_cache").values())[:: options.every]
    goldens = [options.navsim / "goldens" / f"{cache.parent.name}.npz" for cache in caches]
    scenes = [load_metric_cache(cache) for cache in caches]
    proposals = np.array([np.load(golden)["trajectories"] for golden in goldens], dtype=float)
    with_labels(scenes[0], proposals[0])
    print(f"Means over {len(scenes)} scenes.")
    if options.navsim_python:
        with start_official(options.navsim_python) as official:
            side_by_side(caches, goldens, scenes, proposals, official)
    else:
        side_by_side(caches, goldens, scenes, proposals, None)
    training_samples(scenes, proposals)
    threads(scenes, proposals)
    scaling(scenes, proposals)


if __name__ == "__main__":
    main()
