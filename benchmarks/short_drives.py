"""Drives with a time limit, so that a planner that is stuck costs little."""

from itertools import islice

from ipad_sim.core.vehicle import STEP_S
from ipad_sim.drivers.loop import drive
from ipad_sim.maps import load_town
from ipad_sim.scenarios import start_episode


def short_drives(planner, routes, towns, limit_s):
    """Each route's record. One that is not over at `limit_s` is scored as it stands."""
    records = []
    for seed, route in enumerate(routes):
        episode = start_episode(load_town(route.town, towns), route, seed=seed)
        for _ in islice(drive(episode, planner), round(limit_s / STEP_S)):
            pass
        records.append(episode.record())
        if not records[-1].valid:
            raise SystemExit(f"{route.id} has no result: {records[-1].invalid_reason}")
    return records
