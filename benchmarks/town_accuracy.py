"""Compare compiled towns with `carla.Map`, and route plans with those of CARLA's planner.

python benchmarks/town_accuracy.py REFERENCE/carla [--towns Town01 Town02] [--only lanes|plans]
"""

import argparse
import gzip
import json
from collections import defaultdict
from itertools import groupby
from pathlib import Path

import numpy as np
import shapely

from ipad_sim.maps import LaneKind, load_town, plan_route, read_routes
from ipad_sim.maps.tables import ROAD_S, WIDTH, X, Y, Z


def lane_errors(town, carla_map, spacing_m=2.0):
    """Metres from each of CARLA's driving waypoints to ours at the same s, and widths' errors."""
    theirs = defaultdict(list)
    for waypoint in carla_map.generate_waypoints(spacing_m):
        at = waypoint.transform.location
        key = waypoint.road_id, waypoint.section_id, waypoint.lane_id
        theirs[key].append((waypoint.s, at.x, -at.y, at.z, waypoint.lane_width))
    lanes = town.lanes
    keys = zip(lanes.road_ids, lanes.section_ids, lanes.lane_ids, strict=True)
    index = {key: lane for lane, key in enumerate(keys)}
    errors = []
    for key, rows in theirs.items():
        assert lanes.kinds[index[key]] == LaneKind.DRIVING, key
        line = town.centre_line(index[key])[:: -np.sign(key[2])]
        s, *expected = np.array(rows).T
        ours = [np.interp(s, line[:, ROAD_S], line[:, column]) for column in (X, Y, Z, WIDTH)]
        errors.append(np.subtract(ours, expected))
    errors = np.concatenate(errors, axis=1)
    return np.linalg.norm(errors[:3], axis=0), np.abs(errors[3])


def plan_errors(plan, expected):
    """The largest gap between two plans in metres, the relative error in length, and whether
    their sequences of commands and their sparse points are the same."""
    dense = np.array(expected["dense"])
    ours, theirs = plan.poses[:, :2], dense[:, :2] * (1, -1)
    gap_m = shapely.hausdorff_distance(shapely.LineString(ours), shapely.LineString(theirs))
    sequences = [[key for key, _ in groupby(run)] for run in (plan.commands, dense[:, 4])]
    return (
        gap_m,
        abs(plan.length_m / expected["route_length"] - 1),
        sequences[0] == sequences[1],
        plan.sparse_indices.tolist() == expected["sparse_indices"],
    )


def report_lanes(folder, names):
    import carla

    for name in names:
        text = gzip.decompress((folder / f"{name}.xodr.gz").read_bytes()).decode()
        gaps_m, widths_m = lane_errors(load_town(name, folder), carla.Map(name, text))
        print(
            f"{name:9} {len(gaps_m):7} waypoints: centres within {100 * gaps_m.max():.1f} cm, "
            f"widths within {100 * widths_m.max():.1f} cm"
        )


def report_plans(folder, names):
    recorded = json.loads(gzip.decompress((folder / "routes/dense_plans.json.gz").read_bytes()))
    rows = []
    for file, plans in recorded.items():
        for route in sorted(
            read_routes(folder / "routes" / f"{file}.xml"), key=lambda route: route.town
        ):
            if route.town in names:
                plan = plan_route(load_town(route.town, folder / "towns"), route)
                gap_m, length, same_commands, _ = row = plan_errors(plan, plans[route.id])
                rows.append(row)
                if gap_m > 0.5 or length > 0.01 or not same_commands:
                    print(
                        f"exception: {file} {route.id} {route.town}: {gap_m:.2f} m, length "
                        f"{length:.2%}, commands {'same' if same_commands else 'differ'}"
                    )
    gaps_m, lengths, commands, sparse = np.array(rows).T
    print(
        f"{len(rows)} plans: {(gaps_m <= 0.5).sum()} within 0.5 m (largest {gaps_m.max():.2f} m), "
        f"{(lengths <= 0.01).sum()} within 1% in length (largest {lengths.max():.2%}), "
        f"{commands.sum():.0f} with the same commands, "
        f"{sparse.sum():.0f} with the same sparse points"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds towns/ and routes/")
    parser.add_argument("--towns", nargs="+")
    parser.add_argument("--only", choices=["lanes", "plans"])
    options = parser.parse_args()
    files = sorted((options.data / "towns").glob("*.xodr.gz"))
    names = options.towns or [path.name.split(".")[0] for path in files]
    if options.only != "plans":
        report_lanes(options.data / "towns", names)
    if options.only != "lanes":
        report_plans(options.data, names)


if __name__ == "__main__":
    main()
