"""The compiled geometry against Shapely, the filters against SciPy, and invariances."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import savgol_filter

from ipad_sim import score_proposals
from ipad_sim.core.geometry import box_corners, to_world
from ipad_sim.core.scene import STATE_SIZE, Area, Polygons, RoadMap, StopAreas, Tracks
from ipad_sim.core.vehicle import Vehicle
from ipad_sim.replay.areas import locate
from ipad_sim.replay.collisions import STEP, TRACK, find_collisions
from ipad_sim.replay.comfort import smoothing_matrix
from ipad_sim.replay.progress import project
from ipad_sim.replay.rules import BENCH2DRIVE, EMBEDDED, EPDMS, PDMS
from ipad_sim.replay.stop_areas import first_steps_in
from tests.replay.scenes import LABELS, asked_on_demand, make_scene
from tests.replay.stress_scenes import build, describe

CAR = Vehicle(length_m=4, width_m=2, wheelbase_m=3, rear_axle_to_centre_m=1)
# On the lattice all arithmetic is exact, and points often lie on edges and vertices.
CASES = pytest.mark.parametrize(("seed", "lattice"), [(n, n % 2 == 0) for n in range(12)])


def random_polygons(random, count, lattice):
    """Concave, some with holes and some in two parts."""
    polygons = []
    while len(polygons) < count:
        angles = np.sort(random.uniform(0, 2 * np.pi, random.integers(3, 12)))
        spokes = random.uniform(4, 12, (len(angles), 1)) * np.c_[np.cos(angles), np.sin(angles)]
        centre = random.uniform(-25, 25, 2)
        rings = [centre + spokes, centre + spokes / 3, centre + 30 + spokes]
        shell, hole, other = np.round(rings) if lattice else rings
        polygon = shapely.Polygon(shell, [hole] if random.random() < 0.4 else [])
        if random.random() < 0.1:
            polygon = shapely.MultiPolygon([polygon, shapely.Polygon(other)])
        if polygon.is_valid:
            polygons.append(polygon)
    return np.array(polygons)


def random_poses(random, shape, lattice):
    poses = random.uniform(-1, 1, (*shape, 3)) * [*random.uniform(10, 35, 2), np.pi]
    return np.round(poses) * [1, 1, 0] if lattice else poses


def random_ego(random, shape, lattice):
    """States, and the corners of their boxes."""
    states = np.zeros((*shape, STATE_SIZE))
    states[..., :3] = random_poses(random, shape, lattice)
    centres = to_world(np.array([1.0, 0, 0]), states[..., :3])
    return states, box_corners(centres, np.array([4.0, 2]))


def first_true(flags):
    return np.where(flags.any(axis=1), flags.argmax(axis=1), -1)


@CASES
def test_areas_agree_with_shapely(seed, lattice):
    random = np.random.default_rng(seed)
    polygons = random_polygons(random, (10, 30, 200)[seed % 3], lattice)
    areas = random.integers(0, 16, len(polygons))
    states, corners = random_ego(random, (130, 5), lattice)
    scene = make_scene(road_map=RoadMap(Polygons.from_shapely(polygons), areas), vehicle=CAR)
    found = locate(scene, states)

    points = np.concatenate([corners, corners.mean(2, keepdims=True)], 2)
    shapely.prepare(polygons)
    inside = shapely.contains_xy(polygons, points[..., :1], points[..., 1:])
    under = np.bitwise_or.reduce(inside * areas, axis=-1)
    multiple_lanes, in_intersection = asked_on_demand(scene, found.boxes)
    assert_array_equal(found.corners_on_road, under[..., :4] & Area.DRIVABLE != 0)
    assert_array_equal(found.on_route, under[..., 4] & Area.ROUTE != 0)
    assert_array_equal(found.in_intersection, under[..., 4] & Area.INTERSECTION != 0)
    assert_array_equal(in_intersection, found.in_intersection)
    corners_in_lane = inside[:, :, :4, areas & Area.LANE != 0].sum(axis=2)
    several = ((corners_in_lane > 0).sum(axis=-1) > 1) & (corners_in_lane < 4).all(axis=-1)
    assert_array_equal(multiple_lanes, several)
    if lattice:
        assert shapely.touches(polygons[:10], shapely.points(points)[..., None]).any()


@CASES
def test_collisions_agree_with_shapely(seed, lattice):
    random = np.random.default_rng(seed)
    states, corners = random_ego(random, (130, 7), lattice)
    poses, sizes = random_poses(random, (8, 7), lattice), random.uniform(0.6, 9, (8, 2))
    sizes = np.round(sizes) if lattice else sizes
    others = shapely.polygons(box_corners(poses, sizes[:, None]))
    absent = random.random((8, 7)) < 0.2
    poses[absent], others[absent] = np.nan, None
    scene = make_scene(BENCH2DRIVE, tracks=Tracks(poses, sizes, [1] * 8, [0] * 8), vehicle=CAR)
    found = find_collisions(scene, states, locate(scene, states), BENCH2DRIVE).collision

    overlaps = shapely.intersects(shapely.polygons(corners)[..., None], others.T)
    overlaps[:, 0] = False
    assert_array_equal(found[:, STEP], first_true(overlaps.any(axis=-1)))
    hit = np.flatnonzero(found[:, STEP] >= 0)
    assert 0 < len(hit) < len(found)
    assert overlaps[hit, found[hit, STEP], found[hit, TRACK]].all()


@CASES
def test_stop_areas_agree_with_shapely(seed, lattice):
    random = np.random.default_rng(seed)
    polygons, active = random_polygons(random, 4, lattice), random.random((4, 6)) < 0.6
    areas = StopAreas(Polygons.from_shapely(polygons), active)
    states, corners = random_ego(random, (100, 6), lattice)
    boxes = locate(make_scene(vehicle=CAR), states).boxes

    meets = shapely.intersects(shapely.polygons(corners)[..., None], polygons) & active.T
    assert_array_equal(first_steps_in(areas, boxes, CAR, entering=False), first_true(meets.any(-1)))

    if not lattice:  # A slanting line's direction is rounded, so exact touches are left out.
        fronts = corners[:, :, [0, 3]].mean(axis=2)
        lines = shapely.linestrings(np.stack([fronts[:, :-1], fronts[:, 1:]], axis=2))
        was_out = shapely.disjoint(shapely.points(fronts[:, :-1])[..., None], polygons)
        enters = shapely.intersects(lines[..., None], polygons) & was_out & active.T[1:]
        enters = np.pad((enters & ~enters[-1].any(axis=0)).any(axis=-1), ((0, 0), (1, 0)))
        assert_array_equal(first_steps_in(areas, boxes, CAR, entering=True), first_true(enters))


@pytest.mark.parametrize("seed", range(10))
def test_projection_agrees_with_shapely(seed):
    random = np.random.default_rng(seed)
    line = np.cumsum(random.normal(0.3, 2, (2 + 23 * seed, 2)), axis=0)
    line = np.repeat(line, random.integers(1, 3, len(line)), axis=0)  # Joints may be doubled.
    poses = random_poses(random, (20, 9), lattice=False)
    along_m, distance_m = project(line, poses)
    points, line = shapely.points(poses[..., :2]), shapely.LineString(line)
    assert_allclose(along_m, shapely.line_locate_point(line, points), rtol=0, atol=1e-9)
    assert_allclose(distance_m, shapely.distance(line, points), rtol=0, atol=1e-9)


@pytest.mark.parametrize("length", [36, 41, 55, 56])
@pytest.mark.parametrize("fit", [(8, 2, 0), (15, 2, 1), (35, 2, 1), (5, 3, 2), (5, 2, 2)])
def test_filters_agree_with_scipy(length, fit):
    expected = savgol_filter(np.eye(length), *fit, delta=0.1, axis=0)
    assert_allclose(smoothing_matrix(length, *fit, 0.1), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("rules", [PDMS, EPDMS, EMBEDDED, BENCH2DRIVE], ids=lambda r: r.name)
@pytest.mark.parametrize("seed", range(100, 106))
def test_moving_and_turning_the_whole_scene_changes_nothing(rules, seed):
    def score(arrays):
        scene = build(arrays, EPDMS if rules is EPDMS else PDMS)
        scene = replace(scene, step_s=rules.step_s, prepared_for=rules.name)
        return score_proposals(scene, arrays["proposals"], dt_s=0.5)

    arrays, shift = (
        describe(seed % 15),
        np.random.default_rng(seed).uniform(-1, 1, 3) * [1e6, 1e6, 3],
    )
    moved = dict(arrays, past=arrays["past"].copy())
    moved["past"][:, :3] = to_world(arrays["past"][:, :3], shift)
    for name in ("outlines", "centerline", "lights", "track_poses", "reference"):
        moved[name] = to_world(arrays[name], shift)
    before, after = score(arrays), score(moved)
    for name in (*rules.sub_scores, "score"):
        assert_allclose(getattr(after, name), getattr(before, name), atol=1e-6, err_msg=name)
    for name in LABELS:
        labels = getattr(before.labels, name)
        assert_allclose(getattr(after.labels, name), labels, atol=1e-4, err_msg=name)


def test_points_a_hair_from_an_edge_are_placed_exactly():
    """Single precision cannot tell on which side these are."""
    random = np.random.default_rng(0)
    origin = np.array([664_000.3, 3_998_000.7, 0.6])
    road = to_world(np.array([[-900.0, -40], [700, -40], [700, 0], [-900, 0]]), origin)
    poses = np.zeros((50, 8, 3))
    poses[..., 0] = random.uniform(-60, 60, (50, 8))
    beyond_m = random.choice([-1, 1], (50, 8)) * 10 ** random.uniform(-8, -3, (50, 8))
    poses[..., 1] = beyond_m - CAR.width_m / 2
    states = np.zeros((50, 8, STATE_SIZE))
    states[..., :3] = to_world(poses, origin)
    scene = make_scene(
        road_map=RoadMap(Polygons.from_outlines([road]), [Area.DRIVABLE]), vehicle=CAR
    )
    assert_array_equal(locate(scene, states).on_road, beyond_m < 0)
