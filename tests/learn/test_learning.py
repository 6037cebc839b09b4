"""Collecting episodes on the bundled town, reading them back, and learning in rounds."""

import shutil
from collections import Counter
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
import shapely

from ipad_agent import load_planner
from ipad_agent.loading import DEFAULT_CHECKPOINT
from ipad_agent.model.checkpoint import Checkpoint
from ipad_agent.training.recipe import Recipe, read_recipe
from ipad_agent.training.sources import ensure_validation
from ipad_eval.jobs.learn import labelling
from ipad_eval.jobs.learn.collect import collect
from ipad_eval.jobs.learn.recorder import record, record_hints, record_sights
from ipad_eval.jobs.learn.rounds import DEFAULT, Curriculum, Turns, learn, recipes_of
from ipad_eval.jobs.learn.settings import RIGS, Collecting
from ipad_eval.runner.job import Execution
from ipad_sim import Control, InputError, Plan, Planner, score_proposals
from ipad_sim.core.geometry import to_world
from ipad_sim.datasets.episode_source import EpisodeSource
from ipad_sim.datasets.episodes import Hints, RecordedEpisode, Recording, episode_bytes
from ipad_sim.datasets.samples import SIGHT_LOG_STEP
from ipad_sim.drivers.course import Course
from ipad_sim.drivers.expert.driver import Expert
from ipad_sim.drivers.expert.sight import in_sight
from ipad_sim.drivers.loop import Observer
from ipad_sim.io.files import write_bytes
from ipad_sim.io.jpeg import decode_jpeg, encode_jpeg
from ipad_sim.io.yaml_files import read_yaml
from ipad_sim.maps import load_town
from ipad_sim.replay.rules import NO_COLLISIONS, TRAFFIC_LIGHTS
from ipad_sim.scenarios import start_episode
from ipad_sim.scenarios.generator import generate_routes
from ipad_sim.sensors.disguise import Disguise
from ipad_sim.world.state import Actors

RIG = RIGS["tiny"]
REFINE = DEFAULT.with_name("refine.yaml")
HERE = Execution(workers=0)
TYPES = ["HardBreakRoute", "VanillaSignalizedTurnEncounterRedLight"]
AT_8_MPS = np.outer(np.arange(1, 7), [4.0, 0, 0])


@pytest.fixture(scope="module")
def routes():
    return generate_routes(load_town("Millbrook"), TYPES, 2, seed=5)


@pytest.fixture(scope="module")
def collected(routes, tmp_path_factory):
    out = tmp_path_factory.mktemp("collected")
    assert collect(
        routes, out, towns=None, student=None, seed=0, execution=HERE, settings=Collecting()
    )
    return out


@pytest.fixture(scope="module")
def samples(collected):
    source = EpisodeSource(collected)
    indices = [*source.training, *source.validation]
    return [source.sample(index, ["front", "back"]) for index in indices]


def test_samples_hold_the_cameras_asked_for(samples):
    images = samples[0].observation.images
    assert {name: image.shape for name, image in images.items()} == {
        "front": (96, 384, 3),
        "back": (48, 128, 3),
    }
    assert images["front"].std() > 5


def test_replay_prefers_the_expert_and_finds_what_it_waits_for(samples):
    replays = [
        score_proposals(sample.scene, np.stack([sample.expert_poses[:6], AT_8_MPS]))
        for sample in samples
    ]
    assert np.mean([replay.score[0] for replay in replays]) > 0.95
    for name in (NO_COLLISIONS, TRAFFIC_LIGHTS):
        expert, reckless = np.array([replay.sub_scores[name] for replay in replays]).T
        assert expert.min() == 1
        assert (reckless == 0).sum() >= 5


def record_drive(world, student):
    driver = labelling.LabellingDriver(world, Observer(world, RIG[-1:]), Expert(), student, None)
    driver.run()
    return record(world, driver.attached[1], driver.frames, driver.moments), driver


def test_the_expert_is_pushed_off_its_line_and_plans_the_way_back(routes):
    world = start_episode(load_town("Millbrook"), routes[0])
    recording, _ = record_drive(world, None)
    course = Course(world.town, world.plan)
    ends = to_world(recording.expert_poses[:, -1], recording.ego_poses)
    off_m, off_later_m = (
        np.abs(course.project(poses, 0, 400)[:, 1]) for poses in (recording.ego_poses, ends)
    )
    assert off_m.max() > 0.3
    assert off_later_m[off_m.argmax()] < 0.1


def test_the_expert_takes_over_from_a_student_that_never_moves(routes):
    class Statue(Planner):
        def plan(self, observation):
            return Plan(np.zeros((6, 3)))

    world = start_episode(load_town("Millbrook"), routes[0])
    recording, _ = record_drive(world, Statue())
    assert world.progress_m > 30
    assert recording.errors_m.max() > 2


