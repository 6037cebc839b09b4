"""A stand-in for a Bench2Drive checkout and a CARLA install."""

import json
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.runner.commands import ipad

STAND_IN = Path(__file__).with_name("stand_in")
IDLE = ["--agent", STAND_IN / "idle_agent.py"]
SCRIPTED = "tests.carla.planners:Scripted"
ROUTE = """<route id="{id}" town="Town01">
<waypoints><position x="0.123456" y="0" z="0"/><position x="50" y="0" z="0"/></waypoints>
<scenarios><scenario name="{script}" type="HardBreakRoute">
<trigger_point x="1" y="0" z="0" yaw="0"/></scenario></scenarios>
<weathers><weather route_percentage="0" fog_distance="7"/></weathers></route>"""


class Bench:
    """A checkout, a CARLA install and a route file, and what the evaluators noted."""

    def __init__(self, folder):
        self.checkout = shutil.copytree(STAND_IN, folder / "Bench 2 Drive é")
        self.carla, self.notes, self.out = folder / "carla", folder / "notes", folder / "my run"
        self.routes = folder / "my routes.xml"
        self.notes.mkdir()
        self.carla.mkdir()
        (self.carla / "CarlaUE4.sh").write_text("#!/bin/sh\nexec sleep 3600\n")
        (self.carla / "CarlaUE4.sh").chmod(0o755)
        self.write_routes("drive")

    def write_routes(self, *scripts):
        routes = (ROUTE.format(id=number, script=script) for number, script in enumerate(scripts))
        self.routes.write_text(f"<routes>{''.join(routes)}</routes>", encoding="utf-8-sig")

    def start_emulator_as_carla(self, client):
        command = shlex.join([sys.executable, "-m", "ipad_eval.cli", "emulate", "--client", client])
        script = f'#!/bin/sh\nexec {command} --town Millbrook --port "${{3#*=}}" >/dev/null\n'
        (self.carla / "CarlaUE4.sh").write_text(script)

    @property
    def flags(self):
        places = ["--bench2drive", self.checkout, "--carla-root", self.carla]
        return [*places, "--evaluator-python", sys.executable]

    def arguments(self, *more):
        return ["drive", self.routes, "--out", self.out, "--backend", "carla", *self.flags, *more]

    def drive(self, *more):
        return ipad(*self.arguments(*more))

    def attempts(self, route="*"):
        return [json.loads(path.read_text()) for path in sorted(self.notes.glob(f"{route}-*.json"))]

    def records(self):
        return json.loads((self.out / "results.json").read_text())["_checkpoint"]["records"]

    def survivors(self):
        pids = [pid for attempt in self.attempts() for pid in attempt["pids"]]
        pids += [int(path.stem) for path in self.notes.glob("*.planner")]
        assert pids
        found = []
        for pid in pids:
            with suppress(psutil.NoSuchProcess):
                found.append(psutil.Process(pid))
        return found
