"""What the scenes really show, read from the renderer's depth and id buffers."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from ipad_eval.jobs.probe import tunnel
from ipad_eval.jobs.probe.pairs import Move, make_pair
from ipad_eval.jobs.probe.projection import AMBIGUOUS_WITHIN, Case, project
from ipad_eval.jobs.probe.staging import Studio
from ipad_eval.jobs.probe.trials import Design, Part
from ipad_sim import Camera, InputError
from ipad_sim.sensors.renderer import Viewpoint
from ipad_sim.sensors.solids import Solids
from ipad_sim.world.state import ActorKind

DESIGN = Design(seed=3, repeats=1)


def mounted(**changes):
    usual = {"width": 480, "height": 270, "fov_rad": 1.2, "position_m": (1.6, 0.0, 1.6)}
    return Camera.mounted("front", **usual | changes)


LEVEL, TILTED = mounted(), mounted(pitch_rad=-0.08, position_m=(2.0, 0.3, 2.1))


def geometry(camera, stage):
    viewpoint = Viewpoint(pitch_rad=stage.pitch_rad)
    solids = Solids(stage.road(), stage.actors(), viewpoint.position)
    return solids.picture(camera, viewpoint.world_from_body)


def seen(camera, stage, actor=1):
    """An obstacle's visible surface: its outline in pixels, and its points in the level frame."""
    depth_m, _, ids = geometry(camera, stage)
    rows, columns = np.nonzero(ids == actor)
    pixels = np.column_stack([columns + 0.5, rows + 0.5, np.ones(len(rows))])
    optical = pixels @ np.linalg.inv(camera.intrinsic).T * depth_m[rows, columns, None]
    pose = stage.pitched(camera).ego_from_camera
    points = optical @ pose[:3, :3].T + pose[:3, 3]
    return SimpleNamespace(
        mask=ids == actor,
        column=(columns.min() + columns.max() + 1) / 2,
        row=(rows.min() + rows.max() + 1) / 2,
        area=len(rows),
        depth_m=optical[:, 2].min(),
        rear_m=points[:, 0].min(),
        left_m=(points[:, 1].min() + points[:, 1].max()) / 2,
        bottom_m=points[:, 2].min(),
        pixel_m=optical[:, 2].min() / camera.intrinsic[0, 0],
    )


def as_box(stage):
    """The scene with plain boxes, whose outlines say exactly where they are."""
    boxes = [o._replace(body=o.body._replace(kind=ActorKind.PROP)) for o in stage.obstacles]
    return replace(stage, obstacles=tuple(boxes))


@pytest.mark.parametrize("camera", [LEVEL, TILTED], ids=["level", "tilted"])
@pytest.mark.parametrize("move", Move, ids=lambda move: move.name)
def test_a_pair_differs_only_by_its_move(camera, move):
    for seed in range(4):
        stages = make_pair(camera, move, np.random.default_rng([seed, move]))
        stages = stages[:: -1 if move % 2 else 1]  # The opposite move is the same one backwards.
        before, after = (seen(camera, stage) for stage in stages)
        same_m = 1.5 * max(before.pixel_m, after.pixel_m) + 0.03
        for each in (before, after):
            assert not (each.mask[[0, -1]].any() or each.mask[:, [0, -1]].any())
        if move in (Move.LEFT, Move.RIGHT):
            assert after.column < before.column - 20
            assert after.depth_m == pytest.approx(before.depth_m, abs=0.05)
            assert after.row == pytest.approx(before.row, abs=1)
        elif move in (Move.UP, Move.DOWN):
            assert after.row < before.row - 8
            assert after.depth_m == pytest.approx(before.depth_m, abs=0.05)
            assert after.column == pytest.approx(before.column, abs=1.5)
        elif move in (Move.FARTHER_ON_GROUND, Move.CLOSER_ON_GROUND):
            assert after.depth_m > 1.25 * before.depth_m
            assert after.row < before.row
            assert after.left_m == pytest.approx(before.left_m, abs=same_m)
            assert [before.bottom_m, after.bottom_m] == pytest.approx([0, 0], abs=same_m)
        else:
            assert after.depth_m > 1.25 * before.depth_m
            assert after.area < 0.65 * before.area
            # The centres are found again from the pixels: an outline's middle is not the centre.
            centres = []
            for stage in stages:
                box, size_m = seen(camera, as_box(stage)), stage.obstacles[0].body.size_m
                centres.append(
                    [box.rear_m + size_m[0] / 2, box.left_m, box.bottom_m + size_m[2] / 2]
                )
            across, down, _ = project(camera, np.array(centres))
            assert np.ptp(down) * camera.height < 1.5
            assert np.ptp(across) * camera.width < 1.5


