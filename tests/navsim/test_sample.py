"""`ipad sample` writes logs and a map that agree with each other. Its tutorial scores them."""

import numpy as np
import pytest

from ipad_sim import Command, load_split, score_proposals
from tests.runner.commands import ipad


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    root = tmp_path_factory.mktemp("données 1")
    done = ipad("sample", root)
    split = load_split("sample", data=root, metric="epdms")
    assert f"Wrote {len(split)} simulated scenes" in done.stdout
    return split


def test_the_logged_drive_keeps_to_the_map_and_clear_of_the_logged_objects(sample):
    for token in sample.tokens:
        human = sample.human_poses(token)[None]
        result = score_proposals(sample.scene(token), human, human_filter=False)
        assert result.no_at_fault_collisions == result.drivable_area_compliance == 1, token


def test_the_logged_speed_and_command_foretell_the_drive(sample):
    turns = set()
    for token in sample.tokens:
        seen, poses = sample.observation(token), sample.human_poses(token)
        assert poses[0, 0] == pytest.approx(seen.velocity_mps[0] / 2, abs=1.5)
        if seen.command is not Command.STRAIGHT and abs(poses[-1, 1]) > 2:
            turns.add((seen.command, np.sign(poses[-1, 1])))
    assert turns == {(Command.LEFT, 1), (Command.RIGHT, -1)}


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for place in (tmp_path, tmp_path / "notes.txt"):
        done = ipad("sample", place)
        assert (done.returncode, "new or empty folder" in done.stderr) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
