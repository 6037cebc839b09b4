"""Runs in the evaluator's Python, and calls an agent's file as the evaluator does.

The simulator is the test, at the other end of a socket. With `official`, the base class, sensor
validation, sensor interface, clock and route formulas are the leaderboard's own.
"""

import importlib
import json
import os
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import carla


class StandIn:
    def new_agent(self, kind, route):
        agent = kind("localhost", 2000, 0)
        gps, world = [], []
        for index in route["sparse_indices"]:
            (latitude, longitude), option = route["gps"][index], route["options"][index]
            gps.append(({"lat": latitude, "lon": longitude, "z": 0.0}, option))
            world.append((transform(*route["places"][index]), option))
        agent.set_global_plan(gps, world)
        return agent

    def attach_sensors(self, agent):
        pass

    def call(self, agent, frame, readings, motion):
        agent.true_motion = motion
        return agent.run_step({key: (frame, value) for key, value in readings.items()}, frame / 20)


class Official:
    def __init__(self):
        from srunner.scenariomanager.carla_data_provider import CarlaDataProvider

        self.hero = SimpleNamespace(attributes={"role_name": "hero"})
        CarlaDataProvider._world = SimpleNamespace(
            get_actors=lambda: [self.hero],
            get_settings=lambda: SimpleNamespace(fixed_delta_seconds=0.05),
        )

    def new_agent(self, kind, route):
        from agents.navigation.local_planner import RoadOption
        from leaderboard.utils.route_manipulation import location_route_to_gps

        assert kind.get_ros_version() == -1
        agent = kind("localhost", 2000, 0)
        world = [(transform(*p), RoadOption(o)) for p, o in zip(route["places"], route["options"])]
        agent.set_global_plan(location_route_to_gps(world, *route["origin"]), world)
        return agent

    def attach_sensors(self, agent):
        from leaderboard.autoagents import agent_wrapper
        from srunner.scenariomanager.timer import GameTime

        assert agent_wrapper.MAX_ALLOWED_RADIUS_SENSOR == 3
        agent_wrapper.validate_sensor_configuration(agent.sensors(), agent.track, "SENSORS")
        self.wrapper = agent_wrapper.AgentWrapperFactory.get_wrapper(agent)
        for sensor in agent.sensors():
            kind, name, _, _ = self.wrapper._preprocess_sensor_spec(sensor)
            agent.sensor_interface.register_sensor(name, kind, None)
        GameTime.restart()

    def call(self, agent, frame, readings, motion):
        from srunner.scenariomanager.timer import GameTime

        GameTime.on_carla_tick(carla.Timestamp(frame, frame / 20, 0.05, 0.0))
        self.hero.get_acceleration = lambda: carla.Vector3D(*motion["acceleration"])
        self.hero.get_angular_velocity = lambda: carla.Vector3D(*motion["angular_velocity"])
        roll, pitch, yaw = motion["rotation"]
        self.hero.get_transform = lambda: transform(*motion["location"], yaw, pitch, roll)
        for name, value in readings.items():
            agent.sensor_interface.update_sensor(name, value, frame)
        return self.wrapper()


def transform(x, y, z, yaw, pitch=0.0, roll=0.0):
    return carla.Transform(carla.Location(x, y, z), carla.Rotation(pitch, yaw, roll))


def main(descriptor, agent_file, config, save_path, official):
    sys.path.insert(0, str(Path(agent_file).parent))
    module = importlib.import_module(Path(agent_file).stem)
    simulator = module.Channel(socket.socket(fileno=descriptor))
    leaderboard = Official() if official else StandIn()
    if official:  # Imported without SAVE_PATH, it holds mounts to the strict 3 m.
        importlib.import_module("leaderboard.autoagents.agent_wrapper")
    os.environ["SAVE_PATH"] = save_path
    for route in iter(simulator.receive, {"done": True}):
        agent = leaderboard.new_agent(getattr(module, module.get_entry_point()), route)
        config += "+" + route["save_name"]
        agent.setup(config)
        leaderboard.attach_sensors(agent)
        simulator.send({"sensors": agent.sensors()})
        for tick in iter(simulator.receive, {"done": True}):
            control = leaderboard.call(agent, **tick)
            assert isinstance(control, carla.VehicleControl)
            simulator.send({"control": [control.steer, control.throttle, control.brake]})
        agent.destroy()
        simulator.send({"modules": sorted({name.partition(".")[0] for name in sys.modules})})


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
