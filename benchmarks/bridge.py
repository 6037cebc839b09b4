"""What the bridge to CARLA adds to a tick: the real agent's `run_step`, through `ipad serve`.

The planner takes no time and replans at every tick, so every tick carries all the images. The same
planner under the same controller in this process is timed beside it. Needs the `carla` extra.
"""

import argparse
import io
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil

from ipad_agent.bridge.ipad_client import _Forwarder
from ipad_sim.control.pilot import Pilot
from ipad_sim.core.cameras import Camera
from ipad_sim.core.planning import Command, Observation, Plan, Planner

WIDTH, HEIGHT, CAMERAS = 1024, 576, 4
WARM_UP_TICKS = 20


class Instant(Planner):
    cameras = tuple(
        Camera.mounted(str(number), width=WIDTH, height=HEIGHT, fov_rad=1.2, position_m=(2, 0, 1.6))
        for number in range(CAMERAS)
    )
    replan_period_s = 0.05

    def plan(self, observation):
        return Plan(np.outer(np.arange(1, 7), [2.0, 0, 0]))


def milliseconds(step, ticks, *others):
    """Each tick's wall time, and the mean CPU time of this process and the others together."""
    processes = [psutil.Process(), *others]

    def cpu_s():
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    for tick in range(WARM_UP_TICKS):
        step(tick)
    moments, cpu_before_s = [time.perf_counter()], cpu_s()
    for tick in range(ticks):
        step(WARM_UP_TICKS + tick)
        moments.append(time.perf_counter())
    return 1000 * np.diff(moments), 1000 * (cpu_s() - cpu_before_s) / ticks


def direct(ticks):
    pilot = Pilot(Instant(), seed=0)
    observation = Observation(np.zeros(2), np.zeros(2), Command.FOLLOW_LANE)
    return milliseconds(lambda _: pilot.step(0.0, 0.0, lambda: observation), ticks)


def bridged(ticks, *options):
    rng = np.random.default_rng(0)
    readings = {
        f"camera_{camera.name}": rng.integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8)
        for camera in Instant.cameras
    }
    readings.update(gnss=np.zeros(3), imu=np.zeros(7), speedometer={"speed": 0.0})
    input_data = {name: (0, value) for name, value in readings.items()}
    zero = SimpleNamespace(x=0.0, y=0.0, yaw=0.0)
    agent = _Forwarder()
    agent._global_plan = [({"lat": 0.0, "lon": 0.0}, 4)]
    agent._global_plan_world_coord = [(SimpleNamespace(location=zero, rotation=zero), 4)]

    command = [sys.executable, "-m", "ipad_eval.cli", "serve", "--planner", "bridge:Instant"]
    here = Path(__file__).parent
    with subprocess.Popen([*command, *options], cwd=here, stdout=subprocess.PIPE) as server:
        try:
            agent.setup(server.stdout.readline().decode().strip().partition(" at ")[2])
            return milliseconds(
                lambda tick: agent.run_step(input_data, tick / 20),
                ticks,
                psutil.Process(server.pid),
            )
        finally:
            agent.destroy()
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ticks", type=int, default=500)
    ticks = parser.parse_args().ticks
    base = np.median(direct(ticks)[0])
    with redirect_stdout(io.StringIO()):  # The agent's notices.
        sockets = {
            "Unix socket and shared memory, as `ipad drive` uses (target 5 ms)": bridged(ticks),
            "Loopback": bridged(ticks, "--port", "0"),
        }
    print(f"{CAMERAS} cameras of {WIDTH} x {HEIGHT}, {ticks} ticks. In one process: {base:.2f} ms.")
    for name, (durations, cpu) in sockets.items():
        median, slow = np.percentile(durations - base, [50, 95])
        print(
            f"{name}: adds {median:.2f} ms a tick (95th percentile {slow:.2f}), "
            f"and takes {cpu:.2f} ms of CPU in both processes."
        )


if __name__ == "__main__":
    main()
