"""Run by any Python with `carla`: drives 30 cars under the Traffic Manager, and prints figures."""

import json
import os
import random
import sys

import carla

client = carla.Client("127.0.0.1", int(sys.argv[1]))
client.set_timeout(300)
world = client.get_world()
world.apply_settings(carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=0.05))
manager, roads = client.get_trafficmanager(8000), world.get_map()
manager.set_synchronous_mode(True)
manager.set_random_device_seed(0)

rng, command = random.Random(0), carla.command
cars = [
    blueprint
    for blueprint in world.get_blueprint_library().filter("vehicle.*")
    if blueprint.get_attribute("base_type") == "car"
]
batch = [
    command.SpawnActor(rng.choice(cars), place).then(
        command.SetAutopilot(command.FutureActor, True)
    )
    for place in rng.sample(roads.get_spawn_points(), 30)
]
cars = list(world.get_actors([each.actor_id for each in client.apply_batch_sync(batch, True)]))
for car in cars:
    manager.auto_lane_change(car, False)
for light in world.get_actors().filter("traffic.traffic_light"):
    light.set_state(carla.TrafficLightState.Red)
world.freeze_all_traffic_lights(True)

offsets_m, travelled_m, told, ran = [], dict.fromkeys(cars, 0.0), set(), set()
for tick in range(1000):
    world.tick()
    for car in cars:
        travelled_m[car] += 0.05 * car.get_velocity().length()
        if car.is_at_traffic_light():
            told.add(car)
        if tick % 10 == 0:
            lane = roads.get_waypoint(car.get_location())
            offsets_m.append(lane.transform.location.distance_2d(car.get_location()))
            if car in told and lane.is_junction:
                ran.add(car)
waiting = {car: car.get_location() for car in told if car.get_velocity().length() < 0.01}

for light in world.get_actors().filter("traffic.traffic_light"):
    light.set_state(carla.TrafficLightState.Green)
for _ in range(200):
    world.tick()
figures = {
    "offsets_m": offsets_m,
    "travelled_m": list(travelled_m.values()),
    "waiting": len(waiting),
    "ran": len(ran),
    "went_on": sum(car.get_location().distance(place) > 3 for car, place in waiting.items()),
}
print(json.dumps(figures), flush=True)
os._exit(0)  # The Traffic Manager's threads can hang an orderly exit.