def test_a_student_and_its_training_samples_get_the_same_history(routes, tmp_path):
    given = []

    class Remembering(Planner):
        history_s = (1.0, 0.25)

        def plan(self, observation):
            given.append(observation)
            return Plan(AT_8_MPS)

    world = start_episode(load_town("Millbrook"), routes[0])
    recording, driver = record_drive(world, Remembering())
    views = [moment.observation for moment in driver.moments]
    hints = record_hints(driver.frames, driver.moments)
    sights = record_sights(world.town, driver.frames, RIG[-1:], 0.0)
    jpegs = [encode_jpeg(view.images["back"], 90) for view in views]
    path = tmp_path / "episodes" / "a.episode"
    write_bytes(path, episode_bytes(recording, hints, jpegs, sights, RIG[-1:], 90, {"route": "a"}))
    source = EpisodeSource(tmp_path)
    source.use_history(Remembering.history_s)
    fastest = int(recording.speeds_mps.argmax())
    for row, rows in ((0, (0, 0)), (2, (0, 1)), (fastest, (fastest - 4, fastest - 1))):
        history = source.sample(row, ["back"]).observation.history
        for then, stored, live in zip(rows, history, given[row].history, strict=True):
            assert live.images is views[then].images
            np.testing.assert_array_equal(stored.images["back"], decode_jpeg(jpegs[then], ""))
            np.testing.assert_allclose(stored.pose, live.pose, atol=1e-4)
    assert history[0].pose[0] < history[1].pose[0] < -0.5
    with pytest.raises(InputError, match=r"one every 0\.25 s"):
        source.use_history((0.3,))

    thinned = replace(recording, frames=np.minimum(2 * recording.frames, recording.frames[-1]))
    write_bytes(path, episode_bytes(thinned, hints, jpegs, sights, RIG[-1:], 90, {"route": "a"}))
    with pytest.raises(InputError, match="leaves out frames"):
        EpisodeSource(tmp_path).use_history((0.5,))


@pytest.mark.parametrize(("traffic_m", "share"), [(0.0, 0.25), (1e6, 0.6)])
def test_a_long_wait_is_drawn_less_often_unless_traffic_passes(
    collected, monkeypatch, traffic_m, share
):
    monkeypatch.setattr("ipad_sim.datasets.episode_source._TRAFFIC_M", traffic_m)
    source = EpisodeSource(collected)
    speeds = np.concatenate([episode.recording.speeds_mps for episode in source.episodes])
    cruising = source.weights[speeds > 1].min()
    assert source.weights[speeds < 0.1].min() == pytest.approx(cruising * share)


def test_pitch_moves_the_horizon_and_leaves_calibration_and_labels(routes, collected, tmp_path):
    options = {"towns": None, "student": None, "seed": 0, "execution": HERE}
    assert collect(routes[:1], tmp_path, settings=Collecting(pitch_deg=10), **options)
    (pitched,) = EpisodeSource(tmp_path).episodes
    level = RecordedEpisode(collected / "episodes" / pitched.path.name)
    assert [each.to_json() for each in pitched.cameras] == [each.to_json() for each in RIG]
    np.testing.assert_array_equal(pitched.recording.expert_poses, level.recording.expert_poses)

    def horizon_row(episode):
        blue = episode.images(0, ["front"])["front"][..., 2].astype(float)
        return np.diff(np.median(blue, axis=1)).argmin()

    expected = RIG[0].intrinsic[1, 1] * np.tan(np.radians(pitched.about["tilt_deg"]))
    assert abs(expected) > 4
    assert horizon_row(pitched) - horizon_row(level) == pytest.approx(expected, abs=2)
    with pytest.raises(InputError, match=r"--pitch 11: .* less than or equal to 10"):
        Collecting.of_options(pitch_deg=11)


def test_a_small_collection_still_validates_and_is_known_by_its_content(collected, tmp_path):
    copy = shutil.copytree(collected, tmp_path / "copy")
    sources = [EpisodeSource(collected), EpisodeSource(copy)]
    assert sources[0].digest([]) == sources[1].digest([])
    assert not len(sources[0].validation)
    ensure_validation(sources)
    for source in sources:
        assert len(source.validation) == len(source.episodes[-1])
        assert len(source.training) == len(source.weights) == len(source.episodes[0])
    path = sources[1].episodes[0].path
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert sources[0].digest([]) != sources[1].digest([])


