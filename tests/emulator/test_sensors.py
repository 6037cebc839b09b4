"""Every sensor, read by the genuine client, against geometry that the client itself gives."""

import math
import queue

import numpy as np
import pytest

EGO = "vehicle.lincoln.mkz_2020"
CRATE = "static.prop.container"
LANE_Y = 1.75
SMALL = {"image_size_x": 200, "image_size_y": 100, "fov": 90}
FOCAL_PX = 100
SWEEP = {"range": 30, "rotation_frequency": 20, "points_per_second": 32 * 360 * 20}
LOSSLESS = {"dropoff_general_rate": 0, "dropoff_zero_intensity": 0}


@pytest.fixture
def listen(world):
    """`listen(*sensors)` gives a function that ticks, and returns their readings."""
    listening = []

    def start(*sensors):
        inboxes = [queue.Queue() for _ in sensors]
        for sensor, inbox in zip(sensors, inboxes, strict=True):
            sensor.listen(inbox.put)
            listening.append(sensor)

        def tick(count=1):
            for _ in range(count):
                frame = world.tick()
                readings = [inbox.get(timeout=60) for inbox in inboxes]
                assert {reading.frame for reading in readings} == {frame}
            return readings if len(sensors) > 1 else readings[0]

        tick.inboxes = inboxes
        return tick

    yield start
    for sensor in listening:
        sensor.stop()


@pytest.fixture
def ego(spawn, world):
    """At rest at x = 300, facing east."""
    car = spawn(EGO, 300, LANE_Y, 0.1)
    world.tick()
    return car


@pytest.fixture
def crate(spawn, world):
    """Ahead of the ego and to its right."""
    made = spawn(CRATE, 314, LANE_Y + 3, 0, yaw=90)
    world.tick()
    return made


def corners(actor):
    """The least and the greatest x, y, z of an actor's box."""
    vertices = actor.bounding_box.get_world_vertices(actor.get_transform())
    points = np.array([xyz(vertex) for vertex in vertices])
    return points.min(axis=0), points.max(axis=0)


def xyz(vector):
    return np.array([vector.x, vector.y, vector.z])


def in_world(reading, points):
    matrix = np.array(reading.transform.get_matrix())
    return points[:, :3] @ matrix[:3, :3].T + matrix[:3, 3]


def pixel(image, point):
    """The row and the column of a point in the world."""
    ahead, right, up, _ = np.array(image.transform.get_inverse_matrix()) @ [*point, 1]
    return int(50 - FOCAL_PX * up / ahead), int(100 + FOCAL_PX * right / ahead)


def bgra(image):
    return np.frombuffer(image.raw_data, np.uint8).reshape(image.height, image.width, 4).astype(int)


def metres(image):
    return bgra(image)[..., :3] @ [65536, 256, 1] / (2**24 - 1) * 1000


def rows(reading, columns, dtype="f4"):
    return np.frombuffer(reading.raw_data, dtype).reshape(-1, columns).copy()


def off_the_near_faces_m(points, actor):
    """How far points stray from the west, north and top faces of an actor's box."""
    low, high = corners(actor)
    return np.abs(points - [*low[:2], high[2]]).min(axis=1).max()


@pytest.mark.parametrize("turned", [{}, {"yaw": 25, "pitch": -10, "roll": 30}], ids=str)
def test_a_depth_image_lies_on_the_ground_and_a_crate(spawn, listen, ego, crate, turned):
    image = listen(spawn("sensor.camera.depth", 1, 0.3, 2, to=ego, **turned, **SMALL))()
    assert (image.width, image.height, image.fov) == (200, 100, 90)
    assert xyz(image.transform.location) == pytest.approx((301, LANE_Y + 0.3, 2), abs=0.01)
    depths_m = metres(image)
    v, u = np.indices(depths_m.shape) + 0.5
    rays = np.stack([np.ones_like(u), (u - 100) / FOCAL_PX, (50 - v) / FOCAL_PX], axis=-1)
    points = in_world(image, (rays * depths_m[..., None])[depths_m < 25])
    raised = points[points[:, 2] > 0.01]
    low, high = corners(crate)
    assert raised.min(axis=0) == pytest.approx(low, abs=0.15)
    assert raised.max(axis=0)[1:] == pytest.approx(high[1:], abs=0.15)
    assert off_the_near_faces_m(raised, crate) < 0.005
    assert points[:, 2].min() > -0.11
    assert depths_m.max() == 1000, "the sky"


