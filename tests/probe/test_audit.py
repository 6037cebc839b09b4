"""Splitting recorded scenes by what their calibrated cameras show."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ipad_eval.jobs.probe.audit import case_among, describe_audit, episode_centres, logged_centres
from ipad_eval.jobs.probe.projection import Case
from ipad_eval.runner.store import Record
from ipad_sim import Camera
from ipad_sim.datasets.navsim.dataset import Dataset
from ipad_sim.datasets.navsim.splits import read_split
from ipad_sim.io.pickles import read_pickle
from ipad_sim.replay.rules import PDMS
from ipad_sim.world.state import ActorKind

# Its focal length is 500 pixels, so 5% of its height is 0.05 of any depth.
CAMERA = Camera.mounted("front", width=1000, height=500, fov_rad=np.pi / 2, position_m=(0, 0, 2))
NEAR = (10, 1, 1)


@pytest.mark.parametrize(
    ("others", "case"),
    [
        ([(20, 0, 1.04)], Case.CONSISTENT),
        ([(20, 0, 0.96)], Case.AMBIGUOUS),
        ([(20, 0, -0.96)], Case.AMBIGUOUS),
        ([(20, 0, -1.04)], Case.COUNTER),
        ([(40, 0, 2), (20, 0, -2), (11, 3, 5), (-5, 0, 1), (5, 9, 1), [np.nan] * 3], Case.COUNTER),
        ([(11, 3, 1), (70, 0, 1)], None),
        ([], None),
    ],
)
def test_the_two_nearest_in_view_decide(others, case):
    assert case_among(CAMERA, np.array([*others, NEAR], float)) is case


def test_a_scene_without_road_users_has_no_case():
    assert case_among(CAMERA, np.zeros((0, 3))) is None


def test_an_episodes_road_users_are_seen_from_the_pitched_ego():
    grade = 0.1  # The ego heads north up it, and so does the car that is 20 m ahead.
    recording = SimpleNamespace(
        frames=np.array([1]),
        ego_poses=np.array([[100.0, 50.0, np.pi / 2]]),
        ego_elevations_m=np.array([7.0]),
        ego_pitches_rad=np.array([np.arctan(grade)]),
        actor_kinds=np.array([ActorKind.CONE, ActorKind.CAR]),
        actor_poses=np.array([[[0, 0, 0], [100, 60, 0]], [[0, 0, 0], [97, 70, 0]]], float),
        actor_elevations_m=np.array([[0, 8.0], [0, 7 + 20 * grade]]),
        actor_sizes_m=np.array([[0.3, 0.3, 0.6], [4.0, 2.0, 1.6]]),
    )
    assert episode_centres(recording, 0) == pytest.approx(np.array([[20.18, 3, 0.8]]), abs=0.01)


def test_logged_road_users_keep_their_logged_centres(reference, monkeypatch, tmp_path):
    monkeypatch.setenv("IPAD_CACHE", str(tmp_path))
    root = reference / "navsim"
    moment = Dataset.at(root).select(read_split("golden", root)).moments[-1]
    boxes = read_pickle(moment.log.path, "a log")[moment.frame]["anns"]
    users = np.isin(boxes["gt_names"], ["vehicle", "pedestrian", "bicycle"])
    assert users.sum() > 5
    assert logged_centres(moment) == pytest.approx(np.array(boxes["gt_boxes"])[users, :3], abs=1e-5)


def test_every_scene_is_accounted_for():
    scenes = [(0, 1.0), (0, 0.8), (0, 0.6), (1, 0.5), (-1, 0.0)]
    records = [
        Record("", {"case": case, "score": score, "cluster": str(number % 2), "notices": []})
        for number, (case, score) in enumerate(scenes)
    ]
    audit = SimpleNamespace(root=Path("logs"), rules=PDMS)
    found = describe_audit(audit, [*records, Record("lost")])
    assert (found["scenes"], found["failed"], found["without_pair"]) == (6, 1, 1)
    assert found["shares"] == {"consistent": 0.75, "counter": 0.25, "ambiguous": 0}
    assert found["score"]["gap"] == pytest.approx(0.3)
    assert found["score"]["ambiguous"] is None
    assert describe_audit(audit, [Record("lost")])["score"]["gap"] is None
