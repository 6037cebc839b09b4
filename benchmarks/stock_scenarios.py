"""Our scenarios against Bench2Drive's own, which run in the emulator, under one simple driver.

It also gives the CPU time of the emulator and of the evaluator beside it. CARLA's Traffic Manager
listens on every interface, so this runs only in a namespace with loopback alone:

    unshare -r -n -p -f --mount-proc sh -c 'ip link set lo up && "$@"' sh \\
        python -m benchmarks.stock_scenarios ROUTES TOWNS CHECKOUT EVALUATOR_PYTHON OUT

OUT keeps the stock side of each route, so a second run drives only ours.
"""

import argparse
import json
import threading
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

from benchmarks import stock_follower
from ipad_eval.backends.carla.installation import Installation
from ipad_eval.backends.carla.ports import claim_ports
from ipad_eval.backends.carla.simulators import Emulation, Launch
from ipad_eval.backends.carla.watch import Watch
from ipad_eval.backends.request import Trial
from ipad_eval.results.official_records import read_records
from ipad_sim.core.vehicle import Control
from ipad_sim.emulator.session import Session
from ipad_sim.maps import load_town, read_routes, town_files
from ipad_sim.scenarios import start_episode
from ipad_sim.world.state import ActorKind

LARGE_TOWNS = ("Town11", "Town12", "Town13")
MOVING_MPS, SURFACED_M = 0.5, 20.0
FAMILIES = {
    **dict.fromkeys(ActorKind, "prop"),
    **dict.fromkeys(list(ActorKind)[: ActorKind.BICYCLE], "vehicle"),
    ActorKind.BICYCLE: "bicycle",
    ActorKind.WALKER: "walker",
}


class Sightings:
    """Where a scenario's actors first stood, and how far the ego had driven when each moved."""

    def __init__(self):
        self.actors, self._driven_m = {}, 0.0

    def note(self, ego, bodies):
        self._driven_m += 0.05 * abs(ego.speed_mps)
        for body in bodies:
            if (
                not body.body.solid
                or body.parent
                or abs(body.elevation_m - ego.elevation_m) > SURFACED_M
            ):
                continue
            first = {"family": FAMILIES[body.kind], "at": body.pose[:2].tolist(), "moved_m": None}
            seen = self.actors.setdefault(body.id, {**first, "appeared_m": self._driven_m})
            if seen["moved_m"] is None:
                seen["at"] = first["at"]
                if np.hypot(*body.velocity_mps) > MOVING_MPS:
                    seen["moved_m"] = self._driven_m


def outcome_of(drive):
    """What went wrong, up to the first collision."""
    kinds = sorted({event.kind.value for event in drive.events})
    return kinds or ([] if drive.success else ["not completed"])


def drive_ours(route, towns):
    episode = start_episode(load_town(route.town, towns), route, seed=0)
    follower, sightings = stock_follower.Follower(episode.plan.poses[:, :2].tolist()), Sightings()
    ego, background = episode.ego, set()
    while not episode.done and not episode.touched_ids:
        background.update(episode.traffic.cars.field("id", episode.traffic.cars.slots).tolist())
        bodies = episode.simulation.actors.values()
        sightings.note(
            ego, [each for each in bodies if each is not ego and each.id not in background]
        )
        episode.step(Control(*follower.follow(*ego.pose, ego.speed_mps)))
    return {"outcome": outcome_of(episode.record()), "actors": list(sightings.actors.values())}


def drive_stock(route, arguments, emulation):
    log, result = (arguments.out / f"{route.id}.{suffix}" for suffix in ("log", "record"))
    sightings, tick, clocks = Sightings(), Session.tick, []
    noting_s = 0.0

    def noted_tick(session):
        nonlocal noting_s
        frame, began_s = tick(session), time.thread_time()
        roles = defaultdict(list)
        for actor in session.world.actors.values():
            if actor.body and actor.type_id != "static.prop.mesh":
                roles[actor.attributes["role_name"]].append(actor.body)
        for ego in roles.pop("hero", []):
            roles.pop("background", None)
            sightings.note(ego, [body for bodies in roles.values() for body in bodies])
            if frame % 50 == 0 and ego.speed_mps:
                clocks.append((frame, server_cpu_s() - noting_s, children_cpu_s()))
        noting_s += time.thread_time() - began_s
        return frame

    log.write_bytes(b"")
    with (
        claim_ports() as ports,
        log.open("rb") as output,
        mock.patch.object(Session, "tick", noted_tick),
    ):
        options = {
            "routes": arguments.routes,
            "routes-subset": route.id,
            "agent": stock_follower.__file__,
            "checkpoint": result,
            "debug-checkpoint": log.with_suffix(".live"),
            "port": ports.rpc,
            "traffic-manager-port": ports.traffic_manager,
        }
        launch = Launch([f"--{name}={value}" for name, value in options.items()], {})
        with emulation.evaluating(Trial(route, ""), launch, ports, log) as evaluator:
            watch = Watch(output, ports.rpc, 600)
            watch.until_the_end(evaluator)
    (drive,) = read_records(result)
    return {
        "outcome": [drive.problem] if drive.problem else outcome_of(drive),
        "actors": list(sightings.actors.values()),
        "remarks": [*watch.skipped, *watch.stood_in, *emulation.remarks],
        "ticks_and_cpu_s": np.subtract(clocks[-1], clocks[0]).tolist() if clocks else [0, 0, 0],
    }


