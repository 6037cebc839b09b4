"""The rasteriser against geometry that is worked out independently."""

import math
from dataclasses import replace

import numpy as np
import pytest
import shapely

from ipad_sim import InputError
from ipad_sim.core.geometry import to_world
from ipad_sim.sensors import meshes
from ipad_sim.sensors.look import Look
from ipad_sim.sensors.meshes import Lamps, Mesh, Paint, Scenery, Surface
from ipad_sim.sensors.renderer import Renderer, Viewpoint
from ipad_sim.sensors.solids import Solids
from ipad_sim.world.state import ActorKind, Lamp
from tests.render.scenes import CAR_M, actors, camera, centroid, near, project, road

# Light that leaves every colour of the ground as it is.
FLAT = replace(Look.of(), sunlight=np.zeros(3), ambient=np.ones(3), visibility_m=math.inf)
WEATHERS = {
    "noon": {},
    "fog": {"fog": 0.6, "cloud": 1, "rain": 0.6},
    "stormy night": {"sun_altitude_rad": -1.5, "fog": 1, "rain": 1, "wetness": 1, "cloud": 1},
}
FRONT = camera()


def picture(scenery, others=None, view=None, look=FLAT, lens=FRONT):
    return Renderer([lens], look).render(scenery, others, view)[lens.name].astype(int)


def geometry(scenery, others=None, view=None, lens=FRONT):
    view = view or Viewpoint()
    return Solids(scenery, others, view.position).picture(lens, view.world_from_body)


def rays(lens):
    """Each pixel's direction at unit depth, in the ego frame."""
    rows, columns = np.indices((lens.height, lens.width)) + 0.5
    pixels = np.stack([columns, rows, np.ones_like(rows)], axis=-1)
    return pixels @ np.linalg.inv(lens.intrinsic).T @ lens.ego_from_camera[:3, :3].T


@pytest.mark.parametrize("seed", range(6))
def test_depth_matches_ray_casting_even_through_the_near_plane(seed):
    rng = np.random.default_rng(seed)
    lens = camera(width=97, height=61, yaw_rad=rng.uniform(-3, 3), pitch_rad=rng.uniform(-1, 1))
    eye = lens.ego_from_camera[:3, 3]
    triangles = eye + rng.normal(0, 4, (25, 3, 3))
    both_sides = meshes.solid(np.concatenate([triangles, triangles[:, ::-1]]), (9, 9, 9))

    expected = np.full((lens.height, lens.width), np.inf)
    for a, b, c in triangles:
        basis = np.linalg.inv(np.stack([a - eye, b - eye, c - eye]))
        weights = rays(lens) @ basis
        depth = 1 / weights.sum(axis=-1)
        expected = np.where(
            (weights > 0).all(axis=-1) & (depth > 0.1), np.minimum(expected, depth), expected
        )

    found = geometry(Scenery(both_sides), lens=lens).distances_m
    hit = np.isfinite(expected)
    assert hit.mean() > 0.3
    np.testing.assert_allclose(found[hit], expected[hit], rtol=1e-3)


@pytest.mark.parametrize("yaw_rad", [0, 1.2, -1.2, math.pi])
def test_a_ball_appears_where_the_calibration_puts_it(yaw_rad):
    lens = camera(yaw_rad=yaw_rad, pitch_rad=0.1).resized(300, 100)
    view = Viewpoint(np.array([7000.0, -5000.0, 2.0]), elevation_m=370.0)
    in_ego = np.array([2.2 + 15 * math.cos(yaw_rad + 0.3), 15 * math.sin(yaw_rad + 0.3), 4.0])
    angles = np.linspace(-math.pi / 2, math.pi / 2, 9)
    ball = meshes.solid(
        meshes.lathe(np.column_stack([np.cos(angles), np.sin(angles)]), 16), (0, 0, 0)
    )
    ball = ball.placed((*to_world(in_ego[:2], view.pose), 370 + in_ego[2]))

    empty, full = (picture(Scenery(mesh), None, view, lens=lens)[..., 2] for mesh in (Mesh(), ball))
    assert centroid(1 - full / empty) == pytest.approx(project(lens, in_ego), abs=0.25)