def test_a_colour_image_is_bgra_with_right_on_the_right(spawn, listen, ego):
    spawn(EGO, 310, LANE_Y + 3, 0.1, color="255,0,0")
    spawn(EGO, 310, LANE_Y - 3, 0.1, color="0,0,255")
    image = listen(
        spawn("sensor.camera.rgb", 1, 0, 1.6, to=ego, motion_blur_intensity=0, **SMALL)
    )()
    pixels = bgra(image)
    blue, green, red, _ = pixels[pixel(image, (307.6, LANE_Y + 3, 0.45))]
    assert red > 120 > 20 > max(blue, green)
    blue, green, red, _ = pixels[pixel(image, (307.6, LANE_Y - 3, 0.45))]
    assert blue > 120 > 20 > max(red, green)
    assert (pixels[..., 3] == 255).all()
    assert (pixels[0, :, 0] > pixels[0, :, 2] + 50).all(), "a blue sky on top"


def test_cameras_follow_the_weather_and_a_cars_brake_lamps(carla, world, spawn, listen, ego):
    ahead = spawn(EGO, 308, LANE_Y, 0.1, color="0,0,0")
    tick = listen(spawn("sensor.camera.rgb", 1, 0, 1.6, to=ego, **SMALL))
    by_day = bgra(tick(2))
    ahead.set_light_state(carla.VehicleLightState.Brake)
    braking = bgra(tick())
    assert (braking[..., 2] > 250).sum() > 10 + (by_day[..., 2] > 250).sum()
    world.set_weather(carla.WeatherParameters.ClearNight)
    assert bgra(tick())[:40, :, :3].mean() < 0.3 * by_day[:40, :, :3].mean()


@pytest.mark.parametrize(
    ("blueprint", "label", "height_m"),
    [
        (EGO, "Car", 0.5),
        ("vehicle.carlamotors.carlacola", "Truck", 1),
        ("vehicle.mitsubishi.fusorosa", "Bus", 1.5),
        ("walker.pedestrian.0001", "Pedestrians", 1.2),
        ("static.prop.constructioncone", "Dynamic", 0.2),
    ],
)
def test_segmentation_gives_carlas_tags_and_ids(
    carla, spawn, listen, ego, blueprint, label, height_m
):
    other = spawn(blueprint, 309, LANE_Y - 3.5, 0 if "prop" in blueprint else 1)
    kinds = ("semantic", "instance")
    cameras = [spawn(f"sensor.camera.{k}_segmentation", 2, 0, 2, to=ego, **SMALL) for k in kinds]
    semantic, instance = listen(*cameras)(2)
    labels = carla.CityObjectLabel
    expected = {
        (309, LANE_Y - 3.5, height_m): (getattr(labels, label), other.id),
        (308, LANE_Y, 0): (labels.Roads, 0),
        (400, 60, 0): (labels.Terrain, 0),
        (400, 60, 30): (labels.Sky, 0),
    }
    for point, (tag, number) in expected.items():
        at = pixel(semantic, point)
        assert bgra(semantic)[at].tolist() == [0, 0, int(tag), 255]
        assert bgra(instance)[at].tolist() == [number >> 8, number & 255, int(tag), 255]
    assert {int(labels.RoadLines), int(labels.Sidewalks)} < set(bgra(semantic)[..., 2].flat)
    semantic.convert(carla.ColorConverter.CityScapesPalette)
    assert bgra(semantic)[pixel(semantic, (308, LANE_Y, 0))][:3].tolist() == [128, 64, 128]


def test_an_open_door_is_part_of_its_car(carla, spawn, listen, ego):
    parked = spawn(EGO, 307, LANE_Y + 2.5, 0.1)
    tick = listen(spawn("sensor.camera.instance_segmentation", 2, 0, 1, to=ego, **SMALL))
    shut = bgra(tick(2))
    parked.open_door(carla.VehicleDoor.FL)
    opened = bgra(tick())
    door = opened[(opened != shut).any(axis=-1)]
    assert len(door) > 100
    assert (door == [parked.id >> 8, parked.id & 255, int(carla.CityObjectLabel.Car), 255]).all()


def test_a_car_is_seen_from_behind_and_above_but_not_from_on_board(spawn, listen, ego):
    def camera(*place, **options):
        return spawn("sensor.camera.instance_segmentation", *place, **options, **SMALL)

    on_board, chasing = camera(0, 0, 2, pitch=-45, to=ego), camera(-6, 0, 3, pitch=-15, to=ego)
    images = listen(on_board, chasing, camera(302, LANE_Y, 20, pitch=-90))()
    inside, behind, above = (bgra(image)[..., :2] @ [256, 1] == ego.id for image in images)
    assert not inside.any()
    assert behind[pixel(images[1], (298, LANE_Y, 0.7))]
    assert above[pixel(images[2], (300, LANE_Y, 1))]
    extent = ego.bounding_box.extent
    assert above.sum() == pytest.approx(4 * extent.x * extent.y * (FOCAL_PX / 19.2) ** 2, rel=0.15)