def test_learning_spares_a_model_that_it_did_not_write(routes, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"mine")
    with pytest.raises(InputError, match="is not from this run"):
        learn(DEFAULT, routes * 1000, tmp_path, towns=None, execution=HERE)


def test_a_truncated_episode_is_named(collected, tmp_path):
    shutil.copytree(collected / "episodes", tmp_path / "episodes")
    path = next((tmp_path / "episodes").iterdir())
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"{path.name}: is damaged"):
        EpisodeSource(tmp_path)


@pytest.mark.parametrize("name", [item.name for item in (*fields(Recording), *fields(Hints))])
def test_an_episode_whose_arrays_do_not_fit_together_is_named(collected, tmp_path, name):
    whole = max(EpisodeSource(collected).episodes, key=lambda e: len(e.recording.light_lines))

    def damaged(part):
        if (array := getattr(part, name, None)) is None:
            return part
        longer = np.concatenate([array, np.zeros((1, *array.shape[1:]), array.dtype)])
        return replace(part, **{name: longer})

    sights = [list(whole.sights(0).values())] * len(whole)
    jpegs = [b"x"] * len(whole) * len(RIG)
    content = episode_bytes(
        damaged(whole.recording), damaged(whole.hints), jpegs, sights, RIG, 85, whole.about
    )
    write_bytes(tmp_path / "episodes/odd.episode", content)
    with pytest.raises(InputError, match=r"odd\.episode"):
        EpisodeSource(tmp_path)


def test_a_version_1_episode_still_opens():
    episode = RecordedEpisode(Path(__file__).parents[1] / "formats" / "episode_v1.episode")
    assert episode.about["town"] == "Millbrook"
    assert episode.images(len(episode) - 1, ["back"])["back"].shape == (48, 128, 3)
    assert episode.recording.expert_poses.shape == (len(episode), 8, 3)


@pytest.mark.parametrize("curriculum", [DEFAULT, REFINE])
def test_the_bundled_curricula_end_with_a_low_rate(curriculum):
    assert read_yaml(curriculum, Curriculum).rounds[-1].final_fraction < 0.1


def test_the_bundled_model_was_trained_by_the_last_round_of_its_curriculum():
    curriculum = read_yaml(REFINE, Curriculum)
    last = recipes_of(curriculum, read_recipe(curriculum.recipe), REFINE)[-1]
    record = Checkpoint.load(DEFAULT_CHECKPOINT).description.training
    assert Recipe.model_validate(record["recipe"]) == last
    assert record["steps_done"] == last.steps


def test_a_checkpoint_can_drive_and_start_the_first_round(routes, tmp_path, monkeypatch):
    monkeypatch.setattr(labelling, "MAX_DRIVE_S", 2.0)
    curriculum, out = tmp_path / "rounds.yaml", tmp_path / "out"
    rounds = "rounds: [{routes: 2, steps: 1, learning_rate: 1e-6, final_fraction: 1}]\n"
    options = {"towns": None, "execution": HERE, "init": DEFAULT_CHECKPOINT}
    curriculum.write_text("recipe: tiny\n" + rounds)
    with pytest.raises(InputError, match=r"default\.safetensors does not fit"):
        learn(curriculum, routes, out, **options)
    assert not out.exists()

    curriculum.write_text("recipe: small\n" + rounds)
    after = Checkpoint.load(learn(curriculum, routes, out, **options))
    assert all(e.recording.errors_m.min() > 0 for e in EpisodeSource(out / "round1/data").episodes)
    before = Checkpoint.load(DEFAULT_CHECKPOINT)
    np.testing.assert_allclose(after.weights["queries"], before.weights["queries"], atol=1e-4)


