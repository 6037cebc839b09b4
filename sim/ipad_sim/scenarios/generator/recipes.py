"""Where each scenario type takes place, and the ranges of its parameters in Bench2Drive."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Callable, NamedTuple, Union

from numpy.random import Generator

from ipad_sim.maps import Weather
from ipad_sim.scenarios.bodies import STREET_BLOCKERS
from ipad_sim.scenarios.generator import sites

Draw = Callable[[Generator], Union[str, float, "tuple[float, float]"]]


class Recipe(NamedTuple):
    find: sites.Finder
    parameters: Mapping[str, Draw] = {}


def _whole(low: int, high: int) -> Callable[[Generator], float]:
    return lambda rng: float(rng.integers(low, high + 1))


def _gaps(least: tuple[int, int], most: tuple[int, int]) -> Draw:
    return lambda rng: (_whole(*least)(rng), _whole(*most)(rng))


def _one_of(*choices: str) -> Draw:
    return lambda rng: choices[rng.integers(len(choices))]


def _flow(speed: tuple[int, int], least: tuple[int, int], most: tuple[int, int]) -> dict[str, Draw]:
    return {"flow_speed": _whole(*speed), "source_dist_interval": _gaps(least, most)}


_any_road = partial(sites.on_road, lanes=lambda town: town.road)
_outer_lane = partial(sites.on_road, lanes=lambda town: town.passing_left & town.outer)
_two_way_road = partial(sites.on_road, lanes=lambda town: town.two_way & town.outer)
_parking_street = partial(sites.on_road, lanes=lambda town: town.parking)
_close_junction = partial(sites.at_junction, approach_m=(15, 19))
_street_corner = partial(sites.at_junction, sidewalks=True)
_left_turn = partial(sites.against_flow, turn="left")
_right_turn = partial(sites.against_flow, turn="right")

_RIGHT = {"direction": _one_of("right")}
_AHEAD = {"distance": _whole(40, 45)}
_ONE_WAY = {**_AHEAD, **_RIGHT, "speed": _whole(40, 60)}
_TWO_WAYS = {**_AHEAD, "frequency": _gaps((30, 75), (105, 200))}
_CYCLISTS = {**_AHEAD, "bicycle_speed": _whole(6, 12), "bicycle_drive_distance": _whole(40, 150)}
_CROSSER = {"distance": _whole(33, 50), **_RIGHT, "crossing_angle": _whole(0, 15)}
_LEFT_FLOW = _flow((8, 12), (15, 24), (25, 30))
_JOINING_FLOW = _flow((8, 10), (15, 24), (25, 30))
_RIGHT_FLOW = _flow((8, 14), (16, 24), (25, 38))

RECIPES = {
    "T_Junction": Recipe(sites.at_t_junction),
    "SequentialLaneChange": Recipe(sites.across_lanes),
    "VanillaNonSignalizedTurn": Recipe(partial(_close_junction, control="none")),
    "VanillaNonSignalizedTurnEncounterStopsign": Recipe(partial(_close_junction, control="sign")),
    "VanillaSignalizedTurnEncounterGreenLight": Recipe(partial(_close_junction, control="lights")),
    "VanillaSignalizedTurnEncounterRedLight": Recipe(partial(_close_junction, control="lights")),
    "PriorityAtJunction": Recipe(partial(_close_junction, control="lights")),
    "ControlLoss": Recipe(_any_road),
    "Accident": Recipe(_outer_lane, _ONE_WAY),
    "AccidentTwoWays": Recipe(_two_way_road, _TWO_WAYS),
    "ConstructionObstacle": Recipe(_outer_lane, _ONE_WAY),
    "ConstructionObstacleTwoWays": Recipe(_two_way_road, _TWO_WAYS),
    "ParkedObstacle": Recipe(_outer_lane, _ONE_WAY),
    "ParkedObstacleTwoWays": Recipe(_two_way_road, _TWO_WAYS),
    "VehicleOpensDoorTwoWays": Recipe(
        partial(sites.on_road, lanes=lambda town: town.two_way & town.parking),
        {"distance": _whole(37, 59), "frequency": _gaps((25, 40), (85, 100))},
    ),
    "BlockedIntersection": Recipe(sites.at_junction),
    "ParkingExit": Recipe(
        partial(_parking_street, trigger_m=(0, 0), behind_m=15),
        {**_RIGHT, "front_vehicle_distance": _whole(9, 9), "behind_vehicle_distance": _whole(9, 9)},
    ),
    "EnterActorFlow": Recipe(sites.sharing_exit, _flow((12, 20), (17, 30), (30, 39))),
    "MergerIntoSlowTraffic": Recipe(
        partial(sites.at_off_ramp, flow_leaves=True), _flow((9, 10), (14, 16), (30, 45))
    ),
    "MergerIntoSlowTrafficV2": Recipe(sites.into_ramp_flow, _flow((10, 10), (11, 15), (30, 35))),
    "EnterActorFlowV2": Recipe(sites.into_ramp_flow, _flow((12, 20), (17, 30), (30, 39))),
    "HighwayExit": Recipe(sites.at_off_ramp, _flow((10, 15), (11, 20), (33, 46))),
    "InterurbanActorFlow": Recipe(sites.at_off_ramp, _flow((15, 20), (33, 54), (78, 99))),
    "InterurbanAdvancedActorFlow": Recipe(sites.up_on_ramp, _flow((16, 18), (36, 42), (84, 94))),
    "CrossingBicycleFlow": Recipe(sites.over_cycle_lane, _flow((8, 12), (5, 15), (25, 30))),
    "SignalizedJunctionLeftTurn": Recipe(partial(_left_turn, control="lights"), _LEFT_FLOW),
    "NonSignalizedJunctionLeftTurn": Recipe(partial(_left_turn, control="none"), _LEFT_FLOW),
    "SignalizedJunctionLeftTurnEnterFlow": Recipe(
        partial(_left_turn, control="lights", join=True), _JOINING_FLOW
    ),
    "NonSignalizedJunctionLeftTurnEnterFlow": Recipe(
        partial(_left_turn, control="none", join=True), _JOINING_FLOW
    ),
    "SignalizedJunctionRightTurn": Recipe(partial(_right_turn, control="lights"), _RIGHT_FLOW),
    "NonSignalizedJunctionRightTurn": Recipe(partial(_right_turn, control="none"), _RIGHT_FLOW),
    "InvadingTurn": Recipe(
        partial(sites.on_road, lanes=lambda town: town.two_way, least_m=108),
        {"distance": _whole(50, 60), "offset": lambda rng: round(rng.uniform(0.18, 0.39), 2)},
    ),
    "DynamicObjectCrossing": Recipe(
        partial(sites.on_road, lanes=lambda town: town.sidewalk & ~town.parking),
        {**_CROSSER, "blocker_model": _one_of(*STREET_BLOCKERS)},
    ),
    "ParkingCrossingPedestrian": Recipe(_parking_street, _CROSSER),
    "PedestrianCrossing": Recipe(partial(_street_corner, turns=tuple(sites.TURNS_DEG))),
    "VehicleTurningRoute": Recipe(_street_corner),
    "VehicleTurningRoutePedestrian": Recipe(_street_corner),
    "OppositeVehicleRunningRedLight": Recipe(partial(sites.with_cross_traffic, control="lights")),
    "OppositeVehicleTakingPriority": Recipe(partial(sites.with_cross_traffic, control="none")),
    "ParkingCutIn": Recipe(_parking_street, _RIGHT),
    "StaticCutIn": Recipe(
        partial(sites.on_road, lanes=lambda town: town.passing_right, least_m=136),
        {**_AHEAD, **_RIGHT},
    ),
    "HighwayCutIn": Recipe(sites.past_on_ramp),
    "HazardAtSideLane": Recipe(_outer_lane, {**_CYCLISTS, "speed": _whole(30, 60)}),
    "HazardAtSideLaneTwoWays": Recipe(_two_way_road, {**_CYCLISTS, "frequency": _whole(75, 100)}),
    "HardBreakRoute": Recipe(_any_road),
    "YieldToEmergencyVehicle": Recipe(
        partial(
            sites.on_road, lanes=lambda town: town.passing_left | town.passing_right, behind_m=22
        ),
        {"distance": _whole(26, 30)},
    ),
}


def random_weather(rng: Generator) -> Weather:
    """A quarter are at night, two fifths have rain, and one in eight by day has thick fog."""
    altitude = float(rng.choice((-90, 15, 45, 70, 90), p=(0.25, 0.2, 0.4, 0.05, 0.1)))
    rain = float(rng.choice((0, 30, 60, 100), p=(0.6, 0.1, 0.15, 0.15)))
    puddles = max(0.9 * rain, float(rng.choice((0, 50))))
    fog = rng.integers(50, 101 if altitude < 0 else 61)
    return Weather(
        cloudiness=max(rain, float(rng.choice((5, 40, 60, 100)))),
        precipitation=rain,
        precipitation_deposits=puddles,
        wetness=puddles * float(rng.integers(2)),
        wind_intensity=max(rain, 10.0),
        fog_density=float(fog if altitude < 0 or rng.random() < 0.125 else rng.integers(2, 11)),
        sun_azimuth_angle=float(rng.integers(360)),
        sun_altitude_angle=altitude,
    )