@pytest.mark.parametrize("move", Move, ids=lambda move: move.name)
def test_no_pixel_changes_but_the_targets_and_its_shadows(move):
    studio = Studio(SimpleNamespace(cameras=(LEVEL,), history_s=()), 5.0)
    for seed in range(2):
        first, second = make_pair(LEVEL, move, np.random.default_rng([seed, move]))
        assert first.obstacles[0].body == second.obstacles[0].body
        changed = (studio.front_image(first) != studio.front_image(second)).any(axis=-1)
        targets = seen(LEVEL, first).mask | seen(LEVEL, second).mask
        near = binary_dilation(targets, np.ones((3, 3)), iterations=2 if first.floating else 14)
        assert changed.sum() > 100
        assert not (changed & ~near).any()


def test_pairs_are_varied_and_the_choice_has_its_own():
    def targets(part):
        return [DESIGN.stages(LEVEL, part, number)[0] for number in DESIGN.numbers(part)]

    pairs, choice = targets(Part.PAIRS), targets(Part.CHOICE)
    bodies = [stage.obstacles[0].body for stage in pairs + choice]
    assert len({body.kind for body in bodies}) == 4
    assert len({body.colour for body in bodies}) == len({b.size_m for b in bodies}) == len(bodies)
    assert len({tuple(stage.look.towards_sun) for stage in pairs + choice}) == len(bodies)


def test_a_camera_that_cannot_see_the_road_is_refused():
    with pytest.raises(InputError, match="cannot see a whole target"):
        make_pair(mounted(fov_rad=0.05), Move.LEFT, np.random.default_rng(0))


@pytest.mark.parametrize("camera", [LEVEL, TILTED], ids=["level", "tilted"])
def test_vehicles_stand_on_their_slopes_in_the_wanted_case(camera):
    for number in range(9):
        stage, mirror, empty, _ = DESIGN.stages(camera, Part.SLOPES, number)
        case = Case(number % 3)
        far, near = seen(camera, stage, 1), seen(camera, stage, 2)
        assert tunnel.case_of(camera, stage) == case
        assert far.left_m > 1 and near.left_m < -1
        assert near.rear_m < tunnel.REACH_M < far.rear_m - 5
        higher = (near.row - far.row) / camera.height
        # An outline's middle lies a little off the projected centre, by which cases are defined.
        if case == Case.AMBIGUOUS:
            assert abs(higher) < AMBIGUOUS_WITHIN + 0.03
        else:
            assert (higher if case == Case.CONSISTENT else -higher) > AMBIGUOUS_WITHIN - 0.03

        # The road under each is as far away as the vehicle's underside.
        road_m = geometry(camera, empty).distances_m
        for obstacle in stage.obstacles:
            across, down, depth_m = project(stage.pitched(camera), obstacle.underside_m)
            row, column = int(down * camera.height), int(across * camera.width)
            if row + 1 < camera.height:
                assert road_m[row + 1, column] < depth_m < road_m[row - 1, column]
        if camera is LEVEL:
            assert (geometry(camera, mirror).ids[:, ::-1] != geometry(camera, stage).ids).sum() < 20


def test_the_sweeps_change_position_and_size_but_not_depth():
    rng, rows, areas = np.random.default_rng(0), [], []
    for step in (4, 12):  # Up, then down.
        stage = tunnel.position_scene(LEVEL, step, 16 - step, rng)
        far, near = seen(LEVEL, stage, 1), seen(LEVEL, stage, 2)
        assert [far.rear_m, near.rear_m] == pytest.approx([25.5, 12.5], abs=0.15)
        rows.append((far.row < near.row, tunnel.case_of(LEVEL, stage)))
    assert rows == [(True, Case.CONSISTENT), (False, Case.COUNTER)]
    for step in (0, 10):
        stage = tunnel.size_scene(LEVEL, step, rng)
        far, near = seen(LEVEL, as_box(stage), 1), seen(LEVEL, as_box(stage), 2)
        assert far.row == pytest.approx(near.row, abs=1)
        areas.append(far.area / near.area)
    assert areas[0] < 0.1 and areas[1] > 1.5


def test_the_true_calibration_explains_the_pitched_images_and_history_is_from_behind():
    stage = replace(DESIGN.stages(LEVEL, Part.SLOPES, 0)[0], pitch_rad=math.radians(3))
    shot = Studio(SimpleNamespace(cameras=(LEVEL,), history_s=(0.5,)), 4.0).shoot(stage)
    row = seen(LEVEL, stage).row

    def error(observation):
        down = project(observation.cameras["front"], stage.centres_m[0]).down
        return abs(down * LEVEL.height - row)

    assert error(shot.with_true_calibration().observation) < 2 < 15 < error(shot.observation)
    (earlier,) = shot.observation.history
    assert earlier.pose.tolist() == [-2, 0, 0]
    assert (earlier.images["front"] != shot.observation.images["front"]).any()
