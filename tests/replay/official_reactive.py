"""Cache and score `crossroads` scenes with the official code. Runs in NAVSIM v2.2's interpreter.

NUPLAN_MAPS_ROOT=ROOT/maps python official_reactive.py ROOT

ROOT holds the logs and `proposals.npz`. It gets `metric_cache`, and `official.npz` with each
scene's sub-scores (N, 8) and the poses (N, 41, V, 3) of the vehicles of its present frame.
"""

import pickle
import sys
from pathlib import Path

import navsim
import numpy as np
from hydra.utils import instantiate
from navsim.common.dataclasses import Scene, SensorConfig, Trajectory
from navsim.evaluate.pdm_score import pdm_score
from navsim.planning.metric_caching.metric_cache_processor import MetricCacheProcessor
from navsim.planning.scenario_builder.navsim_scenario import NavSimScenario
from navsim.planning.simulation.planner.pdm_planner.scoring import pdm_scorer
from navsim.planning.simulation.planner.pdm_planner.simulation.pdm_simulator import PDMSimulator
from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling
from omegaconf import OmegaConf

SAMPLING = TrajectorySampling(num_poses=40, interval_length=0.1)
SETTINGS = "planning/script/config/common/traffic_agents_policy/navsim_IDM_traffic_agents.yaml"
SUB_SCORES = (
    "no_at_fault_collisions",
    "drivable_area_compliance",
    "driving_direction_compliance",
    "traffic_light_compliance",
    "ego_progress",
    "time_to_collision_within_bound",
    "lane_keeping",
    "history_comfort",
)


class Watched:
    """The official traffic, which keeps what it simulated. The human's is then simulated once."""

    def __init__(self):
        settings = OmegaConf.load(Path(navsim.__file__).parent / SETTINGS).reactive
        self.policy, self.runs = instantiate(settings, SAMPLING), {}

    def simulate_environment(self, states, cache):
        if states.tobytes() not in self.runs:
            self.runs[states.tobytes()] = self.policy.simulate_environment(states, cache)
        return self.runs[states.tobytes()]


def vehicle_poses(frames):
    tokens = [
        item.track_token
        for item in frames[0].tracked_objects
        if item.tracked_object_type.value == 0
    ]
    poses = [
        {item.track_token: item.center.serialize() for item in frame.tracked_objects}
        for frame in frames
    ]
    return [[frame.get(token, [np.nan] * 3) for token in tokens] for frame in poses]


root, results = Path(sys.argv[1]), {}
proposals = np.load(root / "proposals.npz")
scorer = pdm_scorer.PDMScorer(SAMPLING, pdm_scorer.PDMScorerConfig(human_penalty_filter=True))
for log in sorted(root.glob("navsim_logs/test/*.pkl")):
    frames = pickle.loads(log.read_bytes())
    scene = Scene.from_scene_dict_list(frames, None, 4, 8, SensorConfig.build_no_sensors())
    scenario = NavSimScenario(scene, str(root / "maps"), "nuplan-maps-v1.0")
    cache = MetricCacheProcessor(root / "metric_cache", True, SAMPLING).compute_metric_cache(
        scenario
    )
    cache.dump()
    traffic, scores, poses = Watched(), [], []
    try:
        for plan in proposals[scenario.token]:
            simulator = PDMSimulator(SAMPLING)
            result, states = pdm_score(
                cache, Trajectory(plan), SAMPLING, simulator, scorer, traffic
            )
            scores.append([result[name].iloc[0] for name in SUB_SCORES])
            poses.append(vehicle_poses(traffic.runs[states.tobytes()]))
    except AssertionError as error:
        results[f"{scenario.token} failure"] = str(error)
    else:
        results |= {f"{scenario.token} scores": scores, f"{scenario.token} poses": poses}
np.savez(root / "official.npz", **results)
