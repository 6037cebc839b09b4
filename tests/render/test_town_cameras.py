"""Towns as the ego's cameras see them."""

import json
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from ipad_sim.core.cameras import Camera
from ipad_sim.core.geometry import to_local
from ipad_sim.maps import LaneKind, Waypoint, Weather, load_town
from ipad_sim.maps.tables import RIGHT
from ipad_sim.sensors import tiles
from ipad_sim.sensors.look import Look
from ipad_sim.sensors.meshes import Surface
from ipad_sim.sensors.town_cameras import CameraRenderer
from ipad_sim.world.state import Ego, Light, WorldState
from tests.render.scenes import actors, camera, centroid, near, project, state_at

FRONT = camera()
NOON = Weather(cloudiness=0, sun_altitude_angle=90)
STORMY_NIGHT = Weather(100, 100, 90, 100, 100, 100, 0, -90)
BUMPER_M = 3.85
LAMPS = {Light.GREEN: (0, 255, 110), Light.YELLOW: (255, 215, 0), Light.RED: (255, 16, 16)}


@pytest.fixture(scope="module")
def town():
    return load_town("Millbrook")


def before(town, lines, line, distance_m):
    """Where the rear axle is when the bumper is this far from a stop line."""
    at_line = Waypoint(town, int(lines.lanes[line]), float(lines.distances_m[line]))
    return at_line.previous(distance_m + BUMPER_M)[0]


def some(lines, count=6):
    return np.random.default_rng(0).permutation(len(lines.lanes))[:count]


@pytest.mark.parametrize("weather", [NOON, STORMY_NIGHT], ids=["noon", "stormy night"])
@pytest.mark.parametrize("distance_m", [40, 15, 0])
def test_only_the_governing_lamp_shows_ahead(town, weather, distance_m):
    renderer, lines = CameraRenderer(town, [FRONT], weather), town.light_lines
    for line in some(lines):
        for own, colour in LAMPS.items():
            other = Light((own + 1) % 3)
            state = state_at(before(town, lines, line, distance_m), light=other)
            state.lights[lines.owners[line]] = own
            above_horizon = renderer.render(state)["front"][:64]
            assert near(above_horizon, colour).sum() >= 7, "a disc three pixels across"
            assert not near(above_horizon, LAMPS[other]).any()


def test_a_light_that_is_off_shows_no_lamp(town):
    state = state_at(before(town, town.light_lines, 0, 15), light=Light.OFF)
    image = CameraRenderer(town, [FRONT], NOON).render(state)["front"]
    assert not any(near(image[:64], colour).any() for colour in LAMPS.values())


@pytest.mark.parametrize("weather", [NOON, STORMY_NIGHT], ids=["noon", "stormy night"])
def test_a_stop_sign_is_red_on_the_right_with_paint_in_the_lane(town, weather):
    renderer, lines = CameraRenderer(town, [FRONT], weather), town.sign_lines
    for line in some(lines):
        image = renderer.render(state_at(before(town, lines, line, 20)))["front"].astype(int)
        red = image[..., 0] - image[..., 1:].max(axis=-1) > 70
        assert red[:64].sum() >= 15
        assert centroid(red[:64])[0] > 135
        assert red[64:, 120:136].any()


def test_lanes_appear_where_the_map_has_them(town):
    look, checked = Look.of(seed=5, sun_altitude_rad=math.pi / 2), set()
    lens = camera(width=512, height=256, position_m=(0, 0, 12), pitch_rad=-0.8)
    renderer = CameraRenderer(town, [lens], NOON, seed=5)
    surfaces = {
        LaneKind.DRIVING: Surface.ROAD,
        LaneKind.SIDEWALK: Surface.SIDEWALK,
        LaneKind.PARKING: Surface.PARKING,
        LaneKind.BIKING: Surface.CYCLE_LANE,
    }
    for line in some(town.light_lines, 12):
        start = before(town, town.light_lines, line, 60)
        image = renderer.render(state_at(start))["front"]
        place = start.next(12)[0]
        while place is not None:
            if place.kind in surfaces:
                point = (
                    *to_local(place.pose[:2], start.pose),
                    place.elevation_m - start.elevation_m,
                )
                u, v = project(lens, point).astype(int)
                lit = look.ground[surfaces[place.kind]] * (look.ambient + look.sunlight)
                assert image[v, u] == pytest.approx(lit, abs=4)
                checked.add(place.kind)
            place = place.beside(RIGHT)
    assert checked == set(surfaces)