@pytest.mark.parametrize("height_m", [20, 800])
def test_the_ground_stays_down_under_a_sensor_in_the_air(spawn, listen, height_m):
    hanging = spawn(CRATE, 330, 40, height_m + 3)
    looking_down = {"pitch": -90, **SMALL}
    free = spawn("sensor.camera.depth", 330, 40, height_m, **looking_down)
    for image in listen(free, spawn("sensor.camera.depth", z=-3, to=hanging, **looking_down))():
        assert metres(image)[50, 100] == pytest.approx(height_m, abs=0.01)


def test_an_actor_that_is_parked_underground_is_not_seen(carla, spawn, listen, ego):
    parked = spawn(EGO, 330, 40, 0.1)
    parked.set_simulate_physics(False)
    tick = listen(spawn("sensor.camera.instance_segmentation", 2, 0, 2, yaw=50, to=ego, **SMALL))
    assert parked.id in bgra(tick())[..., :2] @ [256, 1]
    parked.set_location(carla.Location(330, 40, -15))
    assert parked.id not in bgra(tick())[..., :2] @ [256, 1]


def test_lidar_points_lie_on_the_ground_and_a_crate(spawn, listen, ego, crate):
    lidar = spawn("sensor.lidar.ray_cast", 0, 0, 2.5, yaw=-90, to=ego, **SWEEP, **LOSSLESS)
    scan = listen(lidar)()
    found = rows(scan, 4)
    points = in_world(scan, found)
    raised = points[points[:, 2] > 0.01]
    low, high = corners(crate)
    assert raised.min(axis=0)[:2] == pytest.approx(low[:2], abs=0.25)
    assert raised[:, 1].max() == pytest.approx(high[1], abs=0.3)
    assert off_the_near_faces_m(raised, crate) < 0.005
    assert points[:, 2].min() > -0.11
    distances_m = np.linalg.norm(found[:, :3], axis=1)
    assert 25 < distances_m.max() <= 30
    np.testing.assert_allclose(found[:, 3], np.exp(-0.004 * distances_m), rtol=1e-5)

    counts = [scan.get_point_count(channel) for channel in range(scan.channels)]
    assert (len(counts), counts[0], counts[-1], sum(counts)) == (32, 0, 360, len(found))
    elevations_deg = np.degrees(np.arcsin(found[:, 2] / distances_m))
    np.testing.assert_allclose(elevations_deg, np.linspace(10, -30, 32).repeat(counts), atol=1e-3)


def test_a_lidar_at_10_hz_sweeps_its_left_and_then_its_right(spawn, listen, ego):
    tick = listen(spawn("sensor.lidar.ray_cast", 0, 0, 2.5, to=ego))
    first, second = tick(), tick()
    assert rows(first, 4)[:, 1].max() < 1e-4
    assert rows(second, 4)[:, 1].min() > -1e-4
    assert first.horizontal_angle == pytest.approx(math.pi)


def test_a_lidar_loses_and_blurs_points_as_asked(spawn, listen, ego):
    def lidar(**options):
        ring = {"channels": 1, "upper_fov": -30, "points_per_second": 20 * 8000}
        return spawn("sensor.lidar.ray_cast", 0, 0, 0.5, to=ego, **{**LOSSLESS, **ring, **options})

    fading = {"atmosphere_attenuation_rate": math.log(5), "dropoff_zero_intensity": 0.4}
    seeded = [lidar(noise_stddev=0.05, noise_seed=seed) for seed in (1, 1, 2)]
    scans = listen(lidar(dropoff_general_rate=0.45), lidar(**fading), *seeded)()
    thinned, faint, blurred, same, other = (rows(scan, 4) for scan in scans)
    assert len(thinned) / 8000 == pytest.approx(0.55, abs=0.02)
    assert len(faint) / 8000 == pytest.approx(0.6 + 0.4 * 0.2 / 0.8, abs=0.02)
    distances_m = np.linalg.norm(blurred[:, :3], axis=1)
    assert (distances_m.mean(), distances_m.std()) == pytest.approx((1, 0.05), abs=0.003)
    assert (blurred == same).all()
    assert (blurred != other).any()


