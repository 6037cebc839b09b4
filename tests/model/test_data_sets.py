"""Bench2Drive's clips, and the released presets through their real readers."""

import gzip
import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from ipad_agent import load_planner
from ipad_agent.model.config import preset
from ipad_agent.preprocessing import Preprocessor
from ipad_agent.training.recipe import read_recipe
from ipad_agent.training.sources import open_source, prepare
from ipad_eval.cli.app import app
from ipad_sim import Command, InputError, score_proposals
from ipad_sim.core.geometry import to_world
from ipad_sim.datasets.bench2drive import SPLIT_FILE, Bench2DriveSource
from ipad_sim.datasets.bench2drive_clips import Clip
from ipad_sim.io.jpeg import decode_jpeg, encode_jpeg
from ipad_sim.io.json_files import MAX_VALUES
from tests.model.clips import NAME, copy_clip

pytestmark = pytest.mark.filterwarnings("ignore:.*Validating on")

SHRUNK = """
model:
  preset: {name}
  views: [{{name: front, width: 64, height: 32}}, {{name: front_left, width: 64, height: 32}}]
  widths: [8, 16]
  depths: [1, 1]
  proposals: 4
  iterations: 2
  channels: 32
  heads: 2
  mlp_width: 64
rules: {rules}
batch_size: 2
steps: 2
validation_samples: 2
augmentation: {{grid_mask: 0.7, colour: 1}}
"""


@pytest.fixture(scope="module")
def towns(reference):
    return reference / "carla/towns"


@pytest.fixture(scope="module")
def clips(reference, tmp_path_factory):
    """Two clips: braking for the walker, and cruising."""
    root = tmp_path_factory.mktemp("data") / "mes données"
    copy_clip(reference, root / "v1" / NAME, range(70, 111, 5))
    copy_clip(reference, root / "v1" / "T_Junction_Town02_Route1_Weather0", range(150, 186, 5))
    return root


def annotation(root, frame):
    return json.loads(
        gzip.decompress((root / "v1" / NAME / f"anno/{frame:05d}.json.gz").read_bytes())
    )


def test_a_sample_agrees_with_the_annotations_own_lidar_and_camera_matrices(
    clips, towns, reference
):
    sample = Bench2DriveSource(clips, towns).sample(
        0, ["front", "front_left", "front_right", "back"]
    )
    assert sample.name == f"{NAME}/00070"
    now = annotation(clips, 70)
    lidar_from_world = np.array(now["sensors"]["LIDAR_TOP"]["world2lidar"])
    later = [annotation(clips, 70 + 5 * step)["sensors"]["LIDAR_TOP"] for step in range(1, 7)]
    ahead, right, _, _ = lidar_from_world @ np.array([[*s["location"], 1] for s in later]).T
    frames = Preprocessor(preset("bench2drive"))
    poses = frames.poses_from_ego(sample.expert_poses)
    # The lidar is on the roof, and moves by a few centimetres when the car pitches.
    assert_allclose(poses[:, :2], np.column_stack([right, ahead]), atol=0.06)
    yaws_deg = np.array(
        [s["rotation"][2] - now["sensors"]["LIDAR_TOP"]["rotation"][2] for s in later]
    )
    assert_allclose(poses[:, 2], np.radians(90 - yaws_deg), atol=1e-3)

    prepared = frames.prepare(sample.observation)
    released = np.load(reference / "ipad/parity.npz")["b2d_full/lidar2img"][0, :, :3]
    assert_allclose(prepared.image_from_frame, released, atol=2e-3)
    assert sample.observation.command is Command.FOLLOW_LANE
    assert sample.observation.velocity_mps[0] == now["speed"]
    ego = now["bounding_boxes"][0]
    target = [now["x_target"], now["y_target"], ego["location"][2], 1]
    ahead, right, _, _ = np.array(ego["world2ego"]) @ target
    assert_allclose(sample.observation.target_point_m, [ahead + 1.4, -right], atol=1e-3)


def test_a_clips_command_and_target_follow_its_sparse_route_as_in_driving(
    reference, towns, tmp_path
):
    (tmp_path / NAME / "anno").mkdir(parents=True)
    for frame in (0, 70, 75, 160, 180):
        name = f"{NAME}/anno/{frame:05d}.json.gz"
        content = json.loads(gzip.decompress((reference / "carla/dataset" / name).read_bytes()))
        if round(content["x_target"]) == 78:  # Pretend that a left turn begins at that point.
            content["next_command"] = 1
        (tmp_path / name).write_bytes(gzip.compress(json.dumps(content).encode()))
    arrays = Clip.at(tmp_path / NAME, towns).arrays()
    assert arrays.commands.tolist() == [4, 4, Command.LEFT, Command.LEFT, 4]
    assert_allclose(arrays.targets_m.T, [[77.8, 77.8, 129.8, 129.8, 156.8], [-109.4] * 5], atol=0.1)


