"""The embedded world dressed as CARLA: left-handed, with BGRA, noisy GNSS and a compass.

Nothing here uses the bridge's own conversions.
"""

import json
import math
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import carla
import numpy as np
from pyproj import Proj

from ipad_agent.bridge import ipad_client
from ipad_eval.results.smoothness import metric_file
from ipad_sim.core.cameras import Camera
from ipad_sim.core.vehicle import Control
from ipad_sim.sensors.town_cameras import CameraRenderer

STAND_IN = Path(__file__).with_name("stand_in")
VERSIONS = ("0.9.15", "0.9.16")
NAN_FRAMES = {1, 2, *range(100, 140)}
RADIUS_M = 6378137
GNSS_NOISE_DEG = 5e-6
CENTRE_AHEAD_OF_AXLE_M = 1.4


def gnss_of(version, origin):
    """A function from CARLA's x and y to latitude and longitude, as that version has it."""
    latitude, longitude = origin
    if version == "0.9.16":
        proj = Proj(proj="tmerc", lat_0=latitude, lon_0=longitude, k=0.9996, R=RADIUS_M)
        return lambda x, y: proj(x, y, inverse=True)[::-1]
    proj = Proj(proj="merc", lat_ts=latitude, lon_0=longitude, R=RADIUS_M)
    north_m = proj(longitude, latitude)[1]
    return lambda x, y: proj(x, north_m - y, inverse=True)[::-1]


def camera_of(sensor):
    """The camera that CARLA would attach, by its own client's matrices."""
    rotation = carla.Rotation(sensor["pitch"], sensor["yaw"], sensor["roll"])
    axes = rotation.get_right_vector(), rotation.get_up_vector() * -1, rotation.get_forward_vector()
    pose = np.eye(4)
    pose[:3, :3] = np.array([(axis.x, -axis.y, axis.z) for axis in axes]).T
    pose[:3, 3] = sensor["x"] + CENTRE_AHEAD_OF_AXLE_M, -sensor["y"], sensor["z"]
    width, height = sensor["width"], sensor["height"]
    focal = width / 2 / math.tan(math.radians(sensor["fov"]) / 2)
    intrinsic = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
    return Camera(sensor["id"], width, height, intrinsic, pose)


class Sensors:
    """What the declared sensors read in a world. The compass is NaN on `nan_frames`.

    To save time, the cameras draw on every `drawn_every`th tick, and are black in between.
    """

    def __init__(self, world, declared, version, nan_frames, drawn_every):
        self.world, self.declared, self.nan_frames = world, declared, nan_frames
        cameras = [camera_of(each) for each in declared if each["type"] == "sensor.camera.rgb"]
        self.renderer = CameraRenderer(world.town, cameras, world.route.weather, seed=world.seed)
        self.drawn_every = drawn_every
        self.black = {c.name: np.zeros((c.height, c.width, 3), np.uint8) for c in cameras}
        self.gnss = gnss_of(version, world.town.geo_origin_deg)
        self.rng = np.random.default_rng(0)

    def read(self, frame):
        ego = self.world.state.ego
        x, y, yaw = self.world.ego_centre * (1, -1, -1)
        drawn = (frame - 1) % self.drawn_every == 0
        images = self.renderer.render(self.world.state) if drawn else self.black
        readings = {
            name: np.dstack([rgb[..., ::-1], np.full(rgb.shape[:2], 255, np.uint8)])
            for name, rgb in images.items()
        }
        for sensor in self.declared:
            if sensor["type"] == "sensor.other.gnss":
                mount = complex(x, y) + complex(sensor["x"], sensor["y"]) * np.exp(1j * yaw)
                fix = [*self.gnss(mount.real, mount.imag), ego.elevation_m]
                readings[sensor["id"]] = self.rng.normal(fix, GNSS_NOISE_DEG)
            elif sensor["type"] == "sensor.other.imu":
                forward, left = ego.acceleration_mps2
                motion = self.rng.normal([forward, -left, 9.81, 0, 0, -ego.yaw_rate_radps], 0.001)
                compass = math.nan if frame in self.nan_frames else (yaw + math.pi / 2) % math.tau
                readings[sensor["id"]] = np.append(motion, np.float32(compass))
            elif sensor["type"] == "sensor.speedometer":
                readings[sensor["id"]] = {"speed": ego.speed_mps}
        return readings


class Evaluator:
    """One evaluator process with the real agent in it, which drives route after route.

    Attributes:
        modules: The top-level modules that the process had imported when the last route ended.
    """

    def __init__(self, channel):
        self.channel = channel

    def drive(self, world, version, save_name, nan_frames=(), drawn_every=1):
        """Yields before each tick takes effect."""
        plan, origin = world.plan, world.town.geo_origin_deg
        x, y, heading = plan.poses.T
        places = np.column_stack([x, -y, plan.elevations_m, -np.degrees(heading)])
        route = {
            "places": places.tolist(),
            "options": plan.commands.tolist(),
            "sparse_indices": plan.sparse_indices.tolist(),
            "gps": np.column_stack(gnss_of("0.9.15", origin)(x, -y)).tolist(),
        }
        self.channel.send({**route, "origin": origin, "save_name": save_name})
        sensors = Sensors(
            world, self.channel.receive()["sensors"], version, nan_frames, drawn_every
        )
        frame = 0
        while not world.done:
            frame += 1
            motion = json.loads(metric_file([world.state.ego]))["0"]
            self.channel.send({"frame": frame, "readings": sensors.read(frame), "motion": motion})
            steer, throttle, brake = self.channel.receive()["control"]
            yield
            world.step(Control(-steer, throttle, brake))
        self.channel.send({"done": True})
        self.modules = self.channel.receive()["modules"]


@contextmanager
def evaluator(address, save_path, *, checkout=None, python=sys.executable):
    """With a `checkout`, the leaderboard's own classes; otherwise the stand-in's."""
    ours, theirs = socket.socketpair()
    # A copy, so that the agent has no neighbour to import.
    agent_file = save_path / "agent" / "copied_agent.py"
    agent_file.parent.mkdir()
    agent_file.write_bytes(Path(ipad_client.__file__).read_bytes())
    settings = {
        "descriptor": theirs.fileno(),
        "agent_file": str(agent_file),
        "config": address,
        "save_path": str(save_path),
        "official": checkout is not None,
    }
    path = [(checkout or STAND_IN) / name for name in ("leaderboard", "scenario_runner")]
    path = os.pathsep.join([*map(str, path), os.environ.get("PYTHONPATH", "")])
    command = [python, "-B", Path(__file__).with_name("evaluator_side.py"), json.dumps(settings)]
    with theirs:
        process = subprocess.Popen(
            command,
            env={**os.environ, "PYTHONPATH": path, "SAVE_PATH": ""},
            pass_fds=[theirs.fileno()],
            stdout=subprocess.DEVNULL,
        )
    with process, ours:
        channel = ipad_client.Channel(ours)
        yield Evaluator(channel)
        channel.send({"done": True})
    assert process.returncode == 0
