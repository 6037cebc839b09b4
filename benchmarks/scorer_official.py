"""Time NAVSIM v1.1's own scorer for `scorer.py`, which runs this file in NAVSIM's interpreter.

Each line of input names a metric cache and a golden file. Each line of output is a JSON object.
"""

import json
import lzma
import pickle
import sys
import time

import numpy as np
from navsim.common.dataclasses import Trajectory
from navsim.evaluate.pdm_score import get_trajectory_as_array, transform_trajectory
from navsim.planning.simulation.planner.pdm_planner.scoring.pdm_scorer import PDMScorer
from navsim.planning.simulation.planner.pdm_planner.simulation.pdm_simulator import PDMSimulator
from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling

sampling = TrajectorySampling(num_poses=40, interval_length=0.1)
simulator, scorer = PDMSimulator(sampling), PDMScorer(sampling)

for line in sys.stdin:
    cache_path, golden_path = json.loads(line)
    proposals = np.load(golden_path)["trajectories"]
    started = time.process_time()
    with lzma.open(cache_path) as file:
        cache = pickle.load(file)
    loaded = time.process_time()
    ego = cache.ego_state
    plans = [transform_trajectory(Trajectory(poses), ego) for poses in proposals]
    paths = np.stack([get_trajectory_as_array(plan, sampling, ego.time_point) for plan in plans])
    resampled = time.process_time()
    states = simulator.simulate_proposals(paths, ego)
    scores = scorer.score_proposals(
        states, cache.observation, cache.centerline, cache.route_lane_ids, cache.drivable_area_map
    )
    scored = time.process_time()
    times = {"load": loaded - started, "resample": resampled - loaded, "score": scored - resampled}
    print(json.dumps({**times, "scores": scores.tolist()}), flush=True)
