"""CARLA's semantic tags."""

from __future__ import annotations

from enum import IntEnum


class Tag(IntEnum):
    """Those that our actors and scenery can have, with the numbers of `carla.CityObjectLabel`."""

    NONE = 0
    ROAD = 1
    SIDEWALK = 2
    POLE = 6
    TRAFFIC_LIGHT = 7
    TRAFFIC_SIGN = 8
    TERRAIN = 10
    SKY = 11
    PEDESTRIAN = 12
    RIDER = 13
    CAR = 14
    TRUCK = 15
    BUS = 16
    MOTORCYCLE = 18
    BICYCLE = 19
    DYNAMIC = 21
    ROAD_LINE = 24
    ANY = 255
