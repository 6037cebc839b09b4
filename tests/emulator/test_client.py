"""What ordinary scripts do with the genuine client."""

import gzip
import math
import queue

import numpy as np
import pytest

from ipad_sim.core.vehicle import Control
from ipad_sim.maps import find_town, load_town
from ipad_sim.world.actors import Body
from ipad_sim.world.lag import Lag
from ipad_sim.world.simulation import Simulation
from ipad_sim.world.state import ActorKind

CAR, WALKER = "vehicle.lincoln.mkz_2020", "walker.pedestrian.0001"
LANE_Y = 1.75


def run(world, seconds):
    for _ in range(round(seconds / 0.05)):
        world.tick()


def xyz(vector):
    return [vector.x, vector.y, vector.z]


def listen(sensor):
    events = queue.Queue()
    sensor.listen(events.put)
    return events


def test_a_car_settles_and_answers_its_controls_as_the_simulation_does(carla, world, spawn):
    car = spawn(CAR, 260, LANE_Y, 0.5)
    run(world, 0.1)
    assert xyz(car.get_location()) == pytest.approx([260, LANE_Y, 0], abs=0.01)
    assert xyz(car.bounding_box.extent) == pytest.approx([2.446, 0.918, 0.745], abs=0.001)
    car.apply_control(carla.VehicleControl(throttle=0.75, steer=0.125))
    run(world, 2)

    simulation = Simulation(load_town("Millbrook"), lag=Lag())
    twin = simulation.spawn(Body(ActorKind.CAR, (4.892, 1.837, 1.49)), (260, -LANE_Y, 0), 0.0)
    twin.drive(Control(-0.125, 0.75, 0))
    for _ in range(40):
        simulation.step()
    (x, y, heading), place, control = twin.pose, car.get_transform(), car.get_control()
    assert xyz(place.location)[:2] == pytest.approx([x, -y], abs=0.01) and -y > LANE_Y
    assert place.rotation.yaw == pytest.approx(-math.degrees(heading), abs=0.01)
    speed_mps = car.get_velocity().dot(place.get_forward_vector())
    assert speed_mps == pytest.approx(twin.speed_mps, abs=0.01)
    assert car.get_angular_velocity().z > 0 and car.get_acceleration().x > 1
    assert (control.throttle, control.steer, control.brake) == (0.75, 0.125, 0)


@pytest.mark.parametrize("hold", [{"brake": math.nan}, {"hand_brake": True}])
def test_reversing_and_the_ways_to_hold_a_car(carla, world, spawn, hold):
    car = spawn(CAR, 300, LANE_Y)
    car.apply_control(carla.VehicleControl(throttle=0.6, reverse=True))
    run(world, 2)
    assert car.get_velocity().x < -1 and car.get_control().reverse
    car.apply_control(carla.VehicleControl(**hold))
    run(world, 1)
    assert car.get_velocity().length() == 0 and 290 < car.get_location().x < 299


def test_an_actor_stays_underground_and_comes_back_at_a_set_velocity(carla, world, spawn):
    car = spawn(CAR, 260, LANE_Y)
    car.set_simulate_physics(False)
    car.set_location(carla.Location(260, LANE_Y, -200))
    other = spawn(CAR, 260, LANE_Y)
    run(world, 0.5)
    assert car.get_location().z == -200 and other.destroy()
    car.set_transform(carla.Transform(carla.Location(300, -LANE_Y, 0.3), carla.Rotation(yaw=180)))
    car.set_simulate_physics(True)
    car.enable_constant_velocity(carla.Vector3D(10, 0, 0))
    run(world, 1)
    assert xyz(car.get_location()) == pytest.approx([290, -LANE_Y, 0], abs=0.3)
    car.disable_constant_velocity()
    car.set_target_velocity(carla.Vector3D(-4, 0, 0))
    world.tick()
    assert car.get_velocity().x == pytest.approx(-4, abs=0.1)