def test_left_is_left_and_the_sky_is_up():
    found = geometry(Scenery(), actors((15, 4, 0), (15, -4, 0)))
    assert centroid(found.ids == 1)[0] < 100 < 156 < centroid(found.ids == 2)[0]
    assert np.isinf(found.distances_m[:64]).all()
    assert np.isfinite(found.distances_m[64:]).all()


@pytest.mark.parametrize("order", [1, -1])
def test_the_nearer_actor_hides_the_farther(order):
    poses = [(12, 0, 0), (24, 0, 0)][::order]
    found = geometry(Scenery(), actors(*poses, kind=ActorKind.PROP, size_m=(2, 2, 2)))
    assert set(np.unique(found.ids)) == {0, 1 if order == 1 else 2}
    assert found.distances_m[70, 128] == pytest.approx(12 - 1 - 2.2, abs=1e-3)


@pytest.mark.parametrize("kind", ActorKind)
def test_each_model_fills_its_box(kind):
    lens = camera(width=512, height=256, position_m=(0, 0, 1))
    size_m = (2, 2, 2)
    found = geometry(Scenery(), actors((30, 0, 0), kind=kind, size_m=size_m), lens=lens)
    rows, columns = np.nonzero(found.ids)
    (left, top), (right, bottom) = project(lens, [[29, 1, 2], [29, -1, 0]])
    assert (rows.min(), rows.max() + 1) == pytest.approx((top, bottom), abs=1.5)
    # A walker's arms reach outside its box.
    widest = 1.6 if kind is ActorKind.WALKER else 1.1
    assert 0.8 < (np.ptp(columns) + 1) / (right - left) < widest


def test_an_actor_pitches_nose_up():
    side_on = actors((12, 0, math.pi / 2), kind=ActorKind.PROP, size_m=CAR_M, pitch_rad=0.2)
    shown = geometry(Scenery(), side_on).ids > 0
    nose_row, tail_row = (centroid(half)[1] for half in (shown[:, :128], shown[:, 128:]))
    assert tail_row - nose_row > 4


@pytest.mark.parametrize("slope", [-0.12, 0.12])
def test_a_slope_looks_level_to_a_body_that_follows_it(slope):
    view = Viewpoint(pitch_rad=math.atan(slope))
    level, sloped = geometry(Scenery(road())), geometry(Scenery(road(slope)), view=view)
    np.testing.assert_allclose(
        sloped.distances_m[70:, 120:136], level.distances_m[70:, 120:136], rtol=1e-3
    )


def test_diving_raises_the_horizon():
    depth_m = geometry(Scenery(), view=Viewpoint(pitch_rad=-0.1)).distances_m
    assert np.isinf(depth_m[:, 128]).sum() == round(64 - 128 * math.tan(0.1))


def test_an_overpass_hides_what_is_on_it_and_what_is_under_it():
    bridge = meshes.join([road(), road(z=6, x=(20, 40), y=(-60, 60))])
    line = np.array([[22.0, 0, 0], [38, 0, 0]])
    on_top = meshes.stripe(line + np.array([0, 0, 6]), 1)
    beneath = meshes.stripe(line, 1)
    car = actors((34, 0, math.pi / 2), elevation_m=6)
    assert (picture(Scenery(bridge, on_top), car) == picture(Scenery(bridge))).all()
    assert (picture(Scenery(bridge, beneath)) != picture(Scenery(bridge))).any()

    above = Viewpoint(np.array([19.0, 0, 0]), elevation_m=6)
    bare = picture(Scenery(bridge), None, above)
    assert (picture(Scenery(bridge, beneath), None, above) == bare).all()
    assert (picture(Scenery(bridge, on_top), None, above) != bare).any()


def test_polygons_keep_their_holes():
    ring = shapely.box(0, -20, 60, 20).difference(shapely.box(8, -2, 14, 2))
    image = picture(Scenery(meshes.ground(meshes.polygon_triangles(ring), Surface.ROAD)))
    for point, surface in (((11, 0, 0), Surface.TERRAIN), ((11, 4, 0), Surface.ROAD)):
        u, v = project(FRONT, point).astype(int)
        assert image[v, u] == pytest.approx(FLAT.ground[surface], abs=1)


