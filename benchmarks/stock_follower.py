"""A driver that only follows the route, for `stock_scenarios.py`. It runs on Python 3.8 too.

`follow` is the whole driver, in both worlds. The rest makes it a leaderboard agent, which ends its
route at the first collision, since pushing at a wreck for a minute shows nothing more.
"""

import math
import signal

SPEED_MPS = 6.0

_AIM_M, _REAR_AXLE_M = 5.0, 1.4
_STEER_PER_CURVATURE_M = 3.6
_TICKS_AFTER_COLLISION = 3


class Follower:
    """Pure pursuit of points (x, y), in either hand of frame."""

    def __init__(self, points):
        self._points, self._aim = points, 0

    def follow(self, x, y, heading, speed_mps):
        """Steering towards the frame's y axis, throttle and brake, for a car's centre."""
        x, y = x - _REAR_AXLE_M * math.cos(heading), y - _REAR_AXLE_M * math.sin(heading)
        last = len(self._points) - 1
        while self._aim < last and math.dist(self._points[self._aim], (x, y)) < _AIM_M:
            self._aim += 1
        dx, dy = self._points[self._aim][0] - x, self._points[self._aim][1] - y
        curvature = 2 * (dy * math.cos(heading) - dx * math.sin(heading)) / (dx * dx + dy * dy)
        push = 0.4 + 0.4 * (SPEED_MPS - speed_mps)
        steer = max(min(_STEER_PER_CURVATURE_M * curvature, 1.0), -1.0)
        return steer, min(max(push, 0.0), 0.75), min(max(-push, 0.0), 1.0)


def get_entry_point():
    global Agent
    import carla
    from leaderboard.autoagents.autonomous_agent import AutonomousAgent
    from srunner.scenariomanager.carla_data_provider import CarlaDataProvider

    class Agent(AutonomousAgent):
        def set_global_plan(self, gps_plan, dense_plan):
            self._follower = Follower([(at.location.x, at.location.y) for at, _ in dense_plan])
            self._car, world = CarlaDataProvider.get_hero_actor(), CarlaDataProvider.get_world()
            blueprint = world.get_blueprint_library().find("sensor.other.collision")
            self._sensor = world.spawn_actor(blueprint, carla.Transform(), self._car)
            self._collisions = []
            self._sensor.listen(lambda event: self._collisions.append(event.frame))

        def sensors(self):
            place = dict.fromkeys(["x", "y", "z", "roll", "pitch", "yaw"], 0.0)
            return [{"type": "sensor.other.imu", "id": "imu", **place}]

        def run_step(self, readings, timestamp):
            frame = readings["imu"][0]
            if self._collisions and frame >= self._collisions[0] + _TICKS_AFTER_COLLISION:
                signal.raise_signal(signal.SIGINT)  # The evaluator ends the route, and scores it.
            place, speed_mps = self._car.get_transform(), self._car.get_velocity().length()
            x, y, yaw = place.location.x, place.location.y, math.radians(place.rotation.yaw)
            steer, throttle, brake = self._follower.follow(x, y, yaw, speed_mps)
            return carla.VehicleControl(throttle, steer, brake)

    return "Agent"
