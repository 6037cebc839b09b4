"""What went wrong on a route or in a scene, in a few words."""

from enum import Enum

from ipad_sim.episode.records import DriveResult, Infraction


class Cause(str, Enum):
    """The values are what reports show and baselines store."""

    VEHICLE_COLLISION = "vehicle collision"
    PEDESTRIAN_COLLISION = "pedestrian collision"
    OBJECT_COLLISION = "object collision"
    RED_LIGHT = "red light"
    STOP_SIGN = "stop sign"
    OUTSIDE_LANES = "outside its lanes"
    DID_NOT_YIELD = "did not yield"
    SCENARIO_TIMEOUT = "scenario timed out"
    LEFT_THE_ROUTE = "left the route"
    BLOCKED = "blocked"
    ROUTE_TIMEOUT = "route timed out"
    UNKNOWN_LIGHT = "a light that cannot be judged"
    NOT_COMPLETED = "not completed"

    AT_FAULT_COLLISION = "at-fault collision"
    HIT_A_ROAD_USER = "hit a road user"
    OFF_ROAD = "left the drivable area"
    WRONG_DIRECTION = "wrong direction"
    UNSCORED_WRONG_DIRECTION = "wrong direction, which PDMS does not score"
    NEAR_COLLISION = "near collision"


COLLISIONS = frozenset(
    {
        Cause.VEHICLE_COLLISION,
        Cause.PEDESTRIAN_COLLISION,
        Cause.OBJECT_COLLISION,
        Cause.AT_FAULT_COLLISION,
    }
)

CAUSES = {
    Infraction.COLLISION_VEHICLE: Cause.VEHICLE_COLLISION,
    Infraction.COLLISION_PEDESTRIAN: Cause.PEDESTRIAN_COLLISION,
    Infraction.COLLISION_LAYOUT: Cause.OBJECT_COLLISION,
    Infraction.RED_LIGHT: Cause.RED_LIGHT,
    Infraction.STOP_SIGN: Cause.STOP_SIGN,
    Infraction.OUTSIDE_LANES: Cause.OUTSIDE_LANES,
    Infraction.YIELD_TO_EMERGENCY_VEHICLE: Cause.DID_NOT_YIELD,
    Infraction.SCENARIO_TIMEOUT: Cause.SCENARIO_TIMEOUT,
    Infraction.ROUTE_DEVIATION: Cause.LEFT_THE_ROUTE,
    Infraction.BLOCKED: Cause.BLOCKED,
    Infraction.ROUTE_TIMEOUT: Cause.ROUTE_TIMEOUT,
}


def causes_of(drive: DriveResult) -> tuple[Cause, ...]:
    """Everything that keeps a route from being a success, as often as it happened."""
    causes = sorted((CAUSES[event.kind] for event in drive.events), key=list(Cause).index)
    causes += [Cause.UNKNOWN_LIGHT] * drive.unknown_lights
    return tuple(causes if drive.completed else [*causes, Cause.NOT_COMPLETED])