def test_a_clip_gives_history_and_leaves_out_samples_that_lack_it(clips, towns):
    source = Bench2DriveSource(clips, towns)
    count = len(source.training) + len(source.validation)
    source.use_history((0.5,))
    first, second = (source.sample(index, ["front"]) for index in (0, 1))
    (before,) = second.observation.history
    np.testing.assert_array_equal(before.images["front"], first.observation.images["front"])
    np.testing.assert_allclose(to_world(first.expert_poses[0], before.pose), 0, atol=1e-6)
    assert not first.observation.history[0].pose.any()
    # These clips keep every fifth frame, so only their first has a stand-in for 0.1 s ago.
    source.use_history((0.1,))
    assert len(source.training) + len(source.validation) == 2 < count


def test_the_expert_scores_well_and_not_braking_hits_the_walker(clips, towns):
    sample = Bench2DriveSource(clips, towns).sample(2, [])
    cruising = np.outer(np.arange(1, 7), [2.2, 0, 0])
    aside = sample.expert_poses + np.array([0, -6, 0])
    result = score_proposals(sample.scene, [sample.expert_poses, cruising, aside])
    assert result.score[0] == pytest.approx(1)
    assert result.no_at_fault_collisions.tolist() == [1, 0, 1]
    assert result.drivable_area_compliance.tolist() == [1, 1, 0]


def test_an_actor_hidden_under_the_road_is_no_obstacle(reference, towns, tmp_path):
    folder = copy_clip(reference, tmp_path / NAME, [0, 5, 10, 15, 20, 25, 31])
    (folder / "anno/00031.json.gz").rename(folder / "anno/00030.json.gz")
    assert b"walker" in gzip.decompress((folder / "anno/00000.json.gz").read_bytes())
    tracks = Bench2DriveSource(tmp_path, towns).sample(0, []).scene.tracks
    (walker,) = tracks.poses[tracks.sizes_m[:, 0] < 1]
    assert np.isnan(walker[0]).all()
    assert np.isfinite(walker[-1]).all()


def test_bench2drives_own_split_is_found_beside_the_data(clips, towns, tmp_path):
    root = shutil.copytree(clips, tmp_path / "bench2drive")
    (tmp_path / "splits").mkdir()
    (tmp_path / "splits" / SPLIT_FILE).write_text(json.dumps({"val": [f"v1/{NAME}"]}), "utf-8-sig")
    for given in (root, root / "v1"):
        source = Bench2DriveSource(given, towns)
        assert (source.validation.tolist(), source.training.tolist()) == ([0, 1, 2], [3, 4])


def test_a_split_for_other_clips_never_leaves_nothing_to_validate_on(clips, towns, tmp_path):
    root = shutil.copytree(clips, tmp_path / "data")
    (root / SPLIT_FILE).write_text('{"val": ["absent"]}')
    with pytest.warns(UserWarning, match="1 of the 2 clips.*names none"):
        assert len(Bench2DriveSource(root, towns).validation)
    (root / SPLIT_FILE).write_text(json.dumps({"val": ["absent", NAME]}))
    with pytest.warns(UserWarning, match="only 1 of the 2 clips.*such as absent"):
        assert Bench2DriveSource(root, towns).validation.tolist() == [0, 1, 2]


