"""Lay out Millbrook, the project's own town, and Highbrook, the same streets over rolling hills.

From the repository's root:

    python -m scenarios.millbrook.layout scenarios/ipad_scenarios/towns

A grid of streets and two avenues lies inside a one-way ring highway, with country roads to the
east. Any change moves the bundled routes' ground, so regenerate those too.
It also writes Longbrook, the test track.
"""

import gzip
import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from . import longbrook
from .hills import Hills
from .network import opendrive, straight_roads
from .streets import Control, Junction, Profile, Street

GEO_ORIGIN_DEG = (47.3, 8.9)
HIGHBROOK = Hills(span_m=35, grades=(0.04, 0.12), seed=1)

_KERB = (("shoulder", 0.5), ("sidewalk", 2.5))
LANE = Profile(1, 3.25, _KERB, 40)
STREET = Profile(1, 3.5, (("shoulder", 1.2), ("sidewalk", 2.5)), 50, centre_line="solid solid")
PARKED = Profile(1, 3.25, (("parking", 2.4), *_KERB), 40)
AVENUE = Profile(2, 3.5, (("biking", 1.6), *_KERB), 50, centre_line="solid solid")
BOULEVARD = Profile(2, 3.5, (("parking", 2.4), *_KERB), 50, centre_line="solid solid")
COUNTRY = Profile(1, 3.5, (("shoulder", 1.5),), 70)
RAMP = Profile(1, 3.5, (("shoulder", 1.5),), 60, centre_line="solid", one_way=True)
HIGHWAY = Profile(3, 3.5, (("shoulder", 3.0),), 100, centre_line="solid", one_way=True)

BLOCK_M = (220, 200)
ROW_PROFILES = (STREET, AVENUE, PARKED, LANE)
COLUMN_PROFILES = (LANE, BOULEVARD, STREET, PARKED, LANE, STREET)

# From south to north. L: lights; A: all-way stop; S: the side street stops; -: no control.
# The corners are bends.
CONTROLS = (" LLS- ", "LLLSLL", "S-LA-A", " L--A ")
HEIGHTS_M = ((0, 0, 0, 0, 1, 0), (0, 0, 0, 1, 3, 5), (3, 2, 2, 5, 9, 10), (0, 8, 6, 9, 14, 0))
_CONTROL = {"L": Control.LIGHTS, "A": Control.ALL_STOP, "S": Control.SIDE_STOP, "-": Control.NONE}

GRID = {
    (column, row): Junction(
        column * BLOCK_M[0], row * BLOCK_M[1], HEIGHTS_M[row][column], _CONTROL[letter]
    )
    for row, letters in enumerate(CONTROLS)
    for column, letter in enumerate(letters)
    if letter != " "
}


def town_streets() -> list[Street]:
    """The grid, and the bend at each of its corners."""
    streets = []
    for (column, row), junction in GRID.items():
        if east := GRID.get((column + 1, row)):
            streets.append(Street(junction, east, ROW_PROFILES[row]))
        if north := GRID.get((column, row + 1)):
            streets.append(Street(junction, north, COLUMN_PROFILES[column]))
    return [
        *streets,
        Street(GRID[0, 1], GRID[1, 0], LANE, via=((0, 0),), radius_m=45),
        Street(GRID[4, 0], GRID[5, 1], STREET, via=((1100, 0),), radius_m=80),
        Street(GRID[0, 2], GRID[1, 3], PARKED, via=((0, 600),), radius_m=60),
        Street(GRID[4, 3], GRID[5, 2], LANE, via=((1100, 600),), radius_m=30, rises_m=(4,)),
    ]


def country_roads() -> list[Street]:
    """An interurban road around the east of the town, and its side roads."""
    south, north = Junction(1500, 80, 8), Junction(1500, 400, 14)
    fork = Junction(1290, 400, 13, Control.SIDE_STOP)
    winding = ((1360, 80), (1230, 160), (1290, 260))
    return [
        Street(
            GRID[4, 0], south, COUNTRY, via=((880, -150), (1500, -150)), radius_m=80, rises_m=(12,)
        ),
        Street(south, north, COUNTRY),
        Street(
            north, GRID[4, 3], COUNTRY, via=((1500, 750), (880, 750)), radius_m=80, rises_m=(-9,)
        ),
        Street(GRID[5, 2], fork, COUNTRY),
        Street(fork, north, COUNTRY),
        Street(south, fork, COUNTRY, via=winding, radius_m=55, rises_m=(7,)),
    ]


def interchange(town: Junction, outwards: int) -> tuple[Junction, Junction, list[Street]]:
    """An exit and an entry, south (`outwards` -1) or north (1) of a junction of the town."""

    def at(ahead_m: float, out_m: float) -> tuple[float, float]:
        return town.x + outwards * ahead_m, town.y + outwards * out_m

    exit_, entry = (Junction(*at(ahead_m, 300), town.z, Control.RAMP) for ahead_m in (-380, 380))
    top = Junction(*at(0, 150), town.z + 2)
    return (
        exit_,
        entry,
        [
            Street(town, top, COUNTRY),
            Street(
                exit_, top, RAMP, via=(at(-340, 287), at(-240, 280), at(-110, 150)), radius_m=90
            ),
            Street(top, entry, RAMP, via=(at(110, 150), at(230, 282), at(340, 287)), radius_m=90),
        ],
    )


def highway() -> list[Street]:
    """A clockwise ring with two interchanges."""
    *south, south_ramps = interchange(GRID[2, 0], -1)
    *north, north_ramps = interchange(GRID[3, 3], 1)
    bends = [(), ((-400, -300), (-400, 900)), (), ((1800, 900), (1800, -300))]
    ring = [
        Street(start, end, HIGHWAY, via=via, radius_m=260, rises_m=(10,) if via else ())
        for (start, end), via in zip(pairwise([*south, *north, south[0]]), bends, strict=True)
    ]
    return [*south_ramps, *north_ramps, *ring]


def millbrook() -> list[Street]:
    return [*town_streets(), *country_roads(), *highway()]


def write_town(folder: Path, name: str, streets: Sequence[Street]) -> None:
    _write(folder, name, opendrive(name, GEO_ORIGIN_DEG, streets))


def write_longbrook(folder: Path) -> None:
    plan = longbrook.GEO_ORIGIN_DEG, longbrook.ROADS, longbrook.LENGTH_M
    _write(folder, "Longbrook", straight_roads("Longbrook", *plan))


def _write(folder: Path, name: str, text: bytes) -> None:
    (folder / f"{name}.xodr.gz").write_bytes(gzip.compress(text, mtime=0))


if __name__ == "__main__":
    write_town(Path(sys.argv[1]), "Millbrook", millbrook())
    write_town(Path(sys.argv[1]), "Highbrook", HIGHBROOK.over(millbrook()))
    write_longbrook(Path(sys.argv[1]))