def test_a_walker_walks_with_its_origin_in_its_middle(carla, world, spawn):
    walker = spawn(WALKER, 300, 0, 1.2)
    walker.apply_control(carla.WalkerControl(carla.Vector3D(0, 1, 0), 1.5))
    run(world, 2)
    assert xyz(walker.get_location()) == pytest.approx([300, 3, 0.93], abs=0.05)
    assert walker.get_transform().rotation.yaw == pytest.approx(90)
    assert (walker.get_control().speed, xyz(walker.get_control().direction)) == (1.5, [0, 1, 0])


def test_a_batch_spawns_what_fits_and_reports_the_rest(carla, client, world):
    blueprint, command = world.get_blueprint_library().find(CAR), carla.command
    go = command.ApplyVehicleControl(command.FutureActor, carla.VehicleControl(throttle=1))
    lit = command.SetVehicleLightState(command.FutureActor, carla.VehicleLightState.Brake)
    places = [carla.Transform(carla.Location(x, LANE_Y, 0.5)) for x in (260, 262, 280)]
    batch = [command.SpawnActor(blueprint, place).then(go).then(lit) for place in places]
    first, refused, second = client.apply_batch_sync(batch, True)
    assert "collision at spawn position" in refused.error and not first.error
    world.tick()
    cars = world.get_actors().filter("vehicle.*")
    assert {car.id for car in cars} == {first.actor_id, second.actor_id}
    assert all(car.get_velocity().x > 0 for car in cars)
    assert cars[0].get_light_state() == carla.VehicleLightState.Brake

    push = command.ApplyImpulse(second.actor_id, carla.Vector3D(1, 0, 0))
    results = client.apply_batch_sync([*[command.DestroyActor(first.actor_id)] * 2, push], True)
    assert not results[0].error and "unable to find actor" in results[1].error
    assert "lacks the batch command ApplyImpulse" in results[2].error


@pytest.mark.parametrize(
    ("name", "z"), [("vehicle.audi.tt", 0), (WALKER, 1), ("static.prop.container", 0)]
)
def test_a_collision_names_the_other_actor(carla, world, spawn, name, z):
    car, other = spawn(CAR, 260, LANE_Y), spawn(name, 270, LANE_Y, z)
    spawn("static.prop.dirtdebris01", 265, LANE_Y)
    sensor = spawn("sensor.other.collision", to=car)
    events = listen(sensor)
    car.apply_control(carla.VehicleControl(throttle=1))
    run(world, 3)
    event = events.get(timeout=30)
    assert (event.actor.id, event.other_actor.id) == (car.id, other.id)
    assert event.other_actor.type_id == name and event.normal_impulse.x < 0
    assert car.get_location().x < 270 - car.bounding_box.extent.x
    sensor.stop()


def test_an_open_door_is_solid(carla, world, spawn):
    parked, car = spawn(CAR, 270, LANE_Y + 2.2), spawn(CAR, 260, LANE_Y)
    parked.open_door(carla.VehicleDoor.FL)
    sensor = spawn("sensor.other.collision", to=car)
    events = listen(sensor)
    car.apply_control(carla.VehicleControl(throttle=1))
    run(world, 3)
    assert events.get(timeout=30).other_actor.id == parked.id
    assert len(world.get_actors().filter("vehicle.*")) == 2
    sensor.stop()


def test_the_obstacle_sensor_and_rays_meet_boxes_and_the_ground(carla, world, spawn):
    car, box = spawn(CAR, 260, LANE_Y), spawn("static.prop.container", 270, LANE_Y)
    face_x = 270 - box.bounding_box.extent.x
    sensor = spawn("sensor.other.obstacle", z=1, to=car, distance=20, hit_radius=0.25)
    events = listen(sensor)
    world.tick()
    event = events.get(timeout=30)
    assert (event.other_actor.id, event.distance) == (box.id, pytest.approx(face_x - 260.25, 1e-4))
    sensor.stop()
    (hit,) = world.cast_ray(carla.Location(264, LANE_Y, 1), carla.Location(280, LANE_Y, 1))
    assert xyz(hit.location) == pytest.approx([face_x, LANE_Y, 1], abs=1e-3)
    ground = world.ground_projection(carla.Location(300, LANE_Y, 5), 10)
    assert (ground.location.z, ground.label) == (pytest.approx(0), carla.CityObjectLabel.Roads)
    assert world.ground_projection(carla.Location(300, LANE_Y, 5), 4) is None


