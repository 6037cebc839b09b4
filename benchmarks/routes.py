"""Drive the expert on other people's route files, and sort its failures by cause.

    python benchmarks/routes.py carla_garage/data --towns TOWNS --draw 500 --seed 1
    python benchmarks/routes.py lead/data/benchmark_routes/longest6.xml --towns TOWNS

Every route of every XML file under the paths is as likely to be drawn as any other.
"""

import argparse
import random
import time
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from ipad_sim import InputError
from ipad_sim.drivers import baseline
from ipad_sim.drivers.loop import drive
from ipad_sim.maps import load_town, read_routes
from ipad_sim.scenarios import start_episode


def list_routes(paths):
    """The town, file and id of each route."""
    files = [file for path in paths for file in ([path] if path.is_file() else path.rglob("*.xml"))]
    return [
        (route.get("town"), file, route.get("id"))
        for file in sorted(files)
        for route in ElementTree.parse(file).iter("route")
    ]


def run(file, route_id, towns, *, set_up_only):
    """A route's record, or the reason why it has none."""
    try:
        [route] = read_routes(file, subset=route_id)
        episode = start_episode(load_town(route.town, towns), route)
    except InputError as error:
        return str(error)
    if not set_up_only:
        for _ in drive(episode, baseline("expert")):
            pass
    return episode.record()


def cause_of(record, *, set_up_only):
    """Why a route is no success; empty if it is one."""
    if isinstance(record, str):
        return f"refused: {record}"
    if not record.valid:
        return f"invalid: {record.invalid_reason}"
    if record.success or set_up_only:
        return ""
    kinds = sorted({event.kind.value for event in record.events})
    ending = [] if record.completed else [record.status_text]
    scenario = record.scenario_type if len(record.scenarios) == 1 else "a route"
    return f"{scenario}: {', '.join(kinds + ending)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+", help="route files, or folders of them")
    parser.add_argument("--towns", type=Path, help="a folder of OpenDRIVE files")
    parser.add_argument("--draw", type=int, help="how many routes to draw; by default all")
    parser.add_argument("--seed", type=int, default=0, help="of the draw")
    parser.add_argument("--set-up-only", action="store_true", help="do not drive")
    options = parser.parse_args()

    routes = list_routes(options.paths)
    if options.draw:
        routes = random.Random(options.seed).sample(routes, options.draw)
    began_s, causes, valid = time.process_time(), defaultdict(list), []
    for _, file, route_id in sorted(routes):  # By town, so that each is loaded once.
        record = run(file, route_id, options.towns, set_up_only=options.set_up_only)
        if cause := cause_of(record, set_up_only=options.set_up_only):
            causes[cause].append(f"{file} {route_id}")
        if not isinstance(record, str) and record.valid:
            valid.append(record)

    for cause, names in sorted(causes.items(), key=lambda item: -len(item[1])):
        print(f"{len(names)} {cause}", *names, sep="\n    ")
    scenarios = [scenario for record in valid for scenario in record.scenarios]
    whole = sum(all(each.set_up for each in record.scenarios) for record in valid)
    print(f"Routes: {len(routes)}. Valid: {len(valid)}. With every scenario set up: {whole}.")
    print(f"Their scenarios: {len(scenarios)}. Set up: {sum(each.set_up for each in scenarios)}.")
    if valid and not options.set_up_only:
        score = sum(record.scores.score_composed for record in valid) / len(valid)
        print(
            f"Fired: {sum(each.fired for each in scenarios)}.",
            f"Finished: {sum(record.completed for record in valid)}.",
            f"Successes: {sum(record.success for record in valid)}.",
            f"Embedded driving score: {score:.2f}.",
        )
    print(f"CPU time: {time.process_time() - began_s:.0f} s.")


if __name__ == "__main__":
    main()