def test_broken_lines_are_half_paint(town):
    line = next(
        k for k in some(town.light_lines, 40) if before(town, town.light_lines, k, 70).may_change(1)
    )
    start = before(town, town.light_lines, line, 70)
    lens = camera(width=400, height=400, position_m=(0, 0, 12), pitch_rad=-math.pi / 2)
    image = CameraRenderer(town, [lens], NOON).render(state_at(start))["front"]
    column = int(project(lens, (0, -start.width_m / 2, 0))[0])
    painted = image[:, column].min(axis=-1) > 200
    assert painted.mean() == pytest.approx(0.5, abs=0.02)
    assert np.count_nonzero(np.diff(painted)) in (7, 8), "four dashes in 24 m"


def test_images_depend_on_seed_and_state_alone(town):
    lenses = [FRONT, camera("left", width=128, height=64, yaw_rad=1), camera("back", yaw_rad=3)]
    first, second = (state_at(before(town, town.light_lines, k, 9)) for k in (0, 20))
    renderer = CameraRenderer(town, lenses, STORMY_NIGHT, seed=1)
    expected = renderer.render(first)
    renderer.render(second)
    again = renderer.render(first)
    tiles._tile.cache_clear()
    tiles._gather.cache_clear()
    tiles._lit.cache_clear()
    afresh = CameraRenderer(town, lenses, STORMY_NIGHT, seed=1).render(first)
    reseeded = CameraRenderer(town, lenses, STORMY_NIGHT, seed=2).render(first)
    later = renderer.render(replace(first, time_s=0.05))
    for lens in lenses:
        image = expected[lens.name]
        assert image.shape == (lens.height, lens.width, 3)
        assert (image == again[lens.name]).all()
        assert (image == afresh[lens.name]).all()
        assert (image != reseeded[lens.name]).mean() > 0.3
        assert 0 < (image != later[lens.name]).mean() < 0.3, "only the rain moves"


def test_far_from_any_road_there_is_only_land_and_sky(town):
    state = state_at(Waypoint(town, 0, 0.0))
    lost = replace(state, ego=replace(state.ego, pose=np.array([-9e4, 9e4, 0])))
    image = CameraRenderer(town, [FRONT], NOON).render(lost)["front"].astype(int)
    assert np.ptp(image[80:], axis=(0, 1)).max() <= 3
    assert (image[0, :, 2] > image[0, :, 0] + 50).all()


@pytest.mark.parametrize("route", ["18305", "2802"])
def test_the_yellow_line_falls_on_carlas(reference, route):
    folder = reference / "carla"
    name = f"route{route}_Town12_front.png"
    frame = json.loads((folder / "images/calibration.json").read_text())[name]
    centre, mount = frame["assumed_ego_pose"], frame["mount"]
    lens = Camera.mounted(
        "front",
        width=frame["width"],
        height=frame["height"],
        fov_rad=math.radians(frame["fov"]),
        position_m=(mount["x"], 0, mount["z"]),
    )
    town = load_town("Town12", folder / "towns")
    pose = np.array([centre["x"], -centre["y"], -math.radians(centre["yaw"])])
    ego = Ego(pose, centre["z"], math.radians(centre["pitch"]), 0, np.zeros(2), 0)
    state = WorldState(0, ego, actors(), np.zeros(len(town.lights.poses), int))
    ours = CameraRenderer(town, [lens], NOON).render(state)["front"]
    real = cv2.blur(cv2.imread(str(folder / "images" / name))[..., ::-1], (3, 3))

    def yellow_column(image, row):
        band = image[row - 4 : row + 5, 60:200].astype(int)
        yellowness = band[..., :2].min(axis=-1) - band[..., 2]
        return centroid(yellowness > 0.6 * yellowness.max())[0]

    # The pose is assumed, so allow a line's width: 0.15 m is 5 to 10 pixels in these rows.
    for row in (165, 190, 215):
        width_px = 0.15 * (row - 112) / mount["z"]
        assert yellow_column(ours, row) == pytest.approx(yellow_column(real, row), abs=width_px)
