"""Bench2Drive's five abilities: success over the recorded routes of certain scenario types."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from ipad_sim.episode.records import DriveResult, Infraction
from ipad_sim.maps import RoutePlan, Town

TRAFFIC_SIGNS = "Traffic_Signs"

_POINTS_INTO_JUNCTION = 8
_JUNCTION_TURNS = [
    f"{control}Junction{turn}"
    for control in ("Signalized", "NonSignalized")
    for turn in ("LeftTurn", "RightTurn", "LeftTurnEnterFlow")
]
_JUNCTION_EMERGENCIES = [
    "BlockedIntersection",
    "OppositeVehicleRunningRedLight",
    "OppositeVehicleTakingPriority",
    "PedestrianCrossing",
    "VehicleTurningRoute",
    "VehicleTurningRoutePedestrian",
]
_OBSTACLES = ["Accident", "ConstructionObstacle", "HazardAtSideLane", "ParkedObstacle"]

ABILITIES = {
    "Overtaking": {
        *_OBSTACLES,
        *(f"{name}TwoWays" for name in _OBSTACLES),
        "VehicleOpensDoorTwoWays",
    },
    "Merging": {
        *_JUNCTION_TURNS,
        "CrossingBicycleFlow",
        "EnterActorFlow",
        "HighwayCutIn",
        "HighwayExit",
        "InterurbanActorFlow",
        "InterurbanAdvancedActorFlow",
        "MergerIntoSlowTraffic",
        "MergerIntoSlowTrafficV2",
        "ParkingExit",
        "SequentialLaneChange",
    },
    "Emergency_Brake": {
        *_JUNCTION_EMERGENCIES,
        "ControlLoss",
        "DynamicObjectCrossing",
        "HardBreakRoute",
        "ParkingCrossingPedestrian",
        "ParkingCutIn",
        "StaticCutIn",
    },
    "Give_Way": {"InvadingTurn", "YieldToEmergencyVehicle"},
    TRAFFIC_SIGNS: {
        *_JUNCTION_TURNS,
        *_JUNCTION_EMERGENCIES,
        "CrossingBicycleFlow",
        "EnterActorFlow",
        "T_Junction",
        "VanillaNonSignalizedTurn",
        "VanillaNonSignalizedTurnEncounterStopsign",
        "VanillaSignalizedTurnEncounterGreenLight",
        "VanillaSignalizedTurnEncounterRedLight",
    },
}
"""The scenario types of each, under the official tool's keys."""


def junction_share(town: Town, plan: RoutePlan) -> float:
    """The share of a route beyond which its first junction counts as entered; 1 without one."""
    inside = np.flatnonzero(town.lanes.junction_ids[plan.lanes] >= 0)
    return float(inside[0] + 1 + _POINTS_INTO_JUNCTION) / len(plan.lanes) if len(inside) else 1.0


@dataclass(frozen=True)
class FiledDrive:
    """A record, its route's scenario type, and its `junction_share` if the town is to hand."""

    record: DriveResult
    scenario_type: str | None
    junction_share: float | None

    @property
    def obeyed_signs(self) -> bool | None:
        """Whether it got into the junction without running a light or a sign; None if unknown."""
        completed = self.record.scores.score_route / 100
        signs = (Infraction.RED_LIGHT, Infraction.STOP_SIGN)
        ran = any(event.kind in signs for event in self.record.events)
        if ran or not completed:
            return False
        return None if self.junction_share is None else completed > self.junction_share


def ability_counts(filed: Sequence[FiledDrive]) -> dict[str, tuple[int, int]]:
    """Successes and routes by version 0.0.4's rules, of each ability that has known ones."""
    counts = {}
    for ability, types in ABILITIES.items():
        outcomes = [
            drive.record.success or (ability == TRAFFIC_SIGNS and drive.obeyed_signs)
            for drive in filed
            if drive.scenario_type in types
        ]
        if outcomes and None not in outcomes:
            counts[ability] = sum(map(bool, outcomes)), len(outcomes)
    return counts


def ability_rates(filed: Sequence[FiledDrive]) -> dict[str, float | None]:
    """As fractions. None for an ability without routes, or unknown."""
    rates = {name: count / routes for name, (count, routes) in ability_counts(filed).items()}
    return {ability: rates.get(ability) for ability in ABILITIES}


def traffic_signs_by_0_0_3(filed: Sequence[FiledDrive]) -> float | None:
    """The rule of most published figures: a route counts once for success and once for signs."""
    return _share(
        outcome
        for drive in filed
        if drive.scenario_type in ABILITIES[TRAFFIC_SIGNS]
        for outcome in (drive.record.success, drive.obeyed_signs)
    )


def _share(outcomes: Iterable[bool | None]) -> float | None:
    listed = list(outcomes)
    return fmean(map(bool, listed)) if listed and None not in listed else None