def test_paint_covers_its_exact_area():
    patch = meshes.stripe(np.array([[7.0, 1, 0], [9, 0.4, 0], [12, 0, 0]]), 1.0, (255, 255, 255))
    bare = picture(Scenery(road()))[..., 0]
    shares = (picture(Scenery(road(), patch))[..., 0] - bare) / (255 - bare)
    outline = shapely.union_all(shapely.polygons(project(FRONT, patch.quads)))
    assert shares.sum() == pytest.approx(outline.area, rel=0.005)
    assert centroid(shares) == pytest.approx(np.array(outline.centroid.coords[0]), abs=0.05)


def test_earlier_paint_lies_on_top():
    line = np.array([[6.0, 0, 0], [12, 0, 0]])
    faint = replace(meshes.stripe(line, 2, (250, 250, 250)), opacities=np.array(0.8))
    image = picture(Scenery(road(), meshes.join([faint, meshes.stripe(line, 3, (200, 0, 0))])))
    u, v = project(FRONT, (8, 0, 0)).astype(int)
    assert image[v, u] == pytest.approx((240, 200, 200), abs=2)


@pytest.mark.parametrize("slope", [0, -0.1, 0.1])
def test_a_stop_line_at_30_m_neither_fades_nor_flickers(slope):
    view, strengths = Viewpoint(pitch_rad=math.atan(slope)), []
    bare = picture(Scenery(road(slope)), None, view)[:, 128, 0]
    for x in np.linspace(30, 36, 25):
        bar = meshes.stripe(np.array([[x, -2, slope * x], [x, 2, slope * x]]), 0.5)
        bar.quads[..., 2] = slope * bar.quads[..., 0]
        painted = picture(Scenery(road(slope), bar), None, view)[:, 128, 0]
        strengths.append((painted - bare).sum())
    assert min(strengths) > 60
    assert np.abs(np.diff(strengths)).max() < 0.1 * min(strengths)


@pytest.mark.parametrize("weather", WEATHERS.values(), ids=WEATHERS)
@pytest.mark.parametrize("seed", range(3))
def test_a_walker_at_25_m_and_a_line_at_30_m_stand_out(weather, seed):
    look = Look.of(seed=seed, **weather)
    bare = picture(Scenery(road()), look=look)
    walker = actors((27.2, -2, 1.5), kind=ActorKind.WALKER, size_m=(0.4, 0.4, 1.8))
    with_walker = picture(Scenery(road()), walker, look=look)
    assert (np.abs(with_walker - bare).max(axis=-1) > 50).sum() >= 8

    line = meshes.stripe(np.column_stack([np.arange(4, 60, 4), [1.75] * 14, [0] * 14]), 0.15)
    row = int(project(FRONT, (32.2, 1.75, 0))[1])
    assert (picture(Scenery(road(), line), look=look) - bare)[row, :, 1].sum() > 45


def test_fog_takes_contrast_with_distance_and_night_takes_light():
    def contrast(distance_m, **weather):
        look = Look.of(**weather)
        wall = meshes.box((distance_m, distance_m + 1), (-90, 90), (0, 90))
        pair = (picture(Scenery(meshes.solid(wall, (g, g, g))), look=look) for g in (200, 0))
        return (next(pair) - next(pair))[63, 128, 1]

    assert contrast(80) > 0.85 * contrast(10)
    assert contrast(80, fog=1) < 0.5 * contrast(10, fog=1)
    night = picture(Scenery(road()), look=Look.of(sun_altitude_rad=-1))
    assert night.mean() < 0.5 * picture(Scenery(road()), look=Look.of()).mean()
    assert night[90, 128, 1] > 1.5 * night[90, 10, 1], "the headlights point ahead"


def test_a_lamp_shows_from_its_front_unless_hidden():
    def glow(facing, others=None):
        lamp = Lamps([[40, 0, 3]], facing, 0.6, 0.3, 0.01, (0, 255, 0))
        return near(picture(Scenery(lamps=lamp), others), (0, 255, 0))

    assert centroid(glow((-1, 0))) == pytest.approx(project(FRONT, (40, 0, 3)), abs=0.5)
    assert not glow((1, 0)).any()
    assert not glow((0, 1)).any()
    assert not glow((-1, 0), actors((12, 0, 0), kind=ActorKind.TRUCK, size_m=(7, 2.5, 3.2))).any()