def test_the_digest_follows_the_images_and_not_the_folder(clips, towns, tmp_path):
    root = shutil.copytree(clips, tmp_path / "moved")
    original = Bench2DriveSource(clips, towns).digest(["front"])
    assert Bench2DriveSource(root, towns).digest(["front"]) == original
    image = root / "v1" / NAME / "camera/rgb_front/00075.jpg"
    image.write_bytes(encode_jpeg(decode_jpeg(image.read_bytes(), "") // 2, 20))
    assert Bench2DriveSource(root, towns).digest(["front"]) != original


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"val": ["a",]}', "not valid JSON"),
        ('{"validation": ["a"]}', "no `val`"),
        ('{"val": ["v1/Accident_Town05_Route2_Weather1"]}', "names none of the clips"),
        (json.dumps({"val": [0] * MAX_VALUES}), "too large"),
    ],
    ids=["comma", "key", "other clips", "size"],
)
def test_a_bad_split_is_refused_with_its_cause(clips, towns, tmp_path, text, cause):
    (tmp_path / "split.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        Bench2DriveSource(clips, towns, split=tmp_path / "split.json")


def test_a_missing_speed_is_reported_and_taken_from_the_positions(clips, towns, tmp_path):
    root, content = shutil.copytree(clips, tmp_path / "copy"), annotation(clips, 75)
    spoilt = json.dumps(content | {"speed": float("nan")}).encode()
    (root / "v1" / NAME / "anno/00075.json.gz").write_bytes(gzip.compress(spoilt, mtime=0))
    with pytest.MonkeyPatch.context() as patch, pytest.warns(UserWarning, match="1 frames lack"):
        patch.setenv("IPAD_CACHE", str(tmp_path / "cache"))
        sample = Bench2DriveSource(root, towns).sample(1, [])
    assert sample.observation.velocity_mps[0] == pytest.approx(content["speed"], abs=0.5)


@pytest.mark.parametrize(
    ("file", "spoil", "cause"),
    [
        ("camera/rgb_back/00075.jpg", lambda content: content[:-200], "not a whole JPEG"),
        ("camera/rgb_front/00080.jpg", None, "cannot be read"),
        ("anno/00110.json.gz", lambda content: bytes(len(content)), "cannot be read"),
        ("anno/00090.json.gz", lambda content: content[:500], "cannot be read"),
        ("anno/00090.json.gz", lambda _: gzip.compress(b'{"speed": 1}'), "acceleration"),
        ("anno/00090.json.gz", lambda _: gzip.compress(bytes(33 << 20), 1), "over the limit"),
    ],
)
def test_bad_files_are_named_before_training(clips, towns, tmp_path, file, spoil, cause):
    root = shutil.copytree(clips, tmp_path / "copy")
    path = root / "v1" / NAME / file
    if spoil:
        path.write_bytes(spoil(path.read_bytes()))
    else:
        path.unlink()
    recipe = read_recipe("bench2drive")
    with pytest.raises(InputError, match=f"{file}.*{cause}"):
        prepare([open_source(root, recipe, towns=towns)], recipe)


def test_data_that_does_not_suit_the_recipe_is_refused(clips, tmp_path):
    with pytest.raises(InputError, match="rules: bench2drive"):
        open_source(clips, read_recipe("navsim"))
    with pytest.raises(InputError, match="holds no NAVSIM logs"):
        open_source(tmp_path, read_recipe("navsim"))


@pytest.mark.parametrize(("name", "rules"), [("bench2drive", "bench2drive"), ("navsim", "pdms")])
def test_the_command_trains_on_each_data_set(name, rules, clips, towns, reference, tmp_path):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(SHRUNK.format(name=name, rules=rules))
    data = ["--data", clips, "--towns", towns]
    if name == "navsim":
        golden = reference / "navsim/config/train_test_split/scene_filter/golden.yaml"
        split = tmp_path / "few.yaml"
        lines = [line for line in golden.read_text().splitlines() if "max_scenes" not in line]
        split.write_text("\n".join([*lines, "max_scenes: 3"]))
        data = ["--data", reference / "navsim", "--split", split, "--render-cameras"]
    arguments = [
        "train",
        recipe,
        "--out",
        tmp_path / "run",
        "--workers",
        0,
        "--device",
        "cpu",
        *data,
    ]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert "differs from the released recipe" in result.stderr
    planner = load_planner(tmp_path / "run" / "best.safetensors")
    assert planner.description.rules == rules
    assert planner.description.training["steps_done"] == 2
    assert planner.description.jpeg_quality == (20 if name == "bench2drive" else None)


def test_a_worker_process_prepares_the_clips_and_every_bad_one_is_named(clips, towns, tmp_path):
    roots = [shutil.copytree(clips, tmp_path / name) for name in ("first", "second")]
    for root in roots:
        (root / "v1" / NAME / "camera/rgb_back/00070.jpg").unlink()
    recipe = read_recipe("bench2drive")
    with pytest.raises(InputError, match=r"first.*00070\.jpg.*\n.*second.*00070\.jpg"):
        prepare([open_source(root, recipe, towns=towns) for root in roots], recipe, workers=1)
