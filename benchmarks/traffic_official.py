"""The official side of `traffic.py`, run by an interpreter that imports NAVSIM v2.2.

For each line `[metric cache, poses]` on standard input, it prints the CPU seconds that scoring the
plan in reactive traffic took, and the score without extended comfort.
"""

import json
import lzma
import pickle
import sys
import time
from pathlib import Path

import navsim
import numpy as np
from hydra.utils import instantiate
from navsim.common.dataclasses import Trajectory
from navsim.evaluate.pdm_score import pdm_score
from navsim.planning.simulation.planner.pdm_planner.scoring import pdm_scorer
from navsim.planning.simulation.planner.pdm_planner.simulation.pdm_simulator import PDMSimulator
from nuplan.common.maps.maps_datatypes import SemanticMapLayer
from nuplan.common.maps.nuplan_map.map_factory import get_maps_api
from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling
from omegaconf import OmegaConf

SETTINGS = "planning/script/config/common/traffic_agents_policy/navsim_IDM_traffic_agents.yaml"

sampling = TrajectorySampling(num_poses=40, interval_length=0.1)
settings = OmegaConf.load(Path(navsim.__file__).parent / SETTINGS).reactive
traffic = instantiate(settings, sampling, map_root_override=sys.argv[1])
scorer = pdm_scorer.PDMScorer(sampling, pdm_scorer.PDMScorerConfig(human_penalty_filter=True))
for line in sys.stdin:
    path, poses = json.loads(line)
    cache = pickle.loads(lzma.decompress(Path(path).read_bytes()))
    city = cache.map_parameters
    lanes = get_maps_api(sys.argv[1], city.map_version, city.map_name)
    layers = [SemanticMapLayer[name] for name in ("LANE", "LANE_CONNECTOR", "INTERSECTION")]
    lanes.get_proximal_map_objects(cache.ego_state.center, 50, layers)  # Loads them.
    started = time.process_time()
    plan = Trajectory(np.array(poses))
    result, _ = pdm_score(cache, plan, sampling, PDMSimulator(sampling), scorer, traffic)
    seconds, row = time.process_time() - started, result.iloc[0]
    weights = row.weighted_metrics_array[:-1]
    score = row.multiplicative_metrics_prod * np.average(row.weighted_metrics[:-1], weights=weights)
    print(json.dumps([seconds, score]), flush=True)
