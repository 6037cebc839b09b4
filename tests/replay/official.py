"""Score one of `stress_scenes` with the official code. Runs in NAVSIM's interpreter, v1.1 or v2.2.

python official.py FOLDER...

Each folder holds `scene.npz`, and gets the official `metric_cache.pkl` and `scores.npz`.
"""

import dataclasses
import sys
from pathlib import Path

import numpy as np
import shapely
from navsim.common.dataclasses import Trajectory
from navsim.evaluate.pdm_score import pdm_score
from navsim.planning.metric_caching.metric_cache import MetricCache
from navsim.planning.simulation.planner.pdm_planner.observation import (
    pdm_observation,
    pdm_occupancy_map,
)
from navsim.planning.simulation.planner.pdm_planner.scoring import pdm_scorer
from navsim.planning.simulation.planner.pdm_planner.simulation.pdm_simulator import PDMSimulator
from navsim.planning.simulation.planner.pdm_planner.utils.pdm_path import PDMPath
from nuplan.common.actor_state.agent import Agent
from nuplan.common.actor_state.ego_state import EgoState
from nuplan.common.actor_state.oriented_box import OrientedBox
from nuplan.common.actor_state.scene_object import SceneObjectMetadata
from nuplan.common.actor_state.state_representation import StateSE2, StateVector2D, TimePoint
from nuplan.common.actor_state.static_object import StaticObject
from nuplan.common.actor_state.tracked_objects import TrackedObjects
from nuplan.common.actor_state.tracked_objects_types import TrackedObjectType
from nuplan.common.actor_state.vehicle_parameters import get_pacifica_parameters
from nuplan.common.maps.maps_datatypes import SemanticMapLayer
from nuplan.planning.simulation.observation.observation_type import DetectionsTracks
from nuplan.planning.simulation.trajectory.interpolated_trajectory import InterpolatedTrajectory
from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling

FIELDS = [field.name for field in dataclasses.fields(MetricCache)]
VERSION_2 = "past_human_trajectory" in FIELDS
SAMPLING = TrajectorySampling(num_poses=40, interval_length=0.1)
LANE, ROUTE, INTERSECTION = 2, 4, 8


def ego_state(state, time_us):
    return EgoState.build_from_rear_axle(
        StateSE2(*state[:3]),
        StateVector2D(*state[3:5]),
        StateVector2D(*state[5:7]),
        0.0,
        TimePoint(int(time_us)),
        get_pacifica_parameters(),
    )


def detections(arrays, step):
    objects = []
    for track, pose in enumerate(arrays["track_poses"][:, step]):
        if np.isnan(pose).any():
            continue
        box = OrientedBox(StateSE2(*pose), *arrays["track_sizes"][track], 1.5)
        metadata = SceneObjectMetadata(0, f"{track}-{step}", None, str(track))
        if arrays["is_agent"][track]:
            velocity = StateVector2D(arrays["track_speeds"][track], 0.0)
            objects.append(Agent(TrackedObjectType.VEHICLE, box, velocity, metadata))
        else:
            objects.append(StaticObject(TrackedObjectType.TRAFFIC_CONE, box, metadata))
    return DetectionsTracks(TrackedObjects(objects))


def metric_cache(arrays, path):
    past = [ego_state(*pair) for pair in zip(arrays["past"], arrays["times_us"])]
    plan = [
        ego_state([*pose, 0, 0, 0, 0], arrays["times_us"][-1] + 100_000 * step)
        for step, pose in enumerate(arrays["reference"])
    ]
    tokens = [str(index) for index in range(len(arrays["areas"]))]
    layers = [
        SemanticMapLayer[
            "LANE" if area & LANE else "INTERSECTION" if area & INTERSECTION else "ROADBLOCK"
        ]
        for area in arrays["areas"]
    ]
    extra = {"extend_observation_for_ttc": False} if VERSION_2 else {}
    observation = pdm_observation.PDMObservation(SAMPLING, SAMPLING, 100, 1, **extra)
    parts = dict.fromkeys(FIELDS)
    if VERSION_2:
        from navsim.common.enums import SceneFrameType

        lights = shapely.polygons(arrays["lights"])
        observation._occupancy_maps_tl = [
            ([f"red_light_{index}" for index in np.flatnonzero(red)], lights[red])
            for red in arrays["red"].T
        ]
        parts["scene_type"] = SceneFrameType.ORIGINAL
        parts["human_trajectory"] = Trajectory(arrays["human"])
        parts["past_human_trajectory"] = InterpolatedTrajectory(past)
    steps = range(41 if VERSION_2 else 51)
    observation.update_detections_tracks([detections(arrays, step) for step in steps])
    parts.update(
        file_path=path,
        trajectory=InterpolatedTrajectory(plan),
        ego_state=past[-1],
        observation=observation,
        centerline=PDMPath([StateSE2(*pose) for pose in arrays["centerline"]]),
        route_lane_ids=[token for token, area in zip(tokens, arrays["areas"]) if area & ROUTE],
        drivable_area_map=pdm_occupancy_map.PDMDrivableMap(
            tokens, layers, shapely.polygons(arrays["outlines"])
        ),
    )
    return MetricCache(**parts)


def score(cache, poses):
    """The official result's fields, and which of the six comfort bounds held."""
    checks = []
    is_comfortable = pdm_scorer.ego_is_comfortable

    def watch(*arguments):
        checks.append(is_comfortable(*arguments))
        return checks[-1]

    pdm_scorer.ego_is_comfortable = watch
    inputs = cache, Trajectory(poses), SAMPLING, PDMSimulator(SAMPLING)
    if VERSION_2:
        from navsim.traffic_agents_policies.log_replay_traffic_agents import LogReplayTrafficAgents

        config = pdm_scorer.PDMScorerConfig(human_penalty_filter=True)
        scorer = pdm_scorer.PDMScorer(SAMPLING, config)
        result = pdm_score(*inputs, scorer, LogReplayTrafficAgents(SAMPLING))[0].iloc[0].to_dict()
    else:
        result = dataclasses.asdict(pdm_score(*inputs, pdm_scorer.PDMScorer(SAMPLING)))
    pdm_scorer.ego_is_comfortable = is_comfortable
    return {**result, "comfort_checks": checks[0][1]}


for folder in map(Path, sys.argv[1:]):
    arrays = dict(np.load(folder / "scene.npz"))
    cache = metric_cache(arrays, folder / "metric_cache.pkl")
    cache.dump()
    rows = [score(cache, poses) for poses in arrays["proposals"]]
    np.savez(folder / "scores.npz", **{name: [row[name] for row in rows] for name in rows[0]})
