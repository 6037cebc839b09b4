"""Depth, labels, lidar and radar against geometry that is worked out independently."""

import math
from dataclasses import replace

import numpy as np
import pytest

from ipad_sim import InputError
from ipad_sim.core.cameras import placement
from ipad_sim.core.geometry import to_world
from ipad_sim.core.range_sensors import Lidar, Radar
from ipad_sim.maps import Waypoint, load_town
from ipad_sim.sensors import meshes
from ipad_sim.sensors.meshes import Scenery
from ipad_sim.sensors.ranging import Ranger
from ipad_sim.sensors.solids import Label, Solids, directions_at
from ipad_sim.sensors.tiles import scenery_around
from ipad_sim.world.state import ActorKind, Ego, WorldState
from tests.render.scenes import actors, camera, project, road, state_at

ORIGIN = np.zeros(3)
FAR_FROM_ROADS = np.array([-9000.0, 7000.0, 2.0])


@pytest.fixture(scope="module")
def town():
    return load_town("Millbrook")


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def pixel_rays(lens):
    rows, columns = np.indices((lens.height, lens.width)) + 0.5
    pixels = np.stack([columns, rows, np.ones_like(rows)], axis=-1).reshape(-1, 3)
    return pixels @ np.linalg.inv(lens.intrinsic).T @ lens.ego_from_camera[:3, :3].T


def wall_ahead(town, distance_m, *, speed_mps=0.0, yaw_rate_radps=0.0, wall_mps=0.0):
    """An ego at a height of 30 m, and a box 8 m wide and 4 m high whose face is this far ahead."""
    ego = Ego(FAR_FROM_ROADS, 30.0, 0.0, speed_mps, np.zeros(2), yaw_rate_radps)
    pose = to_world(np.array([distance_m + 1, 0, 0]), ego.pose)
    wall = actors(pose, kind=ActorKind.PROP, size_m=(2, 8, 4), elevation_m=30)
    wall = replace(wall, velocities_mps=wall_mps * np.array([[math.cos(2), math.sin(2)]]))
    return WorldState(0.0, ego, wall, np.zeros(len(town.lights.poses), int))


@pytest.mark.parametrize("count", [1, 40, 6000])
@pytest.mark.parametrize("seed", range(4))
def test_rays_in_any_direction_meet_the_nearest_triangle(seed, count):
    rng = np.random.default_rng(seed)
    origin = np.array([300.0, -200.0, 9000.0])
    offsets = rng.normal(0, 6, (150, 1, 3)) + rng.normal(0, 3, (150, 3, 3))
    rays = unit(np.vstack([rng.normal(size=(count, 3)), np.eye(3), -np.eye(3)]))
    expected, cosines = np.full(len(rays), np.inf), np.zeros(len(rays))
    for corners in offsets:
        weights = rays @ np.linalg.inv(corners)
        normal = unit(np.cross(corners[1] - corners[0], corners[2] - corners[0]))
        distance = 1 / weights.sum(axis=1)
        nearer = (weights > 0).all(axis=1) & (rays @ normal < 0) & (distance < expected)
        expected[nearer], cosines[nearer] = distance[nearer], -(rays @ normal)[nearer]

    solids = Solids(Scenery(meshes.solid(origin + offsets, (9, 9, 9))), None, ORIGIN)
    found, hit = solids.echoes(origin, rays, 100), np.isfinite(expected)
    assert hit.mean() > 0.3
    np.testing.assert_allclose(found.distances_m, expected, rtol=1e-8)
    np.testing.assert_allclose(found.cosines[hit], cosines[hit], atol=1e-8)


def test_one_level_ring_of_rays_finds_no_crack_in_a_room():
    room = meshes.solid(meshes.box((-3, 3), (-3, 3), (0, 4))[:, ::-1], (9, 9, 9))
    angles = np.arange(720) * math.tau / 720
    rays = directions_at(angles, np.zeros(()))
    found = Solids(Scenery(room), None, ORIGIN).echoes(np.array([0, 0, 2]), rays, 10)
    np.testing.assert_allclose(found.distances_m, 3 / np.abs(rays).max(axis=1))


def test_rays_and_pixels_see_the_same_town(town):
    lines = town.light_lines
    place = Waypoint(town, int(lines.lanes[0]), float(lines.distances_m[0])).previous(15)[0]
    ground_m = np.array([*place.pose[:2], place.elevation_m])
    poses = to_world(np.array([[9.0, 3, 0.5], [14, -2, 1.5]]), place.pose)
    others = actors(*poses, size_m=(2, 1, 1.8), elevation_m=place.elevation_m)
    others = replace(others, kinds=np.array([ActorKind.BICYCLE, ActorKind.WALKER]))
    solids = Solids(scenery_around(town, ground_m, state_at(place).lights), others, ground_m)
    lens, body = camera(pitch_rad=-0.1, yaw_rad=0.1), placement(ground_m, place.pose[2], 0.03)

    seen = solids.picture(lens, body)
    rays = pixel_rays(lens) @ body[:3, :3].T
    _, met = solids.scan(body[:3] @ lens.ego_from_camera[:, 3], unit(rays), math.inf)
    assert (met.labels == seen.labels.ravel()).all()
    assert (met.ids == seen.ids.ravel()).all()
    along_rays_m = seen.distances_m.ravel() * np.linalg.norm(rays, axis=1)
    np.testing.assert_allclose(met.distances_m, along_rays_m, rtol=1e-4)
    expected = "BICYCLE RIDER WALKER POLE TRAFFIC_LIGHT ROAD ROAD_LINE SIDEWALK TERRAIN SKY"
    assert {Label(label).name for label in np.unique(seen.labels)} >= set(expected.split())
    assert set(seen.ids[seen.labels == Label.RIDER]) == {1}
    assert set(seen.ids[seen.labels == Label.WALKER]) == {2}
    assert not seen.ids[seen.labels > Label.RIDER].any()