@pytest.mark.parametrize(
    ("lamp", "colour", "lefts_m", "from_ahead"),
    [
        (Lamp.BRAKE, (255, 40, 30), [-0.68, 0.68], False),
        (Lamp.REVERSE, (240, 240, 240), [-0.34, 0.34], False),
        (Lamp.LEFT_INDICATOR, (255, 165, 0), [0.89], True),
        (Lamp.RIGHT_INDICATOR, (255, 165, 0), [-0.89], True),
    ],
)
def test_a_cars_lamps_show_by_day_where_they_are(lamp, colour, lefts_m, from_ahead):
    lens = camera(width=512, height=256)

    def glow(heading, frame=0):
        car, renderer = actors((12, 0, heading)), Renderer([lens], FLAT)
        pair = (replace(car, lamps=np.array([lamps])) for lamps in (lamp, Lamp.NONE))
        lit, dark = (renderer.render(Scenery(), each, frame=frame)["front"] for each in pair)
        return near(lit, colour, 5) & (lit != dark).any(axis=-1)

    behind, sides = glow(0), {-1: np.s_[256:], 1: np.s_[:256]}
    for left_m in lefts_m:
        half = np.zeros_like(behind)
        half[:, sides[np.sign(left_m)]] = True
        assert centroid(behind & half) == pytest.approx(project(lens, (9.7, left_m, 0.7)), abs=1)
    assert np.ptp(np.nonzero(behind)[1]) < 15 or len(lefts_m) == 2
    assert glow(math.pi).any() == from_ahead
    blinks = [glow(0, frame).any() for frame in (7, 8, 15, 16)]
    assert blinks == ([True, False, False, True] if from_ahead else [True] * 4)


@pytest.mark.parametrize("size", [(1, 1), (7, 3), (33, 18), (1031, 701)])
def test_an_image_of_any_size_is_the_corner_of_a_larger_one(size):
    width, height = size
    whole = camera(width=width + 21, height=height + 6, pitch_rad=-0.4, yaw_rad=0.2)
    scenery = Scenery(road(), meshes.stripe(np.array([[3.0, 1, 0], [40, 2, 0]]), 0.6))
    night, car = Look.of(sun_altitude_rad=-1), actors((9, 3, 0.4))
    corner = picture(scenery, car, look=night, lens=replace(whole, width=width, height=height))
    assert (
        np.abs(corner - picture(scenery, car, look=night, lens=whole)[:height, :width]).max() <= 1
    )


def test_coordinates_that_are_not_finite_draw_nothing_elsewhere():
    rng = np.random.default_rng(0)
    odd = rng.choice([np.nan, np.inf, -np.inf, 1e300, -1e300, 0, 5, 20], (4000, 4, 3))
    scenery = Scenery(
        meshes.ground(odd[:, :3], Surface.ROAD),
        Paint(odd, (255, 255, 255), 1),
        Lamps(odd[:, 0], (-1, 0), 4, odd[:, 1, 0], 0, (255, 0, 0)),
    )
    renderer = Renderer([FRONT], FLAT)
    before = renderer.render(Scenery(road()))["front"]
    renderer.render(scenery)
    assert (renderer.render(Scenery(road()))["front"] == before).all()


def test_misshapen_input_is_refused():
    with pytest.raises(InputError, match=r"Mesh\.triangles"):
        meshes.ground(np.zeros((2, 3, 2)), Surface.ROAD)
    with pytest.raises(InputError, match=r"Paint\.colours"):
        Paint(np.zeros((5, 4, 3)), np.zeros((2, 3)), 1)
    with pytest.raises(InputError, match="ActorKind"):
        picture(Scenery(), actors((9, 0, 0), kind=99))
    with pytest.raises(InputError, match="one row for each"):
        picture(Scenery(), replace(actors((9, 0, 0)), sizes_m=np.ones((1, 2))))
    with pytest.raises(InputError, match="Camera front is 100000 by 128"):
        Renderer([camera(width=100_000)], FLAT)