def server_cpu_s():
    """Of all this process's threads but the main one, which only reads the evaluator's output."""
    main = time.pthread_getcpuclockid(threading.main_thread().ident)
    return time.process_time() - time.clock_gettime(main)


def children_cpu_s():
    """Of the evaluator's processes. They are orphans, but alone in this namespace with ours."""
    running = psutil.process_iter(["cmdline", "cpu_times"])
    return sum(
        sum(p.info["cpu_times"][:2]) for p in running if "--serve" in (p.info["cmdline"] or ())
    )


def differences(ours, stock):
    """How far our standing actors are from the stock ones, and how much later our hazard starts."""
    waiting = [
        a for a in stock["actors"] if a["moved_m"] is None or a["moved_m"] > a["appeared_m"] + 5
    ]
    apart_m = [
        min(distances)
        for actor in waiting
        if (
            distances := [
                np.hypot(*np.subtract(actor["at"], own["at"]))
                for own in ours["actors"]
                if own["family"] == actor["family"]
            ]
        )
    ]
    starts_m = [
        min((a["moved_m"] for a in side["actors"] if a["moved_m"] is not None), default=np.nan)
        for side in (ours, stock)
    ]
    return max(apart_m, default=np.nan), starts_m[0] - starts_m[1]


def chosen_routes(path, each):
    """So many of each type, from the small towns first. The quickest to drive come first."""
    by_type = defaultdict(list)
    for route in sorted(read_routes(path), key=lambda route: route.town in LARGE_TOWNS):
        by_type[route.scenarios[0].type].append(route)
    chosen = [route for routes in by_type.values() for route in routes[:each]]
    return sorted(chosen, key=lambda route: (route.town in LARGE_TOWNS, route.town))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("routes", "towns", "checkout", "python", "out"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--each", type=int, default=2, help="routes of each type")
    parser.add_argument("--stored-only", action="store_true", help="start no evaluator")
    arguments = parser.parse_args()
    interfaces = [name for name, state in psutil.net_if_stats().items() if state.isup]
    if interfaces != ["lo"] and not arguments.stored_only:
        parser.error("run it in a namespace with loopback alone; see --help")

    routes = chosen_routes(arguments.routes, arguments.each)
    installation = Installation.find(arguments.checkout, None, arguments.python, emulated=True)
    files = town_files((route.town for route in routes), arguments.towns)
    arguments.out.mkdir(parents=True, exist_ok=True)
    alike, passed_alike, cpu = [], [], defaultdict(list)
    print("route town type | actors apart, m | hazard later, m | ours | stock")
    with closing(Emulation(installation, files, "0.9.15")) as emulation:
        for route in routes:
            kept = arguments.out / f"{route.id}.json"
            if not kept.exists():
                if arguments.stored_only:
                    continue
                kept.write_text(json.dumps(drive_stock(route, arguments, emulation)))
            ours, stock = drive_ours(route, arguments.towns), json.loads(kept.read_text())
            alike.append(ours["outcome"] == stock["outcome"])
            passed_alike.append(bool(ours["outcome"]) == bool(stock["outcome"]))
            cpu["large" if route.town in LARGE_TOWNS else "small"].append(stock["ticks_and_cpu_s"])
            figures = "{:.1f} | {:+.1f}".format(*differences(ours, stock))
            outcomes = [", ".join(side["outcome"]) or "passed" for side in (ours, stock)]
            name = f"{route.id} {route.town} {route.scenarios[0].type}"
            print(name, figures, *outcomes, *stock["remarks"], sep=" | ", flush=True)
    print(
        f"Of {len(alike)} routes, {sum(passed_alike)} pass or fail alike, "
        f"and {sum(alike)} have the same infractions."
    )
    for size, rows in cpu.items():
        ticks, server_s, evaluator_s = np.sum(rows, axis=0)
        print(
            f"CPU a tick in {size} towns: server {1e3 * server_s / ticks:.2f} ms, evaluator "
            f"{1e3 * evaluator_s / ticks:.2f} ms ({server_s / evaluator_s:.0%})."
        )


if __name__ == "__main__":
    main()
