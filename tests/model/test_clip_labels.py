"""Labels on the real clip, against the authors' code, fed from the raw annotations and CARLA's map.

Run with `-s` to see the table of agreement that docs/training.md quotes.
"""

import gzip
import json
import math
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ipad_agent.model.config import preset
from ipad_agent.preprocessing import Preprocessor
from ipad_sim import score_proposals
from ipad_sim.core.cameras import rotation_matrix
from ipad_sim.core.geometry import box_corners, to_world
from ipad_sim.core.vehicle import Vehicle
from ipad_sim.datasets.bench2drive import Bench2DriveSource
from ipad_sim.replay.rules import BENCH2DRIVE
from tests.model.clips import NAME
from tests.model.released_labels import definition

# Their box, about their origin: the lidar.
THEIR_CAR = Vehicle(length_m=4.084, width_m=1.85, wheelbase_m=2.86, rear_axle_to_centre_m=0.39)
FRAMES = range(40, 180, 10)
MAX_BOXES = 12
LIDAR_FROM_CARLA = np.eye(4)[[1, 0, 2, 3]]


def raw_inputs(clip, frame):
    """The lidar's pose in the world, and the actors' corners (A, 6, 4, 2) in its frame.

    The frame is levelled. Theirs pitches with the car, which moves boxes by some centimetres.
    """
    now, *future = (
        json.loads(gzip.decompress((clip / f"anno/{frame + 5 * step:05d}.json.gz").read_bytes()))
        for step in range(7)
    )
    lidar = now["sensors"]["LIDAR_TOP"]
    ego, level = now["bounding_boxes"][0], np.eye(4)
    level[:3, :3] = rotation_matrix(math.radians(ego["rotation"][2]), 0.0)
    level[:3, 3] = ego["location"] + level[:3, :3] @ np.array(lidar["lidar2ego"])[:3, 3]
    lidar_from_world = LIDAR_FROM_CARLA @ np.linalg.inv(level)
    rows, corners = {}, np.zeros((MAX_BOXES, 6, 4, 2))
    for step, annotation in enumerate(future):
        for box in annotation["bounding_boxes"]:
            if box["class"] in ("vehicle", "walker") and abs(box["location"][2]) < 10:
                x, y, _, _ = lidar_from_world @ [*box["center"], 1]
                heading = math.radians(90 - box["rotation"][2] + lidar["rotation"][2])
                row = rows.setdefault(box["id"], len(rows))
                corners[row, step] = box_corners(
                    np.array([x, y, heading]), 2 * np.array(box["extent"])
                )
    return np.diag([1, -1, 1, 1]) @ np.linalg.inv(lidar_from_world), corners


@pytest.mark.filterwarnings("ignore:Validating on")
def test_labels_agree_with_the_released_code(oracle, reference, tmp_path):
    checkout, python = oracle("ipad-checkout"), oracle("navsim-python")
    carla = pytest.importorskip("carla")
    towns, clip = reference / "carla/towns", reference / "carla/dataset" / NAME
    source, frames = Bench2DriveSource(clip, towns), Preprocessor(preset("bench2drive"))
    # Frame 30 is missing, so seven earlier frames are no samples.
    samples = [source.sample(frame - 7, []) for frame in FRAMES]
    assert [int(sample.name[-5:]) for sample in samples] == list(FRAMES)

    rng = np.random.default_rng(0)
    lengths_m = rng.uniform(0.2, 11, (len(samples), 64, 1)) * np.arange(1, 7) / 2
    curvatures = rng.normal(0, 0.012, (len(samples), 64, 1))
    turns = lengths_m * curvatures
    proposals = np.stack([np.sin(turns) / curvatures, (1 - np.cos(turns)) / curvatures, turns], -1)
    map_script = checkout / "Bench2Drive/leaderboard/pad_team_code/gen_mapinfo.py"
    town = carla.Map("Town02", gzip.decompress((towns / "Town02.xodr.gz").read_bytes()).decode())
    world_from_lidar, boxes = zip(*(raw_inputs(clip, frame) for frame in FRAMES), strict=True)
    np.savez(
        tmp_path / "in.npz",
        proposals=frames.poses_from_ego(proposals),
        experts=frames.poses_from_ego(np.array([sample.expert_poses for sample in samples])),
        world_from_lidar=world_from_lidar,
        boxes=boxes,
        lanes=definition(map_script, "get_lanemarkings", {"np": np})(town, 0)[0],
    )
    script = Path(__file__).with_name("released_labels.py")
    subprocess.run(
        [python, script, checkout, tmp_path / "in.npz", tmp_path / "out.npz"], check=True
    )
    theirs = np.load(tmp_path / "out.npz")

    def about_the_lidar(scene, poses):
        ahead = np.array([frames.origin[0], 0, 0])
        state = np.concatenate([to_world(ahead, scene.ego_state[:3]), scene.ego_state[3:]])
        expert = to_world(ahead, scene.expert_poses) - ahead
        scene = replace(scene, vehicle=THEIR_CAR, ego_state=state, expert_poses=expert)
        return score_proposals(scene, to_world(ahead, poses) - ahead)

    def agreement(car, score):
        results = [score(s.scene, poses) for s, poses in zip(samples, proposals, strict=True)]
        ours = np.array([list(result.sub_scores.values()) for result in results]).swapaxes(1, 2)
        same = np.abs(ours - theirs["scores"][..., :-1]) < 0.01
        print(
            car, dict(zip(BENCH2DRIVE.sub_scores, same.mean((0, 1)).round(3).tolist(), strict=True))
        )
        return results, np.moveaxis(same, -1, 0)

    failures = (theirs["scores"][..., [0, 1, 3]] == 0).sum((0, 1))
    print("their failures of NC, DAC and TTC:", failures)
    assert (failures > 20).all()
    agreement("the real car", score_proposals)
    results, (collisions, road, progress, near_collisions, _) = agreement(
        "their car", about_the_lidar
    )
    assert collisions.all()
    assert near_collisions.all()
    assert progress[road].all()
    assert road.mean() > 0.95

    valid, corners = theirs["valid"], theirs["corners"]
    assert (np.array([result.labels.key_agent_valid for result in results]) == valid).all()

    def same_agents(result, scene, proposal):
        ours = frames.points_from_ego(result.labels.key_agent_corners[proposal] + frames.origin[:2])
        return np.allclose(
            *(c[valid[scene, proposal]] for c in (ours, corners[scene, proposal])), atol=5e-3
        )

    for index, proposal in np.ndindex(proposals.shape[:2]):
        result, scene = results[index], samples[index].scene
        if not same_agents(result, index, proposal):
            # Two agents come too close at one step: without our choice, we must make theirs.
            poses = scene.tracks.poses.copy()
            poses[result.near_collision[proposal, 1]] = np.nan
            scene = replace(scene, tracks=replace(scene.tracks, poses=poses))
            assert same_agents(about_the_lidar(scene, proposals[index]), index, proposal)
