"""A stand-in for Bench2Drive's evaluator, with its flags, its output and its ways of failing.

The scenario's name lists what happens on each attempt, such as `crash,drive`. Each attempt leaves
a note in the folder `STAND_IN_NOTES`. With `STAND_IN_COMPANY`, it waits for that many notes.
"""

import argparse
import atexit
import importlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import msgpack

TICKS = 25
KNOWN_SKIPS = {
    "no lane": "Couldn't find an end position",
    "no exit": "'NoneType' object has no attribute 'road_id'",
}
LEVEL = {
    "acceleration": [0, 0, 0],
    "angular_velocity": [0, 0, 0],
    "forward_vector": [1, 0, 0],
    "right_vector": [0, 1, 0],
}


def parse_arguments():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in ("routes", "routes-subset", "agent", "agent-config", "track", "checkpoint"):
        parser.add_argument(f"--{name}")
    parser.add_argument("--debug-checkpoint")
    for name in ("port", "traffic-manager-port", "traffic-manager-seed", "gpu-rank"):
        parser.add_argument(f"--{name}", type=int)
    return parser.parse_args()


def start_simulator(port):
    """Detached like the real one, and holding its port. Nothing here ever ends it."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        return subprocess.Popen([script()], start_new_session=True, pass_fds=[listener.fileno()])


def connect(port):
    """Start a server that takes its own port, as the real evaluator does, and wait for it."""
    command = f"{script()} -RenderOffScreen -nosound -carla-rpc-port={port}"
    server = subprocess.Popen(command, shell=True, preexec_fn=os.setsid)
    atexit.register(os.killpg, server.pid, signal.SIGKILL)
    while True:
        time.sleep(0.1)
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                print("load_world success , attempts=0")
                return server


def await_an_answer(port):
    """A real evaluator drives nothing until its server answers, however busy the machine is."""
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(msgpack.packb([0, 0, "get_spectator", [[False]]]))
        client.recv(1)


def script():
    return Path(os.environ["CARLA_ROOT"]) / "CarlaUE4.sh"


def tick():
    print("=== [Agent] -- Game time = 0.050")


def hang(chatter=""):
    while True:
        if chatter:
            print(chatter)
        time.sleep(0.1)


def drive(arguments, save_name):
    """Stand still at the origin, with the agent at the wheel. Return the route's status."""
    sys.path.insert(0, str(Path(arguments.agent).parent))
    module = importlib.import_module(Path(arguments.agent).stem)
    agent = getattr(module, module.get_entry_point())("localhost", arguments.port, 0)
    zero = SimpleNamespace(x=0.0, y=0.0, yaw=0.0)
    place = SimpleNamespace(location=zero, rotation=zero)
    agent.set_global_plan([({"lat": 0.0, "lon": 0.0, "z": 0.0}, 4)], [(place, 4)])
    agent.true_motion, status = LEVEL, "Failed - Agent couldn't be set up"
    try:
        agent.setup(f"{arguments.agent_config}+{save_name}")
        status = "Failed - Agent crashed"
        for frame in range(TICKS):
            imu = [0, 0, 9.81, 0, 0, 0, float("nan") if frame == 3 else 1.5708]
            readings = {"gnss": [0, 0, 0], "imu": imu, "speedometer": {"speed": 0.0}}
            tick()
            agent.run_step({key: (frame, value) for key, value in readings.items()}, frame / 20)
        return "Completed"
    except Exception as error:
        print(f"\033[91mleaderboard.AgentError: {error}\033[0m")
        return status
    finally:
        agent.destroy()


def main():
    arguments, notes = parse_arguments(), Path(os.environ["STAND_IN_NOTES"])
    (route,) = ElementTree.parse(arguments.routes).getroot()
    name, script = route.get("id"), route.find("scenarios/scenario").get("name").split(",")
    attempt = len(list(notes.glob(f"{name}-*.json")))
    event = script[min(attempt, len(script) - 1)]
    if event == "port":
        print("Exception thrown: bind: Address already in use\nSignal 11 caught.")
    if event == "connect" or arguments.gpu_rank is None:  # The emulator needs no GPU.
        simulator = connect(arguments.port)
    else:
        simulator = start_simulator(arguments.port) if event != "port" else None
    if event == "connect":
        await_an_answer(arguments.port)
        time.sleep(2)  # No real route is over sooner.
    note = {
        **vars(arguments),
        "pids": [os.getpid(), *([simulator.pid] if simulator else [])],
        "parent": os.getppid(),
        "draw": random.random(),
        "environment": dict(os.environ),
        "route": Path(arguments.routes).read_text(),
    }
    (notes / f"{name}.part").write_text(json.dumps(note))
    (notes / f"{name}.part").replace(notes / f"{name}-{attempt}.json")
    while len(list(notes.glob("*.json"))) < int(os.environ.get("STAND_IN_COMPANY", 0)):
        time.sleep(0.1)

    if event in ("port", "silence"):
        hang()
    if event == "hang":
        tick()
        hang("WARNING: the traffic manager is waiting")
    if event == "vanish":
        for count in range(600):  # The ticks go on, so no stall timer can notice.
            tick()
            time.sleep(0.1)
            if count == 30:
                simulator.kill()
        sys.exit("Nobody noticed.")
    if event == "exit":
        Path(arguments.checkpoint).write_text('{"_checkpoint": {"rec')
        sys.exit("RuntimeError: time-out while waiting for the simulator")
    if event == "skip":
        print(f"\033[93mSkipping scenario '{event}' due to setup error: no room to spawn")
    if event in KNOWN_SKIPS:
        print(f"Skipping scenario '{event}' due to setup error: {KNOWN_SKIPS[event]}")

    save_name = f"RouteScenario_{name}_rep0_{route.get('town')}_01_02_03_04_05"
    endings = {"crash": "Failed - Simulation crashed", "interrupt": "Failed"}
    status = endings.get(event) or drive(arguments, save_name)
    score = 100.0 if status == "Completed" else 10.0
    penalty = 0.85 if event == "slow" else 1.0  # Leaderboard 2.0's rule.
    record = {
        "route_id": f"RouteScenario_{name}_rep0",
        "save_name": save_name,
        "status": status,
        "infractions": {},
        "scores": {"score_route": score, "score_penalty": penalty, "score_composed": score},
    }
    Path(arguments.checkpoint).write_text(json.dumps({"_checkpoint": {"records": [record]}}))
    if event == "linger":
        hang()


if __name__ == "__main__":
    main()
