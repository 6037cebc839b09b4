import re
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from ipad_sim import Camera, InputError
from ipad_sim.maps import ScenarioSpec, write_routes
from tests.world import driving as d

SMALL = Camera.mounted("front", width=32, height=16, fov_rad=1.2, position_m=(2.2, 0, 1.6))


def make(folder, route, **options):
    write_routes(folder / "routes.xml", [route])
    return gymnasium.make("IpadDrive-v0", routes=folder / "routes.xml", **options)


@pytest.mark.filterwarnings("error::UserWarning")
def test_it_passes_gymnasiums_checker(tmp_path):
    check_env(make(tmp_path, d.make_route(d.AVENUE), render_mode="rgb_array").unwrapped)


def test_rewards_add_up_to_the_driving_score(tmp_path):
    environment = make(tmp_path, d.make_route(((250, -1.75), (290, -1.75))), cameras=[SMALL])
    observation, _ = environment.reset(seed=0)
    assert observation["images"]["front"].shape == (16, 32, 3)
    total, terminated = 0.0, False
    while not terminated:
        action = np.array(d.pursue(environment.unwrapped.episode), np.float32)
        observation, reward, terminated, truncated, info = environment.step(action)
        total += reward
        assert not truncated
        assert observation in environment.observation_space
    assert info["record"].success
    assert total == pytest.approx(100)


@pytest.mark.filterwarnings("error::UserWarning")
def test_without_cameras_it_passes_the_checker_too(tmp_path):
    check_env(make(tmp_path, d.make_route(d.AVENUE), cameras=()).unwrapped)


def test_the_info_of_any_step_tells_how_to_repeat_the_run():
    first, second = (gymnasium.make("IpadDrive-v0", cameras=(), max_steps=60) for _ in range(2))
    first.reset()
    steps = [first.step([0.0, 0.8, 0.0]) for _ in range(60)]
    info = steps[30][-1]
    assert (info["time_s"], info["infractions"]) == (1.55, ())
    assert info["score"] == pytest.approx(sum(step[1] for step in steps[:31]))
    assert [step[3] for step in steps] == [False] * 59 + [True]
    second.reset(options={"route": info["route"], "seed": info["seed"]})
    for step in steps[:-1]:
        np.testing.assert_equal(second.step([0.0, 0.8, 0.0]), step)
    seen, again = (each.unwrapped.episode.state.actors for each in (first, second))
    assert seen.colours.tolist() == again.colours.tolist()


def test_routes_that_cannot_run_are_refused(tmp_path):
    meteor = ScenarioSpec("Meteor", "Meteor_1", np.array([300, -1.75, 0]), 0.0)
    environment = make(tmp_path, d.make_route(d.STREET, [meteor]))
    with pytest.raises(InputError, match="Meteor"):
        environment.reset()
    with pytest.raises(InputError, match="no route '7'"):
        environment.reset(options={"route": 7})
    with pytest.raises(InputError, match="whole number"):
        environment.reset(options={"seed": 1.5})
    with pytest.raises(InputError, match="not 'rout'"):
        environment.reset(options={"rout": "test"})


def test_a_missing_town_and_twin_cameras_are_refused_before_any_reset(tmp_path):
    with pytest.raises(InputError, match="Atlantis"):
        make(tmp_path, replace(d.make_route(d.STREET), town="Atlantis"))
    with pytest.raises(InputError, match="different names"):
        make(tmp_path, d.make_route(d.STREET), cameras=[SMALL, SMALL])


def test_the_manuals_examples_run():
    manual = (Path(__file__).parents[2] / "docs" / "world.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert len(examples) == 2
    exec("\n".join(examples), {})
