"""The sizes of CARLA 0.9.15's models, as Fail2Drive's authors measured them."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from pathlib import Path

from ipad_sim.world.state import ActorKind

VEHICLE_KINDS = {
    "car": ActorKind.CAR,
    "van": ActorKind.VAN,
    "truck": ActorKind.TRUCK,
    "bus": ActorKind.TRUCK,
    "bicycle": ActorKind.BICYCLE,
    "motorcycle": ActorKind.BICYCLE,
}
"""By a vehicle's `base_type`."""


def measured(name: str) -> Iterator[tuple[dict[str, str], tuple[float, float, float]]]:
    """Each row of `vehicles.csv` or `props.csv`, with its length, width and height in metres."""
    with Path(__file__).with_name(name).open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            yield row, (float(row["length_m"]), float(row["width_m"]), float(row["height_m"]))