def test_a_round_added_later_is_driven_by_the_model_of_the_one_before(
    routes, tmp_path, monkeypatch
):
    monkeypatch.setattr(labelling, "MAX_DRIVE_S", 3.0)
    (tmp_path / "small.yaml").write_text(
        "model: {preset: tiny}\nrules: embedded\nbatch_size: 2\nsteps: 1\n"
        "loss: {sub_scores: 1}\noptimiser: {muon: true}\n"
    )
    curriculum, out = tmp_path / "rounds.yaml", tmp_path / "out"
    one_round = "  - {routes: 2, steps: 2, learning_rate: 1e-3, final_fraction: 1}\n"
    curriculum.write_text("recipe: small.yaml\nrounds:\n" + one_round)
    first = learn(curriculum, routes, out, towns=None, execution=HERE).read_bytes()

    rounds = curriculum.read_text() + one_round.removesuffix("}\n")
    for mistake, message in (
        ("changes: {model: {channels: 32}}", "after round 2's changes, the network does not fit"),
        ("changes: {loss: {scor: 1}}", "round 2, changes.loss"),
        ("emphasis: {HardBreakRout: 2}", "HardBreakRoute"),
    ):
        curriculum.write_text(f"{rounds}, {mistake}}}\n")
        with pytest.raises(InputError, match=message):
            learn(curriculum, routes, out, towns=None, execution=HERE)
    curriculum.write_text(rounds + ", changes: {model: {haste: 2}}}\n")
    model = learn(curriculum, routes, out, towns=None, execution=HERE)
    assert (out / "round1/training/last.safetensors").read_bytes() == first
    earlier, later = (EpisodeSource(out / f"round{number}/data") for number in (1, 2))
    assert all(episode.recording.errors_m.min() > 0 for episode in later.episodes)
    student = Checkpoint.load(out / "round2/student.safetensors")
    assert student.description.model == Checkpoint.load(model).description.model
    assert (student.description.model.haste, student.description.model.proposals) == (2, 16)
    record = Checkpoint.load(model).description.training
    assert record["training_samples"] == len(earlier.training) + len(later.training)
    assert [camera.name for camera in load_planner(model).cameras] == [c.name for c in RIG]


def test_emphasised_types_come_round_sooner_and_no_route_is_left_out():
    routes = generate_routes(load_town("Millbrook"), TYPES, 8, seed=5)
    turns = Turns(routes)
    assert [*turns.take(5, {}), *turns.take(5, {})] == [*routes, *routes[:2]]
    taken = Counter(route.id for _ in range(40) for route in turns.take(2, {TYPES[0]: 3}))
    for route in routes:
        assert taken[route.id] == pytest.approx(15 if TYPES[0] in route.id else 5, abs=1)


def test_labels_of_actors_and_depth_agree_with_each_other(samples):
    front, checked = RIG[0], 0
    for sample in samples:
        boxes, sight = sample.boxes, sample.sights["front"]
        in_lane = np.flatnonzero((abs(boxes.poses[:, 1]) < 0.5) & (boxes.poses[:, 0] > 0))
        if len(in_lane) and boxes.poses[lead := in_lane[boxes.poses[in_lane, 0].argmin()], 0] < 13:
            tail_m = boxes.poses[lead, 0] - boxes.sizes_m[lead, 0] / 2
            point = [tail_m, boxes.poses[lead, 1], boxes.heights_m[lead] + 0.6, 1]
            u, v, depth_m, _ = front.image_from_ego @ point
            steps, label = sight[int(v / depth_m / 8), int(u / depth_m / 8)]
            assert label == boxes.kinds[lead]
            assert np.exp(SIGHT_LOG_STEP * steps) == pytest.approx(depth_m, rel=0.1)
            checked += 1
    assert checked > 5


def test_the_path_and_the_sparse_route_are_recorded(samples):
    for sample in samples[::5]:
        route = sample.observation.sparse_route
        np.testing.assert_array_equal(route.points_m[1], sample.observation.target_point_m)
        assert route.commands[0] == sample.observation.command
        way = shapely.linestrings(sample.expert_path[:, :2])
        assert way.length == pytest.approx(46.5, abs=0.2)
        assert shapely.distance(way, shapely.points(sample.expert_poses[:, :2])).max() < 0.1


def test_a_disguise_lasts_and_changes_only_the_picture(routes):
    world = start_episode(load_town("Millbrook"), routes[0])
    for _ in range(40):
        world.step(Control(0, 0.3, 0))
    actors, disguise = world.state.actors, Disguise(3)
    shown = disguise(actors)
    np.testing.assert_array_equal(Disguise(3)(actors).colours, shown.colours)
    assert (shown.colours != Disguise(4)(actors).colours).any()
    assert (shown.sizes_m != actors.sizes_m).any()
    plain, other = (Observer(world, RIG, disguise=d).observe() for d in (None, disguise))
    assert (plain.images["front"] != other.images["front"]).any()
    assert world.state.actors.colours is actors.colours


def test_the_sighted_teacher_does_not_see_through_a_lorry(routes):
    state = start_episode(load_town("Millbrook"), routes[0]).state
    places = [[12, 0, 0], [30, 0, 0], [30, 8, 0], [-10, 0, 0], [-30, 0, 0], [0, 150, 0]]
    sizes_m = np.array([[7, 2.5, 3.5], *[[4.5, 1.9, 1.4]] * 5])
    poses = to_world(np.array(places, float), state.ego.pose)
    actors = Actors(*[np.arange(6)] * 2, poses, *np.zeros((2, 6)), sizes_m, np.zeros(6), sizes_m)
    seen = in_sight(replace(state, actors=actors))
    assert seen.tolist() == [True, False, True, True, True, False]
