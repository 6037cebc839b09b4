"""Run by any Python with `carla`: starts Traffic Managers in each way, and prints who listens."""

import json
import os
import runpy
import socket
import sys
from pathlib import Path

import carla

launcher, port = sys.argv[1:]
runpy.run_path(launcher)["keep_traffic_managers_private"]()

client = carla.Client("127.0.0.1", int(port))
client.set_timeout(300)
world = client.get_world()
world.apply_settings(carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=0.05))
blueprint = world.get_blueprint_library().find("vehicle.audi.tt")
cars = [world.spawn_actor(blueprint, place) for place in world.get_map().get_spawn_points()[:3]]
world.tick()  # A Traffic Manager drops a vehicle that no tick has shown.

client.get_trafficmanager(8001).set_synchronous_mode(True)
cars[0].set_autopilot(True, 8001)
cars[1].set_autopilot(True, 8002)
client.apply_batch_sync([carla.command.SetAutopilot(cars[2], True, 8003)])
for number in (8002, 8003):
    client.get_trafficmanager(number).set_synchronous_mode(True)
for _ in range(20):
    world.tick()

own = socket.socket()  # An agent may still serve whatever it likes.
own.bind(("127.0.0.1", 8004))
own.listen()
rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
figures = {
    "ports": sorted(int(row[1].partition(":")[2], 16) for row in rows if row[3] == "0A"),
    "speeds_mps": [car.get_velocity().length() for car in cars],
}
print(json.dumps(figures), flush=True)
os._exit(0)  # The Traffic Manager's threads can hang an orderly exit.
