"""A drive, written to its file and read back, against the drive as it was."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hasty_planners import Seeing

from ipad_eval.results.drive_scripts import page_script
from ipad_eval.results.drives import drives_of
from ipad_eval.runner.store import Run
from ipad_sim import Control, InputError, Plan, load_drive
from ipad_sim.core.geometry import wrap_angle
from ipad_sim.core.keyframes import keyframes
from ipad_sim.drivers.loop import drive
from ipad_sim.episode.meter import _nearest, _turn_rates
from ipad_sim.episode.stored.recorder import Recorder
from ipad_sim.maps import load_town
from ipad_sim.scenarios import start_episode
from ipad_sim.sensors.town_cameras import CameraRenderer
from tests.closed_loop.staged import empty_road, recorded, route_of
from tests.manual.pages import blocks, ipad_commands
from tests.runner.commands import ipad


def read_back(whole, folder):
    (folder / "drive.npz").write_bytes(whole.to_bytes())
    return load_drive(folder / "drive.npz")


@pytest.fixture(scope="module")
def junction(tmp_path_factory):
    """A drive among traffic and changing lights: its steps, its recorder, and its stored self."""
    route, planner = route_of("SignalizedJunctionLeftTurn"), Seeing()
    episode = start_episode(load_town(route.town), route, max_steps=400)
    recorder, steps = Recorder(episode, planner.cameras), []
    for step in drive(episode, planner):
        recorder.add(step.control, step.plan, replanned=step.replanned)
        steps.append(step)
    return steps, recorder, read_back(recorder.drive(), tmp_path_factory.mktemp("stored"))


def test_every_actor_and_light_comes_back_at_every_step(junction):
    _, recorder, stored = junction
    assert len(stored) == len(recorder.states)
    assert len({state.lights.tobytes() for state in recorder.states}) > 1
    for step, true in enumerate(recorder.states):
        state = stored.state(step)
        assert state.time_s == true.time_s
        np.testing.assert_array_equal(state.lights, true.lights)
        np.testing.assert_allclose(state.ego.pose, true.ego.pose, atol=0.001)
        for name in ("ids", "kinds", "colours", "lamps"):
            np.testing.assert_array_equal(getattr(state.actors, name), getattr(true.actors, name))
        np.testing.assert_allclose(state.actors.sizes_m, true.actors.sizes_m, atol=0.001)
        errors = state.actors.poses - true.actors.poses
        slack = np.maximum(np.hypot(*(true.actors.poses[:, :2] - true.ego.pose[:2]).T) / 10, 1)
        assert (0.013 * slack > np.abs(errors[:, :2]).T).all()
        assert (np.abs(wrap_angle(errors[:, 2])) < 0.003 * slack).all()
    assert len(stored.actors()["id"]) == sum(len(s.actors.ids) for s in recorder.states) > 500
    with pytest.raises(InputError, match="no step -1"):
        stored.state(-1)


def test_every_plan_and_proposal_comes_back(junction):
    steps, _, stored = junction
    proposals, plans = stored.proposals(), stored.plans()
    for number, step in enumerate(steps):
        plan = stored.plan(number)
        assert (plan is not None) == step.replanned
        for name in ("poses", "proposals", "scores", "key_agents") if plan else ():
            np.testing.assert_allclose(getattr(plan, name), getattr(step.plan, name), atol=0.011)
    rows = (proposals["step"] == 20) & (proposals["proposal"] == 5)
    np.testing.assert_allclose(
        proposals["y_m"][rows], steps[20].plan.proposals[5, :, 1], atol=0.011
    )
    np.testing.assert_allclose(proposals["score"][rows], -2, atol=0.01)
    np.testing.assert_allclose(plans["ahead_s"][plans["step"] == 20], steps[20].plan.times_s)


def test_gaps_and_times_to_collision_follow_from_the_stored_actors(junction):
    _, recorder, stored = junction
    true, found, before = recorder.meter.log(), [], stored.state(0).actors
    for state in map(stored.state, range(len(stored))):
        ego, now = state.ego, state.actors
        motion = (*ego.pose.tolist(), ego.elevation_m, ego.speed_mps, ego.yaw_rate_radps)
        rates = _turn_rates(now.ids, now.poses, before.ids, before.poses)
        bodies = now.poses, now.elevations_m, now.sizes_m, now.velocities_mps
        found.append(_nearest(motion, *bodies, rates))
        before = now
    gaps_m, times_s = np.array(found).T
    apart, urgent = true.gaps_m > 0, true.times_to_collision_s < 3
    np.testing.assert_allclose(gaps_m[apart], true.gaps_m[apart], atol=0.03, rtol=0.003)
    assert urgent.sum() > 10
    assert np.median(np.abs(times_s - true.times_to_collision_s)[urgent]) < 0.02


def test_the_cameras_can_be_drawn_again(junction):
    steps, _, stored = junction
    town, seed = load_town(stored.header["town"]), stored.header["seed"]
    renderer = CameraRenderer(town, stored.cameras, stored.weather(60), seed=seed)
    image = renderer.render(stored.state(60))["front"].astype(int)
    errors = [np.abs(image - steps[at].observation.images["front"]).mean() for at in (60, 65)]
    assert errors[0] < 0.3 < errors[1]


def test_what_the_planner_was_told_comes_back(junction):
    steps, _, stored = junction
    for step in stored.planned_steps:
        told, true = stored.observation(step), steps[step].observation
        assert (told.command, told.time_s) == (true.command, true.time_s)
        np.testing.assert_allclose(
            told.sparse_route.points_m, true.sparse_route.points_m, atol=0.02
        )
        for name in ("velocity_mps", "acceleration_mps2", "target_point_m"):
            np.testing.assert_allclose(getattr(told, name), getattr(true, name), atol=0.02)


def test_a_run_is_measured_again_without_its_planner(tmp_path):
    routes = "HardBreakRoute.1,DynamicObjectCrossing.1"
    options = ["--planner", "hasty_planners:Hasty", "--workers", 0, "--no-replays"]
    assert (
        ipad("drive", "all", "--routes-subset", routes, "--out", tmp_path, *options).returncode == 0
    )
    for result in drives_of(Run.read(tmp_path)):
        path = tmp_path / f"drives/{result.route}.npz"
        assert load_drive(str(path)).measures() == pytest.approx(result.measures.values, abs=0.02)

        with np.load(path, allow_pickle=False) as file:
            columns = json.loads(file["header"].tobytes())["tables"]["ego"]
            line = file["ego"][list(columns).index("speed_mps")]
        speeds_mps = line.cumsum().cumsum() * columns["speed_mps"]["unit"]
        traced = np.genfromtxt(tmp_path / f"traces/{result.route}.csv", delimiter=",", names=True)
        np.testing.assert_allclose(speeds_mps[:-1], traced["speed_mps"], atol=0.0001)


def test_plans_of_any_shape_and_value_are_kept(tmp_path):
    recorder = recorded(empty_road(max_steps=5), lambda _: Control(0, 0, 1))
    odd = np.array([[[np.nan, 1, 0]], [[np.inf, 5e8, 0]], [[-1e300, 2, 0]]])
    recorder.plans = {
        0: Plan(np.ones((1, 3)), 0.1, odd, [np.nan, 3e-7, 1e-7], np.full((2, 1, 4, 2), np.nan)),
        1: None,
        2: Plan(np.full((30, 3), 2.0), proposals=np.ones((2, 30, 3))),
        3: Plan(np.ones((2, 3)), proposals=np.empty((0, 2, 3)), scores=[]),
    }
    stored = read_back(recorder.drive(), tmp_path)
    first = stored.plan(0)
    np.testing.assert_allclose(first.proposals[:, 0, 1], [1, 5e8, 2])
    np.testing.assert_allclose(first.scores, [np.nan, 3e-7, 1e-7], rtol=1e-4)
    assert np.isnan(first.proposals[:2, 0, 0]).all() and np.isnan(first.key_agents).all()
    assert (stored.plan(1), stored.plan(2).scores, stored.plan(3).proposals) == (None, None, None)
    assert stored.plan(2).proposals.shape == (2, 30, 3)
    assert len(stored.proposals()["score"]) == 63
    assert len(stored.actors()["id"]) == 0


def test_many_restless_proposals_lose_precision_and_none_is_dropped(tmp_path):
    recorder = recorded(empty_road(max_steps=400), lambda _: Control(0, 0, 1))
    rng, ahead = np.random.default_rng(0), np.arange(1, 9)[:, None]
    for step in range(400):
        proposals = rng.normal((3, 0, 0), (1, 0.2, 0.02), (64, 1, 3)) * ahead
        recorder.plans[step] = Plan(proposals[0], proposals=proposals, scores=rng.random(64))
    whole = recorder.drive()
    stored = read_back(whole, tmp_path)
    content = (tmp_path / "drive.npz").read_bytes()
    assert len(content) + len(page_script(whole, content, [])) <= 200_000
    unit_m = stored.header["tables"]["proposal_poses"]["x_m"]["unit"]
    assert np.abs(stored.plan(399).proposals - proposals).max() <= unit_m / 2
    np.testing.assert_allclose(stored.plan(399).poses, proposals[0], atol=0.005)


def test_a_damaged_or_newer_file_is_refused(junction, tmp_path, monkeypatch):
    path, content = tmp_path / "drive.npz", junction[2].to_bytes()
    for damaged in (b"", content[:-200], content[:900] + bytes(50) + content[950:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"drive\.npz: is damaged"):
            load_drive(path)
    np.savez(path, header=np.array([object()]))
    with pytest.raises(InputError, match="is not an ipad-drive drive"):
        load_drive(path)
    monkeypatch.setattr("ipad_sim.episode.stored.layout.FORMAT_VERSION", 9)
    with pytest.raises(InputError, match="Upgrade ipad-drive"):
        read_back(replace(junction[2]), tmp_path)


def test_keyframes_keep_every_row_within_tolerance():
    rng = np.random.default_rng(1)
    at, slack = np.tile(rng.uniform(0.1, 1, 500).cumsum(), 2), rng.uniform(1, 3, 1000)
    values = np.column_stack([rng.normal(0, 0.02, 1000).cumsum().cumsum(), np.arange(1000) // 70])
    rows = keyframes(np.arange(1000) // 500, at, values, [0.2, 0], slack)
    assert len(rows) < 400
    for own in (np.arange(500), np.arange(500, 1000)):
        kept = np.intersect1d(rows, own)
        smooth, stepped = (np.interp(at[own], at[kept], column[kept]) for column in values.T)
        assert (np.abs(smooth - values[own, 0]) <= 0.2 * slack[own] + 1e-9).all()
        np.testing.assert_array_equal(stepped, values[own, 1])


def test_the_manuals_examples(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    [command] = ipad_commands(*blocks("docs/stored-drives.md", "sh"))
    assert ipad(*command, "--workers", 0).returncode == 0
    names = {}
    for source in blocks("docs/stored-drives.md", "python"):
        exec(source, names)
    assert "speed_mps" in capsys.readouterr().out
    np.testing.assert_array_equal(names["speeds_mps"], names["drive"].log().speeds_mps)