def test_a_semantic_lidar_names_what_it_meets(carla, spawn, listen, ego, crate):
    scan = listen(spawn("sensor.lidar.ray_cast_semantic", 0, 0, 2.5, to=ego, **SWEEP))()
    found, (ids, tags) = rows(scan, 6), rows(scan, 6, "u4")[:, 4:].T
    points, labels = in_world(scan, found), carla.CityObjectLabel
    rays = found[:, :3] / np.linalg.norm(found[:, :3], axis=1, keepdims=True)
    on_face = (np.abs(points[:, 0] - corners(crate)[0][0]) < 0.002) & (points[:, 2] > 0.01)
    assert on_face.sum() == 8 * 5, "it spans 8 degrees by 7, and channels are 1.3 apart"
    assert (set(ids[on_face]), set(tags[on_face])) == ({crate.id}, {int(labels.Dynamic)})
    np.testing.assert_allclose(found[on_face, 3], rays[on_face, 0], atol=1e-3)
    in_lane = (np.abs(points[:, 1] - LANE_Y) < 1.5) & (points[:, 2] < 0.01)
    assert (set(ids[in_lane]), set(tags[in_lane])) == ({0}, {int(labels.Roads)})
    np.testing.assert_allclose(found[in_lane, 3], -rays[in_lane, 2], atol=1e-3)
    assert np.abs(points[tags == int(labels.RoadLines), 1]).min() < 0.25, "the centre line"
    assert (scan[0].object_idx, scan[0].object_tag) == (ids[0], tags[0])


def test_a_radar_gives_place_and_closing_speed(carla, spawn, listen, ego):
    truck = spawn("vehicle.carlamotors.carlacola", 337, LANE_Y + 3, 0.1)
    ego.enable_constant_velocity(carla.Vector3D(10, 0, 0))
    truck.enable_constant_velocity(carla.Vector3D(4, 0, 0))
    cone = {"horizontal_fov": 40, "vertical_fov": 10, "points_per_second": 40000, "range": 40}
    scan = listen(spawn("sensor.other.radar", 2.5, 0, 1, to=ego, **cone))(45)  # The body settles.
    away_mps, azimuths, altitudes, depths_m = rows(scan, 4).T
    level = np.cos(altitudes)
    rays = np.column_stack([level * np.cos(azimuths), level * np.sin(azimuths), np.sin(altitudes)])
    points = in_world(scan, rays * depths_m[:, None])
    on_truck = points[:, 2] > 0.05
    low, high = corners(truck)
    assert on_truck.sum() > 100
    assert ((points[on_truck] > low - 0.03) & (points[on_truck] < high + 0.03)).all()
    np.testing.assert_allclose(away_mps[on_truck], -6 * rays[on_truck, 0], atol=0.02)
    on_road = (points[:, 2] < 0.01) & (points[:, 1] < low[1] - 0.1)
    np.testing.assert_allclose(away_mps[on_road], -10 * rays[on_road, 0], atol=0.02)
    assert 15 < np.degrees(np.abs(azimuths)).max() <= 20
    assert 4.5 < np.degrees(np.abs(altitudes)).max() <= 5
    assert (depths_m * rays[:, 0]).max() <= 40
    assert (scan[0].velocity, scan[0].depth) == (away_mps[0], depths_m[0])


def test_sensors_report_on_every_tick_when_there_is_nothing_to_find(spawn, listen):
    kinds = ("lidar.ray_cast", "lidar.ray_cast_semantic", "other.radar")
    idle = [spawn(f"sensor.{kind}", z=2, points_per_second=1) for kind in kinds]
    too_high = [spawn(f"sensor.{kind}", z=500) for kind in kinds]
    assert [len(scan) for scan in listen(*idle, *too_high)(2)] == [0] * 6
    lost = spawn("sensor.camera.instance_segmentation", 9e4, -9e4, 2, **SMALL)
    assert set(bgra(listen(lost)())[..., 2].flat) == {10, 11}, "terrain and sky"


def test_gnss_agrees_with_the_clients_own_projection(world, spawn, listen, ego):
    sensors = spawn("sensor.other.gnss", -1.4, to=ego), spawn("sensor.other.gnss", 5000, -7000, 90)
    for fix, place in zip(listen(*sensors)(), [(298.6, LANE_Y, 0), (5000, -7000, 90)], strict=True):
        assert xyz(fix.transform.location) == pytest.approx(place, abs=0.01)
        expected = world.get_map().transform_to_geolocation(fix.transform.location)
        assert fix.latitude == pytest.approx(expected.latitude, abs=1e-8)
        assert fix.longitude == pytest.approx(expected.longitude, abs=1e-8)
        assert fix.altitude == pytest.approx(place[2], abs=0.01)