@pytest.mark.parametrize("kind", ActorKind)
def test_an_actor_has_the_label_of_its_kind(kind):
    seen = Solids(Scenery(), actors((8, 0, 1), kind=kind), ORIGIN).picture(camera(), np.eye(4))
    assert {Label(label).name for label in seen.labels[seen.ids == 1]} - {"RIDER"} == {kind.name}


def test_a_line_is_labelled_only_on_the_road_that_it_is_painted_on():
    bridge = meshes.join([road(), road(z=6, x=(20, 40), y=(-60, 60))])
    line = np.array([[22.0, 0, 0], [38, 0, 0]])
    lens = camera(width=512, height=256)

    def labelled(paint_z, ground_z, others=None):
        scenery = Scenery(bridge, meshes.stripe(line + np.array([0, 0, paint_z]), 1))
        ground_m = np.array([15, 0, ground_z])
        seen = Solids(scenery, others, ground_m).picture(lens, placement(ground_m))
        return seen.labels == Label.ROAD_LINE

    u, v = project(lens, (10, 0, 0)).astype(int)
    assert labelled(0, 0)[v, u]
    assert labelled(6, 6)[v, u]
    assert not labelled(6, 0).any()
    assert not labelled(0, 6).any()
    assert not labelled(0, 0, actors((20, 0, 0), kind=ActorKind.PROP, size_m=(1, 4, 3))).any()


def test_a_lidar_gives_points_of_the_ground_and_a_wall_in_the_ego_frame(town):
    lidar = Lidar("roof", (1.5, 0.4, 2.0), yaw_rad=0.7, pitch_rad=-0.1, range_m=40)
    points = Ranger(town, lidars=[lidar]).read(wall_ahead(town, 12)).lidar_points["roof"]
    x, y, z = points.T
    on_ground = np.abs(z) < 1e-4
    np.testing.assert_allclose(x[~on_ground], 12, atol=1e-4)
    assert (y[~on_ground].min(), y[~on_ground].max()) == pytest.approx((-4, 4), abs=0.15)
    assert not (on_ground & (x > 12.01) & (np.abs(y) < 3.9)).any(), "the wall casts a shadow"
    assert 35 < np.linalg.norm(points - lidar.position_m, axis=1).max() <= 40
    assert x.min() < -20


def test_a_fan_runs_from_the_top_left(town):
    fan = Lidar("fan", (0, 0, 2), fov_rad=0.4, lowest_rad=-0.1, highest_rad=0.1, rows=2, columns=2)
    points = Ranger(town, lidars=[fan]).read(wall_ahead(town, 10)).lidar_points["fan"]
    aside, up = 10 * math.tan(0.1), 10 * math.tan(0.1) / math.cos(0.1)
    expected = [(10, side * aside, 2 + rise * up) for rise in (1, -1) for side in (1, -1)]
    np.testing.assert_allclose(points, expected, atol=1e-5)


def test_a_radar_measures_speed_along_each_ray_even_beyond_the_cameras_range(town):
    radar = Radar("front", (3.8, 0.8, 1.0), range_m=200, lowest_rad=0, highest_rad=0, rows=1)
    state = wall_ahead(town, 180, speed_mps=20, yaw_rate_radps=0.5, wall_mps=5)
    points = Ranger(town, radars=[radar]).read(state).radar_points["front"]
    assert len(points) == 6, "rays are 1.51 m apart there, and one is at y = 0.8"
    np.testing.assert_allclose(points[:, 0], 180, atol=1e-3)
    relative_mps = np.array([5 - (20 - 0.5 * 0.8), -0.5 * 3.8, 0])
    expected_mps = unit(points[:, :3] - radar.position_m) @ relative_mps
    np.testing.assert_allclose(points[:, 3], expected_mps, atol=1e-4)
    short = Ranger(town, radars=[replace(radar, range_m=170)])
    assert short.read(state).radar_points["front"].shape == (0, 4)


def test_depth_is_along_the_cameras_axis(town):
    depths_m = Ranger(town, depth_cameras=[camera()]).read(wall_ahead(town, 12)).depths_m["front"]
    np.testing.assert_allclose(depths_m[40:80, 80:176], 12 - 2.2, rtol=1e-5)
    np.testing.assert_allclose(depths_m[120], 1.6 * 128 / 56.5, rtol=1e-5)
    assert np.isinf(depths_m[0]).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"position_m": (1, 2)}, "position_m"),
        ({"yaw_rad": math.nan}, "yaw_rad"),
        ({"range_m": 5000}, "range_m"),
        ({"fov_rad": 360}, "fov_rad"),
        ({"lowest_rad": -30}, "lowest_rad"),
        ({"rows": 2.5}, "whole numbers"),
        ({"columns": 10**9}, "2,000,000 rays"),
    ],
)
def test_a_senseless_sensor_is_refused(options, cause):
    with pytest.raises(InputError, match=f"Lidar roof needs .*{cause}"):
        Lidar(**{"name": "roof", "position_m": (0, 0, 2), **options})
