"""Time the sensors along Bench2Drive's routes, with traffic and each route's weather.

python benchmarks/render.py REFERENCE/carla [--against PYTHON] [--towns Town01 Town13] [--routes 2]

The routes are driven once, and their states are drawn by a new process on one thread. --against
names the interpreter of another checkout, which takes turns with this one on the same states, and
whose pixels are compared. The first pass builds the scenery's tiles, and the second finds them
cached. Times are CPU milliseconds for all of a rig's cameras, the least of --rounds.
"""

import argparse
import math
import os
import pickle
import subprocess
import sys
import tempfile
import time
import zlib
from dataclasses import asdict, fields, replace
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import numpy as np

STEPS = 400
# Each rig's width, height and yaws in degrees, and how many steps lie between its frames.
RIGS = {
    "four 256x128": (256, 128, (0, 55, -55, 180), 2),
    "six 1600x900": (1600, 900, (0, 55, -55, 180, 110, -110), 20),
}


def recorded_drives(options):
    """Each route's town, weather and states, as plain values that any release can read."""
    from ipad_sim.drivers import baseline
    from ipad_sim.drivers.loop import drive
    from ipad_sim.maps import load_town, read_routes
    from ipad_sim.scenarios import start_episode

    routes = read_routes(options.carla / "routes" / "bench2drive220.xml")
    for name in options.towns:
        town = load_town(name, options.carla / "towns")
        for route in [route for route in routes if route.town == name][: options.routes]:
            episode = start_episode(town, replace(route, scenarios=()))
            steps = islice(drive(episode, baseline("route-follower")), STEPS)
            yield name, asdict(route.weather), [asdict(step.state) for step in steps]


def cameras(rig):
    from ipad_sim import Camera

    width, height, yaws_deg, _ = RIGS[rig]
    mount = {"width": width, "height": height, "fov_rad": math.pi / 2, "position_m": (2.2, 0, 1.6)}
    return [Camera.mounted(str(yaw), yaw_rad=math.radians(yaw), **mount) for yaw in yaws_deg]


def as_state(plain, *, lamps=True):
    from ipad_sim.world.state import Actors, Ego, WorldState

    known = {field.name for field in fields(Actors)} - (set() if lamps else {"lamps"})
    actors = Actors(**{name: column for name, column in plain["actors"].items() if name in known})
    return WorldState(plain["time_s"], Ego(**plain["ego"]), actors, plain["lights"])


def draw(drives, towns, rig, timed):
    """In either checkout: each pass's mean time, and every image's checksum.

    Unless `timed`, there is one pass, and no brake lamps or indicators, which 0.1.0 lacks.
    """
    drawing, mapping = ("sensors", "maps") if find_spec("ipad_sim.maps") else ("render", "town")
    make_renderer = import_module(f"ipad_sim.{drawing}.town_cameras").CameraRenderer
    maps = import_module(f"ipad_sim.{mapping}")
    passes, checksums = [[] for _ in range(1 + timed)], []
    for name, weather, plain in drives:
        renderer = make_renderer(maps.load_town(name, towns), cameras(rig), maps.Weather(**weather))
        states = [as_state(each, lamps=timed) for each in plain[:: RIGS[rig][-1]]]
        if not checksums:  # Load the compiled kernels, which can take seconds.
            renderer.render(states[0])
        for times_ms in passes:
            for state in states:
                start = time.process_time()
                images = renderer.render(state)
                times_ms.append(1e3 * (time.process_time() - start))
                if times_ms is passes[0]:
                    checksums += map(zlib.crc32, images.values())
    return [float(np.mean(times_ms)) for times_ms in passes], checksums


def draw_in(python, *job):
    with tempfile.TemporaryDirectory() as folder:
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        done = subprocess.run(
            [python, Path(__file__).resolve(), "--draw"],
            input=pickle.dumps(job),
            stdout=subprocess.PIPE,
            cwd=folder,
            env=os.environ | threads,
            check=True,
        )
    return pickle.loads(done.stdout)


def compare_cameras(drives, options):
    pythons = {"this": sys.executable}
    if options.against:
        pythons["other"] = options.against.absolute()
    towns = (options.carla / "towns").resolve()
    print("CPU ms a frame        first pass  second pass")
    for rig in RIGS:
        times_ms = {side: [] for side in pythons}
        for _ in range(options.rounds):
            for side, python in pythons.items():
                times_ms[side].append(draw_in(python, drives, towns, rig, True)[0])
        best = {side: np.min(times, axis=0) for side, times in times_ms.items()}
        for side, (first, second) in best.items():
            print(f"{rig}, {side:7} {first:10.2f} {second:12.2f}")
        if options.against:
            first, second = best["other"] / best["this"]
            print(f"{'times as fast':21} {first:10.2f} {second:12.2f}")
            ours, theirs = (
                draw_in(each, drives, towns, rig, False)[1] for each in pythons.values()
            )
            print(
                f"{np.not_equal(ours, theirs).sum()} of {len(ours)} images differ, with lamps off"
            )


def time_other_sensors(drives, options):
    from ipad_sim import Lidar, Radar
    from ipad_sim.maps import load_town
    from ipad_sim.sensors.ranging import Ranger

    rigs = {
        "the default lidar": {"lidars": [Lidar("roof", (1.4, 0, 2.5))]},
        "the default radar": {"radars": [Radar("nose", (3.8, 0, 0.8))]},
        "one 256x128 depth": {"depth_cameras": cameras("four 256x128")[:1]},
    }
    for rig, sensors in rigs.items():
        times_ms = []
        for name, _, plain in drives:
            ranger = Ranger(load_town(name, options.carla / "towns"), **sensors)
            for state in map(as_state, plain[::20]):
                ranger.read(state)
                start = time.process_time()
                ranger.read(state)
                times_ms.append(1e3 * (time.process_time() - start))
        print(f"{rig:21} {np.mean(times_ms):23.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("carla", type=Path, help="the folder that holds towns/ and routes/")
    parser.add_argument("--against", type=Path, metavar="PYTHON", help="of another checkout")
    parser.add_argument("--towns", nargs="+", default=["Town01", "Town05", "Town12", "Town13"])
    parser.add_argument("--routes", type=int, default=2, help="for each town")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    drives = list(recorded_drives(options))
    compare_cameras(drives, options)
    time_other_sensors(drives, options)


if __name__ == "__main__":
    if sys.argv[1:] == ["--draw"]:
        pickle.dump(draw(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    else:
        main()
