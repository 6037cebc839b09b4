"""Scenario types by name: Bench2Drive's, each a behaviour with its options, and declared ones."""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches
from functools import partial

from ipad_sim.episode.episode import Episode
from ipad_sim.episode.hazard import Scenario, SetupError
from ipad_sim.episode.stage import Play, Stage
from ipad_sim.maps import Route, RoutePlan, ScenarioSpec, Town
from ipad_sim.plugins import load_installed
from ipad_sim.scenarios import crossers, flows, followers, lights, obstacles
from ipad_sim.scenarios import parametric as parametric  # Registers its types.
from ipad_sim.scenarios.declaring import STREET_TOWN, Declared, ScenarioType
from ipad_sim.scenarios.registry import DECLARED, RESERVED
from ipad_sim.world.state import Light

_left_turn = partial(flows.turn_through_flow, left=True)
_right_turn = partial(flows.turn_through_flow, left=False)

PLAYS: dict[str, Play] = {
    "T_Junction": lights.follow_route,
    "SequentialLaneChange": lights.follow_route,
    "VanillaNonSignalizedTurn": lights.cross_junction,
    "VanillaNonSignalizedTurnEncounterStopsign": lights.cross_junction,
    "VanillaSignalizedTurnEncounterGreenLight": partial(lights.cross_junction, light=Light.GREEN),
    "VanillaSignalizedTurnEncounterRedLight": partial(lights.cross_junction, light=Light.RED),
    "ControlLoss": lights.lose_control,
    "Accident": obstacles.accident,
    "AccidentTwoWays": partial(obstacles.accident, two_ways=True),
    "ConstructionObstacle": obstacles.construction,
    "ConstructionObstacleTwoWays": partial(obstacles.construction, two_ways=True),
    "ParkedObstacle": obstacles.parked_obstacle,
    "ParkedObstacleTwoWays": partial(obstacles.parked_obstacle, two_ways=True),
    "VehicleOpensDoorTwoWays": obstacles.open_door,
    "BlockedIntersection": obstacles.blocked_intersection,
    "ParkingExit": obstacles.parking_exit,
    "EnterActorFlow": partial(flows.join_flow, every_lane=True),
    "MergerIntoSlowTraffic": flows.join_flow,
    "MergerIntoSlowTrafficV2": partial(flows.join_flow, from_ramp=True),
    "HighwayExit": flows.highway_exit,
    "InterurbanActorFlow": flows.leave_interurban_road,
    "InterurbanAdvancedActorFlow": flows.join_interurban_road,
    "CrossingBicycleFlow": flows.cross_bicycles,
    "SignalizedJunctionLeftTurn": partial(_left_turn, lights=True),
    "NonSignalizedJunctionLeftTurn": partial(_left_turn, lights=False),
    "SignalizedJunctionLeftTurnEnterFlow": partial(_left_turn, lights=True, join=True),
    "NonSignalizedJunctionLeftTurnEnterFlow": partial(_left_turn, lights=False, join=True),
    "SignalizedJunctionRightTurn": partial(_right_turn, lights=True),
    "NonSignalizedJunctionRightTurn": partial(_right_turn, lights=False),
    "InvadingTurn": flows.invading_turn,
    "DynamicObjectCrossing": crossers.hidden_pedestrian,
    "ParkingCrossingPedestrian": partial(crossers.hidden_pedestrian, behind_car=True),
    "PedestrianCrossing": crossers.pedestrians_at_junction,
    "VehicleTurningRoute": crossers.cyclist_after_turn,
    "VehicleTurningRoutePedestrian": crossers.pedestrian_after_turn,
    "OppositeVehicleRunningRedLight": partial(crossers.priority_taken, lights=True),
    "OppositeVehicleTakingPriority": partial(crossers.priority_taken, lights=False),
    "ParkingCutIn": followers.parking_cut_in,
    "StaticCutIn": followers.static_cut_in,
    "HighwayCutIn": followers.highway_cut_in,
    "HazardAtSideLane": followers.cyclists_in_lane,
    "HazardAtSideLaneTwoWays": partial(followers.cyclists_in_lane, two_ways=True),
    "HardBreakRoute": followers.hard_brake,
    "YieldToEmergencyVehicle": followers.emergency_vehicle_behind,
}

SCENARIO_TYPES = tuple(sorted(PLAYS))
"""Those of Bench2Drive's benchmark. Its training and validation routes have two more."""
PLAYS["PriorityAtJunction"] = lights.green_at_junction
PLAYS["EnterActorFlowV2"] = partial(flows.join_flow, from_ramp=True)
RESERVED.update(PLAYS)


def type_names() -> list[str]:
    """Of every type that can be set up now."""
    load_installed()
    return sorted([*PLAYS, *DECLARED])


def declared_type(name: str) -> ScenarioType | None:
    """None for one of Bench2Drive's types, and for a name that is no type."""
    if name not in PLAYS and name not in DECLARED:
        load_installed()
    return DECLARED.get(name)


def parameters_of(name: str) -> Mapping[str, Declared]:
    """Those that a type declares, with their units, defaults and ranges."""
    declared = declared_type(name)
    return declared.parameters if declared else {}


def town_for(name: str) -> str:
    """The bundled town that suits a type."""
    declared = declared_type(name)
    return declared.town if declared else STREET_TOWN


def unknown_type(name: str) -> str:
    """Says that a name is no scenario type, and which one may have been meant."""
    close = get_close_matches(name, type_names(), n=1)
    cure = f"Did you mean {close[0]}?" if close else f"The types: {', '.join(type_names())}."
    return f"{name!r} is not a scenario type. {cure} Your own need their plugin to be named."


def build(episode: Episode, spec: ScenarioSpec) -> Scenario:
    """Set a scenario up in an episode, or raise `SetupError`."""
    if declared := declared_type(spec.type):
        return Stage(episode, spec, declared.play, declared.parameters)
    if spec.type not in PLAYS:
        raise SetupError(unknown_type(spec.type))
    return Stage(episode, spec, PLAYS[spec.type])


def start_episode(
    town: Town,
    route: Route,
    *,
    seed: int = 0,
    plan: RoutePlan | None = None,
    background_traffic: bool = True,
    max_steps: int | None = None,
) -> Episode:
    """An `Episode` whose scenarios are those of this catalogue."""
    return Episode(
        town,
        route,
        build,
        seed=seed,
        plan=plan,
        background_traffic=background_traffic,
        max_steps=max_steps,
    )