def test_an_attached_actor_follows_its_parent_by_the_clients_own_arithmetic(carla, world, spawn):
    car = spawn(CAR, 300, LANE_Y, yaw=30)
    sensor = spawn("sensor.other.collision", 1, 2, 3, yaw=40, pitch=-20, roll=10, to=car)
    world.tick()
    mount = carla.Transform(carla.Location(1, 2, 3), carla.Rotation(-20, 40, 10))
    expected = np.array(car.get_transform().get_matrix()) @ mount.get_matrix()
    assert np.array(sensor.get_transform().get_matrix()) == pytest.approx(expected, abs=1e-4)
    assert sensor.parent.id == car.id


def test_every_blueprint_spawns_as_its_class(carla, world):
    classes = {"vehicle": carla.Vehicle, "walker": carla.Walker, "sensor": carla.Sensor}
    library = world.get_blueprint_library()
    for blueprint in library:
        if blueprint.id == "static.prop.mesh":
            with pytest.raises(RuntimeError, match="no mesh"):
                world.spawn_actor(blueprint, carla.Transform())
            blueprint.set_attribute("mesh_path", "/Game/SM_LincolnParked.SM_LincolnParked")
        actor = world.spawn_actor(blueprint, carla.Transform(carla.Location(300, LANE_Y, 1)))
        assert isinstance(actor, classes.get(blueprint.id.partition(".")[0], carla.Actor))
        assert actor.type_id == blueprint.id and actor.destroy()
    bicycles = [
        each for each in library.filter("vehicle") if each.get_attribute("base_type") == "bicycle"
    ]
    assert [each.get_attribute("number_of_wheels").as_int() for each in bicycles] == [2, 2, 2]
    assert library.find(CAR).get_attribute("color").as_color().r == 235


def test_lights_take_turns_and_obey_the_client(carla, world):
    states = carla.TrafficLightState
    group = world.get_actors().filter("traffic.traffic_light")[0].get_group_traffic_lights()
    first = next(light for light in group if light.state == states.Green)
    waiting = [light for light in group if light.state == states.Red]
    first.set_green_time(1.0)
    run(world, 1.5)
    assert (first.state, first.get_green_time()) == (states.Yellow, 1)
    run(world, 5)
    assert first.state == states.Red and any(light.state == states.Green for light in waiting)
    world.freeze_all_traffic_lights(True)
    first.set_state(states.Off)
    run(world, 20)
    assert first.state == states.Off and first.is_frozen()
    world.reset_all_traffic_lights()
    world.tick()
    assert first.state == states.Green


def test_a_car_in_a_lights_trigger_volume_is_told_of_that_light(carla, world, spawn):
    roads = world.get_map()
    for light in list(world.get_actors().filter("traffic.traffic_light"))[:6]:
        lane = roads.get_waypoint(light.get_transform().transform(light.trigger_volume.location))
        across = light.get_transform().get_forward_vector()
        assert across.dot(lane.transform.get_right_vector()) > 0.99 and not lane.is_junction
        assert light.id in [each.id for each in world.get_traffic_lights_from_waypoint(lane, 30)]
        place = lane.transform
        car = spawn(CAR, *xyz(place.location), yaw=place.rotation.yaw)
        light.set_state(carla.TrafficLightState.Yellow)
        world.tick()
        assert car.get_traffic_light().id == light.id
        assert car.get_traffic_light_state() == carla.TrafficLightState.Yellow
        car.set_location(place.location - 10 * place.get_forward_vector())
        world.tick()
        assert not car.is_at_traffic_light() and car.destroy()


def test_a_car_at_a_stop_sign_is_shown_red_without_a_light(carla, client, world):
    """That is the one way in which the Traffic Manager learns of the sign."""
    hills = client.load_world("Highbrook", reset_settings=False)
    sign = hills.get_actors().filter("traffic.stop")[0]
    middle = sign.get_transform().transform(sign.trigger_volume.location)
    place = hills.get_map().get_waypoint(middle).transform
    car = hills.spawn_actor(hills.get_blueprint_library().find(CAR), place)
    hills.tick()
    assert car.get_traffic_light_state() == carla.TrafficLightState.Red
    assert not car.is_at_traffic_light()
    car.set_location(place.location - 6 * place.get_forward_vector())
    hills.tick()
    assert car.get_traffic_light_state() == carla.TrafficLightState.Green


