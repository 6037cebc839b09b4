"""Every candidate that the official v1.1 and v2.2 scorers were run on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ipad_sim.core.geometry import HEADING, wrap_angle
from ipad_sim.replay.areas import locate
from ipad_sim.replay.collisions import LOOKAHEAD, STEP, TRACK
from ipad_sim.replay.rules import EPDMS, PDMS, PROGRESS
from ipad_sim.replay.scorer import score_proposals
from tests.replay.scenes import asked_on_demand


@pytest.fixture(scope="module")
def cases(reference, pdms_scenes):
    found = []
    for path in sorted((reference / "navsim" / "goldens").glob("*.npz")):
        golden, scene = dict(np.load(path)), pdms_scenes[path.stem]
        found.append((scene, golden, score_proposals(scene, golden["trajectories"])))
    assert sum(len(result.score) for _, _, result in found) == 4864
    return found


def assert_scores_match(result, golden, names):
    for name in names:
        tolerance = 1e-6 if name in (PROGRESS, "score") else 0
        assert_allclose(getattr(result, name), golden[name], rtol=0, atol=tolerance, err_msg=name)


def test_pdms_and_its_sub_scores(cases):
    for scene, golden, result in cases:
        assert result.rules is PDMS
        assert_scores_match(result, golden, (*PDMS.sub_scores, "score"))
        assert_allclose(result.raw_progress_m, golden["raw_progress"], rtol=0, atol=1e-6)
        assert scene.reference_progress_m == pytest.approx(golden["reference_progress"], abs=1e-6)


def test_simulated_states(cases):
    for _, golden, result in cases:
        for error in (
            result.states[:16] - golden["simulated_states"],
            result.states[:, -1] - golden["final_states"],
        ):
            error[..., HEADING] = wrap_angle(error[..., HEADING])
            assert np.abs(error).max() < 1e-6


def test_flags(cases):
    for scene, golden, result in cases:
        footprints = locate(scene, result.states)
        assert_array_equal(footprints.on_road, ~golden["off_road"])
        assert_array_equal(footprints.on_route, ~golden["off_route"])
        assert_array_equal(result.labels.on_road, ~golden["off_road"][:, 1:])
        assert_array_equal(result.labels.on_route, ~golden["off_route"][:, 1:])
        assert_array_equal(asked_on_demand(scene, footprints.boxes)[0], golden["multiple_lanes"])
        assert_array_equal(result.comfort_steps < 0, golden["comfort_checks"])


def test_offending_tracks(cases):
    for scene, golden, result in cases:
        assert_array_equal(result.near_collision[:, LOOKAHEAD], golden["ttc_lookahead_steps"])
        for kind, infractions in (("collision", result.collision), ("ttc", result.near_collision)):
            assert_array_equal(infractions[:, STEP], golden[f"{kind}_time_index"])
            for track, tied in zip(infractions[:, TRACK], golden[f"{kind}_tied_tokens"]):
                assert scene.tracks.ids[track] in tied.split() if tied else track == -1


def test_key_agents_are_those_of_the_released_ipad_code(cases):
    """Its own cache rounds the map, which changes NC for one candidate and TTC for two."""
    differing = compared = 0
    for scene, golden, result in cases:
        names = np.array([*scene.tracks.ids, ""])
        for slot, (kind, infractions) in enumerate(
            (("collision", result.collision), ("ttc", result.near_collision))
        ):
            same_pick = names[infractions[:, TRACK]] == golden[f"{kind}_track_token"]
            valid = result.labels.key_agent_valid[same_pick, :, slot]
            corners = result.labels.key_agent_corners[same_pick, :, slot]
            agrees = (valid == golden["ipad_key_agent_labels"][same_pick, :, slot]).all(axis=1)
            differing += (~agrees).sum()
            both = valid & agrees[:, None]
            theirs = golden["ipad_key_agent_corners"][same_pick, :, slot]
            assert_allclose(corners[both], theirs[both], rtol=0, atol=1e-4)
            assert not corners[~valid].any()
            compared += both.any(axis=1).sum()
    assert differing <= 3
    assert compared > 3500


def test_epdms_and_its_sub_scores(reference, epdms_scenes):
    goldens = dict(np.load(reference / "navsim" / "goldens_v2.npz"))
    proposals = dict(zip(goldens["tokens"], goldens["trajectories"]))
    assert len(proposals) == 76
    for row, (token, before) in enumerate(zip(goldens["tokens"], goldens["previous_tokens"])):
        scene = epdms_scenes[token]
        previous = score_proposals(epdms_scenes[before], proposals[before]) if before else None
        result = score_proposals(scene, proposals[token], previous=previous)
        names = (*EPDMS.sub_scores, "score")
        assert_scores_match(result, {name: goldens[name][row] for name in names}, names)
        unfiltered = np.stack([result.unforgiven[name] for name in goldens["sub_score_names"]], -1)
        assert_allclose(unfiltered, goldens["unfiltered_sub_scores"][row], rtol=0, atol=1e-6)
        assert_allclose(result.raw_progress_m, goldens["raw_progress"][row], rtol=0, atol=1e-6)