def test_an_imu_feels_a_right_turn(carla, spawn, listen, ego):
    upright = spawn("sensor.other.imu", -1.4, to=ego)
    tick = listen(upright, spawn("sensor.other.imu", -1.4, roll=90, to=ego))
    at_rest, _ = tick()
    assert xyz(at_rest.accelerometer) == pytest.approx((0, 0, 9.81), abs=0.01)
    assert at_rest.compass == pytest.approx(math.pi / 2)

    ego.enable_constant_velocity(carla.Vector3D(5, 0, 0))
    ego.apply_control(carla.VehicleControl(steer=0.15))
    felt, rolled = tick(25)
    rate_radps = math.radians(ego.get_angular_velocity().z)
    assert rate_radps > 0.1
    assert xyz(felt.gyroscope) == pytest.approx((0, 0, rate_radps), abs=0.005)
    assert felt.accelerometer.y == pytest.approx(5 * rate_radps, rel=0.03)
    assert felt.compass == pytest.approx(math.radians(ego.get_transform().rotation.yaw + 90))
    axes = np.array(rolled.transform.get_matrix())[:3, :3]
    assert axes @ xyz(rolled.gyroscope) == pytest.approx((0, 0, rate_radps), abs=0.005)
    assert (axes @ xyz(rolled.accelerometer))[2] == pytest.approx(9.81, abs=0.02)


def test_noise_has_the_given_bias_and_spread(spawn, listen):
    gnss = {"noise_lat_bias": 1e-3, "noise_lon_stddev": 5e-6, "noise_alt_stddev": 2}
    imu = {"noise_accel_stddev_y": 0.3, "noise_gyro_bias_z": 0.2, "noise_gyro_stddev_x": 0.1}
    noisy = spawn("sensor.other.gnss", **gnss), spawn("sensor.other.imu", **imu)
    tick = listen(spawn("sensor.other.gnss"), *noisy)
    errors = np.array(
        [
            [
                *(
                    getattr(fix, of) - getattr(true, of)
                    for of in ("latitude", "longitude", "altitude")
                ),
                *xyz(felt.accelerometer) - (0, 0, 9.81),
                *xyz(felt.gyroscope),
            ]
            for true, fix, felt in (tick() for _ in range(200))
        ]
    )
    spreads = np.array([0, 5e-6, 2, 0, 0.3, 0, 0.1, 0, 0])
    assert errors.std(axis=0) == pytest.approx(spreads, rel=0.2, abs=1e-9)
    assert (abs(errors.mean(axis=0) - [1e-3, 0, 0, 0, 0, 0, 0, 0, 0.2]) < spreads / 4 + 1e-6).all()


@pytest.mark.parametrize(("period_s", "ticks"), [(0.2, [0, 4, 8]), (0.12, [0, 3, 5, 8, 10])])
def test_sensor_tick_sets_the_rate(world, spawn, listen, period_s, ticks):
    [inbox] = listen(spawn("sensor.other.gnss", sensor_tick=period_s)).inboxes
    frames = [world.tick() for _ in range(11)]
    assert [inbox.get(timeout=60).frame - frames[0] for _ in ticks] == ticks


def test_a_collision_comes_when_the_gap_closes(carla, world, spawn, listen, ego):
    wall = spawn(CRATE, 306, LANE_Y, 0, yaw=90)
    [inbox] = listen(spawn("sensor.other.collision", to=ego)).inboxes
    ego.enable_constant_velocity(carla.Vector3D(5, 0, 0))
    frames = [world.tick() for _ in range(20)]
    event = inbox.get(timeout=60)
    assert (event.actor.id, event.other_actor.id) == (ego.id, wall.id)
    gap_m = corners(wall)[0][0] - 300 - ego.bounding_box.extent.x
    assert event.frame - frames[0] == pytest.approx(gap_m / 0.25, abs=1.5)
    assert event.normal_impulse.x < -100 * abs(event.normal_impulse.y)


@pytest.mark.parametrize(
    ("blueprint", "name", "value"),
    [
        ("sensor.camera.rgb", "image_size_x", 100_000),
        ("sensor.camera.depth", "fov", 180),
        ("sensor.lidar.ray_cast", "channels", 0),
        ("sensor.lidar.ray_cast_semantic", "points_per_second", 2_000_000_000),
        ("sensor.other.radar", "range", "nan"),
        ("sensor.other.imu", "noise_gyro_stddev_x", -1),
    ],
)
def test_a_senseless_attribute_fails_the_spawn_by_name(world, spawn, blueprint, name, value):
    with pytest.raises(RuntimeError, match=f"{blueprint} needs a number.* for {name}"):
        spawn(blueprint, **{name: value})
    world.tick()
    assert not world.get_actors().filter("sensor.*")
