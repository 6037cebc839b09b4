"""Why the expert's efficiency differs from PDM-Lite's, on every fifth route of bench2drive220.xml.

python benchmarks/efficiency.py REFERENCE/carla [--cruise 8 14]

A checkpoint's percentage is the ego's distance over the traffic's in the same time, so a record
also tells how fast the traffic went. The embedded world's true speeds check that estimate.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np

from ipad_eval.results.official_records import read_records
from ipad_sim.drivers import baseline
from ipad_sim.drivers.expert import driver
from ipad_sim.drivers.loop import drive
from ipad_sim.maps import load_town, read_routes
from ipad_sim.scenarios import start_episode


def figures(record):
    """Efficiency, and the mean speeds of the ego and of the traffic in m/s."""
    measures = record.measures
    percentages = np.array(measures.speed_percentages)
    ego_mps = measures.route_length_m * record.scores.score_route / 100 / measures.duration_s
    traffic_mps = ego_mps * np.mean(100 / percentages[:-1].clip(0.1))
    return percentages[percentages <= 1000].mean(), ego_mps, traffic_mps


def show(name, rows):
    efficiency, ego_mps, traffic_mps = np.transpose(rows)
    ratio = np.mean(100 * ego_mps / traffic_mps)
    print(
        f"{name:20} efficiency {efficiency.mean():.0f}, over whole routes {ratio:.0f}; "
        f"mean m/s: ego {ego_mps.mean():.1f}, traffic {traffic_mps.mean():.1f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("carla", type=Path, help="the folder that holds towns/, routes/, results/")
    parser.add_argument("--cruise", type=float, nargs="+", default=[driver.CRUISE_MPS, 14.0])
    options = parser.parse_args()
    routes = read_routes(options.carla / "routes/bench2drive220.xml")[::5]
    published = {r.route: r for r in read_records(options.carla / "results/pdm_lite/merged.json")}
    show("PDM-Lite in CARLA", [figures(published[r.id]) for r in routes])

    for cruise_mps in options.cruise:
        rows, errors_mps = [], []
        for route in routes:
            episode = start_episode(load_town(route.town, options.carla / "towns"), route)
            with patch.object(driver, "CRUISE_MPS", cruise_mps):
                steps = drive(episode, baseline("expert"))
                true_mps = np.mean([episode.traffic.cars.mean_speed_mps() or 0 for _ in steps])
            rows.append(figures(episode.record()))
            errors_mps.append(abs(rows[-1][-1] - true_mps))
        show(f"expert at {cruise_mps:g} m/s", rows)
        print(f"{'':20} median error of the traffic's speed {np.median(errors_mps):.2f} m/s")


if __name__ == "__main__":
    main()