def test_a_town_sent_by_the_client_is_served_with_its_speed_signs(carla, client, world, reference):
    text = gzip.decompress((reference / "carla/towns/Town02.xodr.gz").read_bytes()).decode()
    world = client.generate_opendrive_world(text, reset_settings=False)
    assert world.get_map().name == "Carla/Maps/OpenDriveMap"
    assert len(world.get_actors().filter("traffic.speed_limit.90")) == 2
    plates = world.get_level_bbs(carla.CityObjectLabel.TrafficSigns)
    assert min(plate.location.distance(carla.Location(22.9, 112.0, 2.2)) for plate in plates) < 0.5
    blueprint = world.get_blueprint_library().find(CAR)
    car = world.spawn_actor(blueprint, carla.Transform(carla.Location(10, 109.5, 0.5)))
    car.enable_constant_velocity(carla.Vector3D(10, 0, 0))
    world.tick()
    assert car.get_speed_limit() == 30
    run(world, 3)
    assert car.get_speed_limit() == pytest.approx(90)


def test_loading_a_town_starts_anew(carla, client, world, spawn):
    old = spawn(CAR, 260, LANE_Y)
    world.set_weather(carla.WeatherParameters.HardRainNoon)
    assert world.get_weather() == carla.WeatherParameters.HardRainNoon
    with pytest.raises(RuntimeError, match="no Atlantis"):
        client.load_world("Atlantis", reset_settings=False)
    name = next(each for each in client.get_available_maps() if "Highbrook" in each)
    hills = client.load_world(name, reset_settings=False)
    roads = hills.get_map()
    assert roads.name == "Carla/Maps/Highbrook" and hills.get_spectator().id > old.id
    assert roads.to_opendrive() == gzip.decompress(find_town("Highbrook").read_bytes()).decode()
    assert not hills.get_actors().filter("vehicle.*") and hills.get_weather().precipitation == 0
    assert len(hills.get_actors().filter("traffic.stop")) == len(
        load_town("Highbrook").stop_signs.ids
    )
    for place in roads.get_spawn_points():
        lane = roads.get_waypoint(place.location)
        assert lane.transform.location.distance(place.location) == pytest.approx(0.5, abs=0.1)
        assert lane.transform.get_forward_vector().dot(place.get_forward_vector()) > 0.99


def test_time_runs_by_itself_only_in_asynchronous_mode(carla, world):
    world.apply_settings(carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=0.25))
    before = world.get_snapshot().timestamp
    with pytest.raises(RuntimeError, match="time-out"):
        world.wait_for_tick(0.2)
    assert world.tick() == before.frame + 1
    assert world.get_snapshot().timestamp.elapsed_seconds - before.elapsed_seconds == pytest.approx(
        0.25
    )
    with pytest.raises(RuntimeError, match="fixed_delta_seconds"):
        world.apply_settings(carla.WorldSettings(fixed_delta_seconds=60))
    world.apply_settings(carla.WorldSettings(synchronous_mode=False))
    assert world.wait_for_tick().frame < world.wait_for_tick().frame


def test_what_cannot_be_done_is_named_and_changes_nothing(carla, client, world, spawn):
    car = spawn(CAR, 260, LANE_Y)
    with pytest.raises(RuntimeError, match="start_recorder"):
        client.start_recorder("drive.log")
    with pytest.raises(RuntimeError, match="not a number"):
        spawn(CAR, math.nan, LANE_Y)
    car.set_location(carla.Location(math.inf, 0, 0))
    world.tick()
    assert car.get_location().x == pytest.approx(260)
    front_left = car.get_physics_control().wheels[0].position
    assert 260 < front_left.x / 100 < 262.5 and 0.75 < front_left.y / 100 < LANE_Y
