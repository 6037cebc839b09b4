"""What the probe says of a real collision, for planners that are known to have caused it."""

import shutil
import zlib
from dataclasses import replace

import numpy as np
import pytest

from ipad_eval.jobs.probe import collision_words
from ipad_eval.jobs.probe.collisions import inspect, open_failures
from ipad_eval.jobs.probe.safety import safe
from ipad_eval.jobs.probe.stops import straight
from ipad_eval.runner.planners import PlannerSpec
from ipad_sim import Camera, InputError, Plan
from ipad_sim.episode.stored.drive import load_drive
from ipad_sim.maps import load_town
from tests.probe.probe_planners import RECKLESS, Reckless

SPEC = PlannerSpec.resolve(RECKLESS)


@pytest.fixture(scope="module")
def crash(crashed_run):
    (collision, *_) = open_failures(crashed_run, [SPEC], None).collisions
    drive = load_drive(collision.drive)
    return collision, drive, load_town(drive.header["town"])


class Touchy(Reckless):
    """Any pixel of the front camera's earlier frame changes its plan."""

    def plan(self, observation):
        (earlier,) = observation.history
        assert earlier.pose[0] == pytest.approx(-0.5 * earlier.velocity_mps[0], abs=0.5)
        return Plan(straight(zlib.crc32(earlier.images["front"].tobytes()) % 10_000, 6))


class Backward(Reckless):
    cameras = (Camera.mounted("a", width=8, height=8, fov_rad=1, position_m=(0, 0, 2), yaw_rad=3),)


def test_a_planner_that_never_looked_is_said_to_have_ignored_the_car(crash):
    found, picture = inspect(Reckless(), *crash)
    assert found["finding"] == "ignored" and found["safe_proposal_missed"]
    assert [each["before_s"] for each in found["moments"]] == pytest.approx(
        [2.5, 1.5, 0.75], abs=0.11
    )
    for moment in found["moments"]:
        assert not moment["plan_is_safe"] and moment["replanned_within_m"] < 0.05
        assert all(each["change_m"] == 0 for each in moment["without"])
    assert found["moments"][0]["safe_proposals"] == 1 and picture.startswith(b"\x89PNG")
    assert "though it had a safe proposal" in collision_words.sentence(found)


def test_what_a_plan_depended_on_is_named(crash):
    found, _ = inspect(Touchy(), *crash)
    assert found["finding"] == "proposed_not_chosen"
    for moment in found["moments"]:
        for each in moment["without"]:
            seen_ahead = each["hit"] or each.get("camera") == "front"
            assert each["change_m"] > 0 if seen_ahead else each["change_m"] == 0 or each["pixels"]
        assert "the front camera" in collision_words.depended_on(moment)
        assert "the back camera" not in collision_words.depended_on(moment)
    planner = {"run": {"collisions": [found], "notices": []}}
    assert "At 3 of 3 moments" in collision_words.run_warnings(planner)[0]


def test_a_car_that_no_camera_showed_and_a_collision_at_the_start(crash):
    collision, drive, town = crash
    backward = replace(drive, header={**drive.header, "cameras": [Backward.cameras[0].to_json()]})
    assert inspect(Backward(), collision, backward, town)[0]["finding"] == "out_of_view"
    found, picture = inspect(Reckless(), collision._replace(time_s=0.3), drive, town)
    assert (found["finding"], picture) == ("too_early", None)


def test_a_safe_plan_is_one_that_the_car_can_follow_on_the_road(crash):
    collision, drive, town = crash
    impact = round(collision.time_s / 0.05)
    away = np.outer(np.arange(1, 7), [4.0, -3.0, 0.0]) + np.array([0.0, 0.0, -0.64])
    plans = [Plan(straight(0.0, 6)), Plan(straight(30.0, 6)), Plan(away)]
    assert safe(drive, town, impact - 40, impact, plans).tolist() == [True, False, False]
    assert not safe(drive, town, impact - 3, impact, plans[:1]).any()


def test_a_run_of_another_planner_or_without_its_drive_is_refused(crashed_run, tmp_path):
    with pytest.raises(InputError, match=r"driven by another planner.*Reckless"):
        open_failures(crashed_run, [PlannerSpec.resolve("default")], None)
    with pytest.raises(InputError, match="holds no run"):
        open_failures(tmp_path, [SPEC], None)
    copy = shutil.copytree(crashed_run, tmp_path / "copy", ignore=shutil.ignore_patterns("drives"))
    with pytest.raises(InputError, match="is missing"):
        open_failures(copy, [SPEC], None)
