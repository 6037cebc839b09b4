"""Every candidate that the official v2.2 scorer was run on with reactive traffic."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ipad_sim import score_proposals
from ipad_sim.core.geometry import HEADING
from ipad_sim.replay.collisions import STEP
from ipad_sim.replay.reactive.driving import ReactiveTraffic
from ipad_sim.replay.rules import EPDMS, EXTENDED_COMFORT, PROGRESS
from ipad_sim.replay.scorer import rank_paths
from ipad_sim.replay.tracker import resample_reference


def assert_close(ours, theirs, name=""):
    assert_allclose(ours, theirs, rtol=0, atol=1e-6, err_msg=name)


@pytest.fixture(scope="module")
def goldens(reference):
    return dict(np.load(reference / "navsim" / "two_stage" / "reactive.npz"))


@pytest.fixture(scope="module")
def cases(goldens, epdms_scenes):
    """Each scene, with its row of the goldens and our result."""
    rows = {token: row for row, token in enumerate(goldens["tokens"])}
    assert len(rows) == 76

    def score(token, **options):
        proposals = goldens["trajectories"][rows[token]]
        return score_proposals(epdms_scenes[token], proposals, **options)

    return [
        (
            epdms_scenes[token],
            {name: array[row] for name, array in goldens.items() if name != "sub_score_names"},
            score(token, traffic="reactive", previous=score(before) if before else None),
        )
        for (token, row), before in zip(rows.items(), goldens["previous_tokens"])
    ]


def test_scores_and_infractions(cases):
    for _, golden, result in cases:
        for name in (*EPDMS.sub_scores, "score"):
            assert_close(getattr(result, name), golden[name], name)
        alone = EPDMS.total({**result.sub_scores, EXTENDED_COMFORT: np.full(8, np.nan)})
        assert_close(alone, golden["score_without_extended_comfort"])
        assert_close(result.raw_progress_m, golden["raw_progress"])
        assert_array_equal(result.collision[:, STEP], golden["collision_time_index"])
        assert_array_equal(result.near_collision[:, STEP], golden["ttc_time_index"])


def test_without_the_human_filter(goldens, cases):
    for scene, golden, _ in cases:
        proposals = golden["trajectories"]
        result = score_proposals(scene, proposals, traffic="reactive", human_filter=False)
        for name, values in zip(goldens["sub_score_names"], golden["unfiltered_sub_scores"].T):
            assert_close(result.sub_scores[name], values, name)


def test_the_human_as_the_filter_sees_it(goldens, cases):
    """The official filter scores the human without a past, and against no one's progress."""
    for scene, golden, _ in cases:
        alone = replace(scene, past_states=None)
        human = score_proposals(alone, [scene.expert_poses], traffic="reactive", human_filter=False)
        theirs = dict(zip(goldens["sub_score_names"], golden["human_sub_scores"]))
        assert theirs.pop(PROGRESS) == 1
        for name, value in theirs.items():
            assert_close(human.sub_scores[name], value, name)


def test_the_reference_in_each_candidates_traffic(goldens, cases):
    for scene, golden, result in cases:
        for name, values in zip(goldens["sub_score_names"], golden["reference_sub_scores"].T):
            assert_close(result.reference_sub_scores[name], values, name)
        path = resample_reference(scene, scene.reference_poses, EPDMS)[None]
        assert_close(
            rank_paths(scene, path, EPDMS).raw_progress_m, golden["reference_raw_progress"]
        )


def test_every_vehicle_at_every_step(reference, epdms_scenes):
    goldens = np.load(reference / "navsim" / "two_stage" / "reactive_tracks.npz")
    assert len(goldens["tokens"]) == 13
    for token in goldens["tokens"]:
        scene = epdms_scenes[token]
        rows = [scene.tracks.ids.index(name) for name in goldens[f"{token}/track_tokens"]]
        driven = [rows.index(row) for row in scene.traffic.driven]
        traffic = ReactiveTraffic(scene, EPDMS.steps)
        for states, theirs in zip(goldens[f"{token}/ego_states"], goldens[f"{token}/vehicles"]):
            ours = traffic.run(states[None].copy())[0, rows].swapaxes(0, 1)
            ours[..., HEADING] -= 2 * np.pi * np.rint((ours - theirs[..., :3])[..., 2] / 2 / np.pi)
            assert_close(ours, theirs[..., :3], token)
            assert_close(traffic.last_speeds_mps, theirs[:, driven, 3], token)
